"""The true tails of a chunk's examples: their scores and the lengths of their gradients."""

import triton
import triton.language as tl

from mugdist.kernels.gpu import metrics
from mugdist.kernels.gpu.tiles import load_tile


@triton.jit
def measure_tails(
    query: tl.tensor,
    tail: tl.tensor,
    is_example: tl.tensor,
    k2: tl.tensor,
    SPEC: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tuple:
    """Return each |q|^2, and what `metrics.of_terms` finds for the true tails."""
    # Tiles are added up in a loop and summed after it. Summing in the loop can abort the compiler.
    terms = tl.zeros((query.shape[0], COLUMNS), tl.float32)
    q_squares, t_squares = terms, terms
    for start in range(0, SPEC.dim, COLUMNS):
        k = start + tl.arange(0, COLUMNS)
        q, t = load_tile(query, is_example, k, SPEC.dim), load_tile(tail, is_example, k, SPEC.dim)
        terms += metrics.terms(q, t, SPEC)
        q_squares += q * q
        t_squares += t * t
    q_norms, t_norms = tl.sum(q_squares, axis=1), tl.sum(t_squares, axis=1)
    return q_norms, metrics.of_terms(tl.sum(terms, axis=1), q_norms, t_norms, k2, SPEC)


@triton.jit
def squared_gradients(
    query: tl.tensor,
    tail: tl.tensor,
    is_wanted: tl.tensor,
    pull: tl.tensor,  # this and the next are [EXAMPLES, 1]
    of_itself: tl.tensor,
    SPEC: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """Return the squared length of each tail's gradient, pull * q + of_itself * t.

    The norms and the product of q and t would give it too, but not accurately where q is near t.
    """
    squares = tl.zeros((query.shape[0], COLUMNS), tl.float32)
    for start in range(0, SPEC.dim, COLUMNS):
        k = start + tl.arange(0, COLUMNS)
        q, t = load_tile(query, is_wanted, k, SPEC.dim), load_tile(tail, is_wanted, k, SPEC.dim)
        gradient = pull * q + of_itself * t
        squares += gradient * gradient
    return tl.sum(squares, axis=1)
