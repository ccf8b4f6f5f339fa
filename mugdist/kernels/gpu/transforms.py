"""Each architecture's G(x, r) and its gradients; `model/geometry.py` is the definition.

`first`, `second` and `attention` are G's arguments, with any pairs of a rotation or reflection
normalised. Such a pair can only turn, so its gradient is one number: the derivative by its angle.
That is kept in the first half.
"""

import triton
import triton.language as tl

from mugdist.kernels.gpu.halves import dot, mix, plus, times
from mugdist.model import geometry

_PAIR_EPSILON = tl.constexpr(geometry.PAIR_EPSILON)


@triton.jit
def forward(
    x: tl.tuple, first: tl.tuple, second: tl.tuple, attention: tl.tuple, SPEC: tl.constexpr
) -> tl.tuple:
    if SPEC.query == "TRANSLATION":
        y = x
    elif SPEC.query == "PRODUCT" or SPEC.query == "AFFINE":
        y = times(x, first)
    elif SPEC.query == "REFLECTION":
        y = _multiply(_conjugate(x), first)
    elif SPEC.query == "ATTENTION":
        reflected, difference, weight = _attend(x, first, second, attention, SPEC)
        y = mix(1.0, reflected, weight, difference)
    else:
        y = _multiply(x, first)
    return y


@triton.jit
def backward(
    x: tl.tuple,
    g: tl.tuple,
    first: tl.tuple,
    second: tl.tuple,
    attention: tl.tuple,
    SPEC: tl.constexpr,
) -> tl.tuple:
    """Return the gradients of x and of the three arguments, given that of the result, `g`."""
    d_x, d_first, d_second, d_attention = g, g, g, g
    if SPEC.query == "PRODUCT" or SPEC.query == "AFFINE":
        d_x, d_first = times(g, first), times(g, x)
    elif SPEC.query == "COMPLEX_PRODUCT":
        d_x, d_first = _multiply(g, _conjugate(first)), _multiply(g, _conjugate(x))
    elif SPEC.query == "ATTENTION":
        _, difference, weight = _attend(x, first, second, attention, SPEC)
        d_logit = dot(g, difference) * weight * (1 - weight) * SPEC.dim**-0.5
        d_attention = d_logit * difference[0], d_logit * difference[1]
        d_rotated = mix(weight, g, d_logit, attention)
        through_rotation, d_first = _turn_backward(x, d_rotated, first, False)
        through_reflection, d_second = _turn_backward(x, mix(1.0, g, -1.0, d_rotated), second, True)
        d_x = plus(through_rotation, through_reflection)
    elif SPEC.turns:
        d_x, d_first = _turn_backward(x, g, first, SPEC.query == "REFLECTION")
    return d_x, d_first, d_second, d_attention


@triton.jit
def unit_pairs(pairs: tl.tuple) -> tl.tuple:
    scale = tl.rsqrt(pairs[0] * pairs[0] + pairs[1] * pairs[1] + _PAIR_EPSILON)
    return pairs[0] * scale, pairs[1] * scale


@triton.jit
def unit_pairs_backward(pairs: tl.tuple, d_angle: tl.tensor) -> tl.tuple:
    turn = d_angle / (pairs[0] * pairs[0] + pairs[1] * pairs[1] + _PAIR_EPSILON)
    return -turn * pairs[1], turn * pairs[0]


@triton.jit
def _attend(
    x: tl.tuple, rotation: tl.tuple, reflection: tl.tuple, attention: tl.tuple, SPEC: tl.constexpr
) -> tl.tuple:
    """Return the reflected x, what the rotated one has more, and the rotation's weight."""
    reflected = _multiply(_conjugate(x), reflection)
    difference = mix(1.0, _multiply(x, rotation), -1.0, reflected)
    return reflected, difference, tl.sigmoid(dot(attention, difference) * SPEC.dim**-0.5)


@triton.jit
def _turn_backward(x: tl.tuple, g: tl.tuple, turn: tl.tuple, REFLECTS: tl.constexpr) -> tl.tuple:
    """Return the gradients of x and of each pair's angle."""
    if REFLECTS:
        d_x = _multiply(_conjugate(g), turn)
        d_angle = x[1] * d_x[0] - x[0] * d_x[1]
    else:
        d_x = _multiply(g, _conjugate(turn))
        d_angle = x[0] * d_x[1] - x[1] * d_x[0]
    return d_x, (d_angle, d_angle)


@triton.jit
def _multiply(x: tl.tuple, y: tl.tuple) -> tl.tuple:
    """Multiply pairs as complex numbers."""
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


@triton.jit
def _conjugate(x: tl.tuple) -> tl.tuple:
    return x[0], -x[1]
