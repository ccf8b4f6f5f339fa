"""What a command prints, and how it ends. Results go to standard output, the rest to the error."""

import contextlib
import io
import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from mugdist.commands.child import start_process
from mugdist.config.wording import keep_flags
from mugdist.errors import (
    EXIT_NODE_LOST,
    EXIT_STOPPED,
    MugdistError,
    NodeLostError,
    ReportedElsewhereError,
    StoppedError,
    explain_os_error,
    printable,
)
from mugdist.tabular import AlignedTable, aligned

if TYPE_CHECKING:
    from rich.progress import Progress

INCOMPLETE = "(incomplete: the command stopped here)"
_SECONDS_PER_LINE = 10.0


class _NoticeHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said_of_files: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        is_trouble = record.levelno >= logging.WARNING
        is_of_a_file = record.name.startswith(("mugdist.data.", "mugdist.files."))
        if is_trouble and is_of_a_file:  # a file may be read twice, but one warning is enough
            if record.getMessage() in self._said_of_files:
                return
            self._said_of_files.add(record.getMessage())
        notice(record.getMessage(), record.levelno)


def start_command() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may be ASCII
        sys.stdout.reconfigure(errors="backslashreplace")
    keep_flags()
    start_process(_NoticeHandler())


@contextlib.contextmanager
def ending_clearly() -> Iterator[None]:
    """Turn an error in the block into one message and the matching exit status."""
    try:
        yield
    except ReportedElsewhereError:
        # If this rank failed first, the launcher would kill the rank that reports the error.
        sys.exit(0)
    except KeyboardInterrupt:
        sys.exit(EXIT_STOPPED)
    except StoppedError as error:
        _fail(error, EXIT_STOPPED)
    except MugdistError as error:
        _fail(error, EXIT_NODE_LOST if isinstance(error, NodeLostError) else 1)
    except OSError as error:
        _fail(explain_os_error(error))
    except MemoryError as error:
        _fail(MugdistError(f"out of memory ({error})"))


def _fail(error: MugdistError, status: int = 1) -> NoReturn:
    notice(str(error) if isinstance(error, StoppedError) else f"error: {error}")
    sys.exit(status)


def notice(text: str, level: int = logging.INFO) -> None:
    if level >= logging.WARNING:
        text = f"{logging.getLevelName(level).lower()}: {text}"
    # `sys.stderr` is looked up at each call, since a progress bar replaces it to keep other lines
    # above the bar.
    with contextlib.suppress(OSError):  # the log may be on the disk that is full
        print(printable(text), file=sys.stderr, flush=True)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def say_fallback(subject: str, reason: str | None) -> None:
    if reason:
        say(f"{subject} fell back to a slower step: {reason}")


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    print(aligned(header, rows, text_columns), flush=True)


def say_rows(
    header: Sequence[str], blocks: Iterable[Iterable[Sequence[str]]], numbers: int = 1
) -> None:
    """Print a table as it grows. After an error, its last line says that it is incomplete.

    Its last columns hold `numbers`.
    """
    table = AlignedTable(header, text_columns=len(header) - numbers)
    try:
        for rows in blocks:
            print(table.lines(rows), end="", flush=True)
    except BaseException:
        if table.has_begun:
            with contextlib.suppress(OSError):  # the error may be that the output is closed or full
                say(INCOMPLETE)
        raise
    say()


def input_path(file: Path) -> Path:
    return Path("/dev/stdin") if str(file) == "-" else file


class _Download:
    """The progress of one download, with the part of tqdm's interface that pooch uses."""

    def __init__(self, name: str, bars: "Progress") -> None:
        self.total = 0  # bytes, or 0 if the server does not say
        self._name, self._bars = name, bars
        self._done, self._shown_at = 0, time.monotonic()
        for earlier in bars.task_ids:
            bars.remove_task(earlier)
        self._task = bars.add_task(name, total=None)

    def update(self, size: int) -> None:
        self._done += size
        self._bars.update(self._task, completed=self._done, total=self.total or None)
        if self._bars.disable and time.monotonic() - self._shown_at >= _SECONDS_PER_LINE:
            whole = f" of {self.total / 1e6:.1f}" if self.total else ""
            notice(f"{self._name}: {self._done / 1e6:.1f}{whole} MB")
            self._shown_at = time.monotonic()

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        pass


@contextlib.contextmanager
def download_progress() -> Iterator[Callable[[str], object]]:
    """Yield what makes a download's display: a bar on a terminal, and plain lines in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    name = TextColumn("{task.description}", markup=False)
    with Progress(
        name,
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as bars:
        yield lambda file: _Download(file, bars)
