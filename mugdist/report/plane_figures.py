"""The figures on entailment: all configurations at a glance, and the paper's Figures 1 and 2."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.special import expit

from mugdist.entailment.items import ADJECTIVE_CLASSES
from mugdist.report.drawing import Chart, Estimate, bars, colour, finish, panels, reference
from mugdist.report.findings import Findings
from mugdist.report.plane_tables import configurations_on_plane, siblings_of_focus

_BINS = np.linspace(0, 1, 26)
_INCHES_PER_CONFIGURATION = 0.19
_CONTROL_LINES = {
    "always_yes": ('always "yes"', "-"),
    "in_graph": ("words in the graph", ":"),
    "frequency": ("adjective frequency", "--"),
}


def overview(findings: Findings) -> Chart:
    findings.require_plane()
    names = configurations_on_plane(findings)
    figure = Figure((7.5, 1.6 + _INCHES_PER_CONFIGURATION * len(names)), layout="constrained")
    axes = figure.subplots()
    for row, name in enumerate(names):
        judged = findings.per_split(findings.all_fields[name])
        if judged and judged.figures.coverage != 0:
            if interval := judged.figures.interval:
                axes.hlines(row, 100 * interval[0], 100 * interval[1], color=colour(0))
            mean, label = 100 * judged.figures.accuracy, "this sweep, with 95% interval"
            axes.plot(mean, row, "o", color=colour(0), markersize=5, label=label)
        if paper := findings.published.get(name):
            axes.plot(paper.accuracy, row, "D", color=colour(1), markersize=4, label="published")
    controls = findings.controls(max(findings.fields.values(), key=len))
    if (coins := controls.get("coins_per_split")) and coins.interval:
        label = f"best of {coins.guessers:,} coin guessers, 95%"
        axes.axvspan(*(100 * end for end in coins.interval), color="#eee", zorder=0, label=label)
    for name, (label, dashes) in _CONTROL_LINES.items():
        if name in controls:
            share = controls[name].accuracy
            axes.axvline(100 * share, color="#444", ls=dashes, linewidth=1, zorder=1, label=label)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="PLANE test accuracy, per split (%)")
    source = " The published figures are from the paper's own corpus." * bool(findings.published)
    return finish(figure, f"Table 2 with the controls.{source}", legend_columns=3)


def accuracy_by_class(findings: Findings) -> Chart:
    siblings = siblings_of_focus(findings)
    figure, [row] = panels(1, len(siblings))
    for axes, (name, judged) in zip(row, siblings.items(), strict=True):
        groups, types = judged.figures.by_class_and_type, list(judged.figures.by_type)
        series: dict[str, list[Estimate | None]] = {}
        for adjective_class in ADJECTIVE_CLASSES:
            found = (groups.get(f"{adjective_class}_{kind}") for kind in types)
            series[adjective_class] = [
                (100 * each.accuracy, 100 * (each.standard_error or 0)) if each else None
                for each in found
            ]
        bars(axes, types, series)
        axes.set(title=name, xlabel="Inference type", ylim=(0, 105))
    row[0].set_ylabel("Test accuracy (%)")
    return finish(
        figure,
        "Per split, with the standard error over splits. Under types 1 and 2 only intensional "
        'adjectives are labelled "no", so a model that leans to one answer has bars that mirror.',
    )


def score_distributions(findings: Findings) -> Chart:
    name = findings.focus.configuration
    scores = siblings_of_focus(findings)[name].scores or {}
    groups = defaultdict(list)
    for number, items in findings.test_splits.splits.items():
        for item, score in zip(items, expit(scores[number]), strict=True):
            groups[item.adjective_class, item.inference_type, item.entails].append(score)
    types = sorted({kind for _, kind, _ in groups})
    figure, [row] = panels(1, len(ADJECTIVE_CLASSES))
    for axes, adjective_class in zip(row, ADJECTIVE_CLASSES, strict=True):
        for (found, kind, entails), values in sorted(groups.items()):
            if found == adjective_class:
                _violin(axes, types.index(kind), np.array(values), entails)
        reference(axes, 0.5, "threshold")
        axes.set_xticks(range(len(types)), list(map(str, types)))
        axes.set(title=adjective_class, xlabel="Inference type", ylim=(0, 1))
    row[0].set_ylabel("sigmoid(score)")
    figure.suptitle(name)
    return finish(
        figure,
        "Histograms over the test splits, each split under the trial that it chose, and each "
        "scaled to its own peak. Items with an unknown word have no score and are left out.",
    )


def _violin(axes: Axes, position: int, values: NDArray[np.float64], entails: bool) -> None:
    """Draw a mirrored histogram. Smoothing would spill past 0 and 1, where most scores lie."""
    counts, _ = np.histogram(values[~np.isnan(values)], _BINS)
    widths = np.repeat(0.42 * counts / max(counts.max(), 1), 2)
    axes.fill_betweenx(
        y=np.repeat(_BINS, 2)[1:-1],
        x1=position - widths,
        x2=position + widths,
        color=colour(0 if entails else 5),
        alpha=0.8,
        linewidth=0,
        label=f'labelled "{"yes" if entails else "no"}"',
    )
