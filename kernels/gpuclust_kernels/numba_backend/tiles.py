"""Distances from a few rows to many, with a metric's formulas inlined and vectorised.

Targets are packed into panels: one vector of rows, feature by feature. Every pair goes through
the same operations in the same order, so a distance does not depend on its place in a tile.
"""

from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from gpuclust_kernels.formulas.metric import Metric
from gpuclust_kernels.formulas.tracing import Kind, MetricPrograms, trace_metric
from gpuclust_kernels.numba_backend.compiling import callback, inlined, kernel
from gpuclust_kernels.numba_backend.lanes import (
    CPU_FEATURES,
    Pointer,
    aligned_empty,
    at,
    call,
    lane_count,
    lanes_in,
)
from gpuclust_kernels.numba_backend.sweeping import sweep_for
from gpuclust_kernels.runtime import HostArray
from gpuclust_kernels.sources import Rows

TILE_ROWS = 4
"""A tile is fastest when its number of rows is a multiple of this."""

WIDE_FROM = 32
"""With fewer features, the processor overlaps one narrow sweep with the next, which is faster."""


class CompiledMetric(NamedTuple):
    """A measure as compiled code sees it."""

    address: int
    table: HostArray
    block_ends: HostArray


def compiled_metric(rows: Rows) -> CompiledMetric:
    measure = rows.measure
    address = tile_callback(measure.metric, measure.names, rows.kinds, rows.dtype)
    ends = [*accumulate([block.shape[1] for block in rows.blocks])]
    return CompiledMetric(address, measure.table(ends[-1], rows.dtype), np.array(ends))


def side_by_side(rows: Rows) -> HostArray:
    """All blocks in one array, with words of bits viewed as floats."""
    blocks = [block.view(rows.dtype) for block in rows.blocks]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)


def cells_of(rows: Rows) -> HostArray:
    return read_only(side_by_side(rows))


def read_only(array: HostArray) -> HostArray:
    """Give any input one numba type, so that read-only data needs no second compile."""
    view = np.ascontiguousarray(array).view() if array.flags.aligned else np.array(array, order="C")
    view.setflags(write=False)
    return view


def empty_panels(n_rows: int, n_columns: int, dtype: Any) -> HostArray:
    width = lanes_in(dtype)
    return aligned_empty((-(-n_rows // width), n_columns, width), dtype)


def panels_of(cells: HostArray) -> HostArray:
    panels = empty_panels(len(cells), cells.shape[1], cells.dtype)
    pack(cells, np.arange(len(cells)), panels)
    return panels


@kernel
def pack(cells: HostArray, which: HostArray, panels: HostArray) -> None:
    """Lay out the chosen rows as panels, filling up the last one with copies of the last row."""
    width, d, last = lane_count(panels), cells.shape[1], len(which) - 1
    for first in range(0, len(which), width):
        for i in range(0, width, 4):  # Four rows at a time fill half a cache line or a quarter.
            to, row = at(panels, first * d + i), first + i
            a, b = cells[which[min(row, last)]], cells[which[min(row + 1, last)]]
            c, e = cells[which[min(row + 2, last)]], cells[which[min(row + 3, last)]]
            for column in range(d):
                four = at(to, column * width)
                four[0], four[1], four[2], four[3] = a[column], b[column], c[column], e[column]


@inlined
def measure_tile(
    metric: CompiledMetric,
    queries: Pointer,
    n_queries: int,
    panels: Pointer,
    n_targets: int,
    out: Pointer,
    out_stride: int,
) -> bool:
    """Write `out[query * out_stride + target]`. Returns whether every distance is finite."""
    counts = np.int64(n_queries), np.int64(n_targets), np.int64(out_stride)
    return (
        call(metric.address, (metric.table, metric.block_ends, queries, panels, out, *counts)) != 0
    )


def has_wide_sweeps(programs: MetricPrograms) -> bool:
    """Four short chains of additions leave half the processor idle, if it has registers for 16."""
    lengths = (sum(bool(each.operands) for each in step.instructions) for step in programs.steps)
    return "+avx512f" in CPU_FEATURES and len(programs.join.outputs) == 1 and max(lengths) <= 4


@inlined
def four_from(first: Pointer, step: int) -> tuple[Pointer, ...]:
    return first, at(first, step), at(first, 2 * step), at(first, 3 * step)


@cache
def tile_callback(
    metric: Metric, names: tuple[str, ...], kinds: tuple[Kind, ...], dtype: np.dtype[Any]
) -> int:
    programs = trace_metric(metric, names, kinds)
    sweep, last_block = sweep_for(programs, len(names)), len(kinds) - 1
    is_wide = has_wide_sweeps(programs)

    def tile(
        table: Pointer,
        ends: Pointer,
        queries: Pointer,
        panels: Pointer,
        out: Pointer,
        n_queries: int,
        n_targets: int,
        stride: int,
    ) -> int:
        d, width, is_finite = ends[last_block], lane_count(panels), True
        grouped = n_queries - n_queries % TILE_ROWS
        in_fours = n_targets - n_targets % (4 * width) if is_wide and d >= WIDE_FROM else 0
        for row in range(0, grouped, TILE_ROWS):  # Four rows share each load of a panel.
            xs, to = four_from(at(queries, row * d), d), at(out, row * stride)
            for target in range(0, in_fours, 4 * width):
                ys = four_from(at(panels, target * d), width * d)
                is_finite &= sweep(table, ends, xs, ys, at(to, target), stride, 4 * width)
            for target in range(in_fours, n_targets, width):
                y = at(panels, target * d)
                is_finite &= sweep(
                    table, ends, xs, (y,), at(to, target), stride, n_targets - target
                )
        last = (n_targets - 1) // width * width
        for row in range(grouped, n_queries):  # A lone row takes four panels at a time.
            x, to = at(queries, row * d), at(out, row * stride)
            for target in range(0, n_targets, 4 * width):
                ys = (
                    at(panels, target * d),
                    at(panels, min(target + width, last) * d),
                    at(panels, min(target + 2 * width, last) * d),
                    at(panels, min(target + 3 * width, last) * d),
                )
                is_finite &= sweep(
                    table, ends, (x,), ys, at(to, target), stride, n_targets - target
                )
        return is_finite

    real, whole = types.CPointer(numba.from_dtype(dtype)), types.int64
    signature = whole(real, types.CPointer(whole), real, real, real, whole, whole, whole)
    return callback(tile, signature, programs)
