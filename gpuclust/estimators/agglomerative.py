"""`linkage` and `cut` as one estimator."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, check_memory

from gpuclust._core import as_count, as_length
from gpuclust._measuring import MetricChoice, is_function, read_rows, read_source
from gpuclust._measuring.matrices import require_square
from gpuclust._measuring.squares import doubt_about_square, square_of
from gpuclust._stored.marking import stored
from gpuclust.estimators import _base
from gpuclust.hierarchy import cut, linkage
from gpuclust.hierarchy.agglomerative import LinkageName, get_linkage, require_suited
from gpuclust.hierarchy.connectivity import read_graph
from gpuclust.hierarchy.cutting import cut_below
from gpuclust.neighbors.fitted import FittedRows
from gpuclust.partition.central import central_rows
from gpuclust_kernels import BackendChoice, Rows
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.formulas.linkages import LINKAGES, USUAL_BETA, Linkage
from gpuclust_kernels.runtime import HostArray


@stored
class AgglomerativeClustering(ClusterMixin, BaseEstimator):
    """Agglomerative hierarchical clustering, as a drop-in for scikit-learn's class.

    A fitted estimator holds a copy of the rows, for `predict` and `central_rows`.

    Parameters
    ----------
    n_clusters : int or None, default 2
        None if `distance_threshold` is given.
    metric : str, callable or the result of `fit_metric`, default "euclidean"
        Any metric of `pdist`, or "precomputed". As in scikit-learn, a function takes all of X
        and returns the square matrix of its distances.
    memory : str or joblib.Memory, optional
        Where to cache trees, so that other cuts of the same rows cost nothing.
    connectivity : sparse matrix, array_like or callable, optional
        Which rows are adjacent, as for `gpuclust.linkage`, or a function of X that says so.
    compute_full_tree : "auto" or bool, default "auto"
        The tree is always full.
    linkage : str or Linkage, default "ward"
        One of ward, complete, average, single, weighted, flexible, centroid and median.
    distance_threshold : float, optional
        Clusters that are this far apart or farther stay apart.
    compute_distances : bool, default False
        Set `distances_` even without a threshold.
    min_size : int, optional
        Smaller branches are no clusters: they do not count towards `n_clusters`, and their rows
        get the label -1.
    beta : float, default -0.25
        For flexible linkage, as in `gpuclust.linkage`.
    metric_params : dict, optional
        The metric's parameters, such as `w`, `p`, `types` or `missing`.
    memory_limit : int or str, optional
        The most working memory to use, in bytes or as a size such as "4GB".
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters from 0, in order of first appearance.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The whole tree, for `gpuclust.cut` and SciPy's `dendrogram`.
    children_, distances_, n_clusters_, n_leaves_, n_connected_components_
        As in scikit-learn.

    References
    ----------
    Müllner (2011), Modern hierarchical, agglomerative clustering algorithms, arXiv:1109.2378.

    Examples
    --------
    >>> from gpuclust.estimators import AgglomerativeClustering
    >>> AgglomerativeClustering(2).fit_predict([[0], [1], [10], [12]])
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: MetricChoice = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: str | bool = "auto",
        linkage: LinkageName | Linkage = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        min_size: int | None = None,
        beta: float = USUAL_BETA,
        metric_params: dict[str, Any] | None = None,
        memory_limit: float | str | None = None,
        backend: BackendChoice = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.min_size = min_size
        self.beta = beta
        self.metric_params = metric_params
        self.memory_limit = memory_limit
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of X's rows, and cut it. `y` is not used."""
        X = _base.read_fitting(self, X)
        self._check_parameters(X.shape[0])
        data, metric, params, rows = self._measurable(X)
        build = linkage if self.memory is None else check_memory(self.memory).cache(linkage)
        options: dict[str, Any] = {"memory_limit": self.memory_limit, "backend": self.backend}
        if self.linkage == "flexible":
            options["beta"] = self.beta
        graph = self.connectivity
        if callable(graph):
            graph = graph(_base.for_own_function(X))
        n_parts = 1 if graph is None else read_graph(graph, X.shape[0]).n_parts
        Z = build(data, self.linkage, metric, connectivity=graph, **options, **params)
        self.linkage_matrix_, self.children_ = Z, Z[:, :2].astype(np.intp)
        self.labels_ = self._cut(Z)
        self.n_clusters_ = int(self.labels_.max()) + 1
        self._fitted = FittedRows.of(rows or X.shape[0], self.metric, self.backend)
        self.n_leaves_, self.n_connected_components_ = X.shape[0], n_parts
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = Z[:, 2].copy()
        elif hasattr(self, "distances_"):
            del self.distances_  # Those of an earlier fit.
        return self

    def predict(self, X: Any) -> HostArray:
        """Give each new row the label of the nearest fitted row.

        After a fit on distances, X holds each new row's distances to the fitted rows. One that
        is infinitely far from all gets -1, as a row of zeros does under cosine.
        """
        X = _base.read_new(self, X)
        bands = self._fitted_rows().nearest(X, 1)
        labels = [np.where(apart < np.inf, self.labels_[rows], -1) for apart, rows in bands]
        return np.concatenate(labels)[:, 0]

    def central_rows(self, count: int = 1, X: Any = None) -> list[HostArray]:
        """For each cluster, the positions of the rows with the least summed distance to the rest.

        They come from the medoid on, `count` of them or as many as the cluster has. This measures
        all pairs within each cluster. After a fit on distances or under a function, pass that X.
        """
        check_is_fitted(self)
        count, source = as_count(count, "count"), None
        if X is not None:
            data, metric, params, _ = self._measurable(_base.read_new(self, X))
            source = read_source(data, metric, params, "X")
        elif (source := self._fitted_rows().rows) is None:
            raise ValueError("This estimator keeps no distances. Pass the X of the fit.")
        if len(source) != len(self.labels_):
            raise ValueError(f"X has {len(source)} rows, but the fit had {len(self.labels_)}.")
        return central_rows(source, self.labels_, np.ones(len(source)), count, self.backend)

    def _fitted_rows(self) -> FittedRows:
        if not hasattr(self, "_fitted"):
            raise ValueError("This estimator was stored without its rows. Fit it again.")
        return self._fitted

    def _check_parameters(self, n_rows: int) -> None:
        if not isinstance(self.linkage, Linkage):
            require_choice(self.linkage, "linkage", tuple(LINKAGES))
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold must be None, but they are "
                f"{self.n_clusters} and {self.distance_threshold}."
            )
        if self.min_size is not None:
            as_count(self.min_size, "min_size", n_rows)
        for name, choices in ("compute_full_tree", ("auto",)), ("compute_distances", ()):
            if not isinstance(value := getattr(self, name), np.bool_):
                require_choice(value, name, (*choices, True, False))
        if self.distance_threshold is None:
            as_count(self.n_clusters, "n_clusters", n_rows)
            return
        as_length(self.distance_threshold, "distance_threshold")
        if not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True or 'auto' with a distance_threshold.")

    def _measurable(self, X: Any) -> tuple[Any, MetricChoice, dict[str, Any], Rows | None]:
        """What to give `linkage`: data, its metric and that one's parameters. Then any rows."""
        params = _base.read_metric_params(self.metric_params)
        if is_function(self.metric):
            distances = np.asarray(self.metric(_base.for_own_function(X), **params))
            if distances.shape != (X.shape[0], X.shape[0]):
                raise ValueError(
                    f"metric(X) must return the distances between all {X.shape[0]} rows as a "
                    f"square matrix, but returned shape {distances.shape}."
                )
            return distances, "precomputed", {}, None
        if self.metric == "precomputed":
            require_square(X)
            return X, self.metric, params, None
        rows = read_rows(X, self.metric, params)  # linkage's own errors would call X "y".
        require_suited(get_linkage(self.linkage), rows.measure.metric, "linkage")
        if self.metric == "euclidean" and (kind := square_of(rows.blocks[0])):
            warnings.warn(doubt_about_square(kind, "X"), stacklevel=3)
        return X, self.metric, params, rows

    def _cut(self, Z: HostArray) -> HostArray:
        if self.distance_threshold is None:
            return cut(Z, self.n_clusters, min_size=self.min_size)
        return cut_below(Z, self.distance_threshold, self.min_size)

    def __sklearn_tags__(self) -> Any:
        return _base.tagged_for_metric(super().__sklearn_tags__(), self.metric, self.metric_params)
