"""Parts of the report's figures: ridges, the names of dots and axes, and curves of methods."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

from gpuclust._core import members_of, shortened
from gpuclust._core.text import readable
from gpuclust.plot import _drawing
from gpuclust.plot.colors import INK, colors_of
from gpuclust.plot.svg import text_width
from gpuclust.validate.profiles import notation_of_times
from gpuclust_kernels.runtime import HostArray

N_BINS, TAIL = 30, 0.005
NAME_SIZE = 8
SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)])
REACHES = 3.5, 12, 22
"""Points from a dot to its name. A line joins them beyond the first."""

FOLLOWS = 0.4
"""A correlation. A column with less says little about where on an axis a row lies."""

LETTERS_PER_AXIS = 60


def ridges(ax: Axes, edges: HostArray, heights: HostArray, column: str, gap: float = 0) -> None:
    """One histogram for each cluster, all as tall as each other."""
    k, n_bins = heights.shape
    tops = 0.85 * heights / heights.max(axis=1, keepdims=True).clip(1e-300)
    bases = np.repeat(np.arange(k) + 0.4, n_bins)
    left, right = np.tile(edges[:-1] + gap, k), np.tile(edges[1:] - gap, k)
    bars, is_seen = _drawing.rectangles(left, right, bases, bases - tops.ravel()), tops.ravel() > 0
    colors = np.repeat(colors_of(np.arange(k)), n_bins)
    _drawing.draw_shapes(ax, bars[is_seen], colors[is_seen])
    ax.set(xlim=(edges[0], edges[-1]), ylim=(k - 0.55, -0.6), ylabel="cluster")
    ax.set_xlabel(shortened(column), **_drawing.LITERALLY)
    _drawing.name_ticks(ax.yaxis, range(k), range(k))
    _drawing.keep_spines(ax, "bottom")


def amounts_by_cluster(ax: Axes, values: HostArray, labels: HostArray, k: int, column: str) -> None:
    """The far tails go into the outer bins, and a few whole numbers get a bin each."""
    low, high = np.quantile(values, [TAIL, 1 - TAIL], method="nearest")
    low, high = (low, high) if low < high else (values.min(), values.max())
    edges = np.linspace(low, high, N_BINS + 1) if low < high else low + np.array([-0.5, 0.5])
    if 0.5 < high - low <= 2 * N_BINS and np.allclose(values, values.round(), 0, 1e-6):
        edges = np.arange(round(low), round(high) + 2) - 0.5
    values = values.clip(low, high)
    counts = [np.histogram(values[rows], edges)[0] for rows in members_of(labels, k)]
    ridges(ax, edges, np.array(counts), column)


def mark_times(axis: Axis, origin: Any) -> None:
    """If the axis counts seconds from a date or a duration, mark it with those."""
    if origin is not None:
        low, high = axis.get_view_interval()
        show = notation_of_times(origin, high - low)
        ticks = np.linspace(low, high, 7)[1::2]
        style: dict[str, Any] = {"rotation": 90, "va": "center"} if axis is axis.axes.yaxis else {}
        axis.set_ticks(ticks, [show(tick) for tick in ticks.tolist()], **style)


def levels_by_cluster(ax: Axes, shares: Mapping[str, HostArray], column: str) -> None:
    """Names that would collide take two lines, and are then cut short."""
    levels = sorted(shares) if len(shares) == 2 else list(shares)  # Every "no" is on the left.
    n, heights = len(levels), np.nan_to_num([shares[level] for level in levels]).T
    ridges(ax, np.arange(n + 1) - 0.5, heights, column, gap=0.1)
    room = max(2, int(ax.bbox.width / n / text_width("n", 9)))
    lines = (wrap(readable(level), room, max_lines=2, placeholder="…") for level in levels)
    ax.set_xticks(range(n), ["\n".join(each) for each in lines], **_drawing.LITERALLY)


def name_dots(ax: Axes, xy: HostArray, names: Sequence[str]) -> int:
    """Each name takes the nearest free place beside its dot. Returns how many found none."""
    spots, to_data, n_unnamed = ax.transData.transform(xy), ax.transData.inverted().transform, 0
    badges = [ax.transData.transform(text.get_position()) for text in ax.texts]
    taken = np.array([*([*spot, 2, 2] for spot in spots), *([*spot, 8, 8] for spot in badges)])
    corners, pointers = ax.bbox.get_points() + np.array([[0, 0], [14, 8]]), []
    for spot, name in zip(spots, map(shortened, names), strict=True):
        half = np.array([text_width(name, NAME_SIZE), NAME_SIZE]) / 2
        for reach, side in product(REACHES, SIDES):
            centre = spot + side * (half + reach)
            is_free = (np.abs(taken[:, :2] - centre) >= taken[:, 2:] + half).any(axis=1).all()
            if is_free and ((corners[0] <= centre - half) & (centre + half <= corners[1])).all():
                taken, (x, y) = np.vstack([taken, [*centre, *half]]), to_data(centre)
                ax.text(x, y, name, ha="center", va="center", gid="name", **_drawing.LITERALLY)
                if reach > REACHES[0]:
                    pointers += [spot, spot + side * reach, [np.nan, np.nan]]
                break
        else:
            n_unnamed += 1
    if pointers:
        ax.add_artist(Line2D(*to_data(pointers).T, color=INK, linewidth=0.4, zorder=1))
    return n_unnamed


def meanings_of_axes(
    xy: HostArray, columns: Iterable[tuple[HostArray, str, str | None]]
) -> list[list[str]]:
    """For each axis, the words of the columns that follow it most.

    Each column comes with words for when it rises along an axis, and any for when it falls.
    """
    found: list[list[tuple[float, str]]] = [[], []]
    offsets = xy - xy.mean(axis=0)
    offsets /= np.abs(offsets).max(axis=0).clip(1e-300)
    for values, rising, falling in columns:
        seen = ~np.isnan(values)
        if seen.any() and (span := np.ptp(values[seen])):
            own = np.where(seen, values - values[seen].mean(), 0) / span
            lengths = (np.linalg.norm(offsets, axis=0) * np.linalg.norm(own)).clip(1e-300)
            for each, r in zip(found, own @ offsets / lengths, strict=True):
                if abs(r) >= FOLLOWS and (words := rising if r > 0 else falling):
                    each.append((-abs(r), words))
    return [[words for _, words in sorted(each)[:3]] for each in found]


def name_axes(ax: Axes, names: Sequence[Sequence[str]], end: str = "") -> None:
    """Each axis gets as many of its words as fit, if it has any."""
    for axis, words in zip((ax.xaxis, ax.yaxis), names, strict=True):
        n_fitting = np.count_nonzero(np.cumsum([len(w) + 2 for w in words]) < LETTERS_PER_AXIS)
        if words:
            axis.set_label_text(", ".join(words[: int(n_fitting) or 1]) + end, **_drawing.LITERALLY)


def method_curves(ax: Axes, shares: Mapping[str, Sequence[float]], chosen: int) -> None:
    """The first method stands out. Each has a share for 2, 3, ... clusters."""
    for (name, curve), dashes in zip(shares.items(), ["-", "--", ":", "-."], strict=False):
        color, width = (INK, 2.2) if dashes == "-" else ("#8a939e", 1.2)
        ax.plot(2 + np.arange(len(curve)), curve, dashes, label=name, color=color, linewidth=width)
    ax.plot(chosen, next(iter(shares.values()))[chosen - 2], "o", color=INK, markersize=9)
    counts = 2 + np.arange(max(map(len, shares.values())))
    ax.set_xticks(counts[:: -(-len(counts) // 12)])
    ax.set(xlabel="number of clusters", ylabel="links cut")
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:z.3g}%")
    ax.legend(loc="upper left", frameon=False, fontsize=10, labelcolor=INK)
    _drawing.keep_spines(ax, "left", "bottom")
