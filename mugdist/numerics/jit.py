"""The decorators through which all Numba code is compiled: without the GIL, and cached on disk."""

import contextlib
import functools
import gzip
import hashlib
import itertools
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core import caching, cgutils, compiler, serialize
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from mugdist.disk.scratch import temporary_caches, user_cache
from mugdist.disk.storage import replace_file

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Real = float | np.float32
Index = int | np.int64

_Function = TypeVar("_Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_SHARED_FOLDERS = ("kernels", "model", "numerics")  # the compiled code of other folders uses these
_OPTIONS: dict[str, Any] = {
    # These flags let sums vectorise. Full fast-math would also assume that there are no NaNs, and
    # so hide divergence.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
}


def compiled(function: _Function) -> _Function:
    return _cached(function, parallel=False)


def threaded(function: _Function) -> _Function:
    """Compile a function whose `numba.prange` loop runs on several threads."""
    return _cached(function, parallel=True)


class ByAddress:
    """A `threaded` function that is given the address of its `compiled` callee, for `call_at`.

    Numba would otherwise compile a large callee four more times. Both take the same arguments after
    their first, which is the address for one and an integer for the other.
    """

    def __init__(self, caller: Any, callee: Any) -> None:
        self._caller, self._callee, self._address = caller, callee, 0

    def __call__(self, *arguments: object) -> None:
        if not self._address:
            signature = tuple(map(numba.typeof, (0, *arguments)))
            self._callee.compile(signature)
            self._caller.compile(signature)
            self._caller.disable_compile()  # so it refuses arguments that the callee cannot take
            code = self._callee.overloads[signature]
            self._address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
        self._caller(self._address, *arguments)


def _define_call_at(_typing: Any, address: Any, arguments: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, (numba.none, tuple(arguments))
        function = builder.inttoptr(values[0], convention.get_function_type(*kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        status, _ = convention.call_function(builder, function, *kinds, given)
        with builder.if_then(status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return numba.none(address, arguments), emit


# `call_at(address, arguments)` calls the code at an address from `ByAddress`.
call_at: Callable[[int, tuple[object, ...]], None] = intrinsic(_define_call_at)


def set_threads(threads: int) -> None:
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))


def inlined(function: _Function) -> _Function:
    """Mark a helper to be inlined into the compiled functions that call it.

    It is compiled without reference counting, so it must not allocate arrays.
    """
    return cast(_Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


def _cached(function: _Function, parallel: bool) -> _Function:
    # Without `_nrt`, a function that an inlined one calls first could not allocate either.
    dispatcher = numba.njit(nogil=True, parallel=parallel, _nrt=True, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(_Function, dispatcher)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """A Numba cache with one atomically written file per function, signature and type of CPU.

    Numba's own cache numbers its files through a shared index, so two processes that compile at
    once can be given each other's code. It also raises if it is read-only or damaged, and keeps
    stale code for a callee that changed in another file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._folder = _PACKAGE / function.__module__.split(".")[1]

    def load_overload(self, signature: object, context: Any) -> Any:
        # Cached code needs only Numba's allocator. `context.refresh()` would load its compiler too.
        rtsys.initialize(context)
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(Exception):  # gzip's checksum reveals any damage
                parts = pickle.loads(gzip.decompress(path.read_bytes()))
                return compiler.CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        # The code must hold no addresses, because they are valid in one process only.
        assert not result.library.has_dynamic_globals
        content = gzip.compress(serialize.dumps(result._reduce()), compresslevel=1)
        for path in self._paths(signature, result.codegen):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                replace_file(path, content)
                return

    def _paths(self, signature: object, codegen: Any) -> Iterator[Path]:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        identity = str(signature), codegen.magic_tuple(), versions, _sources_digest(self._folder)
        name = f"{self._name}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}.gz"
        return (folder / name for folder in _folders())


def _folders() -> Iterator[Path]:
    """Return the cache folders, in order of preference.

    All of them are read, so a container image can ship its kernels. A new file goes to the first
    folder that can be written.
    """
    chosen = [Path(numba.config.CACHE_DIR)] if numba.config.CACHE_DIR else []
    usual = [_PACKAGE / "__pycache__", user_cache()]
    places = itertools.chain(chosen or usual, temporary_caches())
    return (place / "numba" for place in places)


@functools.cache
def _sources_digest(folder: Path) -> str:
    """Hash all that the compiled code of a package's folder may call or take constants from."""
    folders = {folder, *(_PACKAGE / name for name in _SHARED_FOLDERS)}
    paths = {path for each in folders for path in each.rglob("*.py")}
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()
