"""Processes: which launcher started this one, and starting and ending others."""

import contextlib
import ctypes
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Literal, NamedTuple

import psutil

Launcher = Literal["torchrun", "mpiexec", "srun"]  # deepspeed sets torchrun's variables
# Each row has a launcher, its variables for the rank and for the number of ranks, and a variable
# that only this launcher sets.
_VARIABLES: tuple[tuple[Launcher, str, str, str], ...] = (
    ("torchrun", "RANK", "WORLD_SIZE", "MASTER_ADDR"),
    ("mpiexec", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"),
    ("mpiexec", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NODELIST"),
)
_PR_SET_CHILD_SUBREAPER = 36


class Launch(NamedTuple):
    launcher: Launcher
    rank: int
    size: int


def find_launch() -> Launch | None:
    """Return this process's launcher, rank and world size, or None if it is the only rank.

    The innermost launcher counts, since torchrun and mpiexec may themselves run under srun.
    """
    launch = next((launch for launch, sign in _announced() if sign in os.environ), None)
    return launch if launch and launch.size > 1 else None


def mpi_tasks() -> tuple[int, int]:
    """Return the expected size of MPI's world and this task's rank, whichever launcher it has."""
    launches = (launch for launch, _ in _announced() if launch.launcher != "torchrun")
    return next(((launch.size, launch.rank) for launch in launches), (1, 0))


def _announced() -> Iterator[tuple[Launch, str]]:
    """Yield each launch that the environment describes, with the variable that confirms it."""
    for launcher, rank, size, sign in _VARIABLES:
        # In a shell from `srun --pty`, Slurm's variables describe the shell and not this command.
        is_inherited = launcher == "srun" and "SLURM_PTY_PORT" in os.environ
        numbers = os.environ.get(rank, ""), os.environ.get(size, "")
        if all(map(str.isdecimal, numbers)) and not is_inherited:
            yield Launch(launcher, *map(int, numbers)), sign


def adopt_orphans() -> None:
    """Make any descendant whose parent dies a child of this process, so that it can be found."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_descendants(patience: float = 0) -> None:
    """Give all descendants `patience` seconds to end by themselves, and then kill the rest."""
    deadline = time.monotonic() + patience
    while living := [child for child in psutil.Process().children(recursive=True) if _lives(child)]:
        if time.monotonic() >= deadline:
            for child in living:
                with contextlib.suppress(psutil.Error):
                    child.kill()
        if time.monotonic() > deadline + 10:
            return  # the rest are stuck in the kernel, as on a dead file server
        time.sleep(0.05)


@contextlib.contextmanager
def exiting_at_once() -> Iterator[None]:
    """Exit the process when the block ends, without Python's clean-up.

    A rank's threads may abort the process during that clean-up.
    """
    status = 0
    try:
        yield
    except SystemExit as ending:
        status = int(ending.code or 0)
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        if "mpi4py.MPI" in sys.modules:
            # MPICH signs off in a C exit handler. If that does not run, mpiexec kills the other
            # ranks and returns 0.
            ctypes.CDLL(None).exit(status)
        os._exit(status)


def describe_end(status: int) -> str:
    """Say in words how a process ended. A negative `status` means that a signal killed it."""
    return (
        f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    )


def _lives(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
