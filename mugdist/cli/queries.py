"""The commands that query a trained model."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mugdist.cli import options
from mugdist.cli.terminal import say, say_json, say_table
from mugdist.config.dialect import Dialect
from mugdist.errors import MugdistError

if TYPE_CHECKING:
    from mugdist.files.tables import Row
    from mugdist.use.embeddings import Embeddings

_MOST_LINES_EXPLAINED = 10
_log = logging.getLogger(__name__)

_Composition = Annotated[
    Literal["add", "Rh", "Rt", "BiD"] | None,
    Option(help="How phrases are composed; by default the one that a sweep chose, or add."),
]


def entails(
    model: options.Model,
    premise: Annotated[str | None, Argument(metavar="[PREMISE]", help='Like "red car".')] = None,
    conclusion: Annotated[str | None, Argument(metavar="[CONCLUSION]", help="Like car.")] = None,
    file: Annotated[
        Path | None, Option("--file", metavar="FILE", help="A pair on each line; - for stdin.")
    ] = None,
    composition: _Composition = None,
    vectors_only: Annotated[
        bool, Option("--vectors-only", help="Do not look the nouns up in the calibration's graph.")
    ] = False,
    columns: options.Columns = None,
    separator: options.Separator = None,
    skip_lines: options.SkipLines = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Say whether a word or phrase entails another."""
    pairs = [[text for text in (premise, conclusion) if text is not None]]
    if len(pairs[0]) != (0 if file else 2):
        raise MugdistError('give a premise and a conclusion, like "red car" vehicle, or --file')
    from mugdist.use import queries
    from mugdist.use.embeddings import Entailment, load

    dialect = Dialect(columns, separator, skip_lines, encoding)
    rows = queries.read_pairs(_input(file), dialect) if file else []
    loaded = load(model, lazy=True)
    known = pairs
    if file:
        pairs, known = _all_and_answerable(
            file,
            rows,
            accepts=lambda texts: all(
                loaded.understands(t, composition=composition) for t in texts
            ),
            ask=lambda texts: loaded.entails(*texts, composition=composition),
        )
    sides = [pair[0] for pair in known], [pair[1] for pair in known]
    verdicts = loaded.entails(*sides, composition=composition, use_graph=not vectors_only)
    found = zip(map(tuple, known), verdicts, strict=True)
    answers = {pair: asdict(answer) for pair, answer in found}
    unknown = dict.fromkeys(field.name for field in fields(Entailment))
    records = [{"premise": p, "conclusion": c} | answers.get((p, c), unknown) for p, c in pairs]
    if as_json:
        say_json(records if file else records[0])
    else:
        show_entailments(records)


def calibrate(
    model: options.Model,
    dataset: Annotated[Path, Option(metavar="DIR", help="The one that the model was trained on.")],
    items: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Labelled items with their adjective's class."),
    ] = None,
    modifiers: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="Lists of modifiers with their class.")
    ] = None,
    columns: options.Columns = None,
    separator: options.Separator = None,
    skip_lines: options.SkipLines = None,
    encoding: options.Encoding = None,
) -> None:
    """Fit entailment to the dataset and to any labels, and store it with the model."""
    from mugdist.entailment.calibrate import calibrate

    dialect = Dialect(columns, separator, skip_lines, encoding)
    fitted = calibrate(model, dataset, items or [], modifiers or [], dialect=dialect)
    bases = [f"{fitted.adjectives:,} modifiers"] * bool(fitted.labels)
    bases += ["the use of adjectives"] * bool(fitted.usage) + [f"{fitted.pairs:,} pairs of nouns"]
    say(
        f"Calibrated {model} on {' and '.join(bases)}. `entails` now gives "
        f"{'supervised' if fitted.labels else 'label-free'} answers, unless it is given a "
        "--composition."
    )


def neighbours(
    model: options.Model,
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT]...", help='Words, or phrases like "red car".')
    ] = None,
    file: Annotated[
        Path | None, Option("--file", metavar="FILE", help="A text on each line; - for stdin.")
    ] = None,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many for each.")] = 10,
    relation: Annotated[
        str | None, Option(metavar="NAME", help="List the likeliest tails under it instead.")
    ] = None,
    reverse: Annotated[bool, Option("--reverse", help="With --relation: the heads.")] = False,
    exclude: Annotated[
        Path | None, Option(metavar="DATASET", help="With --relation: leave out its triples.")
    ] = None,
    composition: _Composition = None,
    columns: options.Columns = None,
    separator: options.Separator = None,
    skip_lines: options.SkipLines = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """List the words nearest to a word or phrase, or its likeliest tails under a relation."""
    if bool(texts) == bool(file):
        raise MugdistError('give words or phrases, like dog "red car", or --file')
    from mugdist.use import queries
    from mugdist.use.embeddings import load

    dialect = Dialect(columns, separator, skip_lines, encoding)
    has_column = bool(file) and queries.has_relations(dialect)
    if relation and has_column:
        raise MugdistError("give either --relation or a column of relations")
    if (reverse or exclude) and not (relation or has_column):
        raise MugdistError(f"{'--reverse' if reverse else '--exclude'} needs --relation")
    rows = queries.read_texts(_input(file), dialect) if file else []
    loaded = load(model)
    asked = known = [[text] for text in texts or []]
    if file:
        has_relation = _relations_of(loaded)
        asked, known = _all_and_answerable(
            file,
            rows,
            accepts=lambda row: row[0] in loaded and all(map(has_relation, row[1:])),
            ask=lambda row: loaded.tails(row[0], row[1]) if has_column else loaded.vector(row),
        )
    heads = [row[0] for row in known]
    if relation or has_column:
        names = relation or [row[1] for row in known]
        matches = loaded.tails(
            heads, names, count, reverse=reverse, exclude=exclude, composition=composition
        )
    else:
        matches = loaded.neighbours(heads, count, composition=composition)
    found = zip(map(tuple, known), matches, strict=True)
    answers = {row: [match._asdict() for match in each] for row, each in found}
    records = [
        dict(zip(("text", "relation"), row, strict=False)) | {"matches": answers.get(tuple(row))}
        for row in asked
    ]
    if as_json:
        say_json(records)
    elif relation or has_column:
        _show_matches(records, "head" if reverse else "tail", "score")
    else:
        _show_matches(records, "neighbour", "cosine")


def score(
    model: options.Model,
    triple: Annotated[
        list[str] | None, Argument(metavar="[HEAD RELATION TAIL]", help="One triple.")
    ] = None,
    file: Annotated[
        Path | None, Option("--file", metavar="FILE", help="A triple on each line; - for stdin.")
    ] = None,
    composition: _Composition = None,
    columns: options.Columns = None,
    separator: options.Separator = None,
    skip_lines: options.SkipLines = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Give the model's score of a triple. Higher is likelier."""
    asked = known = [triple or []]
    if len(asked[0]) != (0 if file else 3):
        raise MugdistError(
            "give a head, a relation and a tail, like dog _hypernym animal, or --file"
        )
    from mugdist.use import queries
    from mugdist.use.embeddings import load

    dialect = Dialect(columns, separator, skip_lines, encoding)
    rows = queries.read_triples(_input(file), dialect) if file else []
    loaded = load(model, lazy=True)
    if file:
        has_relation = _relations_of(loaded)
        asked, known = _all_and_answerable(
            file,
            rows,
            accepts=lambda row: row[0] in loaded and has_relation(row[1]) and row[2] in loaded,
            ask=lambda row: loaded.score(row[0], row[1], row[2]),
        )
    heads, names, tails = ([row[column] for row in known] for column in range(3))
    found = loaded.score(heads, names, tails, composition=composition)
    scores = dict(zip(map(tuple, known), found, strict=True))
    records = [
        {"head": h, "relation": r, "tail": t, "score": scores.get((h, r, t))} for h, r, t in asked
    ]
    if as_json:
        say_json(records if file else records[0])
    else:
        _show_scores(records)


def export(
    model: options.Model,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")],
    format: Annotated[
        Literal["word2vec", "word2vec-binary", "tsv", "npz"] | None,
        Option(help="By default from the suffix: .bin, .tsv, .npz, and else word2vec's text."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that exists.")] = False,
) -> None:
    """Write a model's word vectors for gensim, TensorBoard's projector or NumPy."""
    from mugdist.use.embeddings import load

    loaded = load(model)
    files = " and ".join(map(str, loaded.export(out, format, overwrite=overwrite)))
    say(f"Wrote {len(loaded):,} vectors of dimension {loaded.dim} to {files}")


def _input(file: Path) -> Path:
    return Path("/dev/stdin") if str(file) == "-" else file


def _relations_of(model: "Embeddings") -> Callable[[str], bool]:
    """Return a test of whether a name stands for exactly one of the model's relations."""
    from mugdist.use.matches import spellings

    names = Counter(each for relation in model.relations for each in spellings(*relation))
    return lambda name: names[name] == 1


def _all_and_answerable(
    file: Path,
    rows: "list[Row]",
    accepts: Callable[[list[str]], bool],
    ask: Callable[[list[str]], object],
) -> tuple[list[list[str]], list[list[str]]]:
    """Return all queries, and those that the model can answer.

    The others only get a warning, so that one unknown word does not stop a long file. It is the
    error that `ask` raises for them.
    """
    unknown = [row for row in rows if not accepts(row.fields)]
    for line, texts in unknown[:_MOST_LINES_EXPLAINED]:
        try:
            ask(texts)
        except MugdistError as error:
            _log.warning("%s:%d: %s", file, line, error)
    if unknown:
        _log.warning("%s of %s lines have no answer", f"{len(unknown):,}", f"{len(rows):,}")
    skipped = {row.line for row in unknown}
    return [row.fields for row in rows], [row.fields for row in rows if row.line not in skipped]


def show_entailments(records: Sequence[dict[str, Any]]) -> None:
    def verdict(record: dict[str, Any]) -> list[str]:
        if record["score"] is None:
            return ["unknown", "-", "-"]
        numbers = (f"{record[key]:.3f}" for key in ("probability", "score"))
        return ["yes" if record["entails"] else "no", *numbers]

    rows = ([record["premise"], record["conclusion"], *verdict(record)] for record in records)
    header = ["premise", "conclusion", "entails", "probability", "score"]
    if not any(record["reason"] for record in records):
        say_table(header, rows, text_columns=3)
        return
    kind = "supervised" if any(record["supervised"] for record in records) else "label-free"
    reasons = (record["reason"] or "-" for record in records)
    explained = ([*row[:3], reason, *row[3:]] for row, reason in zip(rows, reasons, strict=True))
    say_table([*header[:3], f"reason ({kind})", *header[3:]], explained, text_columns=4)


def _show_matches(records: Sequence[dict[str, Any]], kind: str, measure: str) -> None:
    asked = ["text", "relation"] if any("relation" in record for record in records) else ["text"]
    rows = []
    for record in records:
        query = [record[key] for key in asked]
        if record["matches"] is None:
            rows.append([*query, "(unknown)", "-"])
        for match in record["matches"] or ():
            rows.append([*query, match["word"], f"{match['score']:.3f}"])
    say_table((*asked, kind, measure), rows, text_columns=len(asked) + 1)


def _show_scores(records: Sequence[dict[str, Any]]) -> None:
    triple = "head", "relation", "tail"
    scores = ("unknown" if each["score"] is None else f"{each['score']:.3f}" for each in records)
    rows = ([*(r[key] for key in triple), score] for r, score in zip(records, scores, strict=True))
    say_table((*triple, "score"), rows, text_columns=len(triple))
