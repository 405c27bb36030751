"""The way from rows to clusters, in a form that the checks can repeat on other rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np

from gpuclust._frames.labels import as_grouping
from gpuclust.density import hdbscan
from gpuclust.hierarchy import cut, diana, genie
from gpuclust.hierarchy.agglomerative import get_linkage, grow_tree
from gpuclust.partition.light import LightMembers
from gpuclust.validate.borders import least_dense_size
from gpuclust.validate.clusterer import Clusterer
from gpuclust.validate.silhouettes import widths_of
from gpuclust_kernels import Backend, Matrix, Rows, Source
from gpuclust_kernels.array_backend import matrices
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.products import ProductBackend
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.formulas.linkages import LINKAGES, Linkage
from gpuclust_kernels.formulas.metric import Parameters, Totals
from gpuclust_kernels.formulas.mixed import GOWER
from gpuclust_kernels.runtime import (
    HostArray,
    Namespace,
    Progress,
    Value,
    no_progress,
    spans,
    to_host,
)

CELLS_PER_BAND = 1 << 18
MOST_ITERATIONS = 300
MIN_SAMPLES = 5

NAMES = {"kleaders": "k-leaders", "genie": "Genie", "pam": "PAM", "diana": "DIANA"}
NAMES |= {"hdbscan": "HDBSCAN"} | {name: f"{name.capitalize()} linkage" for name in LINKAGES}


def root_finish(xp: Namespace, totals: Totals, p: Parameters) -> Value:
    return xp.sqrt(GOWER.finish(xp, totals, p))


ROOT_GOWER = replace(GOWER, name="root_gower", finish=root_finish)


def is_gower(source: Source) -> TypeGuard[Rows]:
    return isinstance(source, Rows) and source.measure.metric is GOWER


def with_root_of_gower(source: Source) -> Source:
    """Gower's measure is a squared Euclidean distance. Other measures stay as they are."""
    if is_gower(source):
        return replace(source, measure=replace(source.measure, metric=ROOT_GOWER))
    return source


def few_rows(n_rows: int) -> int:
    """How many rows to use where a check needs many trees. Small tables need no sample.

    Up to 500 rows fit one band, so `Procedure.square` serves their tree and their silhouettes.
    """
    return n_rows if n_rows <= 500 else 300


def source_for(rule: Linkage, source: Source) -> Source:
    """The methods that square their distances get the root of Gower's."""
    return with_root_of_gower(source) if rule.squared else source


@dataclass(frozen=True, eq=False)
class Procedure(Clusterer):
    """A clusterer whose cuts may be refined, with PAM, DIANA, Genie and HDBSCAN as methods too.

    Attributes
    ----------
    members_of
        Prepares rows for refinement, or is None if there is none.
    n_starters
        With refinement, `cuts` finds its first clusters among so many rows.
    beta
        That of the flexible method.
    """

    members_of: Callable[[HostArray], LightMembers] | None
    n_starters: int
    beta: float | None = None

    @property
    def rule(self) -> Linkage:
        return get_linkage(str(self.method), self.beta)

    @cached_property
    def members(self) -> LightMembers:
        assert self.members_of is not None
        return self.members_of(self.data)

    @property
    def scoring_backend(self) -> Backend:
        """Scores need no last digits. Without products, NumPy takes seconds over wide rows."""
        return ProductBackend() if type(self.backend) is ArrayBackend else self.backend

    @cached_property
    def square(self) -> HostArray | None:
        """With NumPy, the tree and the silhouettes of rows that fit one band share their matrix."""
        if type(self.backend) is not ArrayBackend or len(self) ** 2 > CELLS_PER_BAND:
            return None
        return matrices.square(self.scoring_backend, self.source, None)

    def grow(self, progress: Progress = no_progress) -> HostArray:
        """The exact tree, which is the same on every backend."""
        if self.method in LINKAGES:
            return grow_tree(self.backend, source_for(self.rule, self.source), self.rule, progress)
        options: dict[str, Any] = {"metric": self.metric, "backend": self.backend}
        options["progress"] = progress
        if self.method == "hdbscan":
            size = least_dense_size(len(self))
            return hdbscan(self.data, size, min_samples=min(size, MIN_SAMPLES), **options).tree
        return (genie if self.method == "genie" else diana)(self.data, **options)

    def least_size(self, tree: HostArray) -> int | None:
        """HDBSCAN counts only large branches, and calls the rows between them noise."""
        return least_dense_size(len(tree) + 1) if self.method == "hdbscan" else None

    def most_branches(self, tree: HostArray) -> int:
        most, size = 1 + int(np.count_nonzero(tree[:, 2])), self.least_size(tree)
        return min(most, int(cut(tree, min_size=size).max()) + 1) if size else most

    def branches(self, tree: HostArray, counts: Sequence[int]) -> list[HostArray]:
        """The cuts into those of the `counts` that the tree allows."""
        most = self.most_branches(tree)
        return list(cut(tree, [k for k in counts if k <= most], min_size=self.least_size(tree)).T)

    @cached_property
    def tree(self) -> HostArray:
        if self.method not in LINKAGES:
            return replace(self, backend=self.scoring_backend).grow()
        if (square := self.square) is None:
            return grow_tree(self.scoring_backend, source_for(self.rule, self.source), self.rule)
        if self.rule.squared and is_gower(self.source):
            square = np.sqrt(square)
        given = Matrix(square.ravel(), np.arange(len(self)) * len(self))
        return grow_tree(self.backend, given, self.rule)

    def cuts(self, fewest: int, most: int) -> list[HostArray]:
        if self.method == "hdbscan" and len(self) > 1:
            found = self.branches(self.tree, range(1, most + 1))
            found = [self.extend(np.arange(len(self)), labels) for labels in found]
            return [found[min(k, len(found)) - 1] for k in range(fewest, most + 1)]
        if self.members_of is None:
            return super().cuts(fewest, most)
        starters = self.sample(self.n_starters, np.random.default_rng(self.seed))
        return [
            self.extend(starters, each)
            for each in Clusterer.cuts(self.take(starters), fewest, most)
        ]

    def extend(self, rows: HostArray, labels: HostArray) -> HostArray:
        """Grow the clusters of some rows into clusters of all, and refine them if that is due."""
        extended = np.full(len(self), -1)
        extended[rows] = labels
        if self.members_of is not None:
            return self.members.settle(extended, MOST_ITERATIONS)
        rows, labels = rows[labels >= 0], labels[labels >= 0]
        others, source = np.flatnonzero(extended < 0), self.backend.load(self.source)
        for band in spans(len(others), 16 * CELLS_PER_BAND // len(rows)):
            distances = self.backend.distances_between(source, others[band], rows)
            extended[others[band]] = labels[closest(distances).partners]
        return extended

    def distances(self, rows: HostArray) -> HostArray:
        return Clusterer.distances(replace(self, backend=self.scoring_backend), rows)

    def distances_from(self, band: slice) -> HostArray:
        """From some rows to all, with 0 from each to itself whatever the measure says."""
        if self.square is not None:
            return self.square[band]
        rows, backend = np.arange(len(self)), self.scoring_backend
        distances = to_host(backend.distances_between(backend.load(self.source), rows[band], rows))
        np.fill_diagonal(distances[:, band], 0)
        return distances

    def widths(self, cuts: list[HostArray]) -> HostArray:
        """Each row's silhouette under each cut, or NaN where there is only one cluster.

        Refined cuts are not nested, so one product sums the distances to the clusters of all.
        """
        n, groupings = len(self), [as_grouping(labels) for labels in cuts]
        members = [each.codes == np.arange(len(each.sizes))[:, None] for each in groupings]
        firsts = [each.argmax(axis=1) for each in members]
        stacked, stops = np.vstack(members).astype(np.float64), np.cumsum(list(map(len, members)))
        widths = np.full((len(cuts), n), np.nan)
        for band in spans(n, CELLS_PER_BAND // n):
            sums = np.split(stacked @ self.distances_from(band).T, stops)
            for i, grouping in enumerate(groupings):
                if len(grouping.sizes) > 1:
                    widths[i, band] = widths_of(sums[i], firsts[i], grouping, band)
        return widths

    def silhouettes(self, cuts: list[HostArray]) -> HostArray:
        return self.widths(cuts).mean(axis=1)


@dataclass(frozen=True, eq=False)
class RowTree:
    """A tree whose leaves are these of the procedure's rows."""

    tree: HostArray
    leaves: HostArray

    def renumbered(self, order: HostArray) -> HostArray:
        """The same tree, with the leaf `order[i]` as leaf i."""
        nodes = np.arange(2 * len(order) - 1)
        nodes[order] = np.arange(len(order))
        children = np.sort(nodes[self.tree[:, :2].astype(np.intp)], axis=1)
        return np.column_stack([children, self.tree[:, 2:]])

    def height_for(self, k: int) -> float:
        heights = np.concatenate([[0], self.tree[:, 2], [1.05 * self.tree[:, 2].max()]])
        return float(heights[-k - 1] + heights[-k]) / 2


def on_sample(procedure: Procedure, leaves: HostArray) -> str:
    rule = "nearest leader" if procedure.members_of else "nearest row of the tree"
    return f"Build the tree on {len(leaves):,} random rows, and give the others their {rule}"


def candidate_cuts(
    procedure: Procedure, hierarchy: RowTree | None, judged: HostArray, most: int
) -> list[HostArray]:
    """The clusters of the judged rows for k = 2, 3, ..., as far as the distinct rows allow."""
    part = procedure.take(judged)
    if hierarchy is None:
        return part.full_cuts(most)
    _, rows, leaves = np.intersect1d(judged, hierarchy.leaves, True, return_indices=True)
    cuts = map(as_grouping, (c[leaves] for c in part.branches(hierarchy.tree, range(2, most + 1))))
    return [part.extend(rows, each.codes - (each.names[0] < 0)) for each in cuts]
