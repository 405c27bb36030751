"""Rule pairs out by float32 matrix products, under a bound on their error, with nothing compiled.

A band of queries keeps the targets that any of them could need. Those are measured exactly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust_kernels.array_backend.searches import closest, gathered
from gpuclust_kernels.hierarchy.merges import GONE, Eligible, Neighbours
from gpuclust_kernels.runtime import HostArray, spans

QUERIES_PER_BAND = 32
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

    def contenders(self, k: int = 1) -> HostArray:
        """The columns that may be among some row's k least."""
        lower = self.lower
        kth = lower.min(axis=1) if k == 1 else np.partition(lower, k - 1, axis=1)[:, k - 1]
        reach = ((kth + self.slack) * self.margin).astype(np.float32)
        return np.flatnonzero((lower <= reach[:, None]).any(axis=0))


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

    def bounds(self, queries: HostArray) -> ProductBounds:
        points, norms = self.centred(queries)
        sides = np.column_stack([-2 * points, np.ones(len(norms)), norms - UNDERFLOW])
        # A bound is short by at most 2 error (|q|² + |t|²), and |t|² <= 2 |q|² + 2 |q - t|².
        slack = 8 * self.error * norms + 2 * UNDERFLOW
        lower = sides.astype(np.float32) @ self.targets
        return ProductBounds(lower, slack, MARGIN / (1 - 4 * self.error))


def is_in_range(points: HostArray) -> bool:
    """It is not where a cell is NaN."""
    is_narrow = points.shape[1] <= MOST_COLUMNS
    return is_narrow and bool(points.min() > -LARGEST_CELL and points.max() < LARGEST_CELL)


def search(
    bounds_from: Callable[[HostArray], ProductBounds],
    heights_between: Callable[[HostArray, HostArray], HostArray],
    queries: HostArray,
    eligible: Eligible,
) -> Neighbours:
    """As `searches.search`. The bounds have a column for each position that is not GONE."""
    present = np.flatnonzero(eligible.tags != GONE)
    tags = eligible.tags[present].astype(np.int32)

    def search_band(which: HostArray) -> Neighbours:
        own, bounds = eligible.tags[which, None].astype(np.int32), bounds_from(which)
        barred = tags >= own if eligible.lower_only else tags == own
        np.copyto(bounds.lower, np.inf, where=barred)
        columns = bounds.contenders()
        targets = present[columns]
        found = closest(np.where(barred[:, columns], np.inf, heights_between(which, targets)))
        return Neighbours(found[0], np.where(found[1] == GONE, GONE, targets[found[1]]))

    return gathered(search_band(queries[band]) for band in spans(len(queries), QUERIES_PER_BAND))
