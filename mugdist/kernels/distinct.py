"""De-duplicating a step's ids."""

import numpy as np
import torch
from torch import Tensor

from mugdist.jit import Ints, compiled


def distinct(ids: Tensor) -> tuple[Tensor, Tensor]:
    """int64[n] to (unique, slots), where unique[slots] == ids."""
    if ids.is_cpu:
        unique, slots = _distinct(ids.numpy())
        return torch.from_numpy(unique), torch.from_numpy(slots)
    unique_ids, inverse = torch.unique(ids, return_inverse=True)
    return unique_ids, inverse


@compiled
def _distinct(ids: Ints) -> tuple[Ints, Ints]:
    # Open addressing in a map sized by the batch: no sort, and nothing as large as the table.
    bits = 4
    while 1 << bits < 4 * len(ids):
        bits += 1
    cells = np.full(1 << bits, -1, np.int32)
    unique, slots = np.empty_like(ids), np.empty_like(ids)
    count = 0
    for i in range(len(ids)):
        mixed = np.uint64(ids[i]) * np.uint64(0x9E3779B97F4A7C15)
        cell = np.int64(mixed >> np.uint64(64 - bits))
        while cells[cell] >= 0 and unique[cells[cell]] != ids[i]:
            cell = (cell + 1) & (len(cells) - 1)
        if cells[cell] < 0:
            cells[cell], unique[count] = count, ids[i]
            count += 1
        slots[i] = cells[cell]
    return unique[:count], slots
