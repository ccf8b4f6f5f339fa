"""Finding the relations that a user names, and the words that score highest for a query."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.vocabulary import Relation
from mugdist.data.words import Ids
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.model.model import Model

RelationName = str | Relation  # "_hypernym", "kg:_hypernym" or ("kg", "_hypernym")
Scores = NDArray[np.float32]
# This scores some queries against the m words that an index selects, and gives [n_queries, m].
Scorer = Callable[[slice | Ids], Scores]

NUMBERS_PER_BLOCK = 2**20  # so that a block of scores stays in the cache
_QUERIES_PER_BLOCK = 256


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


class Match(NamedTuple):
    word: str
    score: float


def best_words(
    model: Model,
    candidates: NDArray[np.bool_],
    phrases: Ids,
    scorer_of: Callable[[Ids], Scorer],
    count: int,
    known: Sequence[Ids] | None = None,
) -> list[list[Match]]:
    """Return the `count` of the `candidates`, bool[n_words], that score highest for each phrase.

    Its own words are left out, and so are its `known` ones, which are sorted ids. Of two words with
    one score, the more frequent comes first.
    """
    if count < 1:
        raise MugdistError(f"count must be 1 or more, found {count}")
    count, answers = min(count, len(candidates)), []
    for block in blocks(len(phrases), min(_QUERIES_PER_BLOCK, NUMBERS_PER_BLOCK // count)):
        own = phrases[block]
        score, best = scorer_of(own), _Best(len(own), count)
        # A part has at least `count` words, or else merging would cost more than scoring.
        size = max(count, NUMBERS_PER_BLOCK // max(len(own), model.layout.width))
        for part in blocks(len(candidates), size):
            if len(ids := part.start + np.flatnonzero(candidates[part])):
                index = part if len(ids) == part.stop - part.start else ids  # a slice is a view
                best.offer(ids, score(index), own, known[block] if known else None)
        for ids, scores in zip(best.ids, best.scores, strict=True):
            words = map(model.words.__getitem__, ids[ids >= 0].tolist())
            answers.append([*map(Match, words, scores.tolist())])
    return answers


class _Best:
    """The best words so far for some queries, [n_queries, count], in descending order."""

    def __init__(self, queries: int, count: int) -> None:
        self.ids = np.full((queries, count), -1)
        self.scores = np.full((queries, count), -np.inf, np.float32)

    def offer(self, ids: Ids, scores: Scores, own: Ids, known: Sequence[Ids] | None) -> None:
        """Take in the next words, whose `ids` ascend. This overwrites `scores`, [n_queries, m]."""
        queries, _, columns = _places_in(ids, own)
        scores[queries, columns] = -np.inf
        # After the first few parts, one pass shows that most queries gain nothing.
        queries = np.flatnonzero(scores.max(axis=1) > self.scores[:, -1])
        scores, count = scores[queries], self.ids.shape[1]
        for row, tails in enumerate(known[query] for query in queries.tolist()) if known else ():
            start, stop = tails.searchsorted((ids[0], ids[-1] + 1))
            if start < stop:
                scores[row, _places_in(ids, tails[start:stop])[-1]] = -np.inf
        least = np.nextafter(self.scores[queries, -1], np.inf)
        if len(ids) > count:
            least = np.maximum(least, np.partition(scores, -count, axis=1)[:, -count])
        rows, columns = np.divmod(np.flatnonzero(scores >= least[:, None]), len(ids))
        owners = np.append(np.arange(len(queries)).repeat(count), rows)
        all_ids = np.append(self.ids[queries], ids[columns])
        all_scores = np.append(self.scores[queries], scores[rows, columns])
        order = np.lexsort((-all_scores, owners))  # it is stable, so earlier words win ties
        kept = order[owners[order].searchsorted(range(len(queries)))[:, None] + np.arange(count)]
        self.ids[queries], self.scores[queries] = all_ids[kept], all_scores[kept]


def _places_in(ids: Ids, wanted: Ids) -> tuple[Ids, ...]:
    """Return the indices of those of `wanted` that the sorted `ids` have, and then their places."""
    places = ids.searchsorted(wanted).clip(max=len(ids) - 1)
    is_there = ids[places] == wanted
    return *np.nonzero(is_there), places[is_there]


def blocks(total: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, min(start + size, total)) for start in range(0, total, size))
