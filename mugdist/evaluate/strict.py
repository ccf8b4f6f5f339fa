"""The strict test, which is not in the paper: items that PLANE's adjectives alone cannot solve."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from mugdist.config.adjectives import CARRYING_OVER, KEEPING_THE_NOUN
from mugdist.data.holdout import lot_of
from mugdist.data.vocabulary import Vocabulary
from mugdist.evaluate.benchmarks import Splits
from mugdist.evaluate.items import UNCLASSIFIED, Item
from mugdist.evaluate.judge import Predictor, Scores
from mugdist.evaluate.kinds import SEED, false_hypernyms
from mugdist.evaluate.summary import mean_and_error
from mugdist.evaluate.taxonomy import Edge, Taxonomy

_MATCHING_RATIO = 1.5  # the most between two matched adjectives' counts


class Derived(NamedTuple):
    item: Item
    is_unseen: bool  # whether the true pair behind it is no edge of the training graph


def true_pairs(items: Sequence[Item]) -> list[Edge]:
    """Every type 2 item is built on a true (noun, hypernym), whatever its label."""
    return sorted({_pair(item) for item in _sources(items)})


def derive(items: Sequence[Item], taxonomy: Taxonomy) -> dict[str, list[Derived]]:
    """From the type 2 items of one split. docs/beyond.md states the rule."""
    pairs = true_pairs(items)
    false = false_hypernyms(pairs, taxonomy)
    sets: dict[str, list[Derived]] = {"type_3": [], "false_hypernym": [], "reversed": []}
    one_way = {(noun, kind) for noun, kind in pairs if not taxonomy.reaches(kind, noun)}
    for item in _sources(items):
        is_unseen = not taxonomy.was_trained(*_pair(item))
        carried = item._replace(
            conclusion=(item.adjective, *item.conclusion),
            entails=item.adjective_class in CARRYING_OVER,
            inference_type=3,
        )
        sets["type_3"].append(Derived(carried, is_unseen))
        if item.entails and _pair(item) in false:
            twin = item._replace(conclusion=(false[_pair(item)],), entails=False)
            sets["false_hypernym"] += [Derived(item, is_unseen), Derived(twin, is_unseen)]
        if item.entails and _pair(item) in one_way:
            noun, kind = _pair(item)
            twin = item._replace(premise=(item.adjective, kind), conclusion=(noun,), entails=False)
            sets["reversed"] += [Derived(item, is_unseen), Derived(twin, is_unseen)]
    return sets


def match_frequencies(items: Sequence[Item], counts: Mapping[str, int]) -> list[Item]:
    """Equally many items of each intensional adjective, and of another as frequent as it."""
    by_label: dict[bool, dict[str, list[Item]]] = {False: {}, True: {}}
    for item in sorted(
        items, key=lambda i: lot_of(SEED, (" ".join(i.premise), " ".join(i.conclusion)))
    ):
        follows_class = item.inference_type < 3 and item.entails == (
            item.adjective_class in KEEPING_THE_NOUN
        )
        if follows_class and item.adjective_class != UNCLASSIFIED and counts.get(item.adjective):
            by_label[item.entails].setdefault(item.adjective, []).append(item)
    matched: list[Item] = []
    for adjective, false in by_label[False].items():
        gaps = {word: abs(math.log(counts[word] / counts[adjective])) for word in by_label[True]}
        if gaps and gaps[nearest := min(gaps, key=gaps.__getitem__)] <= math.log(_MATCHING_RATIO):
            pairs = zip(false, by_label[True].pop(nearest), strict=False)
            matched += [item for pair in pairs for item in pair]
    return matched


class StrictTest:
    def __init__(
        self, splits: Splits, taxonomy: Taxonomy, vocabulary: Vocabulary | None = None
    ) -> None:
        """`vocabulary` has the counts for the set `matched_frequency`."""
        derived = {number: derive(items, taxonomy) for number, items in splits.items()}
        counts = _adjective_counts(splits, vocabulary) if vocabulary else {}
        for number, items in splits.items():
            matched = match_frequencies(items, counts)
            derived[number]["matched_frequency"] = [Derived(item, False) for item in matched]
        self._sets = {
            name: {number: sets[name] for number, sets in derived.items() if sets[name]}
            for name in ("type_3", "false_hypernym", "reversed", "matched_frequency")
        }

    def figures(self, predictors: Mapping[str, Predictor]) -> dict[str, Any]:
        """By set, subset and predictor. A subset that lacks a label in every split is left out."""
        figures: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
        for name, splits in self._sets.items():
            items = {number: [each.item for each in split] for number, split in splits.items()}
            for title, predict in predictors.items() if items else ():
                scores = predict(items)
                for subset in ("all", "unseen"):
                    if figure := _balanced_accuracy(splits, scores, subset == "unseen"):
                        figures[name][subset][title] = figure
        return {name: dict(subsets) for name, subsets in figures.items()}


def _balanced_accuracy(
    splits: Mapping[int, list[Derived]], scores: Scores, only_unseen: bool
) -> dict[str, Any] | None:
    accuracies, sizes = [], []
    for number, split in splits.items():
        counts = np.array([each.is_unseen or not only_unseen for each in split])
        entails = np.array([each.item.entails for each in split])[counts]
        is_right = (scores[number] >= 0)[counts] == entails
        if entails.any() and not entails.all():
            accuracies.append(float(is_right[entails].mean() + is_right[~entails].mean()) / 2)
            sizes.append(len(entails))
    if not accuracies:
        return None
    mean, error = mean_and_error(accuracies)
    return {"balanced_accuracy": mean, "standard_error": error, "items": fmean(sizes)}


def _adjective_counts(splits: Splits, vocabulary: Vocabulary) -> dict[str, int]:
    known = {i.adjective for items in splits.values() for i in items} & vocabulary.ids.keys()
    return {word: int(vocabulary.corpus_count[vocabulary.ids[word]]) for word in known}


def _sources(items: Sequence[Item]) -> list[Item]:
    return [
        item
        for item in items
        if (item.inference_type, len(item.premise), len(item.conclusion)) == (2, 2, 1)
        and item.adjective_class != UNCLASSIFIED
    ]


def _pair(item: Item) -> Edge:
    return item.premise[-1], item.conclusion[-1]
