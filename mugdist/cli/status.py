"""The `status` command, which reports once or keeps watching until no job is left."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mugdist.cli.run_status import read_run_status, show_run
from mugdist.cli.sweep_views import show_job, show_status
from mugdist.cli.terminal import say
from mugdist.errors import MugdistError
from mugdist.storage import kind_of
from mugdist.sweep.activity import LIVE, describe_job, examples_per_second, seconds_of_work_left
from mugdist.sweep.folder import SweepFolder, SweepManifest
from mugdist.sweep.results import summarise_with_weights

_SECONDS_BETWEEN_LOOKS = 10  # each look queries Slurm's controller, which all users share
_CLEAR_SCREEN = "\x1b[H\x1b[J"


def read_status(sweep: Path) -> dict[str, Any]:
    """Return the status of a sweep or a training, as `status --json` prints it.

    If a job has yet to create the sweep, the result has only the keys `finished` and `job`.
    """
    if kind_of(sweep) == "run":
        return read_run_status(sweep)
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
    return status | {
        "job": job,
        "seconds_of_work_left": seconds_of_work_left(folder, trials),
        "examples_per_second": examples_per_second(trials) if is_running else None,
    }


def show(status: dict[str, Any]) -> None:
    if "job" not in status:
        show_run(status)
        return
    show_job(status)
    if "trials" in status:
        show_status(status)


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
