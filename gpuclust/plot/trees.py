"""Draw a hierarchy of any size or depth, with its cut."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import as_count
from gpuclust._frames.labels import Grouping, as_grouping
from gpuclust.hierarchy.cutting import cut
from gpuclust.hierarchy.tree import Tree, as_linkage_matrix
from gpuclust.plot import _drawing
from gpuclust.plot._branches import BranchLayout, cut_level, strip
from gpuclust.plot.colors import GUIDE, INK, colors_of
from gpuclust.validate.agreement import overlaps
from gpuclust_kernels.runtime import HostArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STRIP_TOP, STRIP_DEPTH = -0.015, 0.07
"""As shares of the tree's height."""


def dendrogram(
    Z: ArrayLike,
    n_clusters: int | None = None,
    *,
    height: float | None = None,
    labels: ArrayLike | None = None,
    refined: ArrayLike | None = None,
    names: Sequence[object] | None = None,
    max_leaves: int = 500,
    orientation: Literal["top", "left"] = "top",
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree. The row at position i of `leaf_order` lies at i + 0.5.

    Parameters
    ----------
    Z : array_like of shape (n_rows - 1, 4)
        A linkage matrix.
    n_clusters, height : optional
        Where to cut, as for `cut`. The cut is a dashed line, and its branches are coloured.
    labels : array_like of shape (n_rows,), optional
        Each row's cluster, shown as a strip under the leaves. They need not follow the tree:
        a branch of the cut takes the colour of most of its rows. Without a cut, the branches
        that lie within one cluster are coloured.
    refined : array_like of shape (n_rows,), optional
        Labels for the strip alone, where rows have since moved between the clusters.
    names : sequence, optional
        A name for each row. Rows in folded branches are not named.
    max_leaves : int, default 500
        Only the last merges are drawn, down to this many branches. Those are folded into
        wedges as wide as their rows.
    orientation : {"top", "left"}, default "top"
        Where the root is.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those that were drawn on.

    Examples
    --------
    >>> from gpuclust import linkage, plot
    >>> Z = linkage([[0], [1], [10], [12]], "ward")
    >>> ax = plot.dendrogram(Z, 2, names=["a", "b", "c", "d"])
    """
    if orientation not in ("top", "left"):
        raise ValueError(f'orientation must be "top" or "left", but is {orientation!r}.')
    if np.ndim(n_clusters) or np.ndim(height):  # type: ignore[arg-type]
        raise TypeError("A dendrogram shows one cut, so n_clusters or height must be one number.")
    Z = as_linkage_matrix(Z)
    tree, n = Tree.of(Z), len(Z) + 1
    branches = BranchLayout.of(Z, tree, as_count(max_leaves, "max_leaves"))
    groups = None if n_clusters is None and height is None else cut(Z, n_clusters, height=height)
    shown = groups if labels is None else labels
    grouping = None if shown is None else as_grouping(shown, n)
    below = grouping if refined is None else as_grouping(refined, n, "refined")
    row_names = None if names is None else _drawing.read_names(names, n, "names")

    height = None if height == np.inf else height  # It has no place on the axis.
    canvas = TreeCanvas(
        _drawing.open_axes(ax), orientation, max(tree.heights.max(initial=0), height or 0)
    )
    if grouping is None:
        canvas.draw_branches(branches, np.full(len(branches.starts), INK))
    else:
        ordered = grouping._replace(codes=grouping.codes[tree.order])
        if groups is None:
            canvas.draw_clusters(branches, ordered)
        else:
            level = cut_level(tree, groups[tree.order]) if height is None else height
            canvas.draw_cut(branches, ordered, groups[tree.order], level)
    if below is not None:
        borders = np.flatnonzero(np.diff([] if groups is None else groups[tree.order])) + 1
        canvas.draw_strip(below._replace(codes=below.codes[tree.order]), borders)
    canvas.frame(n, has_strip=below is not None)
    if row_names is not None:
        positions = np.sort(branches.starts[branches.stops - branches.starts == 1])
        canvas.name_leaves(positions + 0.5, [row_names[row] for row in tree.order[positions]])
    return canvas.ax


class TreeCanvas:
    """Axes that take (position, height) whichever way the tree lies. Codes come in leaf order."""

    def __init__(self, ax: Axes, orientation: str, top: float) -> None:
        self.ax, self.is_upright = ax, orientation == "top"
        self.top = top or 1.0

    def turned(self, points: HostArray) -> HostArray:
        return points if self.is_upright else points[..., ::-1]

    def draw_branches(self, branches: BranchLayout, colors: HostArray) -> None:
        width = 1.2 if len(colors) < 200 else 0.7
        elbows, wedges = self.turned(branches.elbows()), self.turned(branches.wedges())
        _drawing.draw_lines(self.ax, elbows, colors, linewidth=width, solid_capstyle="round")
        _drawing.draw_shapes(self.ax, wedges, colors[branches.folded()], linewidth=width / 2)

    def draw_strip(self, grouping: Grouping, borders: HostArray) -> None:
        palette, color_codes = np.unique(colors_of(grouping.names), return_inverse=True)
        shapes, codes = strip(color_codes[grouping.codes], borders)
        shapes[..., 1] = self.top * (STRIP_TOP - STRIP_DEPTH * shapes[..., 1])
        _drawing.draw_shapes(self.ax, self.turned(shapes), palette[codes])

    def draw_clusters(self, branches: BranchLayout, grouping: Grouping) -> None:
        palette = np.array([*colors_of(grouping.names), INK])
        self.draw_branches(branches, palette[branches.within(grouping.codes)])

    def draw_cut(
        self, branches: BranchLayout, grouping: Grouping, groups: HostArray, level: float | None
    ) -> None:
        palette, inside = np.array([*colors_of(grouping.names), INK]), branches.within(groups)
        codes = np.append(majorities(groups, grouping.codes), -1)[inside]
        self.draw_branches(branches, palette[codes])
        if level is None:
            return
        line = self.ax.axhline if self.is_upright else self.ax.axvline
        line(level, **GUIDE, label="cut")
        stems = np.flatnonzero((inside >= 0) & (inside[branches.parents] < 0))
        stems = stems[grouping.is_cluster[codes[stems]]]
        room = (
            _drawing.BADGE_LETTERS * len(groups) / self.turned(_drawing.size_in_letters(self.ax))[0]
        )
        taken: list[float] = []
        for stem in stems[np.argsort((branches.starts - branches.stops)[stems], kind="stable")]:
            place, code = branches.places[stem], codes[stem]
            if all(abs(place - other) > room for other in taken):
                taken.append(place)
                x, y = self.turned(np.array([place, level]))
                _drawing.badge(self.ax, x, y, grouping.names[code], palette[code])

    def frame(self, n_rows: int, has_strip: bool) -> None:
        from matplotlib.ticker import MaxNLocator

        ax, low = self.ax, self.top * (STRIP_TOP - STRIP_DEPTH * has_strip)
        along, up = (ax.xaxis, ax.yaxis) if self.is_upright else (ax.yaxis, ax.xaxis)
        ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, self.top))
        up.set_ticks(ticks[ticks <= 1.03 * self.top])
        up.set_label_text("height")
        along.set_ticks([])
        if self.is_upright:
            ax.set(xlim=(0, n_rows), ylim=(low, 1.03 * self.top))
        else:
            ax.set(xlim=(1.03 * self.top, low), ylim=(n_rows, 0))
            ax.yaxis.tick_right()
        _drawing.keep_spines(ax, "left" if self.is_upright else "bottom")

    def name_leaves(self, positions: HostArray, names: list[object]) -> None:
        if self.is_upright:
            _drawing.name_ticks(self.ax.xaxis, positions, names, rotation=90)
        else:
            _drawing.name_ticks(self.ax.yaxis, positions, names)


def majorities(groups: HostArray, codes: HostArray) -> HostArray:
    """The most common code in each group."""
    group, code, counts = overlaps(groups, codes)
    order = np.lexsort((-counts, group))
    return code[order][np.unique(group[order], return_index=True)[1]]
