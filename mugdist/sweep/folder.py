"""The sweep format. The folder, not Tune's state, is the truth, so it can be resumed or moved."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from mugdist.config.settings import Composition
from mugdist.config.space import Point
from mugdist.config.sweep import Search, SweepDefinition
from mugdist.storage import Manifest, Record

State = Literal["running", "paused", "finished", "stopped_early", "diverged", "failed"]

# A resume repeats the others.
SETTLED: tuple[State, ...] = ("finished", "stopped_early", "diverged")


class SweepManifest(Manifest):
    KIND = "sweep"
    FORMAT_VERSION = 1

    definition: SweepDefinition
    dataset_fingerprint: str
    plane_fingerprint: str


class Evaluation(Record):
    milestone: int  # of `milestones` equal shares of the knowledge steps
    step: int
    # Laid out like the JSON of `evaluate`. Only PLANE's validation figures steer any choice; the
    # test splits and graph completion are measured once, at the last milestone.
    scores: dict[str, Any]

    def plane(self, part: str) -> dict[Composition, Any]:
        figures: dict[Composition, Any] = self.scores["plane"].get(part, {})
        return figures

    @property
    def accuracies(self) -> dict[Composition, float]:
        return {name: figures["accuracy"] for name, figures in self.plane("validation").items()}

    @property
    def validation_mrr(self) -> float | None:
        mrr: float | None = self.scores.get("completion", {}).get("validation", {}).get("mrr")
        return mrr


class TrialRecord(Manifest):
    KIND = "trial"
    FORMAT_VERSION = 1
    REMEDY = "delete this trial's folder and resume the sweep, which runs it again"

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
    error: str | None = None

    @property
    def name(self) -> str:
        return trial_name(self.search, self.number)

    @property
    def progress(self) -> float:
        return self.step / self.total_steps if self.total_steps else 0.0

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
