"""A checkpoint in the form of a model, so that it can be evaluated."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError
from mugdist.model.saved import MODEL_IN_RUN
from mugdist.scratch import temporary_folder
from mugdist.storage import kind_of
from mugdist.train.checkpoint import Checkpoint
from mugdist.train.checkpoint_manifest import CheckpointManifest

_log = logging.getLogger(__name__)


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
        checkpoint.export(data.vocabulary, model := folder / MODEL_IN_RUN)
        yield model
