"""The numba backend's overrides of the reference."""

import math
from functools import partial
from typing import Any

from numba.extending import register_jitable

from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.formulas.distances import EUCLIDEAN
from gpuclust_kernels.formulas.linkages import SINGLE
from gpuclust_kernels.hierarchy import union_find
from gpuclust_kernels.hierarchy.cores import Density
from gpuclust_kernels.hierarchy.merges import Job, Merges
from gpuclust_kernels.hierarchy.pooling import RowClusters, pooling_of
from gpuclust_kernels.numba_backend import chords, pairwise, sparse_centroids
from gpuclust_kernels.numba_backend.compiling import OPTIONS
from gpuclust_kernels.numba_backend.fuzzy import PanelMemberships
from gpuclust_kernels.numba_backend.host_loops import compiled_loop
from gpuclust_kernels.numba_backend.leaders import medoids, sums
from gpuclust_kernels.numba_backend.leaders.assignment import BoundedAssignment
from gpuclust_kernels.numba_backend.leaders.seeding import PrunedSeeding
from gpuclust_kernels.numba_backend.neighbours import close_pairs, nearest, routes, selecting
from gpuclust_kernels.numba_backend.pooled import passes
from gpuclust_kernels.numba_backend.pooled.nearest import nearest_clusters
from gpuclust_kernels.numba_backend.rowwise import greedy, nn_chain, prim
from gpuclust_kernels.numba_backend.rowwise.store import RowStore
from gpuclust_kernels.numba_backend.sparse import neighbours as sparse_neighbours
from gpuclust_kernels.numba_backend.sparse import pairwise as sparse_pairwise
from gpuclust_kernels.numba_backend.spatial import hierarchy as spatial
from gpuclust_kernels.numba_backend.spatial import reachability
from gpuclust_kernels.partitions import Assignment, Grids, Groups, Moves, SecondNearest, Seeding
from gpuclust_kernels.protocol import Loop, Measurer
from gpuclust_kernels.runtime import Array, HostArray, KeepPairs, Progress, is_sparse, no_progress
from gpuclust_kernels.sources import Rows, Source

register_jitable(**OPTIONS)(union_find.find_root)


def sets_of(queries: Rows | None, targets: Rows) -> list[Rows]:
    return [targets] if queries is None else [targets, queries]


def pairwise_for(rows: Rows) -> Any:
    return sparse_pairwise if rows.is_sparse else pairwise


class NumbaBackend(ArrayBackend):
    name = "numba"

    fewest_rows_for_kdtree = 1000
    """Below this, building and walking the tree costs more than measuring all pairs."""

    fewest_rows_for_passes = 5000
    """With fewer, passes save milliseconds, and take seconds to compile."""

    finishing_room = math.inf
    """Held rows finish any number of clusters."""

    def compiled(self, loop: Loop) -> Loop:
        return compiled_loop(loop)

    def cdist(self, a: Rows, b: Rows, out: Array, progress: Progress = no_progress) -> None:
        pairwise_for(a).cdist(a, b, out, progress)

    def pdist(self, rows: Rows, out: Array, progress: Progress = no_progress) -> None:
        pairwise_for(rows).pdist(rows, out, progress)

    def nearest(self, queries: Rows, targets: Rows) -> tuple[Array, Array]:
        found = pairwise_for(queries).second_nearest(queries, targets, pairwise.NO_LABELS, 1.0)
        return found.other.astype(queries.dtype, copy=False), found.labels

    def k_nearest(
        self, queries: Rows | None, targets: Rows, k: int, progress: Progress
    ) -> tuple[HostArray, HostArray]:
        if targets.is_sparse:
            return sparse_neighbours.k_nearest(queries, targets, k, progress)
        if not routes.is_worth_lists(k, len(targets), targets.n_columns):
            return super().k_nearest(queries, targets, k, progress)
        return nearest.k_nearest(sets_of(queries, targets), k, progress)

    def kth_distances(self, rows: Rows, k: int, progress: Progress) -> HostArray:
        return (sparse_neighbours if rows.is_sparse else selecting).kth_distances(rows, k, progress)

    def pairs_within(
        self,
        queries: Rows | None,
        targets: Rows,
        threshold: float,
        keep: KeepPairs,
        progress: Progress,
    ) -> None:
        if targets.is_sparse:
            sparse_neighbours.pairs_within(queries, targets, threshold, keep, progress)
        else:
            close_pairs.pairs_within(sets_of(queries, targets), threshold, keep, progress)

    def move_rows(
        self, totals: Array, X: Array, weights: HostArray, moves: Moves, grids: Grids
    ) -> None:
        sums.move_rows(totals, X, weights, moves, grids)

    def weighted_sums(self, X: Any, weights: HostArray, labels: HostArray, k: int) -> HostArray:
        add_up = super().weighted_sums if is_sparse(X) else sums.weighted_sums
        return add_up(X, weights, labels, k)

    def second_nearest(
        self, rows: Rows, leaders: Rows, labels: HostArray, factors: HostArray
    ) -> SecondNearest:
        return pairwise_for(rows).second_nearest(rows, leaders, labels, factors)

    def capped_sums(self, source: Source, candidates: HostArray, groups: Groups) -> HostArray:
        if isinstance(source, Rows):
            return (sparse_pairwise if source.is_sparse else medoids).capped_sums(
                source, candidates, groups
            )
        return super().capped_sums(source, candidates, groups)

    def assignment(self, rows: Rows) -> Assignment:
        is_plain = (
            rows.measure.metric is EUCLIDEAN and not rows.measure.names and not rows.is_sparse
        )
        return BoundedAssignment(self, rows) if is_plain else super().assignment(rows)

    def seeding(self, source: Source, weights: HostArray, squared: bool) -> Seeding:
        if isinstance(source, Rows) and source.is_sparse:
            return sparse_pairwise.IndexedSeeding(self, source, weights, squared)
        if squared and isinstance(source, Rows):
            return PrunedSeeding(self, source, weights)
        return super().seeding(source, weights, squared)

    def memberships(self, X: Array, weights: HostArray, k: int) -> PanelMemberships:
        return PanelMemberships(X, weights, k)

    def spanning_tree(self, source: Source, job: Job) -> Merges:
        if chords.is_on_sphere(source):
            return chords.span_by_chords(partial(self.spanning_tree, job=job), source)
        if isinstance(source, Rows) and source.geometry and self.prefers_kdtree(source, job):
            return spatial.spanning_tree(source, job, self.compiled)
        return prim.spanning_tree(source, job)

    def reachability_tree(self, rows: Rows, job: Job, density: Density) -> Merges:
        if chords.is_on_sphere(rows) and density.alpha == 1:
            span = partial(self.reachability_tree, job=job, density=density)
            return chords.span_by_chords(span, rows)
        if rows.geometry and self.prefers_kdtree(rows, job):
            return reachability.reachability_tree(rows, job, density, self.compiled)
        return super().reachability_tree(rows, job, density)

    def agglomerate(self, source: Source, job: Job) -> Merges:
        has_form = job.linkage.has_form_under(source.geometry)
        if isinstance(source, Rows) and has_form and self.prefers_kdtree(source, job):
            return spatial.agglomerate(source, job)
        if isinstance(source, Rows) and len(source) >= self.fewest_rows_for_passes:
            if not source.is_sparse and pooling_of(job.linkage):
                return self.agglomerate_in_passes(source, job, self)
            if source.is_sparse and sparse_centroids.suits(source, job):
                return sparse_centroids.agglomerate(source, job)
        schedule = nn_chain.merge_along_chains if job.linkage.reducible else greedy.merge_greedily
        return schedule(RowStore(source, job))

    def agglomerate_in_passes(self, rows: Rows, job: Job, measurer: Measurer) -> Merges:
        return passes.agglomerate(rows, job, measurer)

    def nearest_clusters(
        self, clusters: RowClusters, k: int, progress: Progress
    ) -> tuple[HostArray, HostArray]:
        return nearest_clusters(clusters, k, progress)

    def merge_clusters(self, clusters: RowClusters, job: Job) -> Merges:
        are_singles = len(clusters) == len(clusters.rows)
        return nn_chain.merge_along_chains(
            RowStore(clusters.rows if are_singles else clusters, job)
        )

    def prefers_kdtree(self, rows: Rows, job: Job) -> bool:
        """Rows of distances measure each pair just once, which wins for few or very long rows."""
        # The tree measures a pair from both ends, and prunes less as rows get longer.
        scale = max(1, rows.n_columns / 200)
        if job.linkage.reducible and job.linkage is not SINGLE:
            # Searches measure tied pairs one by one. One-hot data, where nearly all pairs
            # tie, was slower than fastcluster with under 40 rows for each column.
            scale = max(scale, min(rows.n_columns / 25, 16))
        return len(rows) >= self.fewest_rows_for_kdtree * scale
