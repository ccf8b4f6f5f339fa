"""What the driver tells its trials.

This module does not import torch, so that an actor that only manages a trial's ranks need not
either.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from mugdist.cluster.ray.agent import STOP
from mugdist.cluster.ray.setup import SCRATCH_VARIABLE
from mugdist.evaluate.benchmarks import Benchmarks

Notice = tuple[int, str]  # from a trial to the log: a level and a message

TRIAL = "trial"  # the key of a trial's name in Tune's config; the others are its point
RECORD = "record"  # the key of its record in a result for Tune
NOTICES = "notices"  # the key of what its first rank has logged


class Resources(NamedTuple):
    device: Literal["cpu", "cuda"]
    ranks: int  # per trial
    threads: int  # per rank
    concurrency: int

    @property
    def torch_device(self) -> str:
        return "cuda:0" if self.device == "cuda" else "cpu"  # Ray shows an actor only its own GPU


@dataclass(frozen=True)
class Job:
    """What all trials of one `sweep` command share. Paths are absolute."""

    sweep: Path
    dataset: Path
    benchmarks: Benchmarks
    resources: Resources
    scratch: Path  # the scratch folder on the driver's node
    on_one_node: bool = False  # whether all ranks of a trial must share a node
    trials_per_gpu: int = 1

    @property
    def local_scratch(self) -> Path:
        return Path(os.environ.get(SCRATCH_VARIABLE, self.scratch))

    @property
    def stop_file(self) -> Path:
        """Return the file whose presence on any of a trial's nodes makes it save and pause."""
        return self.local_scratch / STOP
