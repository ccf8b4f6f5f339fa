"""One graph's examples in training order, on the host."""

from collections.abc import Callable

import numba
import numpy as np

from mugdist import hashing
from mugdist.config.settings import ExampleOrder, Graph
from mugdist.data.dataset import WEIGHT, Dataset, Triples, directed
from mugdist.data.subsample import Subsample
from mugdist.data.visits import Visit, Visits
from mugdist.jit import Index, compiled, threaded

_EXAMPLES_PER_PART = 512  # threads share out the parts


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
        self.visits = Visits(dataset, graph, seed, self._subsample, self._load, ahead)

    def read(self, epoch: int, start: int, stop: int) -> Triples:
        """Return the epoch's examples from `start` to `stop`, as int32[stop - start, 3].

        A weighted graph has a fourth column. Reading in ascending order is fastest.
        """
        parts = [take(places) for take, places in self.visits.parts(epoch, start, stop)]
        return parts[0] if len(parts) == 1 else np.concatenate([self._none, *parts])

    def close(self) -> None:
        self.visits.close()

    def _load(self, visit: Visit) -> Callable[[range], Triples]:
        """Return a function that takes the examples at some places of the visit."""
        triples = self._dataset.read(visit.shard, weighted=True)
        kept = self._subsample.take(triples, visit.subsample_key)
        if self._order == "shuffled":
            examples = directed(kept, self._first_relation)
            hashing.shuffle_rows(examples, visit.order_key)
            return lambda places: examples[places.start : places.stop]

        how = visit.order_key, self._first_relation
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
