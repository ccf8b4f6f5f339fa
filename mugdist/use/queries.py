"""Reading the queries of `entails`, `neighbours`, `score` and `predict`, as they are needed."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.entailment.items import ITEMS, is_label
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.columns import read_table
from mugdist.files.frames import TableFiles, is_frame
from mugdist.files.schema import Column, Row, Schema
from mugdist.files.triples import TRIPLES

PAIRS = Schema(
    "pairs",
    # A label column is accepted, but not used.
    (*ITEMS.columns[:2], ITEMS.columns[2]._replace(is_optional=True)),
    orders=(
        "premise,conclusion",
        "premise,conclusion,label",
        "premise,conclusion,label" + ",-" * 6,
    ),
    names_for_a_header=2,
)
# A header needs two names and there is one column, so no line is ever taken for a header.
TEXTS = Schema(
    "texts", (Column("text", may_have_any_name=True),), orders=("text",), names_for_a_header=2
)
TEXTS_AND_RELATIONS = Schema(
    "queries", (Column("text"), Column("relation")), orders=("text,relation",), names_for_a_header=2
)


def read_pairs(path: Path, dialect: Dialect) -> Iterator[Row]:
    """Read a file of pairs, and yield rows that hold a premise and a conclusion."""
    for line, (premise, conclusion, label) in read_table(path, PAIRS, dialect):
        if label and not is_label(label):
            cause = f"expected a premise and a conclusion, but {quoted(label)} follows them"
            raise bad_line(path, line, f"{cause}; separate them by a tab, or give --columns")
        yield Row(line, [premise, conclusion])


def read_texts(path: Path, dialect: Dialect) -> Iterator[Row]:
    """Read one word or phrase from each line, and its relation if the stated columns have one."""
    return read_table(path, TEXTS_AND_RELATIONS if has_relations(dialect) else TEXTS, dialect)


def read_names(path: Path, dialect: Dialect = UNSTATED) -> list[str]:
    return [name for _, [name] in read_table(path, TEXTS, dialect)]


def names_in(argument: str, given: Any, tables: TableFiles) -> list[str] | None:
    """Return the names in an argument: one, a list or a column of them, or the path of a file."""
    if given is None:
        return None
    if is_frame(given) and len(given.columns) != 1:
        raise MugdistError(f"{argument}: expected one column of names, found {len(given.columns)}")
    if is_frame(given) or isinstance(given, os.PathLike):
        is_empty = is_frame(given) and not len(given)
        return [] if is_empty else read_names(tables.paths(argument, given)[0])
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    import pandas

    values = (name.as_py() if hasattr(name, "as_py") else name for name in names)
    present = (value for value in values if pandas.isna(value) is not True)
    # pandas turns ids into floats where one is missing.
    return [str(int(n) if isinstance(n, float) and n.is_integer() else n) for n in present]


def has_relations(dialect: Dialect) -> bool:
    return "relation" in dialect.column_names


def read_triples(path: Path, dialect: Dialect) -> Iterator[Row]:
    """Yield rows that begin with a head, a relation and a tail."""
    return read_table(path, TRIPLES, dialect)
