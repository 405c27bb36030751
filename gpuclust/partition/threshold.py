"""Leaders within a threshold (Butina 1999), which also finds groups of near-duplicates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice, as_length, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._core.reprs import short_repr
from gpuclust._measuring import MetricChoice, naming_bad_pairs
from gpuclust._measuring.graphs import read_source_or_graph
from gpuclust._stored.marking import stored
from gpuclust.neighbors.neighbourhoods import Neighbourhoods, backend_for_radius
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.partitions import follow_leaders
from gpuclust_kernels.runtime import HostArray, Progress, half_of


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class ThresholdPartition:
    """Clusters whose rows are all within a threshold of their leader.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        From 0, in the order in which the leaders were picked.
    medoids : ndarray of shape (n_clusters,)
        The position of each cluster's leader. No two are within the threshold of each other.
    """

    labels: HostArray
    medoids: HostArray


@on_callers_device
def threshold_leaders(
    X: MatrixLike,
    threshold: float,
    metric: MetricChoice | None = None,
    *,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> ThresholdPartition:
    """Cluster by Butina's method (sphere exclusion), as for fingerprints or near-duplicates.

    The row with most neighbours leads them, then the next that has no leader, and so on. As in
    RDKit, neighbours are counted once, at the start, and the later of two rows with equally many
    goes first.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations or distances, as for `linkage`. With `metric="precomputed"` it may be a sparse
        matrix of distances, as from `pairs_within`.
    threshold : float
        The largest distance between neighbours. Under "jaccard" it is 1 - Tanimoto's similarity.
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
    ThresholdPartition
        With `labels` and `medoids`. `X[result.medoids]` is X without its near-duplicates.

    References
    ----------
    Butina (1999), Unsupervised data base clustering based on Daylight's fingerprint and Tanimoto
    similarity, Journal of Chemical Information and Computer Sciences 39.

    Examples
    --------
    >>> from gpuclust import partition
    >>> found = partition.threshold_leaders([[0], [1], [2], [9]], 1)
    >>> found.labels, found.medoids
    (array([0, 0, 0, 1]), array([1, 3]))
    """
    radius, source = as_length(threshold, "threshold"), read_source_or_graph(X, metric, params)
    bar = ProgressBar(progress, "threshold leaders", remedy="Search fewer rows or columns.")
    with naming_bad_pairs(source), bar as report:
        near = Neighbourhoods(backend_for_radius(backend, source), source, radius)
        counts = near.weigh(np.ones(len(source)), half_of(report, 0))
        order = counts.argsort(kind="stable")[::-1]
        leaders = lead_in_order(near, order, counts[order], half_of(report, 1))
    leads, labels = leaders == np.arange(len(order)), np.empty_like(order)
    labels[order] = (leads.cumsum() - 1)[leaders]
    return ThresholdPartition(labels, order[leads])


def lead_in_order(
    near: Neighbourhoods, order: HostArray, counts: HostArray, progress: Progress
) -> HostArray:
    """Each rank's leader, as a rank. Rows take their turns in batches whose pairs fit in memory."""
    n, follow = len(order), near.backend.compiled(follow_leaders)
    ranks, leaders, waiting = np.argsort(order), np.arange(n), np.flatnonzero(counts > 1)
    words: list[HostArray] = []

    def keep(rows: HostArray, others: HostArray) -> None:
        first, second = ranks[rows], ranks[others]
        words.append((first << 32 | second)[first < second])

    def mask_of(some: HostArray) -> HostArray:
        return np.bincount(order[some], minlength=n) > 0

    while len(waiting):
        size = max(counts[waiting].cumsum().searchsorted(2 * near.room), 1)
        words[:] = [np.empty(0, np.int64)]
        near.visit(mask_of(waiting[:size]), mask_of(waiting), keep)
        (pairs := np.concatenate(words)).sort()
        follow(pairs, leaders)
        waiting = waiting[size:][leaders[waiting[size:]] == waiting[size:]]
        progress(n - len(waiting), n)
    progress(n, n)
    return leaders
