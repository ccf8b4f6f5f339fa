"""PLANE's validation and test splits, and the figures of a model or a control on them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mugdist.disk.storage import Record
from mugdist.entailment.items import Item, read_items
from mugdist.errors import MugdistError
from mugdist.evaluate.measures import Flags, area_under_roc, central_range, mean_and_error
from mugdist.files.archives import files_in

Part = Literal["validation", "test"]
PARTS: tuple[Part, ...] = ("validation", "test")
Splits = dict[int, list[Item]]  # by the number in the file's name
# Each item's score, by split. A score of 0 or more means "yes", and NaN marks an unknown word.
Scores = Mapping[int, NDArray[np.float64]]
Predictor = Callable[[Splits], Scores]
ONE_SIDED_SHARE = 0.9
RESAMPLES = 2000
Groups = Mapping[int, Mapping[str, Flags]]  # each group's members, by split
_GROUPINGS: dict[str, Callable[[Item], str]] = {
    "by_class": lambda item: item.adjective_class,
    "by_type": lambda item: str(item.inference_type),
    "by_class_and_type": lambda item: f"{item.adjective_class}_{item.inference_type}",
}


class OwnItems(Splits):
    """The one split of a file that the user gave by itself."""

    def __init__(self, name: str, items: list[Item]) -> None:
        super().__init__({0: items})
        self.name = name


def encode_plane(plane: Any) -> bytes:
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


class Accuracy(Record):
    accuracy: float  # the mean over splits
    standard_error: float | None = None


class PlaneFigures(Accuracy):
    """The figures of one predictor on PLANE.

    A stored sweep may lack some of them, and the coin controls have no figures by class or type.
    """

    interval: tuple[float, float] | None = None  # 95%
    auc: float | None = None
    splits: dict[str, float] = {}
    coverage: float | None = None
    yes_share: float | None = None
    one_sided: str | None = None
    by_class: dict[str, Accuracy] = {}
    by_type: dict[str, Accuracy] = {}
    by_class_and_type: dict[str, Accuracy] = {}
    guessers: int = 0  # only of the coin controls

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class LabelledSplits:
    """The validation splits or the test splits, ready to score any number of predictors."""

    def __init__(self, splits: Splits) -> None:
        self.splits = splits
        self.entails = {n: np.array([i.entails for i in items]) for n, items in splits.items()}
        self.groups = {
            grouping: {number: _members(map(key, items)) for number, items in splits.items()}
            for grouping, key in _GROUPINGS.items()
        }
        # The bootstrap resamples adjectives. The splits share them, so one draw serves all splits.
        units = sorted({_unit(item) for items in splits.values() for item in items})
        numbers = {unit: number for number, unit in enumerate(units)}
        self._units = {n: np.array([numbers[_unit(i)] for i in s]) for n, s in splits.items()}
        self._classes = _members(adjective_class for adjective_class, _ in units)

    def __iter__(self) -> Iterator[Item]:
        return (item for items in self.splits.values() for item in items)

    def figures(self, scores: Scores) -> PlaneFigures:
        """Return the figures of one predictor. Each is a mean over splits."""
        said_yes = {number: scores[number] >= 0 for number in self.splits}
        is_right = {number: said_yes[number] == self.entails[number] for number in self.splits}
        areas = [area_under_roc(scores[number], self.entails[number]) for number in self.splits]
        defined = [area for area in areas if area is not None]
        yes_share = fmean(map(_share, said_yes.values()))
        overall = _summary(is_right.values())
        return PlaneFigures(
            accuracy=overall.accuracy,
            standard_error=overall.standard_error,
            interval=central_range(self._resampled_accuracies(is_right)),
            auc=fmean(defined) if defined else None,
            splits={str(number): _share(flags) for number, flags in is_right.items()},
            coverage=fmean(_share(~np.isnan(scores[number])) for number in self.splits),
            yes_share=yes_share,
            one_sided=one_sided(yes_share),
            by_class=self.breakdown(scores, self.groups["by_class"]),
            by_type=self.breakdown(scores, self.groups["by_type"]),
            by_class_and_type=self.breakdown(scores, self.groups["by_class_and_type"]),
        )

    def breakdown(self, scores: Scores, groups: Groups) -> dict[str, Accuracy]:
        """Return each group's accuracy, as a mean over the splits that have some of it."""
        parts: dict[str, list[Flags]] = {}
        for number, members in groups.items():
            is_right = (scores[number] >= 0) == self.entails[number]
            for name in (name for name in members if members[name].any()):
                parts.setdefault(name, []).append(is_right[members[name]])
        return {name: _summary(parts[name]) for name in sorted(parts)}

    def _resampled_accuracies(self, is_right: Mapping[int, Flags]) -> NDArray[np.float64]:
        """Return the accuracy of each bootstrap resample, [RESAMPLES].

        Each class of adjectives keeps its share of the items, so the chance level does not change.
        """
        total = np.zeros(RESAMPLES)
        for number, units in self._units.items():
            for name, is_member in self.groups["by_class"][number].items():
                present, positions = np.unique(units[is_member], return_inverse=True)
                right = is_right[number][is_member]
                tallies = np.stack([np.bincount(positions, right), np.bincount(positions)], axis=1)
                columns = np.searchsorted(np.flatnonzero(self._classes[name]), present)
                drawn_right, drawn = (self._draws[name][:, columns] @ tallies).T
                accuracy = np.full(RESAMPLES, _share(right))  # for a draw that misses this split
                np.divide(drawn_right, drawn, out=accuracy, where=drawn > 0)
                total += _share(is_member) * accuracy
        return total / len(self.splits)

    @cached_property
    def _draws(self) -> dict[str, NDArray[np.float64]]:
        """Return how often each adjective is drawn, [RESAMPLES, adjectives], by class."""
        generator = np.random.default_rng(0)
        sizes = {name: int(self._classes[name].sum()) for name in sorted(self._classes)}
        return {
            name: generator.multinomial(size, np.full(size, 1 / size), RESAMPLES).astype(float)
            for name, size in sizes.items()
        }


def by_split(score: Callable[[int, Sequence[Item]], NDArray[np.float64]]) -> Predictor:
    """Make a predictor from a function of a split's number and its items."""
    return lambda splits: {number: score(number, items) for number, items in splits.items()}


def one_sided(yes_share: float) -> str | None:
    """Return the answer that a predictor gives to nearly everything, if there is one."""
    if max(yes_share, 1 - yes_share) < ONE_SIDED_SHARE:
        return None
    return "yes" if yes_share > 0.5 else "no"


def _unit(item: Item) -> tuple[str, str]:
    return item.adjective_class, item.adjective


def _members(names: Iterable[str]) -> dict[str, Flags]:
    each: Sequence[str] = list(names)
    array = np.array(each)
    return {name: array == name for name in sorted(set(each))}


def _share(flags: Flags) -> float:
    return int(flags.sum()) / len(flags)


def _summary(is_right: Iterable[Flags]) -> Accuracy:
    accuracy, error = mean_and_error(map(_share, is_right))
    return Accuracy(accuracy=accuracy, standard_error=error)
