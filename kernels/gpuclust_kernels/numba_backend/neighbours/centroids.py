"""Clusters as centroids, and the exact distances between them."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.formulas.linkages import CentroidForm
from gpuclust_kernels.numba_backend.compiling import by_class, helper, inlined
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    at,
    inline_formula,
    lane_count,
    lane_sum,
    load,
    load_doubles,
    prefetch,
    splat,
)
from gpuclust_kernels.numba_backend.tiles import read_only
from gpuclust_kernels.runtime import HostArray, Namespace, Value, taken

difference = inline_formula(linkages.centroid_difference)
mobility = inline_formula(linkages.mobility, n_flags=1)
merged_share = inline_formula(linkages.merged_share, n_flags=1)
merged_spread = inline_formula(linkages.merged_spread, n_flags=1)
add_square = inline_formula(lambda xp, total, weight, x: total + weight * x * x)

NARROW_BYTES = 256
"""Rows up to this long are copied into spatial order; longer ones fill cache lines anyway."""


def mutual_reachability(
    xp: Namespace, square: Value, mobility_a: Value, mobility_b: Value, core_a: Value, core_b: Value
) -> Value:
    """Campello, Moulavi and Sander's (2013), to stand in for `centroid_distance`."""
    return xp.maximum(xp.maximum(core_a, core_b), square)


def by_cores(plain: Any, cored: Any) -> Any:
    """Make `choose(cores, arguments)`, which picks one of two formulas as it is compiled."""

    @inlined
    def choose(cores: HostArray | None, arguments: tuple[Any, ...]) -> Any:
        return plain(arguments) if cores is None else cored(arguments)

    return choose


value_of = by_cores(inline_formula(linkages.centroid_distance), inline_formula(mutual_reachability))


class Centroids(NamedTuple):
    """The centroid at a position is `rows[anchors[position]] + offsets[offset_rows[position]]`.

    Single rows share the first offset, which is 0. The last of `offset_rows` counts the others.
    Rows that have `cores` never merge. These are also their spreads, and values are mutual
    reachabilities. None is a type of its own, so loops without cores hold no trace of them.
    """

    rows: HostArray
    anchors: HostArray
    offsets: HostArray
    offset_rows: HostArray
    column_weights: HostArray
    ids: HostArray
    sizes: HostArray
    mobilities: HostArray
    spreads: HostArray
    form: CentroidForm
    squared: bool
    cores: HostArray | None = None


def as_centroids(points: HostArray, column_weights: HostArray) -> Centroids:
    """Points that stand for one row each."""
    rows, ids = read_only(points), np.arange(len(points))
    numbers = np.ones(len(rows)), np.full(len(rows), 0.5), np.zeros(len(rows))
    offsets = np.zeros((len(rows) // 2 + 1, rows.shape[1]), rows.dtype)
    offset_rows, form = np.zeros(len(rows) + 1, np.int64), CentroidForm(by_size=False)
    return Centroids(rows, ids, offsets, offset_rows, column_weights, ids, *numbers, form, False)


def reordered(c: Centroids, order: HostArray, sizes: HostArray) -> Centroids:
    """Move points to new positions, so that neighbours share cache lines, and give them sizes."""
    sizes = taken(sizes, order)
    c = c._replace(ids=order, sizes=sizes, mobilities=linkages.mobility(np, c.form.inertial, sizes))
    if c.rows[0].nbytes > NARROW_BYTES:
        return c._replace(anchors=order)
    return c._replace(rows=read_only(taken(c.rows, order)))


@inlined
def offset_of(c: Centroids, position: int) -> Pointer:
    return at(c.offsets, at(c.offset_rows, position)[0] * c.rows.shape[1])


@inlined
def parts_of(c: Centroids, position: int) -> tuple[Pointer, Pointer]:
    """A centroid's row and its offset."""
    return at(c.rows, at(c.anchors, position)[0] * c.rows.shape[1]), offset_of(c, position)


@inlined
def prefetch_centroid(c: Centroids, position: int) -> None:
    row, offset = parts_of(c, position)
    for j in range(0, c.rows.shape[1], lane_count(row)):
        prefetch(row, j)
        prefetch(offset, j)


@inlined
def squared_distance(c: Centroids, a: int, b: int) -> float:
    """The squared distance between two centroids, the same from either side."""
    d, width = c.rows.shape[1], lane_count(c.column_weights)
    (row_a, offset_a), (row_b, offset_b) = parts_of(c, a), parts_of(c, b)
    total, whole = 0.0, d - d % width
    if whole:
        totals = splat(c.column_weights, 0.0)
        for j in range(0, whole, width):
            from_a = load_doubles(row_a, j), load_doubles(offset_a, j)
            from_b = load_doubles(row_b, j), load_doubles(offset_b, j)
            totals = add_square(totals, load(c.column_weights, j), difference(from_a, from_b))
        total = lane_sum(totals)
    for j in range(whole, d):
        apart = difference(row_a[j], offset_a[j], row_b[j], offset_b[j])
        total = add_square(total, c.column_weights[j], apart)
    return total


@inlined
def value_between(c: Centroids, a: int, b: int) -> float:
    """The linkage's distance, still squared if the linkage is."""
    traits = c.mobilities[a], c.mobilities[b], c.spreads[a], c.spreads[b]
    return value_of(c.cores, (squared_distance(c, a, b), traits))


@helper
def absorb(c: Centroids, a: int, b: int) -> None:
    """Merge a into b."""
    by_size, inertial, spreads = c.form
    share = merged_share(by_size, c.sizes[a], c.sizes[b])
    c.spreads[b] = merged_spread(
        spreads, share, squared_distance(c, a, b), c.spreads[a], c.spreads[b]
    )
    c.sizes[b] += c.sizes[a]
    c.mobilities[b] = mobility(inertial, c.sizes[b])
    (row_a, offset_a), (row_b, offset_b), places = parts_of(c, a), parts_of(c, b), c.offset_rows
    if not places[b]:
        places[-1] += not places[a]
        places[b] = places[a] or places[-1]
    merged = offset_of(c, b)
    for j in range(c.rows.shape[1]):
        merged[j] = offset_b[j] + share * difference(row_a[j], offset_a[j], row_b[j], offset_b[j])


@inlined
def coordinate(parts: tuple[Pointer, ...], origin: HostArray, scales: HostArray, j: int) -> float:
    return ((parts[0][j] - origin[j]) + parts[1][j]) * scales[j]


@by_class
def record_merge(index: Any, c: Centroids, a: int, b: int, tag: int) -> None:
    """Tell an index that b has absorbed a."""


@by_class
def narrow_after(index: Any, a: int, b: int) -> None:
    """Let an index forget what a and b were like. Rounds rebuild it often enough to do without."""
