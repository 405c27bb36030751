"""The minimum spanning tree, also known as the Wroclaw dendrite (Florek and others 1951)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuclust._core import as_count, as_length, as_memory_limit, compiles_in, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._core.progress import ProgressBar, ProgressChoice
from gpuclust._core.reprs import short_repr
from gpuclust._measuring import MetricChoice, backend_for, naming_bad_pairs, read_source
from gpuclust._stored.marking import stored
from gpuclust.hierarchy._merges import linkage_matrix
from gpuclust.hierarchy.cutting import Counts, CutHeights, cut
from gpuclust.hierarchy.reachability import span_by_reach
from gpuclust_kernels import BackendChoice, workloads
from gpuclust_kernels.formulas.linkages import SINGLE
from gpuclust_kernels.formulas.ties import TIE_MARGIN
from gpuclust_kernels.hierarchy.cores import Density
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.runtime import HostArray


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class SpanningTree:
    """The minimum spanning tree that `spanning_tree` returns.

    Attributes
    ----------
    edges : ndarray of shape (n_rows - 1, 2)
        Pairs of rows i < j, ordered by (length, i, j).
    lengths : ndarray of shape (n_rows - 1,)
        Each edge's length. Equal rows are joined by edges of length 0.
    tree : ndarray of shape (n_rows - 1, 4)
        The single-linkage matrix, with a merge for each edge.
    """

    edges: HostArray
    lengths: HostArray
    tree: HostArray

    def cut(
        self,
        n_clusters: Counts | None = None,
        *,
        length: CutHeights | None = None,
        deviations: float | None = None,
    ) -> HostArray:
        """Remove the longest edges, and label the parts by first appearance.

        Parameters
        ----------
        n_clusters : int or sequence of int, optional
            Leave this many parts.
        length : float or sequence of float, optional
            Remove the edges that are longer.
        deviations : float, optional
            Remove the edges that exceed the mean length by more than this many standard
            deviations. With no argument at all, that is 2. Infinite edges count towards neither
            figure, and exceed them.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_cuts) for a sequence
            Labels from 0.

        Examples
        --------
        >>> from gpuclust import hierarchy
        >>> hierarchy.spanning_tree([[0], [1], [10], [12]]).cut(length=5)
        array([0, 0, 1, 1])
        """
        if sum(level is not None for level in (n_clusters, length, deviations)) > 1:
            raise ValueError("Pass only one of n_clusters, length and deviations.")
        if n_clusters is not None or length is not None:
            return cut(self.tree, n_clusters, height=length)
        margin = as_length(2 if deviations is None else deviations, "deviations")
        lengths = self.lengths[self.lengths < np.inf]
        if not len(lengths) or margin == np.inf:
            return cut(self.tree, height=margin)
        unit = float(lengths.max()) or 1.0  # Keeps the squares in range.
        shares = lengths / unit
        limit = unit * (float(shares.mean()) + margin * float(shares.std()))
        return cut(self.tree, height=limit * TIE_MARGIN)  # Rounding must not part equal edges.

    def first_order_groups(self) -> HostArray:
        """Label the groups that form when each row is linked to its nearest neighbour."""
        from scipy.sparse import coo_array, csgraph

        n = len(self.edges) + 1
        edges = self.edges[self.lengths < np.inf]
        _, first_mentions = np.unique(edges, return_index=True)
        links = edges[first_mentions // 2].T
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(n, n))
        return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


@on_callers_device
@compiles_in(seconds=20)
def spanning_tree(
    y: MatrixLike,
    metric: MetricChoice | None = None,
    *,
    min_samples: int = 1,
    memory_limit: float | str | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> SpanningTree:
    """Find the minimum spanning tree of the rows, also known as the Wrocław dendrite.

    Parameters
    ----------
    y : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Euclidean if none is named.
    min_samples : int, default 1
        Above 1 this is HDBSCAN's tree: no edge is shorter than either end's distance to its
        `min_samples`-th nearest row, counting itself.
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
    SpanningTree
        With `edges`, `lengths`, the single-linkage `tree`, and `cut`.

    References
    ----------
    Florek, Łukaszewicz, Perkal, Steinhaus and Zubrzycki (1951), Sur la liaison et la division des
    points d'un ensemble fini, Colloquium Mathematicum 2.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> found = hierarchy.spanning_tree([[0], [1], [10], [12]])
    >>> found.edges.tolist(), found.lengths
    ([[0, 1], [2, 3], [1, 2]], array([1., 2., 9.]))
    """
    source = read_source(y, metric, params, allow_infinite=True)
    limit, n = as_memory_limit(memory_limit), len(source)
    density = Density(as_count(min_samples, "min_samples", n) - 1)
    work = partial(workloads.reachability, source, density.k)
    engine = backend_for(backend, source, limit, work, SINGLE)
    with naming_bad_pairs(source), ProgressBar(progress, "spanning tree") as report:
        edges, _ = span_by_reach(engine, source, Job(SINGLE, np.ones(n), limit, report), density)
    pairs = np.column_stack([edges.lower, edges.higher])
    return SpanningTree(pairs, edges.heights, linkage_matrix(engine, edges, SINGLE))
