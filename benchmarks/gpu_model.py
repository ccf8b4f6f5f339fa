"""Predicts the time of a step on one or several GPUs, from the counts of `bench/costs.py`.

    time = max(memory traffic / its rate, operations / their rate) + launches * their cost
         + bytes sent / the link's rate + collectives * the link's latency

The constants are assumed for an H100, and are not measured. The steps of `sampler=all` and
`table=zero` are left out. Requests are padded to the largest expected one, where a run pads to 4%
above the largest that it has seen.
"""

from typing import NamedTuple

from mugdist.bench.costs import step_costs
from mugdist.config.settings import Graph, Settings
from mugdist.data.vocabulary import Vocabulary
from mugdist.model.layout import RowLayout

_OPERATIONS_PER_SECOND = 80e12  # float32, as three TF32 products
_MEMORY_BYTES_PER_SECOND = 2.5e12
_SECONDS_PER_LAUNCH = 3e-6  # within a CUDA graph
_LAUNCHES_ALONE, _LAUNCHES_SHARDED = 12, 21
# How often a step moves a row through memory.
_PASSES_PER_EXAMPLE = 2  # the query's gradient is written and read
_PASSES_OWN = 4  # a distinct row is read and written, and its sum, if any, about twice more
_PASSES_BORROWED = 6  # it is received and read, and its sum is cleared, added to twice and sent
_PASSES_LENT = 7  # it is gathered and sent, its gradient is received and read, and it is updated
_BYTES_TO_PLAN = 700  # for each use, a round ahead; most of it is a radix sort


class Link(NamedTuple):
    name: str
    bytes_per_second: float  # out of each GPU
    latency: float  # the seconds of a collective that carries nothing


NVLINK = Link("NVLink", 300e9, 15e-6)
INFINIBAND = Link("InfiniBand", 25e9, 30e-6)


class StepCounts(NamedTuple):
    """What one full batch takes of the busiest GPU."""

    operations: float
    memory_bytes: float
    launches: int
    sent_bytes: float
    collectives: float

    def seconds(self, link: Link) -> float:
        computing = self.operations / _OPERATIONS_PER_SECOND
        working = max(self.memory_bytes / _MEMORY_BYTES_PER_SECOND, computing)
        waiting = self.sent_bytes / link.bytes_per_second + self.collectives * link.latency
        return float(working + self.launches * _SECONDS_PER_LAUNCH + waiting)


def count_step(vocabulary: Vocabulary, settings: Settings, graph: Graph, ranks: int) -> StepCounts:
    own, costs = settings.of(graph), step_costs(vocabulary, settings, graph, ranks)
    row_bytes = 4 * RowLayout.of(settings, vocabulary.graphs_of(settings.method)).width
    examples = own.group * own.batch_size / ranks
    # Each use also reads a row and adds to one. The cache does both for about the cost of one pass.
    uses = 2 * examples + own.negatives_in(own.batch_size) / ranks
    rows = _PASSES_PER_EXAMPLE * examples + uses + _PASSES_OWN * max(costs.own_rows)
    if ranks == 1:
        return StepCounts(costs.operations, rows * row_bytes, _LAUNCHES_ALONE, 0, 0)
    exchanged = (ranks - 1) * costs.borrowed_rows.max()  # all requests are padded to the largest
    rows += (_PASSES_BORROWED + _PASSES_LENT) * exchanged
    return StepCounts(
        operations=costs.operations / ranks,
        memory_bytes=rows * row_bytes + uses * _BYTES_TO_PLAN,
        launches=_LAUNCHES_SHARDED,
        sent_bytes=2 * exchanged * row_bytes + costs.relation_bytes,
        collectives=2 + 1 / settings.relation_every,
    )


def step_seconds(
    vocabulary: Vocabulary, settings: Settings, graph: Graph, ranks: int, link: Link
) -> float:
    """Predict the time of one full batch on the busiest of `ranks` GPUs."""
    return count_step(vocabulary, settings, graph, ranks).seconds(link)
