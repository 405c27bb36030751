"""The map of the rows, and the data with which a reader steps through k and finds a row on it."""

from collections.abc import Iterator

import numpy as np

from gpuclust import plot
from gpuclust._core import shortened
from gpuclust._core.markup import Markup
from gpuclust.analysis.findings import RowFindings
from gpuclust.analysis.report.summary import MOST_LISTED_ROWS
from gpuclust.plot import details, explorer
from gpuclust.plot.plates import WIDE, Plate, fixed_axes, plate
from gpuclust_kernels.runtime import HostArray


class RowMap:
    def __init__(self, analysis: RowFindings) -> None:
        self.analysis, self.xy = analysis, analysis.coordinates
        rows = np.flatnonzero(~np.isnan(self.xy).any(axis=1))
        self.n_placed, is_tried = len(rows), np.isin(rows, analysis.candidate_rows)
        self.dots = rows[explorer.thinned(analysis.labels[rows] + 1, is_tried)]
        own = [analysis.amounts(j) for j in (0, 1)] if len(analysis.columns) == 2 else []
        self.is_plain = bool(own) and np.isfinite(np.transpose(own)[rows]).all()
        self.xy = np.transpose(own) if self.is_plain else self.xy
        self.plate = self.draw()

    def draw(self) -> Plate:
        analysis, xy, shares = self.analysis, self.xy[self.dots], self.analysis.map_shares
        ax = fixed_axes(WIDE, 340) if self.is_plain else fixed_axes(WIDE, 340, 24, 22)
        points, labels = plot.Projection(xy, np.array(shares)), analysis.labels[self.dots]
        plot.cluster_map(points, labels, same_unit=not self.is_plain, ax=ax)
        for artist in *ax.lines, *ax.texts, *filter(None, (t.get_bbox_patch() for t in ax.texts)):
            artist.set_gid("cut")  # The slider hides these.
        caption = "Each dot is a row, and similar rows lie close."
        if self.is_plain:
            details.name_axes(ax, [[shortened(use.name)] for use in analysis.columns])
        else:
            ax.set(xticks=[], yticks=[])  # Their numbers would mean nothing to a reader.
            meanings = details.meanings_of_axes(xy, self.columns())
            details.name_axes(ax, meanings, " →")
            for side, words in zip(("To the right", "Further up"), meanings, strict=True):
                caption += f" {side}: {', '.join(words)}." if words else ""
            caption += f" This shows {sum(shares):.0%} of the variation between the rows"
            caption += "." if sum(shares) > 0.9 else ", so clusters that overlap here may differ."
        ax.autoscale_view()
        ax.apply_aspect()
        for j, axis in enumerate((ax.xaxis, ax.yaxis) if self.is_plain else ()):
            details.mark_times(axis, analysis.origin(j))
        if analysis.row_names is not None and analysis.n_rows <= MOST_LISTED_ROWS:
            n_unnamed = details.name_dots(ax, xy, analysis.row_names[self.dots].tolist())
            caption += f" There is no room to name {n_unnamed} of them." * bool(n_unnamed)
        caption += " Grey rows are in no cluster." * bool(labels.min() < 0)
        if len(xy) < self.n_placed:
            caption += f" The dots are a sample of {len(xy):,} rows."
        return plate("map", ax, "The rows in two dimensions.", caption)

    def columns(self) -> Iterator[tuple[HostArray, str, str | None]]:
        for j, use in enumerate([] if self.analysis.is_embedding else self.analysis.columns):
            values, name = self.analysis.values[self.dots, j], shortened(use.name)
            if not (levels := self.analysis.categories(j)):
                is_date = isinstance(self.analysis.origin(j), np.datetime64)
                more, less = ("later", "earlier") if is_date else ("higher", "lower")
                yield values, f"{more} {name}", f"{less} {name}"
            for code, level in zip(np.unique(values), levels, strict=False):
                yield 1.0 * (values == code), f"{name} is {shortened(level)}", None

    def controls(self) -> Markup:
        analysis, cuts, spread = self.analysis, {}, np.full(self.analysis.n_rows, -1)
        for labels in analysis.candidate_labels:
            spread[analysis.candidate_rows] = labels
            cuts[int(labels.max()) + 1] = spread[self.dots]
        rows = analysis.labels, cuts, analysis.row_names, int(bool(analysis.source))
        return explorer.controls(self.plate, self.xy, self.dots, *rows)
