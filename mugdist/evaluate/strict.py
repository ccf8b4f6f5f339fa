"""The strict test, which is not in the paper: items that PLANE's adjectives alone cannot solve."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np

from mugdist.data.closure import ancestors
from mugdist.data.english import singulars
from mugdist.disk.storage import Json
from mugdist.entailment.facts import Facts
from mugdist.entailment.items import (
    CARRYING_OVER,
    KEEPING_THE_NOUN,
    UNCLASSIFIED,
    Item,
    hypernym_items,
    shuffle_key,
    true_pairs,
)
from mugdist.evaluate.measures import mean_and_error
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.splits import Predictor, Scores, Splits
from mugdist.files.text import normalise_word

Edge = tuple[str, str]  # a noun and its kind
Kinds = Callable[[str], set[str]]  # from a noun to itself and all that it is a kind of

_SEED = "strict-1"  # changing this changes the items
_MATCHING_RATIO = 1.5  # the largest ratio between two matched adjectives' counts


class StrictItem(NamedTuple):
    item: Item
    is_unseen: bool  # whether nothing that the model was given states its true pair


def kinds_in(parents: Callable[[str], Sequence[str]], is_closed: bool = False) -> Kinds:
    """Follow `parents` upwards, from a noun and from its singulars, since PLANE's are plural."""
    parents = functools.cache(parents)

    @functools.cache
    def kinds(noun: str) -> set[str]:
        # In a closed graph, a further step could only pass from one sense to another.
        above = (parents(w) if is_closed else ancestors(w, parents) for w in _forms(noun))
        return _forms(noun).union(*above)

    return kinds


def derive(
    items: Sequence[Item], kinds: Kinds, stated: Container[Edge]
) -> dict[str, list[StrictItem]]:
    """Return the sets that follow from a split's type 2 items. docs/evaluation.md has the rule."""
    pairs = true_pairs(items)
    false = _false_hypernyms(pairs, kinds)
    sets: dict[str, list[StrictItem]] = {"type_3": [], "false_hypernym": [], "reversed": []}
    for item in hypernym_items(items):
        noun, kind = item.nouns
        carried = item._replace(
            conclusion=(item.adjective, kind),
            entails=item.adjective_class in CARRYING_OVER,
            inference_type=3,
        )
        derived = {"type_3": [carried]}
        if item.entails and item.nouns in false:
            twin = item._replace(conclusion=(false[item.nouns],), entails=False)
            derived["false_hypernym"] = [item, twin]
        if item.entails and kinds(kind).isdisjoint(_forms(noun)):
            twin = item._replace(premise=(item.adjective, kind), conclusion=(noun,), entails=False)
            derived["reversed"] = [item, twin]
        for name, each in derived.items():
            sets[name] += [StrictItem(new, item.nouns not in stated) for new in each]
    return sets


def _false_hypernyms(pairs: Sequence[Edge], kinds: Kinds) -> dict[Edge, str]:
    """Return a false hypernym for each true pair that can swap hypernyms with another pair.

    Because of the swaps, each hypernym is as often true as false, and gives nothing away by itself.
    """
    true: dict[str, set[str]] = defaultdict(set)
    for noun, kind in pairs:
        true[noun] |= kinds(noun) | kinds(kind)
    forms = {kind: _forms(kind) for _, kind in pairs}
    waiting: list[Edge] = []
    found: dict[Edge, str] = {}
    for noun, kind in sorted(pairs, key=lambda pair: shuffle_key(_SEED, pair)):
        partners = (
            (other, its_kind)
            for other, its_kind in waiting
            if true[noun].isdisjoint(forms[its_kind]) and true[other].isdisjoint(forms[kind])
        )
        if partner := next(partners, None):
            waiting.remove(partner)
            found |= {(noun, kind): partner[1], partner: kind}
        else:
            waiting.append((noun, kind))
    return found


def _forms(noun: str) -> set[str]:
    """Return the noun and its possible singulars. A wrong one only makes a check stricter."""
    return {noun, *singulars(noun)}


def match_frequencies(items: Sequence[Item], counts: Mapping[str, int]) -> list[Item]:
    """Return items on which the adjective's frequency does not predict the label.

    Each intensional adjective is matched with a non-intensional one of about the same frequency,
    and both give equally many items.
    """
    by_label: dict[bool, dict[str, list[Item]]] = {False: {}, True: {}}
    for item in sorted(
        items, key=lambda i: shuffle_key(_SEED, (" ".join(i.premise), " ".join(i.conclusion)))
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
        self, splits: Splits, kinds: Kinds, stated: Container[Edge], counts: Mapping[str, int]
    ) -> None:
        """Derive the test's sets. `counts` are the adjectives' frequencies in the corpus."""
        derived = {number: derive(items, kinds, stated) for number, items in splits.items()}
        for number, items in splits.items():
            matched = match_frequencies(items, counts)
            derived[number]["matched_frequency"] = [StrictItem(item, False) for item in matched]
        self._sets = {
            name: {number: sets[name] for number, sets in derived.items() if sets[name]}
            for name in ("type_3", "false_hypernym", "reversed", "matched_frequency")
        }

    @classmethod
    def of(cls, splits: Splits, model: ModelView, facts: Facts) -> Self:
        """Derive it from a calibration's facts, which count as given to the model."""
        assert model.dataset
        vocabulary, items = model.dataset.vocabulary, [i for each in splits.values() for i in each]
        pairs = true_pairs(items)
        is_stated = model.parts_by_graph(pairs, facts)["edge"] if pairs else ()
        stated = {pair for pair, flag in zip(pairs, is_stated, strict=True) if flag}
        known = {item.adjective for item in items} & vocabulary.ids.keys()
        counts = {word: int(vocabulary.corpus_count[vocabulary.ids[word]]) for word in known}
        kinds = kinds_in(
            lambda word: [*map(normalise_word, facts.tails("kinds", word))],
            model.dataset.has_closed_taxonomy,
        )
        return cls(splits, kinds, stated, counts)

    def figures(self, predictors: Mapping[str, Predictor]) -> Json:
        """Score each predictor. A set is left out unless some split of it has both labels."""
        figures: Json = defaultdict(lambda: defaultdict(dict))
        for name, splits in self._sets.items():
            items = {number: [each.item for each in split] for number, split in splits.items()}
            for title, predict in predictors.items() if items else ():
                scores = predict(items)
                if whole := _balanced_accuracy(splits, scores, only_unseen=False):
                    figures[name]["all"][title] = whole
                if whole and name != "matched_frequency":
                    unseen = _balanced_accuracy(splits, scores, only_unseen=True)
                    figures[name]["unseen"][title] = unseen or dict.fromkeys(whole) | {"items": 0}
        return {name: dict(subsets) for name, subsets in figures.items()}


def _balanced_accuracy(
    splits: Mapping[int, list[StrictItem]], scores: Scores, only_unseen: bool
) -> Json | None:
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
