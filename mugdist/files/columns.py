"""Reading a table's columns by name, as --columns, its header or its values tell which is which.

Arrow is imported only when a table is opened, since training and a loaded model do without it.
"""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted, suggestion
from mugdist.files.schema import (
    IGNORED,
    Expectation,
    Order,
    Row,
    Schema,
    bare_name,
    is_index,
    is_number,
    recurs,
)

if TYPE_CHECKING:
    from mugdist.files.cells import Cells
    from mugdist.files.tables import Places

_MOST_ROWS = 0.8
_MISSING_VALUES = {"na", "nan", "null", "none", "inf", "infinity"}
_GENERATED_STEMS = ("", "v", "x", "col", "column", "field")
_log = logging.getLogger(__name__)


def read_table(path: Path, schema: Schema, dialect: Dialect = UNSTATED) -> Iterator[Row]:
    """Yield the fields in the schema's order, with "" for an optional column that is missing."""
    for block in OpenTable(path, schema, dialect).blocks():
        yield from block.rows(column.name for column in schema.columns)


def read_rows(path: Path, expected: Expectation, dialect: Dialect = UNSTATED) -> Iterator[Row]:
    """Yield rows of equal width, beginning with the header if there is one."""
    from mugdist.files.tables import open_raw

    raw = open_raw(path, dialect, expected)
    yield from [raw.header] if raw.header else []
    places = {at: at for at, _ in enumerate((raw.header or raw.sample[0]).fields)}
    for block in raw.read(places):
        yield from block.rows(places)


class OpenTable:
    """An open table. Its `sample` has the first rows below any header, in the file's order."""

    def __init__(self, path: Path, schema: Schema, dialect: Dialect = UNSTATED) -> None:
        from mugdist.files.tables import open_raw

        self.path, self.dialect, self._option = path, dialect, f"{dialect.prefix}columns"
        self._schema = self._with_stated_names(schema) if dialect.columns else schema
        self._raw = raw = open_raw(path, dialect, self._schema.expectation)
        self.header, self.sample = raw.header, raw.sample
        if not raw.sample:
            next(raw.read({0: 0}), None)  # this names any row that did not fit
            raise MugdistError(f"{path}: the file holds a header but no {schema.content}")
        self.order = self._find_order()

    def values(self, place: int) -> list[str]:
        """Return the first values of the file's column at `place`."""
        return [row.fields[place] for row in self.sample]

    def describe(self) -> str:
        """Say how the columns were understood, in the words of --columns."""
        if not self.header:
            return f"{self._raw.format} of {','.join(self.order)}"
        pairs = list(zip(self.order, self.header.fields, strict=True))
        used = [a if a == b.lower() else f"{a}={b}" for a, b in pairs if a != IGNORED]
        others = ", ".join(title for name, title in pairs if name == IGNORED and title)
        return f"{self._raw.format} of {','.join(used)}" + f", leaving out {others}" * bool(others)

    def blocks(self) -> "Iterator[Cells]":
        """Yield the columns that `order` names, once."""
        from mugdist.files.cells import is_filled

        places, blank = self._places()
        for block in self._raw.read(places | blank):
            keeps = block.lines >= self.sample[0].line
            if self.order[0] == IGNORED:  # a row may hold only its number
                keeps &= np.any([*map(is_filled, block.columns.values())], axis=0)
            block = block.where(keeps)
            for key in blank:
                cause = f"{key} is empty in the first rows, and not here; see {self._option}"
                block.refuse(is_filled(block.columns.pop(key)), cause)
            for name, column in block.columns.items():
                if column.null_count:
                    cause = f"the {name} is a list, a record or bytes, where one text is expected"
                    block.refuse(np.asarray(column.is_null()), cause)
                if name in self._schema.required:
                    block.refuse(~is_filled(column), f"the {name} is empty")
            if keeps.any():
                yield block

    def _places(self) -> "tuple[Places, Places]":
        """Return the columns to read, and those that must stay empty, lest they be overlooked."""
        places: Places = {name: at for at, name in enumerate(self.order) if name != IGNORED}
        titles = self._raw.header.fields if self._raw.header else []
        unused = [c for c in self._schema.columns if c.name not in places and c.stated is None]
        # Only a header or the user can say that a column does not matter.
        labels = self._schema.named_in(titles).get("label", [])
        doubtful = labels if titles else range(len(self.order))
        empty = (at for at in doubtful if self.order[at] == IGNORED and not any(self.values(at)))
        blank: Places = {} if self.dialect.columns else {f"column {at + 1}": at for at in empty}
        for column in unused if self._raw.format == "JSON Lines" else ():
            if column.name not in titles:  # a later line may have this key
                (places if column.is_sparse else blank)[column.name] = None
        return places, blank

    def advise(self, orders: list[Order], header: Row | None = None) -> str:
        """Return the options that settle the columns, one for each order."""
        titles = header.fields if header else []
        # --columns must be able to tell the header's names apart.
        bare = [bare_name(name) for name in titles if name]
        by_name = bare and all(bare) and len({*bare}) == len(bare) and "," not in "".join(titles)

        def option(order: Order) -> str:
            pairs = (f"{a}={b}" for a, b in zip(order, titles, strict=True) if a != IGNORED)
            text = self.dialect.option("columns", ",".join(pairs if by_name else order))
            # Only a list of edges has a head and no relation.
            lacks = "head" in order and "relation" not in order and not self.dialect.relation
            return f"{text} {self.dialect.option('relation', 'related_to')}" if lacks else text

        how = "choose them by name" if by_name else "name them in order, with - for any other"
        return f"{how}, for example {' or '.join(map(option, orders))}"

    def _with_stated_names(self, schema: Schema) -> Schema:
        """Check --columns, and give the columns the names that it states, as in `head=x_name`."""
        known, titles = [column.name for column in schema.columns], self.dialect.titles
        given = [name for name in self.dialect.column_names if name not in ("", IGNORED)]
        bare = {name: bare_name(title) for name, title in titles.items()}
        where = f"{self.path}: {self._option}"
        for name in given:
            if name not in known:
                raise MugdistError(f"{where}: no column {quoted(name)}; {suggestion(name, known)}")
            if given.count(name) > 1 or [*bare.values()].count(bare.get(name) or "-") > 1:
                raise MugdistError(f"{where}: {titles.get(name, name)} is named twice")
            if name in schema.required and titles.get(name) == IGNORED:
                raise MugdistError(f"{where}: {name} cannot be left out")
        if not titles and (missing := [name for name in schema.required if name not in given]):
            raise MissingColumnError(f"{where}: must name {', '.join(missing)} too", missing)
        columns = tuple(column._replace(stated=bare.get(column.name)) for column in schema.columns)
        return replace(schema, columns=columns)

    def _find_order(self) -> Order:
        """Return the order of the columns. The sample's first row may turn out to be the header."""
        first, dialect, schema = self.header or self.sample[0], self.dialect, self._schema
        if dialect.titles and not (self.header and schema.is_header(first.fields)):
            present, titles = {*map(bare_name, first.fields), ""}, [*dialect.titles.values()]
            title = next((each for each in titles if bare_name(each) not in present), titles[0])
            cause = f"no header has the {quoted(title)} of {self._option}"
            raise bad_line(self.path, first.line, f"{cause}; {suggestion(title, first.fields)}")
        stated = self._stated_order(first) if dialect.columns and not dialect.titles else None
        if self.header:
            return stated or self._named_order(first)
        order, body = stated or self._likely_order(), [row.fields for row in self.sample[1:]]
        if dialect.skip_lines is not None or not body or recurs(first.fields, body):
            return order
        if not stated and sum(map(bool, schema.named_in(first.fields).values())) >= 2:
            self.header = self.sample.pop(0)  # but one of its names is unknown
            return self._named_order(first)
        if _is_unlike(schema, order, first.fields, body):
            message = "%s:%d: skipped as a header: %s; the columns are taken to be %s"
            _log.warning(message, self.path, first.line, first.shown(), ",".join(order))
            self.header = self.sample.pop(0)
        return order

    def _stated_order(self, first: Row) -> Order:
        order = [name or IGNORED for name in self.dialect.column_names]
        if self.dialect.may_lack_extras and len(first.fields) == len(self._schema.required):
            return [name for name in order if name in self._schema.required]
        if len(order) != len(first.fields):
            cause = f"{len(first.fields)} fields, but {self._option} names {len(order)}"
            raise bad_line(self.path, first.line, f"{cause}; write - for each one to leave out")
        return order

    def _named_order(self, header: Row) -> Order:
        (line, titles), places = header, self._schema.named_in(header.fields)
        taken = {at for each in places.values() for at in each}
        spare = [at for at, name in enumerate(titles) if name and at not in taken]
        for column in self._schema.columns:
            found = places[column.name] or (spare if column.may_have_any_name else [])
            if column.is_tentative and column.fits and not column.stated:
                # Two unknown values may be true and false. Reading will then refuse them.
                kinds = {at: {*self.values(at)} for at in found}
                found = [at for at, k in kinds.items() if len(k) == 2 or any(map(column.fits, k))]
            # An empty column is no rival.
            places[column.name] = [at for at in found if any(self.values(at))] or found[:1]

        def order(chosen: dict[str, list[int]]) -> Order:
            names = {found[0]: name for name, found in chosen.items() if found}
            return [names.get(at, IGNORED) for at in range(len(titles))]

        for name, found in places.items():
            if len(found) > 1:
                rivals = " or ".join(quoted(titles[at]) for at in found[:4])
                advice = self.advise([order(places | {name: [at]}) for at in found[:2]], header)
                cause = f"cannot tell whether {rivals} is the {name}"
                raise bad_line(self.path, line, f"{cause}; {advice}")
        if missing := [name for name in self._schema.required if name not in order(places)]:
            cause = f"{self.path}:{line}: the header lacks the columns {', '.join(missing)}"
            option = self.dialect.option("columns", ",".join(f"{name}=NAME" for name in missing))
            choices = Row(line, [titles[at] for at in spare])
            remedy = f"; give {option}, choosing from {choices.shown()}"
            raise MissingColumnError(cause + remedy * bool(spare), missing)
        return order(places)

    def _likely_order(self) -> Order:
        first, rows, schema = self.sample[0], [row.fields for row in self.sample], self._schema
        # The first row is left out of `body`, since it may be a header with unknown names.
        body, width = rows[1:] or rows, len(first.fields)
        filled = [at for at, values in enumerate(zip(*body, strict=True)) if any(values)]
        if len(filled) < len(schema.required):  # reading will then report the empty field
            filled = list(range(width))
        possible = _possible_orders(schema, [[fields[at] for at in filled] for fields in rows])
        offers = possible or [schema.orders[0].split(",")]
        places = (dict(zip(filled, order, strict=False)) for order in offers)
        orders = [[names.get(at, IGNORED) for at in range(width)] for names in places]
        if len(possible) == 1:
            return orders[0]
        cause = f"cannot tell what these {width} columns are"
        advice = f"If this row is data, add a header, or {self.advise(orders)}"
        are_names = all(map(_may_name_a_column, filter(None, first.fields)))
        if rows[1:] and are_names and not recurs(first.fields, body):
            advice += f"; if it is a header, {self.advise(orders[:1], first)}"
        raise bad_line(self.path, first.line, f"{cause}: {first.shown()}. {advice}")


def _possible_orders(schema: Schema, rows: list[list[str]]) -> list[Order]:
    """Return the orders that a table without a header may have, perhaps after row numbers."""
    plain, body = schema.known_orders(rows), rows[1:] or rows
    numbers = [fields[0] for fields in rows if is_number(fields[0])]
    if len(rows[0]) == len(schema.required) or len(numbers) < len(body) or not is_index(numbers):
        return plain
    steps = [int(b) - int(a) for a, b in itertools.pairwise(numbers)]
    numbered = [[IGNORED, *order] for order in schema.known_orders([f[1:] for f in rows])]
    fitting = [each for each in plain + numbered if schema.fitting_share(each, body) >= _MOST_ROWS]
    are_counts = len(steps) > 1 and max(steps) < 0  # they fall after `sort -rn`
    if are_counts or not any(order in numbered for order in fitting):
        return plain
    is_counted = {*steps} == {1} or not rows[0][0]  # pandas gives its row numbers no name
    return fitting if is_counted or len(fitting) > 1 else [schema.orders[0].split(","), *fitting]


def _is_unlike(schema: Schema, order: Order, first: list[str], body: list[list[str]]) -> bool:
    """Tell whether the first row differs from the others as a header would."""
    # pandas and R name the columns 0, 1, 2 or V1, V2, V3.
    names, *others = ([*filter(None, map(bare_name, fields))] for fields in (first, *body))
    stem = "".join(names[:1]).rstrip("01")
    series = ([f"{stem}{start + n}" for n, _ in enumerate(names)] for start in (0, 1))
    if stem in _GENERATED_STEMS and len(names) > 1 and names in series:
        return not any(all(is_number(name.removeprefix(stem)) for name in row) for row in others)
    # Names over numbers count in the columns that are left out, or else if all hold numbers.
    numeric = [all(map(is_number, values)) for values in zip(*body, strict=True)]
    odd = [name for at, name in enumerate(first) if name and numeric[at] and order[at] == IGNORED]
    lacks_numbers = not any(map(is_number, first)) and any(map(is_number, body[0]))
    if lacks_numbers or any(schema.named_in(first).values()):
        odd += schema.misfits(order, first)
    are_ids = lacks_numbers and len(body) > 1 and all(numeric)
    return are_ids or (bool(odd) and all(map(_may_name_a_column, odd)))


def _may_name_a_column(text: str) -> bool:
    """Tell whether `text` may be a column's name, and not a bad number like `n/a` or `about 7`."""
    return text[:1].isalpha() and not text[-1].isdigit() and bare_name(text) not in _MISSING_VALUES
