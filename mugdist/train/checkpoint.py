"""The checkpoint format: each rank's rows in its own file, readable on any number of ranks."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from mugdist.data.dataset import Dataset
from mugdist.data.vocabulary import Vocabulary
from mugdist.disk.scratch import temporary_folder
from mugdist.disk.storage import kind_of, refresh, remove_folder, staged_folder, sync_and_checksum
from mugdist.disk.tensors import save_tensors
from mugdist.errors import DamagedError, MugdistError, NewerFormatError, explain_os_error
from mugdist.links.fitting import fit_links
from mugdist.model.layout import RowLayout
from mugdist.model.manifest import ModelManifest, Naming, Selection, find_stored
from mugdist.model.saved import (
    CHECKPOINT_IN_MODEL,
    CHECKPOINTS_IN_RUN,
    MODEL_IN_RUN,
    save_model,
)
from mugdist.numerics.jit import Floats, Ints
from mugdist.parallel.relations import VALUES
from mugdist.parallel.table import ROWS, ShardedTable, blocks
from mugdist.train.checkpoint_manifest import CheckpointManifest, checkpoint_folder, saved_steps

KEPT = 2  # checkpoints per training; the older one is used if the newer is damaged
_RELATIONS_FILE = "relations.safetensors"
_NUMBERS_PER_MODEL_FILE = 2**24
_NUMBERS_PER_READ = 2**22
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    manifest: CheckpointManifest

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        manifest = CheckpointManifest.read(folder)
        manifest.verify(folder)
        return cls(folder, manifest)

    @classmethod
    def find(cls, path: Path) -> "Checkpoint":
        """Open the checkpoint in `path`: a checkpoint, a model that holds one, or a run."""
        kind = kind_of(path)
        if kind == "run" and (newest := CheckpointStore(path / CHECKPOINTS_IN_RUN).newest()):
            return newest
        if kind == "model" and (path / CHECKPOINT_IN_MODEL).exists():
            return cls.open(path / CHECKPOINT_IN_MODEL)
        if kind in ("model", "sweep"):
            raise MugdistError(
                f"{path}: holds no optimiser state to train on from; `mugdist best --checkpoint` "
                "takes one from a sweep"
            )
        return cls.open(path)

    @classmethod
    def copy(cls, source: Path, target: Path) -> "Checkpoint":
        """Copy a checkpoint to `target`, verifying its checksums, and return the copy.

        Unlike a memory-mapped file, the copy is safe if another node deletes the source.
        """
        manifest = CheckpointManifest.read(source)
        target.mkdir(exist_ok=True)
        for name in manifest.files:
            manifest.copy_file(source, name, target)
        manifest.write(target)
        return cls(target, manifest)

    @property
    def digest(self) -> str:
        return self.manifest.digest

    def relation_state(self) -> dict[str, Tensor]:
        return safetensors.torch.load(self.manifest.read_bytes(self.folder, _RELATIONS_FILE))

    def require_dataset(self, fingerprint: str, owner: Path) -> None:
        """Raise unless the checkpoint was trained on the dataset with this fingerprint.

        Rows are stored by id, so with another dataset they would stand for other words.
        """
        if self.manifest.dataset_fingerprint != fingerprint:
            raise MugdistError(
                f"{self.folder}: was trained on another dataset than that of {owner}; delete it, "
                "and the same command trains it again"
            )

    def export(
        self,
        vocabulary: Vocabulary,
        out: Path,
        selection: Selection | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        """Write a model to `out`, with the words and relations of the graphs that were trained.

        The `dataset` gives it the sides of its relations, and its probabilities.
        """
        settings = self.manifest.settings
        find_stored(settings.architecture, self.manifest.plugins, self.folder)
        if settings.good_turing and not dataset:
            raise MugdistError(
                f"{self.folder}: good_turing needs the counts of the training triples; give their "
                "dataset as --dataset"
            )
        graphs = vocabulary.graphs_of(settings.method)
        trained = vocabulary.words_of(graphs)
        manifest = ModelManifest(
            settings=settings,
            dataset_fingerprint=self.manifest.dataset_fingerprint,
            kg_fingerprint=self.manifest.kg_fingerprint,
            step=self.manifest.step,
            relations=vocabulary.relations_of(graphs),
            hypernym=vocabulary.hypernym,
            naming=Naming(**dict(dataset.manifest.settings)) if dataset else None,
            selection=selection,
            origin=self.manifest.origin,
            saw_other_data=self.manifest.saw_other_data,
            fallback=self.manifest.fallback,
            plugins=self.manifest.plugins,
        )
        members = {graph: vocabulary.member[graph][trained] for graph in graphs}
        rows = self._model_files(np.flatnonzero(trained), manifest.layout)
        words, relations = vocabulary.words.where(trained), self.relation_state()[VALUES]
        types = vocabulary.types.within(trained, graphs) if vocabulary.types else None
        spellings = vocabulary.spellings and vocabulary.spellings.where(trained)
        with staged_folder(out) as folder:
            save_model(folder, manifest, words, rows, relations, members, types, spellings)
            if dataset:
                fit_links(folder, dataset)

    def read(self, tensor: str, ids: Ints) -> Tensor:
        """Return the rows with these ids of the named tensor, [len(ids), its width].

        On the same number of ranks as saved the checkpoint, each rank reads only one file.
        """
        positions, owners = np.divmod(ids, self.manifest.ranks)
        files = np.unique(owners)
        parts = [
            _read_rows(self.folder / _rows_file(n), tensor, positions[owners == n]) for n in files
        ]
        rows = np.empty((len(ids), parts[0].shape[1]), np.float32)
        for rank, part in zip(files, parts, strict=True):
            rows[owners == rank] = part
        return torch.from_numpy(rows)

    def _model_files(self, ids: Ints, layout: RowLayout) -> Iterator[Tensor]:
        """Yield the rows of each of a model's files, valid until the next are asked for."""
        files = list(blocks(len(ids), layout.dim, _NUMBERS_PER_MODEL_FILE))
        rows = torch.empty(files[0][1], layout.width)
        for first, last in files:
            for start, stop in blocks(last - first, layout.dim):
                rows[start:stop] = self.read(ROWS, ids[first + start : first + stop])
            yield rows[: last - first]


class CheckpointStore:
    """The checkpoints of one training."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, step: int) -> Path:
        return checkpoint_folder(self.folder, step)

    def newest(self) -> Checkpoint | None:
        """Return the newest intact checkpoint, or None if there are none.

        Raise if there are some, but none is intact.
        """
        failures: list[MugdistError] = []
        for step in reversed(saved_steps(self.folder)):
            try:
                checkpoint = Checkpoint.open(self.path(step))
            except NewerFormatError:
                raise
            except MugdistError as error:
                failures.append(error)
                continue
            for failure in failures:
                finding = failure.finding if isinstance(failure, DamagedError) else failure
                _log.warning("%s; falling back to %s", finding, checkpoint.folder.name)
            return checkpoint
        if failures:
            raise failures[0]
        return None

    def save(
        self, manifest: CheckpointManifest, table: ShardedTable, relations: Mapping[str, Tensor]
    ) -> None:
        """Write a checkpoint, and keep the newest `KEPT`. Every rank must call this together."""
        world, target = table.world, self.path(manifest.step)

        def stage() -> Path:
            # Checkpoints from this step on were damaged, or training would have resumed from them.
            for step in saved_steps(self.folder):
                if step >= manifest.step:
                    remove_folder(self.path(step))
            return leader_only.enter_context(staged_folder(target))

        def write_rows() -> dict[str, str]:
            refresh(staging)
            path = staging / _rows_file(world.rank)
            save_tensors(path, table.tensors)
            return sync_and_checksum(path)

        def publish() -> None:
            save_tensors(staging / _RELATIONS_FILE, relations)
            files = sync_and_checksum(staging / _RELATIONS_FILE)
            files |= {name: digest for part in row_files for name, digest in part.items()}
            manifest.model_copy(update={"files": files}).write(staging)
            leader_only.close()
            self.prune(KEPT)

        try:
            with ExitStack() as leader_only:
                staging = world.patient.leader(stage)
                row_files = world.patient.each(write_rows)
                world.patient.leader(publish)
        except OSError as error:
            raise explain_os_error(error, target, "cannot be written") from None

    def prune(self, keep: int) -> None:
        for step in saved_steps(self.folder)[::-1][keep:]:
            remove_folder(self.path(step))


def _rows_file(rank: int) -> str:
    return f"rows-{rank:05d}.safetensors"


def _read_rows(path: Path, tensor: str, positions: Ints) -> Floats:
    """Read some rows of a safetensors file, a block at a time.

    The library would map the whole file, which a limit on the process's memory does not allow.
    """
    with path.open("rb") as file:
        entry = json.loads(file.read(int.from_bytes(file.read(8), "little")))[tensor]
        origin, width = file.tell() + entry["data_offsets"][0], entry["shape"][1]
        rows, numbers = (
            np.empty((len(positions), width), np.float32),
            positions * width // _NUMBERS_PER_READ,
        )
        for number in np.unique(numbers):
            wanted = positions[is_here := numbers == number]
            file.seek(origin + 4 * width * (first := wanted.min()))
            block = np.frombuffer(file.read(4 * width * (wanted.max() + 1 - first)), "<f4")
            rows[is_here] = block.reshape(-1, width)[wanted - first]
    return rows


@contextmanager
def as_model(path: Path, dataset: Path | None) -> Iterator[Path]:
    """Yield a temporary model for a checkpoint or an unfinished run, and else `path` itself."""
    is_unfinished = kind_of(path) == "run" and not (path / MODEL_IN_RUN).exists()
    if not (is_unfinished or CheckpointManifest.path(path).exists()):
        yield path
        return
    if dataset is None:
        raise MugdistError(
            f"{path}: has not finished, and a checkpoint has no words; give --dataset"
        )
    checkpoint, data = Checkpoint.find(path), Dataset(dataset)
    if checkpoint.manifest.dataset_fingerprint != data.manifest.fingerprint:
        raise MugdistError(f"{path}: was trained on another dataset than {dataset}; give its own")
    _log.info("evaluating the checkpoint of step %s", f"{checkpoint.manifest.step:,}")
    with temporary_folder() as folder:
        checkpoint.export(data.vocabulary, model := folder / MODEL_IN_RUN, dataset=data)
        yield model
