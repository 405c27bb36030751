"""Each row's k nearest neighbours, exactly."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._core import (
    ProgressBar,
    ProgressChoice,
    compiles_in,
    counted,
    like_input,
    on_callers_device,
)
from gpuclust._core.arguments import as_count, read_switch
from gpuclust._core.hints import MatrixLike
from gpuclust._measuring import MetricChoice
from gpuclust.neighbors._search import Search, read_search
from gpuclust_kernels import BackendChoice, workloads
from gpuclust_kernels.runtime import Array, HostArray, require_memory

BYTES_PER_NEIGHBOUR = 64
"""Its entry in the result, and in the lists and buffers of the search."""


@on_callers_device
@compiles_in(seconds=8)
def knn(
    X: MatrixLike,
    k: int,
    metric: MetricChoice = "euclidean",
    *,
    queries: MatrixLike | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> tuple[Array, Array]:
    """Find the exact k nearest neighbours in X of each of its rows, or of each query.

    The result is exactly what sorting each row of `cdist(queries, X, metric)` would give. Of
    rows that tie, the lower comes first.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_rows, n_features)
        One observation per row.
    k : int
        How many neighbours to find.
    metric : str, default "euclidean"
        Any metric of `pdist`, but for a Python function.
    queries : array_like of shape (n_queries, n_features), optional
        The rows to search from. By default these are the rows of X, and a row is not its own
        neighbour, although a copy of it is.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    distances : array of shape (n_queries, k)
        From the nearest on. They are float32 if the data is, and otherwise float64.
    indices : array of shape (n_queries, k)
        The positions of those rows in X.

    Examples
    --------
    >>> import gpuclust
    >>> distances, indices = gpuclust.knn([[0], [1], [5]], 1)
    >>> distances.ravel(), indices.ravel()
    (array([1., 1., 4.]), array([1, 0, 1]))
    """
    distances, indices = find_nearest(read_search(X, queries, metric, params), k, backend, progress)
    return like_input(distances, X), like_input(indices, X)


@on_callers_device
@compiles_in(seconds=8)
def knn_graph(
    X: MatrixLike,
    k: int,
    metric: MetricChoice = "euclidean",
    *,
    queries: MatrixLike | None = None,
    include_self: bool = False,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> Any:
    """Build the exact k-nearest-neighbour graph, as a sparse matrix of distances.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_rows, n_features)
        One observation per row.
    k : int
        How many neighbours to find.
    metric : str, default "euclidean"
        Any metric of `pdist`, but for a Python function.
    queries : array_like of shape (n_queries, n_features), optional
        The rows to search from. By default these are the rows of X, and a row is not its own
        neighbour, although a copy of it is.
    include_self : bool, default False
        Also store each row's distance of 0 to itself, first and beside its k neighbours, as
        scikit-learn's `KNeighborsTransformer` does.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    scipy.sparse.csr_matrix of shape (n_queries, n_rows)
        Each row's entries are stored from the nearest on, zeros included, as scikit-learn's
        `metric="precomputed"` wants them. It is not symmetric.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.knn_graph([[0], [1], [5]], 1).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """
    from scipy.sparse import csr_matrix

    if read_switch(include_self, "include_self") and queries is not None:
        raise ValueError("include_self applies only without queries, which are no rows of X.")
    search = read_search(X, queries, metric, params)
    distances, indices = find_nearest(search, k, backend, progress)
    n = len(indices)
    if include_self:
        distances, indices = np.insert(distances, 0, 0, axis=1), np.c_[np.arange(n), indices]
    starts = indices.shape[1] * np.arange(n + 1)
    return csr_matrix((distances.ravel(), indices.ravel(), starts), shape=(n, len(search.targets)))


def find_nearest(
    search: Search, k: Any, backend: BackendChoice, progress: ProgressChoice
) -> tuple[HostArray, HostArray]:
    n, k, is_self = len(search.rows), as_count(k, "k"), search.queries is None
    if k > len(search.targets) - is_self:
        own = ", and a row is not its own neighbour" * is_self
        raise ValueError(f"k is {k:,}, but X has only {counted(len(search.targets), 'row')}{own}.")
    job, route = f"Finding {k:,} neighbours of {n:,} rows", "Lower k, or pass queries in blocks."
    require_memory(BYTES_PER_NEIGHBOUR * n * k, job, route)
    engine = search.backend(
        backend, lambda: workloads.nearest(search.targets, search.n_pairs, n, k)
    )
    if not n:
        return np.empty((0, k), search.targets.dtype), np.empty((0, k), np.int64)
    bar = ProgressBar(progress, "neighbours", remedy="Search fewer rows or columns.")
    with search.naming_bad_pairs(), bar as report:
        distances, indices = engine.k_nearest(*search.loaded(engine), k, report)
    if distances.min() < 0:
        raise ValueError("knn met a negative distance. A metric of your own must give at least 0.")
    return distances, indices
