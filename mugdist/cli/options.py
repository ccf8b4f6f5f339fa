"""The options that a command and its job script share."""

import contextlib
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

DatasetOut = Annotated[Path, Option(metavar="DATASET", help="The folder to create.")]
Kg = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]PATH",
        help="Triples: one file, or a folder of train, valid, test. Repeat it for more graphs.",
    ),
]
Corpus = Annotated[
    list[Path] | None, Option(metavar="FILE...", help="Raw text, CoNLL-U or dependency triples.")
]
MinCount = Annotated[int, Option(min=1, help="Drop corpus words seen fewer times.")]
ShuffleSeed = Annotated[int, Option(min=0, max=2**63 - 1, help="Seeds the shuffle and --split.")]
ShardTriples = Annotated[
    int, Option(min=256, max=2**26, help="About how many triples a shard holds.")
]

Columns = Annotated[
    str | None, Option(metavar="NAMES", help="The file's columns in order; - leaves one out.")
]
Separator = Annotated[
    str | None, Option(metavar="CHARACTER", help="Or tab or space; by default from the content.")
]
SkipLines = Annotated[int | None, Option(min=0, metavar="N", help="Lines above the data.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252.")
]

Model = Annotated[Path, Argument(metavar="MODEL", help="A model, or a finished run.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]

RunOut = Annotated[Path, Option(metavar="RUN", help="For checkpoints and the model.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="Settings in YAML.")]
Origin = Annotated[
    Path | None,
    Option(
        "--from",
        metavar="MODEL",
        help="Start from a model, a run, a checkpoint or a file of vectors.",
    ),
]

SweepOut = Annotated[Path, Option(metavar="SWEEP", help="For results and the best checkpoints.")]
Dashboard = Annotated[
    Literal["off", "local", "internal"],
    Option(help="Serve Ray's dashboard on loopback, or on the node's internal address."),
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Only list the trials, with the disk and time they need.")
]

AUTOMATIC_RANKS = 0  # stands for auto, since Typer allows an option only one type
_MOST_RANKS = 256


def parse_ranks(text: str) -> int:
    if text == "auto":
        return AUTOMATIC_RANKS
    with contextlib.suppress(ValueError):
        if 1 <= int(text) <= _MOST_RANKS:
            return int(text)
    raise BadParameter(f"expected auto or a number from 1 to {_MOST_RANKS}, found {text!r}")
