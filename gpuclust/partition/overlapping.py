"""Overlapping k-means, OKM (Cleuziou 2008): a row stands for the mean of its clusters' centres.

The centres move one after another, as in the paper, but from a k x k table of overlaps, which
takes one pass over the rows for all of them. Rows may have weights.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressChoice, as_count, like_input, on_callers_device
from gpuclust._core.reprs import short_repr
from gpuclust._stored.marking import stored
from gpuclust.partition._descent import Solution
from gpuclust.partition._leader_tables import squared_shifts
from gpuclust.partition._request import read_tolerance
from gpuclust.partition._soft import Coordinates, SoftJob
from gpuclust_kernels import Backend, BackendChoice
from gpuclust_kernels.array_backend.fuzzy import squared_distances
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.formulas.ties import SUMS_TIE
from gpuclust_kernels.runtime import Array, HostArray, spans, to_host

CELLS_PER_BAND = 1 << 17
MOST_CLUSTERS = 2000
"""The update of the centres holds a number for each pair of them."""


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class OverlappingClusters:
    """The memberships and centres that `overlapping_kmeans` returns.

    Attributes
    ----------
    memberships
        True where a row is in a column's cluster. Each row is in one at least.
    leaders
        The centres, a row for each cluster. One may be left without members.
    criterion
        The weighted sum of the rows' squared distances to the means of their centres.
    n_iter, converged
        The best start's iterations, and whether it settled within `max_iter`.
    n_best
        How many of the starts reached this criterion.
    """

    memberships: Array
    leaders: Array
    criterion: float
    n_iter: int
    converged: bool
    n_best: int
    _coordinates: Coordinates = field(repr=False)
    _centres: HostArray = field(repr=False)

    @on_callers_device
    def predict_memberships(self, X: ArrayLike) -> Array:
        """Choose the clusters of new rows. A fitted row may have kept a better, earlier choice.

        Parameters
        ----------
        X : array_like of shape (n_new, n_features)
            New rows.

        Returns
        -------
        array of shape (n_new, n_clusters)
            True where a row is in a cluster.
        """
        backend, rows = self._coordinates.place_new(X, self._centres)
        return like_input(Cover(backend, rows, self._centres).memberships, X)


@on_callers_device
def overlapping_kmeans(
    X: ArrayLike,
    n_clusters: int,
    *,
    metric: str | None = None,
    init: str | ArrayLike = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-6,
    sample_weight: ArrayLike | None = None,
    random_state: int | np.random.Generator | None = 0,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
) -> OverlappingClusters:
    """Cluster by overlapping k-means (OKM), in which a row may belong to several clusters.

    Each row joins the clusters whose centres, averaged, come closest to it.

    An iteration takes time in proportion to rows times clusters times features, which may be at
    most 10^11. Memory grows with rows times clusters.

    Parameters
    ----------
    X : array_like of shape (n_rows, n_features)
        One observation per row.
    n_clusters : int
        From 1 to the number of distinct rows, and at most 2,000.
    metric : "euclidean", optional
        The only choice. Naming it lets through observations that look like a distance matrix.
    init : "k-means++", "random" or array_like, default "k-means++"
        How to choose the first centres, or those centres.
    n_init : int, default 1
        How many starts to make. The best is kept.
    max_iter : int, default 300
        The most iterations from one start.
    tol : float, default 1e-6
        Stop when an iteration lowers the criterion by no more than this share.
    sample_weight : array_like of shape (n_rows,), optional
        How much each row counts.
    random_state : int, numpy.random.Generator or None, default 0
        The seed. None gives a different result each time.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute the distances. The host does the rest.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.

    Returns
    -------
    OverlappingClusters
        With boolean `memberships`, the centres as `leaders`, and `predict_memberships`.

    References
    ----------
    Cleuziou (2008), An extended version of the k-means method for overlapping clustering, ICPR.

    Examples
    --------
    >>> from gpuclust import partition
    >>> found = partition.overlapping_kmeans([[0], [1], [5], [9], [10]], 2, init=[[0], [10]])
    >>> found.memberships.astype(int).T
    array([[1, 1, 1, 0, 0],
           [0, 0, 1, 1, 1]])
    """
    as_count(n_clusters, "n_clusters", MOST_CLUSTERS)
    max_iter, tol = as_count(max_iter, "max_iter"), read_tolerance(tol)
    job = SoftJob(X, n_clusters, metric, n_init, sample_weight, backend)

    def settle(leaders: HostArray, tick: Callable[[], None]) -> Solution:
        cover, n_iter, converged = Cover(job.backend, job.rows, leaders), 0, False
        criterion = float((job.weights * cover.errors).sum())
        while n_iter < max_iter and not converged:
            cover.improve(job.weights)
            before, criterion = criterion, float((job.weights * cover.errors).sum())
            n_iter, converged = n_iter + 1, before - criterion <= tol * criterion
            tick()
        return Solution(cover.leaders, cover.memberships, criterion, n_iter, converged)

    best, n_best = job.search(settle, init, random_state, progress, "overlapping k-means")
    return OverlappingClusters(
        like_input(best.labels, X),
        like_input(job.restored(best.leaders), X),
        best.criterion,
        best.n_iter,
        best.converged,
        n_best,
        job.axes,
        best.leaders,
    )


class Cover:
    """Centres, the clusters of each row, and its squared distance to the mean of their centres."""

    def __init__(self, backend: Backend, rows: Array, leaders: HostArray) -> None:
        self.backend, self.rows, self.leaders = backend, rows, leaders.copy()
        self.X = to_host(rows)
        self.memberships = np.zeros((len(self.X), len(leaders)), bool)
        self.errors = np.full(len(self.X), np.inf)
        self.bands = spans(len(self.X), CELLS_PER_BAND // max(leaders.shape))
        self.assign()

    def assign(self) -> None:
        """Choose each row's clusters afresh, and keep that choice if it is better."""
        for band in self.bands:
            squares = to_host(squared_distances(self.backend, self.rows[band, :], self.leaders))
            chosen, errors = nearest_outward(self.X[band], self.leaders, np.sqrt(squares))
            better = errors < self.errors[band] * (1 - SUMS_TIE)
            np.copyto(self.memberships[band], chosen, where=better[:, None])
            np.copyto(self.errors[band], errors, where=better)

    def improve(self, weights: HostArray) -> None:
        """Move each centre in turn to its best place given the others, then assign the rows."""
        from scipy.sparse import csr_array

        rows, clusters = np.divmod(np.flatnonzero(self.memberships), len(self.leaders))
        sizes, shape = np.bincount(rows), self.memberships.shape
        starts = np.append(0, sizes.cumsum())
        shares = csr_array((1 / sizes[rows], clusters, starts), shape)
        weighted = csr_array((shares.data * weights[rows], clusters, starts), shape).T
        overlaps, sums = (weighted @ shares).toarray(), weighted @ self.X
        for cluster in np.flatnonzero(overlaps.diagonal()):
            self.leaders[cluster] = 0
            others = np.einsum("c,cj->j", overlaps[cluster], self.leaders)
            self.leaders[cluster] = (sums[cluster] - others) / overlaps[cluster, cluster]
        self.errors = squared_shifts(self.X, shares @ self.leaders)
        self.assign()


def nearest_outward(
    X: HostArray, leaders: HostArray, distances: HostArray
) -> tuple[HostArray, HostArray]:
    """Give each row its nearest centres, one more for as long as its error falls."""
    chosen, errors = np.zeros(distances.shape, bool), np.full(len(X), np.inf)
    growing, totals = np.arange(len(X)), np.zeros(X.shape)
    for size in range(1, len(leaders) + 1):
        nearest = closest(distances)[1]
        distances[np.arange(len(growing)), nearest] = np.inf
        totals += leaders.take(nearest, axis=0)
        trial = squared_shifts(X, totals / size)
        falls = trial < errors[growing] * (1 - SUMS_TIE)
        if not falls.all():
            growing, nearest, trial = growing[falls], nearest[falls], trial[falls]
            X, totals, distances = X[falls], totals[falls], distances[falls]
        if not len(growing):
            break
        chosen[growing, nearest], errors[growing] = True, trial
    return chosen, errors
