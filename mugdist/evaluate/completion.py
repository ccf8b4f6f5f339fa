"""The benchmarks on a dataset's held-out triples: graph completion, and triple classification."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mugdist.config.settings import KNOWLEDGE, Composition, Graph
from mugdist.data.clean import saw_only
from mugdist.data.dataset import Dataset, Shard
from mugdist.disk.storage import Json, Record
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.evaluate import measures
from mugdist.evaluate.benchmark import Benchmarks, Derived, Figures, ItemSet, Sets
from mugdist.evaluate.file_names import stem_of
from mugdist.evaluate.held_out import Ints, Task, load_task
from mugdist.evaluate.measures import Flags, Floats
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.objectives import Measure, Measurement, Measures, Objective, figure_at, reader
from mugdist.files.fields import bare_name
from mugdist.files.triples import NamedTriple, Split, read_triples
from mugdist.model.arrays import places_by_id

if TYPE_CHECKING:
    from mugdist.model.model import Model

_PARTS: dict[Split, str] = {"valid": "validation", "test": "test"}
# Each objective's label, its title with {} for the part, and its keys within that part.
_METRICS = {
    "mrr": ("MRR", "{} MRR", ("mrr",)),
    "clean_mrr": ("clean MRR", "clean {} MRR", ("clean", "mrr")),
    "hits_at_10": ("hits@10", "{} hits@10", ("hits_at_10",)),
}
_TIES = "mean rank"
_FALSE_FILES: dict[Split, str] = {
    "valid": "(val|valid|validation|dev)negatives?",
    "test": "testnegatives?",
}
_log = logging.getLogger(__name__)


class RankingMetrics(Record):
    """The ranking figures on some triples. They are None if there are no triples."""

    mrr: float | None = None
    hits_at_1: float | None = None
    hits_at_3: float | None = None
    hits_at_10: float | None = None
    triples: int = 0

    @classmethod
    def of(cls, ranks: Floats, sides: int = 2) -> "RankingMetrics":
        if not len(ranks):
            return cls()
        hits = {f"hits_at_{k}": (ranks <= k).mean() for k in (1, 3, 10)}
        return cls(mrr=(1 / ranks).mean(), triples=len(ranks) // sides, **hits)


class CompletionFigures(RankingMetrics):
    """The figures on one held-out set, with those on its clean triples beside them."""

    mrr: float
    clean: RankingMetrics | None = None  # a stored validation may have None for no clean triple


def summarise(task: Task, ranks: Floats, saw_other_data: bool = False) -> CompletionFigures:
    """If the model saw other data than the task's dataset, no triple is known to be clean."""
    clean = ranks[task.is_clean & (not saw_other_data)]
    return CompletionFigures(**dict(RankingMetrics.of(ranks)), clean=RankingMetrics.of(clean))


class Completion(Derived):
    name = "completion"
    title = "Graph completion"
    objective = "mrr"
    keys = {name: title}
    shown = ("triples", "mrr", "hits_at_1", "hits_at_3", "hits_at_10")
    footnote = (
        f"Ranks are filtered. Ties get their {_TIES}. A triple is clean unless it is a self-loop "
        "or training joins its two words."
    )

    def sets(self, read: Benchmarks, dataset: Dataset | None) -> Sets:
        sets = {}
        for graph in dataset.vocabulary.knowledge_graphs if dataset else ():
            assert dataset
            for split in (
                split for split in _PARTS if split in dataset.manifest.graphs[graph].held_out
            ):
                task = load_task(dataset, graph, split)
                sets[f"{graph} {split}"] = ItemSet(task, task if split == "valid" else ())
        return sets

    def applies_to(self, model: ModelView) -> bool:
        """A saved model must also fit the dataset."""
        if not (model.manifest and model.dataset):
            return any(graph in model.model.graphs for graph in _graphs_of(model))
        if KNOWLEDGE not in model.manifest.settings.roles:
            _log.info("graph completion is left out: the model has not seen a knowledge graph")
            return False
        model.dataset.require_knowledge(model.manifest.kg_fingerprint)
        vocabulary, graphs, saved = model.dataset.vocabulary, _graphs_of(model), model.model
        words = (vocabulary.words[index] for index in np.flatnonzero(vocabulary.words_of(graphs)))
        unknown = [word for word in words if word not in saved.ids]  # from other held-out files
        unknown += [r[1] for r in vocabulary.relations_of(graphs) if r not in saved.relation_ids]
        if unknown:
            raise MugdistError(
                f"{model.dataset.folder}: does not match the model, which lacks {len(unknown):,} "
                f"of its knowledge graph's words and relations, such as {quoted(unknown[0])}"
            )
        return True

    def score(self, model: ModelView, items: Task, validation: object) -> Figures:
        if model.rank_tails:
            figures = summarise(items, model.rank_tails(items)).model_dump()
        else:
            figures = _score_saved(model, items)
        part = {_PARTS[items.split]: figures}
        return Figures(
            {self.name: {"graphs": {items.graph: part}} if len(_graphs_of(model)) > 1 else part}
        )

    def report_columns(self, trials: Sequence[Json]) -> Measures:
        named = (graph for each in trials for graph in figure_at(each, self.name, "graphs") or ())
        graphs = dict.fromkeys(named) or [""]
        columns: Measures = {}
        for graph in graphs:
            columns |= _on_test(list(_METRICS), graph) | clean_triples(graph)
        return columns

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
            raise MugdistError(f"{needs} validation triples whose two words training does not join")


def objective_on(metric: str, graph: Graph = "") -> Objective:
    """Return the objective for a metric, by default on the first knowledge graph."""
    label, title, keys = _METRICS[metric]
    measure = _measure(graph, "validation", *keys)
    return Objective(
        name=f"{metric}.{graph}" if graph else metric,
        benchmark=Completion.name,
        title=_of_graph(title.format("validation"), graph),
        label=_of_graph(label, graph),
        key=f"completion.{f'graphs.{graph}.' if graph else ''}validation.{'.'.join(keys)}",
        read=lambda results, *_: found.value if (found := measure(results)) else None,
        role=KNOWLEDGE,
    )


def clean_triples(graph: Graph = "") -> Measures:
    """Return a report's column that stays when no triple is clean, and the clean MRR is empty."""
    return {_of_graph("Clean test triples", graph): _measure(graph, "test", "clean", "triples")}


def _on_test(metrics: Sequence[str], graph: Graph = "") -> Measures:
    columns = {}
    for _, title, keys in map(_METRICS.__getitem__, metrics):
        title = _of_graph(title.format("test"), graph)
        columns[title[0].upper() + title[1:]] = _measure(graph, "test", *keys)
    return columns


def _measure(graph: Graph, *path: str) -> Measure:
    def read(results: Json) -> Measurement | None:
        own = results.get(Completion.name, {})
        graphs = own.get("graphs", {"": own})
        return reader(graph or next(iter(graphs)), *path)(graphs)

    return read


def _of_graph(title: str, graph: Graph) -> str:
    return f"{title} of {graph}" if graph else title


def _graphs_of(model: ModelView) -> list[Graph]:
    return model.dataset.vocabulary.knowledge_graphs if model.dataset else []


def _score_saved(model: ModelView, task: Task) -> Json:
    """Add the figures by the side that is asked for, and by relation, the commonest first."""
    from mugdist.evaluate.ranking import rank_in_model  # it imports torch

    assert model.manifest and model.dataset  # noqa: PT018
    ranks = rank_in_model(model.model, model.dataset.vocabulary, task)
    saw_other_data = not saw_only(model.manifest, model.dataset)
    figures = summarise(task, ranks, saw_other_data).model_dump()
    if saw_other_data:
        figures["clean"]["note"] = (
            "the model began from other weights or saw another corpus, and nothing is known of "
            "what those gave away"
        )
    names = model.dataset.vocabulary.relations[task.graph]
    numbers, is_reversed = np.divmod(task.examples[:, 1], 2)
    sides = {"tail": ranks[is_reversed == 0], "head": ranks[is_reversed == 1]}
    relations = sorted(places_by_id(numbers.tolist()).items(), key=lambda r: (-len(r[1]), r[0]))
    return figures | {
        "by_side": {
            side: RankingMetrics.of(each, sides=1).model_dump() for side, each in sides.items()
        },
        "by_relation": {
            names[n]: RankingMetrics.of(ranks[places]).model_dump() for n, places in relations
        },
        "ties": _TIES,
    }


class _ScoredTriples(NamedTuple):
    relations: Ints  # [n]
    scores: Floats  # [n]
    is_true: Flags  # [n]


class TripleClassification(Derived):
    """Telling the first knowledge graph's held-out triples from given false ones, as on CoDEx.

    Its items are the files of false triples by split, or else the dataset has its own.
    """

    name = "triple_classification"
    title = "Triple classification"
    files = "test_negatives.txt"
    objective = "accuracy"
    keys = {name: "Triple classification on test"}
    shown = ("true", "false", "accuracy", "f1", "auc", "majority")

    def claims(self, path: Path) -> bool:
        return False  # it needs both files

    def read_folder(self, folder: Path, files: list[Path]) -> Sets:
        """Only find the files, since the dataset says how its words were read."""
        found = {
            split: path
            for split, pattern in _FALSE_FILES.items()
            for path in files
            if re.fullmatch(pattern, bare_name(stem_of(path)))
        }
        is_whole = found.keys() == _FALSE_FILES.keys()
        return {self.name: ItemSet(found, paths=[*found.values()])} if is_whole else {}

    def sets(self, read: Benchmarks, dataset: Dataset | None) -> Sets:
        graphs = dataset.vocabulary.knowledge_graphs if dataset else ()
        is_stored = dataset and graphs and "test" in dataset.manifest.graphs[graphs[0]].false
        stored = {self.name: ItemSet(dict.fromkeys(_FALSE_FILES))} if is_stored else {}
        return read.get(self.name) or stored

    def applies_to(self, model: ModelView) -> bool:
        if not model.manifest:
            return False
        if not model.dataset or KNOWLEDGE not in model.manifest.settings.roles:
            _log.info("triple classification is left out: it needs --dataset, and a graph's model")
            return False
        model.dataset.require_knowledge(model.manifest.kg_fingerprint)
        return True

    def score(
        self, model: ModelView, items: dict[Split, Path | None], validation: object
    ) -> Figures:
        assert model.dataset
        fitting, test = (_scored(model.model, model.dataset, s, items[s]) for s in _FALSE_FILES)
        if not test:
            return Figures({})
        figures: Json = {"accuracy": None, "f1": None}
        if fitting:
            said_yes = test.scores >= _thresholds(fitting, test.relations)
            figures["accuracy"] = (said_yes == test.is_true).mean()
            figures["f1"] = (
                2 * (said_yes & test.is_true).sum() / (said_yes.sum() + test.is_true.sum())
            )
        else:
            figures["note"] = "An accuracy needs true and false validation triples"
        is_finite = np.isfinite(test.scores).all()
        figures |= {
            "auc": measures.area_under_roc(test.scores, test.is_true) if is_finite else None,
            "majority": measures.majority(test.is_true.astype(float)),
            "true": test.is_true.sum(),
            "false": (~test.is_true).sum(),
        }
        return Figures({self.name: figures})


def _thresholds(validation: _ScoredTriples, relations: Ints) -> Floats:
    """Return each relation's best threshold, or the best of all where it lacks a kind of triple."""
    overall = measures.best_threshold(validation.scores, validation.is_true)
    own = {
        relation: measures.best_threshold(validation.scores[places], validation.is_true[places])
        for relation, places in places_by_id(validation.relations.tolist()).items()
    }
    return np.array([overall if own.get(r) is None else own[r] for r in relations.tolist()])


def _scored(
    model: "Model", dataset: Dataset, split: Split, false_file: Path | None
) -> _ScoredTriples | None:
    """Score the first knowledge graph's held-out triples, and the false ones beside them.

    Those are the file's if one is given, and else the dataset's own.
    """
    vocabulary, settings = dataset.vocabulary, dataset.manifest.settings
    graph = vocabulary.knowledge_graphs[0]
    entry, words, names = (
        dataset.manifest.graphs[graph],
        vocabulary.words,
        vocabulary.relations[graph],
    )

    def named(shard: Shard) -> list[NamedTriple]:
        return [(words[h], names[r], words[t]) for h, r, t in dataset.read(shard).tolist()]

    if false_file and split not in entry.held_out:
        raise MugdistError(f"{dataset.folder}: has no {split} triples to set against {false_file}")
    if false_file:
        options = settings.kg_dialect, settings.keep_senses, settings.keep_case
        false = [*read_triples(false_file, *options, split, all_are_false=True)]
    elif split in entry.false and split in entry.held_out:
        false = named(entry.false[split])
    else:
        return None
    true = named(entry.held_out[split])
    _require_known(model, graph, true, dataset.folder)
    _require_known(model, graph, false, false_file or dataset.folder)
    heads, relations, tails = zip(*true, *false, strict=True)
    numbers = np.array([model.relation_ids[graph, name] for name in relations])
    scores = model.architecture.score(
        model.word_rows(heads, graph),
        model.relations[numbers].double(),
        model.word_rows(tails, graph),
    )
    return _ScoredTriples(numbers, scores.numpy(), np.arange(len(heads)) < len(true))


def _require_known(model: "Model", graph: Graph, triples: list[NamedTriple], source: Path) -> None:
    for triple in triples:
        if not (model.knows(triple[::2]) and (graph, triple[1]) in model.relation_ids):
            raise MugdistError(
                f"{source}: the model's graph {graph} lacks a word or the relation of "
                f"{quoted(' '.join(triple), 200)}"
            )


MRR = objective_on("mrr")
TEST_MRR = _on_test(["mrr", "clean_mrr"])  # what the paper compares
