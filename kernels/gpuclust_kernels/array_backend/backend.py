"""The backend protocol, and its reference implementation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gpuclust_kernels import duplicates, schedules
from gpuclust_kernels.aliases import Array, HostArray, KeepPairs, Namespace, Progress, no_progress
from gpuclust_kernels.array_backend.clusters import CentroidClusters, MatrixClusters
from gpuclust_kernels.array_backend.fuzzy import Memberships
from gpuclust_kernels.array_backend.leaders import medoids, sums
from gpuclust_kernels.array_backend.leaders.assignment import Assignment, Rivals, find_rivals
from gpuclust_kernels.array_backend.leaders.seeding import Seeding
from gpuclust_kernels.array_backend.tiles import PAIRS_PER_TILE, Tiler
from gpuclust_kernels.arrays import dtype_in, mirror_upper_triangle, namespace_of, spans, to_host
from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.formulas.linkages import Linkage, Merge
from gpuclust_kernels.formulas.ties import tie_ceilings
from gpuclust_kernels.memory import free_host_memory, require_memory
from gpuclust_kernels.merging import GONE, Clusters, Eligible, Job, Merges, Neighbours
from gpuclust_kernels.sources import Matrix, Rows, Source, condensed_starts, count_pairs
from gpuclust_kernels.threads import run_tasks

AnySource = TypeVar("AnySource", Rows, Matrix, Source)
Loop = TypeVar("Loop", bound=Callable[..., Any])

ROWS_TO_UNFOLD = 256


class ArrayBackend:
    """Primitives over loaded data, and whole loops written on them.

    Positions, tags and merges are NumPy arrays on the host. Everything else is an array of
    `xp` on `device`. A primitive that meets a distance that is not finite raises
    `NonFiniteDistanceError`.
    """

    name = "numpy"

    cells_per_band = 1 << 17
    """How much of a matrix one step takes on."""

    matrix_bytes = 1 << 31
    """The largest matrix to build where a hierarchy can also do without."""

    def __init__(self, xp: Namespace = np, device: Any = None) -> None:
        self.xp, self.device = xp, device

    # Data

    def asarray(self, array: Array) -> Array:
        if namespace_of(array) is not self.xp:
            array = to_host(array)
        return self.xp.asarray(array, device=self.device)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return self.xp.empty(shape, dtype=dtype_in(self.xp, dtype), device=self.device)

    def load(self, source: AnySource) -> AnySource:
        """Bring prepared data to where this backend computes."""
        if isinstance(source, Matrix):
            return replace(source, values=self.asarray(source.values))
        if self.xp is np and type(source.blocks[0]) is np.ndarray:
            return source
        return replace(source, blocks=tuple(map(self.asarray, source.blocks)))

    def free_memory(self) -> int:
        return free_host_memory()

    def compiled(self, loop: Loop) -> Loop:
        """Speed up one of the sequential host loops in `forest`, if this backend can."""
        return loop

    def take_rows(self, array: Array, indices: Array) -> Array:
        # NumPy's take first copies the whole of an array that is not contiguous.
        return array[indices] if self.xp is np else self.xp.take(array, indices, axis=0)

    def put(self, array: Array, indices: HostArray, values: Array, axis: int = 0) -> None:
        """Scatter along an axis, which the standard can only do an index at a time."""
        before = (slice(None),) * axis
        if self.xp is np:
            array[(*before, indices)] = values
        else:
            for position, index in enumerate(indices.tolist()):
                array[(*before, index, ...)] = values[(*before, position, ...)]

    def first_copies(self, rows: Rows) -> HostArray | None:
        """Each row's first equal row, or None if all differ."""
        return duplicates.first_copies(np, tuple(map(to_host, rows.blocks)))

    # Distances

    def cdist(self, a: Rows, b: Rows, out: Array, progress: Progress = no_progress) -> None:
        """Fill a C-contiguous matrix with the distance from each row of a to each row of b."""
        tiler = Tiler(b)
        for band in tiler.bands(len(a)):
            out[band, :] = tiler.distances(a.take(band))
            progress(band.stop, len(a))

    def pdist(self, rows: Rows, out: Array, progress: Progress = no_progress) -> None:
        """Fill a contiguous vector with the distances in SciPy's condensed order."""
        n, tiler = len(rows), Tiler(rows)
        starts = condensed_starts(n).tolist()
        for band in tiler.bands(n - 1):
            distances = tiler.distances(rows.take(band), band.start + 1)
            for i, row in enumerate(range(band.start, band.stop)):
                out[starts[row] + row + 1 : starts[row] + n] = distances[i, i:]
            progress(starts[band.stop - 1] + n, out.shape[0])

    def square(self, source: Source, memory_limit: int | None) -> Array:
        """Build a new symmetric matrix of all distances, with a zero diagonal."""
        n = len(source)
        require_memory(
            n * n * source.dtype.itemsize,
            f"The {self.name} backend's matrix of {n:,} rows",
            'backend="numba" works without the matrix.',
            memory_limit,
            self.free_memory,
        )
        matrix = self.empty((n, n), source.dtype)
        self.fill_square(source, matrix)
        return matrix

    def fill_square(self, source: Source, matrix: Array) -> None:
        if self.xp is np and isinstance(source, Matrix):
            run_tasks(partial(unfold_band, source, matrix), spans(len(source), ROWS_TO_UNFOLD))
        else:
            self.fill_upper_triangle(source, matrix)
            mirror_upper_triangle(matrix)

    def fill_upper_triangle(self, source: Source, matrix: Array) -> None:
        n = len(source)
        if isinstance(source, Matrix):
            for row, start in enumerate(source.starts[:-1].tolist()):
                matrix[row, row + 1 :] = source.values[start + row + 1 : start + n]
        else:
            tiler = Tiler(source)
            for band in tiler.bands(n - 1):
                first = band.start + 1
                matrix[band, first:] = tiler.distances(source.take(band), first)

    def fill_condensed(self, matrix: Array, out: Array) -> None:
        """Copy a square matrix's upper triangle into a contiguous vector of its type."""
        n = matrix.shape[0]
        for row, start in enumerate(condensed_starts(n)[:-1].tolist()):
            out[start + row + 1 : start + n] = matrix[row, row + 1 :]

    # Searches

    def nearest(self, queries: Rows, targets: Rows) -> tuple[Array, Array]:
        """Each query's distance to its nearest target by the tie rule, and that target's index."""
        tiler = Tiler(targets)
        bands = spans(len(queries), self.cells_per_band // len(targets))
        found = (self.closest(tiler.distances(queries.take(band))) for band in bands)
        heights, partners = gathered(found)
        return self.asarray(heights.astype(queries.dtype)), self.asarray(partners)

    def pairs_within(
        self, rows: Rows, threshold: float, keep: KeepPairs, progress: Progress
    ) -> None:
        """Hand `keep` each pair of rows that are at most `threshold` apart, once."""
        n, side = len(rows), math.isqrt(8 * self.cells_per_band)
        for band in spans(n, side // 8):
            queries = rows.take(band)
            for columns in spans(n, 8 * side, band.start):
                tile = self.empty((len(queries), columns.stop - columns.start), rows.dtype)
                self.cdist(queries, rows.take(columns), tile)
                is_close = tile <= threshold
                i, j = map(to_host, self.xp.nonzero(is_close))
                i, j = i + band.start, j + columns.start
                keep(i[i < j], j[i < j], to_host(tile[is_close])[i < j])
            progress(count_pairs(n) - count_pairs(n - band.stop), count_pairs(n))

    def nearest_rows(self, rows: Rows, queries: HostArray, eligible: Eligible) -> Neighbours:
        tiler = Tiler(rows)
        return self.search(lambda which: tiler.distances(rows.take(which)), queries, eligible)

    def nearest_in_matrix(
        self, matrix: Array, queries: HostArray, eligible: Eligible
    ) -> Neighbours:
        """Search a square matrix, whose rows may be strided."""
        return self.search(
            lambda which: self.take_rows(matrix, self.asarray(which)), queries, eligible
        )

    def nearest_centroids(
        self, clusters: CentroidClusters, queries: HostArray, eligible: Eligible
    ) -> Neighbours:
        xp, c = self.xp, clusters

        def heights(which: HostArray) -> Array:
            row, offset, mobility, spread = (
                xp.take(values, self.asarray(which), axis=0)[:, None, ...]
                for values in (c.rows, c.offsets, c.mobilities, c.spreads)
            )
            gaps = self.empty((len(which), len(c.ids)), np.dtype(np.float64))
            for span in spans(len(c.ids), PAIRS_PER_TILE // (len(which) * c.rows.shape[1])):
                targets = c.rows[span, :], c.offsets[span, :]
                difference = linkages.centroid_difference(xp, row, offset, *targets)
                gaps[:, span] = xp.sum(c.gap_weights * difference * difference, axis=2)
            values = linkages.centroid_distance(xp, gaps, mobility, c.mobilities, spread, c.spreads)
            return xp.sqrt(values) if c.squared else values

        return self.search(heights, queries, eligible)

    def search(
        self, heights_from: Callable[[HostArray], Array], queries: HostArray, eligible: Eligible
    ) -> Neighbours:
        # GONE becomes the highest tag, which one comparison then rules out with the newer ones.
        gone = eligible.tags == GONE
        tags = self.asarray(np.where(gone, np.iinfo(np.int64).max, eligible.tags))
        present = self.asarray(~gone)

        def search_band(which: HostArray) -> Neighbours:
            own = self.asarray(eligible.tags[which])[:, None]
            allowed = tags < own if eligible.lower_only else (tags != own) & present
            return self.closest(self.xp.where(allowed, heights_from(which), self.xp.inf))

        bands = spans(len(queries), self.cells_per_band // len(eligible.tags))
        return gathered(search_band(queries[band]) for band in bands)

    def closest(self, heights: Array) -> Neighbours:
        """The first of each row's columns that tie with its least."""
        xp = self.xp
        ceilings = self.asarray(tie_ceilings(to_host(xp.min(heights, axis=1))))
        first = xp.argmax(xp.astype(heights <= ceilings[:, None], xp.int8), axis=1)
        least = to_host(heights[self.asarray(np.arange(heights.shape[0])), first])
        return Neighbours(least.astype(float), np.where(least < np.inf, to_host(first), GONE))

    # Merges

    def merge_rows(self, matrix: Array, linkage: Linkage, pairs: Merges, sizes: HostArray) -> None:
        """Write each merged cluster's heights over the row and the column of `pairs.higher`."""
        xp = self.xp
        a, b = self.asarray(pairs.lower), self.asarray(pairs.higher)
        between, size_a, size_b, size_other = (
            self.asarray(values)
            for values in (pairs.heights, sizes[pairs.lower], sizes[pairs.higher], sizes)
        )
        to_a, to_b = (xp.astype(self.take_rows(matrix, x), xp.float64, copy=False) for x in (a, b))
        pair = between[:, None], size_a[:, None], size_b[:, None]
        rows = linkage.merged_height(xp, Merge(to_a, to_b, *pair, size_other))
        if len(pairs.lower) > 1:  # Between two merged clusters, the earlier pair merges first.
            to_a, to_b = xp.take(rows, a, axis=1), xp.take(rows, b, axis=1)
            merged_size = (size_a + size_b)[:, None]
            both = linkage.merged_height(
                xp, Merge(to_a, to_b, between, size_a, size_b, merged_size)
            )
            order = self.asarray(np.arange(len(pairs.lower)))
            self.put(rows, pairs.higher, xp.where(order[:, None] < order, both, both.T), axis=1)
        rows = xp.astype(rows, matrix.dtype, copy=False)
        self.put(matrix, pairs.higher, rows)
        self.put(matrix, pairs.higher, rows.T, axis=1)

    # Leaders

    def load_for_centres(self, rows: Rows) -> Rows:
        """As `load`, but a backend may leave rows that do not fit where they are.

        Such rows serve only `nearest`, `take_rows`, and what means and medians need below.
        """
        return self.load(rows)

    def points(self, rows: Rows, which: HostArray) -> HostArray:
        """Copy a few rows of one block to the host."""
        return to_host(self.take_rows(rows.blocks[0], self.asarray(which)))

    def distances_between(
        self, source: Source, rows: HostArray | None, targets: HostArray
    ) -> Array:
        """The matrix of distances between rows given by position. None stands for all rows."""
        return medoids.distances_between(self, source, rows, targets)

    def move_rows(
        self, totals: Array, X: Array, weights: HostArray, moves: sums.Moves, grids: sums.Grids
    ) -> None:
        """Update the float64 `totals[grid, label, column]` of weighted rows, in any order."""
        sums.move_rows(self, totals, X, weights, moves, grids)

    def rivals(self, rows: Rows, leaders: Rows, labels: HostArray, factors: HostArray) -> Rivals:
        """Find each row's nearest leader but its own, with those distances times `factors`."""
        return find_rivals(self, rows, leaders, labels, factors)

    def capped_sums(
        self, source: Source, candidates: HostArray, groups: medoids.Groups
    ) -> HostArray:
        """Sum `capped_cost` from each candidate over each group, as [caps, candidate, group]."""
        return medoids.capped_sums(self, source, candidates, groups)

    def assignment(self, rows: Rows) -> Assignment:
        return Assignment(self, rows)

    def seeding(self, source: Source, weights: HostArray, squared: bool) -> Seeding:
        return Seeding(self, source, weights, squared)

    def memberships(self, X: Array, weights: HostArray, k: int) -> Memberships:
        return Memberships(self, X, weights, k)

    # Whole loops

    def spanning_tree(self, source: Source, job: Job) -> Merges:
        """The edges that Kruskal's method picks when it follows the tie rule, in any order."""
        if isinstance(source, Matrix) or self.prefers_matrix(source, job):
            nearest = partial(self.nearest_in_matrix, self.square(source, job.memory_limit))
        else:
            nearest = partial(self.nearest_rows, source)
        outside = schedules.remembering(nearest, len(source))
        return schedules.span_by_boruvka(
            outside, np.arange(len(source)), self.compiled, job.progress
        )

    def agglomerate(self, source: Source, job: Job) -> Merges:
        """All merges of two or more rows: in greedy order, unless the linkage is reducible."""
        clusters: Clusters
        if job.linkage.has_form_under(source.geometry) and not self.prefers_matrix(source, job):
            assert isinstance(source, Rows)
            clusters = CentroidClusters(self, source, job)
        else:
            clusters = MatrixClusters(self, source, job)
        early, alive = Merges.empty(0), np.arange(len(source))
        with np.errstate(all="ignore"):  # Absorbed clusters' entries are updated but never read.
            if job.linkage.reducible:
                early, alive = schedules.merge_in_rounds(clusters, job.progress)
            late = schedules.merge_greedily(clusters, alive, job.progress)
        return Merges.concatenate([early, late])

    def merges_in_order(self, n_rows: int) -> bool:
        """Whether the two loops above find so many rows' merges in the tie rule's order."""
        return False

    def prefers_matrix(self, source: Source, job: Job) -> bool:
        # Free memory has no say, as the two routes round differently.
        room = min(self.matrix_bytes, job.memory_limit or self.matrix_bytes)
        return len(source) ** 2 * source.dtype.itemsize <= room


def unfold_band(source: Matrix, matrix: HostArray, band: slice) -> None:
    """Fill some rows from the diagonal on, and their mirror image."""
    first, height = band.start + 1, band.stop - band.start
    # Each window ends with its row's distances. What comes before them is then written over.
    windows = np.lib.stride_tricks.sliding_window_view(source.values, len(source) - first)
    matrix[band, first:] = rows = windows[source.starts[band] + first]
    matrix[band.stop :, band] = rows[:, height - 1 :].T
    corner = matrix[band, band]
    np.copyto(corner[1:], rows[:, : height - 1].T, where=np.tri(height - 1, height, dtype=bool))
    np.fill_diagonal(corner, 0)


def gathered(parts: Iterable[Neighbours]) -> Neighbours:
    nothing = Neighbours(np.empty(0), np.empty(0, np.int64))
    return Neighbours(*map(np.concatenate, zip(nothing, *parts, strict=True)))
