"""The adding hierarchy, which takes its rows one at a time."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice, described, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._measuring import LeafDistances, backend_for, read_source, require_room
from gpuclust._measuring.metrics import MetricChoice, naming_bad_pairs
from gpuclust.hierarchy._merges import matrix_of_tree
from gpuclust_kernels import BackendChoice, count_pairs, get_backend
from gpuclust_kernels.hierarchy.insertion import LINKS, GrowingTree, insert_rows
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, spans

MOST_ROWS_TO_ADD = 200_000
MOST_ROWS_UNCOMPILED = 500
"""Plain Python measured 0.07 s for so many, and starting numba takes about a second."""

CELLS_PER_BAND = 1 << 22


@on_callers_device
def adding(
    y: MatrixLike,
    method: Literal["average", "single", "complete"] = "average",
    metric: MetricChoice | None = None,
    *,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> HostArray:
    """Build a tree incrementally, by inserting the rows one at a time in their order.

    A row descends from the root towards the nearer child, and joins the first cluster whose
    height is below its link to that cluster. The tree depends on the order of the rows.

    This takes quadratic time and linear memory, and is refused above 200,000 rows.

    Parameters
    ----------
    y : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    method : {"average", "single", "complete"}, default "average"
        The link between two groups: the mean, the least or the largest of their distances.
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
        SciPy's linkage matrix.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> hierarchy.cut(hierarchy.adding([[0], [10], [1], [12]]), 2)
    array([0, 1, 0, 1])
    """
    if method not in LINKS:
        raise ValueError(f"Unknown method {described(method)}. Choose from {', '.join(LINKS)}.")
    source = read_source(y, metric, params)
    n = len(source)
    require_room("The adding hierarchy", n, MOST_ROWS_TO_ADD, 200 * n, "Use linkage instead.")
    reader = LeafDistances(backend_for(backend, source), source, np.arange(n))
    insert = get_backend("numpy" if n <= MOST_ROWS_UNCOMPILED else "numba").compiled(insert_rows)
    tree = GrowingTree.for_rows(n)
    with naming_bad_pairs(source), ProgressBar(progress, "adding") as report:
        for band in spans(n, CELLS_PER_BAND // n, start=1):
            distances = reader.tile(band, slice(0, band.stop))
            with np.errstate(over="ignore"):
                insert(tree, distances, band.start, LINKS.index(method))
            report(count_pairs(band.stop), count_pairs(n))
        if not np.isfinite(tree.heights).all():
            raise NonFiniteDistanceError
    return matrix_of_tree(tree.merges())
