"""The `mugdist` program, and its demo."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from mugdist import __version__
from mugdist.cli import data, links, queries, sweeps, training
from mugdist.cli.terminal import ending_clearly, say, start_command

_OF_CALIBRATE = ("--items", "--modifiers")
_OF_PREDICT = ("--relation", "--exclude")
_TAKING_FILES = ("--corpus", "--withhold", "--withhold-words", *_OF_CALIBRATE)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option that takes one value. Typer would silently keep the last."""
        if self.name == "calibrate" and "--label-free" in args:
            ctx.fail("--label-free is gone; leave it out, and calibrate does the same")
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, times in given.items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} takes one value, but is given {times} times")
        return super().parse_args(ctx, args)


def make_app(functions: Iterable[Callable[..., None]]) -> typer.Typer:
    made = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    for function in functions:
        made.command(cls=_Command)(function)
    return made


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to work.")] = Path("runs/demo"),
) -> None:
    """Prepare, sweep, report and calibrate on a made-up language, and ask a few questions."""
    from mugdist.demo.language import QUESTIONS
    from mugdist.demo.workspace import SWEEP_FILE, open_workspace
    from mugdist.disk.storage import remove_folder
    from mugdist.use.embeddings import load

    paths = open_workspace(folder, has_english=True)
    say("The data of this demo is synthetic, so its scores say nothing about English.")
    _heading("prepare", "--kg", paths.kg, "--corpus", paths.corpus, "--out", paths.dataset)
    if paths.dataset.exists():
        say("Already prepared.")
    else:
        data.prepare(kg=[str(paths.kg)], corpus=[paths.corpus], out=paths.dataset)
    inputs = ("--dataset", paths.dataset, "--benchmarks", paths.benchmarks)
    _heading("sweep", folder / SWEEP_FILE, *inputs, "--out", paths.sweep)
    sweeps.sweep(folder / SWEEP_FILE, paths.dataset, paths.benchmarks, paths.sweep)
    _heading("report", paths.sweep, "--out", paths.report)
    sweeps.report(paths.sweep, paths.report)
    _heading("best", paths.sweep, "--out", paths.model)
    if paths.model.exists():
        remove_folder(paths.model)
    sweeps.best(paths.sweep, paths.model)
    items = sorted((paths.benchmarks / "plane/validation").iterdir())
    _heading("calibrate", paths.model, "--dataset", paths.dataset, "--items", *items)
    queries.calibrate(paths.model, paths.dataset, items)

    say("\nFor real data, start with `mugdist fetch data`. On this synthetic data, try:")
    for words in (
        ("evaluate", paths.model, *inputs),
        ("export", paths.model, "--out", folder / "vectors.txt"),
        ("train", paths.dataset, "--out", folder / "run", "--ranks", 2, "dim=32", "batch_size=256"),
    ):
        say(f"  mugdist {shlex.join(map(str, words))}")
    model = load(paths.model)
    _heading("entails", paths.model, *QUESTIONS[0])
    queries.show_entailments(
        [{"premise": p, "conclusion": c} | asdict(model.entails(p, c)) for p, c in QUESTIONS]
    )


def _heading(*words: object) -> None:
    say(f"\n$ mugdist {shlex.join(map(str, words))}")


app = make_app(
    [
        *(demo, data.init, data.fetch, data.prepare, training.train, training.evaluate),
        *(sweeps.sweep, sweeps.status, sweeps.best, sweeps.report),
        *(queries.calibrate, queries.entails, queries.neighbours, queries.score, queries.export),
        *(links.predict, links.add),
        *(training.bench, training.doctor),
    ]
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback(no_args_is_help=True)
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    # The deepspeed launcher passes this option. It is ignored, since the environment says the same.
    local_rank: Annotated[int, Option("--local_rank", hidden=True)] = 0,
) -> None:
    """Distributed training of Multi-Graph embedding models. Start with `mugdist demo`."""


def main() -> None:
    start_command()
    with ending_clearly():
        app(repeat_file_options(sys.argv[1:]), prog_name="mugdist")


def repeat_file_options(arguments: list[str]) -> list[str]:
    """Rewrite `--corpus a b`, which a glob gives, as `--corpus a --corpus b` for Typer."""
    # The model may follow such an option, as in `calibrate --items FILE MODEL`.
    expanded: list[str] = []
    taking_several = _OF_PREDICT if arguments[:1] == ["predict"] else _TAKING_FILES
    for argument in arguments:
        before = [*expanded[-2:-1], *(w.partition("=")[0] for w in expanded[-1:] if "=" in w)]
        option = next((word for word in before if word in taking_several), None)
        is_setting = "=" in argument and not Path(argument).exists()
        is_model = option in (*_OF_CALIBRATE, *_OF_PREDICT) and _is_model(Path(argument))
        if option and not (argument.startswith("-") or is_setting or is_model):
            expanded.append(option)
        expanded.append(argument)
    return expanded


def _is_model(path: Path) -> bool:
    return any((path / sign).exists() for sign in ("model.json", "model", "checkpoints"))
