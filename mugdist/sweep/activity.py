"""Whether anything is working on a sweep, as seen from any machine that has its folder."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from mugdist.cluster.ray.dashboard import Dashboard
from mugdist.cluster.slurm import QueuedJob, own_jobs, submit_line
from mugdist.disk.lock import Lock
from mugdist.disk.storage import Manifest
from mugdist.errors import DamagedError
from mugdist.sweep.folder import SETTLED, SweepFolder, TrialRecord
from mugdist.sweep.results import plan

DEFAULT_OUT = Path("runs/sweep")

# The states of a job that may still produce results.
LIVE = ("pending", "starting", "running", "suspended", "ending", "unknown")

_SCRIPT = "slurm/sweep.sh"
_STEPS_OF_WARMING_UP = 40  # the time of a first report is mostly compilation
_SLURM_STATES = {
    "RUNNING": "running",
    "CONFIGURING": "starting",
    "COMPLETING": "ending",
    "SUSPENDED": "suspended",
    "STOPPED": "suspended",
}


class JobRecord(Manifest):
    """The latest command that ran a sweep's trials."""

    KIND = "job"
    FORMAT_VERSION = 1

    folder: str  # tells a copy of the sweep from the original
    host: str
    slurm_job: str | None = None
    log: str | None = None
    started: datetime
    time_limit: datetime | None = None
    concurrency: int
    dashboard: Dashboard | None = None
    outcome: str | None = None  # None while it runs, and also if it was killed


def describe_job(sweep: Path) -> dict[str, Any] | None:
    """Return the `job` entry of `status --json`, which docs/sweeps.md describes."""
    record = _read_record(sweep)
    is_original = record is not None and record.folder == str(sweep.resolve())
    known = record.slurm_job if record and is_original else None
    queue = own_jobs()
    queued = [job for job in queue or [] if job.job == known or _writes_to(job, sweep)]
    # Prefer the job at work to a second job on this folder, which is about to be refused.
    current = min(queued, key=lambda job: (job.state == "PENDING", job.job != known), default=None)
    is_locked = Lock(sweep).is_held()
    if is_locked and record and record.slurm_job and current is None:
        # The job is not in the queue: it has just died, or is another user's or another cluster's.
        is_locked = Lock(sweep).is_beating()
    if current and (state := _state_in_queue(current, record, is_locked)) != "running":
        reason = current.reason if state == "pending" and current.reason != "None" else None
        return _job(state, slurm_job=current.job, reason=reason)
    if record is None:
        return None
    facts = {"slurm_job": record.slurm_job, "host": record.host, "log": record.log}
    if known and queue is None and not is_locked:
        return _job("unknown", **facts)  # it may be waiting in the queue
    if record.outcome:
        return _job("starting") if is_locked else _job("ended", reason=record.outcome, **facts)
    if not is_locked:
        return _job("dead", **facts)
    limit, dashboard = record.time_limit, record.dashboard
    return _job(
        "running",
        seconds_to_limit=limit and max(0, round(limit.timestamp() - time.time())),
        concurrency=record.concurrency,
        dashboard=dashboard and dashboard.model_dump(include={"url", "tunnel", "token_file"}),
        **facts,
    )


def examples_per_second(trials: Sequence[TrialRecord]) -> float | None:
    """Return the sum of the running trials' rates, or None if none has been timed."""
    running = (trial for trial in trials if trial.state == "running")
    return sum(t.examples_per_second or 0 for t in running if t.step > _STEPS_OF_WARMING_UP) or None


def seconds_of_work_left(folder: SweepFolder, trials: Sequence[TrialRecord]) -> float | None:
    """Estimate the seconds that the remaining trials would take, one trial at a time.

    The estimate uses each search's pace so far. Return None if no trial has been timed yet.
    """
    planned = set(plan(folder, trials))
    wanted = Counter(place.search for place in planned)
    seconds: dict[str, float] = defaultdict(float)
    timed: dict[str, float] = defaultdict(float)  # this and the next count trials, in fractions
    done: dict[str, float] = defaultdict(float)
    for trial in trials:
        is_settled = trial.state in SETTLED
        if trial.progress and (is_settled or trial.step > _STEPS_OF_WARMING_UP):
            seconds[trial.search] += trial.training_seconds
            timed[trial.search] += trial.progress
        if trial.place in planned:
            done[trial.search] += 1 if is_settled else trial.progress
    if not timed:
        return None
    overall = sum(seconds.values()) / sum(timed.values())
    paces = {search: seconds[search] / share for search, share in timed.items()}
    return sum((count - done[name]) * paces.get(name, overall) for name, count in wanted.items())


def _state_in_queue(job: QueuedJob, record: JobRecord | None, is_locked: bool) -> str:
    if (state := _SLURM_STATES.get(job.state, "pending")) != "running":
        return state
    if record is None or record.started.timestamp() < (job.started or 0):
        return "starting"  # the record is from an earlier run
    return "running" if is_locked and record.outcome is None else "ending"


def _job(state: str, **facts: object) -> dict[str, Any]:
    keys = ("slurm_job", "host", "log", "reason", "seconds_to_limit", "concurrency", "dashboard")
    return {"state": state} | dict.fromkeys(keys) | facts


def _read_record(sweep: Path) -> JobRecord | None:
    try:
        return JobRecord.read(sweep) if JobRecord.path(sweep).exists() else None
    except DamagedError:
        return None  # nothing depends on it, and the next job replaces it


def _writes_to(job: QueuedJob, sweep: Path) -> bool:
    """Tell whether a queued job's command line runs this sweep.

    This finds a job that has not written its record yet.
    """
    _, is_sweep, arguments = job.command.partition(_SCRIPT)
    if not is_sweep:
        return False
    arguments = arguments or submit_line(job.job).partition(_SCRIPT)[2]
    match = re.search(r" --out[ =](.*?)(?= --\w| [\w.]+=| \S+\.ya?ml\b|$)", arguments)
    return Path(job.folder, match[1] if match else DEFAULT_OUT).resolve() == sweep.resolve()
