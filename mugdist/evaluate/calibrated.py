"""The benchmarks that fit a calibration before they score it. None of this is in the paper.

Each calls the fit of `calibrate`, and answers as `entails` does. A stored calibration is not used.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from mugdist.config.settings import Composition
from mugdist.data.dataset import Dataset
from mugdist.disk.storage import Json
from mugdist.entailment.answers import CalibratedAnswerer
from mugdist.entailment.calibration import Calibration, ModifierClasses
from mugdist.entailment.facts import Facts
from mugdist.entailment.items import ADJECTIVE_CLASSES, ITEMS, Item, items_in, labels_in
from mugdist.errors import MugdistError
from mugdist.evaluate import measures
from mugdist.evaluate.benchmark import (
    Benchmark,
    Benchmarks,
    Derived,
    Figures,
    ItemSet,
    Sets,
    digest_of,
)
from mugdist.evaluate.controls import control_predictors
from mugdist.evaluate.file_names import stem_of, validation_third
from mugdist.evaluate.measures import Flags, Floats
from mugdist.evaluate.model_view import BY_GRAPH, ModelView
from mugdist.evaluate.objectives import Objective
from mugdist.evaluate.plane import PARTS_OF_A_PREDICTOR, PLANE, plane_in, score_splits
from mugdist.evaluate.predictors import ANSWERS, answer_scores
from mugdist.evaluate.splits import LabelledSplits, Part, Predictor, Splits, by_split, is_paired
from mugdist.evaluate.strict import StrictTest
from mugdist.files.archives import files_in
from mugdist.files.schema import Row, bare_name

if TYPE_CHECKING:
    from mugdist.model.model import Model

_OOD_FILE = re.compile(r"(?:oo[vd])?(train|test)(\d+)")  # matches a bare name
_OOD_FOLDERS = ("plane-ood", "plane_ood")
_log = logging.getLogger(__name__)

_Scored = tuple[Floats, Flags]  # one split's scores, with NaN for an unknown word, and its labels


class BeyondThePaper(Derived):
    """What `--strict`, `--supervised` and `--label-free` add to PLANE."""

    name = "beyond"
    title = "Beyond the paper"
    objective = "accuracy"
    keys = {
        "strict": "Strict test, balanced %",
        "label_free": "Label-free, % (balanced on the strict test)",
        "supervised": "Supervised, % (balanced on the strict test)",
    }
    shown = ("accuracy", "balanced_accuracy", "interval", "auc")
    hidden = PARTS_OF_A_PREDICTOR
    in_percent = is_side_by_side = True

    def sets(self, read: Benchmarks, dataset: Dataset | None) -> Sets:
        return {self.name: ItemSet([plane_in(read.get(PLANE.name, {}))])}

    def applies_to(self, model: ModelView) -> bool:
        return bool(model.extras)

    def score(
        self, model: ModelView, items: Sequence[dict[Part, Splits]], validation: object
    ) -> Figures:
        from mugdist.entailment.calibrate import fit_calibration, read_facts  # imports scikit-learn

        [plane], saved, dataset = items, model.model, model.dataset
        if not (model.manifest and dataset and "test" in plane and model.compositions):
            raise MugdistError(
                "--strict, --supervised and --label-free need --dataset, test items in "
                "--benchmarks, and a model that can judge entailment"
            )
        if "supervised" in model.extras and not is_paired(plane):
            raise MugdistError("--supervised needs validation and test splits of the same numbers")
        facts, test = read_facts(saved, model.manifest, dataset), LabelledSplits(plane["test"])
        strict = StrictTest.of(test.splits, model, facts) if "strict" in model.extras else None

        def composed(name: Composition) -> Predictor:
            return lambda splits: score_splits(saved, splits, [name])[name]

        def figures_of(fits: Mapping[int, Calibration]) -> Json:
            predictors = _predictors(saved, fits, facts)
            own = {name: test.figures(f(test.splits)).as_json() for name, f in predictors.items()}
            return {"plane": own} | ({"strict": strict.figures(predictors)} if strict else {})

        values: Json = {}
        if strict:
            own = {str(name): composed(name) for name in model.compositions}
            values["strict"] = strict.figures(own | control_predictors(plane, dataset.vocabulary))
            if not values["strict"]:
                _log.info("the strict test is left out: it needs items of type 2 with their class")
        if "label_free" in model.extras:
            fit = fit_calibration(saved, dataset, facts, {}, {})
            values["label_free"] = figures_of(dict.fromkeys(plane["test"], fit))
        if "supervised" in model.extras:  # each test split under the fit to its validation split
            labelled = {n: {f"validation split {n}": s} for n, s in plane["validation"].items()}
            fits = {n: fit_calibration(saved, dataset, facts, s, {}) for n, s in labelled.items()}
            values["supervised"] = figures_of(fits)
        return Figures(values)

    def label(self, name: str, figures: Json) -> str:
        return name.replace("_", " ")


@dataclass(frozen=True)
class OodSplits:
    """PLANE's out-of-distribution splits, by number. A test half shares no word with its twin."""

    train: Splits
    test: Splits

    def __iter__(self) -> Iterator[Item]:
        return (item for half in (self.train, self.test) for each in half.values() for item in each)

    def __len__(self) -> int:
        """Return the number of items that the set's own figures are on."""
        unseen = [_hold_out(each)[1] for each in self.train.values()]
        return sum(map(len, self.test.values() or unseen))


class PlaneOutOfDistribution(Benchmark):
    """The set's own figure takes the nouns to be right, as PLANE's labels do."""

    name = "plane_ood"
    title = "PLANE out of distribution, supervised"
    files = "plane-ood/train-1.tsv"
    objective = "accuracy"
    schema = ITEMS
    shown = ("items", "coverage", "accuracy", "majority")

    def read(self, path: Path, rows: Iterator[Row]) -> list[Item]:
        return items_in(path, rows)

    def words(self, item: Item) -> Iterable[str]:
        return [item.adjective]

    def score(self, model: ModelView, items: OodSplits, validation: OodSplits) -> Figures:
        held_out = map(_hold_out, items.train.values())
        own = _mean([_by_classes(model.model, fitting, unseen) for fitting, unseen in held_out])
        values: Json = {"file": _OOD_FOLDERS[0], "score": "adjective", "validation": own}
        controls = {}
        if items.test:
            scored = {n: _by_classes(model.model, items.train[n], s) for n, s in items.test.items()}
            by_type = [(_by_type(items.train[n], s), scored[n][1]) for n, s in items.test.items()]
            own, controls = _mean([*scored.values()]), {"inference_type": _mean(by_type)}
            by_graph: dict[str, list[_Scored]] = defaultdict(list)
            for number, (scores, entails) in scored.items():
                parts = model.parts_by_graph([item.nouns for item in items.test[number]])
                for name in (name for name in parts if parts[name].any()):
                    by_graph[name].append((scores[parts[name]], entails[parts[name]]))
            values |= {
                "test": own,
                "by_graph": {name: _mean(each) for name, each in by_graph.items()},
                "predictors": _with_nouns(model, items),
                "note": model.explain_coverage(own["coverage"], (i.adjective for i in items)),
            }
        headline = {key: own[key] for key in ("accuracy", "majority")}
        return Figures(headline | values, own["coverage"], controls)

    def claims(self, path: Path) -> bool:
        return False  # a lone file is just a list of items

    def read_folder(self, folder: Path, files: list[Path]) -> Sets:
        paths: dict[tuple[int, str], Path] = {}
        for path in files + [path for name in _OOD_FOLDERS for path in files_in(folder / name)]:
            if match := _OOD_FILE.fullmatch(bare_name(stem_of(path))):
                key = int(match[2]), match[1]
                if (first := paths.setdefault(key, path)) != path:
                    raise MugdistError(f"{path}: split {key[0]} is also {first.name}; keep one")
        paths = {key: paths[key] for key in sorted(paths) if (key[0], "train") in paths}
        read = {key: self.read_file(path) for key, path in paths.items()}
        train, test = ({n: s for (n, h), s in read.items() if h == x} for x in ("train", "test"))
        digests = {f"{_OOD_FOLDERS[0]}/{h}-{n}": digest_of(s) for (n, h), s in read.items()}
        found = ItemSet(OodSplits(train, test), OodSplits(train, {}), [*paths.values()], digests)
        return {_OOD_FOLDERS[0]: found} if paths else {}

    def label(self, name: str, figures: Json) -> str:
        return (BY_GRAPH | ANSWERS).get(name, name.replace("_", " "))

    def objectives(self, within: str = "") -> list[Objective]:
        return [] if within else super().objectives()


def _predictors(
    model: "Model", fits: Mapping[int, Calibration], facts: Facts
) -> dict[str, Predictor]:
    """Return the ways to answer each split under its own fit."""
    answerers = {number: CalibratedAnswerer(model, fit, facts) for number, fit in fits.items()}
    return {
        "adjective": by_split(lambda n, items: _by_adjective(model, fits[n], items)),
        "full": by_split(lambda n, items: _answer(answerers[n], items, use_graph=True)),
        "vectors": by_split(lambda n, items: _answer(answerers[n], items, use_graph=False)),
    }


def _answer(answerer: CalibratedAnswerer, items: Sequence[Item], use_graph: bool) -> Floats:
    texts = [(" ".join(item.premise), " ".join(item.conclusion)) for item in items]
    return answer_scores(answerer, texts, use_graph)


def _by_adjective(model: "Model", fit: ModifierClasses, items: Sequence[Item]) -> Floats:
    """Judge only the adjective, and take each hypernym to be right."""
    words = {item.adjective for item in items}
    allowed = {w: fit.odds(model, w) for w in words if w in model.ids or w in fit.labels}

    def score(item: Item) -> float:
        if not (found := allowed.get(item.adjective)):
            return np.nan
        odds = found.carrying if len(item.conclusion) > 1 else found.dropping
        return np.inf if odds is None else odds  # without evidence, it is taken to be like "red"

    return np.array([*map(score, items)])


def _by_classes(model: "Model", training: Sequence[Item], items: Sequence[Item]) -> _Scored:
    """Fit only the modifiers' classes, for which a trial fetches just the adjectives' rows."""
    from mugdist.entailment.calibrate import fit_classes  # it imports scikit-learn

    uses, entails = labels_in(training), np.array([item.entails for item in items], bool)
    if not (classes := fit_classes(model, {use.word: use.name for use in uses}, uses)):
        return np.full(len(items), np.nan), entails
    return _by_adjective(model, ModifierClasses(classes=classes), items), entails


def _with_nouns(model: ModelView, splits: OodSplits) -> Json:
    """Score what `entails` answers after `calibrate` with each split's training items."""
    from mugdist.entailment.calibrate import fit_calibration, read_facts

    saved, dataset = model.model, model.dataset
    if not (model.answerer and model.manifest and dataset):
        return {}
    facts, scored = read_facts(saved, model.manifest, dataset), defaultdict(list)
    for number, items in splits.test.items():
        fit = fit_calibration(saved, dataset, facts, {f"train-{number}": splits.train[number]}, {})
        answerer, entails = CalibratedAnswerer(saved, fit, facts), [i.entails for i in items]
        for name, use_graph in zip(ANSWERS, (True, False), strict=True):
            scored[name].append((_answer(answerer, items, use_graph), np.array(entails)))
    return {name: _mean(each) for name, each in scored.items()}


def _hold_out(items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Split off the items of a third of each class's adjectives."""
    classes = ({i.adjective for i in items if i.adjective_class == c} for c in ADJECTIVE_CLASSES)
    unseen = {word for words in classes for word in validation_third(words, str)}
    fitting = [item for item in items if item.adjective not in unseen]
    return fitting, [item for item in items if item.adjective in unseen]


def _by_type(training: Sequence[Item], items: Sequence[Item]) -> Floats:
    """Give each inference type the answer that it has most often in training."""
    types, labels = [i.inference_type for i in training], [i.entails - 0.5 for i in training]
    return np.bincount(types, labels, 4)[[item.inference_type for item in items]].astype(float)


def _mean(splits: Sequence[_Scored]) -> Json:
    """Return the mean figures of the splits, on the items whose words are known."""
    known = [(scores[~np.isnan(scores)], entails[~np.isnan(scores)]) for scores, entails in splits]
    accuracies = [measures.share((scores >= 0) == entails) for scores, entails in known]
    majorities = [measures.majority(entails.astype(float)) for _, entails in known]
    items = sum(len(scores) for scores, _ in splits)
    figures: Json = {"items": items, "coverage": sum(len(s) for s, _ in known) / max(items, 1)}
    for key, each in (("accuracy", accuracies), ("majority", majorities)):
        defined = [value for value in each if value is not None]
        figures[key] = fmean(defined) if defined else None
    return figures
