"""Measure listed pairs of rows on the host, so that every backend gets the same bits."""

from typing import Any

import numpy as np

from gpuclust_kernels import Matrix, Rows, Source
from gpuclust_kernels.array_backend.sparse import SparsePairs
from gpuclust_kernels.array_backend.tiles import PAIRS_PER_TILE, Tiler
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, run_tasks, spans

CELLS_PER_TASK = 1 << 20


def edge_lengths(source: Source, lower: HostArray, higher: HostArray) -> HostArray:
    """The float64 distance between each `lower` row and its `higher` one."""
    if isinstance(source, Matrix):
        return source.values[source.starts[lower] + higher].astype(np.float64)
    lengths = np.empty(len(lower))

    def measure(span: slice) -> None:
        lengths[span] = paired_distances(source.take(lower[span]), source.take(higher[span]))

    per_task = min(1 + CELLS_PER_TASK // max(source.cells_per_row, 1), PAIRS_PER_TILE)
    run_tasks(measure, spans(len(lower), per_task))
    if not (is_finite := np.isfinite(lengths)).all():
        metric, edge = source.measure.metric, is_finite.argmin()
        cause = ", as they have too few features in common," * metric.allows_gaps
        raise NonFiniteDistanceError(
            f"The {metric.name} distance between rows {lower[edge]} and {higher[edge]} is "
            f"undefined{cause} or overflows {source.dtype}. Drop that edge, or rescale the data."
        )
    return lengths


def paired_distances(a: Rows, b: Rows) -> HostArray:
    # A tile sets a column of queries against a row of targets. Here both are columns.
    column: Any = np.arange(len(b))[:, None]
    with np.errstate(all="ignore"):  # xp.where evaluates both of its sides.
        if a.is_sparse:
            return SparsePairs(a, b).listed_distances(column[:, 0], column[:, 0])
        return np.ravel(Tiler(b).tile(a, slice(None), column))
