"""Two ways to hold clusters on a backend's primitives: as a matrix, or as centroids."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.merging import GONE, Eligible, Job, Merges, Neighbours
from gpuclust_kernels.sources import Rows, Source

if TYPE_CHECKING:
    from gpuclust_kernels.array_backend.backend import ArrayBackend


class MatrixClusters:
    """Clusters as a square matrix of heights, kept up by Lance-Williams updates."""

    def __init__(self, backend: ArrayBackend, source: Source, job: Job) -> None:
        self.backend, self.linkage, self.sizes = backend, job.linkage, job.sizes.copy()
        self.ids = np.arange(len(source))
        self.held = np.arange(len(source))  # The position that each row of the matrix stands for.
        self.is_alive = np.ones(len(source), bool)
        self.matrix = backend.square(source, job.memory_limit)
        if job.linkage.inertial and (job.sizes != 1).any():
            self.weigh()

    def weigh(self) -> None:
        xp = self.backend.xp
        mobility = self.backend.asarray(linkages.mobility(np, True, self.sizes))
        for rows in spans(len(self.ids), self.backend.cells_per_band // len(self.ids)):
            stretch = linkages.centroid_distance(xp, 1.0, mobility[rows, None], mobility, 0.0, 0.0)
            self.matrix[rows, :] *= xp.astype(xp.sqrt(stretch), self.matrix.dtype)

    def nearest(self, queries: HostArray, eligible: Eligible) -> Neighbours:
        heights, found = self.backend.nearest_in_matrix(
            self.matrix,
            self.held.searchsorted(queries),
            Eligible(eligible.tags[self.held], eligible.lower_only),
        )
        return Neighbours(heights, np.where(found == GONE, GONE, self.held[found]))

    def merge(self, pairs: Merges) -> None:
        a, b = self.held.searchsorted(pairs.lower), self.held.searchsorted(pairs.higher)
        for span in spans(len(a), self.backend.cells_per_band // len(self.held)):
            part = Merges(a[span], b[span], pairs.heights[span])
            self.backend.merge_rows(self.matrix, self.linkage, part, self.sizes)
            self.sizes[part.higher] += self.sizes[part.lower]
        self.is_alive[a] = False
        if 2 * np.count_nonzero(self.is_alive) < len(self.held):
            self.shrink()

    def shrink(self) -> None:
        """Move the rows and columns that are left to the matrix's top left corner."""
        backend, xp = self.backend, self.backend.xp
        keep = np.flatnonzero(self.is_alive)
        indices = backend.asarray(keep)
        for span in spans(len(keep), backend.cells_per_band // len(self.held)):
            rows = backend.take_rows(self.matrix, indices[span])
            self.matrix[span, : len(keep)] = xp.take(rows, indices, axis=1)
        self.matrix = self.matrix[: len(keep), : len(keep)]
        self.held, self.sizes, self.is_alive = (
            self.held[keep],
            self.sizes[keep],
            self.is_alive[keep],
        )


class CentroidClusters:
    """Clusters as centroids, in memory linear in their number.

    A centroid is `rows[i] + offsets[i]`. The other arrays are float64, on the backend's device.
    """

    def __init__(self, backend: ArrayBackend, source: Rows, job: Job) -> None:
        assert job.linkage.form is not None
        self.backend, self.form, self.squared = backend, job.linkage.form, job.linkage.squared
        self.ids = np.arange(len(source))
        self.rows = source.blocks[0]
        self.offsets = backend.xp.zeros_like(self.rows)
        self.gap_weights = backend.asarray(source.gap_weights())
        self.sizes = backend.asarray(job.sizes.copy())
        self.spreads = backend.xp.zeros_like(self.sizes)
        self.mobilities = backend.asarray(linkages.mobility(np, self.form.inertial, job.sizes))

    def nearest(self, queries: HostArray, eligible: Eligible) -> Neighbours:
        return self.backend.nearest_centroids(self, queries, eligible)

    def merge(self, pairs: Merges) -> None:
        backend, xp = self.backend, self.backend.xp
        by_size, inertial, spreads = (backend.asarray(np.array(flag)) for flag in self.form)
        a, b = backend.asarray(pairs.lower), backend.asarray(pairs.higher)
        row_a, offset_a, size_a, spread_a, row_b, offset_b, size_b, spread_b = (
            xp.astype(xp.take(values, side, axis=0), xp.float64)
            for side in (a, b)
            for values in (self.rows, self.offsets, self.sizes, self.spreads)
        )
        difference = linkages.centroid_difference(xp, row_a, offset_a, row_b, offset_b)
        gap = xp.sum(self.gap_weights * difference * difference, axis=1)
        share = linkages.merged_share(xp, by_size, size_a, size_b)
        for values, merged in (
            (self.offsets, linkages.merged_offset(xp, share[:, None], difference, offset_b)),
            (self.spreads, linkages.merged_spread(xp, spreads, share, gap, spread_a, spread_b)),
            (self.sizes, size_a + size_b),
            (self.mobilities, linkages.mobility(xp, inertial, size_a + size_b)),
        ):
            backend.put(values, pairs.higher, xp.astype(merged, values.dtype))
