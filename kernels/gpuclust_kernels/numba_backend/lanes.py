"""Explicit vectors for numba loops, and traced formulas that run on them.

A `Lanes` value is one cache line of floats. LLVM maps it onto whatever registers the CPU has,
so a loop's speed and rounding do not depend on what its vectoriser decides.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

from gpuclust_kernels.formulas.tracing import Kind, Program, reals, trace
from gpuclust_kernels.numba_backend.emitting import Emitter
from gpuclust_kernels.runtime import HostArray, Value

LINE_BYTES = 64
INT32, INT64 = ir.IntType(32), ir.IntType(64)

CPU_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
"""Those of the CPU that numba compiles for, which NUMBA_CPU_FEATURES can narrow."""

Pointer = Any
"""In compiled code, the address of a number. `pointer[i]` reads and writes unchecked."""


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * LINE_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def lanes_in(dtype: Any) -> int:
    return LINE_BYTES // np.dtype(dtype).itemsize


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> HostArray:
    """Allocate an array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + LINE_BYTES, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % LINE_BYTES
    return np.ndarray(shape, dtype, buffer, start)


def data_of(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return value


def broadcast(builder: Any, scalar: Any, vector: Any) -> Any:
    first = builder.insert_element(ir.Constant(vector, ir.Undefined), scalar, INT32(0))
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(INT32, vector.count), None)
    )


@intrinsic
def at(typing: Any, memory: Any, index: Any) -> Any:
    """Point at an element of a contiguous array, counted flat, or move a pointer on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(data_of(context, builder, memory, args[0]), [args[1]])

    return types.CPointer(memory.dtype)(memory, types.int64), emit


@intrinsic
def lane_count(typing: Any, memory: Any) -> Any:
    """How many elements of an array or pointer make a vector, as a constant."""
    return types.int64(memory), lambda *_: INT64(Lanes(memory.dtype).count)


def vector_address(context: Any, builder: Any, memory: Any, args: Any) -> Any:
    element = builder.gep(data_of(context, builder, memory, args[0]), [args[1]])
    return builder.bitcast(element, context.get_value_type(Lanes(memory.dtype)).as_pointer())


@intrinsic
def load(typing: Any, memory: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(vector_address(context, builder, memory, args), align=1)

    return Lanes(memory.dtype)(memory, types.int64), emit


@intrinsic
def load_doubles(typing: Any, memory: Any, index: Any) -> Any:
    """Load a vector of float64 from memory of either float type."""
    doubles = Lanes(types.float64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(memory.dtype), doubles.count)
        address = builder.bitcast(
            vector_address(context, builder, memory, args), stored.as_pointer()
        )
        return builder.fpext(builder.load(address, align=1), context.get_value_type(doubles))

    return doubles(memory, types.int64), emit


@intrinsic
def store(typing: Any, memory: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], vector_address(context, builder, memory, args), align=1)

    return types.void(memory, types.int64, Lanes(memory.dtype)), emit


@intrinsic
def splat(typing: Any, like: Any, number: Any) -> Any:
    """Fill a vector of the element type of `like`, an array, pointer or vector."""
    lanes = Lanes(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, args[1], context.get_value_type(lanes))

    return lanes(like, like.dtype), emit


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.int64), lambda _, builder, __, args: builder.extract_element(
        *args
    )


def fold(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Make a reduction that combines a vector's halves until one lane is left."""

    @intrinsic
    def reduction(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, count = args[0], vector.count
            while count > 1:
                count //= 2
                picks = (range(count), range(count, 2 * count))
                masks = (ir.Constant(ir.VectorType(INT32, count), list(pick)) for pick in picks)
                value = combine(builder, *(builder.shuffle_vector(value, value, m) for m in masks))
            return builder.extract_element(value, INT32(0))

        return vector.dtype(vector), emit

    return reduction


lane_sum = fold(lambda builder, a, b: builder.fadd(a, b))
lane_min = fold(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def load_transposed(typing: Any, memory: Any, stride: Any) -> Any:
    """The columns of a square of vectors, which lie `stride` elements apart."""
    lanes = Lanes(memory.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count, half = lanes.count, lanes.count // 2
        starts = ([args[0], builder.mul(args[1], INT64(row))] for row in range(count))
        rows = [builder.load(vector_address(context, builder, memory, s), align=1) for s in starts]
        picks = ([first + i // 2 + i % 2 * count for i in range(count)] for first in (0, half))
        masks = [ir.Constant(ir.VectorType(INT32, count), pick) for pick in picks]
        for _ in range(half.bit_length()):  # Each round interleaves the two halves.
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(lanes, lanes.count)(memory, types.int64), emit


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of a mask's lowest set bit. `mask &= mask - 1` clears it."""
    true = ir.IntType(1)(1)
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], true)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, INT32(0), INT32(3), INT32(1)])


@intrinsic
def prefetch(typing: Any, memory: Any, index: Any) -> Any:
    """Start loading a cache line. The index may lie out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, vector_address(context, builder, memory, args))

    return types.void(memory, types.int64), emit


@intrinsic
def keep_rolled(typing: Any) -> Any:
    """Stop LLVM from unrolling the loop around this, whose sums would then spill to memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), emit


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call a `compiling.callback` on a tuple of arguments, passing arrays as pointers.

    Nothing checks that they fit its signature. It must return an int64.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        values = [data_of(context, builder, *pair) for pair in zip(arguments, values, strict=True)]
        kind = ir.FunctionType(INT64, [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.int64(types.int64, arguments), emit


def flatten(builder: Any, kind: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(kind, types.BaseTuple):
        for index, member in enumerate(kind):
            yield from flatten(builder, member, value and builder.extract_value(value, index))
    else:
        yield kind, value


def inline_program(program: Program, *, as_tuple: bool = False) -> Any:
    """Make a program callable from compiled code.

    Its inputs are the arguments, with tuples spread out. If one is a vector, scalars are
    broadcast; otherwise it runs in float64. A last argument that is a pointer supplies all the
    remaining inputs. A boolean result comes back as a mask with a bit for each lane.
    """
    kinds = [step.kind for step in program.instructions if step.operation == "input"]
    gives_mask = program.instructions[program.outputs[0]].kind == "bool"
    as_tuple = as_tuple or len(program.outputs) > 1

    @intrinsic
    def run(typing: Any, *arguments: Any) -> Any:
        given = types.StarArgTuple.from_types(arguments)
        vectors = [kind for kind, _ in flatten(None, given, None) if isinstance(kind, Lanes)]
        real = vectors[0] if vectors else types.float64
        scalar = real.dtype if vectors else real
        result = types.int64 if gives_mask else real
        result = types.UniTuple(result, len(program.outputs)) if as_tuple else result

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            emitter = Emitter(builder, context.get_value_type(real))
            inputs = list(flatten(builder, given, args[0]))
            if isinstance(inputs[-1][0], types.CPointer):
                kind, pointer = inputs.pop()
                cells = (builder.gep(pointer, [INT64(i)]) for i in range(len(kinds) - len(inputs)))
                inputs += [(kind.dtype, builder.load(cell)) for cell in cells]

            def convert(wanted: Kind, kind: Any, value: Any) -> Any:
                if isinstance(kind, Lanes):
                    return value
                if wanted == "bool":
                    return context.cast(builder, value, kind, types.boolean)
                value = context.cast(builder, value, kind, scalar)
                return broadcast(builder, value, emitter.real) if vectors else value

            values = [convert(wanted, *pair) for wanted, pair in zip(kinds, inputs, strict=True)]
            outputs = emitter.run(program, values)
            if gives_mask:
                packed = ir.IntType(emitter.count or 1)
                outputs = [builder.zext(builder.bitcast(x, packed), INT64) for x in outputs]
            return context.make_tuple(builder, result, outputs) if as_tuple else outputs[0]

        return result(given), emit

    return run


def inline_formula(formula: Callable[..., Value], n_flags: int = 0) -> Any:
    """Make `formula(xp, ...)` callable from compiled code, without its `xp`.

    Its first `n_flags` inputs are booleans, and the others real. See `inline_program`.
    """
    flags: list[Kind] = ["bool"] * n_flags
    return inline_program(trace(formula, flags + reals(formula.__code__.co_argcount - 1 - n_flags)))


lesser = inline_formula(lambda xp, a, b: xp.minimum(a, b))
below = inline_formula(lambda xp, a, b: a < b)
at_most = inline_formula(lambda xp, a, b: a <= b)
times = inline_formula(lambda xp, a, b: a * b)
