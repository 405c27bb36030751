"""Clusters as centroids, each with a shortlist that answers most of its searches."""

import numpy as np

from gpuclust_kernels.aliases import Array
from gpuclust_kernels.array_backend.clusters import CentroidClusters
from gpuclust_kernels.cuda_backend import pruning
from gpuclust_kernels.cuda_backend.clusters import Clusters, Demand, Round
from gpuclust_kernels.cuda_backend.filtering import LANES, LENGTH, Filter, frame_around
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.searching import Heights
from gpuclust_kernels.cuda_backend.templates import ONE_QUERY_TILE, Kernel
from gpuclust_kernels.cuda_backend.translating import centroid_code, constants
from gpuclust_kernels.merging import GONE, Job
from gpuclust_kernels.sources import Rows

LIST_CODE = ONE_QUERY_TILE.code + constants(LANES=LANES, LENGTH=LENGTH)

ROWS_PER_PROBE = 64
"""Searching from a few rows first gives every group a cap, which lets boxes prune for the rest."""

MOST_UNSURE_SHARE = 1 / 8
"""If products leave more of all clusters unsure in one search, differences take over."""


class ShortlistClusters(Clusters):
    """No eligible cluster outside a shortlist has a value below its floor, but for ties.

    That stays true as others merge if the linkage is reducible, or as groups of rows grow.
    """

    def __init__(self, gpu: Launcher, rows: Rows, centroids: CentroidClusters, job: Job) -> None:
        c, xp, n = centroids, gpu.xp, len(rows)
        weights = gpu.upload(rows.gap_weights().astype(rows.dtype))
        block_ends = gpu.upload(np.array([rows.n_columns], np.int64))
        self.centroids, self.itemsize = c, rows.dtype.itemsize
        self.arguments = c.rows, c.offsets, weights, block_ends, c.mobilities, c.spreads, c.sizes
        self.code = centroid_code(job.linkage)
        exact = Kernel("nearest_centroids", self.itemsize, self.code)
        super().__init__(gpu, Heights(exact, self.arguments, 2 * rows.n_columns), n)

        self.floors = gpu.zeros((n,), xp.float64)
        candidates = gpu.full((n, LENGTH), GONE, xp.int32)
        self.lists = candidates, gpu.empty((n, LENGTH), xp.float64), self.floors
        stepping = self.kernel("greedy_centroids"), (*self.arguments, *self.lists)
        self.stepping = Heights(*stepping, self.source.n_steps)
        self.successors = gpu.arange(n)
        self.absorbed = gpu.full((n,), GONE, xp.int64)  # Whose list a cluster has yet to take in.
        self.size_range = gpu.upload(np.array([job.sizes.min(), job.sizes.sum()]))
        self.frame = frame_around(gpu, c.rows, rows.gap_weights())
        self.points = Filter(gpu, self.frame).empty_points(n)
        self.use_filter(by_products=True)

    def kernel(self, name: str) -> Kernel:
        return Kernel(name, self.itemsize, LIST_CODE + self.code)

    def use_filter(self, by_products: bool) -> None:
        form = self.centroids.form
        self.filter = Filter(self.gpu, self.frame, form.inertial or form.spreads, by_products)
        self.unit = self.gpu.upload(np.array([self.filter.unit]))
        self.round_points(self.alive)

    def round_points(self, positions: Array) -> None:
        c = self.centroids
        self.filter.round_into(self.points, positions, c.rows, c.offsets, c.mobilities, c.spreads)

    def find_partners(self, queries: Array, demand: Demand) -> None:
        """Try ever dearer searches, each for the clusters that the last one left unsure."""
        searches = self.revise, self.probe, self.screen, self.sharpen
        for search in searches:
            if queries.shape[0] and search(queries, demand):
                queries = self.unknown(demand)
        if queries.shape[0]:
            super().find_partners(queries, demand)

    def revise(self, queries: Array, demand: Demand) -> bool:
        if not demand.lower_only:  # The lists were made without regard to age.
            self.rank(queries, None, None)
        return not demand.lower_only

    def probe(self, queries: Array, demand: Demand) -> bool:
        if demand.caps is None or not pruning.pays(self.filter, self.scope(queries, demand)):
            return False
        with self.gpu.allocating():
            few = self.gpu.xp.asarray(queries[::ROWS_PER_PROBE], copy=True)
        return self.screen(few, demand)

    def screen(self, queries: Array, demand: Demand) -> bool:
        scope, reach = self.scope(queries, demand), None
        if pruning.pays(self.filter, scope):
            caps = pruning.Caps(demand.caps and demand.caps(), self.centroids.squared, self.unit)
            scope, reach = pruning.plan(self.filter, self.points, scope, caps)
        self.rank(scope.queries, *self.filter.screen(self.points, self.points, scope, reach))
        return True

    def sharpen(self, queries: Array, demand: Demand) -> bool:
        if not self.filter.by_products or queries.shape[0] <= MOST_UNSURE_SHARE * self.n:
            return False
        self.use_filter(by_products=False)
        return self.screen(queries, demand)

    def rank(self, queries: Array, candidates: Array, bounds: Array) -> None:
        self.gpu.launch_threads(
            self.kernel("rank_candidates"),
            queries.shape[0] * LANES,
            *(*self.arguments, queries, queries.shape[0], candidates, bounds, self.unit),
            *(self.tags, self.successors, self.absorbed, *self.lists),
            *(self.heights, self.partners),
        )

    def merge(self, merging: Round) -> None:
        count = merging.pairs.lower.shape[0]
        self.gpu.launch_threads(
            self.kernel("merge_centroids"),
            count * LANES,
            *(*self.arguments, *merging.pairs, count, self.size_range),
            *(self.floors, self.successors, self.absorbed),
        )
        self.round_points(merging.pairs.higher)
