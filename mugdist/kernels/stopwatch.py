"""Timing the phases of a training step. The step calls a `PhaseTimer` at the end of each phase."""

import time
from collections.abc import Callable
from typing import Literal, get_args

Phase = Literal["read", "sample", "exchange", "kernel", "update", "deepspeed"]
PHASES: tuple[Phase, ...] = get_args(Phase)
PhaseTimer = Callable[[Phase], None]


def untimed(_phase: Phase) -> None:
    """Do nothing. This is the `PhaseTimer` of a training that is not being timed."""


class Stopwatch:
    def __init__(self, wait_for_device: Callable[[], None] = lambda: None) -> None:
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self._wait_for_device = wait_for_device
        self._since = time.perf_counter()

    def end_phase(self, phase: Phase) -> None:
        self._wait_for_device()
        now = time.perf_counter()
        self.seconds[phase] += now - self._since
        self._since = now
