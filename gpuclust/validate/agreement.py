"""Compare a clustering with known groups, or with another clustering.

The score is the adjusted Rand index (Hubert and Arabie 1985). Goodman and Kruskal's lambda says
how well some columns alone tell the clusters.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import aligned, counted
from gpuclust._core.reprs import short_repr
from gpuclust._frames.labels import Grouping, as_grouping, refuse_signs
from gpuclust._stored.marking import stored
from gpuclust_kernels import count_pairs
from gpuclust_kernels.runtime import HostArray, require_memory


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class CrossTable:
    """`counts[i, j]` rows have the label `clusters[i]` and belong to `groups[j]`.

    `n_left_out` more rows have -1, for no cluster, on either side.
    """

    clusters: HostArray
    groups: HostArray
    counts: HostArray
    adjusted_rand: float
    n_left_out: int = 0

    def __str__(self) -> str:
        rows = [["cluster", *map(str, self.groups)]]
        for cluster, counts in zip(self.clusters, self.counts, strict=True):
            rows.append([str(cluster), *(f"{count:,}" for count in counts)])
        table = aligned(rows, "<" + ">" * len(self.groups))
        lines = [table, "", f"Adjusted Rand index: {self.adjusted_rand:z.3f}"]
        if self.n_left_out:
            lines.append(f"Left out: {counted(self.n_left_out, 'row')} labelled -1")
        return "\n".join(lines)


def cross_table(labels: ArrayLike, groups: ArrayLike) -> CrossTable:
    """Count the rows of each cluster in each known group: a contingency table.

    Parameters
    ----------
    labels, groups : array_like of shape (n_rows,)
        Two labellings, as numbers or text. Rows with -1 on either side are left out.

    Returns
    -------
    CrossTable
        The `counts`, with clusters and groups in sorted order, and the adjusted Rand index. Print
        it for the table.

    Examples
    --------
    >>> from gpuclust import validate
    >>> validate.cross_table([0, 0, 1, 1], ["a", "a", "a", "b"]).counts
    array([[2, 0],
           [1, 1]])
    """
    a, b, n_left_out = read_both(labels, groups)
    shape = len(a.names), len(b.names)
    require_memory(
        8 * shape[0] * shape[1],
        f"A table of {shape[0]:,} clusters by {shape[1]:,} groups",
        "adjusted_rand works without the table.",
    )
    i, j, shared = overlaps(a.codes, b.codes)
    counts = np.zeros(shape, np.int64)
    counts[i, j] = shared
    return CrossTable(a.names, b.names, counts, rand_of(a.sizes, b.sizes, shared), n_left_out)


def adjusted_rand(labels: ArrayLike, groups: ArrayLike) -> float:
    """The adjusted Rand index of two partitions, like scikit-learn's `adjusted_rand_score`.

    Parameters
    ----------
    labels, groups : array_like of shape (n_rows,)
        Two labellings, as numbers or text. Rows with -1 on either side are left out.

    Returns
    -------
    float
        1 for the same partition, and about 0 for unrelated ones.

    References
    ----------
    Hubert and Arabie (1985), Comparing partitions, Journal of Classification 2.

    Examples
    --------
    >>> from gpuclust import validate
    >>> validate.adjusted_rand([0, 0, 1, 1], ["b", "b", "a", "a"])
    1.0
    """
    a, b, _ = read_both(labels, groups)
    return rand_of(a.sizes, b.sizes, overlaps(a.codes, b.codes)[2])


def read_both(labels: ArrayLike, groups: ArrayLike) -> tuple[Grouping, Grouping, int]:
    """Keep the rows that have a cluster on both sides. Also counts the others."""
    first = as_grouping(labels)
    second = as_grouping(groups, len(first.codes), "groups")
    if first.is_cluster.all() and second.is_cluster.all():
        return first, second, 0
    refuse_signs(first, "labels")
    refuse_signs(second, "groups")
    rows = np.flatnonzero(first.in_cluster & second.in_cluster)
    if not len(rows):
        raise ValueError("Every row has -1 in labels or in groups, so there is none to compare.")
    return first.take(rows), second.take(rows), len(first.codes) - len(rows)


def overlaps(a: HostArray, b: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The pairs of codes that occur, and how often."""
    width = b.max() + 1
    cells, counts = np.unique(a * width + b, return_counts=True)
    return cells // width, cells % width, counts


def rand_of(sizes_a: HostArray, sizes_b: HostArray, shared: HostArray) -> float:
    # Python's integers, as products of pair counts pass 64 bits at about 100,000 rows.
    a, b, both = (int(np.sum(sizes * (sizes - 1) // 2)) for sizes in (sizes_a, sizes_b, shared))
    pairs = count_pairs(int(shared.sum()))
    return 1.0 if a == b == both else 2 * (both * pairs - a * b) / ((a + b) * pairs - 2 * a * b)


def levels_of(column: HostArray, is_amount: bool, labels: HostArray) -> HostArray:
    """Number the categories, or the intervals that would hold the clusters; -1 if missing."""
    seen, levels = ~np.isnan(column), np.full(len(column), -1)
    values = column[seen]
    if is_amount:
        sizes = np.bincount(labels[seen])
        means = np.bincount(labels[seen], values) / np.maximum(sizes, 1)
        tops = np.sort(values)[sizes[np.argsort(means)].cumsum() - 1]
        values = np.sort(tops).searchsorted(values)
    levels[seen] = np.unique(values, return_inverse=True)[1]
    return levels


def recovered(labels: HostArray, columns: list[HostArray]) -> float:
    """Goodman and Kruskal's lambda: the share of wrong guesses that knowing the columns avoids."""
    seen = np.all([levels >= 0 for levels in columns], axis=0)
    if np.count_nonzero(seen) < len(labels) / 2:
        return 0
    cells = np.zeros(np.count_nonzero(seen), np.int64)
    for levels in columns:
        cells = np.unique(cells * (levels.max() + 1) + levels[seen], return_inverse=True)[1]
    if cells.max() + 1 > max(len(cells) / 5, labels.max() + 1):  # So many cells fit any labels.
        return 0
    places, _, counts = overlaps(cells, labels[seen])
    best = np.zeros(cells.max() + 1)
    np.maximum.at(best, places, counts)
    blind = np.bincount(labels[seen]).max()
    return float((best.sum() - blind) / max(len(cells) - blind, 1))
