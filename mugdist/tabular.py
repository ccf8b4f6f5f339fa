"""Rows of cells as aligned text and as CSV. Users' text stays text in both."""

import csv
import io
import itertools
from collections.abc import Iterable, Sequence

from mugdist.errors import printable


class AlignedTable:
    """A table that is laid out some rows at a time. A column widens when later rows need that.

    The first `text_columns` columns are aligned left, and the rest right. It is never cut to a
    terminal's width, so it stays intact in a log or when pasted.
    """

    def __init__(self, header: Sequence[str], text_columns: int = 1) -> None:
        self._header, self._text_columns = [*map(printable, header)], text_columns
        self._widths = [*map(len, self._header)]
        self.has_begun = False

    def lines(self, rows: Iterable[Sequence[str]]) -> str:
        """Return the text of these rows, after the header if they are the first."""
        columns = [
            column if "".join(column).isprintable() else [*map(printable, column)]
            for column in zip(*rows, strict=True)
        ]
        for at, column in enumerate(columns):
            self._widths[at] = max(self._widths[at], *map(len, column))
        top = [(*self._header,), tuple("-" * width for width in self._widths)]
        table = itertools.chain([] if self.has_begun else top, zip(*columns, strict=True))
        self.has_begun = True
        template = "  ".join(
            f"%{'-' * (at < self._text_columns)}{width}s" for at, width in enumerate(self._widths)
        )
        return "".join([(template % row).rstrip() + "\n" for row in table])


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    return AlignedTable(header, text_columns).lines(rows)


def csv_text(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    return csv_lines((header, *rows))


def csv_lines(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    """Return rows as CSV, with an empty cell for None."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()


def csv_of_records(records: Sequence[dict[str, object]]) -> str:
    """Return CSV with a column for each key that any record has."""
    header = dict.fromkeys(key for record in records for key in record)
    return csv_text(header, (map(record.get, header) for record in records))


def _csv_cell(cell: object) -> str:
    if cell is None or isinstance(cell, int):
        return "" if cell is None else str(cell)
    if isinstance(cell, float):
        return f"{cell:.12g}"
    is_a_formula = str(cell).lstrip().startswith(("=", "+", "-", "@"))  # to a spreadsheet
    return "'" * is_a_formula + printable(str(cell)).replace("\n", " ")
