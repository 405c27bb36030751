"""Narrow a search among points of few columns to a ball around each patch of queries.

The patches are the leaves of a k-d tree. By the triangle inequality, a target that is within some
reach of a query is within that reach, plus the query's offset, of the patch's centre.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpuclust_kernels.runtime import HostArray

MOST_COLUMNS = 4
"""With more, a ball holds most of a table that has no groups."""

FEWEST_TARGETS, FEWEST_PER_PATCH = 2000, 128
"""Below these, the calls for a patch cost more than the pairs that it spares."""

MARGIN, UNDERFLOW = 1 + 1e-4, 1e-15
"""They cover ties, and float32's rounding and underflow in what is then measured."""


def pays(n_queries: int, n_targets: int, n_columns: int) -> bool:
    is_large = n_queries >= FEWEST_PER_PATCH and n_targets >= FEWEST_TARGETS
    return is_large and n_columns <= MOST_COLUMNS


class Ball:
    """The targets by their distance from the centre of the queries numbered `patch`."""

    def __init__(self, patch: HostArray, queries: HostArray, targets: HostArray) -> None:
        from scipy.spatial.distance import cdist

        points = queries[patch]
        centre = points.mean(axis=0, keepdims=True)
        self.patch = patch
        (self.offsets,), (self.radii,) = cdist(centre, points), cdist(centre, targets)

    def innermost(self, k: int) -> HostArray:
        """A few targets, whose k nearest to each query bound how far it has to reach."""
        count = min(k + 2 * len(self.patch), len(self.radii))
        return np.argpartition(self.radii, count - 1)[:count]

    def within(self, reach: HostArray | float) -> HostArray:
        """In order, all targets that may be within the reach of a query."""
        return np.flatnonzero(self.radii <= (self.offsets + reach).max() * MARGIN + UNDERFLOW)


def around(queries: HostArray, targets: HostArray) -> Iterator[Ball]:
    queries, targets = (np.ascontiguousarray(each, np.float64) for each in (queries, targets))
    # A patch costs a pass over all targets, and about the square of its size in pairs.
    size, pending = max(FEWEST_PER_PATCH, math.isqrt(len(targets))), [np.arange(len(queries))]
    while pending:
        if len(patch := pending.pop()) <= size:
            yield Ball(patch, queries, targets)
        else:
            points, half = queries[patch], len(patch) // 2
            order = np.argpartition(points[:, np.ptp(points, axis=0).argmax()], half)
            pending += patch[order[half:]], patch[order[:half]]
