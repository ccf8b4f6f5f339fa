"""A batch job's first process. It runs the work in a child, and decides what its end means.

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
from mugdist.cluster.memory import OUT_OF_MEMORY_REMEDY, OutOfMemoryWatch
from mugdist.cluster.processes import adopt_orphans, describe_end, end_descendants
from mugdist.cluster.slurm import Allocation
from mugdist.errors import EXIT_NODE_LOST, EXIT_STOPPED, MugdistError
from mugdist.parallel.signals import WARNING

FRUITLESS_REQUEUES = 2  # in a row

_SECONDS_TO_CLEAN_UP = 20  # within the 30 that Slurm allows by default after SIGTERM
_SECONDS_FOR_SLURM_TO_END_US = 30
_SECONDS_OF_AN_EARLY_WARNING = 35  # Slurm looks at time limits every 30
_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_BEFORE_RETRIES = (2, 10, 30)  # for a busy controller
_REFUSALS = ("disabled", "denied", "not permitted", "Only batch jobs")
_log = logging.getLogger(__name__)


def supervise(
    work: Callable[[], None],
    allocation: Allocation,
    script: Sequence[str],
    out: Path,
    achievements: Callable[[], Set[object]],
) -> int:
    """Returns the job's exit status. `script` is the script and its arguments, to resubmit.

    `work` ends by `SystemExit`. It has made progress if it has added to `achievements`.
    """
    before, memory = achievements(), OutOfMemoryWatch()
    status, signals = _run_child(work)
    if status < 0:
        cause = describe_end(status)
        if status == -signal.SIGKILL and memory.kills:
            cause = f"ran out of memory; {OUT_OF_MEMORY_REMEDY}"
        _log.error("the job's main process %s", cause)
        status = 128 - status
    if status == EXIT_STOPPED and not signals and _is_preempted():
        # In a grace time only the steps get SIGTERM. A job that ends by itself may not be requeued.
        _log.info("Saved for a preemption; waiting for Slurm to end this job.")
        while not signals:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    fruitless = _FruitlessRuns(out, allocation.job)
    is_unfinished = status == EXIT_NODE_LOST or (status == EXIT_STOPPED and WARNING in signals)
    if signal.SIGTERM in signals:
        # scancel and preemption look alike from here, and Slurm knows which it was.
        _log.info("Slurm has ended this job, and may requeue it if that was a preemption.")
    elif is_unfinished:
        if fruitless.count(has_progressed=bool(achievements() - before)) > FRUITLESS_REQUEUES:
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
    """Its exit status, and the signals that this process has received, then and later."""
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
        # Not SIGTERM: Slurm may send that to the child as well, and a second one would abort it.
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
    """Counted in a file beside the output, which may not exist yet."""

    def __init__(self, out: Path, job: str) -> None:
        self._path = out.resolve().with_name(f".{out.resolve().name}.requeues-{job}")

    def count(self, has_progressed: bool) -> int:
        """Those in a row, this one included."""
        if has_progressed:
            self.forget()
            return 0
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab", buffering=0) as tally:
                tally.write(b"|")
                return tally.tell()
        except OSError:
            return FRUITLESS_REQUEUES + 1  # without a count, there would be no bound

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
