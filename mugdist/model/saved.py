"""The model format: a self-contained folder of safetensors, JSON and text."""

import contextlib
import sys
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.sides import Sides
from mugdist.data.vocabulary import EntityTypes, find_hypernym, read_spellings, write_spellings
from mugdist.data.words import Words
from mugdist.disk.storage import kind_of, sync_and_checksum
from mugdist.disk.tensors import save_tensors, view_tensors
from mugdist.errors import MugdistError
from mugdist.model.arrays import Array, unstack
from mugdist.model.manifest import ModelManifest
from mugdist.model.model import Model

CHECKSUMS_FILE = "checksums.safetensors"
# Reading a row by itself takes about as long as reading this many with the whole table.
_COST_OF_A_SINGLE_ROW = 16
Rows = NDArray[np.float32]  # [any, width]
MODEL_IN_RUN = "model"
CHECKPOINTS_IN_RUN = "checkpoints"
BEST_IN_RUN = "best"  # the checkpoint that `patience` keeps
CHECKPOINT_IN_MODEL = "checkpoint"
_GRAPHS_FILE = "graphs.safetensors"
_PROBABILITIES_FILE = "probabilities.safetensors"
_RELATIONS_FILE = "relations.safetensors"


def row_checksums(rows: Rows) -> NDArray[np.uint32]:
    """Return the CRC-32 of each row's little-endian bytes, [n]."""
    return np.fromiter(map(zlib.crc32, np.ascontiguousarray(rows, "<f4")), np.uint32, len(rows))


class StoredRows:
    """The table, indexed like an array, [n_words, width]. Whatever it returns has been verified.

    An array of a few ids reads only those rows. Anything else reads the whole table, once.
    """

    def __init__(
        self, folder: Path, manifest: ModelManifest, words: int, never_whole: bool
    ) -> None:
        self._folder, self._manifest = folder.absolute(), manifest
        self.shape = words, manifest.layout.width
        most = sys.maxsize if never_whole else words // _COST_OF_A_SINGLE_ROW
        self._rows_to_read_singly = most * (CHECKSUMS_FILE in manifest.files)

    def __getitem__(self, index: Any) -> Rows:
        if isinstance(index, np.ndarray) and len(index) <= self._rows_to_read_singly:
            self._rows_to_read_singly -= len(index)
            # After any sign of damage, the whole table's checksums tell which file it is in.
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError, OverflowError):
                rows = read_rows(self._folder, self._manifest, index)
                if np.array_equal(row_checksums(rows), self.checksums[index]):
                    return rows
        found: Rows = self.whole[index]
        return found

    def __array__(self, dtype: None = None, copy: None = None) -> Rows:
        return self.whole

    @cached_property
    def whole(self) -> Rows:
        manifest, rows, filled = self._manifest, np.empty(self.shape, np.float32), 0
        for name in manifest.row_files:
            block = view_tensors(manifest.read_bytes(self._folder, name))
            count, dim = block["vectors"].shape
            if dim != manifest.settings.dim or filled + count > len(rows):
                raise manifest.mismatch(self._folder)
            for key, column in manifest.layout.columns().items():
                rows[filled : filled + count, column] = block[key]
            filled += count
            del block  # or else two files would be in memory
        if filled != len(rows):
            raise manifest.mismatch(self._folder)
        self._rows_to_read_singly = -1
        return rows

    @cached_property
    def checksums(self) -> NDArray[np.uint32]:
        if CHECKSUMS_FILE not in self._manifest.files:
            return row_checksums(self.whole)
        return view_tensors(self._manifest.map_bytes(self._folder, CHECKSUMS_FILE))["crc32"]


def read_rows(folder: Path, manifest: ModelManifest, ids: NDArray[np.integer]) -> Rows:
    """Read only the rows with these ids. The caller must verify the checksums."""
    rows, start = np.zeros((len(ids), manifest.layout.width), np.float32), 0
    for name in manifest.row_files:
        if start > ids.max(initial=-1):
            break
        block = view_tensors(np.memmap(folder / name, mode="r").data)
        count = len(block["vectors"])
        here = np.flatnonzero((start <= ids) & (ids < start + count))
        for key, column in manifest.layout.columns().items():
            rows[here, column] = block[key][ids[here] - start]
        start += count
    return rows


def save_model(
    folder: Path,
    manifest: ModelManifest,
    words: Words,
    rows: Iterable[Array],
    relations: Array,
    members: Mapping[Graph, NDArray[np.bool_]],
    types: EntityTypes | None = None,
    spellings: Words | None = None,
    earlier_checksums: NDArray[np.uint32] | None = None,
) -> ModelManifest:
    """Write a model into `folder`, which the caller has staged, and return its manifest.

    `rows` yields consecutive blocks [n, width]. Each block becomes one file, so little memory is
    needed. They follow the rows of any files that `manifest` lists already, which have the
    `earlier_checksums`. `members` says which words each graph has, bool[n_words].
    """
    folder.mkdir(exist_ok=True)
    row_files = [*manifest.row_files] if earlier_checksums is not None else []
    files = {name: manifest.files[name] for name in row_files}
    checksums = [np.empty(0, np.uint32) if earlier_checksums is None else earlier_checksums]
    for block in rows:
        row_files.append(f"words-{len(row_files):05d}.safetensors")
        columns = {name: block[:, column] for name, column in manifest.layout.columns().items()}
        save_tensors(folder / row_files[-1], columns)
        files |= sync_and_checksum(folder / row_files[-1])
        checksums.append(row_checksums(np.asarray(block)))
    parts = manifest.find_architecture(folder).parts
    contents: dict[str, Mapping[str, Any]] = {
        CHECKSUMS_FILE: {"crc32": np.concatenate(checksums)},
        _RELATIONS_FILE: dict(zip(parts, unstack(relations, 1), strict=True)),
        _GRAPHS_FILE: members,
    }
    for name, tensors in contents.items():
        save_tensors(folder / name, tensors)
        files |= sync_and_checksum(folder / name)
    files |= words.write(folder) | write_spellings(folder, spellings)
    files |= types.write(folder) if types else {}
    (saved := manifest.model_copy(update={"row_files": row_files, "files": files})).write(folder)
    return saved


def save_links(
    folder: Path, manifest: ModelManifest, sides: Sides, probabilities: NDArray[np.float32] | None
) -> ModelManifest:
    """Add what `predict` needs to a model that is still staged, and return its new manifest."""
    files = manifest.files | sides.write(folder)
    if probabilities is not None:
        save_tensors(folder / _PROBABILITIES_FILE, {"knots": probabilities})
        files |= sync_and_checksum(folder / _PROBABILITIES_FILE)
    (saved := manifest.model_copy(update={"files": files})).write(folder)
    return saved


def load_model(path: Path) -> tuple[Model, ModelManifest]:
    """Load the model in `path`, which is a model's folder or a finished run, as tensors."""
    import torch

    model, manifest = open_model(path, lazy=True)
    rows, relations = (torch.from_numpy(np.asarray(x)) for x in (model.rows, model.relations))
    return replace(model, rows=rows, relations=relations), manifest


def open_model(
    path: Path, lazy: bool = False, never_whole: bool = False
) -> tuple[Model, ModelManifest]:
    """Load the same as NumPy's arrays. If `lazy`, a word's row is read only when it is used.

    After many such reads the whole table is loaded, unless it is to be `never_whole`.
    """
    folder = model_folder(path)
    manifest = ModelManifest.read(folder)
    architecture = manifest.find_architecture(folder)
    words = Words.read(folder, manifest, mapped=lazy)
    stored, probabilities = StoredRows(folder, manifest, len(words), never_whole), None
    if _PROBABILITIES_FILE in manifest.files:
        probabilities = view_tensors(manifest.read_bytes(folder, _PROBABILITIES_FILE))["knots"]
    model = Model(
        architecture=architecture,
        words=words,
        rows=cast(Array, stored if lazy else stored.whole),
        relation_names=manifest.relations,
        relations=cast(Array, read_relations(folder, manifest)),
        hypernym=find_hypernym(manifest.relations, manifest.hypernym),
        members=_read_members(folder, manifest, len(words)),
        types=EntityTypes.read(folder, manifest, mapped=lazy),
        spellings=read_spellings(folder, manifest, mapped=lazy),
        recorded_naming=manifest.naming,
        sides=Sides.read(folder, manifest, mapped=lazy),
        good_turing_weight=manifest.settings.good_turing,
        probabilities=probabilities,
    )
    return model, manifest


def _read_members(
    folder: Path, manifest: ModelManifest, words: int
) -> dict[Graph, NDArray[np.bool_]]:
    if _GRAPHS_FILE in manifest.files:
        return view_tensors(manifest.read_bytes(folder, _GRAPHS_FILE))
    # Version 1 lacks the file, so only the words of a lone graph are known.
    graphs = {graph for graph, _ in manifest.relations}
    return {graphs.pop(): np.ones(words, bool)} if len(graphs) == 1 else {}


def read_relations(folder: Path, manifest: ModelManifest) -> NDArray[np.float32]:
    """Read the parameters of the relations, [2 * n_names, n_parts, dim]."""
    names = manifest.find_architecture(folder).parts
    parts = view_tensors(manifest.read_bytes(folder, _RELATIONS_FILE))
    if set(parts) != set(names):
        raise manifest.mismatch(folder)
    return np.stack([parts[name] for name in names], axis=1)


def model_folder(path: Path) -> Path:
    if ModelManifest.path(path / MODEL_IN_RUN).exists():
        return path / MODEL_IN_RUN
    if (path / CHECKPOINTS_IN_RUN).is_dir():
        raise MugdistError(f"{path}: this run has not finished; repeat its `train` command")
    if (path / "checkpoint.json").exists():
        raise MugdistError(
            f"{path}: not a model, but a checkpoint; take a trial's model with `mugdist best SWEEP "
            "--trial NAME`, or a finished run's from the run's folder"
        )
    if kind_of(path) == "sweep":
        raise MugdistError(f"{path}: is a sweep; take a model from it with `mugdist best`")
    return path
