"""A table's cells as Arrow arrays of text, from delimited text, JSON Lines or Parquet.

Arrow splits the text, and not DuckDB's reader of CSV, since that does not tell a row's line.
"""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.schema import SAMPLE_ROWS, Row
from mugdist.files.text import COMMENT_MARKS, json_object

COMMENT = r"^\s*(#+( |$)|```\w*\s*$)"  # `# note` or Markdown's fence, not `#hashtag`

Flags = NDArray[np.bool_]  # [n]
Texts = Iterable[tuple[int, str]]  # whole lines, with the number of the first
Names = dict[Any, str]  # the columns to read: a key for each, and its name in the file

_ROWS_PER_BLOCK = 2**16
_SPARE_SPACES = re.compile(r" (?:(?<![^ \n] ) *| *$)", re.MULTILINE)  # all but one between words


class Cells(NamedTuple):
    """Some rows of a file, by column."""

    path: Path
    lines: NDArray[np.int64]  # [n]; in Parquet, the rows' numbers
    columns: dict[Any, pa.Array]  # each is string[n], with null for a value that is no text

    def rows(self, keys: Iterable[Any]) -> Iterator[Row]:
        """Yield the fields under `keys`, with "" for a column that is missing."""
        empty = pa.repeat("", len(self.lines))
        columns = (self.columns.get(key, empty).fill_null("?").to_pylist() for key in keys)
        return map(Row, self.lines.tolist(), map(list, zip(*columns, strict=True)))

    def where(self, keeps: Flags) -> "Cells":
        if keeps.all():
            return self
        columns = {key: column.filter(keeps) for key, column in self.columns.items()}
        return Cells(self.path, self.lines[keeps], columns)

    def refuse(self, is_bad: Flags, cause: str, shown: str | None = None) -> None:
        """Raise an error for the first bad row, with its text in the column `shown`."""
        for at in np.flatnonzero(is_bad)[:1]:
            found = f", found {quoted(self.columns[shown][at].as_py())}" if shown else ""
            raise bad_line(self.path, self.lines[at], cause + found)

    def require_one_line(self, keys: Iterable[str]) -> None:
        """Refuse a name with a tab or a line break, which a dataset's files could not store."""
        for names in (self.columns[key] for key in keys if key in self.columns):
            if (np.frombuffer(names.buffers()[2] or b"", np.uint8) < ord(" ")).any():
                cause = "a word or relation may not hold a tab or a line break"
                self.refuse(matches(names, "[\t\n\r]"), cause)

    def parse(self, key: str, parse: Callable[[str], object]) -> NDArray[Any]:
        """Apply `parse` to each distinct text of a column. Its `ValueError` names the cause."""
        encoded = self.columns[key].dictionary_encode()
        codes, values = np.asarray(encoded.indices), []
        for code, text in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(parse(text))
            except ValueError as error:
                self.refuse(codes == code, str(error))
        return np.array(values).take(codes)


class Records(NamedTuple):
    """Some lines of delimited text, each split into one field or more."""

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

    def lengths(self) -> NDArray[np.int32]:
        """Count each record's fields, without the empty ones at its end."""
        if (filled := is_filled(self.fields)).all():
            return np.diff(self.starts)
        ends = np.arange(1, len(filled) + 1, dtype=np.int32) * filled
        return np.maximum(np.maximum.accumulate(ends)[self.starts[1:] - 1] - self.starts[:-1], 0)


def matches(column: pa.Array, pattern: str) -> Flags:
    return np.asarray(pc.match_substring_regex(column, pattern))


def is_filled(column: pa.Array) -> Flags:
    return np.asarray(pc.binary_length(column)) > 0


def data_lines(path: Path, texts: Texts) -> Iterator[Cells]:
    """Yield the lines that are neither blank nor comments, as the column "line"."""
    for first, text in texts:
        lines = pc.utf8_trim_whitespace(_split_lines(text))
        notes = [np.asarray(pc.starts_with(lines, mark)) for mark in COMMENT_MARKS]
        block = Cells(path, first + np.arange(len(lines)), {"line": lines})
        yield block.where(is_filled(lines) & ~np.any(notes, axis=0))


def _split_lines(text: str) -> pa.Array:
    return pc.split_pattern(pa.array([text]), "\n").flatten()


def split_records(texts: Texts, separator: str) -> Iterator[Records]:
    """Split the lines at the separator. Quotation marks work as in CSV."""
    open_cell = ""  # the lines of a quoted cell that the text before left open
    texts = iter(texts)
    following = next(texts, None)
    while following:
        (first, text), following = following, next(texts, None)
        first, text, open_cell = first - open_cell.count("\n"), open_cell + text, ""
        lines = _split_lines(text)
        if '"' in text:
            places, rows, open_cell = _unquote(text.split("\n"), separator, bool(following))
            lines, split = lines.take(places), pa.array(rows, pa.list_(pa.string()))
        else:
            spaced = _split_lines(_SPARE_SPACES.sub("", text)) if separator == " " else lines
            places, split = np.arange(len(lines)), pc.split_pattern(spaced, separator)
        has_comments = "#" in text or "`" in text
        is_comment = matches(lines, COMMENT) if has_comments else np.zeros(len(lines), bool)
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


def json_cells(path: Path, texts: Texts, names: Names | None = None) -> Iterator[Cells]:
    """Yield the values of some keys, or else of all. One that is missing or null is empty."""
    for block in data_lines(path, texts):
        lines = block.columns["line"].to_pylist()
        # A whole block is parsed twice as fast as its lines. Numbers keep their spelling.
        joined = json_object(f'{{"": [{",".join(lines)}]}}', parse_float=str, parse_int=str)
        records = joined[""] if joined else []
        if len(records) != len(lines) or {*map(type, records)} - {dict}:
            is_bad = np.array([json_object(line) is None for line in lines])
            block.refuse(is_bad, "expected one JSON object a line", "line")
        keys = dict.fromkeys(itertools.chain.from_iterable(records))
        columns = {
            key: as_text([r.get(name) for r in records] if name in keys else pa.nulls(len(lines)))
            for key, name in (names or {key: key for key in keys}).items()
        }
        yield block._replace(columns=columns)


def parquet_cells(path: Path, names: Names | None = None) -> Iterator[Cells]:
    """Yield some columns, or else all in blocks as small as a sample."""
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:  # given a path, Arrow would also take it for an address
        try:
            file, first = ParquetFile(stream, buffer_size=2**20, pre_buffer=False), 1
            size = _ROWS_PER_BLOCK if names else SAMPLE_ROWS
            names = names or {name: name for name in file.schema_arrow.names}
            for batch in file.iter_batches(size, columns=[*names.values()], use_threads=False):
                columns = {key: as_text(batch[name]) for key, name in names.items()}
                yield Cells(path, first + np.arange(len(batch)), columns)
                first += len(batch)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise MugdistError(f"{path}: cannot be read as Parquet ({error})") from None


def as_text(values: Any) -> pa.Array:
    """Return an array or a list as text. A value that is no text, such as a list, becomes null."""
    try:
        column = pa.array(values, from_pandas=True) if isinstance(values, list) else values
        if pa.types.is_nested(column.type):
            return pa.nulls(len(column), pa.string())
        if pa.types.is_floating(column.type):
            with suppress(pa.ArrowInvalid):  # pandas turns ids into floats where one is missing
                column = column.cast(pa.int64())
        return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    except (pa.ArrowException, UnicodeError):
        if len(values) == 1:
            return pa.nulls(1, pa.string())
        half = len(values) // 2
        return pa.concat_arrays([as_text(values[:half]), as_text(values[half:])])
