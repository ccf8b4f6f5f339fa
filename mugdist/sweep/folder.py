"""The files of a sweep. They hold all its state, so it can be resumed or moved without Tune's."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import safetensors.numpy
from pydantic import Field

from mugdist.config.settings import Composition, Settings
from mugdist.config.space import Point
from mugdist.data.dataset import DatasetManifest
from mugdist.disk.storage import Json, Manifest, Record, replace_file
from mugdist.entailment.items import Item
from mugdist.errors import MugdistError
from mugdist.evaluate.catalogue import require_plugins, upgrade_figures
from mugdist.evaluate.completion import MRR, Completion
from mugdist.evaluate.objectives import Objective, Objectives
from mugdist.evaluate.pairs import MEN
from mugdist.evaluate.plane import plane_figures
from mugdist.evaluate.splits import Part, Scores, Splits
from mugdist.sweep.definition import Search, SweepDefinition
from mugdist.train.checkpoint_manifest import checkpoint_folder, read_if_whole

State = Literal["running", "paused", "finished", "stopped_early", "diverged", "failed"]

# The states in which a trial is over. A resumed sweep runs trials in any other state again.
SETTLED: tuple[State, ...] = ("finished", "stopped_early", "diverged")

PLANE_FILE = "plane.json"  # with each trial's scores, it lets a report do without the benchmarks

_SCORES_FILE = "plane-test.safetensors"
_POINTS_OF_A_CURVE = 40
_USUAL_HEADLINES = (MRR, MEN)


def describe_samples(samples: Iterable[str]) -> str:
    """Return a sentence about `Evaluation.samples`, or nothing if there are none."""
    listed = ", ".join(dict.fromkeys(samples))
    return listed and f"Graph completion ranks a fixed sample: {listed}. `evaluate` ranks all."


def _upgrade_sweep(content: Json) -> Json:
    """Turn version 1 into version 2."""
    definition = content["definition"]
    if definition.pop("early_stopping", False):
        definition["scheduler"] = "median"
    return {"rating_fingerprints": {}, "plugins": {}, "dataset": None} | content


def _upgrade_trial(content: Json) -> Json:
    """Turn version 1 into version 2. `SweepFolder.read_trial` fills in an empty fingerprint."""
    for evaluation in content["evaluations"]:
        evaluation["scores"] = upgrade_figures(evaluation["scores"])
    return content | {"dataset_fingerprint": content.get("dataset_fingerprint") or ""}


class SweepManifest(Manifest):
    KIND = "sweep"
    FORMAT_VERSION = 2
    UPGRADES = {1: _upgrade_sweep}

    definition: SweepDefinition
    dataset_fingerprint: str
    plane_fingerprint: str
    rating_fingerprints: dict[str, str]  # of the other benchmarks, by file name
    dataset: DatasetManifest | None  # version 1 may lack it, until the sweep is resumed
    dataset_folder: str | None = None  # from the sweep's own, as of the latest command
    plugins: dict[str, str]  # the module of each benchmark that is not built in


class Evaluation(Record):
    # Milestones count equal shares of the knowledge steps, or of all steps if there are none.
    milestone: int
    step: int
    # This is laid out like the JSON of `evaluate`. Only validation figures steer any choice. The
    # others are measured once, at the last milestone.
    scores: Json

    @property
    def accuracies(self) -> dict[Composition, float]:
        """Return PLANE's validation accuracy under each composition that knows any item."""
        figures = plane_figures(self.scores, "validation")
        return {name: each.accuracy for name, each in figures.items() if each.coverage != 0}

    @property
    def samples(self) -> list[str]:
        """Describe each held-out set of which only a sample of the triples was ranked."""
        completion = self.scores.get(Completion.name) or {}
        return [
            f"{figures['triples']:,} of the {whole:,} {part} triples" + f" of {graph}" * bool(graph)
            for graph, parts in (completion.get("graphs") or {"": completion}).items()
            for part in ("validation", "test")
            if (figures := parts.get(part)) and (whole := figures.get("sampled_from"))
        ]

    def headlines(self, objectives: Objectives) -> dict[Objective, float]:
        """Return the validation figures to show beside PLANE's.

        They are the objectives, and also MRR and MEN unless their benchmark has one of those.
        """
        usual = [each for each in _USUAL_HEADLINES if not objectives.needs(each.benchmark)]
        own = [part for part in objectives.parts if not part.is_per_split]
        return self.measured([*own, *usual])

    def measured(self, objectives: Sequence[Objective]) -> dict[Objective, float]:
        """Return the values of those objectives that were measured."""
        values = {each: each.read(self.scores, "add", None) for each in objectives}
        return {each: value for each, value in values.items() if value is not None}


class CurvePoint(NamedTuple):
    """A point of a trial's learning curve."""

    step: int  # the last step that it covers
    loss: float  # summed
    examples: int


class TrialId(NamedTuple):
    """The identity of a trial within a sweep."""

    search: str
    number: int
    repeat: int = 0  # above 0, it is a rerun with this much added to the seed

    @property
    def name(self) -> str:
        return trial_name(self.search, self.number) + (
            f"-rerun{self.repeat}" if self.repeat else ""
        )


class TrialRecord(Manifest):
    KIND = "trial"
    FORMAT_VERSION = 2
    UPGRADES = {1: _upgrade_trial}
    REMEDY = "delete this trial's folder and resume the sweep, which runs it again"

    search: str
    number: int
    repeat: int = 0
    point: Point
    dataset_fingerprint: str
    state: State = "running"
    updated: datetime = Field(default_factory=lambda: datetime.now(UTC))
    step: int = 0
    total_steps: int | None = None
    ranks: int | None = None
    training_seconds: float = 0.0
    loss: float | None = None  # per example, over the latest steps
    evaluations: list[Evaluation] = []
    error: str | None = None
    curve: list[CurvePoint] = []
    platform: dict[str, str] = {}  # the device, back end and libraries of its latest steps
    fallback: str | None = None  # why some steps fell back to slower code, if they did

    @property
    def place(self) -> TrialId:
        return TrialId(self.search, self.number, self.repeat)

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def progress(self) -> float:
        return self.step / self.total_steps if self.total_steps else 0.0

    @property
    def examples_per_second(self) -> float | None:
        """Return the mean rate of its training so far."""
        examples = sum(point.examples for point in self.curve)
        return examples / self.training_seconds if examples and self.training_seconds else None

    @property
    def cause(self) -> str | None:
        """Return the last line of its error, which names the cause."""
        return self.error and self.error.strip().rpartition("\n")[2]

    @property
    def is_at_milestone(self) -> bool:
        return bool(self.evaluations) and self.evaluations[-1].step == self.step

    def changed(self, **changes: Any) -> Self:
        return self.model_copy(update={"updated": datetime.now(UTC), **changes})

    def with_round(self, latest: CurvePoint, steps: int, seconds: float) -> Self:
        """Return the record after a round of `steps` steps, which ended at the point `latest`.

        The curve loses any points after the round's start, which come from a lost attempt.
        """

        def share(point: CurvePoint) -> int:
            return (point.step - 1) * _POINTS_OF_A_CURVE // (self.total_steps or 1)

        curve, new = [point for point in self.curve if point.step <= latest.step - steps], latest
        if curve and share(curve[-1]) == share(latest):
            last = curve.pop()
            new = CurvePoint(latest.step, last.loss + latest.loss, last.examples + latest.examples)
        return self.changed(
            step=latest.step,
            training_seconds=self.training_seconds + seconds,
            loss=latest.loss / latest.examples,
            curve=[*curve, new],
        )


def trial_name(search: str, number: int) -> str:
    return f"{search}-{number:03d}"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = SweepManifest.read(path)
        self.definition = self.manifest.definition
        chosen_on = {name.partition(".")[0] for name in self.definition.objective_names}
        require_plugins({k: v for k, v in self.manifest.plugins.items() if k in chosen_on}, path)
        self.searches: dict[str, Search] = {s.name: s for s in self.definition.searches()}

    def objectives_of(self, trial: TrialRecord) -> Objectives:
        return self.definition.objectives_of(self.searches[trial.search])

    def settings_of(self, trial: TrialRecord) -> Settings:
        search = self.searches[trial.search]
        return self.definition.trial_settings(search, trial.point, trial.repeat)

    def trial_folder(self, name: str) -> Path:
        return self.path / "trials" / name

    def checkpoints_folder(self, name: str) -> Path:
        return self.trial_folder(name) / "checkpoints"

    def read_trials(self) -> list[TrialRecord]:
        folders = sorted(path.parent for path in self.path.glob("trials/*/trial.json"))
        return [self.read_trial(folder.name) for folder in folders]

    def read_trial(self, name: str) -> TrialRecord:
        trial, own = TrialRecord.read(self.trial_folder(name)), self.manifest.dataset_fingerprint
        self._require_own(trial, trial.dataset_fingerprint or own)
        return trial.model_copy(update={"dataset_fingerprint": own})

    def final_checkpoint(self, trial: TrialRecord) -> Path | None:
        """Return the folder of the weights that were scored last, or None if they are gone."""
        folder = checkpoint_folder(self.checkpoints_folder(trial.name), trial.step)
        if (manifest := read_if_whole(folder)) is None:
            return None
        self._require_own(trial, manifest.dataset_fingerprint)
        return folder

    def write_trial(self, record: TrialRecord) -> None:
        folder = self.trial_folder(record.name)
        folder.mkdir(parents=True, exist_ok=True)
        record.write(folder)

    def _require_own(self, trial: TrialRecord, dataset_fingerprint: str) -> None:
        if dataset_fingerprint != self.manifest.dataset_fingerprint:
            raise MugdistError(
                f"{self.trial_folder(trial.name)}: was trained on another dataset than its sweep; "
                f"{TrialRecord.REMEDY}"
            )


def read_kept_plane(folder: SweepFolder) -> dict[Part, Splits] | None:
    """Return the sweep's copy of PLANE, or None if its manifest lists none."""
    if PLANE_FILE not in folder.manifest.files:
        return None
    return {
        part: {
            int(number): [Item(tuple(first), tuple(second), *rest) for first, second, *rest in rows]
            for number, rows in splits.items()
        }
        for part, splits in json.loads(folder.manifest.read_bytes(folder.path, PLANE_FILE)).items()
    }


def write_test_scores(trial_folder: Path, scores: dict[Composition, Scores]) -> dict[str, str]:
    """Write the score of each test item, and return the file's checksum by its name."""
    with np.errstate(over="ignore"):  # a score that overflows to infinity gives the same answer
        arrays = {
            f"{composition}.{number}": values.astype(np.float32)
            for composition, splits in scores.items()
            for number, values in splits.items()
        }
    return replace_file(trial_folder / _SCORES_FILE, safetensors.numpy.save(arrays))


def read_test_scores(
    folder: SweepFolder, trial: TrialRecord, composition: Composition
) -> Scores | None:
    if _SCORES_FILE not in trial.files:
        return None
    arrays = safetensors.numpy.load(trial.read_bytes(folder.trial_folder(trial.name), _SCORES_FILE))
    return {
        int(key.removeprefix(f"{composition}.")): values.astype(np.float64)
        for key, values in arrays.items()
        if key.startswith(f"{composition}.")
    }
