"""Row-wise Adagrad."""

import numba
import numpy as np

from mugdist.jit import Floats, Index, Ints, Real, inlined, threaded
from mugdist.kernels.fused import vectors
from mugdist.kernels.interface import ADAGRAD_EPSILON

_PREFETCH_DISTANCE = 2


@threaded
def adagrad(
    rows: Floats, accumulators: Floats, index: Ints, gradient: Floats, lr: Real, bias_lr: Real
) -> None:
    for slot in numba.prange(len(index)):
        _update_row(rows, accumulators, index, gradient, np.int64(slot), lr, bias_lr)


@inlined
def _update_row(
    rows: Floats,
    accumulators: Floats,
    index: Ints,
    gradient: Floats,
    slot: Index,
    lr: Real,
    bias_lr: Real,
) -> None:
    ahead = index[min(slot + _PREFETCH_DISTANCE, len(index) - 1)]
    vectors.prefetch(rows[ahead])
    vectors.prefetch(accumulators[ahead])
    row, sums, d_row = rows[index[slot]], accumulators[index[slot]], gradient[slot]
    dim = len(row) - 2
    sums[0] += vectors.dot(d_row[:dim], d_row) / np.float32(dim)
    vectors.add(row[:dim], -_step_size(lr, sums[0]), d_row)
    for bias in range(2):
        sums[1 + bias] += d_row[dim + bias] * d_row[dim + bias]
        row[dim + bias] -= _step_size(bias_lr, sums[1 + bias]) * d_row[dim + bias]


@inlined
def _step_size(rate: Real, accumulated: np.float32) -> Real:
    size: Real = np.float32(rate) / np.sqrt(accumulated + np.float32(ADAGRAD_EPSILON))
    return size
