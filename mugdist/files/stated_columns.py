"""The option --columns: every column in order, or some by their names in the header."""

from dataclasses import replace
from pathlib import Path

from mugdist.config.dialect import Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted, suggestion
from mugdist.files.fields import Row, bare_name
from mugdist.files.schema import IGNORED, Column, Order, Schema


def with_stated_names(schema: Schema, dialect: Dialect) -> Schema:
    """Return the schema with the names that `--columns head=x_name` gives its columns."""
    if not (titles := stated_titles(dialect)):
        return schema
    _checked_names(schema, dialect)
    if idle := [name for name in schema.required if titles.get(name) == IGNORED]:
        raise MugdistError(f"{dialect.prefix}columns: {idle[0]} cannot be left out")

    def renamed(column: Column) -> Column:
        if column.name not in titles:
            return column
        return column._replace(stated=bare_name(titles[column.name]), is_tentative=False)

    wanted = tuple(filter(None, map(bare_name, titles.values())))
    return replace(schema, columns=tuple(map(renamed, schema.columns)), header_names=wanted)


def stated_titles(dialect: Dialect) -> dict[str, str]:
    """Return each column's name in the header, if --columns has that form."""
    if "=" not in (dialect.columns or ""):
        return {}
    # A name by itself, as in `head=x_name,relation`, is the header's too.
    titles = (each.split("=", 1)[-1].strip() for each in str(dialect.columns).split(","))
    return dict(zip(dialect.column_names, titles, strict=True))


def stated_order(path: Path, schema: Schema, dialect: Dialect, first: Row) -> Order:
    option, order = f"{dialect.prefix}columns", _checked_names(schema, dialect)
    if missing := [name for name in schema.required if name not in order]:
        raise MissingColumnError(f"{option}: must name {', '.join(missing)} too", missing)
    if dialect.may_lack_extras and len(first.fields) == len(schema.required):
        return [name for name in order if name in schema.required]
    if len(order) != len(first.fields):
        cause = f"{len(first.fields)} fields, but {option} names {len(order)}"
        raise bad_line(path, first.line, f"{cause}; write {IGNORED} for each one to leave out")
    return order


def _checked_names(schema: Schema, dialect: Dialect) -> list[str]:
    option, names = f"{dialect.prefix}columns", [column.name for column in schema.columns]
    given = [name or IGNORED for name in dialect.column_names]
    for name in given:
        if name not in (*names, IGNORED):
            raise MugdistError(f"{option}: no column {quoted(name)}; {suggestion(name, names)}")
        if name != IGNORED and given.count(name) > 1:
            raise MugdistError(f"{option}: {name} is named twice")
    return given
