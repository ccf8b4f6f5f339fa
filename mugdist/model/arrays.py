"""The few operations that NumPy and PyTorch spell differently.

The maths is written once, for both. Training needs PyTorch's gradients. Answering a question uses
NumPy, because importing torch takes several times as long as everything else that it does.
"""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor as Array
else:
    Array = Any

__all__ = ["Array"]


# An `Array` is a tensor or a NumPy array. Type checkers see a tensor, and the tests run both.


def is_numpy(x: object) -> bool:
    return isinstance(x, np.ndarray | np.generic)


def library_of(x: Array) -> Any:
    """Return the module `numpy` or `torch`, for the functions that have one name in both."""
    return np if is_numpy(x) else sys.modules["torch"]


def join(parts: Sequence[Array]) -> Array:
    """Concatenate along the last axis."""
    library = library_of(parts[0])
    return cast(Array, (library.concatenate if library is np else library.cat)(parts, -1))


def halves(x: Array) -> Sequence[Array]:
    return cast(Sequence[Array], np.split(x, 2, -1)) if is_numpy(x) else x.chunk(2, -1)


def unstack(x: Array, axis: int) -> Sequence[Array]:
    return [*np.moveaxis(np.asarray(x), axis, 0)] if is_numpy(x) else x.unbind(axis)


def sum_last(x: Array) -> Array:
    """Sum over the last axis, and keep it: [..., n] gives [..., 1]."""
    return x.sum(-1)[..., None]


def lerp(start: Array, end: Array, weight: Array) -> Array:
    return start + weight * (end - start) if is_numpy(start) else start.lerp(end, weight)


def softplus(x: Array) -> Array:
    result = np.logaddexp(x, 0) if is_numpy(x) else library_of(x).nn.functional.softplus(x)
    return cast(Array, result)


def sigmoid(x: Array) -> Array:
    return cast(Array, np.exp(-softplus(-x))) if is_numpy(x) else x.sigmoid()


def in_float64(x: Array) -> Array:
    return cast(Array, np.asarray(x, np.float64)) if is_numpy(x) else x.double()
