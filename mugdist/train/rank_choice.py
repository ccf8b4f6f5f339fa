"""Choosing the number of ranks."""

import logging

import torch

from mugdist.config.defaults import resolve_settings
from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.parallel.devices import choose_device, gpu_bytes
from mugdist.parallel.sizes import TableSize
from mugdist.parallel.world import World

_log = logging.getLogger(__name__)


def choose_ranks(dataset: Dataset, settings: Settings) -> int:
    """Return the fewest of this machine's devices that hold the table, and log it."""
    if choose_device(settings, 1) == "cpu":
        _log.info("taking one rank, since on a CPU its threads use the cores")
        return 1
    settings = resolve_settings(settings, dataset.manifest.graphs)
    size, gpus = TableSize.of(dataset, settings), torch.cuda.device_count()
    memory = min(gpu_bytes(torch.device("cuda", index)) for index in range(gpus))
    ranks = next((n for n in range(1, gpus) if size.on_each_gpu(n) <= memory), gpus)
    _log.info("taking %d of %d GPUs, the fewest that hold the table", ranks, gpus)
    return ranks


def warn_of_needless_sharding(dataset: Dataset, settings: Settings, world: World) -> None:
    size = TableSize.of(dataset, settings)
    if warning := size.needless_sharding(world.size, gpu_bytes(world.device)):
        _log.warning("%s", warning)
