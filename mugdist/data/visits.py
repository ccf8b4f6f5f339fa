"""Where each example of an epoch lies, and reading its shard ahead.

An epoch visits each shard once, in a hashed order. A visit's examples are the triples that
subsampling keeps, in both directions. Only the current visit and the few that are read ahead are
held in memory.
"""

import bisect
import itertools
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mugdist import hashing
from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset, Shard
from mugdist.data.subsample import Subsample
from mugdist.data.vocabulary import graph_number
from mugdist.hashing import Purpose

_Content = TypeVar("_Content")


class Visit(NamedTuple):
    shard: Shard
    start: int  # the index of its first example within the epoch
    stop: int
    subsample_key: np.uint64
    order_key: np.uint64


class Visits(Generic[_Content]):
    """The visits to a graph's shards, each with what `load` has made of it on another thread."""

    def __init__(
        self,
        dataset: Dataset,
        graph: Graph,
        seed: int,
        subsample: Subsample,
        load: Callable[[Visit], _Content],
        ahead: int,
        resident: Container[str] = (),
    ) -> None:
        """`resident` holds the files of the shards that `load` has at hand, and need no thread."""
        self._shards = dataset.manifest.graphs[graph].shards
        self._graph_number = graph_number(graph, dataset.manifest.graphs)
        self._seed, self._subsample, self._load, self._depth = seed, subsample, load, ahead
        self._resident = resident
        self._reader = ThreadPoolExecutor(ahead, f"read-{graph}")
        self._ahead: dict[tuple[int, int], Future[_Content]] = {}  # by epoch and position in it
        self._plans: dict[int, tuple[list[int], list[int]]] = {}  # by epoch
        self._current: tuple[int, Visit, _Content] | None = None

    def parts(self, epoch: int, start: int, stop: int) -> Iterator[tuple[_Content, range]]:
        """Yield each visit that has some of the examples [start, stop), and their places in it."""
        while start < stop:
            visit, content = self._holding(epoch, start)
            yield content, range(start - visit.start, min(stop, visit.stop) - visit.start)
            start = visit.stop

    def end_of_visit(self, epoch: int, example: int) -> int:
        """Return the first example after this one that is not from the same shard."""
        starts = self._plan(epoch)[1]
        return starts[bisect.bisect_right(starts, example)]

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _holding(self, epoch: int, example: int) -> tuple[Visit, _Content]:
        if self._current:
            own_epoch, visit, content = self._current
            if own_epoch == epoch and visit.start <= example < visit.stop:
                return visit, content
        position = bisect.bisect_right(self._plan(epoch)[1], example) - 1
        visit, ready = self._visit(epoch, position), self._ahead.pop((epoch, position), None)
        content = ready.result() if ready else self._load(visit)
        self._current = epoch, visit, content
        number = epoch * len(self._shards) + position
        places = (divmod(number + 1 + offset, len(self._shards)) for offset in range(self._depth))
        self._ahead = {
            place: self._ahead.get(place) or self._reader.submit(self._load, self._visit(*place))
            for place in places
            if self._shard(*place).file not in self._resident
        }
        self._plans = {each: plan for each, plan in self._plans.items() if each >= epoch}
        return visit, content

    def _shard(self, epoch: int, position: int) -> Shard:
        return self._shards[self._plan(epoch)[0][position]]

    def _visit(self, epoch: int, position: int) -> Visit:
        order, starts = self._plan(epoch)
        subsample_key, order_key = (
            hashing.stream_key(self._seed, purpose, self._graph_number, epoch, order[position])
            for purpose in (Purpose.SUBSAMPLE, Purpose.EXAMPLE_ORDER)
        )
        start, stop = starts[position : position + 2]
        return Visit(self._shard(epoch, position), start, stop, subsample_key, order_key)

    def _plan(self, epoch: int) -> tuple[list[int], list[int]]:
        """Return the order of the shards, and where each visit starts and the last one stops."""
        if epoch not in self._plans:
            key = hashing.stream_key(self._seed, Purpose.SHARD_ORDER, self._graph_number, epoch)
            order = np.argsort(hashing.draws(key, np.arange(len(self._shards)))).tolist()
            sizes = (2 * self._subsample.size(self._shards[shard]) for shard in order)
            self._plans[epoch] = order, [*itertools.accumulate(sizes, initial=0)]
        return self._plans[epoch]
