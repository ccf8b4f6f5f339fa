"""The columns that a kind of table has, and how to recognise each by its name or its values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mugdist.errors import first_few, quoted

IGNORED = "-"
SAMPLE_ROWS = 200  # a table's shape and columns are inferred from this many rows

Order = list[str]  # a column's name, or IGNORED, for each field of a row


class Row(NamedTuple):
    line: int
    fields: list[str]

    def shown(self) -> str:
        return first_few([quoted(field, 30) for field in self.fields], 20)


class Expectation(NamedTuple):
    """What a reader knows of its table before any column is named."""

    min_fields: int
    is_header: Callable[[Sequence[str]], bool] = lambda _: False
    is_ragged: bool = False


class Column(NamedTuple):
    """One column that a table may have, and how to recognise it."""

    name: str  # as the user writes it in --columns
    aliases: str = ""  # its other bare names in a header, separated by spaces
    fits: Callable[[str], bool] | None = None  # tests a value, to find the column without a header
    is_optional: bool = False
    may_have_any_name: bool = False  # whether it may take the header's only unrecognised name
    published: str = ""  # its bare name in a published data set, which wins over its other names
    synonym: str = ""  # a bare name that has as good a claim as its own
    is_tentative: bool = False  # whether its name is so common that its values must fit too
    is_sparse: bool = False  # whether JSON Lines may give it on a few lines only
    stated: str | None = None  # its bare name as the user gave it, or "" if it is to be left out


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table."""

    content: str  # for messages, like "triples"
    columns: tuple[Column, ...]
    orders: tuple[str, ...]  # the possible column orders without a header, the likeliest first
    names_for_a_header: int  # a row is a header if it names at least this many columns
    is_ragged: bool = False  # whether rows may differ in length, as published ratings do
    # Takes the place of `orders`, and gets the values of each column.
    guess: Callable[[list[Sequence[str]]], list[Order]] | None = None

    @property
    def required(self) -> list[str]:
        return [column.name for column in self.columns if not column.is_optional]

    @property
    def expectation(self) -> Expectation:
        return Expectation(len(self.required), self.is_header, self.is_ragged)

    def is_header(self, fields: Sequence[str]) -> bool:
        if stated := {column.stated for column in self.columns if column.stated}:
            return stated <= {*map(bare_name, fields)}
        return sum(map(bool, self.named_in(fields).values())) >= self.names_for_a_header

    def named_in(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Return, for each column, the positions in `header` that have one of its names."""
        stated = {column.stated for column in self.columns}
        names = [*map(bare_name, header)]
        # A name may have notes around it, as Neo4j's personId:START_ID(Person) has.
        shortened = [bare_name(name.partition("(")[0].rpartition(":")[2]) for name in header]

        def places(column: Column) -> list[int]:
            if column.stated is not None:
                return [at for at, name in enumerate(names) if name and name == column.stated]
            own, aliases = (bare_name(column.name), column.synonym), column.aliases.split()
            claims = [(names, [column.published]), (names, own), (names, aliases)]
            for spelt, wanted in [*claims, *[(shortened, aliases)] * (not column.is_optional)]:
                found = [at for at, name in enumerate(spelt) if name and name in wanted]
                if free := [at for at in found if names[at] not in stated]:
                    return free
            return []

        found = {column.name: places(column) for column in self.columns}
        # `label` may name a graph's relation, and then it does not also tell true from false.
        taken = {at for name in self.required for at in found[name]}
        for column in self.columns:
            if column.is_tentative and not column.stated:
                found[column.name] = [at for at in found[column.name] if at not in taken]
        return found

    def known_orders(self, rows: list[list[str]]) -> list[Order]:
        """Return the order that the values fit best, or several if there is a doubt, or none."""
        if self.guess:
            is_titled = len(rows) > 1 and not recurs(rows[0], rows[1:])
            return self.guess([*zip(*(rows[1:] if is_titled else rows), strict=True)])
        known = [order for each in self.orders if len(order := each.split(",")) == len(rows[0])]
        return sorted(known, key=lambda order: -self.fitting_share(order, rows))[:1]

    def misfits(self, order: Order, fields: Sequence[str]) -> list[str]:
        """Return the fields that fail their column's test if the columns are in this order."""
        tests = {column.name: column.fits for column in self.columns}
        pairs = zip(order, fields, strict=True)
        return [field for name, field in pairs if (fits := tests.get(name)) and not fits(field)]

    def fitting_share(self, order: Order, rows: list[list[str]]) -> float:
        return sum(not self.misfits(order, fields) for fields in rows) / len(rows)


def bare_name(name: str) -> str:
    """Return `name` without case or punctuation, so that `Adj_Class` equals `adj class`."""
    return "".join(filter(str.isalnum, name.lower()))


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


def is_index(values: Sequence[str]) -> bool:
    """Tell whether a column may hold row numbers, as pandas and R write them."""
    are_whole = all(value.isdecimal() and len(value) < 19 for value in values)
    return are_whole and len(set(values)) == len(values)


def recurs(fields: list[str], rows: list[list[str]]) -> bool:
    """Tell whether any of `fields` occurs again in the same column of another row.

    A data row's fields usually do, and a header's do not.
    """
    others = (row for row in rows if row != fields)
    return any(a == b != "" for row in others for a, b in zip(fields, row, strict=False))
