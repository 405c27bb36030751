"""Agglomerative clustering."""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import (
    as_memory_limit,
    as_sample_weight,
    compiles_in,
    described,
    on_callers_device,
)
from gpuclust._core.hints import MatrixLike
from gpuclust._core.progress import ProgressBar, ProgressChoice
from gpuclust._measuring import backend_for, read_source
from gpuclust._measuring.matrices import MatrixWithInfinity
from gpuclust._measuring.metrics import MetricChoice, get_metric, is_function, naming_bad_pairs
from gpuclust.hierarchy._constrained import backend_for_graph, find_merges_on_graph, rule_on_graph
from gpuclust.hierarchy._merges import find_merges, linkage_matrix
from gpuclust.hierarchy.connectivity import read_graph
from gpuclust.hierarchy.ordering import ordered, require_orderable
from gpuclust_kernels import Backend, BackendChoice, Rows, Source, workloads
from gpuclust_kernels.formulas.catalogue import EUCLIDEAN_WITH_MISSING
from gpuclust_kernels.formulas.linkages import FLEXIBLE, LINKAGES, Linkage, flexible_linkage
from gpuclust_kernels.formulas.metric import Metric
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.runtime import HostArray, Progress, no_progress

LinkageName = Literal[
    "single", "complete", "average", "weighted", "centroid", "median", "ward", "flexible"
]


@on_callers_device
@compiles_in(seconds=20)
def linkage(
    y: MatrixLike,
    method: LinkageName | Linkage = "single",
    metric: MetricChoice | None = None,
    optimal_ordering: bool = False,
    *,
    connectivity: Any = None,
    beta: float | None = None,
    sample_weight: ArrayLike | None = None,
    memory_limit: float | str | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> HostArray:
    """Build a tree by agglomerative hierarchical clustering, like SciPy's `linkage`.

    The two closest clusters merge until one is left. `cut` turns the tree into labels.

    Parameters
    ----------
    y : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or
        square distances with `metric="precomputed"`. Merges that have to cross an infinite
        distance come last, at an infinite height.
    method : str or Linkage, default "single"
        One of single, complete, average, weighted, flexible, centroid, median and ward. The
        last three need Euclidean distances.
    metric : str, optional
        How observations are compared; see `pdist`. Euclidean if none is named.
    optimal_ordering : bool, default False
        Flip branches so that neighbouring leaves are as close as they can be. This takes
        at most 15,000 rows; see `optimal_leaf_ordering`.
    connectivity : sparse matrix or array_like of shape (n_rows, n_rows), optional
        As in scikit-learn, only clusters that an edge joins may merge, and any cell but 0 is an
        edge. Single, complete, average and weighted linkage then count only the distances along
        edges. A graph in several parts is completed, with a `DisconnectedGraphWarning`.
    beta : float, default -0.25
        For the flexible method, from -1 up to but not including 1. Lower values give tighter
        clusters, 0 is weighted linkage, and higher values chain.
    sample_weight : array_like of shape (n_rows,), optional
        Positive weights. A weight of 3 acts as three adjacent copies of the row. The flexible
        method takes none.
    memory_limit : int or str, optional
        The most working memory to use, in bytes or as a size such as "4GB".
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute. Every backend follows the same tie rule.
    progress : bool or callable, optional
        By default long work shows a bar on a terminal or in a notebook. A function is called
        with the work done and its total.
    **params
        The metric's parameters.

    Returns
    -------
    ndarray of shape (n_rows - 1, 4)
        SciPy's linkage matrix: two cluster numbers, a height and a count of rows for each merge.

    References
    ----------
    Lance and Williams (1967), A general theory of classificatory sorting strategies, The Computer
    Journal 9.

    Müllner (2011), Modern hierarchical, agglomerative clustering algorithms, arXiv:1109.2378.

    Examples
    --------
    >>> import gpuclust
    >>> Z = gpuclust.linkage([[0], [1], [10], [12]], "average")
    >>> Z
    array([[ 0. ,  1. ,  1. ,  2. ],
           [ 2. ,  3. ,  2. ,  2. ],
           [ 4. ,  5. , 10.5,  4. ]])
    >>> gpuclust.cut(Z, 2)
    array([0, 0, 1, 1])
    """
    if method == "flexible" and sample_weight is not None:
        raise ValueError(
            "flexible linkage takes no sample_weight, as its update has no sizes. Repeat the "
            'rows instead, or use method="average" or "ward".'
        )
    if method != "flexible" and beta is not None:
        params["beta"] = beta  # A metric of the user's own may have a parameter of that name.
    rule, source = get_linkage(method, beta), read_source(y, metric, params, allow_infinite=True)
    if rule.squared and metric not in (None, "precomputed") and not is_function(metric):
        named = source.measure.metric if isinstance(source, Rows) else get_metric(metric or "")
        require_suited(rule, named)
    sizes, limit = as_sample_weight(sample_weight, len(source)), as_memory_limit(memory_limit)
    if optimal_ordering:
        require_orderable(len(source), limit)
        if isinstance(source, MatrixWithInfinity):
            raise ValueError("optimal_ordering sums distances, so they must all be finite.")
    if connectivity is None:
        graph = None
        work = partial(workloads.hierarchy, source, rule)
        engine = backend_for(backend, source, limit, work, rule)
    else:
        graph, rule = read_graph(connectivity, len(source)), rule_on_graph(rule, source)
        engine = backend_for_graph(backend, source, graph, rule)
    with ProgressBar(progress, f"{rule.name} linkage") as report:
        job = Job(rule, sizes, limit, report)
        if graph is None:
            with naming_bad_pairs(source):
                merges = find_merges(engine, source, job)
        else:
            merges = find_merges_on_graph(engine, source, graph, job)
        report(len(source), len(source))
    Z = linkage_matrix(engine, merges, rule)
    return ordered(Z, engine, source, progress) if optimal_ordering else Z


def grow_tree(
    backend: Backend, source: Source, rule: Linkage, progress: Progress = no_progress
) -> HostArray:
    """The linkage matrix of data that has already been read and checked."""
    job = Job(rule, np.ones(len(source)), None, progress)
    return linkage_matrix(backend, find_merges(backend, source, job), rule)


def get_linkage(method: str | Linkage, beta: float | None = None) -> Linkage:
    """Look a method up. Only the flexible one reads `beta`."""
    if isinstance(method, Linkage):
        return method
    if not isinstance(method, str) or method not in LINKAGES:
        raise ValueError(f"Unknown method {described(method)}. Choose from {', '.join(LINKAGES)}.")
    if method != FLEXIBLE.name or beta is None:
        return LINKAGES[method]
    if isinstance(beta, bool) or not isinstance(beta, Real) or not -1 <= float(beta) < 1:
        raise ValueError(f"beta must be a number of at least -1 and below 1, but is {beta!r}.")
    return flexible_linkage(float(beta))


def require_suited(rule: Linkage, metric: Metric, argument: str = "method") -> None:
    if rule.squared and metric.geometry != "euclidean" and metric not in EUCLIDEAN_WITH_MISSING:
        raise ValueError(
            f"{rule.name} linkage is defined for Euclidean distances, not {metric.name}. "
            f'Use {argument}="average" or "complete" with that metric.'
        )
