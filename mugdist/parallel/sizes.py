"""How much memory and disk a table takes, and whether they are there."""

import ctypes
import logging
import os
import resource
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from mugdist.cluster.machine import memory_limits
from mugdist.cluster.slurm import memory_by_node
from mugdist.config.settings import Settings, Table
from mugdist.data.dataset import Dataset
from mugdist.errors import DiskFullError, MugdistError
from mugdist.model.layout import RowLayout
from mugdist.parallel.dense import MOMENTS
from mugdist.parallel.devices import choose_device, gpu_bytes
from mugdist.parallel.world import World

# Beside its table, a GPU holds its CUDA context, NCCL's buffers and a usual step. Larger steps and
# the shards get a share of its memory.
_GPU_BYTES_BESIDE_A_TABLE = 2 * 2**30
# Under ZeRO, a checkpoint or a validation gathers copies of the weights and of Adam's moments.
_GPU_SHARE_FOR_A_TABLE: dict[Table, float] = {"sharded": 0.85, "zero": 0.4}
_BYTES_OF_PADDING = 32  # at most, in each row; it also covers the index of a step's sums
_BYTES_OF_SAMPLING = 48  # for each word on every GPU: the alias tables and chances of two graphs
_MANY_WORDS = 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_log = logging.getLogger(__name__)


def spare_rows(settings: Settings, words: int, ranks: int) -> int:
    """Return how many borrowed rows a GPU makes room for, which is more than a step should need."""
    sampled = (own for own in map(settings.of, settings.graphs_with_settings) if own.width)
    uses = (2 * own.group * own.batch_size + own.negatives_in(own.batch_size) for own in sampled)
    return min(words, 2 * max(uses, default=0) // ranks) + 64 * ranks


class TableSize(NamedTuple):
    words: int
    layout: RowLayout
    table: Table = "sharded"

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings) -> "TableSize":
        layout = RowLayout.of(settings, dataset.vocabulary.graphs_of(settings.method))
        return cls(dataset.manifest.words, layout, settings.table)

    @property
    def bytes(self) -> int:
        """Return the table's size with the optimiser's state, as in a checkpoint."""
        width = self.layout.width
        state = len(MOMENTS) * width if self.table == "zero" else self.layout.accumulators
        return 4 * self.words * (width + state)

    def on_each(self, ranks: int) -> float:
        """Return the bytes that each of `ranks` ranks needs.

        Under ZeRO, this includes all rows and their gradient, which a step holds.
        """
        whole = 2 * 4 * self.words * self.layout.width if self.table == "zero" else 0
        return whole + self.bytes / ranks

    def on_each_gpu(self, ranks: int) -> float:
        """Return how large each of `ranks` GPUs has to be, in bytes."""
        others = self.words * (_BYTES_OF_PADDING / ranks + _BYTES_OF_SAMPLING)
        share = _GPU_SHARE_FOR_A_TABLE[self.table]
        return _GPU_BYTES_BESIDE_A_TABLE + (self.on_each(ranks) + others) / share

    def needless_sharding(self, ranks: int, gpu_bytes: int) -> str | None:
        """Return a warning if these ranks share a table that one of their GPUs could hold."""
        if ranks == 1 or self.table == "zero" or self.on_each_gpu(1) > gpu_bytes:
            return None
        return (
            f"the table takes {self.bytes / 2**30:.1f} GiB and fits one GPU, but is sharded over "
            f"{ranks} as asked. One GPU exchanges no rows and is probably faster; `mugdist bench` "
            "compares them"
        )


def choose_ranks(dataset: Dataset, settings: Settings) -> int:
    """Return the fewest of this machine's devices that hold the table, and log it."""
    if choose_device(settings, 1) == "cpu":
        _log.info("taking one rank, since on a CPU its threads use the cores")
        return 1
    size, gpus = TableSize.of(dataset, settings), torch.cuda.device_count()
    memory = min(gpu_bytes(torch.device("cuda", index)) for index in range(gpus))
    ranks = next((n for n in range(1, gpus) if size.on_each_gpu(n) <= memory), gpus)
    _log.info("taking %d of %d GPUs, the fewest that hold the table", ranks, gpus)
    return ranks


def require_memory(world: World, table: TableSize) -> None:
    """Raise if the ranks cannot hold the table. Every rank must call this together.

    Only the table and what the ranks hold already are counted, so no run that fits is refused.
    """
    share, job = table.bytes // world.size, world.leader(memory_by_node)
    host, used = socket.gethostname(), psutil.Process().memory_info()
    on_host = share * (world.device.type == "cpu")
    limits = memory_limits(job)
    # For each limit that holds for this rank: its bytes, the table's, and those in use.
    own = {f"{name} on {host}": (n, on_host, used.rss - used.shared) for name, n in limits.items()}
    if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        own[f"`ulimit -v` of rank {world.rank}"] = cap, on_host, used.vms
    if world.device.type == "cuda":
        own[f"the GPU of rank {world.rank}"] = gpu_bytes(world.device), share, 0
    of_all = world.each(lambda: own)
    for name in dict.fromkeys(name for of_rank in of_all for name in of_rank):
        allowed, rows, in_use = zip(*(each[name] for each in of_all if name in each), strict=True)
        if sum(rows) + sum(in_use) > max(allowed):
            raise MugdistError(
                f"the run needs {describe_bytes(sum(rows))} of memory for its table beside the "
                f"{describe_bytes(sum(in_use))} in use, but {name} allows "
                f"{describe_bytes(max(allowed))}; lower dim, ask for more memory (sbatch --mem), "
                "or spread the table over more nodes or GPUs"
            )


def return_freed_memory(words: int) -> None:
    """With a large vocabulary, make this process give large freed arrays back to the system.

    glibc would keep those of up to 32 MB, and with them 150 MB in holes. That does spare a step
    with large temporary tensors its page faults, so a small vocabulary leaves it alone.
    """
    if words >= _MANY_WORDS and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 2**22)
        mallopt(_M_TRIM_THRESHOLD, 2**23)


def require_disk(
    out: Path, checkpoints: Iterable[Path], least: dict[str, int], most: dict[str, int]
) -> None:
    """Raise if the disk of `out` cannot hold `least`, and warn if it cannot hold `most`.

    Both give the bytes of each thing by its name. The room of the existing `checkpoints` counts as
    free, since these things include them.
    """
    disk = os.statvfs(next(filter(Path.exists, (out, *out.absolute().parents))))
    if not disk.f_blocks:  # some file systems do not tell
        return
    free = disk.f_frsize * (disk.f_bavail if os.geteuid() else disk.f_bfree)
    free += sum(file.stat().st_size for folder in checkpoints for file in folder.iterdir())

    def shortage(needs: dict[str, int]) -> str:
        parts = ", ".join(f"{describe_bytes(n)} for {name}" for name, n in needs.items() if n)
        return f"{describe_bytes(sum(needs.values()))} ({parts}), and has {describe_bytes(free)}"

    if sum(least.values()) > free:
        raise DiskFullError(
            f"{out}: the disk must hold {shortage(least)}; free some space, choose another --out, "
            "or lower dim"
        )
    if sum(most.values()) > free:
        _log.warning("%s: the disk may have to hold %s", out, shortage(most))


def describe_bytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"
