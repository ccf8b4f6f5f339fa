"""Gathering and summing whole rows. On CPU, torch neither prefetches nor does this in place."""

import torch
from torch import Tensor

from mugdist.kernels.fused.packets import FLOATS_PER_CACHE_LINE, prefetch, prefetch_for_write, row
from mugdist.numerics.jit import Floats, Ints, compiled

_ROWS_AHEAD = 4  # further than in a step, since a row is only copied


@compiled
def gather_rows(out: Floats, table: Floats, positions: Ints) -> None:
    for i in range(len(out)):
        ahead = row(table, positions[min(i + _ROWS_AHEAD, len(out) - 1)])
        for k in range(0, out.shape[1], FLOATS_PER_CACHE_LINE):
            prefetch(ahead, k)
            # Another rank was the last to read this cache line.
            prefetch_for_write(row(out, min(i + 1, len(out) - 1)), k)
        target, source = row(out, i), row(table, positions[i])
        for k in range(out.shape[1]):
            target[k] = source[k]


def add_rows(sums: Tensor, ids: Tensor, rows: Tensor) -> None:
    """Add each of `rows`, [n, width], to the row of `sums` that its id names. Ids may repeat."""
    if not (rows.is_cpu and rows.dtype == torch.float32):
        sums.index_add_(0, ids, rows)
        return
    added = torch.zeros(sums.shape)
    _add_rows(added.numpy(), ids.numpy(), rows.contiguous().numpy())
    sums += added


@compiled
def _add_rows(sums: Floats, ids: Ints, rows: Floats) -> None:
    for i in range(len(rows)):
        total, term = row(sums, ids[i]), row(rows, i)
        for k in range(rows.shape[1]):
            total[k] += term[k]
