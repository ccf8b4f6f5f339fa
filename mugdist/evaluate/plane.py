"""PLANE: does an adjective-noun phrase entail a noun or another phrase?"""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Composition
from mugdist.evaluate.benchmarks import Item, Splits
from mugdist.evaluate.summary import mean_and_error
from mugdist.model.model import Model

_Flags = NDArray[np.bool_]  # one for each item of a split
_GROUPINGS: dict[str, Callable[[Item], str]] = {
    "by_class": lambda item: item.adjective_class,
    "by_type": lambda item: str(item.inference_type),
    "by_class_and_type": lambda item: f"{item.adjective_class}_{item.inference_type}",
}


class _Split:
    """What is the same for every composition, worked out once."""

    def __init__(self, model: Model, items: Sequence[Item]) -> None:
        self._model = model
        self.is_covered = np.array([model.knows(i.premise + i.conclusion) for i in items], bool)
        self._known = [items[index] for index in np.flatnonzero(self.is_covered).tolist()]
        self.entails = np.array([item.entails for item in items], bool)
        self.groups = {name: _members(map(key, items)) for name, key in _GROUPINGS.items()}

    def answers(self, composition: Composition) -> _Flags:
        scores = self._model.entailment_scores(
            [item.premise for item in self._known],
            [item.conclusion for item in self._known],
            composition,
        )
        said_yes = np.zeros_like(self.is_covered)
        said_yes[self.is_covered] = (scores >= 0).numpy()  # sigmoid(score) >= 0.5
        return said_yes


def answers(model: Model, items: Sequence[Item], composition: Composition) -> list[bool]:
    """An item with an unknown word is answered "no", and so is one whose score is NaN."""
    return list(map(bool, _Split(model, items).answers(composition)))


def evaluate_plane(model: Model, splits: Splits, composition: Composition) -> dict[str, Any]:
    """Every figure is a mean over splits."""
    return evaluate_compositions(model, splits, [composition])[composition]


def evaluate_compositions(
    model: Model, splits: Splits, compositions: Sequence[Composition]
) -> dict[Composition, dict[str, Any]]:
    prepared = {number: _Split(model, items) for number, items in splits.items()}
    return {composition: _figures(prepared, composition) for composition in compositions}


def _figures(splits: dict[int, _Split], composition: Composition) -> dict[str, Any]:
    said_yes = {number: split.answers(composition) for number, split in splits.items()}
    is_right = {number: said_yes[number] == split.entails for number, split in splits.items()}

    def breakdown(grouping: str) -> dict[str, Any]:
        groups: dict[str, list[_Flags]] = {}
        for number, split in splits.items():
            for name, is_member in split.groups[grouping].items():
                groups.setdefault(name, []).append(is_right[number][is_member])
        return {name: _summary(groups[name]) for name in sorted(groups)}

    return {
        **_summary(is_right.values()),
        "splits": {str(number): _share(flags) for number, flags in is_right.items()},
        "coverage": fmean(_share(split.is_covered) for split in splits.values()),
        "yes_share": fmean(map(_share, said_yes.values())),
        **{grouping: breakdown(grouping) for grouping in _GROUPINGS},
    }


def _members(names: Iterable[str]) -> dict[str, _Flags]:
    each = list(names)
    array = np.array(each)
    return {name: array == name for name in set(each)}


def _share(flags: _Flags) -> float:
    return int(flags.sum()) / len(flags)


def _summary(is_right: Iterable[_Flags]) -> dict[str, float | None]:
    accuracy, error = mean_and_error(map(_share, is_right))
    return {"accuracy": accuracy, "standard_error": error}
