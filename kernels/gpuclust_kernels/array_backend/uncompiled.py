"""What `auto` runs where numba would first have to compile: the reference, sped up by libraries.

SciPy's `cdist` sums the commonest metrics, and searches among points go through `screens`.
"""

from __future__ import annotations

from typing import Any, TypeGuard

import numpy as np

from gpuclust_kernels.array_backend import balls, neighbours, screens
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.clusters import CentroidClusters
from gpuclust_kernels.array_backend.screens import Columns, ProductBounds, ProductScreen
from gpuclust_kernels.array_backend.tiles import Tiler
from gpuclust_kernels.formulas.distances import absolute_step, squared_step
from gpuclust_kernels.formulas.linkages import SINGLE, Linkage
from gpuclust_kernels.formulas.metric import Parameters
from gpuclust_kernels.hierarchy import schedules
from gpuclust_kernels.hierarchy.cores import Density, core_distances, with_loops
from gpuclust_kernels.hierarchy.merges import GONE, Eligible, Job, Merges, Neighbours
from gpuclust_kernels.hierarchy.union_find import new_spanning_forest
from gpuclust_kernels.runtime import HostArray, KeepPairs, NonFiniteDistanceError, Progress, spans
from gpuclust_kernels.runtime.renting import within_price
from gpuclust_kernels.runtime.threads import limited_blas
from gpuclust_kernels.sources import Rows, Source

SCIPYS_SUMS: dict[object, str] = {(squared_step,): "sqeuclidean", (absolute_step,): "cityblock"}

SIZES_TO_SCREEN = 1e-6, 1e6
"""Weights beyond these could take Ward's bounds out of float32's range."""


def is_summed_by_scipy(source: Source) -> TypeGuard[Rows]:
    if not isinstance(source, Rows) or source.is_sparse or source.measure.names:
        return False
    return source.measure.metric.steps in SCIPYS_SUMS


def are_points(source: Source) -> TypeGuard[Rows]:
    return is_summed_by_scipy(source) and bool(source.geometry) and len(source) > 0


def can_screen(source: Source) -> TypeGuard[Rows]:
    return are_points(source) and screens.is_in_range(source.blocks[0])


def has_screened_route(source: Source, linkage: Linkage) -> bool:
    """It takes that route if the values are also in range, which this does not read."""
    in_rounds = linkage.reducible and linkage.has_form_under(source.geometry)
    return (in_rounds or linkage is SINGLE) and are_points(source)


def squared_gaps(rows: Rows, distances: Any) -> Any:
    """The squared Euclidean distances between points that are so far apart under the metric."""
    metric = rows.measure.metric
    return distances * distances if metric.geometry == "euclidean" else distances / metric.gap_scale


class SciPyTiler(Tiler):
    def __init__(self, targets: Rows) -> None:
        self.xp, self.metric, self.n_targets = np, targets.measure.metric, len(targets)
        self.points = np.ascontiguousarray(targets.blocks[0], np.float64)

    def bands(self, n_queries: int) -> list[slice]:
        return spans(n_queries, ArrayBackend.cells_per_band // max(self.n_targets, 1))

    def distances(self, queries: Rows, first: int = 0, *, check: bool = True) -> HostArray:
        from scipy.spatial.distance import cdist

        sums = cdist(queries.blocks[0], self.points[first:], SCIPYS_SUMS[self.metric.steps])
        with np.errstate(all="ignore"):
            band = self.metric.finish(np, sums.astype(queries.dtype, copy=False), Parameters())
        if check and not np.isfinite(band).all():
            raise NonFiniteDistanceError
        return band


class ScreenedCentroids(CentroidClusters):
    def nearest(self, queries: HostArray, eligible: Eligible) -> Neighbours:
        present = np.flatnonzero(eligible.tags != GONE)
        origin, scale = self.rows[0].astype(np.float64), np.sqrt(self.column_weights)

        def centroids(which: HostArray) -> HostArray:
            return (self.rows[which] - origin + self.offsets[which]) * scale

        screen = ProductScreen(points := centroids(present))
        mobilities, spreads = self.mobilities.astype(np.float32), self.spreads.astype(np.float32)
        their_mobilities, their_spreads = mobilities[present], spreads[present]

        def bounds_from(which: HostArray, columns: Columns) -> ProductBounds:
            lower, slack, margin = screen.bounds(centroids(which), columns)
            if self.form.inertial:
                lower /= mobilities[which, None] + their_mobilities[columns]
            if self.form.spreads:
                lower += spreads[which, None] + their_spreads[columns]
            return ProductBounds(lower, slack / self.mobilities[which], margin)

        stretch = 2 * float(their_mobilities.max()) if self.form.inertial else 1.0
        return screens.search(points, bounds_from, self.heights, queries, eligible, stretch)


class UncompiledBackend(ArrayBackend):
    def tiler(self, targets: Rows, queries: Rows | None = None) -> Tiler:
        if is_summed_by_scipy(targets) and not (queries and queries.is_sparse):
            return SciPyTiler(targets)
        return super().tiler(targets, queries)

    @limited_blas()
    def k_nearest(
        self, queries: Rows | None, targets: Rows, k: int, progress: Progress
    ) -> tuple[HostArray, HostArray]:
        rows, progress = targets if queries is None else queries, within_price(progress)
        if not (can_screen(targets) and can_screen(rows)):
            return super().k_nearest(queries, targets, k, progress)
        values, indices = np.empty((len(rows), k), rows.dtype), np.empty((len(rows), k), np.int64)
        screen, ids = ProductScreen(targets.blocks[0]), np.arange(len(targets))
        points, rank, n_done = rows.blocks[0], k + (queries is None), 0

        def reach_of(ball: balls.Ball) -> HostArray:
            return np.sqrt(screen.bounds(points[ball.patch], ball.innermost(rank)).ceilings(rank))

        for band, near in screens.bands(points, targets.blocks[0], reach_of):
            columns = ids[near][screen.bounds(points[band], near).contenders(rank)]
            tile = neighbours.tile_of(self, rows.take(band), targets.take(columns))
            if queries is None:
                tile[band[:, None] == columns] = np.inf
            values[band], found = neighbours.k_least(self, tile, k)
            indices[band] = columns[found]
            progress(n_done := n_done + len(band), len(rows))
        return values, indices

    def pairs_within(
        self,
        queries: Rows | None,
        targets: Rows,
        threshold: float,
        keep: KeepPairs,
        progress: Progress,
    ) -> None:
        rows, progress = targets if queries is None else queries, within_price(progress)
        is_narrow = balls.pays(len(rows), len(targets), targets.n_columns)
        if not (is_narrow and can_screen(targets) and can_screen(rows)):
            return super().pairs_within(queries, targets, threshold, keep, progress)
        reach, n_done = squared_gaps(targets, threshold) ** 0.5, 0
        for ball in balls.around(rows.blocks[0], targets.blocks[0]):
            some, near = rows.take(ball.patch), ball.within(reach)
            for span in spans(len(near), 8 * self.cells_per_band // len(some)):
                tile = neighbours.tile_of(self, some, targets.take(near[span]))
                i, j, distances = neighbours.cells_where(self, tile, tile <= threshold)
                i, j = ball.patch[i], near[span][j]
                kept = i < j if queries is None else slice(None)
                keep(i[kept], j[kept], distances[kept])
            progress(n_done := n_done + len(some), len(rows))
        return None

    def spanning_tree(self, source: Source, job: Job) -> Merges:
        return self.span(source, job) if can_screen(source) else super().spanning_tree(source, job)

    def reachability_tree(self, rows: Rows, job: Job, density: Density) -> Merges:
        if not can_screen(rows):
            return super().reachability_tree(rows, job, density)
        cores = core_distances(self.kth_distances, rows, job, density)
        return with_loops(self.span(rows, job.half(1), cores), cores)

    @limited_blas()
    def span(self, rows: Rows, job: Job, cores: HostArray | None = None) -> Merges:
        """Boruvka's method, under mutual reachability if there are core distances."""
        (points,) = rows.blocks
        screen = ProductScreen(points)
        floors = None if cores is None else squared_gaps(rows, cores).astype(np.float32)

        def bounds_from(which: HostArray, columns: Columns) -> ProductBounds:
            bounds = screen.bounds(points[which], columns)
            if floors is not None:
                np.maximum(bounds.lower, floors[columns], out=bounds.lower)
                np.maximum(bounds.lower, floors[which, None], out=bounds.lower)
            return bounds

        def heights(which: HostArray, targets: HostArray) -> HostArray:
            tile = SciPyTiler(rows.take(targets)).distances(rows.take(which))
            if cores is None:
                return tile
            return np.maximum(tile, np.maximum(cores[which, None], cores[targets]))

        def nearest(queries: HostArray, eligible: Eligible) -> Neighbours:
            return screens.search(points, bounds_from, heights, queries, eligible)

        outside = schedules.remembering(nearest, len(rows))
        forest = new_spanning_forest(np.arange(len(rows)))
        return schedules.span_by_boruvka(outside, forest, self.compiled, within_price(job.progress))

    def agglomerate(self, source: Source, job: Job) -> Merges:
        least, most = SIZES_TO_SCREEN
        job = job._replace(progress=within_price(job.progress))
        is_in_range = least <= job.sizes.min() <= job.sizes.max() <= most
        in_rounds = job.linkage is not SINGLE and has_screened_route(source, job.linkage)
        if in_rounds and is_in_range and can_screen(source):
            with limited_blas():
                return self.merge_all(ScreenedCentroids(self, source, job), job)
        return super().agglomerate(source, job)
