"""Drawing random words. A draw depends on the seed, the step and its position in the batch.

A pool comes from one class of words, `id % classes`. A batch's chunks go through the classes in
order, and a rank takes the chunks whose class it owns, so their negatives do not travel.

Classes differ in weight, and a frequent word would crowd its own class. So part of the weight is
common to all classes, and fills each up to the same total. Over the classes, every word then has
exactly its own chance, and no loss needs a correction.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mugdist.config.settings import Graph, GraphSettings, Settings
from mugdist.data.subsample import keeping_chances
from mugdist.data.vocabulary import Vocabulary
from mugdist.numerics import hashing
from mugdist.numerics.hashing import Purpose
from mugdist.numerics.jit import Index, Ints, compiled, inlined, threaded

Chances = NDArray[np.float64]

_CERTAIN = 2**32
_COMMON = 2**32 - 1  # in a class's alias table, this word means a draw from the common table
_DRAWS_PER_PART = 1024  # threads share out the parts
_MOST_CLASSES = 64
_WORDS_PER_NEGATIVE = 64  # a class has at least this many words for each one in a pool
_MOST_REPEATS = 1 / 16  # a cap on a word's expected count in a pool of its class


class Draws(NamedTuple):
    """Some consecutive draws of a step."""

    first: int
    size: int
    # Pools give their size, and the number of chunks in the whole batch. Other draws each take a
    # class at random.
    pool: int = 1
    chunks: int = 0


def negative_weights(vocabulary: Vocabulary, settings: Settings, graph: Graph) -> Chances:
    """Return weights, float64[n_words], proportional to each word's chance to be a negative."""
    own, degree = settings.of(graph), vocabulary.degree[graph]
    if own.distribution == "uniform":
        return vocabulary.words_of(vocabulary.graphs_of(settings.method)).astype(np.float64)
    weights = keeping_chances(degree, own.subsample)
    weights *= degree
    weights **= own.degree_power
    weights[degree == 0] = 0
    return weights


def count_classes(weights: Chances, own: GraphSettings) -> int:
    """Return a power of two: the most classes that are still far larger than a pool."""
    if own.sampler != "shared":
        return 1
    most = int(np.count_nonzero(weights)) // (_WORDS_PER_NEGATIVE * own.pool)
    return min(1 << max(most.bit_length() - 1, 0), _MOST_CLASSES)


@functools.cache
def in_batch_order(count: int) -> list[int]:
    """Return the numbers below `count`, of classes or of ranks, in the order of their chunks.

    They are sorted by their lowest bit first, as in 0, 4, 2, 6, 1, 5, 3, 7. So if the number of
    ranks is a power of two, each rank's classes lie together, and in that rank's share.
    """
    return sorted(range(count), key=lambda number: f"{number:032b}"[::-1])


def common_part(chances: Chances, classes: int, pool: int) -> Chances:
    """Return the part of each word's chance, [n_words], that all classes share."""
    if classes == 1:
        return np.zeros_like(chances)
    kept = np.minimum(chances, _MOST_REPEATS / (classes * pool))
    for number in range(classes):
        # A class may keep 1 / classes in all, so keep its words from the last one up to that.
        # The first ones are frequent, and travel in any case.
        last_first = kept[number::classes][::-1]
        last_first -= np.clip(last_first.cumsum() - 1 / classes, 0, last_first)
    return np.subtract(chances, kept, out=kept)


class NegativeSampler:
    """A sampler by Walker's alias method, which takes constant time per draw for any weights."""

    def __init__(self, weights: Chances, seed: int, classes: int = 1, pool: int = 1) -> None:
        """Build the sampler from `weights`, [n_words], which need not sum to one.

        A word of weight 0 is never drawn.
        """
        self._key = hashing.stream_key(seed, Purpose.NEGATIVES)
        tables = list(_alias_tables(weights, classes, pool))
        self._columns = np.concatenate(tables)  # uint32[any, 3]: the classes', then the common one
        self._starts = np.cumsum([0, *map(len, tables)])  # int64[classes + 2]
        self._on_device: tuple[Tensor, Tensor] | None = None

    def chances(self) -> Chances:
        """Return each word's chance in one draw, up to the last word that can be drawn.

        These are the tables' own chances, which differ from the weights by their rounding.
        """
        thresholds, words = self._columns[:, 0] / _CERTAIN, self._columns[:, 1:]
        sizes, first_common = np.diff(self._starts), self._starts[-2]
        shares = np.stack([thresholds, 1 - thresholds], axis=1) / np.repeat(sizes, sizes)[:, None]
        shares[:first_common] /= len(sizes) - 1
        shares[first_common:] *= shares[words == _COMMON].sum()
        return np.bincount(words[words != _COMMON], shares[words != _COMMON]).astype(np.float64)

    def step_key(self, step: int) -> np.uint64:
        key: np.uint64 = self.step_keys([step])[0]
        return key

    def step_keys(self, steps: Sequence[int]) -> NDArray[np.uint64]:
        return hashing.draws(self._key, np.array(steps))

    def draw(self, step: int, draws: Draws) -> Ints:
        """Return these draws of this step, int64[draws.size]."""
        return _draw(self._columns, self._starts, self._key, step, *draws)

    def draw_on_device(self, examples: Tensor, key: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
        """Return the word ids (heads, tails, then the draws) and the relation ids."""
        from mugdist.kernels.gpu.sampling import draw_batch  # CPU builds of torch lack Triton

        if self._on_device is None:
            columns, starts = map(torch.from_numpy, (self._columns.view(np.int32), self._starts))
            self._on_device = columns.to(examples.device), starts.to(examples.device)
        return draw_batch(examples, *self._on_device, key, *draws)


def _alias_tables(weights: Chances, classes: int, pool: int) -> Iterator[NDArray[np.uint32]]:
    """Yield each class's table in batch order, and then the common one."""
    total = weights.sum()
    common = common_part(weights / total, classes, pool)
    common_words = np.flatnonzero(common)
    for number in in_batch_order(classes):
        words = np.arange(number, len(weights), classes)
        own = weights[number::classes] / total - common[number::classes]
        lacking = max(1 / classes - own.sum(), 0) if len(common_words) else 0
        yield _table_of(np.append(words, _COMMON), np.append(own, lacking))
    yield _table_of(common_words, common[common_words])


def _table_of(words: Ints, weights: Chances) -> NDArray[np.uint32]:
    words, weights = words[weights > 0], weights[weights > 0]
    return _alias_table(words, weights / weights.mean() if len(words) else weights)


@compiled
def _alias_table(words: Ints, shares: Chances) -> NDArray[np.uint32]:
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


@threaded
def _draw(
    columns: NDArray[np.uint32],
    starts: Ints,
    key: np.uint64,
    step: int,
    first: int,
    count: int,
    pool: int,
    chunks: int,
) -> Ints:
    step_key, out = hashing.draw(key, step), np.empty(count, np.int64)
    size = -(-_DRAWS_PER_PART // pool) * pool
    if count <= 2 * size:  # too few to wake the threads for
        _fill(out, columns, starts, step_key, first, pool, chunks)
        return out
    for part in numba.prange(-(-count // size)):
        start = int(np.int64(part)) * size
        _fill(out[start : start + size], columns, starts, step_key, first + start, pool, chunks)
    return out


@compiled
def _fill(
    out: Ints,
    columns: NDArray[np.uint32],
    starts: Ints,
    step_key: np.uint64,
    first: int,
    pool: int,
    chunks: int,
) -> None:
    count, classes, bits = len(out), len(starts) - 2, np.empty(len(out), np.uint64)
    # Where the classes do not divide the chunks, this gives each class its due on average.
    shift = hashing.below(step_key, classes)
    for start in range(0, count, pool):
        if chunks:
            table = ((first + start) // pool * classes + shift) // chunks
        else:
            table = hashing.below(hashing.draw(hashing.draw(step_key, first + start), 1), classes)
        first_column, size = starts[table], starts[table + 1] - starts[table]
        for i in range(start, start + pool):
            bits[i] = hashing.draw(step_key, first + i)
            out[i] = first_column + hashing.below(bits[i], size)
    for i in range(count):  # a separate loop lets the CPU overlap more cache misses
        out[i] = _word_of(columns, out[i], bits[i])
    for i in range(count):
        if out[i] == _COMMON:
            again = hashing.draw(bits[i], 0)
            column = starts[-2] + hashing.below(again, starts[-1] - starts[-2])
            out[i] = _word_of(columns, column, again)


@inlined
def _word_of(columns: NDArray[np.uint32], column: Index, bits: np.uint64) -> np.int64:
    is_alias = bits & np.uint64(_CERTAIN - 1) >= columns[column, 0]
    return np.int64(columns[column, 1 + is_alias])
