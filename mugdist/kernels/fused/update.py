"""Applying a row's complete gradient with row-wise Adagrad, or storing it in `d_rows`."""

from typing import NamedTuple

import numba
import numpy as np

from mugdist.kernels.fused import packets, vectors
from mugdist.kernels.fused.packets import Address, row
from mugdist.kernels.interface import ADAGRAD_EPSILON
from mugdist.numerics.jit import Floats, Index, Ints, Real, compiled, inlined, threaded

PREFETCH_DISTANCE = 3  # in rows; the rows of a step are scattered through the table


class GradientTarget(NamedTuple):
    d_rows: Floats  # [any, row width]: takes the gradients of the first slots
    rows: Floats  # [any, row width]
    accumulators: Floats  # [any, 1 + n_biases]
    positions: Ints  # where in `rows` the remaining slots are; those rows are updated
    lr: float
    bias_lr: float


@threaded
def update_rows(target: GradientTarget, gradient: Floats, lanes: int) -> None:
    """Apply Adagrad to the rows at `target.positions`. `gradient` is [n_slots, row width]."""
    for lane in numba.prange(lanes):
        _update_share(target, gradient, np.int64(lane), lanes)


@compiled
def _update_share(target: GradientTarget, gradient: Floats, lane: Index, lanes: int) -> None:
    count, dim = len(gradient), _dim(target)
    padded = np.empty((1, 2 * vectors.padded(dim // 2)), np.float32)
    for slot in range(lane * count // lanes, (lane + 1) * count // lanes):
        ahead = min(slot + PREFETCH_DISTANCE, count - 1)
        prefetch_state(target, ahead)
        d_row, d_vector, position = row(gradient, slot), row(padded, 0), target.positions[slot]
        vectors.pad(d_vector, d_row, dim // 2, row(gradient, ahead))
        _update_vector(target, position, d_vector, row(target.rows, target.positions[ahead]))
        for column in range(dim, gradient.shape[1]):
            _update_bias(target, position, column, d_row[column])


@inlined
def apply_gradient(
    target: GradientTarget,
    slot: Index,
    d_vector: Address,
    head_bias: int,
    d_biases: tuple[Real, Real],
    ahead: Address,
) -> None:
    """Update the row of `slot`, or store its gradient in `d_rows` if the row is borrowed.

    `d_vector` is padded, and `head_bias` is the column of the head bias. The row `ahead` is
    prefetched.
    """
    if slot < len(target.d_rows):
        d_row, dim = row(target.d_rows, slot), _dim(target)
        vectors.unpad(d_row, d_vector, dim // 2, ahead)
        for column in range(dim, target.d_rows.shape[1]):
            d_row[column] = 0
        d_row[head_bias], d_row[head_bias + 1] = d_biases
        return
    position = target.positions[slot - len(target.d_rows)]
    _update_vector(target, position, d_vector, ahead)
    for bias in range(2):
        _update_bias(target, position, head_bias + bias, d_biases[bias])


@inlined
def _update_vector(
    target: GradientTarget, position: Index, d_vector: Address, ahead: Address
) -> None:
    dim, sums = _dim(target), row(target.accumulators, position)
    sums[0] += vectors.squared_norm(d_vector, 2 * vectors.padded(dim // 2)) / np.float32(dim)
    step = -_step_size(target.lr, sums[0])
    vectors.add_to_row(row(target.rows, position), step, d_vector, dim // 2, ahead)


@inlined
def _update_bias(target: GradientTarget, position: Index, column: Index, slope: Real) -> None:
    sums, own = row(target.accumulators, position), 1 + column - _dim(target)
    sums[own] += slope * slope
    row(target.rows, position)[column] -= _step_size(target.bias_lr, sums[own]) * slope


@inlined
def _dim(target: GradientTarget) -> int:
    return int(target.rows.shape[1] - (target.accumulators.shape[1] - 1))


@inlined
def prefetch_state(target: GradientTarget, slot: Index) -> None:
    """Prefetch the Adagrad accumulators of a slot, unless its row is borrowed."""
    if slot >= len(target.d_rows):
        packets.prefetch_for_write(
            row(target.accumulators, target.positions[slot - len(target.d_rows)]), 0
        )


@inlined
def _step_size(rate: Real, accumulated: np.float32) -> Real:
    size: Real = np.float32(rate) / np.sqrt(accumulated + np.float32(ADAGRAD_EPSILON))
    return size
