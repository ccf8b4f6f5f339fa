"""Drawing negatives and dropout on the device, exactly as the host draws them."""

import triton
import triton.language as tl
from torch import Tensor

from mugdist.numerics import hashing

_INCREMENT = tl.constexpr(hashing.INCREMENT)
_FIRST_MIXER = tl.constexpr(hashing.MIXERS[0])
_SECOND_MIXER = tl.constexpr(hashing.MIXERS[1])
_COMMON = tl.constexpr(-1)  # the bits of that word in `train/negatives.py`
_USES_PER_PROGRAM, _NUMBERS_PER_PROGRAM = 256, 1024


def draw_batch(
    examples: Tensor,
    columns: Tensor,
    starts: Tensor,
    step_key: Tensor,
    first: int,
    count: int,
    pool: int,
    chunks: int,
) -> tuple[Tensor, Tensor]:
    """Return the words of `examples` with `count` random ones, and their relations.

    `examples` is int32[n, 3 or 4], and `step_key` is int64[1]. `train/negatives.py` explains the
    rest, except that `columns` holds the alias tables' bits as int32.
    """
    n, uses = len(examples), 2 * len(examples) + count
    used, relation_ids = step_key.new_empty(uses), step_key.new_empty(n)
    if n:
        draw_uses[(triton.cdiv(uses, _USES_PER_PROGRAM),)](
            used=used,
            relation_ids=relation_ids,
            examples=examples,
            columns=columns,
            starts=starts,
            step_key=step_key,
            first=first,
            n=n,
            n_uses=uses,
            classes=len(starts) - 2,
            pool=pool,
            chunks=chunks,
            STRIDE=examples.shape[1],
            USES=_USES_PER_PROGRAM,
        )
    return used, relation_ids


def draw_mask(out: Tensor, step_key: Tensor, first: int, threshold: int, factor: float) -> None:
    """Fill `out` with `factor`, or with 0 where a draw of 31 bits is below `threshold`."""
    if n := out.numel():
        grid = (triton.cdiv(n, _NUMBERS_PER_PROGRAM),)
        draw_dropout[grid](out, step_key, first, n, threshold, factor, _NUMBERS_PER_PROGRAM)


@triton.jit(do_not_specialize=["first", "n", "threshold"])
def draw_dropout(
    out: tl.tensor,
    step_key: tl.tensor,
    first: tl.tensor,
    n: tl.tensor,
    threshold: tl.tensor,
    factor: tl.tensor,
    NUMBERS: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * NUMBERS + tl.arange(0, NUMBERS)
    bits = hash_of(tl.load(step_key).to(tl.uint64, bitcast=True), (first + at).to(tl.uint64))
    tl.store(out + at, tl.where((bits >> 33).to(tl.int64) >= threshold, factor, 0.0), at < n)


@triton.jit(do_not_specialize=["first", "n", "n_uses", "classes", "pool", "chunks"])
def draw_uses(
    used: tl.tensor,
    relation_ids: tl.tensor,
    examples: tl.tensor,
    columns: tl.tensor,
    starts: tl.tensor,
    step_key: tl.tensor,
    first: tl.tensor,
    n: tl.tensor,
    n_uses: tl.tensor,
    classes: tl.tensor,
    pool: tl.tensor,
    chunks: tl.tensor,
    STRIDE: tl.constexpr,
    USES: tl.constexpr,
) -> None:
    use = tl.program_id(0) * USES + tl.arange(0, USES)
    is_drawn, position = (use >= 2 * n) & (use < n_uses), first.to(tl.int64) + use - 2 * n
    key, zero = tl.load(step_key).to(tl.uint64, bitcast=True), tl.zeros((USES,), tl.uint64)
    bits = hash_of(key, position.to(tl.uint64))
    if chunks > 0:
        table = (position // pool * classes + _below(key, classes)) // chunks
    else:
        table = _below(hash_of(bits, zero + 1), classes)
    negative = _look_up(columns, starts + table, bits, is_drawn)
    is_common = negative == _COMMON
    common = _look_up(columns, starts + classes + 0 * table, hash_of(bits, zero), is_common)
    negative = tl.where(is_common, common, negative)
    end = tl.load(
        examples + tl.where(use < n, STRIDE * use, STRIDE * (use - n) + 2), use < 2 * n, 0
    )
    tl.store(used + use, tl.where(use < 2 * n, end, negative), use < n_uses)
    tl.store(relation_ids + use, tl.load(examples + STRIDE * use + 1, use < n, 0), use < n)


@triton.jit
def _look_up(
    columns: tl.tensor, start: tl.tensor, bits: tl.tensor, is_wanted: tl.tensor
) -> tl.tensor:
    """Draw from the alias table whose bounds are at `start`."""
    first, stop = tl.load(start, is_wanted, 0), tl.load(start + 1, is_wanted, 0)
    column = columns + 3 * (first + _below(bits, stop - first))
    is_own = bits.to(tl.uint32) < tl.load(column, is_wanted, 0).to(tl.uint32, bitcast=True)
    return tl.load(column + tl.where(is_own, 1, 2), is_wanted, 0)


@triton.jit
def _below(bits: tl.tensor, bound: tl.tensor) -> tl.tensor:
    return (((bits >> 32) * bound.to(tl.uint64)) >> 32).to(tl.int64)


@triton.jit
def hash_of(key: tl.tensor, counter: tl.tensor) -> tl.tensor:
    """Return `hashing.draw` of two uint64s."""
    bits = key + (counter + 1) * _INCREMENT
    bits = (bits ^ (bits >> 30)) * _FIRST_MIXER
    bits = (bits ^ (bits >> 27)) * _SECOND_MIXER
    return bits ^ (bits >> 31)
