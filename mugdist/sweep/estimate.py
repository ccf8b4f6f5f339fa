"""`sweep --dry-run`: what a sweep would run, and the disk and time that it needs."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch

from mugdist.config.settings import SYNTAX, Graph, GraphSettings, Settings
from mugdist.config.space import Point
from mugdist.data.dataset import Dataset
from mugdist.data.subsample import examples_per_epoch
from mugdist.parallel.devices import DeviceType, choose_device
from mugdist.parallel.sizes import TableSize
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.sweep.definition import Search, SweepDefinition
from mugdist.sweep.folder import SETTLED, SweepFolder, SweepManifest, TrialRecord, trial_name
from mugdist.sweep.inputs import check_inputs, require_resumable
from mugdist.sweep.preflight import try_plugins
from mugdist.sweep.run import with_device_defaults
from mugdist.sweep.search import blind_points
from mugdist.train.checkpoint import KEPT
from mugdist.train.schedule import Schedule
from mugdist.train.trainer import timing_trainer

_SECONDS_PER_TIMING = 0.3

_Kind = tuple[str, Graph, str, tuple[int, int] | None, tuple[str, bool, bool]]


class PlannedTrial(NamedTuple):
    name: str
    search: str
    point: Point
    state: str
    steps: int
    checkpoint_bytes: int
    seconds_left: float | None  # on one device; None if its table does not fit this machine


class Estimate(NamedTuple):
    trials: list[PlannedTrial]
    device: str  # the one that was timed
    kept_bytes: int  # at most, once the sweep has finished
    running_bytes: int  # at most, for each trial while it runs
    adapts: bool  # whether the points or lengths of trials depend on results
    reruns: int = 0  # of each trial that is chosen; not among `trials`


def estimate(
    definition: SweepDefinition, dataset_folder: Path, benchmarks: Path | None, out: Path
) -> Estimate:
    """Estimate a sweep's time and disk space, without writing anything.

    This times a few real steps of each architecture and graph on this machine.
    """
    dataset = Dataset(dataset_folder)
    device = choose_device(definition.settings.replace({"device": "auto"}), 1)
    device = "cpu" if definition.settings.device == "cpu" else device
    is_for_gpus = "cuda" in (device, definition.settings.device)
    definition = with_device_defaults(definition, dataset, out, is_for_gpus)
    wanted, sets = check_inputs(definition, dataset, benchmarks)
    try_plugins(definition, dataset, sets)
    records: dict[str, TrialRecord] = {}
    if SweepManifest.path(out).exists():
        require_resumable(out, wanted, sets)
        records = {trial.name: trial for trial in SweepFolder(out).read_trials()}

    planned = {}
    for search in definition.searches():
        for number, point in enumerate(blind_points(definition, search)):
            name = trial_name(search.name, number)
            point = records[name].point if name in records else point
            planned[name] = search, point, definition.trial_settings(search, point)
    pace = _Pace(dataset, device, [settings for *_, settings in planned.values()])

    trials, sizes = [], defaultdict(list)
    for name, (search, point, settings) in planned.items():
        steps = Schedule(settings, examples_per_epoch(dataset, settings)).total
        record = records.get(name)
        left = (
            0 if record and record.state in SETTLED else 1 - (record.step / steps if record else 0)
        )
        seconds = pace.seconds(settings)
        size = TableSize.of(dataset, settings).bytes
        state = record.state if record else "pending"
        seconds = None if seconds is None else left * seconds
        trials.append(PlannedTrial(name, search.name, point, state, steps, size, seconds))
        sizes[search].append(size)
    return Estimate(
        trials,
        torch.cuda.get_device_name(0) if device == "cuda" else "one CPU core",
        sum(_most_kept(definition, search, each) for search, each in sizes.items()),
        (KEPT + 1) * max(trial.checkpoint_bytes for trial in trials),
        definition.is_adaptive,
        definition.seeds - 1,
    )


def _most_kept(definition: SweepDefinition, search: Search, sizes: list[int]) -> int:
    """Return the most bytes of checkpoints that a finished search can keep.

    Each composition may have its own leader, and every trial may be on the Pareto front.
    """
    has_front = definition.goal.several and not definition.is_baseline(search)
    return sum(sizes if has_front else sorted(sizes)[-len(search.compositions) :])


class _Pace:
    """A model of the seconds that one example takes.

    The lightest and the heaviest settings are timed, and the others are interpolated.
    """

    def __init__(self, dataset: Dataset, device: DeviceType, trials: Sequence[Settings]) -> None:
        self._dataset = dataset
        self._device = device
        kinds: dict[_Kind, dict[int, Settings]] = defaultdict(dict)
        for settings in filter(self._fits, trials):
            for graph in self._graphs(settings):
                kinds[_kind(settings, graph)][_work(settings, settings.of(graph))] = settings
        self._timings = {
            kind: {work: self._time(each[work], kind[1]) for work in sorted({min(each), max(each)})}
            for kind, each in kinds.items()
        }

    def _graphs(self, settings: Settings) -> list[Graph]:
        return self._dataset.vocabulary.graphs_of(settings.method)

    def seconds(self, settings: Settings) -> float | None:
        """Return the seconds of a whole training, or None if its table does not fit in memory."""
        if not self._fits(settings):
            return None
        total = 0.0
        for graph, examples in examples_per_epoch(self._dataset, settings).items():
            timings, own = self._timings[_kind(settings, graph)], settings.of(graph)
            each = np.interp(_work(settings, own), list(timings), list(timings.values()))
            total += float(each) * own.epochs * examples
        return total

    def _fits(self, settings: Settings) -> bool:
        on_gpu = self._device == "cuda"
        free = torch.cuda.mem_get_info()[0] if on_gpu else psutil.virtual_memory().available
        needed = TableSize.of(self._dataset, settings).on_each(1)
        return bool(needed < free / 2)

    def _time(self, settings: Settings, graph: Graph) -> float:
        # This method trains every graph with the same role as `graph`, so they are timed together.
        settings = settings.replace({"method": "syg" if graph == SYNTAX else "kge"})
        world = join_world(RankPlacement(device="cuda:0" if self._device == "cuda" else "cpu"))
        with timing_trainer(world, self._dataset, settings, 1) as trainer:
            list(trainer.train(1))  # compiles, and reads the first shard
            began, examples = time.monotonic(), 0
            while time.monotonic() - began < _SECONDS_PER_TIMING:
                examples += sum(done.examples for done in trainer.train(trainer.step + 1))
            return (time.monotonic() - began) / examples


def _kind(settings: Settings, graph: Graph) -> _Kind:
    own = settings.of(graph)
    # Dense Adam's cost is per step, however few examples the step has.
    step = (settings.dim, own.batch_size) if settings.table == "zero" else None
    added = own.corrupt, own.has_added_losses, bool(own.relation_prediction)
    return settings.architecture, graph, own.sampler, step, added


def _work(settings: Settings, own: GraphSettings) -> int:
    """Return a number that is proportional to the arithmetic for one example."""
    return settings.dim * max(own.width, 1)  # all words are as many under any settings
