"""The hyperbolic metric of a chunk and its pool, from the same matrix products as a flat one.

The metric is a function of q.e, |q|^2 and |e|^2. So the gradient of a query is again a weighted sum
of the pool plus a multiple of the query itself, and likewise for a word.
"""

from typing import NamedTuple

import numpy as np

from mugdist.kernels.fused import hyperbolic, vectors
from mugdist.kernels.fused.hyperbolic import Lift
from mugdist.kernels.fused.packets import Address, row, shift
from mugdist.numerics.jit import Floats, Index, compiled, inlined


class Partials(NamedTuple):
    """A lane's scratch space. It is empty under a flat metric."""

    of_pairs: Floats  # [4 * width, columns]: each pair's derivatives, in the order of `Measure`
    of_queries: Floats  # [5, columns]: each query's |q|^2 and `Lift`


@compiled
def make_partials(width: Index, columns: Index) -> Partials:
    return Partials(np.empty((4 * width, columns), np.float32), np.empty((5, columns), np.float32))


@compiled
def to_metrics(
    scores: Floats, kept: Partials, queries: Address, pool: Address, k2: Floats, size: Index
) -> None:
    """Replace the products q.e, [width, columns], by the metric. `k2` has one for each query."""
    norms, stretch, rise = row(kept.of_queries, 0), row(kept.of_queries, 1), row(kept.of_queries, 2)
    d_stretch, d_rise = row(kept.of_queries, 3), row(kept.of_queries, 4)
    for i in range(len(k2)):
        norms[i] = vectors.squared_norm(shift(queries, i * size), size)
    for i in range(len(k2)):
        stretch[i], rise[i], d_stretch[i], d_rise[i] = hyperbolic.lift(k2[i] * norms[i])
    for j in range(len(scores)):
        own, norm = row(scores, j), vectors.squared_norm(shift(pool, j * size), size)
        by_product, by_query, by_word, by_log_k2 = _of_word(kept, j)
        for i in range(len(k2)):
            lift = Lift(stretch[i], rise[i], d_stretch[i], d_rise[i])
            found = hyperbolic.measure(own[i], lift, norms[i], norm, k2[i])
            own[i], by_product[i], by_query[i], by_word[i], by_log_k2[i] = found


@compiled
def to_weights(
    slopes: Floats, kept: Partials, of_queries: Floats, of_words: Floats, d_log_k2: Floats
) -> None:
    """Replace the slopes, [width, columns], by the weights of the two gradients' matrix products.

    Also write the multiple of itself that each query's and each word's gradient has, and each
    query's gradient of log(k2).
    """
    for i in range(len(d_log_k2)):
        of_queries[i], d_log_k2[i] = 0, 0
    for j in range(len(slopes)):
        own, total = row(slopes, j), np.float32(0)
        by_product, by_query, by_word, by_log_k2 = _of_word(kept, j)
        for i in range(len(d_log_k2)):
            of_queries[i] += (own[i] + own[i]) * by_query[i]
            d_log_k2[i] += own[i] * by_log_k2[i]
            total += own[i] * by_word[i]
            own[i] *= by_product[i]
        of_words[j] = total + total


@inlined
def _of_word(kept: Partials, j: Index) -> tuple[Address, Address, Address, Address]:
    """Return the word's row in each of the four matrices.

    If they were interleaved, LLVM could not rule out that they overlap, and would not vectorise.
    """
    first, size = row(kept.of_pairs, j), kept.of_pairs.size // 4
    return first, shift(first, size), shift(first, 2 * size), shift(first, 3 * size)
