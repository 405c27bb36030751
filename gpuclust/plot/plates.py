"""Figures of a fixed size and look with their captions, for a web page or for files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, MaxNLocator, ScalarFormatter

from gpuclust._core.files import replacing
from gpuclust._core.markup import Markup, tag
from gpuclust.plot.colors import INK
from gpuclust.plot.details import NAME_SIZE
from gpuclust.plot.svg import POINTS_PER_INCH, to_svg

FONT_SIZE = 10
HALF_WIDTH, WIDE = 340, 500
"""In points. A narrow figure fills a phone's screen or half of a page."""

DOTS_PER_INCH = 250


class Plate(NamedTuple):
    """`name` is that of its files."""

    name: str
    figure: Figure
    title: str
    caption: str

    def as_html(self) -> Markup:
        words = tag("figcaption", tag("b", self.title), " ", self.caption)
        kind = "wide" if self.figure.bbox.width > HALF_WIDTH else None
        return tag("figure", to_svg(self.figure, self.title), words, class_=kind)

    def save(self, path: Path) -> None:
        self.figure.set(frameon=True, facecolor="white")
        with replacing(path) as draft:
            self.figure.savefig(draft, dpi=DOTS_PER_INCH, bbox_inches="tight", facecolor="white")


def fixed_axes(
    width: float, height: float, left: float = 50, bottom: float = 38, right: float = 14
) -> Axes:
    """Margins are fixed, as a layout engine would take longer than all the drawing."""
    size = width / POINTS_PER_INCH, height / POINTS_PER_INCH
    figure = Figure(size, POINTS_PER_INCH, frameon=False)
    figure.set_layout_engine("none")
    room = left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + 10) / height
    return figure.add_axes(room, axisbelow=True)


def plate(name: str, ax: Axes, title: str, caption: str, grid: str = "") -> Plate:
    """Give a figure the report's look, whatever style the caller's own plots have."""
    ax.patch.set_visible(False)
    ax.minorticks_off()
    ax.tick_params(length=0, pad=5, labelsize=FONT_SIZE)
    for spine in ax.spines.values():
        spine.set(color=INK, linewidth=0.6)
    for side, axis in ("x", ax.xaxis), ("y", ax.yaxis):
        axis.grid(False)
        if side == grid:
            axis.grid(True, color="#e4e7eb", linewidth=0.6, linestyle="-", alpha=None)
        if isinstance(axis.get_major_formatter(), ScalarFormatter):
            is_large = np.abs(axis.get_view_interval()).max() >= 10_000
            axis.set_major_formatter(
                EngFormatter(sep="", usetex=False, useMathText=False) if is_large else "{x:zg}"
            )
        if isinstance(axis.get_major_locator(), MaxNLocator):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    # A label or title that places itself, even an empty one, lays out every tick again.
    width, height = ax.bbox.size
    ax.xaxis.set_label_coords(0.5, (15 - ax.bbox.y0) / height)
    ax.yaxis.set_label_coords((15 - ax.bbox.x0) / width, 0.5)
    ax.set_title("", y=1)
    for artist in ax.findobj():
        artist.set_path_effects([])
        if isinstance(artist, Text):
            artist.set(
                fontsize=NAME_SIZE if artist.get_gid() == "name" else FONT_SIZE, usetex=False
            )
            if patch := artist.get_bbox_patch():
                patch.set_path_effects([])
    assert isinstance(ax.figure, Figure)
    return Plate(name, ax.figure, title, caption)
