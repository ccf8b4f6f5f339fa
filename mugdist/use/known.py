"""What a dataset adds to a prediction: the answers that it has, and its graphs' words."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError, quoted
from mugdist.evaluate.held_out import answers_in, query_keys
from mugdist.files.text import Phrase
from mugdist.model.model import Model


def members_in(dataset: Dataset, model: Model) -> dict[Graph, NDArray[np.bool_]]:
    """Return which of the model's words each of the dataset's graphs has, bool[n_words]."""
    vocabulary = dataset.vocabulary
    ids = vocabulary.words.find(model.words)
    return {graph: vocabulary.member[graph][ids] & (ids >= 0) for graph in dataset.manifest.graphs}


def known_tails(
    dataset: Dataset, model: Model, heads: Sequence[Phrase], ids: Sequence[int]
) -> list[set[str]]:
    """Return the tails that any split of the dataset has for each head and relation id."""
    vocabulary = dataset.vocabulary
    word_ids = vocabulary.ids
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
