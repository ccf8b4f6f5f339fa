"""The relations that a user names, and the triples that a dataset already has."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset
from mugdist.data.vocabulary import Relation
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.evaluate.held_out import answers_in, query_keys
from mugdist.files.text import Phrase, index_words
from mugdist.model.model import Model

RelationName = str | Relation  # "_hypernym", "kg:_hypernym" or ("kg", "_hypernym")


def spellings(graph: Graph, name: str) -> tuple[RelationName, ...]:
    return name, f"{graph}:{name}", (graph, name)


def find_relation(model: Model, wanted: RelationName) -> Relation:
    graphs = model.graphs
    text = wanted if isinstance(wanted, str) else ":".join(wanted)
    graph, _, name = text.partition(":")
    options = [(graph, name), *((each, text) for each in graphs if isinstance(wanted, str))]
    found = [relation for relation in options if relation in model.relation_ids]
    if len(found) > 1:
        prefixes = " or ".join(f"{graph}:" for graph, _ in found)
        which = "both" if len(found) == 2 else "several"
        raise MugdistError(f"{which} graphs have {quoted(text)}; put {prefixes} before it")
    if not found:
        has_graph = name and (graph in graphs or not isinstance(wanted, str))
        known = (":".join(each) if has_graph else each[1] for each in model.relation_names)
        raise MugdistError(f"the model has no relation {quoted(text)}; {suggestion(text, known)}")
    return found[0]


def relation_ids(model: Model, names: Sequence[RelationName], reverse: bool) -> list[int]:
    """Return the row of each relation in `model.relations`, or that of its reciprocal."""
    rows = {name: model.relation_ids[find_relation(model, name)] for name in dict.fromkeys(names)}
    return [rows[name] + reverse for name in names]


def known_tails(
    dataset: Dataset, model: Model, heads: Sequence[Phrase], ids: Sequence[int]
) -> list[set[str]]:
    """Return the tails that any split of the dataset has for each head and relation id."""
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
