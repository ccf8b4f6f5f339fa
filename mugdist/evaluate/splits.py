"""Reading PLANE's validation and test splits, and pairing them by their numbers."""

import json
import re
from pathlib import Path
from typing import Literal

from mugdist.entailment.items import Item, read_items
from mugdist.errors import MugdistError
from mugdist.files.archives import files_in

Part = Literal["validation", "test"]
PARTS: tuple[Part, ...] = ("validation", "test")
Splits = dict[int, list[Item]]  # by the number in the file's name


class OwnItems(Splits):
    """The one split of a file that the user gave by itself."""

    def __init__(self, name: str, items: list[Item]) -> None:
        super().__init__({0: items})
        self.name = name


def encode_plane(plane: dict[Part, Splits]) -> bytes:
    """Return the copy that a sweep keeps. Its checksum is the sweep's `plane_fingerprint`."""
    return json.dumps(plane).encode()


def is_paired(plane: dict[Part, Splits]) -> bool:
    return len(plane) == len(PARTS) and not describe_unpaired(plane)


def describe_unpaired(plane: dict[Part, Splits]) -> str:
    """Return a complaint if both parts are there with different splits, or else nothing."""
    if len(plane) < len(PARTS) or list(plane["validation"]) == list(plane["test"]):
        return ""
    return (
        f"PLANE's validation splits {list(plane['validation'])} do not pair with its test "
        f"splits {list(plane['test'])}"
    )


def read_plane(folder: Path) -> dict[Part, Splits]:
    if not folder.exists():
        raise MugdistError(f"{folder}: no such folder")
    if folder.is_dir():
        paths = {part: files_in(folder / "plane" / part) for part in PARTS}
    else:
        members = files_in(folder)
        paths = {part: [path for path in members if path.parent.name == part] for part in PARTS}
    return {part: _read_splits(each) for part, each in paths.items() if each}


def _read_splits(paths: list[Path]) -> Splits:
    """Read the splits by the number in each file's name.

    A lone file needs no number. The number pairs a validation split with its test split.
    """
    numbered: dict[int, Path] = {}
    for path in paths:
        digits = re.findall(r"\d+", path.name.split(".")[0])
        if not digits and len(paths) > 1:
            raise MugdistError(f"{path}: a split's name must hold its number, like split_0.csv")
        number = int(digits[-1]) if digits else 0
        if number in numbered:
            raise MugdistError(f"{path}: split {number} is also {numbered[number].name}; keep one")
        numbered[number] = path
    return {number: read_items(numbered[number]) for number in sorted(numbered)}
