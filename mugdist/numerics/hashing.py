"""The counter-based hash behind every random choice in preparing and training.

A draw is a pure function of (seed, purpose, counters), so it is the same on any rank and back end,
and a checkpoint needs no generator state. The mixer is SplitMix64's, a bijection on 64 bits.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from mugdist.numerics.jit import Ints, compiled, inlined

INCREMENT = 0x9E3779B97F4A7C15
MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
# Two neighbours stay neighbours under `permute` with a chance of about 2 ** -PERMUTATION_ROUNDS.
PERMUTATION_ROUNDS = 12
_INCREMENT, _FIRST_MIXER, _SECOND_MIXER = map(np.uint64, (INCREMENT, *MIXERS))


class Purpose(IntEnum):
    """What a random stream is for, so that one seed gives independent streams.

    Changing a value changes every result.
    """

    SHARDING = 1
    SHARD_ORDER = 2
    EXAMPLE_ORDER = 3
    WORDS = 4
    RELATIONS = 5
    NEGATIVES = 6
    SUBSAMPLE = 7
    SPLIT = 8


@inlined
def draw(key: np.uint64, counter: int) -> np.uint64:
    """Return 64 random bits. Under one key, distinct counters give distinct draws."""
    bits = key + (np.uint64(counter) + np.uint64(1)) * _INCREMENT
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIXER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIXER
    return bits ^ (bits >> np.uint64(31))


@inlined
def below(bits: np.uint64, bound: int) -> np.int64:
    """Return an integer in [0, bound) from the high half of `bits`. `bound` is at most 2**32."""
    return np.int64(((bits >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


@compiled
def draws(key: np.uint64, counters: Ints) -> NDArray[np.uint64]:
    """Return uint64[n]: the result of `draw` for each of `counters`, int64[n]."""
    bits = np.empty(len(counters), np.uint64)
    for i in range(len(counters)):
        bits[i] = draw(key, counters[i])
    return bits


@compiled
def shuffle_rows(rows: NDArray[np.int32], key: np.uint64) -> None:
    """Shuffle the rows of int32[n, columns] in place, with the Fisher-Yates algorithm."""
    for i in range(len(rows) - 1, 0, -1):
        j = below(draw(key, i), i + 1)
        for column in range(rows.shape[1]):
            rows[i, column], rows[j, column] = rows[j, column], rows[i, column]


@compiled
def permute(positions: Ints, size: int, key: np.uint64) -> None:
    """Replace each position by its image under one random permutation of range(size).

    Unlike a shuffle, this takes time only for the positions that are asked for. It is the
    swap-or-not shuffle of Hoang, Morris and Rogaway 2012: each round pairs all positions off, and
    tosses one coin for each pair.
    """
    for turn in range(PERMUTATION_ROUNDS):
        turn_key = draw(key, turn)
        total = below(turn_key, size)
        for i in range(len(positions)):
            own = positions[i]
            partner = total - own + (size if own > total else 0)
            swaps = draw(turn_key, max(own, partner)) >> np.uint64(63)
            positions[i] = partner if swaps else own


def stream_key(seed: int, purpose: Purpose, *counters: int) -> np.uint64:
    """Return the key of the random stream that the seed, purpose and counters identify."""
    key = np.uint64(seed)
    for counter in (purpose, *counters):
        key = draws(key, np.array([counter]))[0]
    return key


def uniform(key: np.uint64, rows: Ints, width: int) -> NDArray[np.float64]:
    """Return float64[len(rows), width], uniform in (0, 1).

    `rows` holds row ids. A row's values do not depend on which other rows are drawn with it.
    """
    counters = rows[:, None] * width + np.arange(width)
    bits = draws(key, counters.ravel()).reshape(counters.shape)
    return ((bits >> np.uint64(12)) + 0.5) / 2.0**52
