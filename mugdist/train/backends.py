"""Choosing the fastest back end that is correct on all ranks, and on a GPU its fastest tiling."""

import functools
import logging
import os
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.kernels.interface import Backend
from mugdist.kernels.pytorch import TorchBackend
from mugdist.kernels.select import fused_backends
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.layout import RowLayout
from mugdist.model.part_check import check_plugin_parts
from mugdist.parallel.world import World
from mugdist.train.self_check import (
    Probe,
    difference,
    draws_on_device,
    find_fault,
    find_fault_of_replayed_exchange,
)

if TYPE_CHECKING:  # CPU builds of torch lack Triton
    from mugdist.kernels.gpu.backend import TritonBackend
    from mugdist.kernels.gpu.launches import Tiling

_log = logging.getLogger(__name__)

TUNING_SWITCH = "MUGDIST_TUNE_TILES"  # 0 keeps the default tiling
_FEWEST_EXAMPLES = 2048  # a smaller step takes as long as its launches, under any tiling
_MOST_EXAMPLES = 16_384  # a larger step only repeats the same work
_TIMED_STEPS = 50
# Tuning takes about a minute, and may save a fifth of the time.
_SHORTEST_RUN = 300  # seconds
_FEWEST_STEPS = 10_000  # fewer are over sooner than that, unless each takes 30 ms


class ChosenBackend(NamedTuple):
    backend: Backend
    fallback: str | None  # why it is slower than the one that was asked for
    draws_on_device: bool  # whether its batches are made on the GPU
    torch_threads: int  # during steps


def choose_backend(
    world: World, settings: Settings, steps: Mapping[Graph, int], threads: int
) -> ChosenBackend:
    """Return the back end for a training that has so many `steps` left on each graph.

    Every rank must call this together.
    """
    backend, fallback = _agree_on_backend(world, settings, graphs := list(steps), threads)

    def choose_tilings() -> None:
        triton, layout = cast("TritonBackend", backend), RowLayout.of(settings, graphs)
        for graph in graphs:
            share = settings.of(graph).batch_size // world.size
            choose_tiling(triton, settings, layout, graph, share, steps[graph], world.device)

    on_device = draws_on_device(backend)
    if on_device and world.device.type == "cuda":  # and not under Triton's interpreter
        world.each(choose_tilings)
    # Torch's idle threads spin for milliseconds, on the cores that Numba's threads need. So it gets
    # them only if it does the step's work.
    has_full_softmax = any(settings.of(graph).sampler == "all" for graph in graphs)
    torch_works = isinstance(backend, TorchBackend) or settings.table == "zero" or has_full_softmax
    return ChosenBackend(backend, fallback, on_device, threads if torch_works else 1)


def _agree_on_backend(
    world: World, settings: Settings, graphs: Sequence[Graph], threads: int
) -> tuple[Backend, str | None]:
    """Return the back end, and the reason if PyTorch's replaces a fused one.

    A fused back end is used only if, on this device, it agrees with `model/geometry.py`, which a
    user may have edited.
    """

    def on_any_rank(reason: str | None) -> str | None:
        return world.first(lambda: reason and f"{reason} (on the host {socket.gethostname()})")

    check_plugin_parts(settings, graphs)
    backends, obstacle = fused_backends(settings, map(settings.of, graphs), world.device, threads)
    faults = [reason] if (reason := on_any_rank(obstacle)) else []
    for backend in [] if faults else backends:
        if not (fault := on_any_rank(find_fault(backend, settings, graphs, world.device))):
            if not faults:
                _limit_replays(world, backend)
                return backend, None
            reason = f"autograd runs the query in place of its kernel: {faults[0]}"
            _log.warning("%s", reason)
            return backend, reason
        faults.append(fault)
    if faults:
        _log.warning("PyTorch's slower back end takes the fused one's place: %s", faults[0])
    return TorchBackend(ARCHITECTURES.find(settings.architecture)), next(iter(faults), None)


def _limit_replays(world: World, backend: Backend) -> None:
    """Stop the back end's replays if they cannot hold an exchange. The kernels stay the same."""
    if world.size > 1 and backend.can_replay and (fault := find_fault_of_replayed_exchange(world)):
        backend.can_replay = False
        _log.warning(
            "the kernels are launched one by one, since in a CUDA graph with NCCL %s", fault
        )


def tilings() -> tuple["Tiling", ...]:
    """Return the tilings to try. They are few, since each takes seconds to compile.

    The first is the default, which every training checks against PyTorch.
    """
    from mugdist.kernels.gpu.launches import Tiling

    return Tiling(), Tiling(16, 8, 3), Tiling(16, 8, 1), Tiling(32, 4, 1)


def choose_tiling(
    backend: "TritonBackend",
    settings: Settings,
    layout: RowLayout,
    graph: Graph,
    share: int,
    steps: int,
    device: torch.device,
) -> None:
    """Give the back end the fastest right tiling for `steps` steps of `share` examples each."""
    from mugdist.kernels.gpu.cache import StoredValue
    from mugdist.kernels.gpu.launches import Tiling

    own, (default, *others) = settings.of(graph), tilings()
    # Without a CUDA graph, the timings would be those of the host's launches.
    if os.environ.get(TUNING_SWITCH) == "0" or not backend.can_replay:
        return
    if own.sampler != "shared" or (n := min(share, _MOST_EXAMPLES)) < _FEWEST_EXAMPLES:
        return
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    shape = own.model_dump(include={"pool", "chunk", "corrupt", "loss", "dropout"})
    stored = StoredValue(
        (settings.architecture, layout, shape, own.has_added_losses, n, gpu, tilings())
    )
    known, probe_steps = stored.read(), steps * share / n
    if not known and probe_steps < _FEWEST_STEPS:
        return
    probe = Probe.of(settings, layout, graph, n, device)
    expected = functools.cache(lambda: probe.outcome(backend, is_sharded=True))

    def take_if_right(tiling: Tiling) -> bool:
        backend.tilings[own] = default
        of_the_default, backend.tilings[own] = expected(), tiling
        try:
            wrong = difference(probe.outcome(backend, is_sharded=True), of_the_default)
            fault = wrong and f"whose {wrong[0]} is wrong"
        except Exception as error:  # a compiler can raise anything, and the default works
            fault = f"which fails with {type(error).__name__}"
        if fault:
            _log.info("leaving out %s, %s", tiling, fault)
            backend.tilings[own] = default
        return not fault

    if known:
        take_if_right(Tiling(*known))
        return
    seconds = {default: _seconds_per_step(probe.stepper(backend)[0])}
    if seconds[default] * probe_steps < _SHORTEST_RUN:
        return
    _log.info("choosing tile sizes for the %s, which this node will remember", gpu)
    for tiling in filter(take_if_right, others):
        seconds[tiling] = _seconds_per_step(probe.stepper(backend)[0])
    backend.tilings[own] = min(seconds, key=seconds.__getitem__)
    stored.write(backend.tilings[own])


def _seconds_per_step(step: Callable[[], float | Tensor]) -> float:
    float(step() + step())  # these compile and capture the step, and wait for the GPU
    began = time.perf_counter()
    for _ in range(_TIMED_STEPS):
        loss = step()
    float(loss)
    return (time.perf_counter() - began) / _TIMED_STEPS
