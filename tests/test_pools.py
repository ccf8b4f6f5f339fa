"""Pools from one class of words: they stay on their rank, and their expectation is unchanged."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mugdist.bench.costs import chances_within
from mugdist.config.settings import GraphSettings
from mugdist.kernels.interface import Relations, differentiate
from mugdist.kernels.pytorch import TorchBackend
from mugdist.model.geometry import ARCHITECTURES
from mugdist.train.batches import BatchMaker, Share
from mugdist.train.negatives import Draws, NegativeSampler, count_classes

CLASSES = st.sampled_from([1, 2, 4, 16])
WEIGHTS = st.lists(st.sampled_from([0.0, 0.1, 1.0, 3.0, 500.0]), min_size=1, max_size=300).filter(
    any
)
ZIPF = np.arange(1.0, 4001) ** -0.75


def maker_of(weights, own, classes=None, seed=0):
    sampler = NegativeSampler(weights, seed, classes or count_classes(weights, own), own.pool)
    return BatchMaker(own, sampler, 4, 4, slice(0, 1), torch.device("cpu"))


def negatives_of(maker, step, share):
    examples = np.zeros((n := share.stop - share.start, 3), np.int32)
    return maker.on_host(examples, step, share).slots[2 * n :].numpy()


@given(WEIGHTS, CLASSES, st.integers(1, 3))
def test_the_tables_give_each_word_its_own_chance(weights, classes, pool):
    weights = np.trim_zeros(np.array(weights), "b")
    chances = NegativeSampler(weights, 0, classes, pool).chances()
    assert chances == pytest.approx(weights / weights.sum(), rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("chunks", [0, 1, 3, 8, 13], ids="{} chunks".format)
def test_draws_follow_the_weights_whether_or_not_the_classes_divide_the_chunks(chunks):
    weights = np.where(np.arange(4000) % 8 == 5, 0, ZIPF)  # one class is empty
    sampler, draws = NegativeSampler(weights, 0, 8), Draws(0, chunks or 7, 1, chunks)
    words = np.concatenate([sampler.draw(step, draws) for step in range(20_000)])
    for group_of in (lambda ids: ids % 8, lambda ids: np.log2(ids + 1).astype(int)):
        expected = np.bincount(group_of(np.arange(4000)), weights) / weights.sum()
        assert np.bincount(group_of(words)) / len(words) == pytest.approx(expected, abs=0.008)
    assert weights[words].all()


@given(st.integers(1, 700), st.integers(1, 9), st.sampled_from([1, 7, 32]))
def test_the_ranks_shares_are_the_batch_with_the_same_negatives(size, ranks, chunk):
    maker = maker_of(ZIPF, own := GraphSettings(pool=3, chunk=chunk))
    shares = sorted(Share.of(own, size, rank, ranks) for rank in range(ranks))
    assert [n for share in shares for n in range(share.start, share.stop)] == list(range(size))
    parts = np.concatenate([negatives_of(maker, 5, share) for share in shares])
    assert np.array_equal(parts, negatives_of(maker, 5, Share.of(own, size)))


@pytest.mark.parametrize("ranks", [2, 4, 8, 16])
def test_a_ranks_negatives_are_its_own(ranks):
    maker = maker_of(np.ones(2**16), own := GraphSettings())
    for rank in range(ranks):
        assert set(negatives_of(maker, 1, Share.of(own, 1024, rank, ranks)) % ranks) == {rank}


@pytest.mark.parametrize(("rank", "ranks"), [(1, 2), (2, 3), (1, 4)])
def test_the_cost_model_knows_whose_words_a_rank_draws(rank, ranks):
    maker, share = maker_of(ZIPF, own := GraphSettings(pool=4), 8), Share.of(own, 1024, rank, ranks)
    words = np.concatenate([negatives_of(maker, step, share) for step in range(2000)])
    chances = chances_within(ZIPF / ZIPF.sum(), 8, 4, share.start / 1024, share.stop / 1024)
    expected = np.bincount(np.arange(4000) % 8, chances)
    assert np.bincount(words % 8) / len(words) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("words", "settings", "classes"),
    [
        (2034, {"pool": 256}, 1),
        (40_943, {}, 8),
        (10**7, {}, 64),
        (10**6, {"sampler": "independent"}, 1),
    ],
)
def test_a_class_is_far_larger_than_a_pool(words, settings, classes):
    assert count_classes(np.ones(words), GraphSettings(**settings)) == classes


@pytest.mark.parametrize("weights", [np.ones(4000), ZIPF], ids=["uniform", "degree"])
@pytest.mark.parametrize(
    "settings", [{}, {"loss": "softmax"}, {"loss": "adversarial"}, {"corrupt": "both"}], ids=str
)
def test_the_expected_gradient_is_that_of_pools_from_all_words(weights, settings):
    """One example fills the batch. Rows are summed by class, where a wrong weight would show."""
    own, generator = GraphSettings(pool=8, chunk=1, **settings), torch.Generator().manual_seed(0)
    table = 0.3 * torch.randn(4000, 6, generator=generator, dtype=torch.float64)
    values = 0.3 * torch.randn(1, 1, 4, generator=generator, dtype=torch.float64)
    examples, sums = np.tile(np.int32([[10, 0, 21]]), (100_000, 1)), []
    for classes in (1, 4):
        batch = maker_of(weights, own, classes).on_host(examples, 0, Share.of(own, len(examples)))
        relations = Relations(values, torch.zeros_like(values))
        _, of_rows = differentiate(TorchBackend(ARCHITECTURES["TransE"]), batch, table, relations)
        sums.append(torch.cat([of_rows.view(-1, 8, 6).sum(0).flatten(), relations.gradient[0, 0]]))
    assert (sums[1] - sums[0]).norm() < 0.02 * sums[0].norm()
