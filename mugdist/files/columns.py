"""Finding a table's columns by name.

Triples, PLANE items, ratings and queries are all read here.
"""

import itertools
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError, bad_line, quoted, suggestion
from mugdist.files.fields import Row, bare_name, is_index, recurs
from mugdist.files.tables import SAMPLE_ROWS, read_rows

IGNORED = "-"

_FITTING_SHARE = 0.8
_MISSING_VALUES = {"na", "nan", "null", "none", "inf", "infinity"}
_log = logging.getLogger(__name__)

_Order = list[str]  # a column's name, or IGNORED, for each field of a row


class Column(NamedTuple):
    """One column that a table may have, and how to recognise it."""

    name: str  # as the user writes it in --columns
    aliases: str = ""  # its other bare names in a header, separated by spaces
    fits: Callable[[str], bool] | None = None  # tests a value, to find the column without a header
    is_optional: bool = False
    may_have_any_name: bool = False  # whether it may take the header's only unrecognised name
    published: str = ""  # its bare name in a published data set, which wins over its other names


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table."""

    content: str  # for messages, like "triples"
    columns: tuple[Column, ...]
    orders: tuple[str, ...]  # the possible column orders without a header, the likeliest first
    names_for_a_header: int  # a row is a header if it names at least this many columns
    fewest_fields: int | None = None  # if set, a row this long may lack its last field

    @property
    def required(self) -> list[str]:
        return [column.name for column in self.columns if not column.is_optional]

    def is_header(self, fields: Sequence[str]) -> bool:
        return sum(map(bool, self.named_in(fields).values())) >= self.names_for_a_header

    def named_in(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Return, for each column, the positions in `header` that have one of its names."""
        names = list(enumerate(map(bare_name, header)))
        return {
            column.name: [at for at, name in names if name == column.published != ""]
            or [at for at, name in names if name == column.name]
            or [at for at, name in names if name in column.aliases.split()]
            for column in self.columns
        }

    def misfits(self, order: _Order, fields: Sequence[str]) -> list[str]:
        """Return the fields that fail their column's test if the columns are in this order."""
        tests = {column.name: column.fits for column in self.columns}
        pairs = zip(order, fields, strict=True)
        return [field for name, field in pairs if (fits := tests.get(name)) and not fits(field)]


def read_table(path: Path, schema: Schema, dialect: Dialect = UNSTATED) -> Iterator[Row]:
    """Yield each row's fields in the schema's order, with "" for a missing optional column."""
    rows = read_rows(path, len(schema.required), dialect, schema.is_header, schema.fewest_fields)
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    order, has_header = _find_order(path, schema, dialect, sample)
    wanted = [order.index(c.name) if c.name in order else len(order) for c in schema.columns]
    required = [(name, order.index(name)) for name in schema.required]
    # Only a header or the user can say that a column is to be ignored. Otherwise a column that is
    # blank in the sample must stay blank.
    is_declared = dialect.columns or schema.is_header(sample[0].fields)
    blank = [] if is_declared else _blank_columns(sample[has_header:])
    is_empty = True
    for line, fields in itertools.chain(sample[has_header:], rows):
        if blank and any(fields[at] for at in blank):
            cause = "a column that was empty above holds a value here"
            raise bad_line(path, line, f"{cause}; {_name_them(schema, dialect)}")
        if not all(fields) and (empty := [name for name, at in required if not fields[at]]):
            if not any(fields[1:]) and order[0] == IGNORED:  # the row holds only its row number
                continue
            raise bad_line(path, line, f"the {empty[0]} is empty")
        fields.append("")
        is_empty = False
        yield Row(line, [fields[at] for at in wanted])
    if is_empty:
        raise MugdistError(f"{path}: the file holds a header but no {schema.content}")


def as_number(text: str) -> float | None:
    """Return `text` as a finite number, or None if it is not one.

    A comma is read as a decimal point, since no column holds thousands with separators.
    """
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", " "))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def is_number(text: str) -> bool:
    return as_number(text) is not None


def _find_order(
    path: Path, schema: Schema, dialect: Dialect, sample: list[Row]
) -> tuple[_Order, bool]:
    """Return the order of the file's columns, and whether its first row is a header."""
    if not sample:
        raise MugdistError(f"{path}: the file is empty")
    first, body = sample[0], [row.fields for row in sample[1:]]
    stated = _stated_order(path, schema, dialect, first) if dialect.columns else None
    if schema.is_header(first.fields):
        return stated or _named_order(path, schema, dialect, first), True
    may_be_header = dialect.skip_lines is None and body and not recurs(first.fields, body)
    inferred = _order_by_elimination(schema, first.fields) if may_be_header else None
    order = stated or inferred or _likely_order(path, schema, dialect, sample)
    has_header = bool(may_be_header and (inferred or _is_unlike(schema, order, first.fields, body)))
    if has_header:
        _log.warning(
            "%s:%d: skipped as a header: %s; the columns are taken to be %s",
            path,
            first.line,
            quoted(", ".join(first.fields)),
            ",".join(order),
        )
    return order, has_header


def _order_by_elimination(schema: Schema, header: list[str]) -> _Order | None:
    """Return the order of a header that names all required columns but one, or None.

    The header must have exactly one unknown name, which is taken to be the missing column.
    """
    known = {places[0]: name for name, places in schema.named_in(header).items() if places}
    missing = [name for name in schema.required if name not in known.values()]
    spare = [at for at, name in enumerate(header) if name and at not in known]
    if len(known) < 2 or len(missing) != 1 or len(spare) != 1:
        return None
    return [(known | {spare[0]: missing[0]}).get(at, IGNORED) for at in range(len(header))]


def _is_unlike(schema: Schema, order: _Order, first: list[str], body: list[list[str]]) -> bool:
    """Tell whether the first row differs from the others as a header would."""
    misfits = schema.misfits(order, first)
    is_odd = bool(misfits) and all(map(_may_name_a_column, misfits))
    lacks_numbers = not any(map(is_number, first)) and any(map(is_number, body[0]))
    has_a_name = any(schema.named_in(first).values())
    is_sure = _fitting_share(schema, order, body) >= _FITTING_SHARE
    return _is_numbered(first, body) or (is_odd and is_sure and (lacks_numbers or has_a_name))


def _may_name_a_column(text: str) -> bool:
    """Tell whether `text` may be a column's name.

    A bad number, such as `n/a`, `#DIV/0!` or `about 7`, may not.
    """
    return text[:1].isalpha() and not text[-1].isdigit() and bare_name(text) not in _MISSING_VALUES


def _stated_order(path: Path, schema: Schema, dialect: Dialect, first: Row) -> _Order:
    option, names = f"{dialect.prefix}columns", [column.name for column in schema.columns]
    order = [name.strip().lower() or IGNORED for name in str(dialect.columns).split(",")]
    for name in order:
        if name not in (*names, IGNORED):
            raise MugdistError(f"{option}: no column {quoted(name)}; {suggestion(name, names)}")
        if name != IGNORED and order.count(name) > 1:
            raise MugdistError(f"{option}: {name} is named twice")
    if missing := [name for name in schema.required if name not in order]:
        raise MugdistError(f"{option}: must name {', '.join(missing)} too")
    if dialect.may_lack_extras and len(first.fields) == len(schema.required):
        return [name for name in order if name in schema.required]
    if len(order) != len(first.fields):
        cause = f"{len(first.fields)} fields, but {option} names {len(order)}"
        raise bad_line(path, first.line, f"{cause}; write {IGNORED} for each one to leave out")
    return order


def _named_order(path: Path, schema: Schema, dialect: Dialect, header: Row) -> _Order:
    places = schema.named_in(header.fields)
    taken = {at for each in places.values() for at in each}
    spare = [at for at, name in enumerate(header.fields) if name and at not in taken]
    order = [IGNORED] * len(header.fields)
    for column in schema.columns:
        found = places[column.name] or (spare if column.may_have_any_name else [])
        if len(found) > 1:
            names = " or ".join(quoted(header.fields[at]) for at in found[:4])
            cause = f"cannot tell whether {names} is the {column.name}"
            raise bad_line(path, header.line, f"{cause}; {_name_them(schema, dialect)}")
        if found:
            order[found[0]] = column.name
    if missing := [name for name in schema.required if name not in order]:
        cause = f"the header lacks the columns {', '.join(missing)}"
        raise bad_line(path, header.line, f"{cause}; {_name_them(schema, dialect)}")
    return order


def _likely_order(path: Path, schema: Schema, dialect: Dialect, sample: list[Row]) -> _Order:
    rows = [row.fields for row in sample]
    # The first row is left out of `body`, since it may be a header with unknown names.
    body, width = rows[1:] or rows, len(rows[0])
    filled = [at for at, values in enumerate(zip(*body, strict=True)) if any(values)]
    if len(filled) < len(schema.required):  # `read_table` will then report the empty field
        filled = list(range(width))

    def best(candidates: list[list[str]]) -> _Order | None:
        places = (dict(zip(filled, c, strict=True)) for c in candidates if len(c) == len(filled))
        orders = ([names.get(at, IGNORED) for at in range(width)] for names in places)
        return max(orders, key=lambda order: _fitting_share(schema, order, rows), default=None)

    def fits(order: _Order | None) -> bool:
        return order is not None and _fitting_share(schema, order, body) >= _FITTING_SHARE

    known = [order.split(",") for order in schema.orders]
    plain, indexed = best(known), best([[IGNORED, *names] for names in known])
    numbers = [fields[filled[0]] for fields in rows if is_number(fields[filled[0]])]
    may_be_indexed = fits(indexed) and len(numbers) >= len(body) and is_index(numbers)
    if indexed and may_be_indexed and (_counts_up(numbers) or not fits(plain)):
        return indexed
    if plain and (not may_be_indexed or _counts_down(numbers)):
        return plain  # if this order is wrong, a bad row will be reported later
    cause = f"cannot tell what these {width} columns are; add a header"
    raise bad_line(path, sample[0].line, f"{cause}, or {_name_them(schema, dialect, plain)}")


def _fitting_share(schema: Schema, order: _Order, rows: list[list[str]]) -> float:
    return sum(not schema.misfits(order, fields) for fields in rows) / len(rows)


def _counts_up(numbers: Sequence[str]) -> bool:
    return len(numbers) > 1 and all(int(b) - int(a) == 1 for a, b in itertools.pairwise(numbers))


def _counts_down(numbers: Sequence[str]) -> bool:
    """Tell whether the numbers strictly decrease, as counts do after `sort -rn`."""
    return len(numbers) > 2 and all(int(a) > int(b) for a, b in itertools.pairwise(numbers))


def _is_numbered(first: list[str], body: list[list[str]]) -> bool:
    """Tell whether the first row is a generated header, like 0, 1, 2 or V1, V2, V3.

    pandas, R and spreadsheets write those.
    """

    def numbers(fields: list[str]) -> list[re.Match[str] | None]:
        names = filter(None, map(bare_name, fields))
        return [re.fullmatch(r"(|v|x|col|column|field)(\d\d?)", name) for name in names]

    found = [match for match in numbers(first) if match]
    is_one_series = len(found) == len(numbers(first)) and len({match[1] for match in found}) == 1
    is_unlike_rows = not any(all(numbers(f)) or all(map(is_number, f)) for f in body)
    return is_one_series and is_unlike_rows and _counts_up([match[2] for match in found])


def _blank_columns(rows: list[Row]) -> list[int]:
    columns = zip(*(row.fields for row in rows), strict=True)
    return [at for at, values in enumerate(columns) if not any(values)]


def _name_them(schema: Schema, dialect: Dialect, example: _Order | None = None) -> str:
    names = ",".join(example) if example else schema.orders[0]
    return (
        f"name them in order, like {dialect.prefix}columns {names}, "
        f"with {IGNORED} for each one to leave out"
    )
