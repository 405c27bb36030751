"""Judge clusters of any shape by the links between mutual nearest neighbours that they cut.

Groups that no link joins are islands (Brito, Chávez, Quiroz and Yukich 1997). Steps and sparse
stretches make islands too, so they count only if the null references have none like them.
"""

from functools import cached_property
from itertools import combinations

import numpy as np

from gpuclust.validate.clusterer import Clusterer
from gpuclust.validate.null_references import reference_makers
from gpuclust_kernels.runtime import HostArray

N_NEIGHBOURS = 10
"""With fewer, one cloud falls apart. With more, links reach across the turns of a spiral."""

MOST_LINKED_ROWS = 2000
N_REFERENCES = 19
LEAST_APART, MUCH_APART = 0.1, 0.2
"""Shares of the rows beyond the largest island: to count at all, and to outweigh finer clusters."""

TROUGH = 1 / 3
"""A `thickness`. Methods cut where rows happen to be few, so slices of a cloud can reach 0.5."""

NEARLY_ALL = 0.98


def least_dense_size(n_rows: int) -> int:
    """The fewest rows of an island, or of a cluster of HDBSCAN."""
    return max(2, min(n_rows // 4, max(N_NEIGHBOURS, n_rows // 100)))


class Links:
    """The mutual nearest neighbours among some rows. Labels are given for those rows."""

    def __init__(self, clusterer: Clusterer) -> None:
        self.clusterer, n = clusterer, len(clusterer)
        self.distances = D = clusterer.distances(np.arange(n))
        count = min(N_NEIGHBOURS, n - 1)
        # Rows that tie are all neighbours, so neither their order nor rounding matters.
        is_near = np.partition(D, count, axis=1)[:, [count]] * (1 + 1e-9) >= D
        first, second = np.nonzero(is_near)
        is_mutual = (first < second) & is_near[second, first]
        self.ends = np.array([first[is_mutual], second[is_mutual]])

    def share_cut(self, labels: HostArray) -> float:
        return float(np.not_equal(*labels[self.ends]).mean())

    def worst_leak(self, labels: HostArray) -> float:
        """The highest share of a cluster's links that leave it. A stray row has none that stay."""
        ends, k = labels[self.ends], labels.max() + 1
        staying = np.bincount(ends[:, ends[0] == ends[1]].ravel(), minlength=k)
        return float(1 - (staying / np.bincount(ends.ravel(), minlength=k).clip(1)).min())

    @cached_property
    def islands(self) -> HostArray:
        """Each row's island, or -1 if that is too small."""
        heads = np.arange(len(self.distances))
        while np.not_equal(*(ends := heads[self.ends])).any():
            np.minimum.at(heads, ends.max(axis=0), ends.min(axis=0))
            while (heads != heads[heads]).any():
                heads = heads[heads]
        is_large = np.bincount(heads) >= least_dense_size(len(heads))
        return np.where(is_large, is_large.cumsum() - 1, -1)[heads]

    @property
    def n_islands(self) -> int:
        return int(self.islands.max()) + 1

    @property
    def share_apart(self) -> float:
        sizes = np.bincount(self.islands + 1)[1:]
        return float((sizes.sum() - sizes.max(initial=0)) / len(self.islands))

    @cached_property
    def beats_chance(self) -> bool:
        """Whether every reference has under half as many rows beyond its largest island."""
        if self.share_apart < LEAST_APART:
            return False
        random = np.random.default_rng(self.clusterer.seed)
        makers = reference_makers(self.clusterer, len(self.clusterer), random) * N_REFERENCES
        return all(Links(make()).share_apart < self.share_apart / 2 for make in makers)

    def are_islands(self, labels: HostArray) -> bool:
        """Whether these clusters are the islands, and those hold nine rows in ten."""
        ashore, k = self.islands >= 0, self.n_islands
        counts = np.zeros((labels.max() + 1, k))
        np.add.at(counts, (labels[ashore], self.islands[ashore]), 1)
        agreeing = min(counts.max(axis=0).sum(), counts.max(axis=1).sum())
        return len(counts) == k and agreeing >= NEARLY_ALL * ashore.sum() >= 0.9 * len(labels)

    def mean_distances(self, members: HostArray) -> HostArray:
        return members @ self.distances / members.sum(axis=1)[:, None]

    def has_round_islands(self) -> bool:
        """Whether rows are nearest to their own island on average, so silhouettes can judge it."""
        nearest = self.mean_distances(self.islands == np.arange(self.n_islands)[:, None]).argmin(0)
        return bool((nearest == self.islands)[self.islands >= 0].mean() >= NEARLY_ALL)

    def thickness(self, labels: HostArray) -> float:
        """The links across borders, over those across parallel cuts through the clusters' middles.

        It is near 0 between humps, and near 1 between slices of one cloud.
        """
        members = labels == np.unique(labels)[:, None]
        to_clusters = self.mean_distances(members)
        holds, across, through = members[:, self.ends], [], []
        for a, b in combinations(range(len(members)), 2):
            if count := np.count_nonzero(holds[a] & holds[b, ::-1]):
                places = to_clusters[a] - to_clusters[b]
                halves = {c: (places > np.median(places[members[c]]))[self.ends] for c in (a, b)}
                waists = (holds[c].all(axis=0) & np.not_equal(*halves[c]) for c in (a, b))
                across.append(count)
                through.append(max(min(map(np.count_nonzero, waists)), count / 2))
        return float(np.average(np.divide(across, through), weights=across)) if across else 0.0

    def outweighs(self, labels: HostArray | None) -> bool:
        """Whether the islands are a better answer than these clusters, or than none."""
        if self.share_apart < LEAST_APART:
            return False
        if labels is not None and labels.max() + 1 > self.n_islands:
            is_minor = self.share_apart < MUCH_APART
            if is_minor or self.has_round_islands() or self.thickness(labels) < TROUGH:
                return False
        return (labels is None or not self.are_islands(labels)) and self.beats_chance
