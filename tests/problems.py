"""Random batches for a back end, and their exact gradients."""

from typing import NamedTuple

import pytest
import torch

from mugdist.config.settings import GraphSettings
from mugdist.data.dataset import with_weights
from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import Adagrad, Batch, Loans, Relations, differentiate
from mugdist.kernels.known import fused_query
from mugdist.kernels.pytorch import TorchBackend
from mugdist.model.geometry import ARCHITECTURES, Initial
from mugdist.model.layout import RowLayout
from mugdist.parallel.table import aligned_rows
from mugdist.train.batches import BatchMaker, Share
from mugdist.train.negatives import NegativeSampler

NAMES = ["RotE", "RefE", "AttE", "DistMult", "TransE", "MuRE", "ComplEx", "RotH", "RefH", "AttH"]
LOSSES = ["logistic", "adversarial", "softmax"]
EVERYTHING_ADDED = {"n3": 0.3, "l2": 0.2, "dropout": 0.25, "relation_prediction": 0.7}


class Problem(NamedTuple):
    name: str  # of the architecture
    batch: Batch  # its slots are rows of the table
    layout: RowLayout
    table: torch.Tensor
    relations: torch.Tensor

    def backend(self, kind=TorchBackend, *arguments, autograd=False):
        architecture = ARCHITECTURES[self.name]
        if kind is TorchBackend:
            return kind(architecture)
        return kind(architecture, None if autograd else fused_query(architecture), *arguments)

    def adagrad(self):
        sums = self.table.new_full((len(self.table), self.layout.accumulators), 0.5)
        return Adagrad(sums, self.table.new_tensor([0.2, 0.3]))


def problem(
    name,
    shared,
    seed=0,
    n=100,
    dim=20,
    words=12,
    chunk=16,
    width=5,
    loss="logistic",
    graphs=0,
    device="cpu",
    weighted=False,
    **settings,
):
    """So few words that ids repeat. With `graphs`, each has biases, and the last is trained."""
    torch.manual_seed(seed)
    sizes = {"sampler": "shared", "pool": width, "negatives": 2 * width - 1}
    sizes = sizes if shared else {"sampler": "independent", "negatives": width}
    own = GraphSettings(batch_size=1, chunk=chunk, loss=loss, temperature=0.7, **sizes, **settings)
    layout = RowLayout(dim, tuple("abc"[:graphs]))
    examples = torch.randint(words, (n, 3), dtype=torch.int32).numpy()
    examples[:, 1] = torch.randint(1, 4, (n,)).numpy()
    if weighted:
        examples = with_weights(examples, (0.1 + 2 * torch.rand(n)).numpy())
    sampler = NegativeSampler(1 + torch.rand(words, dtype=torch.float64).numpy(), seed)
    maker = BatchMaker(own, sampler, dim, layout.width - 2, slice(1, 5), torch.device(device))
    batch = maker.on_host(examples, 0, Share.of(own, n))
    table = torch.randn(words, layout.width) / dim**0.5
    parts = ARCHITECTURES[name].parts.values()
    relations = torch.randn(5, len(parts), dim)
    relations[:, [start is Initial.SMALL for start in parts]] /= dim**0.5
    if ARCHITECTURES[name].metric.is_curved:  # far out, float32 has fewer digits than tests ask for
        table, relations[:, 0] = table / 3, relations[:, 0] / 3
    return Problem(name, batch, layout, table.to(device), relations.to(device))


def gradients(backend, inputs):
    """Return the loss, and the gradients of the distinct rows and of the relations."""
    positions, slots = distinct(inputs.batch.slots)
    relations = Relations(inputs.relations, torch.ones_like(inputs.relations))  # is added to
    batch = inputs.batch._replace(slots=slots)
    loss, of_rows = differentiate(backend, batch, inputs.table[positions], relations)
    return float(loss), of_rows, relations.gradient


def changes(backend, inputs, n_borrowed=None):
    """Return what a step adds to the table, its sums, and the gradients that it leaves.

    By default it is a step on the whole table. Otherwise its last rows are borrowed, and some of
    the others are lent to one rank or two.
    """
    start, n_own = inputs.table, max(len(inputs.table) - (n_borrowed or 0), 0)
    rows = aligned_rows(*start.shape, backend.row_alignment, start.device).to(start.dtype)
    table, borrowed = rows.copy_(start).tensor_split([n_own])
    adagrad, sent = inputs.adagrad(), [start[:0]]
    relations = Relations(inputs.relations, torch.ones_like(inputs.relations))
    lent = torch.cat([torch.arange(0, n_own, gap, device=start.device) for gap in (2, 3)])

    def settle(gradient):
        sent.append(gradient[:, : start.shape[1]].clone())
        returned = start[lent].cos() / 10
        returned[:, inputs.layout.dim : inputs.batch.head_bias] = 0  # other graphs' biases
        return returned

    loans = None if n_borrowed is None else Loans(borrowed, lent, settle)
    backend.step(inputs.batch, table, relations, adagrad, loans)
    return torch.cat([table - start[:n_own], *sent]), adagrad.accumulators, relations.gradient


def assert_matches_autograd(backend, inputs):
    exact = inputs._replace(table=inputs.table.double(), relations=inputs.relations.double())
    expected = gradients(inputs.backend(), exact)
    loss, *found = gradients(backend, inputs)
    rounding = 2**-8 if backend.bfloat16 else 1e-5
    assert loss == pytest.approx(expected[0], rel=rounding)
    # A float32 sum gathers rounding with each term, and here one row may have thousands of uses.
    most_uses = int(torch.bincount(inputs.batch.slots, minlength=1).max())
    tolerance = rounding + most_uses * torch.finfo(torch.float32).eps / 2
    for ours, exact in zip(found, expected[1:], strict=True):
        assert (ours - exact).norm() <= tolerance * (exact.norm() + 1)
