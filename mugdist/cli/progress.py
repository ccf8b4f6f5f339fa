"""Training progress: a bar on a terminal, plain lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar

from mugdist.cli.terminal import notice
from mugdist.train.history import Meter, Progress
from mugdist.train.trainer import Round

_SECONDS_PER_LINE = 10.0
_SECONDS_PER_FRAME = 0.5


@contextmanager
def training_progress(is_shown: bool = True) -> Iterator[Callable[[Round], None]]:
    if not is_shown:
        yield lambda _: None
        return
    if not sys.stderr.isatty():
        yield Meter(_SECONDS_PER_LINE, lambda now: notice(str(now))).add
        return
    columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
    with ProgressBar(*columns, console=Console(stderr=True), auto_refresh=False) as bar:
        task = bar.add_task("starting", total=None)

        def draw(now: Progress) -> None:
            bar.update(task, description=str(now), completed=now.step, total=now.total_steps)
            bar.refresh()

        yield Meter(_SECONDS_PER_FRAME, draw).add
