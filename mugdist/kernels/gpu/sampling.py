"""Drawing negatives on the device: the very words that `train/negatives.py` draws on the host."""

import triton
import triton.language as tl
from torch import Tensor

from mugdist import hashing

_INCREMENT = tl.constexpr(hashing.INCREMENT)
_FIRST_MIXER = tl.constexpr(hashing.MIXERS[0])
_SECOND_MIXER = tl.constexpr(hashing.MIXERS[1])
_DRAWS_PER_PROGRAM = 1024


def draw_words(out: Tensor, columns: Tensor, step_key: Tensor, first_position: int) -> None:
    """Fill int64[n]. `columns` is the alias table's bits as int32[n_words, 3]."""
    if n := len(out):
        grid = (triton.cdiv(n, _DRAWS_PER_PROGRAM),)
        _draw[grid](out, columns, step_key, first_position, n, len(columns), _DRAWS_PER_PROGRAM)


@triton.jit(do_not_specialize=["first", "n", "n_columns"])
def _draw(
    out: tl.tensor,
    columns: tl.tensor,
    step_key: tl.tensor,
    first: tl.tensor,
    n: tl.tensor,
    n_columns: tl.tensor,
    DRAWS: tl.constexpr,
) -> None:
    i = tl.program_id(0) * DRAWS + tl.arange(0, DRAWS)
    bits = _hash(tl.load(step_key).to(tl.uint64, bitcast=True), (first + i).to(tl.uint64))
    column = columns + 3 * (((bits >> 32) * n_columns.to(tl.uint64)) >> 32).to(tl.int64)
    is_own = bits.to(tl.uint32) < tl.load(column).to(tl.uint32, bitcast=True)
    tl.store(out + i, tl.load(column + tl.where(is_own, 1, 2)).to(tl.int64), i < n)


@triton.jit
def _hash(key: tl.tensor, counter: tl.tensor) -> tl.tensor:
    bits = key + (counter + 1) * _INCREMENT
    bits = (bits ^ (bits >> 30)) * _FIRST_MIXER
    bits = (bits ^ (bits >> 27)) * _SECOND_MIXER
    return bits ^ (bits >> 31)
