"""HDBSCAN* (Campello, Moulavi and Sander 2013)."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from gpuclust._core import (
    ProgressBar,
    ProgressChoice,
    compiles_in,
    counted,
    members_of,
    on_callers_device,
)
from gpuclust._core.arguments import as_count, as_length, as_memory_limit, read_switch
from gpuclust._core.hints import MatrixLike
from gpuclust._core.reprs import short_repr
from gpuclust._measuring import MetricChoice, backend_for, naming_bad_pairs
from gpuclust._measuring.graphs import SparseDistances, read_source_or_graph
from gpuclust._stored.marking import stored
from gpuclust.hierarchy.condensed import NONE, CondensedTree, numbered
from gpuclust.hierarchy.reachability import reachability_matrix
from gpuclust.neighbors.fitted import FittedRows
from gpuclust.neighbors.neighbourhoods import backend_for_radius
from gpuclust_kernels import Backend, BackendChoice, workloads
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.formulas.linkages import SINGLE
from gpuclust_kernels.formulas.ties import TIE_WIDTH, tie_keys
from gpuclust_kernels.hierarchy.cores import Density
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.runtime import HostArray


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class DensityClusters:
    """The clusters and the tree that `hdbscan` returns.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        From 0, in order of first appearance. Noise is -1.
    probabilities : ndarray of shape (n_rows,)
        How firmly each row belongs: 1 if it stays in its cluster to the end, and 0 for noise.
    tree : ndarray of shape (n_rows - 1, 4)
        The linkage matrix of single linkage under mutual reachability.
    core_distances : ndarray of shape (n_rows,)
        Each row's distance to its `min_samples`-th nearest, counting itself.
    """

    labels: HostArray
    probabilities: HostArray
    tree: HostArray
    core_distances: HostArray
    _condensed: CondensedTree = field(repr=False)
    _branches: HostArray = field(repr=False)
    _limits: HostArray = field(repr=False)
    _density: Density = field(repr=False)
    _fitted: FittedRows = field(repr=False)

    @property
    def exemplars(self) -> list[HostArray]:
        """For each cluster, the positions of the rows that stay longest in each of its peaks."""
        tree = self._condensed
        is_last = tree.is_leaf[tree.owners] & (tree.exits == tree.deaths[tree.owners])
        return members_of(np.where(is_last, self.labels + 1, 0), len(self._branches) + 1)[1:]

    @overload
    def predict(self, X: MatrixLike, return_probabilities: Literal[False] = ...) -> HostArray: ...

    @overload
    def predict(
        self, X: MatrixLike, return_probabilities: Literal[True]
    ) -> tuple[HostArray, HostArray]: ...

    @on_callers_device
    def predict(self, X: MatrixLike, return_probabilities: bool = False) -> Any:
        """Label new rows, and leave the clusters as they are.

        A new row joins the cluster that it reaches first through one of its `min_samples` nearest
        fitted rows. It is noise if that cluster has merged with another by then.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_new, n_features)
            After a fit on distances, each new row's distances to the fitted rows.
        return_probabilities : bool, default False
            Also return how firmly each row belongs.

        Returns
        -------
        labels : ndarray of shape (n_new,)
            Noise is -1, as a row of zeros is under cosine.
        probabilities : ndarray of shape (n_new,)
            From 0 to 1. Only with `return_probabilities`.

        Examples
        --------
        >>> import gpuclust
        >>> gpuclust.hdbscan([[0], [1], [2], [20], [21], [22]], 3).predict([[1.5], [90]])
        array([ 0, -1])
        """
        bands = [self._place(*found) for found in self._fitted.nearest(X, self._density.k + 1)]
        labels, probabilities = map(np.concatenate, zip(*bands, strict=True))
        is_pair = read_switch(return_probabilities, "return_probabilities")
        return (labels, probabilities) if is_pair else labels

    def _place(self, distances: HostArray, rows: HostArray) -> tuple[HostArray, HostArray]:
        exits, labels = self._condensed.exits[rows], self.labels[rows]
        reach = np.maximum(distances[:, -1:], distances / self._density.alpha, dtype=np.float64)
        heights = np.maximum(reach, exits)
        heights[heights > np.append(self._limits, -1)[labels]] = np.inf
        # Missing cells can put unequal rows at distance 0. A copy also has the same core distance.
        unlike = np.abs(np.nan_to_num(self.core_distances[rows]) - distances[:, -1:])
        is_copy, twins = distances[:, 0] == 0, np.lexsort((unlike, distances))[:, 0]
        best = np.arange(len(rows)), np.where(is_copy, twins, tie_keys(heights).argmin(axis=1))
        height = np.where(is_copy, exits[best], heights[best])
        label = np.where(is_copy | (height < np.inf), labels[best], NONE)
        return label, firmness(label, height, self._condensed.deaths[self._branches])


def firmness(labels: HostArray, exits: HostArray, deaths: HostArray) -> HostArray:
    """The density at which each row leaves, as a share of that at which its cluster ends."""
    ends = np.append(deaths, 0)[labels]
    return np.divide(ends, exits, out=(labels != NONE).astype(float), where=exits > ends)


class Selecting(NamedTuple):
    """How clusters are picked from the condensed tree."""

    method: str
    epsilon: float
    max_size: float
    allows_root: bool

    def heads(self, backend: Backend, tree: CondensedTree) -> HostArray:
        """The chosen branch that each row is in."""
        may_head = np.ones(len(tree.parents), bool)
        may_head[0] = self.allows_root
        if self.method == "leaf":
            chosen = may_head & tree.is_leaf
        else:
            chosen = tree.heaviest(backend, tree.masses(), may_head & (tree.sizes <= self.max_size))
        defers = (tree.births * TIE_WIDTH < self.epsilon) & may_head[tree.parents]
        heads = tree.heads(backend, chosen, defers)[tree.owners]
        return np.where((heads == 0) & (tree.exits > self.limits(tree)[0]), NONE, heads)

    def limits(self, tree: CondensedTree) -> HostArray:
        """The highest exit of a member of each branch. The root would otherwise have no noise."""
        root = (self.epsilon or tree.deaths[0]) * TIE_WIDTH
        return np.append(root, np.nextafter(tree.births[1:], 0))


@on_callers_device
@compiles_in(seconds=20)
def hdbscan(
    X: MatrixLike,
    min_cluster_size: int = 5,
    *,
    min_samples: int | None = None,
    metric: MetricChoice | None = None,
    cluster_selection_method: Literal["eom", "leaf"] = "eom",
    cluster_selection_epsilon: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    alpha: float = 1.0,
    memory_limit: float | str | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> DensityClusters:
    """Cluster by HDBSCAN: find dense regions of any shape and density, and call the rest noise.

    The parameters mean what they do in scikit-learn. Merges of equal height happen together, so
    the clusters do not depend on the order of the rows.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations or distances, as for `linkage`. With `metric="precomputed"` it may be a
        sparse matrix of distances, as from `knn_graph`. A pair counts if either cell is stored.
    min_cluster_size : int, default 5
        Smaller groups are no clusters. At least 2.
    min_samples : int, optional
        A row's density is read from its distance to so many rows, itself included. Higher values
        give smoother clusters and more noise. By default it is `min_cluster_size`.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Euclidean if none is named.
    cluster_selection_method : {"eom", "leaf"}, default "eom"
        Pick the branches with most excess of mass, or the finest ones.
    cluster_selection_epsilon : float, default 0
        Clusters that part only below this distance stay together.
    max_cluster_size : int, optional
        "eom" picks no larger branch.
    allow_single_cluster : bool, default False
        Whether the root may be picked.
    alpha : float, default 1
        Distances, but not core distances, are divided by this.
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
    DensityClusters
        With `labels`, which are -1 for noise, and `probabilities`. It holds a copy of the rows, for
        `predict`.

    References
    ----------
    Campello, Moulavi and Sander (2013), Density-based clustering based on hierarchical density
    estimates, PAKDD.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.hdbscan([[0], [1], [2], [20], [21], [22], [90]], 3).labels
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    min_size = as_count(min_cluster_size, "min_cluster_size", lowest=2)
    require_choice(cluster_selection_method, "cluster_selection_method", ("eom", "leaf"))
    selecting = Selecting(
        cluster_selection_method,
        as_length(cluster_selection_epsilon, "cluster_selection_epsilon"),
        math.inf if max_cluster_size is None else as_count(max_cluster_size, "max_cluster_size"),
        read_switch(allow_single_cluster, "allow_single_cluster"),
    )
    source, limit = read_source_or_graph(X, metric, params), as_memory_limit(memory_limit)
    density = read_density(min_samples, min_size, alpha, len(source))
    if isinstance(source, SparseDistances):
        engine = backend_for_radius(backend, source)
    else:
        workload = partial(workloads.reachability, source, density.k)
        engine = backend_for(backend, source, limit, workload, SINGLE)
    with naming_bad_pairs(source), ProgressBar(progress, "HDBSCAN") as report:
        job = Job(SINGLE, np.ones(len(source)), limit, report)
        Z, cores = reachability_matrix(engine, source, job, density)
        report(len(source), len(source))
    if cores.min() == np.inf:
        raise ValueError(
            f"No row of X has finite distances to {counted(density.k, 'other')}, so all would be "
            "noise. Lower min_samples, or pass more neighbours."
        )
    tree = CondensedTree.of(engine, Z, min(min_size, len(source) + 1))
    heads = selecting.heads(engine, tree)
    labels, branches = numbered(heads if len(source) >= min_size else np.full_like(heads, NONE))
    probabilities = firmness(labels, tree.exits, tree.deaths[branches])
    limits, fitted = selecting.limits(tree)[branches], FittedRows.of(source, metric, backend)
    return DensityClusters(labels, probabilities, Z, cores, tree, branches, limits, density, fitted)


def read_density(min_samples: Any, min_size: int, alpha: Any, n_rows: int) -> Density:
    count = min_size if min_samples is None else as_count(min_samples, "min_samples")
    if count > n_rows:
        origin = ", as min_cluster_size is" * (min_samples is None)
        found = counted(n_rows, "sample")
        raise ValueError(f"min_samples is {count:,}{origin}, but X has only {found}. Lower it.")
    if not 1e-6 <= as_length(alpha, "alpha") <= 1e6:
        raise ValueError(f"alpha must be from 1e-6 to 1e6, but is {alpha}.")
    return Density(count - 1, float(alpha))
