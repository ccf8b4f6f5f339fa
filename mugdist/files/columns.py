"""Reading a table's columns by name. Triples, PLANE items, ratings and queries are all read here.

Arrow is imported only when a table is opened, since training and a loaded model do without it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError, bad_line
from mugdist.files.ordering import advise, find_order, with_stated_names
from mugdist.files.schema import IGNORED, Expectation, Order, Row, Schema

if TYPE_CHECKING:
    from mugdist.files.cells import Cells
    from mugdist.files.tables import RawTable


class OpenTable(NamedTuple):
    format: str
    order: Order
    header: list[str] | None
    sample: list[Row]  # the first rows below any header, with all their fields in the file's order
    blocks: "Iterator[Cells]"  # the columns that `order` has, in the schema's order

    def values(self, place: int) -> list[str]:
        """Return the first values of the file's column at `place`."""
        return [row.fields[place] for row in self.sample]

    def describe(self) -> str:
        """Say how the columns were understood, in the words of --columns."""
        if not self.header:
            return f"{self.format} of {','.join(self.order)}"
        pairs = list(zip(self.order, self.header, strict=True))
        used = [a if a == b.lower() else f"{a}={b}" for a, b in pairs if a != IGNORED]
        others = ", ".join(title for name, title in pairs if name == IGNORED and title)
        return f"{self.format} of {','.join(used)}" + f", leaving out {others}" * bool(others)


def open_table(path: Path, schema: Schema, dialect: Dialect = UNSTATED) -> OpenTable:
    from mugdist.files.tables import open_raw

    schema = with_stated_names(schema, dialect)
    raw = open_raw(path, dialect, schema.expectation)
    if not raw.sample:
        for _ in raw.read([]):  # this names any row that did not fit
            pass
        raise MugdistError(f"{path}: the file holds a header but no {schema.content}")
    order, header = find_order(path, schema, dialect, raw.header, raw.sample)
    sample = raw.sample[1:] if header and not raw.header else raw.sample
    # Only a header or the user can say that a column is to be ignored. Otherwise a column that is
    # blank in the sample must stay blank.
    columns = enumerate(zip(*(row.fields for row in sample), strict=True))
    blank = [at for at, values in columns if not (any(values) or dialect.columns or raw.header)]
    header_line = header.line if header and not raw.header else 0
    blocks = _checked(path, schema, dialect, raw, order, blank, header_line)
    return OpenTable(raw.format, order, header.fields if header else None, sample, blocks)


def read_table(path: Path, schema: Schema, dialect: Dialect = UNSTATED) -> Iterator[Row]:
    """Yield the fields in the schema's order, with "" for an optional column that is missing."""
    table = open_table(path, schema, dialect)
    missing = [at for at, column in enumerate(schema.columns) if column.name not in table.order]
    for row in (row for block in table.blocks for row in block.rows()):
        for at in missing:
            row.fields.insert(at, "")
        yield row


def read_rows(path: Path, expected: Expectation, dialect: Dialect = UNSTATED) -> Iterator[Row]:
    """Yield rows of equal width, beginning with the header if there is one."""
    from mugdist.files.tables import open_raw

    raw = open_raw(path, dialect, expected)
    yield from [raw.header] if raw.header else []
    for block in raw.read(range(len((raw.header or raw.sample[0]).fields))):
        yield from block.rows()


def _checked(
    path: Path,
    schema: Schema,
    dialect: Dialect,
    raw: "RawTable",
    order: Order,
    blank: list[int],
    header_line: int,
) -> "Iterator[Cells]":
    from mugdist.files.cells import Cells, is_filled

    names = [column.name for column in schema.columns if column.name in order]
    required = [names.index(name) for name in schema.required]
    for lines, columns in raw.read([*map(order.index, names), *blank]):
        filled = np.array([*map(is_filled, columns)])  # [columns, rows]
        keeps = lines > header_line
        if order[0] == IGNORED:
            keeps &= filled.any(axis=0)  # or else the row holds only its number
        for at in np.flatnonzero(keeps & filled[len(names) :].any(axis=0))[:1]:
            cause = "a column that was empty above holds a value here"
            raise bad_line(path, lines[at], f"{cause}; {advise(dialect, [order])}")
        for at in np.flatnonzero(keeps & ~filled[required].all(axis=0))[:1]:
            name = schema.required[filled[required, at].argmin()]
            raise bad_line(path, lines[at], f"the {name} is empty")
        if keeps.any():
            yield Cells(lines, columns[: len(names)]).where(keeps)
