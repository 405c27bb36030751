"""Draw tables as colours: the clusters' profile, and the data between its two trees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import as_count, as_observations, is_frame, off_gpu
from gpuclust._frames.labels import as_grouping
from gpuclust.hierarchy import leaf_order, linkage
from gpuclust.plot import _drawing
from gpuclust.plot.colors import NO_CLUSTER, colors_of
from gpuclust.plot.trees import dendrogram
from gpuclust.validate.profiles import Profile
from gpuclust_kernels.runtime import HostArray, to_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

FULL_DEVIATION = 2.0
"""A profile's colours end at this many standard deviations, so that figures are comparable."""

CELLS: dict[str, Any] = {"aspect": "auto", "origin": "upper", "interpolation": "nearest"}


class HeatmapAxes(NamedTuple):
    """The parts of a clustered heat map."""

    cells: Axes
    row_tree: Axes
    column_tree: Axes
    colorbar: Axes


def profile(profile: Profile, *, max_traits: int = 30, ax: Axes | None = None) -> Axes:
    """Draw how far each cluster's means and shares lie from the overall ones.

    Parameters
    ----------
    profile : Profile
        What `validate.profile` returned.
    max_traits : int, default 30
        Of more traits than this, those that best tell the clusters apart are shown.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those that were drawn on.

    Examples
    --------
    >>> from gpuclust import plot, validate
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> ax = plot.profile(validate.profile(X, labels))
    """
    if not isinstance(profile, Profile):
        kind = type(profile).__name__
        raise TypeError(f"profile must be what validate.profile returned, but is a {kind}.")
    places = np.sort(most_telling(profile)[: as_count(max_traits, "max_traits")])
    traits, k = [profile.traits[place] for place in places], len(profile.clusters)
    ax, limits = _drawing.open_axes(ax), (-FULL_DEVIATION, FULL_DEVIATION)
    image = ax.imshow([trait.deviations for trait in traits], diverging(), clim=limits, **CELLS)
    ax.figure.colorbar(image, ax=ax, label="standard deviations from the overall mean")
    x, foot = np.arange(k), np.full(k, len(traits) - 0.5)
    keys = _drawing.rectangles(
        x - 0.5, x + 0.5, foot + 0.01 * len(traits), foot + 0.04 * len(traits)
    )
    _drawing.draw_shapes(ax, keys, np.array(colors_of(profile.clusters)))
    ax.set(ylim=(keys[..., 1].max(), -0.5), xlabel="cluster")
    step = -(-k // _drawing.MOST_NAMES)
    _drawing.name_ticks(ax.xaxis, x[::step], profile.clusters[::step])
    _drawing.name_ticks(ax.yaxis, range(len(traits)), [trait.name for trait in traits])
    ax.grid(False)
    _drawing.keep_spines(ax)
    return ax


def most_telling(profile: Profile) -> HostArray:
    """Order the traits: each cluster's most unusual one, then by the variance between clusters."""
    squares = np.nan_to_num([trait.deviations for trait in profile.traits]) ** 2
    order = np.argsort(-(squares @ profile.sizes), kind="stable")
    return order[np.argsort(~np.isin(order, squares.argmax(axis=0)), kind="stable")]


def diverging() -> Colormap:
    """Blue below the middle, red above it, and grey for missing cells."""
    from matplotlib import colormaps

    return colormaps["RdBu_r"].with_extremes(bad=NO_CLUSTER)


def clustered_heatmap(
    X: ArrayLike,
    row_tree: ArrayLike | None = None,
    column_tree: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    row_names: Sequence[object] | None = None,
    column_names: Sequence[object] | None = None,
    max_rows: int = 400,
    ax: Axes | None = None,
) -> HeatmapAxes:
    """Draw a table with its rows and columns in the order of their trees, beside those trees.

    Parameters
    ----------
    X : array_like of shape (n_rows, n_columns)
        Numbers on one scale. It may have gaps if both trees are given.
    row_tree, column_tree : array_like, optional
        Linkage matrices. By default Ward's, of `X` and of its transpose.
    labels : array_like of shape (n_rows,), optional
        Each row's cluster, shown as a strip and in the colours of the branches.
    row_names, column_names : sequence, optional
        By default a frame's own, or the columns' positions. They are shown if there are at most 60.
    max_rows : int, default 400
        More rows than this are averaged into so many bins of neighbours in the tree.
    ax : matplotlib.axes.Axes, optional
        The room to divide among the parts. By default a new pyplot figure.

    Returns
    -------
    HeatmapAxes
        The axes `cells`, `row_tree`, `column_tree` and `colorbar`.

    Examples
    --------
    >>> from gpuclust import plot
    >>> parts = plot.clustered_heatmap([[0, 1, 5], [1, 0, 6], [7, 8, 0]])
    >>> label = parts.cells.set_xlabel("gene")
    """
    has_trees = row_tree is not None and column_tree is not None
    table = to_host(
        as_observations(off_gpu(X, "X"), allow_missing=has_trees, remedy=", or pass both trees")
    )
    n_rows, n_columns = table.shape
    n_bins = min(n_rows, as_count(max_rows, "max_rows"))
    frame: Any = X
    if row_names is None and is_frame(X):
        row_names = getattr(frame, "index", None)
    if column_names is None:
        column_names = frame.columns if is_frame(X) else range(n_columns)
    if labels is not None:
        as_grouping(labels, n_rows)
    row_tree, rows, row_names = arrange(table, row_tree, row_names, "row")
    column_tree, columns, column_names = arrange(table.T, column_tree, column_names, "column")
    cells = bin_means(table, rows, n_bins)[:, columns]

    parts = divide(_drawing.open_axes(ax, (8, 8)))
    dendrogram(row_tree, labels=labels, orientation="left", ax=parts.row_tree)
    dendrogram(column_tree, ax=parts.column_tree)
    image = parts.cells.imshow(
        cells, **color_scale(cells), extent=(0, n_columns, n_rows, 0), **CELLS
    )
    parts.cells.figure.colorbar(image, cax=parts.colorbar, ticklocation="left")
    parts.cells.yaxis.tick_right()
    row_names = row_names if n_bins == n_rows else []
    _drawing.name_ticks(parts.cells.yaxis, np.arange(len(row_names)) + 0.5, row_names)
    _drawing.name_ticks(
        parts.cells.xaxis, np.arange(len(column_names)) + 0.5, column_names, rotation=90
    )
    if n_bins < n_rows:
        parts.cells.yaxis.set_label_position("right")
        parts.cells.set_ylabel(f"{n_rows:,} rows, averaged in {n_bins:,} bins")
    return parts


def arrange(table: HostArray, Z: Any, names: Any, side: str) -> tuple[Any, HostArray, list[object]]:
    """The tree of a table's rows, their order, and the names to show in that order."""
    if names is not None:
        names = _drawing.read_names(names, len(table), f"{side}_names")
    if Z is None:
        Z = linkage(table, "ward", "euclidean")
    order = leaf_order(Z)
    if len(order) != len(table):
        raise ValueError(
            f"{side}_tree has {len(order):,} leaves, but X has {len(table):,} {side}s."
        )
    is_named = names is not None and len(order) <= _drawing.MOST_NAMES
    return Z, order, [names[place] for place in order] if is_named else []


def bin_means(table: HostArray, order: HostArray, n_bins: int) -> HostArray:
    """Average runs of rows that differ in length by at most one, skipping missing cells."""
    edges = np.linspace(0, len(order), n_bins + 1).round().astype(np.int64)
    parts = (table[rows] for rows in np.split(order, edges[1:-1]))
    with np.errstate(invalid="ignore"):
        return np.array([np.nansum(p, axis=0, dtype=float) / (p == p).sum(axis=0) for p in parts])


def color_scale(cells: HostArray) -> dict[str, Any]:
    """Centre signed values on 0, and keep a few extreme cells from washing out the rest."""
    seen = cells[~np.isnan(cells)]
    if not seen.size:
        raise ValueError("X has only gaps, so there is nothing to draw.")
    low, high = np.quantile(seen, [0.005, 0.995])
    if low == high:
        low, high = seen.min(), seen.max()
    if low < 0 < high:
        return {"cmap": diverging(), "clim": (min(low, -high), max(high, -low))}
    return {"cmap": "viridis", "clim": (low, high)}


def divide(ax: Axes) -> HeatmapAxes:
    ax.set_axis_off()
    parts = HeatmapAxes(
        cells=ax.inset_axes((0.2, 0, 0.8, 0.85)),
        row_tree=ax.inset_axes((0, 0, 0.195, 0.85)),
        column_tree=ax.inset_axes((0.2, 0.853, 0.8, 0.147)),
        colorbar=ax.inset_axes((0.1, 0.87, 0.025, 0.13)),
    )
    parts.row_tree.set_axis_off()
    parts.column_tree.set_axis_off()
    parts.cells.grid(False)
    _drawing.keep_spines(parts.cells)
    return parts
