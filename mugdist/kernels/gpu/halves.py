"""Arithmetic on a vector that is held as a tuple of its two halves, of PAIRS numbers each."""

import triton
import triton.language as tl


@triton.jit
def plus(x: tl.tuple, y: tl.tuple) -> tl.tuple:
    return x[0] + y[0], x[1] + y[1]


@triton.jit
def times(x: tl.tuple, y: tl.tuple) -> tl.tuple:
    return x[0] * y[0], x[1] * y[1]


@triton.jit
def mix(a: tl.tensor, x: tl.tuple, b: tl.tensor, y: tl.tuple) -> tl.tuple:
    return a * x[0] + b * y[0], a * x[1] + b * y[1]


@triton.jit
def dot(x: tl.tuple, y: tl.tuple) -> tl.tensor:
    """Return x . y. For a tile of several vectors, [any, PAIRS], the result is [any, 1]."""
    terms = x[0] * y[0] + x[1] * y[1]
    return tl.sum(terms) if len(terms.shape) == 1 else tl.sum(terms, axis=1, keep_dims=True)
