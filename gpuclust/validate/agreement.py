"""Compare a clustering with known groups, or with another clustering."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._labels import Grouping, as_grouping
from gpuclust._text import aligned
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.memory import require_memory
from gpuclust_kernels.sources import count_pairs


@dataclass(frozen=True, eq=False)
class CrossTable:
    """`counts[i, j]` rows have the label `clusters[i]` and belong to `groups[j]`."""

    clusters: HostArray
    groups: HostArray
    counts: HostArray
    adjusted_rand: float

    def __str__(self) -> str:
        rows = [["cluster", *map(str, self.groups)]]
        for cluster, counts in zip(self.clusters, self.counts, strict=True):
            rows.append([str(cluster), *(f"{count:,}" for count in counts)])
        table = aligned(rows, "<" + ">" * len(self.groups))
        return f"{table}\n\nAdjusted Rand index: {self.adjusted_rand:z.3f}"


def cross_table(labels: ArrayLike, groups: ArrayLike) -> CrossTable:
    """Count the rows of each cluster in each known group. Both are listed in sorted order."""
    a, b = read_both(labels, groups)
    shape = len(a.names), len(b.names)
    require_memory(
        8 * shape[0] * shape[1],
        f"A table of {shape[0]:,} clusters by {shape[1]:,} groups",
        "adjusted_rand works without the table.",
    )
    i, j, shared = overlaps(a.codes, b.codes)
    counts = np.zeros(shape, np.int64)
    counts[i, j] = shared
    return CrossTable(a.names, b.names, counts, rand_of(a.sizes, b.sizes, shared))


def adjusted_rand(labels: ArrayLike, groups: ArrayLike) -> float:
    """Hubert and Arabie's index: 1 for the same partition, and about 0 for unrelated ones."""
    a, b = read_both(labels, groups)
    return rand_of(a.sizes, b.sizes, overlaps(a.codes, b.codes)[2])


def read_both(labels: ArrayLike, groups: ArrayLike) -> tuple[Grouping, Grouping]:
    first = as_grouping(labels)
    return first, as_grouping(groups, len(first.codes), "groups")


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
