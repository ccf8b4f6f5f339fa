"""Choosing the tiling of the GPU's scoring kernel by timing a few, once for each shape."""

import functools
import logging
import os
import time
from collections.abc import Callable

import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.kernels.gpu.backend import TritonBackend
from mugdist.kernels.gpu.cache import StoredValue
from mugdist.kernels.gpu.launches import Tiling
from mugdist.model.layout import RowLayout
from mugdist.train.probe import Probe, difference

_log = logging.getLogger(__name__)

# The first is the default, which every training checks against PyTorch. Each takes seconds to
# compile, so they are few.
TILINGS = Tiling(), Tiling(16, 8, 3), Tiling(16, 8, 1), Tiling(32, 4, 1)
SWITCH = "MUGDIST_TUNE_TILES"  # 0 keeps the default
_FEWEST_EXAMPLES = 2048  # a smaller step takes as long as its launches, under any tiling
_MOST_EXAMPLES = 16_384  # a larger step only repeats the same work
_TIMED_STEPS = 50
# Tuning takes about a minute, and may save a fifth of the time.
_SHORTEST_RUN = 300  # seconds


def choose_tiling(
    backend: TritonBackend,
    settings: Settings,
    layout: RowLayout,
    graph: Graph,
    share: int,
    steps: int,
    device: torch.device,
) -> None:
    """Give the back end the fastest right tiling for `steps` steps of `share` examples each."""
    own = settings.of(graph)
    # Without a CUDA graph, the timings would be those of the host's launches.
    if os.environ.get(SWITCH) == "0" or not backend.can_replay:
        return
    if own.sampler != "shared" or (n := min(share, _MOST_EXAMPLES)) < _FEWEST_EXAMPLES:
        return
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    shape = own.model_dump(include={"pool", "chunk", "corrupt", "loss", "dropout"})
    stored = StoredValue(
        (settings.architecture, layout, shape, own.has_added_losses, n, gpu, TILINGS)
    )
    probe = Probe.of(settings, layout, graph, n, device)
    expected = functools.cache(lambda: probe.outcome(backend, is_sharded=True))

    def take_if_right(tiling: Tiling) -> bool:
        backend.tilings[own] = TILINGS[0]
        of_the_default, backend.tilings[own] = expected(), tiling
        try:
            wrong = difference(probe.outcome(backend, is_sharded=True), of_the_default)
            fault = wrong and f"whose {wrong[0]} is wrong"
        except Exception as error:  # a compiler can raise anything, and the default works
            fault = f"which fails with {type(error).__name__}"
        if fault:
            _log.info("leaving out %s, %s", tiling, fault)
            backend.tilings[own] = TILINGS[0]
        return not fault

    if known := stored.read():
        take_if_right(Tiling(*known))
        return
    seconds = {TILINGS[0]: _seconds_per_step(probe.stepper(backend)[0])}
    if seconds[TILINGS[0]] * steps * share / n < _SHORTEST_RUN:
        return
    _log.info("choosing tile sizes for the %s, which this node will remember", gpu)
    for tiling in filter(take_if_right, TILINGS[1:]):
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
