"""Clusterwise stability under the bootstrap (Hennig 2007).

A row that is drawn twice counts once, and a sample may have fewer draws than there are rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressBar, ProgressChoice, as_count, on_callers_device, read_generator
from gpuclust._core.hints import MatrixLike
from gpuclust._frames.labels import as_grouping
from gpuclust._measuring import MetricChoice, naming_bad_pairs
from gpuclust.validate.agreement import overlaps
from gpuclust.validate.clusterer import Clusterer, Method, open_clusterer
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.runtime import HostArray, Progress


@on_callers_device
def stability(
    X: MatrixLike,
    labels: ArrayLike,
    method: Method = "ward",
    metric: MetricChoice | None = None,
    *,
    n_resamples: int = 50,
    sample_size: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> HostArray:
    """Cluster bootstrap samples, and see how well each cluster is found again, like `clusterboot`.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations or distances, as for `linkage`.
    labels : array_like of shape (n_rows,)
        The clusters to judge. Rows labelled -1, which `cut` gives to outliers, are left out.
    method : str or callable, default "ward"
        How they were found: a method of `linkage`, "kleaders", or a function
        `(part of X, n_clusters) -> labels`. Given distances reach it in condensed form.
    n_resamples : int, default 50
        How many samples to cluster.
    sample_size : int, optional
        The most draws in one sample, to save time. By default there are as many as rows.
    random_state : int, numpy.random.Generator or None, default 0
        The seed.
    metric : str, optional
        How observations are compared; see `pdist`. Euclidean if none is named.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters.

    Returns
    -------
    ndarray of shape (n_clusters,)
        Each cluster's mean Jaccard overlap with its best match, in the sorted order of the
        labels. It is NaN for -1, and for a cluster that no sample drew from.

    References
    ----------
    Hennig (2007), Cluster-wise assessment of cluster stability, Computational Statistics & Data
    Analysis 52.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import validate
    >>> X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> validate.stability(X, np.repeat([0, 1], 30), n_resamples=5)
    array([1., 1.])
    """
    count, random = as_count(n_resamples, "n_resamples"), read_generator(random_state)
    size = None if sample_size is None else as_count(sample_size, "sample_size", lowest=2)
    clusterer = open_clusterer(X, method, metric, params, backend, count, random)
    grouping = as_grouping(labels, len(clusterer))
    rows, (_, codes, sizes) = grouping.clustered()
    clustered = clusterer if rows is None else clusterer.take(rows)
    result = np.full(len(grouping.names), np.nan)
    with naming_bad_pairs(clusterer.source), ProgressBar(progress, "stability") as report:
        (result[grouping.is_cluster],) = mean_overlaps(
            clustered, [codes], len(sizes), count, size or len(codes), random, report
        )
    return result


def mean_overlaps(
    clusterer: Clusterer,
    cuts: list[HostArray],
    fewest: int,
    count: int,
    most_draws: int,
    random: np.random.Generator,
    progress: Progress,
) -> list[HostArray]:
    """How well `count` samples, drawn with replacement, find the clusters of each cut again.

    The cuts have `fewest` clusters, then one more, and so on.
    """
    n, totals = len(clusterer), [np.zeros((2, labels.max() + 1)) for labels in cuts]
    for done in range(count):
        rows = np.unique(random.integers(n, size=min(n, most_draws)))
        recut = clusterer.take(rows).cuts(fewest, fewest + len(cuts) - 1)
        for total, labels, again in zip(totals, cuts, recut, strict=True):
            best = best_overlaps(labels[rows], again, total.shape[1])
            total += best, np.bincount(labels[rows], minlength=len(best)) > 0
        progress(done + 1, count)
    with np.errstate(invalid="ignore"):
        return [overlap / times_drawn for overlap, times_drawn in totals]


def best_overlaps(labels: HostArray, again: HostArray, k: int) -> HostArray:
    """Each cluster's highest Jaccard index with a new one, or 0 if it shares no row with any."""
    best, sizes, placed = np.zeros(k), np.bincount(labels), again >= 0
    if not placed.any():
        return best
    old, new, shared = overlaps(labels[placed], again[placed])
    np.maximum.at(best, old, shared / (sizes[old] + np.bincount(again[placed])[new] - shared))
    return best
