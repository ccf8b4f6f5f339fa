"""The innermost loop of a matrix product: one tile of the result, summed in registers.

A factor holds float32s, or pairs of bfloat16s in their place. A pair spans two steps of the sum, so
one instruction does twice the work. The sums are float32 either way.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from mugdist.kernels.fused.packets import (
    CPU_FEATURES,
    FUSING,
    PACKET,
    PACKET_IR,
    Address,
    Packet,
    call,
    instruction,
    load,
    shift,
    shuffle,
    splat,
    store,
)

_HAS_BFLOAT16 = "+avx512bf16" in CPU_FEATURES
# SSE4a marks AMD's processors, the only ones on which the gain has been measured.
BFLOAT16_IS_FASTER = _HAS_BFLOAT16 and "+sse4a" in CPU_FEATURES

_PACKETS_PER_TILE = 2
COLUMNS = _PACKETS_PER_TILE * PACKET  # a product's columns come in multiples of this
# Six rows fill 15 of AVX2's 16 registers. Eight hide the longer latency of bfloat16.
MOST_ROWS = 8 if PACKET == 16 else 6

_BITS = ir.VectorType(cgutils.int32_t, PACKET)
_SIXTEEN, _HALF_A_PLACE, _UPPER_HALF = (_BITS([n] * PACKET) for n in (16, 0x8000, -0x10000))


@instruction(object, Address, np.float32, Address, int, int, Address, int, int, int, int, bool)
def add_tile(builder: Any, *arguments: Any) -> None:
    """Compute out[rows, COLUMNS] += scale * a[rows, depth] @ b[depth, COLUMNS].

    The arguments are those of `_add_tile` from `out` on, then `rows` and whether there are pairs.
    """
    *operands, rows, has_pairs = arguments
    for count, pairs in itertools.product(range(1, MOST_ROWS + 1), (False, True)):
        wanted = (rows, rows.type(count)), (has_pairs, has_pairs.type(pairs))
        with builder.if_then(builder.and_(*(builder.icmp_signed("==", *each) for each in wanted))):
            _add_tile(builder, count, _add_pairs if pairs else _add_product, *operands)


@instruction(Packet, Packet, Packet)
def pair(builder: Any, first: Any, second: Any) -> Any:
    """Round two packets to bfloat16, and put an element of each in the place of one float32."""
    low, high = (builder.add(builder.bitcast(x, _BITS), _HALF_A_PLACE) for x in (first, second))
    both = builder.or_(builder.lshr(low, _SIXTEEN), builder.and_(high, _UPPER_HALF))
    return builder.bitcast(both, PACKET_IR)


@instruction(object, Address, int, Address, int)
def transpose_square(builder: Any, out: Any, out_stride: Any, x: Any, x_stride: Any) -> None:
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


def _add_tile(builder: Any, rows: int, multiply_add: Any, *operands: Any) -> None:
    out, scale, a, a_row, a_column, b, b_row, out_row, depth = operands
    number, cells = depth.type, itertools.product(range(rows), range(_PACKETS_PER_TILE))
    sums = {cell: cgutils.alloca_once(builder, PACKET_IR) for cell in cells}
    for place in sums.values():
        builder.store(PACKET_IR(None), place)
    with cgutils.for_range(builder, depth) as loop:
        a_k = shift(builder, a, builder.mul(loop.index, a_column))
        b_k = shift(builder, b, builder.mul(loop.index, b_row))
        for (i, j), place in sums.items():
            x = splat(builder, builder.load(shift(builder, a_k, builder.mul(number(i), a_row))))
            y = load(builder, b_k, number(j * PACKET))
            builder.store(multiply_add(builder, builder.load(place), x, y), place)
    for (i, j), place in sums.items():
        at = builder.add(builder.mul(number(i), out_row), number(j * PACKET))
        old, total = load(builder, out, at), builder.load(place)
        store(builder, out, at, _add_product(builder, old, splat(builder, scale), total))


def _add_product(builder: Any, addend: Any, x: Any, y: Any) -> Any:
    return builder.fadd(addend, builder.fmul(x, y, flags=FUSING), flags=FUSING)


def _add_pairs(builder: Any, addend: Any, x: Any, y: Any) -> Any:
    factors = [builder.bitcast(each, _BITS) for each in (x, y)]
    if _HAS_BFLOAT16:
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", PACKET_IR, addend, *factors)
    for operation, operand in ((builder.and_, _UPPER_HALF), (builder.shl, _SIXTEEN)):
        halves = (builder.bitcast(operation(each, operand), PACKET_IR) for each in factors)
        addend = _add_product(builder, addend, *halves)
    return addend
