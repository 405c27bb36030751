"""The report's figures: those of `gpuclust.plot`, at fixed sizes, with captions."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from gpuclust import plot
from gpuclust._core import counted, shortened
from gpuclust.analysis.findings import RowFindings
from gpuclust.analysis.report.rowmap import RowMap
from gpuclust.analysis.report.summary import MOST_LISTED_ROWS
from gpuclust.analysis.report.tables import MOST_CLUSTERS, percent
from gpuclust.hierarchy import cut
from gpuclust.plot import details
from gpuclust.plot.plates import FONT_SIZE, HALF_WIDTH, WIDE, Plate, fixed_axes, plate
from gpuclust.plot.svg import text_width
from gpuclust.validate.choosing import STABLE_OVERLAP

LINE_HEIGHT = 12
MOST_LEAVES = 250
MOST_DISTRIBUTIONS, TELLING = 8, 0.1
"""A column tells the clusters apart if they explain so much of it."""

CURVES = {
    "merit": (
        "Merit.",
        "The lead over chance, times the stability. The highest filled dot wins, unless empty "
        "space parts the rows. Hollow ones are within chance, or only add outliers.",
    ),
    "silhouette": (
        "Separation.",
        "The grey band is what similar data without groups score by chance. "
        "Real clusters lift the curve above it.",
    ),
    "stability": (
        "Stability.",
        "How well the clusters recur in resamples, on average and, in grey, for the weakest.",
    ),
}


def all_plates(analysis: RowFindings) -> list[Plate]:
    parts = distributions, tree, curves, checks
    return [RowMap(analysis).plate, *(each for part in parts for each in part(analysis))]


def distributions(analysis: RowFindings) -> Iterator[Plate]:
    k, uses = min(analysis.n_clusters, MOST_CLUSTERS), analysis.columns
    telling = [j for j, use in enumerate(uses) if use.explained >= TELLING]
    telling.sort(key=lambda j: -uses[j].explained)
    for place, j in enumerate([] if analysis.is_embedding else telling[:MOST_DISTRIBUTIONS], 1):
        name, ax = uses[j].name, fixed_axes(HALF_WIDTH, 70 + max(14 * k, min(28 * k, 140)), 40, 46)
        traits = (t for t in analysis.profile.traits if t.column == name and t.level is not None)
        values, labels = analysis.amounts(j), analysis.labels
        if shares := {str(trait.level): trait.means[:k] for trait in traits}:
            details.levels_by_cluster(ax, shares, name)
        elif (rows := ~np.isnan(values) & (labels >= 0) & (labels < k)).any():
            details.amounts_by_cluster(ax, values[rows], labels[rows], k, name)
            details.mark_times(ax.xaxis, analysis.origin(j))
        else:
            continue
        caption = f"The clusters explain {percent(uses[j].explained)} of its variation."
        yield plate(f"column-{place}", ax, f"{shortened(name)}.", caption, grid="x" * (not shares))


def tree(analysis: RowFindings) -> Iterator[Plate]:
    Z, height = analysis.tree, analysis.cut_height
    if Z is None:
        return
    n_branches, n_leaves = int(analysis.tree_labels.max()) + 1, len(Z) + 1
    is_level = height is not None and cut(Z, height=height).max() + 1 == n_branches
    names = leaf_names(analysis)
    ax = plot.dendrogram(
        Z,
        None if is_level else n_branches,
        height=height if is_level else None,
        labels=analysis.tree_labels,
        refined=analysis.labels[analysis.tree_rows],
        names=names or None,
        max_leaves=MOST_LEAVES,
        orientation="left" if names else "top",
        ax=axes_for_names(names) if names else fixed_axes(WIDE, 290, bottom=4),
    )
    caption = "Rows join into ever larger groups, and a long stem marks a distinct one. "
    if is_level:
        caption += "The dashed line is the cut. "
    if "HDBSCAN" in (choice.choice for choice in analysis.choices):
        caption += "HDBSCAN keeps the dense branches, and the strip shows the clusters."
    elif analysis.n_moved:
        caption += (
            f"Refinement then moved {counted(analysis.n_moved, 'row')} "
            f"({analysis.n_moved / n_leaves:.1%}) to a nearer cluster. The strip shows the final "
            "clusters, so those rows have another colour than the branch above them."
        )
    else:
        caption += "The clusters in the strip are exactly the tree's branches."
    if n_leaves < analysis.sizes.sum():
        caption += f" The tree holds {n_leaves:,} of the rows."
    if n_leaves > MOST_LEAVES:
        caption += " The smallest branches are drawn as wedges."
    yield plate("tree", ax, "The tree and its cut.", caption)


def leaf_names(analysis: RowFindings) -> list[str]:
    if analysis.row_names is None or len(analysis.tree_rows) > MOST_LISTED_ROWS:
        return []
    return analysis.row_names[analysis.tree_rows].tolist()


def axes_for_names(names: list[str]) -> Axes:
    """Each name gets a line to the right of the tree."""
    longest = max(text_width(shortened(name), FONT_SIZE) for name in names)
    return fixed_axes(WIDE, 60 + LINE_HEIGHT * len(names), left=14, right=14 + 1.1 * longest)


def curves(analysis: RowFindings) -> Iterator[Plate]:
    k = analysis.n_clusters
    for score, (title, caption) in CURVES.items() if len(analysis.candidates) > 1 else ():
        if not np.isnan([getattr(row, score) for row in analysis.candidates]).all():
            ax = plot.k_curve(analysis.candidates, score, chosen=k, ax=fixed_axes(HALF_WIDTH, 210))
            yield plate(f"k-{score}", ax, title, caption, grid="y")
    if analysis.links_cut:
        details.method_curves(ax := fixed_axes(HALF_WIDTH, 210), analysis.links_cut, k)
        caption = "Borders through empty space cut few of the links between close neighbours."
        yield plate("methods", ax, "Methods.", f"{caption} The dot marks the winner.", "y")


def checks(analysis: RowFindings) -> Iterator[Plate]:
    k = min(analysis.n_clusters, MOST_CLUSTERS)
    height = max(200, 70 + 16 * k)
    rows = ~np.isnan(analysis.silhouettes) & (analysis.labels < k)
    if rows.any():
        widths = analysis.silhouettes[rows]
        ax = plot.silhouettes(widths, analysis.labels[rows], ax=fixed_axes(HALF_WIDTH, height))
        caption = "Near 1 a row sits deep in its cluster, and near 0 on a border. "
        if misfits := (widths < 0).mean():
            caption += f"Below 0, as in {percent(misfits)} of the rows, it is closer to another. "
        caption += "The dashed line is the mean."
        yield plate("silhouettes", ax, "Silhouettes.", caption, grid="x")
    if analysis.n_clusters > 1 and not np.isnan(analysis.stability[:k]).all():
        ax = plot.stability(analysis.stability[:k], ax=fixed_axes(HALF_WIDTH, height))
        caption = (
            f"Resampled rows were clustered again. A cluster above {STABLE_OVERLAP}, the dashed "
            "line, is found again reliably, and one below 0.5 dissolves."
        )
        yield plate("stability", ax, "Stability.", caption, grid="x")
