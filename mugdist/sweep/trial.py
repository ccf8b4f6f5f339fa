"""A sweep's trial: `Trial` is what Tune runs, and each `Rank` trains its share of the table.

Both are reused for later trials, since starting them takes many seconds. Only a `Rank` imports
torch, so a `Trial` that manages several stays small.
"""

import logging
import math
import os
import platform
import secrets
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from mugdist import __version__
from mugdist.cluster.machine import Resources
from mugdist.cluster.ray.agent import STOP
from mugdist.cluster.ray.setup import SCRATCH_VARIABLE
from mugdist.config.settings import Composition
from mugdist.data.dataset import Dataset
from mugdist.errors import DiskFullError, DivergedError, StoppedError, explain_os_error
from mugdist.evaluate.benchmark import Benchmarks
from mugdist.evaluate.splits import Scores
from mugdist.parallel.stopping import heartbeat
from mugdist.sweep.comparison import Row, latest_figures
from mugdist.sweep.folder import CurvePoint, Evaluation, SweepFolder, TrialRecord, write_test_scores

if TYPE_CHECKING:
    from torch.distributed import Store

    from mugdist.parallel.world import Endpoint
    from mugdist.train.trainer import Trainer

TRIAL = "trial"  # the key of a trial's name in Tune's config; the others are its point
RECORD = "record"  # the key of its record in a result for Tune
NOTICES = "notices"  # the key of what its first rank has logged, as levels and messages

_SECONDS_BETWEEN_REPORTS = 30
_LIBRARIES = ("torch", "deepspeed", "numba", "numpy", "ray")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """What all trials of one `sweep` command share. Paths are absolute."""

    sweep: Path
    dataset: Path
    benchmarks: Benchmarks
    resources: Resources
    scratch: Path  # the scratch folder on the driver's node
    on_one_node: bool = False  # whether all ranks of a trial must share a node
    trials_per_gpu: int = 1

    @property
    def local_scratch(self) -> Path:
        return Path(os.environ.get(SCRATCH_VARIABLE, self.scratch))

    def wants_stop(self) -> bool:
        """Tell whether the trials on this node have been asked to save and pause."""
        return (self.local_scratch / STOP).exists()


def placement(
    resources: Resources, on_one_node: bool = False, trials_per_gpu: int = 1
) -> tune.PlacementGroupFactory:
    # Round down to Ray's precision, so that the shares of a GPU never add up to more than 1.
    gpus = 10_000 // trials_per_gpu / 10_000 if resources.device == "cuda" else 0.0
    rank = {"CPU": float(resources.threads), "GPU": gpus}
    bundles = [rank] if resources.ranks == 1 else [{}, *[rank] * resources.ranks]
    return tune.PlacementGroupFactory(bundles, strategy="STRICT_PACK" if on_one_node else "PACK")


class Trial(tune.Trainable):
    """Holds a trial's only rank, or an actor for each of several.

    It is never one of several itself, since it has to end them all when one fails.
    """

    def setup(self, config: dict[str, Any], job: Job) -> None:  # type: ignore[override]
        self._job = job
        self._only_rank: Rank | None = None
        self._actors: list[Any] = []

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True  # the ranks notice the new name

    def step(self) -> Row:
        name = self.config[TRIAL]
        if self._job.resources.ranks == 1:
            if self._only_rank is None:
                self._only_rank = Rank(self._job, 0)
                self._only_rank.join(None)
            return self._only_rank.advance(name)
        try:
            if not self._actors:
                self._start_actors()
            result: Row = self._on_all("advance", name)[0]
        except Exception:
            self.cleanup()  # the other ranks would wait in a collective
            raise
        return result

    def cleanup(self) -> None:
        while self._actors:
            ray.kill(self._actors.pop())

    def _start_actors(self) -> None:
        device, ranks, threads, _ = self._job.resources
        actor: Any = ray.remote(num_cpus=threads, num_gpus=int(device == "cuda"))(Rank)
        self._actors = [actor.remote(self._job, rank) for rank in range(ranks)]
        spans_nodes = len(set(self._on_all("address"))) > 1
        self._on_all("join", self._actors[0].open_meeting.remote(spans_nodes))

    def _on_all(self, method: str, *arguments: object) -> list[Any]:
        """Call a method on every rank, and return the results. Raise as soon as one rank fails."""
        calls = [getattr(actor, method).remote(*arguments) for actor in self._actors]
        waiting = calls
        while waiting:
            ended, waiting = ray.wait(waiting)
            ray.get(ended)
        return list(ray.get(calls))


class Rank:
    """One rank of a sweep's trials. Every rank must call `join` and `advance` together."""

    def __init__(self, job: Job, rank: int) -> None:
        from mugdist.train.validation import Scorer

        self._job, self._rank = job, rank
        self._folder = SweepFolder(job.sweep)
        self._dataset = Dataset(job.dataset, self._folder.manifest.dataset)
        self._scorer = Scorer(self._dataset, job.benchmarks)
        self._store: Store | None = None
        self._running: tuple[str, Generator[TrialRecord]] | None = None
        self._notices = _Notices()
        logging.getLogger("mugdist").addHandler(self._notices)
        logging.getLogger("mugdist").setLevel(logging.INFO)

    def address(self) -> str:
        return str(ray.util.get_node_ip_address())

    def open_meeting(self, spans_nodes: bool) -> "Path | Endpoint":
        """Return the place where the ranks meet. Call this on rank 0 only."""
        from mugdist.parallel.world import serve_store

        if not spans_nodes:
            return self._job.local_scratch / f"rendezvous-{secrets.token_hex(4)}"
        self._store, endpoint = serve_store(self.address())
        return endpoint

    def join(self, meeting: "Path | Endpoint | None") -> None:
        from mugdist.parallel.world import Endpoint, RankPlacement, connect_to_store, join_world

        device, ranks, _, _ = self._job.resources
        own = self._rank, ranks, "cuda:0" if device == "cuda" else "cpu"  # it sees only one GPU
        if isinstance(meeting, Endpoint):
            store = self._store or connect_to_store(meeting)
            self._world = join_world(RankPlacement(*own, store, self.address()))
        else:
            self._world = join_world(RankPlacement(*own, meeting))
        if ranks > 1:
            _log.info("ranks on %s", ", ".join(self._world.each(self._world.describe_placement)))

    def advance(self, name: str) -> Row:
        """Run the trial up to its next report, and return that as a result for Tune."""
        from mugdist.parallel.launch import explaining_lack_of_memory

        if self._running is None or self._running[0] != name:
            self.close()
            self._running = name, self._reports(name)
        with explaining_lack_of_memory(self._world):
            trial = next(self._running[1])
        if trial.state != "running":
            self.close()
        notices, self._notices.kept = self._notices.kept, []
        return latest_figures(self._folder, trial) | {RECORD: trial, NOTICES: notices}

    def close(self) -> None:
        """Leave the present trial, so that its table is freed before the next one is allocated."""
        if self._running:
            self._running[1].close()
        self._running = None

    def _reports(self, name: str) -> Generator[TrialRecord]:
        """Start or resume a trial, and yield its record now and then. The last is not `running`."""
        from mugdist.train.checkpoint import CheckpointStore
        from mugdist.train.trainer import Trainer

        world, folder, trainer = self._world, self._folder, None
        trial = world.leader(lambda: folder.read_trial(name))
        if any(world.each(self._job.wants_stop)):
            yield trial.changed(state="paused")
            return

        def has_unsaved_steps() -> bool:
            return trainer is not None and trainer.step > trainer.saved_step

        with heartbeat(folder.trial_folder(name), world.rank, has_unsaved_steps):
            checkpoints = CheckpointStore(folder.checkpoints_folder(name))
            if resume := world.patient.leader(checkpoints.newest):
                _log.info("resuming from step %s", f"{resume.manifest.step:,}")
            settings, threads = folder.settings_of(trial), self._job.resources.threads
            trainer = Trainer(world, self._dataset, settings, threads, checkpoints, resume)
            with closing(trainer):
                yield from self._train(self._begun(trial, trainer), trainer)

    def _begun(self, trial: TrialRecord, trainer: "Trainer") -> TrialRecord:
        versions = {
            "device": self._world.device_name,
            "mugdist": __version__,
            "Python": platform.python_version(),
            **{name: metadata.version(name) for name in _LIBRARIES},
            "back end": trainer.backend.name,
        }
        return trial.changed(
            total_steps=trainer.schedule.total,
            ranks=self._world.size,
            platform=versions,
            fallback=trainer.fallback or trial.fallback,
        )

    def _train(self, trial: TrialRecord, trainer: "Trainer") -> Generator[TrialRecord]:
        """Yield the record after the first round, at each milestone, and about every 30 seconds."""
        from mugdist.train.validation import train_and_validate

        milestones, total = self._milestones(trainer), trainer.schedule.total
        # The record may be ahead of the checkpoint, and a milestone is scored and judged only once.
        scored = max((each.step for each in trial.evaluations), default=0)
        due, next_report = [step for step in milestones if step > scored or step == total], 0.0

        def score() -> TrialRecord:
            return self._scored(trial, trainer, milestones[trainer.step])

        try:
            for done in train_and_validate(trainer, due, score, self._job.wants_stop):
                if isinstance(done, TrialRecord):
                    trial = done.changed(state="finished") if done.step == total else done
                    yield trial
                    continue
                point = CurvePoint(done.step, done.loss, done.examples)
                trial = trial.with_round(point, done.steps, done.seconds)
                if done.step >= next_report:
                    # The ranks agree on a step, since their clocks would not tell them the same.
                    ahead = done.step + _SECONDS_BETWEEN_REPORTS * done.steps / done.seconds
                    next_report = self._world.leader(partial(float, ahead))
                    yield trial
        except StoppedError:
            yield trial.changed(state="paused", step=trainer.step)
        except DivergedError as error:
            yield trial.changed(state="diverged", step=trainer.step, error=str(error))
        except DiskFullError as error:
            yield trial.changed(state="paused", step=trainer.saved_step, error=str(error))

    def _milestones(self, trainer: "Trainer") -> dict[int, int]:
        """Return the number of each milestone, by its step.

        Milestones divide the knowledge steps, if there are any, because `static` takes those last.
        """
        count, schedule = self._folder.definition.milestones, trainer.schedule
        milestones = {}
        for milestone in range(1, count + 1):
            step = math.ceil((schedule.steps["kg"] or schedule.total) * milestone / count)
            step = schedule.step_after_knowledge(step) if schedule.steps["kg"] else step
            milestones[trainer.pause_at(step)] = milestone
        return milestones

    def _scored(self, trial: TrialRecord, trainer: "Trainer", milestone: int) -> TrialRecord:
        search, folder = self._folder.searches[trial.search], self._folder.trial_folder(trial.name)
        files: dict[str, str] = {}

        def keep(of_items: dict[Composition, Scores]) -> None:
            try:
                files.update(self._world.leader(lambda: write_test_scores(folder, of_items)))
            except OSError as error:
                raise explain_os_error(error, folder, "cannot be written") from None

        objectives = self._folder.objectives_of(trial)
        scores = self._scorer.score(
            trainer, search.compositions, objectives, keep, self._job.wants_stop
        )
        evaluation = Evaluation(milestone=milestone, step=trainer.step, scores=scores)
        earlier = [old for old in trial.evaluations if old.step < trainer.step]
        return trial.changed(step=trainer.step, evaluations=[*earlier, evaluation], files=files)


class _Notices(logging.Handler):
    """Collects a rank's log for the driver. It would otherwise stay on its node."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.kept.append((record.levelno, record.getMessage()))
