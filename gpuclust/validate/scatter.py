"""Scores from the clusters' means and the scatter about them, in Euclidean distance.

The indices are those of Calinski and Harabasz (1974) and of Davies and Bouldin (1979).
Rows labelled -1 have no cluster, and are left out.
"""

from __future__ import annotations

import math
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import as_observations, off_gpu, order_by_label
from gpuclust._core.sparse import as_sparse_rows
from gpuclust._frames.columns import as_columns
from gpuclust._frames.labels import Grouping, as_grouping, require_several_clusters
from gpuclust.distance import cdist
from gpuclust_kernels.runtime import HostArray, is_sparse, run_tasks, spans, to_host
from gpuclust_kernels.sparse_rows import with_values

CELLS_PER_PART = 1 << 21
FEW_CLUSTERS = 100
"""The distances among so few means are not worth starting numba for."""

CELLS_PER_TILE, ROWS_PER_TILE, SLABS = 1 << 17, 512, 8

SAFE_SQUARES = 1e150
"""Sums of squares up to this, and down to its inverse, have lost nothing that would show."""


def calinski_harabasz(X: ArrayLike, labels: ArrayLike) -> float:
    """The Calinski-Harabasz index: the variance between clusters over that within them.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_rows, n_features)
        Observations, which are compared by Euclidean distance.
    labels : array_like of shape (n_rows,)
        Each row's cluster, as numbers or text. Rows labelled -1 are left out.

    Returns
    -------
    float
        Higher is better. It is infinite if each cluster is one repeated point, and NaN if all rows
        are equal or each has a cluster to itself.

    References
    ----------
    Caliński and Harabasz (1974), A dendrite method for cluster analysis, Communications in
    Statistics 3.

    Examples
    --------
    >>> from gpuclust import validate
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> round(validate.calinski_harabasz(X, labels), 1)
    88.2
    """
    scatter = read_scatter(X, labels)
    require_several_clusters(scatter.grouping, "The Calinski-Harabasz index")
    return scatter.calinski_harabasz()


def davies_bouldin(X: ArrayLike, labels: ArrayLike) -> float:
    """The Davies-Bouldin index: the mean over clusters of the worst ratio of spread to separation.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_rows, n_features)
        Observations, which are compared by Euclidean distance.
    labels : array_like of shape (n_rows,)
        Each row's cluster, as numbers or text. Rows labelled -1 are left out.

    Returns
    -------
    float
        Lower is better. It is infinite if two clusters have the same mean.

    References
    ----------
    Davies and Bouldin (1979), A cluster separation measure, IEEE TPAMI 1.

    Examples
    --------
    >>> from gpuclust import validate
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> round(validate.davies_bouldin(X, labels), 3)
    0.143
    """
    scatter = read_scatter(X, labels)
    require_several_clusters(scatter.grouping, "The Davies-Bouldin index")
    return scatter.davies_bouldin()


def variance_explained(X: ArrayLike, labels: ArrayLike) -> float:
    """The share of the total sum of squares that lies between clusters, or R².

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_rows, n_features)
        Observations, which are compared by Euclidean distance.
    labels : array_like of shape (n_rows,)
        Each row's cluster, as numbers or text. Rows labelled -1 are left out.

    Returns
    -------
    float
        From 0 to 1, or NaN if that total is 0.

    Examples
    --------
    >>> from gpuclust import validate
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> round(validate.variance_explained(X, labels), 3)
    0.978
    """
    return read_scatter(X, labels).variance_explained()


class Scatter:
    """Means and sums of squares, in a shifted and scaled frame that changes no score."""

    def __init__(self, X: HostArray, grouping: Grouping) -> None:
        self.grouping, columns = grouping, as_columns(X)
        self.measure(columns, 1.0)
        if not 1 / SAFE_SQUARES < self.within <= self.within + self.between < SAFE_SQUARES:
            exponent = math.frexp(max(float(X.max()), -float(X.min())))[1]
            self.measure(columns, math.ldexp(1, -max(exponent, -1000)))

    @np.errstate(over="ignore", invalid="ignore")
    def measure(self, columns: HostArray, factor: float) -> None:
        """Work in tiles of whole clusters. If columns are contiguous, those take all rows."""
        sizes, by_column = self.grouping.sizes, columns.flags.c_contiguous
        order, edges = order_by_label(self.grouping.codes, len(sizes))
        height = len(order) if by_column else ROWS_PER_TILE
        cuts = np.flatnonzero(np.diff(edges[:-1] // height)) + 1
        runs = [slice(*ends) for ends in pairwise([0, *cuts, len(sizes)])]
        slabs = spans(len(columns), max(-(-len(columns) // SLABS), CELLS_PER_TILE // len(order)))
        anchors = np.multiply(columns[:, order[edges[:-1]]], factor, dtype=np.float64)
        offsets, squares = np.empty(anchors.shape), np.zeros((len(slabs), len(order)))

        @np.errstate(over="ignore", invalid="ignore")
        def work(task: tuple[slice, int]) -> None:
            run, index = task
            span, slab = slice(edges[run.start], edges[run.stop]), slabs[index]
            rows, starts = order[span], edges[run] - span.start
            for some in spans(slab.stop, CELLS_PER_TILE // len(rows), slab.start):
                part = columns[some].take(rows, axis=1) if by_column else columns.T[rows, some].T
                part = np.multiply(part, factor, dtype=np.float64, order="C")
                # Offsets from a member stay exact far from the origin.
                part -= anchors[some, run].repeat(sizes[run], axis=1)
                offsets[some, run] = np.add.reduceat(part, starts, axis=1) / sizes[run]
                part -= offsets[some, run].repeat(sizes[run], axis=1)
                squares[index, span] += np.einsum("ij,ij->j", part, part)

        run_tasks(work, list(product(runs, range(len(slabs)))))
        self.means, totals = ((anchors - anchors[:, :1]) + offsets).T, squares.sum(axis=0)
        shifts = self.means - np.average(self.means, axis=0, weights=sizes)
        self.between, self.within = float(np.sum(sizes[:, None] * shifts**2)), float(totals.sum())
        self.spreads = np.add.reduceat(np.sqrt(totals), edges[:-1]) / sizes

    def calinski_harabasz(self) -> float:
        n, k = len(self.grouping.codes), len(self.spreads)
        return quotient(self.between * (n - k), self.within * (k - 1))

    def variance_explained(self) -> float:
        return quotient(self.between, self.between + self.within)

    def davies_bouldin(self) -> float:
        worst = np.empty(len(self.spreads))
        backend = "numpy" if len(worst) <= FEW_CLUSTERS else "auto"
        for band in spans(len(worst), CELLS_PER_PART // len(worst)):
            apart = cdist(self.means[band], self.means, backend=backend)
            spreads = self.spreads[band, None]
            ratios = np.full(apart.shape, np.inf)
            np.divide(spreads + self.spreads, apart, out=ratios, where=apart > 0)
            np.fill_diagonal(ratios[:, band], 0)
            worst[band] = ratios.max(axis=1)
        return float(worst.mean())


class SparseScatter(Scatter):
    """The means are sparse too."""

    def __init__(self, X: Any, grouping: Grouping) -> None:
        exponent = math.frexp(np.abs(X.data).max(initial=0))[1]
        X = with_values(X, np.ldexp(X.data, -exponent, dtype=np.float64))
        self.grouping, (self.means, squares) = grouping, sparse_means(X, grouping.codes)
        overall = sparse_means(X, np.zeros_like(grouping.codes))[0]
        shifts = cdist(self.means, overall, "sqeuclidean", backend="numpy")[:, 0]
        self.between, self.within = float(grouping.sizes @ shifts), float(squares.sum())
        self.spreads = np.bincount(grouping.codes, np.sqrt(squares)) / grouping.sizes


def sparse_means(X: Any, codes: HostArray) -> tuple[Any, HostArray]:
    """Each cluster's mean, and each row's squared distance from its own."""
    owners, sizes = np.arange(len(codes)).repeat(np.diff(X.indptr)), np.bincount(codes)
    keys = codes[owners].astype(np.int64) * X.shape[1] + X.indices
    keys, firsts, places, counts = np.unique(keys, True, True, True)
    clusters, columns = np.divmod(keys, X.shape[1])
    # Where all members store a column, offsets from one of them stay exact far from the origin.
    is_full = counts == sizes[clusters]
    anchors = X.data[firsts] * is_full
    shifted = X.data - anchors[places]
    offsets = np.bincount(places, shifted) / sizes[clusters]
    of_zeros = offsets**2 * ~is_full
    instead = (shifted - offsets[places]) ** 2 - of_zeros[places]
    squares = np.bincount(clusters, of_zeros, len(sizes))[codes]
    squares = np.maximum(squares + np.bincount(owners, instead, len(codes)), 0)
    return type(X)((anchors + offsets, (clusters, columns)), (len(sizes), X.shape[1])), squares


def scatter_of(X: Any, grouping: Grouping) -> Scatter:
    return (SparseScatter if is_sparse(X) else Scatter)(X, grouping)


def read_scatter(X: ArrayLike, labels: ArrayLike) -> Scatter:
    table = as_sparse_rows(X) if is_sparse(X) else to_host(as_observations(off_gpu(X, "X")))
    rows, grouping = as_grouping(labels, table.shape[0]).clustered()
    return scatter_of(table if rows is None else table[rows], grouping)


def quotient(top: float, bottom: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.divide(top, bottom))
