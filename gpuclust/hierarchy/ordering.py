"""The order of a hierarchy's leaves."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressBar, ProgressChoice, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._measuring import LeafDistances, backend_for, read_source, require_room
from gpuclust._measuring.metrics import MetricChoice, naming_bad_pairs
from gpuclust.hierarchy.tree import Tree, as_linkage_matrix
from gpuclust_kernels import Backend, BackendChoice, Source, get_backend
from gpuclust_kernels.hierarchy import optimal_ordering
from gpuclust_kernels.hierarchy.optimal_ordering import ROWS_PER_BLOCK, SURELY_SHORTER, Branches
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, Progress, run_tasks

MOST_ROWS_TO_ORDER = 15_000
MOST_ROWS_UNCOMPILED = 100
"""Plain Python measured 0.02 s for so many, but that grows with up to the cube of the rows."""

STEPS_PER_TASK = 1 << 22


def leaf_order(Z: ArrayLike) -> HostArray:
    """List the rows as a dendrogram shows them, like SciPy's `leaves_list`.

    Parameters
    ----------
    Z : array_like of shape (n_rows - 1, 4)
        A linkage matrix.

    Returns
    -------
    ndarray of shape (n_rows,)
        Row numbers, from left to right.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> hierarchy.leaf_order(hierarchy.linkage([[0], [10], [1], [12]]))
    array([0, 2, 1, 3])
    """
    return Tree.of(Z).order


@on_callers_device
def optimal_leaf_ordering(
    Z: ArrayLike,
    y: MatrixLike,
    metric: MetricChoice | None = None,
    *,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> HostArray:
    """Flip branches so that the distances between neighbouring leaves have the least sum.

    This takes up to cubic time and 16 bytes for each cell of a square matrix, and is refused
    above 15,000 rows.

    Parameters
    ----------
    Z : array_like of shape (n_rows - 1, 4)
        A linkage matrix.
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
        The same merges, some with their two clusters swapped.

    References
    ----------
    Bar-Joseph, Gifford and Jaakkola (2001), Fast optimal leaf ordering for hierarchical clustering,
    Bioinformatics 17.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> X = [[1], [0], [12], [10]]
    >>> hierarchy.leaf_order(hierarchy.optimal_leaf_ordering(hierarchy.linkage(X), X))
    array([1, 0, 3, 2])
    """
    Z = as_linkage_matrix(Z, allow_infinite=True)
    require_orderable(len(Z) + 1)
    source = read_source(y, metric, params)
    return ordered(Z, backend_for(backend, source), source, progress)


def require_orderable(n_rows: int, memory_limit: int | None = None) -> None:
    route = "Keep the order that linkage gives, or order the leaders of two_stage."
    needed = 16 * n_rows**2
    require_room("Optimal leaf ordering", n_rows, MOST_ROWS_TO_ORDER, needed, route, memory_limit)


def ordered(Z: HostArray, engine: Backend, source: Source, progress: ProgressChoice) -> HostArray:
    tree, n = Tree.of(Z), len(Z) + 1
    reader = LeafDistances(engine, source, tree.order)
    if n < 3:
        return Z.copy()
    with naming_bad_pairs(source):
        distances = reader.upper_triangle()
    host = engine if n <= MOST_ROWS_UNCOMPILED else get_backend("numba")
    branches = branches_of(tree, Z)
    with ProgressBar(progress, "leaf ordering") as report, np.errstate(over="ignore"):
        costs = path_costs(host, branches, distances, report)
    middle = tree.middles[-1]
    whole_paths = costs[:middle, middle:]
    if not np.isfinite(shortest := whole_paths.min()):
        raise NonFiniteDistanceError
    first, last = divmod(np.argmax(whole_paths * SURELY_SHORTER <= shortest), n - middle)
    ends = np.full((2 * n - 1, 2), (first, middle + last))
    host.compiled(optimal_ordering.trace_ends)(branches, distances, costs, ends)
    return np.where(ends[n:, :1] > ends[n:, 1:], Z[:, [1, 0, 2, 3]], Z)


def branches_of(tree: Tree, Z: HostArray) -> Branches:
    leaves = np.argsort(tree.order)
    return Branches(
        np.concatenate([leaves, tree.starts]),
        np.concatenate([leaves, tree.middles]),
        np.concatenate([leaves + 1, tree.stops]),
        Z[:, :2].astype(np.int64, order="C"),
    )


def path_costs(
    host: Backend, tree: Branches, distances: HostArray, progress: Progress
) -> HostArray:
    """Take small merges many at a time, and share each large one's rows among threads."""
    n, fill_costs = len(distances), host.compiled(optimal_ordering.fill_costs)
    costs = np.zeros((n, n))
    sizes = (tree.stops - tree.starts)[tree.children]
    inner_pairs = ((tree.middles - tree.starts) * (tree.stops - tree.middles))[tree.children]
    steps = ((2 * inner_pairs + 16 * sizes) * sizes[:, ::-1]).sum(axis=1)
    so_far, is_large = np.cumsum(steps), steps > STEPS_PER_TASK
    starts_batch = np.diff(so_far // STEPS_PER_TASK, prepend=-1) > 0
    starts_batch[1:] |= is_large[:-1]

    def fill(merges: tuple[int, int], share: tuple[int, int]) -> None:
        fill_costs(tree, distances, costs, merges, share, np.empty((ROWS_PER_BLOCK, n)))

    for first, last in pairwise([*np.flatnonzero(starts_batch).tolist(), n - 1]):
        n_parts = 1 + int(sizes[first, 0]) // ROWS_PER_BLOCK if is_large[first] else 1
        run_tasks(partial(fill, (first, last)), [(part, n_parts) for part in range(n_parts)])
        progress(int(so_far[last - 1]), int(so_far[-1]))
    return costs
