"""Subsampling, permuting and reversing a shard on the device, exactly as the host does."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from mugdist.kernels.gpu.sampling import hash_of
from mugdist.numerics import hashing

_ROUNDS = tl.constexpr(hashing.PERMUTATION_ROUNDS)
_ROWS_PER_PROGRAM = 256


def subsample(triples: Tensor, chances: Tensor, size: int, key: np.uint64) -> Tensor:
    """Return the `size` triples that `keep_triples` keeps. `chances` is float64[n_words]."""
    (n, columns), lots = triples.shape, chances.new_empty(len(triples))
    grid = (triton.cdiv(n, _ROWS_PER_PROGRAM),)
    draw_lots[grid](lots, triples, chances, *_halves(key), n, columns, _ROWS_PER_PROGRAM)
    lowest = torch.topk(lots, size, largest=False, sorted=False).indices
    return triples[lowest.sort().values]


def permuted_examples(
    triples: Tensor, places: range, key: np.uint64, first_relation: int
) -> Tensor:
    """Return the examples at these places of a permuted shard, int32[len(places), columns]."""
    examples = triples.new_empty(len(places), triples.shape[1])
    gather_examples[(triton.cdiv(len(places), _ROWS_PER_PROGRAM),)](
        examples,
        triples,
        *_halves(key),
        first=places.start,
        n=len(places),
        n_triples=len(triples),
        first_relation=first_relation,
        COLUMNS=triples.shape[1],
        ROWS=_ROWS_PER_PROGRAM,
    )
    return examples


def _halves(key: np.uint64) -> list[int]:
    """Split a key into two int32s, since Triton compiles anew for each type that a number fits."""
    halves: list[int] = np.array([key], "<u8").view("<i4").tolist()
    return halves


@triton.jit(do_not_specialize=["key_low", "key_high", "n"])
def draw_lots(
    lots: tl.tensor,  # float64[n]
    triples: tl.tensor,
    chances: tl.tensor,
    key_low: tl.tensor,
    key_high: tl.tensor,
    n: tl.tensor,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    of_head = tl.load(chances + tl.load(triples + row * COLUMNS, row < n, 0))
    of_tail = tl.load(chances + tl.load(triples + row * COLUMNS + 2, row < n, 0))
    bits = hash_of(_joined(key_low, key_high), row.to(tl.uint64))
    tl.store(lots + row, bits.to(tl.float64) / (of_head * of_tail), row < n)


@triton.jit(do_not_specialize=["key_low", "key_high", "first", "n", "n_triples", "first_relation"])
def gather_examples(
    examples: tl.tensor,  # int32[n, COLUMNS]
    triples: tl.tensor,  # int32[n_triples, COLUMNS]
    key_low: tl.tensor,
    key_high: tl.tensor,
    first: tl.tensor,
    n: tl.tensor,
    n_triples: tl.tensor,
    first_relation: tl.tensor,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    source = _permuted(first + row, 2 * n_triples.to(tl.int64), _joined(key_low, key_high))
    is_reversed = (source >= n_triples).to(tl.int32)
    triple, example = (
        triples + (source - is_reversed * n_triples) * COLUMNS,
        examples + row * COLUMNS,
    )
    relation = 2 * (tl.load(triple + 1, row < n, 0) + first_relation) + is_reversed
    tl.store(example, tl.load(triple + 2 * is_reversed, row < n), row < n)
    tl.store(example + 1, relation, row < n)
    tl.store(example + 2, tl.load(triple + 2 - 2 * is_reversed, row < n), row < n)
    for column in tl.static_range(3, COLUMNS):
        tl.store(example + column, tl.load(triple + column, row < n), row < n)


@triton.jit
def _permuted(own: tl.tensor, size: tl.tensor, key: tl.tensor) -> tl.tensor:
    """Do what `hashing.permute` does."""
    for turn in tl.static_range(_ROUNDS):
        turn_key = hash_of(key, tl.full((1,), turn, tl.uint64))
        total = (((turn_key >> 32) * size.to(tl.uint64)) >> 32).to(tl.int64)
        partner = total - own + tl.where(own > total, size, 0)
        swaps = hash_of(turn_key, tl.maximum(own, partner).to(tl.uint64)) >> 63
        own = tl.where(swaps != 0, partner, own)
    return own


@triton.jit
def _joined(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    low, high = low.to(tl.uint32, bitcast=True), high.to(tl.uint32, bitcast=True)
    return high.to(tl.uint64) << 32 | low.to(tl.uint64)
