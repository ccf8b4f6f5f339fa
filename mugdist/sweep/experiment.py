"""`SWEEP/tune`: the trials' records as a Tune experiment, written by Tune's own loggers.

The Tuner's own folder would know only the trials of one command, and list a resumed trial twice.
Nothing is ever read back from this one, apart from the plain list of what it holds.
"""

import json
import shutil
from pathlib import Path
from typing import Any

from ray.train._internal.session import _TrainingResult
from ray.tune import Checkpoint
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback, TBXLoggerCallback

from mugdist.storage import remove_folder, remove_leftovers, replace_file
from mugdist.sweep.comparison import Row
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.logged_trial import ERROR_FILE, LoggedTrial, log_whole, results_of
from mugdist.sweep.results import with_weights
from mugdist.sweep.views import EXPERIMENT, SNAPSHOT, View, WrittenToTune
from mugdist.train.checkpoint_manifest import checkpoint_folder

_EVENTS = "events.out.tfevents.*"


class Experiment(View):
    def __init__(self, ledger: Ledger, scratch: Path) -> None:
        super().__init__(ledger)
        self._path, self._scratch = ledger.folder.path / EXPERIMENT, scratch / "experiment"
        self._written = WrittenToTune(ledger.folder.path)
        self._tensorboard = TBXLoggerCallback()
        self._open: dict[str, tuple[LoggedTrial, int]] = {}  # each with its last logged step
        self._states: dict[tuple[Any, ...], tuple[str, str]] = {}

    def refresh(self) -> None:
        trials = self._ledger.trials
        if not (changed := self._written.lacking(trials)):
            return
        for record in changed:
            self._write_trial(record)
        self._write_snapshot(trials)
        self._written.add(changed)

    def _write_trial(self, record: TrialRecord) -> None:
        local, public = self._scratch / record.name, self._path / record.name
        if record.name not in self._open:  # an earlier attempt's points may not have been saved
            shutil.rmtree(local, ignore_errors=True)
            if public.exists():
                remove_folder(public)
        public.mkdir(parents=True, exist_ok=True)
        trial = LoggedTrial(self._folder, record, self._scratch)
        results = results_of(self._folder, record)
        trial.init_local_path()
        self._log_events(trial, results, record)
        # TensorBoard follows a file by its offset, so that one grows in place.
        for events in local.glob(_EVENTS):
            with (public / events.name).open("ab") as file:
                file.write(events.read_bytes()[file.tell() :])
        for path in _write_tables(trial, results, record.error):
            replace_file(public / path.name, path.read_bytes())

    def _log_events(self, trial: LoggedTrial, results: list[Row], record: TrialRecord) -> None:
        """Log the new results. The settings follow at the trial's end, for the HParams view."""
        trial, last_step = self._open.pop(record.name, (trial, 0))
        for result in results:
            if result["timesteps_total"] > last_step or result["done"]:
                figures = {
                    k: x for k, x in result.items() if k not in ("done", "state", "timesteps_total")
                }
                figures["training_iteration"] = last_step = result["timesteps_total"]  # its x axis
                self._tensorboard.log_trial_result(last_step, trial, figures)
        if record.state == "running":
            self._open[record.name] = trial, last_step
        else:
            self._tensorboard.log_trial_end(trial)

    def _write_snapshot(self, trials: list[TrialRecord]) -> None:
        kept = {each.trial.name for each in with_weights(self._folder, trials)}
        # Of trials that tie, Tune takes the first, and the sweep the one with the lowest number.
        ordered = sorted(trials, key=lambda trial: (trial.repeat, trial.number, trial.search))
        keys = {(trial.name, trial.updated, trial.name in kept): trial for trial in ordered}
        self._states = {
            key: self._states.get(key) or self._state(trial, trial.name in kept)
            for key, trial in keys.items()
        }
        remove_leftovers(self._path)
        snapshot = {"trial_data": list(self._states.values())}
        replace_file(self._path / SNAPSHOT, json.dumps(snapshot).encode())

    def _state(self, record: TrialRecord, has_weights: bool) -> tuple[str, str]:
        trial = LoggedTrial(self._folder, record, self._scratch)
        trial.run_metadata.last_result = {"config": trial.config}
        for result in results_of(self._folder, record):
            trial.update_last_result(result | {"config": trial.config})
        if has_weights:
            # Tune replaces the trial's folder in this path, so it stays right after a move.
            weights = checkpoint_folder(self._folder.checkpoints_folder(record.name), record.step)
            path = Path(trial.local_path, "../..", weights.relative_to(self._folder.path))
            trial.on_checkpoint(_TrainingResult(Checkpoint(str(path)), trial.last_result))
        return trial.get_json_state()


def _write_tables(trial: LoggedTrial, results: list[Row], error: str | None) -> list[Path]:
    """Write a trial's settings, results and error into its scratch folder, and return the files."""
    local = Path(trial.local_path)
    for name in ("result.json", "progress.csv"):  # the loggers would append to them
        (local / name).unlink(missing_ok=True)
    for logger in (JsonLoggerCallback(), CSVLoggerCallback()):
        log_whole(logger, trial, results)
    if error:
        (local / ERROR_FILE).write_text(error, "utf-8")
    (local / "params.pkl").unlink()  # nothing needs this copy of params.json
    return [path for path in local.iterdir() if not path.match(_EVENTS)]
