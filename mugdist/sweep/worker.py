"""One rank of a sweep's trials. A worker is reused for later trials, so it starts only once."""

import logging
import math
import platform
import time
from contextlib import suppress
from importlib import metadata

from mugdist import __version__
from mugdist.config.settings import Composition
from mugdist.data.dataset import Dataset
from mugdist.errors import DiskFullError, DivergedError, StoppedError, explain_os_error
from mugdist.evaluate.judge import Scores
from mugdist.parallel.launch import explaining_lack_of_memory
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.sweep.comparison import Row, latest_figures
from mugdist.sweep.evidence import write_test_scores
from mugdist.sweep.folder import CurvePoint, Evaluation, SweepFolder, TrialRecord
from mugdist.sweep.job import NOTICES, RECORD, Job, Notice
from mugdist.sweep.scoring import Scorer
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.trainer import Trainer

_SECONDS_BETWEEN_REPORTS = 30
_LIBRARIES = ("torch", "deepspeed", "numba", "numpy", "ray")
_log = logging.getLogger(__name__)


class _Notices(logging.Handler):
    """A handler that collects a worker's log for the driver.

    It would otherwise stay on its node.
    """

    def __init__(self) -> None:
        super().__init__()
        self.kept: list[Notice] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.kept.append((record.levelno, record.getMessage()))


class Worker:
    def __init__(self, job: Job, placement: RankPlacement) -> None:
        self._notices = _Notices()
        logging.getLogger("mugdist").addHandler(self._notices)
        logging.getLogger("mugdist").setLevel(logging.INFO)
        self._job = job
        self._world = join_world(placement)
        self._folder = SweepFolder(job.sweep)
        self._dataset = Dataset(job.dataset, self._folder.manifest.dataset)
        self._scorer = Scorer(self._dataset, job.benchmarks)
        self._platform = {
            "device": self._world.device_name,
            "mugdist": __version__,
            "Python": platform.python_version(),
            **{name: metadata.version(name) for name in _LIBRARIES},
        }
        self._trial: TrialRecord | None = None
        self._trainer: Trainer | None = None
        if placement.size > 1:
            _log.info("ranks on %s", ", ".join(self._world.each(self._world.describe_placement)))

    def advance(self, name: str) -> Row:
        """Train to the next milestone or report, and return a result for Tune.

        It has the trial's latest figures, its updated record, and what this rank has logged. Every
        rank must call this together.
        """
        trial = self._updated(name)
        notices, self._notices.kept = self._notices.kept, []
        return latest_figures(self._folder, trial) | {RECORD: trial, NOTICES: notices}

    def _updated(self, name: str) -> TrialRecord:
        if self._trial is None or self._trial.name != name:
            self._release_trainer()
            self._trial = self._world.leader(
                lambda: TrialRecord.read(self._folder.trial_folder(name))
            )
        trial = self._trial
        if self._trainer is None and self._is_asked_to_stop():
            return trial.changed(state="paused")
        # The first report comes at once, with the trial's length and any warning.
        seconds = _SECONDS_BETWEEN_REPORTS if self._trainer else 0
        with explaining_lack_of_memory(self._world):
            trainer = self._trainer = self._trainer or self._start(trial)
            trial = trial.changed(total_steps=trainer.schedule.total, ranks=self._world.size)
            trial = trial.changed(platform=self._platform | {"back end": trainer.backend.name})
            trial = trial.changed(fallback=trainer.fallback or trial.fallback)
            try:
                self._trial = self._advance(trial, trainer, time.monotonic() + seconds)
            except DivergedError as error:
                return trial.changed(state="diverged", step=trainer.step, error=str(error))
            except DiskFullError as error:
                return trial.changed(state="paused", step=trainer.saved_step, error=str(error))
        return self._trial

    def _advance(self, trial: TrialRecord, trainer: Trainer, deadline: float) -> TrialRecord:
        milestones = self._milestones(trainer)
        # The record may be ahead of the checkpoint, and a milestone is scored and judged only once.
        first = max([trainer.step, *(each.step + 1 for each in trial.evaluations)])
        target = min((step for step in milestones if step >= first), default=trainer.schedule.total)
        is_stopping = self._job.stop_file.exists
        for done in trainer.train(target, lambda: time.monotonic() > deadline or is_stopping()):
            seconds = trial.training_seconds + done.seconds
            news = CurvePoint(done.step, done.loss, done.examples)
            curve = trial.curve_with(news, done.step - done.steps)
            trial = trial.changed(
                training_seconds=seconds, loss=done.loss / done.examples, curve=curve
            )
        trial = trial.changed(step=trainer.step)

        if trainer.step == target:
            with suppress(StoppedError):  # the resumed trial scores first
                trial = self._scored(trial, trainer, milestones[target])
                if trainer.step == trainer.schedule.total:  # the trainer has saved these weights
                    return trial.changed(state="finished")
        if self._is_asked_to_stop():
            trainer.save()
            return trial.changed(state="paused")
        return trial

    def _scored(self, trial: TrialRecord, trainer: Trainer, milestone: int) -> TrialRecord:
        search, folder = self._folder.searches[trial.search], self._folder.trial_folder(trial.name)
        files: dict[str, str] = {}

        def keep(scores: dict[Composition, Scores]) -> None:
            try:
                files.update(self._world.leader(lambda: write_test_scores(folder, scores)))
            except OSError as error:
                raise explain_os_error(error, folder, "cannot be written") from None

        goal = self._folder.goal_of(trial)
        results = self._scorer.score(
            trainer, search.compositions, goal, keep, self._job.stop_file.exists
        )
        evaluation = Evaluation(milestone=milestone, step=trainer.step, scores=results.json)
        earlier = [old for old in trial.evaluations if old.step < trainer.step]
        return trial.changed(evaluations=[*earlier, evaluation], files=files)

    def _milestones(self, trainer: Trainer) -> dict[int, int]:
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

    def _is_asked_to_stop(self) -> bool:
        return any(self._world.each(self._job.stop_file.exists))

    def _release_trainer(self) -> None:
        """Close the trainer, so that its table is freed before the next one is allocated."""
        if self._trainer:
            self._trainer.close()
        self._trainer = None

    def _start(self, trial: TrialRecord) -> Trainer:
        settings = self._folder.settings_of(trial)
        checkpoints = CheckpointStore(self._folder.checkpoints_folder(trial.name))
        with self._world.waiting_for_files():
            resume = self._world.leader(checkpoints.newest)
        if resume:
            _log.info("resuming from step %s", f"{resume.manifest.step:,}")
        threads = self._job.resources.threads
        return Trainer(self._world, self._dataset, settings, threads, checkpoints, resume)
