"""The options that several commands and job scripts share."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DatasetOut = Annotated[Path, Option(metavar="DATASET", help="The folder to create.")]
Kg = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]PATH",
        help="Triples: a file, a folder of train, valid, test, or a description in YAML. Repeat it "
        "for more graphs, or with one NAME for more files of a graph.",
    ),
]
Corpus = Annotated[
    list[Path] | None, Option(metavar="FILE...", help="Raw text, CoNLL-U or dependency triples.")
]
Parses = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keeps the parses of raw text; by default parses/ beside --out."),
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
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file that exists.")]

Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, which win over the file.")
]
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


def _prepare_options(
    min_count: Annotated[int, Option(min=1, help="Drop corpus words seen fewer times.")] = 5,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Seeds the shuffle and --split.")] = 0,
    shard_triples: Annotated[
        int, Option(min=256, max=2**26, help="About how many triples a shard holds.")
    ] = 2**20,
    keep_case: Annotated[bool, Option("--keep-case", help="Do not lower-case words.")] = False,
    hypernym: Annotated[
        str | None,
        Option(metavar="NAME", help='The relation for "is a kind of"; by default _hypernym.'),
    ] = None,
    keep_senses: Annotated[
        bool, Option("--keep-senses", help="Do not strip WordNet senses such as .n.01.")
    ] = False,
    split: Annotated[
        str | None,
        Option(metavar="SHARES", help="Split one --kg file into train, valid, test: 90,5,5."),
    ] = None,
    columns: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="The columns of --kg, like head,-,tail,relation, or by name: head=src.",
        ),
    ] = None,
    separator: Separator = None,
    skip_lines: SkipLines = None,
    encoding: Encoding = None,
    keep_held_out: Annotated[
        bool,
        Option(
            "--keep-held-out",
            help="Train on triples that a held-out file has too, as the paper did.",
        ),
    ] = False,
    valid: Annotated[
        list[str] | None, Option(metavar="[NAME=]FILE", help="The validation triples of --kg.")
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="[NAME=]FILE", help="The test triples of --kg.")
    ] = None,
    relation: Annotated[
        str | None, Option(metavar="NAME", help="The relation, if --kg has no column for it.")
    ] = None,
    keep_iris: Annotated[
        bool, Option("--keep-iris", help="Do not shorten the names of an RDF graph.")
    ] = False,
    wordnet: Annotated[
        Path | None,
        Option(metavar="DIR", help="WordNet's database, as a graph of words with its closure."),
    ] = None,
    senses: Annotated[
        int, Option(min=1, max=100, help="How many of a word's senses --wordnet takes.")
    ] = 4,
    closure: Annotated[
        list[str] | None,
        Option(metavar="RELATION", help="Add to --kg what chains of this relation imply."),
    ] = None,
    withhold: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Drop the triples that join a pair of these benchmarks."),
    ] = None,
    withhold_words: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Drop the triples of each word in the first column."),
    ] = None,
    link_lemmas: Annotated[
        bool, Option("--link-lemmas", help="Add triples like: dogs lemma dog.")
    ] = False,
    window: Annotated[
        int,
        Option(metavar="N", help="Link each word to the next N of its sentence: dog near barks."),
    ] = 0,
    parser: Annotated[
        str | None,
        Option(metavar="NAME_OR_DIR", help="spaCy's pipeline; by default en_core_web_sm. Or none."),
    ] = None,
    corpus_format: Annotated[
        Literal["conllu", "text", "triples", "contexts"] | None,
        Option(help="By default from the content."),
    ] = None,
    corpus_columns: Annotated[
        str | None, Option(metavar="NAMES", help="Like governor,relation,dependent,count.")
    ] = None,
    corpus_separator: Separator = None,
    corpus_skip_lines: SkipLines = None,
    corpus_encoding: Encoding = None,
    corpus_field: Annotated[
        str | None, Option(metavar="KEY", help="The field with the text, in JSON Lines.")
    ] = None,
) -> None:
    """Declare one option for each field of `PrepareSettings`. Only the signature is used."""


def with_prepare_options(
    command: Callable[..., None], only: Collection[str] | None = None
) -> Callable[..., None]:
    """Make Typer see the options of `_prepare_options` in place of the command's `**` parameter."""
    *own, _ = inspect.signature(command).parameters.values()
    parameters = inspect.signature(_prepare_options).parameters
    added = [parameters[name] for name in only or parameters]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return command
