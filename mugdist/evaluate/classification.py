"""Triple classification: telling held-out triples from given false ones, as on CoDEx."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset, Shard
from mugdist.errors import MugdistError, quoted
from mugdist.evaluate.figures import as_json, describe_figure
from mugdist.evaluate.file_names import stem_of
from mugdist.evaluate.held_out import Ints
from mugdist.evaluate.kind import BenchmarkKind, FoundSets, Subject, TextTable
from mugdist.evaluate.measures import best_threshold, majority
from mugdist.evaluate.results import Json
from mugdist.files.fields import bare_name
from mugdist.files.triples import NamedTriple, Split, read_triples
from mugdist.grouping import places_by_id
from mugdist.storage import Record

if TYPE_CHECKING:
    from mugdist.model.model import Model

_FILES: dict[Split, str] = {
    "valid": "(val|valid|validation|dev)negatives?",
    "test": "testnegatives?",
}
_log = logging.getLogger(__name__)


class ClassificationFigures(Record):
    accuracy: float | None  # this and `f1` need thresholds, and so validation triples
    f1: float | None
    auc: float | None = None
    majority: float | None  # the accuracy of always giving the commoner answer
    true: int
    false: int


class _ScoredTriples(NamedTuple):
    relations: Ints  # [n]
    scores: NDArray[np.float64]  # [n]
    is_true: NDArray[np.bool_]  # [n]


class TripleClassification(BenchmarkKind[ClassificationFigures]):
    name = "triple_classification"
    usual_files = ("test_negatives.txt",)
    needs_files = False  # a dataset may hold its own false triples

    def read_folder(self, folder: Path, files: list[Path]) -> FoundSets:
        """Only find the files, since the dataset says how its words were read."""
        found = {
            split: path
            for split, pattern in _FILES.items()
            for path in files
            if re.fullmatch(pattern, bare_name(stem_of(path)))
        }
        return (
            FoundSets(found, [*found.values()]) if found.keys() == _FILES.keys() else FoundSets({})
        )

    def run(self, files: dict[Split, Path], subject: Subject) -> ClassificationFigures | None:
        dataset = subject.dataset
        graphs = dataset.vocabulary.knowledge_graphs if dataset else ()
        is_stored = dataset and graphs and "test" in dataset.manifest.graphs[graphs[0]].false
        if not ((files or is_stored) and subject.manifest):
            return None
        if not dataset or "kg" not in subject.manifest.settings.roles:
            _log.info("triple classification is left out: it needs --dataset, and a graph's model")
            return None
        dataset.require_knowledge(subject.manifest.kg_fingerprint)
        validation, test = (_scored(subject.model, dataset, s, files.get(s)) for s in _FILES)
        return _figures(validation, test) if test else None

    def dump(self, result: ClassificationFigures) -> Json:
        return {self.name: as_json(result)}

    def load(self, stored: Json) -> ClassificationFigures | None:
        own = stored.get(self.name)
        return ClassificationFigures.model_validate(own) if own else None

    def tables(self, result: ClassificationFigures) -> Iterator[TextTable]:
        figures = map(describe_figure, (result.accuracy, result.f1, result.auc, result.majority))
        header = "Triple classification", "true", "false", "accuracy", "F1", "ROC AUC", "majority"
        notes = ["An accuracy needs true and false validation triples."] * (result.accuracy is None)
        row = ["test", f"{result.true:,}", f"{result.false:,}", *figures]
        yield TextTable(header, [row], notes)


def _figures(validation: _ScoredTriples | None, test: _ScoredTriples) -> ClassificationFigures:
    from sklearn.metrics import roc_auc_score  # it takes a second to import

    accuracy = f1 = None
    if validation:
        said_yes = test.scores >= _thresholds(validation, test.relations)
        accuracy = (said_yes == test.is_true).mean()
        f1 = 2 * (said_yes & test.is_true).sum() / (said_yes.sum() + test.is_true.sum())
    return ClassificationFigures(
        accuracy=accuracy,
        f1=f1,
        auc=roc_auc_score(test.is_true, test.scores) if np.isfinite(test.scores).all() else None,
        majority=majority(test.is_true.astype(float)),
        true=int(test.is_true.sum()),
        false=int((~test.is_true).sum()),
    )


def _thresholds(validation: _ScoredTriples, relations: Ints) -> NDArray[np.float64]:
    """Return each relation's best threshold, or the best of all where it lacks a kind of triple."""
    overall = best_threshold(validation.scores, validation.is_true)
    own = {
        relation: best_threshold(validation.scores[places], validation.is_true[places])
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


CLASSIFICATION = TripleClassification()
