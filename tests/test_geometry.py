import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mugdist.kernels.fused.backend import FusedBackend
from mugdist.kernels.interface import Batch, Rows
from mugdist.kernels.pytorch import TorchBackend
from mugdist.model import geometry
from mugdist.model.composition import compose
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.initial import initial_relations, initial_rows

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
    batch = Batch(torch.cat([heads, tails, negatives.flatten()]), labels, shared, 1, 2, 1.0)
    backend = FusedBackend(name, 1) if fused else TorchBackend(ARCHITECTURES[name])
    touched = Rows(rows, torch.arange(len(rows)))
    loss, _ = backend.gradients(batch, touched, relations, torch.zeros_like(relations))
    terms = len(heads) + negatives.numel()
    assert float(loss) / terms == pytest.approx(REFERENCE[name]["loss"], abs=tolerance)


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
    rows = initial_rows(0, torch.arange(2000).numpy(), 32)
    assert float(rows[:, :32].std()) == pytest.approx(1e-3, rel=0.02)
    assert not rows[:, 32:].any()
    parts = initial_relations(0, ARCHITECTURES["AttE"], 2000, 32).unbind(1)
    assert [float(p.std()) for p in parts] == pytest.approx([1e-3, 3**-0.5, 3**-0.5, 1], rel=0.02)
    assert all(abs(part.mean()) < 0.02 * part.std() for part in parts)
    assert not torch.equal(parts[1], parts[2])


def test_an_initial_row_depends_on_its_id_and_the_seed_alone():
    ids = torch.arange(10).numpy()
    assert torch.equal(initial_rows(3, ids, 8)[1::3], initial_rows(3, ids[1::3], 8))
    assert not torch.equal(initial_rows(3, ids, 8), initial_rows(4, ids, 8))
