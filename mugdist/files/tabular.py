"""Rows of cells as aligned text and as CSV. Users' text stays text in both."""

import csv
import io
from collections.abc import Iterable, Sequence

from mugdist.errors import printable


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """Return a table, with the first `text_columns` columns aligned left and the rest right.

    It is never cut to a terminal's width, so it stays intact in a log or when pasted.
    """
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    lines = (
        "  ".join(
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in table
    )
    return "".join(f"{line.rstrip()}\n" for line in lines)


def csv_text(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Return a table as CSV, with an empty cell for None."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, row) for row in (header, *rows))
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
