"""A knowledge graph as a table: head, relation and tail, perhaps with types, weights or labels."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mugdist.config.dialect import Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted
from mugdist.files.cells import as_flags, is_filled
from mugdist.files.columns import OpenTable, open_table
from mugdist.files.edge_columns import EDGES, TRIPLES, truth_of
from mugdist.files.ordering import advise, shown
from mugdist.files.schema import IGNORED, as_number, bare_name
from mugdist.files.triples import GraphFile, Split

_NAMES = ("head", "relation", "tail")
_LARGEST_WEIGHT = 1e30  # fits float32
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_ID_SPACE = re.compile(r"(?i).*:(?:START|END)_ID\((.+)\)")  # in a header for Neo4j
_MAY_BE_A_TITLE = re.compile(r"\D+\d?\D*")
_MOST_USUAL_RELATIONS, _FEWEST_DOUBTED_RELATIONS = 50, 10
_FEWEST_ROWS_BELOW_A_TITLE = 6

_Lines = NDArray[np.int64]


def open_edges(path: Path, dialect: Dialect, split: Split) -> GraphFile:
    # One --columns describes all of a graph's files. Often only the training file has weights, and
    # only the others have labels.
    may_lack = split != "train" or "label" in dialect.column_names
    dialect = replace(dialect, may_lack_extras=may_lack)
    schema = EDGES if dialect.relation else TRIPLES
    try:
        table = open_table(path, schema, dialect)
    except MissingColumnError as error:
        if dialect.relation or error.missing not in ([], ["relation"]):
            raise
        remedy = f"if every edge has the same relation, give it, like {dialect.prefix}relation"
        raise MugdistError(f"{error}; {remedy} related_to") from None
    names = [column.name for column in schema.columns if column.name in table.order]
    if split != "train" and _has_labels_for_weights(path, table):
        table = table._replace(order=["label" if c == "weight" else c for c in table.order])
        names[names.index("weight")] = "label"
    # By itself, a column like `source_type` more often tells where a triple comes from.
    if len(types := {"head_type", "tail_type"} & {*names}) == 1:
        idle = types - {*dialect.column_names}
        table = table._replace(order=[IGNORED if c in idle else c for c in table.order])
    if table.header and not dialect.columns:
        _refuse_unread_labels(path, table, table.header, dialect)
        _refuse_a_late_source(path, table, table.header, dialect)
    blocks = _statements(path, table, names, dialect, has_weights=split == "train")
    if split == "train" and not table.header:
        blocks = _doubted(path, table, dialect, blocks)
    return GraphFile(table.describe(), blocks, Counter(), table.order, bool(table.header))


def require_one_line(path: Path, lines: _Lines, names: pa.Array) -> None:
    """Refuse a name with a tab or a line break, which a dataset's files could not store."""
    characters = np.frombuffer(names.buffers()[2] or b"", np.uint8)
    if (characters < ord(" ")).any():
        for at in np.flatnonzero(as_flags(pc.match_substring_regex(names, "[\t\n\r]")))[:1]:
            cause = "a word or relation may not hold a tab or a line break"
            raise bad_line(path, lines[at], cause)


def _statements(
    path: Path, table: OpenTable, names: list[str], dialect: Dialect, has_weights: bool
) -> Iterator[pa.Table]:
    constants = {"relation": dialect.relation}
    for side, stated in (("head", dialect.head_type), ("tail", dialect.tail_type)):
        space = table.header and _ID_SPACE.fullmatch(table.header[table.order.index(side)])
        constants[f"{side}_type"] = stated or (space[1] if space else None)
    first = table.sample[0]
    is_weighted = has_weights and "weight" in names and first.fields[table.order.index("weight")]
    for lines, arrays in table.blocks:
        given = {
            name: each for name, each in zip(names, arrays, strict=True) if name in table.order
        }
        columns = {name: given[name] for name in (*_NAMES, *constants) if name in given}
        for column in columns.values():
            require_one_line(path, lines, column)
        columns |= {name: pa.repeat(text, len(lines)) for name, text in constants.items() if text}
        if is_weighted:
            columns["weight"] = _weights(path, lines, given["weight"])
        elif has_weights and "weight" in given and (filled := is_filled(given["weight"])).any():
            cause = f"the weight is empty, but line {lines[filled][0]} has one"
            raise bad_line(path, first.line, cause)
        is_true = np.ones(len(lines), bool)
        for name in _TRUTHS.keys() & given.keys():
            is_true &= _parsed(path, lines, given[name], _TRUTHS[name]).astype(bool)
        yield pa.table({**columns, "is_true": is_true})


def _parsed(
    path: Path, lines: _Lines, column: pa.Array, parse: Callable[[str], float]
) -> NDArray[np.float64]:
    """Apply `parse` to each distinct text. Its `ValueError` names the cause."""
    encoded = column.dictionary_encode()
    codes, values = np.asarray(encoded.indices), np.empty(len(encoded.dictionary))
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values[code] = parse(text)
        except ValueError as error:
            raise bad_line(path, lines[codes == code][0], str(error)) from None
    return values.take(codes)


def _label(text: str) -> bool:
    if (is_true := truth_of(text)) is None:
        raise ValueError(
            f"the label must be 1, 0, -1, true, false, yes or no, found {quoted(text)}"
        )
    return is_true


def _is_not_negated(text: str) -> bool:
    if text and text.lower() not in ("not", "na", "nan", "none", "null"):
        if (is_negated := truth_of(text)) is None:
            raise ValueError(f"negated must be true, false or empty, found {quoted(text)}")
        return not is_negated
    return text.lower() != "not"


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


def _weights(path: Path, lines: _Lines, column: pa.Array) -> NDArray[np.float64]:
    try:
        weights = np.asarray(column.cast(pa.float64()))
    except pa.ArrowInvalid:  # they have decimal commas, or a mistake
        weights = np.array([np.nan])
    if not ((weights >= 0) & (weights <= _LARGEST_WEIGHT)).all():
        weights = _parsed(path, lines, column, _weight)
    return weights


def _has_labels_for_weights(path: Path, table: OpenTable) -> bool:
    """Tell whether the column of a held-out file that --columns calls weights holds labels."""
    if "weight" not in table.order or "label" in table.order:
        return False
    place = table.order.index("weight")
    if table.header:
        return bare_name(table.header[place]) == "label"
    truths = {*map(truth_of, values := table.values(place))}
    are_labels = None not in truths and False in truths
    if are_labels and {*map(as_number, values)} <= {0, 1}:
        raise MugdistError(
            f"{path}: column {place + 1} may hold weights, or mark false triples with 0; add a "
            "header that calls it weight or label"
        )
    return are_labels


def _refuse_unread_labels(path: Path, table: OpenTable, header: list[str], how: Dialect) -> None:
    """Refuse a column called label with two unknown values, since one may mark false triples."""
    for place, name in enumerate(table.order):
        is_unread = name == IGNORED and bare_name(header[place]) == "label"
        if is_unread and len(values := sorted({*table.values(place)})) == 2:
            raise MugdistError(
                f"{path}: the column {quoted(header[place])} holds {quoted(values[0])} and "
                f"{quoted(values[1])}; if it marks false triples, write 1 and 0 in it, and if all "
                f"are true, give {how.prefix}columns label=-"
            )


def _refuse_a_late_source(path: Path, table: OpenTable, header: list[str], how: Dialect) -> None:
    """Refuse a header like `drug,relation,target,source`, whose source may be a provenance."""
    head, tail = table.order.index("head"), table.order.index("tail")
    earlier = [header[at] for at in range(tail) if table.order[at] == IGNORED and header[at]]
    if head > tail and earlier and bare_name(header[head]) in ("source", "src"):
        own, other = (shlex.quote(f"head={name}") for name in (header[head], earlier[-1]))
        raise MugdistError(
            f"{path}: the column {quoted(header[head])} may be the head, or tell where a triple "
            f"comes from; give {how.prefix}columns {own} or {how.prefix}columns {other}"
        )


def _doubted(
    path: Path, table: OpenTable, dialect: Dialect, blocks: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """Pass on a file without a header, unless its relations or its first row seem misread."""
    first, block = table.sample[0], next(blocks)
    if "relation" in table.order and not dialect.columns:
        _refuse_misplaced_relations(path, table, dialect, block)
    # A header's names occur in no other row. Those of a triple nearly always do.
    sides = [name for name in _NAMES if name in table.order]
    titles = pa.array([block[side][0].as_py() for side in sides])
    is_alone = dialect.skip_lines is None and len(block) > _FEWEST_ROWS_BELOW_A_TITLE
    is_alone &= all(map(_MAY_BE_A_TITLE.fullmatch, titles.to_pylist()))

    def lacks_them(rows: pa.Table) -> bool:
        return not any(pc.any(pc.is_in(rows[side], titles)).as_py() for side in sides)

    if "relation" in sides:  # a graph in which most relations occur once tells nothing
        is_alone &= 2 * len(block["relation"].unique()) <= len(block) + 1
    is_alone = is_alone and lacks_them(block[1:])
    yield block
    for block in blocks:
        is_alone = is_alone and lacks_them(block)
        yield block
    if is_alone:
        raise bad_line(
            path,
            first.line,
            f"{shown(first)} may be a header, since no other row has these names. If it is a "
            f"triple, give {dialect.prefix}skip-lines {first.line - 1}. If it is a header, "
            + advise(dialect, [table.order], first.fields),
        )


def _refuse_misplaced_relations(
    path: Path, table: OpenTable, dialect: Dialect, block: pa.Table
) -> None:
    """Refuse a file whose middle column holds words, while another holds a few relations."""
    values = {name: {*block[name].unique().to_pylist()} for name in _NAMES}
    middle = values["relation"]
    for few, other in (("head", "tail"), ("tail", "head")):
        is_few = 3 * len(values[few]) <= min(len(middle), len(values[other]))
        has_words = 4 * len(middle & values[other]) >= len(middle) >= _FEWEST_DOUBTED_RELATIONS
        is_many = len(values[few]) <= _MOST_USUAL_RELATIONS < len(middle) > 10 * len(values[few])
        if is_few and (has_words or is_many):
            names = iter(
                ("relation", "head", "tail") if few == "head" else ("head", "tail", "relation")
            )
            order = [next(names) if name in _NAMES else name for name in table.order]
            raise bad_line(
                path,
                table.sample[0].line,
                f"the {'first' if few == 'head' else 'last'} column may hold the relations, since "
                f"it has {len(values[few]):,} names and the middle one {len(middle):,}: "
                f"{shown(table.sample[0])}; {advise(dialect, [order, table.order])}",
            )
