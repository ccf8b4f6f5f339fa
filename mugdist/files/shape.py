"""Finding a table's separator, width, header and first row from its first lines."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import SEPARATORS, Dialect
from mugdist.errors import MissingColumnError, MugdistError, bad_line, quoted
from mugdist.files.fields import COMMENT, Line, Row, is_index, recurs, split_line, trimmed

MAX_TITLE_LINES = 30

_LONGEST_SAMPLE_LINE = 1000
_log = logging.getLogger(__name__)

IsHeader = Callable[[Sequence[str]], bool]


class Shape(NamedTuple):
    separator: str
    width: int
    header: Row | None  # None unless a header was recognised by its column names
    first_line: int  # the number of the line at which the data rows begin
    is_open_ended: bool = False  # whether a row may have further fields, which are dropped

    def misfit(self, path: Path, row: Row, remedy: str = "") -> MugdistError:
        """Return the error for a row that has the wrong number of fields."""
        names = {character: f"{name}s" for name, character in SEPARATORS.items()}
        separators, found = names.get(self.separator, quoted(self.separator)), len(trimmed(row[1]))
        if not remedy and found > self.width:
            remedy = '; put a field that holds the separator in "quotes"'
        cause = f"expected {self.width} fields separated by {separators}, found {found}"
        return bad_line(path, row.line, cause + remedy)


def find_shape(
    path: Path, sample: list[Line], min_fields: int, dialect: Dialect, is_header: IsHeader
) -> Shape:
    if not (plain := [line for line in sample if not COMMENT.match(line[1])]):
        raise MugdistError(f"{path}: the file is empty")
    separator = dialect.character or _find_separator(plain, min_fields, is_header)
    rows = _split(plain, separator)
    # HyperLex's header ends in "SCORES..", and each row has as many scores as it had raters.
    for row in rows[: MAX_TITLE_LINES + 1]:
        if is_header(row.fields) and row.fields[-1].endswith(".."):
            return Shape(separator, len(row.fields), row, row.line + 1, is_open_ended=True)
    widths = Counter(len(row.fields) for row in rows if len(row.fields) >= min_fields)
    if not widths:
        cause = f"expected {min_fields} fields or more, found {len(rows[0].fields)}"
        remedy = f"add the column that is missing, or give an unusual {dialect.prefix}separator"
        kind = MissingColumnError if len(rows[0].fields) > 1 else MugdistError
        raise kind(f"{path}:{rows[0].line}: {cause}; {remedy}")
    width = widths.most_common(1)[0][0]
    shape = Shape(separator, width, None, next(r.line for r in rows if len(r.fields) == width))

    most_titles = MAX_TITLE_LINES if dialect.skip_lines is None else 0
    comments = [(n, COMMENT.sub("", text, 1)) for n, text in sample if COMMENT.match(text)]
    if header := _plain_header(shape, rows[: most_titles + 1], rows, is_header):
        shape = _with_header(shape, header, [r.fields for r in rows if r.line > header.line])
    elif header := _commented_header(shape, _split(comments, separator), is_header):
        shape = shape._replace(header=header)
    _skip_titles(path, shape, rows, most_titles, dialect.prefix)
    return shape


def _split(lines: list[Line], separator: str) -> list[Row]:
    return [Row(number, trimmed(split_line(text, separator))) for number, text in lines]


def _find_separator(sample: list[Line], min_fields: int, is_header: IsHeader) -> str:
    """Return the separator that reveals a known header, or else the one that CleverCSV finds.

    Only those that give the table enough columns are considered.
    """
    split = {s: [row.fields for row in _split(sample, s)] for s in SEPARATORS.values()}
    scores = {s: sum(len(fields) >= min_fields for fields in rows) for s, rows in split.items()}
    if not (best := max(scores.values())):
        return max(split, key=lambda separator: len(split[separator][0]))
    likely = [separator for separator, score in scores.items() if 2 * score >= best]
    if with_header := [s for s in likely if any(map(is_header, split[s][: MAX_TITLE_LINES + 1]))]:
        return with_header[0]
    # Names like "Paris, France" hold the other separators, and CleverCSV would cut them there.
    if len(likely) == 1 or likely[0] in "\t;":
        return likely[0]
    from clevercsv import Sniffer

    rows = (text.strip()[:_LONGEST_SAMPLE_LINE] for _, text in sample[1:] or sample)  # no title
    found = Sniffer().sniff("\n".join(rows) + "\n", delimiters=likely)
    return (found and found.delimiter) or likely[0]


def _plain_header(
    shape: Shape, candidates: list[Row], rows: list[Row], is_header: IsHeader
) -> Row | None:
    for row in candidates:
        is_prose = shape.separator == " " and shape.width - len(row.fields) not in (0, 1)
        if is_header(row.fields) and not is_prose:
            return row
        if len(row.fields) == shape.width and recurs(row.fields, [other[1] for other in rows]):
            break  # the data rows have begun, so no header follows
    return None


def _commented_header(shape: Shape, comments: list[Row], is_header: IsHeader) -> Row | None:
    above = (row for row in reversed(comments) if row.line < shape.first_line)
    return next((r for r in above if len(r.fields) == shape.width and is_header(r.fields)), None)


def _with_header(shape: Shape, header: Row, below: list[list[str]]) -> Shape:
    # R writes no header for its column of row numbers.
    lacks_one = len(header.fields) == shape.width - 1
    if lacks_one and is_index([fields[0] for fields in below if fields]):
        header = Row(header.line, ["", *header.fields])
    return Shape(shape.separator, len(header.fields), header, header.line + 1)


def _skip_titles(path: Path, shape: Shape, rows: list[Row], most: int, prefix: str) -> None:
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
            raise shape.misfit(path, title, remedy)
        if not "".join(filled).lower().startswith("sep="):  # Excel's line that names the separator
            _log.warning(
                "%s:%d: skipped as a title: %s", path, title.line, quoted(" ".join(filled))
            )
