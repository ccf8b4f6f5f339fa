"""The `mugdist` program: its commands, and how it ends."""

import signal
import sys
from typing import Annotated

import typer

from mugdist import __version__
from mugdist.cli import commands
from mugdist.cli.terminal import fail, start_output
from mugdist.data.mpi import launched_as
from mugdist.errors import MugdistError, StoppedError, describe_os_error

_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in commands.ALL:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Distributed training of Multi-Graph embedding models. Start with `mugdist demo`."""


def main() -> None:
    start_output()
    # Unwind as for Ctrl-C, so that half-written output is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(_repeat_corpus_option(sys.argv[1:]), prog_name="mugdist")
    except StoppedError as error:
        fail(str(error), _INTERRUPTED)
    except MugdistError as error:
        if sys.argv[1:2] == ["prepare"] and launched_as()[1] > 0:
            sys.exit(0)  # task 0 says it once; failing first would get that task killed
        fail(f"error: {error}")
    except OSError as error:
        fail(f"error: {describe_os_error(error)}")
    except MemoryError as error:
        fail(f"error: out of memory ({error})")


def _repeat_corpus_option(arguments: list[str]) -> list[str]:
    """`--corpus a b` as `--corpus a --corpus b`: globs need the first, and Typer the second."""
    expanded: list[str] = []
    for argument in arguments:
        follows_file = expanded[-2:-1] == ["--corpus"] or (
            bool(expanded) and expanded[-1].startswith("--corpus=")
        )
        if follows_file and not argument.startswith("-"):
            expanded.append("--corpus")
        expanded.append(argument)
    return expanded
