"""SIMD registers and raw addresses as Numba types, with the instructions on them.

LLVM's own vectoriser leaves a scalar remainder after each half of a row, and gives up on loops
that touch as many arrays as AttE's.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from mugdist.numerics.jit import Index, Real


def _cpu_features() -> list[str]:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return str(features).split(",")


CPU_FEATURES = _cpu_features()
# LLVM splits a vector that is too wide for the CPU's registers.
PACKET = 16 if "+avx512f" in CPU_FEATURES else 8  # floats per packet
FLOATS_PER_CACHE_LINE = 16
PACKET_IR = ir.VectorType(ir.FloatType(), PACKET)
FUSING = ("contract", "nsz")  # lets a product and a sum become one instruction
_ELEMENTS = ir.VectorType(cgutils.int32_t, PACKET)(list(range(PACKET)))
_Result = TypeVar("_Result")


class Packet:
    """PACKET float32s in a register."""

    if TYPE_CHECKING:

        def __add__(self, other: "Packet", /) -> "Packet": ...
        def __sub__(self, other: "Packet", /) -> "Packet": ...
        def __mul__(self, other: "Packet", /) -> "Packet": ...
        def __truediv__(self, other: "Packet", /) -> "Packet": ...


class Address:
    """The address of a float32, which also stands for the vector that starts there."""

    if TYPE_CHECKING:

        def __getitem__(self, index: Index, /) -> np.float32: ...
        def __setitem__(self, index: Index, value: Real, /) -> None: ...


class _PacketType(types.Type):  # type: ignore[misc]
    pass


register_model(_PacketType)(lambda manager, kind: models.PrimitiveModel(manager, kind, PACKET_IR))
_NUMBA_TYPES = {
    Packet: _PacketType("Packet"),
    Address: types.CPointer(types.float32),
    bool: types.boolean,
    int: types.intp,
    np.float32: types.float32,
    object: types.none,
}


def instruction(
    result: type[_Result], *arguments: type, name: Callable[..., Any] | None = None
) -> Callable[[Callable[..., Any]], Callable[..., _Result]]:
    """Make `emit(builder, *values)`, which writes LLVM IR, callable from compiled code.

    A `result` of `object` means that it returns nothing. If `name` is given, that operator is
    overloaded instead of `emit` itself.
    """
    signature = _NUMBA_TYPES[result](*(_NUMBA_TYPES[argument] for argument in arguments))

    def define(emit: Callable[..., Any]) -> Callable[..., _Result]:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if result is object else value

        key = name or emit
        typing = type("Typing", (templates.ConcreteTemplate,), {"key": key, "cases": [signature]})
        templates.infer_global(key, types.Function(typing))
        lower_builtin(key, *signature.args)(lower)
        return emit

    return define


def _overload(name: Callable[..., Any], method: str) -> None:
    instruction(Packet, Packet, Packet, name=name)(
        lambda builder, a, b: getattr(builder, method)(a, b, flags=FUSING)
    )


_overload(operator.add, "fadd")
_overload(operator.iadd, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
_overload(operator.truediv, "fdiv")


@instruction(Packet, np.float32)
def splat(builder: Any, value: Any) -> Any:
    """Return a packet with `value` in every element."""
    return _broadcast(builder, value)


@instruction(Packet, Packet)
def root(builder: Any, packet: Any) -> Any:
    """Return the square root of each element."""
    return call(builder, f"llvm.sqrt.v{PACKET}f32", PACKET_IR, packet)


@instruction(np.float32, Packet)
def total(builder: Any, packet: Any) -> Any:
    """Return the sum of a packet's elements."""
    for half in (PACKET >> shift for shift in range(1, PACKET.bit_length())):
        swapped = shuffle(builder, packet, packet, [element ^ half for element in range(PACKET)])
        packet = builder.fadd(packet, swapped)
    return builder.extract_element(packet, cgutils.int32_t(0))


@instruction(Address, Address, int)
def shift(builder: Any, address: Any, count: Any) -> Any:
    return builder.gep(address, [count])


@instruction(Packet, Address, int)
def load(builder: Any, address: Any, index: Any) -> Any:
    return builder.load(_packet_at(builder, address, index), align=4)


@instruction(object, Address, int, Packet)
def store(builder: Any, address: Any, index: Any, packet: Any) -> None:
    builder.store(packet, _packet_at(builder, address, index), align=4)


@instruction(Packet, Address, int, int)
def load_first(builder: Any, address: Any, index: Any, count: Any) -> Any:
    """Load only the first `count` floats of a packet, and set the rest to zero."""
    place, mask = _packet_at(builder, address, index), _first_elements(builder, count)
    name = f"llvm.masked.load.v{PACKET}f32.p0"
    return call(builder, name, PACKET_IR, place, cgutils.int32_t(4), mask, PACKET_IR(None))


@instruction(object, Address, int, int, Packet)
def store_first(builder: Any, address: Any, index: Any, count: Any, packet: Any) -> None:
    place, mask = _packet_at(builder, address, index), _first_elements(builder, count)
    name = f"llvm.masked.store.v{PACKET}f32.p0"
    call(builder, name, ir.VoidType(), packet, place, cgutils.int32_t(4), mask)


@instruction(object, Address, int)
def prefetch(builder: Any, address: Any, index: Any) -> None:
    _prefetch(builder, address, index, for_writing=False)


@instruction(object, Address, int)
def prefetch_for_write(builder: Any, address: Any, index: Any) -> None:
    """Prefetch a cache line for writing, which also removes it from other cores' caches."""
    _prefetch(builder, address, index, for_writing=True)


def _define_row(_typing: Any, matrix: Any, index: Any) -> tuple[Any, Any] | None:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        array = context.make_array(matrix)(context, builder, values[0])
        return builder.gep(
            array.data, [builder.mul(values[1], builder.extract_value(array.shape, 1))]
        )

    if (matrix.dtype, matrix.ndim, matrix.layout) != (types.float32, 2, "C"):
        return None
    return _NUMBA_TYPES[Address](matrix, types.intp), emit


# `row(matrix, i)` returns the address of row i of a contiguous float32 matrix.
row: Callable[[np.ndarray, Index], Address] = intrinsic(_define_row)


def _define_take_next(_typing: Any, counter: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", first, first.type.pointee(1), "monotonic")

    return counter.dtype(counter), emit


# `take_next(counter)` returns counter[0] and adds one to it, atomically.
take_next: Callable[[np.ndarray], int] = intrinsic(_define_take_next)


def shuffle(builder: Any, first: Any, second: Any, elements: list[int]) -> Any:
    """Emit a shuffle that picks `elements` from two packets, for use inside an instruction.

    The elements of `second` are numbered from PACKET.
    """
    return builder.shuffle_vector(first, second, _ELEMENTS.type(elements))


def _prefetch(builder: Any, address: Any, index: Any, for_writing: bool) -> None:
    line = builder.bitcast(builder.gep(address, [index]), cgutils.voidptr_t)
    keep_cached, is_data = 3, 1
    hints = map(cgutils.int32_t, (int(for_writing), keep_cached, is_data))
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *hints)


def _broadcast(builder: Any, value: Any) -> Any:
    undefined = ir.VectorType(value.type, PACKET)(ir.Undefined)
    first = builder.insert_element(undefined, value, cgutils.int32_t(0))
    return shuffle(builder, first, undefined, [0] * PACKET)


def _first_elements(builder: Any, count: Any) -> Any:
    limit = _broadcast(builder, builder.trunc(count, cgutils.int32_t))
    return builder.icmp_signed("<", _ELEMENTS, limit)


def _packet_at(builder: Any, address: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(address, [index]), PACKET_IR.as_pointer())


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
