"""What one objective costs in another. This is not in the paper."""

import itertools

from mugdist.config.space import describe_point
from mugdist.evaluate.completion import objective_on
from mugdist.evaluate.objectives import Goal, Objective
from mugdist.evaluate.pairs import MEN
from mugdist.report.drawing import Chart, colour, finish, marker, panels
from mugdist.report.findings import Findings, MissingError
from mugdist.report.table import Cell, Number, Table
from mugdist.sweep import results
from mugdist.sweep.results import Candidate

# The objectives to compare if the sweep has only one. Their trade-off is the paper's open problem.
_WITHOUT_SEVERAL = Goal((objective_on("clean_mrr"), MEN))
_PANEL_INCHES = 4.2, 3.2


def chart(findings: Findings) -> Chart:
    goal, field = _contest(findings)
    pairs = list(itertools.combinations(range(len(goal.parts)), 2))
    figure, [row] = panels(1, len(pairs), share_y="none", share_x="none", inches=_PANEL_INCHES)
    front = _front(findings, field)
    for axes, (x, y) in zip(row, pairs, strict=True):
        for number, method in enumerate(findings.methods):
            own = [c.scores for c in field if findings.search_of(c.trial).method == method]
            if own:
                xs, ys = ([scores[part] for scores in own] for part in (x, y))
                axes.scatter(xs, ys, 16, colour(number), marker=marker(number), label=method)
        xs, ys = ([candidate.scores[part] for candidate in front] for part in (x, y))
        axes.scatter(xs, ys, 80, facecolors="none", edgecolors="black", label="on the front")
        axes.set(xlabel=_title(goal.parts[x]), ylabel=_title(goal.parts[y]))
        axes.grid(axis="x")
    return finish(
        figure,
        "Each mark is a finished trial that has these figures. A kge model is rated only on the "
        f"pairs of words that it knows. {_about_the_front(findings)}",
    )


def table(findings: Findings) -> Table:
    goal, field = _contest(findings)
    rows: list[dict[str, Cell]] = []
    for candidate in _front(findings, field):
        trial, scores = candidate.trial, zip(goal.parts, candidate.scores, strict=True)
        row: dict[str, Cell] = {"Trial": trial.name, "Point": describe_point(trial.point) or None}
        rows.append(row | {_title(part): Number(score) for part, score in scores})
    return Table(rows, f"{_about_the_front(findings)} No test figure is shown, lest it choose.")


def _contest(findings: Findings) -> tuple[Goal, list[Candidate]]:
    """Return the goal to plot, and the trials that were scored on all its objectives.

    Baselines are included, and each trial is under its best composition.
    """
    goal = findings.goal if findings.goal.several else _WITHOUT_SEVERAL
    everyone = (c._replace(goal=goal) for c in results.flattened(findings.all_fields))
    if not (field := results.one_per_trial(c for c in everyone if c.score is not None)):
        titles = " and ".join(part.title for part in goal.parts)
        raise MissingError(f"no finished trial was scored on {titles}")
    return goal, field


def _front(findings: Findings, field: list[Candidate]) -> list[Candidate]:
    """Return the front without the baselines, which are only drawn for comparison."""
    able = (c for c in field if c.goal.applies_to(findings.search_of(c.trial).method))
    if not (front := results.front(able)):
        raise MissingError("no trial of static or altern has finished")
    return front


def _about_the_front(findings: Findings) -> str:
    about = (
        "A trial is on the front if no other, baselines aside, is as good on every figure and "
        "better on one."
    )
    if findings.goal.several:
        return f"{about} Save any of them with: mugdist best --trial NAME."
    return f"{about} A sweep keeps their weights if it has objective=[clean_mrr,men]."


def _title(part: Objective) -> str:
    return part.title[0].upper() + part.title[1:]
