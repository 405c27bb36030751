"""Data with its measure and method, ready to be clustered again and again in parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpuclust._core import as_array, described, is_frame
from gpuclust._core.sparse import as_sparse_rows
from gpuclust._frames.columns import take_rows
from gpuclust._frames.labels import as_grouping
from gpuclust._measuring import MetricChoice, is_function, numpy_seconds, read_source
from gpuclust._measuring.matrices import condensed_among
from gpuclust._measuring.routing import NUMPY_SECONDS_PER_MERGE
from gpuclust.distance import pdist
from gpuclust.hierarchy.agglomerative import get_linkage, linkage
from gpuclust.hierarchy.cutting import OUTLIER, cut
from gpuclust.partition import TooFewDistinctRowsError
from gpuclust.partition.leaders import LeaderPartition, choose_rule, kleaders
from gpuclust.validate.silhouettes import find_widths
from gpuclust_kernels import Backend, BackendChoice, Matrix, Rows, Source, get_backend
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.formulas.linkages import LINKAGES, Linkage
from gpuclust_kernels.formulas.ties import first_largest
from gpuclust_kernels.runtime import HostArray, is_sparse, to_host

METHODS = (*LINKAGES, "kleaders")
WITH_LEADERS = "kleaders", "pam"

Method = str | Linkage | Callable[[Any, int], Any]


@dataclass(frozen=True, eq=False)
class Clusterer:
    """Observations or distances on the host. Parts keep the ranges and scales of the whole."""

    data: Any
    metric: MetricChoice
    method: Method
    backend: Backend
    seed: int

    @cached_property
    def source(self) -> Source:
        return read_source(self.data, self.metric, {}, "X")

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: HostArray) -> Self:
        """Keep these rows, which are sorted and distinct."""
        if len(rows) == len(self):
            return self
        if isinstance(self.source, Matrix):
            return replace(self, data=condensed_among(self.source, rows))
        data = self.data[rows] if is_sparse(self.data) else take_rows(self.data, rows)
        return replace(self, data=data)

    def sample(self, size: int, random: np.random.Generator) -> HostArray:
        return np.sort(random.choice(len(self), min(size, len(self)), replace=False))

    def distances(self, rows: HostArray) -> HostArray:
        """The square matrix among a few rows."""
        backend: Backend = ArrayBackend()
        source = self.source
        if isinstance(source, Rows):
            backend, source, rows = self.backend, source.take(rows), np.arange(len(rows))
        square = backend.distances_between(backend.load(source), rows, rows)
        return to_host(square).astype(np.float64, copy=False)

    def silhouettes(self, cuts: list[HostArray]) -> HostArray:
        """The mean silhouette of each clustering, or NaN where there is only one cluster."""
        groupings, means = [as_grouping(labels) for labels in cuts], np.full(len(cuts), np.nan)
        if split := [index for index, each in enumerate(groupings) if len(each.sizes) > 1]:
            chosen = [groupings[index] for index in split]
            means[split] = find_widths(self.backend, self.source, chosen).mean(axis=1)
        return means

    @cached_property
    def tree(self) -> HostArray:
        assert isinstance(self.method, str | Linkage)
        method = get_linkage(self.method)
        return linkage(self.data, method, self.metric, backend=self.backend, progress=False)

    def cuts(self, fewest: int, most: int) -> list[HostArray]:
        """Labels for each of these numbers of clusters, or for as many as the rows allow."""
        if callable(self.method):
            found = (self.method(self.data, min(k, len(self))) for k in range(fewest, most + 1))
            groupings = (as_grouping(each, len(self), "The result of method") for each in found)
            return [np.where(each.in_cluster, each.codes, OUTLIER) for each in groupings]
        if len(self) == 1:
            return [np.zeros(1, np.int64)] * (most - fewest + 1)
        if self.method in WITH_LEADERS:
            by_count = dict(self.shrinking_partitions(fewest, min(most, len(self))))
            return [by_count[min(k, max(by_count))] for k in range(fewest, most + 1)]
        n_distinct = 1 + np.count_nonzero(self.tree[:, 2])
        return list(cut(self.tree, np.minimum(np.arange(fewest, most + 1), n_distinct)).T)

    def full_cuts(self, most: int) -> list[HostArray]:
        """Labels for 2, 3, ... clusters, as far as the distinct rows allow."""
        return [labels for k, labels in enumerate(self.cuts(2, most), 2) if labels.max() + 1 == k]

    def shrinking_partitions(self, fewest: int, most: int) -> Iterator[tuple[int, HostArray]]:
        """Run k-leaders for the most clusters, and start each smaller number from the last."""
        try:
            found = self.leaders(most, random_state=self.seed)
        except TooFewDistinctRowsError as error:
            found = self.leaders(error.n_distinct, random_state=self.seed)
        yield (largest := found.leaders.shape[0]), found.labels
        for k in range(largest - 1, fewest - 1, -1):
            found = self.leaders(k, init=self.one_leader_fewer(found))
            yield k, found.labels

    def leaders(self, k: int, **options: Any) -> LeaderPartition:
        options |= {"metric": self.metric, "backend": self.backend, "progress": False}
        return kleaders(self.data, k, medoids=self.method == "pam", **options)

    def one_leader_fewer(self, found: LeaderPartition) -> HostArray:
        """Drop the lesser of the two leaders that Ward's rule would merge."""
        sizes = np.bincount(found.labels)
        a, b = np.triu_indices(len(sizes), 1)
        if found.medoids is None:
            leaders, apart = found.leaders, pdist(found.leaders, backend=self.backend)
        else:
            leaders, apart = found.medoids, self.distances(found.medoids)[a, b]
        pair = first_largest(-apart * np.sqrt(sizes[a] * sizes[b] / (sizes[a] + sizes[b])))
        return np.delete(leaders, a[pair] if sizes[a[pair]] < sizes[b[pair]] else b[pair], axis=0)


def open_clusterer(
    X: Any,
    method: Method,
    metric: MetricChoice | None,
    params: dict[str, Any],
    backend: BackendChoice,
    n_runs: int,
    random: np.random.Generator,
) -> Clusterer:
    """Check the arguments, and choose one backend for about so many clusterings."""
    if not (callable(method) or isinstance(method, Linkage) or method in METHODS):
        raise ValueError(f"Unknown method {described(method)}. Choose from {', '.join(METHODS)}.")
    if method == "flexible":
        params = dict(params)
        method = get_linkage("flexible", params.pop("beta", None))
    source = read_source(X, metric, params, "X")
    if isinstance(source, Matrix):
        X = source.values if is_function(metric) else X
        cells, width, metric = source.values, 8, "precomputed"
    else:
        cells, width, metric = source.blocks[0], source.cells_per_row, metric or "euclidean"
        # Under a fitted measure, k-leaders would take medoids. Centres need no fit.
        if not (method == "kleaders" and choose_rule(metric, False, params)):
            metric = source.measure
    seconds = len(source) * NUMPY_SECONDS_PER_MERGE + numpy_seconds(len(source) ** 2, width)
    engine = get_backend(backend, cells, n_runs * seconds)
    if is_sparse(X):
        X = as_sparse_rows(X)
    elif not (is_frame(X) or isinstance(X, list | tuple)):
        X = to_host(as_array(X, "X"))
    return Clusterer(X, metric, method, engine, int(random.integers(1 << 32)))
