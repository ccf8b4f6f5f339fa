"""A batch job's first process. It runs the work in a child, and requeues the job if needed.

It stays small, so that the kernel spares it when memory runs out and it can tell what happened.
"""

import contextlib
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Sequence, Set
from pathlib import Path

from mugdist.cluster import slurm
from mugdist.cluster.machine import OUT_OF_MEMORY_REMEDY, OutOfMemoryWatch
from mugdist.cluster.processes import adopt_orphans, describe_end, end_descendants
from mugdist.cluster.slurm import Allocation
from mugdist.errors import EXIT_NODE_LOST, EXIT_STOPPED, MugdistError

WARNING = signal.SIGUSR1  # the scripts ask Slurm to send this before the time limit
FRUITLESS_REQUEUES = 2  # how often in a row a job may requeue itself without progress

_SECONDS_TO_CLEAN_UP = 20  # within the 30 that Slurm allows by default after SIGTERM
_SECONDS_FOR_SLURM_TO_END_US = 30
_SECONDS_OF_AN_EARLY_WARNING = 35  # Slurm looks at time limits every 30
_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_BEFORE_RETRIES = (2, 10, 30)  # pauses between tries to requeue, if the controller is busy
_REFUSALS = ("disabled", "denied", "not permitted", "Only batch jobs")
_log = logging.getLogger(__name__)


def supervise(
    work: Callable[[], None],
    allocation: Allocation,
    script: Sequence[str],
    out: Path,
    saved_progress: Callable[[], Set[object]],
) -> int:
    """Run `work` in a child, requeue the job if it is unfinished, and return the exit status.

    `work` ends by `SystemExit`. It has made progress if the set that `saved_progress` returns has
    gained an element. `script` is the job's script and its arguments, for the command that
    resubmits it.
    """
    before, memory = saved_progress(), OutOfMemoryWatch()
    status, signals = _run_child(work)
    if status < 0:
        cause = describe_end(status)
        if status == -signal.SIGKILL and memory.kills:
            cause = f"ran out of memory; {OUT_OF_MEMORY_REMEDY}"
        _log.error("the job's main process %s", cause)
        status = 128 - status
    if status == EXIT_STOPPED and not signals and _is_preempted():
        # During a preemption's grace time, only the job's steps get SIGTERM. Wait for Slurm, since
        # a job that ends by itself might not be requeued.
        _log.info("Saved for a preemption; waiting for Slurm to end this job.")
        while not signals:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    fruitless = _FruitlessRuns(out, allocation.job)
    is_unfinished = status == EXIT_NODE_LOST or (status == EXIT_STOPPED and WARNING in signals)
    if signal.SIGTERM in signals:
        # scancel and preemption look alike from here, and Slurm knows which it was.
        _log.info("Slurm has ended this job, and may requeue it if that was a preemption.")
    elif is_unfinished:
        if fruitless.count(has_progressed=bool(saved_progress() - before)) > FRUITLESS_REQUEUES:
            _log.error(
                "%d runs in a row saved nothing new, so this job does not requeue itself again; "
                "give it a longer --time, or a later warning (--signal=B:USR1@SECONDS)",
                FRUITLESS_REQUEUES + 1,
            )
            fruitless.forget()
            return status
        if _requeue(allocation):
            return status
    fruitless.forget()
    if status == EXIT_NODE_LOST or status > 128:
        _log.info(
            "To resume, with any other flags that you gave sbatch:\n  %s",
            allocation.resubmission(script),
        )
    return status


def _run_child(work: Callable[[], None]) -> tuple[int, set[int]]:
    """Run `work` in a child, and return its exit status and the signals this process received.

    Signals that arrive later are still added to the returned set.
    """
    adopt_orphans()
    received: set[int] = set()
    began = time.monotonic()

    def start() -> None:
        # The warning stays pending until the work can act on it.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        work()

    child = multiprocessing.get_context("fork").Process(target=start)
    child.start()

    def forward(number: int, _frame: object) -> None:
        if number == WARNING and not received:
            os.write(2, b"Slurm warns that this job will end soon; saving.\n")
            if time.monotonic() - began < _SECONDS_OF_AN_EARLY_WARNING:
                os.write(2, b"That is early: --time must be well above the warning's 180 s.\n")
        received.add(number)
        # The child gets the warning in place of SIGTERM. Slurm may send it SIGTERM as well, and a
        # second one would abort it.
        if child.pid and child.exitcode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(child.pid, WARNING)

    for number in (WARNING, signal.SIGTERM):
        signal.signal(number, forward)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [WARNING, signal.SIGTERM])
    child.join()
    end_descendants(_SECONDS_TO_CLEAN_UP)
    assert child.exitcode is not None
    return child.exitcode, received


def _is_preempted() -> bool:
    try:
        return Allocation.current().fields.get("PreemptTime", "").isdigit()
    except MugdistError:
        return False


def _requeue(allocation: Allocation) -> bool:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for pause in (0, *_SECONDS_BEFORE_RETRIES):
        time.sleep(pause)
        try:
            # Requeueing would revive a job that was cancelled a moment ago.
            if Allocation.current().fields["JobState"] != "RUNNING":
                return False
            _log.info("Requeueing job %s.", allocation.job)
            slurm.ask("scontrol", "requeue", allocation.job)
        except MugdistError as error:
            _log.warning("this job cannot be requeued (%s)", error)
            if any(word in str(error) for word in _REFUSALS):
                return False
        else:
            time.sleep(_SECONDS_FOR_SLURM_TO_END_US)
            return True
    return False


class _FruitlessRuns:
    """Counts the job's consecutive runs that made no progress.

    The count is kept in a file beside the output, since the output may not exist yet.
    """

    def __init__(self, out: Path, job: str) -> None:
        self._path = out.resolve().with_name(f".{out.resolve().name}.requeues-{job}")

    def count(self, has_progressed: bool) -> int:
        """Record this run, and return how many runs in a row have now made no progress."""
        if has_progressed:
            self.forget()
            return 0
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab", buffering=0) as tally:
                tally.write(b"|")
                return tally.tell()
        except OSError:
            return FRUITLESS_REQUEUES + 1  # without a count, the job could requeue for ever

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
