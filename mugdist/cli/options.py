"""The options that a command and its job script share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

DatasetOut = Annotated[Path, Option(metavar="DATASET", help="The folder to create.")]
Kg = Annotated[
    Path | None,
    Option(metavar="DIR_OR_FILE", help="Triples: one file, or a folder of train, valid, test."),
]
Corpus = Annotated[
    list[Path] | None, Option(metavar="FILE...", help="CoNLL-U, plain or compressed.")
]
MinCount = Annotated[int, Option(min=1, help="Drop corpus words seen fewer times.")]
ShuffleSeed = Annotated[int, Option(min=0, max=2**63 - 1, help="Of the shuffle.")]
ShardTriples = Annotated[
    int, Option(min=256, max=2**26, help="About how many triples a shard holds.")
]

RunOut = Annotated[Path, Option(metavar="RUN", help="For checkpoints and the model.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="Settings in YAML.")]
Origin = Annotated[
    Path | None,
    Option(
        "--from", metavar="CHECKPOINT", help="Train on from a run, or from `best --checkpoint`."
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
