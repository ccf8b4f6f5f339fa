"""Lines to rows of fields: the separator, quotes, titles and comments of every table."""

import csv
import itertools
import logging
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import SEPARATORS, UNSTATED, Dialect
from mugdist.data.text import read_blocks
from mugdist.errors import MugdistError, bad_line, quoted

SAMPLE_ROWS = 200  # from which a table's shape is found
MAX_TITLE_LINES = 30
MAX_LINES_IN_A_CELL = 100

_COMMENT = re.compile(r"\s*#+( |$)")  # `# note`, but not the word `#hashtag`
_log = logging.getLogger(__name__)

_Line = tuple[int, str]
IsHeader = Callable[[Sequence[str]], bool]


class Row(NamedTuple):
    line: int
    fields: list[str]


def read_rows(
    path: Path, min_fields: int, dialect: Dialect = UNSTATED, is_header: IsHeader = lambda _: False
) -> Iterator[Row]:
    """Rows of equal width, a header included. Blank rows, comments and titles are skipped."""
    lines = _filled_lines(path, dialect)
    sample = _take_sample(lines)
    if not (plain := [line for line in sample if not _COMMENT.match(line[1])]):
        raise MugdistError(f"{path}: the file is empty")
    separator = dialect.character or _find_separator(plain, min_fields, is_header)
    shape = _Shape(path, dialect, separator, min_fields, is_header)
    if header := shape.learn(sample):
        yield header
    rest = itertools.chain((line for line in sample if line[0] >= shape.first_row), lines)
    yield from shape.rows(rest)


def column_names(header: Row) -> list[str]:
    return [bare_name(name) for name in header.fields]


def bare_name(name: str) -> str:
    """Without case or punctuation, so that `Adj_Class` and `adj class` are the same."""
    return "".join(filter(str.isalnum, name.lower()))


def is_index(values: Sequence[str]) -> bool:
    """Whether a column may be row numbers, as pandas and R write them."""
    return len(set(values)) == len(values) and all(re.fullmatch(r"0|[1-9]\d*", v) for v in values)


def split_line(text: str, separator: str) -> list[str]:
    fields = list(filter(None, text.split(" "))) if separator == " " else text.split(separator)
    if '"' in text:
        fields = _unquoted(text, separator) or fields  # or else the marks belong to the words
    return [field.strip() for field in fields]


class _Shape:
    """Where a table begins, and how wide it is."""

    def __init__(
        self, path: Path, dialect: Dialect, separator: str, min_fields: int, is_header: IsHeader
    ) -> None:
        self._path, self._dialect, self._separator = path, dialect, separator
        self._min_fields, self._is_header = min_fields, is_header
        self._header: list[str] = []
        self._width = self.first_row = 0

    def learn(self, sample: list[_Line]) -> Row | None:
        """Returns the header, if there is one that is known by its names."""
        rows = [Row(line, _trimmed(split_line(text, self._separator))) for line, text in sample]
        marked = {line for line, text in sample if text.lstrip(' "').startswith("#")}
        comments = {line for line, text in sample if _COMMENT.match(text)}
        plain = [row for row in rows if row.line not in comments]
        widths = Counter(len(row.fields) for row in plain if len(row.fields) >= self._min_fields)
        if not widths:
            cause = f"expected {self._min_fields} fields or more, found {len(plain[0].fields)}"
            raise bad_line(self._path, plain[0].line, f"{cause}; {self._remedy('separator')}")
        self._width = widths.most_common(1)[0][0]
        reach = MAX_TITLE_LINES if self._dialect.skip_lines is None else 0
        first_full = next(row.line for row in plain if len(row.fields) == self._width)
        candidates = [row for row in rows if row.line in comments and row.line < first_full]
        header = next(
            (r for r in plain[: reach + 1] + candidates if self._is_header(r.fields)), None
        )
        self.first_row = header.line + 1 if header else first_full
        below = [row.fields for row in plain if row.line >= self.first_row]
        above = [r for r in plain if r.line < self.first_row and r is not header]
        header = header and self._learn_header(header, below)
        self._skip_titles([row for row in above if row.line not in marked], below, reach)
        return header

    def rows(self, lines: Iterator[_Line]) -> Iterator[Row]:
        source, separator, width = _Lookahead(lines), self._separator, self._width
        commented_rows = []
        for line, text in source:
            if '"' in text and not _unquoted(text, separator):
                text = self._joined(text, source)
            fields = split_line(text, separator)
            fits = len(fields) >= width and not any(fields[width:])
            if "#" in text:
                if _COMMENT.match(text):
                    commented_rows += [line] * (fits and all(fields[:width]))
                    continue
                if fields[0].startswith("#") and (not fits or not any(fields[1:])) and width > 1:
                    continue
            if fields[: len(self._header)] == self._header and self._header:
                continue  # from files joined with `cat`
            if not fits:
                raise self._misshapen(Row(line, fields))
            yield Row(line, fields[:width])
        if commented_rows:
            _log.warning(
                "%s:%d: skipped as a comment, though it has the shape of a row (%d such in all); "
                'to keep it, put its first field in "quotes"',
                *(self._path, commented_rows[0], len(commented_rows)),
            )

    def _learn_header(self, header: Row, below: list[list[str]]) -> Row:
        self._header = header.fields
        lacks_one = len(header.fields) == self._width - 1  # R names no column for its row numbers
        if lacks_one and is_index([fields[0] for fields in below]):
            return Row(header.line, ["", *header.fields])
        self._width = len(header.fields)
        return header

    def _skip_titles(self, titles: list[Row], below: list[list[str]], reach: int) -> None:
        """Refuses what may be a broken row instead."""
        values = {field for fields in below for field in fields if field}
        for number, title in enumerate(titles):
            filled = [field for field in title.fields if field]
            is_full = len(title.fields) == self._width and all(title.fields)
            if self._header and is_full and self._separator != " ":
                cause = f"has the shape of a row, but a header follows on line {self.first_row - 1}"
                raise bad_line(self._path, title.line, f"{cause}; {self._remedy('title')}")
            is_like_a_row = not self._header and len(filled) > 1 and values.intersection(filled)
            if number >= reach or is_like_a_row:
                raise self._misshapen(title, may_be_title=True)
            if not (filled and filled[0].lower().startswith("sep=")):  # Excel's hint
                shown = quoted(" ".join(filled))
                _log.warning("%s:%d: skipped as a title: %s", self._path, title.line, shown)

    def _joined(self, text: str, source: "_Lookahead") -> str:
        """With the lines that a quoted cell goes on in, if that makes one row."""
        joined = text
        for count, (_, more) in enumerate(source.peek(MAX_LINES_IN_A_CELL), 1):
            joined += "\n" + more
            if len(fields := _unquoted(joined, self._separator)) >= self._width:
                if any(fields[self._width :]):
                    break
                source.drop(count)
                return joined
            if len(more.split(self._separator)) >= self._width:
                break
        return text

    def _misshapen(self, row: Row, may_be_title: bool = False) -> MugdistError:
        names = {character: f"{name}s" for name, character in SEPARATORS.items()}
        found = len(_trimmed(row.fields))
        cause = (
            f"expected {self._width} fields separated by "
            f"{names.get(self._separator, quoted(self._separator))}, found {found}"
        )
        if may_be_title:
            cause += f"; {self._remedy('title')}"
        elif found > self._width:
            cause += '; put a field that holds the separator in "quotes"'
        return bad_line(self._path, row.line, cause)

    def _remedy(self, doubt: str) -> str:
        prefix = self._dialect.prefix
        if doubt == "title":
            return f"if it is a title, give {prefix}skip-lines"
        return f"if the separator is an unusual one, give {prefix}separator"


class _Lookahead:
    def __init__(self, lines: Iterator[_Line]) -> None:
        self._lines = lines
        self._ahead: deque[_Line] = deque()

    def __iter__(self) -> Iterator[_Line]:
        for line in self._lines:
            yield line
            while self._ahead:
                yield self._ahead.popleft()

    def peek(self, count: int) -> list[_Line]:
        self._ahead += itertools.islice(self._lines, max(0, count - len(self._ahead)))
        return list(self._ahead)

    def drop(self, count: int) -> None:
        for _ in range(count):
            self._ahead.popleft()


def _filled_lines(path: Path, dialect: Dialect) -> Iterator[_Line]:
    blank = ' \t,;"' + (dialect.character or "|")  # a spreadsheet saves an empty row as separators
    for block in read_blocks(path, dialect):
        for number, text in enumerate(block.lines, block.first_line):
            if text.strip().strip(blank):
                yield number, text


def _take_sample(lines: Iterator[_Line]) -> list[_Line]:
    """Up to `SAMPLE_ROWS` that are not comments, with the comments just before each."""
    sample: list[_Line] = []
    comments: deque[_Line] = deque(maxlen=MAX_TITLE_LINES)
    rows = 0
    for line in lines:
        if _COMMENT.match(line[1]):
            comments.append(line)
            continue
        sample += [*comments, line]
        comments.clear()
        if (rows := rows + 1) == SAMPLE_ROWS:
            break
    return [*sample, *comments]


def _find_separator(sample: list[_Line], min_fields: int, is_header: IsHeader) -> str:
    """Of those that split most lines far enough, the first that shows a header, or the first."""
    split = {s: [_trimmed(split_line(text, s)) for _, text in sample] for s in SEPARATORS.values()}
    scores = {s: sum(len(fields) >= min_fields for fields in rows) for s, rows in split.items()}
    if not (best := max(scores.values())):
        return max(split, key=lambda separator: len(split[separator][0]))
    likely = [separator for separator, score in scores.items() if 2 * score >= best]
    with_header = (s for s in likely if any(map(is_header, split[s][: MAX_TITLE_LINES + 1])))
    return next(with_header, likely[0])


def _unquoted(text: str, separator: str) -> list[str]:
    """Nothing if the marks are not CSV quoting."""
    try:
        reader = csv.reader(
            [text.rstrip(" ")], delimiter=separator, skipinitialspace=True, strict=True
        )
        return next(reader)
    except (csv.Error, ValueError):
        return []


def _trimmed(fields: list[str]) -> list[str]:
    return fields[: max((n for n, field in enumerate(fields, 1) if field), default=0)]
