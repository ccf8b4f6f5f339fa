import math

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import (
    EVERYTHING_ADDED,
    LOSSES,
    NAMES,
    assert_matches_autograd,
    changes,
    gradients,
    problem,
)
from support import relative_error

from mugdist.config.settings import Settings
from mugdist.kernels import select
from mugdist.kernels.distinct import distinct
from mugdist.kernels.fused import products
from mugdist.kernels.fused.backend import FusedBackend
from mugdist.kernels.fused.losses import softplus_to_slopes
from mugdist.kernels.fused.packets import row
from mugdist.kernels.interface import Adagrad
from mugdist.kernels.rows import gather_rows
from mugdist.train.self_check import find_fault

PARTS = {"loss": st.sampled_from(LOSSES), "graphs": st.integers(0, 3)}
PARTS |= {key: st.sampled_from([0, value]) for key, value in EVERYTHING_ADDED.items()}
PARTS |= {"weighted": st.booleans()}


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
            **PARTS,
        }
    ),
    threads=st.integers(1, 3),
    autograd=st.booleans(),
)
def test_fused_gradients_match_autograd(name, shared, sizes, threads, autograd):
    inputs = problem(name, shared, **sizes)
    assert_matches_autograd(inputs.backend(FusedBackend, threads, autograd=autograd), inputs)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("n_borrowed", [None, 0, 1, 70, 400])
@given(
    name=st.sampled_from(NAMES),
    sizes=st.fixed_dictionaries(
        {"seed": st.integers(0, 2**32), "dim": st.sampled_from([2, 30, 32]), **PARTS}
    ),
    threads=st.integers(1, 3),
    autograd=st.booleans(),
)
def test_borrowed_rows_get_their_gradient_and_the_others_their_update(
    shared, n_borrowed, name, sizes, threads, autograd
):
    inputs = problem(name, shared, words=400, **sizes)
    backends = inputs.backend(FusedBackend, threads, autograd=autograd), inputs.backend()
    assert max(map(relative_error, *(changes(b, inputs, n_borrowed) for b in backends))) < 1e-5


@pytest.mark.parametrize(
    ("shared", "loss"), [(True, "logistic"), (True, "adversarial"), (False, "logistic")]
)
@given(
    name=st.sampled_from(NAMES),
    sizes=st.fixed_dictionaries(
        {"seed": st.integers(0, 2**32), "n": st.integers(0, 70), "weighted": st.booleans()}
    ),
    added=st.sampled_from([{}, EVERYTHING_ADDED]),
    autograd=st.booleans(),
)
def test_random_heads_match_autograd(shared, loss, name, sizes, added, autograd):
    inputs = problem(name, shared, loss=loss, corrupt="both", **sizes, **added)
    assert_matches_autograd(inputs.backend(FusedBackend, 2, autograd=autograd), inputs)


@pytest.mark.parametrize("shared", [True, False])
def test_hyperbolic_gradients_match_autograd_beyond_the_largest_radius(shared):
    inputs = problem("RotH", shared, dim=32, words=200)
    inputs.table.mul_(torch.linspace(1, 20, 200)[:, None])
    exact = inputs._replace(table=inputs.table.double(), relations=inputs.relations.double())
    found, expected = (
        gradients(inputs.backend(FusedBackend, 1), inputs),
        gradients(inputs.backend(), exact),
    )
    assert max(map(relative_error, found[1:], expected[1:])) < 1e-3


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_pool_that_is_multiplied_in_blocks_matches_autograd(bfloat16):
    sizes = {"n": 630, "dim": 570, "words": 3000, "chunk": 600, "width": 591}
    inputs = problem("ComplEx", True, loss="softmax", relation_prediction=1, **sizes)
    assert_matches_autograd(inputs.backend(FusedBackend, 2, bfloat16), inputs)


@given(
    name=st.sampled_from([name for name in NAMES if not name.endswith("H")]),
    sizes=st.fixed_dictionaries(
        {
            "seed": st.integers(0, 2**32),
            "n": st.integers(0, 150),
            "dim": st.sampled_from([2, 70, 300]),
            "chunk": st.sampled_from([1, 7, 33]),
            "width": st.integers(1, 43),
            **PARTS,
        }
    ),
)
def test_bfloat16_products_match_autograd_to_their_rounding(name, sizes):
    inputs = problem(name, True, words=200, **sizes)
    assert_matches_autograd(inputs.backend(FusedBackend, 2, True), inputs)


@given(st.integers(0, 2**32), st.integers(1, 41))
def test_bfloat16_products_round_each_factor_to_the_nearest_and_nothing_else(seed, width):
    generator = torch.Generator().manual_seed(seed)
    queries, words = (torch.randn(n, 64, generator=generator) for n in (32, width))
    for each in (queries, words):  # torch would round a tie to even
        each.view(torch.int32).bitwise_or_(1)
    scores = np.zeros((width, 32), np.float32)
    room = np.zeros((3, products.factor_buffer_size(32, width, 64)), np.float32)
    add_rounded_scores(queries.numpy(), words.numpy(), scores, room)
    expected = words.bfloat16().double() @ queries.bfloat16().double().T
    assert relative_error(torch.from_numpy(scores).double(), expected) < 1e-6


@numba.njit
def add_rounded_scores(queries, words, scores, room):
    operands = products.Operands(row(queries, 0), row(words, 0), scores, 32, 64)
    workspace = products.FactorBuffers(row(room, 0), row(room, 1), row(room, 2), True)
    products.add_scores(operands, np.float32(1), workspace)


@pytest.mark.parametrize(
    ("overrides", "rounds"),
    [
        ({"dim": 256}, True),
        ({"dim": 254}, False),
        ({"dim": 256, "precision": "float32"}, False),
        ({"dim": 256, "architecture": "RotH"}, False),
    ],
)
def test_bfloat16_is_taken_only_where_it_pays_and_is_allowed(overrides, rounds, monkeypatch):
    settings, cpu = Settings(**overrides), torch.device("cpu")
    for is_faster in (True, False):
        monkeypatch.setattr(select, "BFLOAT16_IS_FASTER", is_faster)
        backends, _ = select.fused_backends(settings, [settings.kg], cpu, 1)
        assert [each.bfloat16 for each in backends] == [rounds and is_faster] * 2
        assert find_fault(backends[0], settings, ["kg"], cpu) is None


def test_reused_buffers_carry_nothing_from_one_step_to_the_next():
    backend = problem("AttE", True).backend(FusedBackend, 2)
    for seed, n in enumerate([100, 3, 0, 300, 17, 100]):
        assert_matches_autograd(backend, problem("AttE", seed % 2 == 0, seed, n))


@pytest.mark.parametrize(("shared", "bfloat16"), [(True, False), (True, True), (False, False)])
@pytest.mark.parametrize("name", ["AttE", "ComplEx"])
def test_a_threaded_step_repeats_bit_for_bit(name, shared, bfloat16):
    added = EVERYTHING_ADDED if name == "ComplEx" else {}
    inputs = problem(name, shared, n=1000, dim=64, words=50, **added)
    backends = (inputs.backend(FusedBackend, 2, bfloat16) for _ in range(8))
    first, *repeats = (gradients(backend, inputs) for backend in backends)
    for loss, *found in repeats:
        assert loss == first[0]
        assert all(map(torch.equal, found, first[1:]))


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("use", [0, 10, -1], ids=["head", "tail", "negative"])
@pytest.mark.parametrize(
    ("name", "bfloat16"), [("RotE", False), ("RotH", False), ("ComplEx", True)]
)
def test_a_non_finite_row_shows_in_the_loss(shared, loss, bad, use, name, bfloat16):
    inputs = problem(name, shared, n=10, words=10_000, loss=loss)
    inputs.table[inputs.batch.slots[use], -1 if use == -1 else 0] = bad
    assert not math.isfinite(gradients(inputs.backend(FusedBackend, 1, bfloat16), inputs)[0])


@pytest.mark.parametrize("kind", [(), (FusedBackend, 2)], ids=["torch", "numba"])
def test_adagrad_by_hand(kind):
    backend = problem("RotE", True).backend(*kind)
    table, sums = torch.zeros(3, 6), torch.zeros(3, 5)
    gradient = torch.tensor([[1.0, 7, 2, 0, 0, -3]])  # the vector's mean square is 25
    for _ in range(2):
        backend.update(table, torch.tensor([2]), gradient, Adagrad(sums, torch.tensor([0.5, 0.1])))
    both_steps = 1 + 2**-0.5
    assert table[2].tolist() == pytest.approx(
        [-x * both_steps for x in (0.1, 0.7, 0.1, 0, 0, -0.1)]
    )
    assert sums[2].tolist() == [50, 8, 0, 0, 18]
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


@given(st.lists(st.integers(0, 30)), st.integers(1, 40))
def test_rows_are_gathered(positions, width):
    ids = torch.tensor(positions, dtype=torch.int64)
    table, rows = torch.arange(31.0 * width).view(31, width), torch.empty(len(ids), width)
    gather_rows(rows.numpy(), table.numpy(), ids.numpy())
    assert torch.equal(rows, table[ids])
