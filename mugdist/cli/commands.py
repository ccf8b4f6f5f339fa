"""Each command: its arguments, one call into the package, and one view of the result."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mugdist.cli.terminal import say, say_json
from mugdist.errors import MugdistError

_Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, which win over the file.")
]
_Json = Annotated[bool, Option("--json", help="Print only JSON.")]
_Sweep = Annotated[Path, Argument(metavar="SWEEP", help="A sweep's folder.")]


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to work.")] = Path("runs/demo"),
) -> None:
    """Run prepare, sweep, best and evaluate on a made-up language."""
    from mugdist.demo.workspace import SWEEP_FILE, open_workspace
    from mugdist.storage import remove_folder

    paths = open_workspace(folder)
    say("The data of this demo is synthetic, so its scores say nothing about English.")

    def heading(*words: object) -> None:
        say(f"\n$ mugdist {shlex.join(map(str, words))}")

    heading("prepare", "--kg", paths.kg, "--corpus", paths.corpus, "--out", paths.dataset)
    if paths.dataset.exists():
        say("Already prepared.")
    else:
        prepare(kg=paths.kg, corpus=[paths.corpus], out=paths.dataset)
    data = ("--dataset", paths.dataset, "--benchmarks", paths.benchmarks)
    heading("sweep", folder / SWEEP_FILE, *data, "--out", paths.sweep)
    sweep(folder / SWEEP_FILE, paths.dataset, paths.benchmarks, paths.sweep)
    heading("best", paths.sweep, "--out", paths.model)
    if paths.model.exists():
        remove_folder(paths.model)
    best(paths.sweep, paths.model)
    heading("evaluate", paths.model, *data)
    evaluate(paths.model, paths.dataset, paths.benchmarks)
    say("Those scores come from synthetic data. Try next:")
    for words in (
        ("status", paths.sweep, "--json"),
        ("train", paths.dataset, "--out", folder / "run", "--ranks", 2, "dim=32", "batch_size=256"),
    ):
        say(f"  mugdist {shlex.join(map(str, words))}")
    say("For real data, start with `mugdist prepare --help` and docs/data.md.")


def prepare(
    out: Annotated[Path, Option(metavar="DATASET", help="The folder to create.")],
    kg: Annotated[
        Path | None,
        Option(metavar="DIR_OR_FILE", help="Triples: one file, or a folder of train, valid, test."),
    ] = None,
    corpus: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="CoNLL-U, plain or compressed.")
    ] = None,
    min_count: Annotated[int, Option(min=1, help="Drop corpus words seen fewer times.")] = 5,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Of the shuffle.")] = 0,
    shard_triples: Annotated[
        int, Option(min=256, max=2**26, help="About how many triples a shard holds.")
    ] = 2**20,
) -> None:
    """Turn a knowledge graph and a parsed corpus into a dataset. Runs under mpiexec too."""
    from mugdist.cli.views import show_dataset
    from mugdist.data.dataset import PrepareSettings
    from mugdist.data.mpi import join_team
    from mugdist.data.prepare import prepare

    if team := join_team():
        settings = PrepareSettings(min_count=min_count, seed=seed, shard_triples=shard_triples)
        manifest = prepare(kg, corpus or [], out, settings, team)
        if team.rank == 0:
            show_dataset(out, manifest)


def train(
    dataset: Annotated[Path, Argument(metavar="DATASET", help="From `mugdist prepare`.")],
    out: Annotated[Path, Option(metavar="RUN", help="For checkpoints and the model.")],
    overrides: _Overrides = None,
    ranks: Annotated[int, Option(min=1, max=256, help="Local processes, one per GPU.")] = 1,
    config: Annotated[Path | None, Option(metavar="FILE", help="Settings in YAML.")] = None,
) -> None:
    """Train one model. The same command resumes it."""
    from mugdist.cli.progress import training_progress
    from mugdist.config.sources import load_settings
    from mugdist.model.geometry import ARCHITECTURES
    from mugdist.train.run import train

    settings = load_settings(config, overrides or [], ARCHITECTURES)
    with training_progress() as report:
        model = train(dataset, out, settings, ranks, report)
    say(f"The model is in {model}")


def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model, or a finished run.")],
    dataset: Annotated[Path | None, Option(metavar="DIR", help="For graph completion.")] = None,
    benchmarks: Annotated[
        Path | None, Option(metavar="DIR", help="For PLANE and word similarity.")
    ] = None,
    as_json: _Json = False,
) -> None:
    """Score a model on PLANE, graph completion and word similarity."""
    from mugdist.cli.views import show_evaluation
    from mugdist.evaluate.suite import evaluate

    (say_json if as_json else show_evaluation)(evaluate(model, dataset, benchmarks))


def sweep(
    file: Annotated[Path, Argument(metavar="FILE", help="The sweep's definition, in YAML.")],
    dataset: Annotated[Path, Option(metavar="DIR", help="From `mugdist prepare`.")],
    benchmarks: Annotated[Path, Option(metavar="DIR", help="Holds plane/validation/.")],
    out: Annotated[Path, Option(metavar="SWEEP", help="For results and the best checkpoints.")],
    overrides: _Overrides = None,
) -> None:
    """Search settings on PLANE validation accuracy. The same command resumes it."""
    from mugdist.cli.views import show_status
    from mugdist.config.sweep import load_sweep
    from mugdist.model.geometry import ARCHITECTURES
    from mugdist.sweep.results import summarise
    from mugdist.sweep.run import sweep

    definition = load_sweep(file, overrides or [], ARCHITECTURES)
    summary = summarise(sweep(definition, dataset, benchmarks, out))
    show_status(summary)
    if not summary["finished"]:
        raise MugdistError("some trials failed or did not run; the same command tries them again")
    if summary["winner"] is None:
        raise MugdistError("every trial diverged; search lower rates, under another --out")


def status(folder: _Sweep, as_json: _Json = False) -> None:
    """Show a sweep's progress and leaders, during its run or after."""
    from mugdist.cli.views import show_status
    from mugdist.sweep.folder import SweepFolder
    from mugdist.sweep.results import summarise

    (say_json if as_json else show_status)(summarise(SweepFolder(folder)))


def best(
    folder: _Sweep,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to create.")],
    configuration: Annotated[
        str | None, Option(metavar="NAME", help="Like AttE-altern-Rh; by default the winner.")
    ] = None,
) -> None:
    """Save a sweep's best checkpoint as a self-contained model."""
    from mugdist.config.space import describe_point
    from mugdist.sweep.best import export_best

    chosen = export_best(folder, configuration, out)
    trial = f"{chosen.trial.name} {describe_point(chosen.trial.point)}".strip()
    say(
        f"Saved {chosen.configuration} to {out}: trial {trial}, "
        f"{100 * chosen.accuracy:.1f}% on PLANE validation"
    )


ALL = (demo, prepare, train, evaluate, sweep, status, best)
