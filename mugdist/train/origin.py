"""`train --from`: starting from a checkpoint, from any model, or from a file of word vectors."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mugdist.config.settings import Settings, describe_changes
from mugdist.data.clean import saw_only
from mugdist.data.dataset import Dataset
from mugdist.data.words import Words
from mugdist.disk.storage import kind_of
from mugdist.errors import MugdistError
from mugdist.files.text import normalise_word
from mugdist.files.vectors import WordVectors, is_vector_file, read_dimension, read_vectors
from mugdist.model import saved
from mugdist.model.initial import initial_rows, starting_relations
from mugdist.model.layout import RowLayout
from mugdist.model.manifest import ModelManifest
from mugdist.model.saved import (
    BEST_IN_RUN,
    CHECKPOINT_IN_MODEL,
    CHECKPOINTS_IN_RUN,
    MODEL_IN_RUN,
    read_rows,
)
from mugdist.numerics.jit import Floats, Ints
from mugdist.parallel.relations import VALUES
from mugdist.parallel.table import ROWS
from mugdist.train.checkpoint import Checkpoint, CheckpointStore

_log = logging.getLogger(__name__)

# The accumulator for a vector that is taken over. If it were zero, Adagrad's first step would move
# every coordinate by about `lr`, and undo what was learnt.
_CARRIED_ACCUMULATOR = 10.0
# Adagrad divides a step by the root of this, which leaves nothing of it in any back end.
_FROZEN_ACCUMULATOR = 1e36

RowNumbers = NDArray[np.int32]  # a copy is sent to every rank


@dataclass(frozen=True, eq=False)
class WarmStart:
    """A model's weights, mapped to the ids of another dataset. The optimiser starts anew."""

    folder: Path
    manifest: ModelManifest
    settings: Settings  # of the new training
    layout: RowLayout  # of the new training
    rows: RowNumbers  # [n_words]: each word's row in the model, or -1
    relations: Floats  # [2 * n_names, n_parts, dim], of the new training

    @classmethod
    def match(cls, folder: Path, dataset: Dataset, settings: Settings) -> Self:
        manifest, vocabulary = ModelManifest.read(folder), dataset.vocabulary
        manifest.verify(folder)
        rows = _rows_of(vocabulary.words, words := Words.read(folder, manifest))
        graphs = vocabulary.graphs_of(settings.method)
        relations = vocabulary.relations_of(graphs)
        trained = vocabulary.words_of(graphs)
        if not (carried := int((rows[trained] >= 0).sum())):
            raise MugdistError(f"{folder}: knows none of the words of {dataset.folder}")
        _log.info(
            "%s has %s of the %s words and %d of the %d relations; the rest begin at random",
            folder,
            f"{carried:,}",
            f"{trained.sum():,}",
            len({*relations} & {*manifest.relations}),
            len(relations),
        )
        is_kept = np.zeros(len(words), np.bool_)
        is_kept[rows[trained & (rows >= 0)]] = True
        if lost := len(words) - np.count_nonzero(is_kept):
            _log.warning(
                "the new model will lack %s of the %s words of %s, since it has only those of the "
                "graphs that it trains; to keep them, add the earlier graphs or corpus to %s",
                f"{lost:,}",
                f"{len(words):,}",
                folder,
                dataset.folder,
            )
        values = starting_relations(settings, vocabulary).numpy()
        earlier = saved.read_relations(folder, manifest)
        stored = {name: 2 * number for number, name in enumerate(manifest.relations)}
        for number, name in enumerate(relations):
            if name in stored:  # the relation and its reciprocal
                values[2 * number : 2 * number + 2] = earlier[stored[name] : stored[name] + 2]
        return cls(folder, manifest, settings, RowLayout.of(settings, graphs), rows, values)

    @property
    def digest(self) -> str:
        return self.manifest.digest

    def relation_state(self) -> dict[str, Tensor]:
        return {VALUES: torch.tensor(self.relations)}

    def read(self, tensor: str, ids: Ints) -> Tensor:
        """Return the rows or the Adagrad accumulators of these ids, like `Checkpoint.read`."""
        found = np.flatnonzero(self.rows[ids] >= 0)
        if tensor != ROWS:
            values = torch.zeros(len(ids), self.layout.accumulators)
            values[found] = _CARRIED_ACCUMULATOR
            return values
        values = initial_rows(self.settings.seed, ids, self.layout)
        stored = torch.from_numpy(read_rows(self.folder, self.manifest, self.rows[ids[found]]))
        values[found] = self.layout.convert(stored, self.manifest.layout)
        return values


@dataclass(frozen=True, eq=False)
class VectorStart:
    """A file's vectors, mapped to a dataset's ids. Biases and relations begin as always."""

    folder: Path  # the file
    found: WordVectors
    settings: Settings
    layout: RowLayout
    rows: RowNumbers  # [n_words]: each word's row in `found`, or -1

    @classmethod
    def match(cls, path: Path, dataset: Dataset, settings: Settings) -> Self:
        vocabulary = dataset.vocabulary
        found = read_vectors(path, vocabulary.ids.__contains__)
        rows = _rows_of(vocabulary.words, Words.of(found.words))
        graphs = vocabulary.graphs_of(settings.method)
        trained = vocabulary.words_of(graphs)
        if not (carried := int((rows[trained] >= 0).sum())):
            raise MugdistError(f"{path}: has none of the words of {dataset.folder}")
        counts = f"{carried:,} of the {trained.sum():,}"
        _log.info(
            "%s has %s words; the rest begin at random, and its other words are left out",
            path,
            counts,
        )
        return cls(path, found, settings, RowLayout.of(settings, graphs), rows)

    @property
    def digest(self) -> str:
        return self.found.digest

    def relation_state(self) -> dict[str, Tensor]:
        return {}  # a file of vectors has no relations

    def read(self, tensor: str, ids: Ints) -> Tensor:
        """Return the rows or the Adagrad accumulators of these ids, like `Checkpoint.read`."""
        places = np.flatnonzero(self.rows[ids] >= 0)
        if tensor != ROWS:
            values = torch.zeros(len(ids), self.layout.accumulators)
            values[places, 0] = _CARRIED_ACCUMULATOR
            return values
        values = initial_rows(self.settings.seed, ids, self.layout)
        vectors = torch.from_numpy(self.found.vectors[self.rows[ids[places]]])
        values[places, : vectors.shape[1]] = vectors  # an odd dimension gains a coordinate
        return values


@dataclass(frozen=True, eq=False)
class FrozenStart:
    """Rows that stay as they are, followed by new ones. `add` trains from this."""

    rows: Floats  # [n_frozen, width]
    relations: Floats
    seed: int
    layout: RowLayout
    digest = None

    def relation_state(self) -> dict[str, Tensor]:
        return {VALUES: torch.tensor(self.relations)}

    def read(self, tensor: str, ids: Ints) -> Tensor:
        """Return the rows or the Adagrad accumulators of ascending ids, like `Checkpoint.read`."""
        frozen, new = np.split(ids, [ids.searchsorted(len(self.rows))])
        if tensor == ROWS:
            new_rows = initial_rows(self.seed, new, self.layout)
            return torch.cat([torch.from_numpy(self.rows[frozen]), new_rows])
        values = torch.zeros(len(ids), self.layout.accumulators)
        values[: len(frozen)] = _FROZEN_ACCUMULATOR
        return values


StoredStart = Checkpoint | WarmStart | VectorStart
Start = StoredStart | FrozenStart


@dataclass(frozen=True)
class Origin:
    """What `--from` names. It holds a checkpoint, a model or both, or is a file of vectors."""

    folder: Path
    settings: Settings
    checkpoint: Checkpoint | None
    model: Path | None

    @classmethod
    def find(cls, path: Path) -> "Origin":
        if is_vector_file(path):
            dim = read_dimension(path)
            return cls(path, Settings(dim=dim + dim % 2), None, None)
        kind = kind_of(path)
        if kind == "sweep":
            raise MugdistError(f"{path}: is a sweep; take a model from it with `mugdist best`")
        model = next((p for p in (path / MODEL_IN_RUN, path) if kind_of(p) == "model"), None)
        if kind == "run":
            is_best = model and ModelManifest.read(model).settings.patience
            store = CheckpointStore(path / (BEST_IN_RUN if is_best else CHECKPOINTS_IN_RUN))
            checkpoint = store.newest()
        else:
            is_bare_model = model and not (path / CHECKPOINT_IN_MODEL).exists()
            checkpoint = None if is_bare_model else Checkpoint.find(path)
        if checkpoint:
            return cls(path, checkpoint.manifest.settings, checkpoint, model)
        return cls(path, ModelManifest.read(model or path).settings, None, model)

    def without_absent_graphs(self, dataset: Dataset, settings: Settings) -> Settings:
        """Drop the settings that were inherited for graphs which `dataset` does not have."""
        absent = self.settings.graphs.keys() - dataset.manifest.graphs.keys()
        kept = {graph: own for graph, own in settings.graphs.items() if graph not in absent}
        return settings.model_copy(update={"graphs": kept}) if absent else settings

    def start_for(self, dataset: Dataset, settings: Settings) -> StoredStart:
        """Return the checkpoint if its optimiser state fits this training, or else the model."""
        if not (self.checkpoint or self.model):
            if settings.dim != self.settings.dim:
                raise MugdistError(
                    f"{self.folder}: its vectors need dim={self.settings.dim}, not {settings.dim}; "
                    "give that, which wins over a file or a preset"
                )
            return VectorStart.match(self.folder, dataset, settings)
        if changes := describe_changes(_shape(self.settings), _shape(settings)):
            kept = " ".join(f"{key}={value}" for key, value in _shape(self.settings).items())
            raise MugdistError(
                f"{self.folder}: cannot be trained on with a change of {changes}; give {kept}, "
                "which wins over a file or a preset"
            )
        changes = describe_changes(_training(self.settings), _training(settings))
        if checkpoint := self.checkpoint:
            is_same_data = checkpoint.manifest.dataset_fingerprint == dataset.manifest.fingerprint
            if is_same_data and not changes:
                return checkpoint
        if self.model:
            return WarmStart.match(self.model, dataset, settings)
        cause = (
            f"cannot be trained on with a change of {changes}"
            if changes
            else f"was trained on another dataset than {dataset.folder}"
        )
        raise MugdistError(f"{self.folder}: {cause}; for that, give a model or a finished run")


def saw_other_data(start: Start | None, dataset: Dataset) -> bool:
    """Tell whether the starting weights may know triples that `dataset` holds out."""
    if start is None:
        return False
    if isinstance(
        start, VectorStart | FrozenStart
    ):  # nothing is known of what they were trained on
        return True
    return not saw_only(start.manifest, dataset)


def _rows_of(words: Words, stored: Words) -> RowNumbers:
    """Return each word's position in `stored`, in any letter case, or -1."""
    rows = stored.find(words)
    missing = np.flatnonzero(rows < 0)
    rows[missing] = stored.find(map(normalise_word, words.take(missing)))
    return rows.astype(np.int32)


def _shape(settings: Settings) -> Mapping[str, object]:
    return {"architecture": settings.architecture, "dim": settings.dim}


def _training(settings: Settings) -> Mapping[str, object]:
    graphs = " and ".join(settings.roles)
    return {"table": settings.table, "biases": settings.biases, "the method's graphs": graphs}
