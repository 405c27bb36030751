"""The cophenetic correlation (Sokal and Rohlf 1962), a tile of pairs at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressBar, ProgressChoice, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._measuring import MetricChoice, backend_for, naming_bad_pairs, read_source
from gpuclust._measuring.tiles import TILE_SIDE, LeafDistances
from gpuclust.hierarchy.tree import Tree, as_linkage_matrix
from gpuclust_kernels import BackendChoice, count_pairs
from gpuclust_kernels.runtime import HostArray, Progress


@on_callers_device
def cophenetic_correlation(
    Z: ArrayLike,
    y: MatrixLike,
    metric: MetricChoice | None = None,
    *,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> float:
    """Compute the cophenetic correlation: how faithfully a tree keeps the rows' distances.

    It correlates the distance between two rows with the height at which they first share a cluster.
    Every pair counts, so time is quadratic in the number of rows. No matrix is built.

    Parameters
    ----------
    Z : array_like of shape (n_rows - 1, 4)
        A linkage matrix.
    y : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Euclidean if none is named.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    float
        Pearson's correlation, or NaN if all distances or all heights are equal.

    References
    ----------
    Sokal and Rohlf (1962), The comparison of dendrograms by objective methods, Taxon 11.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> X = [[0], [1], [10], [12]]
    >>> round(hierarchy.cophenetic_correlation(hierarchy.linkage(X, "average"), X), 3)
    0.978
    """
    tree, source = Tree.of(as_linkage_matrix(Z)), read_source(y, metric, params)
    distances = LeafDistances(backend_for(backend, source), source, tree.order)
    if len(source) < 3 or np.ptp(tree.heights) == 0:
        return math.nan
    bar = ProgressBar(progress, "cophenetic correlation", "Judge the tree of a sample instead.")
    with naming_bad_pairs(source), bar as report:
        return correlate(tree, distances, report)


def correlate(tree: Tree, distances: LeafDistances, progress: Progress) -> float:
    n, n_pairs = len(tree.order), count_pairs(len(tree.order))
    scores, joining = standardised_heights(tree), JoiningMerges(tree)
    # Squares are summed about a typical distance, so that their sum cannot cancel.
    first_row = distances.tile(slice(0, 1), slice(1, n))
    typical, scale = np.median(first_row), 1 / max(first_row.max() or 1, 1e-300)

    def sums(rows: slice, columns: slice) -> HostArray:
        tile = distances.tile(rows, columns)
        tile -= typical
        tile *= scale  # Keeps the squares in range.
        if rows == columns:
            tile = np.triu(tile, 1)
        heights, by_column = scores[joining.between(rows, columns)], np.einsum("ij->j", tile)
        with np.errstate(over="ignore", invalid="ignore"):
            products = np.vecdot(by_column if heights.ndim == 1 else tile, heights)
            return np.array([by_column.sum(), np.vecdot(tile, tile).sum(), products.sum()])

    total, squares, products = sum(distances.map_tiles(sums, progress), np.zeros(3)).tolist()
    if not math.isfinite(squares):
        raise ValueError("The squares of these distances overflow. Rescale the data.")
    spread = squares - total / n_pairs * total
    return min(max(products / math.sqrt(spread), -1.0), 1.0) if spread > 0 else math.nan


def standardised_heights(tree: Tree) -> HostArray:
    """Shift and scale the heights so that, over all pairs, they sum to 0 and their squares to 1."""
    pairs = (tree.middles - tree.starts) * (tree.stops - tree.middles)
    heights = (tree.heights - tree.heights[np.argmax(pairs)]) / np.ptp(tree.heights)
    heights -= np.average(heights, weights=pairs)
    return heights / math.sqrt(np.sum(pairs * heights**2))


class JoiningMerges:
    """The merge that joins two leaves is the latest among those of the seams between them."""

    def __init__(self, tree: Tree) -> None:
        self.before = np.zeros(len(tree.order), np.intp)
        self.before[tree.middles] = np.arange(len(tree.middles))
        self.by_side = np.maximum.reduceat(self.before, np.arange(0, len(tree.order), TILE_SIDE))

    def between(self, rows: slice, columns: slice) -> HostArray:
        """The merges of a tile's pairs, or just one row of them if all its rows agree."""
        if rows == columns:
            merges = self.before[columns]
            return np.maximum.accumulate(np.triu(np.tile(merges, (len(merges), 1)), 1), axis=1)
        skipped = self.by_side[rows.stop // TILE_SIDE : columns.start // TILE_SIDE].max(initial=0)
        to_columns = np.maximum(np.maximum.accumulate(self.before[columns]), skipped)
        backwards = np.append(0, self.before[rows][:0:-1])
        from_rows = np.maximum.accumulate(backwards)[::-1]
        if from_rows[0] <= to_columns[0]:
            return to_columns
        return np.maximum(from_rows[:, None], to_columns)
