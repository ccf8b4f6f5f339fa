"""A table's cells as Arrow arrays of text, from delimited text, JSON Lines or Parquet.

Arrow splits the text, and not DuckDB's reader of CSV, since that does not tell a row's line.
"""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files import engine
from mugdist.files.schema import Row

COMMENT = re.compile(r"\s*(#+( |$)|```\w*\s*$)")  # `# note` or Markdown's fence, not `#hashtag`

Flags = NDArray[np.bool_]  # [n]
Texts = Iterable[tuple[int, str]]  # whole lines, with the number of the first

_ROWS_PER_BLOCK = 2**16
_SPARE_SPACES = re.compile(r" (?:(?<![^ \n] ) *| *$)", re.MULTILINE)  # all but one between words


class Cells(NamedTuple):
    """Some rows of a table, by column."""

    lines: NDArray[np.int64]  # [n]; in Parquet, the rows' numbers
    columns: list[pa.Array]  # each is string[n]

    def rows(self) -> Iterator[Row]:
        columns = (column.to_pylist() for column in self.columns)
        return map(Row, self.lines.tolist(), map(list, zip(*columns, strict=True)))

    def where(self, keeps: Flags) -> "Cells":
        if keeps.all():
            return self
        return Cells(self.lines[keeps], [column.filter(keeps) for column in self.columns])


class Records(NamedTuple):
    """Some lines of delimited text, split into any number of fields."""

    lines: NDArray[np.int64]  # [n]
    starts: NDArray[np.int32]  # [n + 1], into `fields`
    fields: pa.Array
    is_comment: Flags

    def row(self, at: int) -> Row:
        fields = self.fields[self.starts[at] : self.starts[at + 1]].to_pylist()
        return Row(int(self.lines[at]), fields)

    def column(self, place: int) -> pa.Array:
        """Return each record's field at `place`, or "" if the record is shorter."""
        wanted = self.starts[:-1] + place
        return self.fields.take(pa.array(wanted, mask=wanted >= self.starts[1:])).fill_null("")

    def filled_from(self, place: int) -> NDArray[np.int64]:
        """Count each record's fields that are not empty, from `place` on."""
        before = np.concatenate([[0], np.cumsum(is_filled(self.fields))])
        ends = self.starts[1:]
        counts: NDArray[np.int64] = (
            before[ends] - before[np.minimum(self.starts[:-1] + place, ends)]
        )
        return counts


def as_flags(mask: pa.Array) -> Flags:
    return np.asarray(mask, np.bool_)


def is_filled(column: pa.Array) -> Flags:
    return np.asarray(pc.binary_length(column)) > 0


def split_lines(text: str) -> pa.Array:
    return pc.split_pattern(pa.array([text]), "\n").flatten()


def split_records(texts: Texts, separator: str) -> Iterator[Records]:
    """Split the lines at the separator. Quotation marks work as in CSV."""
    open_cell = ""  # the lines of a quoted cell that the text before left open
    texts = iter(texts)
    following = next(texts, None)
    while following:
        (first, text), following = following, next(texts, None)
        first, text, open_cell = first - open_cell.count("\n"), open_cell + text, ""
        lines = split_lines(text)
        if '"' in text:
            places, rows, open_cell = _unquote(text.split("\n"), separator, bool(following))
            lines, split = lines.take(places), pa.array(rows, pa.list_(pa.string()))
        else:
            spaced = split_lines(_SPARE_SPACES.sub("", text)) if separator == " " else lines
            places, split = np.arange(len(lines)), pc.split_pattern(spaced, separator)
        is_comment = np.zeros(len(lines), bool)
        if "#" in text or "`" in text:
            is_comment = as_flags(pc.match_substring_regex(lines, f"^{COMMENT.pattern}"))
        fields = pc.utf8_trim_whitespace(split.flatten())
        yield Records(first + places, np.asarray(split.offsets), fields, is_comment)


def split_line(text: str, separator: str) -> list[str]:
    return [field.strip() for field in _unquote([text], separator, goes_on=False)[1][0]]


def _unquote(
    lines: list[str], separator: str, goes_on: bool
) -> tuple[NDArray[np.int64], list[list[str]], str]:
    """Return the places of the lines that begin a record, the records, and any that is left open.

    A line that is not valid CSV keeps its quotation marks, since words may hold them.
    """
    places, rows, at = [], [], 0
    while at < len(lines):
        start, rest = at, (lines[n].rstrip(" ") + "\n" for n in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for fields in reader:
                end = start + reader.line_num
                if end > at + 1 and _are_rows(lines[at : at + 2], separator, len(fields)):
                    break
                places.append(at)
                rows.append(fields or [""])
                at = end
        except csv.Error as error:
            if goes_on and "end of data" in str(error):
                return np.array(places, np.int64), rows, "\n".join(lines[at:]) + "\n"
        if at < len(lines):
            places.append(at)
            plain = _SPARE_SPACES.sub("", lines[at]) if separator == " " else lines[at]
            rows.append(plain.split(separator))
            at += 1
    return np.array(places, np.int64), rows, ""


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Tell whether the lines that a quoted cell would join are whole rows by themselves."""
    return all(line.count(separator) >= max(1, width - 1) for line in lines)


def json_keys(lines: list[tuple[int, str]]) -> list[str]:
    """Return the keys in these lines of JSON. `json_cells` reports the lines that are bad."""
    keys: list[str] = []
    for _, text in lines:
        with suppress(ValueError, RecursionError, AttributeError):
            keys += json.loads(text).keys()
    return keys


def json_cells(path: Path, texts: Texts, keys: Sequence[str]) -> Iterator[Cells]:
    """Yield the values of `keys`. One that is missing or null is empty."""
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    query = "select case when json_valid(line) then json_extract_string(line, ?) end from lines"
    with engine.connect() as database:
        for first, text in texts:
            lines = pc.utf8_trim_whitespace(split_lines(text))
            is_data = is_filled(lines) & ~as_flags(pc.match_substring_regex(lines, "^(#|```)"))
            numbers, lines = first + np.flatnonzero(is_data), lines.filter(is_data)
            database.register("lines", pa.table({"line": lines}))
            values = engine.fetch(database, query, [pointers]).column(0).combine_chunks()
            is_object = as_flags(pc.and_(values.is_valid(), pc.starts_with(lines, "{")))
            for at in np.flatnonzero(~is_object)[:1]:
                cause = f"expected one JSON object a line, found {quoted(lines[at].as_py())}"
                raise bad_line(path, numbers[at], cause)
            yield Cells(numbers, [_as_text(pc.list_element(values, n)) for n in range(len(keys))])


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def parquet_names(path: Path) -> list[str]:
    with _open_parquet(path) as file:
        return list(file.schema_arrow.names)


def parquet_cells(path: Path, names: list[str], size: int = _ROWS_PER_BLOCK) -> Iterator[Cells]:
    with _open_parquet(path) as file:
        first = 1
        for batch in file.iter_batches(size, columns=[*{*names}], use_threads=False):
            yield Cells(first + np.arange(len(batch)), [_as_text(batch[name]) for name in names])
            first += len(batch)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:  # given a path, Arrow would also take it for an address
        try:
            yield ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise MugdistError(f"{path}: cannot be read as Parquet ({error})") from None


def _as_text(column: pa.Array) -> pa.Array:
    try:
        text = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and raw bytes
        text = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()])
    return pc.utf8_trim_whitespace(text.cast(pa.string()).fill_null(""))
