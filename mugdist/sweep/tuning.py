"""Handing a ledger's trials to Ray Tune, which places, runs and retries them.

Tune calls three objects back: `_Searcher` for the next trial, `_ResultRelay` with each result, and
`_Monitor` about crashes and after each of its own steps.
"""

import contextlib
import io
import logging
import math
import re
import signal
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, MedianStoppingRule, TrialScheduler
from ray.tune.search import Searcher

from mugdist.cluster.machine import OUT_OF_MEMORY_REMEDY, Machine
from mugdist.cluster.ray.driver import Cluster, describe
from mugdist.config.settings import Composition
from mugdist.data.dataset import Dataset
from mugdist.errors import DiskFullError, MugdistError, StoppedError
from mugdist.parallel.stopping import WARNING, RankWatch, remove_heartbeats
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.folder import SweepFolder, TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.resources import rank_capacity
from mugdist.sweep.trial import NOTICES, RECORD, TRIAL, Job, Trial, placement
from mugdist.sweep.views import View

_RETRIES = 1
_PEERS_FOR_A_MEDIAN = 3
_SECONDS_BETWEEN_ROLL_CALLS = 2
_SECONDS_FOR_A_CAUSE_TO_ARRIVE = 0.5
_COLOUR_CODE = re.compile(r"\x1b\[\d+m")
# A killed rank shows up as Ray's error for a dead actor, or as another rank's broken connection.
_SIGNS_OF_A_KILL = re.compile(r"The actor (died|\w+ is unavailable)|(closed|reset) by peer")
_log = logging.getLogger(__name__)


def run_trials(ledger: Ledger, job: Job, cluster: Cluster, views: Sequence[View]) -> None:
    """Run the searches, and then the reruns of what they chose."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the ledger reports failures
    monitor = _Monitor(ledger, job, cluster, views)
    while ledger.remaining:
        _fit(ledger, job, monitor)
        if ledger.remaining:  # Slurm's warning may have reached Tune in the moment before `setup`
            cluster.ask_to_stop()
        ledger.extend_plan()
        monitor.poll(running=[])


def _fit(ledger: Ledger, job: Job, monitor: "_Monitor") -> None:
    trainable = tune.with_parameters(Trial, job=job)
    trainable = tune.with_resources(
        trainable, placement(job.resources, job.on_one_node, job.trials_per_gpu)
    )
    trainable.__qualname__ = "Trial"  # the name that the dashboard shows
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
            callbacks=[monitor],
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


class _Hook:
    """The base of the objects that Tune calls back.

    Tune pickles them into snapshots. Nothing reads those, since the sweep's folder holds all state,
    so they are pickled empty.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Searcher(_Hook, Searcher):
    """The source of trials for all searches, in one experiment so that no device waits between."""

    def __init__(self, monitor: "_Monitor") -> None:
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


class _Monitor(_Hook, tune.Callback):
    """The driver's response to crashes, signals, stalled ranks and lost nodes."""

    def __init__(self, ledger: Ledger, job: Job, cluster: Cluster, views: Sequence[View]) -> None:
        self._ledger, self._job, self._cluster, self._views = ledger, job, cluster, views
        self._on_warning = signal.getsignal(WARNING)
        self._ranks = RankWatch()
        self._halt: MugdistError | None = None
        self._lost: set[Machine] = set()
        self._next_roll_call = 0.0
        self._kills_at_start: dict[str, int] = {}

    def setup(self, *specification: Any, **info: Any) -> None:
        """Take Slurm's warning back from Tune, which would return before the trials have saved."""
        signal.signal(WARNING, self._on_warning)

    def start_next(self) -> TrialRecord | None:
        if self._is_stopping:
            return None
        trial = self._ledger.start_next()
        self._kills_at_start[trial.name] = self._cluster.killed_for_memory
        return trial

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        name = trial.config[TRIAL]
        remove_heartbeats(self._ledger.folder.trial_folder(name))
        if not self._halts_for_the_dataset():
            cause = self._explain(name, _last_error(trial)).splitlines()[-1]
            _log.warning("%s crashed, and goes on from its checkpoint: %s", name, cause)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        name = trial.config[TRIAL]
        if self._halts_for_the_dataset():
            self._ledger.report(self._ledger.trial(name).changed(state="paused"))
        else:
            self._ledger.fail(name, self._explain(name, _last_error(trial)))

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self.poll([trial.config[TRIAL] for trial in trials if trial.status == trial.RUNNING])

    def poll(self, running: Sequence[str]) -> None:
        """Refresh the views, check on ranks and nodes, and raise if the sweep must end now.

        Otherwise Tune would wait for ever to place its trials, or for one that has stalled.
        """
        if self._ledger.pauses and not self._cluster.is_stopping:
            self._cluster.ask_to_stop()  # the request may have reached only one node
        is_stopping = self._is_stopping and not self._ledger.is_complete
        is_futile = self._ranks.look(map(self._ledger.folder.trial_folder, running), is_stopping)
        if is_futile or (is_stopping and not running):
            # Only a full disk pauses a trial with an error.
            full = (DiskFullError(trial.error) for trial in self._ledger.pauses if trial.error)
            saved = StoppedError("stopped, with running trials saved; the same command resumes")
            raise self._halt or next(full, None) or (is_futile and self._ranks.verdict) or saved
        for view in self._views:
            view.refresh_if_due()
        if time.monotonic() >= self._next_roll_call:
            self._check_lost_nodes(self._cluster)
            self._next_roll_call = time.monotonic() + _SECONDS_BETWEEN_ROLL_CALLS

    @property
    def _is_stopping(self) -> bool:
        return self._cluster.is_stopping or self._job.wants_stop() or bool(self._ledger.pauses)

    def _halts_for_the_dataset(self) -> bool:
        """Tell whether the dataset has been replaced, and if so ask the sweep to stop.

        This is called after a crash. With another dataset, no trial is at fault and none can
        continue.
        """
        dataset = Dataset(self._job.dataset, self._ledger.folder.manifest.dataset)
        if replacement := dataset.replacement():
            self._halt = self._halt or replacement
            self._cluster.ask_to_stop()
        return replacement is not None

    def _check_lost_nodes(self, cluster: Cluster) -> None:
        lost = {m: cause for m, cause in cluster.lost().items() if m not in self._lost}
        if not lost:
            return
        self._lost |= lost.keys()
        cluster.has_failures = True
        resources = self._job.resources
        capacity = [
            rank_capacity(m, resources.threads, self._job.trials_per_gpu)
            for m in cluster.machines
            if m not in self._lost
        ]
        room = max(capacity, default=0) if self._job.on_one_node else sum(capacity)
        if cluster.machines[0] in self._lost or room < resources.ranks:
            raise cluster.loss_of(lost)
        _log.warning("lost %s; the sweep goes on with the other nodes", describe(lost))

    def _explain(self, name: str, error: str) -> str:
        """Return `error` with its cause as the last line."""
        self._cluster.has_failures = True
        if not _SIGNS_OF_A_KILL.search(error):
            return error
        time.sleep(_SECONDS_FOR_A_CAUSE_TO_ARRIVE)
        if self._cluster.killed_for_memory > self._kills_at_start[name]:
            return f"{error}\na rank ran out of memory; {OUT_OF_MEMORY_REMEDY}"
        return f"{error}\na rank's process was killed, or its node was lost"


def _last_error(trial: Any) -> str:
    # `trial.get_error` reads a copy of this file that Tune has not made yet.
    failures = Path(trial.error_file).read_text(errors="replace")
    return _COLOUR_CODE.sub("", re.split(r"(?m)^Failure # .*$", failures)[-1]).strip()


class _TrialStub(NamedTuple):
    """All that these schedulers read of a trial."""

    trial_id: str


def should_stop(folder: SweepFolder, trial: TrialRecord, others: Sequence[TrialRecord]) -> bool:
    """Tell whether the scheduler stops the trial at its latest milestone, under every composition.

    `others` are the other trials of its search. One of Tune's schedulers is made anew for each
    decision and shown their records. So a resumed sweep needs no other state, and a trial that one
    composition would stop can go on under another.
    """
    compositions = folder.objectives_of(trial).scores(trial.evaluations[-1].scores)
    return bool(compositions) and all(_stops(folder, trial, others, name) for name in compositions)


def _stops(
    folder: SweepFolder, trial: TrialRecord, others: Sequence[TrialRecord], composition: Composition
) -> bool:
    objectives = folder.objectives_of(trial)

    def results(of: TrialRecord) -> Iterator[tuple[Any, dict[str, float]]]:
        for each in of.evaluations:
            if (score := objectives.score(each.scores, composition)) is not None:
                yield _TrialStub(of.name), {"milestone": each.milestone, "objective": score}

    scheduler = _scheduler(folder.definition)
    controller: Any = None  # these schedulers would use it only to pause a trial
    history = [pair for each in (*others, trial) for pair in results(each)]
    judged, latest = history.pop()
    for earlier, result in history:  # these two calls record a result, and decide nothing
        scheduler.on_trial_add(controller, earlier)
        scheduler.on_trial_complete(controller, earlier, result)
    scheduler.on_trial_add(controller, judged)
    return scheduler.on_trial_result(controller, judged, latest) == TrialScheduler.STOP


def _scheduler(definition: SweepDefinition) -> TrialScheduler:
    options: dict[str, Any] = {
        "time_attr": "milestone",
        "metric": "objective",
        "mode": "max",
        "grace_period": definition.grace_milestones,
    }
    if definition.scheduler == "asha":
        return ASHAScheduler(
            max_t=definition.milestones,
            reduction_factor=definition.reduction_factor,
            stop_last_trials=False,
            **options,
        )
    options["min_time_slice"] = math.inf  # a trial with too few peers goes on, and is not paused
    return MedianStoppingRule(min_samples_required=_PEERS_FOR_A_MEDIAN, **options)
