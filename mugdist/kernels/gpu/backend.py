"""The Triton kernels behind the back-end interface."""

import functools
import os

import torch
from torch import Tensor

from mugdist.config.settings import GraphSettings
from mugdist.kernels.added import added_losses
from mugdist.kernels.autograd import AutogradQueries
from mugdist.kernels.gpu import launches, pool_words, pools
from mugdist.kernels.gpu.cache import NO_WGMMA, use_checked_cache
from mugdist.kernels.gpu.launches import Sums, Tiling
from mugdist.kernels.gpu.spec import Spec
from mugdist.kernels.interface import Adagrad, Backend, Batch, Loans, Relations
from mugdist.kernels.known import FusedQuery, fused_loss, fused_metric
from mugdist.kernels.replay import may_capture
from mugdist.kernels.stopwatch import PhaseTimer, untimed
from mugdist.model.geometry import Architecture


class TritonBackend(Backend):
    name = "triton"
    row_alignment = launches.FLOATS_PER_SECTOR

    def __init__(self, architecture: Architecture, query: FusedQuery | None) -> None:
        """Without a fused `query`, autograd runs the architecture's."""
        self._architecture = architecture
        self._query = query
        self._autograd = AutogradQueries(architecture)
        # A plug-in's function may wait for the device.
        self.can_replay = query is not None and may_capture()
        self.tilings: dict[GraphSettings, Tiling] = {}  # where the default is not the fastest
        use_checked_cache()

    def step(
        self,
        batch: Batch,
        table: Tensor,
        relations: Relations,
        adagrad: Adagrad,
        loans: Loans | None = None,
        end_phase: PhaseTimer = untimed,
    ) -> Tensor:
        # Autograd and the added losses come later, and need the heads and tails as they were.
        is_last = self._query is not None and not batch.settings.has_added_losses
        into = launches.assign_sums(batch, table, adagrad, loans, is_last)
        end_phase("sample")
        rows = _followed_by(table, loans.borrowed) if loans else table
        loss = self._differentiate(batch, rows, relations, into)
        end_phase("kernel")
        if loans:
            returned = loans.settle(into.rows[len(into.positions) :])
            end_phase("exchange")
            launches.apply_returned(table, loans.lent, returned, into)
        self.update(table, into.positions, into.rows, adagrad)
        end_phase("update")
        return loss

    def update(self, table: Tensor, positions: Tensor, gradient: Tensor, adagrad: Adagrad) -> None:
        launches.update_rows(table, positions, gradient, adagrad)

    def avoid_wgmma(self, device: torch.device) -> bool:
        # Triton 3.6 and 3.7 assemble it with a ptxas that has a register race.
        is_hopper = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] == 9
        if not is_hopper or os.environ.get(NO_WGMMA) == "1":
            return False
        os.environ[NO_WGMMA] = "1"
        for kernel in (pools.score_pools, pool_words.differentiate_pools):
            kernel.device_caches.clear()  # unlike the cache on disk, it ignores that variable
        return True

    def _differentiate(
        self, batch: Batch, table: Tensor, relations: Relations, into: Sums
    ) -> Tensor:
        """The batch's slots are rows of `table`. Returns the summed loss."""
        if not (n := len(batch.relations)):
            return table.new_zeros(())
        spec = self._spec(batch, table, relations)
        q = table.new_empty(n, spec.stride)
        tiling = self.tilings.get(batch.settings, Tiling())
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


def _followed_by(table: Tensor, borrowed: Tensor) -> Tensor:
    """Return one view of both, since the kernels find every row from one address."""
    if not len(table):
        return borrowed
    rows = table.as_strided((len(table) + len(borrowed), table.shape[1]), table.stride())
    assert not len(borrowed) or rows[len(table)].data_ptr() == borrowed.data_ptr()
    return rows
