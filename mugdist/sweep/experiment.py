"""The trials' records as Tune's own loggers write them: `SWEEP/tune`, MLflow, and W&B offline.

The Tuner's own folder would know only the trials of one command, and list a resumed trial twice.
Nothing is ever read back from these, apart from the plain list of what they hold. Tune has no
public way to write an experiment, so two of its private classes are used.
"""

import json
import logging
import secrets
import shutil
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ray.train._internal.session import _TrainingResult
from ray.train._internal.storage import StorageContext
from ray.tune import Checkpoint
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback, LoggerCallback, TBXLoggerCallback

from mugdist.disk.storage import remove_folder, remove_leftovers, replace_file
from mugdist.sweep.comparison import Row, all_settings, curve_of, varied_settings
from mugdist.sweep.definition import TrackerName
from mugdist.sweep.folder import SETTLED, SweepFolder, TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.results import with_weights
from mugdist.sweep.views import EXPERIMENT, SNAPSHOT, View, Written, WrittenToTune
from mugdist.train.checkpoint_manifest import checkpoint_folder

_EVENTS = "events.out.tfevents.*"
_ERROR_FILE = "error.txt"
_STATUS = {
    "running": TuneTrial.RUNNING,
    "paused": TuneTrial.PAUSED,
    "finished": TuneTrial.TERMINATED,
    "stopped_early": TuneTrial.TERMINATED,
    "diverged": TuneTrial.ERROR,
    "failed": TuneTrial.ERROR,
}
_PROJECT = "mugdist"
# Otherwise W&B records the machine that logs, which is not the one that trained.
_WANDB_SETTINGS = {"x_disable_stats": True, "x_disable_meta": True, "console": "off"}
_log = logging.getLogger(__name__)


class LoggedTrial(TuneTrial):
    """A trial's record in the form that Tune's loggers and `ExperimentAnalysis` expect.

    Loggers write into the folder `scratch/NAME`, where a full quota cannot interrupt them.
    """

    def __init__(self, folder: SweepFolder, record: TrialRecord, scratch: Path) -> None:
        super().__init__(
            "mugdist",
            stub=True,
            trial_id=record.name,
            config=all_settings(folder, record),
            evaluated_params=varied_settings(folder, record),
            # When Tune opens an experiment, it replaces this path with the one that it was given.
            storage=StorageContext(scratch.parent, scratch.name, trial_dir_name=record.name),
        )
        self.custom_trial_name = record.name
        self.relative_logdir = record.name  # type: ignore[assignment]
        self.create_placement_group_factory()
        self.set_status(_STATUS[record.state])
        self.run_metadata.error_filename = _ERROR_FILE if record.error else None  # type: ignore[assignment]

    @property
    def local_experiment_path(self) -> str:
        return self.remote_experiment_path

    @property
    def local_path(self) -> str:
        return str(self.path)


def _results_of(folder: SweepFolder, record: TrialRecord) -> list[Row]:
    """Return the trial's curve as the results that Tune would have recorded.

    Tune's table leaves out a trial with no result, so one that has no curve gets an empty result.
    """
    rows = curve_of(folder, record) or [{"step": record.step, "score": None, "objective": None}]
    ongoing = {"state": "running", "done": False, "time_total_s": None}
    results = [
        {"timesteps_total": row.pop("step"), "training_iteration": number}
        | row
        | {"trial_id": record.name}
        | ongoing
        for number, row in enumerate(rows, 1)
    ]
    results[-1].update(
        state=record.state, done=record.state in SETTLED, time_total_s=record.training_seconds
    )
    return results


def _log_whole(logger: LoggerCallback, trial: LoggedTrial, results: list[Row]) -> None:
    logger.log_trial_start(trial)
    for result in results:
        logger.log_trial_result(result["training_iteration"], trial, result)
    logger.log_trial_end(trial, failed=trial.status == TuneTrial.ERROR)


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
        results = _results_of(self._folder, record)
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
        for result in _results_of(self._folder, record):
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
        _log_whole(logger, trial, results)
    if error:
        (local / _ERROR_FILE).write_text(error, "utf-8")
    (local / "params.pkl").unlink()  # nothing needs this copy of params.json
    return [path for path in local.iterdir() if not path.match(_EVENTS)]


class Tracker(View):
    """Logs each trial once it has settled. That takes seconds, so a thread does it."""

    def __init__(self, ledger: Ledger, name: TrackerName, scratch: Path) -> None:
        super().__init__(ledger)
        self._name, self._scratch = name, scratch / name
        self._path = ledger.folder.path.resolve() / name
        self._written = Written(ledger.folder.path, name)
        self._thread = ThreadPoolExecutor(1)
        self._calls: dict[str, Future[None]] = {}

    def refresh(self) -> None:
        for record in self._written.lacking(self._ledger.trials):
            if record.name not in self._calls:
                self._calls[record.name] = self._thread.submit(self._log_trial, record)

    def close(self) -> None:
        """Finish logging. If the sweep was stopped, its time is short, and a resume catches up."""
        self.refresh()
        self._thread.shutdown(cancel_futures=not self._ledger.is_complete)
        errors = (call.exception() for call in self._calls.values() if not call.cancelled())
        if error := next(filter(None, errors), None):
            _log.warning("%s lacks trials (%s); the same command adds them", self._path, error)

    def _log_trial(self, record: TrialRecord) -> None:
        self._path.mkdir(exist_ok=True)
        trial = LoggedTrial(self._folder, record, self._scratch)
        trial.init_local_path()
        results = [
            {key: x for key, x in result.items() if x is not None and key not in ("done", "state")}
            for result in _results_of(self._folder, record)
        ]
        _LOGGERS[self._name](trial, results, self._path)
        self._written.add([record])


def _log_to_mlflow(trial: LoggedTrial, results: list[Row], store: Path) -> None:
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    logger = MLflowLoggerCallback(store.as_uri(), experiment_name=_PROJECT)
    logger.setup()
    _log_whole(logger, trial, results)


def _log_to_wandb(trial: LoggedTrial, results: list[Row], store: Path) -> None:
    from ray.air.integrations.wandb import WandbLoggerCallback

    logger = WandbLoggerCallback(
        project=_PROJECT,
        group=store.parent.name,
        id=secrets.token_hex(8),  # the trial's name would clash with another sweep's
        dir=trial.local_path,
        settings=_WANDB_SETTINGS,
    )
    logger.setup()
    _log_whole(logger, trial, results)
    logger.on_experiment_end([trial])
    runs = list(Path(trial.local_path).glob("wandb/offline-run-*/*.wandb"))
    if not runs:
        raise OSError(f"wandb wrote no run for {trial}")
    without_logs = shutil.ignore_patterns("logs", "tmp")  # they hold links into the scratch folder
    shutil.copytree(runs[0].parent, store / runs[0].parent.name, ignore=without_logs)


_LOGGERS: dict[TrackerName, Callable[[LoggedTrial, list[Row], Path], None]] = {
    "mlflow": _log_to_mlflow,
    "wandb": _log_to_wandb,
}
