"""PLANE: does an adjective-noun phrase entail a noun or another phrase?"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from mugdist.config.settings import Composition
from mugdist.evaluate.benchmarks import Item, Splits
from mugdist.evaluate.summary import mean_and_error
from mugdist.model.model import Model

_Answered = list[tuple[Item, bool]]


def answers(model: Model, items: Sequence[Item], composition: Composition) -> list[bool]:
    """An item with an unknown word is answered "no", and so is one whose score is NaN."""
    known = [index for index, item in enumerate(items) if _is_covered(model, item)]
    scores = model.entailment_scores(
        [items[index].premise for index in known],
        [items[index].conclusion for index in known],
        composition,
    )
    said_yes = dict(zip(known, (scores >= 0).tolist(), strict=True))  # sigmoid(score) >= 0.5
    return [said_yes.get(index, False) for index in range(len(items))]


def evaluate_plane(model: Model, splits: Splits, composition: Composition) -> dict[str, Any]:
    """Every figure is a mean over splits."""
    by_number = {
        number: list(zip(items, answers(model, items, composition), strict=True))
        for number, items in splits.items()
    }
    answered = list(by_number.values())
    return {
        **_summary(answered),
        "splits": {str(number): _accuracy(split) for number, split in by_number.items()},
        "coverage": fmean(fmean(_is_covered(model, i) for i in items) for items in splits.values()),
        "yes_share": fmean(fmean(answer for _, answer in split) for split in answered),
        "by_class": _breakdown(answered, lambda item: item.adjective_class),
        "by_type": _breakdown(answered, lambda item: str(item.inference_type)),
        "by_class_and_type": _breakdown(
            answered, lambda item: f"{item.adjective_class}_{item.inference_type}"
        ),
    }


def _is_covered(model: Model, item: Item) -> bool:
    return model.knows(item.premise + item.conclusion)


def _accuracy(split: _Answered) -> float:
    return fmean(answer == item.entails for item, answer in split)


def _summary(splits: list[_Answered]) -> dict[str, float | None]:
    accuracy, error = mean_and_error(map(_accuracy, splits))
    return {"accuracy": accuracy, "standard_error": error}


def _breakdown(splits: list[_Answered], group_of: Callable[[Item], str]) -> dict[str, Any]:
    groups: dict[str, dict[int, _Answered]] = defaultdict(lambda: defaultdict(list))
    for number, split in enumerate(splits):
        for item, answer in split:
            groups[group_of(item)][number].append((item, answer))
    return {name: _summary(list(groups[name].values())) for name in sorted(groups)}
