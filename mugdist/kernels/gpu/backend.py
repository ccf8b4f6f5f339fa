"""The Triton kernels behind the back-end interface."""

import torch
from torch import Tensor

from mugdist.kernels.added import added_losses
from mugdist.kernels.autograd import AutogradQueries
from mugdist.kernels.gpu import launches
from mugdist.kernels.gpu.cache import use_checked_cache
from mugdist.kernels.gpu.launches import Sums
from mugdist.kernels.gpu.spec import Spec
from mugdist.kernels.interface import Adagrad, Backend, Batch, Relations, Rows
from mugdist.kernels.known import FusedQuery, fused_loss, fused_metric
from mugdist.model.geometry import Architecture
from mugdist.stopwatch import Lap, untimed


class TritonBackend(Backend):
    name = "triton"

    def __init__(self, architecture: Architecture, query: FusedQuery | None) -> None:
        """Without a fused `query`, autograd runs the architecture's."""
        self._architecture = architecture
        self._query = query
        self._autograd = AutogradQueries(architecture)
        self.can_replay = query is not None  # a plug-in's function may wait for the device
        use_checked_cache()

    def step(
        self, batch: Batch, rows: Rows, relations: Relations, adagrad: Adagrad, lap: Lap = untimed
    ) -> Tensor:
        table, positions, borrowed = rows
        if positions is None:
            values, (into, positions) = table, launches.assign_sums(batch, table, adagrad)
        else:
            values = (
                table[positions] if borrowed is None else torch.cat([borrowed, table[positions]])
            )
            into = Sums(torch.zeros_like(values), batch.slots)
        lap("sample")
        loss = self._differentiate(batch, values, relations, into)
        lap("kernel")
        n_borrowed = len(into.rows) - len(positions)
        if borrowed is not None:
            borrowed.copy_(into.rows[:n_borrowed])
        self.update(table, positions, into.rows[n_borrowed:], adagrad)
        lap("update")
        return loss

    def update(self, table: Tensor, positions: Tensor, gradient: Tensor, adagrad: Adagrad) -> None:
        launches.update_rows(table, positions, gradient, adagrad)

    def _differentiate(
        self, batch: Batch, table: Tensor, relations: Relations, into: Sums
    ) -> Tensor:
        """The batch's slots are rows of `table`. Returns the summed loss."""
        if not (n := len(batch.relations)):
            return table.new_zeros(())
        spec = self._spec(batch, table, relations, into)
        q, d_q = table.new_empty(n, spec.stride), table.new_empty(n, spec.stride)
        is_shared = batch.settings.sampler == "shared"
        score = launches.score_pools if is_shared else launches.score_independent
        if self._query is None:
            heads, vector = table[batch.slots[:n]], slice(0, spec.dim)
            given, backward = self._autograd(heads[:, vector], relations, batch)
            q[:, vector], q[:, spec.dim] = given, heads[:, spec.head_bias]
            values = relations.values.detach().requires_grad_()
            if (curvature := self._architecture.curvature(values)) is not None:
                k2 = 4 * curvature[batch.relations, 0]
                q[:, spec.dim + 1] = k2.detach()
            losses = score(batch, table, q, d_q, into, spec)
            if curvature is not None:
                relations.gradient.add_(
                    *torch.autograd.grad(k2.log(), values, d_q[:, spec.dim + 1])
                )
            d_q[:, vector] = backward(d_q[:, vector])
            launches.add_heads(d_q, into, spec)
        else:
            launches.write_queries(batch, table, relations, q, spec)
            losses = score(batch, table, q, d_q, into, spec)
            launches.differentiate_queries(batch, table, relations, d_q, into, spec)
        if not batch.settings.has_added_losses:
            return losses.sum()
        ends = table[:, : spec.dim][batch.slots[: 2 * n]]
        added, d_ends = added_losses(self._architecture, batch, ends, relations)
        launches.add_to_ends(d_ends, into)
        return losses.sum() + added

    def _spec(self, batch: Batch, table: Tensor, relations: Relations, into: Sums) -> Spec:
        (_, parts, dim), own = relations.values.shape, batch.settings
        loss = fused_loss(own.loss)
        assert loss is not None
        return Spec(
            dim=dim,
            row=table.shape[1],
            stride=into.rows.stride(0),
            head_bias=batch.head_bias,
            parts=parts,
            chunk=batch.chunk,
            width=batch.width,
            query=None if self._query is None else self._query.name,
            metric=fused_metric(self._architecture).name,
            loss=loss.name,
        )
