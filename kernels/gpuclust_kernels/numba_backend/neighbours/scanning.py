"""Make shortlists from the k-d tree: bound a leaf's points in float32, and measure the rest."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.numba_backend.compiling import helper, inlined, kernel, signed
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    aligned_empty,
    at,
    at_most,
    inline_formula,
    keep_rolled,
    lane_count,
    lane_min,
    lesser,
    load,
    lowest_bit,
    splat,
    store,
)
from gpuclust_kernels.numba_backend.neighbours.centroids import Centroids
from gpuclust_kernels.numba_backend.neighbours.descent import (
    LIMIT,
    SLACK,
    Walk,
    bounds_from,
    bounds_to_boxes,
    descend,
    is_sharp,
    new_walk,
    set_last,
    set_limit,
    set_query,
    visit_leaf,
)
from gpuclust_kernels.numba_backend.neighbours.kdtree import (
    N_TRAITS,
    KDTree,
    tag_of,
)
from gpuclust_kernels.numba_backend.neighbours.routes import FEW_FEATURES
from gpuclust_kernels.numba_backend.neighbours.shortlists import (
    Shortlists,
    close_list,
    consider,
    inherit_bound,
    last_on_list,
    open_list,
    search,
    widen_for,
)
from gpuclust_kernels.runtime import HostArray, Namespace, Value

N_HEIRS = 32
"""A capped search looks further, so that about so many later queries can inherit its bound."""


class TreeScratch(NamedTuple):
    walk: Walk
    squares: HostArray
    n_measured: HostArray


class LeafScan(NamedTuple):
    centroids: Centroids
    lists: Shortlists
    group: HostArray
    squares: HostArray
    n_measured: HostArray


def tree_scratch(tree: KDTree, n_queries: int) -> TreeScratch:
    squares = aligned_empty((n_queries + 1, 2, tree.points.shape[2]), tree.points.dtype)
    return TreeScratch(new_walk(tree, n_queries), squares, np.zeros(1, np.int64))


@inline_formula
def add_square(xp: Namespace, total: Value, x: Value, y: Value) -> Value:
    return total + (x - y) ** 2


@inline_formula
def beyond(xp: Namespace, bounds: Value, least: Value) -> Value:
    return xp.where(bounds > least, bounds, xp.inf)


@search.register(KDTree)
@kernel
def search_tree(
    tree: KDTree,
    c: Centroids,
    lists: Shortlists,
    scratch: TreeScratch,
    queries: HostArray,
    lower_only: bool,
    caps: HostArray,
) -> int:
    walk, scanned, first, has_no_heir = scratch.walk, 0, 0, False
    may_inherit, latest = len(caps) > 0 and c.rows.shape[1] <= FEW_FEATURES, signed(0)
    while first < len(queries):
        group = queries[first : first + len(walk.queries)]
        if may_inherit:
            tag = tag_of(tree, group[0])
            is_kin = first > 0 and tag == tag_of(tree, latest)
            if is_kin and inherit_bound(c, lists, group[0], latest, caps[tag]):
                first, has_no_heir = first + 1, False
                continue
            # Where none inherits, as between parallel slabs, a run of rows shares one descent.
            if not (is_kin and has_no_heir and group[-1] - group[0] < 2 * len(group)):
                group = group[:1]
        latest, has_no_heir = group[-1], len(group) == 1
        for q, position in enumerate(group):
            tag = tag_of(tree, position)
            set_query(tree, walk, q, c, position, tag, lower_only)
            set_limit(tree, walk, q, open_list(lists, position, caps, tag))
        if may_inherit and len(group) == 1:
            heir = queries[min(first + N_HEIRS, len(queries) - 1)]
            if tag_of(tree, heir) == tag_of(tree, latest):
                set_limit(tree, walk, signed(0), widen_for(c, lists, latest, heir))
        scan = LeafScan(c, lists, group, scratch.squares, scratch.n_measured)
        count, least = descend(scan, tree, walk, len(group))
        scanned, first = scanned + count, first + len(group)
        for position in group:
            lists.lower_bounds[position] = max(lists.lower_bounds[position], least)
            close_list(lists, position, caps, tag_of(tree, position))
    return scanned * tree.leaf_size


@helper
def squares_from_many(
    queries: Pointer, stride: int, active: Pointer, count: int, d: int, y: Pointer, out: Pointer
) -> None:
    """Measure queries in fours against one vector of points, into every second vector of `out`."""
    width = lane_count(y)
    for i in range(0, count, 4):
        x0, x1 = at(queries, active[i] * stride), at(queries, active[i + 1] * stride)
        x2 = at(queries, active[i + 2] * stride)
        x3 = at(queries, active[min(i + 3, count - 1)] * stride)
        g0 = g1 = g2 = g3 = splat(y, 0.0)
        for j in range(d):
            keep_rolled()
            cells = load(y, j * width)
            g0, g1 = add_square(g0, x0[j], cells), add_square(g1, x1[j], cells)
            g2, g3 = add_square(g2, x2[j], cells), add_square(g3, x3[j], cells)
        for k, squares in enumerate((g0, g1, g2, g3)):
            store(out, 2 * (i + k) * width, squares)


@inlined
def measure_squares(walk: Walk, d: int, y0: Pointer, y1: Pointer, squares: HostArray) -> None:
    """Find the squared distances from each active query to two vectors of points."""
    width, stride = lane_count(y0), walk.queries.shape[1]
    count, active = walk.n_active[0], at(walk.active, 0)
    grouped = count if count % 4 == 3 else count - count % 4
    if grouped:
        queries = at(walk.queries, 0), stride, active, grouped, d
        squares_from_many(*queries, y0, at(squares, 0))
        squares_from_many(*queries, y1, at(squares, width))
    for i in range(grouped, count):
        x, g0, g1 = at(walk.queries, active[i] * stride), splat(y0, 0.0), splat(y1, 0.0)
        for j in range(d):
            g0, g1 = (
                add_square(g0, x[j], load(y0, j * width)),
                add_square(g1, x[j], load(y1, j * width)),
            )
        store(squares, 2 * i * width, g0)
        store(squares, (2 * i + 1) * width, g1)


@visit_leaf.register(LeafScan)
@inlined
def scan_leaf(scan: LeafScan, tree: KDTree, walk: Walk) -> None:
    end, width = tree.points.shape[1], lane_count(tree.points)
    first, active = walk.nodes[0] * tree.leaf_size, at(walk.active, 0)
    for slot in range(first, first + tree.leaf_size, 2 * width):
        y0, y1 = at(tree.points, slot * end), at(tree.points, (slot + width) * end)
        measure_squares(walk, end - N_TRAITS, y0, y1, scan.squares)
        for i in range(walk.n_active[0]):
            x = at(walk.queries, active[i] * walk.queries.shape[1])
            slack, limit = x[end + SLACK], x[end + LIMIT]
            b0 = bounds_from(load(scan.squares, 2 * i * width), slack, tree, x, y0, y0)
            b1 = bounds_from(load(scan.squares, (2 * i + 1) * width), slack, tree, x, y1, y1)
            if not at_most(lesser(b0, b1), limit):
                continue
            if is_sharp(tree):
                entry = tree.level_starts[-1] * width + slot
                b0 = bounds_to_boxes(tree, x, y0, y0, entry)
                b1 = bounds_to_boxes(tree, x, y1, y1, entry + width)
            measure_survivors(scan, tree, walk, active[i], slot, b0, b1)


@inlined
def measure_survivors(
    scan: LeafScan, tree: KDTree, walk: Walk, q: int, slot: int, b0: Any, b1: Any
) -> None:
    """Measure the points that passed the screen, nearest first so that the limit falls fast."""
    width, limit = lane_count(tree.points), at(walk.queries[q], tree.points.shape[1] + LIMIT)
    least, query = lane_min(lesser(b0, b1)), scan.group[q]
    while least <= limit[0]:
        nearest = at_most(b0, least) | at_most(b1, least) << width
        b0, b1 = beyond(b0, least), beyond(b1, least)
        least = lane_min(lesser(b0, b1))
        while nearest:
            consider(scan.centroids, scan.lists, query, tree.positions[slot + lowest_bit(nearest)])
            nearest &= nearest - 1
            scan.n_measured[0] += 1
        set_limit(tree, walk, q, scan.lists.lower_bounds[query])
    if is_sharp(tree) and scan.lists.values[query, -1] < np.inf:
        set_last(tree, walk, q, *last_on_list(scan.lists, query))
