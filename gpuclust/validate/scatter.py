"""Scores from the clusters' means and the scatter about them, in Euclidean distance."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._inputs import as_observations, off_gpu
from gpuclust._labels import Grouping, as_grouping, require_rivals
from gpuclust.distance import cdist
from gpuclust.partition._centres import order_by_label
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import spans, to_host

CELLS_PER_PART = 1 << 21
FEW_CLUSTERS = 100


def calinski_harabasz(X: ArrayLike, labels: ArrayLike) -> float:
    """The variance between clusters over that within them. Higher is better.

    It is infinite if each cluster is one repeated point, and NaN if all rows are equal or each
    has a cluster to itself.
    """
    scatter = read_scatter(X, labels)
    require_rivals(scatter.grouping, "The Calinski-Harabasz index")
    return scatter.calinski_harabasz()


def davies_bouldin(X: ArrayLike, labels: ArrayLike) -> float:
    """The mean, over clusters, of the worst ratio of spread to separation. Lower is better.

    It is infinite if two clusters have the same mean.
    """
    scatter = read_scatter(X, labels)
    require_rivals(scatter.grouping, "The Davies-Bouldin index")
    return scatter.davies_bouldin()


def variance_explained(X: ArrayLike, labels: ArrayLike) -> float:
    """The share of the total sum of squares that lies between clusters; NaN if that total is 0."""
    return read_scatter(X, labels).variance_explained()


class Scatter:
    """Means and sums of squares, in a shifted and scaled frame that changes no score."""

    def __init__(self, X: HostArray, grouping: Grouping) -> None:
        self.grouping, sizes = grouping, grouping.sizes
        order, edges = order_by_label(grouping.codes, len(sizes))
        starts, exponent = edges[:-1], math.frexp(max(float(X.max()), -float(X.min())))[1]
        self.means, squares = np.empty((len(sizes), X.shape[1])), np.zeros(len(X))
        for columns in spans(X.shape[1], CELLS_PER_PART // len(X)):
            part = np.ldexp(X[order, columns], -exponent, dtype=np.float64)
            anchors = part[starts]  # Offsets from a member stay exact far from the origin.
            part -= anchors.repeat(sizes, axis=0)
            offsets = np.add.reduceat(part, starts) / sizes[:, None]
            part -= offsets.repeat(sizes, axis=0)
            squares += np.einsum("ij,ij->i", part, part)
            self.means[:, columns] = (anchors - anchors[0]) + offsets
        gaps = self.means - np.average(self.means, axis=0, weights=sizes)
        self.between, self.within = float(np.sum(sizes[:, None] * gaps**2)), float(squares.sum())
        self.spreads = np.add.reduceat(np.sqrt(squares), starts) / sizes

    def calinski_harabasz(self) -> float:
        n, k = len(self.grouping.codes), len(self.means)
        return quotient(self.between * (n - k), self.within * (k - 1))

    def variance_explained(self) -> float:
        return quotient(self.between, self.between + self.within)

    def davies_bouldin(self) -> float:
        worst = np.empty(len(self.means))
        backend = "numpy" if len(worst) <= FEW_CLUSTERS else "auto"
        for band in spans(len(worst), CELLS_PER_PART // len(worst)):
            gaps = cdist(self.means[band], self.means, backend=backend)
            spreads = self.spreads[band, None]
            ratios = np.full(gaps.shape, np.inf)
            np.divide(spreads + self.spreads, gaps, out=ratios, where=gaps > 0)
            np.fill_diagonal(ratios[:, band], 0)
            worst[band] = ratios.max(axis=1)
        return float(worst.mean())


def read_scatter(X: ArrayLike, labels: ArrayLike) -> Scatter:
    table = to_host(as_observations(off_gpu(X, "X")))
    return Scatter(table, as_grouping(labels, len(table)))


def quotient(top: float, bottom: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.divide(top, bottom))
