"""Loops over padded vectors of `size` floats, and between them and the table's rows.

An argument named `row` is unpadded, and has `half` pairs. A function with an argument `ahead`
prefetches that row. It prefetches for writing if the function itself writes a row.
"""

import numpy as np

from mugdist.kernels.fused import packets
from mugdist.kernels.fused.packets import PACKET, Address, Packet, load, shift, splat, store
from mugdist.numerics.jit import Index, Real, inlined


@inlined
def padded(count: Index) -> int:
    return int((count + PACKET - 1) // PACKET * PACKET)


@inlined
def clear(out: Address, size: Index) -> None:
    for i in range(0, size, PACKET):
        store(out, i, splat(0))


@inlined
def copy(out: Address, x: Address, size: Index) -> None:
    for i in range(0, size, PACKET):
        store(out, i, load(x, i))


@inlined
def scale(out: Address, factor: Real, x: Address, size: Index) -> None:
    """Compute out = factor * x."""
    for i in range(0, size, PACKET):
        store(out, i, splat(factor) * load(x, i))


@inlined
def add(out: Address, factor: Real, x: Address, size: Index) -> None:
    """Compute out += factor * x."""
    for i in range(0, size, PACKET):
        store(out, i, load(out, i) + splat(factor) * load(x, i))


@inlined
def mix(out: Address, a: Real, x: Address, b: Real, y: Address, size: Index) -> None:
    """Compute out = a * x + b * y."""
    for i in range(0, size, PACKET):
        store(out, i, splat(a) * load(x, i) + splat(b) * load(y, i))


@inlined
def add_row(out: Address, row: Address, half: Index, ahead: Address) -> None:
    """Compute out += row."""
    second = padded(half)
    for i in range(0, half, PACKET):
        _prefetch_pairs(ahead, i)
        x0, x1 = load_halves(row, i, half)
        store(out, i, load(out, i) + x0)
        store(out, second + i, load(out, second + i) + x1)


@inlined
def multiply_by_row(out: Address, row: Address, half: Index) -> None:
    """Compute out *= row."""
    second = padded(half)
    for i in range(0, half, PACKET):
        x0, x1 = load_halves(row, i, half)
        store(out, i, load(out, i) * x0)
        store(out, second + i, load(out, second + i) * x1)


@inlined
def add_stored(out: Address, x: Address, size: Index, ahead: Address) -> None:
    """Compute out += x, and prefetch `ahead`."""
    for i in range(0, size // 2, PACKET):
        _prefetch_pairs(ahead, i)
        for k in (2 * i, 2 * i + PACKET):
            store(out, k, load(out, k) + load(x, k))


@inlined
def pass_back(difference: Address, factor: Real, d_query: Address, size: Index) -> None:
    """Scale `difference`, q - e, into the gradient of e, and subtract that from `d_query`."""
    for i in range(0, size, PACKET):
        gradient = splat(factor) * load(difference, i)
        store(difference, i, gradient)
        store(d_query, i, load(d_query, i) - gradient)


@inlined
def squared_norm(x: Address, size: Index) -> np.float32:
    return dot(x, x, size)


@inlined
def dot(x: Address, y: Address, size: Index) -> np.float32:
    """Return x . y. `size` must be an even number of packets, as it is for a padded vector."""
    even = odd = splat(0)
    for i in range(0, size, 2 * PACKET):
        even += load(x, i) * load(y, i)
        odd += load(x, i + PACKET) * load(y, i + PACKET)
    return packets.total(even + odd)


@inlined
def load_halves(row: Address, i: Index, half: Index) -> tuple[Packet, Packet]:
    """Load a packet from index i of each half of an unpadded vector, with zeros past the end."""
    if i + PACKET <= half:
        return load(row, i), load(row, half + i)
    return packets.load_first(row, i, half - i), packets.load_first(row, half + i, half - i)


@inlined
def store_halves(row: Address, i: Index, half: Index, first: Packet, second: Packet) -> None:
    if i + PACKET <= half:
        store(row, i, first)
        store(row, half + i, second)
    else:
        packets.store_first(row, i, half - i, first)
        packets.store_first(row, half + i, half - i, second)


@inlined
def pad(out: Address, row: Address, half: Index, ahead: Address) -> np.float32:
    """Copy an unpadded vector to the padded `out`, and return its squared norm."""
    second, squares0, squares1 = shift(out, padded(half)), splat(0), splat(0)
    for i in range(0, half, PACKET):
        _prefetch_pairs(ahead, i)
        x0, x1 = load_halves(row, i, half)
        store(out, i, x0)
        store(second, i, x1)
        squares0 += x0 * x0
        squares1 += x1 * x1
    packets.prefetch(ahead, 2 * half + 1)
    return packets.total(squares0 + squares1)


@inlined
def subtract(out: Address, x: Address, row: Address, half: Index, ahead: Address) -> np.float32:
    """Compute out = x - row, and return its squared norm."""
    second, squares0, squares1 = padded(half), splat(0), splat(0)
    for i in range(0, half, PACKET):
        _prefetch_pairs(ahead, i)
        e0, e1 = load_halves(row, i, half)
        d0, d1 = load(x, i) - e0, load(x, second + i) - e1
        store(out, i, d0)
        store(out, second + i, d1)
        squares0 += d0 * d0
        squares1 += d1 * d1
    packets.prefetch(ahead, 2 * half + 1)
    return packets.total(squares0 + squares1)


@inlined
def add_difference(out: Address, factor: Real, x: Address, row: Address, half: Index) -> None:
    """Compute out += factor * (x - row)."""
    second, times = padded(half), splat(factor)
    for i in range(0, half, PACKET):
        e0, e1 = load_halves(row, i, half)
        store(out, i, load(out, i) + times * (load(x, i) - e0))
        store(out, second + i, load(out, second + i) + times * (load(x, second + i) - e1))


@inlined
def unpad(row: Address, x: Address, half: Index, ahead: Address) -> None:
    second = shift(x, padded(half))
    for i in range(0, half, PACKET):
        _claim_pairs(ahead, i)
        store_halves(row, i, half, load(x, i), load(second, i))


@inlined
def add_to_row(row: Address, factor: Real, x: Address, half: Index, ahead: Address) -> None:
    """Compute row += factor * x."""
    second, times = shift(x, padded(half)), splat(factor)
    for i in range(0, half, PACKET):
        _claim_pairs(ahead, i)
        y0, y1 = load_halves(row, i, half)
        store_halves(row, i, half, y0 + times * load(x, i), y1 + times * load(second, i))
    packets.prefetch_for_write(ahead, 2 * half + 1)


@inlined
def _prefetch_pairs(row: Address, i: Index) -> None:
    for offset in range(0, 2 * PACKET, packets.FLOATS_PER_CACHE_LINE):
        packets.prefetch(row, 2 * i + offset)


@inlined
def _claim_pairs(row: Address, i: Index) -> None:
    for offset in range(0, 2 * PACKET, packets.FLOATS_PER_CACHE_LINE):
        packets.prefetch_for_write(row, 2 * i + offset)
