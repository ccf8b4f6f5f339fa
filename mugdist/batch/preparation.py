"""Preparing a job's dataset with MPI, on all of its nodes."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mugdist.cluster import steps
from mugdist.cluster.slurm import Allocation
from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import SYNTAX
from mugdist.data import mpi
from mugdist.data.dataset import DatasetManifest
from mugdist.data.inputs import examine_inputs, find_inputs
from mugdist.errors import MugdistError, StoppedError
from mugdist.files.corpus import identify
from mugdist.lock import Lock
from mugdist.parallel.signals import WARNING, stopping_gently
from mugdist.storage import exists_now

_GRAPH_IN_DATA = "wn18rr"
_CORPUS_IN_DATA = ("parsed/*.conllu*", "*/parsed/*.conllu*")
_TEXT_IN_DATA = "text8*"
_BYTES_PER_TASK = 2**30
_MOST_TASKS = 64  # limits memory, since every task holds the word counts of all the others
_SECONDS_BETWEEN_LOOKS = 1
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


def check_sources(sources: Sources, dataset: Path, settings: PrepareSettings | None = None) -> None:
    """Raise an error unless `dataset` can be prepared from `sources`, or already was.

    An existing dataset is compared only if the user names files, and only by their names.
    """
    if not is_prepared(dataset):
        examine_inputs(*sources.find(), settings or PrepareSettings())
        return
    if not (sources.kg or sources.corpus):
        return
    graphs = DatasetManifest.read(dataset).graphs
    splits = find_inputs(sources.kg, sources.corpus, settings)
    given = {graph: [*files.values()] for graph, files in splits.items()} | {
        SYNTAX: [*sources.corpus]
    }
    names = {graph: [path.name for path in paths] for graph, paths in given.items() if paths}
    if names != {graph: entry.sources for graph, entry in graphs.items()}:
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
            step = steps.JobStep("preparing", _command(sources, dataset, allocation, options))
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


def _command(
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
