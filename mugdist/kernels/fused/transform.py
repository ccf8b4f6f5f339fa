"""q(x, r) and its gradient for one example; `model/geometry.py` is the definition.

A relation is [n_parts, dim], in that file's order, with its pairs already normalised. One loop
serves both Givens maps: `sign` is +1 for a rotation and -1 for a reflection.
"""

import numpy as np

from mugdist.jit import Floats, Real, inlined
from mugdist.kernels.fused import vectors
from mugdist.kernels.fused.logistic import sigmoid
from mugdist.model.geometry import PAIR_EPSILON

ROTE, REFE, ATTE = range(3)

_TRANSLATION, _PAIRS, _REFLECTION, _ATTENTION = range(4)
_ROTATE, _REFLECT = np.float32(1), np.float32(-1)


@inlined
def forward(kind: int, x: Floats, relation: Floats, query: Floats, difference: Floats) -> Real:
    """Write q. AttE also keeps Rot(x) - Ref(x) in `difference`, and returns its weight."""
    weight: Real = np.float32(0)
    if kind == ATTE:
        _givens(difference, x, relation[_PAIRS], _ROTATE)
        _givens(query, x, relation[_REFLECTION], _REFLECT)
        vectors.add(difference, -1, query)
        logit = vectors.dot(difference, relation[_ATTENTION]) / np.sqrt(np.float32(len(x)))
        weight = sigmoid(logit)
        vectors.add(query, weight, difference)
    else:
        _givens(query, x, relation[_PAIRS], _ROTATE if kind == ROTE else _REFLECT)
    vectors.add(query, 1, relation[_TRANSLATION])
    return weight


@inlined
def backward(
    kind: int,
    x: Floats,
    relation: Floats,
    difference: Floats,
    weight: Real,
    d_query: Floats,
    d_x: Floats,
    d_relation: Floats,
) -> None:
    """Write `d_x` and add to `d_relation`. Overwrites `d_query` and `difference`."""
    vectors.add(d_relation[_TRANSLATION], 1, d_query)
    vectors.clear(d_x)
    if kind == ATTE:
        d_logit = vectors.dot(d_query, difference) * weight * (1 - weight) / np.sqrt(len(x))
        vectors.add(d_relation[_ATTENTION], d_logit, difference)
        d_rotated, d_reflected = difference, d_query
        vectors.combine(d_rotated, weight, d_query, d_logit, relation[_ATTENTION])
        vectors.add(d_reflected, -1, d_rotated)
        _givens_backward(d_rotated, x, relation[_PAIRS], _ROTATE, d_x, d_relation[_PAIRS])
        _givens_backward(
            d_reflected, x, relation[_REFLECTION], _REFLECT, d_x, d_relation[_REFLECTION]
        )
    else:
        sign = _ROTATE if kind == ROTE else _REFLECT
        _givens_backward(d_query, x, relation[_PAIRS], sign, d_x, d_relation[_PAIRS])


@inlined
def normalise(relation: Floats, out: Floats) -> None:
    for part in range(len(relation)):
        if _holds_pairs(part):
            (c, s), (unit_c, unit_s) = _halves(relation[part]), _halves(out[part])
            for i in range(len(c)):
                scale = _inverse_length(c[i], s[i])
                unit_c[i], unit_s[i] = c[i] * scale, s[i] * scale
        else:
            vectors.copy(out[part], relation[part])


@inlined
def normalise_backward(relation: Floats, d_normalised: Floats, d_relation: Floats) -> None:
    """Add to `d_relation`. Only the part of a gradient that turns a pair passes through."""
    for part in range(len(relation)):
        if _holds_pairs(part):
            c, s = _halves(relation[part])
            (d_unit_c, d_unit_s), (d_c, d_s) = (
                _halves(d_normalised[part]),
                _halves(d_relation[part]),
            )
            for i in range(len(c)):
                scale = _inverse_length(c[i], s[i])
                unit_c, unit_s = c[i] * scale, s[i] * scale
                turn = (d_unit_s[i] * unit_c - d_unit_c[i] * unit_s) * scale
                d_c[i] -= turn * unit_s
                d_s[i] += turn * unit_c
        else:
            vectors.add(d_relation[part], 1, d_normalised[part])


@inlined
def _givens(out: Floats, x: Floats, pairs: Floats, sign: np.float32) -> None:
    (y0, y1), (x0, x1), (c, s) = _halves(out), _halves(x), _halves(pairs)
    for i in range(len(y0)):
        a, b = x0[i], sign * x1[i]
        y0[i], y1[i] = c[i] * a - s[i] * b, s[i] * a + c[i] * b


@inlined
def _givens_backward(
    d_y: Floats, x: Floats, pairs: Floats, sign: np.float32, d_x: Floats, d_pairs: Floats
) -> None:
    (g0, g1), (x0, x1), (c, s) = _halves(d_y), _halves(x), _halves(pairs)
    (d_x0, d_x1), (d_c, d_s) = _halves(d_x), _halves(d_pairs)
    for i in range(len(g0)):
        first, second = c[i] * g0[i] + s[i] * g1[i], c[i] * g1[i] - s[i] * g0[i]
        d_x0[i] += first
        d_x1[i] += sign * second
    for i in range(len(g0)):
        a, b = x0[i], sign * x1[i]
        first, second = a * g0[i] + b * g1[i], a * g1[i] - b * g0[i]
        d_c[i] += first
        d_s[i] += second


@inlined
def _halves(x: Floats) -> tuple[Floats, Floats]:
    return x[: len(x) // 2], x[len(x) // 2 :]


@inlined
def _holds_pairs(part: int) -> bool:
    return _PAIRS <= part <= _REFLECTION


@inlined
def _inverse_length(c: np.float32, s: np.float32) -> np.float32:
    length: np.float32 = np.sqrt(c * c + s * s + np.float32(PAIR_EPSILON))
    return np.float32(1) / length
