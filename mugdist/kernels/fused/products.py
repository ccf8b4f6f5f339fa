"""Matrix products, computed in registers one tile at a time.

BLAS first packs its matrices, which at the usual sizes takes a fifth or more of its time. Here only
a product that would not stay in cache is packed.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import cgutils

from mugdist.kernels.fused.packets import (
    FUSING,
    PACKET,
    PACKET_IR,
    Address,
    instruction,
    load,
    row,
    shift,
    shuffle,
    splat,
    store,
)
from mugdist.numerics.jit import Index, compiled, inlined

_PACKETS_PER_TILE = 2
COLUMNS = _PACKETS_PER_TILE * PACKET  # a product's columns come in multiples of this
_MOST_UNPACKED = 2**16  # floats in either factor
_BLOCK_ROWS, _BLOCK_DEPTH = 96, 256


def _tile(rows: int) -> Callable[..., object]:
    """Return an instruction that does `add_product` on a tile of `rows` by COLUMNS."""
    cells = list(itertools.product(range(rows), range(_PACKETS_PER_TILE)))

    def emit(builder: Any, out: Any, scale: Any, a: Any, *rest: Any) -> None:
        a_row, a_column, b, b_row, columns, depth = rest
        number = depth.type
        sums = {cell: cgutils.alloca_once(builder, PACKET_IR) for cell in cells}

        def add_product(addend: Any, x: Any, y: Any) -> Any:
            return builder.fadd(addend, builder.fmul(x, y, flags=FUSING), flags=FUSING)

        for place in sums.values():
            builder.store(PACKET_IR(None), place)
        with cgutils.for_range(builder, depth) as loop:
            a_k = shift(builder, a, builder.mul(loop.index, a_column))
            b_k = shift(builder, b, builder.mul(loop.index, b_row))
            for (i, j), place in sums.items():
                x = splat(builder, builder.load(shift(builder, a_k, builder.mul(number(i), a_row))))
                y = load(builder, b_k, number(j * PACKET))
                builder.store(add_product(builder.load(place), x, y), place)
        for (i, j), place in sums.items():
            at = builder.add(builder.mul(number(i), columns), number(j * PACKET))
            new = add_product(load(builder, out, at), splat(builder, scale), builder.load(place))
            store(builder, out, at, new)

    return instruction(object, Address, np.float32, Address, int, int, Address, int, int, int)(emit)


# Six rows fill 15 of AVX2's 16 registers, and four are the fewest that hide the latency.
_six_rows, _four_rows, _one_row = _tile(6), _tile(4), _tile(1)


@compiled
def add_product(
    out: Address,
    scale: np.float32,
    a: Address,
    a_strides: tuple[Index, Index],
    b: Address,
    shape: tuple[Index, Index, Index],
) -> None:
    """Compute out[m, n] += scale * a[m, k] @ b[k, n], where `shape` is (m, k, n)."""
    rows, depth, columns = shape
    if depth * max(rows, columns) > _MOST_UNPACKED:
        _add_in_blocks(out, scale, a, a_strides, b, shape)
        return
    for column in range(0, columns, COLUMNS):
        _add_panel(shift(out, column), scale, a, a_strides, shift(b, column), columns, shape)


@compiled
def _add_in_blocks(
    out: Address,
    scale: np.float32,
    a: Address,
    a_strides: tuple[Index, Index],
    b: Address,
    shape: tuple[Index, Index, Index],
) -> None:
    """Take a block of a at a time, against a copy of b in which each panel is contiguous."""
    (a_row, a_column), (rows, depth, columns) = a_strides, shape
    panels = np.empty((columns // COLUMNS, _BLOCK_DEPTH * COLUMNS), np.float32)
    for first_k in range(0, depth, _BLOCK_DEPTH):
        block_depth = min(_BLOCK_DEPTH, depth - first_k)
        for k in range(block_depth):
            source = shift(b, (first_k + k) * columns)
            for j in range(0, columns, PACKET):
                store(row(panels, j // COLUMNS), k * COLUMNS + j % COLUMNS, load(source, j))
        for i in range(0, rows, _BLOCK_ROWS):
            block = shift(a, i * a_row + first_k * a_column)
            block_shape = min(_BLOCK_ROWS, rows - i), block_depth, columns
            for panel in range(len(panels)):
                corner = shift(out, i * columns + panel * COLUMNS)
                _add_panel(
                    corner, scale, block, a_strides, row(panels, panel), COLUMNS, block_shape
                )


@inlined
def _add_panel(
    out: Address,
    scale: np.float32,
    a: Address,
    a_strides: tuple[Index, Index],
    panel: Address,
    panel_stride: Index,
    shape: tuple[Index, Index, Index],
) -> None:
    """Do `add_product` for COLUMNS columns of b and of `out`."""
    (a_row, a_column), (rows, depth, columns), i = a_strides, shape, 0
    while i < rows:
        corner, band, left = shift(out, i * columns), shift(a, i * a_row), rows - i
        if left >= 6 and left != 8:
            _six_rows(corner, scale, band, a_row, a_column, panel, panel_stride, columns, depth)
            i += 6
        elif left >= 4:
            _four_rows(corner, scale, band, a_row, a_column, panel, panel_stride, columns, depth)
            i += 4
        else:
            _one_row(corner, scale, band, a_row, a_column, panel, panel_stride, columns, depth)
            i += 1


@inlined
def transpose(out: Address, x: Address, rows: Index, columns: Index) -> None:
    """Transpose x[rows, columns] into out[columns, rows]. Both sizes are multiples of PACKET."""
    for i in range(0, rows, PACKET):
        for j in range(0, columns, PACKET):
            _transpose_square(shift(out, j * rows + i), rows, shift(x, i * columns + j), columns)


@instruction(object, Address, int, Address, int)
def _transpose_square(builder: Any, out: Any, out_stride: Any, x: Any, x_stride: Any) -> None:
    number, elements = x_stride.type, range(PACKET)
    square = [load(builder, x, builder.mul(number(i), x_stride)) for i in elements]
    # Each pass swaps one bit of a value's row number with the same bit of its element number.
    for bit in (1 << n for n in range(PACKET.bit_length() - 1)):
        low = [PACKET + element - bit if element & bit else element for element in elements]
        high = [PACKET + element if element & bit else element + bit for element in elements]
        square = [
            shuffle(builder, square[i & ~bit], square[i | bit], high if i & bit else low)
            for i in elements
        ]
    for i, packet in enumerate(square):
        store(builder, out, builder.mul(number(i), out_stride), packet)
