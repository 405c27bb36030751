"""The silhouette (Rousseeuw 1987), from sums of distances instead of their matrix."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import as_count, compiles_in, like_input, on_callers_device, order_by_label
from gpuclust._core.hints import MatrixLike
from gpuclust._core.progress import ProgressBar, ProgressChoice
from gpuclust._frames.labels import Grouping, as_grouping, label_array, require_several_clusters
from gpuclust._measuring import LeafDistances, backend_for, is_function, read_source
from gpuclust._measuring.matrices import as_matrix, condensed_among
from gpuclust._measuring.metrics import MetricChoice, naming_bad_pairs
from gpuclust._measuring.sources import part_of
from gpuclust_kernels import Backend, BackendChoice, Rows, Source, workloads
from gpuclust_kernels.array_backend.leaders.medoids import own_and_nearest
from gpuclust_kernels.partitions import Groups, Unions
from gpuclust_kernels.runtime import Array, HostArray, Progress, no_progress, spans, to_host

SUMS_PER_BAND = 1 << 20
ROWS_PER_BAND = 4096
FEWEST_ROWS_PER_PIECE = 8
"""Clusterings share a pass unless they cut the rows into pieces smaller than this on average."""

FEWEST_COLUMNS_TO_MIRROR, MOST_SUMS_TO_MIRROR = 256, 1 << 24
"""Long rows take longer to measure than a distance takes to add to the sums of both its rows."""


@on_callers_device
@compiles_in(seconds=3)
def silhouette_samples(
    X: MatrixLike,
    labels: ArrayLike,
    metric: MetricChoice | None = None,
    *,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> Array:
    """Each row's silhouette, from -1 to 1: how much nearer its own cluster is than the next.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    labels : array_like of shape (n_rows,) or (n_rows, n_clusterings)
        Numbers or text, with at least two clusters. Several cuts of one tree, as `cut` returns
        them, take about as long as one. Rows labelled -1 have no cluster, and are left out.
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
    array of the shape of `labels`
        (b - a) / max(a, b) in float64, where a is a row's mean distance to the rest of its
        cluster and b the least such mean to another cluster. A row on its own gets 0, and
        one with no cluster NaN.

    References
    ----------
    Rousseeuw (1987), Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis, Journal of Computational and Applied Mathematics 20.

    Examples
    --------
    >>> import gpuclust
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> gpuclust.silhouette_samples(X, labels).round(2)
    array([0.91, 0.9 , 0.79, 0.83])
    """
    source, array = read_source(X, metric, params, "X"), label_array(labels)
    return like_input(widths_by_row(source, array, backend, progress), X)


@on_callers_device
@compiles_in(seconds=3)
def silhouette(
    X: MatrixLike,
    labels: ArrayLike,
    metric: MetricChoice | None = None,
    *,
    sample_size: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> float | Any:  # Only the shape of the labels makes it an array, and checkers cannot see that.
    """The mean silhouette of a clustering, like scikit-learn's `silhouette_score`.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    labels : array_like of shape (n_rows,) or (n_rows, n_clusterings)
        Numbers or text, with at least two clusters. Several cuts of one tree, as `cut` returns
        them, take about as long as one. Rows labelled -1 have no cluster, and are left out.
    metric : str, optional
        How observations are compared; see `pdist`. Euclidean if none is named.
    sample_size : int, optional
        Score only so many drawn rows, among themselves, as scikit-learn does.
    random_state : int, numpy.random.Generator or None, default 0
        A number draws the rows that it does there. None gives other rows each time.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters.

    Returns
    -------
    float, or ndarray of shape (n_clusterings,)
        The mean of `silhouette_samples`, from -1 to 1. Higher is better.

    References
    ----------
    Rousseeuw (1987), Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis, Journal of Computational and Applied Mathematics 20.

    Examples
    --------
    >>> import gpuclust
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> round(gpuclust.silhouette(X, labels), 3)
    0.856
    """
    array = label_array(labels)
    if sample_size is None:
        source = read_source(X, metric, params, "X")
    else:
        rows = draw_sample(len(np.atleast_1d(array)), sample_size, random_state)
        source, array = read_sample(X, metric, params, rows, array.shape), array[rows]
    means = np.nanmean(widths_by_row(source, array, backend, progress), axis=0)
    return means if means.ndim else float(means)


def silhouette_by_cluster(
    X: MatrixLike, labels: ArrayLike, metric: MetricChoice | None = None, **options: Any
) -> HostArray:
    """The mean silhouette of each cluster.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    labels : array_like of shape (n_rows,)
        Each row's cluster, as numbers or text.
    metric : str, optional
        How observations are compared; see `pdist`. Euclidean if none is named.
    **options
        `backend`, `progress` and the metric's parameters, as for `silhouette_samples`.

    Returns
    -------
    ndarray of shape (n_clusters,)
        In the sorted order of the labels. It is NaN for -1.

    References
    ----------
    Rousseeuw (1987), Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis, Journal of Computational and Applied Mathematics 20.

    Examples
    --------
    >>> from gpuclust import validate
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> validate.silhouette_by_cluster(X, labels).round(2)
    array([0.9 , 0.81])
    """
    grouping = as_grouping(labels)
    widths = to_host(silhouette_samples(X, labels, metric, **options))
    return np.bincount(grouping.codes, widths) / grouping.sizes


def draw_sample(n_rows: int, size: Any, seed: Any) -> HostArray:
    size = as_count(size, "sample_size", lowest=2)
    if not (seed is None or isinstance(seed, np.random.Generator | np.random.RandomState)):
        seed = np.random.RandomState(as_count(seed, "random_state", (1 << 32) - 1, lowest=0))
    return np.sort((seed or np.random.default_rng()).permutation(n_rows)[:size])


def read_sample(
    X: Any, metric: MetricChoice | None, params: Any, rows: HostArray, shape: tuple[int, ...]
) -> Source:
    """Check all of X against labels of this shape, and keep some rows."""
    if is_function(metric) and np.shape(X)[:1] == shape[:1]:  # Or it is called on all pairs.
        return read_source(part_of(X, rows, metric), metric, params, "X")
    source = read_source(X, metric, params, "X")
    if shape[:1] != (len(source),):
        raise ValueError(
            f"labels must have one label for each of the {len(source)} rows, but has shape {shape}."
        )
    if isinstance(source, Rows):
        return source.take(rows)
    return as_matrix(condensed_among(replace(source, values=to_host(source.values)), rows))


def widths_by_row(
    source: Source, labels: HostArray, backend: BackendChoice, progress: ProgressChoice
) -> HostArray:
    columns = labels.T if labels.ndim == 2 and labels.size else [labels]
    groupings = [as_grouping(column, len(source)) for column in columns]
    for grouping in groupings:
        require_several_clusters(grouping, "The silhouette")
    work = partial(workloads.silhouettes, source, max(len(each.sizes) for each in groupings))
    engine = backend_for(backend, source, workload=work)
    bar = ProgressBar(progress, "silhouette", remedy="Score a sample of the rows instead.")
    with naming_bad_pairs(source), bar as report:
        widths = find_widths(engine, source, groupings, report)
    return widths.T if labels.ndim == 2 else widths[0]


def find_widths(
    backend: Backend,
    source: Source,
    groupings: list[Grouping],
    progress: Progress = no_progress,
) -> HostArray:
    """Each row's silhouette under each grouping, as [grouping, row]."""
    n, loaded = len(source), backend.load(source)
    widths, passes = np.empty((len(groupings), n)), shared_passes(groupings)
    is_long = (
        isinstance(source, Rows)
        and not source.is_sparse
        and source.n_columns >= FEWEST_COLUMNS_TO_MIRROR
    )
    for index, (pieces, members) in enumerate(passes):

        def report(done: int, total: int, index: int = index) -> None:
            progress(index * n + done * n // total, len(passes) * n)

        order, edges = order_by_label(pieces, pieces.max() + 1)
        mirrors = is_long and backend.xp is np and n * len(edges) <= MOST_SUMS_TO_MIRROR
        first_rows = order[edges[:-1]]
        if mirrors:
            sums = mirrored_sums(backend, loaded, pieces, report)
            for member in members:
                widths[member] = widths_of(sums, first_rows, groupings[member], slice(n))
            continue
        clusterings = [as_unions(groupings[member], first_rows) for member in members]
        groups = Groups.uncapped(order, edges, np.ones(n))
        for band in spans(n, min(ROWS_PER_BAND, SUMS_PER_BAND // len(edges))):
            rows = np.arange(band.start, band.stop)
            found = backend.own_and_nearest(loaded, rows, groups, clusterings)
            found[:, 0] -= self_distances(backend, loaded, rows)
            for member, clusters, (own, nearest) in zip(members, clusterings, found, strict=True):
                widths[member, band] = widths_from(own, nearest, clusters, band)
            report(band.stop, n)
    return widths


def mirrored_sums(
    backend: Backend, source: Source, pieces: HostArray, progress: Progress
) -> HostArray:
    """Sum the distances to the other rows of each piece, as [piece, row], measuring pairs once."""
    order = pieces.argsort(kind="stable")
    reader, in_order = LeafDistances(backend, source, order), pieces[order]

    def by_piece(tile: HostArray, rows: slice, columns: slice) -> tuple[Any, HostArray]:
        found, starts = np.unique(in_order[rows], return_index=True)
        with np.errstate(over="ignore"):
            return np.ix_(found, order[columns]), np.add.reduceat(tile, starts)

    def work(rows: slice, columns: slice) -> list[tuple[Any, HostArray]]:
        tile = reader.tile(rows, columns)
        tile = np.triu(tile, 1) if rows == columns else tile
        return [by_piece(tile, rows, columns), by_piece(tile.T, columns, rows)]

    sums = np.zeros((in_order[-1] + 1, len(order)))
    for cells, part in chain.from_iterable(reader.map_tiles(work, progress)):
        with np.errstate(over="ignore"):
            sums[cells] += part
    return sums


def shared_passes(groupings: list[Grouping]) -> list[tuple[HostArray, list[int]]]:
    """Number the pieces that several groupings all leave whole, and list those groupings."""
    passes = [(groupings[0].codes, [0])]
    for index, grouping in enumerate(groupings[1:], 1):
        pieces, members = passes[-1]
        distinct, finer = np.unique(
            pieces * len(grouping.sizes) + grouping.codes, return_inverse=True
        )
        affordable = max(len(finer) // FEWEST_ROWS_PER_PIECE, len(grouping.sizes), pieces.max() + 1)
        if len(distinct) <= affordable:
            passes[-1] = finer, [*members, index]
        else:
            passes.append((grouping.codes, [index]))
    return passes


def self_distances(backend: Backend, source: Source, rows: HostArray) -> HostArray:
    """These are 0, except under measures such as Russell-Rao."""
    if not isinstance(source, Rows) or source.measure.metric.separates:
        return np.zeros(len(rows))
    parts = (rows[span] for span in spans(len(rows), 128))
    return np.concatenate(
        [to_host(backend.distances_between(source, part, part)).diagonal() for part in parts]
    )


def as_unions(grouping: Grouping, first_rows: HostArray) -> Unions:
    """The clusters as unions of the pieces that begin with these rows."""
    return Unions(grouping.codes, grouping.codes[first_rows], grouping.sizes, grouping.is_cluster)


def widths_of(sums: HostArray, first_rows: HostArray, grouping: Grouping, band: slice) -> HostArray:
    """Turn the sums from a band of rows to each piece, as [piece, row], into silhouettes."""
    clusters = as_unions(grouping, first_rows)
    own, nearest = own_and_nearest(sums, clusters, band)
    return widths_from(own, nearest, clusters, band)


def widths_from(own: HostArray, nearest: HostArray, clusters: Unions, band: slice) -> HostArray:
    """The same from the rows' sums to their own clusters, and their least means to others."""
    if not np.isfinite(own).all():
        raise ValueError("The sums of these distances overflow. Rescale the data.")
    codes = clusters.of_rows[band]
    others = clusters.sizes[codes] - 1
    within = own / np.maximum(others, 1)
    larger = np.maximum(within, nearest)
    is_defined = (larger > 0) & (others > 0)
    widths = np.divide(nearest - within, larger, out=np.zeros(len(larger)), where=is_defined)
    return np.where(clusters.may_be_nearest[codes], widths, np.nan)
