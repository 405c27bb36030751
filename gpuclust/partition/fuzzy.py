"""Fuzzy c-means (Dunn 1973; Bezdek 1981): each row belongs to every cluster to a degree.

A start is the means around k-means++ seeds, where Bezdek starts from a table of memberships. One
sweep over the rows gives both the memberships and the sums for the next centres.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressChoice, as_count, like_input, on_callers_device
from gpuclust._core.reprs import short_repr
from gpuclust._stored.marking import stored
from gpuclust.partition._descent import Solution
from gpuclust.partition._request import read_tolerance
from gpuclust.partition._soft import Coordinates, SoftJob
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.array_backend.fuzzy import squared_distances
from gpuclust_kernels.formulas.ties import SUMS_TIE
from gpuclust_kernels.runtime import Array, HostArray, host_dtype, namespace_of, to_host

LARGEST_FUZZINESS = 30
"""Beyond this, memberships to the power m can underflow."""

SAME_MEMBERSHIP = 0.01
"""Two clusters are one if no row's memberships of them differ by this share of the highest."""


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class FuzzyPartition:
    """The memberships and centres that `fuzzy_cmeans` returns.

    Attributes
    ----------
    memberships
        A column for each cluster. Each row adds up to 1.
    labels
        Each row's first cluster of highest membership. A cluster may be no row's first.
    leaders
        The centres, a row for each cluster.
    criterion
        The weighted sum of `membership ** m` times the squared distance to the centre.
    n_iter, converged
        The best start's iterations, and whether it settled within `max_iter`.
    n_best
        How many of the starts reached this criterion.
    """

    memberships: Array
    labels: Array
    leaders: Array
    criterion: float
    n_iter: int
    converged: bool
    n_best: int
    _coordinates: Coordinates = field(repr=False)
    _centres: HostArray = field(repr=False)
    _m: float = field(repr=False)

    @on_callers_device
    def predict(self, X: ArrayLike) -> Array:
        """Give each row of X the label of its nearest centre.

        Parameters
        ----------
        X : array_like of shape (n_new, n_features)
            New rows.

        Returns
        -------
        array of shape (n_new,)
            Labels from 0.
        """
        return like_input(strongest(self._share(X)), X)

    @on_callers_device
    def predict_memberships(self, X: ArrayLike) -> Array:
        """Compute the memberships of new rows.

        Parameters
        ----------
        X : array_like of shape (n_new, n_features)
            New rows.

        Returns
        -------
        array of shape (n_new, n_clusters)
            Each row adds up to 1.
        """
        return like_input(in_dtype(self._share(X), host_dtype(self.leaders)), X)

    def _share(self, X: Any) -> Array:
        backend, rows = self._coordinates.place_new(X, self._centres)
        memberships = backend.memberships(rows, np.ones(rows.shape[0]), len(self._centres))
        memberships.sweep(self._centres, self._m)
        return memberships.table()


@on_callers_device
def fuzzy_cmeans(
    X: ArrayLike,
    n_clusters: int,
    *,
    metric: str | None = None,
    m: float = 2.0,
    init: str | ArrayLike = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-5,
    sample_weight: ArrayLike | None = None,
    random_state: int | np.random.Generator | None = 0,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
) -> FuzzyPartition:
    """Cluster by fuzzy c-means, which gives each row a degree of membership in each cluster.

    An iteration takes time in proportion to rows times clusters times features, which may be at
    most 10^11. Memory grows with rows times clusters.

    Parameters
    ----------
    X : array_like of shape (n_rows, n_features)
        One observation per row.
    n_clusters : int
        From 1 to the number of distinct rows.
    metric : "euclidean", optional
        The only choice. Naming it lets through observations that look like a distance matrix.
    m : float, default 2
        The fuzziness: above 1 and at most 30. Near 1 this is k-means. With many features centres
        can fall together, which gives a warning. Lower it then.
    init : "k-means++", "random" or array_like, default "k-means++"
        How to choose the first centres, or those centres.
    n_init : int, default 1
        How many starts to make. The best is kept.
    max_iter : int, default 300
        The most iterations from one start.
    tol : float, default 1e-5
        Stop when no membership changes by more than this.
    sample_weight : array_like of shape (n_rows,), optional
        How much each row counts.
    random_state : int, numpy.random.Generator or None, default 0
        The seed. None gives a different result each time.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.

    Returns
    -------
    FuzzyPartition
        With `memberships`, `labels`, the centres as `leaders`, and `predict`.

    References
    ----------
    Bezdek (1981), Pattern Recognition with Fuzzy Objective Function Algorithms, Plenum.

    Examples
    --------
    >>> from gpuclust import partition
    >>> found = partition.fuzzy_cmeans([[0], [1], [5], [9], [10]], 2, init=[[0], [10]])
    >>> found.memberships[:, 0].round(2)
    array([0.99, 1.  , 0.5 , 0.  , 0.01])
    """
    if not isinstance(m, Real) or not 1 < float(m) <= LARGEST_FUZZINESS:
        raise ValueError(f"m must be above 1 and at most {LARGEST_FUZZINESS}, but is {m!r}.")
    m, max_iter, tol = float(m), as_count(max_iter, "max_iter"), read_tolerance(tol)
    job = SoftJob(X, n_clusters, metric, n_init, sample_weight, backend)
    memberships = job.backend.memberships(job.rows, job.weights, job.k)

    def settle(leaders: HostArray, tick: Callable[[], None]) -> Solution:
        sweep, n_iter, converged = memberships.sweep(leaders, m), 0, False
        while n_iter < max_iter and not converged:
            masses = sweep.masses[:, None]  # A centre that nothing pulls stays where it is.
            leaders = np.divide(sweep.sums, masses, out=leaders.copy(), where=masses > 0)
            sweep = memberships.sweep(leaders, m)
            n_iter, converged = n_iter + 1, sweep.change <= tol
            tick()
        return Solution(leaders, memberships.table(), sweep.objective, n_iter, converged)

    best, n_best = job.search(settle, init, random_state, progress, "fuzzy c-means")
    if twins := twin_clusters(job, best):
        warnings.warn(
            f"The centres of clusters {twins[0]} and {twins[1]} fell together, so the labels tell "
            f"them apart by chance. Pass an m nearer to 1 than {m:g}, or fewer clusters.",
            stacklevel=4,
        )
    return FuzzyPartition(
        like_input(in_dtype(best.labels, job.dtype), X),
        like_input(strongest(best.labels), X),
        like_input(job.restored(best.leaders), X),
        best.criterion,
        best.n_iter,
        best.converged,
        n_best,
        job.axes,
        best.leaders,
        m,
    )


def twin_clusters(job: SoftJob, found: Solution) -> tuple[int, int] | None:
    """The clusters with the closest centres, if the rows belong to both alike."""
    backend, xp = job.backend, namespace_of(found.labels)
    apart = to_host(squared_distances(backend, backend.asarray(found.leaders), found.leaders))
    a, b = divmod(int(np.where(np.tri(job.k, dtype=bool), np.inf, apart).argmin()), job.k)
    first, second = found.labels[:, a], found.labels[:, b]
    are_alike = xp.max(xp.abs(first - second)) < SAME_MEMBERSHIP * xp.max(first)
    return (a, b) if a != b and are_alike else None


def strongest(memberships: Array) -> Array:
    xp = namespace_of(memberships)
    highest = xp.max(memberships, axis=1, keepdims=True) * (1 - SUMS_TIE)
    return xp.argmax(xp.astype(memberships >= highest, xp.int8), axis=1)


def in_dtype(memberships: Array, dtype: np.dtype[Any]) -> Array:
    xp = namespace_of(memberships)
    return xp.astype(memberships, getattr(xp, dtype.name), copy=False)
