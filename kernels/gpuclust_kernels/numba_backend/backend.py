"""The numba backend's overrides of the reference."""

from functools import cache
from typing import Any

from numba.extending import register_jitable

from gpuclust_kernels import forest
from gpuclust_kernels.aliases import Array, KeepPairs, Progress, no_progress
from gpuclust_kernels.array_backend.backend import ArrayBackend, Loop
from gpuclust_kernels.merging import Job, Merges
from gpuclust_kernels.numba_backend import close_pairs, pairwise
from gpuclust_kernels.numba_backend.compiling import OPTIONS, kernel
from gpuclust_kernels.numba_backend.rowwise import chains, greedy, spanning
from gpuclust_kernels.numba_backend.rowwise.store import RowStore
from gpuclust_kernels.numba_backend.spatial import hierarchy as spatial
from gpuclust_kernels.sources import Rows, Source

register_jitable(**OPTIONS)(forest.find_root)
compiled_loop: Any = cache(kernel)


class NumbaBackend(ArrayBackend):
    name = "numba"

    fewest_rows_for_boxes = 1000

    def compiled(self, loop: Loop) -> Loop:
        return compiled_loop(loop)

    def cdist(self, a: Rows, b: Rows, out: Array, progress: Progress = no_progress) -> None:
        pairwise.cdist(a, b, out, progress)

    def pdist(self, rows: Rows, out: Array, progress: Progress = no_progress) -> None:
        pairwise.pdist(rows, out, progress)

    def nearest(self, queries: Rows, targets: Rows) -> tuple[Array, Array]:
        return pairwise.nearest(queries, targets, no_progress)

    def pairs_within(
        self, rows: Rows, threshold: float, keep: KeepPairs, progress: Progress
    ) -> None:
        close_pairs.pairs_within(rows, threshold, keep, progress)

    def spanning_tree(self, source: Source, job: Job) -> Merges:
        if isinstance(source, Rows) and source.geometry and self.prefers_boxes(source):
            return spatial.spanning_tree(source, job, self.compiled)
        return spanning.spanning_tree(source, job)

    def agglomerate(self, source: Source, job: Job) -> Merges:
        has_form = job.linkage.has_form_under(source.geometry)
        if isinstance(source, Rows) and has_form and self.prefers_boxes(source):
            return spatial.agglomerate(source, job)
        schedule = chains.merge_along_chains if job.linkage.reducible else greedy.merge_greedily
        return schedule(RowStore(source, job))

    def prefers_boxes(self, rows: Rows) -> bool:
        """Rows of distances measure each pair just once, which wins for few or very long rows."""
        return len(rows) >= self.fewest_rows_for_boxes * max(1, rows.n_columns / 200)
