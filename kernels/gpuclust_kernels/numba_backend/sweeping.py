"""Emit the innermost loop of a tile: a few rows against a few panels, with totals in registers."""

import math
from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust_kernels.formulas.metric import FEATURES_PER_RUN
from gpuclust_kernels.formulas.tracing import MetricPrograms, Program
from gpuclust_kernels.numba_backend.emitting import Emitter
from gpuclust_kernels.numba_backend.lanes import INT64, Lanes, broadcast, emit_prefetch

AHEAD = 4
"""Many rows against many panels outrun the processor's own prefetching, by about a sixth."""

Totals = list[list[Any]]
"""For each pair of a row and a panel, the metric's vectors."""


def sweep_for(programs: MetricPrograms, n_parameters: int) -> Any:
    """Make `sweep(table, block_ends, rows, panels, out, stride, room)`, for tuples of pointers.

    It writes each row's distances to the panels' first `room` targets, a stride after those of the
    row before. It returns whether they are all finite.
    """

    @intrinsic
    def sweep(
        typing: Any, table: Any, ends: Any, rows: Any, panels: Any, out: Any, stride: Any, room: Any
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            emitter = Emitter(builder, context.get_value_type(Lanes(table.dtype)))
            pointers = (cgutils.unpack_tuple(builder, each) for each in args[2:4])
            distances = PanelSweep(emitter, programs, n_parameters, args[0], *pointers).over(
                args[1]
            )
            return write_rows(emitter, distances, len(panels), *args[4:])

        return types.boolean(table, ends, rows, panels, out, types.int64, types.int64), emit

    return sweep


def write_rows(
    emitter: Emitter, vectors: list[Any], per_row: int, out: Any, stride: Any, room: Any
) -> Any:
    builder, real, width = emitter.builder, emitter.real, len(emitter.real)
    starts = [
        builder.gep(out, [builder.mul(stride, INT64(i))]) for i in range(len(vectors) // per_row)
    ]
    places = list(product(starts, range(0, per_row * width, width)))
    is_finite = cgutils.alloca_once_value(builder, cgutils.true_bit)
    with builder.if_else(builder.icmp_signed(">=", room, INT64(per_row * width))) as (whole, part):
        with whole:
            for (start, column), vector in zip(places, vectors, strict=True):
                to = builder.bitcast(builder.gep(start, [INT64(column)]), real.as_pointer())
                builder.store(vector, to, align=1)
            infinity = emitter.constant(real, math.inf)
            masks = (builder.fcmp_ordered("<", vector, infinity) for vector in vectors)
            bits = builder.bitcast(reduce(builder.and_, masks), ir.IntType(width))
            builder.store(builder.icmp_signed("==", bits, bits.type(-1)), is_finite)
        with part:
            staged = cgutils.alloca_once(builder, real, size=len(vectors))
            for index, vector in enumerate(vectors):
                builder.store(vector, builder.gep(staged, [INT64(index)]))
            with cgutils.for_range(builder, room) as loop:
                for row, start in enumerate(starts):
                    cells = builder.bitcast(builder.gep(staged, [INT64(row * per_row)]), out.type)
                    cell = builder.load(builder.gep(cells, [loop.index]))
                    builder.store(cell, builder.gep(start, [loop.index]))
                    is_below = builder.fcmp_ordered("<", cell, cell.type(math.inf))
                    builder.store(builder.and_(builder.load(is_finite), is_below), is_finite)
    return builder.load(is_finite)


class PanelSweep:
    """The distances from each row to each panel, with those of one row together."""

    def __init__(
        self,
        emitter: Emitter,
        programs: MetricPrograms,
        n_parameters: int,
        table: Any,
        rows: Any,
        panels: Any,
    ) -> None:
        self.emitter, self.builder, self.programs = emitter, emitter.builder, programs
        self.n_parameters, self.table, self.rows, self.panels = n_parameters, table, rows, panels

    def over(self, block_ends: Any) -> list[Any]:
        builder, totals, start = self.builder, self.new_totals(), INT64(0)
        for block, step in enumerate(self.programs.steps):
            end = builder.load(builder.gep(block_ends, [INT64(block)]))
            with cgutils.for_range_slice(builder, start, end, INT64(FEATURES_PER_RUN)) as (
                first,
                _,
            ):
                self.add_run(totals, step, first, end)
            start = end
        parameters = self.parameters(INT64(0))
        finish = self.programs.finish
        return [self.emitter.run(finish, [*own, *parameters])[0] for own in self.read(totals)]

    def add_run(self, totals: Totals, step: Program, first: Any, end: Any) -> None:
        builder, run = self.builder, self.new_totals()
        last = builder.add(first, INT64(FEATURES_PER_RUN))
        last = builder.select(builder.icmp_signed("<", last, end), last, end)
        with cgutils.for_range_slice(builder, first, last, INT64(1)) as (j, _):
            xs = [self.same_in_all_lanes(row, j) for row in self.rows]
            ys = [self.vector(panel, j) for panel in self.panels]
            self.update(run, step, [[*cells, *self.parameters(j)] for cells in product(xs, ys)])
        with builder.if_else(builder.icmp_signed("==", first, INT64(0))) as (is_first, is_later):
            with is_first:
                self.write(totals, self.read(run))
            with is_later:
                parameters = self.parameters(INT64(0))
                self.update(
                    totals, self.programs.join, [own + parameters for own in self.read(run)]
                )

    def new_totals(self) -> Totals:
        zero = self.emitter.constant(self.emitter.real, 0.0)
        pairs, outputs = product(self.rows, self.panels), self.programs.join.outputs
        return [[cgutils.alloca_once_value(self.builder, zero) for _ in outputs] for _ in pairs]

    def read(self, totals: Totals) -> Totals:
        return [[self.builder.load(total) for total in own] for own in totals]

    def write(self, totals: Totals, values: Totals) -> None:
        for own, new in zip(totals, values, strict=True):
            for total, value in zip(own, new, strict=True):
                self.builder.store(value, total)

    def update(self, totals: Totals, program: Program, others: list[list[Any]]) -> None:
        inputs = zip(self.read(totals), others, strict=True)
        self.write(totals, [self.emitter.run(program, own + more) for own, more in inputs])

    def parameters(self, feature: Any) -> list[Any]:
        own = self.builder.gep(self.table, [self.builder.mul(feature, INT64(self.n_parameters))])
        return [self.same_in_all_lanes(own, INT64(i)) for i in range(self.n_parameters)]

    def same_in_all_lanes(self, cells: Any, index: Any) -> Any:
        cell = self.builder.load(self.builder.gep(cells, [index]))
        return broadcast(self.builder, cell, self.emitter.real)

    def vector(self, panel: Any, feature: Any) -> Any:
        vectors = self.builder.bitcast(panel, self.emitter.real.as_pointer())
        address = self.builder.gep(vectors, [feature])
        if min(len(self.rows), len(self.panels)) > 1:
            emit_prefetch(self.builder, self.builder.gep(address, [INT64(AHEAD)]))
        return self.builder.load(address, align=1)
