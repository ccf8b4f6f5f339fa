"""Rewording messages for a caller in Python, who gives arguments where a command has flags."""

import logging
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mugdist.errors import MugdistError

# What is quoted is the user's own text, or another program's command, and stays as it is.
_QUOTED = r"""(?<!\w)'(?:[^'\\\n]|\\.)*'(?!\w)|"(?:[^"\\\n]|\\.)*"|`[^`\n]*`|\(sbatch [^)]*\)"""
# A flag's value is told from the next word of the sentence by its capitals, digits or punctuation.
_VALUE = r"""'[^']*'|[A-Z]{3,}\b(?:=[A-Z]+)?|[\w=,-]*(?:[\d_=]|,[\w-])(?:[\w=,-]*[\w-])?|text\b"""
_FLAG = re.compile(
    rf"{_QUOTED}|(?<![^\s(])(?<!sbatch )--(?P<name>[a-z][a-z-]*)(?:[ =](?P<value>{_VALUE}))?"
)
_RENAMED = {"from": "start_from"}
_IS_COMMAND_LINE = threading.Event()


def as_arguments(message: str) -> str:
    """Turn `--skip-lines 2` into `skip_lines=2`, and `--out` into `out` in backticks."""

    def argument(found: re.Match[str]) -> str:
        if not (flag := found["name"]):
            return found[0]
        name, value = _RENAMED.get(flag, flag.replace("-", "_")), found["value"]
        if value is None:
            return f"`{name}`"
        if re.fullmatch("[A-Z]+=[A-Z]+", value):
            return f"`{name}={{{value.replace('=', ': ')}}}`"
        is_text = not (value.isdecimal() or value.isupper())
        return f"`{name}={shlex.split(value)[0]!r}`" if is_text else f"`{name}={value}`"

    return re.sub(r"\b(same|first) command\b", r"\1 call", _FLAG.sub(argument, message))


def keep_flags() -> None:
    """Say that this process is the command line's, whose users do give flags."""
    _IS_COMMAND_LINE.set()


@contextmanager
def rewording(reword: Callable[[str], str]) -> Iterator[None]:
    """Apply `reword` to the block's error, and to what this thread logs within it."""
    if _IS_COMMAND_LINE.is_set():
        yield
        return
    log, handler = logging.getLogger("mugdist"), _Rewording(reword)
    log.handlers = [handler, *log.handlers]
    try:
        yield
    except MugdistError as error:
        error.args = tuple(reword(each) if isinstance(each, str) else each for each in error.args)
        raise
    finally:
        log.removeHandler(handler)


class _Rewording(logging.Handler):
    """Changes a record before the user's handlers get it. A logger's filter would not see it."""

    def __init__(self, reword: Callable[[str], str]) -> None:
        super().__init__()
        self._reword, self._thread = reword, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread != self._thread:
            return
        record.msg, record.args = self._reword(record.getMessage()), ()
        # Python prints warnings by itself only if it finds no handler at all.
        handlers = (*logging.getLogger("mugdist").handlers, *logging.root.handlers)
        is_unheard = all(isinstance(each, _Rewording) for each in handlers)
        if is_unheard and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)
