"""Divisive analysis, or DIANA (Kaufman and Rousseeuw 1990)."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._measuring import LeafDistances, backend_for, read_source, require_room
from gpuclust._measuring.metrics import MetricChoice, naming_bad_pairs
from gpuclust.hierarchy._merges import matrix_of_tree
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.hierarchy.diana import split_all
from gpuclust_kernels.runtime import HostArray
from gpuclust_kernels.runtime.arrays import mirror_upper_triangle

MOST_ROWS_TO_SPLIT = 50_000


@on_callers_device
def diana(
    y: MatrixLike,
    metric: MetricChoice | None = None,
    *,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> HostArray:
    """Build a tree from the top by divisive analysis (DIANA), as R's `cluster::diana` does.

    The row that is farthest from the others on average starts a splinter group, and rows follow
    it while they are closer to that group than to those that stay. Ties go to the lowest row.

    This takes 8 bytes for each cell of a square matrix and about quadratic time, and is refused
    above 50,000 rows.

    Parameters
    ----------
    y : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Euclidean if none is named.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    ndarray of shape (n_rows - 1, 4)
        SciPy's linkage matrix. Each height is the diameter of the cluster that was split.

    References
    ----------
    Kaufman and Rousseeuw (1990), Finding Groups in Data, Wiley.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> hierarchy.diana([[0], [1], [10], [12]])
    array([[ 0.,  1.,  1.,  2.],
           [ 2.,  3.,  2.,  2.],
           [ 4.,  5., 12.,  4.]])
    """
    source = read_source(y, metric, params)
    n, route = len(source), 'linkage(y, "complete") also has diameters for heights, at any size.'
    require_room("DIANA", n, MOST_ROWS_TO_SPLIT, 8 * n**2, route)
    reader = LeafDistances(backend_for(backend, source), source, np.arange(n))
    with naming_bad_pairs(source), ProgressBar(progress, "DIANA") as report:
        distances = reader.upper_triangle()
        mirror_upper_triangle(distances)
        return matrix_of_tree(split_all(distances, report))
