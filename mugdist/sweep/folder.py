"""The sweep format. The folder, not Tune's state, is the truth, so it can be resumed or moved."""

from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import Field

from mugdist.config.settings import Composition
from mugdist.config.space import Point
from mugdist.config.sweep import Search, SweepDefinition
from mugdist.storage import Manifest, Record

State = Literal["running", "paused", "finished", "stopped", "diverged", "failed"]
Accuracies = dict[Composition, dict[int, float]]  # by split

SETTLED: tuple[State, ...] = ("finished", "stopped", "diverged")  # a resume repeats the others


class SweepManifest(Manifest):
    KIND = "sweep"
    FORMAT_VERSION = 1

    definition: SweepDefinition
    dataset_fingerprint: str
    plane_fingerprint: str


class Evaluation(Record):
    milestone: int  # of `evaluations` equal shares of the knowledge steps
    step: int
    validation: Accuracies

    def accuracy(self, composition: Composition) -> float:
        return fmean(self.validation[composition].values())

    @property
    def best_accuracy(self) -> float:
        return max(map(self.accuracy, self.validation))


class TrialRecord(Manifest):
    KIND = "trial"
    FORMAT_VERSION = 1

    search: str
    number: int
    point: Point
    state: State = "running"
    updated: datetime = Field(default_factory=lambda: datetime.now(UTC))
    step: int = 0
    total_steps: int | None = None
    ranks: int | None = None
    training_seconds: float = 0.0
    loss: float | None = None  # per example, over the latest steps
    evaluations: list[Evaluation] = []
    # Measured once, at the end. None plays a part in any choice.
    test: Accuracies = {}
    validation_coverage: float | None = None
    validation_mrr: float | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        return trial_name(self.search, self.number)

    def changed(self, **changes: Any) -> Self:
        return self.model_copy(update={"updated": datetime.now(UTC), **changes})


def trial_name(search: str, number: int) -> str:
    return f"{search}-{number:03d}"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = SweepManifest.read(path)
        self.definition = self.manifest.definition
        self.searches: dict[str, Search] = {s.name: s for s in self.definition.searches()}

    def trial_folder(self, name: str) -> Path:
        return self.path / "trials" / name

    def checkpoints_folder(self, name: str) -> Path:
        return self.trial_folder(name) / "checkpoints"

    def read_trials(self) -> list[TrialRecord]:
        folders = sorted(path.parent for path in self.path.glob("trials/*/trial.json"))
        return [TrialRecord.read(folder) for folder in folders]

    def write_trial(self, record: TrialRecord) -> None:
        folder = self.trial_folder(record.name)
        folder.mkdir(parents=True, exist_ok=True)
        record.write(folder)
