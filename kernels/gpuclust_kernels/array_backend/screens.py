"""Rule pairs out by float32 matrix products, under a bound on their error, with nothing compiled.

A band of queries keeps the targets that any of them could need. Those are measured exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuclust_kernels.array_backend import balls
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.hierarchy.merges import GONE, Eligible, Neighbours
from gpuclust_kernels.runtime import HostArray, spans

QUERIES_PER_BAND, CELLS_PER_BAND = 32, 1 << 15
EPSILON = float(np.finfo(np.float32).eps)

UNDERFLOW = 1e-30
"""More than a sum of float32 products can lose to underflow."""

LARGEST_CELL, MOST_COLUMNS = 1e9, 100_000
"""Within these, no bound overflows, and its error stays a small share."""

MARGIN = 1 + 1e-4
"""Covers ties, and the rounding of what is measured exactly in float32."""


class ProductBounds(NamedTuple):
    """No value is below its `lower`, or above `margin` times that plus its query's `slack`."""

    lower: HostArray
    slack: HostArray
    margin: float

    def ceilings(self, k: int = 1) -> HostArray:
        """No row's k-th least value is above these."""
        lower = self.lower
        kth = lower.min(axis=1) if k == 1 else np.partition(lower, k - 1, axis=1)[:, k - 1]
        return ((kth + self.slack) * self.margin).astype(np.float32)

    def contenders(self, k: int = 1) -> HostArray:
        """The columns that may be among some row's k least."""
        return np.flatnonzero((self.lower <= self.ceilings(k)[:, None]).any(axis=0))


Columns = HostArray | slice
ALL = slice(None)


class ProductScreen:
    """Bounds squared distances to fixed points, as |q|² + |t|² - 2 q·t less its greatest error."""

    def __init__(self, targets: HostArray) -> None:
        self.origin = targets.mean(axis=0, dtype=np.float64)
        self.error = 2 * (targets.shape[1] + 8) * EPSILON
        points, norms = self.centred(targets)
        self.targets = np.vstack([points.T, norms, np.ones(len(norms))], dtype=np.float32)

    def centred(self, points: HostArray) -> tuple[HostArray, HostArray]:
        points = points - self.origin
        return points, (1 - self.error) * np.einsum("ij,ij->i", points, points)

    def bounds(self, queries: HostArray, columns: Columns = ALL) -> ProductBounds:
        points, norms = self.centred(queries)
        sides = np.column_stack([-2 * points, np.ones(len(norms)), norms - UNDERFLOW])
        # A bound is short by at most 2 error (|q|² + |t|²), and |t|² <= 2 |q|² + 2 |q - t|².
        slack = 8 * self.error * norms + 2 * UNDERFLOW
        lower = sides.astype(np.float32) @ self.targets[:, columns]
        return ProductBounds(lower, slack, MARGIN / (1 - 4 * self.error))


def is_in_range(points: HostArray) -> bool:
    """It is not where a cell is NaN."""
    is_narrow = points.shape[1] <= MOST_COLUMNS
    return is_narrow and bool(points.min() > -LARGEST_CELL and points.max() < LARGEST_CELL)


def bands(
    queries: HostArray,
    targets: HostArray,
    reach_of: Callable[[balls.Ball], HostArray],
) -> Iterator[tuple[HostArray, Columns]]:
    """The numbers of a few queries at a time, and of the targets that they may need."""
    if not balls.pays(len(queries), *targets.shape):
        for band in spans(len(queries), QUERIES_PER_BAND):
            yield np.arange(band.start, band.stop), ALL
        return
    for ball in balls.around(queries, targets):
        columns = ball.within(reach_of(ball))
        for band in spans(len(ball.patch), max(QUERIES_PER_BAND, CELLS_PER_BAND // len(columns))):
            yield ball.patch[band], columns


def search(
    points: HostArray,
    bounds_from: Callable[[HostArray, Columns], ProductBounds],
    heights_between: Callable[[HostArray, HostArray], HostArray],
    queries: HostArray,
    eligible: Eligible,
    stretch: float = 1.0,
) -> Neighbours:
    """As `searches.search`. There is a point and a column for each position that is not GONE.

    No squared distance between points is over `stretch` times the value that is bounded.
    """
    present = np.flatnonzero(eligible.tags != GONE)
    tags, own = eligible.tags[present].astype(np.int32), eligible.tags[queries].astype(np.int32)
    is_barred = np.greater_equal if eligible.lower_only else np.equal

    def allowed_bounds(band: HostArray, columns: Columns) -> tuple[ProductBounds, HostArray]:
        bounds = bounds_from(queries[band], columns)
        barred = is_barred(tags[columns], own[band, None])
        np.copyto(bounds.lower, np.inf, where=barred)
        return bounds, barred

    def reach_of(ball: balls.Ball) -> HostArray:
        if np.ptp(own[ball.patch]) == 0:  # Deep inside a group, only outsiders are of use.
            ball.radii[tags == own[ball.patch[0]]] = np.inf
        return np.sqrt(stretch * allowed_bounds(ball.patch, ball.innermost(1))[0].ceilings())

    heights, partners = np.empty(len(queries)), np.empty(len(queries), np.int64)
    for band, columns in bands(points[present.searchsorted(queries)], points, reach_of):
        bounds, barred = allowed_bounds(band, columns)
        kept = bounds.contenders()
        targets = present[columns][kept]
        measured = np.where(barred[:, kept], np.inf, heights_between(queries[band], targets))
        heights[band], found = closest(measured)
        partners[band] = np.where(found == GONE, GONE, targets[found])
    return Neighbours(heights, partners)
