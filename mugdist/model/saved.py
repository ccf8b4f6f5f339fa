"""The model format: a self-contained folder of safetensors, JSON and text."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from mugdist.config.settings import Composition, Settings
from mugdist.data.vocabulary import Relation
from mugdist.errors import MugdistError
from mugdist.model.geometry import BIASES, HEAD_BIAS, TAIL_BIAS, VECTOR, find_architecture
from mugdist.model.model import Model
from mugdist.storage import Manifest, Record, kind_of, seal, staged_folder

MODEL_IN_RUN = "model"
CHECKPOINTS_IN_RUN = "checkpoints"
CHECKPOINT_IN_MODEL = "checkpoint"

_WORDS_FILE = "words.txt"
_RELATIONS_FILE = "relations.safetensors"
_COLUMNS: dict[str, slice | int] = {
    "vectors": VECTOR,
    "head_bias": HEAD_BIAS,
    "tail_bias": TAIL_BIAS,
}


class Selection(Record):
    """Why a sweep chose this model."""

    configuration: str
    composition: Composition
    trial: str
    objective: str  # a key in the JSON of `evaluate`
    score: float


class ModelManifest(Manifest):
    KIND = "model"
    FORMAT_VERSION = 1

    settings: Settings
    dataset_fingerprint: str
    kg_fingerprint: str | None
    step: int
    relations: list[Relation]
    row_files: list[str] = []
    selection: Selection | None = None
    origin: str | None = None  # as in its checkpoint


def save_model(
    out: Path, manifest: ModelManifest, words: list[str], rows: Iterable[Tensor], relations: Tensor
) -> None:
    """`rows` are consecutive blocks [n, dim + 2]; each becomes a file, so memory stays small."""
    with staged_folder(out) as folder:
        row_files = []
        for number, block in enumerate(rows):
            row_files.append(f"words-{number:05d}.safetensors")
            columns = {name: block[:, column] for name, column in _COLUMNS.items()}
            save_tensors(folder / row_files[-1], columns)
        parts = find_architecture(manifest.settings.architecture).parts
        save_tensors(folder / _RELATIONS_FILE, dict(zip(parts, relations.unbind(1), strict=True)))
        (folder / _WORDS_FILE).write_bytes("".join(f"{word}\n" for word in words).encode())
        files = seal(*sorted(folder.iterdir()))
        manifest.model_copy(update={"row_files": row_files, "files": files}).write(folder)


def load_model(path: Path) -> tuple[Model, ModelManifest]:
    """`path` is a model, or a finished run."""
    folder = _model_folder(path)
    manifest = ModelManifest.read(folder)
    architecture = find_architecture(manifest.settings.architecture)
    words = manifest.read_bytes(folder, _WORDS_FILE).decode().split("\n")[:-1]
    rows = torch.empty(len(words), manifest.settings.dim + BIASES)
    filled = 0
    for name in manifest.row_files:
        block = safetensors.torch.load(manifest.read_bytes(folder, name))
        count, dim = block["vectors"].shape
        if dim != manifest.settings.dim or filled + count > len(words):
            break
        for key, column in _COLUMNS.items():
            rows[filled : filled + count, column] = block[key]
        filled += count
    parts = safetensors.torch.load(manifest.read_bytes(folder, _RELATIONS_FILE))
    if filled != len(words) or set(parts) != set(architecture.parts):
        raise MugdistError(f"{manifest.path(folder)}: does not describe the tensors beside it")
    relations = torch.stack([parts[name] for name in architecture.parts], dim=1)
    return Model(architecture, words, rows, manifest.relations, relations), manifest


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        safetensors.torch.save_file(packed, path)
    except safetensors.SafetensorError as error:  # how it reports the system's errors
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from None
        raise MugdistError(f"{path}: {error}") from None
    # The library makes its files private, which would lock out the user's group.
    path.chmod(path.parent.stat().st_mode & 0o666)


def _model_folder(path: Path) -> Path:
    if ModelManifest.path(path / MODEL_IN_RUN).exists():
        return path / MODEL_IN_RUN
    if (path / CHECKPOINTS_IN_RUN).is_dir():
        raise MugdistError(f"{path}: this run has not finished; repeat its `train` command")
    if kind_of(path) == "sweep":
        raise MugdistError(f"{path}: is a sweep; take a model from it with `mugdist best`")
    return path
