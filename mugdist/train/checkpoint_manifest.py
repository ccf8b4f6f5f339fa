"""A checkpoint's manifest. This module does not import torch, so that `status` is fast."""

import re
from pathlib import Path

from mugdist.config.settings import Settings
from mugdist.disk.storage import Manifest, exists_now, refresh
from mugdist.errors import MugdistError, NewerFormatError
from mugdist.model.manifest import Plugins, upgrade_weights


class CheckpointManifest(Manifest):
    KIND = "checkpoint"
    FORMAT_VERSION = 2
    UPGRADES = {1: upgrade_weights}
    REMEDY = "delete the checkpoint and train again"

    settings: Settings
    dataset_fingerprint: str
    kg_fingerprint: str | None
    step: int
    words: int
    ranks: int
    origin: str | None = None  # the `digest` of what the training began from
    # This is true if its origin saw other data, and so may know held-out triples.
    saw_other_data: bool = False
    total_steps: int | None = None
    fallback: str | None = None  # why the latest steps fell back to slower code, if they did
    plugins: Plugins = {}


def checkpoint_folder(checkpoints: Path, step: int) -> Path:
    return checkpoints / f"step-{step:09d}"


def saved_steps(checkpoints: Path) -> list[int]:
    """Return the steps that have a checkpoint folder, in ascending order."""
    refresh(checkpoints)
    matches = (re.fullmatch(r"step-(\d{9,})", path.name) for path in checkpoints.glob("step-*"))
    return sorted(int(match[1]) for match in matches if match)


def read_if_whole(folder: Path) -> CheckpointManifest | None:
    """Return the manifest, or None if it is unreadable or a file of the checkpoint is gone.

    Checksums are not compared.
    """
    try:
        manifest = CheckpointManifest.read(folder)
    except NewerFormatError:
        raise
    except (MugdistError, FileNotFoundError):
        return None
    return manifest if all(exists_now(folder / name) for name in manifest.files) else None
