"""The time that a sweep will take, for `sweep --dry-run` and for the first lines of a job's log.

A trial takes epochs x examples x the seconds of one example, summed over its graphs. The examples
come from the dataset, or are guessed from its input files if it does not exist yet. The seconds
come from `_recorded_seconds`, which a dry run corrects by timing real steps on this machine.
"""

import lzma
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch

from mugdist.cluster.machine import Resources
from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import SYNTAX, Graph, Settings, role_of
from mugdist.config.space import Point
from mugdist.data.dataset import Dataset
from mugdist.data.inputs import GraphSources, find_inputs
from mugdist.data.subsample import examples_per_epoch
from mugdist.files.archives import open_bytes
from mugdist.files.corpus import identify
from mugdist.parallel.devices import DeviceType, choose_device
from mugdist.parallel.sizes import TableSize
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.sweep.definition import Search, SweepDefinition
from mugdist.sweep.folder import SETTLED, SweepFolder, SweepManifest, trial_name
from mugdist.sweep.inputs import check_inputs, require_resumable, try_plugins
from mugdist.sweep.run import with_defaults
from mugdist.sweep.search import blind_points
from mugdist.train.checkpoint import KEPT
from mugdist.train.schedule import Schedule
from mugdist.train.trainer import timing_trainer

# These figures are for one core, and are fitted to docs/results.md.
_TRIPLES_PER_TOKEN = 0.8
_PARSED_PER_SECOND, _READ_PER_SECOND = 7_400, 190_000
# Nanoseconds for each coordinate of an example:
_OF_THE_QUERY = 5.5
_OF_A_NEGATIVE = {"shared": 0.15, "independent": 1.5, "all": 0.15}
_OF_DENSE_ADAM = 2.0  # for each number of the table, in every step
_GAIN_OF_ANOTHER_CORE = 0.5  # within one trial

_USUAL_WORDS = 100_000
_SAMPLE_BYTES, _MOST_SAMPLES = 2**18, 8
_SECONDS_PER_TIMING = 0.3

_Pace = Callable[[Settings, Graph], float]  # gives the seconds of one example


class GuessedSize(NamedTuple):
    """The size of a dataset that is not prepared yet."""

    examples: dict[Graph, int]  # per epoch
    parsing_seconds: float = 0  # on one core
    reading_seconds: float = 0

    def seconds_to_prepare(self, cores: int) -> float:
        return (self.parsing_seconds + self.reading_seconds) / cores


class _Trial(NamedTuple):
    name: str
    search: Search
    point: Point
    settings: Settings
    state: str
    share_left: float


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


def seconds_on_cpus(
    definition: SweepDefinition, data: Dataset | GuessedSize, out: Path, layout: Resources
) -> float:
    """Return roughly how long the rest of a sweep takes, without running or compiling anything."""
    words = _USUAL_WORDS
    if isinstance(data, Dataset):
        words, definition = data.manifest.words, with_defaults(definition, data, out)

    def pace(settings: Settings, graph: Graph) -> float:
        return _recorded_seconds(settings, graph, words)

    each = [_seconds_left(trial, data, pace) for trial in _trials(definition, out)]
    gain = 1 + _GAIN_OF_ANOTHER_CORE * (layout.ranks * layout.threads - 1)
    return max(sum(each) / layout.concurrency, *each) / gain


def estimate(
    definition: SweepDefinition, dataset_folder: Path, benchmarks: Path | None, out: Path
) -> Estimate:
    """Check a sweep's inputs, and estimate its time and disk space. This writes nothing."""
    dataset = Dataset(dataset_folder)
    device = choose_device(definition.settings.replace({"device": "auto"}), 1)
    device = "cpu" if definition.settings.device == "cpu" else device
    definition = with_defaults(definition, dataset, out)
    wanted, sets = check_inputs(definition, dataset, benchmarks)
    try_plugins(definition, dataset, sets)
    if SweepManifest.path(out).exists():
        require_resumable(out, wanted, sets)

    trials = _trials(definition, out)
    free = torch.cuda.mem_get_info()[0] if device == "cuda" else psutil.virtual_memory().available
    tables = {trial.name: TableSize.of(dataset, trial.settings) for trial in trials}
    fitting = {t.name: t.settings for t in trials if tables[t.name].on_each(1) < free / 2}
    pace = _timed_pace(dataset, device, [*fitting.values()])
    planned, sizes = [], defaultdict(list)
    for trial in trials:
        name, search, point, settings, state, _ = trial
        steps = Schedule(settings, examples_per_epoch(dataset, settings)).total
        seconds = _seconds_left(trial, dataset, pace) if name in fitting else None
        size = tables[name].bytes
        planned.append(PlannedTrial(name, search.name, point, state, steps, size, seconds))
        sizes[search].append(size)
    return Estimate(
        planned,
        torch.cuda.get_device_name(0) if device == "cuda" else "one CPU core",
        sum(_most_kept(definition, search, each) for search, each in sizes.items()),
        (KEPT + 1) * max(table.bytes for table in tables.values()),
        definition.is_adaptive,
        definition.seeds - 1,
    )


def _most_kept(definition: SweepDefinition, search: Search, sizes: list[int]) -> int:
    """Return the most bytes of checkpoints that a finished search can keep.

    Each composition may have its own leader, and every trial may be on the Pareto front.
    """
    has_front = definition.objectives.several and not definition.is_baseline(search)
    return sum(sizes if has_front else sorted(sizes)[-len(search.compositions) :])


def _trials(definition: SweepDefinition, out: Path) -> list[_Trial]:
    """Return the sweep's trials without their reruns, each as far as it has come in `out`."""
    stored = SweepFolder(out).read_trials() if SweepManifest.path(out).exists() else []
    records, trials = {record.name: record for record in stored}, []
    for search in definition.searches():
        for number, point in enumerate(blind_points(definition, search)):
            name, state, left = trial_name(search.name, number), "pending", 1.0
            if record := records.get(name):
                point, state = record.point, record.state
                left = 0 if state in SETTLED else 1 - record.progress
            settings = definition.trial_settings(search, point)
            trials.append(_Trial(name, search, point, settings, state, left))
    return trials


def _seconds_left(trial: _Trial, data: Dataset | GuessedSize, pace: _Pace) -> float:
    settings = trial.settings
    examples = examples_per_epoch(data, settings) if isinstance(data, Dataset) else data.examples
    return trial.share_left * sum(
        settings.of(graph).epochs * count * pace(settings, graph)
        for graph, count in examples.items()
        if role_of(graph) in settings.roles
    )


def _recorded_seconds(settings: Settings, graph: Graph, words: int) -> float:
    """Return the seconds of one example, on the core that the constants were measured on."""
    own = settings.of(graph)
    scored = words if own.sampler == "all" else own.width
    pools = own.group if own.sampler == "shared" else 1
    each = _OF_THE_QUERY * own.group + _OF_A_NEGATIVE[own.sampler] * scored * pools
    if settings.table == "zero":
        each += _OF_DENSE_ADAM * words / own.batch_size
    return 1e-9 * each * settings.dim


def _timed_pace(dataset: Dataset, device: DeviceType, trials: Sequence[Settings]) -> _Pace:
    """Time the lightest and the heaviest of each group of like settings, and interpolate."""
    words = dataset.manifest.words
    groups: dict[object, dict[float, tuple[Settings, Graph]]] = defaultdict(dict)
    for settings in trials:
        for graph in dataset.vocabulary.graphs_of(settings.method):
            recorded = _recorded_seconds(settings, graph, words)
            groups[_group_of(settings, graph)][recorded] = settings, graph
    timings = {
        group: {end: _time(dataset, device, *each[end]) for end in sorted({min(each), max(each)})}
        for group, each in groups.items()
    }

    def pace(settings: Settings, graph: Graph) -> float:
        timed = timings[_group_of(settings, graph)]
        recorded = _recorded_seconds(settings, graph, words)
        return float(np.interp(recorded, [*timed], [*timed.values()]))

    return pace


def _group_of(settings: Settings, graph: Graph) -> object:
    """Return a key that is equal for settings whose steps run the same code."""
    own = settings.of(graph)
    # Dense Adam's cost is per step, however few examples the step has.
    step = (settings.dim, own.batch_size) if settings.table == "zero" else None
    added = own.corrupt, own.has_added_losses, bool(own.relation_prediction)
    return settings.architecture, graph, own.sampler, step, added


def _time(dataset: Dataset, device: DeviceType, settings: Settings, graph: Graph) -> float:
    """Return the seconds of one example in real steps."""
    # This method trains every graph with the same role as `graph`, so they are timed together.
    settings = settings.replace({"method": "syg" if graph == SYNTAX else "kge"})
    world = join_world(RankPlacement(device="cuda:0" if device == "cuda" else "cpu"))
    with timing_trainer(world, dataset, settings, 1) as trainer:
        list(trainer.train(1))  # compiles, and reads the first shard
        began, examples = time.monotonic(), 0
        while time.monotonic() - began < _SECONDS_PER_TIMING:
            examples += sum(done.examples for done in trainer.train(trainer.step + 1))
        return (time.monotonic() - began) / examples


def guess_size(kg: GraphSources, corpus: Sequence[Path]) -> GuessedSize | None:
    """Guess a dataset's size, and the time to prepare it, from the start of its files.

    Return None if an input is a pipe or an archive's member, whose size is not known.
    """
    graphs = {
        graph: [file.path for file in files if file.split == "train"]
        for graph, files in find_inputs(kg, corpus).items()
    }
    if not all(path.is_file() for paths in (corpus, *graphs.values()) for path in paths):
        return None
    sampled = corpus[:: max(1, len(corpus) // _MOST_SAMPLES)]
    scale = _bytes_of(corpus) / max(1, _bytes_of(sampled))
    raw = parsed = 0.0
    for path in sampled:
        if identify(path, PrepareSettings()).format == "text":
            raw += scale * _count(path, b" ")
        else:
            parsed += scale * _count(path, b"\n")
    facts = {graph: sum(_count(path, b"\n") for path in each) for graph, each in graphs.items()}
    triples = facts | {SYNTAX: _TRIPLES_PER_TOKEN * (raw + parsed)}
    return GuessedSize(
        examples={name: 2 * round(count) for name, count in triples.items()},
        parsing_seconds=raw / _PARSED_PER_SECOND,
        reading_seconds=(parsed + sum(facts.values())) / _READ_PER_SECOND,
    )


def _count(path: Path, mark: bytes) -> float:
    """Estimate how often `mark` occurs in the file, assuming that all of it is like its start.

    Of Parquet, return the number of rows.
    """
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    if sample.startswith(b"PAR1"):
        from pyarrow.parquet import read_metadata

        with suppress(ValueError), path.open("rb") as file:  # `prepare` will report any damage
            return int(read_metadata(file).num_rows)
    if len(sample) < _SAMPLE_BYTES:
        return sample.count(mark)
    with path.open("rb") as file:
        is_plain = file.read(len(sample)) == sample
    compress = lzma.compress if path.suffix in (".xz", ".bz2") else zlib.compress
    return sample.count(mark) * _bytes_of([path]) / len(sample if is_plain else compress(sample))


def _bytes_of(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths)
