"""Finding the MPI processes that work together. The only module that imports mpi4py."""

import logging
import os
import re
from collections.abc import Sequence

from mugdist.cluster import steps
from mugdist.cluster.processes import mpi_tasks
from mugdist.cluster.slurm import Node
from mugdist.cluster.team import Team
from mugdist.errors import MugdistError

_log = logging.getLogger(__name__)


def join_team() -> Team | None:
    """Return this process's team, or None if it has no part in the work.

    The latter happens on all tasks but the first if several were launched and there is no MPI
    library.
    """
    tasks, task = mpi_tasks()
    if tasks == 1:
        return Team()
    if library() is None:
        if task == 0:
            _log.warning("no MPI library was found, so one of the %d tasks works alone", tasks)
            return Team()
        return None
    return require_team(tasks)


def library() -> str | None:
    """Return the name and version of the MPI library that mpi4py loads, or None if there is none.

    This does not initialise MPI.
    """
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)
        from mpi4py import MPI
    except (ImportError, RuntimeError):  # mpi4py raises the latter when it finds no library
        return None
    return " ".join(MPI.Get_library_version().splitlines()[0].strip("\0").split())


def srun_plugin() -> str | None:
    """Return the value of `srun --mpi` that suits the library, or None to use the site's own."""
    if "SLURM_MPI_TYPE" in os.environ or "cray" in (library() or "").lower():
        return None
    return _usual_plugin()


def plugin_problem(nodes: Sequence[Node]) -> str | None:
    """Return the reason why srun cannot start MPI tasks on these nodes, or None if it can."""
    plugin = srun_plugin()
    if plugin is None or steps.can_start(dict.fromkeys(nodes, 1), plugin):
        return None
    return f"Slurm has no working {plugin} plug-in, which this MPI library needs"


def require_team(tasks: int) -> Team:
    """Initialise MPI, and return its world as a team, which must have `tasks` ranks."""
    if library() is None:
        raise MugdistError("mpi4py finds no MPI library; load your site's MPI module")
    from mpi4py import MPI

    if not MPI.Is_initialized():
        _avoid_ucx_across_nodes(MPI.Get_library_version())
        MPI.Init_thread()
    world = MPI.COMM_WORLD
    if world.Get_size() != tasks:
        raise MugdistError(
            f"{tasks} tasks were launched, but MPI joined {world.Get_size()}; use "
            f"`srun --mpi={_usual_plugin()}`, or the mpiexec that belongs to the MPI library "
            "mpi4py loads"
        )
    return Team(world.Get_rank(), world.Get_size(), world.allgather)


def leave_team() -> None:
    """Shut MPI down. Every rank must call this together."""
    from mpi4py import MPI

    MPI.Finalize()


def _usual_plugin() -> str:
    return "pmix" if "open mpi" in (library() or "").lower() else "pmi2"


def _avoid_ucx_across_nodes(version: str) -> None:
    """Make MPICH use OFI and not UCX when the step spans several nodes, unless the user chose.

    Over UCX, MPICH 5.0 sends 4 kB of the heap after its address. Unless that is mostly zeros, it
    exceeds the longest message of Slurm's pmi2, and the start fails or hangs.
    """
    has_both = re.search(r"Device:\s*ch4:(ofi.ucx|ucx.ofi)", version)
    is_chosen = any(name.endswith("_CH4_NETMOD") for name in os.environ)
    if has_both and not is_chosen and os.environ.get("SLURM_STEP_NUM_NODES", "1") != "1":
        os.environ["MPIR_CVAR_CH4_NETMOD"] = "ofi"
