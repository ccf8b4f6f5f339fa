"""Small programs that the doctor runs on several tasks. The first prints what they found."""

import socket
import sys
from pathlib import Path

from mugdist.cluster.launchers import find_launch
from mugdist.cluster.processes import exiting_at_once
from mugdist.data.mpi import join_team
from mugdist.errors import MugdistError, ReportedElsewhereError

FINDING = "found: "  # marks a line among the libraries' own output


def greet_through_mpi() -> None:
    if (team := join_team()) and (hosts := team.each(socket.gethostname)) and team.rank == 0:
        print(f"{FINDING}{len(hosts)} tasks met, on {', '.join(dict.fromkeys(hosts))}")


def run_collectives(device: str) -> None:
    """On the launcher's ranks, or else on two of this machine."""
    from mugdist.config.settings import Settings
    from mugdist.doctor.collectives import check_collectives
    from mugdist.parallel.launch import run_ranks
    from mugdist.parallel.launched import meeting

    try:
        if launch := find_launch():
            with meeting(launch, Path.cwd()) as met:
                world, _ = met.join(Settings.model_validate({"device": device}))
                check_collectives(world, _print_finding if world.rank == 0 else lambda _: None)
        else:
            run_ranks(check_collectives, 2, "cuda" if device == "cuda" else "cpu", _print_finding)
    except ReportedElsewhereError:
        return
    except MugdistError as error:
        print(f"error: {error}")
        sys.exit(1)


def _print_finding(text: str) -> None:
    print(FINDING + text, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "mpi":
        greet_through_mpi()
    else:
        with exiting_at_once():
            run_collectives(sys.argv[1])
