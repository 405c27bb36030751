"""Whole distance matrices and nearest targets, in cache-sized tiles on several threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust_kernels.numba_backend.compiling import inlined, kernel
from gpuclust_kernels.numba_backend.lanes import Pointer, at, lane_count, load, store, times
from gpuclust_kernels.numba_backend.ordering import first_least
from gpuclust_kernels.numba_backend.tiles import (
    TILE_ROWS,
    CompiledMetric,
    cells_of,
    compiled_metric,
    empty_panels,
    measure_tile,
    pack,
    panels_of,
    read_only,
    side_by_side,
)
from gpuclust_kernels.partitions import SecondNearest
from gpuclust_kernels.runtime import NonFiniteDistanceError, run_tasks, spans
from gpuclust_kernels.runtime.aliases import HostArray, Progress, no_progress
from gpuclust_kernels.sources import Rows, condensed_starts

CELLS_PER_TASK = 1 << 23
"""Feature comparisons that take a millisecond or so."""

PANEL_BYTES = 1 << 17
"""How much of the targets stays in the cache while a band of rows passes."""

NO_LABELS = np.empty(0, np.int64)

BAND_ROWS = 64
MANY_TARGETS = 1024
"""From here, one band of queries gives threads too little to share, so the targets are split."""


def run_checked(work: Callable[[Any], bool], tasks: list[Any], progress: Progress) -> None:
    """Run tasks that return whether their distances were finite."""

    def checked(task: Any) -> None:
        if not work(task):
            raise NonFiniteDistanceError

    run_tasks(checked, tasks, progress)


def bands(n_rows: int, n_targets: int, n_columns: int) -> list[slice]:
    """Split rows into tasks that are worth a thread, yet short enough for Ctrl-C."""
    rows = CELLS_PER_TASK // max(n_targets * (n_columns + 8), 1)
    rows = max(rows, min(BAND_ROWS, 32 * rows))
    rows = max(rows - rows % TILE_ROWS, 1)
    even = -(-n_rows // max(-(-n_rows // rows), 1))  # Two threads gain little from 9 rows and 1.
    return spans(n_rows, min(rows, even // TILE_ROWS * TILE_ROWS + TILE_ROWS))


@inlined
def targets_in_cache(panels: HostArray) -> int:
    step = 4 * lane_count(panels)
    return min(max(PANEL_BYTES // (step * panels.shape[1] * panels.itemsize), 1) * step, 1024)


def cdist(a: Rows, b: Rows, out: HostArray, progress: Progress) -> None:
    if len(a) <= BAND_ROWS and len(b) >= MANY_TARGETS:
        return cdist_from_few(a, b, out, progress)
    metric, queries, panels = compiled_metric(a), side_by_side(a), panels_of(cells_of(b))

    def work(band: slice) -> bool:
        return fill_band(metric, read_only(queries[band]), panels, out[band])

    return run_checked(work, bands(len(a), len(b), a.n_columns), progress)


def cdist_from_few(a: Rows, b: Rows, out: HostArray, progress: Progress) -> None:
    """Split the targets instead. Packing them all first would take longer than measuring them."""
    metric, queries, targets = compiled_metric(a), cells_of(a), side_by_side(b)
    targets = targets if targets.flags.aligned else cells_of(b)
    targets.setflags(write=False)
    d = targets.shape[1]
    chunk = np.arange(min(max(PANEL_BYTES // (8 * 32 * d), 1) * 32, 512))

    def work(span: slice) -> bool:
        panels = empty_panels(len(chunk), d, a.dtype)
        return fill_columns(metric, queries, targets, span.start, span.stop, chunk, panels, out)

    run_checked(work, spans(len(b), CELLS_PER_TASK // ((len(a) + 8) * (d + 4))), progress)


@kernel
def fill_columns(
    metric: CompiledMetric,
    queries: HostArray,
    targets: HostArray,
    start: int,
    stop: int,
    chunk: HostArray,
    panels: HostArray,
    out: HostArray,
) -> bool:
    x, y, finite = at(queries, 0), at(panels, 0), True
    for first in range(start, stop, len(chunk)):
        count = min(len(chunk), stop - first)
        pack(targets[first:], chunk[:count], panels)
        finite &= measure_tile(metric, x, len(queries), y, count, at(out, first), out.shape[1])
    return finite


@kernel
def fill_band(
    metric: CompiledMetric, queries: HostArray, panels: HostArray, out: HostArray
) -> bool:
    (n, d), n_targets, step = queries.shape, out.shape[1], targets_in_cache(panels)
    finite = True
    for first in range(0, n_targets, step):
        count = min(step, n_targets - first)
        y, to = at(panels, first * d), at(out, first)
        finite &= measure_tile(metric, at(queries, 0), n, y, count, to, n_targets)
    return finite


def pdist(rows: Rows, out: HostArray, progress: Progress) -> None:
    metric, cells, starts = compiled_metric(rows), cells_of(rows), condensed_starts(len(rows))
    panels = panels_of(cells)

    def work(band: slice) -> bool:
        scratch = np.empty((TILE_ROWS, 1024), rows.dtype)
        return fill_condensed(metric, cells, panels, band.start, band.stop, starts, out, scratch)

    run_checked(work, bands(len(rows) - 1, len(rows) // 2, rows.n_columns), progress)


@kernel
def fill_condensed(
    metric: CompiledMetric,
    cells: HostArray,
    panels: HostArray,
    first_row: int,
    last_row: int,
    starts: HostArray,
    out: HostArray,
    scratch: HostArray,
) -> bool:
    (n, d), width, step = cells.shape, lane_count(panels), targets_in_cache(panels)
    finite = True
    for chunk in range(first_row // width * width, n, step):
        last = min(chunk + step, n)
        for row in range(first_row, min(last_row, last), TILE_ROWS):
            first, n_rows = max(chunk, row // width * width), min(TILE_ROWS, last_row - row)
            x, y = at(cells, row * d), at(panels, first * d)
            clean = measure_tile(metric, x, n_rows, y, last - first, at(scratch, 0), step)
            for i in range(n_rows):
                start = max(first, row + i + 1)
                source, to = at(scratch, i * step + start - first), at(out, starts[row + i] + start)
                for j in range(last - start):
                    to[j] = source[j]
                if not clean:  # The fault may lie on the diagonal, which is no part of the result.
                    for j in range(last - start):
                        finite &= to[j] < np.inf
    return finite


def second_nearest(
    rows: Rows, targets: Rows, labels: HostArray, factors: HostArray | float
) -> SecondNearest:
    metric, cells, panels = compiled_metric(rows), cells_of(rows), panels_of(cells_of(targets))
    n, k = len(rows), len(targets)
    found = SecondNearest(np.empty(len(labels)), np.empty(n), np.empty(n, np.int64))
    scales = np.ones(panels.shape[0] * panels.shape[2], rows.dtype)
    scales[:k] = factors

    def work(band: slice) -> bool:
        scratch = np.full((4 * TILE_ROWS, len(scales)), np.inf, rows.dtype)
        part = (values[band] for values in found)
        return find_nearest(metric, cells[band], panels, k, labels[band], scales, scratch, *part)

    # Among short rows, picking the nearest takes about as long as measuring.
    run_checked(work, bands(n, k, rows.n_columns + 16), no_progress)
    return found


@kernel
def find_nearest(
    metric: CompiledMetric,
    cells: HostArray,
    panels: HostArray,
    k: int,
    labels: HostArray,
    scales: HostArray,
    scratch: HostArray,
    own: HostArray,
    least: HostArray,
    indices: HostArray,
) -> bool:
    (n, d), (step, stride) = cells.shape, scratch.shape
    for first in range(0, n, step):
        count, x = min(step, n - first), at(cells, first * d)
        if not measure_tile(metric, x, count, at(panels, 0), k, at(scratch, 0), stride):
            return False
        for i in range(count):
            pick_nearest(at(scratch, i * stride), first + i, labels, scales, own, least, indices)
    return True


@inlined
def pick_nearest(
    distances: Pointer,
    row: int,
    labels: HostArray,
    scales: HostArray,
    own: HostArray,
    least: HostArray,
    indices: HostArray,
) -> None:
    """If there are `labels`, leave out the row's own target, and scale the other distances."""
    if len(labels):
        own[row], distances[labels[row]] = distances[labels[row]], np.inf
        for j in range(0, len(scales), lane_count(scales)):
            store(distances, j, times(load(distances, j), load(scales, j)))
    indices[row] = best = first_least(distances, len(scales))
    least[row] = distances[best]
