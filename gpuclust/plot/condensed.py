"""Draw HDBSCAN's condensed tree as icicles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._core import as_count, members_of
from gpuclust.density import DensityClusters
from gpuclust.hierarchy.condensed import NONE, CondensedTree
from gpuclust.plot import _drawing
from gpuclust.plot.colors import NO_CLUSTER, colors_of
from gpuclust_kernels.runtime import HostArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_STEPS = 48
"""The heights at which an icicle's width is read."""


def condensed_tree(result: Any, *, max_branches: int = 200, ax: Axes | None = None) -> Axes:
    """Draw each branch as wide as the rows that it still has, with the chosen clusters in colour.

    Parameters
    ----------
    result : DensityClusters or HDBSCAN
        From `hdbscan`, or the fitted estimator.
    max_branches : int, default 200
        Only so many are drawn, the largest first.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import hdbscan, plot
    >>> X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> ax = plot.condensed_tree(hdbscan(X))
    """
    from matplotlib.ticker import LogLocator

    if not isinstance(found := getattr(result, "result_", result), DensityClusters):
        raise TypeError("Pass what hdbscan returned, or an HDBSCAN that has been fitted.")
    tree, chosen = found._condensed, found._branches
    count = as_count(max_branches, "max_branches")
    shown = np.sort((-tree.sizes).argsort(kind="stable")[:count])  # Parents are larger.
    heights = np.append(tree.exits, tree.births)
    heights = heights[(heights > 0) & (heights < np.inf)]
    low, high = (heights.min() / 1.5, heights.max() * 1.5) if len(heights) else (0.5, 2.0)
    centres, labels = lay_out(tree, shown, chosen)
    members = members_of(tree.owners, len(tree.parents))
    shapes = np.array([icicle(tree, each, members[each], low, high) for each in shown])
    shapes[..., 0] += centres[shown, None]
    colors = np.array([*colors_of(np.arange(len(chosen))), NO_CLUSTER])

    ax = _drawing.open_axes(ax)
    ax.set(xlim=(0, tree.sizes[0]), yscale="log", xticks=[], xlabel="rows", ylabel="distance")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,)))
    ax.minorticks_off()
    ax.set_ylim(shapes[..., 1].min() / 1.1, high)
    _drawing.keep_spines(ax, "left")
    _drawing.draw_shapes(ax, shapes, colors[labels[shown]])
    least = tree.sizes[0] * _drawing.BADGE_LETTERS / _drawing.size_in_letters(ax)[0]
    for branch in np.intersect1d(chosen, shown):
        if tree.sizes[branch] >= least:
            top, color = min(tree.births[branch], high), colors[labels[branch]]
            _drawing.badge(ax, centres[branch], top, int(labels[branch]), color)
    return ax


def lay_out(
    tree: CondensedTree, shown: HostArray, chosen: HostArray
) -> tuple[HostArray, HostArray]:
    """Centre the children under their parent, and hand each chosen branch's label down."""
    centres, labels = np.full(len(tree.sizes), tree.sizes[0] / 2), np.full(len(tree.sizes), NONE)
    labels[chosen] = np.arange(len(chosen))
    offsets = -np.bincount(tree.parents[1:], tree.sizes[1:], len(tree.sizes)) / 2
    for branch in shown[1:]:
        parent, size = tree.parents[branch], tree.sizes[branch]
        centres[branch] = centres[parent] + offsets[parent] + size / 2
        offsets[parent] += size
        labels[branch] = max(labels[branch], labels[parent])
    return centres, labels


def icicle(tree: CondensedTree, branch: int, own: HostArray, low: float, high: float) -> HostArray:
    """A polygon around x = 0, down one side and up the other."""
    top, bottom = np.clip([tree.births[branch], tree.deaths[branch]], low, high)
    heights, exits = np.geomspace(top, bottom, N_STEPS), np.sort(tree.exits[own])
    widths = tree.sizes[branch] - len(own) + exits.searchsorted(heights, side="right")
    side = np.column_stack([widths / 2, heights])
    return np.concatenate([side, side[::-1] * [-1, 1]])
