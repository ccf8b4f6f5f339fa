"""Failures that the user can act on. The command line prints them without a traceback."""

import difflib
import errno
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

EXIT_NODE_LOST = 75  # EX_TEMPFAIL
EXIT_STOPPED = 130

_MOST_CHOICES = 50
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT)
_NO_SPACE = (
    "no space is left on the disk or in your quota. What was saved before is intact; "
    "free some space, and the same command resumes"
)


class MugdistError(Exception):
    """An error with a complete message: where it arose, what is wrong, and if known what to do."""


class UnknownWordError(MugdistError, LookupError):
    """The model does not know `words`. `suggestions` has similar spellings for the first few."""

    def __init__(self, message: str, words: list[str], suggestions: dict[str, list[str]]) -> None:
        super().__init__(message, words, suggestions)
        self.words, self.suggestions = words, suggestions

    def __str__(self) -> str:
        return str(self.args[0])


class MissingColumnError(MugdistError):
    """A table lacks a column that its reader needs. `missing` is empty if it is unknown which."""

    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = [*missing]


class DivergedError(MugdistError):
    """Training produced a number that is not finite."""


class DamagedError(MugdistError):
    """A stored file has changed or gone missing since it was written."""

    def __init__(self, finding: str, remedy: str) -> None:
        super().__init__(finding, remedy)
        self.finding = finding

    def __str__(self) -> str:
        return "; ".join(self.args)


class NewerFormatError(MugdistError):
    """A later release wrote this file. It is not damaged, and must not be replaced."""


class StoppedError(MugdistError):
    """A signal ended the work early. The same command resumes it."""


class LockedError(MugdistError):
    """Another process is writing to the same output."""


class DiskFullError(MugdistError):
    """The disk or the user's quota is full. What was saved before is intact."""


class DatasetReplacedError(MugdistError):
    """A dataset's folder no longer holds the dataset that the work began with."""


class NodeLostError(MugdistError):
    """The job lost nodes that the work needs. A new allocation can resume it."""


class ReportedElsewhereError(MugdistError):
    """Another rank has the same error, and prints it."""


def explain_os_error(error: OSError, path: Path | None = None, outcome: str = "") -> MugdistError:
    """Turn `error` into a `MugdistError` about `path`, or else about the file that it names."""
    where = f"{place}: " if (place := path or error.filename) else ""
    if error.errno not in _DISK_IS_FULL:
        cause = error.strerror or str(error)
        return MugdistError(where + (f"{outcome} ({cause})" if outcome else cause))
    return DiskFullError(where + _NO_SPACE)


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """Make a full disk's error name `path`.

    A failed write names no file, or a temporary one, and a failed copy names its source first.
    """
    try:
        yield
    except OSError as error:
        written = error.filename2 or error.filename
        if error.errno in _DISK_IS_FULL:
            is_telling = written and ".partial-" not in str(written)
            error.filename = written if is_telling else str(path)
        raise
    except DiskFullError as error:  # as another rank has sent it
        if str(error) == _NO_SPACE:
            error.args = (f"{path}: {_NO_SPACE}",)
        raise


def bad_line(path: Path, line: int, cause: str) -> MugdistError:
    return MugdistError(f"{path}:{line}: {cause}")


def sendable_error(error: Exception, rank: int) -> Exception:
    """Return `error` in a form that can be sent to another process and raised there.

    An unexpected exception keeps its traceback, as text.
    """
    if isinstance(error, MugdistError):
        return error
    if isinstance(error, OSError):
        return explain_os_error(error)
    if isinstance(error, MemoryError):
        return MugdistError(f"rank {rank} ran out of memory ({error})")
    return RuntimeError(f"rank {rank} failed:\n{''.join(traceback.format_exception(error))}")


def quoted(text: str, limit: int = 60) -> str:
    """Return the user's text for a message: quoted, shortened, with control characters escaped."""
    return repr(text if len(text) <= limit else text[:limit] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours / 24:.1f} days"
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min" if minutes else f"{seconds:.0f} s"


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def printable(text: str) -> str:
    """Escape unprintable characters, so that a user's text cannot control a terminal or hide.

    Line breaks are kept.
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Return "did you mean ...?" with the closest valid name, or list a few if none is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    names = [*by_lower_case.values()]
    total = f" ({len(names):,} in all)" * (len(names) > _MOST_CHOICES)
    return f"choose from {first_few(names, _MOST_CHOICES)}{total}"
