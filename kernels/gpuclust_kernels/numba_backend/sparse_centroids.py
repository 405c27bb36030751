"""Linkages that follow from centroids, which store no more cells than their sparse rows did."""

from functools import cache

import numpy as np

from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.formulas.distances import squared_step
from gpuclust_kernels.formulas.metric import Measure, Metric, Parameters, Totals
from gpuclust_kernels.formulas.missing import adding_to
from gpuclust_kernels.hierarchy.merges import Eligible, Job, Merges, Neighbours
from gpuclust_kernels.hierarchy.schedules import merge_in_rounds
from gpuclust_kernels.numba_backend.rowwise.nn_chain import merge_along_chains
from gpuclust_kernels.numba_backend.rowwise.store import RowStore
from gpuclust_kernels.numba_backend.sparse.index import index_of
from gpuclust_kernels.numba_backend.sparse.neighbours import nearest_of
from gpuclust_kernels.runtime import HostArray, Namespace, Value, no_progress
from gpuclust_kernels.sources import Rows

FLOAT64 = np.dtype(np.float64)


@cache
def between_centroids(squared: bool) -> Metric:
    """The height of a merge. After the centroids come a column of mobilities and one of spreads."""

    def step(xp: Namespace, totals: Totals, x: Value, y: Value, p: Parameters) -> Totals:
        return squared_step(xp, totals[0], x, y, p), *totals[1:]

    def finish(xp: Namespace, totals: Totals, p: Parameters) -> Value:
        square, mobilities, spreads = totals
        if squared:
            return xp.sqrt(linkages.centroid_distance(xp, square, mobilities, 0.0, 0.0, 0.0))
        return p.scale * square + spreads

    marks = (adding_to(place, lambda xp, x, y, p: x + y) for place in (1, 2))
    return Metric("centroids", (step, *marks), finish, n_totals=3)


class SparseCentroids:
    """The arrays have a row for each cluster that is left, and `alive` has their positions."""

    def __init__(self, rows: Rows, job: Job) -> None:
        assert job.linkage.form is not None
        self.form, self.ids = job.linkage.form, np.arange(len(rows))
        self.weights, self.scale = rows.measure.values.get("w"), rows.measure.metric.gap_scale
        values = {"scale": self.scale} | ({} if self.weights is None else {"w": self.weights})
        self.measure = Measure(between_centroids(job.linkage.squared), values)
        self.alive, self.centroids = self.ids, rows.blocks[0].astype(np.float64, copy=False)
        self.sizes, self.spreads = job.sizes.copy(), np.zeros(len(rows))

    def as_rows(self, sizes: HostArray) -> Rows:
        marks = linkages.mobility(np, self.form.inertial, sizes), self.spreads
        return Rows(self.measure, (self.centroids, *(each[:, None] for each in marks)), FLOAT64)

    def nearest(self, queries: HostArray, eligible: Eligible) -> Neighbours:
        rows, which = self.as_rows(self.sizes), self.alive.searchsorted(queries)
        heights, found = nearest_of(index_of(rows, rows), which, 1, True, FLOAT64, no_progress)
        return Neighbours(heights[:, 0], self.alive[found[:, 0]])

    def merge(self, pairs: Merges) -> None:
        from scipy import sparse

        a, b = self.alive.searchsorted(pairs.lower), self.alive.searchsorted(pairs.higher)
        shares = linkages.merged_share(np, self.form.by_size, self.sizes[a], self.sizes[b])
        moves = self.centroids[a] - (staying := self.centroids[b])
        owners = np.arange(len(a)).repeat(np.diff(moves.indptr))
        weights = self.scale * (1 if self.weights is None else self.weights[moves.indices])
        squares = np.bincount(owners, weights * moves.data**2, len(a))
        moves.data *= shares[owners]
        spreads = self.spreads[a], self.spreads[b]
        self.spreads[b] = linkages.merged_spread(np, self.form.spreads, shares, squares, *spreads)
        self.sizes[b] += self.sizes[a]
        sources, kept = np.arange(len(self.alive)), np.delete(np.arange(len(self.alive)), a)
        sources[b] = len(self.alive) + np.arange(len(b))
        self.centroids = sparse.vstack([self.centroids, staying + moves], "csr")[sources[kept]]
        self.alive, self.sizes, self.spreads = (
            self.alive[kept],
            self.sizes[kept],
            self.spreads[kept],
        )


def suits(rows: Rows, job: Job) -> bool:
    return job.linkage.reducible and job.linkage.has_form_under(rows.measure.metric.geometry)


def agglomerate(rows: Rows, job: Job) -> Merges:
    """Merge reciprocal nearest neighbours in rounds, and finish on held rows."""
    n, clusters = len(rows), SparseCentroids(rows, job)
    job.require_memory(96 * rows.blocks[0].nnz + 200 * n)
    with np.errstate(over="ignore", invalid="ignore"):  # The next search refuses what overflows.
        early, alive = merge_in_rounds(clusters, job.progress)
    if len(alive) < 2:
        return early
    rest = job._replace(
        sizes=clusters.sizes, progress=lambda done, total: job.progress(n - 1 - total + done, n - 1)
    )
    # The held rows weigh Ward's distances by the sizes themselves.
    late = merge_along_chains(RowStore(clusters.as_rows(np.ones(len(alive))), rest))
    return Merges.concatenate([early, late.renamed(alive)])
