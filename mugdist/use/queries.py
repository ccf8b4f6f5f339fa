"""Reading the queries of `entails`, `neighbours` and `score` from a file, as they are needed."""

from collections.abc import Iterator
from pathlib import Path

from mugdist.config.dialect import Dialect
from mugdist.entailment.items import ITEMS, is_label
from mugdist.errors import bad_line, quoted
from mugdist.files.columns import read_table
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
TEXTS = Schema("texts", (Column("text"),), orders=("text",), names_for_a_header=2)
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


def has_relations(dialect: Dialect) -> bool:
    return "relation" in dialect.column_names


def read_triples(path: Path, dialect: Dialect) -> Iterator[Row]:
    """Yield rows that begin with a head, a relation and a tail."""
    return read_table(path, TRIPLES, dialect)
