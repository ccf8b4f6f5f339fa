"""The options that shape a dataset, for `mugdist prepare` and slurm/prepare.sh alike."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from mugdist.cli import options

ParsesOption = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keeps the parses of raw text; by default parses/ beside --out."),
]


def _settings(
    min_count: options.MinCount = 5,
    seed: options.ShuffleSeed = 0,
    shard_triples: options.ShardTriples = 2**20,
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
    separator: options.Separator = None,
    skip_lines: options.SkipLines = None,
    encoding: options.Encoding = None,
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
        Option(metavar="NAME_OR_DIR", help="spaCy's pipeline; by default en_core_web_sm."),
    ] = None,
    corpus_format: Annotated[
        Literal["conllu", "text", "triples", "contexts"] | None,
        Option(help="By default from the content."),
    ] = None,
    corpus_columns: Annotated[
        str | None, Option(metavar="NAMES", help="Like governor,relation,dependent,count.")
    ] = None,
    corpus_separator: options.Separator = None,
    corpus_skip_lines: options.SkipLines = None,
    corpus_encoding: options.Encoding = None,
    corpus_field: Annotated[
        str | None, Option(metavar="KEY", help="The field with the text, in JSON Lines.")
    ] = None,
) -> None:
    """Declare one option for each field of `PrepareSettings`. Only the signature is used."""


def taking_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Make Typer see the options of `_settings` in place of the command's `**` parameter."""
    *own, _ = inspect.signature(command).parameters.values()
    added = inspect.signature(_settings).parameters.values()
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return command
