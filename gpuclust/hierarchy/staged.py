"""A hierarchy over leaders, for more rows than an exact one can take."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressChoice, as_count, as_sample_weight, is_dask
from gpuclust._core.hints import MatrixLike
from gpuclust._core.reprs import short_repr
from gpuclust._measuring import get_metric
from gpuclust._stored.marking import stored
from gpuclust.hierarchy.agglomerative import LinkageName, get_linkage, linkage, require_suited
from gpuclust.hierarchy.cutting import Counts, CutHeights, cut_leaves
from gpuclust.hierarchy.tree import Tree
from gpuclust.partition import LeaderPartition, TooFewDistinctRowsError, kleaders
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.runtime import Array, HostArray, to_host

METRICS_WITH_CENTRES = ("euclidean", "cosine", "cityblock")


class Census(NamedTuple):
    """For each leader: its rows' number, their weight, and the first of them."""

    sizes: HostArray
    weights: HostArray
    first_rows: HostArray

    @staticmethod
    def of(k: int, first_row: int, labels: Array, sample_weight: Any = None) -> Census:
        members, first_rows = to_host(labels), np.full(k, np.iinfo(np.int64).max)
        np.minimum.at(first_rows, members, first_row + np.arange(len(members)))
        weights = np.bincount(members, as_sample_weight(sample_weight, len(members), zeros=True), k)
        return Census(np.bincount(members, minlength=k), weights, first_rows)

    def join(self, other: Census) -> Census:
        first_rows = np.minimum(self.first_rows, other.first_rows)
        return Census(self.sizes + other.sizes, self.weights + other.weights, first_rows)


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class LeaderHierarchy:
    """The k-means clusters and the tree of their centres that `two_stage` returns.

    Attributes
    ----------
    partition
        The first stage, with `leaders`, each row's leader as `labels`, and `predict`.
    tree
        A linkage matrix whose leaves are the leaders. Its last column counts leaders.
    """

    partition: LeaderPartition
    tree: HostArray
    _census: Census = field(repr=False)

    def cut(
        self,
        n_clusters: Counts | None = None,
        *,
        height: CutHeights | None = None,
        min_size: int | None = None,
    ) -> Array:
        """Cut the tree of the leaders, and give every row its leader's label.

        Parameters
        ----------
        n_clusters, height : optional
            Where to cut, as for `gpuclust.cut`.
        min_size : int, optional
            Branches of fewer rows are no clusters, and get -1.

        Returns
        -------
        array of shape (n_rows,), or (n_rows, n_cuts) for a sequence
            Labels from 0. They are lazy after a fit on Dask.
        """
        by_leader = self.cut_leaders(n_clusters, height=height, min_size=min_size)
        if is_dask(self.partition.labels):
            from gpuclust.partition.lazy import look_up_lazily

            return look_up_lazily(by_leader, self.partition.labels)
        return by_leader[to_host(self.partition.labels)]

    def cut_leaders(
        self,
        n_clusters: Counts | None = None,
        *,
        height: CutHeights | None = None,
        min_size: int | None = None,
    ) -> HostArray:
        """Give each leader the label that `cut` gives its rows."""
        sizes, _, first_rows = self._census
        return cut_leaves(Tree.of(self.tree), sizes, first_rows, n_clusters, height, min_size)


def two_stage(
    X: MatrixLike,
    n_leaders: int,
    method: LinkageName | Linkage = "ward",
    metric: str = "euclidean",
    *,
    beta: float | None = None,
    sample_weight: ArrayLike | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **options: Any,
) -> LeaderHierarchy:
    """Approximate the tree of a large table: run k-means, then link the cluster centres.

    Each centre, or leader, is weighted by its rows. Rows that share a leader are never parted.

    Parameters
    ----------
    X : array_like of shape (n_rows, n_features)
        One observation per row. Under euclidean and cosine it may be a Dask array or frame.
    n_leaders : int
        The leaves of the tree. Take many more than the clusters that you expect.
    method : str or Linkage, default "ward"
        Any method of `linkage`. The flexible one counts each leader once.
    metric : {"euclidean", "cosine", "cityblock"}, default "euclidean"
        The distance in both stages.
    beta : float, default -0.25
        For the flexible method, from -1 up to but not including 1.
    sample_weight : array_like of shape (n_rows,), optional
        How much each row counts. A weight may be 0.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **options
        Passed to `kleaders`, such as `random_state` and `max_iter`. `refine` is off by default.

    Returns
    -------
    LeaderHierarchy
        With the first stage as `partition`, the leaders' `tree`, and `cut` for the rows.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> hierarchy.two_stage([[0], [1], [4], [5], [20], [21]], n_leaders=3).cut(2)
    array([0, 0, 0, 0, 1, 1])
    """
    if get_metric(metric).name not in METRICS_WITH_CENTRES:
        raise ValueError(
            f"two_stage takes the metrics {', '.join(METRICS_WITH_CENTRES)}, not {metric!r}."
        )
    if beta is not None and method != "flexible":
        raise TypeError('beta applies only with method="flexible".')
    require_suited(rule := get_linkage(method, beta), get_metric(metric))
    shared: dict[str, Any] = {"metric": metric, "backend": backend, "progress": progress}
    options = {"refine": False, "sample_weight": sample_weight} | options
    n_leaders = as_count(n_leaders, "n_leaders", *known_rows(X))
    try:
        partition = kleaders(X, n_leaders, **shared, **options)
    except TooFewDistinctRowsError as error:
        error.name = "n_leaders"
        raise
    count = partial(Census.of, n_leaders)
    if is_dask(X):
        from gpuclust.partition.lazy import count_blocks

        census = count_blocks(count, Census.join, X, partition, sample_weight)
        shared["backend"] = "auto" if backend == "cupy" else backend  # The caller may have no GPU.
    else:
        census = count(0, partition.labels, sample_weight)
    tree = linkage(partition.leaders, rule, sample_weight=census.weights, **shared)
    return LeaderHierarchy(partition, tree, census)


def known_rows(X: Any) -> list[int]:
    """The number of rows, unless Dask has yet to count them."""
    return [size for size in np.shape(X)[:1] if isinstance(size, int)]
