"""The commands that train and score one model, and that time and check a machine."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mugdist.cli import options
from mugdist.cli.terminal import ending_clearly, say, say_fallback, say_json, say_table
from mugdist.commands import local
from mugdist.config.dialect import Dialect
from mugdist.errors import MugdistError
from mugdist.kernels.stopwatch import PHASES

if TYPE_CHECKING:
    from mugdist.train.trainer import Round

_SECONDS_PER_FRAME = 0.5
_CASE = ("back end", "sampler", "threads", "ranks")


def train(
    dataset: Annotated[Path, Argument(metavar="DATASET", help="From `mugdist prepare`.")],
    out: options.RunOut,
    overrides: options.Overrides = None,
    ranks: Annotated[
        str | None,
        Option(
            metavar="N|auto",
            help="Local processes, one per GPU. By default 1, or the launcher's.",
        ),
    ] = None,
    config: options.Config = None,
    origin: options.Origin = None,
) -> None:
    """Train one model. The same command resumes it. Runs under srun, mpiexec and torchrun too."""
    from mugdist.cluster.processes import exiting_at_once, find_launch
    from mugdist.model.manifest import ModelManifest

    count: Any = int(ranks) if ranks and ranks.isdecimal() else ranks  # the command checks it
    with exiting_at_once() if find_launch() else nullcontext(), ending_clearly():
        model = local.train(
            dataset,
            out,
            overrides or [],
            ranks=count,
            config=config,
            start_from=origin,
            progress=progress_display(),
        )
        if model:
            say_fallback("The training", ModelManifest.read(model).fallback)
            say(f"The model is in {model}")


def progress_display() -> local.ProgressDisplay:
    return _progress_bar if sys.stderr.isatty() else local.logged_progress


@contextmanager
def _progress_bar() -> Iterator[Callable[["Round"], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as ProgressBar

    from mugdist.train.history import Meter, ProgressManifest

    columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
    with ProgressBar(*columns, console=Console(stderr=True), auto_refresh=False) as bar:
        task = bar.add_task("starting", total=None)

        def draw(now: ProgressManifest) -> None:
            bar.update(task, description=str(now), completed=now.step, total=now.total_steps)
            bar.refresh()

        yield Meter(_SECONDS_PER_FRAME, draw).add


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
    sample: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Rank only a fixed sample of each held-out set's triples."),
    ] = None,
) -> None:
    """Score a model on entailment beside its controls, graph completion and similarity."""
    figures = local.evaluate(
        model,
        dataset,
        benchmarks or [],
        Dialect(columns, separator, skip_lines, encoding),
        strict=strict,
        supervised=supervised,
        label_free=label_free,
        answers=answers,
        sample=sample,
    )
    (say_json if as_json else _show_evaluation)(figures)


def _show_evaluation(figures: dict[str, Any]) -> None:
    from mugdist.evaluate.catalogue import BENCHMARKS
    from mugdist.evaluate.tables import tables_of

    model = figures["model"]
    name = "-".join(filter(None, (model["architecture"], model["method"], model["composition"])))
    say(f"{name or model['file']}, dim {model['dim']}, {model['words']:,} words\n")
    for table in (table for each in BENCHMARKS.values() for table in tables_of(each, figures)):
        say_table(table.header, table.rows)
        for note in table.notes:
            say(f"{note}\n")


def doctor() -> None:
    """Check packages, GPUs, MPI, Slurm and the ranks' network, and say how to mend them."""
    from mugdist.doctor.checks import examine

    failed = []
    for subject, verdict, lines, remedy in examine():
        for number, line in enumerate([*lines, f"-> {remedy}"] if remedy else lines):
            say(f"{'' if number else f'{verdict:7}{subject}':15}{line}")
        if verdict == "FAILED":
            failed.append(subject)
    if failed:
        raise MugdistError(f"failed checks: {', '.join(failed)}")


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

    if folders := [word for word in overrides or [] if "=" not in word and Path(word).is_dir()]:
        raise MugdistError(f"{folders[0]}: give a dataset to bench as --dataset")
    settings, _ = local.load_training(config, overrides or [])
    (say_json if as_json else show_bench)(bench(settings, dataset, ranks, seconds, repeats))


def show_bench(figures: dict[str, Any]) -> None:
    machine, dataset, model = figures["machine"], figures["dataset"], figures["model"]
    gpus = f", {len(machine['gpus'])} x {machine['gpus'][0]}" if machine["gpus"] else ""
    say(f"{machine['cpu']}, cores: {machine['cores']}{gpus}")
    data = f"{dataset['words']:,} {'made-up ' if dataset['synthetic'] else ''}words"
    say(f"{model['architecture']}-{model['method']}, dim {model['dim']}, {data}\n")
    show_results(figures["results"])


def show_results(results: list[dict[str, Any]]) -> None:
    header = ("batch", "negatives", "pool/chunk", "examples/s", "spread", "peak MB")
    _show((*header, *["GPU MB"] * bool(results[0]["peak_gpu_bytes"])), results, _speed)
    say("Share of a step's time, and of the measured limits reached:\n")
    _show((*PHASES, "compute", "bandwidth"), results, _shares)
    if sharded := [result for result in results if result["ranks"] > 1]:
        say("What the busiest rank sends in a step:\n")
        _show(("measured kB", "predicted kB"), sharded, _traffic)


def _show(
    header: tuple[str, ...],
    results: list[dict[str, Any]],
    cells: Callable[[dict[str, Any]], list[str]],
) -> None:
    keys = ("backend", "sampler", "threads", "ranks")
    rows = ([*(str(result[key]) for key in keys), *cells(result)] for result in results)
    say_table((*_CASE, *header), rows, text_columns=2)


def _speed(result: dict[str, Any]) -> list[str]:
    rate, repeats = result["examples_per_second"], result["repeats"]
    peaks = [result["peak_bytes"], *filter(None, [result["peak_gpu_bytes"]])]
    return [
        f"{result['batch_size']:,}",
        str(result["negatives"]),
        f"{result['pool']}/{result['chunk']}" if result["pool"] else "-",
        f"{rate:,.0f}",
        f"{(max(repeats) - min(repeats)) / rate:.0%}" if len(repeats) > 1 else "-",
        *(f"{peak / 1e6:,.0f}" for peak in peaks),
    ]


def _shares(result: dict[str, Any]) -> list[str]:
    compute, bandwidth = result["compute"], result["bandwidth"]
    return [
        *(f"{result['phases'][phase]:.0%}" for phase in PHASES),
        f"{compute['share']:.0%} of {compute['limit'] / 1e9:,.0f} GFLOP/s",
        f"{bandwidth['share']:.0%} of {bandwidth['limit'] / 1e9:,.0f} GB/s",
    ]


def _traffic(result: dict[str, Any]) -> list[str]:
    sent = result["sent_bytes_per_step"]
    return [f"{max(sent[kind]) / 1e3:,.0f}" for kind in ("measured", "predicted")]
