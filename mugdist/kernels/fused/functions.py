"""Exponentials and logarithms as series.

A call to the maths library would keep the loops that use them from being vectorised.
"""

import numpy as np

from mugdist.numerics.jit import inlined

_F = np.float32
# Beyond this, exp(-|x|) < 2e-11 is negligible, and its products would turn denormal and slow.
_SATURATION = _F(25)
_LOG2_E = _F(1.4426950408889634)
_LN_2 = _F(0.6931471805599453)
_EXP_SERIES = tuple(_F(1 / n) for n in (720, 120, 24, 6, 2, 1, 1))
_ATANH_SERIES = tuple(_F(1 / n) for n in (13, 11, 9, 7, 5, 3, 1))


@inlined
def softplus_and_slope(score: np.float32, weight: np.float32) -> tuple[np.float32, np.float32]:
    """Return softplus(score), which is not weighted, and weight * sigmoid(score)."""
    tail = exp_of_minus(abs(score))
    softplus = (_F(0) if score < 0 else score) + _small_log1p(tail)
    return softplus, weight * (tail if score < 0 else _F(1)) / (_F(1) + tail)


@inlined
def sigmoid(x: np.float32) -> np.float32:
    tail = exp_of_minus(abs(x))
    return (tail if x < 0 else _F(1)) / (_F(1) + tail)


@inlined
def exp_of_minus(x: np.float32) -> np.float32:
    """Return exp(-x) for x >= 0, computed as 2^-n * exp(n ln 2 - x)."""
    x = x if x < _SATURATION else _SATURATION
    n = np.int32(x * _LOG2_E + _F(0.5))
    return _power_of_two(np.int32(-n)) * polynomial(_EXP_SERIES, _F(n) * _LN_2 - x)


@inlined
def log1p(x: np.float32) -> np.float32:
    """Return log(1 + x) for x >= 0, computed as n ln 2 + log((1 + x) / 2^n)."""
    n = np.int32((_F(_F(1) + x).view(np.int32) >> np.int32(23)) - np.int32(127))
    rest = x if x < 1 else (_F(1) + x) * _power_of_two(np.int32(-n)) - _F(1)
    return (_F(0) if x < 1 else _F(n) * _LN_2) + _small_log1p(rest)


@inlined
def polynomial(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    """Evaluate a polynomial by Horner's rule. The highest power comes first."""
    total = coefficients[0]
    for i in range(1, len(coefficients)):
        total = total * x + coefficients[i]
    return total


@inlined
def _power_of_two(n: np.int32) -> np.float32:
    return np.int32((np.int32(127) + n) << np.int32(23)).view(np.float32)


@inlined
def _small_log1p(x: np.float32) -> np.float32:
    """Return log(1 + x) for x in [0, 1], computed as 2 atanh(x / (2 + x))."""
    z = x / (_F(2) + x)
    return _F(2) * z * polynomial(_ATANH_SERIES, z * z)
