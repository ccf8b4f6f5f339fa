"""The `status` command, which reports once or keeps watching until no job is left."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mugdist.cli.sweep_views import show_job, show_status
from mugdist.cli.terminal import say, say_fallback
from mugdist.errors import MugdistError
from mugdist.lock import Lock
from mugdist.parallel.signals import stalled_ranks
from mugdist.storage import kind_of
from mugdist.sweep.activity import LIVE, describe_job, examples_per_second, seconds_of_work_left
from mugdist.sweep.folder import SweepFolder, SweepManifest
from mugdist.sweep.results import summarise_with_weights
from mugdist.train.checkpoint_manifest import checkpoint_folder, read_if_whole, saved_steps
from mugdist.train.history import History, Progress

_SECONDS_BETWEEN_LOOKS = 10  # each look queries Slurm's controller, which all users share
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def read_status(sweep: Path) -> dict[str, Any]:
    """Return the status of a sweep or a training, as `status --json` prints it.

    If a job has yet to create the sweep, the result has only the keys `finished` and `job`.
    """
    if kind_of(sweep) == "run":
        return _read_run(sweep)
    # The job is read first, so that a job that has ended is never shown with outdated trials.
    job = describe_job(sweep)
    if job and not SweepManifest.path(sweep).exists():
        return {"finished": False, "job": job}
    if not sweep.exists() and (logs := list(Path().glob("slurm-*.out"))):
        newest = max(logs, key=lambda log: log.stat().st_mtime)
        raise MugdistError(f"{sweep}: no such sweep; if its job has ended, read why in {newest}")
    folder = SweepFolder(sweep)
    trials = folder.read_trials()
    status = summarise_with_weights(folder, trials)
    is_running = job is not None and job["state"] == "running"
    running = [trial.name for trial in trials if is_running and trial.state == "running"]
    stalled = {
        name: ranks for name in running if (ranks := stalled_ranks(folder.trial_folder(name)))
    }
    moving = [trial for trial in trials if trial.name in running and trial.name not in stalled]
    return status | {
        "job": job,
        "stalled": stalled,
        "seconds_of_work_left": None if stalled else seconds_of_work_left(folder, trials),
        "examples_per_second": examples_per_second(moving),
    }


def show(status: dict[str, Any]) -> None:
    if "job" not in status:
        _show_run(status)
        return
    show_job(status)
    if "trials" in status:
        for name, ranks in status["stalled"].items():
            _show_stall(name, ranks)
        show_status(status)


def _show_stall(subject: str, ranks: list[int]) -> None:
    for rank in ranks:
        say(
            f"Rank {rank} has stalled, so {subject} does not advance. One SIGTERM ends the "
            "command, and repeating that resumes from the latest checkpoint."
        )


def watch(sweep: Path) -> None:
    for status, is_live in follow(sweep, _SECONDS_BETWEEN_LOOKS):
        if sys.stdout.isatty():
            print(_CLEAR_SCREEN, end="")
        say(f"{sweep}, at {time.strftime('%H:%M:%S')}\n")
        show(status)
        if is_live:
            say()


def follow(sweep: Path, seconds: float) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield the status, and whether a job may still change it, until none may.

    Then raise if the work is unfinished.
    """
    while True:
        status = read_status(sweep)
        state = (status.get("job") or status).get("state")
        is_live = state in LIVE and not (state == "unknown" and status["finished"])
        yield status, is_live
        if state == "pending" and status["job"]["reason"] == "DependencyNeverSatisfied":
            raise MugdistError(
                f"the job that {status['job']['slurm_job']} waits for has failed; read that "
                "one's log, and scancel this one"
            )
        if not is_live:
            break
        time.sleep(seconds)
    if not status["finished"]:
        raise MugdistError(f"{sweep} is unfinished, and no job is working on it")


def _read_run(run: Path) -> dict[str, Any]:
    # This comes first, so that a run that ends meanwhile is not called paused.
    is_running = Lock(run).is_held()
    checkpoints, is_finished = run / "checkpoints", (run / "model/model.json").exists()
    folders = (checkpoint_folder(checkpoints, step) for step in saved_steps(checkpoints)[::-1])
    saved = next(filter(None, map(read_if_whole, folders)), None)
    state = "finished" if is_finished else "running" if is_running else "paused"
    stalled = stalled_ranks(run) if state == "running" else []
    return {
        "finished": is_finished,
        "state": state,
        "stalled": stalled,
        "step": saved and saved.step,
        "total_steps": saved and saved.total_steps,
        "fallback": saved and saved.fallback,
        "progress": _read_progress(run) if state == "running" and not stalled else None,
        "validations": [{"step": v.step, "mrr": v.mrr} for v in History.of(run).validations],
    }


def _show_run(status: dict[str, Any]) -> None:
    now = f": {Progress(**status['progress'])}" if status["progress"] else ""
    say(f"The training is {status['state']}{now}.")
    _show_stall("it", status["stalled"])
    if status["step"]:
        total = f" of {status['total_steps']:,}" if status["total_steps"] else ""
        say(f"Its latest checkpoint is at step {status['step']:,}{total}.")
    if validations := status["validations"]:
        both = validations[-1], max(validations, key=lambda each: each["mrr"])
        latest, best = (f"{each['mrr']:.4f} at step {each['step']:,}" for each in both)
        say(f"Its validation MRR is {latest}; the best was {best}.")
    say_fallback("It", status["fallback"])


def _read_progress(run: Path) -> dict[str, Any] | None:
    try:
        return Progress.read(run).model_dump(exclude={"mugdist_version", "files"})
    except (MugdistError, FileNotFoundError):  # the training is starting, or saving its model
        return None
