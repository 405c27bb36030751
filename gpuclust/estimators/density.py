"""`hdbscan` and `dbscan` as estimators."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from gpuclust._core import as_count, as_length, is_frame, members_of
from gpuclust._core.arrays import as_floats, frame_as_array
from gpuclust._measuring import MetricChoice, is_function, read_source
from gpuclust._measuring.sources import part_of
from gpuclust._stored.marking import stored
from gpuclust.density import dbscan, hdbscan
from gpuclust.estimators import _base
from gpuclust.hierarchy.cutting import cut_below
from gpuclust.partition.central import central_rows
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.runtime import HostArray, is_sparse

INFINITE, MISSING = -2, -3
"""scikit-learn's labels for rows with such a cell."""

ALGORITHMS = "auto", "brute", "kd_tree", "ball_tree"


class DensityEstimator(ClusterMixin, BaseEstimator):
    metric: MetricChoice
    metric_params: dict[str, Any] | None

    def _read(self, X: Any) -> Any:
        require_choice(self.algorithm, "algorithm", ALGORITHMS)
        X = _base.read_fitting(self, X)
        return _base.for_own_function(X) if is_function(self.metric) else X

    def __sklearn_tags__(self) -> Any:
        tags = _base.tagged_for_metric(super().__sklearn_tags__(), self.metric, self.metric_params)
        tags.input_tags.sparse |= tags.input_tags.pairwise
        return tags


@stored
class HDBSCAN(DensityEstimator):
    """HDBSCAN, for clusters of varying density and noise, as a drop-in for scikit-learn's class.

    Parameters
    ----------
    min_cluster_size : int, default 5
        Smaller groups are no clusters. At least 2.
    min_samples : int, optional
        A row's density is read from its distance to so many rows, itself included. Higher values
        give smoother clusters and more noise. By default it is `min_cluster_size`.
    cluster_selection_epsilon : float, default 0.0
        Clusters that part only below this distance stay together.
    max_cluster_size : int, optional
        "eom" picks no larger branch.
    metric : str, callable or the result of `fit_metric`, default "euclidean"
        Any metric of `pdist`, or "precomputed". A function takes two rows.
    metric_params : dict, optional
        The metric's parameters, such as `w`, `p`, `types` or `missing`.
    alpha : float, default 1.0
        Distances, but not core distances, are divided by this.
    algorithm, leaf_size, n_jobs, copy
        Accepted, and without effect. The route is chosen by the data, and X is never changed.
    cluster_selection_method : {"eom", "leaf"}, default "eom"
        Pick the branches with most excess of mass, or the finest ones.
    allow_single_cluster : bool, default False
        Whether the root may be picked.
    store_centers : {None, "centroid", "medoid", "both"}, default None
        Which of `centroids_` and `medoids_` to set. Both weigh rows by their probabilities.
    memory_limit : int or str, optional
        The most working memory to use, in bytes or as a size such as "4GB".
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters from 0, in order of first appearance, and -1 for noise. Unless the metric takes
        missing cells, a row with an infinite cell gets -2, and one with a missing cell -3.
    probabilities_ : ndarray of shape (n_samples,)
        As for `gpuclust.hdbscan`. It is NaN where the label is -3.
    exemplars_ : list of ndarray
        The positions of each cluster's densest rows.
    linkage_matrix_ : ndarray
        The tree of the rows whose labels are not -2 or -3.
    result_ : DensityClusters
        What `gpuclust.hdbscan` gave for those rows.

    References
    ----------
    Campello, Moulavi and Sander (2013), Density-based clustering based on hierarchical density
    estimates, PAKDD.

    Examples
    --------
    >>> from gpuclust.estimators import HDBSCAN
    >>> HDBSCAN(3).fit_predict([[0], [1], [2], [20], [21], [22], [90]])
    array([ 0,  0,  0,  1,  1,  1, -1])
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: MetricChoice = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: Literal["eom", "leaf"] = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        memory_limit: float | str | None = None,
        backend: BackendChoice = "auto",
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.memory_limit = memory_limit
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is not used."""
        if self.store_centers is not None:
            require_choice(self.store_centers, "store_centers", ("centroid", "medoid", "both"))
            if self.metric == "precomputed":
                raise ValueError("Cannot store centers when using a precomputed distance matrix.")
        X, labels, kept = self._usable(self._read(X))
        if self.store_centers in ("centroid", "both") and not is_sparse(X):
            cells_to_average(X[:1])  # Refuse text before the long part.
        if not len(kept):
            raise ValueError("Every row of X has a missing or infinite cell.")
        params = _base.read_metric_params(self.metric_params)
        self.result_ = found = hdbscan(
            X,
            self.min_cluster_size,
            min_samples=self.min_samples,
            metric=self.metric,
            cluster_selection_method=self.cluster_selection_method,
            cluster_selection_epsilon=self.cluster_selection_epsilon,
            max_cluster_size=self.max_cluster_size,
            allow_single_cluster=self.allow_single_cluster,
            alpha=self.alpha,
            memory_limit=self.memory_limit,
            backend=self.backend,
            **params,
        )
        self.labels_, self.probabilities_ = labels, np.where(labels == MISSING, np.nan, 0)
        self.labels_[kept], self.probabilities_[kept] = found.labels, found.probabilities
        self._store_centers(X, params)
        return self

    @property
    def linkage_matrix_(self) -> HostArray:
        return self.result_.tree

    @property
    def exemplars_(self) -> list[HostArray]:
        kept = np.flatnonzero(self.labels_ > INFINITE)
        return [kept[rows] for rows in self.result_.exemplars]

    def predict(self, X: Any) -> HostArray:
        """Label new rows, as the result of `gpuclust.hdbscan` does."""
        X, labels, kept = self._usable(_base.read_new(self, X))
        labels[kept] = self.result_.predict(X)
        return labels

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> HostArray:
        """Cut the tree below a height. That is DBSCAN, with its border rows left as noise."""
        check_is_fitted(self)
        height = as_length(cut_distance, "cut_distance")
        size, labels = as_count(min_cluster_size, "min_cluster_size"), self.labels_.copy()
        labels[labels > INFINITE] = cut_below(self.linkage_matrix_, height, size)
        return labels

    def _usable(self, X: Any) -> tuple[Any, HostArray, HostArray]:
        """The rows that the metric can measure, the others' labels, and the former's positions."""
        labels, tags = np.zeros(X.shape[0], np.int64), super().__sklearn_tags__().input_tags
        known = _base.known_metric(self.metric)
        if not (tags.pairwise or tags.allow_nan or (known and known.reads == "table")):
            cells = frame_as_array(X) if is_frame(X) else X
            if is_sparse(X):
                owners = np.arange(len(labels)).repeat(np.diff(X.indptr))
                labels[owners[np.isinf(X.data)]] = INFINITE
                labels[owners[np.isnan(X.data)]] = MISSING
            elif cells.dtype.kind == "f" and not np.isfinite(cells).all():
                labels[np.isinf(cells).any(axis=1)] = INFINITE
                labels[np.isnan(cells).any(axis=1)] = MISSING
        kept = np.flatnonzero(labels == 0)
        return part_of(X, kept, self.metric) if labels.any() else X, labels, kept

    def _store_centers(self, X: Any, params: dict[str, Any]) -> None:
        for name in "centroids_", "medoids_":
            if hasattr(self, name):
                delattr(self, name)  # Those of an earlier fit.
        labels, weights = self.result_.labels, self.result_.probabilities
        if self.store_centers in ("centroid", "both"):
            groups = members_of(labels + 1, labels.max() + 2)[1:]
            self.centroids_ = np.reshape(centroids_of(X, groups, weights), (-1, X.shape[1]))
        if self.store_centers in ("medoid", "both"):
            source = read_source(X, self.metric, params, "X")
            rows = np.array(central_rows(source, labels, weights, 1, self.backend), int).ravel()
            self.medoids_ = rows_as_array(X, rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not tags.input_tags.pairwise
        return tags


@stored
class DBSCAN(DensityEstimator):
    """DBSCAN, for clusters of one density and noise, as a drop-in for scikit-learn's class.

    Parameters
    ----------
    eps : float, default 0.5
        The largest distance between neighbours.
    min_samples : int, default 5
        A core row has so many rows within `eps`, itself included.
    metric : str, callable or the result of `fit_metric`, default "euclidean"
        Any metric of `pdist`, or "precomputed". A function takes two rows.
    metric_params : dict, optional
        The metric's parameters, such as `w`, `p`, `types` or `missing`.
    algorithm, leaf_size, n_jobs
        Accepted, and without effect.
    p : float, optional
        The power of the Minkowski metric.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters from 0, and -1 for noise.
    core_sample_indices_, components_
        The positions of the core rows, and those rows.

    References
    ----------
    Ester, Kriegel, Sander and Xu (1996), A density-based algorithm for discovering clusters in
    large spatial databases with noise, KDD.

    Examples
    --------
    >>> from gpuclust.estimators import DBSCAN
    >>> DBSCAN(1, min_samples=2).fit_predict([[0], [1], [2], [9], [20], [21]])
    array([ 0,  0,  0, -1,  1,  1])
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: MetricChoice = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        backend: BackendChoice = "auto",
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.backend = backend

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. `y` is not used."""
        X, params = self._read(X), _base.read_metric_params(self.metric_params)
        known = _base.known_metric(self.metric)
        if self.p is not None and known and known.name == "minkowski":
            params.setdefault("p", self.p)
        options = {"min_samples": self.min_samples, "sample_weight": sample_weight}
        found = dbscan(X, self.eps, metric=self.metric, backend=self.backend, **options, **params)
        self.labels_, self.core_sample_indices_ = found.labels, np.flatnonzero(found.core)
        self.components_ = rows_as_array(X, self.core_sample_indices_)
        return self


def centroids_of(X: Any, groups: list[HostArray], weights: HostArray) -> list[HostArray]:
    if is_sparse(X):
        return [weights[rows] @ X[rows] / weights[rows].sum() for rows in groups]
    cells = np.ma.masked_invalid(cells_to_average(X))
    return [np.ma.filled(np.ma.average(cells[rows], 0, weights[rows]), np.nan) for rows in groups]


def cells_to_average(X: Any) -> HostArray:
    return as_floats(X, "X", ' Text has no centroid, so pass store_centers="medoid".')


def rows_as_array(X: Any, rows: HostArray) -> Any:
    if hasattr(X, "tocsr"):
        return X.tocsr()[rows]
    return (frame_as_array(X) if is_frame(X) else X)[rows]
