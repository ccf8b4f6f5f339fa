"""Splitting one line of a table into its fields."""

import csv
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

COMMENT = re.compile(r"\s*#+( |$)")  # `# note`, but not the word `#hashtag`

Line = tuple[int, str]  # the line's number and text


class Row(NamedTuple):
    line: int
    fields: list[str]


def split_line(text: str, separator: str) -> list[str]:
    fields = list(filter(None, text.split(" "))) if separator == " " else text.split(separator)
    if '"' in text:
        # If the quotation marks are not valid CSV quoting, they are kept as part of the words.
        fields = unquoted(text, separator) or fields
    return [field.strip() for field in fields]


def unquoted(text: str, separator: str) -> list[str]:
    """Split the line as CSV. Return [] if its quotation marks are not valid CSV quoting."""
    lines = [text.rstrip(" ")]
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except (csv.Error, ValueError):
        return []


def trimmed(fields: list[str]) -> list[str]:
    """Return `fields` without the empty ones at the end."""
    return fields[: max((n for n, field in enumerate(fields, 1) if field), default=0)]


def bare_name(name: str) -> str:
    """Return `name` without case or punctuation, so that `Adj_Class` equals `adj class`."""
    return "".join(filter(str.isalnum, name.lower()))


def is_index(values: Sequence[str]) -> bool:
    """Tell whether a column may hold row numbers, as pandas and R write them."""
    return len(set(values)) == len(values) and all(
        re.fullmatch(r"0|[1-9]\d{0,17}", v) for v in values
    )


def counts_up(numbers: Sequence[str]) -> bool:
    return len(numbers) > 1 and all(int(b) - int(a) == 1 for a, b in itertools.pairwise(numbers))


def recurs(fields: list[str], rows: list[list[str]]) -> bool:
    """Tell whether any of `fields` occurs again in the same column of another row.

    A data row's fields usually do, and a header's do not.
    """
    others = (row for row in rows if row != fields)
    return any(a == b != "" for row in others for a, b in zip(fields, row, strict=False))
