"""Summing gradients by word or relation, and row-wise Adagrad."""

import triton
import triton.language as tl

from mugdist.kernels import interface

_EPSILON = tl.constexpr(interface.ADAGRAD_EPSILON)


@triton.jit(do_not_specialize=["n"])
def add_runs(
    sums: tl.tensor,  # [any, LENGTH]
    terms: tl.tensor,  # [n, LENGTH]
    targets: tl.tensor,  # [n], with equal values side by side: rows of `sums`
    order: tl.tensor,  # [n]: the row of `terms` that goes to each target
    n: tl.tensor,
    LENGTH: tl.constexpr,
    TERMS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A program sums TERMS neighbours in registers, and adds once for each target among them.

    So a hot word or relation is spread over many programs, none of which does more than another.
    """
    first = tl.program_id(0) * TERMS
    k = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    running = tl.zeros((COLUMNS,), tl.float32)
    for i in range(TERMS):
        at = first + i
        target = tl.load(targets + at, at < n, -1).to(tl.int64)
        following = tl.load(targets + at + 1, (at + 1 < n) & (i + 1 < TERMS), -1)
        term = terms + tl.load(order + at, at < n, 0) * LENGTH
        running += tl.load(term + k, (k < LENGTH) & (at < n), 0.0)
        ends_run = target != following
        tl.atomic_add(sums + target * LENGTH + k, running, (k < LENGTH) & ends_run, sem="relaxed")
        running = tl.where(ends_run, 0.0, running)


@triton.jit(do_not_specialize=["n"])
def adagrad(
    table: tl.tensor,
    accumulators: tl.tensor,
    positions: tl.tensor,  # [n]: distinct rows of `table`, or -1 for none
    gradient: tl.tensor,  # [n, DIM + 2]
    n: tl.tensor,
    lr: tl.tensor,
    bias_lr: tl.tensor,
    DIM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """COLUMNS covers DIM + 2. Each row's accumulators are read by all its threads, then written."""
    slot = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    position, k = tl.load(positions + slot, slot < n, -1), tl.arange(0, COLUMNS)[None, :]
    mask = (position >= 0) & (k < DIM + 2)
    g = tl.load(gradient + slot * (DIM + 2) + k, mask, 0.0)
    mean_square = tl.sum(tl.where(k < DIM, g * g, 0.0), axis=1, keep_dims=True) / DIM
    accumulator = accumulators + position * 3 + tl.maximum(k - (DIM - 1), 0)
    sums = tl.load(accumulator, mask, 0.0) + tl.where(k < DIM, mean_square, g * g)
    value = table + position * (DIM + 2) + k
    step = tl.where(k < DIM, lr, bias_lr) * g * tl.rsqrt(sums + _EPSILON)
    updated = tl.load(value, mask, 0.0) - step
    tl.debug_barrier()  # a plain barrier, despite its name
    tl.store(value, updated, mask)
    tl.store(accumulator, sums, mask & (k >= DIM - 1))
