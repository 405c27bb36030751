"""k-means (Lloyd 1982) and its relatives for other metrics, under one name: k-leaders.

A cluster's leader is its mean, its unit direction (spherical k-means), its median (k-medians) or
its medoid (k-medoids). This is the entry point: `_descent` has Lloyd's iteration, `_seeding` the
starts, and `_refining` and `_medoids` the search beyond the first local optimum.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressBar, ProgressChoice, compiles_in, on_callers_device
from gpuclust._core.arguments import as_count, read_generator, read_switch
from gpuclust._core.arrays import as_floats, as_sample_weight, is_dask, like_input
from gpuclust._core.hints import MatrixLike
from gpuclust._core.reprs import short_repr
from gpuclust._frames.columns import in_order_of, names_of
from gpuclust._measuring import MetricChoice, get_metric, naming_bad_pairs, numpy_seconds, read_rows
from gpuclust._measuring.empty_rows import labels_or_none
from gpuclust._measuring.matrices import as_matrix
from gpuclust._measuring.sources import part_of
from gpuclust._measuring.squares import refuse_square
from gpuclust._stored.marking import stored
from gpuclust.partition import _methods, _request
from gpuclust.partition._descent import Solution
from gpuclust.partition._methods import CentreRule, CentreSearch, MedoidSearch, SearchOptions, Steps
from gpuclust.partition._seeding import random_rows, spread_rows, takes_rounds
from gpuclust.partition.placing import NearestCentre, NearestColumn, NearestMedoid
from gpuclust_kernels import BackendChoice, Matrix, Rows, Source, get_backend, workloads
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.ties import SUMS_TIE
from gpuclust_kernels.runtime import (
    Array,
    HostArray,
    host_dtype,
    is_sparse,
    require_memory,
    to_host,
)

SAME_OPTIMUM = 1e-6
"""Starts whose criteria differ by less than this share count as having reached the same one."""

UNCOMPILED_SPEEDUP = 4
"""How much faster than on NumPy k-means runs with SciPy's distances."""


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class LeaderPartition:
    """The clusters of k-means or one of its relatives, as `kleaders` returns them.

    Attributes
    ----------
    labels
        Each row's cluster, from 0. No cluster is empty. A Dask array if X came from Dask.
    leaders
        The cluster centres, a row for each. With `metric="precomputed"`, the medoids' row numbers.
    medoids
        The leaders' row numbers if they are medoids, and otherwise None.
    criterion
        The inertia: the weighted sum of the rows' distances to their centres, squared for k-means.
    n_iter
        The best start's iterations, without those of the trials that refinement makes.
    converged
        False if `max_iter` stopped that start.
    n_best
        How many of the starts reached this criterion.
    """

    labels: Array
    leaders: Array
    medoids: Array | None
    criterion: float
    n_iter: int
    converged: bool
    n_best: int
    _label: NearestCentre | NearestMedoid | NearestColumn = field(repr=False)

    @on_callers_device
    def predict(self, X: MatrixLike) -> Array:
        """Give each new row the label of its nearest centre.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_new, n_features)
            After `metric="precomputed"`, each new row's distances to all the fitted rows.

        Returns
        -------
        array of shape (n_new,)
            Under cosine, a row of zeros gets -1. A Dask array or frame gets a lazy Dask array.

        Examples
        --------
        >>> import gpuclust
        >>> gpuclust.kleaders([[0], [1], [10], [11]], 2, init=[[0], [10]]).predict([[2], [9]])
        array([0, 1])
        """
        label = partial(labels_or_none, self._label)
        if is_dask(X):
            from gpuclust.partition._dask.leaders import predict_lazily

            return predict_lazily(label, X)
        return like_input(label(X), X)


@on_callers_device
@compiles_in(seconds=10)
def kleaders(
    X: MatrixLike,
    n_clusters: int,
    *,
    metric: MetricChoice | None = None,
    medoids: bool = False,
    init: str | ArrayLike = "k-means++",
    n_init: int = 1,
    refine: bool | None = None,
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: ArrayLike | None = None,
    random_state: int | np.random.Generator | None = 0,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> LeaderPartition:
    """Cluster rows by k-means, spherical k-means, k-medians or k-medoids.

    The metric decides which. A cluster's centre, of any of these kinds, is called its leader.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_rows, n_features)
        One observation per row, or condensed or square distances with `metric="precomputed"`.
        Under euclidean and cosine it may be a Dask array or frame, whose rows stay on the workers.
    n_clusters : int
        From 1 to the number of distinct rows.
    metric : str, optional
        "euclidean", the default, gives k-means; "cosine" spherical k-means, whose leaders are unit
        directions; and "cityblock" k-medians. Any other metric of `pdist`, or "precomputed", gives
        k-medoids.
    medoids : bool, default False
        Use medoids whatever the metric.
    init : "k-means++", "random" or array_like, default "k-means++"
        How to choose the first leaders, or those leaders. Medoids are given as row numbers.
    n_init : int, default 1
        How many starts to make. The best is kept.
    refine : bool, optional
        Search on from the first local optimum. On by default, unless leaders are given.
    max_iter : int, default 300
        The most iterations in one descent. A low value also shortens refinement.
    tol : float, default 1e-4
        Means and directions also count as converged when their squared shifts add up to this
        share of the columns' mean variance, and gain at most this share of the criterion.
    sample_weight : array_like of shape (n_rows,), optional
        Weights, which count in the seeding, the leaders and the criterion. Rows of weight 0 get a
        label, and take no other part. With Dask, weights must be positive.
    random_state : int, numpy.random.Generator or None, default 0
        The seed. None gives a different result each time.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute. A seed gives the same partition on each.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, for medoids.

    Returns
    -------
    LeaderPartition
        With `labels`, the centres as `leaders`, the inertia as `criterion`, and `predict`.

    References
    ----------
    Lloyd (1982), Least squares quantization in PCM, IEEE Transactions on Information Theory 28.

    Arthur and Vassilvitskii (2007), k-means++: the advantages of careful seeding, SODA.

    Schubert and Rousseeuw (2021), Fast and eager k-medoids clustering, Information Systems 101.

    Examples
    --------
    >>> import gpuclust
    >>> found = gpuclust.kleaders([[0], [1], [10], [11]], 2)
    >>> found.leaders[found.labels].ravel()  # Each row's centre.
    array([ 0.5,  0.5, 10.5, 10.5])
    >>> found.criterion
    1.0
    """
    is_named, metric = metric is not None, "euclidean" if metric is None else metric
    given = _request.is_given(init, as_count(n_init, "n_init"), "leaders")
    effort = SearchOptions(
        not given if refine is None else read_switch(refine, "refine"),
        as_count(max_iter, "max_iter"),
        _request.read_tolerance(tol),
        read_generator(random_state),
    )
    rule = choose_rule(metric, read_switch(medoids, "medoids"), params)
    label: NearestCentre | NearestMedoid | NearestColumn
    if is_dask(X):
        from gpuclust.partition._dask.leaders import BlockedSearch

        with ProgressBar(progress, "k-leaders") as report:
            blocked = BlockedSearch(
                X, n_clusters, rule, sample_weight, backend, Steps(report, n_init), kleaders
            )
            best, n_best = best_of(partial(blocked.run, init, effort), n_init)
        label = NearestCentre(best.leaders, blocked.reading.rule.name, blocked.names, backend)
        facts = best.criterion, best.n_iter, best.converged, n_best
        labels = blocked.labels_of(best, label)
        return LeaderPartition(labels, best.leaders.copy(), None, *facts, label)

    names = names_of(X)
    source: Source | None = None
    if metric == "precomputed":
        source = as_matrix(as_floats(X, "X"))
        table, n, width = source.values, len(source), 1
    elif rule is None:
        source = read_rows(X, metric, params)
        table, n, width = source.blocks[0], len(source), source.n_columns
    else:
        table = _request.read_table(X)
        n, width = table.shape
    if n == 0:
        raise ValueError("X has no rows, so there is nothing to cluster.")
    if not is_named and not is_sparse(table):
        refuse_square(table, "X")
    k = as_count(n_clusters, "n_clusters", n)
    weights = as_sample_weight(sample_weight, n, zeros=True)
    if not weights.all():
        kept = _request.weighted_rows(weights, k)
        if given and rule is None:
            init = medoids_among(init, k, n, kept)
        params |= {"metric": metric, "medoids": medoids, "init": init, "n_init": n_init}
        params |= {"refine": refine, "max_iter": max_iter, "tol": tol}
        params |= {"random_state": effort.random, "backend": backend, "progress": progress}
        part = kleaders(part_of(X, kept, metric), k, sample_weight=weights[kept], **params)
        return with_weightless_rows(part, X, kept, source)
    if rule and is_sparse(table):  # The result has them dense, and a copy for `predict`.
        job = f"Keeping {k:,} leaders of {width:,} columns"
        require_memory(2 * k * width * table.dtype.itemsize, job, "Use fewer clusters or columns.")
    # Guesses for `auto`, where only the order of magnitude matters: sums cost about 8 leaders, a
    # medoid is sought among an eighth of the rows, and refining triples a descent's 20 passes.
    stored_width = table.nnz // n + 1 if is_sparse(table) else width
    pairs = n * (k + 8) if rule else n * max(k, n // 8)
    n_passes = n_init * (60 if effort.refine else 20)
    work = partial(workloads.means, table, k, n_passes) if rule and rule.mass else None
    seconds = n_passes * numpy_seconds(pairs, stored_width)
    uncompiled = seconds / UNCOMPILED_SPEEDUP if work and not is_sparse(table) else seconds
    engine = get_backend(backend, table, seconds, work, uncompiled)

    with ProgressBar(progress, "k-leaders") as report:
        steps = Steps(report, n_init)
        search: CentreSearch | MedoidSearch
        if rule:
            search = CentreSearch(engine, table, rule, weights, steps.tick)
        else:
            assert source is not None
            search = MedoidSearch(engine, source, weights, steps.tick)

        def first_leaders() -> Array:
            if given:
                return search.given(in_order_of(names, init, "init"), k)
            if init == "random":
                return search.from_rows(random_rows(weights, k, effort.random))
            seeding = engine.seeding(search.source, weights, search.squared)
            in_rounds = search.squared and takes_rounds(k, width)
            rows = spread_rows(seeding, weights, k, effort.random, steps.seeded, in_rounds)
            return search.from_rows(rows)

        def one_start() -> Solution:
            with naming_bad_pairs(search.source) if rule is None else nullcontext():
                found = search.run(first_leaders(), effort)
            steps.finish_start()
            return found

        best, n_best = best_of(one_start, n_init)
        best = search.at_own_scale(best) if isinstance(search, CentreSearch) else best

    leaders, positions = best.leaders, None if rule else like_input(best.leaders, X)
    shown = like_input(leaders.copy(), X)
    if rule:
        label = NearestCentre(leaders, rule.name, names, backend)
    elif isinstance(source, Rows):
        label = NearestMedoid(source.take(leaders), backend)
        shown = _request.rows_as_given(X, leaders, source)
    else:
        label = NearestColumn(leaders, n, host_dtype(table))
    facts = best.criterion, best.n_iter, best.converged, n_best
    return LeaderPartition(like_input(best.labels, X), shown, positions, *facts, label)


def with_weightless_rows(
    part: LeaderPartition, X: Any, kept: HostArray, source: Source | None
) -> LeaderPartition:
    """Extend the partition of the `kept` rows to all rows of X."""
    if part.medoids is not None:
        medoids = kept[to_host(part.medoids)]
        part = replace(part, medoids=like_input(medoids, X))
    if isinstance(source, Matrix):
        label = NearestColumn(medoids, len(source), source.dtype)
        part = replace(part, leaders=like_input(medoids.copy(), X), _label=label)
        host = ArrayBackend()
        labels = closest(host.distances_between(host.load(source), None, medoids)).partners
    else:
        labels = to_host(part._label(X)).copy()
    labels[kept] = to_host(part.labels)
    return replace(part, labels=like_input(labels, X))


def medoids_among(init: Any, k: int, n_rows: int, eligible: HostArray) -> HostArray:
    """Read the given medoids, and number them among the rows of positive weight."""
    medoids = _request.read_positions(init, k, n_rows)
    if (weightless := np.setdiff1d(medoids, eligible)).size:
        raise ValueError(f"init names row {weightless[0]} as a medoid, but its weight is 0.")
    return np.searchsorted(eligible, medoids)


def choose_rule(metric: MetricChoice, medoids: bool, params: dict[str, Any]) -> CentreRule | None:
    """The kind of centre that suits the metric, or None for medoids."""
    named = None if metric == "precomputed" else get_metric(metric)
    medoids = medoids or isinstance(metric, Measure)
    rule = None if medoids or named is None else _methods.CENTRE_RULES.get(named)
    if params and (rule or named is None):
        hint = " To weight features, scale the columns." if rule and "w" in params else ""
        hint = " Missing cells need medoids=True." if rule and "missing" in params else hint
        raise TypeError(f"Unexpected argument {next(iter(params))!r}.{hint}")
    return rule


def best_of(one_start: Callable[[], Solution], n_init: int) -> tuple[Solution, int]:
    best = one_start()
    criteria = [best.criterion]
    for _ in range(n_init - 1):
        found = one_start()
        criteria.append(found.criterion)
        if found.criterion < best.criterion * (1 - SUMS_TIE):
            best = found
    return best, sum(criterion <= best.criterion * (1 + SAME_OPTIMUM) for criterion in criteria)
