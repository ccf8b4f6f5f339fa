"""Triple classification: telling held-out triples from given false ones, as on CoDEx."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError, quoted
from mugdist.evaluate.figures import as_json, describe_figure
from mugdist.evaluate.file_names import stem_of
from mugdist.evaluate.kind import BenchmarkKind, FoundSets, Subject, TextTable
from mugdist.evaluate.measures import best_threshold, majority
from mugdist.evaluate.results import Json
from mugdist.files.fields import bare_name
from mugdist.files.triples import NamedTriple, Split, read_triples
from mugdist.storage import Record

if TYPE_CHECKING:
    from mugdist.model.model import Model

_FILES: dict[Split, str] = {
    "valid": "(val|valid|validation|dev)negatives?",
    "test": "testnegatives?",
}
_log = logging.getLogger(__name__)


class ClassificationFigures(Record):
    accuracy: float
    f1: float
    majority: float | None  # the accuracy of always giving the commoner answer
    true: int
    false: int


class _ScoredTriples(NamedTuple):
    relations: NDArray[np.str_]  # [n]
    scores: NDArray[np.float64]  # [n]
    is_true: NDArray[np.bool_]  # [n]


class TripleClassification(BenchmarkKind[ClassificationFigures]):
    name = "triple_classification"
    usual_files = ("test_negatives.txt",)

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
        from mugdist.model.graph_check import require_same_graphs  # it imports torch

        if not (files and subject.manifest):
            return None
        dataset = subject.dataset
        if not dataset or "kg" not in subject.manifest.settings.roles:
            _log.info("triple classification is left out: it needs --dataset, and a graph's model")
            return None
        require_same_graphs(subject.manifest, dataset)
        validation, test = (_scored(subject.model, dataset, s, files[s]) for s in _FILES)
        said_yes = test.scores >= _thresholds(validation, test.relations)
        return ClassificationFigures(
            accuracy=(said_yes == test.is_true).mean(),
            f1=2 * (said_yes & test.is_true).sum() / (said_yes.sum() + test.is_true.sum()),
            majority=majority(test.is_true.astype(float)),
            true=int(test.is_true.sum()),
            false=int((~test.is_true).sum()),
        )

    def dump(self, result: ClassificationFigures) -> Json:
        return {self.name: as_json(result)}

    def load(self, stored: Json) -> ClassificationFigures | None:
        own = stored.get(self.name)
        return ClassificationFigures.model_validate(own) if own else None

    def tables(self, result: ClassificationFigures) -> Iterator[TextTable]:
        figures = map(describe_figure, (result.accuracy, result.f1, result.majority))
        header = "Triple classification", "true", "false", "accuracy", "F1", "majority"
        yield TextTable(header, [["test", f"{result.true:,}", f"{result.false:,}", *figures]])


def _thresholds(validation: _ScoredTriples, relations: NDArray[np.str_]) -> NDArray[np.float64]:
    """Return each relation's best threshold, or the best of all where it lacks a kind of triple."""
    overall = best_threshold(validation.scores, validation.is_true)
    names, positions = np.unique(relations, return_inverse=True)
    members = (validation.relations == name for name in names)
    own = (best_threshold(validation.scores[each], validation.is_true[each]) for each in members)
    return np.array([overall if each is None else each for each in own])[positions]


def _scored(model: "Model", dataset: Dataset, split: Split, false_file: Path) -> _ScoredTriples:
    """Score the first knowledge graph's held-out triples, and the false ones beside them."""
    vocabulary, settings = dataset.vocabulary, dataset.manifest.settings
    graph = vocabulary.knowledge_graphs[0]
    if not (shard := dataset.manifest.graphs[graph].held_out.get(split)):
        raise MugdistError(f"{dataset.folder}: has no {split} triples to set against {false_file}")
    words, names = vocabulary.words, vocabulary.relations[graph]
    true = [(words[h], names[r], words[t]) for h, r, t in dataset.read(shard).tolist()]
    false = [
        *read_triples(
            false_file, settings.kg_dialect, settings.keep_senses, settings.keep_case, split
        )
    ]
    _require_known(model, graph, true, dataset.folder)
    _require_known(model, graph, false, false_file)
    heads, relations, tails = zip(*true, *false, strict=True)
    numbers = {name: 2 * n for n, (own, name) in enumerate(model.relation_names) if own == graph}
    scores = model.architecture.score(
        model.word_rows(heads, graph),
        model.relations[[numbers[name] for name in relations]].double(),
        model.word_rows(tails, graph),
    )
    return _ScoredTriples(np.array(relations), scores.numpy(), np.arange(len(heads)) < len(true))


def _require_known(model: "Model", graph: Graph, triples: list[NamedTriple], source: Path) -> None:
    relations = set(model.relation_names)
    for triple in triples:
        if not (model.knows(triple[::2]) and (graph, triple[1]) in relations):
            raise MugdistError(
                f"{source}: the model's graph {graph} lacks a word or the relation of "
                f"{quoted(' '.join(triple), 200)}"
            )


CLASSIFICATION = TripleClassification()
