"""Find the pairs of rows within a distance, skipping those that a sketch shows to be far apart.

Rows are put in k-d order and cut into leaves. Two leaves are compared only if their boxes are
close. Every distance that is reported comes from the same tiles as pdist's.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_kernels.aliases import HostArray, KeepPairs, Progress
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.errors import NonFiniteDistanceError
from gpuclust_kernels.formulas.distances import SQEUCLIDEAN
from gpuclust_kernels.formulas.linkages import CentroidForm
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.memory import require_memory
from gpuclust_kernels.merging import Merges
from gpuclust_kernels.numba_backend.compiling import helper, inlined, kernel
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    aligned_empty,
    at,
    at_most,
    lane_count,
    lanes_in,
    load,
    lowest_bit,
)
from gpuclust_kernels.numba_backend.spatial.centroids import new_centroids
from gpuclust_kernels.numba_backend.spatial.sorting import spatial_order
from gpuclust_kernels.numba_backend.tiles import (
    TILE_ROWS,
    Gauge,
    cells_of,
    gauge_of,
    measure_tile,
    panels_of,
)
from gpuclust_kernels.sketching import Sketch, sketch_of
from gpuclust_kernels.sources import Rows
from gpuclust_kernels.threads import run_tasks

MOST_CELLS_PER_TASK = 1 << 33
"""If no leaf can be skipped, these feature comparisons take under a second."""

FIRST_CAPACITY = 1 << 15
NOT_FINITE = -1


class Table(NamedTuple):
    """Rows as queries and as targets, and the distance up to which they are close."""

    gauge: Gauge
    cells: HostArray
    panels: HostArray
    limit: float


class Search(NamedTuple):
    """Rows in the order of `ids`. Boxes form a binary heap whose second half is the leaves."""

    rows: Table
    points: Table
    screens: bool
    ids: HostArray
    lows: HostArray
    highs: HostArray


def pairs_within(rows: Rows, threshold: float, keep: KeepPairs, progress: Progress) -> None:
    require_memory(
        len(rows) * (4 * rows.n_columns * rows.dtype.itemsize + 64),
        f"Indexing {len(rows):,} rows",
        "Pass float32, or call cdist on blocks of rows.",
    )
    leaf_size = 32 if rows.n_columns < 16 else 64
    search, n_leaves = plan_search(rows, threshold, leaf_size), -(-len(rows) // leaf_size)

    def work(leaves: slice) -> None:
        tile, found = (
            aligned_empty((leaf_size, leaf_size), rows.dtype),
            Merges.empty(FIRST_CAPACITY),
        )
        first = leaves.start
        while first < leaves.stop:
            reached, count = scan_leaves(search, first, leaves.stop, tile, found)
            if count == NOT_FINITE:
                raise NonFiniteDistanceError
            keep(*found.take(slice(count)))
            if reached == first:
                found = Merges.empty(4 * len(found.lower))
            first = reached

    per_task = MOST_CELLS_PER_TASK // (leaf_size * len(rows) * (rows.n_columns + 8))
    run_tasks(work, spans(n_leaves, min(per_task, max(n_leaves // 64, 4))), progress)


def plan_search(rows: Rows, threshold: float, leaf_size: int) -> Search:
    n, sketch = len(rows), sketch_of(rows, threshold, TILE_ROWS * lanes_in(rows.dtype))
    order = np.arange(n)
    points, radius, screens = sketch or Sketch(np.zeros((n, 1), rows.dtype), 0.0, False)
    sketched = Rows(Measure(SQEUCLIDEAN), (points,), rows.dtype)
    if sketch is not None:
        centroids = new_centroids(sketched, np.ones(n), CentroidForm(True), False)
        order = spatial_order(centroids, order, leaf_size, 2)
    exact, sketched = table_of(rows.take(order), threshold), sketched.take(order)
    coarse = table_of(sketched, radius**2) if screens else exact._replace(limit=radius**2)
    return Search(exact, coarse, screens, order, *boxes_of(sketched.blocks[0], leaf_size))


def table_of(rows: Rows, limit: float) -> Table:
    cells = cells_of(rows)
    return Table(gauge_of(rows), cells, panels_of(cells), limit)


def boxes_of(points: HostArray, leaf_size: int) -> tuple[HostArray, HostArray]:
    starts = np.arange(0, len(points), leaf_size)
    n_slots = 1 << (len(starts) - 1).bit_length()

    def corners(extreme: np.ufunc, nowhere: float) -> HostArray:
        heap, level = np.full((2 * n_slots, points.shape[1]), nowhere), n_slots
        heap[level : level + len(starts)] = extreme.reduceat(points, starts)
        while level > 1:
            below = heap[level : 2 * level]
            heap[level // 2 : level] = extreme(below[::2], below[1::2])
            level //= 2
        return heap

    return corners(np.minimum, np.inf), corners(np.maximum, -np.inf)


@kernel
def scan_leaves(
    search: Search, first: int, last: int, tile: HostArray, found: Merges
) -> tuple[int, int]:
    """Pair leaves with themselves and later ones. Returns how far `found` lasted, and its count."""
    n_slots, count = len(search.lows) // 2, 0
    for leaf in range(first, last):
        node, earlier = n_slots + leaf, count
        while True:
            if boxes_are_close(search, n_slots + leaf, node):
                if node < n_slots:
                    node *= 2
                    continue
                if count + tile.size > len(found.lower):
                    return leaf, earlier
                row, target = leaf * len(tile), (node - n_slots) * len(tile)
                count = compare_leaves(search, row, target, tile, found, count)
                if count == NOT_FINITE:
                    return leaf, count
            node = (node + 1) >> lowest_bit(node + 1)  # The highest node just to the right.
            if node == 1:
                break
    return last, count


@inlined
def boxes_are_close(search: Search, a: int, b: int) -> bool:
    lows, highs, total = search.lows, search.highs, 0.0
    for j in range(lows.shape[1]):
        total += max(lows[a, j] - highs[b, j], lows[b, j] - highs[a, j], 0.0) ** 2
    return total <= search.points.limit


@inlined
def measure(
    table: Table, row: int, target: int, shape: tuple[int, int], out: Pointer, stride: int
) -> bool:
    d = table.cells.shape[1]
    x, y = at(table.cells, row * d), at(table.panels, target * d)
    return measure_tile(table.gauge, x, shape[0], y, shape[1], out, stride)


@helper
def compare_leaves(
    search: Search, row: int, target: int, tile: HostArray, found: Merges, count: int
) -> int:
    side, width, n = len(tile), lane_count(tile), len(search.ids)
    n_rows, n_targets = min(side, n - row), min(side, n - target)
    table = search.points if search.screens else search.rows
    if not measure(table, row, target, (n_rows, n_targets), at(tile, 0), side):
        return NOT_FINITE
    for i in range(0, n_rows, TILE_ROWS):
        for j in range(0, n_targets, width):
            close, corner = 0, at(tile, i * side + j)
            for step in range(TILE_ROWS):
                close |= at_most(load(corner, step * side), table.limit)
            if not close:
                continue
            shape = min(TILE_ROWS, n_rows - i), min(width, n_targets - j)
            if search.screens and not measure(
                search.rows, row + i, target + j, shape, corner, side
            ):
                return NOT_FINITE
            for step in range(shape[0]):
                close = at_most(load(corner, step * side), search.rows.limit)
                while close:
                    lane, close = lowest_bit(close), close & (close - 1)
                    a, b = row + i + step, target + j + lane
                    if a < b < n:
                        found.lower[count], found.higher[count] = search.ids[a], search.ids[b]
                        found.heights[count] = corner[step * side + lane]
                        count += 1
    return count
