"""What a machine offers and what trials take of it, its limits on memory, and kills for memory."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

OUT_OF_MEMORY_REMEDY = "ask for more memory (sbatch --mem), or lower dim, ranks or concurrency"

_CGROUPS = Path("/sys/fs/cgroup")


class Machine(NamedTuple):
    cores: int
    gpus: int
    memory: int  # bytes of one GPU, or of the host if there are no GPUs
    host_memory: int | None = None  # bytes; set where the job's share of the host is known
    name: str = ""  # the node's name in Slurm
    trials_per_gpu: int = 1  # the most trials that may share one GPU


class Resources(NamedTuple):
    device: Literal["cpu", "cuda"]
    ranks: int  # per trial
    threads: int  # per rank
    concurrency: int


def memory_limits(job: Mapping[str, int | None]) -> dict[str, int]:
    """Return the bytes that the machine, its control groups and the job allow, by their names.

    `job` has a Slurm job's bytes on each node. Swap counts as memory, as far as it is allowed.
    """
    swap = psutil.swap_memory().total
    limits = {"the machine": psutil.virtual_memory().total + swap}
    for group in _control_groups():
        limit = _read_limit(group / "memory.max") + min(
            swap, _read_limit(group / "memory.swap.max")
        )
        older = _read_limit(group / "memory.limit_in_bytes") + swap
        limit = min(limit, older, _read_limit(group / "memory.memsw.limit_in_bytes"))
        if limit < limits["the machine"]:
            limits[f"the control group {group}"] = limit
    if of_the_job := job.get(os.environ.get("SLURMD_NODENAME", "")):
        limits["the Slurm job"] = of_the_job
    return limits


class OutOfMemoryWatch:
    """Counts the out-of-memory kills in this process's control group."""

    def __init__(self) -> None:
        names = "memory.oom_control", "memory.events"
        counters = [group / name for name in names for group in _control_groups()]
        counters.append(Path("/proc/vmstat"))  # this counts the kills of the whole machine
        self._counter = next((c for c in counters if _read_kills(c) is not None), None)
        self._before = self._total()

    @property
    def kills(self) -> int:
        """Return the number of kills since this watch was created."""
        return self._total() - self._before

    def _total(self) -> int:
        return (_read_kills(self._counter) if self._counter else None) or 0


def _control_groups() -> list[Path]:
    """Return the folders of this process's control groups, each followed by its parents."""
    folders = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):  # version 2, or version 1
            root, group = _CGROUPS / "memory" if controllers else _CGROUPS, Path(path.lstrip("/"))
            folders += [root / folder for folder in (group, *group.parents)]
    return folders


def _read_limit(path: Path) -> int:
    with suppress(OSError, ValueError):  # version 2 writes "max" for no limit
        return int(path.read_text())
    return 2**63


def _read_kills(counter: Path) -> int | None:
    try:
        match = re.search(r"^oom_kill (\d+)$", counter.read_text(), re.MULTILINE)
    except OSError:
        return None
    return int(match[1]) if match else None
