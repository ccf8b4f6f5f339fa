"""Lines to fields: the shared reader of triples, PLANE splits and similarity sets."""

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mugdist.data.text import read_blocks
from mugdist.errors import MugdistError, bad_line

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", " ": "spaces"}


class Row(NamedTuple):
    line: int
    fields: list[str]


def read_rows(path: Path, min_fields: int) -> Iterator[Row]:
    """Rows of equal width, a header included. Blank rows and leading comments are skipped.

    The separator is the first of tab, semicolon, comma and space that splits the first row into
    `min_fields` or more.
    """
    lines = itertools.dropwhile(lambda line: _is_comment(line[1]), _filled_lines(path))
    first = next(lines, None)
    if first is None:
        raise MugdistError(f"{path}: the file is empty")
    widths = {separator: len(_split(first[1], separator)) for separator in _SEPARATORS}
    separator = next((key for key, width in widths.items() if width >= min_fields), None)
    if separator is None:
        cause = f"expected {min_fields} fields or more, found {max(widths.values())}"
        raise bad_line(path, first[0], f"{cause}; if this is a title, start it with '# '")
    for number, text in itertools.chain([first], lines):
        fields = _split(text, separator)
        if len(fields) != widths[separator]:
            raise bad_line(
                path,
                number,
                f"expected {widths[separator]} fields separated by {_SEPARATORS[separator]}, "
                f"as on line {first[0]}, found {len(fields)}",
            )
        yield Row(number, fields)


def column_names(header: Row) -> list[str]:
    """Without case or punctuation, so that `Adj_Class` and `adj class` are the same."""
    return ["".join(filter(str.isalnum, name.lower())) for name in header.fields]


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    for block in read_blocks(path):
        for number, text in enumerate(block.lines, block.first_line):
            if text.strip().strip(' \t,;"'):  # a spreadsheet saves an empty row as separators
                yield number, text


def _is_comment(text: str) -> bool:
    """`# note`, but not the word `#hashtag`."""
    return text.startswith("#") and text.lstrip("#")[:1] in ("", " ")


def _split(text: str, separator: str) -> list[str]:
    fields = list(filter(None, text.split(" "))) if separator == " " else text.split(separator)
    if '"' in text:
        try:
            reader = csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True)
            fields = next(reader)
        except csv.Error:
            pass  # not CSV quoting, so the marks belong to the words
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields
