"""The CUDA backend's overrides of the reference."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast
from weakref import ref

import numpy as np

from gpuclust_kernels.array_backend import duplicates
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.cuda_backend import (
    hierarchy,
    nearest,
    neighbours,
    pairwise,
    reachability,
    reducing,
    trials,
)
from gpuclust_kernels.cuda_backend import leaders as leader_kernels
from gpuclust_kernels.cuda_backend.assignment import DeviceAssignment
from gpuclust_kernels.cuda_backend.copying import copy_rows, row_major
from gpuclust_kernels.cuda_backend.filtering import suits_halves
from gpuclust_kernels.cuda_backend.launcher import Launcher, open_launcher
from gpuclust_kernels.cuda_backend.rounded_rows import RoundedRows
from gpuclust_kernels.cuda_backend.seeding import FusedSeeding, ScreenedSeeding
from gpuclust_kernels.cuda_backend.self_test import SelfTest, Trial
from gpuclust_kernels.cuda_backend.streaming import must_stream, on_host
from gpuclust_kernels.formulas.distances import EUCLIDEAN
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.hierarchy.cores import Density, with_loops
from gpuclust_kernels.hierarchy.merges import Job, Merges
from gpuclust_kernels.partitions import (
    Assignment,
    Grids,
    Groups,
    Moves,
    SecondNearest,
    Seeding,
    Unions,
)
from gpuclust_kernels.protocol import AnySource, Backend, Loop
from gpuclust_kernels.runtime import Array, HostArray, KeepPairs, Progress, no_progress, to_host
from gpuclust_kernels.sources import Matrix, Rows, Source, condensed_starts

FEWEST_ROWS_TO_COMPILE = 20_000
"""An estimate: Python runs a host loop over fewer rows in less time than numba takes to start."""

MOST_CELLS_TO_HASH = 1 << 23
"""At a time, which keeps each temporary array to 64 MiB."""


class CudaBackend(ArrayBackend):
    name = "cupy"
    cells_per_band = 1 << 23

    def __init__(
        self, gpu: Launcher, host: Callable[[], Backend] = ArrayBackend, on_trial: bool = False
    ) -> None:
        super().__init__(gpu.xp, gpu.device)
        self.gpu, self.host = gpu, host
        self.self_test = None if on_trial else SelfTest(gpu, partial(CudaBackend, on_trial=True))

    # The self-test

    def try_out(self, trial: Trial, source: Source, *linkages: Linkage) -> None:
        if self.self_test:
            self.self_test.try_job(trial, source, *linkages)

    def try_out_cells(self, trial: Trial, dtype: np.dtype[Any]) -> None:
        if self.self_test:
            self.self_test.try_cells(trial, dtype)

    # Data

    def asarray(self, array: Array) -> Array:
        if isinstance(array, np.ndarray) and array.ndim:
            return self.gpu.upload(array)
        with self.gpu.allocating():
            return super().asarray(array)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return self.gpu.empty(shape, getattr(self.xp, dtype.name))

    def load(self, source: AnySource) -> AnySource:
        if isinstance(source, Matrix):
            return super().load(source)
        blocks = (row_major(self.gpu, self.asarray(block)) for block in source.blocks)
        return replace(source, blocks=tuple(blocks))

    def free_memory(self) -> int:
        return self.gpu.free_memory()

    def compiled(self, loop: Loop) -> Loop:
        def run(first: HostArray, *rest: Any) -> Any:
            is_long = len(first) >= FEWEST_ROWS_TO_COMPILE
            return (self.host().compiled(loop) if is_long else loop)(first, *rest)

        return cast(Loop, run)

    def take_rows(self, array: Array, indices: Array) -> Array:
        if on_host(array):
            return self.gpu.upload(array[to_host(indices)])
        taken = self.gpu.empty((indices.shape[0], *array.shape[1:]), array.dtype)
        copy_rows(self.gpu, array, taken, from_rows=self.as_positions(indices))
        return taken

    def as_positions(self, indices: Array) -> Array:
        return row_major(self.gpu, self.xp.astype(self.asarray(indices), self.xp.int64, copy=False))

    def first_copies(self, rows: Rows) -> HostArray | None:
        return duplicates.first_copies(self.xp, rows.blocks, MOST_CELLS_TO_HASH)

    # Distances

    def cdist(self, a: Rows, b: Rows, out: Array, progress: Progress = no_progress) -> None:
        self.try_out(trials.distances, max(a, b, key=len))
        pairwise.fill_distances(self.gpu, a, b, out, None, progress)

    def pdist(self, rows: Rows, out: Array, progress: Progress = no_progress) -> None:
        self.try_out(trials.distances, rows)
        pairwise.fill_distances(self.gpu, rows, rows, out, condensed_starts(len(rows)), progress)

    def fill_square(self, source: Source, matrix: Array) -> None:
        self.try_out_cells(trials.squares, matrix.dtype)
        if isinstance(source, Matrix):
            values, starts = source.values, source.starts
        else:
            self.try_out(trials.distances, source)
            values, starts = matrix, np.arange(len(source), dtype=np.int64) * len(source)
            pairwise.fill_distances(self.gpu, source, source, matrix, starts, no_progress)
        pairwise.fill_symmetric(self.gpu, values, starts, matrix)

    def fill_condensed(self, matrix: Array, out: Array) -> None:
        self.try_out_cells(trials.squares, matrix.dtype)
        pairwise.fill_condensed(self.gpu, matrix, condensed_starts(matrix.shape[0]), out)

    # Searches

    def nearest(self, queries: Rows, targets: Rows) -> tuple[Array, Array]:
        self.try_out(trials.nearest, max(queries, targets, key=len))
        search = leader_kernels.nearest_in_parts if on_host(queries.blocks[0]) else nearest.nearest
        heights, partners = search(self.gpu, queries, targets)
        return self.xp.astype(heights, getattr(self.xp, queries.dtype.name), copy=False), partners

    def k_nearest(
        self, queries: Rows | None, targets: Rows, k: int, progress: Progress
    ) -> tuple[HostArray, HostArray]:
        if k > neighbours.MOST_NEIGHBOURS:
            return super().k_nearest(queries, targets, k, progress)
        self.try_out(trials.neighbours, max(queries or targets, targets, key=len))
        return neighbours.k_nearest(self.gpu, queries, targets, k, progress)

    def pairs_within(
        self,
        queries: Rows | None,
        targets: Rows,
        threshold: float,
        keep: KeepPairs,
        progress: Progress,
    ) -> None:
        self.try_out(trials.close_pairs, targets)
        neighbours.pairs_within(self.gpu, queries, targets, threshold, keep, progress)

    # Whole loops

    def spanning_tree(self, source: Source, job: Job) -> Merges:
        self.try_out(trials.spanning_tree, source)
        return hierarchy.spanning_tree(self, self.gpu, source, job)

    def reachability_tree(self, rows: Rows, job: Job, density: Density) -> Merges:
        self.try_out(trials.neighbours, rows)
        self.try_out(trials.reachability_tree, rows)
        if not reachability.pays(self.gpu, rows, job, density):
            return super().reachability_tree(rows, job, density)
        edges, cores = reachability.span(self.gpu, rows, job, density)
        return with_loops(edges, to_host(cores))

    def agglomerate(self, source: Source, job: Job) -> Merges:
        self.try_out(trials.hierarchy, source, job.linkage)
        return hierarchy.agglomerate(self, self.gpu, source, job, self.host, self.try_out)

    def matrix_room(self, job: Job) -> int:
        room = int(self.gpu.routes.matrix_share * self.gpu.total_memory())
        return min(room, job.memory_limit or room)

    # Leaders

    known_weights: tuple[HostArray | None, Array] = None, None
    last_rounded: ref[RoundedRows] | None = None
    last_groups: reducing.DeviceGroups | None = None

    def load_for_centres(self, rows: Rows) -> Rows:
        return rows if must_stream(self.gpu, rows.blocks[0]) else self.load(rows)

    def keeps_bounds(self, rows: Rows) -> bool:
        is_plain = rows.measure.metric is EUCLIDEAN and not rows.measure.names
        return is_plain and len(rows) >= self.gpu.routes.fewest_for_bounds

    def rounded(self, rows: Rows) -> RoundedRows:
        """A fit's assignment and seeding share one copy, which is freed with them."""
        known = self.last_rounded() if self.last_rounded else None
        halves = suits_halves(self.gpu, rows.n_columns)  # A trial may have turned them off since.
        if known is None or known.rows is not rows or known.prefilter.halves != halves:
            self.last_rounded = ref(known := RoundedRows(self.gpu, rows))
        return known

    def assignment(self, rows: Rows) -> Assignment:
        if self.keeps_bounds(rows):
            self.try_out(trials.assignment, rows)
            self.try_out(trials.refining, rows)
            return DeviceAssignment(self, self.rounded(rows))
        return super().assignment(rows)

    def seeding(self, source: Source, weights: HostArray, squared: bool) -> Seeding:
        if isinstance(source, Rows) and source.kinds == ("real",):
            self.try_out(trials.seeding, source)
            if squared and self.keeps_bounds(source):
                self.try_out(trials.seeding_in_rounds, source)
                return ScreenedSeeding(self, self.rounded(source), weights)
            return FusedSeeding(self, self.gpu, source, weights, squared)
        return super().seeding(source, weights, squared)

    def move_rows(
        self, totals: Array, X: Array, weights: HostArray, moves: Moves, grids: Grids
    ) -> None:
        self.try_out_cells(trials.moving, X.dtype)
        known, loaded = self.known_weights
        if known is not weights:  # They travel once for a fit, and not in each iteration.
            _, loaded = self.known_weights = weights, self.gpu.upload(weights)
        moves = Moves(*map(self.as_positions, moves))
        leader_kernels.move_rows(self.gpu, totals, X, loaded, moves, grids)

    def second_nearest(
        self, rows: Rows, leaders: Rows, labels: HostArray, factors: HostArray
    ) -> SecondNearest:
        self.try_out(trials.second_nearest, rows)
        return leader_kernels.find_second_nearest(self.gpu, rows, leaders, labels, factors)

    def on_device(self, rows: Rows, groups: Groups) -> reducing.DeviceGroups:
        known = self.last_groups
        if known is None or known.rows is not rows or known.groups is not groups:
            known = self.last_groups = reducing.DeviceGroups(self.gpu, rows, groups)
        return known

    def capped_sums(self, source: Source, candidates: HostArray, groups: Groups) -> HostArray:
        if isinstance(source, Matrix):
            return super().capped_sums(source, candidates, groups)
        self.try_out(trials.sums, source)
        return self.on_device(source, groups).capped_sums(candidates)

    def own_sums(
        self, source: Source, candidates: HostArray, edges: HostArray, groups: Groups
    ) -> HostArray:
        if isinstance(source, Matrix):
            return super().own_sums(source, candidates, edges, groups)
        self.try_out(trials.own_sums, source)
        return self.on_device(source, groups).own_sums(candidates, edges)

    def own_and_nearest(
        self, source: Source, rows: HostArray, groups: Groups, clusterings: list[Unions]
    ) -> HostArray:
        if isinstance(source, Matrix):
            return super().own_and_nearest(source, rows, groups, clusterings)
        self.try_out(trials.silhouettes, source)
        return self.on_device(source, groups).own_and_nearest(rows, clusterings)


def open_backend(data: Any, host: Callable[[], Backend]) -> CudaBackend:
    """Open the backend on the device that holds `data`, or on the current one.

    `host` opens the backend that compiles long sequential loops, and the one between passes.
    """
    return CudaBackend(open_launcher(data), host)
