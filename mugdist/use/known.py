"""The answers that a dataset already has, which a prediction may leave out."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError, quoted
from mugdist.evaluate.held_out import answers_in, query_keys
from mugdist.files.text import Phrase, index_words
from mugdist.model.model import Model


def known_tails(
    folder: Path, model: Model, heads: Sequence[Phrase], ids: Sequence[int]
) -> list[set[str]]:
    """Return the tails that any split of the dataset has for each head and relation id."""
    dataset = Dataset(folder)
    vocabulary = dataset.vocabulary
    word_ids = index_words(vocabulary.words)
    asked: dict[Graph, set[tuple[int, int]]] = defaultdict(set)
    numbers = {g: {n: at for at, n in enumerate(each)} for g, each in vocabulary.relations.items()}
    queries = []
    for head, number in zip(heads, ids, strict=True):
        graph, name = model.relation_names[number // 2]
        if name not in numbers.get(graph, ()):
            raise MugdistError(
                f"{dataset.folder}: has no relation {quoted(name)} in a graph {graph}; give the "
                "model's own dataset"
            )
        query = word_ids.get(" ".join(head), -1), 2 * numbers[graph][name] + number % 2
        queries.append((graph, *query))
        asked[graph].add(query)
    found: dict[tuple[Graph, int, int], set[str]] = defaultdict(set)
    for graph, own in asked.items():
        entry, keys = dataset.manifest.graphs[graph], query_keys(np.array([*own], np.int64))
        answers = answers_in(dataset, (*entry.shards, *entry.held_out.values()), keys)
        for head_id, relation_id, tail in answers.tolist():
            found[graph, head_id, relation_id].add(vocabulary.words[tail])
    return [found[query] for query in queries]
