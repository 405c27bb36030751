"""Scalar quantisation: points as whole numbers, whose products bound their squared distances.

A point x is held as x' = unit * code, and its error is |x - x'|. The product of two codes is exact
in int32, and by Cauchy-Schwarz |x.y - x'.y'| <= |x - x'| |y| + |x'| |y - y'|.

A code is a row of 32-bit words, each with four int8 or two int16, and a last word from which its
products start. A panel holds 16 codes word by word, so that one instruction serves them all.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust_kernels.numba_backend.compiling import inlined
from gpuclust_kernels.numba_backend.emitting import Emitter
from gpuclust_kernels.numba_backend.lanes import (
    CPU_FEATURES,
    INT32,
    INT64,
    Pointer,
    aligned_empty,
    at,
    broadcast,
    inline_formula,
    keep_rolled,
    lane_count,
    lane_min,
    lane_sum,
    load,
    splat,
)
from gpuclust_kernels.runtime import HostArray, Namespace, Value

VNNI_BITS = 512 if "+avx512vnni" in CPU_FEATURES else 256 if "+avxvnni" in CPU_FEATURES else 0

CODE_TYPES = (np.int8, np.int16) if VNNI_BITS else (np.int16,)
"""The fastest comes first. Without VNNI, int8 products cost as much as int16 ones."""

PANEL = 16
PANELS_PER_TILE = 4 if "+avx512bw" in CPU_FEATURES else 1
"""A tile's sums, four vectors for each panel, must fit the registers."""

TILE_COLUMNS = PANEL * PANELS_PER_TILE

LONGEST_CODE = 32000.0
"""The product of two such codes fits int32."""

SHORTEST = 1e-12
"""A shorter point is coded as 0, so that its traits are no subnormal float32."""

ROUNDING = 4e-6
"""The share of both squared lengths that covers evaluating a bound in float32."""

# A code's traits. The length bounds both |x| and |x'|, and the square is just under |x|^2.
UNIT, SQUARE, LENGTH, ERROR = range(4)

INT8, INT16 = ir.IntType(8), ir.IntType(16)


def padded_width(n_columns: int) -> int:
    return -(-n_columns // 8) * 8


def empty_codes(n_rows: int, n_columns: int, dtype: Any) -> HostArray:
    return np.empty((n_rows, padded_width(n_columns) + 4 // np.dtype(dtype).itemsize), dtype)


def empty_code_panels(n_rows: int, codes: HostArray) -> HostArray:
    """Room for whole tiles."""
    n_panels = -(-n_rows // TILE_COLUMNS) * PANELS_PER_TILE
    return aligned_empty((n_panels, codes.shape[1] * codes.itemsize // 4 - 1, PANEL), np.int32)


@intrinsic
def words_of(typing: Any, code: Any) -> Any:
    kind = types.CPointer(types.int32)
    return kind(code), lambda _, builder, __, args: builder.bitcast(args[0], INT32.as_pointer())


@intrinsic
def store_rounded(typing: Any, code: Any, index: Any, values: Any) -> Any:
    """Store each lane as the nearest whole number, and return those."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter = Emitter(builder, args[2].type)
        rounded = emitter.intrinsic("rint", args[2])
        whole = builder.fptosi(rounded, emitter.int32)
        narrow = builder.trunc(whole, emitter.integers(code.dtype.bitwidth))
        address = builder.bitcast(builder.gep(args[0], [args[1]]), narrow.type.as_pointer())
        builder.store(narrow, address, align=1)
        return rounded

    return values(code, types.int64, values), emit


add_length = inline_formula(
    lambda xp, square, least, x: (square + x * x, xp.minimum(least, -xp.abs(x)))
)
add_error = inline_formula(
    lambda xp, square, total, x, code: (square + (x - code) ** 2, total + code)
)
stretched = inline_formula(lambda xp, x, stretch: x * stretch)


@inlined
def encode(point: HostArray, code: HostArray) -> tuple[float, float, float, float]:
    """Code a float64 point of `padded_width`, whose square fits float32. Returns its traits."""
    squares = negated_largest = errors = totals = splat(point, 0)
    for j in range(0, len(point), lane_count(point)):
        squares, negated_largest = add_length(squares, negated_largest, load(point, j))
    square, largest = lane_sum(squares), -lane_min(negated_largest)
    length, stretch = np.sqrt(square), 0.0
    if length > SHORTEST:
        stretch = min(np.iinfo(code.dtype).max / largest, LONGEST_CODE / length)
    for j in range(0, len(point), lane_count(point)):
        exact = stretched(load(point, j), stretch)
        errors, totals = add_error(errors, totals, exact, store_rounded(at(code, 0), j, exact))
    # A panel's bytes are unsigned, which adds 128 times the other code's sum to each product.
    words_of(at(code, len(point)))[0] = -128 * np.int64(lane_sum(totals)) * (code.itemsize == 1)
    if not stretch:
        return 0.0, 0.0, SHORTEST, SHORTEST
    error = np.sqrt(lane_sum(errors)) / stretch + ROUNDING * length
    return 1 / stretch, square * (1 - ROUNDING), length + error, error


@inlined
def put_in_panel(words: Pointer, is_bytes: bool, panels: HostArray, place: int) -> None:
    n_words, flip = panels.shape[1], 0x80808080 if is_bytes else 0
    column = at(panels, place // PANEL * n_words * PANEL + place % PANEL)
    for j in range(0, n_words, 2):
        keep_rolled()  # LLVM would make this a scatter, which is slower.
        column[j * PANEL], column[(j + 1) * PANEL] = words[j] ^ flip, words[j + 1] ^ flip


def part_of(builder: Any, vector: Any, lanes: range, other: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, other or vector, mask)


def add_byte_products(builder: Any, totals: Any, unsigned: Any, signed: Any) -> Any:
    kind, name = totals.type, f"llvm.x86.avx512.vpdpbusd.{VNNI_BITS}"
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(kind, [kind] * 3), name
    )
    return builder.call(function, [totals, unsigned, signed])


def add_short_products(builder: Any, totals: Any, a: Any, b: Any) -> Any:
    """Plain instructions, in the form that LLVM turns into one multiply-add where there is one."""
    count = 2 * totals.type.count
    shorts = (builder.bitcast(words, ir.VectorType(INT16, count)) for words in (a, b))
    products = builder.mul(*(builder.sext(each, ir.VectorType(INT32, count)) for each in shorts))
    even, odd = (part_of(builder, products, range(first, count, 2)) for first in (0, 1))
    return builder.add(totals, builder.add(even, odd))


@intrinsic
def tile_products(typing: Any, codes: Any, panels: Any, n_words: Any, out: Any) -> Any:
    """Write the products of a tuple of codes with a tile of panels, as float32 [code, column]."""
    is_bytes = codes.dtype.dtype == types.int8
    add_products = add_byte_products if is_bytes else add_short_products
    width = VNNI_BITS // 32 if is_bytes else 16 if PANELS_PER_TILE > 1 else 8
    vector, singles = ir.VectorType(INT32, width), ir.VectorType(ir.FloatType(), width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers, first_panel, count, results = args
        rows = [
            builder.bitcast(pointer, INT32.as_pointer())
            for pointer in cgutils.unpack_tuple(builder, pointers)
        ]

        def word_of(row: Any, index: Any) -> Any:
            return broadcast(builder, builder.load(builder.gep(row, [index])), vector)

        def words_from(column: int, index: Any) -> Any:
            word = builder.add(builder.mul(count, INT64(column // PANEL)), index)
            cell = builder.add(builder.mul(word, INT64(PANEL)), INT64(column % PANEL))
            address = builder.bitcast(builder.gep(first_panel, [cell]), vector.as_pointer())
            return builder.load(address, align=4)

        columns = range(0, TILE_COLUMNS, width)
        sums = [
            [cgutils.alloca_once_value(builder, word_of(row, count)) for _ in columns]
            for row in rows
        ]
        with cgutils.for_range(builder, count) as loop:
            loaded = [words_from(column, loop.index) for column in columns]
            for row, totals in zip(rows, sums, strict=True):
                word = word_of(row, loop.index)
                for total, words in zip(totals, loaded, strict=True):
                    builder.store(add_products(builder, builder.load(total), words, word), total)
        for place, total in enumerate(total for totals in sums for total in totals):
            to = builder.bitcast(builder.gep(results, [INT64(place * width)]), singles.as_pointer())
            builder.store(builder.sitofp(builder.load(total), singles), to, align=4)

    return types.void(codes, panels, types.int64, out), emit


def least_square(xp: Namespace, product: Value, x: Any, y: Any) -> Value:
    """A lower bound on a squared distance, from the codes' product and their traits."""
    doubt = x[ERROR] * y[LENGTH] + x[LENGTH] * y[ERROR]
    return (x[SQUARE] + y[SQUARE]) + -2 * (product * x[UNIT] * y[UNIT] + doubt)


def greatest_square(xp: Namespace, least: Value, x: Any, y: Any) -> Value:
    doubt = x[ERROR] * y[LENGTH] + x[LENGTH] * y[ERROR]
    return least + 4 * (doubt + ROUNDING * (x[LENGTH] * x[LENGTH] + y[LENGTH] * y[LENGTH]))


@inlined
def four_codes(codes: HostArray, a: int, b: int, c: int, d: int) -> tuple[Pointer, ...]:
    width = codes.shape[1]
    return at(codes, a * width), at(codes, b * width), at(codes, c * width), at(codes, d * width)
