"""Drawing negative tails. A draw depends on the seed, the step and its position in the batch."""

import numpy as np
from numpy.typing import NDArray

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
        thresholds, aliases = _alias_table(weights[words] * (len(words) / weights.sum()))
        # uint32[n, 3]: one cache line answers a draw.
        self._columns = np.stack([thresholds, words, words[aliases]], axis=1).astype(np.uint32)

    def fill(self, out: Ints, step: int, first_position: int) -> None:
        _fill(out, self._columns, self._key, step, first_position)


@compiled
def _alias_table(shares: NDArray[np.float64]) -> tuple[Ints, Ints]:
    """`shares` have a mean of 1. Column i gives i below its threshold, and else its alias."""
    thresholds = np.full(len(shares), _CERTAIN - 1)
    aliases = np.arange(len(shares))
    poor = [i for i in range(len(shares)) if shares[i] < 1]
    rich = [i for i in range(len(shares)) if shares[i] >= 1]
    while poor and rich:
        taker, giver = poor.pop(), rich[-1]
        thresholds[taker], aliases[taker] = int(shares[taker] * _CERTAIN), giver
        shares[giver] -= 1 - shares[taker]
        if shares[giver] < 1:
            poor.append(rich.pop())
    return thresholds, aliases


@compiled
def _fill(out: Ints, columns: NDArray[np.uint32], key: np.uint64, step: int, first: int) -> None:
    step_key = hashing.draw(key, step)
    for i in range(len(out)):
        bits = hashing.draw(step_key, first + i)
        column = hashing.below(bits, len(columns))
        is_own = bits & np.uint64(_CERTAIN - 1) < columns[column, 0]
        out[i] = columns[column, 1 if is_own else 2]
