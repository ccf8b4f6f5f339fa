"""The Triton kernels behind the back-end interface."""

import functools

import torch
from torch import Tensor

from mugdist.config.settings import GraphSettings
from mugdist.kernels.added import added_losses
from mugdist.kernels.autograd import AutogradQueries
from mugdist.kernels.gpu import launches
from mugdist.kernels.gpu.cache import use_checked_cache
from mugdist.kernels.gpu.launches import Sums, Tiling
from mugdist.kernels.gpu.spec import Spec
from mugdist.kernels.gpu.tuning import choose_tiling, is_worth_tuning
from mugdist.kernels.interface import Adagrad, Backend, Batch, Relations, Rows
from mugdist.kernels.known import FusedQuery, fused_loss, fused_metric
from mugdist.model.geometry import Architecture
from mugdist.stopwatch import Lap, untimed


class TritonBackend(Backend):
    name = "triton"
    row_alignment = launches.FLOATS_PER_SECTOR

    def __init__(self, architecture: Architecture, query: FusedQuery | None) -> None:
        """Without a fused `query`, autograd runs the architecture's."""
        self._architecture = architecture
        self._query = query
        self._autograd = AutogradQueries(architecture)
        self.can_replay = query is not None  # a plug-in's function may wait for the device
        self._tilings: dict[tuple[Spec, GraphSettings], Tiling] = {}
        use_checked_cache()

    def step(
        self, batch: Batch, rows: Rows, relations: Relations, adagrad: Adagrad, lap: Lap = untimed
    ) -> Tensor:
        return self._step(None, batch, rows, relations, adagrad, lap)

    def tune(self, batch: Batch, rows: Rows, relations: Relations, adagrad: Adagrad) -> None:
        if self.can_replay and is_worth_tuning(batch):
            spec = self._spec(
                batch, rows.table if rows.borrowed is None else rows.borrowed, relations
            )
            self._tilings[spec, batch.settings] = choose_tiling(
                spec, self._step, batch, rows, relations, adagrad
            )

    def update(self, table: Tensor, positions: Tensor, gradient: Tensor, adagrad: Adagrad) -> None:
        launches.update_rows(table, positions, gradient, adagrad)

    def _step(
        self,
        tiling: Tiling | None,
        batch: Batch,
        rows: Rows,
        relations: Relations,
        adagrad: Adagrad,
        lap: Lap = untimed,
    ) -> Tensor:
        table, positions, borrowed = rows
        if positions is None:
            # Autograd and the added losses come later, and need the heads and tails as they were.
            is_last = self._query is not None and not batch.settings.has_added_losses
            values, (into, positions) = table, launches.assign_sums(batch, table, adagrad, is_last)
        else:
            values = table[:0] if borrowed is None else borrowed
            values = torch.cat([values, table[positions]]) if len(positions) else values
            into = Sums(
                values.new_zeros(len(values), launches.aligned(table.shape[1])), batch.slots
            )
        lap("sample")
        loss = self._differentiate(batch, values, relations, into, tiling)
        lap("kernel")
        n_borrowed = len(into.rows) - len(positions)
        if borrowed is not None:
            borrowed.copy_(into.rows[:n_borrowed, : table.shape[1]])
        self.update(table, positions, into.rows[n_borrowed:], adagrad)
        lap("update")
        return loss

    def _differentiate(
        self, batch: Batch, table: Tensor, relations: Relations, into: Sums, tiling: Tiling | None
    ) -> Tensor:
        """The batch's slots are rows of `table`. Returns the summed loss."""
        if not (n := len(batch.relations)):
            return table.new_zeros(())
        spec = self._spec(batch, table, relations)
        q = table.new_empty(n, spec.stride)
        tiling = tiling or self._tilings.get((spec, batch.settings), Tiling())
        score_pools = functools.partial(launches.score_pools, tiling=tiling)
        score = score_pools if batch.settings.sampler == "shared" else launches.score_independent
        if self._query is None:
            heads, vector = table[batch.slots[:n]], slice(0, spec.dim)
            given, backward = self._autograd(heads[:, vector], relations, batch)
            q[:, vector], q[:, spec.dim] = given, heads[:, spec.head_bias]
            values = relations.values.detach().requires_grad_()
            if (curvature := self._architecture.curvature(values)) is not None:
                k2 = 4 * curvature[batch.relations, 0]
                q[:, spec.dim + 1] = k2.detach()
            losses, d_q = score(batch, table, None, q, into, spec)
            if curvature is not None:
                relations.gradient.add_(
                    *torch.autograd.grad(k2.log(), values, d_q[:, spec.dim + 1])
                )
            d_q[:, vector] = backward(d_q[:, vector])
            launches.add_heads(d_q, into, spec)
        else:
            losses, d_q = score(batch, table, relations, q, into, spec)
            launches.differentiate_queries(batch, table, relations, d_q, into, spec)
        if not batch.settings.has_added_losses:
            return losses.sum()
        ends = table[:, : spec.dim][batch.slots[: 2 * n]]
        added, d_ends = added_losses(self._architecture, batch, ends, relations)
        launches.add_to_ends(d_ends, into)
        return losses.sum() + added

    def _spec(self, batch: Batch, table: Tensor, relations: Relations) -> Spec:
        (_, parts, dim), own = relations.values.shape, batch.settings
        loss = fused_loss(own.loss)
        assert loss is not None
        return Spec(
            dim=dim,
            row=table.shape[1],
            pitch=table.stride(0),
            stride=launches.aligned(table.shape[1]),
            head_bias=batch.head_bias,
            parts=parts,
            chunk=batch.chunk,
            width=batch.width,
            query=None if self._query is None else self._query.name,
            metric=fused_metric(self._architecture).name,
            loss=loss.name,
        )
