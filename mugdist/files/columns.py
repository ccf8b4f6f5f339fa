"""Reading a table's columns by name.

Triples, PLANE items, ratings and queries are all read here.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError, bad_line
from mugdist.files.fields import Row
from mugdist.files.ordering import advise, find_order
from mugdist.files.schema import IGNORED, Order
from mugdist.files.schema import Column as Column
from mugdist.files.schema import Schema as Schema
from mugdist.files.schema import as_number as as_number
from mugdist.files.schema import is_number as is_number
from mugdist.files.stated_columns import with_stated_names
from mugdist.files.tables import SAMPLE_ROWS, read_rows


class OpenTable(NamedTuple):
    order: Order
    header: list[str] | None
    rows: Iterator[Row]  # the fields in the schema's order, with "" for a missing optional column
    sample: list[Row]  # the first rows below any header, with all their fields in the file's order

    def values(self, place: int) -> list[str]:
        """Return the first values of the file's column at `place`."""
        return [row.fields[place] for row in self.sample]

    def describe(self) -> str:
        """Say how the columns were understood, in the words of --columns."""
        if not self.header:
            return f"a table of {','.join(self.order)}"
        pairs = list(zip(self.order, self.header, strict=True))
        used = [a if a == b.lower() else f"{a}={b}" for a, b in pairs if a != IGNORED]
        others = ", ".join(title for name, title in pairs if name == IGNORED and title)
        return f"a table of {','.join(used)}" + f", leaving out {others}" * bool(others)


def open_table(path: Path, schema: Schema, dialect: Dialect = UNSTATED) -> OpenTable:
    schema = with_stated_names(schema, dialect)
    rows = read_rows(path, len(schema.required), dialect, schema.is_header, schema.fewest_fields)
    if not (sample := list(itertools.islice(rows, SAMPLE_ROWS))):
        raise MugdistError(f"{path}: the file is empty")
    order, has_header = find_order(path, schema, dialect, sample)
    # Only a header or the user can say that a column is to be ignored. Otherwise a column that is
    # blank in the sample must stay blank.
    is_declared = dialect.columns or schema.is_header(sample[0].fields)
    blank = [] if is_declared else _blank_columns(sample[has_header:])
    body = itertools.chain(sample[has_header:], rows)
    header = [*sample[0].fields] if has_header else None
    rows = _in_order(path, schema, dialect, order, blank, body)
    return OpenTable(order, header, rows, sample[has_header:])


def read_table(path: Path, schema: Schema, dialect: Dialect = UNSTATED) -> Iterator[Row]:
    yield from open_table(path, schema, dialect).rows


def _in_order(
    path: Path,
    schema: Schema,
    dialect: Dialect,
    order: Order,
    blank: list[int],
    rows: Iterator[Row],
) -> Iterator[Row]:
    wanted = [order.index(c.name) if c.name in order else len(order) for c in schema.columns]
    required = [(name, order.index(name)) for name in schema.required]
    is_empty = True
    for line, fields in rows:
        if blank and any(fields[at] for at in blank):
            cause = "a column that was empty above holds a value here"
            raise bad_line(path, line, f"{cause}; {advise(dialect, [order])}")
        if not all(fields) and (empty := [name for name, at in required if not fields[at]]):
            if not any(fields[1:]) and order[0] == IGNORED:  # the row holds only its row number
                continue
            raise bad_line(path, line, f"the {empty[0]} is empty")
        fields.append("")
        is_empty = False
        yield Row(line, [fields[at] for at in wanted])
    if is_empty:
        raise MugdistError(f"{path}: the file holds a header but no {schema.content}")


def _blank_columns(rows: list[Row]) -> list[int]:
    columns = zip(*(row.fields for row in rows), strict=True)
    return [at for at, values in enumerate(columns) if not any(values)]
