"""A made-up step, for comparing back ends and tilings.

Its rows are random, since a new table's are so small that they hide most faults.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.data.dataset import Triples
from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import Adagrad, Backend, Batch, Loans, Relations
from mugdist.kernels.replay import Replay
from mugdist.model.geometry import ARCHITECTURES, Initial
from mugdist.model.layout import RowLayout
from mugdist.parallel.table import aligned_rows
from mugdist.train.batches import BatchMaker, Share
from mugdist.train.negatives import NegativeSampler, count_classes

REPEATS = 3  # a plain call, a capture and a replay
_RELATIONS = 5
_RATES = 0.01, 0.02
_SPREAD_OF_BIASES = 4  # so that scores lie on both sides of zero, and far out
_TOLERANCE = 1e-3  # rounding errors reach 1e-5

Outcome = dict[str, Tensor]


class Probe(NamedTuple):
    maker: BatchMaker
    examples: Triples
    batch: Batch  # its slots are rows of the table
    table: Tensor
    relations: Tensor

    @classmethod
    def of(
        cls, settings: Settings, layout: RowLayout, graph: Graph, n: int, device: torch.device
    ) -> "Probe":
        """Make `n` examples, with the settings of `graph`."""
        own, dim, generator = settings.of(graph), settings.dim, torch.Generator().manual_seed(0)
        architecture = ARCHITECTURES.find(settings.architecture)
        # With about as many words as uses, some words are used once and some often.
        weights = np.arange(1.0, 1 + 2 * n + own.negatives_in(n))
        classes = max(count_classes(weights, own), 2)
        sampler = NegativeSampler(weights, settings.seed, classes, own.pool)
        examples = torch.randint(n, (n, 3), generator=generator, dtype=torch.int32).numpy()
        examples[:, 1] %= _RELATIONS
        maker = BatchMaker(own, sampler, dim, layout.head_bias(graph), slice(0, _RELATIONS), device)
        batch = maker.on_host(examples, 0, Share.of(own, n))
        unique, slots = distinct(batch.slots)

        table = torch.randn(len(unique), layout.width, generator=generator)
        table[:, :dim] *= 2 * torch.rand(len(unique), 1, generator=generator) / dim**0.5
        if architecture.metric.is_curved:  # far out, rounding alone would exceed the tolerance
            table[:, :dim] /= 2
        table[:, dim:] *= _SPREAD_OF_BIASES
        relations = torch.randn(_RELATIONS, len(architecture.parts), dim, generator=generator)
        for number, initial in enumerate(architecture.parts.values()):
            relations[:, number] /= dim**0.5 if initial is Initial.SMALL else 1
        batch = batch._replace(slots=slots)
        return cls(maker, examples, batch, table.to(device), relations.to(device))

    def as_type(self, dtype: torch.dtype) -> "Probe":
        return self._replace(table=self.table.to(dtype), relations=self.relations.to(dtype))

    def outcome(self, backend: Backend, is_sharded: bool = False) -> Outcome:
        """Take a few steps on a copy of the table, and return all that they produce."""
        step, results = self.stepper(backend, is_sharded)
        losses = [float(step()) for _ in range(REPEATS if self.table.is_cuda else 1)]
        return {"loss": torch.tensor(losses)} | results()

    def stepper(
        self, backend: Backend, is_sharded: bool = False
    ) -> tuple[Callable[[], float | Tensor], Callable[[], Outcome]]:
        """Return a function that takes the step, and one that gives its results.

        A sharded step borrows a third of the rows, and lends some of the others twice. Under
        `sampler=all` a back end only applies gradients.
        """
        start, n_own = self.table, len(self.table) - is_sharded * -(-len(self.table) // 3)
        rows = aligned_rows(len(start), start.shape[1], backend.row_alignment, start.device)
        table, borrowed = rows.to(start.dtype).copy_(start).tensor_split([n_own])
        relations = Relations(self.relations, torch.zeros_like(self.relations))
        # The accumulators start at 1, so that an update shows the gradient's size and not only its
        # direction.
        biases = start.shape[1] - self.relations.shape[-1]
        adagrad = Adagrad(start.new_ones(n_own, 1 + biases), start.new_tensor(_RATES))
        positions = torch.arange(n_own, device=start.device)
        lent, sent = torch.cat([positions[::2], positions[::3]]), torch.zeros_like(borrowed)
        returned, pair = start[lent], slice(self.batch.head_bias, self.batch.head_bias + 2)
        returned[:, -biases:], returned[:, pair] = 0, start[lent, pair]  # one graph is trained

        def settle(gradient: Tensor) -> Tensor:
            sent.copy_(gradient[:, : start.shape[1]])
            return returned

        def step() -> float | Tensor:
            if self.batch.settings.sampler == "all":
                backend.update(table, positions, start[:n_own], adagrad)
                return table.square().sum()
            loans = Loans(borrowed.copy_(start[n_own:]), lent, settle) if is_sharded else None
            return backend.step(self.batch, table, relations, adagrad, loans)

        def results() -> Outcome:
            return {
                "update of the rows": table - start[:n_own],
                "Adagrad state": adagrad.accumulators,
                "gradient of the relations": relations.gradient,
                "gradient of the borrowed rows": sent,
            }

        return Replay(step) if backend.can_replay else step, results


def difference(found: Outcome, expected: Outcome) -> tuple[str, float] | None:
    """Return the first result that differs by more than rounding, with its relative error."""
    for name, exact in expected.items():
        if not (error := (found[name] - exact).norm()) <= _TOLERANCE * exact.norm():
            return name, float(error / exact.norm())
    return None
