"""Graph completion: MRR and hits on the held-out triples of every knowledge graph."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Composition, Graph
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.evaluate.figures import as_json, describe_figure
from mugdist.evaluate.held_out import Task, load_task
from mugdist.evaluate.kind import BenchmarkKind, Data, Subject, TextTable
from mugdist.evaluate.objectives import Objective
from mugdist.evaluate.results import Json, Measure, Measures, Reading, Results
from mugdist.evaluate.splits import Part
from mugdist.files.triples import Split
from mugdist.storage import Record

_HELD_OUT: dict[Part, Split] = {"validation": "valid", "test": "test"}
_Tasks = dict[Graph, dict[Part, Task]]  # for every knowledge graph, in the dataset's order
_HEADER = "triples", "MRR", "hits@1", "hits@3", "hits@10"
_TIES = "mean rank"
_RELATIONS_SHOWN = 15
_log = logging.getLogger(__name__)


class RankFigures(Record):
    """The ranking figures on one held-out set. A stored sweep may have only the MRR."""

    mrr: float
    hits_at_1: float | None = None
    hits_at_3: float | None = None
    hits_at_10: float | None = None
    triples: int = 0
    clean: "RankFigures | None" = None  # without self-loops and triples that were trained on
    # Only `evaluate` sets the rest.
    by_side: "dict[str, RankFigures]" = {}  # by the word that is asked for: "tail" or "head"
    by_relation: "dict[str, RankFigures]" = {}  # the commonest first
    ties: str | None = None


class CompletionResult(NamedTuple):
    first: dict[Part, RankFigures]  # of the first knowledge graph
    graphs: dict[Graph, dict[Part, RankFigures]]  # of each, but only if there are several


class _RankMetric(NamedTuple):
    label: str
    title: str  # with {} for the part
    key: str
    read: Callable[[RankFigures], float | None]


_METRICS = {
    "mrr": _RankMetric("MRR", "{} MRR", "mrr", lambda f: f.mrr),
    "clean_mrr": _RankMetric(
        "clean MRR", "clean {} MRR", "clean.mrr", lambda f: f.clean.mrr if f.clean else None
    ),
    "hits_at_10": _RankMetric("hits@10", "{} hits@10", "hits_at_10", lambda f: f.hits_at_10),
}


class Completion(BenchmarkKind[CompletionResult]):
    name = "completion"
    needs_files = False

    def prepare(self, data: Data, dataset: Dataset | None) -> _Tasks:
        if dataset is None:
            return {}
        return {
            graph: {
                part: load_task(dataset, graph, split)
                for part, split in _HELD_OUT.items()
                if split in dataset.manifest.graphs[graph].held_out
            }
            for graph in dataset.vocabulary.knowledge_graphs
        }

    def run(self, tasks: _Tasks, subject: Subject) -> CompletionResult | None:
        if not (subject.wants(self.name) and _can_complete(tasks, subject)):
            return None
        figures = {
            graph: {
                part: _score(task, subject)
                for part, task in parts.items()
                if subject.is_final or part == "validation"
            }
            for graph, parts in tasks.items()
        }
        named = {graph: parts for graph, parts in figures.items() if parts and len(figures) > 1}
        return CompletionResult(first=next(iter(figures.values())), graphs=named)

    def dump(self, result: CompletionResult) -> Json:
        named = {"graphs": as_json(result.graphs)} if result.graphs else {}
        return {self.name: as_json(result.first) | named}

    def load(self, stored: Json) -> CompletionResult | None:
        def parts_of(own: Json) -> dict[Part, RankFigures]:
            return {p: RankFigures.model_validate(own[p]) for p in _HELD_OUT if p in own}

        if not (own := stored.get(self.name)):
            return None
        graphs = {graph: parts_of(each) for graph, each in own.get("graphs", {}).items()}
        return CompletionResult(first=parts_of(own), graphs=graphs)

    def tables(self, result: CompletionResult) -> Iterator[TextTable]:
        for graph, parts in (result.graphs or {"": result.first}).items():
            rows = [
                [label, *_cells(figures)]
                for part, full in parts.items()
                for label, figures in (
                    (part, full),
                    *((f"  {side}s", each) for side, each in full.by_side.items()),
                    (f"{part}, clean", full.clean),
                )
                if figures
            ]
            title = _of_graph("Graph completion", graph)
            yield TextTable(
                (title, *_HEADER), rows, [f"Ranks are filtered. Ties get their {_TIES}."]
            )
            if parts:
                yield from _relation_tables(graph, *[*parts.items()][-1])

    def objectives(self, within: str = "") -> list[Objective]:
        return [objective_on(metric, within) for metric in _METRICS]

    def check_dataset(
        self, objective: Objective, dataset: Dataset, compositions: set[Composition]
    ) -> None:
        needs = f"{dataset.folder}: the objective {objective.name} needs"
        graphs = dataset.vocabulary.knowledge_graphs
        metric, _, named = objective.name.partition(".")
        if named and named not in graphs:
            raise MugdistError(
                f"{needs} a knowledge graph of that name; {suggestion(named, graphs)}"
            )
        if named and len(graphs) == 1:
            raise MugdistError(f"{needs} several knowledge graphs; for the only one, use {metric}")
        graph = named or graphs[0]
        if "valid" not in dataset.manifest.graphs[graph].held_out:
            raise MugdistError(
                f"{needs} validation triples; prepare a --kg folder with a valid file"
            )
        if metric == "clean_mrr" and not load_task(dataset, graph, "valid").is_clean.any():
            raise MugdistError(
                f"{needs} validation triples that are neither trained nor self-loops"
            )

    def measures(self, results: Sequence[CompletionResult]) -> Measures:
        graphs = dict.fromkeys(graph for result in results for graph in result.graphs) or [""]
        return {
            title: measure
            for graph in graphs
            for title, measure in _measures_on_test(list(_METRICS), graph).items()
        }


COMPLETION = Completion()


def objective_on(metric: str, graph: Graph = "") -> Objective:
    """Return the objective for a metric, by default on the first knowledge graph."""
    about = _METRICS[metric]
    return Objective(
        name=f"{metric}.{graph}" if graph else metric,
        benchmark=COMPLETION.name,
        title=_of_graph(about.title.format("validation"), graph),
        label=_of_graph(about.label, graph),
        key=f"completion.{f'graphs.{graph}.' if graph else ''}validation.{about.key}",
        read=lambda results, _composition, _split: _read(results, about, graph, "validation"),
        role="kg",
    )


def _measures_on_test(metrics: Sequence[str], graph: Graph = "") -> Measures:
    def reading(metric: _RankMetric, results: Results) -> Reading | None:
        value = _read(results, metric, graph, "test")
        return None if value is None else Reading(value)

    measures: dict[str, Measure] = {}
    for metric in map(_METRICS.__getitem__, metrics):
        title = _of_graph(metric.title.format("test"), graph)
        measures[title[0].upper() + title[1:]] = partial(reading, metric)
    return measures


def _score(task: Task, subject: Subject) -> RankFigures:
    figures = summarise(task, ranks := subject.rank_tails(task))
    if not (subject.manifest and subject.dataset):
        return figures
    names = subject.dataset.vocabulary.relations[task.graph]
    numbers, is_reversed = np.divmod(task.examples[:, 1], 2)
    sizes = np.bincount(numbers)
    groups = np.split(ranks[np.argsort(numbers, kind="stable")], sizes.cumsum())
    commonest = (number for number in np.argsort(-sizes, kind="stable") if sizes[number])
    sides = {"tail": ranks[is_reversed == 0], "head": ranks[is_reversed == 1]}
    return figures.model_copy(
        update={
            "by_side": {side: _figures(each, sides=1) for side, each in sides.items()},
            "by_relation": {names[number]: _figures(groups[number]) for number in commonest},
            "ties": _TIES,
        }
    )


def _relation_tables(graph: Graph, part: Part, figures: RankFigures) -> Iterator[TextTable]:
    rows = [[name, *_cells(each)] for name, each in figures.by_relation.items()]
    if len(rows) > 1:
        notes = [f"--json has all {len(rows):,} relations."] * (len(rows) > _RELATIONS_SHOWN)
        title = _of_graph(f"By relation on {part}", graph)
        yield TextTable((title, *_HEADER), rows[:_RELATIONS_SHOWN], notes)


def summarise(task: Task, ranks: NDArray[np.float64]) -> RankFigures:
    figures = _figures(ranks)
    if not task.is_clean.any():
        return figures
    return figures.model_copy(update={"clean": _figures(ranks[task.is_clean])})


def _figures(ranks: NDArray[np.float64], sides: int = 2) -> RankFigures:
    return RankFigures(
        mrr=float((1 / ranks).mean()),
        hits_at_1=float((ranks <= 1).mean()),
        hits_at_3=float((ranks <= 3).mean()),
        hits_at_10=float((ranks <= 10).mean()),
        triples=len(ranks) // sides,
    )


def _cells(figures: RankFigures) -> list[str]:
    values = figures.mrr, figures.hits_at_1, figures.hits_at_3, figures.hits_at_10
    return [f"{figures.triples:,}", *map(describe_figure, values)]


def _read(results: Results, metric: _RankMetric, graph: Graph, part: Part) -> float | None:
    if not (result := results.of(COMPLETION)):
        return None
    figures = (result.graphs.get(graph, {}) if graph else result.first).get(part)
    return metric.read(figures) if figures else None


def _of_graph(title: str, graph: Graph) -> str:
    return f"{title} of {graph}" if graph else title


def _can_complete(tasks: _Tasks, subject: Subject) -> bool:
    """Tell whether there is anything to rank. A saved model must also fit the dataset."""
    model, manifest, dataset = subject.model, subject.manifest, subject.dataset
    graphs = [graph for graph, parts in tasks.items() if parts]
    if not (manifest and dataset):
        return any(graph in graphs for graph, _ in model.relation_names)
    if not graphs:
        _log.info("graph completion is left out: %s has no valid or test triples", dataset.folder)
        return False
    if "kg" not in manifest.settings.roles:
        _log.info("graph completion is left out: the model has not seen a knowledge graph")
        return False
    dataset.require_knowledge(manifest.kg_fingerprint)
    if manifest.saw_other_graph:
        _log.warning(
            "the model began from one that was trained on another knowledge graph; if that held "
            "these held-out triples, graph completion scores too high"
        )
    vocabulary = dataset.vocabulary
    words = (vocabulary.words[index] for index in np.flatnonzero(vocabulary.words_of(graphs)))
    unknown = [word for word in words if word not in model.ids]  # from other held-out files
    unknown += [r[1] for r in vocabulary.relations_of(graphs) if r not in model.relation_ids]
    if unknown:
        raise MugdistError(
            f"{dataset.folder}: does not match the model, which lacks {len(unknown):,} of its "
            f"knowledge graph's words and relations, such as {quoted(unknown[0])}"
        )
    return True


MRR = objective_on("mrr")
TEST_MRR = _measures_on_test(["mrr", "clean_mrr"])  # what the paper compares
