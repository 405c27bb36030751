"""Compile a metric's formulas for one sparse query against a range of indexed targets."""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust_kernels.formulas import sparse
from gpuclust_kernels.formulas.metric import Metric
from gpuclust_kernels.formulas.tracing import Kind, Program, reals, trace, trace_metric
from gpuclust_kernels.numba_backend.compiling import callback, inlined, signed
from gpuclust_kernels.numba_backend.lanes import (
    Lanes,
    Pointer,
    at,
    at_most,
    inline_formula,
    inline_program,
    keep_rolled,
    lane,
    lanes_in,
    load,
    lowest_bit,
    splat,
    store,
    vector_address,
)

CHUNK = 2048
"""The totals of this many targets stay in the first-level cache."""

WIDTH = lanes_in(np.float64)
ALL_LANES = (1 << WIDTH) - 1

NOT_FULL = REPEAT = -1
END = np.iinfo(np.int32).max
"""Follows each list of postings, and lies beyond every row and column."""

shared_term = inline_formula(sparse.shared_term)
is_accurate = inline_formula(sparse.is_accurate)
plus = inline_formula(lambda xp, a, b: a + b)


class SparseCallbacks(NamedTuple):
    """`sharers` is 0 unless the metric has just one sum."""

    own_totals: int
    distances: int
    sharers: int


@intrinsic
def chunk_on_stack(typing: Any) -> Any:
    """Room for each total of a chunk, so that no caller needs scratch space for each thread."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(Lanes(types.float64))
        room = cgutils.alloca_once(builder, vector, size=sparse.MOST_TOTALS * CHUNK // WIDTH)
        return builder.bitcast(room, vector.element.as_pointer())

    return types.CPointer(types.float64)(), emit


@intrinsic
def store_doubles(typing: Any, memory: Any, index: Any, doubles: Any) -> Any:
    """Store a vector of float64 in memory of either float type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = type(args[2].type)(context.get_value_type(memory.dtype), doubles.count)
        address = vector_address(context, builder, memory, args)
        narrowed = builder.fptrunc(args[2], stored)
        builder.store(narrowed, builder.bitcast(address, stored.as_pointer()), align=1)

    return types.void(memory, types.int64, doubles), emit


@inlined
def first_posting(rows: Pointer, low: int, high: int, first: int, hint: int) -> int:
    """Where a list of postings reaches row `first`. The hint is where its last reading ended."""
    if low < hint <= high and rows[hint - 1] < first <= rows[hint]:
        return hint
    while rows[low] < first:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < first else (low, middle)
    return low


def marking(steps: tuple[Program, ...], join: Any) -> Any:
    """Build what takes in the later blocks. Each is one dense column, such as core distances."""

    @inlined
    def unmarked(totals: Any, zeros: Any, x: Pointer, y: Pointer, stride: int, p: Pointer) -> Any:
        return totals

    if not steps:
        return unmarked
    earlier, block = marking(steps[:-1], join), len(steps) - 1
    step = inline_program(steps[-1], as_tuple=True)

    @inlined
    def marked(totals: Any, zeros: Any, x: Pointer, y: Pointer, stride: int, p: Pointer) -> Any:
        run = step(zeros, x[block], load(y, block * stride), p)
        return join(earlier(totals, zeros, x, y, stride, p), run, p)

    return marked


@cache
def sparse_callbacks(
    metric: Metric, names: tuple[str, ...], kinds: tuple[Kind, ...], dtype: np.dtype[Any]
) -> SparseCallbacks:
    programs = trace_metric(metric, names, kinds)
    places, are_sums = sparse.sparse_totals(metric, names, kinds)
    step, finish = inline_program(programs.steps[0], as_tuple=True), inline_program(programs.finish)
    with_marks = marking(programs.steps[1:], inline_program(programs.join, as_tuple=True))
    a, b, has_two, largest = places[0], places[-1], len(places) > 1, float(np.finfo(dtype).max)

    second, n_marks = CHUNK * has_two, len(programs.steps) - 1

    def placed(xp: Any, zero: Any, first: Any, second: Any) -> tuple[Any, ...]:
        return tuple({b: second, a: first}.get(i, zero) for i in range(metric.n_totals))

    totals_of = inline_program(trace(placed, reals(3)), as_tuple=True)

    @inlined
    def against_zeros(x: Any, table: Pointer, per_column: int) -> Any:
        (columns, values, count), totals = x, totals_of(0.0, 0.0, 0.0)
        for i in range(count):
            totals = step(totals, values[i], 0.0, at(table, columns[i] * per_column))
        return totals

    @inlined
    def over_union(x: Any, y: Any, table: Pointer, per_column: int) -> Any:
        totals, i, j = totals_of(0.0, 0.0, 0.0), 0, 0
        while i < x[2] or j < y[2]:
            left, right = x[0][i] if i < x[2] else END, y[0][j] if j < y[2] else END
            cells = x[1][i] if left <= right else 0.0, y[1][j] if right <= left else 0.0
            totals = step(totals, cells, at(table, min(left, right) * per_column))
            i, j = i + (left <= right), j + (right <= left)
        return totals

    @inlined
    def add_column(sums: Pointer, count: int, x: float, column: Pointer, p: Pointer) -> None:
        zero = splat(sums, 0)
        zeros = totals_of(zero, zero, zero)
        alone = step(zeros, x, zero, p)
        for j in range(0, count, WIDTH):
            y = load(column, j)
            both, other = step(zeros, x, y, p), step(zeros, y, zero, p)
            store(sums, j, plus(load(sums, j), shared_term(both[a], alone[a], other[a])))
            if has_two:
                term = shared_term(both[b], alone[b], other[b])
                store(sums, CHUNK + j, plus(load(sums, CHUNK + j), term))

    @inlined
    def add_postings(
        sums: Pointer, stop: int, x: float, rows: Pointer, values: Pointer, i: int, p: Pointer
    ) -> int:
        zeros = totals_of(0.0, 0.0, 0.0)
        alone = step(zeros, x, 0.0, p)
        while rows[i] < stop:
            both, other = step(zeros, x, values[i], p), step(zeros, values[i], 0.0, p)
            row = signed(rows[i])
            sums[row] += shared_term(both[a], alone[a], other[a])
            if has_two:
                sums[CHUNK + row] += shared_term(both[b], alone[b], other[b])
            i += 1
        return i

    @inlined
    def doubts_at(mine: Any, sums: Pointer, theirs: Pointer, stride: int) -> int:
        sure = is_accurate(load(sums, 0), plus(mine[a], load(theirs, 0))) if are_sums else 0
        if has_two and are_sums:
            sure &= is_accurate(load(sums, CHUNK), plus(mine[b], load(theirs, stride)))
        return sure ^ ALL_LANES

    @inlined
    def finished(sums: Pointer, x_marks: Pointer, marks: Pointer, stride: int, p: Pointer) -> Any:
        zero = splat(sums, 0)
        totals, zeros = (
            totals_of(zero, load(sums, 0), load(sums, second)),
            totals_of(zero, zero, zero),
        )
        return finish(with_marks(totals, zeros, x_marks, marks, stride, p), p)

    @inlined
    def finish_sums(query: Any, mine: Any, sums: Pointer, y: Any, count: int, out: Pointer) -> bool:
        """Target j is row `ids[j]` if they are listed, and otherwise row `first + j`."""
        x, x_marks, table, per_column = query
        starts, columns, values, marks, theirs, stride, are_listed, ids, first = y
        j, finite = signed(0), ALL_LANES
        while True:
            # Nearly all vectors pass through this loop, which the rest must not crowd.
            while j + WIDTH <= count and not doubts_at(mine, at(sums, j), at(theirs, j), stride):
                some = finished(at(sums, j), x_marks, at(marks, j), stride, table)
                store_doubles(out, j, some)
                j, finite = j + WIDTH, finite & at_most(some, largest)
            if j >= count:
                return finite == ALL_LANES
            unused = ALL_LANES << min(count - j, WIDTH)
            doubts = doubts_at(mine, at(sums, j), at(theirs, j), stride) & ~unused
            while doubts:
                place, doubts = j + lowest_bit(doubts), doubts & (doubts - 1)
                row = max(signed(ids[place]), 0) if are_listed else first + place
                exact = over_union(x, row_of(starts, columns, values, row), table, per_column)
                sums[place], sums[second + place] = exact[a], exact[b]
            some = finished(at(sums, j), x_marks, at(marks, j), stride, table)
            for place in range(min(count - j, WIDTH)):
                keep_rolled()
                out[j + place] = lane(some, place)
            j, finite = j + WIDTH, finite & (at_most(some, largest) | unused)

    def own_totals(table, per_column, starts, columns, values, own, stride, n):  # type: ignore[no-untyped-def]
        for row in range(n):
            totals = against_zeros(row_of(starts, columns, values, row), table, per_column)
            own[row], own[stride + row] = totals[a], totals[b]
        return 0

    def distances(  # type: ignore[no-untyped-def]
        table, per_column, x_columns, x_values, x_count, x_marks, hints,
        starts, columns, values, marks, own, stride,
        edges, rows, postings, slots, full, first, last, out,
    ):  # fmt: skip
        x, sums, finite = (x_columns, x_values, x_count), chunk_on_stack(), True
        query, mine = (x, x_marks, table, per_column), against_zeros(x, table, per_column)
        for start in range(first, last, CHUNK):
            count, theirs = min(CHUNK, last - start), at(own, start)
            for j in range(0, count, WIDTH):
                store(sums, j, plus(mine[a], load(theirs, j)))
                if has_two:
                    store(sums, CHUNK + j, plus(mine[b], load(theirs, stride + j)))
            for i in range(x_count if are_sums else 0):
                column = signed(x_columns[i])
                p = at(table, column * per_column)
                if slots[column] != NOT_FULL:
                    add_column(
                        sums, count, x_values[i], at(full, slots[column] * stride + start), p
                    )
                else:
                    ends = edges[column], edges[column + 1] - 1
                    found = first_posting(rows, ends[0], ends[1], start, hints[i])
                    by_row, stop = at(sums, -start), start + count
                    hints[i] = add_postings(by_row, stop, x_values[i], rows, postings, found, p)
            y = starts, columns, values, at(marks, start), theirs, stride, False, rows, start
            finite &= finish_sums(query, mine, sums, y, count, at(out, start - first))
        return finite

    def sharers(  # type: ignore[no-untyped-def]
        table, per_column, x_columns, x_values, x_count, x_marks,
        starts, columns, values, edges, rows, traits, stride,
        visits, n_visits, ids, sums, size, out,
    ):  # fmt: skip
        """List the query's postings one after another. A target's first gathers its later terms."""
        x, zero, count = (x_columns, x_values, x_count), splat(sums, 0), signed(0)
        mine, zeros = against_zeros(x, table, per_column), totals_of(zero, zero, zero)
        theirs, their_marks, terms = at(sums, size), at(sums, 3 * size), at(sums, 2 * size)
        for i in range(x_count):
            column, value = signed(x_columns[i]), x_values[i]
            p, first = at(table, column * per_column), edges[column]
            alone, length = step(zeros, value, zero, p), edges[column + 1] - 1 - first
            for j in range(0, length, WIDTH):
                cells, own = load(traits, first + j), load(traits, stride + first + j)
                both, other = step(zeros, value, cells, p), step(zeros, cells, zero, p)
                term = shared_term(both[a], alone[a], other[a])
                store(terms, j, term)
                store(theirs, count + j, own)
                store(sums, count + j, plus(plus(mine[a], own), term))
                for mark in range(n_marks):
                    marks = load(traits, (2 + mark) * stride + first + j)
                    store(their_marks, mark * size + count + j, marks)
            repeats, n_repeats = at(ids, size), signed(0)
            for j in range(length):  # Repeats come at random, so a branch would be mispredicted.
                row = ids[count + j] = rows[first + j]
                place = min((visits[row] - n_visits) & 0xFFFFFFFF, count + j)
                visits[row], repeats[n_repeats] = n_visits + place, j
                n_repeats += place != count + j
            for repeat in range(n_repeats):
                place = count + repeats[repeat]
                sums[visits[ids[place]] - n_visits] += terms[place - count]
                ids[place], sums[place] = REPEAT, mine[a] + theirs[place]
            count += length
        y = starts, columns, values, their_marks, theirs, size, True, ids, 0
        is_finite = finish_sums((x, x_marks, table, per_column), mine, sums, y, count, out)
        return count if is_finite else -1

    whole, out = types.int64, types.CPointer(numba.from_dtype(dtype))
    doubles, ints, wholes = (types.CPointer(each) for each in (types.float64, types.int32, whole))
    table, csr = (doubles, whole), (wholes, ints, doubles)
    query, index = (ints, doubles, whole, doubles, wholes), (*csr, ints, doubles)
    signature = whole(*table, *query, *csr, doubles, doubles, whole, *index, whole, whole, out)
    lists = ints, whole, ints, doubles, whole, out
    of_sharers = whole(*table, *query[:-1], *csr, *csr, whole, *lists)
    return SparseCallbacks(
        callback(own_totals, whole(*table, *csr, doubles, whole, whole), programs),
        callback(distances, signature, programs),
        callback(sharers, of_sharers, programs) if are_sums and not has_two else 0,
    )


@inlined
def row_of(starts: Any, columns: Any, values: Any, row: int) -> tuple[Pointer, Pointer, int]:
    return at(columns, starts[row]), at(values, starts[row]), starts[row + 1] - starts[row]
