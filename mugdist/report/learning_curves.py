"""The loss and the objective of every trial, as training went on."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mugdist.report.drawing import Chart, colour, finish, panels
from mugdist.report.findings import Findings, MissingError
from mugdist.sweep.comparison import curve_of
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.results import leader
from mugdist.tabular import csv_of_records

_SETTLING_SHARE = 5  # percent of the steps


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
        column, goal = methods.index(search.method), findings.definition.goal_of(search)
        look: dict[str, Any] = {"color": colour(architectures.index(search.architecture))}
        look |= (
            {"linewidth": 1.5, "zorder": 3, "label": search.architecture}
            if trial.name in best or not best
            else {"linewidth": 0.6, "alpha": 0.3}
        )
        _plot(losses[column], trial, {s.step: s.loss / s.examples for s in trial.curve}, look)
        by_step = {each.step: goal.scores(each.scores) for each in trial.evaluations}
        scale, unit = (100, " (%)") if goal.is_per_split else (1, "")
        measured = {
            step: scale * max(values.values()) for step, values in by_step.items() if values
        }
        _plot(scores[column], trial, measured, look | {"marker": "."})
        losses[column].set(title=search.method, ylabel="Loss per example")
        scores[column].set(xlabel="Share of the steps (%)", ylabel=goal.title + unit, xlim=(0, 103))
    for axes in losses:  # the first steps' loss would flatten all the rest
        points = (point for line in axes.lines for point in np.asarray(line.get_xydata()))
        later = [loss for share, loss in points if share >= _SETTLING_SHARE]
        axes.set_ylim(0, 1.1 * max(later) if any(later) else None)
    chart = finish(
        figure,
        "Bold lines are the best trial of each search. "
        + "PLANE is under a trial's best composition at each milestone. " * findings.goal.has_splits
        + "The loss grows with the negative rate, so compare only shapes.",
    )
    rows = [
        {"trial": t.name} | row for t in findings.trials for row in curve_of(findings.folder, t)
    ]
    return chart._replace(csv=csv_of_records(rows))


def _plot(axes: Axes, trial: TrialRecord, points: dict[int, float], look: dict[str, Any]) -> None:
    shares = [100 * step / (trial.total_steps or trial.step) for step in points]
    axes.plot(shares, list(points.values()), **look)
