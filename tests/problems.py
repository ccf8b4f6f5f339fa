"""Random batches for a back end, and their exact gradients."""

import math

import pytest
import torch

from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import Batch, Rows
from mugdist.kernels.pytorch import TorchBackend
from mugdist.model.geometry import ARCHITECTURES

NAMES = ["RotE", "RefE", "AttE"]


def problem(name, shared, seed=0, n=100, dim=20, words=12, chunk=16, width=5, device="cpu"):
    """So few words that ids repeat, and negatives collide with heads and tails."""
    torch.manual_seed(seed)
    ids = torch.randint(words, (2 * n + (math.ceil(n / chunk) if shared else n) * width,))
    unique, slots = distinct(ids.to(device))
    batch = Batch(
        slots, torch.randint(4, (n,)).to(device), shared, chunk, width, 1.7 if shared else 1.0
    )
    table = torch.randn(words, dim + 2) / dim**0.5
    relations = torch.randn(5, len(ARCHITECTURES[name].parts), dim)
    relations[:, 0] /= dim**0.5
    return batch, Rows(table.to(device), unique), relations.to(device)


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
