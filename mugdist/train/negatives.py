"""Drawing random words. A draw depends on the seed, the step and its position in the batch."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mugdist import hashing
from mugdist.hashing import Purpose
from mugdist.jit import Ints, compiled
from mugdist.train.step_input import StepInput

_CERTAIN = 2**32


class NegativeSampler:
    """A sampler by Walker's alias method, which takes constant time per draw for any weights."""

    def __init__(self, weights: NDArray[np.float64], seed: int) -> None:
        """Build the sampler from `weights`, [n_words], which need not sum to one.

        A word of weight 0 is never drawn.
        """
        self._key = hashing.stream_key(seed, Purpose.NEGATIVES)
        words = np.flatnonzero(weights)
        self._columns = _alias_table(words, weights[words] * (len(words) / weights.sum()))
        self._device_columns: Tensor | None = None

    def chances(self) -> NDArray[np.float64]:
        """Return each word's chance in one draw, up to the last word that can be drawn."""
        thresholds, words = self._columns[:, 0] / _CERTAIN, self._columns[:, 1:]
        shares = np.stack([thresholds, 1 - thresholds], axis=1) / len(words)
        return np.bincount(words.ravel(), shares.ravel()).astype(np.float64)

    def step_key(self, step: int) -> np.uint64:
        key: np.uint64 = self.step_keys([step])[0]
        return key

    def step_keys(self, steps: Sequence[int]) -> NDArray[np.uint64]:
        return hashing.draws(self._key, np.array(steps))

    def fill(self, out: Ints, step: int, first_position: int) -> None:
        """Fill `out` with this step's negatives, from `first_position` in the whole batch on."""
        _fill(out, self._columns, self._key, step, first_position)

    def draw_on_device(
        self, sent: StepInput, negatives: int, first_position: int
    ) -> tuple[Tensor, Tensor]:
        """Return the word ids (heads, tails, then `negatives` draws) and the relation ids."""
        from mugdist.kernels.gpu.sampling import draw_batch  # CPU builds of torch lack Triton

        if self._device_columns is None:
            columns = torch.from_numpy(self._columns.view(np.int32))
            self._device_columns = columns.to(sent.examples.device)
        return draw_batch(sent.examples, negatives, self._device_columns, sent.key, first_position)


@compiled
def _alias_table(words: Ints, shares: NDArray[np.float64]) -> NDArray[np.uint32]:
    """Return the alias table, [n, 3], and overwrite `shares`, which must have a mean of 1.

    An entry holds a threshold, the word that is drawn below it, and the word that is drawn
    otherwise. A draw therefore reads only one cache line.
    """
    columns = np.empty((len(words), 3), np.uint32)
    # These are stacks of the entries with a share below 1, and of the others.
    poor, rich = np.empty(len(words), np.uint32), np.empty(len(words), np.uint32)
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
    for i in range(len(out)):  # a separate loop lets the CPU overlap more cache misses
        bits = np.uint64(out[i])
        column = hashing.below(bits, len(columns))
        is_own = bits & np.uint64(_CERTAIN - 1) < columns[column, 0]
        out[i] = columns[column, 1 if is_own else 2]
