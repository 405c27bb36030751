"""Pyramids (Diday 1984): overlapping clusters that are all runs of one order of the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressBar, ProgressChoice, as_array, as_length, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._core.reprs import short_repr
from gpuclust._measuring import LeafDistances, backend_for, read_source, require_room
from gpuclust._measuring.metrics import MetricChoice, naming_bad_pairs
from gpuclust._stored.marking import stored
from gpuclust.hierarchy.agglomerative import grow_tree
from gpuclust.hierarchy.ordering import leaf_order
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.formulas.linkages import COMPLETE
from gpuclust_kernels.formulas.ties import tie_keys
from gpuclust_kernels.runtime import HostArray, to_host

MOST_ROWS_IN_PYRAMID = 10_000


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class Pyramid:
    """The overlapping clusters that `pyramid` returns.

    They are listed by size and then from left to right, so that each follows its parts.

    Attributes
    ----------
    order
        The row at each position.
    starts, stops
        Cluster c holds the rows `order[starts[c]:stops[c]]`.
    heights
        Each cluster's diameter.
    """

    order: HostArray
    starts: HostArray
    stops: HostArray
    heights: HostArray

    def __len__(self) -> int:
        return len(self.heights)

    def members(self, cluster: int) -> HostArray:
        """The rows of one cluster."""
        return self.order[self.starts[cluster] : self.stops[cluster]]

    def cut(self, height: float) -> list[HostArray]:
        """The rows of the largest clusters that are at most so high, from left to right."""
        is_low = tie_keys(self.heights) <= tie_keys(np.array(as_length(height, "height")))
        reach = np.zeros_like(self.order)
        np.maximum.at(reach, self.starts[is_low], self.stops[is_low])
        starts = np.flatnonzero(np.diff(np.maximum.accumulate(reach), prepend=0))
        return [self.order[start : reach[start]] for start in starts]


@on_callers_device
def pyramid(
    y: MatrixLike,
    metric: MetricChoice | None = None,
    *,
    order: ArrayLike | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> Pyramid:
    """Build a pyramid: a hierarchy whose clusters may overlap, as runs in one order of the rows.

    Its clusters are the runs that cannot grow without getting wider, and their intersections.

    There can be a cluster for every pair of rows. This takes quadratic time and up to 32 bytes for
    each cell of a square matrix, and is refused above 10,000 rows.

    Parameters
    ----------
    y : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Euclidean if none is named.
    order : array_like of shape (n_rows,), optional
        The rows from left to right. By default, the leaves of the complete linkage tree.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    Pyramid
        With each cluster's run and diameter, and `cut`.

    References
    ----------
    Diday (1984), the algorithm CAP, as cited by Rodríguez and Diday, Pyramidal clustering
    algorithms in ISO-3D project, arXiv:2401.05473.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> hierarchy.pyramid([[0], [1], [2]], order=[0, 1, 2]).cut(1)
    [array([0, 1]), array([1, 2])]
    """
    source = read_source(y, metric, params)
    n = len(source)
    require_room("A pyramid", n, MOST_ROWS_IN_PYRAMID, 32 * n**2, "Build it on leaders instead.")
    engine = backend_for(backend, source)
    with naming_bad_pairs(source), ProgressBar(progress, "pyramid") as report:
        if order is None:
            order = leaf_order(grow_tree(engine, source, COMPLETE, report))
        order = as_order(order, n)
        diameters = LeafDistances(engine, source, order).upper_triangle()
    widen_to_diameters(diameters)
    return Pyramid(order, *closed_runs(diameters))


def as_order(order: ArrayLike, n_rows: int) -> HostArray:
    rows = to_host(as_array(order, "order"))
    if rows.shape != (n_rows,) or rows.dtype.kind not in "iu":
        raise ValueError(
            f"order must be {n_rows:,} row numbers, but has shape {rows.shape} of {rows.dtype}."
        )
    if (absent := np.setdiff1d(np.arange(n_rows), rows)).size:
        raise ValueError(f"order must name every row once, but lacks row {absent[0]}.")
    return rows.astype(np.int64)


def widen_to_diameters(D: HostArray) -> None:
    """Raise each cell (i, j) of the upper triangle to the largest distance from i to j."""
    np.fill_diagonal(D, 0)
    for i in reversed(range(len(D) - 1)):
        np.maximum.accumulate(np.maximum(D[i, i + 1 :], D[i + 1, i + 1 :]), out=D[i, i + 1 :])


def closed_runs(diameters: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The starts, stops and heights of the clusters.

    A run is an intersection of full runs, which cannot grow, if one of them shares its left
    end and covers it, and one shares its right end and covers it.
    """
    n = len(diameters)
    farthest_last, farthest_first = np.arange(n), np.arange(n)
    for first in range(n):
        keys = tie_keys(diameters[first, first:])
        is_full = np.append(keys[1:] > keys[:-1], True)
        if first > 0:
            is_full &= tie_keys(diameters[first - 1, first:]) > keys
        lasts = first + np.flatnonzero(is_full)
        farthest_last[first] = lasts.max(initial=first)
        farthest_first[lasts] = np.minimum(farthest_first[lasts], first)
    runs = []
    for span in range(n):
        firsts = np.arange(n - span)
        starts = firsts[
            (farthest_last[firsts] >= firsts + span) & (farthest_first[span:] <= firsts)
        ]
        runs.append((starts, starts + span + 1, diameters[starts, starts + span]))
    starts, stops, heights = map(np.concatenate, zip(*runs, strict=True))
    return starts, stops, heights
