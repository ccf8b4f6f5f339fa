"""PLANE: does an adjective-noun phrase entail a noun or another phrase?"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mugdist.config.dialect import Dialect
from mugdist.config.settings import SYNTAX, Composition
from mugdist.data.dataset import Dataset
from mugdist.entailment.items import ITEMS, Item, as_known, read_items
from mugdist.errors import MugdistError, quoted
from mugdist.evaluate.controls import describe_control, evaluate_controls
from mugdist.evaluate.coverage import TOO_LITTLE, explain_coverage
from mugdist.evaluate.figures import SUMMARY_HEADER, PlaneFigures, as_json, describe_share
from mugdist.evaluate.file_names import is_validation, stem_of
from mugdist.evaluate.judge import Judge, Scores
from mugdist.evaluate.kind import BenchmarkKind, Data, FoundSets, Subject, TextTable
from mugdist.evaluate.memorised import TITLES, parts_by_graph
from mugdist.evaluate.objectives import Objective
from mugdist.evaluate.results import Json, Results
from mugdist.evaluate.splits import OwnItems, Part, Splits, describe_unpaired, read_plane
from mugdist.storage import Record

if TYPE_CHECKING:
    from mugdist.model.manifest import Selection
    from mugdist.model.model import Model

_log = logging.getLogger(__name__)


class PlaneResult(Record):
    plane: dict[Part, dict[Composition, PlaneFigures]]
    controls: dict[str, PlaneFigures] = {}  # on the test splits; a sweep leaves them to its report
    items_name: str | None = None  # if the items are the user's own, and not PLANE


class Plane(BenchmarkKind[PlaneResult]):
    name = "plane"
    usual_files = ("plane/validation/", "plane/test/")
    schema = ITEMS

    def read_folder(self, folder: Path, files: list[Path]) -> FoundSets:
        plane = read_plane(folder)
        if unpaired := describe_unpaired(plane):
            _log.warning("%s: %s", folder, unpaired)
        return FoundSets(plane)

    def read_file(self, path: Path, dialect: Dialect) -> Data:
        part = "validation" if is_validation(stem_of(path)) else "test"
        return {part: OwnItems(stem_of(path), read_items(path, dialect))}

    def needed_words(self, data: dict[Part, Splits]) -> set[str]:
        items = (item for splits in data.values() for split in splits.values() for item in split)
        phrases = {phrase for item in items for phrase in (item.premise, item.conclusion)}
        return {word for phrase in phrases for word in (*phrase, " ".join(phrase))}

    def prepare(self, data: dict[Part, Splits], dataset: Dataset | None) -> dict[Part, Judge]:
        return {part: Judge(splits) for part, splits in data.items()}

    def run(self, judges: dict[Part, Judge], subject: Subject) -> PlaneResult | None:
        model, names = subject.model, subject.compositions
        if judges and not names and subject.manifest:
            relation = model.hypernym[1]
            _log.info("PLANE is left out: the model has not learnt the relation %s", relation)
        figures = {}
        for part, judge in judges.items():
            if names and (subject.is_final or part == "validation"):
                scores = score_splits(model, judge.splits, names)
                own = {name: judge.figures(scores[name]) for name in names}
                figures[part] = _explained(own, judge, scores, subject) if subject.manifest else own
                if part == "test" and subject.keep_test_scores:
                    subject.keep_test_scores(scores)
        controls = {}
        if "test" in figures and subject.manifest:
            plane = {part: judge.splits for part, judge in judges.items()}
            controls = _controls(plane, subject.dataset, subject.manifest.selection)
        own_items = (each.splits for each in judges.values() if isinstance(each.splits, OwnItems))
        title = " and ".join(each.name for each in own_items) or None
        return PlaneResult(plane=figures, controls=controls, items_name=title) if figures else None

    def dump(self, result: PlaneResult) -> Json:
        plane = {
            part: {name: as_json(_without_false_accuracy(each)) for name, each in figures.items()}
            for part, figures in result.plane.items()
        }
        named = {"items": {"name": result.items_name}} if result.items_name else {}
        return {"plane": plane, "controls": as_json(result.controls)} | named

    def load(self, stored: Json) -> PlaneResult | None:
        if "plane" not in stored:
            return None
        # An accuracy is null where no item was known, and the table then shows only the coverage.
        plane = {
            part: {name: each | {"accuracy": each["accuracy"] or 0.0} for name, each in own.items()}
            for part, own in stored["plane"].items()
        }
        name = stored.get("items", {}).get("name")
        return PlaneResult.model_validate(stored | {"plane": plane, "items_name": name})

    def tables(self, result: PlaneResult) -> Iterator[TextTable]:
        title = result.items_name or "PLANE"
        for part, by_composition in result.plane.items():
            yield _table(title, part, by_composition)
        if result.controls:
            rows = [[describe_control(n, f), *f.cells()] for n, f in result.controls.items()]
            yield TextTable((f"Controls on {title} test, %", *SUMMARY_HEADER), rows)

    def objectives(self, within: str = "") -> list[Objective]:
        return [] if within else [PLANE_ACCURACY]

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


def plane_figures(results: Results, part: Part) -> dict[Composition, PlaneFigures]:
    result = results.of(PLANE)
    return result.plane.get(part, {}) if result else {}


def _validation_accuracy(
    results: Results, composition: Composition, split: str | None
) -> float | None:
    if not (figures := plane_figures(results, "validation").get(composition)):
        return None
    return figures.splits.get(split) if split else figures.accuracy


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


def score_splits(
    model: "Model", splits: Splits, compositions: Sequence[Composition]
) -> dict[Composition, Scores]:
    scored = {number: _score_items(model, items, compositions) for number, items in splits.items()}
    return {name: {number: scored[number][name] for number in splits} for name in compositions}


def _score_items(
    model: "Model", items: Sequence[Item], compositions: Sequence[Composition]
) -> dict[Composition, NDArray[np.float64]]:
    pairs = [(item.premise, item.conclusion) for item in as_known(model, items)]
    is_covered = np.array([model.knows(first + second) for first, second in pairs], bool)
    known = [pairs[index] for index in np.flatnonzero(is_covered).tolist()]
    premises, conclusions = [first for first, _ in known], [second for _, second in known]
    scores = {composition: np.full(len(items), np.nan) for composition in compositions}
    for composition in compositions:
        found = model.entailment_scores(premises, conclusions, composition).numpy()
        scores[composition][is_covered] = np.where(np.isnan(found), -np.inf, found)
    return scores


def _explained(
    figures: dict[Composition, PlaneFigures],
    judge: Judge,
    scores: dict[Composition, Scores],
    subject: Subject,
) -> dict[Composition, PlaneFigures]:
    """Add the parts by graph and a note on a low coverage."""
    coverage, splits = next(iter(figures.values())).coverage or 0.0, judge.splits.items()
    words = (word for _, items in splits for i in items for word in i.premise + i.conclusion)
    note = explain_coverage(coverage, words, subject.model.ids)
    groups = {}
    if dataset := subject.dataset:
        groups = {n: parts_by_graph(dataset, [item.nouns for item in items]) for n, items in splits}
    return {
        name: each.model_copy(
            update={"by_graph": judge.breakdown(scores[name], groups), "note": note}
        )
        for name, each in figures.items()
    }


def _without_false_accuracy(figures: PlaneFigures) -> PlaneFigures:
    """Blank the accuracies if no item was known, since they would be the share of "no" labels."""
    if figures.coverage or not figures.note:  # a sweep's figures have no note, and must be numbers
        return figures
    blanked: dict[str, object] = dict.fromkeys(("accuracy", "standard_error", "interval", "auc"))
    blanked |= {key: {} for key in PlaneFigures.model_fields if key.startswith(("by_", "splits"))}
    return figures.model_copy(update=blanked)


def _controls(
    plane: dict[Part, Splits], dataset: Dataset | None, selection: "Selection | None"
) -> dict[str, PlaneFigures]:
    """Score the controls, with as many coin guessers as the model had rivals on PLANE."""
    if dataset is None:
        _log.info("the frequency control is left out: give --dataset, which has the counts")
    guessers = 1
    if selection and any(key.startswith("plane.") for key in selection.objective.split()):
        if selection.rivals is None:
            _log.info(
                "the coin control has one guesser: the model does not record its sweep's size"
            )
        guessers = selection.rivals or 1
    return evaluate_controls(plane, dataset.vocabulary if dataset else None, guessers)


def _table(title: str, part: Part, by_composition: dict[Composition, PlaneFigures]) -> TextTable:
    def column(figures: PlaneFigures) -> dict[str, str]:
        return {
            "accuracy": str(figures),
            "  95% interval": figures.describe_interval(),
            **{f"  split {name}": describe_share(x) for name, x in figures.splits.items()},
            **{f"  {name}": str(x) for name, x in figures.by_class.items()},
            **{f"  inference type {name}": str(x) for name, x in figures.by_type.items()},
            **{f"  {TITLES[name]}": str(x) for name, x in figures.by_graph.items()},
            'answered "yes"': describe_share(figures.yes_share),
            "coverage": describe_share(figures.coverage),
            "ROC AUC": describe_share(figures.auc),
        }

    columns = list(map(column, by_composition.values()))
    rows = [[label, *(each[label] for each in columns)] for label in columns[0]]
    notes = [
        f'On {part}, the answers are nearly all "{answer}" under {", ".join(names)}.'
        for answer in ("no", "yes")
        if (names := [name for name, each in by_composition.items() if each.one_sided == answer])
    ]
    first = next(iter(by_composition.values()))
    if first.note:
        notes = [f'On {part}, {first.note}. An item with an unknown word is answered "no".']
    if (first.coverage or 0.0) < TOO_LITTLE:  # the accuracy would only be the share of "no" labels
        rows = [row for row in rows if row[0] == "coverage"]
    return TextTable((f"{title} {part}, %", *by_composition), rows, notes)
