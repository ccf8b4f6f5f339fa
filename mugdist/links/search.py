"""The highest entries of a matrix of scores that is too large to hold.

It is computed a tile at a time. Most tiles have nothing above the worst entry that is kept so far,
and cost only their product and one pass. The scores are NumPy's, or tensors on a GPU.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mugdist.data.words import Ids
from mugdist.model.arrays import Array, is_numpy, library_of

LOWEST = float(np.finfo(np.float32).min)  # any score reaches it, but a masked one does not
# A tile has at most so many queries, candidates and scores. A CPU's stays in the cache.
TILE_ON_A_CPU, TILE_ON_A_GPU = (512, 1024, 2**18), (8192, 2**16, 2**26)


class TileScorer(Protocol):
    """Scores some queries against any words."""

    queries: Array  # [m, any]

    def candidates(self, ids: Ids) -> Array:
        """Return what `scores` needs of these words, [n, any]."""

    def scores(self, queries: Array, candidates: Array) -> Array:
        """Return float32[m, n] for some of `self.queries`. The caller may overwrite it."""


class Entries(NamedTuple):
    queries: Ids  # [n]: places among the scorer's
    words: Ids  # [n]
    scores: NDArray[Any]  # [n]

    def take(self, index: NDArray[np.integer]) -> "Entries":
        return Entries(self.queries[index], self.words[index], self.scores[index])

    def places_in_query(self) -> Ids:
        """Number each query's entries from 0. They must be sorted by query."""
        return np.arange(len(self.queries)) - self.queries.searchsorted(self.queries)


NO_ENTRIES = Entries(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))


def search(
    scorer: TileScorer,
    candidates: Ids,
    count: int,
    excluded: tuple[Ids, Ids],
    *,
    overall: bool = False,
    floor: float = LOWEST,
    advance: Callable[[int], None] = lambda _: None,
) -> Entries:
    """Return each query's `count` best candidates by descending score, or the best `overall`.

    `candidates` ascend, and the earlier of two wins a tie. `excluded` pairs places of queries with
    words that are no answer to them. No score is below `floor`.
    """
    queries = scorer.queries
    most_queries, most_candidates, area = TILE_ON_A_CPU if is_numpy(queries) else TILE_ON_A_GPU
    height = max(1, min(len(queries), most_queries))
    width = min(most_candidates, max(1, area // height))
    masks = _Masks(excluded, candidates, len(queries), width)
    best = _Best(len(queries), count, overall, floor)
    for columns in blocks(len(candidates), width):
        prepared = scorer.candidates(ids := candidates[columns])
        for rows in blocks(len(queries), height):
            scores = scorer.scores(queries[rows], prepared)
            if len((masked := masks.within(rows, columns))[0]):
                scores[masked] = -np.inf
            best.offer(scores, rows, ids)
        advance(len(queries) * len(ids))
    return best.sorted()


def blocks(total: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def groups(numbers: NDArray[np.integer]) -> Iterator[tuple[int, Ids]]:
    """Yield each distinct number, in ascending order, with the places where it is."""
    order = numbers.argsort(kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


class _Masks:
    """The excluded entries, sorted so that each tile's lie together."""

    def __init__(self, excluded: tuple[Ids, Ids], candidates: Ids, height: int, width: int) -> None:
        self._height, self._width = height, width
        queries, words = excluded
        columns = candidates.searchsorted(words)
        is_there = np.append(candidates, -2)[columns] == words
        strips, columns = np.divmod(columns[is_there], width)
        self._keys = np.sort((strips * height + queries[is_there]) * width + columns)

    def within(self, rows: slice, columns: slice) -> tuple[Ids, Ids]:
        origin = columns.start * self._height + rows.start * self._width
        start, stop = self._keys.searchsorted([origin, origin + self._width * _length(rows)])
        return np.divmod(self._keys[start:stop] - origin, self._width)


class _Best:
    """The entries that may still be among the best. They are thinned whenever they have doubled."""

    def __init__(self, queries: int, count: int, overall: bool, floor: float) -> None:
        self._count, self._overall = count, overall
        self._floors = np.full(queries, floor, np.float32)  # a lower score cannot be among them
        self._parts, self._size = [NO_ENTRIES], 0

    def offer(self, scores: Array, rows: slice, ids: Ids) -> None:
        """Take in a tile, [len(rows), len(ids)]."""
        library, floors = library_of(scores), self._floors[rows]
        if not len(gaining := np.flatnonzero(_on_host(library.amax(scores, 1)) >= floors)):
            return
        scores = scores if len(gaining) == len(scores) else scores[gaining]

        def reaching() -> Array:
            least = library.asarray(floors[gaining, None], device=scores.device)
            return (scores >= least).reshape(-1)  # type: ignore[no-any-return]

        is_in, wanted = reaching(), self._count * (1 if self._overall else len(gaining))
        if library.count_nonzero(is_in) > 2 * wanted:
            if self._overall:
                self._floors[:] = _largest(scores.reshape(1, -1), self._count)
            else:
                floors[gaining] = np.maximum(floors[gaining], _largest(scores, self._count))
            is_in = reaching()
        [places] = library.where(is_in)
        found, (queries, columns) = (
            scores.reshape(-1)[places],
            np.divmod(_on_host(places), len(ids)),
        )
        self._parts.append(Entries(rows.start + gaining[queries], ids[columns], _on_host(found)))
        self._size += len(queries)
        if self._size > 2 * self._count * (1 if self._overall else len(self._floors)):
            self._parts = [self.sorted()]
            self._size = len(self._parts[0].words)

    def sorted(self) -> Entries:
        """Return the best so far, and raise the floors to the worst of them."""
        entries, count = Entries(*map(np.concatenate, zip(*self._parts, strict=True))), self._count
        if self._overall:
            entries = entries.take(np.argsort(-entries.scores, kind="stable")[:count])
            if len(entries.scores) == count:
                self._floors[:] = entries.scores[-1]
            return entries
        entries = entries.take(np.lexsort((-entries.scores, entries.queries)))
        places = entries.places_in_query()
        self._floors[entries.queries[places == count - 1]] = entries.scores[places == count - 1]
        return entries.take(np.flatnonzero(places < count))


def _largest(scores: Array, count: int) -> NDArray[np.float32]:
    """Return the `count`-th largest score of each row."""
    if is_numpy(scores):
        return np.partition(np.asarray(scores), -count, axis=1)[:, -count]
    return _on_host(scores.topk(count, dim=1).values[:, -1])


def _on_host(array: Array) -> NDArray[np.float32]:
    return np.asarray(array) if is_numpy(array) else array.numpy(force=True)


def _length(span: slice) -> int:
    return int(span.stop - span.start)
