"""Distances between clusters, pooled from tiles of their rows' distances."""

from typing import NamedTuple

import numpy as np

from gpuclust_kernels.hierarchy.pooling import RowClusters
from gpuclust_kernels.numba_backend.compiling import helper, inlined, kernel
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    aligned_empty,
    at,
    inline_formula,
    lane_count,
    lanes_in,
    load,
    load_doubles,
    load_transposed,
    store,
)
from gpuclust_kernels.numba_backend.tiles import (
    TILE_ROWS,
    CompiledMetric,
    cells_of,
    compiled_metric,
    empty_panels,
    measure_tile,
    pack,
)
from gpuclust_kernels.runtime import HostArray, Namespace, Value

QUERY_ROWS, TARGET_ROWS = 256, 8
"""A tile of this shape stays in the first-level cache while it is pooled."""

WIDTH = lanes_in(np.float64)


class MemberRows(NamedTuple):
    """Rows, their shares, and the ascending numbers of their clusters, which skip none."""

    rows: HostArray
    shares: HostArray
    owners: HostArray


class Pooler(NamedTuple):
    """The rows and their measure, with one thread's scratch space."""

    metric: CompiledMetric
    cells: HostArray
    is_largest: bool
    panels: HostArray
    targets: HostArray
    tile: HostArray
    totals: HostArray


def new_pooler(clusters: RowClusters) -> Pooler:
    rows = clusters.rows
    cells = cells_of(rows)
    return Pooler(compiled_metric(rows), cells, clusters.is_largest, *new_scratch(cells))


def with_own_scratch(pooler: Pooler) -> Pooler:
    return Pooler(pooler.metric, pooler.cells, pooler.is_largest, *new_scratch(pooler.cells))


def new_scratch(cells: HostArray) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    totals = aligned_empty((WIDTH + 1, QUERY_ROWS), np.float64)
    totals[:] = 0  # The last row stays so.
    return (
        empty_panels(QUERY_ROWS, cells.shape[1], cells.dtype),
        np.empty((TARGET_ROWS, cells.shape[1]), cells.dtype),
        aligned_empty((TARGET_ROWS, QUERY_ROWS), cells.dtype),
        totals,
    )


def new_block(n_queries: int, n_targets: int) -> HostArray:
    """Zeros. Rows are an odd number of vectors long, so that a column does not evict itself."""
    block = aligned_empty((n_queries, (-(-n_targets // WIDTH) | 1) * WIDTH), np.float64)
    block[:] = 0
    return block


def new_members(n_rows: int) -> MemberRows:
    return MemberRows(np.empty(n_rows, np.int64), np.empty(n_rows), np.zeros(n_rows, np.int64))


def members_of(clusters: RowClusters, which: HostArray) -> MemberRows:
    counts = clusters.starts[which + 1] - clusters.starts[which]
    owners = np.repeat(np.arange(len(which)), counts)
    rows = np.arange(len(owners)) + (clusters.starts[which + 1] - np.cumsum(counts))[owners]
    return MemberRows(rows, clusters.shares[rows], owners)


def pool(xp: Namespace, is_largest: Value, total: Value, share: Value, value: Value) -> Value:
    return xp.where(is_largest, xp.maximum(total, value), total + share * value)


pooled = inline_formula(pool, n_flags=1)


@inlined
def count_owners(members: MemberRows) -> int:
    return members.owners[-1] - members.owners[0] + 1


@kernel
def pool_block(pooler: Pooler, queries: MemberRows, targets: MemberRows, out: HostArray) -> bool:
    """Pool into `out[query, target]`, in whole vectors. False if a distance is not finite."""
    n_tiles, width = -(-len(queries.rows) // QUERY_ROWS), 4 * lane_count(pooler.tile)
    step = -(-len(queries.rows) // (n_tiles * width)) * width  # A narrow last tile would be slow.
    for first in range(0, len(queries.rows), step):
        lanes = part_of(queries, first, first + step)
        pack(pooler.cells, lanes.rows, pooler.panels)
        if not pool_targets(pooler, lanes, targets, out[lanes.owners[0] - queries.owners[0] :]):
            return False
    return True


@inlined
def part_of(members: MemberRows, first: int, last: int) -> MemberRows:
    rows, shares, owners = members
    return MemberRows(rows[first:last], shares[first:last], owners[first:last])


@inlined
def pool_targets(pooler: Pooler, lanes: MemberRows, targets: MemberRows, out: HostArray) -> bool:
    """Each lane first pools the rows of a target, which takes no work across lanes."""
    n_rows, owners, place, is_first = len(targets.rows), at(targets.owners, 0), 0, True
    for start in range(0, n_rows, TARGET_ROWS):
        rows = targets.rows[start : start + TARGET_ROWS]
        if not measure_rows(pooler, rows, lanes.rows):
            return False
        for i in range(start, start + len(rows)):
            distances, share = at(pooler.tile, (i - start) * QUERY_ROWS), at(targets.shares, i)[0]
            totals = at(pooler.totals, place % WIDTH * QUERY_ROWS)
            earlier = at(pooler.totals, WIDTH * QUERY_ROWS) if is_first else totals
            for j in range(0, len(lanes.rows), WIDTH):
                more = load_doubles(distances, j)
                store(totals, j, pooled(pooler.is_largest, load(earlier, j), share, more))
            is_first = owners[min(i + 1, n_rows - 1)] != owners[i]
            if (is_first & (place % WIDTH == WIDTH - 1)) | (i + 1 == n_rows):
                pool_lanes(pooler, lanes, at(out, place - place % WIDTH), out.shape[1])
            place += is_first
    return True


@inlined
def pool_lanes(pooler: Pooler, lanes: MemberRows, out: Pointer, stride: int) -> None:
    """Pool a vector of targets' totals by the query that each lane belongs to."""
    count, shares, owners = len(lanes.rows), at(lanes.shares, 0), at(lanes.owners, 0)
    for first in range(0, count, WIDTH):
        for i, totals in enumerate(load_transposed(at(pooler.totals, first), QUERY_ROWS)):
            if first + i < count:
                to = at(out, (owners[first + i] - owners[0]) * stride)
                store(to, 0, pooled(pooler.is_largest, load(to, 0), shares[first + i], totals))


@inlined
def measure_rows(pooler: Pooler, rows: HostArray, lanes: HostArray) -> bool:
    d, x = pooler.cells.shape[1], at(pooler.targets, 0)
    n_rows = -(-len(rows) // TILE_ROWS) * TILE_ROWS if len(rows) > 1 else 1
    for i in range(n_rows):
        to, cells = at(x, i * d), at(pooler.cells, rows[min(i, len(rows) - 1)] * d)
        for j in range(d):
            to[j] = cells[j]
    # Whole groups and vectors are quicker, so copies of the last rows fill them up.
    width, y, tile = lane_count(pooler.tile), at(pooler.panels, 0), at(pooler.tile, 0)
    count = -(-len(lanes) // width) * width
    is_finite = measure_tile(pooler.metric, x, n_rows, y, count, tile, QUERY_ROWS)
    return is_finite or clear_diagonal(pooler.tile, rows, lanes)


@helper
def clear_diagonal(tile: HostArray, rows: HostArray, lanes: HostArray) -> bool:
    """A row's distance to itself is no part of any result. False if another is not finite."""
    for i, row in enumerate(rows):
        for j, other in enumerate(lanes):
            if row == other:
                tile[i, j] = 0
            elif not tile[i, j] < np.inf:
                return False
    return True
