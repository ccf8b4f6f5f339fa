"""One rank of a sweep's trials. It outlives a trial, so start-up is paid once."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

from mugdist.data.dataset import Dataset
from mugdist.errors import DivergedError
from mugdist.evaluate.benchmarks import Part, Splits
from mugdist.parallel.world import Seat, join_world
from mugdist.sweep.folder import Evaluation, SweepFolder, TrialRecord
from mugdist.sweep.resources import Resources
from mugdist.sweep.scoring import Scorer
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.trainer import Trainer

_SECONDS_BETWEEN_REPORTS = 30


@dataclass(frozen=True)
class Job:
    """What all trials of one `sweep` command share. Paths are absolute."""

    sweep: Path
    dataset: Path
    plane: dict[Part, Splits]
    resources: Resources
    scratch: Path

    @property
    def stop_file(self) -> Path:
        """Once this exists, every trial saves and pauses."""
        return self.scratch / "stop"


class Worker:
    def __init__(self, job: Job, seat: Seat) -> None:
        self._job = job
        self._world = join_world(seat)
        self._folder = SweepFolder(job.sweep)
        self._dataset = Dataset(job.dataset)
        self._scorer = Scorer(self._dataset, job.plane)
        self._current: tuple[str, Trainer] | None = None

    def advance(self, name: str) -> TrialRecord:
        """Collective. Train to the next milestone or report, and return the trial's news."""
        trial = TrialRecord.read(self._folder.trial_folder(name))
        trainer = self._trainer_of(trial)
        trial = trial.changed(total_steps=trainer.schedule.total, ranks=self._world.size)
        try:
            return self._advance(trial, trainer)
        except DivergedError as error:
            return trial.changed(state="diverged", step=trainer.step, error=str(error))

    def _advance(self, trial: TrialRecord, trainer: Trainer) -> TrialRecord:
        milestones = self._milestones(trainer)
        target = min((step for step in milestones if step > trainer.step), default=trainer.step)
        deadline = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        is_stopping = self._job.stop_file.exists
        for done in trainer.train(target, lambda: time.monotonic() > deadline or is_stopping()):
            seconds = trial.training_seconds + done.seconds
            trial = trial.changed(training_seconds=seconds, loss=done.loss / done.examples)
        trial = trial.changed(step=trainer.step)

        if trainer.step == target:
            scores = self._scorer.score(trainer, self._folder.searches[trial.search].compositions)
            evaluation = Evaluation(milestone=milestones[target], step=target, scores=scores)
            earlier = [old for old in trial.evaluations if old.step < target]
            trial = trial.changed(evaluations=[*earlier, evaluation])
        if trainer.step == trainer.schedule.total:  # the trainer has saved these very weights
            return trial.changed(state="finished")
        if any(self._world.each(is_stopping)):
            trainer.save()
            return trial.changed(state="paused")
        return trial

    def _milestones(self, trainer: Trainer) -> dict[int, int]:
        """Step to milestone. By knowledge steps, as `static` learns `_hypernym` only late."""
        count, schedule = self._folder.definition.milestones, trainer.schedule
        milestones = {}
        for milestone in range(1, count + 1):
            kg_steps = math.ceil(schedule.steps["kg"] * milestone / count)
            milestones[trainer.pause_at(schedule.step_after_knowledge(kg_steps))] = milestone
        return milestones

    def _trainer_of(self, trial: TrialRecord) -> Trainer:
        if self._current and self._current[0] != trial.name:
            self._current[1].close()
            self._current = None  # frees its table before the next is made
        if self._current is None:
            search = self._folder.searches[trial.search]
            settings = self._folder.definition.trial_settings(search, trial.point)
            checkpoints = CheckpointStore(self._folder.checkpoints_folder(trial.name))
            resume = self._world.leader(checkpoints.newest)
            threads = self._job.resources.threads
            trainer = Trainer(self._world, self._dataset, settings, threads, checkpoints, resume)
            self._current = trial.name, trainer
        return self._current[1]
