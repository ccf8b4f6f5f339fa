"""The commands that query a trained model."""

import itertools
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mugdist.cli import options
from mugdist.cli.terminal import input_path, say, say_json, say_rows, say_table
from mugdist.config.dialect import Dialect
from mugdist.errors import MugdistError
from mugdist.progress import Progress

if TYPE_CHECKING:
    from mugdist.files.schema import Row
    from mugdist.use.embeddings import Embeddings

_MOST_LINES_EXPLAINED = 10
_ROWS_PER_BLOCK = 2**15  # of the output; a block is read, answered and printed before the next
_log = logging.getLogger(__name__)

_Columns = list[Sequence[str]]  # some queries, by column
_Answers = Iterable[tuple[_Columns, Sequence[Any]]]  # blocks of queries, each with their answers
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
    pair = [text for text in (premise, conclusion) if text is not None]
    if len(pair) != (0 if file else 2):
        raise MugdistError('give a premise and a conclusion, like "red car" vehicle, or --file')
    from mugdist.use import queries
    from mugdist.use.embeddings import Entailment, load

    loaded = load(model, lazy=True)

    def accepts(sides: _Columns) -> Iterable[bool]:
        pairs = zip(*sides, strict=True)
        return (all(loaded.understands(t, composition=composition) for t in p) for p in pairs)

    def answer(sides: _Columns) -> list[Entailment]:
        return loaded.entails(*sides, composition=composition, use_graph=not vectors_only)

    if file:
        rows = queries.read_pairs(
            input_path(file), Dialect(columns, separator, skip_lines, encoding)
        )
        answers = _answer_file(file, rows, accepts, answer)
    else:
        answers = _answer_arguments([[text] for text in pair], answer)
    unknown = dict.fromkeys(field.name for field in fields(Entailment))
    records = [
        {"premise": p, "conclusion": c} | (unknown if verdict is None else asdict(verdict))
        for sides, verdicts in answers
        for p, c, verdict in zip(*sides, verdicts, strict=True)
    ]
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
        list[Path] | None, Option(metavar="DATASET", help="With --relation: leave out its triples.")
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
    from mugdist.use.embeddings import Match, load

    dialect = Dialect(columns, separator, skip_lines, encoding)
    has_column = bool(file) and queries.has_relations(dialect)
    if relation and has_column:
        raise MugdistError("give either --relation or a column of relations")
    if (reverse or exclude) and not (relation or has_column):
        raise MugdistError(f"{'--reverse' if reverse else '--exclude'} needs --relation")
    loaded = load(model, lazy=True)

    def accepts(asked: _Columns) -> Iterable[bool]:
        if has_column:
            return _knows(loaded, asked[0], asked[1], reverse)
        return loaded.knows(asked[0], relation, reverse=reverse)

    def answer(asked: _Columns) -> list[list[Match]]:
        if not (relation or has_column):
            return loaded.neighbours(asked[0], count, composition=composition)
        names = relation or list(asked[1])
        return loaded.tails(
            asked[0], names, count, reverse=reverse, exclude=exclude, composition=composition
        )

    if file:
        rows = queries.read_texts(input_path(file), dialect)
        answers = _answer_file(file, rows, accepts, answer, max(1, _ROWS_PER_BLOCK // count))
    else:
        answers = _answer_arguments([texts or []], answer)
    keys = ["text", "relation"] if has_column else ["text"]
    if as_json:
        _say_records([*keys, "matches"], answers, lambda found: [m._asdict() for m in found])
        return
    side = "head" if reverse else "tail"
    titles = [side, "score"] if relation or has_column else ["neighbour", "cosine"]
    say_rows([*keys, *titles], itertools.starmap(_rows_of_matches, answers))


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
    """Give the model's score of a link. Higher is likelier."""
    if len(triple or ()) != (0 if file else 3):
        raise MugdistError("give a head, a relation and a tail, like dog is_a animal, or --file")
    from mugdist.use import queries
    from mugdist.use.embeddings import load

    loaded = load(model, lazy=True)

    def accepts(asked: _Columns) -> Iterable[bool]:
        tests = _knows(loaded, asked[0], asked[1], False), _knows(loaded, asked[2], asked[1], True)
        return map(all, zip(*tests, strict=True))

    def answer(asked: _Columns) -> list[float]:
        return loaded.score(asked[0], list(asked[1]), asked[2], composition=composition)

    if file:
        rows = queries.read_triples(
            input_path(file), Dialect(columns, separator, skip_lines, encoding)
        )
        answers = _answer_file(file, rows, accepts, answer)
    else:
        answers = _answer_arguments([[text] for text in triple or ()], answer)
    header = ["head", "relation", "tail", "score"]
    if not as_json:
        say_rows(header, itertools.starmap(_rows_of_scores, answers))
    elif file:
        _say_records(header, answers, float)
    else:
        [(_, found)] = answers
        say_json(dict(zip(header, [*(triple or ()), *found], strict=True)))


def export(
    model: options.Model,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")],
    format: Annotated[
        Literal["word2vec", "word2vec-binary", "tsv", "npz"] | None,
        Option(help="By default from the suffix: .bin, .tsv, .npz, and else word2vec's text."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model's word vectors for gensim, TensorBoard's projector or NumPy."""
    from mugdist.use.embeddings import load

    loaded = load(model, lazy=True)
    files = " and ".join(map(str, loaded.export(out, format, overwrite=overwrite)))
    say(f"Wrote {len(loaded):,} vectors of dimension {loaded.dim} to {files}")


def _knows(
    model: "Embeddings", texts: Sequence[str], relations: Sequence[str], reverse: bool
) -> list[bool]:
    """Tell for each text whether the model has it, and just one relation of the name beside it."""
    from mugdist.links.names import relation_spellings

    counts = Counter(each for relation in model.relations for each in relation_spellings(*relation))
    has_relation = [counts[name] == 1 for name in relations]
    own, names = ([*itertools.compress(each, has_relation)] for each in (texts, relations))
    is_known = iter(model.knows(own, names, reverse=reverse))
    return [has and next(is_known) for has in has_relation]


def _answer_arguments(asked: _Columns, answer: Callable[[_Columns], Sequence[Any]]) -> _Answers:
    return [(asked, answer(asked))]


def _answer_file(
    file: Path,
    rows: "Iterator[Row]",
    accepts: Callable[[_Columns], Iterable[bool]],
    answer: Callable[[_Columns], Sequence[Any]],
    size: int = _ROWS_PER_BLOCK,
) -> _Answers:
    """Answer `size` rows at a time. One that the model does not accept gets None.

    So one unknown word does not stop a long file. Its warning is the error that `answer` raises.
    """
    unknown = 0
    with Progress(f"answering {file}", unit="lines") as progress:
        while block := list(itertools.islice(rows, size)):
            asked: _Columns = list(zip(*(row.fields for row in block), strict=True))
            is_accepted = list(accepts(asked))
            refused = [row for row, is_in in zip(block, is_accepted, strict=True) if not is_in]
            for line, texts in refused[: max(0, _MOST_LINES_EXPLAINED - unknown)]:
                try:
                    answer([[text] for text in texts])
                except MugdistError as error:
                    _log.warning("%s:%d: %s", file, line, error)
            unknown += len(refused)
            found = iter(answer([[*itertools.compress(column, is_accepted)] for column in asked]))
            yield asked, [next(found) if is_in else None for is_in in is_accepted]
            progress.advance(len(block))
    if unknown:
        _log.warning("%s of %s lines have no answer", f"{unknown:,}", f"{progress.done:,}")


def _say_records(keys: list[str], answers: _Answers, as_value: Callable[[Any], object]) -> None:
    """Print a JSON list as it grows, a record on each line. After an error it stays unclosed."""
    encode, before = json.JSONEncoder(allow_nan=False).encode, "["
    for asked, found in answers:
        values = (None if each is None else as_value(each) for each in found)
        rows = zip(*asked[: len(keys) - 1], values, strict=True)
        lines = ",\n  ".join([encode(dict(zip(keys, row, strict=True))) for row in rows])
        print(f"{before}\n  {lines}", end="", flush=True)
        before = ","
    say("[]" if before == "[" else "\n]")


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


def _rows_of_matches(asked: _Columns, found: Sequence[Any]) -> Iterator[Sequence[str]]:
    for *query, matches in zip(*asked, found, strict=True):
        if matches is None:
            yield [*query, "(unknown)", "-"]
        for word, number in matches or ():
            yield [*query, word, f"{number:.3f}"]


def _rows_of_scores(asked: _Columns, found: Sequence[float | None]) -> Iterator[Sequence[str]]:
    scores = ["unknown" if each is None else f"{each:.3f}" for each in found]
    return zip(*asked[:3], scores, strict=True)
