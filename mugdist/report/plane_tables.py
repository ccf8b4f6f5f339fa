"""The tables on entailment. Each leads with the per-split figure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from mugdist.config.settings import Settings
from mugdist.config.space import describe_point
from mugdist.evaluate.completion import TEST_MRR
from mugdist.evaluate.controls import describe_control
from mugdist.evaluate.pairs import paper_measures
from mugdist.evaluate.splits import ONE_SIDED_SHARE, RESAMPLES, PlaneFigures
from mugdist.report.findings import Findings, MissingError, PerSplit, leading_values
from mugdist.report.published import BEST
from mugdist.report.table import Cell, Interval, Number, Table, averaged, percent
from mugdist.sweep import results
from mugdist.sweep.results import Candidate

PER_SPLIT = "Per-split test %"
_HEAVIEST_ADJECTIVES = 20
_Row = dict[str, Cell]


def controls(findings: Findings) -> Table:
    findings.require_plane()
    candidates = findings.candidates
    mugs = [c for c in candidates if len(findings.settings_of(c.trial).roles) > 1]
    fields = {"All configurations": candidates}
    fields |= {"static and altern only": mugs} if 0 < len(mugs) < len(candidates) else {}
    rows = [{"Predictor": name} | _judged(findings.per_split(f)) for name, f in fields.items()]
    of_all = findings.controls(candidates)
    of_one = findings.controls(max(findings.fields.values(), key=len))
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
        figures = _judged(findings.per_split(findings.all_fields[name]))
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
                "Chosen from": Number(len(findings.all_fields[name]), "d"),
            }
        )
    if not rows:
        raise MissingError("no trial has finished")
    definition = findings.definition
    baselines = {
        f" A {search.method} baseline is chosen on {definition.goal_of(search).title}.": None
        for search in filter(definition.is_baseline, definition.searches())
    }
    return Table(rows, f"Each leader is chosen on {findings.goal.title}.{''.join(baselines)}")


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
    fields: dict[str, Sequence[Candidate]] = {"Winner": findings.candidates}
    fields |= findings.all_fields if findings.definition.rerun == "leaders" else {}
    rows = [
        row for title, field in fields.items() if field for row in _reruns(findings, title, field)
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
    judged = {name: findings.per_split(findings.all_fields[name]) for name in names}
    kept = {name: each for name, each in judged.items() if each and each.scores}
    if focus.configuration not in kept:
        raise MissingError(f"the scores of {focus.configuration} on single items were not kept")
    return kept


def _reruns(findings: Findings, title: str, field: Sequence[Candidate]) -> Iterator[_Row]:
    repeats = results.by_seed(field, findings.trials)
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
