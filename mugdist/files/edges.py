"""A knowledge graph as a table: head, relation and tail, perhaps with types, weights or labels."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mugdist.config.dialect import Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted
from mugdist.files.cells import Cells, is_filled, matches
from mugdist.files.columns import OpenTable
from mugdist.files.schema import IGNORED, as_number, bare_name
from mugdist.files.triples import EDGES, NAMES, TRIPLES, GraphFile, Split, truth_of

_LARGEST_WEIGHT = 1e30  # fits float32
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_ID_SPACE = re.compile(r"(?i).*:(?:START|END)_ID\((.+)\)")  # in a header for Neo4j
_MAY_BE_A_TITLE = re.compile(r"\D+(\d\D*)?")
_NEGATIONS = {"not": True, **dict.fromkeys(("", "na", "nan", "none", "null"), False)}
_MOST_USUAL_RELATIONS, _FEWEST_DOUBTED_RELATIONS = 50, 10
_FEWEST_ROWS_BELOW_A_TITLE = 6
_log = logging.getLogger(__name__)


def open_edges(path: Path, dialect: Dialect, split: Split) -> GraphFile:
    # One --columns describes all of a graph's files. Often only the training file has weights, and
    # only the others have labels.
    dialect = replace(dialect, may_lack_extras=split != "train" or "label" in dialect.column_names)
    try:
        table = OpenTable(path, EDGES if dialect.relation else TRIPLES, dialect)
    except MissingColumnError as error:
        if dialect.relation or error.missing not in ([], ["relation"]):
            raise
        remedy = f"give it, like {dialect.option('relation', 'related_to')}"
        raise MugdistError(f"{error}; if every edge has the same relation, {remedy}") from None
    if split != "train" and "weight" in table.order:
        at = table.order.index("weight")
        is_label = "label" not in table.order and _holds_labels(table, at)
        table.order[at] = "label" if is_label else IGNORED
    # By itself, a column like `source_type` more often tells where a triple comes from.
    types = [name for name in ("head_type", "tail_type") if name in table.order]
    if len(types) == 1 and types[0] not in dialect.column_names:
        table.order[table.order.index(types[0])] = IGNORED
    if table.header and not dialect.columns:
        _check_header(table, table.header.fields)
    blocks = _statements(table)
    if split == "train" and not table.header:
        blocks = _doubted(table, blocks)
    return GraphFile(table.describe(), blocks, Counter(), table.order, bool(table.header))


def _statements(table: OpenTable) -> Iterator[pa.Table]:
    dialect, first = table.dialect, table.sample[0]
    constants = {"relation": dialect.relation}
    for side, stated in (("head", dialect.head_type), ("tail", dialect.tail_type)):
        space = table.header and _ID_SPACE.fullmatch(table.header.fields[table.order.index(side)])
        constants[f"{side}_type"] = stated or (space[1] if space else None)
    for block in table.blocks():
        given, size = block.columns, len(block.lines)
        columns = {name: given[name] for name in (*NAMES, *constants) if name in given}
        block.require_one_line(columns)
        columns |= {name: pa.repeat(text, size) for name, text in constants.items() if text}
        if "weight" in given and first.fields[table.order.index("weight")]:
            columns["weight"] = _weights(block)
        elif "weight" in given and (filled := is_filled(given["weight"])).any():
            cause = f"the weight is empty, but line {block.lines[filled][0]} has one"
            raise bad_line(table.path, first.line, cause)
        truths = [block.parse(name, parse) for name, parse in _TRUTHS.items() if name in given]
        yield pa.table({**columns, "is_true": np.all([np.ones(size, bool), *truths], axis=0)})


def _label(text: str) -> bool:
    if (is_true := truth_of(text)) is None:
        cause = f"the label must be 1, 0, -1, true, false, yes or no, found {quoted(text)}"
        raise ValueError(f"{cause}; if all triples are true, give --columns label=-")
    return is_true


def _is_not_negated(text: str) -> bool:
    if (is_negated := _NEGATIONS.get(text.lower(), truth_of(text))) is None:
        raise ValueError(f"negated must be true, false or empty, found {quoted(text)}")
    return not is_negated


# The columns that may mark a triple as false. Annotations of GO and HPO qualify it by NOT.
_TRUTHS: dict[str, Callable[[str], bool]] = {
    "label": _label,
    "negated": _is_not_negated,
    "qualifier": lambda text: not re.match(r"NOT\b", text),
}


def _weight(text: str) -> float:
    weight = as_number(text)
    if _MAY_BE_THOUSANDS.fullmatch(text):
        cause = f"the comma in the weight {quoted(text)} may mark thousands or decimals"
        raise ValueError(f"{cause}; save the weights with a decimal point and no comma")
    if weight is None or not 0 <= weight <= _LARGEST_WEIGHT:
        cause = f"the weight must be a number from 0 to {_LARGEST_WEIGHT:g}, found {quoted(text)}"
        raise ValueError(f"{cause}; to ignore all weights, write - for them in --columns")
    return weight


def _weights(block: Cells) -> NDArray[np.float64]:
    texts = block.columns["weight"]
    with suppress(pa.ArrowInvalid):  # they have decimal commas, or a mistake
        weights = np.asarray(texts.cast(pa.float64()))
        if ((weights >= 0) & (weights <= _LARGEST_WEIGHT)).all():
            return weights
    if matches(texts, ",").any():
        cause = "beside decimal commas a point may mark thousands, so expected a weight without one"
        block.refuse(matches(texts, r"^[1-9]\d{0,2}\.\d{3}$"), cause, "weight")
    return block.parse("weight", _weight)


def _holds_labels(table: OpenTable, place: int) -> bool:
    """Tell whether the column of a held-out file that --columns calls weights holds labels."""
    if table.header:
        return bare_name(table.header.fields[place]) == "label"
    truths = {*map(truth_of, values := table.values(place))}
    if (are_labels := None not in truths and False in truths) and 0 in map(as_number, values):
        cause = f"column {place + 1} may hold weights, or mark false triples with 0"
        raise MugdistError(f"{table.path}: {cause}; add a header that calls it weight or label")
    return are_labels


def _check_header(table: OpenTable, header: list[str]) -> None:
    """Warn of relations that --relation replaces, and refuse a source that may be a provenance."""
    head, tail, dialect = table.order.index("head"), table.order.index("tail"), table.dialect
    for at in TRIPLES.named_in(header)["relation"][:1] if dialect.relation else ():
        if table.order[at] == IGNORED and any(table.values(at)):
            message = "%s: the column %s is left out, and every relation becomes %s"
            _log.warning(message, table.path, quoted(header[at]), dialect.relation)
    earlier = [header[at] for at in range(tail) if table.order[at] == IGNORED and header[at]]
    if head > tail and earlier and bare_name(header[head]) in ("source", "src"):
        own, other = (dialect.option("columns", f"head={n}") for n in (header[head], earlier[-1]))
        cause = f"{quoted(header[head])} may be the head, or tell where a triple comes from"
        raise MugdistError(f"{table.path}: the column {cause}; give {own} or {other}")


def _doubted(table: OpenTable, blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Pass on a file without a header, unless its relations or its first row seem misread."""
    first, block, dialect = table.sample[0], next(blocks), table.dialect
    if "relation" in table.order and not dialect.columns:
        _refuse_misplaced_relations(table, block)
    # A header's names occur in no other row. Those of a triple nearly always do.
    sides = [name for name in NAMES if name in table.order]
    titles = pa.array([block[side][0].as_py() for side in sides])
    # In a short file any row may be alone, so the first must also lack the digits of all others.
    digits = (matches(block[side].combine_chunks(), r"\d") for side in sides)
    stands_out = len(block) > 2 and any(has[1:].all() and not has[0] for has in digits)
    is_alone = dialect.skip_lines is None and (
        len(block) > _FEWEST_ROWS_BELOW_A_TITLE or stands_out
    )
    is_alone &= all(map(_MAY_BE_A_TITLE.fullmatch, titles.to_pylist()))
    if "relation" in sides:  # a graph in which most relations occur once tells nothing
        is_alone &= 2 * len(block["relation"].unique()) <= len(block) + 1
    for rows in itertools.chain([block], blocks):
        others = rows[1:] if rows is block else rows
        is_alone = is_alone and not any(pc.any(pc.is_in(others[s], titles)).as_py() for s in sides)
        yield rows
    if is_alone:
        cause = f"{first.shown()} may be a header, since no other row has these names"
        remedy = f"If it is a triple, give {dialect.option('skip-lines', str(first.line - 1))}"
        advice = f"If it is a header, {table.advise([table.order], first)}"
        raise bad_line(table.path, first.line, f"{cause}. {remedy}. {advice}")


def _refuse_misplaced_relations(table: OpenTable, block: pa.Table) -> None:
    """Refuse a file whose middle column holds words, while another holds a few relations."""
    heads, middle, tails = ({*block[name].unique().to_pylist()} for name in NAMES)
    for place, few, other, names in (
        ("first", heads, tails, iter(("relation", "head", "tail"))),
        ("last", tails, heads, iter(("head", "tail", "relation"))),
    ):
        has_words = 4 * len(middle & other) >= len(middle) >= _FEWEST_DOUBTED_RELATIONS
        is_many = len(few) <= _MOST_USUAL_RELATIONS < len(middle) > 10 * len(few)
        if 3 * len(few) <= min(len(middle), len(other)) and (has_words or is_many):
            order = [next(names) if name in NAMES else name for name in table.order]
            first, advice = table.sample[0], table.advise([order, table.order])
            reason = f"it has {len(few):,} names and the middle one {len(middle):,}"
            cause = f"the {place} column may hold the relations, since {reason}"
            raise bad_line(table.path, first.line, f"{cause}: {first.shown()}; {advice}")
