"""Small programs that the doctor runs on several tasks. The first task prints what they found."""

import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mugdist.cluster.processes import exiting_at_once, find_launch
from mugdist.data.mpi import join_team
from mugdist.errors import MugdistError, ReportedElsewhereError

if TYPE_CHECKING:
    from mugdist.parallel.launch import Report
    from mugdist.parallel.world import World

FINDING = "found: "  # this prefix sets a finding apart from the libraries' own output

_NUMBERS_PER_PAIR = 2**18
_REPEATS = 5


def greet_through_mpi() -> None:
    if (team := join_team()) and (hosts := team.each(socket.gethostname)) and team.rank == 0:
        print(f"{FINDING}{len(hosts)} tasks met, on {', '.join(dict.fromkeys(hosts))}")


def run_collectives(device: str) -> None:
    """Check the collectives on the launcher's ranks, or else on two ranks of this machine."""
    from mugdist.config.settings import Settings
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


def check_collectives(
    world: "World", report: "Report", _wants_stop: Callable[[], bool] = lambda: False
) -> None:
    """Check all-reduce and all-to-all, and report each rank's placement and the speed.

    Every rank must call this together.
    """
    import torch

    ranks = torch.arange(world.size, dtype=torch.float32, device=world.device)
    total = world.sum(ranks[world.rank].clone())
    sent = torch.full((world.size * _NUMBERS_PER_PAIR,), float(world.rank), device=world.device)
    counts, seconds = [_NUMBERS_PER_PAIR] * world.size, []
    for _ in range(_REPEATS):
        began = time.perf_counter()
        received = world.exchange(sent, counts, counts)
        float(received[0])  # makes the host wait for the GPU
        seconds.append(time.perf_counter() - began)
    is_right = total == ranks.sum() and received.equal(ranks.repeat_interleave(_NUMBERS_PER_PAIR))
    if not all(world.each(lambda: bool(is_right))):
        raise MugdistError("a collective gave wrong numbers")
    for rank, placement in enumerate(world.each(world.describe_placement)):
        report(f"rank {rank} on {placement}")
    megabytes = sent.element_size() * _NUMBERS_PER_PAIR * (world.size - 1) / 1e6
    report(
        f"all-reduce and all-to-all are right; each rank sent {megabytes / min(seconds):,.0f} MB/s"
    )


def run_fused_steps() -> None:
    """Check the fused step against PyTorch's on each visible GPU, or else on the CPU."""
    import torch

    from mugdist.config.settings import Settings
    from mugdist.kernels.select import fused_backends
    from mugdist.train.self_check import find_fault

    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    for device in gpus or [torch.device("cpu")]:
        if gpus:
            torch.cuda.set_device(device)
        place = f"{socket.gethostname()}, {device}"
        for sampler in ("shared", "independent"):
            settings = Settings().replace({"method": "kge", "dim": 300, "sampler": sampler})
            backends, obstacle = fused_backends(settings, [settings.kg], device, threads=1)
            if fault := obstacle or find_fault(backends[0], settings, settings.roles, device):
                sys.exit(f"error: on {place}, {fault}")
        _print_finding(f"{place}: the {backends[0].name} step agrees with PyTorch's")


def _print_finding(text: str) -> None:
    print(FINDING + text, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "mpi":
        greet_through_mpi()
    elif sys.argv[1] == "kernels":
        run_fused_steps()
    else:
        with exiting_at_once():
            run_collectives(sys.argv[1])
