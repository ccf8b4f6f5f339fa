"""The three matrix products between some queries and the words that they are all scored against.

BLAS first packs its matrices, which at the usual sizes takes a fifth or more of its time. Here only
a product that would not stay in cache is packed.
"""

from typing import NamedTuple

import numpy as np

from mugdist.kernels.fused import vectors
from mugdist.kernels.fused.packets import PACKET, Address, load, row, shift, splat, store
from mugdist.kernels.fused.tiles import COLUMNS, MOST_ROWS, add_tile, pair, transpose_square
from mugdist.numerics.jit import Floats, Index, compiled, inlined

_MOST_UNPACKED = 2**16  # floats in either factor
_BLOCK_ROWS, BLOCK_DEPTH = 96, 256


class FactorBuffers(NamedTuple):
    """A lane's room for the factors of a product. Each holds `factor_buffer_size` floats."""

    left: Address
    right: Address
    panels: Address
    bfloat16: bool  # whether the factors are rounded to it


class Operands(NamedTuple):
    queries: Address  # [columns, size], of which `length` rows are in use
    words: Address  # [width, size]
    scores: Floats  # [width, columns]; in the gradients' products, their slopes
    length: int
    size: int


def factor_buffer_size(columns: int, width: int, size: int) -> int:
    """Return a bound on the floats of any factor, and of any packed block, of these `Operands`."""
    return max(columns, width, BLOCK_DEPTH) * max(columns, size)


@inlined
def whole_tiles(count: int) -> int:
    return (count + COLUMNS - 1) // COLUMNS * COLUMNS


@compiled
def add_scores(of: Operands, scale: np.float32, room: FactorBuffers) -> None:
    """Compute scores += scale * words @ queries.T, and clear the queries that only pad a tile."""
    (width, columns), depth, words = of.scores.shape, of.size, of.words
    vectors.clear(shift(of.queries, of.length * depth), (columns - of.length) * depth)
    if room.bfloat16:
        _pair_columns(room.left, of.queries, columns, depth)
        _transpose(room.right, room.left, columns, depth // 2)
        _pair_columns(room.left, words, width, depth)
        words, depth = room.left, depth // 2
    else:
        _transpose(room.right, of.queries, columns, depth)
    add_product(
        row(of.scores, 0),
        scale,
        words,
        (depth, 1),
        room.right,
        (width, depth, columns),
        room.panels,
        room.bfloat16,
    )


@compiled
def add_to_queries(out: Address, of: Operands, scale: np.float32, room: FactorBuffers) -> None:
    """Compute out[length, size] += scale * slopes.T @ words."""
    (depth, columns), slopes, words = of.scores.shape, row(of.scores, 0), of.words
    if room.bfloat16:
        _pair_rows(room.left, slopes, depth, columns)
        _pair_rows(room.right, words, depth, of.size)
        slopes, words, depth = room.left, room.right, (depth + 1) // 2
    add_product(
        out,
        scale,
        slopes,
        (1, columns),
        words,
        (of.length, depth, of.size),
        room.panels,
        room.bfloat16,
    )


@compiled
def add_to_words(out: Address, of: Operands, scale: np.float32, room: FactorBuffers) -> None:
    """Compute out[width, size] += scale * slopes @ queries."""
    (width, columns), depth = of.scores.shape, of.length
    slopes, queries = row(of.scores, 0), of.queries
    if room.bfloat16:
        _pair_columns(room.left, slopes, width, columns)
        _pair_rows(room.right, queries, columns, of.size)
        slopes, queries, columns, depth = room.left, room.right, columns // 2, columns // 2
    add_product(
        out,
        scale,
        slopes,
        (columns, 1),
        queries,
        (width, depth, of.size),
        room.panels,
        room.bfloat16,
    )


@compiled
def add_product(
    out: Address,
    scale: np.float32,
    a: Address,
    a_strides: tuple[Index, Index],
    b: Address,
    shape: tuple[Index, Index, Index],
    panels: Address,
    has_pairs: bool,
) -> None:
    """Compute out[m, n] += scale * a[m, k] @ b[k, n], where `shape` is (m, k, n).

    A large product takes a block of a at a time, against a copy of b in `panels`, which has room
    for [BLOCK_DEPTH, n].
    """
    (a_row, a_column), (rows, depth, columns) = a_strides, shape
    is_packed = depth * max(rows, columns) > _MOST_UNPACKED
    block_rows, block_depth = (_BLOCK_ROWS, BLOCK_DEPTH) if is_packed else (rows, depth)
    for first_k in range(0, depth, block_depth):
        steps, b_k = min(block_depth, depth - first_k), shift(b, first_k * columns)
        if is_packed:
            _pack(panels, b_k, steps, columns)
        for first_row in range(0, rows, block_rows):
            count = min(block_rows, rows - first_row)
            tiles = (count + MOST_ROWS - 1) // MOST_ROWS
            least, taller = divmod(count, tiles)  # a much lower tile would be slow
            for j in range(0, columns, COLUMNS):
                panel = shift(panels, j * steps) if is_packed else shift(b_k, j)
                b_row, i = COLUMNS if is_packed else columns, first_row
                for tile in range(tiles):
                    corner, height = shift(out, i * columns + j), int(least + (tile < taller))
                    factors = shift(a, i * a_row + first_k * a_column), a_row, a_column, panel
                    add_tile(corner, scale, *factors, b_row, columns, steps, height, has_pairs)
                    i += height


@inlined
def _pack(out: Address, x: Address, rows: Index, columns: Index) -> None:
    """Copy x[rows, columns] to out[columns / COLUMNS, rows, COLUMNS]."""
    for k in range(rows):
        for j in range(0, columns, COLUMNS):
            vectors.copy(shift(out, j * rows + k * COLUMNS), shift(x, k * columns + j), COLUMNS)


@inlined
def _pair_columns(out: Address, x: Address, rows: Index, columns: Index) -> None:
    """Pair the left half of x[rows, columns] with its right half."""
    half = columns // 2
    for i in range(rows):
        source = shift(x, i * columns)
        for j in range(0, half, PACKET):
            store(out, i * half + j, pair(load(source, j), load(source, half + j)))


@inlined
def _pair_rows(out: Address, x: Address, rows: Index, columns: Index) -> None:
    """Pair the upper half of x[rows, columns] with its lower half, or an odd row with zeros."""
    half, paired = (rows + 1) // 2 * columns, rows // 2 * columns
    for j in range(0, half, PACKET):
        store(out, j, pair(load(x, j), load(x, half + j) if j < paired else splat(0)))


@inlined
def _transpose(out: Address, x: Address, rows: Index, columns: Index) -> None:
    """Transpose x[rows, columns] into out[columns, rows]. Both sizes are multiples of PACKET."""
    for i in range(0, rows, PACKET):
        for j in range(0, columns, PACKET):
            transpose_square(shift(out, j * rows + i), rows, shift(x, i * columns + j), columns)
