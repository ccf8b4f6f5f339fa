"""Finding which of a table's columns is which: from --columns, its header, or its values."""

import itertools
import logging
import re
import shlex
from dataclasses import replace
from pathlib import Path

from mugdist.config.dialect import Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, first_few, quoted, suggestion
from mugdist.files.schema import (
    IGNORED,
    NO_HEADER,
    Column,
    Guess,
    Order,
    Row,
    Schema,
    bare_name,
    counts_up,
    is_index,
    is_number,
    recurs,
)

_MISSING_VALUES = {"na", "nan", "null", "none", "inf", "infinity"}
_MOST_NAMES_SHOWN = 20
_log = logging.getLogger(__name__)


def with_stated_names(schema: Schema, dialect: Dialect) -> Schema:
    """Return the schema with the names that `--columns head=x_name` gives its columns."""
    if not (titles := dialect.titles):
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


def find_order(
    path: Path, schema: Schema, dialect: Dialect, header: Row | None, sample: list[Row]
) -> tuple[Order, Row | None]:
    """Return the order of the file's columns, and its header, which may be the sample's first."""
    first, rows = header or sample[0], [row.fields for row in sample]
    is_in_order = dialect.columns and not dialect.titles
    stated = _stated_order(path, schema, dialect, first) if is_in_order else None
    if dialect.titles and not (header and schema.is_header(header.fields)):
        raise _lacking_title(path, dialect, first)
    if header:
        return stated or _named_order(path, schema, dialect, header, rows), header
    order, body = stated or _likely_order(path, schema, dialect, sample), rows[1:]
    if dialect.skip_lines is not None or not body or recurs(first.fields, body):
        return order, None
    named = [places for places in schema.named_in(first.fields).values() if places]
    if len(named) >= 2 and not stated:  # a header, but one of its names is unknown
        return _named_order(path, schema, dialect, first, body), first
    if _is_unlike(schema, order, first.fields, body):
        message = "%s:%d: skipped as a header: %s; the columns are taken to be %s"
        _log.warning(message, path, first.line, quoted(", ".join(first.fields)), ",".join(order))
        return order, first
    return order, None


def shown(row: Row) -> str:
    return first_few([quoted(field, 30) for field in row.fields], _MOST_NAMES_SHOWN)


def advise(dialect: Dialect, orders: list[Order], header: list[str] | None = None) -> str:
    """Return the options that settle a table's columns, one for each order."""
    # --columns must be able to tell the header's names apart.
    bare = [bare_name(name) for name in header or () if name]
    if not (all(bare) and len({*bare}) == len(bare) and "," not in "".join(header or ())):
        header = None

    def option(order: Order) -> str:
        names = order
        if header:
            names = [f"{a}={b}" for a, b in zip(order, header, strict=True) if a != IGNORED]
        # Only a list of edges has a head and no relation.
        needs_relation = "head" in order and "relation" not in order and not dialect.relation
        text = f"{dialect.prefix}columns {shlex.quote(','.join(names))}"
        return text + f" {dialect.prefix}relation related_to" * needs_relation

    examples = " or ".join(map(option, orders))
    if header:
        return f"choose them by name, like {examples}"
    return f"name them in order, like {examples}, with {IGNORED} for each one to leave out"


def _checked_names(schema: Schema, dialect: Dialect) -> list[str]:
    option, names = f"{dialect.prefix}columns", [column.name for column in schema.columns]
    given = [name or IGNORED for name in dialect.column_names]
    for name in given:
        if name not in (*names, IGNORED):
            raise MugdistError(f"{option}: no column {quoted(name)}; {suggestion(name, names)}")
        if name != IGNORED and given.count(name) > 1:
            raise MugdistError(f"{option}: {name} is named twice")
    return given


def _stated_order(path: Path, schema: Schema, dialect: Dialect, first: Row) -> Order:
    option, order = f"{dialect.prefix}columns", _checked_names(schema, dialect)
    if missing := [name for name in schema.required if name not in order]:
        raise MissingColumnError(f"{option}: must name {', '.join(missing)} too", missing)
    if dialect.may_lack_extras and len(first.fields) == len(schema.required):
        return [name for name in order if name in schema.required]
    if len(order) != len(first.fields):
        cause = f"{len(first.fields)} fields, but {option} names {len(order)}"
        raise bad_line(path, first.line, f"{cause}; write {IGNORED} for each one to leave out")
    return order


def _lacking_title(path: Path, dialect: Dialect, first: Row) -> Exception:
    present, titles = {*map(bare_name, first.fields), ""}, [*dialect.titles.values()]
    title = next((each for each in titles if bare_name(each) not in present), titles[0])
    cause = f"no header has the {quoted(title)} of {dialect.prefix}columns"
    return bad_line(path, first.line, f"{cause}; {suggestion(title, first.fields)}")


def _named_order(
    path: Path, schema: Schema, dialect: Dialect, header: Row, body: list[list[str]]
) -> Order:
    line, titles = header
    places, values = schema.named_in(titles), [*zip(*body, strict=True)]
    taken = {at for each in places.values() for at in each}
    spare = [at for at, name in enumerate(titles) if name and at not in taken]
    order = [IGNORED] * len(titles)
    for column in schema.columns:
        found = places[column.name] or (spare if column.may_have_any_name else [])
        if column.is_tentative and (fits := column.fits):
            filled = {at: [*filter(None, values[at])] for at in found}
            found = [at for at in found if 2 * sum(map(fits, filled[at])) > len(filled[at])]
        if len(found) > 1:  # an empty column is no rival
            found = [at for at in found if any(values[at])] or found[:1]
        if len(found) > 1:
            others = {
                each[0]: name for name, each in places.items() if each and name != column.name
            }
            choices = (others | {choice: column.name} for choice in found[:2])
            orders = [[names.get(at, IGNORED) for at in range(len(titles))] for names in choices]
            cause = f"cannot tell whether {' or '.join(quoted(titles[at]) for at in found[:4])}"
            advice = advise(dialect, orders, titles)
            raise bad_line(path, line, f"{cause} is the {column.name}; {advice}")
        if found:
            order[found[0]] = column.name
    if missing := [name for name in schema.required if name not in order]:
        cause = f"{path}:{line}: the header lacks the columns {', '.join(missing)}"
        if spare:
            choices_left = shown(Row(line, [titles[at] for at in spare]))
            option = f"{dialect.prefix}columns {','.join(f'{name}=NAME' for name in missing)}"
            cause += f"; give {option}, choosing from {choices_left}"
        raise MissingColumnError(cause, missing)
    return order


def _likely_order(path: Path, schema: Schema, dialect: Dialect, sample: list[Row]) -> Order:
    rows = [row.fields for row in sample]
    # The first row is left out of `body`, since it may be a header with unknown names.
    body, width = rows[1:] or rows, len(rows[0])
    filled = [at for at, values in enumerate(zip(*body, strict=True)) if any(values)]
    if len(filled) < len(schema.required):  # reading will then report the empty field
        filled = list(range(width))
    guess = _guess(schema, [[fields[at] for at in filled] for fields in rows])
    places = (dict(zip(filled, order, strict=True)) for order in guess.orders)
    orders = [[names.get(at, IGNORED) for at in range(width)] for names in places]
    if not guess.doubt:
        return orders[0]
    cause = f"cannot tell what these {width} columns are"
    cause += "" if guess.doubt == NO_HEADER else f", since {guess.doubt}"
    names = rows[0]
    is_header = rows[1:] and all(map(may_name_a_column, filter(None, names)))
    if is_header and not recurs(names, body) and _has_a_column_of_codes(body):
        advice = advise(dialect, orders, names)
    else:
        advice = f"add a header, or {advise(dialect, orders)}"
    raise bad_line(path, sample[0].line, f"{cause}: {shown(sample[0])}; {advice}")


def _guess(schema: Schema, rows: list[list[str]]) -> Guess:
    body, width = rows[1:] or rows, len(rows[0])
    numbers = [fields[0] for fields in rows if is_number(fields[0])]
    has_index = len(numbers) >= len(body) and is_index(numbers)
    if schema.guess:
        # pandas leaves the name of its row numbers empty.
        is_numbered = has_index and (counts_up(numbers) or not rows[0][0])
        is_titled = len(rows) > 1 and not recurs(rows[0], body)
        return schema.guess([*zip(*(body if is_titled else rows), strict=True)], is_numbered)

    def best(candidates: list[Order]) -> Order | None:
        possible = (order for order in candidates if len(order) == width)
        return max(possible, key=lambda order: schema.fitting_share(order, rows), default=None)

    known = [order.split(",") for order in schema.orders]
    plain, indexed = best(known), best([[IGNORED, *names] for names in known])
    may_be_indexed = schema.fits(indexed, body) and has_index
    if indexed and may_be_indexed and (counts_up(numbers) or not schema.fits(plain, body)):
        return Guess([indexed])
    # Counts fall after `sort -rn`, and row numbers do not.
    pairs = itertools.pairwise(map(int, numbers))
    if plain and (not may_be_indexed or (len(numbers) > 2 and all(a > b for a, b in pairs))):
        return Guess([plain])  # if this order is wrong, a bad row will be reported later
    if plain and indexed:
        return Guess([plain, indexed], "the first may hold row numbers")
    return Guess([[*known[0], *[IGNORED] * width][:width]], NO_HEADER)


def _is_unlike(schema: Schema, order: Order, first: list[str], body: list[list[str]]) -> bool:
    """Tell whether the first row differs from the others as a header would."""
    misfits = schema.misfits(order, first)
    is_odd = bool(misfits) and all(map(may_name_a_column, misfits))
    lacks_numbers = not any(map(is_number, first)) and any(map(is_number, body[0]))
    has_a_name = any(schema.named_in(first).values())
    if is_odd and schema.fits(order, body) and (lacks_numbers or has_a_name):
        return True
    # Names over numbers count in the columns that are left out, or else if all hold numbers.
    places = [at for at, name in enumerate(order) if name == IGNORED and first[at]]
    are_numbers = [all(map(is_number, values)) for values in zip(*body, strict=True)]
    is_named = all(may_name_a_column(first[at]) for at in places)
    is_over_ids = len(body) > 1 and all(are_numbers) and lacks_numbers
    is_over_numbers = is_named and any(are_numbers[at] for at in places)
    return is_over_numbers or is_over_ids or _is_generated(first, body)


def may_name_a_column(text: str) -> bool:
    """Tell whether `text` may be a column's name, and not a bad number like `n/a` or `about 7`."""
    return text[:1].isalpha() and not text[-1].isdigit() and bare_name(text) not in _MISSING_VALUES


def _has_a_column_of_codes(body: list[list[str]]) -> bool:
    """Tell whether some column has a digit in every row."""
    columns = zip(*body, strict=True)
    return any(all(re.search(r"\d", value) for value in values) for values in columns)


def _is_generated(first: list[str], body: list[list[str]]) -> bool:
    """Tell whether the first row is a header like 0, 1, 2 or V1, V2, V3, as pandas and R write."""

    def numbers(fields: list[str]) -> list[re.Match[str] | None]:
        names = filter(None, map(bare_name, fields))
        return [re.fullmatch(r"(|v|x|col|column|field)(\d\d?)", name) for name in names]

    found = [match for match in numbers(first) if match]
    is_one_series = len(found) == len(numbers(first)) and len({match[1] for match in found}) == 1
    is_unlike_rows = not any(all(numbers(f)) or all(map(is_number, f)) for f in body)
    return is_one_series and is_unlike_rows and counts_up([match[2] for match in found])
