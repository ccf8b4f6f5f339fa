"""Recognising the launcher that started this process as one rank of several."""

import os
from typing import Literal, NamedTuple

Launcher = Literal["torchrun", "mpiexec", "srun"]  # deepspeed speaks like torchrun

# The variables for the rank and their number, and one that only this launcher sets.
_VARIABLES: tuple[tuple[Launcher, str, str, str], ...] = (
    ("torchrun", "RANK", "WORLD_SIZE", "MASTER_ADDR"),
    ("mpiexec", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"),
    ("mpiexec", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NODELIST"),
)


class Launch(NamedTuple):
    launcher: Launcher
    rank: int
    size: int


def find_launch() -> Launch | None:
    """The innermost launcher, since torchrun and mpiexec may themselves run under srun."""
    variables = os.environ
    for launcher, rank, size, sign in _VARIABLES:
        # In a shell from `srun --pty`, Slurm's count is of that step, not of this command.
        if launcher == "srun" and "SLURM_PTY_PORT" in variables:
            break
        if {rank, size, sign} <= variables.keys():
            launch = Launch(launcher, int(variables[rank]), int(variables[size]))
            return launch if launch.size > 1 else None
    return None
