"""DBSCAN (Ester and others 1996), without holding the neighbourhoods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import (
    ProgressBar,
    ProgressChoice,
    as_count,
    as_length,
    compiles_in,
    on_callers_device,
)
from gpuclust._core.arrays import as_array, as_sample_weight, checked_numbers
from gpuclust._core.hints import MatrixLike
from gpuclust._core.reprs import short_repr
from gpuclust._measuring import MetricChoice, naming_bad_pairs
from gpuclust._measuring.graphs import read_source_or_graph
from gpuclust._measuring.underflow import widened
from gpuclust._stored.marking import stored
from gpuclust.hierarchy.reachability import span_by_reach
from gpuclust.neighbors.neighbourhoods import Neighbourhoods, backend_for_radius
from gpuclust_kernels import BackendChoice, Rows
from gpuclust_kernels.formulas.linkages import SINGLE
from gpuclust_kernels.formulas.ties import SUMS_TIE
from gpuclust_kernels.hierarchy.cores import Density
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.hierarchy.union_find import unite
from gpuclust_kernels.runtime import HostArray, Progress, half_of

MOST_COLUMNS_FOR_TREE = 16
"""With more, a spanning tree measures about as many pairs as a search within any radius."""

NEIGHBOURS_PER_TREE = 40
"""A row's share of the spanning tree takes about as long as listing so many neighbours."""


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class CoreClusters:
    """The clusters and core rows that `dbscan` returns.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        From 0, in the order of the clusters' first core rows. Noise is -1.
    core : ndarray of shape (n_rows,)
        Whether each row is a core row.
    """

    labels: HostArray
    core: HostArray


@on_callers_device
@compiles_in(seconds=10)
def dbscan(
    X: MatrixLike,
    eps: float,
    *,
    min_samples: int = 5,
    metric: MetricChoice | None = None,
    sample_weight: ArrayLike | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> CoreClusters:
    """Cluster by DBSCAN: join the rows with many neighbours in a radius, and call loners noise.

    The labels are scikit-learn's: a row that borders on several clusters joins the first.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations or distances, as for `linkage`. With `metric="precomputed"` it may be a
        sparse matrix of distances, as from `pairs_within`. A pair counts if either cell is stored,
        where scikit-learn reads each row on its own.
    eps : float
        The largest distance between neighbours.
    min_samples : int, default 5
        A core row has so many rows within `eps`, itself included.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Euclidean if none is named.
    sample_weight : array_like of shape (n_rows,), optional
        How much each row counts towards `min_samples`. A negative weight counts against it.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    CoreClusters
        With `labels`, which are -1 for noise, and the mask `core`.

    References
    ----------
    Ester, Kriegel, Sander and Xu (1996), A density-based algorithm for discovering clusters in
    large spatial databases with noise, KDD.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.dbscan([[0], [1], [2], [9], [20], [21]], 1, min_samples=2).labels
    array([ 0,  0,  0, -1,  1,  1])
    """
    radius, least = as_length(eps, "eps"), as_count(min_samples, "min_samples")
    source = read_source_or_graph(X, metric, params)
    weights, engine = read_weights(sample_weight, len(source)), backend_for_radius(backend, source)
    is_narrow = False
    if isinstance(source, Rows) and source.geometry and source.n_columns <= MOST_COLUMNS_FOR_TREE:
        source, is_narrow = widened(source), True  # So that both routes measure alike.
    bar = ProgressBar(progress, "DBSCAN", remedy="Search fewer rows or columns.")
    with naming_bad_pairs(source), bar as report:
        near = Neighbourhoods(engine, source, radius)
        may_span = is_narrow and engine.name == "numba" and bool((weights == 1).all())
        if may_span and near.are_larger_than(NEIGHBOURS_PER_TREE + least):
            core, parents = join_along_tree(near, least, report)
        else:
            core = near.weigh(weights, half_of(report, 0)) >= least * (1 - SUMS_TIE)
            parents = join_neighbours(near, core, half_of(report, 1))
        labels = label_rows(near, core, parents)
        report(len(source), len(source))
    return CoreClusters(labels, core)


def read_weights(sample_weight: Any, n_rows: int) -> HostArray:
    if sample_weight is None:
        return np.ones(n_rows)
    given = as_array(sample_weight, "sample_weight")
    given = given if given.ndim else np.full(n_rows, float(given))
    weights = checked_numbers(given, "sample_weight", (n_rows,))
    return np.copysign(as_sample_weight(np.abs(weights), n_rows, zeros=True), weights)


def join_along_tree(
    near: Neighbourhoods, min_samples: int, progress: Progress
) -> tuple[HostArray, HostArray]:
    """Cut HDBSCAN's tree, whose cost does not grow with the radius."""
    parents = np.arange(len(near.source))
    job = Job(SINGLE, np.ones(len(parents)), None, progress)
    edges, cores = span_by_reach(near.backend, near.source, job, Density(min_samples - 1))
    near.backend.compiled(unite)(*edges.take(edges.heights <= near.radius)[:2], parents)
    return cores <= near.radius, parents


def join_neighbours(near: Neighbourhoods, core: HostArray, progress: Progress) -> HostArray:
    parents, join = np.arange(len(core)), near.backend.compiled(unite)

    def visit(first: HostArray, second: HostArray) -> None:
        apart = np.flatnonzero(parents[first] != parents[second])  # Few, where pairs are many.
        join(first[apart], second[apart], parents)

    near.visit(None, core, visit, progress)
    return parents


def label_rows(near: Neighbourhoods, core: HostArray, parents: HostArray) -> HostArray:
    n = len(core)
    while (parents != (above := parents[parents])).any():
        parents = above
    roots = np.where(core, parents, n)
    near.visit(~core, core, lambda rows, cores: np.minimum.at(roots, rows, parents[cores]))
    return np.append((roots == np.arange(n)).cumsum() - 1, -1)[roots]
