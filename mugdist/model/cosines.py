"""The lengths of vectors, and the cosines of rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mugdist.model.layout import VECTOR

_SHORTEST = 1e-12  # so that a vector of zeros has a cosine of 0 with any other


def lengths(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the length of each vector, to divide by: [n, dim] gives [n]."""
    norms: NDArray[np.floating] = np.sqrt(np.vecdot(vectors, vectors)).clip(min=_SHORTEST)
    return norms


def cosines(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Return the cosine of each pair of rows' vectors: [n, dim + 2] twice gives [n]."""
    left, right = (np.asarray(rows)[:, VECTOR] for rows in (first, second))
    found: NDArray[np.float64] = np.vecdot(left, right) / (lengths(left) * lengths(right))
    return found
