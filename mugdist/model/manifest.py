"""A saved model's manifest, with the plug-ins that its weights must be used with."""

import logging
from collections.abc import Iterable
from pathlib import Path

from mugdist.config.plugins import VARIABLE, plugin_of
from mugdist.config.settings import Composition, Graph, Settings
from mugdist.data.vocabulary import WORDNET_HYPERNYM, Relation
from mugdist.disk.storage import Json, Manifest, Record
from mugdist.errors import MugdistError, quoted
from mugdist.model.geometry import ARCHITECTURES, LOSSES, Architecture
from mugdist.model.layout import RowLayout

Plugins = dict[str, str]  # the module of each part that is not built in, by the part's name
_log = logging.getLogger(__name__)


def plugins_used(settings: Settings, graphs: Iterable[Graph]) -> Plugins:
    modules = {settings.architecture: ARCHITECTURES.find(settings.architecture).plugin}
    losses = (settings.of(graph).loss for graph in graphs)
    modules |= {name: plugin_of(LOSSES.find(name)) for name in losses}
    return {name: module for name, module in modules.items() if module}


def find_stored(name: str, plugins: Plugins, folder: Path) -> Architecture:
    """Return the architecture that stored weights were trained with.

    A module that the weights name is never imported.
    """
    present, wanted = ARCHITECTURES.get(name), plugins.get(name)
    if wanted and not (present and present.plugin):
        raise MugdistError(
            f"{folder}: needs the architecture {quoted(name)} from the plug-in {quoted(wanted)}; "
            f"if you trust that module, name it in {VARIABLE}"
        )
    if present and present.plugin and not wanted:
        raise MugdistError(
            f"{folder}: was trained with the built-in {name}, but the plug-in {present.plugin} has "
            f"taken that name; rename it, or leave it out of {VARIABLE}"
        )
    if present and wanted and present.plugin != wanted:
        _log.warning(
            "%s was trained with %s from the plug-in %s, but %s defines it now; its answers are "
            "right only if the function is the same",
            folder,
            name,
            quoted(wanted),
            present.plugin,
        )
    return ARCHITECTURES.find(name)


class Selection(Record):
    """Why a sweep chose this model."""

    configuration: str
    composition: Composition
    trial: str
    objective: str  # a key in the JSON of `evaluate`, or several separated by spaces
    score: float | None  # None for a baseline that had no score to be chosen by
    rivals: int  # how many trials and compositions it was chosen from


class Naming(Record):
    """How `prepare` made words of a graph's names."""

    keep_case: bool
    keep_senses: bool


class Addition(Record):
    """What one `add` gave a model. Its words follow all earlier ones."""

    words: int
    triples: int
    sources: list[str]  # the names of the files
    model_digest: str  # of the model that they were added to
    input_digest: str  # of the new words, their edges and the settings


def upgrade_weights(content: Json) -> Json:
    """Turn version 1 of a model's or a checkpoint's manifest into version 2.

    It did not record whether its origin was a file of vectors, so any origin is distrusted.
    """
    if selection := content.get("selection"):
        selection["rivals"] = selection.get("rivals") or 1
    has_origin = content.get("origin") is not None
    return content | {"saw_other_data": has_origin, "plugins": content.get("plugins") or {}}


class ModelManifest(Manifest):
    KIND = "model"
    FORMAT_VERSION = 2
    UPGRADES = {1: upgrade_weights}

    settings: Settings
    dataset_fingerprint: str
    kg_fingerprint: str | None
    step: int
    relations: list[Relation]
    hypernym: str = WORDNET_HYPERNYM
    naming: Naming | None = None
    row_files: list[str] = []
    selection: Selection | None = None
    additions: list[Addition] = []
    # This field and those below are copied from the `CheckpointManifest`.
    origin: str | None = None
    saw_other_data: bool = False
    fallback: str | None = None
    plugins: Plugins = {}

    @property
    def layout(self) -> RowLayout:
        return RowLayout.of(self.settings, (graph for graph, _ in self.relations))

    def find_architecture(self, folder: Path) -> Architecture:
        return find_stored(self.settings.architecture, self.plugins, folder)

    def mismatch(self, folder: Path) -> MugdistError:
        return MugdistError(f"{self.path(folder)}: does not describe the tensors beside it")
