"""`kleaders` as an estimator, under its own name and under scikit-learn's."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from gpuclust._core import as_array, as_observations, as_sample_weight, counted
from gpuclust._core.arguments import as_count, read_switch
from gpuclust._measuring import MetricChoice, get_metric
from gpuclust._measuring.empty_rows import labels_or_none
from gpuclust._measuring.matrices import completed, require_square
from gpuclust._stored.marking import stored
from gpuclust.distance import fit_metric
from gpuclust.estimators import _base
from gpuclust.partition import TooFewDistinctRowsError, kleaders
from gpuclust.partition.leaders import LeaderPartition, choose_rule, medoids_among
from gpuclust.partition.placing import CentrePlacing, MedoidPlacing, has_means
from gpuclust.partition.streaming import FIRST_ITERATIONS, MiniBatches, Stream, coreset
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.runtime import HostArray

AUTOMATIC_STARTS = 10
"""What `n_init="auto"` means for random and computed starts."""


@stored
class KLeaders(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """k-means, spherical k-means, k-medians or k-medoids, with the interface of `KMeans`.

    The metric decides which. A cluster's centre, of any of these kinds, is called its leader.

    Parameters
    ----------
    n_clusters : int, default 8
        With fewer distinct rows than this, the fit warns and repeats its last leader.
    init : "k-means++", "random", array_like or callable, default "k-means++"
        Medoids are given as row numbers. A function is called for each start, as
        `init(X, n_clusters, random_state=...)`.
    n_init : "auto" or int, default "auto"
        "auto" is ten starts for "random" or a function, and otherwise one.
    max_iter : int, default 300
        The most iterations in one descent. A low value also shortens refinement.
    tol : float, default 0.0001
        Means and directions also count as converged when their squared shifts add up to this
        share of the columns' mean variance, and gain at most this share of the criterion.
    verbose : int, default 0
        Above 0, show a progress bar even without a terminal.
    random_state : int, RandomState, Generator or None, default None
        None draws from NumPy's global state. A number gives the result of `kleaders` for it.
    copy_x : bool, default True
        X is never changed, which satisfies either value.
    algorithm : {"lloyd", "elkan"}, default "lloyd"
        Both give the same clusters, and each backend chooses its own bounds.
    metric : str, default "euclidean"
        "euclidean", the default, gives k-means; "cosine" spherical k-means, whose leaders are unit
        directions; and "cityblock" k-medians. Any other metric of `pdist`, or "precomputed", gives
        k-medoids.
    metric_params : dict, optional
        The metric's parameters, for medoids.
    medoids : bool, default False
        Use medoids whatever the metric.
    refine : bool, optional
        Search on from the first local optimum. On by default, unless centres are given. False is
        scikit-learn's plain method.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.

    Attributes
    ----------
    cluster_centers_ : array or data frame of shape (n_clusters, n_features)
        The leaders. None after `metric="precomputed"`.
    medoid_indices_ : ndarray of shape (n_clusters,) or None
        The leaders' row numbers, if they are medoids.
    inertia_ : float
        The weighted sum of the rows' distances to their leaders, squared for means.
    converged_ : bool
        False if `max_iter` stopped the best start.
    n_steps_ : int
        How many batches `partial_fit` has taken since the start, or since `fit`.
    labels_, n_iter_
        As in scikit-learn.

    References
    ----------
    Lloyd (1982), Least squares quantization in PCM, IEEE Transactions on Information Theory 28.

    Schubert and Rousseeuw (2021), Fast and eager k-medoids clustering, Information Systems 101.

    Examples
    --------
    >>> from gpuclust.estimators import KLeaders
    >>> model = KLeaders(2, medoids=True, random_state=0).fit([[0], [1], [2], [10], [11], [12]])
    >>> sorted(model.medoid_indices_.tolist()), model.inertia_
    ([1, 4], 4.0)
    """

    cluster_centers_: Any

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: MetricChoice = "euclidean",
        metric_params: dict[str, Any] | None = None,
        medoids: bool = False,
        refine: bool | None = None,
        backend: BackendChoice = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.metric_params = metric_params
        self.medoids = medoids
        self.refine = refine
        self.backend = backend

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the leaders. Rows of weight 0 get a label, and take no other part."""
        return self._fit(X, sample_weight)

    def _has_means(self) -> bool:
        metric = _base.known_metric(self.metric) if isinstance(self.metric, str) else None
        return not self.medoids and has_means(metric)

    @available_if(_has_means)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Move means or directions by one batch of a stream. The first needs `n_clusters` rows.

        `labels_` and `inertia_` then describe how the rows of this batch joined their clusters.
        """
        batches = MiniBatches(self.metric, self.backend)
        if hasattr(self, "cluster_centers_"):
            X, stream = _base.read_new(self, X), self._stream()
            rows, weights = batches.read(X, stream.leaders.dtype), weigh(sample_weight, X)
        else:
            X = _base.read_fitting(self, X)
            rows, weights = batches.read(X), weigh(sample_weight, X)
            stream = self._first_stream(X, weights)
        stream, self.labels_, self.inertia_ = batches.add(stream, rows, weights)
        self.cluster_centers_, self._weights, self._cost = stream
        self.n_steps_ += 1
        return self

    def _first_stream(self, X: Any, weights: HostArray) -> Stream:
        """Leaders from a sample of the first batch, whose rows have yet to join them."""
        k, n_iter = as_count(self.n_clusters, "n_clusters"), as_count(self.max_iter, "max_iter")
        drawn, weights = coreset(weights, k)
        self._fit(rows_of(X, drawn), weights, refine=None, max_iter=min(n_iter, FIRST_ITERATIONS))
        return self._stream().faded()

    def _stream(self) -> Stream:
        leaders = as_observations(self.cluster_centers_, "cluster_centers_")
        shape = len(self._weights), self.n_features_in_
        if leaders.shape != shape or self._placing != CentrePlacing(get_metric(self.metric).name):
            raise ValueError(
                "The metric or the shape of cluster_centers_ has changed since the last batch. "
                "Start a new estimator, with the centres as init."
            )
        return Stream(leaders, self._weights, self._cost)

    def _fit(self, X: Any, sample_weight: Any, **effort: Any) -> Self:
        X = _base.read_fitting(self, X)
        n_rows, params = X.shape[0], _base.read_metric_params(self.metric_params)
        self._check_parameters(n_rows)
        rule, weights = choose_rule(self.metric, self.medoids, params), weigh(sample_weight, X)
        kept = np.flatnonzero(weights)
        if is_precomputed := self.metric == "precomputed":
            require_square(given := as_array(X, "X"))
            X = completed(given, hollow=True)
        rows = X
        if len(kept) < n_rows:
            rows = X[np.ix_(kept, kept)] if is_precomputed else rows_of(X, kept)
        starts = self._starts(X, kept if rule is None else None)
        found = self._best_partition(rows, weights[kept], starts, params | effort)
        repeats = np.minimum(np.arange(self.n_clusters), found.leaders.shape[0] - 1)
        self.cluster_centers_ = None if is_precomputed else rows_of(found.leaders, repeats)
        self.medoid_indices_ = None if found.medoids is None else kept[found.medoids[repeats]]
        self._placing: CentrePlacing | MedoidPlacing
        if rule is not None:
            self._placing = CentrePlacing(get_metric(self.metric).name)
        elif is_precomputed:
            self._placing = MedoidPlacing(None, fitted_on_triangle=X is not given)
        else:
            self._placing = MedoidPlacing(fit_metric(rows, self.metric, **params))
        self.labels_ = found.labels if rows is X else self._placing.labels(X, *self._leaders())
        self.inertia_, self.n_iter_ = found.criterion, found.n_iter
        self.converged_, self._n_features_out = found.converged, len(repeats)
        self._weights = np.bincount(found.labels, weights[kept], len(repeats))
        self._cost, self.n_steps_ = found.criterion, 0
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> HostArray:
        """Fit, and give `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> HostArray:
        """Fit, and give each row's distances to the leaders."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> HostArray:
        """Give each row the label of its nearest leader. Under cosine, a row of zeros gets -1."""
        X = _base.read_new(self, X)
        return labels_or_none(lambda rows: self._placing.labels(rows, *self._leaders()), X)

    def transform(self, X: Any) -> HostArray:
        """Compute each row's distance to each leader, under the metric."""
        X = _base.read_new(self, X)
        return self._placing.distances(X, *self._leaders())

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The criterion of X under the fitted leaders, negated so that higher is better."""
        X = _base.read_new(self, X)
        return -float(np.sum(weigh(sample_weight, X) * self._placing.costs(X, *self._leaders())))

    def _leaders(self) -> tuple[Any, BackendChoice]:
        """Read on each call, as users reorder or replace `cluster_centers_`."""
        centres = self.cluster_centers_
        if centres is not None and np.shape(centres)[:1] == (0,):
            raise ValueError("cluster_centers_ has no rows. Keep at least one, or fit again.")
        return self.medoid_indices_ if centres is None else centres, self.backend

    def _check_parameters(self, n_rows: int) -> None:
        require_choice(self.algorithm, "algorithm", ("lloyd", "elkan"))
        read_switch(self.copy_x, "copy_x")
        if not isinstance(self.verbose, bool):
            as_count(self.verbose, "verbose", lowest=0)
        if as_count(self.n_clusters, "n_clusters") > n_rows:
            raise ValueError(f"n_clusters is {self.n_clusters}, but X has n_samples={n_rows}.")

    def _starts(self, X: Any, eligible: HostArray | None) -> Iterator[dict[str, Any]]:
        """The arguments for each call of `kleaders`. Medoids come from the eligible rows."""
        init, seed = self.init, self.random_state
        is_drawn = callable(init) or (isinstance(init, str) and init == "random")
        automatic = AUTOMATIC_STARTS if is_drawn else 1
        n_init = automatic if self.n_init == "auto" else as_count(self.n_init, "n_init")
        seed = check_random_state(None) if seed is None else seed
        if isinstance(init, str):
            yield {"init": init, "n_init": n_init, "random_state": seed}
            return
        given = [init]
        if callable(init):
            random = seed if isinstance(seed, np.random.Generator) else check_random_state(seed)
            rows = _base.for_own_function(X)
            given = [init(rows, self.n_clusters, random_state=random) for _ in range(n_init)]
        elif n_init > 1:
            message = f"Given leaders are one start, so n_init={n_init} counts as 1."
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        for leaders in given:
            if eligible is not None:
                leaders = medoids_among(leaders, self.n_clusters, X.shape[0], eligible)
            yield {"init": leaders, "random_state": seed}

    def _best_partition(
        self, X: Any, weights: HostArray, starts: Iterator[dict[str, Any]], params: dict[str, Any]
    ) -> LeaderPartition:
        shared = "metric", "medoids", "refine", "max_iter", "tol", "backend"
        options = {name: getattr(self, name) for name in shared}
        progress = True if self.verbose else None
        search: Any = partial(
            kleaders, X, sample_weight=weights, progress=progress, **options | params
        )
        k = min(self.n_clusters, len(weights))
        fits = (search(k, **start) for start in (starts if k == self.n_clusters else [{}]))
        try:
            found = min(fits, key=lambda fit: fit.criterion)
        except TooFewDistinctRowsError as error:
            found = search(error.n_distinct)  # Each distinct row leads, whatever the start.
        if (n_found := found.leaders.shape[0]) < self.n_clusters:
            message = (
                f"X has only {counted(n_found, 'distinct row')} of positive weight, so "
                f"the rest of the {self.n_clusters} clusters are empty."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return found

    def __sklearn_tags__(self) -> Any:
        tags = _base.tagged_for_metric(super().__sklearn_tags__(), self.metric, self.metric_params)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@stored
class KMeans(KLeaders):
    """Lloyd's k-means from k-means++, as a drop-in for scikit-learn's class.

    It also has `partial_fit`, for streams.

    Parameters
    ----------
    n_clusters : int, default 8
        With fewer distinct rows than this, the fit warns and repeats its last centre.
    init : "k-means++", "random", array_like or callable, default "k-means++"
        A function is called for each start, as `init(X, n_clusters, random_state=...)`.
    n_init : "auto" or int, default "auto"
        "auto" is ten starts for "random" or a function, and otherwise one.
    max_iter : int, default 300
        The most iterations in one descent. A low value also shortens refinement.
    tol : float, default 1e-4
        Stop when the centres' squared shifts add up to this share of the columns' mean variance,
        and gain at most this share of the inertia.
    verbose : int, default 0
        Above 0, show a progress bar even without a terminal.
    random_state : int, RandomState, Generator or None, optional
        None draws from NumPy's global state. A number gives the result of `kleaders` for it.
    copy_x : bool, default True
        X is never changed, which satisfies either value.
    algorithm : {"lloyd", "elkan"}, default "lloyd"
        Both give the same clusters, and each backend chooses its own bounds.
    refine : bool, default False
        Search on from the first local optimum, as `KLeaders` does by default.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The means.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    inertia_ : float
        The weighted sum of the rows' squared distances to their centres.
    n_iter_, converged_, n_steps_
        As for `KLeaders`.

    References
    ----------
    Lloyd (1982), Least squares quantization in PCM, IEEE Transactions on Information Theory 28.

    Arthur and Vassilvitskii (2007), k-means++: the advantages of careful seeding, SODA.

    Examples
    --------
    >>> from gpuclust.estimators import KMeans
    >>> model = KMeans(2, init=[[0], [10]]).fit([[0], [1], [10], [11]])
    >>> model.predict([[2], [9]]), model.inertia_
    (array([0, 1]), 1.0)
    """

    metric, metric_params, medoids = "euclidean", None, False

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        refine: bool = False,
        backend: BackendChoice = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.refine = refine
        self.backend = backend


def rows_of(table: Any, rows: HostArray) -> Any:
    return getattr(table, "iloc", table)[rows]


def weigh(sample_weight: Any, X: Any) -> HostArray:
    """Read weights as scikit-learn gives them: one number stands for all, and 0 is allowed."""
    if sample_weight is None:
        return np.ones(X.shape[0])
    given = as_array(sample_weight, "sample_weight")
    return as_sample_weight(
        given if given.ndim else np.full(X.shape[0], given), X.shape[0], zeros=True
    )
