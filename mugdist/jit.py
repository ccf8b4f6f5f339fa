"""The one way this package compiles with Numba: without the GIL, and cached on disk."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Real = float | np.float32
Index = int | np.int64

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Lets sums vectorise. Full fast-math would also assume away the NaNs that reveal divergence.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
}


def compiled(function: _Function) -> _Function:
    return _cached(function, parallel=False)


def threaded(function: _Function) -> _Function:
    """For a function whose `numba.prange` loop runs on several threads."""
    return _cached(function, parallel=True)


def inlined(function: _Function) -> _Function:
    """For part of a compiled function. It may not allocate, and so counts no references."""
    return cast(_Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


def _cached(function: _Function, parallel: bool) -> _Function:
    # Numba checks only the function's own file, and would keep stale code for a callee that
    # changed in another. It names cache files after `__qualname__`, so the digest goes there.
    function.__qualname__ += f"_{_compiled_sources_digest()}"
    decorate = numba.njit(cache=True, nogil=True, parallel=parallel, **_OPTIONS)
    return cast(_Function, decorate(function))


@functools.cache
def _compiled_sources_digest() -> str:
    # The kernels compile in the last two constants.
    marks = (b"mugdist.jit", b"PAIR_EPSILON", b"ADAGRAD_EPSILON")
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    users = [source for source in sources if any(mark in source for mark in marks)]
    return hashlib.sha256(b"".join(users)).hexdigest()[:8]
