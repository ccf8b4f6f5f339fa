"""The search for the best links, against brute force. `tests/gpu.sh` runs it on a GPU."""

import dataclasses
import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from support import ON_GPU

from mugdist.data.sides import Sides
from mugdist.data.vocabulary import EntityTypes
from mugdist.data.words import Words
from mugdist.links import predictor, search
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.model import Model


def random_model(random, architecture, words=40):
    """It has two relations and three types. Some words have the same row, so their links tie."""
    rows = random.normal(size=(words, 6)).astype(np.float32) / 2
    rows[-4:] = rows[0]
    parts = len(ARCHITECTURES[architecture].parts)
    names = [("kg", "r"), ("kg", "s")]
    joins = dict(zip(names, ([("a", "b"), ("b", "c"), ("b", "")], [("c", "c")]), strict=True))
    knots = np.sort(random.random((2, 2, 5)), axis=2) * [[8], [1]] - [[4], [0]]
    return Model(
        ARCHITECTURES[architecture],
        Words.of(map(str, range(words))),
        rows,
        names,
        random.normal(size=(4, parts, 4)).astype(np.float32),
        types=EntityTypes(["a", "b", "c"], random.integers(-1, 3, words).astype(np.int16), joins),
        probabilities=knots.astype(np.float32),
    )


@settings(max_examples=60)
@given(
    strategies.integers(0, 10**6),
    strategies.sampled_from(["AttE", "ComplEx", "RotH", "TransE"]),
    strategies.sampled_from([1, 3, 50, 10**4]),
    strategies.sampled_from([None, "cuda" if ON_GPU else "cpu"]),
)
def test_the_search_equals_brute_force(seed, architecture, count, device):
    random = np.random.default_rng(seed)
    model = random_model(random, architecture)
    if seed % 2:
        sides = Sides.count([random.integers((40, 2, 40), size=(60, 3))], (4, 40))
        members = {"kg": np.ones(40, bool)}
        model = dataclasses.replace(model, sides=sides, members=members, good_turing_weight=1)
    known = {r: random.integers(40, size=(300, 2)).astype(np.int32) for r in (0, 1)}
    kinds, stated = np.array([*model.types.names, ""])[model.types.of_word], set()
    for relation, pairs in known.items():
        stated |= {(head, relation, tail) for head, tail in pairs.tolist()}
    every = [
        (h, r, t)
        for h, r, t in itertools.product(range(40), (0, 1), range(40))
        if h != t and (h, r, t) not in stated
        if (kinds[h], kinds[t]) in model.types.joins[model.relation_names[r]]
    ]
    every = np.array(every).reshape(-1, 3)
    every = predictor.Links(every, predictor.score_links(model, every))
    allowed = {*map(tuple, every.triples.tolist())}
    tile = int(random.integers(1, 9)), int(random.integers(1, 30)), 64
    with (
        mock.patch.multiple(search, TILE_ON_A_CPU=tile, TILE_ON_A_GPU=tile),
        mock.patch.multiple(predictor, NUMBERS_HELD=60, device_for=lambda *_: device),
    ):
        searching = predictor.Predictor(model, known)
        scopes = [predictor.Scope(side) for side in range(4)]
        for scope in scopes:
            own = every.triples[:, 1] == scope.side // 2
            best = searching.best_overall([scope], count)
            assert {*map(tuple, best.triples.tolist())} <= allowed
            assert best.scores == pytest.approx(-np.sort(-every.scores[own])[:count], abs=1e-4)
            parts = [found for _, found in searching.best_of_each([scope], count)]
            for place, (_, word) in enumerate(scope.listed(model).asking):
                scores = every.scores[own & (every.triples[:, 2 * (scope.side % 2)] == word)]
                found = np.concatenate([part.scores[part.queries == place] for part in parts])
                assert found == pytest.approx(-np.sort(-scores)[:count], abs=1e-4)
        both = searching.best_overall(scopes[::2], count)
    assert len({*map(tuple, both.triples.tolist())} & allowed) == min(count, len(allowed))
    expected = -np.sort(-predictor.probabilities_of(model, every))[:count]
    assert predictor.probabilities_of(model, both) == pytest.approx(expected, rel=1e-3)


def test_the_more_frequent_word_wins_a_tie():
    model = dataclasses.replace(random_model(np.random.default_rng(0), "DistMult"), types=None)
    model.rows[:] = 1
    [(_, found)] = predictor.Predictor(model).best_of_each([predictor.Scope(0, np.array([1]))], 3)
    assert found.words.tolist() == [0, 2, 3]
