"""What a sweep keeps so that a report needs no other folder: PLANE, and each trial's scores."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy

from mugdist.config.settings import Composition
from mugdist.entailment.items import Item
from mugdist.evaluate.splits import Part, Scores, Splits
from mugdist.storage import replace_file
from mugdist.sweep.folder import SweepFolder, TrialRecord

PLANE_FILE = "plane.json"

_SCORES_FILE = "plane-test.safetensors"


def read_kept_plane(folder: SweepFolder) -> dict[Part, Splits] | None:
    """Return the sweep's copy of PLANE, or None if its manifest lists none."""
    if PLANE_FILE not in folder.manifest.files:
        return None
    return {
        part: {
            int(number): [Item(tuple(first), tuple(second), *rest) for first, second, *rest in rows]
            for number, rows in splits.items()
        }
        for part, splits in json.loads(folder.manifest.read_bytes(folder.path, PLANE_FILE)).items()
    }


def write_test_scores(trial_folder: Path, scores: dict[Composition, Scores]) -> dict[str, str]:
    """Write the score of each test item, and return the file's checksum by its name."""
    with np.errstate(over="ignore"):  # a score that overflows to infinity gives the same answer
        arrays = {
            f"{composition}.{number}": values.astype(np.float32)
            for composition, splits in scores.items()
            for number, values in splits.items()
        }
    return replace_file(trial_folder / _SCORES_FILE, safetensors.numpy.save(arrays))


def read_test_scores(
    folder: SweepFolder, trial: TrialRecord, composition: Composition
) -> Scores | None:
    if _SCORES_FILE not in trial.files:
        return None
    arrays = safetensors.numpy.load(trial.read_bytes(folder.trial_folder(trial.name), _SCORES_FILE))
    return {
        int(key.removeprefix(f"{composition}.")): values.astype(np.float64)
        for key, values in arrays.items()
        if key.startswith(f"{composition}.")
    }
