"""The step of `sampler=all`: a softmax over all of a graph's words.

Every rank takes the whole batch, and scores it against the words that it owns, a block at a time.
Only the batch's own rows, the softmax's sums and the queries' gradient cross between ranks. So no
buffer grows with the table.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import Adagrad, Backend, Batch, Relations
from mugdist.kernels.pytorch import batch_queries, with_added_losses
from mugdist.model.layout import with_pair
from mugdist.model.parts import Architecture, Queries
from mugdist.parallel.table import ShardedTable

_NUMBERS_PER_BLOCK = 2**22  # of scores, and of rows


@dataclass(frozen=True)
class FullSoftmax:
    table: ShardedTable
    relations: Relations
    backend: Backend  # it only applies the gradients
    architecture: Architecture
    candidates: Tensor  # int64[any], ascending: the positions of the graph's words on this rank

    def step(self, batch: Batch, adagrad: Adagrad) -> float | Tensor:
        """Do what `Backend.step` does. Every rank must call this together."""
        table, world = self.table.values, self.table.world
        ids, slots = distinct(batch.slots)
        is_own, positions = self.table.sharding.locate(ids)
        ends = table.new_zeros(len(ids), table.shape[1])  # the rows of the heads and tails
        ends[is_own] = table[positions]
        ends = world.sum(ends).requires_grad_()
        parameters = self.relations.values.detach().requires_grad_()
        words = self._with_biases(ends, batch).index_select(0, slots)
        heads, tails = words.chunk(2)
        queries = batch_queries(self.architecture, batch, heads, parameters)
        weights = table.new_ones(len(heads)) if batch.weights is None else batch.weights[0]

        block_size = max(1, _NUMBERS_PER_BLOCK // max(len(heads), table.shape[1]))
        blocks = self.candidates.split(block_size)
        log_totals = self._log_totals(queries.map(Tensor.detach), batch, blocks)
        inputs = _BlockInputs(queries.map(_leaf), log_totals, weights, positions)
        d_own = sum(self._update_block(inputs, batch, block, adagrad) for block in blocks)

        # The rest is the same on every rank, so only the first counts it for the relations.
        relations = Relations(self.relations.values, torch.zeros_like(parameters))
        loss = weights @ (log_totals - self.architecture.metric.score_each(queries, tails))
        loss = objective = with_added_losses(loss, self.architecture, batch, words, relations)
        for each, held in zip(queries, inputs.queries, strict=True):
            if each is not None and held is not None and each.requires_grad:
                objective = objective + (each * world.sum(_gradient(held))).sum()
        d_ends, d_relations = torch.autograd.grad(objective, (ends, parameters))
        self.backend.update(table, positions, d_ends[is_own] + d_own, adagrad)
        if world.rank:
            return 0.0
        self.relations.gradient.add_(d_relations + relations.gradient)
        return loss.detach()

    def _log_totals(self, queries: Queries, batch: Batch, blocks: tuple[Tensor, ...]) -> Tensor:
        """Return the log of each example's sum of exp(score) over all ranks' words, [n]."""
        table, world = self.table.values, self.table.world
        by_rank = table.new_zeros(world.size, len(batch.relations))
        own = by_rank[world.rank].fill_(-torch.inf)
        for block in blocks:
            scores = self.architecture.metric.score_all(
                queries, self._with_biases(table[block], batch)
            )
            torch.logaddexp(own, scores.logsumexp(dim=1), out=own)
        return world.sum(by_rank).logsumexp(dim=0)

    def _update_block(
        self, inputs: "_BlockInputs", batch: Batch, block: Tensor, adagrad: Adagrad
    ) -> Tensor:
        """Update the words at the positions `block`, and add to the queries' gradient.

        The batch's own words must wait for the rest of their gradient. Return what they get here,
        [len(inputs.waiting), width].
        """
        table = self.table.values
        rows, d_waiting = _leaf(table[block]), table.new_zeros(len(inputs.waiting), table.shape[1])
        if not len(block):
            return d_waiting
        scores = self.architecture.metric.score_all(inputs.queries, self._with_biases(rows, batch))
        # Smaller exponentials are negligible, and would turn denormal and slow.
        chances = (scores.detach() - inputs.log_totals[:, None]).clamp_min_(-25).exp_()
        torch.autograd.backward(scores, chances.mul_(inputs.weights[:, None]))
        places = torch.searchsorted(block, inputs.waiting).clamp_max(len(block) - 1)
        is_here, gradient = block[places] == inputs.waiting, _gradient(rows)
        d_waiting[is_here] = gradient[places[is_here]]
        gradient[places[is_here]] = 0
        self.backend.update(table, block, gradient, adagrad)
        return d_waiting

    def _with_biases(self, rows: Tensor, batch: Batch) -> Tensor:
        """Return the vectors with this graph's two biases, [n, dim + 2]."""
        return with_pair(rows, self.table.layout.dim, batch.head_bias)


@dataclass(frozen=True)
class _BlockInputs:
    """What every block of a step needs in order to find its gradient."""

    queries: Queries  # they collect their gradient
    log_totals: Tensor  # [n]
    weights: Tensor  # [n]
    waiting: Tensor  # int64[any]: the positions of this rank's words among the heads and tails


def _leaf(values: Tensor) -> Tensor:
    return values.detach().requires_grad_()


def _gradient(leaf: Tensor) -> Tensor:
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad.contiguous()
