"""Choosing the tiling of `score_pools` by timing a few on this GPU, once for each shape."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
import triton
from torch import Tensor
from triton.runtime.cache import get_cache_manager

from mugdist import __version__
from mugdist.kernels.distinct import distinct
from mugdist.kernels.gpu.launches import Tiling
from mugdist.kernels.gpu.spec import Spec
from mugdist.kernels.interface import Adagrad, Batch, Relations, Rows
from mugdist.kernels.replay import Replay, may_capture

_log = logging.getLogger(__name__)

# The first is the default, which every training checks against PyTorch. Each takes seconds to
# compile, so they are few.
TILINGS = Tiling(), Tiling(16, 8, 3), Tiling(16, 8, 1), Tiling(32, 4, 1)
SWITCH = "MUGDIST_TUNE_TILES"  # 0 keeps the default, which suits a short run
_FEWEST_EXAMPLES = 2048  # a smaller step takes as long as its launches, under any tiling
_TIMED_STEPS = 50
_TOLERANCE = 1e-3
_FILE = "tiling.json"

TiledStep = Callable[[Tiling, Batch, Rows, Relations, Adagrad], Tensor]


def is_worth_tuning(batch: Batch) -> bool:
    # Without a CUDA graph, the timings would be those of the host's launches.
    if os.environ.get(SWITCH) == "0" or not (may_capture() and batch.slots.is_cuda):
        return False
    return batch.settings.sampler == "shared" and len(batch.relations) >= _FEWEST_EXAMPLES


def choose_tiling(
    spec: Spec, step: TiledStep, batch: Batch, rows: Rows, relations: Relations, adagrad: Adagrad
) -> Tiling:
    """Return the fastest tiling that gives the default's result. No argument is changed."""
    device = torch.cuda.get_device_name(batch.slots.device) if batch.slots.is_cuda else "cpu"
    shape = spec, len(batch.relations), rows.borrowed is None
    identity = repr((shape, device, TILINGS, triton.__version__, __version__))
    cache = get_cache_manager(hashlib.sha256(identity.encode()).hexdigest())
    if path := cache.get_file(_FILE):
        return Tiling(*json.loads(Path(path).read_bytes()))

    _log.info("choosing tile sizes for the %s, which this node will remember", device)
    replay, expected = _trial(step, TILINGS[0], batch, rows, relations, adagrad)
    seconds = {TILINGS[0]: _seconds(replay)}
    for tiling in TILINGS[1:]:
        try:
            replay, result = _trial(step, tiling, batch, rows, relations, adagrad)
        except Exception as error:  # a compiler can raise anything, and the default works
            _log.info("leaving out %s, which fails with %s", tiling, type(error).__name__)
            continue
        if (result - expected).norm() <= _TOLERANCE * expected.norm():
            seconds[tiling] = _seconds(replay)
    fastest = min(seconds, key=seconds.__getitem__)
    cache.put(json.dumps(fastest), _FILE, binary=False)
    return fastest


def _trial(
    step: TiledStep,
    tiling: Tiling,
    batch: Batch,
    rows: Rows,
    relations: Relations,
    adagrad: Adagrad,
) -> tuple[Replay[Tensor], Tensor]:
    """Take the step on copies of its rows. Return it for repeating, and how it changed them."""
    relations = relations._replace(gradient=torch.zeros_like(relations.gradient))
    if rows.borrowed is None:
        positions, slots = distinct(batch.slots)
        start, pitch = rows.table[positions], rows.table.stride(0)
        own = start.new_empty_strided(start.shape, (pitch, 1)).copy_(start)
        adagrad = adagrad._replace(accumulators=torch.ones_like(adagrad.accumulators[positions]))
        batch, rows = batch._replace(slots=slots), Rows(own)
    else:
        start, own = torch.zeros_like(rows.borrowed), rows.borrowed.clone()
        rows = Rows(rows.table, batch.slots[:0], own)
    replay = Replay(lambda: step(tiling, batch, rows, relations, adagrad))
    replay()
    return replay, own - start


def _seconds(replay: Replay[Tensor]) -> float:
    float(replay())  # this captures the step, and waits for the GPU
    began = time.perf_counter()
    for _ in range(_TIMED_STEPS):
        loss = replay()
    float(loss)
    return time.perf_counter() - began
