"""The objective against the searched settings: each alone, and two together as heat maps."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage

from mugdist.config.space import Dimension, Range, Value
from mugdist.report.drawing import Chart, colour, finish, marker, wrapped_panels
from mugdist.report.findings import Findings, MissingError
from mugdist.sweep.comparison import objective_of
from mugdist.sweep.folder import TrialRecord

_MOST_CLASSES = 7  # on an axis; a setting with more values is drawn on a scale, or in bins
_SPREAD = 0.5  # the share of a class's width over which its searches are spread


class _Classes(NamedTuple):
    """The values of a setting as the positions 0, 1, 2, ... on an axis."""

    labels: list[str]
    position: Callable[[Any], int]


def by_setting(findings: Findings) -> Chart:
    space, definition = _searched(findings), findings.definition
    trials = [
        t for t in findings.trials if t.state in ("finished", "stopped_early") and not t.repeat
    ]
    trials = [trial for trial in trials if not definition.is_baseline(findings.search_of(trial))]
    searches = [name for name in findings.folder.searches if any(t.search == name for t in trials)]
    if not searches:
        raise MissingError("no trial has finished")
    figure, cells = wrapped_panels(len(space), share_y="all")
    for axes, (key, dimension) in zip(cells, space.items(), strict=True):
        classes = None if _needs_a_scale(dimension) else _classes(dimension)
        for trial in trials:
            number, x = searches.index(trial.search), trial.point[key]
            if classes:
                x = classes.position(x) + _SPREAD * ((number + 0.5) / len(searches) - 0.5)
            _mark(axes, findings, trial, x)
        if classes:
            axes.set_xticks(range(len(classes.labels)), classes.labels)
            axes.set_xlim(-0.5, len(classes.labels) - 0.5)
        elif isinstance(dimension, Range) and dimension.log:
            _use_log_scale(axes, dimension)
        axes.set_xlabel(key)
    figure.supylabel(_objective_title(findings), fontsize="medium")
    hollow = " Hollow ones were stopped early, and show their last milestone."
    return finish(
        figure,
        "Each mark is a trial, under its best composition. Baselines are left out."
        + hollow * any(trial.state == "stopped_early" for trial in trials),
        legend_columns=4,
    )


def heat_maps(findings: Findings) -> Chart:
    space, goal = _searched(findings), findings.goal
    if len(space) < 2:
        raise MissingError("only one setting is searched")
    usual = {"negatives": 0, "lr": 1}
    down, across = sorted(space, key=lambda key: usual.get(key.split(".")[-1], len(usual)))[:2]
    rows, columns = _classes(space[down]), _classes(space[across])
    shape = len(rows.labels), len(columns.labels)
    maps: dict[str, np.ndarray] = defaultdict(lambda: np.full(shape, np.nan))
    for each in findings.candidates:
        # Unless PLANE chooses, a search's configurations all have the same map.
        cells = maps[each.configuration if goal.has_splits else each.trial.search]
        cell = rows.position(each.trial.point[down]), columns.position(each.trial.point[across])
        cells[cell] = np.fmax(cells[cell], _scale(findings) * (each.score or 0))
    if not maps:
        raise MissingError("no trial has finished")
    norm = Normalize(np.nanmin([*maps.values()]), np.nanmax([*maps.values()]))
    inches = max(2.6, 0.9 + 0.42 * shape[1]), 0.9 + 0.27 * shape[0]
    figure, panels = wrapped_panels(len(maps), share_y="all", inches=inches)
    for axes, (name, cells) in zip(panels, maps.items(), strict=True):
        image = _heat_map(axes, cells, norm, ".1f" if goal.is_per_split else ".3f")
        axes.set_xticks(range(shape[1]), columns.labels)
        axes.set_yticks(range(shape[0]), rows.labels)
        axes.set(title=name, xlabel=across, ylabel=down)
    figure.colorbar(image, ax=panels, aspect=40, shrink=0.9, label=_objective_title(findings))
    return Chart(
        figure,
        f"{_objective_title(findings)}. A cell shows its best finished trial, and is blank if it "
        "has none.",
    )


def _searched(findings: Findings) -> dict[str, Dimension]:
    space = findings.definition.space.items()
    if searched := {key: d for key, d in space if isinstance(d, Range) or len(d) > 1}:
        return searched
    raise MissingError("no setting is searched")


def _mark(axes: Axes, findings: Findings, trial: TrialRecord, x: Any) -> None:
    search, score = (
        findings.search_of(trial),
        objective_of(findings.folder, trial, trial.evaluations[-1]),
    )
    own = colour(findings.definition.architecture.index(search.architecture))
    is_finished = trial.state == "finished"
    axes.plot(
        x,
        np.nan if score is None else _scale(findings) * score,
        marker(findings.methods.index(search.method)),
        color=own,
        markerfacecolor=own if is_finished else "none",
        markersize=4,
        alpha=0.8,
        label=search.name if is_finished else None,
    )


def _heat_map(axes: Axes, cells: np.ndarray, norm: Normalize, style: str) -> AxesImage:
    for row, column in np.argwhere(~np.isnan(cells)):
        value = cells[row, column]
        ink = "black" if norm(value) > 0.55 else "white"
        axes.text(column, row, f"{value:{style}}", ha="center", va="center", size=7, color=ink)
    axes.grid(visible=False)
    return axes.imshow(cells, cmap="viridis", norm=norm, origin="lower", aspect="auto")


def _needs_a_scale(dimension: Dimension) -> bool:
    if isinstance(dimension, Range):
        return True
    return len(dimension) > _MOST_CLASSES and not any(isinstance(x, str) for x in dimension)


def _classes(dimension: Dimension) -> _Classes:
    """Return a list's values in order, or bins that are labelled with their middles."""
    if isinstance(dimension, list) and not _needs_a_scale(dimension):
        values: list[Any] = dimension
        values = values if any(isinstance(x, str) for x in values) else sorted(values)
        return _Classes([*map(_label, values)], values.index)
    if isinstance(dimension, list):
        numbers = [float(x) for x in dimension]
        dimension = Range(low=min(numbers), high=max(numbers))
    spaced = np.geomspace if dimension.log else np.linspace
    marks = spaced(dimension.low, dimension.high, 2 * _MOST_CLASSES + 1)
    edges = marks[2:-1:2]
    return _Classes([_rounded(x) for x in marks[1::2]], lambda x: int(np.searchsorted(edges, x)))


def _use_log_scale(axes: Axes, dimension: Range) -> None:
    """Label the ticks in plain digits, since this report's text is never read as a formula."""
    ticks: Sequence[float] = np.geomspace(dimension.low, dimension.high, 4).tolist()
    axes.set_xscale("log")
    axes.set_xticks(ticks, map(_rounded, ticks))
    axes.minorticks_off()


def _label(value: Value) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.2g}"


def _scale(findings: Findings) -> int:
    return 100 if findings.goal.is_per_split else 1


def _objective_title(findings: Findings) -> str:
    goal = findings.goal
    title = "geometric mean of the objectives" if goal.several else goal.title
    return title[0].upper() + title[1:] + " (%)" * goal.is_per_split
