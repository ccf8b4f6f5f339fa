"""Where output goes: results to standard output, everything else to standard error."""

import contextlib
import io
import json
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn

from mugdist import channel
from mugdist.errors import MugdistError, StoppedError
from mugdist.errors import printable as printable
from mugdist.tabular import aligned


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


def start_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may be ASCII
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("mugdist")
    log.handlers = [_NoticeHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False


def notice(text: str, level: int = logging.INFO) -> None:
    """Print a message to standard error, or send it to `mugdist.api` if that is the caller."""
    if channel.is_connected():
        channel.send_notice(level, printable(text))
        return
    if level >= logging.WARNING:
        text = f"{logging.getLevelName(level).lower()}: {text}"
    # `sys.stderr` is looked up at each call, since a progress bar replaces it to keep other lines
    # above the bar.
    with contextlib.suppress(OSError):  # the log may be on the disk that is full
        print(printable(text), file=sys.stderr, flush=True)


def fail(error: MugdistError, status: int = 1) -> NoReturn:
    if channel.is_connected():
        channel.send_error(error)
    else:
        notice(str(error) if isinstance(error, StoppedError) else f"error: {error}")
    sys.exit(status)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def say_fallback(subject: str, reason: str | None) -> None:
    if reason:
        say(f"{subject} fell back to a slower step: {reason}")


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    print(aligned(header, rows, text_columns), flush=True)
