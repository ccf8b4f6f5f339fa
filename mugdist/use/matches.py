"""The best words for texts, which may be phrases: their neighbours, and their tails."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from mugdist.data.words import Ids
from mugdist.links.predictor import NUMBERS_HELD, Predictor, Scope
from mugdist.links.scorers import CosineScorer
from mugdist.links.search import Entries, blocks, groups, search
from mugdist.model.arrays import Array
from mugdist.model.model import Model


class Match(NamedTuple):
    word: str
    score: float


def neighbours(
    model: Model, phrases: Ids, rows_of: Callable[[Ids], Array], count: int
) -> list[list[Match]]:
    """Return the words with the highest cosines, apart from each phrase's own."""
    found, words = [], np.arange(len(model.words))
    for block in blocks(len(phrases), NUMBERS_HELD // max(model.layout.width, count)):
        own = phrases[block]
        excluded = np.arange(len(own)).repeat(2), own.ravel()
        best = search(CosineScorer(model, rows_of(own)), words, count, excluded)
        found += _matches(model, [best], len(own))
    return found


def tails(predictor: Predictor, phrases: Ids, sides: list[int], count: int) -> list[list[Match]]:
    """Return the best answers to each phrase, under its row of the model's relations."""
    found: dict[int, list[Match]] = {}
    for side, places in groups(np.array(sides)):
        distinct, inverse = np.unique(phrases[places], axis=0, return_inverse=True)
        best = predictor.best_of_each([Scope(side, distinct)], count)
        matches = _matches(predictor.model, (entries for _, entries in best), len(distinct))
        found.update(zip(places.tolist(), (list(matches[at]) for at in inverse), strict=True))
    return [found[at] for at in range(len(sides))]


def _matches(model: Model, parts: Iterable[Entries], queries: int) -> list[list[Match]]:
    found: list[list[Match]] = [[] for _ in range(queries)]
    for places, ids, scores in parts:
        matches = map(Match, model.words.take(ids), scores.tolist())
        for place, match in zip(places.tolist(), matches, strict=True):
            found[place].append(match)
    return found
