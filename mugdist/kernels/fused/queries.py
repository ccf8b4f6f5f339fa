"""q(x, r) and its gradient for one example. `model/geometry.py` is the definition.

All vectors are padded, and `half` is the padded length of half a vector. A relation holds its parts
in that file's order, with its (cos, sin) pairs normalised. A normalised pair can only turn, so its
gradient is one number: the derivative by its angle. That is kept in the first half of the part.
"""

import numpy as np

from mugdist.kernels.fused import vectors
from mugdist.kernels.fused.functions import sigmoid
from mugdist.kernels.fused.packets import (
    PACKET,
    Address,
    Packet,
    load,
    root,
    shift,
    splat,
    store,
    total,
)
from mugdist.kernels.known import FusedQuery
from mugdist.model.geometry import PAIR_EPSILON
from mugdist.numerics.jit import Index, inlined

_ROTE, _ATTE = int(FusedQuery.ROTATION), int(FusedQuery.ATTENTION)
_REFE, _TRANSE = int(FusedQuery.REFLECTION), int(FusedQuery.TRANSLATION)
_PRODUCT, _AFFINE = int(FusedQuery.PRODUCT), int(FusedQuery.AFFINE)
_COMPLEX = int(FusedQuery.COMPLEX_PRODUCT)

_TRANSLATION, _PAIRS, _REFLECTION, _ATTENTION = range(4)
_SCALE = 1  # of an affine map


@inlined
def forward(
    kind: int, x: Address, relation: Address, query: Address, dim: Index, translates: bool
) -> np.float32:
    """Write G(x, r) to `query`, and return the weight that AttE gives to the rotation.

    If it `translates`, any translation is added, which gives q(x, r) in flat space.
    """
    half = vectors.padded(dim // 2)
    if kind == _PRODUCT:
        for i in range(0, 2 * half, PACKET):
            store(query, i, load(x, i) * load(relation, i))
        return np.float32(0)
    if kind in (_TRANSE, _AFFINE):
        for i in range(0, 2 * half, PACKET):
            y = (
                load(x, i)
                if kind == _TRANSE
                else load(x, i) * load(relation, 2 * half * _SCALE + i)
            )
            store(query, i, y + load(relation, i) if translates else y)
        return np.float32(0)
    if kind == _COMPLEX:
        for i in range(0, half, PACKET):
            y0, y1 = rotate(load(x, i), load(x, half + i), *_pair(relation, 0, half, i))
            store(query, i, y0)
            store(query, half + i, y1)
        return np.float32(0)
    weight = _weight(x, relation, dim) if kind == _ATTE else np.float32(kind == _ROTE)
    for i in range(0, half, PACKET):
        x0, x1 = _pair(x, 0, half, i)
        c, s = _pair(relation, _PAIRS, half, i)
        if kind == _ATTE:
            a0, a1 = rotate(x0, x1, c, s)
            b0, b1 = _reflect(x0, x1, *_pair(relation, _REFLECTION, half, i))
            y0, y1 = b0 + splat(weight) * (a0 - b0), b1 + splat(weight) * (a1 - b1)
        else:
            y0, y1 = rotate(x0, x1, c, s) if kind == _ROTE else _reflect(x0, x1, c, s)
        t0, t1 = _pair(relation, _TRANSLATION, half, i) if translates else (splat(0), splat(0))
        store(query, i, y0 + t0)
        store(query, half + i, y1 + t1)
    return weight


@inlined
def backward(
    kind: int,
    x: Address,
    relation: Address,
    weight: np.float32,
    d_query: Address,
    d_relation: Address,
    dim: Index,
    translates: bool,
) -> None:
    """Undo `forward`: replace `x` by its gradient, and add the relation's to `d_relation`."""
    half = vectors.padded(dim // 2)
    if kind == _COMPLEX:
        _complex_backward(x, relation, d_query, d_relation, half)
        return
    if translates and kind != _PRODUCT:
        vectors.add(d_relation, 1, d_query, 2 * half)
    if kind == _TRANSE:
        vectors.copy(x, d_query, 2 * half)
        return
    if kind in (_PRODUCT, _AFFINE):
        scale = 0 if kind == _PRODUCT else 2 * half * _SCALE
        for i in range(0, 2 * half, PACKET):
            _add(d_relation, scale + i, load(x, i) * load(d_query, i))
            store(x, i, load(relation, scale + i) * load(d_query, i))
        return
    if kind == _ATTE:
        _attention_backward(x, relation, weight, d_query, d_relation, dim)
        return
    for i in range(0, half, PACKET):
        (x0, x1), (g0, g1) = _pair(x, 0, half, i), _pair(d_query, 0, half, i)
        c, s = _pair(relation, _PAIRS, half, i)
        if kind == _ROTE:
            d0, d1 = rotate_back(g0, g1, c, s)
            _add(d_relation, 2 * half * _PAIRS + i, x0 * d1 - x1 * d0)
        else:
            d0, d1 = _reflect(g0, g1, c, s)  # a reflection is its own inverse
            _add(d_relation, 2 * half * _PAIRS + i, x1 * d0 - x0 * d1)
        store(x, i, d0)
        store(x, half + i, d1)


@inlined
def normalise(kind: int, relation: Address, out: Address, parts: Index, dim: Index) -> None:
    """Copy the unpadded `relation` to the padded `out`, and scale its pairs to unit length."""
    half = vectors.padded(dim // 2)
    for part in range(parts):
        for i in range(0, half, PACKET):
            c, s = vectors.load_halves(shift(relation, part * dim), i, dim // 2)
            scale = _inverse_length(c, s) if _holds_pairs(kind, part) else splat(1)
            store(out, 2 * half * part + i, c * scale)
            store(out, 2 * half * part + half + i, s * scale)


@inlined
def normalise_backward(
    kind: int,
    relation: Address,
    d_normalised: Address,
    d_relation: Address,
    parts: Index,
    dim: Index,
) -> None:
    """Backpropagate `d_normalised` through `normalise`, and add the result to `d_relation`.

    `relation` and `d_relation` are unpadded.
    """
    half = vectors.padded(dim // 2)
    for part in range(parts):
        out = shift(d_relation, part * dim)
        for i in range(0, half, PACKET):
            g0, g1 = _pair(d_normalised, part, half, i)
            d0, d1 = vectors.load_halves(out, i, dim // 2)
            if _holds_pairs(kind, part):
                c, s = vectors.load_halves(shift(relation, part * dim), i, dim // 2)
                turn = g0 / (c * c + s * s + splat(PAIR_EPSILON))
                vectors.store_halves(out, i, dim // 2, d0 - turn * s, d1 + turn * c)
            else:
                vectors.store_halves(out, i, dim // 2, d0 + g0, d1 + g1)


@inlined
def _complex_backward(
    x: Address, factor: Address, d_query: Address, d_factor: Address, half: Index
) -> None:
    for i in range(0, half, PACKET):
        g0, g1 = _pair(d_query, 0, half, i)
        f0, f1 = rotate_back(g0, g1, *_pair(x, 0, half, i))
        d0, d1 = rotate_back(g0, g1, *_pair(factor, 0, half, i))
        _add(d_factor, i, f0)
        _add(d_factor, half + i, f1)
        store(x, i, d0)
        store(x, half + i, d1)


@inlined
def _weight(x: Address, relation: Address, dim: Index) -> np.float32:
    half = vectors.padded(dim // 2)
    logit = _dot_difference(shift(relation, 2 * half * _ATTENTION), x, relation, half)
    return sigmoid(logit / np.sqrt(np.float32(dim)))


@inlined
def _attention_backward(
    x: Address, relation: Address, weight: np.float32, d_query: Address, out: Address, dim: Index
) -> None:
    half = vectors.padded(dim // 2)
    d_weight = _dot_difference(d_query, x, relation, half)
    d_logit = splat(d_weight * weight * (np.float32(1) - weight) / np.sqrt(np.float32(dim)))
    for i in range(0, half, PACKET):
        x0, x1 = _pair(x, 0, half, i)
        e0, e1 = _difference(x0, x1, relation, half, i)
        _add(out, 2 * half * _ATTENTION + i, d_logit * e0)
        _add(out, 2 * half * _ATTENTION + half + i, d_logit * e1)
        (g0, g1), (a0, a1) = _pair(d_query, 0, half, i), _pair(relation, _ATTENTION, half, i)
        r0, r1 = splat(weight) * g0 + d_logit * a0, splat(weight) * g1 + d_logit * a1
        u0, u1 = rotate_back(r0, r1, *_pair(relation, _PAIRS, half, i))
        v0, v1 = _reflect(g0 - r0, g1 - r1, *_pair(relation, _REFLECTION, half, i))
        _add(out, 2 * half * _PAIRS + i, x0 * u1 - x1 * u0)
        _add(out, 2 * half * _REFLECTION + i, x1 * v0 - x0 * v1)
        store(x, i, u0 + v0)
        store(x, half + i, u1 + v1)


@inlined
def _dot_difference(y: Address, x: Address, relation: Address, half: Index) -> np.float32:
    """Return the dot product y . (Rot(x) - Ref(x))."""
    sum0 = sum1 = splat(0)
    for i in range(0, half, PACKET):
        e0, e1 = _difference(load(x, i), load(x, half + i), relation, half, i)
        sum0 += e0 * load(y, i)
        sum1 += e1 * load(y, half + i)
    return total(sum0 + sum1)


@inlined
def _difference(
    x0: Packet, x1: Packet, relation: Address, half: Index, i: Index
) -> tuple[Packet, Packet]:
    a0, a1 = rotate(x0, x1, *_pair(relation, _PAIRS, half, i))
    b0, b1 = _reflect(x0, x1, *_pair(relation, _REFLECTION, half, i))
    return a0 - b0, a1 - b1


@inlined
def rotate(x0: Packet, x1: Packet, c: Packet, s: Packet) -> tuple[Packet, Packet]:
    return c * x0 - s * x1, s * x0 + c * x1


@inlined
def rotate_back(x0: Packet, x1: Packet, c: Packet, s: Packet) -> tuple[Packet, Packet]:
    return c * x0 + s * x1, c * x1 - s * x0


@inlined
def _reflect(x0: Packet, x1: Packet, c: Packet, s: Packet) -> tuple[Packet, Packet]:
    return c * x0 + s * x1, s * x0 - c * x1


@inlined
def _pair(vector: Address, part: Index, half: Index, i: Index) -> tuple[Packet, Packet]:
    return load(vector, 2 * half * part + i), load(vector, 2 * half * part + half + i)


@inlined
def _add(out: Address, i: Index, packet: Packet) -> None:
    store(out, i, load(out, i) + packet)


@inlined
def _holds_pairs(kind: int, part: int) -> bool:
    if kind == _ATTE:
        return _PAIRS <= part <= _REFLECTION
    return part == _PAIRS and kind in (_ROTE, _REFE)


@inlined
def _inverse_length(c: Packet, s: Packet) -> Packet:
    return splat(1) / root(c * c + s * s + splat(PAIR_EPSILON))
