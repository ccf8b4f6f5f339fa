"""Timing the real training loop on each rank, and the machine's peak arithmetic and bandwidth."""

import contextlib
import ctypes
import functools
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.kernels.stopwatch import Phase, Stopwatch
from mugdist.parallel.launch import Report
from mugdist.parallel.world import World
from mugdist.train.trainer import Trainer, timing_trainer

# Warming up and timing the phases take these fractions of `seconds`, in addition to `seconds`.
_SHARE_FOR_WARMING, _SHARE_FOR_PHASES = 0.2, 0.3
_SIDE = {"cpu": 1024, "cuda": 8192}  # the side of a matrix whose product keeps the device busy
_STREAMED_FLOATS = 2**27  # far more than any cache holds
_TRIES = 8


class Timing(NamedTuple):
    backend: str  # the back end that actually ran
    examples_per_second: float
    phases: dict[Phase, float]  # each phase's fraction of the time, on rank 0
    peak_bytes: int  # the peak host memory of the rank that used most
    peak_gpu_bytes: int
    sent_bytes: list[float]  # per step, by rank


def time_cases(
    dataset: Dataset,
    cases: Sequence[Settings],
    seconds: float,
    world: World,
    report: Report,
    wants_stop: Callable[[], bool],
) -> None:
    """Time each case in turn, and report its `Timing`. Every rank must call this together."""
    for settings in cases:
        if any(world.each(wants_stop)):
            return
        _forget_peaks(world.device)
        report(_time(world, dataset, settings, seconds))


def _time(world: World, dataset: Dataset, settings: Settings, seconds: float) -> Timing:
    with timing_trainer(world, dataset, settings, settings.threads or 1) as trainer:
        _train_for(trainer, _SHARE_FOR_WARMING * seconds)  # the first steps compile
        first_step, sent_before = trainer.step, world.sent_bytes
        rate = _train_for(trainer, seconds)
        sent = (world.sent_bytes - sent_before) / (trainer.step - first_step)
        # The phases are timed separately from the rate, since timing them makes a GPU finish each
        # phase before the next may start.
        stopwatch = Stopwatch(functools.partial(wait_for, world.device))
        trainer.end_phase = stopwatch.end_phase
        _train_for(trainer, _SHARE_FOR_PHASES * seconds)
    total, on_gpu = sum(stopwatch.seconds.values()), world.device.type == "cuda"
    return Timing(
        backend=trainer.backend.name,
        examples_per_second=rate,
        phases={phase: spent / total for phase, spent in stopwatch.seconds.items()},
        peak_bytes=max(world.each(peak_resident_bytes)),
        peak_gpu_bytes=max(world.each(torch.cuda.max_memory_reserved)) if on_gpu else 0,
        sent_bytes=world.each(lambda: sent),
    )


def _train_for(trainer: Trainer, seconds: float) -> float:
    """Train for about `seconds`, and return the examples per second of wall time.

    The number of steps between looks at the clock starts small and doubles, since a full round of
    steps may take very long.
    """
    began, examples, stride = time.perf_counter(), 0, 1

    def is_over() -> bool:
        return not time.perf_counter() - began < seconds

    while stride == 1 or not trainer.world.leader(is_over):
        examples += sum(done.examples for done in trainer.train(trainer.step + stride, is_over))
        stride = 2 * max(stride, trainer.settings.relation_every)
    return examples / (time.perf_counter() - began)


def peak_resident_bytes() -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(found[1]) if found else 0


def _forget_peaks(device: torch.device) -> None:
    """Reset the peak memory counters, so that a case is not charged for an earlier one's use."""
    with contextlib.suppress(AttributeError, OSError):  # not glibc, or a read-only /proc
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)


class Limits(NamedTuple):
    operations: float  # per second, in a float32 matrix product
    bytes: float  # per second, read and written


def measure_limits(device: torch.device, threads: int) -> Limits:
    torch.set_num_threads(threads)
    side = _SIDE[device.type]
    matrix, product = torch.rand(2, side, side, device=device)
    stream = torch.zeros(_STREAMED_FLOATS, device=device)
    return Limits(
        2 * side**3 / _least_seconds(lambda: torch.mm(matrix, matrix, out=product), device),
        2 * stream.nbytes / _least_seconds(lambda: stream.add_(1), device),
    )


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def _least_seconds(work: Callable[[], object], device: torch.device) -> float:
    times = []
    for _ in range(_TRIES):
        wait_for(device)
        began = time.perf_counter()
        work()
        wait_for(device)
        times.append(time.perf_counter() - began)
    return min(times)
