"""The paper's Figures 3 to 8: each measure by method, and against the negative rate."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from mugdist.config.settings import (
    COMPOSITIONS,
    METHOD_ROLES,
    ROLE_TITLES,
    Composition,
    Method,
    Role,
)
from mugdist.evaluate.completion import TEST_MRR
from mugdist.evaluate.measures import mean_and_error
from mugdist.evaluate.objectives import Measures
from mugdist.evaluate.pairs import paper_measures
from mugdist.evaluate.phrases import phrase_measures
from mugdist.report.drawing import Chart, bars, finish, line, panels, reference
from mugdist.report.findings import Findings, MissingError, leading_values, values_of
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.results import Candidate

_MOST_TICKS = 8


class Series(NamedTuple):
    """The data that is drawn in one colour: one architecture or one composition."""

    measures: Measures
    leaders: Callable[[Method], list[Candidate]]
    trials: Callable[[Method], list[TrialRecord]]


class Comparison(NamedTuple):
    graph: Role  # only the methods that train on it are compared
    unit: str
    series: dict[str, Series]
    spread: str  # what the error bars in `by_method` are taken over

    @property
    def baseline(self) -> Method:
        return "kge" if self.graph == "kg" else "syg"


def completion(findings: Findings) -> Comparison:
    return Comparison("kg", "MRR", _architectures(findings, TEST_MRR), "compositions")


def word_similarity(findings: Findings) -> Comparison:
    series = _architectures(findings, paper_measures())
    return Comparison("syntax", "Spearman's rho", series, "compositions")


def phrase_similarity(findings: Findings) -> Comparison:
    def series(name: Composition) -> Series:
        measures = phrase_measures(name)
        return Series(measures, lambda method: findings.composing(method, name), findings.finished)

    each = {str(name): series(name) for name in COMPOSITIONS}
    return Comparison("syntax", "Spearman's rho", each, "architectures")


def by_method(comparison: Comparison) -> Chart:
    methods, titles = _what_was_measured(comparison)
    figure, [row] = panels(1, len(titles))
    for axes, title in zip(row, titles, strict=True):
        estimates = {}
        for label, series in comparison.series.items():
            each = (
                leading_values(series.leaders(method), series.measures[title]) for method in methods
            )
            estimates[label] = [mean_and_error(values) if values else None for values in each]
        bars(axes, methods, estimates)
        axes.set_title(title)
    row[0].set_ylabel(comparison.unit)
    return finish(figure, f"The leaders, with the standard error over {comparison.spread}.")


def by_negatives(findings: Findings, comparison: Comparison) -> Chart:
    methods, titles = _what_was_measured(comparison)

    def rate(trial: TrialRecord) -> int:
        return findings.settings_of(trial).of(comparison.graph).negatives

    rates = {t.name: rate(t) for method in methods for t in findings.finished(method)}
    if len(ticks := sorted(set(rates.values()))) < 2:
        raise MissingError(f"every finished trial has {ticks[0]} negatives")
    matched = _tried_at_every_rate([t for m in methods for t in findings.finished(m)], rates)
    figure, grid = panels(len(methods), len(titles), share_y="col")
    for method, row in zip(methods, grid, strict=True):
        for axes, title in zip(row, titles, strict=True):
            for number, (label, series) in enumerate(comparison.series.items()):
                values: dict[float, list[float]] = defaultdict(list)
                for trial in series.trials(method):
                    if trial.name in (matched or rates):
                        values[rates[trial.name]] += values_of([trial], series.measures[title])
                line(axes, number, label, {x: mean_and_error(v) for x, v in values.items() if v})
            if best := _leading(comparison, comparison.baseline, title):
                reference(axes, max(best), f"best {comparison.baseline} leader")
            axes.set_title(f"{title}, {method}")
        row[0].set_ylabel(comparison.unit)
    if len(ticks) <= _MOST_TICKS:
        grid[0][0].set_xticks(ticks)
    else:
        grid[0][0].xaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in grid[-1]:
        axes.set_xlabel("Negative rate")
    which = (
        "The trials whose other settings have finished at every rate"
        if matched
        else "All finished trials; their other settings differ too, and may be what a line shows"
    )
    return finish(
        figure,
        f"{which}. The rate is the {ROLE_TITLES[comparison.graph]}'s, and the standard error is "
        "over the trials that share a point.",
    )


def _tried_at_every_rate(trials: list[TrialRecord], rates: dict[str, int]) -> set[str]:
    """Return the trials whose other settings were tried at every rate, for a fair comparison."""
    alike = defaultdict(list)
    for trial in trials:
        others = (f"{key}={x}" for key, x in trial.point.items() if not key.endswith("negatives"))
        alike[trial.search, *sorted(others)].append(trial.name)
    whole = (names for names in alike.values() if {rates[n] for n in names} == {*rates.values()})
    return {name for names in whole for name in names}


def _architectures(findings: Findings, measures: Measures) -> dict[str, Series]:
    def series(name: str) -> Series:
        return Series(
            measures, lambda m: findings.leaders_of(m, name), lambda m: findings.finished(m, name)
        )

    return {name: series(name) for name in findings.definition.architecture}


def _leading(comparison: Comparison, method: Method, title: str) -> list[float]:
    each = comparison.series.values()
    return [
        x for series in each for x in leading_values(series.leaders(method), series.measures[title])
    ]


def _what_was_measured(comparison: Comparison) -> tuple[Sequence[Method], Sequence[str]]:
    methods = [method for method, graphs in METHOD_ROLES.items() if comparison.graph in graphs]
    titles = next(iter(comparison.series.values())).measures
    found = [(m, title) for m in methods for title in titles if _leading(comparison, m, title)]
    if not found:
        raise MissingError(f"no leader of {', '.join(methods)} has any of {', '.join(titles)}")
    measured = {title for _, title in found}
    return [*dict.fromkeys(m for m, _ in found)], [title for title in titles if title in measured]
