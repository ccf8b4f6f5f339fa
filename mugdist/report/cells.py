"""A table, and its forms as CSV and LaTeX. Text from users' files stays text in both."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mugdist.errors import printable
from mugdist.evaluate.measures import mean_and_error
from mugdist.tabular import csv_text

_ROWS_ON_ONE_PAGE = 40
_CHARACTERS_ON_ONE_LINE = 60
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\, these would be read as its argument
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
}


class Number(NamedTuple):
    value: float
    style: str = ".3f"
    error: float | None = None  # a standard error

    def __str__(self) -> str:
        error = "" if self.error is None else f" ± {self.error:{self.style}}"
        return f"{self.value:{self.style}}{error}"


class Interval(NamedTuple):
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.1f} to {self.high:.1f}"


Cell = str | Number | Interval | None


@dataclass(frozen=True)
class Table:
    rows: Sequence[dict[str, Cell]]  # each row maps column names to cells
    note: str = ""

    @property
    def columns(self) -> list[str]:
        """Return the columns, without those that are empty throughout."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(cell is not None for cell in self.cells(name))]

    def cells(self, column: str) -> list[Cell]:
        return [row.get(column) for row in self.rows]

    @property
    def text_columns(self) -> list[str]:
        return [name for name in self.columns if any(isinstance(c, str) for c in self.cells(name))]


def percent(share: float | None, error: float | None = None) -> Number | None:
    return None if share is None else Number(100 * share, ".1f", error and 100 * error)


def averaged(values: Sequence[float]) -> Number | None:
    if not values:
        return None
    mean, error = mean_and_error(values)
    if all(isinstance(value, int) for value in values) and not error:  # it is a count
        return Number(mean, ",.0f")
    return Number(mean, ".3f", error)


def shown(cell: Cell) -> str:
    return "-" if cell is None else printable(str(cell)).replace("\n", " ")


def as_csv(table: Table, recipe: dict[str, str]) -> str:
    """Return the table as CSV, with one unrounded number in each cell."""
    columns: dict[str, Sequence[str | float | None]] = {}
    for name in table.columns:
        cells = table.cells(name)
        if any(isinstance(cell, Interval) for cell in cells):
            for end, label in enumerate(Interval._fields):
                ends = [cell[end] if isinstance(cell, Interval) else None for cell in cells]
                columns[f"{name}, {label}"] = ends
            continue
        columns[name] = [
            cell if cell is None or isinstance(cell, str) else cell[0] for cell in cells
        ]
        errors = [cell.error if isinstance(cell, Number) else None for cell in cells]
        if any(error is not None for error in errors):
            columns[f"{name}, standard error"] = errors
    columns |= {name: [value] * len(table.rows) for name, value in recipe.items()}
    return csv_text(columns, zip(*columns.values(), strict=True))


def as_latex(table: Table, label: str, caption: str) -> str:
    """Return the table as LaTeX, which needs booktabs, graphicx and longtable."""

    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(_latex(shown(cell)) for cell in cells) + r" \\"

    def alignment(column: str) -> str:
        is_long = max(map(len, map(shown, table.cells(column)))) > _CHARACTERS_ON_ONE_LINE
        return r"p{0.5\linewidth}" if is_long else "l" if column in table.text_columns else "r"

    columns = table.columns
    layout = "".join(map(alignment, columns))
    heading = rf"\caption{{{_latex(shown(caption))}}}\label{{tab:{label}}}"
    head = [r"\toprule", line(columns), r"\midrule"]
    body = [*(line([row.get(name) for name in columns]) for row in table.rows), r"\bottomrule"]
    if len(table.rows) > _ROWS_ON_ONE_PAGE:
        lines = [
            r"\begingroup\tiny\setlength{\tabcolsep}{2pt}",
            rf"\begin{{longtable}}{{{layout}}}",
        ]
        lines += [heading + r"\\", *head, r"\endfirsthead", *head, r"\endhead", *body]
        lines += [r"\end{longtable}", r"\endgroup"]
    else:
        lines = [r"\begin{table}", r"\centering", heading]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{{layout}}}", *head, *body, r"\end{tabular}}"]
        lines += [r"\end{table}"]
    return "\n".join([r"% \usepackage{booktabs,graphicx,longtable}", *lines, ""])


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in text)
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # -- would become a dash
