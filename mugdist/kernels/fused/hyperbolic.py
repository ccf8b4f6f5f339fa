"""Hyperbolic distances and translations, with their gradients.

`model/hyperbolic.py` is the definition, and explains the names. `k2` is four times the curvature.
Its gradient is carried as the derivative by log(k2), which stays accurate however small k2 is.
"""

from typing import NamedTuple

import numpy as np

from mugdist.kernels.fused import vectors
from mugdist.kernels.fused.functions import log1p, polynomial, softplus_and_slope
from mugdist.kernels.fused.packets import Address
from mugdist.kernels.series import COSH_SERIES, SINH_SERIES
from mugdist.model.hyperbolic import MAX_RADIUS, MIN_CURVATURE, TINY
from mugdist.numerics.jit import Index, Real, compiled, inlined

_F = np.float32
_LIMIT, _TINY, _MIN_CURVATURE = _F(MAX_RADIUS**2), _F(TINY), _F(MIN_CURVATURE)
_SINH, _COSH = tuple(map(_F, SINH_SERIES)), tuple(map(_F, COSH_SERIES))


class Lift(NamedTuple):
    """A vector's stretch and rise, and their derivatives by its squared radius."""

    stretch: np.float32
    rise: np.float32
    d_stretch: np.float32
    d_rise: np.float32


class Measure(NamedTuple):
    """The metric of a query q and a word e, and its derivatives."""

    metric: np.float32
    by_product: np.float32  # by q.e
    by_query: np.float32  # by |q|^2
    by_word: np.float32  # by |e|^2
    by_log_k2: np.float32


@inlined
def k2_of(parameter: np.float32) -> tuple[np.float32, np.float32]:
    """Return k2, and the derivative of log(k2) by the relation's parameter."""
    softplus, slope = softplus_and_slope(parameter, _F(1))
    return _F(4) * (softplus + _MIN_CURVATURE), slope / (softplus + _MIN_CURVATURE)


@inlined
def lift(squared_radius: np.float32) -> Lift:
    is_far = squared_radius > _LIMIT
    limited = _LIMIT if is_far else squared_radius
    of_sinh, of_cosh = polynomial(_SINH, limited), polynomial(_COSH, limited)
    shrink = _LIMIT / (squared_radius if is_far else _LIMIT)
    stretch = (_F(1) + limited * of_sinh) * np.sqrt(shrink)
    d_stretch = -stretch * shrink / _LIMIT if is_far else of_cosh - of_sinh
    d_rise = _F(0) if is_far else stretch
    return Lift(stretch, limited * of_cosh, _F(0.5) * d_stretch, _F(0.5) * d_rise)


@inlined
def measure(
    product: np.float32, q: Lift, q_norm: np.float32, e_norm: np.float32, k2: np.float32
) -> Measure:
    """Compare a query and a word, given q.e, the query's lift, |q|^2 and |e|^2."""
    e, scaled = lift(k2 * e_norm), k2 * product
    x = q.rise + e.rise * (_F(1) + q.rise) - q.stretch * e.stretch * scaled
    x = _TINY if x < _TINY else x
    sinh = np.sqrt(x * (x + _F(2)))
    ratio = log1p(x + sinh) / sinh
    metric, by_x = _F(-4) * (ratio * sinh) * (ratio * sinh) / k2, _F(-8) * ratio
    by_product = -by_x * q.stretch * e.stretch
    by_query = by_x * (q.d_rise * (_F(1) + e.rise) - q.d_stretch * e.stretch * scaled)
    by_word = by_x * (e.d_rise * (_F(1) + q.rise) - e.d_stretch * q.stretch * scaled)
    by_log_k2 = product * by_product + q_norm * by_query + e_norm * by_word - metric
    return Measure(metric, by_product, by_query, by_word, by_log_k2)


@compiled
def measure_vectors(query: Address, word: Address, k2: np.float32, size: Index) -> Measure:
    q_norm, e_norm = vectors.squared_norm(query, size), vectors.squared_norm(word, size)
    return measure(vectors.dot(query, word, size), lift(k2 * q_norm), q_norm, e_norm, k2)


@compiled
def pass_back(
    word: Address, slope: Real, query: Address, d_query: Address, k2: np.float32, size: Index
) -> Real:
    """Replace `word` by its gradient, add to `d_query`, and return the gradient of log(k2)."""
    found = measure_vectors(query, word, k2, size)
    vectors.add(d_query, slope * found.by_product, word, size)
    vectors.add(d_query, 2 * slope * found.by_query, query, size)
    vectors.mix(word, 2 * slope * found.by_word, word, slope * found.by_product, query, size)
    return slope * found.by_log_k2


@compiled
def translate(query: Address, y: Address, t: Address, k2: np.float32, size: Index) -> None:
    _boost(query, y, t, k2, size)
    vectors.scale(query, _lowering(k2 * vectors.squared_norm(query, size))[0], query, size)


@compiled
def translate_backward(
    d_query: Address,
    y: Address,
    t: Address,
    d_t: Address,
    point: Address,
    k2: np.float32,
    size: Index,
) -> Real:
    """Replace `d_query` by the gradient of y, add to `d_t`, and return the gradient of log(k2).

    `point` is scratch space for one vector.
    """
    yy, tt, yt, of_y, of_t, weight = _boost(point, y, t, k2, size)
    squared_sinh = k2 * vectors.squared_norm(point, size)
    lowering, d_lowering = _lowering(squared_sinh)
    d_squared_sinh = d_lowering * vectors.dot(d_query, point, size)
    vectors.mix(point, lowering, d_query, 2 * k2 * d_squared_sinh, point, size)

    # `point` now holds the gradient of of_y.stretch * weight * y + of_t.stretch * t.
    along_y, along_t = vectors.dot(point, y, size), vectors.dot(point, t, size)
    d_weight, share = along_y * of_y.stretch, _F(1) / (_F(2) + of_y.rise)
    d_yt = d_weight * of_y.stretch * of_t.stretch * share
    d_y_stretch = along_y * weight + d_weight * of_t.stretch * yt * share
    d_t_stretch = along_t + d_weight * of_y.stretch * yt * share
    d_yy = d_y_stretch * of_y.d_stretch - d_yt * yt * share * of_y.d_rise
    d_tt = d_t_stretch * of_t.d_stretch + d_weight * of_t.d_rise

    vectors.mix(d_query, of_y.stretch * weight, point, 2 * k2 * d_yy, y, size)
    vectors.add(d_query, k2 * d_yt, t, size)
    vectors.mix(point, of_t.stretch, point, 2 * k2 * d_tt, t, size)
    vectors.mix(point, 1, point, k2 * d_yt, y, size)
    vectors.add(d_t, 1, point, size)
    d_log_k2: Real = d_squared_sinh * squared_sinh + d_yy * yy + d_tt * tt + d_yt * yt
    return d_log_k2


@inlined
def _boost(
    point: Address, y: Address, t: Address, k2: np.float32, size: Index
) -> tuple[np.float32, np.float32, np.float32, Lift, Lift, np.float32]:
    """Write the translated point on the hyperboloid, and return what its gradient needs.

    That is y.y, t.t and y.t, each times k2, then the lifts of y and t, and the weight of y.
    """
    yy, tt = k2 * vectors.squared_norm(y, size), k2 * vectors.squared_norm(t, size)
    yt, of_y, of_t = k2 * vectors.dot(y, t, size), lift(yy), lift(tt)
    weight = _F(1) + of_t.rise + of_y.stretch * of_t.stretch * yt / (_F(2) + of_y.rise)
    vectors.mix(point, of_y.stretch * weight, y, of_t.stretch, t, size)
    return yy, tt, yt, of_y, of_t, weight


@inlined
def _lowering(squared_sinh: np.float32) -> tuple[np.float32, np.float32]:
    """Return r / sinh(r), which undoes a stretch, and its derivative by sinh(r)^2."""
    squared_sinh = _TINY if squared_sinh < _TINY else squared_sinh
    sinh, cosh = np.sqrt(squared_sinh), np.sqrt(_F(1) + squared_sinh)
    lowering = log1p(sinh + squared_sinh / (_F(1) + cosh)) / sinh
    return lowering, (_F(1) / cosh - lowering) / (_F(2) * squared_sinh)
