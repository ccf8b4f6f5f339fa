"""What a training records of itself: its validations, and its progress.

`status` reads both, so this module does not import torch.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from mugdist.config.settings import Graph
from mugdist.disk.storage import Manifest, Record, remove_leftovers
from mugdist.evaluate.completion import CompletionFigures

if TYPE_CHECKING:
    from mugdist.train.trainer import Round

_SECONDS_BETWEEN_RECORDS = 5.0


class Validation(Record):
    step: int
    graphs: dict[Graph, CompletionFigures]

    @property
    def mrr(self) -> float:
        return fmean(figures.mrr for figures in self.graphs.values())

    @property
    def is_sample(self) -> bool:
        return any(figures.sampled_from for figures in self.graphs.values())


class History(Manifest):
    """A run's validations so far. It may be ahead of the checkpoint from which the run resumes."""

    KIND = "validation"
    FORMAT_VERSION = 1
    REMEDY = "delete it, and the same command validates from its checkpoint on"

    validations: list[Validation] = []

    @classmethod
    def of(cls, run: Path) -> "History":
        return cls.read(run) if cls.path(run).exists() else cls()

    @property
    def last_step(self) -> int:
        return self.validations[-1].step if self.validations else 0

    @property
    def best(self) -> Validation:
        """Return the earliest validation with the highest MRR."""
        return max(self.validations, key=lambda each: each.mrr)

    def is_out_of(self, patience: int) -> bool:
        latest = self.validations[-patience:]
        return bool(patience and latest) and self.best not in latest


class ProgressManifest(Manifest):
    KIND = "progress"
    FORMAT_VERSION = 1
    REMEDY = "delete it"

    step: int
    total_steps: int
    loss: float | None = None  # per example; this and the next two need a few steps
    examples_per_second: float | None = None
    seconds_left: float | None = None

    def __str__(self) -> str:
        text = f"step {self.step:,}/{self.total_steps:,}"
        if self.seconds_left is None:
            return text
        left = timedelta(seconds=round(self.seconds_left))
        return (
            f"{text}  loss {self.loss:.4g}  {self.examples_per_second:,.0f} examples/s  {left} left"
        )


class Meter:
    """Averages the rounds between two calls of `show`."""

    def __init__(self, interval: float, show: Callable[[ProgressManifest], None]) -> None:
        self._interval = interval
        self._show = show
        self._rounds: list[Round] = []
        self._shown_at: float | None = None

    def add(self, latest: "Round") -> None:
        steps_left = latest.total_steps - latest.step
        if steps_left and self._shown_at is None:  # the first round may have had to compile
            self._shown_at = time.monotonic()
            return
        rounds = self._rounds
        rounds.append(latest)
        if steps_left and time.monotonic() - (self._shown_at or 0) < self._interval:
            return
        examples, seconds = sum(r.examples for r in rounds), sum(r.seconds for r in rounds)
        progress = ProgressManifest(
            step=latest.step,
            total_steps=latest.total_steps,
            loss=sum(r.loss for r in rounds) / examples,
            examples_per_second=examples / seconds,
            seconds_left=steps_left * seconds / sum(r.steps for r in rounds),
        )
        self._show(progress)
        self._rounds, self._shown_at = [], time.monotonic()


@contextlib.contextmanager
def recorded_progress(run: Path, step: int, total_steps: int) -> Iterator[Meter]:
    """Yield a meter that keeps a run's progress on disk until the block ends."""

    def record(progress: ProgressManifest) -> None:
        with contextlib.suppress(OSError):  # the next checkpoint will report a full disk
            progress.write(run)

    remove_leftovers(run, ProgressManifest.path(run).name)
    record(ProgressManifest(step=step, total_steps=total_steps))
    try:
        yield Meter(_SECONDS_BETWEEN_RECORDS, record)
    finally:
        ProgressManifest.path(run).unlink(missing_ok=True)
