"""PLANE: does an adjective-noun phrase entail a noun or another phrase? And its controls."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.config.settings import SYNTAX, Composition
from mugdist.data.dataset import Dataset
from mugdist.disk.storage import Json
from mugdist.entailment.items import ITEMS, Item, as_known, items_in
from mugdist.errors import MugdistError, quoted
from mugdist.evaluate.benchmark import Benchmark, Benchmarks, Derived, Figures, ItemSet, Sets
from mugdist.evaluate.controls import describe_control, evaluate_controls
from mugdist.evaluate.file_names import is_validation, stem_of
from mugdist.evaluate.measures import Floats
from mugdist.evaluate.model_view import BY_GRAPH, ModelView
from mugdist.evaluate.objectives import Objective, figure_at
from mugdist.evaluate.splits import (
    PARTS,
    LabelledSplits,
    OwnItems,
    Part,
    PlaneFigures,
    Scores,
    Splits,
    describe_unpaired,
    read_plane,
)
from mugdist.files.schema import Row

if TYPE_CHECKING:
    from mugdist.model.model import Model

PARTS_OF_A_PREDICTOR = ("splits", "by_class", "by_type", "by_class_and_type")

_log = logging.getLogger(__name__)


class Plane(Benchmark):
    """Its two sets are called `validation` and `test`, and each holds all its splits."""

    name = "plane"
    title = "PLANE"
    files = "plane/validation/, plane/test/"
    objective = "accuracy"
    schema = ITEMS
    is_quick = True
    keys = {"plane": "{} accuracy, %"}
    shown = ("accuracy", "interval", "auc", "yes_share", "one_sided", "coverage")
    hidden = ("by_class_and_type",)
    in_percent = is_side_by_side = True
    least_coverage = 0.1  # with less, the accuracy would only be the share of "no" labels

    def read(self, path: Path, rows: Iterator[Row]) -> OwnItems:
        return OwnItems(stem_of(path), items_in(path, rows))

    def words(self, item: Item) -> Iterable[str]:
        return (word for phrase in item[:2] for word in (*phrase, " ".join(phrase)))

    def score(self, model: ModelView, items: LabelledSplits, validation: LabelledSplits) -> Figures:
        part = "validation" if items is validation else "test"
        scores = score_splits(model.model, items.splits, model.compositions)
        if part == "test" and model.keep_test_scores:
            model.keep_test_scores(scores)
        figures = {name: items.figures(scores[name]).as_json() for name in scores}
        values: Json = {"plane": {part: figures}}
        if model.manifest:
            _explain(figures, model, items, scores)
        both = (each.splits for each in (validation, items) if each)
        if names := dict.fromkeys(each.name for each in both if isinstance(each, OwnItems)):
            values["items"] = {"name": " and ".join(names)}
        return Figures(values)

    def claims(self, path: Path) -> bool:
        return False  # a lone file's columns tell

    def read_folder(self, folder: Path, files: list[Path]) -> Sets:
        plane = read_plane(folder)
        if unpaired := describe_unpaired(plane):
            _log.warning("%s: %s", folder, unpaired)
        return {part: _as_set(part, splits) for part, splits in plane.items()}

    def read_files(self, paths: Iterable[Path], dialect: Dialect = UNSTATED) -> Sets:
        [path] = paths
        part: Part = "validation" if is_validation(stem_of(path)) else "test"
        return {part: _as_set(part, self.read_file(path, dialect))}

    def applies_to(self, model: ModelView) -> bool:
        if model.manifest and not model.compositions:
            relation = model.model.hypernym[1]
            _log.info("PLANE is left out: the model has not learnt the relation %s", relation)
        return bool(model.compositions)

    def heading(self, key: str, results: Json) -> str:
        return self.keys[key].format(_name_of_items(results))

    def label(self, name: str, figures: Json) -> str:
        return BY_GRAPH.get(name, name)

    def objectives(self, within: str = "") -> list[Objective]:
        return [] if within else [PLANE_ACCURACY]

    def check_files(self, objective: Objective, sets: Sets) -> None:
        """Require validation splits that pair with any test splits.

        Each test split is scored under the trial that its own validation split chose.
        """
        if "validation" not in sets:
            raise MugdistError(
                "a sweep needs PLANE's splits in plane/validation/; put items of your own in such "
                "a folder, or choose on the graph with objective=mrr"
            )
        if unpaired := describe_unpaired(plane_in(sets)):
            raise MugdistError(unpaired)

    def check_dataset(
        self, objective: Objective, dataset: Dataset, compositions: set[Composition]
    ) -> None:
        vocabulary = dataset.vocabulary
        needed = {vocabulary.hypernym_relation: "PLANE"}
        if compositions != {"add"}:
            needed[SYNTAX, "amod"] = "every composition but add"
        for (graph, name), user in needed.items():
            of_role = vocabulary.graphs_of("syg" if graph == SYNTAX else "kge")
            if name not in (present := [each for _, each in vocabulary.relations_of(of_role)]):
                remedy = "" if graph == SYNTAX else "; name yours with prepare --hypernym"
                raise MugdistError(
                    f"{dataset.folder}: {user} needs the relation {name}, but the {graph} "
                    f"relations are {quoted(', '.join(present), 200)}{remedy}"
                )


class PlaneControls(Derived):
    """The controls beside a saved model. A sweep leaves them to its report."""

    name = "controls"
    title = "Controls"
    objective = "accuracy"
    keys = {"controls": "Controls on {} test, %"}
    shown = ("accuracy", "interval", "auc")
    hidden = PARTS_OF_A_PREDICTOR
    in_percent = True

    def sets(self, read: Benchmarks, dataset: Dataset | None) -> Sets:
        plane = plane_in(read.get(PLANE.name, {}))
        return {self.name: ItemSet(plane)} if "test" in plane else {}

    def applies_to(self, model: ModelView) -> bool:
        return bool(model.manifest and model.compositions)

    def score(self, model: ModelView, items: dict[Part, Splits], validation: object) -> Figures:
        """Hold contests of as many coin guessers as the model had rivals on PLANE."""
        if model.dataset is None:
            _log.info("the frequency control is left out: give --dataset, which has the counts")
        selection, guessers = model.manifest and model.manifest.selection, 1
        if selection and any(key.startswith("plane.") for key in selection.objective.split()):
            guessers = selection.rivals
        vocabulary = model.dataset.vocabulary if model.dataset else None
        controls = evaluate_controls(items, vocabulary, guessers)
        return Figures({"controls": {name: each.as_json() for name, each in controls.items()}})

    def heading(self, key: str, results: Json) -> str:
        return self.keys[key].format(_name_of_items(results))

    def label(self, name: str, figures: Json) -> str:
        return describe_control(name, figures.get("guessers", 0))


def plane_in(sets: Sets) -> dict[Part, Splits]:
    return {part: sets[part].items.splits for part in PARTS if part in sets}


def plane_figures(results: Json, part: Part) -> dict[Composition, PlaneFigures]:
    """Return a trial's figures under each composition."""
    found = figure_at(results, "plane", part) or {}
    return {name: PlaneFigures.model_validate(each) for name, each in found.items()}


def score_splits(
    model: "Model", splits: Splits, compositions: Sequence[Composition]
) -> dict[Composition, Scores]:
    scored = {number: _score_items(model, items, compositions) for number, items in splits.items()}
    return {name: {number: scored[number][name] for number in splits} for name in compositions}


def _score_items(
    model: "Model", items: Sequence[Item], compositions: Sequence[Composition]
) -> dict[Composition, Floats]:
    pairs = [(item.premise, item.conclusion) for item in as_known(model, items)]
    is_covered = np.array([model.knows(first + second) for first, second in pairs], bool)
    known = [pairs[index] for index in np.flatnonzero(is_covered).tolist()]
    premises, conclusions = [first for first, _ in known], [second for _, second in known]
    scores = {composition: np.full(len(items), np.nan) for composition in compositions}
    for composition in compositions:
        found = model.entailment_scores(premises, conclusions, composition).numpy()
        scores[composition][is_covered] = np.where(np.isnan(found), -np.inf, found)
    return scores


def _explain(
    figures: dict[Composition, Json],
    model: ModelView,
    items: LabelledSplits,
    scores: dict[Composition, Scores],
) -> None:
    """Add the parts by graph, and a note on a low coverage."""
    groups = {n: model.parts_by_graph([i.nouns for i in each]) for n, each in items.splits.items()}
    for name, own in figures.items():
        by_graph = items.breakdown(scores[name], groups)
        own["by_graph"] = {part: each.model_dump() for part, each in by_graph.items()}
        words = (word for item in items for word in item.premise + item.conclusion)
        note = model.explain_coverage(own["coverage"], words)
        own["note"] = note and f'{note}. An item with an unknown word is answered "no"'
        if not own["coverage"]:  # the accuracies would be the share of "no" labels
            own |= dict.fromkeys(("accuracy", "standard_error", "interval", "auc"))
            own |= {key: {} for key in own if key.startswith(("by_", "splits"))}


def _as_set(part: Part, splits: Splits) -> ItemSet:
    labelled = LabelledSplits(splits)
    return ItemSet(labelled, labelled if part == "validation" else ())


def _name_of_items(results: Json) -> str:
    return figure_at(results, "items", "name") or "PLANE"


def _validation_accuracy(
    results: Json, composition: Composition, split: str | None
) -> float | None:
    path = ("splits", split) if split else ("accuracy",)
    accuracy: float | None = figure_at(results, "plane", "validation", composition, *path)
    return accuracy


PLANE = Plane()
PLANE_ACCURACY = Objective(
    name="plane",
    benchmark=PLANE.name,
    title="PLANE validation",
    label="PLANE",
    key="plane.validation.{}.accuracy",
    read=_validation_accuracy,
    role="kg",
    is_per_split=True,
)
