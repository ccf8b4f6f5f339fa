"""The metric of a query and a word, and its gradients; `model/geometry.py` is the definition."""

import numpy as np

from mugdist.kernels.fused import hyperbolic, vectors
from mugdist.kernels.fused.packets import Address
from mugdist.kernels.known import FusedMetric
from mugdist.numerics.jit import Index, Real, inlined

_DISTANCE, POINCARE = int(FusedMetric.SQUARED_DISTANCE), int(FusedMetric.POINCARE)


@inlined
def factors(metric: int) -> tuple[np.float32, np.float32]:
    """Return a and b such that a flat metric is a q.e - b |q|^2 - b |e|^2. Others get 1 and 0."""
    return (np.float32(2), np.float32(1)) if metric == _DISTANCE else (np.float32(1), np.float32(0))


@inlined
def negated_metric(
    metric: int,
    kept: Address,
    query: Address,
    word: Address,
    k2: np.float32,
    half: Index,
    ahead: Address,
) -> np.float32:
    """Return minus the metric of one query q and one word e.

    Write to `kept` what `pass_back` needs: q - e for the squared distance, and otherwise e.
    """
    if metric == _DISTANCE:
        return vectors.subtract(kept, query, word, half, ahead)
    vectors.pad(kept, word, half, ahead)
    if metric == POINCARE:
        return -hyperbolic.measure_vectors(query, kept, k2, 2 * vectors.padded(half)).metric
    return -vectors.dot(kept, query, 2 * vectors.padded(half))


@inlined
def pass_back(
    metric: int,
    kept: Address,
    slope: Real,
    query: Address,
    d_query: Address,
    k2: np.float32,
    size: Index,
) -> Real:
    """Replace `kept` by the word's gradient, add to `d_query`, and return that of log(k2)."""
    if metric == POINCARE:
        return hyperbolic.pass_back(kept, slope, query, d_query, k2, size)
    if metric == _DISTANCE:
        vectors.pass_back(kept, 2 * slope, d_query, size)
    else:
        vectors.add(d_query, slope, kept, size)
        vectors.scale(kept, slope, query, size)
    return np.float32(0)


@inlined
def add_word_gradient(
    metric: int, out: Address, slope: Real, query: Address, word: Address, half: Index
) -> None:
    """Add the word's gradient under a flat metric to `out`."""
    if metric == _DISTANCE:
        vectors.add_difference(out, 2 * slope, query, word, half)
    else:
        vectors.add(out, slope, query, 2 * vectors.padded(half))
