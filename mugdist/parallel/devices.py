"""What this machine offers to ranks."""

import os
from typing import Literal

import torch

from mugdist.config.settings import Settings
from mugdist.errors import MugdistError

DeviceType = Literal["cpu", "cuda"]

_MOST_THREADS_BY_DEFAULT = 8  # a default batch has 16 chunks, so more would mostly wait


def usable_cores() -> int:
    """Honours the CPU set that Slurm or `taskset` gave this process."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def choose_device(settings: Settings, ranks: int) -> DeviceType:
    gpus = 0 if settings.device == "cpu" else torch.cuda.device_count()
    if not gpus and settings.device != "cuda":
        return "cpu"
    if gpus < ranks:
        remedy = "use fewer ranks" if gpus else "install a CUDA build of torch"
        raise MugdistError(
            f"each rank needs its own GPU, and torch {torch.__version__} sees {gpus} for "
            f"{ranks}; {remedy}, or set device=cpu"
        )
    return "cuda"


def choose_threads(settings: Settings, cores_per_rank: int) -> int:
    return settings.threads or max(1, min(cores_per_rank, _MOST_THREADS_BY_DEFAULT))
