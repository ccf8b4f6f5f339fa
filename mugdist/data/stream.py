"""One graph's examples in training order, read ahead from its shards.

An epoch visits the shards in a hashed order. A window is one shard's triples in both directions,
shuffled. Only the current window and the few that are read ahead are held in memory.
"""

import bisect
import itertools
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from mugdist import hashing
from mugdist.config.settings import Graph
from mugdist.data.dataset import WEIGHTED, Dataset, Triples, directed
from mugdist.data.subsample import Subsample
from mugdist.data.vocabulary import graph_number
from mugdist.hashing import Purpose

_Place = tuple[int, int]  # epoch, and the window's position in it


class ExampleStream:
    def __init__(
        self,
        dataset: Dataset,
        graph: Graph,
        seed: int,
        first_relation: int = 0,
        ahead: int = 1,
        subsample: float = 0.0,
    ) -> None:
        """Open the stream. `ahead` windows are read in advance, each by its own thread."""
        self._dataset = dataset
        self._subsample = Subsample(dataset, graph, subsample)
        self.examples = self._subsample.examples  # per epoch
        self._shards = dataset.manifest.graphs[graph].shards
        self._graph_number = graph_number(graph, dataset.manifest.graphs)
        self._seed = seed
        self._first_relation = first_relation
        self._reader = ThreadPoolExecutor(ahead, f"read-{graph}")
        self._depth = ahead
        self._ahead: dict[_Place, Future[Triples]] = {}
        self._epoch = -1
        self._start = 0  # the index of the current window's first example within its epoch
        columns = 4 if WEIGHTED in dataset.manifest.graphs[graph].read else 3
        self._window: Triples = np.empty((0, columns), np.int32)

    def read(self, epoch: int, start: int, stop: int) -> Triples:
        """Return the epoch's examples from `start` to `stop`, as int32[stop - start, 3].

        A weighted graph has a fourth column. Reading in ascending order is fastest.
        """
        parts = []
        while start < stop:
            if epoch != self._epoch or not 0 <= start - self._start < len(self._window):
                self._move_to(epoch, start)
            parts.append(self._window[start - self._start : stop - self._start])
            start += len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate([self._window[:0], *parts])

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _move_to(self, epoch: int, example: int) -> None:
        sizes = (2 * self._subsample.size(self._shards[s]) for s in self._shard_order(epoch))
        starts = list(itertools.accumulate(sizes, initial=0))
        position = bisect.bisect_right(starts, example) - 1
        ready = self._ahead.pop((epoch, position), None)
        self._window = ready.result() if ready else self._load(epoch, position)
        self._epoch, self._start = epoch, starts[position]
        number = epoch * len(self._shards) + position
        places = (divmod(number + 1 + offset, len(self._shards)) for offset in range(self._depth))
        self._ahead = {
            place: self._ahead.get(place) or self._reader.submit(self._load, *place)
            for place in places
        }

    def _shard_order(self, epoch: int) -> list[int]:
        key = hashing.stream_key(self._seed, Purpose.SHARD_ORDER, self._graph_number, epoch)
        order: list[int] = np.argsort(hashing.draws(key, np.arange(len(self._shards)))).tolist()
        return order

    def _load(self, epoch: int, position: int) -> Triples:
        shard = self._shard_order(epoch)[position]

        def key(purpose: Purpose) -> np.uint64:
            return hashing.stream_key(self._seed, purpose, self._graph_number, epoch, shard)

        triples = self._dataset.read(self._shards[shard], weighted=True)
        kept = self._subsample.take(triples, key(Purpose.SUBSAMPLE))
        window = directed(kept, self._first_relation)
        hashing.shuffle_rows(window, key(Purpose.EXAMPLE_ORDER))
        return window
