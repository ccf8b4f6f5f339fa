"""Predicting the time of a step on several GPUs, and choosing their number by it.

The constants are assumed, and are about those of an H100.
"""

import logging
import re
import subprocess
from typing import NamedTuple

import torch

from mugdist.config.defaults import for_device
from mugdist.config.settings import Graph, Settings
from mugdist.data.dataset import Dataset
from mugdist.data.subsample import examples_per_epoch
from mugdist.data.vocabulary import Vocabulary
from mugdist.model.layout import RowLayout
from mugdist.parallel.devices import choose_device, gpu_bytes
from mugdist.parallel.sizes import TableSize
from mugdist.parallel.world import World
from mugdist.train.costs import step_costs

_log = logging.getLogger(__name__)

_OPERATIONS_PER_SECOND = 80e12  # float32, as three TF32 products
_MEMORY_BYTES_PER_SECOND = 2.5e12
_SECONDS_PER_LAUNCH = 3e-6  # within a CUDA graph
_LAUNCHES_ALONE, _LAUNCHES_SHARDED = 12, 21
_SECONDS_TO_START_RANKS = 10
# How often a step moves a row through memory.
_PASSES_PER_EXAMPLE = 2  # the query's gradient is written and read
_PASSES_OWN = 4  # a distinct row is read and written, and its sum, if any, about twice more
_PASSES_BORROWED = 6  # it is received and read, and its sum is cleared, added to twice and sent
_PASSES_LENT = 7  # it is gathered and sent, its gradient is received and read, and it is updated
_BYTES_TO_PLAN = 700  # for each use, a round ahead; most of it is a radix sort
_LEAST_GAIN = 1.2  # for which further GPUs are taken, since the prediction is rough


class Link(NamedTuple):
    name: str
    bytes_per_second: float  # out of each GPU
    latency: float  # the seconds of a collective that carries nothing


NVLINK = Link("NVLink", 300e9, 15e-6)
PCIE = Link("PCIe", 20e9, 20e-6)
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


def best_ranks(dataset: Dataset, settings: Settings, gpus: int, memory: int, link: Link) -> int:
    """Return how many of the GPUs, of `memory` bytes each, to train on.

    That is the fewest that hold the table, unless more are predicted to be clearly faster.
    """
    size, examples = TableSize.of(dataset, settings), examples_per_epoch(dataset, settings)
    fewest = next((n for n in range(1, gpus) if size.on_each_gpu(n) <= memory), gpus)
    choices = sorted({min(fewest << doublings, gpus) for doublings in range(gpus.bit_length() + 1)})
    uses_all_words = any(settings.of(graph).sampler == "all" for graph in examples)
    if settings.table == "zero" or uses_all_words:
        return fewest  # such steps are not modelled

    def seconds(ranks: int) -> float:
        total = float(_SECONDS_TO_START_RANKS if ranks > 1 else 0)
        for graph, count in examples.items():
            steps = settings.of(graph).epochs * count / settings.of(graph).batch_size
            total += steps * step_seconds(dataset.vocabulary, settings, graph, ranks, link)
        return total

    predicted = {ranks: seconds(ranks) for ranks in choices}
    return next(n for n in choices if predicted[n] <= _LEAST_GAIN * min(predicted.values()))


def choose_ranks(dataset: Dataset, settings: Settings) -> int:
    """Return the number of ranks for a training on this machine, and log it."""
    if choose_device(settings, 1) == "cpu":
        _log.info("taking one rank, since on a CPU its threads use the cores")
        return 1
    settings = for_device(settings, "cuda", examples_per_epoch(dataset, settings))
    gpus, link = torch.cuda.device_count(), local_link()
    memory = min(gpu_bytes(torch.device("cuda", index)) for index in range(gpus))
    ranks = best_ranks(dataset, settings, gpus, memory, link)
    _log.info("taking %d of %d GPUs, by the cost model for %s", ranks, gpus, link.name)
    return ranks


def warn_of_needless_sharding(dataset: Dataset, settings: Settings, world: World) -> None:
    memory, link = gpu_bytes(world.device), INFINIBAND if world.spans_nodes else local_link()
    warning = TableSize.of(dataset, settings).needless_sharding(world.size, memory)
    if warning and best_ranks(dataset, settings, world.size, memory, link) == 1:
        _log.warning("%s", warning)


def local_link() -> Link:
    """Return what joins this machine's GPUs. Only `nvidia-smi` tells."""
    try:
        command = ["nvidia-smi", "nvlink", "--status", "--id=0"]
        status = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return PCIE
    gigabytes = sum(map(float, re.findall(r"Link \d+: ([\d.]+) GB/s", status)))
    # Collectives reach about two thirds of the links' nominal rate.
    return NVLINK._replace(bytes_per_second=2 / 3 * 1e9 * gigabytes) if gigabytes else PCIE
