"""Measure groups of nearby queries against the leaves that a k-d tree does not rule out.

This serves any metric. The tree is over a sketch, and the distances come from the same tiles as
cdist's, with a query in each lane.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas.frames import Frame
from gpuclust_kernels.numba_backend.compiling import inlined
from gpuclust_kernels.numba_backend.lanes import aligned_empty, at, lane_count, lanes_in
from gpuclust_kernels.numba_backend.neighbours import routes
from gpuclust_kernels.numba_backend.neighbours.centroids import Centroids, as_centroids
from gpuclust_kernels.numba_backend.neighbours.descent import Walk, new_walk, set_limit, set_query
from gpuclust_kernels.numba_backend.neighbours.kdtree import KDTree, build_tree, leaf_size_for
from gpuclust_kernels.numba_backend.neighbours.regions import regions_of
from gpuclust_kernels.numba_backend.neighbours.rounding import choose_rounding
from gpuclust_kernels.numba_backend.neighbours.screen import Screen, build_screen
from gpuclust_kernels.numba_backend.neighbours.sketching import Reach, Sketch, squared_reach
from gpuclust_kernels.numba_backend.neighbours.sorting import spatial_order
from gpuclust_kernels.numba_backend.tiles import (
    CompiledMetric,
    cells_of,
    compiled_metric,
    empty_panels,
    measure_tile,
    pack,
    read_only,
)
from gpuclust_kernels.runtime import HostArray, require_memory, spans, taken
from gpuclust_kernels.sources import Rows

NO_TAG = -2
"""No target has it, so a query with this tag may meet them all."""

CELLS_PER_TASK = 1 << 33
"""If no leaf can be skipped, these feature comparisons take under a second."""


class Side(NamedTuple):
    """Rows and their sketch, in spatial order. `ids` are their numbers as given."""

    cells: HostArray
    points: Centroids
    ids: HostArray


class Join(NamedTuple):
    metric: CompiledMetric
    tree: KDTree
    queries: Side
    targets: Side
    reach: Reach
    is_self: bool


class Group(NamedTuple):
    """One thread's scratch space. A tile has a row for each target, and a column for each query."""

    walk: Walk
    panels: HostArray
    tile: HostArray
    order: HostArray


def plan_join(sets: Sequence[Rows], sketch: Sketch) -> tuple[Join, Frame | None]:
    """The sets are the targets, and then any other queries. Also gives the frame for a screen."""
    n, rows = sum(map(len, sets)), sets[0]
    row_bytes = rows.n_columns * rows.dtype.itemsize + routes.index_bytes(
        len(sketch.column_weights)
    )
    require_memory(n * row_bytes, f"Indexing {n:,} rows", "Pass float32, or blocks of rows.")
    sides = [in_spatial_order(*pair, sketch) for pair in zip(sets, sketch.points, strict=True)]
    frame, dtype, screen_frame = choose_rounding(*(side.points for side in sides))
    slots = np.arange(len(rows))
    tree = build_tree(sides[0].points, slots, slots, frame, dtype)
    queries = sides[-1]
    if sketch.is_blank:  # From one end of the line, all leaves come in their shuffled order.
        at_zero = np.zeros_like(sketch.points[-1])
        queries = queries._replace(points=as_centroids(at_zero, sketch.column_weights))
    join = Join(compiled_metric(rows), tree, queries, sides[0], sketch.reach, len(sets) == 1)
    return join, screen_frame


def in_spatial_order(rows: Rows, points: HostArray, sketch: Sketch) -> Side:
    c, cells = as_centroids(points, sketch.column_weights), cells_of(rows)
    if sketch.is_blank:
        return Side(cells, c, c.ids)
    order = spatial_order(c, c.ids, leaf_size_for(points.shape[1]), lanes_in(np.float32))
    cells = read_only(taken(cells, order))
    points = cells if points is rows.blocks[0] else read_only(taken(points, order))
    return Side(cells, c._replace(rows=points), order)


def screens_of(join: Join, frame: Frame, dtype: Any) -> tuple[Screen, Screen]:
    """The codes of the queries and of the targets."""
    frame = frame._replace(tiny=frame.tiny + join.reach.pad * frame.unit)
    regions = regions_of(join.targets.points, frame)

    def coded(side: Side, tags: HostArray) -> Screen:
        return build_screen(side.points, np.arange(len(tags)), tags, regions, dtype)

    targets = coded(join.targets, np.arange(len(join.targets.ids)))
    if join.is_self:
        return targets, targets
    return coded(join.queries, np.full(len(join.queries.ids), NO_TAG)), targets


def group_size(join: Join) -> int:
    """Few queries have few leaves near them. Where no leaf is far, more share each load."""
    return 16 if join.targets.cells.shape[1] <= 2 * routes.FEW_FEATURES else 64


def new_group(join: Join, size: int) -> Group:
    cells = join.queries.cells
    tile = aligned_empty((join.tree.leaf_size, size), cells.dtype)
    return Group(
        new_walk(join.tree, size),
        empty_panels(size, cells.shape[1], cells.dtype),
        tile,
        np.arange(size),
    )


def bands_of(join: Join, size: int) -> list[slice]:
    """Tasks of whole groups."""
    (n, d), n_targets = join.queries.cells.shape, len(join.targets.ids)
    affordable = CELLS_PER_TASK // (n_targets * (d + 8))
    return spans(n, size * max(min(affordable, max(n // 32, 256), 4096) // size, 1))


@inlined
def open_group(
    join: Join, group: Group, first: int, count: int, lower_only: bool, limit: float
) -> None:
    pack(join.queries.cells[first:], group.order[:count], group.panels)
    for q in range(count):
        tag = first + q if lower_only else NO_TAG
        set_query(join.tree, group.walk, q, join.queries.points, first + q, tag, lower_only)
        set_limit(join.tree, group.walk, q, limit)


@inlined
def active_lanes(group: Group) -> tuple[int, int]:
    """Whole vectors of the group's queries, with all that need the leaf at hand."""
    active, width = group.walk.active[0], lane_count(group.tile)
    return active[0] // width * width, -(-(active[group.walk.n_active[0] - 1] + 1) // width) * width


@inlined
def measure_block(
    join: Join, group: Group, slot: int, n_slots: int, q: int, n_queries: int
) -> bool:
    """Fill the tile's first rows, from column q on. False if a distance is not finite."""
    d, stride = join.targets.cells.shape[1], group.tile.shape[1]
    x, y = at(join.targets.cells, slot * d), at(group.panels, q * d)
    return measure_tile(join.metric, x, n_slots, y, n_queries, at(group.tile, q), stride)


@inlined
def measure_leaf(join: Join, group: Group, first: int, count: int, is_finite: HostArray) -> int:
    """Fill the tile for the leaf at hand, and return its size. No row is its own neighbour."""
    slot = group.walk.nodes[0] * join.tree.leaf_size
    n_slots = min(join.tree.leaf_size, len(join.targets.ids) - slot)
    start, stop = active_lanes(group)
    is_finite[0] &= measure_block(join, group, slot, n_slots, start, stop - start)
    if join.is_self:
        for own in range(max(first, slot), min(first + count, slot + n_slots)):
            group.tile[own - slot, own - first] = np.inf
    return n_slots


reach_of = inlined(squared_reach)
