"""Choosing the cases to time, and collecting their figures in the JSON format of docs/speed.md."""

import functools
import itertools
import logging
import platform
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from mugdist import __version__
from mugdist.bench.costs import step_costs
from mugdist.bench.synthetic import write_synthetic
from mugdist.bench.timing import Limits, Timing, measure_limits, time_cases
from mugdist.config.defaults import log_defaults, resolve_settings, with_large_defaults
from mugdist.config.settings import SYNTAX, Settings
from mugdist.data.dataset import Dataset
from mugdist.disk.scratch import temporary_folder
from mugdist.errors import MugdistError, StoppedError
from mugdist.parallel.devices import DeviceType, choose_device, usable_cores
from mugdist.parallel.launch import run_ranks

FORMAT_VERSION = 1

_DIM = 300  # by default
_MOST_CPU_RANKS = 8  # the default limit; each rank takes half a gigabyte and seconds to start
_log = logging.getLogger(__name__)


class Case(NamedTuple):
    backend: str
    sampler: str
    threads: int
    ranks: int


def bench(
    settings: Settings, dataset_folder: Path | None, ranks: int | None, seconds: float, repeats: int
) -> dict[str, Any]:
    """Time training on this machine, and return what `mugdist bench --json` prints.

    The back end, sampler, threads and ranks are each varied, unless `settings` or `ranks` fix them.
    """
    device = choose_device(settings, ranks or 1)
    if "method" in settings.given() and len(settings.roles) > 1:
        raise MugdistError("bench times one graph's steps; set method=syg or method=kge")
    if settings.table == "zero":
        raise MugdistError(
            "bench measures table=sharded; `mugdist sweep --dry-run` times table=zero"
        )
    with temporary_folder() as scratch:
        dataset = (
            Dataset(dataset_folder) if dataset_folder else write_synthetic(Path(scratch, "set"))
        )
        graphs = dataset.manifest.graphs
        asked = settings.with_defaults(
            {"method": "syg" if SYNTAX in graphs else "kge", "dim": _DIM}
        )
        # Synthetic data stands for a large dataset.
        settings = resolve_settings(asked, graphs) if dataset_folder else with_large_defaults(asked)
        dataset.require_graphs(settings)
        if len(dataset.vocabulary.graphs_of(settings.method)) > 1:
            raise MugdistError(f"{dataset.folder}: bench times one graph's steps; set method=syg")
        cases = list(list_cases(settings, device, ranks))
        if (needed := cases[0].threads * cases[0].ranks) > usable_cores():
            _log.warning("%d threads on %d cores will wait for each other", needed, usable_cores())
        log_defaults(asked, settings)
        trials = {case: _apply(case, settings) for case in cases}
        timings: dict[Case, list[Timing]] = defaultdict(list)
        # The cases take turns, so that a slow spell of the machine affects all of them.
        for repeat in range(repeats):
            _log.info("pass %d of %d; cases to time: %d", repeat + 1, repeats, len(cases))
            for case, timing in _time_all(dataset, trials, device, seconds):
                timings[case].append(timing)
        limits = functools.cache(functools.partial(measure_limits, torch.device(device)))
        results = [
            _figures(case, trials[case], timings[case], dataset, _limits_of(case, device, limits))
            for case in cases
        ]
    return {
        "format": "mugdist-bench",
        "format_version": FORMAT_VERSION,
        "machine": _describe_machine(device),
        "dataset": {"synthetic": not dataset_folder, "words": dataset.manifest.words},
        "model": {key: getattr(settings, key) for key in ("architecture", "method", "dim")},
        "results": results,
    }


def list_cases(settings: Settings, device: DeviceType, ranks: int | None) -> Iterator[Case]:
    """Yield the cases to time.

    Every back end is paired with every sampler. The first pair is then repeated with more threads,
    and with more ranks.
    """
    [graph], on_cpu = settings.roles, device == "cpu"
    fused = "numba" if on_cpu else "triton"
    backends = [settings.backend] if settings.backend != "auto" else [fused, "torch"]
    samplers = (
        [settings.of(graph).sampler]
        if f"{graph}.sampler" in settings.given()
        else ["shared", *["independent"] * (not settings.of(graph).pool_heads)]
    )
    first = Case(backends[0], samplers[0], settings.threads or 1, ranks or 1)
    for backend, sampler in itertools.product(backends, samplers):
        yield first._replace(backend=backend, sampler=sampler)
    if on_cpu and not settings.threads:
        yield from (first._replace(threads=n) for n in _doublings(usable_cores() // first.ranks))
    if not ranks:
        most = min(usable_cores() // first.threads, _MOST_CPU_RANKS)
        most = most if on_cpu else torch.cuda.device_count()
        yield from (first._replace(ranks=n) for n in _doublings(most))


def _doublings(most: int) -> list[int]:
    """Return 2, 4, 8 and so on below `most`, and then `most` itself if it is above 1."""
    return [min(2**power, most) for power in range(1, max(most - 1, 0).bit_length() + 1)]


def _apply(case: Case, settings: Settings) -> Settings:
    samplers = dict.fromkeys(
        ["sampler", *(f"graphs.{g}.sampler" for g in settings.graphs)], case.sampler
    )
    return settings.replace(samplers | {"backend": case.backend, "threads": case.threads})


def _time_all(
    dataset: Dataset, trials: dict[Case, Settings], device: DeviceType, seconds: float
) -> Iterator[tuple[Case, Timing]]:
    """Time every case once. Cases with the same number of ranks run in the same processes."""
    for ranks in sorted({case.ranks for case in trials}):
        cases = [case for case in trials if case.ranks == ranks]
        work = functools.partial(time_cases, dataset, [trials[c] for c in cases], seconds)
        found: list[Timing] = []
        # A CUDA context in this process would lock later ranks out of an exclusive GPU.
        run_ranks(work, ranks, device, found.append, apart=device == "cuda")
        if len(found) < len(cases):
            raise StoppedError("stopped before the benchmark had finished")
        yield from zip(cases, found, strict=True)


def _limits_of(case: Case, device: DeviceType, limits: Callable[[int], Limits]) -> Limits:
    """Return the combined limits of all the cores or GPUs that the case uses."""
    if device == "cpu":
        return limits(min(case.threads * case.ranks, usable_cores()))
    return Limits(*(case.ranks * each for each in limits(1)))


def _figures(
    case: Case, settings: Settings, timings: list[Timing], dataset: Dataset, limits: Limits
) -> dict[str, Any]:
    [graph] = dataset.vocabulary.graphs_of(settings.method)
    rates = [timing.examples_per_second for timing in timings]
    own, middle = settings.of(graph), timings[rates.index(statistics.median_low(rates))]
    costs = step_costs(dataset.vocabulary, settings, graph, case.ranks)
    steps_per_second = statistics.median(rates) / own.batch_size
    return case._replace(backend=middle.backend)._asdict() | {
        "batch_size": own.batch_size,
        "negatives": own.negatives,
        "pool": own.pool if own.sampler == "shared" else None,
        "chunk": own.chunk,
        "examples_per_second": statistics.median(rates),
        "repeats": rates,
        "phases": middle.phases,
        "peak_bytes": max(timing.peak_bytes for timing in timings),
        "peak_gpu_bytes": max(timing.peak_gpu_bytes for timing in timings),
        "compute": _share(steps_per_second * costs.operations, limits.operations),
        "bandwidth": _share(steps_per_second * costs.table_bytes, limits.bytes),
        "sent_bytes_per_step": {
            "measured": middle.sent_bytes,
            "predicted": costs.sent_bytes.tolist(),
        },
    }


def _share(reached: float, limit: float) -> dict[str, float]:
    return {"reached": reached, "limit": limit, "share": reached / limit}


def _describe_machine(device: DeviceType) -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gpus = torch.cuda.device_count() if device == "cuda" else 0
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": usable_cores(),
        "gpus": [torch.cuda.get_device_name(index) for index in range(gpus)],
        "torch": torch.__version__,
        "mugdist": __version__,
    }
