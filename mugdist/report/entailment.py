"""The tables and figures on entailment. Each leads with the per-split figure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.special import expit

from mugdist.config.settings import Settings
from mugdist.config.space import describe_point
from mugdist.entailment.items import ADJECTIVE_CLASSES
from mugdist.evaluate.completion import TEST_MRR
from mugdist.evaluate.controls import describe_control
from mugdist.evaluate.pairs import paper_measures
from mugdist.evaluate.splits import ONE_SIDED_SHARE, RESAMPLES, PlaneFigures
from mugdist.report.cells import Cell, Interval, Number, Table, averaged, percent
from mugdist.report.drawing import Chart, Estimate, bars, colour, finish, panels, reference
from mugdist.report.findings import Findings, MissingError, PerSplit, leading_values
from mugdist.report.published import BEST
from mugdist.sweep import results
from mugdist.sweep.results import Candidate

PER_SPLIT = "Per-split test %"
_HEAVIEST_ADJECTIVES = 20
_Row = dict[str, Cell]
_BINS = np.linspace(0, 1, 26)
_INCHES_PER_CONFIGURATION = 0.19
_CONTROL_LINES = {
    "always_yes": ('always "yes"', "-"),
    "in_graph": ("words in the graph", ":"),
    "frequency": ("adjective frequency", "--"),
}


def controls(findings: Findings) -> Table:
    findings.require_plane()
    candidates = findings.candidates
    mugs = [c for c in candidates if len(findings.settings_of(c.trial).roles) > 1]
    by_configuration = {"All configurations": candidates}
    by_configuration |= {"static and altern only": mugs} if 0 < len(mugs) < len(candidates) else {}
    rows = [
        {"Predictor": name} | _judged(findings.per_split(f)) for name, f in by_configuration.items()
    ]
    of_all = findings.controls(candidates)
    of_one = findings.controls(max(findings.by_configuration.values(), key=len))
    named = {
        describe_control(name, figures.guessers): figures
        for name, figures in (*of_all.items(), *of_one.items())
        if name != "coins_by_mean" or figures is of_all[name]
    }
    rows += [{"Predictor": f"Control: {name}"} | _cells(each) for name, each in named.items()]
    best = findings.published.get(BEST)
    paper = f" The paper's best is {best.accuracy}." if best else ""
    return Table(
        rows,
        f"{_method_note(findings)}{paper} A coin guesser "
        "tosses one coin for each adjective; there are as many as the sweep, or one configuration, "
        "has candidates, and their interval is over repeated contests. Choosing by the validation "
        "mean leaks test labels, which is why that control scores above chance.",
    )


def accuracy(findings: Findings) -> Table:
    findings.require_plane()
    rows: list[_Row] = []
    for name in configurations_on_plane(findings):
        leader, paper = findings.leaders.get(name), findings.published.get(name)
        validation = leader.plane("validation") if leader else None
        is_known = not validation or validation.coverage != 0
        figures = _judged(findings.per_split(findings.with_baselines[name]))
        rows.append(
            {"Configuration": name, PER_SPLIT: figures.pop(PER_SPLIT)}
            | {"Published %": paper and Number(paper.accuracy, ".1f", paper.standard_error)}
            | {"Validation %": percent(validation.accuracy) if validation and is_known else None}
            | figures
        )
    note = f"{_method_note(findings)} Validation is the leader's mean over splits."
    if findings.published:
        note += " The published figures come from text8, independent negatives and dense Adam."
    return Table(rows, note)


def hyperparameters(findings: Findings) -> Table:
    rows: list[_Row] = []
    for name, leader in findings.leaders.items():
        settings, paper = findings.settings_of(leader.trial), findings.published.get(name)
        shown = ("negatives", "lr")
        others = {k: v for k, v in leader.trial.point.items() if k.split(".")[-1] not in shown}
        rows.append(
            {
                "Configuration": name,
                "Negatives": _per_graph(settings, "negatives"),
                "Published negatives": paper and Number(paper.negatives, "d"),
                "Learning rate": _per_graph(settings, "lr"),
                "Also searched": describe_point(others) or None,
                "Trial": leader.trial.name,
                "Chosen from": Number(len(findings.with_baselines[name]), "d"),
            }
        )
    if not rows:
        raise MissingError("no trial has finished")
    definition = findings.definition
    baselines = {
        f" A {search.method} baseline is chosen on {definition.objectives_of(search).title}.": None
        for search in filter(definition.is_baseline, definition.searches())
    }
    return Table(rows, f"Each leader is chosen on {findings.objectives.title}.{''.join(baselines)}")


def by_class(findings: Findings) -> Table:
    rows: list[_Row] = []
    for name, judged in siblings_of_focus(findings).items():
        for group, figure in judged.figures.by_class_and_type.items():
            adjective_class, inference_type = group.split("_")
            rows.append(
                {"Configuration": name, "Class": adjective_class, "Inference type": inference_type}
                | {PER_SPLIT: percent(figure.accuracy, figure.standard_error)}
            )
    return Table(rows, "The numbers of Figure 1.")


def adjectives(findings: Findings) -> Table:
    name, vocabulary = findings.focus.configuration, findings.vocabulary
    scores = siblings_of_focus(findings)[name].scores or {}
    answers = defaultdict(list)
    for number, items in findings.test_splits.splits.items():
        for item, score in zip(items, scores[number], strict=True):
            answers[item.adjective, item.adjective_class].append((score >= 0) == item.entails)
    total = sum(map(len, answers.values()))
    heaviest = sorted(answers, key=lambda key: (-len(answers[key]), key))[:_HEAVIEST_ADJECTIVES]
    counts = {
        w: vocabulary.corpus_count[vocabulary.ids[w]] for w, _ in heaviest if w in vocabulary.ids
    }
    return Table(
        [
            {
                "Adjective": adjective,
                PER_SPLIT: percent(fmean(answers[adjective, adjective_class])),
                "Class": adjective_class,
                "Share of items %": percent(len(answers[adjective, adjective_class]) / total),
                "Corpus count": Number(int(counts.get(adjective, 0)), ",d"),
            }
            for adjective, adjective_class in heaviest
        ],
        f"Under {name}. The test splits hold {total:,} items but only {len(answers):,} "
        "adjectives, and the adjective decides the label.",
    )


def seeds(findings: Findings) -> Table:
    by_configuration: dict[str, Sequence[Candidate]] = {"Winner": findings.candidates}
    by_configuration |= findings.with_baselines if findings.definition.rerun == "leaders" else {}
    rows = [
        row
        for title, rivals in by_configuration.items()
        if rivals
        for row in _reruns(findings, title, rivals)
    ]
    if not rows:
        raise MissingError("no rerun under another seed has finished")
    return Table(
        rows,
        "The per-split figure reruns the trial that each split chose. The other columns are the "
        "named trial's. Its first seed was chosen for its score, so expect the later ones lower.",
    )


def configurations_on_plane(findings: Findings) -> list[str]:
    searches = (search for search in findings.folder.searches.values() if search.method != "syg")
    return [name for search in searches for name in search.configurations]


def siblings_of_focus(findings: Findings) -> dict[str, PerSplit]:
    """Return the results of each configuration of the focus's search that kept its item scores."""
    focus = findings.focus
    names = findings.search_of(focus.trial).configurations
    judged = {name: findings.per_split(findings.with_baselines[name]) for name in names}
    kept = {name: each for name, each in judged.items() if each and each.scores}
    if focus.configuration not in kept:
        raise MissingError(f"the scores of {focus.configuration} on single items were not kept")
    return kept


def _reruns(findings: Findings, title: str, rivals: Sequence[Candidate]) -> Iterator[_Row]:
    repeats = results.by_seed(rivals, findings.trials)
    for again, chosen in repeats if len(repeats) > 1 else ():
        others = TEST_MRR | paper_measures()
        score = None if again.score is None else Number(again.score)
        yield (
            {"Of": title, "Seed": str(findings.settings_of(again.trial).seed)}
            | {PER_SPLIT: _judged(findings.judge_choices(chosen))[PER_SPLIT]}
            | {"Configuration": again.configuration, "Trial": again.trial.name, "Objective": score}
            | {name: averaged(leading_values([again], each)) for name, each in others.items()}
        )


def _method_note(findings: Findings) -> str:
    leak = (
        " These figures are NOT leak-free: Optuna or early stopping steered the search by all "
        "validation splits."
    )
    return (
        "Test split i is scored under the trial that validation split i chose; ± is the standard "
        f"error over splits. The 95% interval is from {RESAMPLES:,} resamples of the adjectives. "
        f"A flag marks {ONE_SIDED_SHARE:.0%} or more of one answer."
        + leak
        * findings.definition.adapts_to_plane
    )


def _judged(judged: PerSplit | None) -> _Row:
    return _cells(judged.figures) if judged else {PER_SPLIT: None}


def _cells(figures: PlaneFigures) -> _Row:
    if figures.coverage == 0:  # its accuracy would be the share of "no" labels
        return {PER_SPLIT: None, "Coverage %": percent(0)}
    interval, area, answer = figures.interval, figures.auc, figures.one_sided
    return {
        PER_SPLIT: percent(figures.accuracy, figures.standard_error),
        "95% interval": interval and Interval(100 * interval[0], 100 * interval[1]),
        "ROC AUC": None if area is None else Number(area),
        "Yes %": percent(figures.yes_share),
        "Coverage %": percent(figures.coverage),
        "Flag": answer and f"nearly all {answer}",
    }


def _per_graph(settings: Settings, key: str) -> Cell:
    values = {graph: getattr(settings.of(graph), key) for graph in settings.graphs_with_settings}
    if len(set(values.values())) == 1:
        return Number(values[settings.roles[0]], ".5g")
    return ", ".join(f"{graph} {value:.5g}" for graph, value in values.items())


def overview(findings: Findings) -> Chart:
    findings.require_plane()
    names = configurations_on_plane(findings)
    figure = Figure((7.5, 1.6 + _INCHES_PER_CONFIGURATION * len(names)), layout="constrained")
    axes = figure.subplots()
    for row, name in enumerate(names):
        judged = findings.per_split(findings.with_baselines[name])
        if judged and judged.figures.coverage != 0:
            if interval := judged.figures.interval:
                axes.hlines(row, 100 * interval[0], 100 * interval[1], color=colour(0))
            mean, label = 100 * judged.figures.accuracy, "this sweep, with 95% interval"
            axes.plot(mean, row, "o", color=colour(0), markersize=5, label=label)
        if paper := findings.published.get(name):
            axes.plot(paper.accuracy, row, "D", color=colour(1), markersize=4, label="published")
    controls = findings.controls(max(findings.by_configuration.values(), key=len))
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
