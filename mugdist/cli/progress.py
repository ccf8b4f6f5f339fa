"""Training progress: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mugdist.cli.terminal import notice
from mugdist.train.trainer import Round

_SECONDS_PER_LINE = 10.0
_SECONDS_PER_FRAME = 0.5


@contextmanager
def training_progress(is_shown: bool = True) -> Iterator[Callable[[Round], None]]:
    if not is_shown:
        yield lambda _: None
        return
    if not sys.stderr.isatty():
        yield _Meter(_SECONDS_PER_LINE, lambda _, text: notice(text)).add
        return
    columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False) as bar:
        task = bar.add_task("starting", total=None)

        def draw(latest: Round, text: str) -> None:
            bar.update(task, description=text, completed=latest.step, total=latest.total_steps)
            bar.refresh()

        yield _Meter(_SECONDS_PER_FRAME, draw).add


class _Meter:
    """Averages the rounds between two updates of the display."""

    def __init__(self, interval: float, show: Callable[[Round, str], None]) -> None:
        self._interval = interval
        self._show = show
        self._rounds: list[Round] = []
        self._shown_at: float | None = None

    def add(self, latest: Round) -> None:
        steps_left = latest.total_steps - latest.step
        if steps_left and self._shown_at is None:  # the first round may have had to compile
            self._shown_at = time.monotonic()
            return
        rounds = self._rounds
        rounds.append(latest)
        if steps_left and time.monotonic() - (self._shown_at or 0) < self._interval:
            return
        examples, seconds = sum(r.examples for r in rounds), sum(r.seconds for r in rounds)
        left = timedelta(seconds=round(steps_left * seconds / sum(r.steps for r in rounds)))
        self._show(
            latest,
            f"step {latest.step:,}/{latest.total_steps:,}  "
            f"loss {sum(r.loss for r in rounds) / examples:.4g}  "
            f"{examples / seconds:,.0f} examples/s  {left} left",
        )
        self._rounds, self._shown_at = [], time.monotonic()
