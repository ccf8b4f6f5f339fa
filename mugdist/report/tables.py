"""The tables on graph completion and similarity, and on what the sweep was made from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from mugdist import __version__
from mugdist.config.settings import COMPOSITIONS, SHARDED_KEYS, Method, targets, title_of
from mugdist.config.space import Range, describe_point
from mugdist.evaluate.benchmark import Benchmark
from mugdist.evaluate.completion import TEST_MRR, Completion, clean_triples
from mugdist.evaluate.objectives import Measures, Objectives
from mugdist.evaluate.pairs import MEN, paper_measures
from mugdist.evaluate.phrases import phrase_measures
from mugdist.report.cells import Cell, Number, Table, averaged, percent
from mugdist.report.findings import Findings, MissingError, leading_values, readings_of, values_of
from mugdist.sweep.comparison import objective_of, varied_settings
from mugdist.sweep.results import Candidate

_OVER_COMPOSITIONS = "± is the standard error over the distinct trials that lead a composition."
_Row = dict[str, Cell]


def completion(findings: Findings) -> Table:
    measures = findings.measures_of(Completion())
    note = "The clean set has no self-loop, and no triple whose two words training joins."
    notes = f"{_OVER_COMPOSITIONS} {note} {findings.note_on_samples}"
    return Table(_by_search(findings, measures), notes.strip())


def of_sets(benchmark: Benchmark, findings: Findings) -> Table:
    """Make the table of any benchmark that has no exhibits in the paper."""
    measures = findings.measures_of(benchmark)
    note = "Only validation sets and parts can have chosen the leaders."
    return Table(_by_search(findings, measures), f"{note} {_OVER_COMPOSITIONS}")


def word_similarity(findings: Findings) -> Table:
    note = "Spearman's rho over the known pairs. MEN is without its validation third."
    if "syg" in findings.methods and MEN not in findings.objectives.parts:
        note += " Only syg is chosen for similarity, which favours it."
    return Table(_by_search(findings, paper_measures()), f"{note} {_OVER_COMPOSITIONS}")


def word_similarity_on_equal_terms(findings: Findings) -> Table:
    rows = _by_search(findings, paper_measures(), findings.best_on_men)
    return Table(
        rows, "Each search's best trial on MEN's validation third, whatever the objective."
    )


def phrase_similarity(findings: Findings) -> Table:
    rows: list[_Row] = [
        {"Method": method, "Composition": composition} | cells
        for method in findings.methods
        for composition in COMPOSITIONS
        if (cells := _cells(findings.composing(method, composition), phrase_measures(composition)))
    ]
    if not rows:
        raise MissingError("no leader was scored on ML10")
    return Table(
        rows,
        "Spearman's rho against single ratings, for adjective-noun, verb-object and noun-noun "
        "phrases. ± is the standard error over the architectures' leaders.",
    )


def leaders(findings: Findings) -> Table:
    rows: list[_Row] = [
        {
            "Configuration": name,
            "Trial": leader.trial.name,
            "Point": describe_point(leader.trial.point) or None,
            "Objective": _objective(leader.objectives, leader.score),
            "Chosen on": leader.objectives.title,
        }
        for name, leader in findings.leaders.items()
    ]
    if not rows:
        raise MissingError("no trial has finished")
    return Table(rows, "The best finished trial of each configuration.")


def trials(findings: Findings) -> Table:
    rows: list[_Row] = []
    folder, keys = findings.folder, findings.definition.varied_keys
    for trial in findings.trials:
        final = trial.evaluations[-1].accuracies if trial.state == "finished" else {}
        measures = TEST_MRR | clean_triples() | paper_measures() | phrase_measures("add")
        varied, objectives = varied_settings(folder, trial), folder.objectives_of(trial)
        score = objective_of(folder, trial, trial.evaluations[-1]) if trial.evaluations else None
        rows.append(
            {
                "Trial": trial.name,
                "State": trial.state,
                "Objective": _objective(objectives, score)
                if objectives == findings.objectives
                else None,
                **{key: _setting(varied[key]) for key in keys},
                "Steps %": Number(100 * trial.progress, ".0f"),
                "Seconds": Number(trial.training_seconds, ".0f"),
                **{f"{name} %": percent(final.get(name)) for name in COMPOSITIONS},
                **{name: averaged(values_of([trial], each)) for name, each in measures.items()},
                "Point": describe_point(trial.point) or None,
                "Error": trial.cause,
            }
        )
    if not rows:
        raise MissingError("no trial has started")
    on_plane = " PLANE is on validation, by composition, and ML10 is under add."
    return Table(
        rows,
        f"The objective is {findings.objectives.title}, at the latest milestone."
        + on_plane * findings.is_on_plane
        + " Seconds are of training. Other figures are of test sets: choosing by them would spoil "
        "them.",
    )


def data(findings: Findings) -> Table:
    manifest, facts = findings.folder.manifest, dict[str, str]()
    if dataset := manifest.dataset:
        facts["Words"] = f"{dataset.words:,}, of which {dataset.shared_words:,} in both graphs"
        for graph, entry in dataset.graphs.items():
            name = title_of(graph).capitalize()
            counts = {"words": entry.words, "relations": entry.relations}
            counts |= {"training triples": entry.triples}
            counts |= {f"{split} triples": shard.triples for split, shard in entry.held_out.items()}
            counts |= {key: entry.read[key] for key in ("tokens",) if key in entry.read}
            facts[name] = ", ".join(f"{count:,} {what}" for what, count in counts.items())
            facts[f"{name}, files"] = ", ".join(entry.sources)
        facts["Prepared with"] = " ".join(dataset.settings.flags()) or "the default options"
    for graph, names in findings.vocabulary.relations.items():
        facts[f"{title_of(graph).capitalize()}, relations"] = ", ".join(names)
    for part, splits in (findings.plane or {}).items():
        facts[f"PLANE {part}"] = f"{len(splits)} splits, {sum(map(len, splits.values())):,} items"
    prints = {"Dataset": manifest.dataset_fingerprint}
    if findings.is_on_plane:
        prints["PLANE"] = manifest.plane_fingerprint
    prints |= manifest.rating_fingerprints
    facts |= {f"{name}, fingerprint": digest[:16] for name, digest in prints.items()}
    note = "The paper's corpus is text8. With any other, figures differ from its own."
    return _facts(facts, note * findings.is_on_plane)


def settings(findings: Findings) -> Table:
    definition = findings.definition
    values: dict[str, Any] = definition.settings.affecting_results()
    for key in SHARDED_KEYS if definition.settings.table == "zero" else ():
        del values[key]
    values |= definition.model_dump(exclude={"settings", "space", "pinned"}, exclude_none=True)
    facts = {key: _listed(value) for key, value in values.items()}
    for key in {key for pin in definition.pinned.values() for key in pin}:
        facts |= {target: f"pinned, or else {values[target]}" for target in targets(key)}
    for key, dimension in definition.space.items():
        facts |= {target: f"searched: {_listed(dimension)}" for target in targets(key)}
    return _facts(facts)


def versions(findings: Findings) -> Table:
    used: dict[str, set[str]] = defaultdict(set)
    for trial in findings.trials:
        for name, value in (trial.platform | {"ranks": str(trial.ranks or "")}).items():
            used[name] |= {value} - {""}
    facts = {name: ", ".join(sorted(values)) for name, values in used.items()}
    began = {"mugdist, when the sweep began": findings.folder.manifest.mugdist_version}
    return _facts(facts | began | {"mugdist, for this report": __version__})


def _by_search(
    findings: Findings,
    measures: Measures,
    choose: Callable[[Method, str], list[Candidate]] | None = None,
) -> list[_Row]:
    choose = choose or findings.leaders_of
    rows: list[_Row] = [
        {"Method": method, "Architecture": architecture} | cells
        for method in findings.methods
        for architecture in findings.definition.architecture
        if (cells := _cells(choose(method, architecture), measures))
    ]
    if not rows:
        raise MissingError(f"no leader has any of {', '.join(measures)}")
    return rows


def _cells(leaders: Sequence[Candidate], measures: Measures) -> _Row:
    """Return a cell for each measure, or nothing if none was measured."""
    cells: _Row = {name: averaged(leading_values(leaders, m)) for name, m in measures.items()}
    readings = (r for m in measures.values() for r in readings_of((c.trial for c in leaders), m))
    shares = [reading.coverage for reading in readings if reading.coverage is not None]
    lowest = {"Least coverage %": percent(min(shares, default=None))}
    return cells | lowest if any(cells.values()) else {}


def _objective(objectives: Objectives, score: float | None) -> Cell:
    return percent(score) if objectives.is_per_split or score is None else Number(score)


def _setting(value: object) -> Cell:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return Number(value, ".4g" if isinstance(value, float) else "d")


def _listed(value: object) -> str:
    if isinstance(value, Range):
        return f"{value.low} to {value.high}" + ", on a log scale" * value.log
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _facts(facts: dict[str, str], note: str = "") -> Table:
    return Table([{"Name": name, "Value": value} for name, value in facts.items() if value], note)
