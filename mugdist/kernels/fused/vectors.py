"""Loops over one float32 vector. The output's length is the length of the loop."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mugdist.jit import Floats, Real, inlined

_FLOATS_PER_CACHE_LINE = 16


@inlined
def copy(out: Floats, x: Floats) -> None:
    for i in range(len(out)):
        out[i] = x[i]


@inlined
def clear(out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0


@inlined
def add(out: Floats, scale: Real, x: Floats) -> None:
    """out += scale * x"""
    for i in range(len(out)):
        out[i] += np.float32(scale) * x[i]


@inlined
def combine(out: Floats, a: Real, x: Floats, b: Real, y: Floats) -> None:
    """out = a * x + b * y"""
    for i in range(len(out)):
        out[i] = np.float32(a) * x[i] + np.float32(b) * y[i]


@inlined
def add_difference(out: Floats, scale: Real, x: Floats, y: Floats) -> None:
    """out += scale * (x - y)"""
    for i in range(len(out)):
        out[i] += np.float32(scale) * (x[i] - y[i])


@inlined
def total(x: Floats) -> Real:
    result = np.float32(0)
    for i in range(len(x)):
        result += x[i]
    return result


@inlined
def dot(x: Floats, y: Floats) -> Real:
    result = np.float32(0)
    for i in range(len(x)):
        result += x[i] * y[i]
    return result


@inlined
def squared_distance(x: Floats, y: Floats) -> Real:
    result = np.float32(0)
    for i in range(len(x)):
        result += (x[i] - y[i]) * (x[i] - y[i])
    return result


@inlined
def prefetch(x: Floats) -> None:
    """Start loading a row that is needed soon: a step's rows lie scattered through the table."""
    for i in range(0, len(x), _FLOATS_PER_CACHE_LINE):
        _prefetch_line(x, i)


def _define_prefetch_line(_typing: Any, array: Any, index: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, keep_cached, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, keep_cached, is_data])

    return types.void(array, index), generate


_prefetch_line = intrinsic(_define_prefetch_line)
