"""The driver's book-keeping: which trials remain, their records, and whose weights are kept."""

import logging

from mugdist.config.space import Point, describe_point
from mugdist.disk.storage import exists_now, remove_folder, remove_leftovers
from mugdist.parallel.stopping import remove_heartbeats
from mugdist.sweep.comparison import describe_figures
from mugdist.sweep.folder import SETTLED, SweepFolder, TrialId, TrialRecord
from mugdist.sweep.results import lacking_weights, plan, with_weights
from mugdist.sweep.search import propose
from mugdist.train.checkpoint import CheckpointStore

_log = logging.getLogger(__name__)


class Ledger:
    """The state of all trials in a running sweep. Nothing else writes trial records."""

    def __init__(self, folder: SweepFolder) -> None:
        self.folder = folder
        self.pauses: list[TrialRecord] = []  # the trials that have reported a pause
        self._trials = {trial.name: trial for trial in folder.read_trials()}
        self._planned: set[TrialId] = set()
        self._queue: list[TrialId] = []
        self._reopened: set[TrialId] = set()
        self._ended = 0
        self.extend_plan()

    def extend_plan(self) -> None:
        """Queue the trials that have become due: reruns, and then leaders whose weights are gone.

        Call this only while no trial runs.
        """
        for trial in lacking_weights(self.folder, self.trials):
            self._reopen(trial)
        new = [p for p in plan(self.folder, self.trials) if p not in self._planned]
        waiting = [place for place in new if not self._is_settled(place.name)]
        self._planned.update(new)
        self._ended += len(new) - len(waiting)
        self._queue[:0] = reversed(waiting)

    @property
    def remaining(self) -> int:
        return len(self._queue)

    @property
    def is_complete(self) -> bool:
        """Tell whether every planned trial has ended, though some may have failed."""
        return self._ended == len(self._planned)

    def tidy(self) -> None:
        """Clean up what ended workers or a killed driver left behind.

        Call this only while no trial runs.
        """
        for trial in self.trials:
            checkpoints = self.folder.checkpoints_folder(trial.name)
            remove_leftovers(checkpoints)
            remove_leftovers(checkpoints.parent)
            remove_heartbeats(checkpoints.parent)
            if trial.state == "running":
                self._store(trial.changed(state="paused"))
        self._prune()

    def start_next(self) -> TrialRecord:
        place = self._queue.pop()
        trial = self._trials.get(place.name)
        if trial is None:
            trial = TrialRecord(
                **place._asdict(),
                point=self._point_of(place),
                dataset_fingerprint=self.folder.manifest.dataset_fingerprint,
            )
        self._store(trial := trial.changed(state="running", error=None))
        return trial

    def report(self, trial: TrialRecord) -> None:
        """Store a trial's latest record."""
        self._store(trial)
        if trial.state == "paused":
            self.pauses.append(trial)
        if trial.state != "running":
            self._ended += trial.state != "paused"
            _log.info("[%d/%d] %s", self._ended, len(self._planned), self._describe(trial))
            self._prune()

    def may_stop_early(self, trial: TrialRecord) -> bool:
        """Tell whether a scheduler is to judge the trial now.

        It judges each milestone once, and never a trial that was chosen.
        """
        known = self._trials[trial.name].evaluations if trial.name in self._trials else []
        is_due = trial.state == "running" and trial.is_at_milestone
        is_due = is_due and trial.step not in (each.step for each in known)
        was_chosen = trial.repeat or trial.place in self._reopened
        return self.folder.definition.stops_early and is_due and not was_chosen

    @property
    def trials(self) -> list[TrialRecord]:
        return list(self._trials.values())

    def trial(self, name: str) -> TrialRecord:
        return self._trials[name]

    def others(self, place: TrialId) -> list[TrialRecord]:
        """Return the other trials of the same search, without reruns."""
        searched = (t for t in self._trials.values() if t.search == place.search and not t.repeat)
        return [trial for trial in searched if trial.number != place.number]

    def fail(self, name: str, error: str) -> None:
        self.report(self._trials[name].changed(state="failed", error=error))

    def _reopen(self, trial: TrialRecord) -> None:
        _log.warning("%s leads, but its weights are gone, so it is trained again", trial.name)
        self._store(trial.changed(state="paused", step=0, training_seconds=0.0, evaluations=[]))
        if exists_now(checkpoints := self.folder.checkpoints_folder(trial.name)):
            remove_folder(checkpoints)
        self._reopened.add(trial.place)
        if trial.place in self._planned:
            self._planned.remove(trial.place)
            self._ended -= 1

    def _store(self, trial: TrialRecord) -> None:
        self.folder.write_trial(trial)
        self._trials[trial.name] = trial

    def _is_settled(self, name: str) -> bool:
        return name in self._trials and self._trials[name].state in SETTLED

    def _point_of(self, place: TrialId) -> Point:
        if place.repeat:
            return self._trials[place._replace(repeat=0).name].point
        search = self.folder.searches[place.search]
        return propose(self.folder.definition, place.number, self.others(place), search)

    def _prune(self) -> None:
        kept = {each.trial.name for each in with_weights(self.folder, self.trials)}
        for name in filter(self._is_settled, self._trials):
            checkpoints = self.folder.checkpoints_folder(name)
            if name in kept:
                CheckpointStore(checkpoints).prune(keep=1)
            elif exists_now(checkpoints):
                remove_folder(checkpoints)

    def _describe(self, trial: TrialRecord) -> str:
        text = f"{trial.name} {describe_point(trial.point)}".strip() + f": {trial.state}"
        if trial.cause:
            return f"{text} ({trial.cause})"
        if trial.state == "paused":
            return f"{text} at step {trial.step:,}"
        return ", ".join([text, *describe_figures(self.folder, trial)])
