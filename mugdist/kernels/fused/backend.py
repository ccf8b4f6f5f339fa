"""The fused kernels behind the back-end interface, with the buffers they reuse."""

import math

import numba
import numpy as np
import scipy.linalg  # noqa: F401 (loads the BLAS that Numba calls, so that it can be limited)
import threadpoolctl
import torch
from torch import Tensor

from mugdist.jit import Floats, compiled
from mugdist.kernels.fused import transform
from mugdist.kernels.fused.gradients import Step, Workspace, use_gradients
from mugdist.kernels.fused.merge import merge_relations, merge_rows
from mugdist.kernels.fused.update import adagrad
from mugdist.kernels.interface import Batch, Rows

FUSED_ARCHITECTURES = {"RotE": transform.ROTE, "RefE": transform.REFE, "AttE": transform.ATTE}


class FusedBackend:
    name = "numba"

    def __init__(self, architecture: str, threads: int) -> None:
        self._kind = FUSED_ARCHITECTURES[architecture]
        self._lanes = threads
        self._buffers: dict[str, np.ndarray] = {}
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        # Each lane calls BLAS on its own small matrices; BLAS threads would only contend.
        threadpoolctl.threadpool_limits(1, user_api="blas")

    def gradients(
        self, batch: Batch, rows: Rows, relations: Tensor, relation_gradient: Tensor
    ) -> tuple[float, Tensor]:
        raw, slots, values = relations.numpy(), batch.slots.numpy(), rows.values.numpy()
        n, dim, row_width = len(batch.relations), raw.shape[2], values.shape[1]
        normalised = self._buffer("normalised", raw.shape)
        _normalise(raw, normalised)
        step = Step(
            kind=self._kind,
            rows=values,
            used=rows.positions.numpy()[slots],
            relation_ids=batch.relations.numpy(),
            relations=normalised,
            shared=batch.shared,
            chunk=batch.chunk,
            width=batch.width,
            negative_weight=float(batch.negative_weight),
        )
        work = Workspace(
            queries=self._buffer("queries", (n, dim)),
            slopes=self._buffer("slopes", (n, batch.width)),
            d_uses=self._buffer("d_uses", (len(slots) if batch.shared else 2 * n, row_width)),
            d_relations=self._buffer("d_relations", (self._lanes, *raw.shape)),
            touched=self._buffer("touched", (self._lanes, len(raw)), np.bool_),
        )
        d_rows = self._buffer("d_rows", (len(rows.positions), row_width))
        losses = use_gradients(step, work)
        merge_rows(step, work, slots, d_rows)
        merge_relations(work, raw, relation_gradient.numpy())
        return sum(losses.tolist()), torch.from_numpy(d_rows)

    def update(
        self, rows: Rows, accumulators: Tensor, gradient: Tensor, lr: float, bias_lr: float
    ) -> None:
        values, index = rows.values.numpy(), rows.positions.numpy()
        adagrad(values, accumulators.numpy(), index, gradient.numpy(), float(lr), float(bias_lr))

    def _buffer(self, name: str, shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
        """Zero when new. It only ever grows, so steady steps allocate nothing large."""
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = _aligned_zeros(size + size // 4, dtype)
        return self._buffers[name][:size].reshape(shape)


def _aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """Starts on a cache line, so that fewer vector loads straddle two."""
    raw = np.zeros(size * np.dtype(dtype).itemsize + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][: len(raw) - 64].view(dtype)


@compiled
def _normalise(relations: Floats, out: Floats) -> None:
    for relation in range(len(relations)):
        transform.normalise(relations[relation], out[relation])
