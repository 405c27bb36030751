"""Genie: single linkage that keeps the clusters' sizes from growing too uneven."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice, as_length, as_memory_limit, compiles_in
from gpuclust._core.devices import on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._measuring import MetricChoice, backend_for, naming_bad_pairs, read_source
from gpuclust.hierarchy._merges import find_merges, linkage_matrix
from gpuclust_kernels import BackendChoice, workloads
from gpuclust_kernels.formulas.linkages import SINGLE
from gpuclust_kernels.hierarchy.genie import Grove, order_edges
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.runtime import HostArray


@on_callers_device
@compiles_in(seconds=20)
def genie(
    X: MatrixLike,
    gini_threshold: float = 0.3,
    metric: MetricChoice | None = None,
    *,
    memory_limit: float | str | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> HostArray:
    """Build a tree by Genie, a single linkage that keeps the clusters' sizes even.

    It merges along the minimum spanning tree, the smallest clusters first while sizes are too
    uneven. Clusters may have any shape, but outliers do not become clusters.

    Parameters
    ----------
    X : array_like
        Observations, or finite distances, as for `linkage`.
    gini_threshold : float, default 0.3
        From 0 to 1. While the Gini index of the clusters' sizes is higher, a smallest cluster must
        merge next. Low values give even sizes, and 1 is single linkage.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Euclidean if none is named.
    memory_limit : int or str, optional
        The most working memory to use, in bytes or as a size such as "4GB".
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    ndarray of shape (n_rows - 1, 4)
        A linkage matrix. A merge that came before its turn is lowered to the height of the lowest
        later one, so cut it by `n_clusters`.

    References
    ----------
    Gagolewski, Bartoszuk and Cena (2016), Genie: a new, fast, and outlier-resistant hierarchical
    clustering algorithm, Information Sciences 363.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> X = [[0], [1], [2], [3], [7], [8], [9], [10], [30]]
    >>> hierarchy.cut(hierarchy.genie(X), 2)
    array([0, 0, 0, 0, 1, 1, 1, 1, 1])
    """
    if (threshold := as_length(gini_threshold, "gini_threshold")) > 1:
        raise ValueError(f"gini_threshold must be from 0 to 1, but is {gini_threshold}.")
    source, limit = read_source(X, metric, params, "X"), as_memory_limit(memory_limit)
    engine = backend_for(
        backend, source, limit, lambda: workloads.hierarchy(source, SINGLE), SINGLE
    )
    with naming_bad_pairs(source), ProgressBar(progress, "Genie") as report:
        edges = find_merges(engine, source, Job(SINGLE, np.ones(len(source)), limit, report))
        report(len(source), len(source))
    order, grove = np.empty(len(source) - 1, np.int64), Grove.of_singles(len(source))
    engine.compiled(order_edges)(edges.lower, edges.higher, threshold, grove, order)
    merges = edges.take(order)
    heights = np.minimum.accumulate(merges.heights[::-1])[::-1]
    return linkage_matrix(engine, merges._replace(heights=heights), SINGLE)
