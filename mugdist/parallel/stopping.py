"""Stopping a run: on Ctrl-C, SIGTERM or Slurm's warning, and even if a rank has stalled.

Ranks obey a stop between two rounds of steps, and save. Each also keeps a heartbeat in the run's
folder, which says whether it has unsaved steps. From those, a watcher tells when waiting for a
checkpoint is pointless, and then ends the ranks wherever they are. So no other long step has to
look for a stop.
"""

import json
import logging
import os
import select
import shutil
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from mugdist.errors import EXIT_STOPPED, StoppedError

WARNING = signal.SIGUSR1

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_HEARTBEATS = ".heartbeats"  # the folder that has a file for each rank, named by its number
_SECONDS_BETWEEN_BEATS = 2
_SECONDS_OF_A_STALL = 30
_SECONDS_OF_GRACE = 5  # in which a stop may still end in an orderly way
_SECONDS_TO_UNWIND = 5
_Handler = Callable[[int, Any], None] | signal.Handlers
_log = logging.getLogger(__name__)


def defer_warning() -> None:
    """Block Slurm's warning signal, so that it waits until `stopping_gently` can act on it.

    Otherwise it would kill the process.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, [WARNING])


@contextmanager
def stopping_gently(ask_to_stop: Callable[[], None]) -> Iterator[None]:
    """Call `ask_to_stop` on Ctrl-C, SIGTERM or Slurm's warning inside the block.

    A second Ctrl-C or SIGTERM raises KeyboardInterrupt.
    """

    def on_first_signal(_number: int, _frame: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        ask_to_stop()

    handlers: dict[int, _Handler] = dict.fromkeys(_STOP_SIGNALS, on_first_signal)
    with _handling(handlers | {WARNING: lambda _number, _frame: ask_to_stop()}):
        mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [WARNING])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def ignoring_stop_signals() -> AbstractContextManager[None]:
    """Ignore the stop signals inside the block.

    A process that is started there ignores them from its first instruction.
    """
    return _handling(dict.fromkeys((*_STOP_SIGNALS, WARNING), signal.SIG_IGN))


@contextmanager
def _handling(handlers: Mapping[int, _Handler]) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def heartbeat(run: Path, rank: int, has_unsaved_steps: Callable[[], bool]) -> Iterator[None]:
    """Keep rewriting this rank's heartbeat during the block, from a thread."""
    path, ended = run / _HEARTBEATS / str(rank), threading.Event()
    process = f"process {os.getpid()} on {socket.gethostname()}"

    def beat() -> None:
        while not ended.is_set():
            with suppress(OSError):  # the next checkpoint will report a full disk
                path.write_text(json.dumps([process, has_unsaved_steps()]))
            ended.wait(_SECONDS_BETWEEN_BEATS)

    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(OSError):
            path.unlink()


def remove_heartbeats(run: Path) -> None:
    """Delete what ranks that were killed have left."""
    shutil.rmtree(run / _HEARTBEATS, ignore_errors=True)


class _Beat(NamedTuple):
    rank: int
    time: float  # by the file server's clock
    process: str
    has_unsaved_steps: bool


def _read_beats(run: Path) -> Iterator[_Beat]:
    # Opening a folder or a file makes NFS ask the server, where `stat` may not.
    for path in sorted((run / _HEARTBEATS).glob("[0-9]*")):
        try:
            with path.open() as file:
                text, written = file.read(), os.fstat(file.fileno()).st_mtime
            rank = int(path.name)
        except (OSError, ValueError):
            continue
        try:
            process, has_unsaved_steps = json.loads(text)
        except ValueError:  # it is being rewritten
            process, has_unsaved_steps = "its process", True
        yield _Beat(rank, written, process, has_unsaved_steps)


def stalled_ranks(run: Path) -> list[int]:
    """Return the ranks whose heartbeat has stopped. This has to trust this machine's clock."""
    return sorted(b.rank for b in _read_beats(run) if time.time() - b.time > _SECONDS_OF_A_STALL)


class RankWatch:
    """Follows the heartbeats of runs or trials, and logs each rank that stalls.

    It counts its own looks, one a second, and not the time. So it depends on no clock, and sees no
    stall after the whole job was suspended.
    """

    def __init__(self) -> None:
        self.verdict: StoppedError | None = None  # set while a stop can expect no checkpoint
        self._next_look = 0.0
        self._latest: dict[tuple[Path, int], float] = {}  # each rank's latest beat
        self._missed: Counter[tuple[Path, int]] = Counter()  # the looks since then
        self._futile_looks = 0

    def look(self, runs: Iterable[Path], is_stopping: bool) -> bool:
        """Tell whether it is time to end the runs, and to raise `verdict`."""
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + 1
        stalled, may_save = [], False
        for run in runs:
            beats = list(_read_beats(run))
            own = [f"rank {beat.rank} of {run}" for beat in beats if self._has_stalled(run, beat)]
            stalled += own
            may_save |= not own and any(beat.has_unsaved_steps for beat in beats)
        if may_save or not is_stopping:
            self.verdict, self._futile_looks = None, 0
            return False
        how = f"without waiting for {', '.join(stalled)}" if stalled else "with nothing new to save"
        self.verdict = StoppedError(f"stopped {how}; the same command resumes")
        self._futile_looks += 1
        return self._futile_looks > _SECONDS_OF_GRACE

    def _has_stalled(self, run: Path, beat: _Beat) -> bool:
        key = run, beat.rank
        if beat.time != self._latest.get(key):
            if self._missed.pop(key, 0) >= _SECONDS_OF_A_STALL:
                _log.info("%s: rank %d goes on", run, beat.rank)
            self._latest[key] = beat.time
            return False
        self._missed[key] += 1
        if self._missed[key] == _SECONDS_OF_A_STALL:
            # This is an error, since a launcher's other ranks log nothing less.
            _log.error(
                "%s: rank %d has stalled: %s has been silent for %d s. One SIGTERM or Ctrl-C ends "
                "the run, and the same command resumes it from its latest checkpoint",
                *(run, beat.rank, beat.process, _SECONDS_OF_A_STALL),
            )
        return self._missed[key] >= _SECONDS_OF_A_STALL


class Watchdog:
    """Turns signals into `wants_stop` inside a `with` block.

    If a stop can expect no checkpoint, this interrupts the block, which raises `StoppedError`.
    """

    def __init__(self, may_exit: bool = False, logs_stalls: bool = True) -> None:
        """With `may_exit`, end the process if the block cannot unwind, as inside a collective.

        Without `logs_stalls`, read no heartbeat before a stop.
        """
        self.run: Path | None = None  # set this once the folder's heartbeats are this run's
        self._may_exit, self._logs_stalls = may_exit, logs_stalls
        self._is_asked = self._has_given_up = False
        self._ranks = RankWatch()
        self._ended = threading.Event()

    def wants_stop(self) -> bool:
        return self._is_asked

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Python runs no handler while the main thread waits in a collective, but it does write
            # the signal's number to this pipe.
            signals, inlet = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            stack.callback(os.close, signals)
            stack.callback(os.close, inlet)
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(inlet))
            stack.enter_context(stopping_gently(self._on_signal))
            (thread := threading.Thread(target=self._watch, args=(signals,), daemon=True)).start()
            stack.callback(thread.join)
            stack.callback(self._ended.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, at: object) -> None:
        self._stack.close()
        # Libraries wrap the interruption in errors of their own. A RuntimeError may also come from
        # another rank that has given up a moment sooner.
        if (
            self._ranks.verdict
            and error
            and (self._has_given_up or isinstance(error, RuntimeError))
        ):
            raise self._ranks.verdict from None

    def _on_signal(self) -> None:
        self._is_asked = True
        if self._has_given_up and not self._ended.is_set():
            raise KeyboardInterrupt

    def _watch(self, signals: int) -> None:
        while not (self._has_given_up or self._ended.wait(0.25)):
            if select.select([signals], [], [], 0)[0]:
                received = os.read(signals, 256)
                if any(number in received for number in (*_STOP_SIGNALS, WARNING)):
                    self._is_asked = True
            if self._logs_stalls or self._is_asked:
                self._has_given_up = self._ranks.look(
                    [self.run] if self.run else [], self._is_asked
                )
        if self._has_given_up:
            signal.pthread_kill(threading.main_thread().ident or 0, WARNING)
            if self._may_exit:
                threading.Thread(target=self._exit_soon, daemon=True).start()

    def _exit_soon(self) -> None:
        time.sleep(_SECONDS_TO_UNWIND)
        with suppress(OSError):
            os.write(2, f"{self._ranks.verdict}\n".encode())
        os._exit(EXIT_STOPPED)
