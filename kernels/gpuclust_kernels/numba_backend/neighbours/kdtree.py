"""A k-d tree (Bentley 1975) of bounding boxes over rounded coordinates.

Unlike the binary original, a node has as many children as a vector has lanes, so one pass over
the features bounds them all. Merges widen the boxes in place.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas.frames import Frame
from gpuclust_kernels.hierarchy.merges import GONE
from gpuclust_kernels.numba_backend.compiling import helper, inlined, kernel
from gpuclust_kernels.numba_backend.lanes import (
    aligned_empty,
    at,
    inline_formula,
    lane_count,
    lane_min,
    lanes_in,
    lesser,
    load,
    splat,
)
from gpuclust_kernels.numba_backend.neighbours.centroids import (
    Centroids,
    coordinate,
    narrow_after,
    parts_of,
    record_merge,
)
from gpuclust_kernels.runtime import HostArray, run_tasks, spans

CELLS_PER_TASK = 1 << 16

# The features that follow a point's or a node's coordinates.
MOBILITY, SPREAD, TAG = -3, -2, -1
N_TRAITS = 3

lesser_of_negated = inline_formula(lambda xp, least, x: xp.minimum(least, -x))


class KDTree(NamedTuple):
    """Points in slots, and levels of nodes above them, each with its bounding box.

    The children of entry e of a level are entries `e * width` and on of the level below; those
    of level 0 are leaves of `leaf_size` slots. Arrays have shape (vector, feature, lane).
    An empty slot or node has no mobility, and an infinite spread and lowest tag. Only a tree in
    float64 has `least_ids`: those of the levels' entries, and then of the slots.
    """

    frame: Frame
    leaf_size: int
    points: HostArray
    lows: HostArray
    highs: HostArray
    level_starts: HostArray
    positions: HostArray
    slots: HostArray
    least_ids: HostArray
    cores: HostArray | None


def leaf_size_for(n_features: int) -> int:
    """Nodes cost more and rule out less as features are added."""
    return 32 if n_features <= 8 else 64 if n_features <= 64 else 128


def build_tree(c: Centroids, order: HostArray, tags: HostArray, frame: Frame, dtype: Any) -> KDTree:
    """Index the clusters at the given positions, which are in spatial order."""
    width, d = lanes_in(dtype), c.rows.shape[1]
    leaf_size = leaf_size_for(d)
    n_leaves = -(-len(order) // leaf_size)
    level_starts, entries = [0], n_leaves
    while len(level_starts) == 1 or entries > 1:
        entries = -(-entries // width)
        level_starts.append(level_starts[-1] + entries)
    points = aligned_empty((n_leaves * leaf_size // width, d + N_TRAITS, width), dtype)
    lows, highs = aligned_empty((2, level_starts[-1], d + N_TRAITS, width), dtype)
    lows[:], highs[:] = np.inf, -np.inf
    highs[:, MOBILITY] = 0
    positions = np.full(n_leaves * leaf_size, GONE)
    positions[: len(order)] = order
    slots = np.empty(len(c.ids), np.int64)
    starts = np.array(level_starts)
    ids = (
        least_ids_of(c.ids[positions], leaf_size, starts)
        if dtype is np.float64
        else np.empty(0, dtype)
    )
    tree = KDTree(frame, leaf_size, points, lows, highs, starts, positions, slots, ids, c.cores)
    tasks = spans(n_leaves, CELLS_PER_TASK // (leaf_size * (d + N_TRAITS)))
    run_tasks(lambda part: fill_leaves(c, tree, tags, part.start, part.stop), tasks)
    fit_levels(tree, 0)
    return tree


def least_ids_of(slot_ids: HostArray, leaf_size: int, level_starts: HostArray) -> HostArray:
    width, entries = lanes_in(np.float64), slot_ids.reshape(-1, leaf_size).min(axis=1)
    least_ids = np.concatenate([np.full(level_starts[-1] * width, np.inf), slot_ids])
    for start, stop in pairwise(level_starts * width):
        least_ids[start : start + len(entries)] = entries
        entries = least_ids[start:stop].reshape(-1, width).min(axis=1)
    return least_ids


@inlined
def write_point(c: Centroids, tree: KDTree, slot: int, position: int, tag: int) -> None:
    width, parts = lane_count(tree.points), parts_of(c, position)
    point = tree.points[slot // width, :, slot % width]
    for j in range(c.rows.shape[1]):
        point[j] = coordinate(parts, tree.frame.origin, tree.frame.scales, j)
    point[MOBILITY], point[TAG] = c.mobilities[position], tag
    point[SPREAD] = c.spreads[position] * tree.frame.unit


@inlined
def tag_of(tree: KDTree, position: int) -> int:
    slot, width = tree.slots[position], lane_count(tree.points)
    return int(tree.points[slot // width, TAG, slot % width])


@inlined
def clear_slot(tree: KDTree, slot: int) -> None:
    width = lane_count(tree.points)
    point = tree.points[slot // width, :, slot % width]
    point[MOBILITY], point[SPREAD], point[TAG] = 0, np.inf, np.inf


@kernel
def fill_leaves(c: Centroids, tree: KDTree, tags: HostArray, first: int, last: int) -> None:
    position = GONE
    for slot in range(first * tree.leaf_size, last * tree.leaf_size):
        is_empty = tree.positions[slot] == GONE
        if not is_empty:  # An empty slot repeats the point before it, which keeps the box tight.
            position = tree.positions[slot]
            tree.slots[position] = slot
        write_point(c, tree, slot, position, tags[position])
        if is_empty:
            clear_slot(tree, slot)
    for leaf in range(first, last):
        fit_leaf(tree, leaf, 0)


@inlined
def fit_leaf(tree: KDTree, leaf: int, first_feature: int) -> None:
    n_vectors = tree.leaf_size // lane_count(tree.points)
    fit(tree, leaf, tree.points, tree.points, leaf * n_vectors, n_vectors, first_feature)


@helper
def fit(
    tree: KDTree,
    entry: int,
    lows: HostArray,
    highs: HostArray,
    first: int,
    count: int,
    first_feature: int,
) -> None:
    """Shrink an entry, counted through all levels, around `count` vectors of points or nodes."""
    n_features, width = lows.shape[1], lane_count(lows)
    for j in range(first_feature, n_features):
        low = negated_high = splat(lows, np.inf)
        for vector in range(first, first + count):
            low = lesser(low, load(lows, (vector * n_features + j) * width))
            negated_high = lesser_of_negated(
                negated_high, load(highs, (vector * n_features + j) * width)
            )
        tree.lows[entry // width, j, entry % width] = lane_min(low)
        tree.highs[entry // width, j, entry % width] = -lane_min(negated_high)


@kernel
def fit_levels(tree: KDTree, first_feature: int) -> None:
    starts, width = tree.level_starts, lane_count(tree.lows)
    for level in range(1, len(starts) - 1):
        for node in range(starts[level - 1], starts[level]):
            entry = starts[level] * width + node - starts[level - 1]
            fit(tree, entry, tree.lows, tree.highs, node, 1, first_feature)


def retag(tree: KDTree, tags: HostArray) -> None:
    tasks = spans(len(tree.positions) // tree.leaf_size, CELLS_PER_TASK // tree.leaf_size)
    run_tasks(lambda part: retag_leaves(tree, tags, part.start, part.stop), tasks)
    fit_levels(tree, tree.points.shape[1] + TAG)


@kernel
def retag_leaves(tree: KDTree, tags: HostArray, first: int, last: int) -> None:
    n_features, width = tree.points.shape[1], lane_count(tree.points)
    n_vectors, tag = tree.leaf_size // width, GONE
    for leaf in range(first, last):
        for vector in range(leaf * n_vectors, (leaf + 1) * n_vectors):
            positions = at(tree.positions, vector * width)
            to = at(tree.points, ((vector + 1) * n_features + TAG) * width)
            for lane in range(width):
                tag = tag if positions[lane] == GONE else at(tags, 0)[positions[lane]]
                to[lane] = tag
    for leaf in range(first, last):
        fit_leaf(tree, leaf, n_features + TAG)


@record_merge.register(KDTree)
@inlined
def move_point(tree: KDTree, c: Centroids, a: int, b: int, tag: int) -> None:
    """Drop a, move b, and widen the bounding boxes above it."""
    width, slot = lane_count(tree.points), tree.slots[b]
    clear_slot(tree, tree.slots[a])
    write_point(c, tree, slot, b, tag)
    point, entry = tree.points[slot // width, :, slot % width], slot // tree.leaf_size
    for start in tree.level_starts[:-1]:
        low = tree.lows[start + entry // width, :, entry % width]
        high = tree.highs[start + entry // width, :, entry % width]
        for j in range(len(point)):
            low[j], high[j] = min(low[j], point[j]), max(high[j], point[j])
        entry //= width


@narrow_after.register(KDTree)
@inlined
def narrow_leaves(tree: KDTree, a: int, b: int) -> None:
    leaf, other_leaf = tree.slots[b] // tree.leaf_size, tree.slots[a] // tree.leaf_size
    for each in (leaf, other_leaf):
        narrow_traits(tree, each)
        if leaf == other_leaf:
            break


@inlined
def narrow_traits(tree: KDTree, entry: int) -> None:
    """Forget the light and the old clusters that have left a leaf. They draw searches from afar."""
    n_features, width = tree.points.shape[1], lane_count(tree.points)
    size, count = n_features * width, tree.leaf_size // width
    end = (entry * count + 1) * size  # Of the first vector's traits.
    lows = highs = at(tree.points, end)
    for start in tree.level_starts[:-1]:
        immobility = spreads = tags = splat(lows, np.inf)
        for first in range(0, count * size, size):
            immobility = lesser_of_negated(immobility, load(highs, first + MOBILITY * width))
            spreads = lesser(spreads, load(lows, first + SPREAD * width))
            tags = lesser(tags, load(lows, first + TAG * width))
        end, lane = (start + entry // width + 1) * size, entry % width
        lows, highs = at(tree.lows, end), at(tree.highs, end)
        places = lane + MOBILITY * width, lane + SPREAD * width, lane + TAG * width
        traits = -lane_min(immobility), lane_min(spreads), lane_min(tags)
        if traits == (highs[places[0]], lows[places[1]], lows[places[2]]):
            return
        highs[places[0]], lows[places[1]], lows[places[2]] = traits
        entry, count = entry // width, 1
