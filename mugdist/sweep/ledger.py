"""The driver's book-keeping: which trials remain, their records, and whose weights are kept."""

import logging

from mugdist.config.space import describe_point
from mugdist.storage import remove_folder, remove_leftovers
from mugdist.sweep.folder import SETTLED, SweepFolder, TrialRecord, trial_name
from mugdist.sweep.results import contenders, leader
from mugdist.sweep.search import is_out_of_the_running, propose
from mugdist.train.checkpoint import CheckpointStore

_log = logging.getLogger(__name__)


class Ledger:
    """The only writer of trial records."""

    def __init__(self, folder: SweepFolder) -> None:
        self.folder = folder
        self._trials = {trial.name: trial for trial in folder.read_trials()}
        # By number first, so that every search has a result early.
        planned = [
            (search, number)
            for number in range(folder.definition.trials_per_search)
            for search in folder.searches
        ]
        self._planned = len(planned)
        self._queue = [place for place in planned if not self._is_settled(trial_name(*place))]
        self._ended = self._planned - len(self._queue)
        self._queue.reverse()

    @property
    def remaining(self) -> int:
        return len(self._queue)

    @property
    def is_complete(self) -> bool:
        """Whether every trial has ended, though some may have failed."""
        return self._ended == self._planned

    def tidy(self) -> None:
        """While no trial runs: finish what ended workers or a killed driver left undone."""
        for trial in list(self._trials.values()):
            checkpoints = self.folder.checkpoints_folder(trial.name)
            remove_leftovers(checkpoints)
            remove_leftovers(checkpoints.parent)
            if trial.state == "running":
                self._store(trial.changed(state="paused"))
        self._prune()

    def start_next(self) -> TrialRecord:
        search, number = self._queue.pop()
        trial = self._trials.get(trial_name(search, number))
        if trial is None:
            point = propose(self.folder.definition, number, self._others(search, number))
            trial = TrialRecord(search=search, number=number, point=point)
        self._store(trial := trial.changed(state="running", error=None))
        return trial

    def report(self, trial: TrialRecord) -> bool:
        """Record a trial's news. Returns whether it goes on."""
        is_at_milestone = bool(trial.evaluations) and trial.evaluations[-1].step == trial.step
        if (
            self.folder.definition.early_stopping
            and trial.state == "running"
            and is_at_milestone
            and is_out_of_the_running(trial, self._others(trial.search, trial.number))
        ):
            trial = trial.changed(state="stopped_early")
        self._store(trial)
        if trial.state != "running":
            self._ended += trial.state != "paused"
            _log.info("[%d/%d] %s", self._ended, self._planned, _describe(trial))
            self._prune()
        return trial.state == "running"

    def trial(self, name: str) -> TrialRecord:
        return self._trials[name]

    def fail(self, name: str, error: str) -> None:
        self.report(self._trials[name].changed(state="failed", error=error))

    def _store(self, trial: TrialRecord) -> None:
        self.folder.write_trial(trial)
        self._trials[trial.name] = trial

    def _is_settled(self, name: str) -> bool:
        return name in self._trials and self._trials[name].state in SETTLED

    def _others(self, search: str, number: int) -> list[TrialRecord]:
        return [t for t in self._trials.values() if t.search == search and t.number != number]

    def _prune(self) -> None:
        """Keep each leader's last checkpoint. A trial that is overtaken can never lead again."""
        fields = contenders(self.folder, self._trials.values()).values()
        leaders = {leader(field).trial.name for field in fields if field}
        for name in filter(self._is_settled, self._trials):
            checkpoints = self.folder.checkpoints_folder(name)
            if name in leaders:
                CheckpointStore(checkpoints).prune(keep=1)
            elif checkpoints.exists():
                remove_folder(checkpoints)


def _describe(trial: TrialRecord) -> str:
    text = f"{trial.name} {describe_point(trial.point)}".strip() + f": {trial.state}"
    if trial.error:
        return f"{text} ({trial.error.strip().splitlines()[-1]})"
    if trial.state == "paused":
        return f"{text} at step {trial.step:,}"
    latest = trial.evaluations[-1]
    scores = [f"{name} {100 * accuracy:.1f}" for name, accuracy in latest.accuracies.items()]
    if latest.validation_mrr is not None:
        scores.append(f"MRR {latest.validation_mrr:.3f}")
    return f"{text}, {', '.join(scores)}"
