import math

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mugdist.kernels.distinct import distinct
from mugdist.kernels.fused.backend import FusedBackend
from mugdist.kernels.fused.logistic import softplus_to_slopes
from mugdist.kernels.interface import Batch, Rows
from mugdist.kernels.pytorch import TorchBackend
from mugdist.model.geometry import ARCHITECTURES

NAMES = ["RotE", "RefE", "AttE"]


def problem(name, shared, seed=0, n=100, dim=20, words=12, chunk=16, width=5):
    """So few words that ids repeat, and negatives collide with heads and tails."""
    torch.manual_seed(seed)
    ids = torch.randint(words, (2 * n + (math.ceil(n / chunk) if shared else n) * width,))
    unique, slots = distinct(ids)
    batch = Batch(slots, torch.randint(4, (n,)), shared, chunk, width, 1.7 if shared else 1.0)
    table = torch.randn(words, dim + 2) / dim**0.5
    relations = torch.randn(5, len(ARCHITECTURES[name].parts), dim)
    relations[:, 0] /= dim**0.5
    return batch, Rows(table, unique), relations


def gradients(backend, batch, rows, relations):
    relation_gradient = torch.ones_like(relations)  # must be added to, not overwritten
    loss, row_gradient = backend.gradients(batch, rows, relations, relation_gradient)
    return float(loss), row_gradient.clone(), relation_gradient


def assert_matches_autograd(backend, name, batch, rows, relations):
    exact_rows = rows._replace(values=rows.values.double())
    expected = gradients(TorchBackend(ARCHITECTURES[name]), batch, exact_rows, relations.double())
    loss, *found = gradients(backend, batch, rows, relations)
    assert loss == pytest.approx(expected[0], rel=1e-5)
    # A float32 sum gathers rounding with each term, and here one row may have thousands of uses.
    most_uses = int(torch.bincount(batch.slots, minlength=1).max())
    tolerance = 1e-5 + most_uses * torch.finfo(torch.float32).eps / 2
    for ours, exact in zip(found, expected[1:], strict=True):
        assert (ours - exact).norm() <= tolerance * (exact.norm() + 1)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shared", [True, False])
@given(
    sizes=st.fixed_dictionaries(
        {
            "seed": st.integers(0, 2**32),
            "n": st.integers(0, 150),
            "dim": st.sampled_from([2, 6, 32, 70, 300]),
            "words": st.sampled_from([1, 3, 40, 2000]),
            "chunk": st.sampled_from([1, 7, 64]),
            "width": st.sampled_from([1, 5, 35]),
        }
    ),
    threads=st.integers(1, 3),
)
def test_fused_gradients_match_autograd(name, shared, sizes, threads):
    assert_matches_autograd(FusedBackend(name, threads), name, *problem(name, shared, **sizes))


def test_reused_buffers_carry_nothing_from_one_step_to_the_next():
    backend = FusedBackend("AttE", 2)
    for seed, n in enumerate([100, 3, 0, 300, 17, 100]):
        assert_matches_autograd(backend, "AttE", *problem("AttE", seed % 2 == 0, seed, n))


@pytest.mark.parametrize("shared", [True, False])
def test_a_threaded_step_repeats_bit_for_bit(shared):
    inputs = problem("AttE", shared, n=1000, dim=64, words=50)
    first, *repeats = (gradients(FusedBackend("AttE", 2), *inputs) for _ in range(8))
    for loss, *found in repeats:
        assert loss == first[0]
        assert all(map(torch.equal, found, first[1:]))


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("use", [0, 10, -1], ids=["head", "tail", "negative"])
def test_a_non_finite_row_shows_in_the_loss(shared, bad, use):
    batch, rows, relations = problem("RotE", shared, n=10, words=10_000)
    rows.values[rows.positions[batch.slots[use]], -1 if use == -1 else 0] = bad
    assert not math.isfinite(gradients(FusedBackend("RotE", 1), batch, rows, relations)[0])


@pytest.mark.parametrize("fused", [False, True])
def test_adagrad_by_hand(fused):
    backend = FusedBackend("RotE", 2) if fused else TorchBackend(ARCHITECTURES["RotE"])
    table, sums = torch.zeros(3, 4), torch.zeros(3, 3)
    gradient = torch.tensor([[1.0, 7, 2, 0]])  # the vector's mean square is 25
    for _ in range(2):
        backend.update(Rows(table, torch.tensor([2])), sums, gradient, 0.5, 0.1)
    both_steps = 1 + 2**-0.5
    assert table[2].tolist() == pytest.approx([-x * both_steps for x in (0.1, 0.7, 0.1, 0)])
    assert sums[2].tolist() == [50, 8, 0]
    assert not table[:2].any()
    assert not sums[:2].any()


def test_the_vectorised_softplus_is_accurate():
    call = numba.njit(lambda scores: softplus_to_slopes(scores, 2.0))
    for score in [*np.linspace(-40, 40, 801, dtype=np.float32), np.float32(1e30)]:
        slope = np.array([score])
        assert call(slope) == pytest.approx(2 * np.logaddexp(0, float(score)), rel=3e-6, abs=1e-10)
        assert slope[0] == pytest.approx(2 / (1 + math.exp(-score)), rel=3e-6, abs=1e-10)


@given(st.lists(st.integers(0, 30) | st.integers(0, 2**40), max_size=200))
def test_distinct_ids(values):
    unique, slots = distinct(torch.tensor(values, dtype=torch.int64))
    assert sorted(unique.tolist()) == sorted(set(values))
    assert unique[slots].tolist() == values
