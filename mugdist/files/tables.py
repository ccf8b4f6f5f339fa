"""A file as a table: its separator, width and header, and its rows without titles and comments."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from mugdist.config.dialect import SEPARATORS, Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted
from mugdist.files import cells
from mugdist.files.archives import is_parquet
from mugdist.files.cells import COMMENT, Cells, Flags, Names, Records, Texts
from mugdist.files.schema import SAMPLE_ROWS, Expectation, Row, is_index, is_number, recurs
from mugdist.files.text import read_whole_lines

MAX_TITLE_LINES = 30

_LONGEST_SAMPLE_LINE = 1000
_JSON_OBJECT = re.compile(r'\s*\{\s*"')
_NO_DATA = re.compile(rf'{COMMENT}|[\s,;|"]*$')  # a spreadsheet's empty row has separators
_NOTE = r'^#|^[\s,;|"]+$'  # `#note` is a comment too, and an empty row may have another separator
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum")
_UNIT = re.compile(r"|-|%|[(\[].*[)\]]")
_log = logging.getLogger(__name__)

# The columns to read: a key for each, and its place. In JSON Lines, None means the key itself.
Places = dict[Any, Any]


class RawTable(NamedTuple):
    format: str
    header: Row | None  # None unless the format has one, or it was recognised by its names
    sample: list[Row]  # the first rows below it, all of one width
    read: Callable[[Places], Iterator[Cells]]  # yields the columns at some places, once


def open_raw(path: Path, dialect: Dialect, expected: Expectation) -> RawTable:
    if is_parquet(path):
        parquet = partial(cells.parquet_cells, path)
        return _with_own_names("Parquet", path, parquet(), parquet)
    # The start is kept and used twice, since a pipe cannot be read again.
    start, lines, rest = [], list[str](), read_whole_lines(path, dialect)
    while len(lines) < SAMPLE_ROWS and (piece := next(rest, None)):
        start.append(piece)
        filled = itertools.filterfalse(_NO_DATA.match, piece[1].split("\n"))
        lines += itertools.islice(filled, SAMPLE_ROWS - len(lines))
    if not lines:
        raise MugdistError(f"{path}: the file is empty")
    start = [(start[0][0], "\n".join(text for _, text in start))]
    texts = itertools.chain(start, rest)
    if any(map(_JSON_OBJECT.match, lines[:2])) and not dialect.separator:
        read = partial(cells.json_cells, path, texts)
        return _with_own_names("JSON Lines", path, cells.json_cells(path, start), read)
    separator = dialect.character or find_separator(lines, expected)
    table = _Delimited(path, dialect, expected, separator, start)
    return RawTable("a table", table.header, table.sample, partial(table.read, texts))


def _with_own_names(
    title: str, path: Path, sample: Iterator[Cells], read: Callable[[Names], Iterator[Cells]]
) -> RawTable:
    """Open a format that names its columns. The `sample` has all of them, by those names."""
    if not ((first := next(sample, None)) and (names := [*first.columns])):
        raise MugdistError(f"{path}: the file is empty")
    rows = [*itertools.islice(first.rows(names), SAMPLE_ROWS)]
    header = Row(rows[0].line, names)

    def read_places(places: Places) -> Iterator[Cells]:
        return read({key: key if at is None else names[at] for key, at in places.items()})

    return RawTable(title, header, rows, read_places)


def _trimmed(fields: list[str]) -> list[str]:
    return fields[: max((n for n, field in enumerate(fields, 1) if field), default=0)]


def find_separator(lines: list[str], expected: Expectation) -> str:
    """Let CleverCSV choose among the separators that suit the table best."""
    split = {s: [_trimmed(cells.split_line(x, s)) for x in lines] for s in SEPARATORS.values()}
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

    rows = (text.strip()[:_LONGEST_SAMPLE_LINE] for text in lines[1:] or lines)  # no title
    found = Sniffer().sniff("\n".join(rows) + "\n", delimiters=best)
    return (found and found.delimiter) or best[0]


class _Delimited:
    """Delimited text, whose shape is found from its first rows."""

    def __init__(
        self, path: Path, dialect: Dialect, expected: Expectation, separator: str, start: Texts
    ) -> None:
        self._path, self._dialect, self._expected = path, dialect, expected
        self._separator = separator
        self._most_titles = MAX_TITLE_LINES if dialect.skip_lines is None else 0
        [records] = cells.split_records(start, separator)
        filled = np.flatnonzero(~records.is_comment & (records.lengths() > 0))
        rows = [*map(records.row, filled[:SAMPLE_ROWS])]
        wide = [row for row in rows if len(_trimmed(row.fields)) >= expected.min_fields]
        if not wide:
            line, fields = (rows or [records.row(0)])[0]
            row = Row(line, _trimmed(fields))
            raise (MissingColumnError if len(row.fields) > 1 else MugdistError)(
                f"{path}:{line}: expected {expected.min_fields} fields or more, found "
                f"{len(row.fields)}: {row.shown()}; add the column that is missing, or give an "
                f"unusual {dialect.prefix}separator"
            )
        # The last columns may be empty in most rows.
        usual = Counter(len(row.fields) for row in wide).most_common(1)[0][0]
        alike = [row for row in wide if len(row.fields) == usual]
        self._width = max(len(_trimmed(row.fields)) for row in alike)
        if len(dialect.column_names) == usual and not dialect.titles:
            self._width = usual
        self._first_line = alike[0].line  # of the data rows
        self._is_open_ended = False  # whether a row may have further fields, which are dropped
        self._may_be_short = False  # whether a row may lack its last field
        self.header = self._take_header(rows) or self._commented_header(records)
        if expected.is_ragged and not self._is_open_ended:
            self._allow_ragged_rows(wide)
        self._skip_titles(rows)
        is_data, fits = self._classify(records)
        first = map(records.row, np.flatnonzero(is_data & fits)[:SAMPLE_ROWS])
        self.sample = [Row(line, [*fields, ""][: self._width]) for line, fields in first]
        are_units = [all(map(_UNIT.fullmatch, f)) or not any(f[:2]) for _, f in self.sample[:2]]
        if self.header and are_units == [True, False]:
            raise bad_line(path, self.sample[0].line, "a row of units below the header; delete it")

    def _take_header(self, rows: list[Row]) -> Row | None:
        """Return the row that has known names, and give the table its shape."""
        for at, row in enumerate(rows[: self._most_titles + 1]):
            names, below = _trimmed(row.fields), [other.fields for other in rows[at + 1 :]]
            # HyperLex's header ends in "SCORES..", and each row has a score for each of its raters.
            is_open_ended = names[-1].endswith("..")
            is_prose = self._separator == " " and self._width - len(names) not in (0, 1)
            if self._expected.is_header(names) and (is_open_ended or not is_prose):
                # R writes no name for its column of row numbers.
                is_short = len(names) == self._width - 1 and not is_open_ended
                names = [""] * (is_short and is_index([fields[0] for fields in below])) + names
                self._width, self._first_line = len(names), row.line + 1
                self._is_open_ended = is_open_ended
                return Row(row.line, names)
            if len(names) == self._width and recurs(row.fields, [other.fields for other in rows]):
                break  # the data rows have begun, so no header follows
        return None

    def _commented_header(self, records: Records) -> Row | None:
        above = np.flatnonzero(records.is_comment & (records.lines < self._first_line))
        for line, (first, *others) in map(records.row, above[::-1][:MAX_TITLE_LINES]):
            names = _trimmed([*filter(None, [first.lstrip("# ")]), *others])
            if len(names) == self._width and self._expected.is_header(names):
                return Row(line, names)
        return None

    def _allow_ragged_rows(self, rows: list[Row]) -> None:
        """Allow for the raters' scores after the mean, as in Rare Words, or a missing field."""
        stated, fewest = self._dialect.columns, self._expected.min_fields
        width = len(self._dialect.column_names) if stated else fewest
        # A column of whole numbers may be the first rater's, and not the mean.
        is_known = stated or not all(row.fields[width - 1].isdecimal() for row in rows)
        if not self.header and is_known and len({len(_trimmed(r.fields)) for r in rows}) > 2:
            rated = (line for line, fields in rows if is_number(_trimmed(fields)[-1]))
            self._first_line = next(rated, self._first_line)
            self._width, self._is_open_ended = width, True
        else:
            self._may_be_short = self._width > fewest + 1

    def _skip_titles(self, rows: list[Row]) -> None:
        """Warn of each line above the table, and raise an error if one may be a data row."""
        header_line = self.header.line if self.header else None
        above = (row for row in rows if header_line != row.line < self._first_line)
        values = {field for row in rows if row.line >= self._first_line for field in row.fields}
        remedy = f"; if it is a title, give {self._dialect.prefix}skip-lines"
        for number, title in enumerate(r for r in above if not re.match(_NOTE, "".join(r.fields))):
            filled = [field for field in title.fields if field]
            if len(filled) == self._width and self._separator != " ":
                cause = f"has the shape of a row, but a header follows on line {header_line}"
                raise bad_line(self._path, title.line, cause + remedy)
            may_be_data = len(filled) > 1 and not self.header and values & {*filled}
            if number >= self._most_titles or may_be_data:
                raise self._misfit(title, remedy)
            if not filled[0].lower().startswith("sep="):  # Excel's line that names the separator
                text = quoted(" ".join(filled))
                _log.warning("%s:%d: skipped as a title: %s", self._path, title.line, text)

    def _misfit(self, row: Row, remedy: str = "") -> MugdistError:
        """Return the error for a row that has the wrong number of fields."""
        names = {character: f"{name}s" for name, character in SEPARATORS.items()}
        separators = names.get(self._separator, quoted(self._separator))
        if (found := len(_trimmed(row.fields))) > self._width and not remedy:
            remedy = '; put a field that holds the separator in "quotes"'
        cause = f"expected {self._width} fields separated by {separators}, found {found}"
        return bad_line(self._path, row.line, cause + remedy)

    def _classify(self, records: Records) -> tuple[Flags, Flags]:
        """Tell which records are data rows, and which have the table's width."""
        lengths = records.lengths()
        fits = np.diff(records.starts) >= self._width - self._may_be_short
        fits &= (lengths <= self._width) | self._is_open_ended
        is_data = (records.lines >= self._first_line) & (lengths > 0) & ~records.is_comment
        if self._width > 1 and (is_odd := is_data & (~fits | (lengths == 1))).any():
            is_data &= ~(is_odd & cells.matches(records.column(0), _NOTE))
        if self.header:  # it is repeated in files joined with `cat`
            is_header = is_data.copy()
            for at, name in enumerate(self.header.fields):
                is_header &= is_header.any() and np.asarray(pc.equal(records.column(at), name))
            is_data &= ~is_header
        return is_data, fits

    def read(self, texts: Texts, places: Places) -> Iterator[Cells]:
        warns = self._width > 1
        for records in cells.split_records(texts, self._separator):
            is_data, fits = self._classify(records)
            is_skipped = records.is_comment & (records.lines >= self._first_line) & warns
            for line in records.lines[is_skipped & (records.lengths() == self._width)][:1]:
                cause = "skipped as a comment, though it has the shape of a row, as is any like it"
                remedy = 'to keep it, put its first field in "quotes"'
                _log.warning("%s:%d: %s; %s", self._path, line, cause, remedy)
                warns = False
            for at in np.flatnonzero(is_data)[-1:]:
                self._refuse_totals(records.row(at))
            for at in np.flatnonzero(is_data & ~fits)[:1]:
                raise self._misfit(records.row(at))
            columns = {key: records.column(place) for key, place in places.items()}
            yield Cells(self._path, records.lines, columns).where(is_data)

    def _refuse_totals(self, last: Row) -> None:
        first, *others = last.fields
        is_total = _TOTAL.fullmatch(first) and all(map(is_number, filter(None, others)))
        # In a list of words and their ids, `total` is a word like any other.
        is_usual = all(others) and all(all(map(is_number, row.fields[1:])) for row in self.sample)
        if is_total and not is_usual:
            raise bad_line(self._path, last.line, "a row of totals below the data; delete it")
