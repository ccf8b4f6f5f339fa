"""Running every kind of benchmark on a model, for `evaluate` and for a sweep's trials."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.data.dataset import Dataset
from mugdist.entailment.answers import Answerer, find_calibrated
from mugdist.errors import MugdistError
from mugdist.evaluate.benchmarks import Benchmarks, read_several
from mugdist.evaluate.catalogue import BENCHMARKS
from mugdist.evaluate.held_out import Task
from mugdist.evaluate.kind import ExtraTests, Subject
from mugdist.evaluate.ranking import rank_in_model
from mugdist.evaluate.results import Json, Results
from mugdist.files.vectors import is_vector_file, read_vectors
from mugdist.model.manifest import ModelManifest
from mugdist.model.model import Model
from mugdist.model.saved import load_model


class Suite:
    """The benchmarks that were given, ready to score any number of models."""

    def __init__(self, sets: Benchmarks, dataset: Dataset | None) -> None:
        self.words: set[str] = set()
        self._prepared = {}
        for name, kind in BENCHMARKS.items():
            data = sets.get(kind.borrows_from or name, {})
            self.words.update(kind.needed_words(data))
            self._prepared[kind] = kind.prepare(data, dataset)

    def run(self, subject: Subject) -> Results:
        results = Results()
        for kind, prepared in self._prepared.items():
            if result := kind.run(prepared, subject):
                results.add(kind, result)
        return results


def evaluate(
    model_folder: Path,
    dataset: Path | None,
    benchmarks: Path | Sequence[Path] | None,
    dialect: Dialect = UNSTATED,
    *,
    strict: bool = False,
    supervised: bool = False,
    label_free: bool = False,
    answers: bool = False,
) -> Json:
    """Return the JSON of docs/evaluation.md. What does not apply is left out, with a notice."""
    extras = ExtraTests(strict=strict, supervised=supervised, label_free=label_free)
    if dataset is None and not benchmarks:
        raise MugdistError("nothing to evaluate on; give --dataset, --benchmarks or both")
    paths = [benchmarks] if isinstance(benchmarks, Path) else benchmarks or []
    if is_vector_file(model_folder):
        if any(extras) or answers:
            raise MugdistError(f"{model_folder}: a file of vectors cannot answer; give a model")
        return _evaluate_vectors(model_folder, dataset, read_several(paths, dialect))
    model, manifest = load_model(model_folder)
    sets, data = read_several(paths, dialect, answers), Dataset(dataset) if dataset else None

    def rank_tails(task: Task) -> NDArray[np.float64]:
        assert data, "tasks come from a dataset"
        return rank_in_model(model, data.vocabulary, task)

    subject = Subject(
        model=model,
        dataset=data,
        compositions=model.compositions,
        rank_tails=rank_tails,
        manifest=manifest,
        answerer=_answerer(model, manifest, model_folder) if answers else None,
        extras=extras,
    )
    if not (figures := Suite(sets, data).run(subject).json):
        raise MugdistError(f"{model_folder}: none of the given data can evaluate this model")
    about = {
        "architecture": manifest.settings.architecture,
        "method": manifest.settings.method,
        "dim": manifest.settings.dim,
        "words": len(model.words),
        "composition": manifest.selection.composition if manifest.selection else None,
    }
    return {"model": about} | figures


def _answerer(model: Model, manifest: ModelManifest, path: Path) -> Answerer:
    if not model.compositions:
        raise MugdistError(f"{path}: has not learnt {model.hypernym[1]}, so it has no answers")
    composition = manifest.selection.composition if manifest.selection else "add"
    return find_calibrated(model, manifest, path) or Answerer(model, composition)


def _evaluate_vectors(path: Path, dataset: Path | None, sets: Benchmarks) -> Json:
    """Score another tool's vectors as a model that has no relations."""
    data = Dataset(dataset) if dataset else None
    suite = Suite(sets, data)
    found = read_vectors(path, suite.words.__contains__)
    model = Model.of_vectors(found.words, found.vectors)
    subject = Subject(model=model, dataset=data, compositions=(), rank_tails=_no_ranks)
    if not (figures := suite.run(subject).json):
        raise MugdistError(
            f"{path}: none of the given data can evaluate vectors without relations; a file of "
            "labelled words is scored by cosine under --columns word1,word2,label"
        )
    about = dict.fromkeys(("architecture", "method", "composition"))
    about |= {"dim": model.layout.dim, "words": found.words_in_file, "file": path.name}
    return {"model": about} | figures


def _no_ranks(task: Task) -> NDArray[np.float64]:
    raise AssertionError("graph completion needs a model with relations")
