"""The manifest of a saved model."""

from pathlib import Path

from mugdist.config.settings import Composition, Settings
from mugdist.data.vocabulary import WORDNET_HYPERNYM, Relation
from mugdist.errors import MugdistError
from mugdist.model.geometry import Architecture
from mugdist.model.layout import RowLayout
from mugdist.model.provenance import Plugins, find_stored
from mugdist.storage import Json, Manifest, Record


class Selection(Record):
    """Why a sweep chose this model."""

    configuration: str
    composition: Composition
    trial: str
    objective: str  # a key in the JSON of `evaluate`, or several separated by spaces
    score: float | None  # None for a baseline that had no score to be chosen by
    rivals: int | None = None  # how many trials and compositions it was chosen from


def distrust_origin(version_1: Json) -> Json:
    """Upgrade a model or a checkpoint, which did not record whether it began from vectors."""
    return version_1 | {"saw_other_graph": version_1.get("origin") is not None}


class ModelManifest(Manifest):
    KIND = "model"
    FORMAT_VERSION = 2
    UPGRADES = {1: distrust_origin}

    settings: Settings
    dataset_fingerprint: str
    kg_fingerprint: str | None
    step: int
    relations: list[Relation]
    hypernym: str = WORDNET_HYPERNYM
    row_files: list[str] = []
    selection: Selection | None = None
    # This field and those below are copied from the `CheckpointManifest`.
    origin: str | None = None
    saw_other_graph: bool = False
    fallback: str | None = None
    plugins: Plugins | None = None

    @property
    def layout(self) -> RowLayout:
        return RowLayout.of(self.settings, (graph for graph, _ in self.relations))

    def find_architecture(self, folder: Path) -> Architecture:
        return find_stored(self.settings.architecture, self.plugins, folder)

    def mismatch(self, folder: Path) -> MugdistError:
        return MugdistError(f"{self.path(folder)}: does not describe the tensors beside it")
