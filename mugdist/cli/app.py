"""The `mugdist` program."""

import atexit
import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mugdist import __version__, channel
from mugdist.cli import commands
from mugdist.cli.demo import demo
from mugdist.cli.ending import ending_clearly
from mugdist.cli.terminal import start_output
from mugdist.parallel.signals import defer_warning

_OF_CALIBRATE = ("--items", "--modifiers")
_TAKING_FILES = ("--corpus", "--withhold", "--withhold-words", *_OF_CALIBRATE)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option that takes one value. Typer would silently keep the last."""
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


app = make_app([demo, *commands.ALL])


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback(no_args_is_help=True)
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    # The deepspeed launcher passes this option. It is ignored, since the environment says the same.
    local_rank: Annotated[int, typer.Option("--local_rank", hidden=True)] = 0,
) -> None:
    """Distributed training of Multi-Graph embedding models. Start with `mugdist demo`."""


def main() -> None:
    defer_warning()
    # Garbage collection over torch's million objects takes a quarter of the time of importing and
    # of exiting, so do less of it.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    channel.connect()
    start_output()
    with ending_clearly():
        # On its own, Typer prints a bad option's error and exits. The API needs it raised.
        arguments, is_alone = repeat_file_options(sys.argv[1:]), not channel.is_connected()
        sys.exit(app(arguments, prog_name="mugdist", standalone_mode=is_alone))


def repeat_file_options(arguments: list[str]) -> list[str]:
    """Rewrite `--corpus a b`, which a glob gives, as `--corpus a --corpus b` for Typer."""
    # The model of `calibrate` may follow `--items FILE`. It is a folder, and the files are not.
    expanded: list[str] = []
    for argument in arguments:
        before = [*expanded[-2:-1], *(w.partition("=")[0] for w in expanded[-1:] if "=" in w)]
        option = next((word for word in before if word in _TAKING_FILES), None)
        is_setting = "=" in argument and not Path(argument).exists()
        is_model = option in _OF_CALIBRATE and Path(argument).is_dir()
        if option and not (argument.startswith("-") or is_setting or is_model):
            expanded.append(option)
        expanded.append(argument)
    return expanded
