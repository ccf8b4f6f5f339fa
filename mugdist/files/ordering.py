"""Finding which of a table's columns is which, from its header or else from its values."""

import itertools
import logging
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from mugdist.config.dialect import Dialect
from mugdist.errors import MissingColumnError, bad_line, first_few, quoted, suggestion
from mugdist.files.fields import Row, bare_name, counts_up, is_index, recurs
from mugdist.files.schema import IGNORED, NO_HEADER, Guess, Order, Schema, is_number
from mugdist.files.stated_columns import stated_order, stated_titles

_MISSING_VALUES = {"na", "nan", "null", "none", "inf", "infinity"}
_MOST_NAMES_SHOWN = 20
_log = logging.getLogger(__name__)


def find_order(
    path: Path, schema: Schema, dialect: Dialect, sample: list[Row]
) -> tuple[Order, bool]:
    """Return the order of the file's columns, and whether its first row is a header."""
    first, body = sample[0], [row.fields for row in sample[1:]]
    titles = stated_titles(dialect)
    is_in_order = dialect.columns and not titles
    stated = stated_order(path, schema, dialect, first) if is_in_order else None
    if schema.is_header(first.fields):
        return stated or _named_order(path, schema, dialect, sample), True
    if titles:
        raise _lacking_title(path, dialect, first, [*titles.values()])
    may_be_header = dialect.skip_lines is None and body and not recurs(first.fields, body)
    inferred = _order_by_elimination(schema, first.fields, body) if may_be_header else None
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


def advise(dialect: Dialect, orders: list[Order], header: list[str] | None = None) -> str:
    """Return the options that settle a table's columns, one for each order."""

    def option(order: Order) -> str:
        names = order
        if header:
            names = [f"{a}={b}" for a, b in zip(order, header, strict=True) if a != IGNORED]
        # Only a list of edges has a head and no relation.
        needs_relation = "head" in order and "relation" not in order and not dialect.relation
        text = f"{dialect.prefix}columns {shlex.quote(','.join(names))}"
        return text + " --relation related_to" * needs_relation

    examples = " or ".join(map(option, orders))
    if header:
        return f"choose them by name, like {examples}"
    return f"name them in order, like {examples}, with {IGNORED} for each one to leave out"


def _lacking_title(path: Path, dialect: Dialect, first: Row, titles: list[str]) -> Exception:
    present = {*map(bare_name, first.fields), ""}
    title = next((each for each in titles if bare_name(each) not in present), titles[0])
    cause = f"no header has the {quoted(title)} of {dialect.prefix}columns"
    return bad_line(path, first.line, f"{cause}; {suggestion(title, first.fields)}")


def _order_by_elimination(schema: Schema, header: list[str], body: list[list[str]]) -> Order | None:
    """Return the order of a header that names all required columns but one, or None.

    The header must have exactly one unknown name, which is taken to be the missing column.
    """
    known = {places[0]: name for name, places in schema.named_in(header).items() if places}
    missing = [name for name in schema.required if name not in known.values()]
    spare = [at for at, name in enumerate(header) if name and at not in known]
    if len(known) < 2 or len(missing) != 1 or len(spare) != 1:
        return None
    order = [(known | {spare[0]: missing[0]}).get(at, IGNORED) for at in range(len(header))]
    # The column of `source,target,score` that is left over holds no relations.
    return None if missing == ["relation"] and all(is_number(r[spare[0]]) for r in body) else order


def _is_unlike(schema: Schema, order: Order, first: list[str], body: list[list[str]]) -> bool:
    """Tell whether the first row differs from the others as a header would."""
    misfits = schema.misfits(order, first)
    is_odd = bool(misfits) and all(map(_may_name_a_column, misfits))
    lacks_numbers = not any(map(is_number, first)) and any(map(is_number, body[0]))
    has_a_name = any(schema.named_in(first).values())
    if is_odd and schema.fits(order, body) and (lacks_numbers or has_a_name):
        return True
    ignored = [at for at, name in enumerate(order) if name == IGNORED and first[at]]
    below = [[fields[at] for at in ignored] for fields in body]
    names = [first[at] for at in ignored]
    is_named = all(map(_may_name_a_column, names)) and _has_names_over_numbers(names, below)
    is_over_ids = len(body) > 1 and all(map(is_number, itertools.chain(*body)))
    return is_named or (is_over_ids and lacks_numbers) or _is_numbered(first, body)


def _may_name_a_column(text: str) -> bool:
    """Tell whether `text` may be a column's name.

    A bad number, such as `n/a`, `#DIV/0!` or `about 7`, may not.
    """
    return text[:1].isalpha() and not text[-1].isdigit() and bare_name(text) not in _MISSING_VALUES


def _named_order(path: Path, schema: Schema, dialect: Dialect, sample: list[Row]) -> Order:
    (line, header), body = sample[0], [row.fields for row in sample[1:]]
    places = schema.named_in(header)
    taken = {at for each in places.values() for at in each}
    spare = [at for at, name in enumerate(header) if name and at not in taken]
    order = [IGNORED] * len(header)
    for column in schema.columns:
        found = places[column.name] or (spare if column.may_have_any_name else [])
        if column.is_tentative and (fits := column.fits):
            filled = {at: [row[at] for row in body if row[at]] for at in found}
            found = [at for at in found if 2 * sum(map(fits, filled[at])) > len(filled[at])]
        if len(found) > 1:
            names = " or ".join(quoted(header[at]) for at in found[:4])
            cause = f"cannot tell whether {names} is the {column.name}"
            raise bad_line(
                path, line, f"{cause}; {_choose(dialect, header, places, column.name, found)}"
            )
        if found:
            order[found[0]] = column.name
    if missing := [name for name in schema.required if name not in order]:
        cause = f"{path}:{line}: the header lacks the columns {', '.join(missing)}"
        if spare:
            choices = first_few([quoted(header[at]) for at in spare], _MOST_NAMES_SHOWN)
            option = f"{dialect.prefix}columns {','.join(f'{name}=NAME' for name in missing)}"
            cause += f"; give {option}, choosing from {choices}"
        raise MissingColumnError(cause, missing)
    return order


def _choose(
    dialect: Dialect, header: list[str], places: dict[str, list[int]], name: str, among: list[int]
) -> str:
    """Advise on a column that several of the header's names could be."""
    others = {each[0]: other for other, each in places.items() if each and other != name}
    orders = [
        [(others | {choice: name}).get(at, IGNORED) for at in range(len(header))]
        for choice in among[:2]
    ]
    return advise(dialect, orders, header if _can_be_chosen(header) else None)


def _can_be_chosen(header: list[str]) -> bool:
    """Tell whether --columns can tell these names apart."""
    names = [bare_name(name) for name in header if name]
    return all(names) and len({*names}) == len(names) and "," not in "".join(header)


def _likely_order(path: Path, schema: Schema, dialect: Dialect, sample: list[Row]) -> Order:
    rows = [row.fields for row in sample]
    # The first row is left out of `body`, since it may be a header with unknown names.
    body, width = rows[1:] or rows, len(rows[0])
    filled = [at for at, values in enumerate(zip(*body, strict=True)) if any(values)]
    if len(filled) < len(schema.required):  # `read_table` will then report the empty field
        filled = list(range(width))
    compact = [[fields[at] for at in filled] for fields in rows]
    guess = _guess(schema, compact)
    places = (dict(zip(filled, order, strict=True)) for order in guess.orders)
    orders = [[names.get(at, IGNORED) for at in range(width)] for names in places]
    if not guess.doubt:
        return orders[0]
    cause = f"cannot tell what these {width} columns are"
    cause += "" if guess.doubt == NO_HEADER else f", since {guess.doubt}"
    names = rows[0]
    if len(rows) > 1 and _has_names_over_numbers(names, body) and _can_be_chosen(names):
        raise bad_line(path, sample[0].line, f"{cause}; {advise(dialect, orders, names)}")
    raise bad_line(path, sample[0].line, f"{cause}; add a header, or {advise(dialect, orders)}")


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
    if plain and (not may_be_indexed or _counts_down(numbers)):
        return Guess([plain])  # if this order is wrong, a bad row will be reported later
    if plain and indexed:
        return Guess([plain, indexed], "the first may hold row numbers")
    padded = [
        [*[IGNORED] * before, *order, *[IGNORED] * (width - len(order) - before)]
        for order in known
        if {*order} - {IGNORED} == {*schema.required}
        for before in range(min(width - len(order), _MOST_NAMES_SHOWN) + 1)
    ]
    return Guess([best(padded[has_index:]) or known[0]], NO_HEADER)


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
    return is_one_series and is_unlike_rows and counts_up([match[2] for match in found])


def _has_names_over_numbers(first: list[str], body: list[list[str]]) -> bool:
    """Tell whether a column holds only numbers below a first row that holds none."""
    if any(map(is_number, first)) or recurs(first, body):
        return False
    return any(all(map(is_number, values)) for values in zip(*body, strict=True))
