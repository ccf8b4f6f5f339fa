"""One graph's examples in training order, on the host."""

import bisect
import itertools
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

import numba
import numpy as np

from mugdist.config.settings import ExampleOrder, Graph
from mugdist.data.dataset import WEIGHT, Dataset, Shard, Triples, directed
from mugdist.data.subsample import Subsample
from mugdist.data.vocabulary import graph_number
from mugdist.numerics import hashing
from mugdist.numerics.hashing import Purpose
from mugdist.numerics.jit import Index, compiled, threaded

_Content = TypeVar("_Content")
_EXAMPLES_PER_PART = 512  # threads share out the parts


class ShardPass(NamedTuple):
    shard: Shard
    start: int  # the index of its first example within the epoch
    stop: int
    subsample_key: np.uint64
    order_key: np.uint64


class ShardPrefetcher(Generic[_Content]):
    """The passes over a graph's shards, each with what `load` has made of it on another thread."""

    def __init__(
        self,
        dataset: Dataset,
        graph: Graph,
        seed: int,
        subsample: Subsample,
        load: Callable[[ShardPass], _Content],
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
        self._current: tuple[int, ShardPass, _Content] | None = None

    def parts(self, epoch: int, start: int, stop: int) -> Iterator[tuple[_Content, range]]:
        """Yield each pass that has some of the examples [start, stop), and their places in it."""
        while start < stop:
            shard_pass, content = self._holding(epoch, start)
            yield (
                content,
                range(start - shard_pass.start, min(stop, shard_pass.stop) - shard_pass.start),
            )
            start = shard_pass.stop

    def end_of_shard(self, epoch: int, example: int) -> int:
        """Return the first example after this one that is not from the same shard."""
        starts = self._plan(epoch)[1]
        return starts[bisect.bisect_right(starts, example)]

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _holding(self, epoch: int, example: int) -> tuple[ShardPass, _Content]:
        if self._current:
            own_epoch, shard_pass, content = self._current
            if own_epoch == epoch and shard_pass.start <= example < shard_pass.stop:
                return shard_pass, content
        position = bisect.bisect_right(self._plan(epoch)[1], example) - 1
        shard_pass, ready = self._pass(epoch, position), self._ahead.pop((epoch, position), None)
        content = ready.result() if ready else self._load(shard_pass)
        self._current = epoch, shard_pass, content
        number = epoch * len(self._shards) + position
        places = (divmod(number + 1 + offset, len(self._shards)) for offset in range(self._depth))
        self._ahead = {
            place: self._ahead.get(place) or self._reader.submit(self._load, self._pass(*place))
            for place in places
            if self._shard(*place).file not in self._resident
        }
        self._plans = {each: plan for each, plan in self._plans.items() if each >= epoch}
        return shard_pass, content

    def _shard(self, epoch: int, position: int) -> Shard:
        return self._shards[self._plan(epoch)[0][position]]

    def _pass(self, epoch: int, position: int) -> ShardPass:
        order, starts = self._plan(epoch)
        subsample_key, order_key = (
            hashing.stream_key(self._seed, purpose, self._graph_number, epoch, order[position])
            for purpose in (Purpose.SUBSAMPLE, Purpose.EXAMPLE_ORDER)
        )
        start, stop = starts[position : position + 2]
        return ShardPass(self._shard(epoch, position), start, stop, subsample_key, order_key)

    def _plan(self, epoch: int) -> tuple[list[int], list[int]]:
        """Return the order of the shards, and where each pass starts and the last one stops."""
        if epoch not in self._plans:
            key = hashing.stream_key(self._seed, Purpose.SHARD_ORDER, self._graph_number, epoch)
            order = np.argsort(hashing.draws(key, np.arange(len(self._shards)))).tolist()
            sizes = (2 * self._subsample.size(self._shards[shard]) for shard in order)
            self._plans[epoch] = order, [*itertools.accumulate(sizes, initial=0)]
        return self._plans[epoch]


class ExampleStream:
    def __init__(
        self,
        dataset: Dataset,
        graph: Graph,
        seed: int,
        first_relation: int = 0,
        ahead: int = 1,
        subsample: float = 0.0,
        order: ExampleOrder = "shuffled",
    ) -> None:
        """Open the stream. `ahead` shards are read in advance, each by its own thread."""
        self._dataset, self._first_relation, self._order = dataset, first_relation, order
        self._subsample = Subsample(dataset, graph, subsample)
        self.examples = self._subsample.examples  # per epoch
        self._none: Triples = np.empty((0, dataset.manifest.graphs[graph].columns), np.int32)
        self.prefetcher = ShardPrefetcher(dataset, graph, seed, self._subsample, self._load, ahead)

    def read(self, epoch: int, start: int, stop: int) -> Triples:
        """Return the epoch's examples from `start` to `stop`, as int32[stop - start, 3].

        A weighted graph has a fourth column. Reading in ascending order is fastest.
        """
        parts = [take(places) for take, places in self.prefetcher.parts(epoch, start, stop)]
        return parts[0] if len(parts) == 1 else np.concatenate([self._none, *parts])

    def close(self) -> None:
        self.prefetcher.close()

    def _load(self, shard_pass: ShardPass) -> Callable[[range], Triples]:
        """Return a function that takes the examples at some places of the shard."""
        triples = self._dataset.read(shard_pass.shard, weighted=True)
        kept = self._subsample.take(triples, shard_pass.subsample_key)
        if self._order == "shuffled":
            examples = directed(kept, self._first_relation)
            hashing.shuffle_rows(examples, shard_pass.order_key)
            return lambda places: examples[places.start : places.stop]

        how = shard_pass.order_key, self._first_relation
        return lambda places: _permuted(kept, places.start, places.stop, *how)


@threaded
def _permuted(
    triples: Triples, start: int, stop: int, key: np.uint64, first_relation: int
) -> Triples:
    """Return the examples at the places [start, stop), without making the others."""
    examples = np.empty((stop - start, triples.shape[1]), np.int32)
    if len(examples) <= 4 * _EXAMPLES_PER_PART:  # too few to wake the threads for
        _gather(examples, triples, start, key, first_relation)
        return examples
    for part in numba.prange(-(-len(examples) // _EXAMPLES_PER_PART)):
        first = np.int64(part) * _EXAMPLES_PER_PART
        _gather(
            examples[first : first + _EXAMPLES_PER_PART],
            triples,
            start + first,
            key,
            first_relation,
        )
    return examples


@compiled
def _gather(
    examples: Triples, triples: Triples, start: Index, key: np.uint64, first_relation: int
) -> None:
    """Fill `examples` from `directed(triples, first_relation)`, in the permuted order."""
    sources = np.arange(start, start + len(examples))
    hashing.permute(sources, 2 * len(triples), key)
    for i in range(len(sources)):
        is_reversed = int(sources[i] >= len(triples))
        source = sources[i] - is_reversed * len(triples)
        examples[i, 0] = triples[source, 2 * is_reversed]
        examples[i, 1] = 2 * (triples[source, 1] + first_relation) + is_reversed
        examples[i, 2] = triples[source, 2 - 2 * is_reversed]
        for column in range(WEIGHT, triples.shape[1]):
            examples[i, column] = triples[source, column]
