import json
import math
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import Problem, gradients

from mugdist.config.settings import GraphSettings
from mugdist.kernels.fused.backend import FusedBackend
from mugdist.kernels.interface import Batch
from mugdist.model import geometry
from mugdist.model.composition import compose
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.initial import initial_relations, initial_rows
from mugdist.model.layout import RowLayout

REFERENCE = json.loads(Path(__file__).with_name("reference_scores.json").read_text())
NAMES = ["RotE", "RefE", "AttE"]


def reference_weights(name):
    def tensor(key):
        return torch.tensor(REFERENCE[name][key], dtype=torch.float64)

    halves = [0, 2, 1, 3]  # the reference pairs neighbouring coordinates
    rows = torch.column_stack(
        [tensor("entity")[:, halves], *map(tensor, ("head_bias", "tail_bias"))]
    )
    return rows, torch.stack([tensor(part)[:, halves] for part in ARCHITECTURES[name].parts], dim=1)


@pytest.mark.parametrize("name", NAMES)
def test_scores_match_the_original_implementation(name):
    rows, relations = reference_weights(name)
    heads, labels, tails = torch.tensor(REFERENCE["triples"]).T
    scores = ARCHITECTURES[name].score(rows[heads], relations[labels], rows[tails])
    assert scores.tolist() == pytest.approx(REFERENCE[name]["scores"], abs=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("shared", [False, True])
def test_losses_match_the_original_implementation(name, fused, shared):
    dtype, tolerance = (torch.float32, 1e-6) if fused else (torch.float64, 1e-12)
    rows, relations = (tensor.to(dtype) for tensor in reference_weights(name))
    heads, labels, tails = torch.tensor(REFERENCE["triples"]).T.contiguous()
    negatives = torch.tensor(REFERENCE["negative_tails"])
    # A pool for every single example is the same as independent negatives.
    sampler = "shared" if shared else "independent"
    own = GraphSettings(sampler=sampler, chunk=1, pool=2, negatives=2)
    batch = Batch(torch.cat([heads, tails, negatives.flatten()]), labels, own, head_bias=4)
    inputs = Problem(name, batch, RowLayout(dim=4), rows, relations)
    loss, *_ = gradients(inputs.backend(FusedBackend, 1) if fused else inputs.backend(), inputs)
    terms = len(heads) + negatives.numel()
    assert float(loss) / terms == pytest.approx(REFERENCE[name]["loss"], abs=tolerance)


def test_distmult_and_the_adversarial_loss_by_hand():
    head, tail = torch.tensor([[1.0, 2, 10, 0], [3, 4, 0, 100]])
    assert ARCHITECTURES["DistMult"].score(head, torch.tensor([[5.0, -1]]), tail) == 110 + 15 - 8
    true, negative = torch.zeros(1), torch.tensor([[0.0, math.log(3)]], requires_grad=True)
    loss = geometry.adversarial(true, negative, GraphSettings(negatives=8, pool=2))
    assert loss.item() == pytest.approx(math.log(2) + 2 * math.log(2) + 6 * math.log(4))
    # The weights, a quarter and three quarters of 8, pass no gradient.
    assert torch.autograd.grad(loss, negative)[0][0].tolist() == pytest.approx([2 / 2, 6 * 3 / 4])
    cold = GraphSettings(negatives=8, pool=2, temperature=0)
    torch.testing.assert_close(
        *(f(true, negative, cold) for f in (geometry.logistic, geometry.adversarial))
    )


@given(seed=st.integers(0, 2**32), pairs=st.integers(1, 40))
def test_givens_maps_keep_the_norm_and_a_reflection_undoes_itself(seed, pairs):
    generator = torch.Generator().manual_seed(seed)
    x, givens = torch.randn(2, 5, 2 * pairs, dtype=torch.float64, generator=generator)
    for transform in (geometry.reflect, geometry.rotate):
        torch.testing.assert_close(transform(x, givens).norm(dim=1), x.norm(dim=1))
    torch.testing.assert_close(geometry.reflect(geometry.reflect(x, givens), givens), x)


@pytest.mark.parametrize(
    ("composition", "vector"),
    [("add", [0.5, 1.0]), ("Rh", [5.0, 11.5]), ("Rt", [4.5, 10.0]), ("BiD", [9.5, 21.5])],
)
def test_compositions_by_hand(composition, vector):
    root, dependent = torch.tensor([[1.0, 0, 2, 4]]), torch.tensor([[0.0, 2, 4, 8]])
    quarter_turn_then_shift = torch.tensor([[10.0, 20], [0, 3]])
    phrase = compose(composition, ARCHITECTURES["RotE"], root, quarter_turn_then_shift, dependent)
    assert phrase[0].tolist() == pytest.approx([*vector, 3, 6])


def test_initial_values_follow_the_original_distributions():
    rows = initial_rows(0, torch.arange(2000).numpy(), RowLayout(32))
    assert float(rows[:, :32].std()) == pytest.approx(1e-3, rel=0.02)
    assert not rows[:, 32:].any()
    parts = initial_relations(0, ARCHITECTURES["AttE"], 2000, 32).unbind(1)
    assert [float(p.std()) for p in parts] == pytest.approx([1e-3, 3**-0.5, 3**-0.5, 1], rel=0.02)
    assert all(abs(part.mean()) < 0.02 * part.std() for part in parts)
    assert not torch.equal(parts[1], parts[2])


def test_an_initial_row_depends_on_its_id_and_the_seed_alone():
    ids, layout = torch.arange(10).numpy(), RowLayout(8)
    assert torch.equal(initial_rows(3, ids, layout)[1::3], initial_rows(3, ids[1::3], layout))
    assert not torch.equal(initial_rows(3, ids, layout), initial_rows(4, ids, layout))
