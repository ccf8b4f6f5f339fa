"""What one machine offers to trials."""

from typing import NamedTuple


class Machine(NamedTuple):
    cores: int
    gpus: int
    memory: int  # bytes: of one GPU, or without GPUs, of the host
    host_memory: int | None = None  # where a job's share of it is known
    name: str = ""  # Slurm's
    trials_per_gpu: int = 1  # at most
