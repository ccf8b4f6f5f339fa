"""Turning lines into rows of equal width, for every kind of table."""

import itertools
import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.files.fields import COMMENT, Line, split_line, trimmed, unquoted
from mugdist.files.fields import Row as Row
from mugdist.files.shape import MAX_TITLE_LINES, IsHeader, Shape, find_shape
from mugdist.files.text import read_lines

SAMPLE_ROWS = 200  # a table's shape is inferred from this many rows
MAX_LINES_IN_A_CELL = 100

_log = logging.getLogger(__name__)


def read_rows(
    path: Path,
    min_fields: int,
    dialect: Dialect = UNSTATED,
    is_header: IsHeader = lambda _: False,
    fewest_fields: int | None = None,
) -> Iterator[Row]:
    """Yield rows of equal width, beginning with the header if there is one.

    Blank rows, comments and titles are skipped. A row with `fewest_fields` or more may lack its
    last field, which is then empty.
    """
    lines = _filled_lines(path, dialect)
    sample = _take_sample(lines)
    shape = find_shape(path, sample, min_fields, dialect, is_header)
    if shape.header:
        yield shape.header
    rest = itertools.chain((line for line in sample if line[0] >= shape.first_line), lines)
    yield from _body(path, shape, _Lookahead(rest), fewest_fields)


class _Lookahead:
    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines = lines
        self._ahead: deque[Line] = deque()

    def __iter__(self) -> Iterator[Line]:
        for line in self._lines:
            yield line
            while self._ahead:
                yield self._ahead.popleft()

    def peek(self, count: int) -> list[Line]:
        self._ahead += itertools.islice(self._lines, max(0, count - len(self._ahead)))
        return list(self._ahead)

    def drop(self, count: int) -> None:
        for _ in range(count):
            self._ahead.popleft()


def _body(path: Path, shape: Shape, lines: _Lookahead, fewest_fields: int | None) -> Iterator[Row]:
    separator, width, header, _, is_open_ended = shape
    commented_rows = []
    for line, text in lines:
        if '"' in text and not unquoted(text, separator):
            text = _with_rest_of_cell(text, shape, lines)
        fields = split_line(text, separator)
        if fewest_fields and fewest_fields <= len(fields) == width - 1:
            fields.append("")
        fits = len(fields) >= width and (is_open_ended or not any(fields[width:]))
        if "#" in text:
            if COMMENT.match(text):
                commented_rows += [line] * (fits and all(fields[:width]))
                continue
            if fields[0].startswith("#") and not (fits and any(fields[1:])) and width > 1:
                continue
        if header and fields[:width] == header.fields:  # repeated in files joined with `cat`
            continue
        if not fits:
            raise shape.misfit(path, Row(line, fields))
        yield Row(line, fields[:width])
    if commented_rows:
        _log.warning(
            "%s:%d: skipped as a comment, though it has the shape of a row (%d such in all); "
            'to keep it, put its first field in "quotes"',
            path,
            commented_rows[0],
            len(commented_rows),
        )


def _with_rest_of_cell(text: str, shape: Shape, lines: _Lookahead) -> str:
    """Return `text` joined with the following lines over which a quoted cell continues.

    If joining does not give exactly one row, return `text` unchanged.
    """

    def is_whole_row(line: str) -> bool:
        return len(split_line(line, shape.separator)) >= shape.width

    joined = text
    for count, (_, more) in enumerate(lines.peek(MAX_LINES_IN_A_CELL), 1):
        if is_whole_row(text) and is_whole_row(more):
            # Both lines are complete rows, so the quotation mark was data and opened no cell.
            break
        joined += "\n" + more
        if len(trimmed(fields := unquoted(joined, shape.separator))) <= shape.width <= len(fields):
            lines.drop(count)
            return joined
    return text


def _filled_lines(path: Path, dialect: Dialect) -> Iterator[Line]:
    blank = ' \t,;"' + (dialect.character or "|")  # a spreadsheet saves an empty row as separators
    return (line for line in read_lines(path, dialect) if line[1].strip().strip(blank))


def _take_sample(lines: Iterator[Line]) -> list[Line]:
    """Take up to `SAMPLE_ROWS` lines that are not comments, with the comments just before each."""
    sample: list[Line] = []
    comments: deque[Line] = deque(maxlen=MAX_TITLE_LINES)
    rows = 0
    for line in lines:
        if COMMENT.match(line[1]):
            comments.append(line)
            continue
        sample += [*comments, line]
        comments.clear()
        if (rows := rows + 1) == SAMPLE_ROWS:
            break
    return [*sample, *comments]
