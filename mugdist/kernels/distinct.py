"""Finding and numbering the distinct rows of a step."""

import numpy as np
import torch
from torch import Tensor

from mugdist.kernels.interface import Loans
from mugdist.numerics.jit import Ints, compiled


def distinct(ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return (unique, slots) for ids int64[n], such that unique[slots] == ids."""
    if ids.is_cpu:
        unique, slots = first_seen(ids.numpy())
        return torch.from_numpy(unique), torch.from_numpy(slots)
    unique_ids, inverse = torch.unique(ids, return_inverse=True)
    return unique_ids, inverse


def rows_in_use(slots: Tensor, n_own: int, loans: Loans | None) -> tuple[Tensor, Tensor]:
    """Number the rows of a step without gaps: first all borrowed ones, and then the table's.

    Return the table's rows, int64[any], and the number of each use and then of each lent row.
    """
    if not loans:
        return distinct(slots)
    uses, lent = (each.numpy(force=True) for each in (slots, loans.lent))
    found = _after_borrowed(uses, lent, n_own, len(loans.borrowed))
    positions, numbers = (torch.from_numpy(each).to(slots.device) for each in found)
    return positions, numbers


@compiled
def _after_borrowed(slots: Ints, lent: Ints, n_own: int, n_borrowed: int) -> tuple[Ints, Ints]:
    unique, numbers = first_seen(
        np.concatenate((np.arange(n_own, n_own + n_borrowed), slots, lent))
    )
    return unique[n_borrowed:], numbers[n_borrowed:]


@compiled
def first_seen(ids: Ints) -> tuple[Ints, Ints]:
    """Do what `distinct` does, with the ids in the order of their first occurrence."""
    # A hash table with open addressing, sized by the batch, avoids both a sort and an array as
    # large as the word table.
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
