"""Row-wise Adagrad."""

import triton
import triton.language as tl

from mugdist.kernels import interface

_EPSILON = tl.constexpr(interface.ADAGRAD_EPSILON)


@triton.jit(do_not_specialize=["n"])
def adagrad(
    table: tl.tensor,
    accumulators: tl.tensor,
    positions: tl.tensor,  # [n]: distinct rows of `table`, or -1 for none
    gradient: tl.tensor,  # [n, STRIDE]
    rates: tl.tensor,  # lr and bias_lr, in memory so that a replayed launch reads them afresh
    n: tl.tensor,
    DIM: tl.constexpr,
    BIASES: tl.constexpr,
    PITCH: tl.constexpr,  # of the table
    STRIDE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A program updates ROWS rows. COLUMNS covers DIM."""
    slot = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    position = tl.load(positions + slot, slot < n, -1)
    is_row, row, own = position >= 0, table + position * PITCH, gradient + slot * STRIDE
    k, bias = tl.arange(0, COLUMNS)[None, :], tl.arange(0, triton.next_power_of_2(BIASES))[None, :]
    is_bias = is_row & (bias < BIASES)
    accumulator = accumulators + position * (1 + BIASES)

    vector, d_vector = _load(row + k, own + k, is_row & (k < DIM))
    biases, d_biases = _load(row + DIM + bias, own + DIM + bias, is_bias)
    mean_square = tl.sum(d_vector * d_vector, axis=1, keep_dims=True) / DIM
    vector_sum = tl.load(accumulator, is_row, 0.0) + mean_square
    bias_sums = tl.load(accumulator + 1 + bias, is_bias, 0.0) + d_biases * d_biases
    vector -= _step_size(rates, vector_sum) * d_vector
    biases -= _step_size(rates + 1, bias_sums) * d_biases

    tl.debug_barrier()  # several threads read each accumulator, and one writes it
    tl.store(row + k, vector, is_row & (k < DIM))
    tl.store(row + DIM + bias, biases, is_bias)
    tl.store(accumulator, vector_sum, is_row)
    tl.store(accumulator + 1 + bias, bias_sums, is_bias)


@triton.jit
def begin_update(
    table: tl.tensor,
    accumulators: tl.tensor,
    rates: tl.tensor,
    position: tl.tensor,  # this and the next three are of one word, or of several
    is_updated: tl.tensor,
    squared_length: tl.tensor,  # of the vector's gradient
    d_bias: tl.tensor,
    SPEC: tl.constexpr,
    BIAS: tl.constexpr,  # 0 for the head bias, and 1 for the tail bias
) -> tl.tensor:
    """Update a word's accumulators and bias, and return the step size for its vector.

    This is for a word with one use, whose whole gradient the calling kernel holds.
    """
    bias = table + position * SPEC.pitch + SPEC.head_bias + BIAS
    of_vector = accumulators + position * (1 + SPEC.row - SPEC.dim)
    of_bias = of_vector + 1 + SPEC.head_bias + BIAS - SPEC.dim
    vector_sum = tl.load(of_vector, is_updated, 0.0) + squared_length / SPEC.dim
    bias_sum = tl.load(of_bias, is_updated, 0.0) + d_bias * d_bias
    new_bias = tl.load(bias, is_updated, 0.0) - _step_size(rates + 1, bias_sum) * d_bias
    tl.debug_barrier()  # several threads read each of these numbers, and one writes it
    tl.store(of_vector, vector_sum, is_updated)
    tl.store(of_bias, bias_sum, is_updated)
    tl.store(bias, new_bias, is_updated)
    return _step_size(rates, vector_sum)


@triton.jit
def _step_size(rate: tl.tensor, accumulated: tl.tensor) -> tl.tensor:
    """`rate` is the address of the learning rate."""
    return tl.load(rate) * tl.rsqrt(accumulated + _EPSILON)


@triton.jit
def _load(values: tl.tensor, gradient: tl.tensor, mask: tl.tensor) -> tl.tuple:
    return tl.load(values, mask, 0.0), tl.load(gradient, mask, 0.0)
