"""Finding the MPI processes that prepare one dataset together."""

import logging
import os

from mugdist.errors import MugdistError
from mugdist.team import Team

_log = logging.getLogger(__name__)

# How MPICH's, Open MPI's and Slurm's launchers announce (task count, this task's number).
_LAUNCHER_VARIABLES = (
    ("PMI_SIZE", "PMI_RANK"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


def launched_as() -> tuple[int, int]:
    """(task count, this task's number) according to the launcher; (1, 0) without one."""
    for count, number in _LAUNCHER_VARIABLES:
        # In a shell from `srun --pty`, Slurm's count is of that step, not of this command.
        is_inherited = count.startswith("SLURM") and "SLURM_PTY_PORT" in os.environ
        if count in os.environ and number in os.environ and not is_inherited:
            return int(os.environ[count]), int(os.environ[number])
    return 1, 0


def join_team() -> Team | None:
    """This process's team, or None if it has no part in the work."""
    tasks, task = launched_as()
    if tasks == 1:
        return Team()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):  # mpi4py raises the latter when it finds no library
        if task == 0:
            _log.warning("no MPI library was found, so one of the %d tasks works alone", tasks)
            return Team()
        return None
    world = MPI.COMM_WORLD
    if world.Get_size() != tasks:
        raise MugdistError(
            f"{tasks} tasks were launched, but MPI joined {world.Get_size()}; use "
            "`srun --mpi=pmi2`, or the mpiexec that belongs to the MPI library mpi4py loads"
        )
    return Team(world.Get_rank(), world.Get_size(), world.allgather)
