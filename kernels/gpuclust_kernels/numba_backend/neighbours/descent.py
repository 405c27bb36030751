"""Branch-and-bound search of the k-d tree (Friedman, Bentley and Finkel 1977).

Unlike in the paper, several queries descend together so that they share loads, and a point's
bound is on its linkage distance. What happens at a leaf is up to a visitor.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.formulas.frames import ALLOWANCE
from gpuclust_kernels.formulas.ties import TIE_WIDTH
from gpuclust_kernels.formulas.tracing import reals, trace
from gpuclust_kernels.numba_backend.compiling import by_class, inlined
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    aligned_empty,
    at,
    at_most,
    inline_formula,
    inline_program,
    lane_count,
    lane_min,
    lesser,
    load,
    lowest_bit,
    splat,
    store,
)
from gpuclust_kernels.numba_backend.neighbours.centroids import (
    Centroids,
    by_cores,
    coordinate,
    mutual_reachability,
    parts_of,
)
from gpuclust_kernels.numba_backend.neighbours.kdtree import MOBILITY, N_TRAITS, SPREAD, TAG, KDTree
from gpuclust_kernels.runtime import HostArray, Namespace, Value

FAR_ALLOWANCE = 8
"""In units of eps. The frame's own allowance would hide what tells far groups' pairs apart."""

FLOAT64_ROUNDING = 3 * float(np.finfo(np.float64).eps)

# What a query adds to the features of its point.
SLACK, HIGHEST_EXCLUDED, LIMIT, LEAST_TIED, LAST_ID = range(5)


class Walk(NamedTuple):
    """One thread's scratch space. Each level holds the node at hand and its children's bounds."""

    queries: HostArray
    nodes: HostArray
    active: HostArray
    n_active: HostArray
    bounds: HostArray
    least_bounds: HostArray


def new_walk(tree: KDTree, n_queries: int) -> Walk:
    (_, n_features, width), dtype = tree.points.shape, tree.points.dtype
    depth = len(tree.level_starts)
    return Walk(
        np.empty((n_queries, n_features + 5), dtype),
        np.empty(depth, np.int64),
        np.empty((depth, n_queries), np.int64),
        np.empty(depth, np.int64),
        aligned_empty((depth, n_queries, width), dtype),
        aligned_empty((depth, width), dtype),
    )


@inline_formula
def add_square_to_box(xp: Namespace, total: Value, x: Value, low: Value, high: Value) -> Value:
    return total + (x - xp.minimum(xp.maximum(low, x), high)) ** 2


@inline_formula
def add_square_of_gap(xp: Namespace, total: Value, x: Value, low: Value, high: Value) -> Value:
    """Allow for rounding column by column, so that a huge column does not blur the others."""
    apart = xp.abs(x - xp.minimum(xp.maximum(low, x), high))
    return total + xp.maximum(0.0, apart + xp.abs(x) * -FLOAT64_ROUNDING) ** 2


@inline_formula
def unless_outranked(xp: Namespace, bound: Value, id: Value, tied: Value, last_id: Value) -> Value:
    return xp.where((bound >= tied) & (id > last_id), xp.inf, bound)


def lower_bound(
    distance: Any,
    xp: Namespace,
    square: Value,
    shrink: Value,
    far_shrink: Value,
    far_factor: Value,
    mobility: Value,
    spread: Value,
    lowest_tag: Value,
    highest_tag: Value,
    own_mobility: Value,
    own_spread: Value,
    own_tag: Value,
    slack: Value,
    highest_excluded: Value,
) -> Value:
    far = square * far_shrink + slack * -far_factor
    # Where the slack overflows too, these are NaN, which `maximum` drops only in second place.
    least_square = xp.maximum(xp.maximum(0.0, square * shrink + -slack), far)
    value = distance(xp, least_square, own_mobility, mobility, own_spread, spread)
    return xp.where((own_tag <= lowest_tag) & (highest_tag <= highest_excluded), xp.inf, value)


least_value = by_cores(
    inline_program(trace(partial(lower_bound, linkages.centroid_distance), reals(13))),
    inline_program(trace(partial(lower_bound, mutual_reachability), reals(13))),
)


@inlined
def bounds_from(
    squares: Any, slack: float, tree: KDTree, query: Pointer, low: Pointer, high: Pointer
) -> Any:
    """Turn squared distances to a vector of points or nodes into lower bounds on their values."""
    end, width = tree.points.shape[1], lane_count(query)
    mobility, spread = load(high, (end + MOBILITY) * width), load(low, (end + SPREAD) * width)
    tags = load(low, (end + TAG) * width), load(high, (end + TAG) * width)
    allowance, shrink = FAR_ALLOWANCE * np.finfo(tree.points.dtype).eps, tree.frame.shrink
    far = shrink + (ALLOWANCE - allowance), ALLOWANCE / allowance
    own = query[end + MOBILITY], query[end + SPREAD], query[end + TAG]
    others = slack, query[end + HIGHEST_EXCLUDED]
    return least_value(tree.cores, (squares, shrink, far, mobility, spread, tags, own, others))


@inlined
def is_sharp(tree: KDTree) -> bool:
    """A tree is in float64 where groups lie far apart. It then pays for tighter bounds."""
    return np.finfo(tree.points.dtype).bits == 64


@inlined
def bounds_to_boxes(tree: KDTree, query: Pointer, low: Pointer, high: Pointer, entry: int) -> Any:
    """Lower bounds for a vector of boxes, whose least ids are at `entry`.

    Very far groups tie in all their pairs, so a sharp tree also rules out what would lose the tie.
    """
    end, width, squares = tree.points.shape[1], lane_count(query), splat(low, 0.0)
    for j in range(end - N_TRAITS):
        box = squares, query[j], load(low, j * width), load(high, j * width)
        squares = add_square_of_gap(box) if is_sharp(tree) else add_square_to_box(box)
    if not is_sharp(tree):
        return bounds_from(squares, query[end + SLACK], tree, query, low, high)
    bounds, ids = bounds_from(squares, 0.0, tree, query, low, high), load(tree.least_ids, entry)
    return unless_outranked(bounds, ids, at(query, end + LEAST_TIED))


@inlined
def set_query(
    tree: KDTree, walk: Walk, q: int, c: Centroids, position: int, tag: float, lower_only: bool
) -> None:
    """Search from a centroid, for points with other tags or only with lower ones."""
    query, end, norm = walk.queries[q], tree.points.shape[1], 0.0
    parts = parts_of(c, position)
    for j in range(end - N_TRAITS):
        query[j] = coordinate(parts, tree.frame.origin, tree.frame.scales, j)
        norm += np.float64(query[j]) ** 2
    query[end + MOBILITY], query[end + TAG] = c.mobilities[position], tag
    query[end + SPREAD] = c.spreads[position] * tree.frame.unit
    query[end + SLACK] = tree.frame.slack * norm + tree.frame.tiny
    query[end + HIGHEST_EXCLUDED] = np.inf if lower_only else tag
    query[end + LEAST_TIED] = query[end + LAST_ID] = np.inf


@inlined
def rounding_of(tree: KDTree) -> float:
    """Covers the few operations that turn a squared distance into a value."""
    return 1 + 64 * np.float64(np.finfo(tree.points.dtype).eps)


@inlined
def margin_of(tree: KDTree) -> float:
    return TIE_WIDTH**2 * rounding_of(tree)


@inlined
def set_limit(tree: KDTree, walk: Walk, q: int, value: float) -> None:
    """Set the highest value worth following. It stays finite, so that empty slots never pass."""
    limit = value * tree.frame.unit * margin_of(tree) + tree.frame.tiny
    walk.queries[q, tree.points.shape[1] + LIMIT] = min(limit, np.finfo(tree.points.dtype).max)


@inlined
def set_last(tree: KDTree, walk: Walk, q: int, least_tied: float, last_id: int) -> None:
    """Say that values from `least_tied` on are only worth following for lower ids."""
    query, end = walk.queries[q], tree.points.shape[1]
    query[end + LEAST_TIED] = least_tied * tree.frame.unit * rounding_of(tree) + tree.frame.tiny
    query[end + LAST_ID] = last_id


@by_class
def visit_leaf(visitor: Any, tree: KDTree, walk: Walk) -> None:
    """Look at the leaf `walk.nodes[0]` for the queries `walk.active[0]`, and lower their limits."""


@inlined
def descend(visitor: Any, tree: KDTree, walk: Walk, n_queries: int) -> tuple[int, float]:
    """Visit children nearest first, each with the queries whose limit it is within.

    Returns how many pairs of a query and a leaf that made. If a lone query reached no leaf, also
    returns a lower bound on all its values.
    """
    width, limit = lane_count(tree.points), tree.points.shape[1] + LIMIT
    level = top = len(tree.level_starts) - 1  # Level 0 of the walk is for leaves.
    walk.nodes[top], walk.n_active[top] = 0, n_queries
    for q in range(n_queries):
        walk.active[top, q] = q
    measure_children(tree, walk, top)
    scanned, nearest = 0, np.inf
    while level <= top:
        least_bounds = load(walk.least_bounds, level * width)
        least = lane_min(least_bounds)
        child = lowest_bit(at_most(least_bounds, least) | 1 << width - 1)
        walk.least_bounds[level, child] = np.inf
        count, is_hopeless = 0, True
        for q in walk.active[level, : walk.n_active[level]]:
            is_hopeless &= not least <= walk.queries[q, limit]
            walk.active[level - 1, count] = q
            count += walk.bounds[level, q, child] <= walk.queries[q, limit]
        if is_hopeless:
            level, nearest = level + 1, min(nearest, least)
        elif count:
            walk.nodes[level - 1], walk.n_active[level - 1] = (
                walk.nodes[level] * width + child,
                count,
            )
            if level > 1:
                level -= 1
                measure_children(tree, walk, level)
            else:
                visit_leaf(visitor, tree, walk)
                scanned += count
    if scanned or n_queries > 1:
        return scanned, 0.0
    return scanned, (nearest - tree.frame.tiny) / margin_of(tree) / tree.frame.unit


@inlined
def measure_children(tree: KDTree, walk: Walk, level: int) -> None:
    end, width = tree.points.shape[1], lane_count(tree.points)
    entry = (tree.level_starts[level - 1] + walk.nodes[level]) * width
    low, high = at(tree.lows, entry * end), at(tree.highs, entry * end)
    least = splat(low, np.inf)
    for q in walk.active[level, : walk.n_active[level]]:
        bounds = bounds_to_boxes(tree, at(walk.queries[q], 0), low, high, entry)
        store(walk.bounds[level, q], 0, bounds)
        least = lesser(least, bounds)
    store(walk.least_bounds, level * width, least)
