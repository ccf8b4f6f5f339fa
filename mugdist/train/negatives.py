"""Drawing negative tails. A draw depends on the seed, the step and its position in the batch."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mugdist import hashing
from mugdist.hashing import Purpose
from mugdist.jit import Ints, compiled

_CERTAIN = 2**32


class NegativeSampler:
    """Walker's alias method: a constant time per draw, for any weights."""

    def __init__(self, weights: NDArray[np.float64], seed: int) -> None:
        """`weights`, [n_words], need not sum to one. A word of weight 0 is never drawn."""
        self._key = hashing.stream_key(seed, Purpose.NEGATIVES)
        words = np.flatnonzero(weights)
        self._columns = _alias_table(words, weights[words] * (len(words) / weights.sum()))
        self._on_device: tuple[Tensor, Tensor] | None = None  # the columns and a step's key

    def fill(self, out: Ints, step: int, first_position: int) -> None:
        _fill(out, self._columns, self._key, step, first_position)

    def move_to(self, step: int, device: torch.device) -> None:
        """Sets the step of `fill_on_device`, in memory that a replayed launch reads afresh."""
        if self._on_device is None:
            columns = torch.from_numpy(self._columns.view(np.int32)).to(device)
            self._on_device = columns, columns.new_zeros(1, dtype=torch.int64)
        step_key = hashing.draws(self._key, np.array([step])).view(np.int64)
        self._on_device[1].fill_(int(step_key[0]))

    def fill_on_device(self, out: Tensor, first_position: int) -> None:
        from mugdist.kernels.gpu.sampling import draw_words  # CPU builds of torch lack Triton

        assert self._on_device, "call move_to first"
        draw_words(out, *self._on_device, first_position)


@compiled
def _alias_table(words: Ints, shares: NDArray[np.float64]) -> NDArray[np.uint32]:
    """[n, 3]: a threshold, the word drawn below it, and the word drawn otherwise.

    `shares` have a mean of 1. One cache line answers a draw.
    """
    columns = np.empty((len(words), 3), np.uint32)
    poor, rich = np.empty(len(words), np.uint32), np.empty(len(words), np.uint32)  # two stacks
    n_poor = n_rich = 0
    for i in range(len(words)):
        columns[i, 0], columns[i, 1], columns[i, 2] = _CERTAIN - 1, words[i], words[i]
        if shares[i] < 1:
            poor[n_poor], n_poor = i, n_poor + 1
        else:
            rich[n_rich], n_rich = i, n_rich + 1
    while n_poor and n_rich:
        taker, giver = poor[n_poor - 1], rich[n_rich - 1]
        columns[taker, 0], columns[taker, 2] = int(shares[taker] * _CERTAIN), words[giver]
        shares[giver] -= 1 - shares[taker]
        if shares[giver] < 1:
            poor[n_poor - 1], n_rich = giver, n_rich - 1
        else:
            n_poor -= 1
    return columns


@compiled
def _fill(out: Ints, columns: NDArray[np.uint32], key: np.uint64, step: int, first: int) -> None:
    step_key = hashing.draw(key, step)
    for i in range(len(out)):
        out[i] = hashing.draw(step_key, first + i)
    for i in range(len(out)):  # apart, so that the CPU waits for more columns at once
        bits = np.uint64(out[i])
        column = hashing.below(bits, len(columns))
        is_own = bits & np.uint64(_CERTAIN - 1) < columns[column, 0]
        out[i] = columns[column, 1 if is_own else 2]
