"""The commands that the scripts in slurm/ run, on all nodes of a job.

The job's supervisor imports this module and must stay small, so torch is imported only inside the
functions.
"""

import logging
import shlex
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mugdist.cluster import steps
from mugdist.cluster.machine import Resources
from mugdist.cluster.partitions import find_request
from mugdist.cluster.ray.dashboard import Exposure, announced_dashboard
from mugdist.cluster.slurm import Allocation, Node, from_submit_folder
from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import SYNTAX, Settings
from mugdist.data import mpi
from mugdist.data.dataset import Dataset, DatasetManifest
from mugdist.data.inputs import descriptions_of, examine_inputs, find_inputs
from mugdist.data.parses import PARSE_FILES, default_parses
from mugdist.disk.lock import Lock
from mugdist.disk.storage import exists_now, require_vacant
from mugdist.errors import MugdistError, StoppedError, counted, duration
from mugdist.files.corpus import identify
from mugdist.parallel.gpus import require_usable
from mugdist.parallel.stopping import WARNING, stopping_gently
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.folder import SETTLED, SweepFolder, SweepManifest

_GRAPH_IN_DATA = "wn18rr"
_CORPUS_IN_DATA = ("parsed/*.conllu*", "*/parsed/*.conllu*")
_TEXT_IN_DATA = "text8*"
_BYTES_PER_TASK = 2**30
_MOST_TASKS = 64  # limits memory, since every task holds the word counts of all the others
_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_OF_A_LONG_WAIT = 60  # the shortest idle time of GPUs, while preparing, that gets a warning
_SECONDS_OF_A_LONG_SWEEP = 3600
_ONE_TRIAL = ("method=altern", "trials=1", "threads=1", "kg.epochs=20")
_log = logging.getLogger(__name__)


class Sources(NamedTuple):
    """The input files that the user gave.

    If `kg` and `corpus` are both empty, both are looked for in the folder `data`.
    """

    data: Path
    kg: Sequence[str]  # each is [NAME=]PATH
    corpus: Sequence[Path]
    has_wordnet: bool = False  # whether --wordnet stands in for the graph in `data`

    def flags(self) -> list[str]:
        given = [("data", self.data), *(("kg", each) for each in self.kg)]
        given += [("corpus", path) for path in self.corpus]
        return [f"--{flag}={path}" for flag, path in given]

    def find(self) -> tuple[Sequence[str], Sequence[Path]]:
        """Return the knowledge graphs and corpus files: those given, or else those in `data`."""
        if self.kg or self.corpus:
            return self.kg, self.corpus
        kg = self.data / _GRAPH_IN_DATA
        corpus = sorted(path for pattern in _CORPUS_IN_DATA for path in self.data.glob(pattern))
        # Take only one file, since text8 may be there both packed and unpacked.
        corpus = corpus or sorted(self.data.glob(_TEXT_IN_DATA))[:1]
        has_graph = self.has_wordnet or kg.exists()
        if not (has_graph and corpus):
            missing = self.data / "text8.zip" if has_graph else kg
            raise MugdistError(
                f"{missing}: not found, and there is no dataset yet; run `mugdist fetch "
                f"{self.data}` on a login node, or give --data, or --kg and --corpus"
            )
        return [] if self.has_wordnet else [str(kg)], corpus


def prepare(
    job: Allocation, sources: Sources, out: Path, settings: PrepareSettings, parses: Path | None
) -> bool:
    """Prepare the dataset with MPI. Return False if it was there already."""
    check_sources(sources, out, settings)
    if not is_prepared(out):
        prepare_once(sources, out, job, [f"--parses={parses}"] if parses else [], settings)
        return True
    if (stored := DatasetManifest.read(out).settings) != settings:
        how = " ".join(stored.flags()) or "the default options"
        raise MugdistError(f"{out}: was prepared with {how}; choose another --out")
    return False


def train(
    job: Allocation,
    script: Sequence[str],
    sources: Sources,
    dataset: Path,
    settings: Settings,
    arguments: Sequence[str],
) -> None:
    """Prepare the dataset if needed, and run `mugdist train` with `arguments` as a job step."""
    check_sources(sources, dataset)
    on_gpus = bool(require_usable(job.nodes, settings.device))
    ranks = _gpu_ranks(job) if on_gpus else _cpu_ranks(job)
    _log.info("%s", job)
    Advice(job, script, sources, dataset).warn_of_waiting_gpus()
    prepare_once(sources, dataset, job)
    command = steps.python_module("mugdist", "train", dataset, *arguments)
    step = steps.JobStep("training", steps.srun(ranks, command, gpus=on_gpus))
    with stopping_gently(lambda: step.ask_to_stop(WARNING)):
        step.run()


def _gpu_ranks(job: Allocation) -> dict[Node, int]:
    for node in job.nodes:
        if node.cores < node.gpus:
            raise MugdistError(
                f"each GPU's rank needs a core, but the job has {node}; add --cpus-per-gpu=4"
            )
    return {node: node.gpus for node in job.nodes if node.gpus}


def _cpu_ranks(job: Allocation) -> dict[Node, int]:
    """Return the number of ranks on each node, for a training on CPUs.

    There is one rank for each of the job's tasks, and at least one per node.
    """
    ranks = dict.fromkeys(job.nodes, 1)
    tasks = job.fields.get("NumTasks", "")
    for _ in range(int(tasks) - len(ranks) if tasks.isdigit() else 0):
        ranks[max(ranks, key=lambda node: node.cores / (ranks[node] + 1))] += 1
    return ranks


def sweep(
    job: Allocation,
    script: Sequence[str],
    sources: Sources,
    dataset: Path,
    definition: SweepDefinition,
    benchmarks: Path | None,
    out: Path,
    exposure: Exposure,
) -> dict[str, Any]:
    """Prepare the dataset if needed, run the sweep, and return the JSON of `status`.

    Every check that does not need the dataset runs first, so that mistakes show before preparing.
    """
    from mugdist.sweep.inputs import manifest_of, read_sets, require_resumable
    from mugdist.sweep.resources import lay_out, survey_nodes
    from mugdist.sweep.results import summarise
    from mugdist.sweep.run import SweepHosts, sweep_on, with_defaults

    check_sources(sources, dataset)
    sets = read_sets(definition, benchmarks)
    if SweepManifest.path(out).exists():
        with Lock(out).held():
            if is_prepared(dataset):
                begun = with_defaults(definition, Dataset(dataset), out)
                require_resumable(out, manifest_of(begun, Dataset(dataset), sets), sets)
    else:
        require_vacant(out)
    machines = survey_nodes(job.nodes, definition.settings.device, definition.trials_per_gpu)
    trials = sum(map(definition.trials_of, definition.searches()))
    layout = lay_out(machines, definition, words=0, trials=trials).resources
    with announced_dashboard(exposure, out, job.nodes) as dashboard:
        _log.info("%s", job)
        advice = Advice(job, script, sources, dataset)
        advice.warn_of_waiting_gpus()
        if layout.device == "cpu":
            advice.tell_time_on_cpus(definition, out, layout)
        prepare_once(sources, dataset, job)
        hosts = SweepHosts(machines, job, dashboard)
        return summarise(sweep_on(hosts, definition, Dataset(dataset), sets, out))


def smoke(job: Allocation, folder: Path) -> None:
    """Run one trial of two ranks on made-up data, in `folder`. It is kept only after a failure."""
    from mugdist.cluster.team import Team
    from mugdist.commands.local import load_definition
    from mugdist.data.prepare import prepare
    from mugdist.demo.workspace import SWEEP_FILE, open_workspace
    from mugdist.sweep.resources import survey_nodes
    from mugdist.sweep.run import SweepHosts, sweep

    machines = survey_nodes(job.nodes, "auto")
    if len(machines) > 1:  # one rank per node, so that the trial uses the network
        machines = [machine._replace(cores=1) for machine in machines]
    paths = open_workspace(folder, sentences=3000)
    prepare(paths.kg, [paths.corpus], paths.dataset, PrepareSettings(), Team())
    ranks = 1 if sum(machine.gpus for machine in machines) == 1 else 2
    definition = load_definition(folder / SWEEP_FILE, [*_ONE_TRIAL, f"ranks={ranks}"])
    hosts = SweepHosts(machines, job)
    [trial] = sweep(definition, paths.dataset, paths.benchmarks, paths.sweep, hosts).read_trials()
    if trial.state != "finished":
        raise MugdistError(f"the trial {trial.state}; its record is in {paths.sweep}")
    if trial.fallback:
        raise MugdistError(f"the trial ran without the fused step: {trial.fallback}")
    shutil.rmtree(folder)


def saved_progress(dataset: Path, out: Path, parses: Path | None) -> set[object]:
    """Return what a job has saved so far: parses, the dataset, checkpoints and ended trials."""
    found: set[object] = {*dataset.glob("dataset.json"), *out.glob("**/checkpoints/step-*")}
    found |= {*(parses or default_parses(dataset)).glob(PARSE_FILES)}
    # `out` may not be a sweep. If that matters, the work itself reports it.
    with suppress(MugdistError, OSError):
        found |= {trial.name for trial in SweepFolder(out).read_trials() if trial.state in SETTLED}
    return found


def check_sources(sources: Sources, dataset: Path, settings: PrepareSettings | None = None) -> None:
    """Raise an error unless `dataset` can be prepared from `sources`, or already was.

    An existing dataset is compared only if the user names files, and only by their names and
    by the content of descriptions.
    """
    if not is_prepared(dataset):
        examine_inputs(*sources.find(), settings or PrepareSettings())
        return
    if not (sources.kg or sources.corpus):
        return
    graphs = DatasetManifest.read(dataset).graphs
    splits = find_inputs(sources.kg, sources.corpus, settings)
    given = {graph: [file.path for file in files] for graph, files in splits.items()}
    given[SYNTAX] = [*sources.corpus]
    names = {graph: [path.name for path in paths] for graph, paths in given.items() if paths}
    is_same = names == {graph: entry.sources for graph, entry in graphs.items()}
    if not is_same or any(descriptions_of(splits[g]) != graphs[g].descriptions for g in splits):
        raise MugdistError(
            f"{dataset}: was prepared from other files than --kg and --corpus name; leave "
            "those out, or choose another folder for the dataset"
        )


def is_prepared(dataset: Path) -> bool:
    return exists_now(dataset) and any(dataset.glob("*"))


def prepare_once(
    sources: Sources,
    dataset: Path,
    allocation: Allocation,
    options: Sequence[str] = (),
    settings: PrepareSettings | None = None,
) -> None:
    """Prepare the dataset on the job's nodes, unless it exists already.

    If another job is preparing it, wait for that job.
    """
    settings = settings or PrepareSettings()
    options = [*settings.flags(), *options]
    lock = Lock(dataset, beside=True)

    def is_taken() -> bool:
        return lock.is_held(except_by_job=allocation.job)

    while not is_prepared(dataset):
        if is_taken():
            _log.info("waiting for another job to prepare %s", dataset)
            while is_taken():
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            continue
        try:
            step = steps.JobStep(
                "preparing", _prepare_command(sources, dataset, allocation, options)
            )
            if any(identify(path, settings).format == "text" for path in sources.find()[1]):
                _run_until_warned(step)
            else:
                # Without raw text there is no progress to keep, so Slurm's warning stays pending
                # until the step has ended.
                step.run()
            return
        except StoppedError:
            raise
        except MugdistError:
            if not (is_taken() or is_prepared(dataset)):  # otherwise another job won the race
                raise


def _run_until_warned(step: steps.JobStep) -> None:
    """Run the step, and pass on Slurm's time-limit warning to make it stop.

    Finished parses are kept, so parsing may continue over several time limits.
    """
    warned = []

    def pass_on() -> None:
        warned.append(True)
        step.ask_to_stop(WARNING)

    with stopping_gently(pass_on):
        step.run()
    if warned:
        # The warning came after the parsing, so the step finished. The rest of the job must stop.
        raise StoppedError("stopped after preparing")


def _prepare_command(
    sources: Sources, dataset: Path, allocation: Allocation, options: Sequence[str]
) -> list[str]:
    kg, corpus = sources.find()
    inputs = [*(f"--kg={each}" for each in kg), *(f"--corpus={path}" for path in corpus)]
    command = steps.python_module("mugdist", "prepare", *inputs, f"--out={dataset}", *options)
    nodes = allocation.nodes[:_MOST_TASKS]
    if obstacle := mpi.plugin_problem(nodes) if mpi.library() else "no MPI library was found":
        _log.warning("%s, so one process prepares; slurm/smoke.sh tells the remedy", obstacle)
        return steps.srun({nodes[0]: 1}, command)
    tasks = {}
    for node in nodes:
        by_memory = node.memory // _BYTES_PER_TASK if node.memory else node.cores
        tasks[node] = max(1, min(node.cores, by_memory, _MOST_TASKS // len(nodes)))
    _log.info("preparing %s with %d MPI tasks", dataset, sum(tasks.values()))
    return steps.srun(tasks, command, mpi=mpi.srun_plugin())


class Advice:
    """The first lines of a job's log: how long it will take, and any better way to submit it."""

    def __init__(
        self, job: Allocation, script: Sequence[str], sources: Sources, dataset: Path
    ) -> None:
        """`script` is the job's script and its arguments."""
        from mugdist.sweep.estimate import guess_size

        self._job, self._script, self._sources, self._dataset = job, script, sources, dataset
        self._cores = sum(node.cores for node in job.nodes)
        self._guess = None if is_prepared(dataset) else guess_size(*sources.find())

    def warn_of_waiting_gpus(self) -> None:
        gpus = sum(node.gpus for node in self._job.nodes)
        if gpus and self._guess and self._is_slow_to_prepare(self._cores):
            _log.warning(
                "this job leaves %s idle for roughly %s, while it prepares %s. To prepare on "
                "CPUs first:\n  %s",
                counted(gpus, "GPU"),
                duration(self._guess.seconds_to_prepare(self._cores)),
                self._dataset,
                self._replacement(self._job.flags(), prepares_apart=True),
            )

    def tell_time_on_cpus(self, definition: SweepDefinition, out: Path, layout: Resources) -> None:
        """Log how long the sweep will take, and how to ask for GPUs, or else for more cores."""
        from mugdist.sweep.estimate import seconds_on_cpus

        lines, is_long = [], True
        if data := Dataset(self._dataset) if is_prepared(self._dataset) else self._guess:
            seconds = seconds_on_cpus(definition, data, out, layout)
            is_long = seconds >= _SECONDS_OF_A_LONG_SWEEP
            wait = duration(seconds)
            if self._guess:
                wait += (
                    f", after {duration(self._guess.seconds_to_prepare(self._cores))} of preparing"
                )
            cores = counted(self._cores, "core")
            lines.append(f"on this job's {cores}, training takes roughly {wait}.")
        if definition.settings.device != "cpu" and (gpus := find_request(self._job, on_gpus=True)):
            line = self._replacement(gpus.flags, self._is_slow_to_prepare(gpus.cores))
            lines.append(f"To use {counted(gpus.gpus, 'GPU')} of this cluster instead:\n  {line}")
        elif (cpus := find_request(self._job, on_gpus=False)) and cpus.cores > self._cores:
            line = self._replacement(cpus.flags, prepares_apart=False)
            lines.append(f"To use {cpus.cores} cores instead:\n  {line}")
        if lines:
            _log.log(logging.WARNING if is_long else logging.INFO, "%s", " ".join(lines))

    def _is_slow_to_prepare(self, cores: int) -> bool:
        if not (guess := self._guess):
            return False
        return (
            guess.parsing_seconds > 0 or guess.seconds_to_prepare(cores) >= _SECONDS_OF_A_LONG_WAIT
        )

    def _replacement(self, flags: Sequence[str], prepares_apart: bool) -> str:
        """Return a shell command that cancels this job, and then submits it again with `flags`.

        With `prepares_apart`, a separate job on CPUs prepares the dataset first.
        """
        job, folder = self._job, self._job.folder_flags()
        commands, after = [f"scancel {job.job}"], f"--dependency=afterany:{job.job}"
        if prepares_apart and (cpus := find_request(job, on_gpus=False)):
            script = Path(self._script[0]).with_name("prepare.sh")
            preparing = [str(script), *self._sources.flags(), f"--out={self._dataset}"]
            submit = shlex.join(["sbatch", "--parsable", after, *cpus.flags, *folder, *preparing])
            commands.append(f"first=$({submit})")
            after = '--dependency=afterok:"${first%;*}" --kill-on-invalid-dep=yes'
        commands.append(f"sbatch {after} {shlex.join([*flags, *folder, *self._script])}")
        return from_submit_folder(" && ".join(commands))
