"""Fitting the probability of a link, when a model is written. docs/prediction.md defines it.

Take a relation's candidates that no training or validation triple states, in order of score. The
probability at some place in that list is the number of validation triples that score about as
high, for each candidate that does. A relation's list is too long to make, so it is estimated from
samples of its words.
"""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from mugdist.config.settings import Graph
from mugdist.data.dataset import Dataset
from mugdist.data.words import Ids
from mugdist.errors import DatasetReplacedError
from mugdist.links.candidates import words_for
from mugdist.links.known import DatasetLinks, Pairs, is_among, keys_of
from mugdist.links.names import relations_of
from mugdist.links.predictor import Floats, Predictor, Scope, score_links
from mugdist.links.scorers import cost_of_a_link
from mugdist.links.search import blocks
from mugdist.model.model import Model
from mugdist.model.saved import open_model, save_links
from mugdist.numerics import hashing
from mugdist.progress import Progress

_MULTIPLY_ADDS = 2**38  # for all of a graph's relations; a core takes about five seconds
# Each relation also costs a few passes over the words, so only so many get a curve of their own.
_WORDS_TIMES_RELATIONS, _FEWEST_RELATIONS, _MOST_RELATIONS = 2**30, 16, 512
_LINKS_PER_SAMPLE = 4096
_MOST_WORDS = 2**16  # of a side, in a sample
_MOST_TRIPLES = 2**15  # of a relation's validation triples
# The list is cut at these places, in multiples of the relation's training triples. So a bin means
# about the same for a large relation as for a small one.
_CUTS = np.append(0, 2.0 ** np.arange(-12, 36))
_ENOUGH_TRIPLES = 32
_PRIOR_TRIPLES = 4  # within a bin, what the bins around it suggest counts as this many triples
_NEARBY = (0.25, 0.5, 1, 0.5, 0.25)  # how much the bins around a bin count towards it
_HIGHEST = 0.99
_SAMPLE_KEY = np.uint64(0x11A5)
_log = logging.getLogger(__name__)


class _Bins(NamedTuple):
    """One relation's list, cut at `_CUTS`. The bins past its end are empty."""

    scores: Floats  # in the middle of each bin
    links: Floats
    true: Floats  # the validation triples that score like those links


def fit_links(folder: Path, dataset: Dataset) -> None:
    """Give a model that is still staged the sides of its relations, and its probabilities."""
    model, manifest = open_model(folder, lazy=True, never_whole=True)
    links = DatasetLinks(dataset, model, is_own=True)
    try:
        with Progress("preparing the model for predictions"):
            sides = links.sides()
            probabilities = fit_probabilities(replace(model, sides=sides), links)
    except DatasetReplacedError:
        if model.good_turing_weight:  # without the sides it would rank otherwise than it validated
            raise
        _log.warning("%s is gone, so the model's links will have no probabilities", dataset.folder)
        return
    save_links(folder, manifest, sides, probabilities)


def fit_probabilities(model: Model, links: DatasetLinks) -> NDArray[np.float32] | None:
    """Return `Model.probabilities`."""
    knots = np.full((len(model.relation_names), 2, len(_CUTS) - 1), np.nan, np.float32)
    with threadpool_limits(1):  # so that the result does not depend on the machine's cores
        for graph in model.graphs:
            if "valid" in links.dataset.manifest.graphs[graph].held_out:
                bins = _bins_of_graph(model, graph, links)
                prior = _mean_curve(_Bins(*np.sum([*bins.values()], axis=0)))
                for relation, own in bins.items():
                    knots[relation] = own.scores[::-1], _shrunk(own, prior)[::-1]
                # The smallest relations take the median of the smaller half of those.
                others = [r for r in relations_of(model, graph) if r not in bins]
                knots[others] = np.median(knots[[*bins][len(bins) // 2 :]], axis=0)
    return None if np.isnan(knots).all() else knots


def _bins_of_graph(model: Model, graph: Graph, links: DatasetLinks) -> dict[int, _Bins]:
    """Return the bins of the graph's largest relations, the largest first."""
    sides = model.sides
    assert sides
    most = _WORDS_TIMES_RELATIONS // (len(model.words) + len(sides.words))
    relations = sorted(relations_of(model, graph), key=lambda r: -sides.of(2 * r)[1].sum())
    relations = relations[: max(_FEWEST_RELATIONS, min(most, _MOST_RELATIONS))]
    trained, valid = links.pairs(relations, ["train"]), links.pairs(relations, ["valid"])
    budget = _MULTIPLY_ADDS // cost_of_a_link(model) // len(relations)
    return {r: _bins(model, r, trained.pop(r), valid.pop(r), budget) for r in relations}


def _bins(model: Model, relation: int, trained: Pairs, valid: Pairs, budget: int) -> _Bins:
    predictor = Predictor(model, {relation: np.concatenate([trained, valid])}, may_use_a_gpu=False)
    scores, places = _estimate_list(predictor, relation, budget)
    cuts = np.minimum(_CUTS * max(1, len(trained)), places[-1])

    stride = 1 + len(valid) // _MOST_TRIPLES
    valid = np.unique(valid[::stride], axis=0)
    is_listed = (valid[:, 0] != valid[:, 1]) & ~is_among(keys_of(valid), np.sort(keys_of(trained)))
    for end, side in enumerate((2 * relation + 1, 2 * relation)):
        is_listed &= is_among(valid[:, end], words_for(model, side))
    own = score_links(model, np.insert(valid[is_listed], 1, relation, axis=1))
    # A triple that outscores the first link of a sample lies anywhere before that link.
    found = np.exp(np.interp(-own, -scores, np.log(places)))
    first = np.sum(own > scores[0])
    below = np.sort(found[own <= scores[0]]).searchsorted(cuts, side="right")
    true = stride * np.diff(below + first * np.minimum(cuts / places[0], 1))

    middles = np.log(np.maximum((cuts[1:] + cuts[:-1]) / 2, places[0]))
    return _Bins(np.interp(middles, np.log(places), scores), np.diff(cuts), true)


def _estimate_list(predictor: Predictor, relation: int, budget: int) -> tuple[Floats, Floats]:
    """Return some descending scores, and how many of the relation's links score at least so high.

    The best links of a large sample show the top of the list. Each further sample has a sixteenth
    of the links, so that its best ones reach that much deeper.
    """
    heads, tails = (_WordSample(predictor.model, side) for side in (2 * relation + 1, 2 * relation))
    scores, places = np.empty(0), np.empty(0)
    while True:
        fewer = min(heads.size, tails.size, math.isqrt(budget))
        more = budget // max(1, fewer)
        sizes = (fewer, more) if heads.size <= tails.size else (more, fewer)
        (asking, of_heads), (candidates, of_tails) = heads.take(sizes[0]), tails.take(sizes[1])
        scope = Scope(2 * relation, asking, candidates, keeps_types=True)
        best = predictor.best_overall([scope], _LINKS_PER_SAMPLE, is_exact=False)
        weights = of_heads[asking.searchsorted(best.triples[:, 0])]
        weights *= of_tails[candidates.searchsorted(best.triples[:, 2])]
        is_deeper = best.scores < scores.min(initial=np.inf)
        scores = np.append(scores, best.scores[is_deeper])
        places = np.append(places, places.max(initial=0) + weights[is_deeper].cumsum())
        pairs = len(asking) * len(candidates)
        if len(best.scores) < _LINKS_PER_SAMPLE or pairs <= _LINKS_PER_SAMPLE:
            return (scores, places) if len(scores) else (np.zeros(1), np.ones(1))
        budget = max(pairs // 16, _LINKS_PER_SAMPLE)


class _WordSample:
    """Priority sampling of a side's candidates (Duffield, Lund and Thorup 2007).

    Frequent words have most of the best links, so they are preferred, and then weigh less.
    """

    def __init__(self, model: Model, side: int) -> None:
        assert model.sides
        words = words_for(model, side)
        self.size = min(len(words), _MOST_WORDS)
        # Half of the weight is spread evenly, for the words that are new to the side.
        even = (1 + model.sides.of(side)[1].sum()) / max(1, len(words))
        self._words, self._weights, self._priorities = words[:0], np.empty(0), np.empty(0)
        for block in blocks(len(words), 4 * _MOST_WORDS):
            weights = model.sides.counts_of(side, words[block]) + even
            uniform = (hashing.draws(_SAMPLE_KEY + np.uint64(side), words[block]) + 1.0) / 2**64
            priorities = np.append(self._priorities, weights / uniform)
            first = np.argsort(-priorities)[: _MOST_WORDS + 1]
            self._words = np.append(self._words, words[block])[first]
            self._weights, self._priorities = (
                np.append(self._weights, weights)[first],
                priorities[first],
            )

    def take(self, size: int) -> tuple[Ids, Floats]:
        """Return up to so many of the words, ascending, and how many words each stands for."""
        size = min(size, self.size)
        threshold, order = self._priorities[size:].max(initial=0), self._words[:size].argsort()
        return self._words[order], np.maximum(1, threshold / self._weights[order])


def _mean_curve(total: _Bins) -> Floats:
    """Return each bin's probability over all relations.

    A bin with few triples takes in those after it, until it has enough.
    """
    true, links = (np.append(0, each.cumsum()) for each in (total.true, total.links))
    starts = np.minimum(np.arange(len(total.links)), np.count_nonzero(total.links) - 1)
    stops = true.searchsorted(true[starts] + _ENOUGH_TRIPLES).clip(max=len(starts))
    # Half a triple more keeps every probability above zero.
    curve: Floats = (true[stops] - true[starts] + 0.5) / (links[stops] - links[starts])
    return curve


def _shrunk(own: _Bins, prior: Floats) -> Floats:
    """Return a relation's curve, which never rises. The empty bins at its end repeat the last.

    The mean curve is scaled twice, each time by the relation's triples that were found over those
    that were expected: first around each bin, and then within it.
    """
    from scipy.optimize import isotonic_regression  # it takes half a second to import

    found, expected = (np.convolve(n, _NEARBY, "same") for n in (own.true, prior * own.links))
    smooth = prior * (found + 1) / (expected + 1)
    filled = int(np.count_nonzero(own.links))
    curve = (smooth * (own.true + _PRIOR_TRIPLES) / (smooth * own.links + _PRIOR_TRIPLES))[:filled]
    falling = isotonic_regression(curve, weights=own.links[:filled], increasing=False).x
    return np.pad(np.minimum(falling, _HIGHEST), (0, len(prior) - filled), mode="edge")
