"""The fused kernels behind the back-end interface, with the buffers they reuse."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from mugdist.kernels.added import added_losses, is_bilinear, is_in_pairs, penalised_parts
from mugdist.kernels.autograd import AutogradQueries
from mugdist.kernels.distinct import rows_in_use
from mugdist.kernels.fused import vectors
from mugdist.kernels.fused.added import penalise_relations
from mugdist.kernels.fused.gradients import block_bounds, compute_gradients, scratch_size
from mugdist.kernels.fused.merge import merge
from mugdist.kernels.fused.products import factor_buffer_size, whole_tiles
from mugdist.kernels.fused.state import BY_AUTOGRAD, Buffers, StepData, chain_uses, gather_vectors
from mugdist.kernels.fused.update import GradientTarget, update_rows
from mugdist.kernels.interface import Adagrad, Backend, Batch, Loans, Relations
from mugdist.kernels.known import FusedQuery, fused_loss, fused_metric
from mugdist.kernels.stopwatch import PhaseTimer, untimed
from mugdist.model.geometry import Architecture
from mugdist.numerics.jit import Floats

_NO_ROWS, _NO_NUMBERS = np.empty((0, 0), np.float32), np.empty(0, np.float32)


class FusedBackend(Backend):
    name = "numba"

    def __init__(
        self,
        architecture: Architecture,
        query: FusedQuery | None,
        threads: int,
        bfloat16: bool = False,
    ) -> None:
        """Set up the back end. If `query` is None, autograd computes the architecture's query."""
        self._architecture, self._autograd = architecture, AutogradQueries(architecture)
        self._ones = _NO_ROWS
        self._query = BY_AUTOGRAD if query is None else int(query)
        self._metric = int(fused_metric(architecture))
        self._lanes, self.bfloat16 = threads, bfloat16
        self._in_pairs, self._is_bilinear = is_in_pairs(architecture), is_bilinear(architecture)
        self._penalised = np.array(penalised_parts(architecture), np.int64)
        self._arrays: dict[str, np.ndarray] = {}
        self._buffers: dict[tuple[object, ...], Buffers] = {}  # views of `_arrays`, by shape
        self._loss_of = functools.cache(fused_loss)  # looking for plug-ins would slow each step

    def step(
        self,
        batch: Batch,
        table: Tensor,
        relations: Relations,
        adagrad: Adagrad,
        loans: Loans | None = None,
        end_phase: PhaseTimer = untimed,
    ) -> float:
        positions, slots = rows_in_use(batch.slots, len(table), loans)
        target = _target(table, positions, loans.borrowed if loans else None, adagrad)
        step = self._step_data(batch, slots[: len(batch.slots)], relations.values, target)
        n_borrowed, n_rows = len(step.borrowed), len(step.borrowed) + len(positions)
        work = self._buffers_for(step, max(n_rows, len(slots)), relations.values.shape)
        chain_uses(slots.numpy(), work.first_use[:n_rows], work.next_use)
        end_phase("sample")

        n, added = len(step.relation_ids), 0.0
        if step.n3 or step.l2:
            added = penalise_relations(step, self._penalised, _flat(relations.gradient))
        elif batch.settings.has_added_losses and not step.relation_prediction:
            ends = self._vectors(step, 2 * n)
            loss, d_ends = added_losses(self._architecture, batch, ends, relations)
            step, added = step._replace(added=_array(d_ends)), float(loss)
        if self._query == BY_AUTOGRAD:
            queries, backward = self._autograd(self._vectors(step, n), relations, batch)
            own_loss = compute_gradients(step._replace(given=_array(queries)), work, target)
            # The kernel has stored the queries' gradient in the place of the heads' gradient.
            halves = _halves(work.d_uses[:n], step.dim)
            halves.copy_(backward(halves.flatten(1)).reshape(halves.shape))
            if len(step.added):
                halves += torch.from_numpy(step.added[:n]).view(halves.shape)
        else:
            own_loss = compute_gradients(step, work, target)
        end_phase("kernel")
        returned, d_relations = _NO_ROWS, _flat(relations.gradient)
        if loans:
            merge(step, work, target, d_relations, returned, (0, n_borrowed))
            end_phase("update")
            returned = loans.settle(loans.borrowed).numpy()  # which now holds its gradient
            end_phase("exchange")
        merge(step, work, target, d_relations, returned, (n_borrowed, n_rows))
        end_phase("update")
        return own_loss + added

    def update(self, table: Tensor, positions: Tensor, gradient: Tensor, adagrad: Adagrad) -> None:
        update_rows(_target(table, positions, None, adagrad), gradient.numpy(), self._lanes)

    def _step_data(
        self, batch: Batch, slots: Tensor, relations: Tensor, target: GradientTarget
    ) -> StepData:
        own = batch.settings
        loss = self._loss_of(own.loss)
        assert loss is not None
        if self._ones.shape[1] < len(batch.relations):
            self._ones = np.ones((2, len(batch.relations)), np.float32)
        fuses = self._query != BY_AUTOGRAD and (self._is_bilinear or not own.relation_prediction)
        choices = range(len(relations))[batch.own_relations]
        return StepData(
            query=self._query,
            metric=self._metric,
            loss=int(loss),
            dim=relations.shape[-1],
            head_bias=batch.head_bias,
            borrowed=target.d_rows,
            rows=target.rows,
            positions=target.positions,
            slots=slots.numpy(),
            relation_ids=batch.relations.numpy(),
            relations=_flat(relations),
            given=_NO_ROWS,
            is_weighted=batch.weights is not None,
            weights=self._ones if batch.weights is None else _array(batch.weights),
            log_counts=_NO_NUMBERS if batch.log_counts is None else _array(batch.log_counts),
            mask=_NO_ROWS if batch.mask is None else _array(batch.mask),
            added=_NO_ROWS,
            shared=own.sampler == "shared",
            chunk=batch.chunk,
            width=batch.width,
            negative_weight=own.negative_weight,
            temperature=own.temperature,
            bfloat16=self.bfloat16,
            n3=own.n3 * fuses,
            l2=own.l2 * fuses,
            relation_prediction=own.relation_prediction * fuses,
            first_choice=choices.start,
            choices=len(choices) if own.relation_prediction and fuses else 0,
            in_pairs=self._in_pairs,
        )

    def _vectors(self, step: StepData, uses: int) -> Tensor:
        """Return the vectors of the first uses, [uses, dim], valid until the next call."""
        gather_vectors(step, out := self._buffer("vectors", uses, step.dim))
        return torch.from_numpy(out)

    def _buffers_for(self, step: StepData, room: int, relations: torch.Size) -> Buffers:
        n, uses, (count, parts, dim) = len(step.relation_ids), len(step.slots), relations
        room += -room % 1024  # the lent rows vary, and few sizes mean few sets of views
        shape = n, room, step.shared, step.chunk, step.width, step.choices, relations
        if shape not in self._buffers:
            lanes, size = self._lanes, 2 * vectors.padded(dim // 2)
            scratch = scratch_size(min(step.chunk, n), step.width, size)
            columns, pool = whole_tiles(min(step.chunk, n)), step.width * step.shared
            factor = factor_buffer_size(columns, max(pool, step.choices), size)
            stores_negatives = not step.shared and self._architecture.metric.is_curved
            bounds = block_bounds(chunks := math.ceil(n / step.chunk), lanes)
            blocks, summed = len(bounds) - 1, 2 * min(step.chunk, n) + pool
            self._buffers[shape] = Buffers(
                bounds=bounds,
                normalised=self._buffer("normalised", lanes * count, parts * size),
                is_normalised=self._buffer("is_normalised", lanes, count, dtype=np.bool_),
                queries=self._buffer("queries", 0 if step.shared else n, size),
                sums=self._buffer("sums", chunks * summed, size),
                sum_places=self._buffer("sum_places", blocks, room, dtype=np.int32),
                d_uses=self._buffer("d_uses", uses if stores_negatives else n, size),
                slopes=self._buffer("slopes", uses),
                k2=self._buffer("k2", n),
                d_log_k2=self._buffer("d_log_k2", n),
                d_relations=self._buffer("d_relations", blocks * count, parts * size),
                touched=self._buffer("touched", blocks, count, dtype=np.bool_),
                scratch=self._buffer("scratch", lanes, scratch),
                factors=self._buffer("factors", 3 * lanes, factor),
                scores=self._buffer("scores", lanes, pool, columns),
                relation_scores=self._buffer("relation_scores", lanes, step.choices, columns),
                first_use=self._buffer("first_use", room, dtype=np.int64),
                next_use=self._buffer("next_use", room, dtype=np.int64),
            )
        return self._buffers[shape]

    def _buffer(self, name: str, *shape: int, dtype: type = np.float32) -> np.ndarray:
        """Return a view with this shape of the reusable array `name`.

        A newly allocated array is zero. Arrays only grow, so later steps allocate nothing large.
        """
        size = math.prod(shape)
        if name not in self._arrays or len(self._arrays[name]) < size:
            self._arrays[name] = _aligned_zeros(size + size // 4, dtype)
            self._buffers.clear()  # their views would keep the old array alive
        return self._arrays[name][:size].reshape(shape)


def _target(
    table: Tensor, positions: Tensor, borrowed: Tensor | None, adagrad: Adagrad
) -> GradientTarget:
    lr, bias_lr = adagrad.rates.tolist()
    return GradientTarget(
        d_rows=_NO_ROWS if borrowed is None else borrowed.numpy(),
        rows=table.numpy(),
        accumulators=adagrad.accumulators.numpy(),
        positions=positions.numpy(),
        lr=lr,
        bias_lr=bias_lr,
    )


def _array(values: Tensor) -> Floats:
    return values.to(torch.float32).contiguous().numpy()


def _flat(relations: Tensor) -> Floats:
    """Return a view, [n_relations, n_parts * dim]. NumPy makes it faster than torch does."""
    assert relations.is_contiguous()
    return relations.numpy().reshape(relations.shape[0], -1)


def _halves(padded: Floats, dim: int) -> Tensor:
    """Return a view of padded vectors without the padding, [n, 2, dim / 2]."""
    return torch.from_numpy(padded.reshape(len(padded), 2, padded.shape[1] // 2)[:, :, : dim // 2])


def _aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """Return zeros that start on a cache line, so that no packet straddles two lines."""
    raw = np.zeros(size * np.dtype(dtype).itemsize + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][: len(raw) - 64].view(dtype)
