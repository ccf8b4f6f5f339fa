"""A file as a table: its separator, width and header, and its rows without titles and comments."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow.compute as pc

from mugdist.config.dialect import SEPARATORS, Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted
from mugdist.files import cells
from mugdist.files.cells import COMMENT, Cells, Flags, Records, Texts, as_flags
from mugdist.files.schema import SAMPLE_ROWS, Expectation, Row, is_index, is_number, recurs
from mugdist.files.text import read_whole_lines

MAX_TITLE_LINES = 30

_LONGEST_SAMPLE_LINE = 1000
_JSON_OBJECT = re.compile(r'\s*\{\s*"')
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum")
_UNIT = re.compile(r"|-|%|[(\[].*[)\]]")
_log = logging.getLogger(__name__)

_Line = tuple[int, str]
_Item = TypeVar("_Item")


class RawTable(NamedTuple):
    format: str
    header: Row | None  # None unless the format has one, or it was recognised by its names
    sample: list[Row]  # the first rows below it, all of one width
    read: Callable[[Sequence[int]], Iterator[Cells]]  # yields the columns at some places, once


class _Shape(NamedTuple):
    separator: str
    width: int
    header: Row | None
    first_line: int  # of the data rows
    fewest_fields: int  # that a row may have
    is_open_ended: bool = False  # whether a row may have further fields, which are dropped


def open_raw(path: Path, dialect: Dialect, expected: Expectation) -> RawTable:
    if cells.is_parquet(path):
        names = cells.parquet_names(path)
        rows = _first_rows(cells.parquet_cells(path, names, SAMPLE_ROWS))
        return RawTable(
            "Parquet",
            Row(1, names),
            rows,
            lambda places: cells.parquet_cells(path, [names[at] for at in places]),
        )
    start, texts = _with_preview(read_whole_lines(path, dialect))
    sample, comments = _first_lines(start, dialect)
    if not sample:
        raise MugdistError(f"{path}: the file is empty")
    if _JSON_OBJECT.match(sample[0][1]) and not dialect.separator:
        keys = [*dict.fromkeys([*cells.json_keys(sample), *expected.sparse_keys])]
        joined = "\n".join(dict(sample).get(n, "") for n in range(sample[0][0], sample[-1][0] + 1))
        return RawTable(
            "JSON Lines",
            Row(sample[0][0], keys),
            _first_rows(cells.json_cells(path, [(sample[0][0], joined)], keys)),
            lambda places: cells.json_cells(path, texts, [keys[at] for at in places]),
        )
    shape = _find_shape(path, sample, comments, dialect, expected)
    records = cells.split_records(texts, shape.separator)
    first, bodies = _with_preview(_Body(path, shape, each) for each in records)
    rows = _first_rows(body.start() for body in first)
    _refuse_units(path, shape, rows)
    return RawTable("a table", shape.header, rows, lambda places: _read(path, bodies, places))


def _with_preview(items: Iterator[_Item]) -> tuple[Iterator[_Item], Iterator[_Item]]:
    """Return an iterator to look ahead with, and one over all items for afterwards.

    `itertools.tee` would keep dozens of items that both have passed.
    """
    seen: list[_Item] = []

    def look_ahead() -> Iterator[_Item]:
        for item in items:
            seen.append(item)
            yield item

    return look_ahead(), itertools.chain(seen, items)


def _first_rows(blocks: Iterator[Cells]) -> list[Row]:
    return [*itertools.islice((row for block in blocks for row in block.rows()), SAMPLE_ROWS)]


def _first_lines(texts: Texts, dialect: Dialect) -> tuple[list[_Line], list[_Line]]:
    """Return the first lines that hold something, and the comments among them."""
    blank = ' \t,;"' + (dialect.character or "|")  # a spreadsheet saves an empty row as separators
    sample: list[_Line] = []
    comments: list[_Line] = []
    for line in (each for first, text in texts for each in enumerate(text.split("\n"), first)):
        if line[1].strip().strip(blank):
            (comments if COMMENT.match(line[1]) else sample).append(line)
        if len(sample) == SAMPLE_ROWS:
            break
    return sample, comments


def split_sample(lines: list[_Line], separator: str) -> list[Row]:
    """Split each line by itself. Empty fields at the end are kept."""
    return [Row(number, cells.split_line(text, separator)) for number, text in lines]


def _trimmed(row: Row) -> Row:
    length = max((n for n, field in enumerate(row.fields, 1) if field), default=0)
    return Row(row.line, row.fields[:length])


def find_separator(sample: list[_Line], expected: Expectation) -> str:
    """Let CleverCSV choose among the separators that suit the table best."""

    split = {
        s: [_trimmed(row).fields for row in split_sample(sample, s)] for s in SEPARATORS.values()
    }
    wide = {s: sum(len(row) >= expected.min_fields for row in rows) for s, rows in split.items()}
    if not any(wide.values()):  # the error will show the first row
        return max(split, key=lambda separator: len(split[separator][0]))

    def merit(separator: str) -> tuple[bool, bool, bool, bool]:
        gives_enough_fields = 2 * wide[separator] >= max(wide.values())
        reveals_a_header = any(map(expected.is_header, split[separator][: MAX_TITLE_LINES + 1]))
        # A sniffer cuts names like "Paris, France" at their commas, if every row has as many.
        return gives_enough_fields, reveals_a_header, separator == "\t", separator == ";"

    best = [separator for separator in split if merit(separator) == max(map(merit, split))]
    if len(best) == 1:
        return best[0]
    from clevercsv import Sniffer

    rows = (text.strip()[:_LONGEST_SAMPLE_LINE] for _, text in sample[1:] or sample)  # no title
    found = Sniffer().sniff("\n".join(rows) + "\n", delimiters=best)
    return (found and found.delimiter) or best[0]


def _find_shape(
    path: Path, sample: list[_Line], comments: list[_Line], dialect: Dialect, expected: Expectation
) -> _Shape:
    separator = dialect.character or find_separator(sample, expected)
    whole = split_sample(sample, separator)
    rows = [*map(_trimmed, whole)]
    wide = [
        (a, b) for a, b in zip(whole, rows, strict=True) if len(b.fields) >= expected.min_fields
    ]
    if not wide:
        line, fields = rows[0]
        found = f"found {len(fields)}: {', '.join(map(quoted, fields))}"
        remedy = f"add the column that is missing, or give an unusual {dialect.prefix}separator"
        kind = MissingColumnError if len(fields) > 1 else MugdistError
        raise kind(
            f"{path}:{line}: expected {expected.min_fields} fields or more, {found}; {remedy}"
        )
    # The last columns may be empty in most rows.
    usual = Counter(len(row.fields) for row, _ in wide).most_common(1)[0][0]
    width = max(len(filled.fields) for row, filled in wide if len(row.fields) == usual)
    if len(dialect.column_names) == usual and not dialect.titles:
        width = usual
    first = next(row for row, _ in wide if len(row.fields) == usual)
    shape = _Shape(separator, width, None, first.line, width)

    most_titles = MAX_TITLE_LINES if dialect.skip_lines is None else 0
    above = [(n, COMMENT.sub("", text, 1)) for n, text in comments if n < shape.first_line]
    commented = map(_trimmed, split_sample(above[::-1][:MAX_TITLE_LINES], separator))
    if header := _plain_header(shape, rows[: most_titles + 1], rows, expected):
        shape = _with_header(shape, header, [r.fields for r in rows if r.line > header.line])
    else:
        headers = (r for r in commented if len(r.fields) == width and expected.is_header(r.fields))
        shape = shape._replace(header=next(headers, None))
    if expected.is_ragged and not shape.is_open_ended:
        shape = _allowing_ragged_rows(shape, [row for _, row in wide], dialect, expected)
    _skip_titles(path, shape, rows, most_titles, dialect.prefix)
    return shape


def _plain_header(
    shape: _Shape, candidates: list[Row], rows: list[Row], expected: Expectation
) -> Row | None:
    for row in candidates:
        is_open_ended = "".join(row.fields).endswith("..")
        is_prose = shape.separator == " " and shape.width - len(row.fields) not in (0, 1)
        if expected.is_header(row.fields) and (is_open_ended or not is_prose):
            return row
        if len(row.fields) == shape.width and recurs(row.fields, [other[1] for other in rows]):
            break  # the data rows have begun, so no header follows
    return None


def _with_header(shape: _Shape, header: Row, below: list[list[str]]) -> _Shape:
    width = len(header.fields)
    # HyperLex's header ends in "SCORES..", and each row has as many scores as it had raters.
    if header.fields[-1].endswith(".."):
        return _Shape(shape.separator, width, header, header.line + 1, width, is_open_ended=True)
    # R writes no header for its column of row numbers.
    if width == shape.width - 1 and is_index([fields[0] for fields in below if fields]):
        header = Row(header.line, ["", *header.fields])
    return _Shape(shape.separator, len(header.fields), header, header.line + 1, len(header.fields))


def _allowing_ragged_rows(
    shape: _Shape, rows: list[Row], dialect: Dialect, expected: Expectation
) -> _Shape:
    """Allow for the raters' scores after the mean, as in Rare Words, or a missing last field."""
    width = len(dialect.column_names) if dialect.columns else expected.min_fields
    # A column of whole numbers may be the first rater's, and not the mean.
    is_known = dialect.columns or not all(r.fields[width - 1].isdecimal() for r in rows)
    if not shape.header and is_known and len({len(row.fields) for row in rows}) > 2:
        first = next((row.line for row in rows if is_number(row.fields[-1])), shape.first_line)
        return _Shape(shape.separator, width, None, first, width, is_open_ended=True)
    return shape._replace(fewest_fields=shape.width - (shape.width > expected.min_fields + 1))


def _skip_titles(path: Path, shape: _Shape, rows: list[Row], most: int, prefix: str) -> None:
    """Warn of each title line above the table, and raise an error if one may be a data row."""
    header_line = shape.header.line if shape.header else None
    above = (row for row in rows if row.line < shape.first_line and row.line != header_line)
    titles = [row for row in above if not "".join(row.fields).startswith("#")]
    values = {field for row in rows if row.line >= shape.first_line for field in row.fields}
    remedy = f"; if it is a title, give {prefix}skip-lines"
    for number, title in enumerate(titles):
        filled = [field for field in title.fields if field]
        if len(filled) == shape.width and shape.separator != " ":
            cause = f"has the shape of a row, but a header follows on line {header_line}"
            raise bad_line(path, title.line, cause + remedy)
        if number >= most or (len(filled) > 1 and not shape.header and values & {*filled}):
            raise _misfit(path, shape, title, remedy)
        if not "".join(filled).lower().startswith("sep="):  # Excel's line that names the separator
            text = quoted(" ".join(filled))
            _log.warning("%s:%d: skipped as a title: %s", path, title.line, text)


def _misfit(path: Path, shape: _Shape, row: Row, remedy: str = "") -> MugdistError:
    """Return the error for a row that has the wrong number of fields."""
    names = {character: f"{name}s" for name, character in SEPARATORS.items()}
    separators = names.get(shape.separator, quoted(shape.separator))
    found = len(_trimmed(row).fields)
    if not remedy and found > shape.width:
        remedy = '; put a field that holds the separator in "quotes"'
    cause = f"expected {shape.width} fields separated by {separators}, found {found}"
    return bad_line(path, row.line, cause + remedy)


def _refuse_units(path: Path, shape: _Shape, rows: list[Row]) -> None:
    def are_units(fields: list[str]) -> bool:
        return all(map(_UNIT.fullmatch, fields)) or not any(fields[:2])

    if shape.header and rows[1:] and are_units(rows[0].fields) and not are_units(rows[1].fields):
        raise bad_line(path, rows[0].line, "a row of units below the header; delete it")


class _Body:
    """The data rows among some records."""

    def __init__(self, path: Path, shape: _Shape, records: Records) -> None:
        self._path, self._shape, self._records = path, shape, records
        filled, lengths = records.filled_from(0), np.diff(records.starts)
        self._fits = fits = lengths >= shape.fewest_fields
        if not shape.is_open_ended and lengths.max(initial=0) > shape.width:
            fits &= records.filled_from(shape.width) == 0
        is_below = (records.lines >= shape.first_line) & (filled > 0)
        is_like_a_row = is_below & fits & (filled == shape.width) & (shape.width > 1)
        self.commented_rows = records.lines[records.is_comment & is_like_a_row]
        self._is_data = is_below & ~records.is_comment
        if (is_odd := self._is_data & (~fits | (filled == 1))).any() and shape.width > 1:
            # `#note` is a comment too, and a spreadsheet's empty row may have another separator.
            is_note = pc.match_substring_regex(records.column(0), r'^#|^[\s,;|"]+$')
            self._is_data &= ~(is_odd & as_flags(is_note))
        if shape.header:  # it is repeated in files joined with `cat`
            is_header = self._is_data.copy()
            for place, name in enumerate(shape.header.fields):
                is_header &= is_header.any() and as_flags(pc.equal(records.column(place), name))
            self._is_data &= ~is_header

    def start(self) -> Cells:
        """Return the first rows that fit."""
        is_wanted = self._is_data & self._fits
        return self._take(range(self._shape.width), is_wanted & (is_wanted.cumsum() <= SAMPLE_ROWS))

    def cells(self, places: Sequence[int]) -> Cells:
        for at in np.flatnonzero(self._is_data)[-1:]:
            line, (first, *others) = self._records.row(at)
            is_total = _TOTAL.fullmatch(first) and all(map(is_number, filter(None, others)))
            if is_total and self._shape.width > 1:
                raise bad_line(self._path, line, "a row of totals below the data; delete it")
        for at in np.flatnonzero(self._is_data & ~self._fits)[:1]:
            raise _misfit(self._path, self._shape, self._records.row(at))
        return self._take(places, self._is_data)

    def _take(self, places: Sequence[int], is_wanted: Flags) -> Cells:
        return Cells(self._records.lines, [*map(self._records.column, places)]).where(is_wanted)


def _read(path: Path, bodies: Iterator[_Body], places: Sequence[int]) -> Iterator[Cells]:
    commented: list[int] = []
    for body in bodies:
        commented += body.commented_rows.tolist()
        yield body.cells(places)
    if commented:
        _log.warning(
            "%s:%d: skipped as a comment, though it has the shape of a row (%d such in all); "
            'to keep it, put its first field in "quotes"',
            path,
            commented[0],
            len(commented),
        )
