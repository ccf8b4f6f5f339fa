"""Printing a sweep's job, trials and best results for people to read."""

from collections.abc import Callable
from typing import Any

from mugdist.cli.terminal import say, say_fallback, say_table
from mugdist.config.space import describe_point
from mugdist.errors import duration, first_few
from mugdist.evaluate.catalogue import find_goal
from mugdist.evaluate.completion import MRR
from mugdist.evaluate.tables import describe_share

_LOW_COVERAGE = 0.8
_MOST_NAMES = 4


def show_job(status: dict[str, Any]) -> None:
    from mugdist.cluster.ray.dashboard import describe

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


def show_status(status: dict[str, Any]) -> None:
    counts = ", ".join(f"{count} {state}" for state, count in status["counts"].items() if count)
    say(f"{'Finished' if status['finished'] else 'Unfinished'} sweep. Trials: {counts}\n")
    _show_open_trials(status["trials"])
    _show_troubles(status)
    if not (winner := status["winner"]):
        say("No trial has finished.")
        return
    goal = find_goal(winner["objectives"])
    _show_standings("Configuration", status["configurations"])
    _show_standings("Baseline", status["baselines"])
    _show_front(status["front"])
    is_scored = winner["validation_accuracy"] is not None or not goal.has_splits
    score = goal.describe(winner["score"]) if is_scored else "no figure"
    say(
        f"{'Winner' if status['finished'] else 'Leader so far'}: {winner['configuration']}, trial "
        f"{winner['trial']}, with {score} on "
        f"{'validation' if goal.is_per_split else goal.title}."
    )
    if goal.is_per_split and (coverage := winner["validation_coverage"]) < _LOW_COVERAGE:
        say(
            f"It knows the words of only {100 * coverage:.0f}% of the items and answers the rest "
            '"no", so its score may reflect its vocabulary.'
        )
    if reruns := winner["reruns"]:
        say(f"Under other seeds: {', '.join(goal.describe(r['score']) for r in reruns)}.")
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
    goal = find_goal(best["objectives"])
    if goal.is_per_split or goal.parts == (MRR,):
        return {}
    return {"geometric mean" if goal.several else goal.title: goal.describe(best["score"])}


def _show_front(front: list[dict[str, Any]]) -> None:
    if not front:
        return
    goals = {name: find_goal([name]) for name in front[0]["scores"]}
    rows = (
        [each["trial"], describe_point(each["point"])]
        + [goal.describe(each["scores"][name]) for name, goal in goals.items()]
        for each in front
    )
    say_table(("On the front", "point", *(g.title for g in goals.values())), rows, text_columns=2)


def _percent(figure: dict[str, Any]) -> str:
    return describe_share(figure["accuracy"], figure["standard_error"])
