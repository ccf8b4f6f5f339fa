"""Choosing the fastest back end that is correct on all ranks, with a warning if it is slow."""

import logging
import socket
from collections.abc import Sequence

from mugdist.config.settings import Graph, Settings
from mugdist.kernels.interface import Backend
from mugdist.kernels.pytorch import TorchBackend
from mugdist.kernels.select import fused_backends
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.part_check import check_plugin_parts
from mugdist.parallel.world import World
from mugdist.train.self_check import find_fault, find_fault_of_replayed_exchange

_log = logging.getLogger(__name__)


def agree_on_backend(
    world: World, settings: Settings, graphs: Sequence[Graph], threads: int
) -> tuple[Backend, str | None]:
    """Return the back end, and the reason if PyTorch's replaces a fused one.

    Every rank must call this together. A fused back end is used only if, on this device, it agrees
    with `model/geometry.py`, which a user may have edited.
    """

    def on_any_rank(reason: str | None) -> str | None:
        return world.first(lambda: reason and f"{reason} (on the host {socket.gethostname()})")

    check_plugin_parts(settings, graphs)
    backends, obstacle = fused_backends(settings, map(settings.of, graphs), world.device, threads)
    faults = [reason] if (reason := on_any_rank(obstacle)) else []
    for backend in [] if faults else backends:
        if not (fault := on_any_rank(find_fault(backend, settings, graphs, world.device))):
            if not faults:
                return backend, _limit_replays(world, backend)
            reason = f"autograd runs the query in place of its kernel: {faults[0]}"
            _log.warning("%s", reason)
            return backend, reason
        faults.append(fault)
    if faults:
        _log.warning("PyTorch's slower back end takes the fused one's place: %s", faults[0])
    return TorchBackend(ARCHITECTURES.find(settings.architecture)), next(iter(faults), None)


def _limit_replays(world: World, backend: Backend) -> str | None:
    """Stop the back end's replays if they cannot hold an exchange, and then return the reason."""
    if world.size > 1 and backend.can_replay and (fault := find_fault_of_replayed_exchange(world)):
        backend.can_replay = False
        reason = f"the kernels are launched one by one, since in a CUDA graph with NCCL {fault}"
        _log.warning("%s", reason)
        return reason
    return None
