"""How the search went: the objective by setting, learning curves, and trade-offs."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage

from mugdist.config.space import Dimension, Range, Value, describe_point
from mugdist.evaluate.completion import objective_on
from mugdist.evaluate.objectives import Objective, Objectives
from mugdist.evaluate.pairs import MEN
from mugdist.report.cells import Cell, Number, Table
from mugdist.report.drawing import Chart, colour, finish, marker, panels, wrapped_panels
from mugdist.report.findings import Findings, MissingError
from mugdist.sweep import results
from mugdist.sweep.comparison import curve_of, objective_of
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.results import Candidate, leader
from mugdist.tabular import csv_of_records

_MOST_CLASSES = 7  # on an axis; a setting with more values is drawn on a scale, or in bins
_SPREAD = 0.5  # the share of a class's width over which its searches are spread
_SETTLING_SHARE = 5  # percent of the steps
# The objectives to compare if the sweep has only one. Their trade-off is the paper's open problem.
_WITHOUT_SEVERAL = Objectives((objective_on("clean_mrr"), MEN))
_TRADE_OFF_INCHES = 4.2, 3.2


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
    space, objectives = _searched(findings), findings.objectives
    if len(space) < 2:
        raise MissingError("only one setting is searched")
    usual = {"negatives": 0, "lr": 1}
    down, across = sorted(space, key=lambda key: usual.get(key.split(".")[-1], len(usual)))[:2]
    rows, columns = _classes(space[down]), _classes(space[across])
    shape = len(rows.labels), len(columns.labels)
    maps: dict[str, np.ndarray] = defaultdict(lambda: np.full(shape, np.nan))
    for each in findings.candidates:
        # Unless PLANE chooses, a search's configurations all have the same map.
        cells = maps[each.configuration if objectives.has_splits else each.trial.search]
        cell = rows.position(each.trial.point[down]), columns.position(each.trial.point[across])
        cells[cell] = np.fmax(cells[cell], _scale(findings) * (each.score or 0))
    if not maps:
        raise MissingError("no trial has finished")
    norm = Normalize(np.nanmin([*maps.values()]), np.nanmax([*maps.values()]))
    inches = max(2.6, 0.9 + 0.42 * shape[1]), 0.9 + 0.27 * shape[0]
    figure, panels = wrapped_panels(len(maps), share_y="all", inches=inches)
    for axes, (name, cells) in zip(panels, maps.items(), strict=True):
        image = _heat_map(axes, cells, norm, ".1f" if objectives.is_per_split else ".3f")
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
    return 100 if findings.objectives.is_per_split else 1


def _objective_title(findings: Findings) -> str:
    objectives = findings.objectives
    title = "geometric mean of the objectives" if objectives.several else objectives.title
    return title[0].upper() + title[1:] + " (%)" * objectives.is_per_split


def learning_curves(findings: Findings) -> Chart:
    begun = [t for t in findings.trials if (t.curve or t.evaluations) and t.state != "diverged"]
    methods = [m for m in findings.methods if any(findings.search_of(t).method == m for t in begun)]
    if not methods:
        raise MissingError("no trial has reported a step")
    architectures = findings.definition.architecture
    best = {
        leader(leaders).trial.name
        for method in methods
        for architecture in architectures
        if (leaders := findings.leaders_of(method, architecture))
    }
    figure, (losses, scores) = panels(2, len(methods), share_y="none")
    for trial in begun:
        search = findings.search_of(trial)
        column, objectives = methods.index(search.method), findings.definition.objectives_of(search)
        look: dict[str, Any] = {"color": colour(architectures.index(search.architecture))}
        look |= (
            {"linewidth": 1.5, "zorder": 3, "label": search.architecture}
            if trial.name in best or not best
            else {"linewidth": 0.6, "alpha": 0.3}
        )
        _plot_curve(losses[column], trial, {s.step: s.loss / s.examples for s in trial.curve}, look)
        by_step = {each.step: objectives.scores(each.scores) for each in trial.evaluations}
        scale, unit = (100, " (%)") if objectives.is_per_split else (1, "")
        measured = {
            step: scale * max(values.values()) for step, values in by_step.items() if values
        }
        _plot_curve(scores[column], trial, measured, look | {"marker": "."})
        losses[column].set(title=search.method, ylabel="Loss per example")
        scores[column].set(
            xlabel="Share of the steps (%)", ylabel=objectives.title + unit, xlim=(0, 103)
        )
    for axes in losses:  # the first steps' loss would flatten all the rest
        points = (point for line in axes.lines for point in np.asarray(line.get_xydata()))
        later = [loss for share, loss in points if share >= _SETTLING_SHARE]
        axes.set_ylim(0, 1.1 * max(later) if any(later) else None)
    chart = finish(
        figure,
        "Bold lines are the best trial of each search. "
        + "PLANE is under a trial's best composition at each milestone. "
        * findings.objectives.has_splits
        + "The loss grows with the negative rate, so compare only shapes.",
    )
    rows = [
        {"trial": t.name} | row for t in findings.trials for row in curve_of(findings.folder, t)
    ]
    return chart._replace(csv=csv_of_records(rows))


def _plot_curve(
    axes: Axes, trial: TrialRecord, points: dict[int, float], look: dict[str, Any]
) -> None:
    shares = [100 * step / (trial.total_steps or trial.step) for step in points]
    axes.plot(shares, list(points.values()), **look)


def trade_off(findings: Findings) -> Chart:
    objectives, rivals = _contest(findings)
    pairs = list(itertools.combinations(range(len(objectives.parts)), 2))
    figure, [row] = panels(1, len(pairs), share_y="none", share_x="none", inches=_TRADE_OFF_INCHES)
    front = _front(findings, rivals)
    for axes, (x, y) in zip(row, pairs, strict=True):
        for number, method in enumerate(findings.methods):
            own = [c.scores for c in rivals if findings.search_of(c.trial).method == method]
            if own:
                xs, ys = ([scores[part] for scores in own] for part in (x, y))
                axes.scatter(xs, ys, 16, colour(number), marker=marker(number), label=method)
        xs, ys = ([candidate.scores[part] for candidate in front] for part in (x, y))
        axes.scatter(xs, ys, 80, facecolors="none", edgecolors="black", label="on the front")
        axes.set(xlabel=_title(objectives.parts[x]), ylabel=_title(objectives.parts[y]))
        axes.grid(axis="x")
    return finish(
        figure,
        "Each mark is a finished trial that has these figures. A kge model is rated only on the "
        f"pairs of words that it knows. {_about_the_front(findings)}",
    )


def on_the_front(findings: Findings) -> Table:
    objectives, rivals = _contest(findings)
    rows: list[dict[str, Cell]] = []
    for candidate in _front(findings, rivals):
        trial, scores = candidate.trial, zip(objectives.parts, candidate.scores, strict=True)
        row: dict[str, Cell] = {"Trial": trial.name, "Point": describe_point(trial.point) or None}
        rows.append(row | {_title(part): Number(score) for part, score in scores})
    return Table(
        rows,
        f"{_about_the_front(findings)} Test figures must not steer this choice.",
    )


def _contest(findings: Findings) -> tuple[Objectives, list[Candidate]]:
    """Return the objectives to plot, and the trials that were scored on all of them.

    Baselines are included, and each trial is under its best composition.
    """
    objectives = findings.objectives if findings.objectives.several else _WITHOUT_SEVERAL
    candidates = (
        c._replace(objectives=objectives) for c in results.flattened(findings.with_baselines)
    )
    if not (rivals := results.one_per_trial(c for c in candidates if c.score is not None)):
        titles = " and ".join(part.title for part in objectives.parts)
        raise MissingError(f"no finished trial was scored on {titles}")
    return objectives, rivals


def _front(findings: Findings, rivals: list[Candidate]) -> list[Candidate]:
    """Return the front without the baselines, which are only drawn for comparison."""
    able = (c for c in rivals if c.objectives.applies_to(findings.search_of(c.trial).method))
    if not (front := results.front(able)):
        raise MissingError("no trial of static or altern has finished")
    return front


def _about_the_front(findings: Findings) -> str:
    about = (
        "A trial is on the front if no other, baselines aside, is as good on every figure and "
        "better on one."
    )
    if findings.objectives.several:
        return f"{about} Save any of them with: mugdist best --trial NAME."
    return f"{about} A sweep keeps their weights if it has objective=[clean_mrr,men]."


def _title(part: Objective) -> str:
    return part.title[0].upper() + part.title[1:]
