"""The reference backend: every point of the protocol, in the array API alone."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuclust_kernels.array_backend import duplicates, matrices, neighbours, nn_chain, searches
from gpuclust_kernels.array_backend.clusters import CentroidClusters, MatrixClusters
from gpuclust_kernels.array_backend.fuzzy import PlainMemberships
from gpuclust_kernels.array_backend.leaders import medoids, sums
from gpuclust_kernels.array_backend.leaders.assignment import PlainAssignment, find_second_nearest
from gpuclust_kernels.array_backend.leaders.seeding import PlainSeeding
from gpuclust_kernels.array_backend.sparse import tiler_for
from gpuclust_kernels.array_backend.tiles import Tiler
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.reachability import reaching
from gpuclust_kernels.hierarchy import schedules
from gpuclust_kernels.hierarchy.cores import Density, core_distances, with_loops
from gpuclust_kernels.hierarchy.merges import Clusters, Job, Merges
from gpuclust_kernels.hierarchy.pooling import POOLINGS, RowClusters, pooling_of
from gpuclust_kernels.hierarchy.union_find import new_spanning_forest
from gpuclust_kernels.partitions import (
    Assignment,
    Grids,
    Groups,
    Memberships,
    Moves,
    SecondNearest,
    Seeding,
    Unions,
)
from gpuclust_kernels.protocol import AnySource, Backend, Loop, Measurer
from gpuclust_kernels.runtime import free_host_memory
from gpuclust_kernels.runtime.aliases import (
    Array,
    HostArray,
    KeepPairs,
    Namespace,
    Progress,
    no_progress,
)
from gpuclust_kernels.runtime.arrays import (
    dtype_in,
    mirror_upper_triangle,
    namespace_of,
    spans,
    to_host,
)
from gpuclust_kernels.sources import Matrix, Rows, Source, condensed_starts


class ArrayBackend(Backend):
    name = "numpy"

    cells_per_band = 1 << 17

    matrix_bytes = 1 << 31
    """The largest matrix to build where a hierarchy can also do without, and the usual cache."""

    def __init__(self, xp: Namespace = np, device: Any = None) -> None:
        self.xp, self.device = xp, device

    # Memory

    def asarray(self, array: Array) -> Array:
        if namespace_of(array) is not self.xp:
            array = to_host(array)
        return self.xp.asarray(array, device=self.device)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return self.xp.empty(shape, dtype=dtype_in(self.xp, dtype), device=self.device)

    def load(self, source: AnySource) -> AnySource:
        if isinstance(source, Matrix):
            return replace(source, values=self.asarray(source.values))
        if (self.xp is np and type(source.blocks[0]) is np.ndarray) or source.is_sparse:
            return source
        return replace(source, blocks=tuple(map(self.asarray, source.blocks)))

    def free_memory(self) -> int:
        return free_host_memory()

    def compiled(self, loop: Loop) -> Loop:
        return loop

    def take_rows(self, array: Array, indices: Array) -> Array:
        # NumPy's take first copies the whole of an array that is not contiguous.
        return array[indices] if self.xp is np else self.xp.take(array, indices, axis=0)

    def first_copies(self, rows: Rows) -> HostArray | None:
        if rows.is_sparse:
            return duplicates.first_sparse_copies(rows.blocks[0])
        return duplicates.first_copies(np, tuple(map(to_host, rows.blocks)))

    # Distances

    def tiler(self, targets: Rows, queries: Rows | None = None) -> Tiler:
        return tiler_for(targets, queries)

    def cdist(self, a: Rows, b: Rows, out: Array, progress: Progress = no_progress) -> None:
        tiler = self.tiler(b, a)
        for band in tiler.bands(len(a)):
            out[band, :] = tiler.distances(a.take(band))
            progress(band.stop, len(a))

    def pdist(self, rows: Rows, out: Array, progress: Progress = no_progress) -> None:
        n, tiler = len(rows), self.tiler(rows)
        starts = condensed_starts(n).tolist()
        for band in tiler.bands(n - 1):
            distances = tiler.later_distances(band, rows)
            for i, row in enumerate(range(band.start, band.stop)):
                out[starts[row] + row + 1 : starts[row] + n] = distances[i, i:]
            progress(starts[band.stop - 1] + n, out.shape[0])

    def fill_square(self, source: Source, matrix: Array) -> None:
        if self.xp is np and isinstance(source, Matrix):
            matrices.unfold(source, matrix)
        else:
            matrices.fill_upper_triangle(source, matrix, self.tiler)
            mirror_upper_triangle(matrix)

    def fill_condensed(self, matrix: Array, out: Array) -> None:
        n = matrix.shape[0]
        for row, start in enumerate(condensed_starts(n)[:-1].tolist()):
            out[start + row + 1 : start + n] = matrix[row, row + 1 :]

    # Neighbours

    def nearest(self, queries: Rows, targets: Rows) -> tuple[Array, Array]:
        tiler = self.tiler(targets, queries)
        in_cache = spans(len(queries), self.cells_per_band // len(targets))
        bands = tiler.bands(len(queries)) if queries.is_sparse else in_cache
        found = (searches.closest(tiler.distances(queries.take(band))) for band in bands)
        heights, partners = searches.gathered(found)
        return self.asarray(heights.astype(queries.dtype)), self.asarray(partners)

    def k_nearest(
        self, queries: Rows | None, targets: Rows, k: int, progress: Progress
    ) -> tuple[HostArray, HostArray]:
        return neighbours.k_nearest(self, queries, targets, k, progress)

    def kth_distances(self, rows: Rows, k: int, progress: Progress) -> HostArray:
        return neighbours.kth_distances(self, rows, k, progress)

    def pairs_within(
        self,
        queries: Rows | None,
        targets: Rows,
        threshold: float,
        keep: KeepPairs,
        progress: Progress,
    ) -> None:
        neighbours.pairs_within(self, queries, targets, threshold, keep, progress)

    # Partitions

    def load_for_centres(self, rows: Rows) -> Rows:
        return self.load(rows)

    def points(self, rows: Rows, which: HostArray) -> HostArray:
        if rows.is_sparse:
            return rows.blocks[0][which]
        return to_host(self.take_rows(rows.blocks[0], self.asarray(which)))

    def distances_between(
        self, source: Source, rows: HostArray | None, targets: HostArray
    ) -> Array:
        return medoids.distances_between(self, source, rows, targets)

    def move_rows(
        self, totals: Array, X: Array, weights: HostArray, moves: Moves, grids: Grids
    ) -> None:
        sums.move_rows(self, totals, X, weights, moves, grids)

    def weighted_sums(self, X: Any, weights: HostArray, labels: HostArray, k: int) -> HostArray:
        return sums.weighted_sums(X, weights, labels, k)

    def second_nearest(
        self, rows: Rows, leaders: Rows, labels: HostArray, factors: HostArray
    ) -> SecondNearest:
        return find_second_nearest(self, rows, leaders, labels, factors)

    def capped_sums(self, source: Source, candidates: HostArray, groups: Groups) -> HostArray:
        return medoids.capped_sums(self, source, candidates, groups)

    def own_sums(
        self, source: Source, candidates: HostArray, edges: HostArray, groups: Groups
    ) -> HostArray:
        return medoids.own_sums(self, source, candidates, edges, groups)

    def own_and_nearest(
        self, source: Source, rows: HostArray, groups: Groups, clusterings: list[Unions]
    ) -> HostArray:
        with np.errstate(over="ignore"):
            by_group = self.capped_sums(source, rows, groups)[0].T.copy()
        return np.stack([medoids.own_and_nearest(by_group, each, rows) for each in clusterings])

    def assignment(self, rows: Rows) -> Assignment:
        return PlainAssignment(self, rows)

    def seeding(self, source: Source, weights: HostArray, squared: bool) -> Seeding:
        return PlainSeeding(self, source, weights, squared)

    def memberships(self, X: Array, weights: HostArray, k: int) -> Memberships:
        return PlainMemberships(self, X, weights, k)

    # Hierarchies

    def spanning_tree(self, source: Source, job: Job) -> Merges:
        if isinstance(source, Matrix) or self.prefers_matrix(source, job):
            matrix = matrices.square(self, source, job.memory_limit)
            nearest = partial(searches.nearest_in_matrix, self, matrix)
        else:
            nearest = partial(searches.nearest_rows, self, source)
        outside = schedules.remembering(nearest, len(source))
        forest = new_spanning_forest(np.arange(len(source)))
        return schedules.span_by_boruvka(outside, forest, self.compiled, job.progress)

    def reachability_tree(self, rows: Rows, job: Job, density: Density) -> Merges:
        cores = core_distances(self.kth_distances, rows, job, density)
        measure = Measure(reaching(rows.measure.metric), rows.measure.values)
        cored = Rows(measure, (*rows.blocks, self.asarray(cores[:, None])), rows.dtype)
        return with_loops(self.spanning_tree(cored, job.half(1)), cores)

    def agglomerate(self, source: Source, job: Job) -> Merges:
        clusters: Clusters
        if isinstance(source, Matrix) or self.prefers_matrix(source, job):
            clusters = MatrixClusters(self, source, job)
        elif job.linkage.has_form_under(source.geometry):
            clusters = CentroidClusters(self, source, job)
        elif pooling := pooling_of(job.linkage):
            singles = RowClusters.singles(source, pooling.is_largest)
            return nn_chain.agglomerate(self, singles, job, job.memory_limit or self.matrix_bytes)
        else:
            clusters = MatrixClusters(self, source, job)
        return self.merge_all(clusters, job)

    def merge_all(self, clusters: Clusters, job: Job) -> Merges:
        early, alive = Merges.empty(0), np.arange(len(clusters.ids))
        with np.errstate(all="ignore"):  # Absorbed clusters' entries are updated but never read.
            if job.linkage.reducible:
                early, alive = schedules.merge_in_rounds(clusters, job.progress)
            late = schedules.merge_greedily(clusters, alive, job.progress)
        return Merges.concatenate([early, late])

    def agglomerate_in_passes(self, rows: Rows, job: Job, measurer: Measurer) -> Merges:
        # The loop between passes is too slow unless compiled, so all is left to the last step.
        is_largest = POOLINGS[job.linkage.update].is_largest
        return measurer.merge_clusters(RowClusters.singles(rows, is_largest), job)

    def prefers_matrix(self, source: Source, job: Job) -> bool:
        return len(source) ** 2 * source.dtype.itemsize <= self.matrix_room(job)

    def matrix_room(self, job: Job) -> int:
        # Free memory has no say, as the routes with and without a matrix round differently.
        return min(self.matrix_bytes, job.memory_limit or self.matrix_bytes)
