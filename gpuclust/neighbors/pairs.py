"""All close pairs of rows, without the matrix of all distances."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from gpuclust._core import as_length, as_memory_limit, compiles_in, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._core.progress import ProgressBar, ProgressChoice
from gpuclust._measuring import MetricChoice
from gpuclust.neighbors._search import Search, read_search
from gpuclust_kernels import Backend, BackendChoice, workloads
from gpuclust_kernels.runtime import HostArray, free_host_memory, require_memory, to_host

BYTES_PER_PAIR = 64
"""At the peak each pair is held twice as coordinates and twice in compressed rows."""

ROWS_TO_SAMPLE = 1024


@on_callers_device
@compiles_in(seconds=5)
def pairs_within(
    X: MatrixLike,
    threshold: float,
    metric: MetricChoice = "euclidean",
    *,
    queries: MatrixLike | None = None,
    memory_limit: float | str | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> Any:
    """Find every pair of rows whose distance is at most `threshold`: an exact radius search.

    The pairs and their distances are exactly those of `pdist(X, metric) <= threshold`,
    or with `queries`, of `cdist(queries, X, metric) <= threshold`.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_rows, n_features)
        One observation per row.
    threshold : float
        The largest distance to keep.
    metric : str, default "euclidean"
        Any metric of `pdist`, but for a Python function.
    queries : array_like of shape (n_queries, n_features), optional
        Pair these rows with those of X, instead of X with itself.
    memory_limit : int or str, optional
        The most memory for the pairs that are found, in bytes or as a size such as "4GB".
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_rows, n_rows) or (n_queries, n_rows)
        Without `queries` it is symmetric, with nothing on the diagonal. A distance of 0 is stored
        too, so read the pairs with `tocoo()`, not with `nonzero()`.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.pairs_within([[0], [1], [5]], 2).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    threshold, limit = as_length(threshold, "threshold"), as_memory_limit(memory_limit)
    search = read_search(X, queries, metric, params)
    dtype, n_pairs = search.targets.dtype, search.n_pairs
    engine = search.backend(backend, lambda: workloads.close_pairs(search.targets, n_pairs))
    threshold = in_type(threshold, dtype)
    found = FoundPairs(search, limit)
    bar = ProgressBar(progress, "close pairs", remedy="Search fewer rows or columns.")
    with search.naming_bad_pairs(), bar as report:
        if n_pairs:
            search = search.loaded(engine)
            if n_pairs > 8 * ROWS_TO_SAMPLE**2 and not found.could_hold(n_pairs):
                found.require_room(estimate_pairs(engine, search, threshold))
            engine.pairs_within(*search, threshold, found.add, report)
    return found.as_matrix()


def in_type(threshold: float, dtype: np.dtype[Any]) -> float:
    """The finite number of this type that distances are compared with."""
    return float(dtype.type(min(threshold, float(np.finfo(dtype).max))))


def estimate_pairs(engine: Backend, search: Search, threshold: float) -> int:
    """Estimate from a sample, on the low side, so that only hopeless jobs are refused for it."""
    random, sides = np.random.default_rng(0), (search.rows, search.targets)
    i, j = (random.integers(len(side), size=ROWS_TO_SAMPLE) for side in sides)
    tile = engine.empty((ROWS_TO_SAMPLE, ROWS_TO_SAMPLE), search.targets.dtype)
    engine.cdist(search.rows.take(i), search.targets.take(j), tile)
    is_close = to_host(tile) <= threshold
    if search.queries is None:
        is_close &= i[:, None] != j
    error = sum(is_close.mean(axis=side).std() for side in (0, 1)) / math.sqrt(ROWS_TO_SAMPLE)
    return int(max(is_close.mean() - 4 * error, 0) * search.n_pairs)


class FoundPairs:
    """Pairs that arrive from any thread in any order, for as long as their matrix will fit."""

    def __init__(self, search: Search, memory_limit: int | None) -> None:
        self.shape, self.is_symmetric = (
            (len(search.rows), len(search.targets)),
            search.queries is None,
        )
        self.dtype, self.memory_limit = search.targets.dtype, memory_limit
        self.index_type = np.int32 if max(self.shape) < 1 << 31 else np.int64
        self.free = free_host_memory()
        self.lock, self.count = threading.Lock(), 0
        no_rows = np.empty(0, self.index_type)
        self.parts = [(no_rows, no_rows, np.empty(0, self.dtype))]

    def could_hold(self, n_pairs: int) -> bool:
        return BYTES_PER_PAIR * n_pairs <= min(self.free, self.memory_limit or self.free)

    def require_room(self, n_pairs: int) -> None:
        job, route = f"A result of {n_pairs:,} or more pairs", "Lower the threshold."
        require_memory(BYTES_PER_PAIR * n_pairs, job, route, self.memory_limit, lambda: self.free)

    def add(self, first: HostArray, second: HostArray, distances: HostArray) -> None:
        with self.lock:
            self.count += len(first)
            self.require_room(self.count)
        ends = first.astype(self.index_type), second.astype(self.index_type)
        self.parts.append((*ends, distances.astype(self.dtype)))

    def as_matrix(self) -> Any:
        from scipy.sparse import csr_array

        first, second, distances = zip(*self.parts, strict=True)
        if self.is_symmetric:
            first, second, distances = first + second, second + first, distances + distances
        ends, values = (np.concatenate(first), np.concatenate(second)), np.concatenate(distances)
        del first, second, distances, self.parts
        return csr_array((values, ends), shape=self.shape)
