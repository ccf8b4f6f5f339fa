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
    found = [relation for relation in model.relation_names if wanted in spellings(*relation)]
    name = wanted if isinstance(wanted, str) else wanted[1]
    if len(found) > 1:
        prefixes = " or ".join(f"{graph}:" for graph, _ in found)
        which = "both" if len(found) == 2 else "several"
        raise MugdistError(f"{which} graphs have {quoted(name)}; put {prefixes} before it")
    if not found:
        hint = suggestion(name, (known for _, known in model.relation_names))
        raise MugdistError(f"the model has no relation {quoted(name)}; {hint}")
    return found[0]


def relation_ids(model: Model, names: Sequence[RelationName], reverse: bool) -> list[int]:
    """Return the row of each relation in `model.relations`, or that of its reciprocal."""
    rows = {
        name: 2 * model.relation_names.index(find_relation(model, name)) + reverse
        for name in dict.fromkeys(names)
    }
    return [rows[name] for name in names]


def places_by_id(ids: Sequence[int]) -> dict[int, list[int]]:
    """Return where each id occurs, so that the queries of one relation are answered together."""
    places = defaultdict(list)
    for place, number in enumerate(ids):
        places[number].append(place)
    return places


def known_tails(
    dataset: Dataset, model: Model, heads: Sequence[Phrase], ids: Sequence[int]
) -> list[set[str]]:
    """Return the tails that any split of the dataset has for each head and relation id."""
    vocabulary = dataset.vocabulary
    word_ids = index_words(vocabulary.words)
    asked: dict[Graph, set[tuple[int, int]]] = defaultdict(set)
    queries = []
    for head, number in zip(heads, ids, strict=True):
        graph, name = model.relation_names[number // 2]
        if name not in (names := vocabulary.relations.get(graph, ())):
            raise MugdistError(
                f"{dataset.folder}: has no relation {quoted(name)} in a graph {graph}; give the "
                "model's own dataset"
            )
        query = word_ids.get(" ".join(head), -1), 2 * names.index(name) + number % 2
        queries.append((graph, *query))
        asked[graph].add(query)
    found: dict[tuple[Graph, int, int], set[str]] = defaultdict(set)
    for graph, own in asked.items():
        entry, keys = dataset.manifest.graphs[graph], query_keys(np.array([*own], np.int64))
        answers = answers_in(dataset, (*entry.shards, *entry.held_out.values()), keys)
        for head_id, relation_id, tail in answers.tolist():
            found[graph, head_id, relation_id].add(vocabulary.words[tail])
    return [found[query] for query in queries]
