"""Maps by principal components (Hotelling 1933) or landmark MDS (de Silva and Tenenbaum 2004).

The landmarks are a seeded random sample, and each axis gets a sign that LAPACK cannot change.
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import as_observations, members_of, off_gpu, on_callers_device
from gpuclust._core.reprs import short_repr
from gpuclust._frames.labels import Grouping, as_grouping
from gpuclust._measuring import MetricChoice, naming_bad_pairs, numpy_seconds, read_source
from gpuclust._stored.marking import stored
from gpuclust.plot import _drawing
from gpuclust.plot.colors import N_COLORS, colors_of
from gpuclust_kernels import BackendChoice, Matrix, Rows, Source, get_backend
from gpuclust_kernels.formulas.underflow import headroom, least_safe_size, magnified
from gpuclust_kernels.runtime import HostArray, spans, to_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_LANDMARKS = 250
"""Two axes need only three. These cost 250 distances a row, and one small eigenproblem."""

MOST_COLUMNS_FOR_PCA = 1000
"""Its products grow with the square of the width and its eigenproblem with the cube."""

ROWS_PER_BAND = 8192
MOST_VECTOR_POINTS = 10_000
"""A PDF or SVG file grows with each dot, so more are drawn as one image."""


@stored
@short_repr
class Projection(NamedTuple):
    """What `project` found.

    Attributes
    ----------
    points
        Two coordinates for each row.
    shares
        How much of the spread each of the two axes shows.
    """

    points: HostArray
    shares: HostArray


@on_callers_device
def project(
    X: ArrayLike,
    metric: MetricChoice | None = None,
    *,
    backend: BackendChoice = "auto",
    **params: Any,
) -> Projection:
    """Place the rows in the plane so that it shows as much of their distances as it can.

    Euclidean rows of up to 1,000 columns get their first two principal components. Anything
    else gets classical scaling: exact up to 250 rows, and beyond that from each row's distances
    to 250 seeded landmarks, after de Silva and Tenenbaum.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations of shape (n_rows, n_features), condensed distances as from `pdist`, or square
        distances with `metric="precomputed"`.
    metric : str, optional
        How observations are compared; see `pdist`. Euclidean if none is named.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    **params
        The metric's parameters.

    Returns
    -------
    Projection
        The `points`, of shape (n_rows, 2), and the `shares` of the spread that the axes show.

    References
    ----------
    de Silva and Tenenbaum (2004), Sparse multidimensional scaling using landmark points, technical
    report.

    Examples
    --------
    >>> from gpuclust import plot
    >>> plot.project([[2, 0, 5], [-2, 0, 5], [0, 1, 5], [0, -1, 5]]).shares.round(2)
    array([0.8, 0.2])
    """
    source = read_source(X, metric, params, "X")
    with naming_bad_pairs(source):
        return project_source(source, backend)


def has_principal_axes(source: Source) -> TypeGuard[Rows]:
    return (
        isinstance(source, Rows)
        and bool(source.geometry)
        and source.measure.metric.name == "euclidean"
        and source.n_columns <= MOST_COLUMNS_FOR_PCA
    )


def project_source(source: Source, backend: BackendChoice) -> Projection:
    if has_principal_axes(source):
        return principal_components(to_host(source.blocks[0]), np.sqrt(source.column_weights()))
    return landmark_scaling(source, backend)


def principal_components(X: HostArray, scales: HostArray) -> Projection:
    centred = np.subtract(X, X[0], dtype=np.float64)
    centred -= centred.mean(axis=0)
    centred *= scales
    products = centred.T @ centred
    if products.trace() < least_safe_size(np.float64):  # Its squares may have underflowed.
        larger = magnified(centred, headroom(float(np.abs(centred).max()), np.float64))
        products = larger.T @ larger
    axes, _, shares = leading_axes(products)
    return Projection(centred @ axes, shares)


def landmark_scaling(source: Source, backend: BackendChoice) -> Projection:
    n = len(source)
    landmarks = np.sort(np.random.default_rng(0).choice(n, min(n, N_LANDMARKS), replace=False))
    cells, width = (
        (source.values, 1) if isinstance(source, Matrix) else (source.blocks[0], source.n_columns)
    )
    engine = get_backend(backend, cells, numpy_seconds(n * len(landmarks), width))
    loaded = engine.load(source)

    def distances(rows: HostArray) -> HostArray:
        found = to_host(engine.distances_between(loaded, rows, landmarks))
        return np.where(rows[:, None] == landmarks, 0, found).astype(np.float64, copy=False)

    among = distances(landmarks)
    unit = float(among.max()) or 1.0  # Keeps the squares in range.
    among = (among / unit) ** 2
    means = among.mean(axis=0)
    axes, variances, shares = leading_axes((means + means[:, None] - means.mean() - among) / 2)
    axes = np.divide(axes, 2 * np.sqrt(variances), np.zeros_like(axes), where=variances > 0)
    bands = (np.arange(band.start, band.stop) for band in spans(n, ROWS_PER_BAND))
    points = np.concatenate([(means - (distances(rows) / unit) ** 2) @ axes for rows in bands])
    return Projection(unit * points, shares)


def leading_axes(products: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The first two eigenvectors, their values, and those as shares. Absent ones are 0."""
    values, vectors = np.linalg.eigh(products)
    values = np.where(values > 1e-12 * values[-1], values, 0)
    first = np.append(values[::-1], 0)[:2]
    axes = np.pad(vectors[:, :-3:-1], ((0, 0), (0, 1)))[:, :2] * (first > 0)
    # LAPACK's choice of signs differs between builds.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    return axes * signs, first, first / (values.sum() or 1)


def cluster_map(
    points: Projection | ArrayLike,
    labels: ArrayLike,
    *,
    same_unit: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows as dots in their clusters' colours, and name the clusters at their medians.

    Parameters
    ----------
    points : Projection, or array_like of shape (n_rows, 2)
        What `project` returned, or any other coordinates.
    labels : array_like of shape (n_rows,)
        Each row's cluster. Rows labelled -1 are grey and unnamed.
    same_unit : bool, default True
        Whether both axes have one scale. Pass False for columns in different units.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those that were drawn on.

    Examples
    --------
    >>> from gpuclust import plot
    >>> points = plot.project([[0, 1, 5], [1, 0, 6], [7, 8, 0]])
    >>> ax = plot.cluster_map(points, [0, 0, 1])
    """
    given = points.points if isinstance(points, Projection) else points
    xy = to_host(as_observations(off_gpu(given, "points"), "points"))
    if xy.shape[1] != 2:
        raise ValueError(f"points must have 2 columns, but has {xy.shape[1]}. Pass project(X).")
    grouping = as_grouping(labels, len(xy))
    colors, members = colors_of(grouping.names), members_of(grouping.codes, len(grouping.sizes))
    ax, size = _drawing.open_axes(ax), float(np.clip(25 / len(xy) ** 0.27, 1.2, 6))
    style: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "alpha": 0.7}
    style |= {"rasterized": len(xy) > MOST_VECTOR_POINTS}
    layers = list(zip(members, colors, map(_drawing.legend_entry, grouping.names), strict=True))
    if len(layers) > N_COLORS:
        alike = _drawing.by_color(np.array(colors)[grouping.codes])
        layers = [(np.flatnonzero(chosen), color, "") for color, chosen in alike]
    # Clusters take turns, or the last one drawn would hide those that it overlaps.
    n_turns = int(np.clip(min(len(xy) // 500, N_COLORS // len(layers)), 1, 8))
    for turn, (rows, color, label) in product(range(n_turns), layers):
        x, y = xy[rows[turn::n_turns]].T
        ax.plot(x, y, "o", color=color, label=None if turn else label, **style)
    room = _drawing.BADGE_LETTERS * np.ptp(xy, axis=0) / _drawing.size_in_letters(ax)
    name_clusters(ax, xy, grouping, members, np.full(2, room.max()) if same_unit else room)
    ax.set_aspect("equal" if same_unit else "auto", adjustable="datalim")
    if isinstance(points, Projection):
        ax.set_xlabel(f"first axis, {points.shares[0]:.0%} of the spread")
        ax.set_ylabel(f"second axis, {points.shares[1]:.0%}")
    _drawing.keep_spines(ax, "left", "bottom")
    return ax


def name_clusters(
    ax: Axes, xy: HostArray, grouping: Grouping, members: list[HostArray], room: HostArray
) -> None:
    """The largest clusters come first, and a name that would cover another is left out."""
    colors, taken = colors_of(grouping.names), np.empty((0, 2))
    by_size = np.argsort(-grouping.sizes, kind="stable")
    for code in by_size[grouping.is_cluster[by_size]][:N_COLORS]:
        low, middle, high = np.quantile(xy[members[code]], [0.1, 0.5, 0.9], axis=0)
        if (high - low < room).all():  # The name would hide the whole cluster.
            middle[1] = high[1] + 0.7 * room[1]
        if (np.abs(taken - middle) >= room).any(axis=1).all():
            taken = np.vstack([taken, middle])
            _drawing.badge(ax, middle[0], middle[1], grouping.names[code], colors[code])
    ax.update_datalim(taken + room / 2)
