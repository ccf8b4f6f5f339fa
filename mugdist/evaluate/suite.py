"""Running every benchmark on a model, for `evaluate` and for a sweep's trials."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.data.dataset import Dataset
from mugdist.disk.storage import Json
from mugdist.entailment.answers import Answerer, find_calibrated
from mugdist.errors import MugdistError
from mugdist.evaluate.benchmark import SETS, Benchmarks
from mugdist.evaluate.catalogue import BENCHMARKS, read_several
from mugdist.evaluate.completion import Completion, held_out_sets
from mugdist.evaluate.file_names import without_part
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.reliability import Reliability
from mugdist.files.vectors import is_vector_file, read_vectors
from mugdist.model.manifest import ModelManifest
from mugdist.model.model import Model
from mugdist.model.saved import load_model


class Suite:
    """The benchmarks that were given, ready to score any number of models."""

    def __init__(self, read: Benchmarks, dataset: Dataset | None, sample: int | None = 0) -> None:
        """`sample` bounds the triples that are ranked, as `validation_sample` does."""
        self._sets = {name: each.sets(read, dataset) for name, each in BENCHMARKS.items()}
        self._sets[Completion.name] = held_out_sets(dataset, sample) if dataset else {}
        self._sets[Reliability.name] = self._sets[Completion.name]
        self._words = {name: BENCHMARKS[name].needed_words(sets) for name, sets in read.items()}
        self.words = set[str]().union(*self._words.values())

    def run(self, model: ModelView) -> Json:
        """Return the figures. A trial that is still training sees validation items only."""
        results: Json = {}
        objectives = model.interim_objectives
        for name, sets in self._sets.items():
            benchmark = BENCHMARKS[name]
            is_wanted = objectives is None or benchmark.is_quick or objectives.needs(name)
            if not (sets and is_wanted and benchmark.applies_to(model)):
                continue
            view = replace(model, benchmark=name, words=self._words.get(name, ()))
            # A set without validation items takes those of its twin: x_test those of x_dev.
            twins = {without_part(key): s.validation for key, s in sets.items() if s.validation}
            for key, each in sets.items():
                if not benchmark.keys and key in results.get(SETS, ()):
                    raise MugdistError(
                        f"{name} and another benchmark both have a set called {key}; rename a "
                        "file, or narrow the names that they read"
                    )
                if items := each.validation if objectives else each.items:
                    validation = each.validation or twins.get(without_part(key), ())
                    _merge(results, benchmark.figures(view, key, items, validation))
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
    sample: int | None = None,
) -> Json:
    """Return the JSON of docs/evaluation.md. What does not apply is left out, with a notice."""
    if dataset is None and not benchmarks:
        raise MugdistError("nothing to evaluate on; give --dataset, --benchmarks or both")
    if sample is not None and (type(sample) is not int or sample < 1):
        raise MugdistError(
            f"--sample must be a whole number of triples, 1 or more, found {sample!r}"
        )
    if sample and dataset is None:
        raise MugdistError("--sample draws from held-out triples, so it needs --dataset")
    flags = {"strict": strict, "supervised": supervised, "label_free": label_free}
    extras = [name for name, is_given in flags.items() if is_given]
    paths = [benchmarks] if isinstance(benchmarks, Path) else benchmarks or []
    data = Dataset(dataset) if dataset else None
    if is_vector_file(model_folder):
        if extras or answers:
            raise MugdistError(f"{model_folder}: a file of vectors cannot answer; give a model")
        return _evaluate_vectors(model_folder, data, read_several(paths, dialect))
    model, manifest = load_model(model_folder)
    suite = Suite(read_several(paths, dialect, answers), data, sample or 0)
    answerer = _answerer(model, manifest, model_folder) if answers else None
    view = ModelView(model, data, model.compositions, manifest, answerer, extras)
    if not (figures := suite.run(view)):
        hint = f"; {dataset} has no valid or test triples that it could rank" if data else ""
        raise MugdistError(f"{model_folder}: none of the given data can evaluate this model{hint}")
    about = {
        "architecture": manifest.settings.architecture,
        "method": manifest.settings.method,
        "dim": manifest.settings.dim,
        "words": len(model.words),
        "composition": manifest.selection.composition if manifest.selection else None,
    }
    return {"model": about} | figures


def _merge(results: Json, more: Json) -> None:
    for key, value in more.items():
        if isinstance(results.get(key), dict):
            _merge(results[key], value)
        else:
            results[key] = value


def _answerer(model: Model, manifest: ModelManifest, path: Path) -> Answerer:
    if not model.compositions:
        raise MugdistError(f"{path}: has not learnt {model.hypernym[1]}, so it has no answers")
    composition = manifest.selection.composition if manifest.selection else "add"
    return find_calibrated(model, manifest, path) or Answerer(model, composition)


def _evaluate_vectors(path: Path, dataset: Dataset | None, read: Benchmarks) -> Json:
    """Score another tool's vectors as a model that has no relations."""
    suite = Suite(read, dataset)
    found = read_vectors(path, suite.words.__contains__)
    model = Model.of_vectors(found.words, found.vectors)
    if not (figures := suite.run(ModelView(model, dataset))):
        raise MugdistError(
            f"{path}: none of the given data can evaluate vectors without relations; a file of "
            "labelled words is scored by cosine under --columns word1,word2,label"
        )
    about = dict.fromkeys(("architecture", "method", "composition"))
    about |= {"dim": model.layout.dim, "words": found.words_in_file, "file": path.name}
    return {"model": about} | figures
