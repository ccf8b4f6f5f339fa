"""Handing a ledger's trials to Ray Tune, which places, runs, retries and logs them."""

import contextlib
import io
import logging
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from mugdist.errors import MugdistError
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.trial import RECORD, TRIAL, Trial, placement
from mugdist.sweep.worker import Job

_RETRIES = 1
_COLOUR_CODE = re.compile(r"\x1b\[\d+m")
_LOGS_FOLDER = "tune"  # for TensorBoard; never read back


def run_trials(ledger: Ledger, job: Job) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the ledger reports failures
    trainable = tune.with_parameters(Trial, job=job)
    tuner = tune.Tuner(
        tune.with_resources(trainable, placement(job.resources)),
        tune_config=tune.TuneConfig(
            search_alg=_LedgerSearcher(ledger, job),
            scheduler=_LedgerScheduler(ledger),
            num_samples=ledger.remaining,
            max_concurrent_trials=job.resources.concurrency,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.config[TRIAL],
        ),
        run_config=tune.RunConfig(
            name=datetime.now(UTC).strftime("%Y-%m-%d-%H%M%S"),
            storage_path=str(job.sweep / _LOGS_FOLDER),
            verbose=0,
            callbacks=[_RecordFailures(ledger)],
            failure_config=tune.FailureConfig(max_failures=_RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    with contextlib.redirect_stdout(io.StringIO()):  # it prints a banner even when silenced
        try:
            tuner.fit()
        except Exception as wrapper:  # Tune wraps what the ledger raises, such as a full disk
            cause = wrapper.__context__
            while cause and not isinstance(cause, OSError | MugdistError):
                cause = cause.__context__
            raise (cause or wrapper) from None


class _LedgerSearcher(Searcher):
    """All searches in one experiment, so that no device waits between them."""

    def __init__(self, ledger: Ledger, job: Job) -> None:
        super().__init__(metric="step", mode="max")  # Tune wants a metric; nothing reads it
        self._ledger = ledger
        self._job = job

    def suggest(self, trial_id: str) -> Any:
        if self._job.stop_file.exists():
            return Searcher.FINISHED
        trial = self._ledger.start_next()
        return {TRIAL: trial.name, **trial.point}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already told the ledger."""

    def save(self, checkpoint_path: str) -> None:
        """The sweep's folder holds all state."""


class _LedgerScheduler(FIFOScheduler):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._ledger = ledger

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._ledger.report(TrialRecord.model_validate_json(result[RECORD]))
        return self.CONTINUE if goes_on else self.STOP


class _RecordFailures(tune.Callback):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        # `trial.get_error` reads a copy of this file that Tune has not made yet.
        traceback = Path(trial.error_file).read_text(errors="replace")
        self._ledger.fail(trial.config[TRIAL], _COLOUR_CODE.sub("", traceback).strip())
