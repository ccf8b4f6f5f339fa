"""What the figures share: their look, a grid of panels, bars and lines with error bars."""

import io
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Estimate = tuple[float, float | None]  # a mean and its standard error

# The palette of Okabe and Ito, whose colours colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
_MARKERS = "os^Dv<>"
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "errorbar.capsize": 2,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a name may hold dollar signs
}
_PANEL_INCHES = 2.5, 2.1
_PANELS_IN_A_ROW = 4
_LEAST_WIDTH_INCHES = 5.0  # for the legend
_DOTS_PER_INCH = 160


class Chart(NamedTuple):
    figure: Figure
    note: str
    csv: str | None = None  # the numbers that it shows

    def render(self, kind: str) -> bytes:
        """Return the figure as `png` or `pdf`.

        It holds no date, so that the same sweep always gives the same bytes.
        """
        content, undated = io.BytesIO(), {"CreationDate": None} if kind == "pdf" else None
        self.figure.savefig(content, format=kind, dpi=_DOTS_PER_INCH, metadata=undated)
        return content.getvalue()


def own_style() -> AbstractContextManager[None]:
    """Return a context that applies the report's style, and ignores the user's matplotlibrc."""
    return matplotlib.style.context(["default", _STYLE])


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def panels(
    rows: int,
    columns: int,
    share_y: str = "all",
    share_x: str = "all",
    inches: tuple[float, float] = _PANEL_INCHES,
) -> tuple[Figure, list[list[Axes]]]:
    width, height = inches
    size = max(width * columns + 0.5, _LEAST_WIDTH_INCHES), height * rows + 0.8
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=share_x, sharey=share_y)  # type: ignore[call-overload]
    return figure, grid.tolist()


def wrapped_panels(
    count: int, share_y: str, inches: tuple[float, float] = _PANEL_INCHES
) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels, in as many rows as they need."""
    columns = min(count, _PANELS_IN_A_ROW)
    figure, grid = panels(-(-count // columns), columns, share_y, "none", inches)
    cells = [axes for row in grid for axes in row]
    for spare in cells[count:]:
        spare.remove()
    return figure, cells[:count]


def bars(
    axes: Axes, groups: Sequence[str], series: Mapping[str, Sequence[Estimate | None]]
) -> None:
    """Draw a grouped bar chart. Each series has one bar, or none, in each group."""
    width = 0.8 / len(series)
    for number, (label, estimates) in enumerate(series.items()):
        offset = (number - (len(series) - 1) / 2) * width
        for position, estimate in enumerate(estimates):
            if estimate:
                mean, error = estimate
                look = {"color": colour(number), "label": label, "error_kw": {"linewidth": 0.8}}
                axes.bar(position + offset, mean, 0.92 * width, yerr=error, **look)  # type: ignore[arg-type]
    axes.set_xticks(range(len(groups)), groups)


def line(axes: Axes, number: int, label: str, points: Mapping[float, Estimate]) -> None:
    """Draw `points`, keyed by x, with error bars and the colour and marker of series `number`."""
    xs = sorted(points)
    if xs:
        axes.errorbar(
            xs,
            [points[x][0] for x in xs],
            [points[x][1] or 0 for x in xs],
            color=colour(number),
            marker=marker(number),
            markersize=4,
            linewidth=1.3,
            elinewidth=0.7,
            label=label,
        )


def reference(axes: Axes, value: float, label: str) -> None:
    axes.axhline(value, color="black", linestyle="--", linewidth=0.9, label=label)


def finish(figure: Figure, note: str, legend_columns: int = 6) -> Chart:
    """Add one legend for all panels, and return the figure with its note."""
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for each in pairs for handle, label in each}
    if handles:
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=legend_columns)
    return Chart(figure, note)
