"""Hyperbolic distances and translations, with their gradients.

`model/hyperbolic.py` is the definition, and explains the names. `k2` is four times the curvature.
Its gradient is carried as the derivative by log(k2), which stays accurate however small k2 is.
"""

import triton
import triton.language as tl

from mugdist.kernels import series
from mugdist.kernels.gpu.halves import dot, mix
from mugdist.model import hyperbolic

_LIMIT, _TINY = tl.constexpr(hyperbolic.MAX_RADIUS**2), tl.constexpr(hyperbolic.TINY)
_MIN_CURVATURE = tl.constexpr(hyperbolic.MIN_CURVATURE)
_SINH, _COSH = tl.constexpr(series.SINH_SERIES), tl.constexpr(series.COSH_SERIES)
_TERMS = tl.constexpr(len(series.SINH_SERIES))


@triton.jit
def k2_of(parameter: tl.tensor) -> tl.tuple:
    """Return k2, and the derivative of log(k2) by the relation's parameter."""
    c = tl.maximum(parameter, 0.0) + _log1p(tl.exp(-tl.abs(parameter))) + _MIN_CURVATURE
    return 4 * c, tl.sigmoid(parameter) / c


@triton.jit
def measure(products: tl.tensor, q_norms: tl.tensor, e_norms: tl.tensor, k2: tl.tensor) -> tl.tuple:
    """Return the metric, and its derivatives by q.e, |q|^2, |e|^2 and log(k2)."""
    q_stretch, q_rise, d_q_stretch, d_q_rise = _lift(k2 * q_norms)
    e_stretch, e_rise, d_e_stretch, d_e_rise = _lift(k2 * e_norms)
    scaled = k2 * products
    x = q_rise + e_rise * (1 + q_rise) - q_stretch * e_stretch * scaled
    x = tl.where(x < _TINY, _TINY, x)
    sinh = tl.sqrt(x * (x + 2))
    angle = _log1p(x + sinh)
    metric, by_x = -4 * angle * angle / k2, -8 * angle / sinh
    by_product = -by_x * q_stretch * e_stretch
    by_query = by_x * (d_q_rise * (1 + e_rise) - d_q_stretch * e_stretch * scaled)
    by_word = by_x * (d_e_rise * (1 + q_rise) - d_e_stretch * q_stretch * scaled)
    by_log_k2 = products * by_product + q_norms * by_query + e_norms * by_word - metric
    return metric, by_product, by_query, by_word, by_log_k2


@triton.jit
def translate(y: tl.tuple, t: tl.tuple, k2: tl.tensor) -> tl.tuple:
    """Return the query. Each vector is a tuple of its two halves."""
    y_stretch, y_rise, _, _ = _lift(k2 * dot(y, y))
    t_stretch, t_rise, _, _ = _lift(k2 * dot(t, t))
    weight = 1 + t_rise + y_stretch * t_stretch * k2 * dot(y, t) / (2 + y_rise)
    point = mix(y_stretch * weight, y, t_stretch, t)
    lowering, _ = _lowering(k2 * dot(point, point))
    return lowering * point[0], lowering * point[1]


@triton.jit
def translate_backward(d_query: tl.tuple, y: tl.tuple, t: tl.tuple, k2: tl.tensor) -> tl.tuple:
    """Return the gradients of y, of t and of log(k2)."""
    yy, tt, yt = k2 * dot(y, y), k2 * dot(t, t), k2 * dot(y, t)
    y_stretch, y_rise, by_yy_stretch, by_yy_rise = _lift(yy)
    t_stretch, t_rise, by_tt_stretch, by_tt_rise = _lift(tt)
    share = 1 / (2 + y_rise)
    weight = 1 + t_rise + y_stretch * t_stretch * yt * share
    point = mix(y_stretch * weight, y, t_stretch, t)
    squared_sinh = k2 * dot(point, point)
    lowering, d_lowering = _lowering(squared_sinh)
    d_squared_sinh = d_lowering * dot(d_query, point)
    d_point = mix(lowering, d_query, 2 * k2 * d_squared_sinh, point)

    along_y, along_t = dot(d_point, y), dot(d_point, t)
    d_fraction = along_y * y_stretch * share  # of y_stretch * t_stretch * yt
    d_yt = d_fraction * y_stretch * t_stretch
    d_yy = (along_y * weight + d_fraction * t_stretch * yt) * by_yy_stretch
    d_yy -= d_yt * yt * share * by_yy_rise
    d_tt = (along_t + d_fraction * y_stretch * yt) * by_tt_stretch
    d_tt += along_y * y_stretch * by_tt_rise
    d_y = mix(y_stretch * weight, d_point, k2, mix(2 * d_yy, y, d_yt, t))
    d_t = mix(t_stretch, d_point, k2, mix(2 * d_tt, t, d_yt, y))
    return d_y, d_t, d_squared_sinh * squared_sinh + d_yy * yy + d_tt * tt + d_yt * yt


@triton.jit
def _lift(squared_radius: tl.tensor) -> tl.tuple:
    """Return the stretch and the rise, and their derivatives by the squared radius."""
    is_far = squared_radius > _LIMIT
    limited = tl.where(is_far, _LIMIT, squared_radius)
    of_sinh, of_cosh = tl.zeros_like(limited), tl.zeros_like(limited)
    for term in tl.static_range(_TERMS):
        of_sinh, of_cosh = of_sinh * limited + _SINH[term], of_cosh * limited + _COSH[term]
    shrink = _LIMIT / tl.maximum(squared_radius, _LIMIT)
    stretch = (1 + limited * of_sinh) * tl.sqrt(shrink)
    d_stretch = tl.where(is_far, -stretch * shrink / _LIMIT, of_cosh - of_sinh) / 2
    return stretch, limited * of_cosh, d_stretch, tl.where(is_far, 0.0, stretch / 2)


@triton.jit
def _lowering(squared_sinh: tl.tensor) -> tl.tuple:
    """Return r / sinh(r), which undoes a stretch, and its derivative by sinh(r)^2."""
    squared_sinh = tl.where(squared_sinh < _TINY, _TINY, squared_sinh)
    sinh, cosh = tl.sqrt(squared_sinh), tl.sqrt(1 + squared_sinh)
    lowering = _log1p(sinh + squared_sinh / (1 + cosh)) / sinh
    return lowering, (1 / cosh - lowering) / (2 * squared_sinh)


@triton.jit
def _log1p(x: tl.tensor) -> tl.tensor:
    """Return log(1 + x) for x >= 0. Below a quarter, 2 atanh(x / (2 + x)) keeps more digits."""
    z = x / (2 + x)
    small = 2 * z * (1 + z * z * (1 / 3 + z * z * (1 / 5 + z * z / 7)))
    return tl.where(x < 0.25, small, tl.log(1 + x))
