"""Finding the benchmarks in a folder, an archive or one file. Each kind reads its own files."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.entailment.items import ITEMS, is_label
from mugdist.errors import MugdistError, bad_line
from mugdist.evaluate.catalogue import BENCHMARKS
from mugdist.evaluate.file_names import known_key
from mugdist.evaluate.hypernymy import HYPERNYMY, LABELLED_PAIRS
from mugdist.evaluate.kind import Data
from mugdist.evaluate.questions import QUESTIONS
from mugdist.evaluate.ratings import GRADED_PAIRS, PAIRS, PHRASE_PAIRS, is_phrase_type
from mugdist.files.archives import files_in, is_pipe, require_file
from mugdist.files.columns import Schema
from mugdist.files.tables import SAMPLE_ROWS, read_rows
from mugdist.plugins import VARIABLE

Benchmarks = dict[str, Data]  # what each kind has read, by its name

_log = logging.getLogger(__name__)


def no_benchmarks() -> Benchmarks:
    return {name: {} for name in BENCHMARKS}


def read_benchmarks(folder: Path, dialect: Dialect = UNSTATED, answers: bool = False) -> Benchmarks:
    """Read a folder, an archive, or one file of any name, which `dialect` describes.

    With `answers`, a file of items holds questions for `entails`, and not a split of PLANE.
    """
    files = files_in(folder)
    if not folder.is_dir() and len(files) <= 1:
        return no_benchmarks() | _read_one(files[0] if files else folder, dialect, answers)
    if dialect != UNSTATED:
        raise MugdistError(
            f"{folder}: --columns, --separator, --skip-lines and --encoding describe one file; "
            "give that as --benchmarks"
        )
    found = {name: kind.read_folder(folder, files) for name, kind in BENCHMARKS.items()}
    if not any(each.data for each in found.values()):
        expected = ", ".join(name for kind in BENCHMARKS.values() for name in kind.usual_files)
        raise MugdistError(
            f"{folder}: no benchmark here; expected {expected}. Give a set of your own as "
            f"--benchmarks {files[0] if files else 'FILE'}, or name the module of your own kind "
            f"of benchmark in {VARIABLE}"
        )
    used = {place for each in found.values() for p in each.paths for place in (p, *p.parents)}
    if folder.is_dir() and (others := [path.name for path in files if path not in used]):
        _log.info("left out, unless given as --benchmarks FILE: %s", ", ".join(others))
    return {name: each.data for name, each in found.items()}


def read_several(
    paths: Sequence[Path], dialect: Dialect = UNSTATED, answers: bool = False
) -> Benchmarks:
    joined = no_benchmarks()
    for path in paths:
        for name, data in read_benchmarks(path, dialect, answers).items():
            if joined[name].keys() & data.keys():
                raise MugdistError(
                    f"{path}: another of --benchmarks has the same set, or entailment items too; "
                    "evaluate them one at a time"
                )
            joined[name] |= data
    return joined


def _read_one(path: Path, dialect: Dialect, answers: bool) -> Benchmarks:
    """Read a file as the kind that claims its name, or else the kind that its columns suggest."""
    require_file(path)
    kinds = [kind for kind in BENCHMARKS.values() if kind.claims(path)]
    if not kinds:
        schema = _schema_of(path, dialect)
        kinds = [kind for kind in BENCHMARKS.values() if kind.schema is schema]
        kinds = [QUESTIONS] if answers and schema is ITEMS else kinds
    return {kind.name: kind.read_file(path, dialect) for kind in kinds}


def _schema_of(path: Path, dialect: Dialect) -> Schema:
    def named_by(fields: list[str]) -> Schema | None:
        """Return the schema that a header names. The entailment sets need all their names."""
        graded, labelled = (schema.named_in(fields) for schema in (GRADED_PAIRS, LABELLED_PAIRS))
        is_similarity = PAIRS.is_header(fields) and PAIRS.named_in(fields)["rating"]
        if all(graded.values()) and not (is_similarity or labelled["label"]):
            return GRADED_PAIRS
        if all(labelled[name] for name in LABELLED_PAIRS.required) and not is_similarity:
            return LABELLED_PAIRS
        return next((s for s in (PHRASE_PAIRS, ITEMS, PAIRS) if s.is_header(fields)), None)

    if dialect.columns:
        return named_by(dialect.column_names) or PAIRS
    if is_pipe(path):
        raise MugdistError(f"{path}: a pipe can be read only once, so give its --columns")
    table = read_rows(path, 3, dialect, lambda fields: bool(named_by([*fields])))
    rows = list(itertools.islice(table, SAMPLE_ROWS))
    named = named_by(rows[0].fields)
    if named is LABELLED_PAIRS and not HYPERNYMY.has_labels(rows):
        named = PAIRS  # a column of ratings may have any name
    if named and (named is not PAIRS or PAIRS.named_in(rows[0].fields)["rating"]):
        return named
    body = [row.fields for row in rows[1:] or rows]
    if any(map(is_phrase_type, body[0])):
        return PHRASE_PAIRS
    columns = list(zip(*body, strict=True))
    labels = [column for column in columns[2:] if 2 * sum(map(is_label, column)) > len(column)]
    if not labels or known_key(path):
        return PAIRS
    has_phrases = any(" " in field for fields in body for field in fields)
    if not named and (has_phrases or labels[0][0].isalpha()):
        return ITEMS
    raise bad_line(
        path,
        rows[0].line,
        "cannot tell whether 0 and 1 are labels or ratings; give --columns "
        f"{ITEMS.orders[0]} or --columns {PAIRS.orders[0]}",
    )
