"""The commands that run a sweep, watch it and pull its results."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mugdist.cli import options
from mugdist.cli.terminal import say, say_json, say_table
from mugdist.commands import local
from mugdist.errors import MugdistError
from mugdist.tabular import csv_of_records

if TYPE_CHECKING:
    from mugdist.sweep.estimate import Estimate

_SECONDS_BETWEEN_REPORTS = 30

_Sweep = Annotated[Path, Argument(metavar="SWEEP", help="A sweep's folder.")]


def sweep(
    file: Annotated[Path, Argument(metavar="FILE", help="The sweep's definition, in YAML.")],
    dataset: Annotated[Path, Option(metavar="DIR", help="From `mugdist prepare`.")],
    benchmarks: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Holds plane/ and the similarity sets.",
            default_factory=lambda: None,
            show_default=False,
        ),
    ],
    out: options.SweepOut,
    overrides: options.Overrides = None,
    dashboard: options.Dashboard = "off",
    dry_run: options.DryRun = False,
    address: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Or auto. Use a Ray that runs already, and leave it on."),
    ] = None,
) -> None:
    """Search settings on validation data. The same command resumes it."""
    if dry_run:
        from mugdist.sweep.estimate import estimate

        definition = local.load_definition(file, overrides or [], benchmarks is not None)
        _show_estimate(estimate(definition, dataset, benchmarks, out))
        return
    paths = file, dataset, benchmarks, out
    conclude(local.sweep(*paths, overrides or [], dashboard=dashboard, address=address))


def conclude(status: dict[str, Any]) -> None:
    """Print a sweep's results, and then raise if it is unfinished or has no winner."""
    from mugdist.cli.status import show_sweep

    show_sweep(status)
    local.require_winner(status)


def status(
    folder: Annotated[Path, Argument(metavar="SWEEP", help="A sweep's folder, or a training's.")],
    as_json: options.Json = False,
    watch: Annotated[bool, Option("--watch", help="Go on until no job is left.")] = False,
    as_csv: Annotated[
        bool, Option("--csv", help="Print a row for each trial, with its settings and figures.")
    ] = False,
) -> None:
    """Show the progress of a sweep or a training, and a sweep's job and leaders."""
    from mugdist.cli import status
    from mugdist.sweep.comparison import trial_rows
    from mugdist.sweep.folder import SweepFolder

    if watch + as_json + as_csv > 1:
        raise MugdistError("give only one of --watch, --json and --csv")
    if watch:
        status.watch(folder)
    elif as_csv:
        print(csv_of_records(trial_rows(SweepFolder(folder))), end="")
    else:
        (say_json if as_json else status.show)(status.read_status(folder))


def best(
    folder: _Sweep,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to create.")],
    configuration: Annotated[
        str | None, Option(metavar="NAME", help="Like AttE-altern-Rh; by default the winner.")
    ] = None,
    every: Annotated[
        bool, Option("--all", help="Every configuration's, each in a folder under --out.")
    ] = False,
    checkpoint: Annotated[
        bool, Option("--checkpoint", help="With the optimiser's state, for `train --from`.")
    ] = False,
    trial: Annotated[
        str | None, Option(metavar="NAME", help="A leader, or one on the objectives' front.")
    ] = None,
    dataset: Annotated[
        Path | None, Option(metavar="DIR", help="The sweep's own, if it has been moved.")
    ] = None,
) -> None:
    """Save a sweep's best checkpoint as a self-contained model."""
    from mugdist.config.space import describe_point
    from mugdist.sweep.best import save_best
    from mugdist.sweep.folder import describe_samples

    saved = save_best(
        folder, out, configuration, trial, every=every, with_checkpoint=checkpoint, dataset=dataset
    )
    for model, chosen in saved.items():
        if chosen is None:
            say(f"Left out {model.name}: none of its trials has finished")
            continue
        name = f"{chosen.trial.name} {describe_point(chosen.trial.point)}".strip()
        objectives, score = chosen.objectives, chosen.score
        merit = (
            "not chosen" if score is None else f"{objectives.describe(score)} on {objectives.title}"
        )
        say(f"Saved {chosen.configuration} to {model}: trial {name}, {merit}")
    finals = (chosen.trial.evaluations[-1] for chosen in saved.values() if chosen)
    if note := describe_samples(sample for final in finals for sample in final.samples):
        say(note)


def report(
    folder: _Sweep,
    out: Annotated[Path, Option(metavar="DIR", help="New, or an earlier report to replace.")],
    configuration: Annotated[
        str | None,
        Option(
            metavar="NAME", help="For Figures 1 and 2; by default AttE-altern-Rh or the winner."
        ),
    ] = None,
    watch: Annotated[
        bool, Option("--watch", help="Rewrite it, and have its page reload, until no job is left.")
    ] = False,
) -> None:
    """Write tables and figures for a sweep, finished or not: on PLANE, those of the paper."""
    from mugdist.cli.status import follow
    from mugdist.report.run import PAGE, write_report

    def write_last() -> None:
        if missing := write_report(folder, out, configuration).missing:
            say("\n  ".join(["What is missing:", *missing]))
        say(f"The report is {out / PAGE}, with its figures and tables beside it.")

    if not watch:
        write_last()
        return
    shown = None
    for now, is_live in follow(folder, _SECONDS_BETWEEN_REPORTS):
        if not is_live or "job" not in now:  # the second is a training, which gets its error
            write_last()
        elif now.get("trials") != shown:
            shown = now.get("trials")
            write_report(folder, out, configuration, reload_seconds=_SECONDS_BETWEEN_REPORTS)
            say(f"{time.strftime('%H:%M:%S')} wrote {out / PAGE}, which reloads itself")


def _show_estimate(estimate: "Estimate") -> None:
    from mugdist.config.space import describe_point

    trials = estimate.trials
    say_table(
        ("Trial", "point", "state", "steps", "checkpoint", "device-hours left"),
        (
            [
                trial.name,
                describe_point(trial.point),
                trial.state,
                f"{trial.steps:,}",
                _size(trial.checkpoint_bytes),
                "-" if trial.seconds_left is None else _hours(trial.seconds_left),
            ]
            for trial in trials
        ),
        text_columns=3,
    )
    timed = [trial.seconds_left for trial in trials if trial.seconds_left is not None]
    say(f"Trials: {len(trials):,}. Searches: {len({trial.search for trial in trials})}.")
    say(
        f"Disk: at most {_size(estimate.kept_bytes)} for the kept weights, and "
        f"{_size(estimate.running_bytes)} more for each trial while it runs or is paused."
    )
    if timed:
        say(
            f"Time: about {_hours(sum(timed))} device-hours of training, from a few steps timed "
            f"on {estimate.device} of this machine. Scoring and several ranks add to it."
        )
    if len(timed) < len(trials):
        say(f"{len(trials) - len(timed):,} trials are not timed: their tables do not fit here.")
    if estimate.reruns:
        say(f"Each trial that is chosen then runs {estimate.reruns} more times, which adds to it.")
    if estimate.adapts:
        say("Optuna will choose other points than these, or a scheduler end some trials sooner.")


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.1f}" if hours >= 1 else f"{hours:.3f}"


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
