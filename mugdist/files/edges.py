"""A knowledge graph as a table: head, relation and tail, perhaps with a weight or a label."""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted
from mugdist.files.columns import OpenTable, open_table
from mugdist.files.edge_columns import EDGES, TRIPLES, truth_of
from mugdist.files.fields import bare_name
from mugdist.files.schema import IGNORED, Order, as_number
from mugdist.files.statements import GraphFile, Split, Statement, require_no_tab_or_newline

# Warn that the first row may be a header only if there are at least this many rows per relation.
_ROWS_TO_DOUBT_THE_FIRST = 2
_LARGEST_WEIGHT = 1e30  # fits float32
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_log = logging.getLogger(__name__)


def open_edges(path: Path, dialect: Dialect, split: Split) -> GraphFile:
    # One --columns describes all of a graph's files. Often only the training file has weights, and
    # only the others have labels.
    may_lack = split != "train" or "label" in dialect.column_names
    dialect = replace(dialect, may_lack_extras=may_lack)
    try:
        table = open_table(path, EDGES if dialect.relation else TRIPLES, dialect)
    except MissingColumnError as error:
        if dialect.relation or error.missing not in ([], ["relation"]):
            raise
        remedy = "if every edge has the same relation, give it, like --relation related_to"
        raise MugdistError(f"{error}; {remedy}") from None
    rows: Iterator[_Row] = (_Row.of(line, fields, dialect.relation) for line, fields in table.rows)
    if split != "train" and _has_labels_for_weights(path, table):
        table = table._replace(order=["label" if c == "weight" else c for c in table.order])
        rows = (row._replace(weight="", label=row.weight) for row in rows)
    if table.header and not dialect.columns:
        _refuse_unread_labels(path, table, table.header)
        _refuse_a_late_source(path, table.order, table.header)
    if dialect.skip_lines is None and not table.header:
        rows = _doubting_the_first(path, rows)
    statements = _statements(path, rows, "label" in table.order, has_weights=split == "train")
    return GraphFile(table.describe(), statements, Counter(), table.order, bool(table.header))


class _Row(NamedTuple):
    line: int
    head: str
    relation: str
    tail: str
    weight: str
    label: str

    @classmethod
    def of(cls, line: int, fields: list[str], relation: str | None) -> "_Row":
        return cls(line, fields[0], relation, *fields[1:]) if relation else cls(line, *fields)


def _statements(
    path: Path, rows: Iterator[_Row], has_labels: bool, has_weights: bool
) -> Iterator[Statement]:
    first = None
    for row in rows:
        first = first or row
        require_no_tab_or_newline(path, row.line, [row.head, row.relation, row.tail])
        weight = None
        if has_weights and first.weight:
            weight = _weight(path, row.line, row.weight)
        elif has_weights and row.weight:
            raise bad_line(path, first.line, f"the weight is empty, but line {row.line} has one")
        if (is_true := truth_of(row.label) if has_labels else True) is None:
            cause = f"the label must be 1, 0, -1, true, false, yes or no, found {quoted(row.label)}"
            raise bad_line(path, row.line, cause)
        yield Statement(row.head, row.relation, row.tail, weight, is_true)


def _are_labels(values: list[str]) -> bool:
    """Tell whether all the values mark a triple as true or false, and one marks it as false."""
    truths = {*map(truth_of, values)}
    return None not in truths and False in truths


def _has_labels_for_weights(path: Path, table: OpenTable) -> bool:
    """Tell whether the column of a held-out file that --columns calls weights holds labels."""
    if "weight" not in table.order or "label" in table.order:
        return False
    place = table.order.index("weight")
    if table.header:
        return bare_name(table.header[place]) == "label"
    are_labels = _are_labels(values := table.values(place))
    if are_labels and {*map(as_number, values)} <= {0, 1}:
        raise MugdistError(
            f"{path}: column {place + 1} may hold weights, or mark false triples with 0; add a "
            "header that calls it weight or label"
        )
    return are_labels


def _refuse_unread_labels(path: Path, table: OpenTable, header: list[str]) -> None:
    """Refuse a column called label with two unknown values, since one may mark false triples."""
    for place, name in enumerate(table.order):
        is_unread = name == IGNORED and bare_name(header[place]) == "label"
        if is_unread and len(values := sorted({*table.values(place)})) == 2:
            raise MugdistError(
                f"{path}: the column {quoted(header[place])} holds {quoted(values[0])} and "
                f"{quoted(values[1])}; if it marks false triples, write 1 and 0 in it, and if all "
                "are true, give --columns label=-"
            )


def _refuse_a_late_source(path: Path, order: Order, header: list[str]) -> None:
    """Refuse a header like `drug,relation,target,source`, whose source may be a provenance."""
    head, tail = order.index("head"), order.index("tail")
    earlier = [header[at] for at in range(tail) if order[at] == IGNORED and header[at]]
    if head > tail and earlier and bare_name(header[head]) in ("source", "src"):
        own, other = (shlex.quote(f"head={name}") for name in (header[head], earlier[-1]))
        raise MugdistError(
            f"{path}: the column {quoted(header[head])} may be the head, or tell where a triple "
            f"comes from; give --columns {own} or --columns {other}"
        )


def _doubting_the_first(path: Path, rows: Iterator[_Row]) -> Iterator[_Row]:
    """Pass the rows on, and then warn if the first seems to have been a header."""
    yield (first := next(rows))
    relations = Counter[str]()
    for row in rows:
        relations[row.relation] += 1
        yield row
    is_repetitive = relations.total() >= _ROWS_TO_DOUBT_THE_FIRST * len(relations)
    if relations and is_repetitive and first.relation not in relations:
        _log.warning(
            "%s:%d: (%s) is read as a triple, but no other has its relation; if it is a header or "
            "a title, give --skip-lines %d, and --columns unless they are head,relation,tail",
            path,
            first.line,
            ", ".join(map(quoted, (first.head, first.relation, first.tail))),
            first.line,
        )


def _weight(path: Path, line: int, text: str) -> float:
    weight = as_number(text)
    if _MAY_BE_THOUSANDS.fullmatch(text):
        cause = f"the comma in the weight {quoted(text)} may mark thousands or decimals"
        raise bad_line(path, line, f"{cause}; save the weights with a decimal point and no comma")
    if weight is None or not 0 <= weight <= _LARGEST_WEIGHT:
        cause = f"the weight must be a number from 0 to {_LARGEST_WEIGHT:g}, found {quoted(text)}"
        raise bad_line(path, line, f"{cause}; to ignore all weights, write - for them in --columns")
    return abs(weight)  # since -0 has the bits of a negative number
