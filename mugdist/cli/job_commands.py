"""The commands behind the scripts in slurm/. They take the usual arguments, all with defaults."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Argument, Option

from mugdist.cli import options, sweeps, training
from mugdist.cli.app import make_app, repeat_file_options
from mugdist.cli.terminal import ending_clearly, notice, say, start_command
from mugdist.cluster.slurm import Allocation, is_in_job
from mugdist.cluster.supervisor import supervise
from mugdist.commands import jobs, local
from mugdist.commands.jobs import Sources
from mugdist.config.preparing import PrepareSettings
from mugdist.errors import MugdistError
from mugdist.parallel.gpus import require_usable
from mugdist.sweep.activity import DEFAULT_OUT

_CHECKOUT = Path(os.environ.get("MUGDIST_CHECKOUT", "."))
_EXIT_USAGE = 2
_DATA = Path("data")
_DATASET = Path("runs/dataset")

_Data = Annotated[
    Path, Option(metavar="DIR", help="From `mugdist fetch`; parsed/*.conllu* wins over text8.")
]


def sweep(
    words: Annotated[
        list[str] | None,
        Argument(metavar="[FILE] [KEY=VALUE]...", help="By default tune/paper.yaml."),
    ] = None,
    dataset: Annotated[Path, Option(metavar="DIR", help="Prepared if it is missing.")] = _DATASET,
    benchmarks: Annotated[
        Path | None, Option(metavar="DIR", help="By default benchmarks/ in --data.")
    ] = None,
    out: options.SweepOut = DEFAULT_OUT,
    data: _Data = _DATA,
    kg: options.Kg = None,
    corpus: options.Corpus = None,
    dashboard: options.Dashboard = "local",
    dry_run: options.DryRun = False,
) -> None:
    """Run a sweep on all nodes of the job. Submitting it again resumes it."""
    file, overrides = _split_off_path(words, _CHECKOUT / "tune/paper.yaml")
    benchmarks = benchmarks or data / "benchmarks"
    if dry_run:
        if not jobs.is_prepared(dataset):
            raise MugdistError(f"{dataset}: a dry run needs it; first `sbatch slurm/prepare.sh`")
        if is_in_job():
            # Otherwise the timing would silently take a CPU in place of a GPU that does not work.
            device = local.load_definition(file, overrides).settings.device
            require_usable(Allocation.current().nodes, device)
        sweeps.sweep(file, dataset, benchmarks, out, overrides, dry_run=True)
        return

    def work(job: Allocation) -> None:
        sources = Sources(data, kg or [], corpus or [])
        definition = local.load_definition(file, overrides)
        sweeps.conclude(
            jobs.sweep(job, _script(), sources, dataset, definition, benchmarks, out, dashboard)
        )

    _supervised(work, dataset, out)


def train(
    words: Annotated[
        list[str] | None,
        Argument(metavar="[DATASET] [KEY=VALUE]...", help=f"By default {_DATASET}."),
    ] = None,
    out: options.RunOut = Path("runs/train"),
    config: options.Config = None,
    origin: options.Origin = None,
    data: _Data = _DATA,
    kg: options.Kg = None,
    corpus: options.Corpus = None,
) -> None:
    """Train one model, with a rank on each GPU of the job, or else in each of its tasks."""
    dataset, overrides = _split_off_path(words, _DATASET)
    files = {"--out": out, "--config": config, "--from": origin}
    arguments = [*(f"{flag}={path}" for flag, path in files.items() if path), *overrides]

    def work(job: Allocation) -> None:
        sources = Sources(data, kg or [], corpus or [])
        settings, _ = local.load_training(config, overrides, origin)
        jobs.train(job, _script(), sources, dataset, settings, arguments)

    _supervised(work, dataset, out)


@options.with_prepare_options
def prepare(
    out: options.DatasetOut = _DATASET,
    data: _Data = _DATA,
    kg: options.Kg = None,
    corpus: options.Corpus = None,
    parses: options.Parses = None,
    **given: Any,
) -> None:
    """Prepare a dataset with MPI on all cores of the job, unless it is there."""

    def work(job: Allocation) -> None:
        settings = PrepareSettings.from_options(given)
        sources = Sources(data, kg or [], corpus or [], has_wordnet=bool(settings.wordnet))
        if not jobs.prepare(job, sources, out, settings, parses):
            say(f"{out} is already prepared.")

    _supervised(work, out, out, parses)


def smoke() -> None:
    """Run the doctor, then one Ray trial of two ranks."""
    folder = Path(f"runs/smoke-{os.environ.get('SLURM_JOB_ID')}")

    def work(job: Allocation) -> None:
        training.doctor()
        jobs.smoke(job, folder)
        say("This cluster can run sweeps.")

    _supervised(work, folder, folder)


def run() -> None:
    start_command()
    with ending_clearly():
        name, *arguments = sys.argv[1:]
        app = make_app(f for f in (sweep, train, prepare, smoke) if f.__name__ == name)
        try:
            app(repeat_file_options(arguments), prog_name=f"sbatch [FLAGS] slurm/{name}.sh")
        except SystemExit as ending:
            if ending.code == _EXIT_USAGE:
                notice("Slurm's own flags, such as --time, go before the script's name.")
            raise


def _split_off_path(words: list[str] | None, default: Path) -> tuple[Path, list[str]]:
    if words and ("=" not in words[0] or Path(words[0]).exists()):
        return Path(words[0]), words[1:]
    return default, words or []


def _supervised(
    work: Callable[[Allocation], None], dataset: Path, out: Path, parses: Path | None = None
) -> NoReturn:
    job = Allocation.current()

    def work_to_its_end() -> None:
        with ending_clearly():
            work(job)

    def saved() -> set[object]:
        return jobs.saved_progress(dataset, out, parses)

    sys.exit(supervise(work_to_its_end, job, _script(), out, saved))


def _script() -> list[str]:
    """Return this job's script and its arguments."""
    return [str(_CHECKOUT / f"slurm/{sys.argv[1]}.sh"), *sys.argv[2:]]
