"""Handing a ledger's trials to Ray Tune, which places, runs and retries them."""

import contextlib
import io
import logging
import re
import signal
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from mugdist.errors import MugdistError
from mugdist.parallel.signals import WARNING
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.job import NOTICES, RECORD, TRIAL, Job
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.monitor import SweepMonitor
from mugdist.sweep.stopping import should_stop
from mugdist.sweep.trial import Trial, placement

_RETRIES = 1
_COLOUR_CODE = re.compile(r"\x1b\[\d+m")
_log = logging.getLogger(__name__)


def run_trials(ledger: Ledger, job: Job, monitor: SweepMonitor) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the ledger reports failures
    trainable = tune.with_parameters(Trial, job=job)
    trainable = tune.with_resources(
        trainable, placement(job.resources, job.on_one_node, job.trials_per_gpu)
    )
    trainable.__qualname__ = "TrialRunner"  # the name that the dashboard shows
    tuner = tune.Tuner(
        trainable,
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(monitor),
            scheduler=_ResultRelay(ledger),
            num_samples=ledger.remaining,
            max_concurrent_trials=job.resources.concurrency,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.config[TRIAL],
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(job.scratch / "tune"),  # experiment.py writes the one that lasts
            verbose=0,
            callbacks=[_Events(monitor)],
            failure_config=tune.FailureConfig(max_failures=_RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    with contextlib.redirect_stdout(io.StringIO()):  # it prints a banner even when silenced
        try:
            tuner.fit()
        except Exception as wrapper:  # Tune wraps what the monitor raises, such as a full disk
            cause = wrapper.__context__
            while cause and not isinstance(cause, OSError | MugdistError):
                cause = cause.__context__
            raise (cause or wrapper) from None
    if ledger.remaining:  # Slurm's warning may have reached Tune in the moment before `setup`
        monitor.ask_to_stop()


class _Hook:
    """The base of the objects that Tune calls back.

    Tune pickles them into snapshots. Nothing reads those, since the sweep's folder holds all state,
    so they are pickled empty.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Searcher(_Hook, Searcher):
    """The source of trials for all searches, in one experiment so that no device waits between."""

    def __init__(self, monitor: SweepMonitor) -> None:
        super().__init__(metric="objective", mode="max")
        self._monitor = monitor

    def suggest(self, trial_id: str) -> Any:
        trial = self._monitor.start_next()
        return {TRIAL: trial.name, **trial.point} if trial else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing, since the scheduler has already told the ledger."""

    def save(self, checkpoint_path: str) -> None:
        """Do nothing, since the sweep's folder holds all state."""


class _ResultRelay(_Hook, FIFOScheduler):
    """Hands each result to the ledger, once the sweep's own scheduler has judged it."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        ledger, record = self._ledger, result[RECORD]
        assert isinstance(record, TrialRecord)
        for level, message in result[NOTICES]:
            _log.log(level, "%s: %s", record.name, message)
        is_judged = ledger.may_stop_early(record)
        if is_judged and should_stop(ledger.folder, record, ledger.others(record.place)):
            record = record.changed(state="stopped_early")
        ledger.report(record)
        return self.CONTINUE if record.state == "running" else self.STOP


class _Events(_Hook, tune.Callback):
    def __init__(self, monitor: SweepMonitor) -> None:
        self._monitor = monitor
        self._on_warning = signal.getsignal(WARNING)

    def setup(self, *specification: Any, **info: Any) -> None:
        """Take Slurm's warning back from Tune, which would return before the trials have saved."""
        signal.signal(WARNING, self._on_warning)

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self._monitor.poll(any(trial.status == trial.RUNNING for trial in trials))

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._monitor.retry(trial.config[TRIAL], _last_error(trial))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._monitor.fail(trial.config[TRIAL], _last_error(trial))


def _last_error(trial: Any) -> str:
    # `trial.get_error` reads a copy of this file that Tune has not made yet.
    failures = Path(trial.error_file).read_text(errors="replace")
    return _COLOUR_CODE.sub("", re.split(r"(?m)^Failure # .*$", failures)[-1]).strip()
