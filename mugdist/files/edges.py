"""A knowledge graph as a table: head, relation and tail, perhaps with a weight or a label."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mugdist.config.dialect import Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted
from mugdist.files.columns import Table, open_table
from mugdist.files.fields import is_index
from mugdist.files.schema import IGNORED, NO_HEADER, Column, Guess, Schema, as_number, is_number
from mugdist.files.statements import GraphFile, Split, Statement, require_no_tab_or_newline

_TRUTH: dict[str | float, bool] = {
    **dict.fromkeys((1, "true", "yes"), True),
    **dict.fromkeys((0, -1, "false", "no"), False),
}
# Warn that the first row may be a header only if there are at least this many rows per relation.
_ROWS_TO_DOUBT_THE_FIRST = 2
_LARGEST_WEIGHT = 1e30  # fits float32
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_log = logging.getLogger(__name__)

_Values = Sequence[str]  # of one column


def _truth(text: str) -> bool | None:
    return _TRUTH.get(text.lower() if (number := as_number(text)) is None else number)


def _guess_triples(columns: list[_Values], is_numbered: bool) -> Guess:
    """Tell what the columns of a graph without a header may be."""
    plain = ["head", "relation", "tail"]
    if len(columns) == len(plain):
        if _is_list_of_edges(*columns):
            return Guess([["head", "tail", "weight"], plain], "the last looks like weights")
        return Guess([plain])
    if len(columns) > len(plain) + 1:
        return Guess([_by_variety(columns, is_numbered)], NO_HEADER)
    first, second, third, last = columns
    may_be_numbered = (is_numbered or is_index(first)) and not _are_numbers(third)
    numbered = [[IGNORED, *plain]] * may_be_numbered
    if numbered and is_numbered and (_are_numbers(second) or not _has_fractions(last)):
        return Guess(numbered)
    guess = _with_last_column(plain, last)
    if not numbered:
        return guess
    if _are_numbers(second):  # they cannot be relations
        return Guess(numbered)
    doubt = "the first may hold row numbers" if guess.doubt in ("", NO_HEADER) else guess.doubt
    return Guess([guess.orders[0], *numbered], doubt)


def _guess_edges(columns: list[_Values], is_numbered: bool) -> Guess:
    """Tell the same for a file that has no column of relations."""
    plain = ["head", "tail"]
    if len(columns) == len(plain):
        return Guess([plain])
    if len(columns) == len(plain) + 1 and not is_numbered:
        return _with_last_column(plain, columns[-1])
    order = [IGNORED] * is_numbered + plain + [IGNORED] * len(columns)
    return Guess([order[: len(columns)]], NO_HEADER)


def _with_last_column(before: list[str], last: _Values) -> Guess:
    label, weight, ignored = ([*before, name] for name in ("label", "weight", IGNORED))
    if None not in map(_truth, last):
        if 0 in map(as_number, last):
            return Guess([label, weight], "the last may hold labels or weights")
        return Guess([label])
    if _are_numbers(last):
        return Guess([weight, ignored], "the last looks like weights")
    return Guess([ignored], NO_HEADER)


def _is_list_of_edges(first: _Values, second: _Values, last: _Values) -> bool:
    """Tell whether three columns may be two words and a weight."""
    shares_words = not _are_numbers(first) and not {*first}.isdisjoint(second)
    return _has_fractions(last) or (_are_numbers(last) and shares_words)


def _by_variety(columns: list[_Values], is_numbered: bool) -> list[str]:
    """Suggest the two most varied columns of words as head and tail, and the next as relation."""
    places = range(is_numbered, len(columns))
    ranked = sorted(places, key=lambda at: (_are_numbers(columns[at]), -len({*columns[at]})))
    head, tail = sorted(ranked[:2])
    names = {head: "head", tail: "tail", ranked[2]: "relation"}
    return [names.get(at, IGNORED) for at in range(len(columns))]


def _are_numbers(values: _Values) -> bool:
    return all(map(is_number, values))


def _has_fractions(values: _Values) -> bool:
    return _are_numbers(values) and any((as_number(text) or 0) % 1 for text in values)


_HEAD, _RELATION, _TAIL, *_EXTRAS = _COLUMNS = (
    Column(
        "head",
        "subject subj source src from h s lhs entity1 word1 node1 headentity xname startid",
    ),
    Column("relation", "predicate pred label rel r p type", lambda name: not is_number(name)),
    Column("tail", "object obj target dst to t o rhs entity2 word2 node2 tailentity yname endid"),
    Column("weight", "weights edgeweight", is_optional=True),
    Column(
        "label",
        "truth istrue",
        lambda text: _truth(text) is not None,
        is_optional=True,
        is_tentative=True,
    ),
)
TRIPLES = Schema(
    "triples",
    _COLUMNS,
    orders=("head,relation,tail",),
    names_for_a_header=3,  # `head` and `tail` are words too
    guess=_guess_triples,
)
_EDGES = Schema(
    "edges", (_HEAD, _TAIL, *_EXTRAS), ("head,tail",), names_for_a_header=2, guess=_guess_edges
)


def open_edges(path: Path, dialect: Dialect, split: Split) -> GraphFile:
    # One --columns describes all of a graph's files. Often only the training file has weights, and
    # only the others have labels.
    may_lack = split != "train" or "label" in dialect.column_names
    dialect = replace(dialect, may_lack_extras=may_lack)
    try:
        table = open_table(path, _EDGES if dialect.relation else TRIPLES, dialect)
    except MissingColumnError as error:
        if dialect.relation or error.missing not in ([], ["relation"]):
            raise
        remedy = "if every edge has the same relation, give it, like --relation related_to"
        raise MugdistError(f"{error}; {remedy}") from None
    if dialect.relation:
        rows = (
            row._replace(fields=[row[1][0], dialect.relation, *row[1][1:]]) for row in table.rows
        )
        table = table._replace(rows=rows)
    return GraphFile(
        table.describe(), _statements(path, table, dialect, split), Counter(), table.order
    )


def _statements(path: Path, table: Table, dialect: Dialect, split: Split) -> Iterator[Statement]:
    has_labels = "label" in table.order
    first_line, first, count, relations = 0, [""] * len(_COLUMNS), 0, set()
    for count, (line, fields) in enumerate(table.rows):
        head, relation, tail = require_no_tab_or_newline(path, line, fields[:3])
        if count:
            relations.add(relation)
        else:
            first_line, first = line, fields
        weight = None
        if split == "train" and first[3]:
            weight = _weight(path, line, fields[3])
        elif split == "train" and fields[3]:
            raise bad_line(path, first_line, f"the weight is empty, but line {line} has one")
        if (is_true := _truth(fields[4]) if has_labels else True) is None:
            cause = f"the label must be 1, 0, -1, true, false, yes or no, found {quoted(fields[4])}"
            raise bad_line(path, line, cause)
        yield Statement(head, relation, tail, weight, is_true)
    is_repetitive = count >= _ROWS_TO_DOUBT_THE_FIRST * len(relations) > 0
    is_doubtful = dialect.skip_lines is None and not table.header
    if is_repetitive and is_doubtful and first[1] not in relations:
        _log.warning(
            "%s:%d: (%s) is read as a triple, but no other has its relation; if it is a header or "
            "a title, give --skip-lines %d, and --columns unless they are head,relation,tail",
            path,
            first_line,
            ", ".join(map(quoted, first[:3])),
            first_line,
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
