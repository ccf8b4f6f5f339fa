"""The commands on a graph's model: `predict`, and `add`."""

import functools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mugdist.cli import options
from mugdist.cli.terminal import input_path, say, say_rows
from mugdist.cli.training import progress_display
from mugdist.commands import local
from mugdist.config.dialect import READING_OPTIONS, Dialect
from mugdist.errors import MugdistError, counted

if TYPE_CHECKING:
    from mugdist.use.predictions import Predictions


def _names(help: str) -> Any:
    return Option(metavar="FILE", help=f"{help} A name on each line; - for stdin.")


def predict(
    model: options.Model,
    relation: Annotated[list[str], Option(metavar="NAME...", help="One relation or several.")],
    heads: Annotated[Path | None, _names("Give the best tails of these.")] = None,
    tails: Annotated[Path | None, _names("Give the best heads of these.")] = None,
    candidates: Annotated[Path | None, _names("Choose among these.")] = None,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many for each name.")] = 10,
    top: Annotated[int | None, Option(min=1, metavar="N", help="Only the best N of all.")] = None,
    exclude: Annotated[
        list[Path] | None,
        Option(metavar="DATASET...", help="Leave out its links. It may be a file of triples."),
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    as_json: options.Json = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write .csv, .tsv, .parquet, .json or .jsonl.")
    ] = None,
    overwrite: options.Overwrite = False,
    columns: options.Columns = None,
    separator: options.Separator = None,
    skip_lines: options.SkipLines = None,
    encoding: options.Encoding = None,
) -> None:
    """List the likeliest links: for each of some names, or over whole relations."""
    if as_csv + as_json + bool(out) > 1:
        raise MugdistError("give only one of --csv, --json and --out")
    from mugdist.model.saved import open_model
    from mugdist.use import prediction_files, predictions
    from mugdist.use.exclusions import Exclusions
    from mugdist.use.queries import read_names

    def names(file: Path | None) -> list[str] | None:
        is_described = file is (heads or tails or candidates)
        dialect = Dialect(columns, separator, skip_lines, encoding) if is_described else Dialect()
        return read_names(input_path(file), dialect) if file else None

    loaded, _ = open_model(model, lazy=True)
    lists = names(heads), names(tails), names(candidates)
    request = predictions.PredictionRequest(relation, *lists, count, top, exclude or ())
    blocks = predictions.predict(loaded, Exclusions(loaded), request)
    if out:
        links = prediction_files.save_predictions(blocks, out, overwrite)
        say(f"Wrote {counted(links, 'link')} to {out}")
    elif as_csv or as_json:
        write = prediction_files.write_csv if as_csv else prediction_files.write_json
        write(blocks, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        say_rows(predictions.Predictions._fields, map(_shown, blocks), numbers=3)


def _shown(block: "Predictions") -> Iterator[Sequence[str]]:
    from mugdist.use.prediction_files import rows_of

    for *names, score, probability, rank in rows_of(block):
        yield (
            *names,
            f"{score:.3f}",
            "-" if probability is None else f"{probability:.2g}",
            str(rank),
        )


@functools.partial(options.with_prepare_options, only=READING_OPTIONS)
def add(
    model: options.Model,
    out: Annotated[Path, Option(metavar="NEW_MODEL", help="The folder to create.")],
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, like epochs=50.")
    ] = None,
    kg: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]PATH", help="The new entities' edges: a file, or a description."),
    ] = None,
    corpus: options.Corpus = None,
    parses: options.Parses = None,
    min_count: Annotated[int, Option(min=1, help="Leave out new words seen fewer times.")] = 1,
    **given: Any,
) -> None:
    """Give new entities or words their vectors. All that the model has stays as it is."""
    given["min_count"] = min_count
    inputs = kg, corpus or [], given, overrides or []
    added = local.add(model, out, *inputs, parses, progress_display())
    amounts = counted(added.words, "word"), counted(added.triples, "triple")
    say("Added {} from {}. The model is in {}".format(*amounts, out))
