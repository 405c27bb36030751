"""Two ways to hold clusters on a backend's primitives: as a matrix, or as centroids."""

from __future__ import annotations

import numpy as np

from gpuclust_kernels.array_backend.matrices import square
from gpuclust_kernels.array_backend.searches import nearest_in_matrix, search
from gpuclust_kernels.array_backend.tiles import PAIRS_PER_TILE
from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.formulas.linkages import Linkage, Merge
from gpuclust_kernels.hierarchy.merges import GONE, Eligible, Job, Merges, Neighbours
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, on_gpu, spans
from gpuclust_kernels.sources import Rows, Source

ROWS_TO_MIRROR = 256


def put(backend: Backend, array: Array, indices: HostArray, values: Array, axis: int = 0) -> None:
    """Scatter along an axis, which the standard can only do an index at a time."""
    before = (slice(None),) * axis
    if backend.xp is np or on_gpu(array):
        array[(*before, backend.asarray(indices))] = values
    else:
        for position, index in enumerate(indices.tolist()):
            array[(*before, index, ...)] = values[(*before, position, ...)]


class MatrixClusters:
    """Clusters as a square matrix of heights, kept up by Lance-Williams updates."""

    def __init__(self, backend: Backend, source: Source, job: Job) -> None:
        self.backend, self.linkage, self.sizes = backend, job.linkage, job.sizes.copy()
        self.ids = np.arange(len(source))
        self.held = np.arange(len(source))  # The position that each row of the matrix stands for.
        self.is_alive = np.ones(len(source), bool)
        self.matrix = square(backend, source, job.memory_limit)
        if job.linkage.inertial and (job.sizes != 1).any():
            self.weigh()

    def weigh(self) -> None:
        xp = self.backend.xp
        mobility = self.backend.asarray(linkages.mobility(np, True, self.sizes))
        for rows in spans(len(self.ids), self.backend.cells_per_band // len(self.ids)):
            stretch = linkages.centroid_distance(xp, 1.0, mobility[rows, None], mobility, 0.0, 0.0)
            self.matrix[rows, :] *= xp.astype(xp.sqrt(stretch), self.matrix.dtype)

    def nearest(self, queries: HostArray, eligible: Eligible) -> Neighbours:
        heights, found = nearest_in_matrix(
            self.backend,
            self.matrix,
            self.held.searchsorted(queries),
            Eligible(eligible.tags[self.held], eligible.lower_only),
        )
        return Neighbours(heights, np.where(found == GONE, GONE, self.held[found]))

    def merge(self, pairs: Merges) -> None:
        a, b = self.held.searchsorted(pairs.lower), self.held.searchsorted(pairs.higher)
        held = Merges(a, b, pairs.heights)
        for span in spans(len(a), self.backend.cells_per_band // len(self.held)):
            merge_rows(self.backend, self.matrix, self.linkage, held, self.sizes, span)
        mirror_rows(self.backend, self.matrix, b)
        self.sizes[b] += self.sizes[a]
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


def merge_rows(
    backend: Backend, matrix: Array, linkage: Linkage, pairs: Merges, sizes: HostArray, span: slice
) -> None:
    """Write the heights of a span of merged clusters over the rows of `pairs.higher`.

    The spans of a round come in order, and `sizes` are those from before it.
    """
    xp = backend.xp
    a, b = backend.asarray(pairs.lower), backend.asarray(pairs.higher)
    between, size_a, size_b, size_other = (
        backend.asarray(values)
        for values in (pairs.heights, sizes[pairs.lower], sizes[pairs.higher], sizes)
    )
    to_a, to_b = (
        xp.astype(backend.take_rows(matrix, side[span]), xp.float64, copy=False) for side in (a, b)
    )
    pair = between[span, None], size_a[span, None], size_b[span, None]
    rows = linkage.merged_height(xp, Merge(to_a, to_b, *pair, size_other))
    if len(pairs.lower) > 1:  # Between two merged clusters, the earlier pair merges first.
        later = slice(span.start, len(pairs.lower))
        to_a, to_b = xp.take(rows, a[later], axis=1), xp.take(rows, b[later], axis=1)
        others = between[later], size_a[later], size_b[later]
        both = linkage.merged_height(xp, Merge(to_a, to_b, *others, pair[1] + pair[2]))
        put(backend, rows, pairs.higher[later], both, axis=1)
    put(backend, matrix, pairs.higher[span], xp.astype(rows, matrix.dtype, copy=False))


def mirror_rows(backend: Backend, matrix: Array, merged: HostArray) -> None:
    """Copy rows over their columns, in cache-sized blocks. Where two cross, the earlier counts."""
    xp, n = backend.xp, matrix.shape[0]
    for span in spans(len(merged), ROWS_TO_MIRROR):
        some = merged[span]
        rows, order = backend.take_rows(matrix, backend.asarray(some)), np.arange(len(some))
        if len(some) > 1:
            crossings = xp.take(rows, backend.asarray(some), axis=1)
            is_earlier = backend.asarray(order[:, None] < order)
            put(backend, rows, some, xp.where(is_earlier, crossings, crossings.T), axis=1)
        for band in spans(n, backend.cells_per_band // len(some)):
            put(backend, matrix[band, :], some, rows[:, band].T, axis=1)


class CentroidClusters:
    """Clusters as centroids, in memory linear in their number.

    A centroid is `rows[i] + offsets[i]`. The other arrays are float64, on the backend's device.
    """

    def __init__(self, backend: Backend, source: Rows, job: Job) -> None:
        assert job.linkage.form is not None
        self.backend, self.form, self.squared = backend, job.linkage.form, job.linkage.squared
        self.ids = np.arange(len(source))
        self.rows = source.blocks[0]
        self.offsets = backend.xp.zeros_like(self.rows)
        self.column_weights = backend.asarray(source.column_weights())
        self.sizes = backend.asarray(job.sizes.copy())
        self.spreads = backend.xp.zeros_like(self.sizes)
        self.mobilities = backend.asarray(linkages.mobility(np, self.form.inertial, job.sizes))

    def nearest(self, queries: HostArray, eligible: Eligible) -> Neighbours:
        return search(self.backend, self.heights, queries, eligible)

    def heights(self, which: HostArray, targets: HostArray | None = None) -> Array:
        """From some clusters to others, or to all."""
        backend, xp = self.backend, self.backend.xp

        def taken(indices: HostArray | None) -> list[Array]:
            held = [self.rows, self.offsets, self.mobilities, self.spreads]
            if indices is None:
                return held
            return [backend.take_rows(values, backend.asarray(indices)) for values in held]

        row, offset, mobility, spread = (values[:, None, ...] for values in taken(which))
        rows, offsets, mobilities, spreads = taken(targets)
        squares = backend.empty((len(which), rows.shape[0]), np.dtype(np.float64))
        for span in spans(rows.shape[0], PAIRS_PER_TILE // (len(which) * rows.shape[1])):
            others = rows[span, :], offsets[span, :]
            difference = linkages.centroid_difference(xp, row, offset, *others)
            squares[:, span] = xp.sum(self.column_weights * difference * difference, axis=2)
        values = linkages.centroid_distance(xp, squares, mobility, mobilities, spread, spreads)
        return xp.sqrt(values) if self.squared else values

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
        squared = xp.sum(self.column_weights * difference * difference, axis=1)
        share = linkages.merged_share(xp, by_size, size_a, size_b)
        for values, merged in (
            (self.offsets, linkages.merged_offset(xp, share[:, None], difference, offset_b)),
            (self.spreads, linkages.merged_spread(xp, spreads, share, squared, spread_a, spread_b)),
            (self.sizes, size_a + size_b),
            (self.mobilities, linkages.mobility(xp, inertial, size_a + size_b)),
        ):
            put(backend, values, pairs.higher, xp.astype(merged, values.dtype))
