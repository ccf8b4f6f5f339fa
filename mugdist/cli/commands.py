"""Each command: its arguments, one call into the package, and one view of the result."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from mugdist import channel
from mugdist.cli import options
from mugdist.cli.ending import ending_clearly
from mugdist.cli.preparing import ParsesOption, taking_settings
from mugdist.cli.setup_commands import fetch, init
from mugdist.cli.terminal import say, say_fallback, say_json
from mugdist.cli.use_commands import calibrate, entails, export, neighbours, score
from mugdist.errors import MugdistError, ReportedElsewhereError

if TYPE_CHECKING:
    from mugdist.config.settings import Settings
    from mugdist.sweep.folder import SweepFolder
    from mugdist.train.origin import Origin

_Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, which win over the file.")
]
_Sweep = Annotated[Path, Argument(metavar="SWEEP", help="A sweep's folder.")]


@taking_settings
def prepare(
    out: Annotated[Path | None, Option(metavar="DATASET", help="The folder to create.")] = None,
    kg: options.Kg = None,
    corpus: options.Corpus = None,
    parses: ParsesOption = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the start of each file is read; write nothing.")
    ] = False,
    **given: Any,
) -> None:
    """Turn knowledge graphs and a corpus into a dataset. Runs under mpiexec too."""
    from mugdist.cli.dataset_views import show_dataset, show_preview
    from mugdist.cluster.launchers import mpi_tasks
    from mugdist.data.dataset import PrepareSettings
    from mugdist.data.mpi import join_team
    from mugdist.data.prepare import prepare
    from mugdist.data.preview import preview

    if not (out or dry_run):
        raise BadParameter("it is needed, except with --dry-run.", param_hint="--out")
    try:
        settings = PrepareSettings.from_options(given)
        if dry_run or not out:
            if not mpi_tasks()[1]:
                show_preview(preview(kg, corpus or [], settings))
        elif team := join_team():
            manifest = prepare(kg, corpus or [], out, settings, team, parses)
            if team.rank == 0:
                show_dataset(out, manifest)
    except MugdistError:
        if mpi_tasks()[1] > 0:
            raise ReportedElsewhereError from None
        raise


def train(
    dataset: Annotated[Path, Argument(metavar="DATASET", help="From `mugdist prepare`.")],
    out: options.RunOut,
    overrides: _Overrides = None,
    ranks: Annotated[
        int | None,
        Option(
            parser=options.parse_ranks,
            metavar="N|auto",
            help="Local processes, one per GPU. By default 1, or the launcher's.",
        ),
    ] = None,
    config: options.Config = None,
    origin: options.Origin = None,
) -> None:
    """Train one model. The same command resumes it. Runs under srun, mpiexec and torchrun too."""
    from mugdist.cli.progress import training_progress
    from mugdist.cluster.launchers import find_launch
    from mugdist.cluster.processes import exiting_at_once
    from mugdist.data.dataset import Dataset
    from mugdist.model.manifest import ModelManifest
    from mugdist.parallel.launched import Rendezvous, meeting
    from mugdist.train.rank_choice import choose_ranks
    from mugdist.train.run import train, train_as_launched

    def show_result(model: Path) -> None:
        say_fallback("The training", ModelManifest.read(model).fallback)
        say(f"The model is in {model}")

    def train_alone() -> None:
        settings, start = load_training(config, overrides or [], origin)
        count = choose_ranks(Dataset(dataset), settings) if is_automatic else ranks or 1
        with training_progress() as report:
            model = train(dataset, out, settings, count, report, start)
        show_result(model)

    def train_together(met: Rendezvous, is_first: bool) -> None:
        logging.getLogger("mugdist").setLevel(logging.INFO if is_first else logging.ERROR)
        settings, start = load_training(config, overrides or [], origin)
        with training_progress(is_shown=is_first) as report:
            model = train_as_launched(dataset, out, settings, met, report, start)
        if is_first:
            show_result(model)

    launch, is_automatic = find_launch(), ranks == options.AUTOMATIC_RANKS
    if launch is None or not (is_automatic or ranks in (None, launch.size)):
        return train_alone()
    with exiting_at_once(), ending_clearly():
        with meeting(launch, out) as met:
            if met.shares_folder:
                return train_together(met, launch.rank == 0)
        return train_alone()


def load_training(
    config: Path | None, overrides: list[str], origin: Path | None
) -> tuple["Settings", "Origin | None"]:
    """Return a training's settings, and the `Origin` that `--from` names, if any."""
    from mugdist.config.sources import load_settings
    from mugdist.model.geometry import PARTS
    from mugdist.train.origin import Origin

    start = Origin.find(origin) if origin else None
    inherited = start.settings if start else None
    return load_settings(config, overrides, PARTS, inherited), start


def evaluate(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A model, a finished run, or a file of word vectors.")
    ],
    dataset: Annotated[
        Path | None, Option(metavar="DIR", help="For graph completion and controls.")
    ] = None,
    benchmarks: Annotated[
        list[Path] | None,
        Option(metavar="DIR_OR_FILE", help="A folder of benchmarks, or one file; may be repeated."),
    ] = None,
    as_json: options.Json = False,
    columns: options.Columns = None,
    separator: options.Separator = None,
    skip_lines: options.SkipLines = None,
    encoding: options.Encoding = None,
    strict: Annotated[
        bool, Option("--strict", help="Add items of type 3, and with false hypernyms.")
    ] = False,
    supervised: Annotated[
        bool, Option("--supervised", help="Add `calibrate`, fitted to each validation split.")
    ] = False,
    label_free: Annotated[
        bool, Option("--label-free", help="Add `calibrate`, fitted to the dataset alone.")
    ] = False,
    answers: Annotated[
        bool, Option("--answers", help="Add exactly what `entails` answers, with its calibration.")
    ] = False,
) -> None:
    """Score a model on entailment beside its controls, graph completion and similarity."""
    from mugdist.cli.views import show_evaluation
    from mugdist.config.dialect import Dialect
    from mugdist.evaluate.suite import evaluate
    from mugdist.train.unfinished import as_model

    dialect = Dialect(columns, separator, skip_lines, encoding)
    with as_model(model, dataset) as folder:
        figures = evaluate(
            folder,
            dataset,
            benchmarks,
            dialect,
            strict=strict,
            supervised=supervised,
            label_free=label_free,
            answers=answers,
        )
    (say_json if as_json else show_evaluation)(figures)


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
    overrides: _Overrides = None,
    dashboard: options.Dashboard = "off",
    dry_run: options.DryRun = False,
    address: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Or auto. Use a Ray that runs already, and leave it on."),
    ] = None,
) -> None:
    """Search settings on validation data, by default PLANE's. The same command resumes it."""
    from mugdist.cli.sweep_views import show_estimate
    from mugdist.cluster.ray.dashboard import announced_dashboard
    from mugdist.model.geometry import PARTS
    from mugdist.sweep.definition import load_sweep
    from mugdist.sweep.estimate import estimate
    from mugdist.sweep.run import SweepHosts, sweep

    if address is not None and dashboard != "off":
        raise MugdistError("give --address or --dashboard, not both: that Ray has its own")
    definition = load_sweep(file, overrides or [], PARTS)
    if dry_run:
        show_estimate(estimate(definition, dataset, benchmarks, out))
        return
    with announced_dashboard(dashboard, out) as served:
        conclude(sweep(definition, dataset, benchmarks, out, SweepHosts(dashboard=served), address))


def conclude(folder: "SweepFolder") -> None:
    """Print a sweep's results, and raise an error if it is unfinished or has no winner."""
    from mugdist.cli.sweep_views import show_status
    from mugdist.sweep.results import summarise

    show_status(summary := summarise(folder))
    if not summary["finished"]:
        raise MugdistError("some trials failed or did not run; the same command tries them again")
    if summary["winner"] is None:
        raise MugdistError("every trial diverged; search lower rates, under another --out")
    channel.send_result(summary)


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
    from mugdist.tabular import csv_of_records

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
) -> None:
    """Save a sweep's best checkpoint as a self-contained model."""
    from mugdist.cli.sweep_views import show_export
    from mugdist.sweep.best import export_all, export_best, export_trial

    if every and configuration is not None:
        raise MugdistError("give --all or --configuration, not both")
    if trial is not None:
        if every or configuration is not None:
            raise MugdistError("--trial goes with neither --all nor --configuration")
        show_export(export_trial(folder, trial, out, checkpoint), out)
        return
    if not every:
        show_export(export_best(folder, configuration, out, checkpoint), out)
        return
    for name, chosen in export_all(folder, out, checkpoint).items():
        if chosen:
            show_export(chosen, out / name)
        else:
            say(f"Left out {name}: none of its trials has finished")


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
    from mugdist.cli.reporting import keep_reporting, report_once

    (keep_reporting if watch else report_once)(folder, out, configuration)


def bench(
    overrides: Annotated[
        list[str] | None,
        Argument(
            metavar="[KEY=VALUE]...",
            help="Settings: dim is 300, method is syg or kge, and what is given is not varied.",
        ),
    ] = None,
    dataset: Annotated[
        Path | None, Option(metavar="DIR", help="From `mugdist prepare`; by default made up.")
    ] = None,
    ranks: Annotated[int | None, Option(min=1, max=256, help="Time only this many ranks.")] = None,
    seconds: Annotated[float, Option(min=0, max=600, help="How long one timing lasts.")] = 2.0,
    repeats: Annotated[int, Option(min=1, max=100, help="Timings for each median.")] = 3,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Time training on this machine, by back end, sampler, threads and ranks."""
    from mugdist.bench.run import bench
    from mugdist.cli.bench_views import show_bench

    if folders := [word for word in overrides or [] if "=" not in word and Path(word).is_dir()]:
        raise MugdistError(f"{folders[0]}: give a dataset to bench as --dataset")
    settings, _ = load_training(config, overrides or [], None)
    (say_json if as_json else show_bench)(bench(settings, dataset, ranks, seconds, repeats))


def doctor() -> None:
    """Check packages, GPUs, MPI, Slurm and the ranks' network, and say how to mend them."""
    from mugdist.cli.views import show_finding
    from mugdist.doctor.checks import examine

    failed = []
    for finding in examine():
        show_finding(finding)
        if finding.verdict == "FAILED":
            failed.append(finding.subject)
    if failed:
        raise MugdistError(f"failed checks: {', '.join(failed)}")


ALL = (
    init,
    fetch,
    prepare,
    train,
    evaluate,
    sweep,
    status,
    best,
    report,
    calibrate,
    entails,
    neighbours,
    score,
    export,
    bench,
    doctor,
)
