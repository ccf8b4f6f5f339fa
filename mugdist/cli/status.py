"""The status of a sweep or a training: reading it, watching it, and printing it for people."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mugdist.cli.terminal import say, say_fallback, say_table
from mugdist.cluster.ray.dashboard import describe
from mugdist.config.space import describe_point
from mugdist.disk.lock import Lock
from mugdist.disk.storage import kind_of
from mugdist.errors import MugdistError, duration, first_few
from mugdist.evaluate.catalogue import find_objectives
from mugdist.evaluate.completion import MRR
from mugdist.evaluate.tables import describe_share
from mugdist.parallel.stopping import stalled_ranks
from mugdist.sweep.activity import LIVE, describe_job, examples_per_second, seconds_of_work_left
from mugdist.sweep.folder import SweepFolder, SweepManifest, describe_samples
from mugdist.sweep.results import summarise_with_weights
from mugdist.train.checkpoint_manifest import checkpoint_folder, read_if_whole, saved_steps
from mugdist.train.history import History, ProgressManifest

_SECONDS_BETWEEN_LOOKS = 10  # each look queries Slurm's controller, which all users share
_CLEAR_SCREEN = "\x1b[H\x1b[J"
_LOW_COVERAGE = 0.8
_MOST_NAMES = 4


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
    _show_job(status)
    if "trials" in status:
        for name, ranks in status["stalled"].items():
            _show_stall(name, ranks)
        show_sweep(status)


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
        "validations": [
            {"step": each.step, "mrr": each.mrr, "is_sample": each.is_sample}
            for each in History.of(run).validations
        ],
    }


def _show_run(status: dict[str, Any]) -> None:
    now = f": {ProgressManifest(**status['progress'])}" if status["progress"] else ""
    say(f"The training is {status['state']}{now}.")
    _show_stall("it", status["stalled"])
    if status["step"]:
        total = f" of {status['total_steps']:,}" if status["total_steps"] else ""
        say(f"Its latest checkpoint is at step {status['step']:,}{total}.")
    if validations := status["validations"]:
        both = validations[-1], max(validations, key=lambda each: each["mrr"])
        latest, best = (f"{each['mrr']:.4f} at step {each['step']:,}" for each in both)
        on_sample = ", on a fixed sample," * validations[-1]["is_sample"]
        say(f"Its validation MRR{on_sample} is {latest}; the best was {best}.")
    say_fallback("It", status["fallback"])


def _read_progress(run: Path) -> dict[str, Any] | None:
    try:
        return ProgressManifest.read(run).model_dump(exclude={"mugdist_version", "files"})
    except (MugdistError, FileNotFoundError):  # the training is starting, or saving its model
        return None


def _show_job(status: dict[str, Any]) -> None:
    job = status["job"]
    if job is None or (status["finished"] and job["state"] == "ended"):
        return
    name = f"Slurm job {job['slurm_job']}" if job["slurm_job"] else "The sweep's command"
    say(
        {
            "pending": f"{name} is pending" + (f" ({job['reason']})." if job["reason"] else "."),
            "running": f"{name} is running on {job['host']}.",
            "unknown": f"{name} is not running, and squeue does not say whether it is pending.",
            "ended": f"{name} has ended: {job['reason']}.",
            "dead": f"{name} is dead: it was killed, or this folder is a copy. Submit or run it "
            "again to resume.",
        }.get(job["state"], f"{name} is {job['state']}.")
    )
    if job["seconds_to_limit"] is not None:
        say(f"Time to its limit: {duration(job['seconds_to_limit'])}")
    if work := status.get("seconds_of_work_left"):
        at_once = job["concurrency"]
        pace = (
            f"with {at_once} trials at a time" if at_once and at_once > 1 else "one trial at a time"
        )
        say(f"Training left: about {duration(work / (at_once or 1))}, {pace}")
    if rate := status.get("examples_per_second"):
        say(f"Rate: {rate:,.0f} examples a second, over all running trials")
    if job["log"]:
        say(f"Log: {job['log']}")
    if job["dashboard"]:
        say(describe(job["dashboard"]))
    say()


def show_sweep(status: dict[str, Any]) -> None:
    counts = ", ".join(f"{count} {state}" for state, count in status["counts"].items() if count)
    say(f"{'Finished' if status['finished'] else 'Unfinished'} sweep. Trials: {counts}\n")
    _show_open_trials(status["trials"])
    _show_troubles(status)
    if not (winner := status["winner"]):
        say("No trial has finished.")
        return
    objectives = find_objectives(winner["objectives"])
    _show_standings("Configuration", status["configurations"])
    _show_standings("Baseline", status["baselines"])
    _show_front(status["front"])
    is_scored = winner["validation_accuracy"] is not None or not objectives.has_splits
    score = objectives.describe(winner["score"] if is_scored else None)
    say(
        f"{'Winner' if status['finished'] else 'Leader so far'}: {winner['configuration']}, trial "
        f"{winner['trial']}, with {score} on "
        f"{'validation' if objectives.is_per_split else objectives.title}."
    )
    if winner["samples"]:
        say(describe_samples(winner["samples"]))
    if objectives.is_per_split and (coverage := winner["validation_coverage"]) < _LOW_COVERAGE:
        say(
            f"It knows the words of only {100 * coverage:.0f}% of the items and answers the rest "
            '"no", so its score may reflect its vocabulary.'
        )
    if reruns := winner["reruns"]:
        say(f"Under other seeds: {', '.join(objectives.describe(r['score']) for r in reruns)}.")
    if figure := winner["per_split_test"]:
        say(f"Per-split test accuracy over all configurations: {_percent(figure)}%.")
        if again := [_percent(r["per_split_test"]) for r in reruns if r["per_split_test"]]:
            say(f"Under other seeds: {', '.join(again)}.")
        say(
            "Report per-split figures: each test split is scored under the trial that its own "
            "validation split chose."
            if status["leak_free"]
            else "These test figures are NOT leak-free: Optuna or early stopping steered the "
            "search by all validation splits."
        )


def _show_troubles(status: dict[str, Any]) -> None:
    fallbacks, lacking = status["fallbacks"], status["lacking_weights"]
    for reason in dict.fromkeys(fallbacks.values()):
        names = [name for name in fallbacks if fallbacks[name] == reason]
        say_fallback(f"{len(names)} of the trials ({first_few(names, _MOST_NAMES)})", reason)
    if lacking:
        say(
            f"The weights of {first_few(lacking, _MOST_NAMES)} are gone. Repeat the sweep's "
            "command, which trains them again."
        )
    if fallbacks or lacking:
        say()


def _show_open_trials(trials: dict[str, Any]) -> None:
    rows = []
    for name, trial in trials.items():
        if trial["state"] not in ("finished", "stopped_early"):
            progress = f"step {trial['step']:,} of {trial['total_steps'] or 0:,}"
            news = trial["error"] or (progress if trial["total_steps"] else "starting")
            when = trial["updated"][:19].replace("T", " ")
            point = describe_point(trial["point"])
            rows.append([name, point, trial["state"], when, news.strip().splitlines()[-1]])
    if rows:
        say_table(("Trial", "point", "state", "as of (UTC)", "news"), rows, text_columns=5)


def _show_standings(title: str, standings: dict[str, Any]) -> None:
    """Print the best trial of each entry in `standings`, without columns that no trial has."""
    columns: dict[str, tuple[str, Callable[[Any], str]]] = {
        "valid. MRR": ("validation_mrr", "{:.3f}".format),
        "coverage %": ("validation_coverage", describe_share),
        "validation %": ("validation_accuracy", describe_share),
        "per-split test %": ("per_split_test", _percent),
    }
    rows = {}
    for name, best in standings.items():
        trial = best and f"{best['trial']} {describe_point(best['point'])}"
        figures = ((column, best and best[key], show) for column, (key, show) in columns.items())
        rows[name, trial or "-"] = _score_column(best) | {
            column: show(value) for column, value, show in figures if value is not None
        }
    used = dict.fromkeys(column for row in rows.values() for column in row)
    shown = [c for c in used if c not in columns] + [c for c in columns if c in used]
    if rows:
        cells = ([*names, *(row.get(c, "-") for c in shown)] for names, row in rows.items())
        say_table((title, "best trial", *shown), cells, text_columns=2)


def _score_column(best: dict[str, Any] | None) -> dict[str, str]:
    """Return {heading: cell} for the score that the trial was chosen on.

    Return {} if the table has a column for that score anyway.
    """
    if not best or best["score"] is None:
        return {}
    objectives = find_objectives(best["objectives"])
    if objectives.is_per_split or objectives.parts == (MRR,):
        return {}
    return {
        "geometric mean" if objectives.several else objectives.title: objectives.describe(
            best["score"]
        )
    }


def _show_front(front: list[dict[str, Any]]) -> None:
    if not front:
        return
    by_name = {name: find_objectives([name]) for name in front[0]["scores"]}
    rows = (
        [each["trial"], describe_point(each["point"])]
        + [objectives.describe(each["scores"][name]) for name, objectives in by_name.items()]
        for each in front
    )
    say_table(("On the front", "point", *(g.title for g in by_name.values())), rows, text_columns=2)


def _percent(figure: dict[str, Any]) -> str:
    return describe_share(figure["accuracy"], figure["standard_error"])
