"""Logging trials to MLflow and to Weights & Biases, offline, through Tune's own callbacks."""

import logging
import secrets
import shutil
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from mugdist.sweep.comparison import Row
from mugdist.sweep.definition import TrackerName
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.logged_trial import LoggedTrial, log_whole, results_of
from mugdist.sweep.views import View, Written

_PROJECT = "mugdist"
# Otherwise W&B records the machine that logs, which is not the one that trained.
_WANDB_SETTINGS = {"x_disable_stats": True, "x_disable_meta": True, "console": "off"}
_log = logging.getLogger(__name__)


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
            for result in results_of(self._folder, record)
        ]
        _LOGGERS[self._name](trial, results, self._path)
        self._written.add([record])


def _log_to_mlflow(trial: LoggedTrial, results: list[Row], store: Path) -> None:
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    logger = MLflowLoggerCallback(store.as_uri(), experiment_name=_PROJECT)
    logger.setup()
    log_whole(logger, trial, results)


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
    log_whole(logger, trial, results)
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
