"""Calling a command in a child process, as if it ran in this one.

Ranks and Ray take over a process's signals, threads and environment, which a notebook or a thread
cannot allow. The child is a new interpreter that does not import the caller's main module, as
`multiprocessing` would, so a script needs no main guard.
"""

import atexit
import contextlib
import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar, cast

from mugdist.errors import MugdistError, StoppedError, explain_os_error, printable
from mugdist.parallel.stopping import WARNING, defer_warning

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
# The child sends ("log", (logger, level, text)), and at last ("result", value) or ("error", error).
_Message = tuple[str, Any]

_LINES_AFTER_A_CRASH = 20
_log = logging.getLogger(__name__)


def call_in_child(
    command: Callable[_Arguments, _Result], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    """Return what `command` returns or raise what it raises, and log what it logs.

    The command, its arguments and its result must be picklable. An interrupt makes it save and
    stop, and is then raised here.
    """
    request = pickle.dumps((command, args, kwargs))  # first, so that a bad value starts nothing
    connection, childs_end = Pipe()
    with childs_end:
        child = subprocess.Popen(
            [sys.executable, "-m", __name__, str(childs_end.fileno())],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[childs_end.fileno()],
            text=True,
            errors="replace",
        )
    # A thread talks to the child, since an interrupt within a message would garble the rest.
    inbox: SimpleQueue[_Message] = SimpleQueue()
    with connection, child, ThreadPoolExecutor(2) as pool:
        talking = pool.submit(_talk, connection, request, inbox)
        last_lines = pool.submit(_log_lines, child.stderr or ())
        try:
            kind, value = _log_until_the_end(inbox)
        except BaseException:
            child.send_signal(WARNING)
            if not (talking.done() and inbox.empty()):
                kind, value = _log_until_the_end(inbox)
                if kind == "error":
                    _log.warning("%s", value)  # it tells what was saved
            raise
    talking.result()
    if kind == "result":
        return cast(_Result, value)
    if kind == "error":
        raise value
    ending = f"{command.__name__} ended with status {child.returncode}"
    raise MugdistError("\n".join([ending, *last_lines.result()]))


def _talk(connection: Connection, request: bytes, inbox: SimpleQueue[_Message]) -> None:
    """Send the request, and put the child's messages into `inbox`, followed by ("end", None)."""
    try:
        with contextlib.suppress(EOFError, OSError):  # the child has ended, or was killed
            connection.send_bytes(request)
            while True:
                inbox.put(connection.recv())
    finally:
        inbox.put(("end", None))


def _log_until_the_end(inbox: SimpleQueue[_Message]) -> _Message:
    while (message := inbox.get())[0] == "log":
        name, level, text = message[1]
        logging.getLogger(name).log(level, "%s", text)
    return message


def _log_lines(lines: Iterable[str]) -> deque[str]:
    """Log what libraries write to standard error. Return the last lines, to explain a crash."""
    latest: deque[str] = deque(maxlen=_LINES_AFTER_A_CRASH)
    for line in lines:
        _log.info("%s", line.rstrip())
        latest.append(line.rstrip())
    return latest


class _Sender(logging.Handler):
    """Sends the child's log, and its outcome, to the parent."""

    def __init__(self, parent: Connection) -> None:
        super().__init__()
        self._parent = parent
        self._sending = threading.RLock()

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", (record.name, record.levelno, printable(record.getMessage())))

    def send(self, kind: str, value: object) -> None:
        with self._sending, contextlib.suppress(OSError):  # the parent may be gone
            self._parent.send((kind, value))


def start_process(handler: logging.Handler) -> None:
    """Set up a process that runs one command, and give its log to `handler`."""
    defer_warning()
    # SIGTERM unwinds the stack as Ctrl-C does, so that half-written output is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Garbage collection over torch's million objects takes a quarter of the time of importing and
    # of exiting, so do less of it.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log = logging.getLogger("mugdist")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def _stop_without(parent: Connection) -> None:
    """Save and stop once the parent is gone. It sends nothing more, so only that ends the wait."""
    parent.poll(None)
    os.kill(os.getpid(), WARNING)


def _serve(parent: Connection) -> None:
    os.set_inheritable(parent.fileno(), False)
    start_process(sender := _Sender(parent))
    try:
        command, args, kwargs = parent.recv()
        threading.Thread(target=_stop_without, args=(parent,), daemon=True).start()
        sender.send("result", command(*args, **kwargs))
    except KeyboardInterrupt:
        sender.send("error", StoppedError("stopped; the same call resumes"))
    except MugdistError as error:
        sender.send("error", error)
    except OSError as error:
        sender.send("error", explain_os_error(error))
    except MemoryError as error:
        sender.send("error", MugdistError(f"out of memory ({error})"))
    except Exception:
        sender.send("error", RuntimeError(f"the child process failed:\n{traceback.format_exc()}"))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
