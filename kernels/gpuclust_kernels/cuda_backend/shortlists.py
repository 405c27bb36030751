"""Clusters as centroids, each with a shortlist that answers most of its searches."""

import numpy as np

from gpuclust_kernels.array_backend.clusters import CentroidClusters
from gpuclust_kernels.cuda_backend import filtering
from gpuclust_kernels.cuda_backend.cascade import LENGTH, ScreenedNeighbours
from gpuclust_kernels.cuda_backend.clusters import DeviceClusters, Round
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.searching import Heights
from gpuclust_kernels.cuda_backend.templates import ONE_QUERY_TILE, Kernel
from gpuclust_kernels.cuda_backend.translating import centroid_code, constants
from gpuclust_kernels.hierarchy.merges import GONE, Job
from gpuclust_kernels.runtime import Array
from gpuclust_kernels.sources import Rows

LANES = 2 * LENGTH
LIST_CODE = ONE_QUERY_TILE.code + constants(LANES=LANES, LENGTH=LENGTH)


class DeviceShortlistClusters(ScreenedNeighbours, DeviceClusters):
    """No eligible cluster outside a shortlist has a value below its lower bound, but for ties.

    That stays true as others merge if the linkage is reducible, or as components grow.
    """

    def __init__(self, gpu: Launcher, rows: Rows, centroids: CentroidClusters, job: Job) -> None:
        c, xp, n = centroids, gpu.xp, len(rows)
        weights = gpu.upload(rows.column_weights().astype(rows.dtype))
        block_ends = gpu.upload(np.array([rows.n_columns], np.int64))
        self.itemsize = rows.dtype.itemsize
        self.arguments = c.rows, c.offsets, weights, block_ends, c.mobilities, c.spreads, c.sizes
        self.code = centroid_code(job.linkage)
        exact = Kernel("nearest_centroids", self.itemsize, self.code)
        super().__init__(gpu, Heights(exact, self.arguments, 2 * rows.n_columns), n)

        self.lower_bounds = gpu.zeros((n,), xp.float64)
        candidates = gpu.full((n, LENGTH), GONE, xp.int32)
        self.lists = candidates, gpu.empty((n, LENGTH), xp.float64), self.lower_bounds
        stepping = self.kernel("greedy_centroids"), (*self.arguments, *self.lists)
        self.stepping = Heights(*stepping, self.source.n_steps)
        self.successors = gpu.arange(n)
        self.absorbed = gpu.full((n,), GONE, xp.int64)  # Whose list a cluster has yet to take in.
        self.size_range = float(job.sizes.min()), float(job.sizes.sum())
        self.extras = filtering.CentroidExtras(c.offsets, c.mobilities, c.spreads)
        self.open_filters(rows, c.squared, weighed=c.form.inertial)

    def kernel(self, name: str) -> Kernel:
        return Kernel(name, self.itemsize, LIST_CODE + self.code)

    def rank(
        self, queries: Array, targets: Array = None, found: filtering.Screened | None = None
    ) -> None:
        self.gpu.launch_threads(
            self.kernel("rank_candidates"),
            queries.shape[0] * LANES,
            *(*self.arguments, queries, queries.shape[0], targets, *(found or (None, None))),
            *(self.fine.unit, self.tags, self.successors, self.absorbed, *self.lists),
            *(self.heights, self.partners),
        )

    def merge(self, merging: Round) -> None:
        count = merging.pairs.lower.shape[0]
        self.gpu.launch_threads(
            self.kernel("merge_centroids"),
            count * LANES,
            *(*self.arguments, *merging.pairs, count, *self.size_range),
            *(self.lower_bounds, self.successors, self.absorbed),
        )
