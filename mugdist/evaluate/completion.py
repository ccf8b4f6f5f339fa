"""The benchmarks on a dataset's held-out triples: graph completion, and triple classification."""

import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mugdist.config.settings import KNOWLEDGE, Composition, Graph
from mugdist.data.answers import Ints
from mugdist.data.clean import is_clean, saw_only
from mugdist.data.dataset import Dataset, Shard
from mugdist.disk.storage import Json, Record
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.evaluate import measures
from mugdist.evaluate.benchmark import Benchmarks, Derived, Figures, ItemSet, Sets
from mugdist.evaluate.file_names import stem_of
from mugdist.evaluate.held_out import PARTS, HeldOutSet, Task
from mugdist.evaluate.measures import Flags, Floats
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.objectives import Measure, Measurement, Measures, Objective, figure_at, reader
from mugdist.evaluate.popularity import popularity_ranks
from mugdist.files.schema import bare_name
from mugdist.files.triples import Split
from mugdist.links.predictor import score_links
from mugdist.links.search import groups

if TYPE_CHECKING:
    from mugdist.model.model import Model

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
    sampled_from: int | None = None


def summarise(task: Task, ranks: Floats, saw_other_data: bool = False) -> CompletionFigures:
    """If the model saw other data than the task's dataset, no triple is known to be clean."""
    clean = ranks[task.is_clean & (not saw_other_data)]
    return CompletionFigures(
        **dict(RankingMetrics.of(ranks)),
        clean=RankingMetrics.of(clean),
        sampled_from=task.sampled_from,
    )


def held_out_sets(dataset: Dataset, sample: int | None) -> Sets:
    """Return the sets of `Completion`. `sample` is as in `load_task`."""
    sets = {}
    for graph, split in itertools.product(dataset.vocabulary.knowledge_graphs, PARTS):
        if split in dataset.manifest.graphs[graph].held_out:
            items = HeldOutSet(dataset, graph, split, sample)
            sets[f"{graph} {split}"] = ItemSet(items, items if split == "valid" else ())
    return sets


class Completion(Derived):
    name = "completion"
    title = "Graph completion"
    objective = "mrr"
    keys = {name: title}
    shown = ("triples", "mrr", "hits_at_1", "hits_at_3", "hits_at_10", "popularity_mrr")
    footnote = (
        f"Ranks are filtered. Ties get their {_TIES}. A triple is clean unless it is a self-loop "
        "or training joins its two words. Popularity ranks a word by how often training has it on "
        "that side of the relation."
    )

    def applies_to(self, model: ModelView) -> bool:
        """A saved model must also fit the dataset."""
        if not (model.manifest and model.dataset):
            return any(graph in model.model.graphs for graph in _graphs_of(model))
        if KNOWLEDGE not in model.manifest.settings.roles:
            _log.info("graph completion is left out: the model has not seen a knowledge graph")
            return False
        model.dataset.require_knowledge(model.manifest.kg_fingerprint)
        vocabulary, graphs, saved = model.dataset.vocabulary, _graphs_of(model), model.model
        words = vocabulary.words.where(vocabulary.words_of(graphs))
        unknown = np.flatnonzero(saved.words.find(words) < 0)  # from other held-out files
        relations = [r[1] for r in vocabulary.relations_of(graphs) if r not in saved.relation_ids]
        if lacking := len(unknown) + len(relations):
            example = words[unknown[0]] if len(unknown) else relations[0]
            raise MugdistError(
                f"{model.dataset.folder}: does not match the model, which lacks {lacking:,} "
                f"of its knowledge graph's words and relations, such as {quoted(example)}"
            )
        return True

    def score(self, model: ModelView, items: HeldOutSet, validation: object) -> Figures:
        task = items.kept if model.rank_tails else items.load()
        if model.rank_tails:
            figures = summarise(task, model.rank_tails(task)).model_dump()
        else:
            figures = _score_saved(model, task)
        notes = (
            [f"a fixed sample of its {task.sampled_from:,} triples"] if task.sampled_from else []
        )
        if model.manifest and (weight := model.manifest.settings.good_turing):
            notes.append(f"with the offsets of good_turing={weight:g}")
        if notes:
            figures["note"] = ", ".join(notes)
        part = {PARTS[items.split]: figures}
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
        if not (valid := dataset.manifest.graphs[graph].held_out.get("valid")):
            raise MugdistError(
                f"{needs} validation triples; prepare a --kg folder with a valid file"
            )
        if metric == "clean_mrr" and not is_clean(dataset, dataset.read(valid)).any():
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
    control = popularity_ranks(model.model, model.dataset, task)
    names = model.dataset.vocabulary.relations[task.graph]
    numbers, is_reversed = np.divmod(task.examples[:, 1], 2)

    def part(places: Ints, sides: int) -> Json:
        own = RankingMetrics.of(ranks[places], sides).model_dump()
        return own | {"popularity_mrr": (1 / control[places]).mean()}

    def with_sides(places: Ints) -> Json:
        sides = {"tail": is_reversed[places] == 0, "head": is_reversed[places] == 1}
        return part(places, 2) | {
            "by_side": {s: part(places[is_it], 1) for s, is_it in sides.items()}
        }

    relations = sorted(groups(numbers), key=lambda r: (-len(r[1]), r[0]))
    by_relation = {names[number]: with_sides(places) for number, places in relations}
    return figures | with_sides(np.arange(len(ranks))) | {"by_relation": by_relation, "ties": _TIES}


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
        for relation, places in groups(validation.relations)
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
    entry = dataset.manifest.graphs[graph]
    if false_file and split not in entry.held_out:
        raise MugdistError(f"{dataset.folder}: has no {split} triples to set against {false_file}")
    if not (false_file or (split in entry.false and split in entry.held_out)):
        return None

    def stored(shard: Shard) -> Ints:
        heads, relations, tails = dataset.read(shard).T
        names = np.array(vocabulary.relations[graph], object)[relations]
        take = vocabulary.words.take
        return _in_model(model, graph, dataset.folder, take(heads), names.tolist(), take(tails))

    true = stored(entry.held_out[split])
    if false_file:
        from mugdist.files.graphs import read_triples  # it imports Arrow

        options = settings.kg_dialect, settings.keep_senses, settings.keep_case
        named = [*read_triples(false_file, *options, split, all_are_false=True)]
        false = _in_model(
            model, graph, false_file, *([each[at] for each in named] for at in range(3))
        )
    else:
        false = stored(entry.false[split])
    triples = np.concatenate([true, false])
    is_true = np.arange(len(triples)) < len(true)
    return _ScoredTriples(triples[:, 1], score_links(model.in_numpy(), triples), is_true)


def _in_model(model: "Model", graph: Graph, source: Path, *columns: Sequence[str]) -> Ints:
    """Return the model's ids, [n, 3], for the names of heads, relations and tails."""
    heads, names, tails = columns
    numbers = {name: at for at, (own, name) in enumerate(model.relation_names) if own == graph}
    relations = np.fromiter(map(numbers.get, names, itertools.repeat(-1)), np.int64)
    ids = np.stack([model.words.find(heads), relations, model.words.find(tails)], axis=1)
    if len(unknown := np.flatnonzero((ids < 0).any(axis=1))):
        triple = " ".join(column[int(unknown[0])] for column in columns)
        raise MugdistError(
            f"{source}: the model's graph {graph} lacks a word or the relation of "
            f"{quoted(triple, 200)}"
        )
    return ids


MRR = objective_on("mrr")
TEST_MRR = _on_test(["mrr", "clean_mrr"])  # what the paper compares
