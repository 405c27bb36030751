"""Whole matrices of distances, nearest leaders and sums over groups, for sparse rows."""

import numpy as np

from gpuclust_kernels.array_backend.leaders.seeding import PlainSeeding
from gpuclust_kernels.numba_backend.compiling import kernel
from gpuclust_kernels.numba_backend.lanes import at, lanes_in
from gpuclust_kernels.numba_backend.leaders.medoids import sum_run
from gpuclust_kernels.numba_backend.pairwise import pick_nearest, run_checked
from gpuclust_kernels.numba_backend.sparse.index import (
    TARGETS_IN_CACHE,
    InvertedIndex,
    bands_for,
    fill_tile,
    index_of,
    measure_range,
)
from gpuclust_kernels.partitions import Groups, SecondNearest
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import HostArray, Progress, no_progress, run_tasks, spans
from gpuclust_kernels.sources import Rows, condensed_starts


def cdist(a: Rows, b: Rows, out: HostArray, progress: Progress) -> None:
    index, everyone = index_of(a, b), slice(0, len(b))
    bands = bands_for(index, len(a))
    run_tasks(lambda band: fill_tile(index, band, everyone, out[band]), bands, progress)


def pdist(rows: Rows, out: HostArray, progress: Progress) -> None:
    index, starts = index_of(rows, rows), condensed_starts(len(rows))
    bands = bands_for(index, len(rows) - 1)
    run_checked(lambda band: fill_later(index, band.start, band.stop, starts, out), bands, progress)


@kernel
def fill_later(
    index: InvertedIndex, first_row: int, last_row: int, starts: HostArray, out: HostArray
) -> bool:
    is_finite = True
    for start in range(first_row + 1, len(starts), TARGETS_IN_CACHE):
        last = min(start + TARGETS_IN_CACHE, len(starts))
        for row in range(first_row, last_row):
            first = max(start, row + 1)
            is_finite &= measure_range(index, row, first, last, at(out, starts[row] + first))
    return is_finite


def second_nearest(
    rows: Rows, targets: Rows, labels: HostArray, factors: HostArray | float
) -> SecondNearest:
    index, n, k, width = index_of(rows, targets), len(rows), len(targets), lanes_in(rows.dtype)
    found = SecondNearest(np.empty(len(labels)), np.empty(n), np.empty(n, np.int64))
    scales = np.ones(-(-k // width) * width, rows.dtype)
    scales[:k] = factors

    def work(band: slice) -> bool:
        scratch = np.full((1, len(scales)), np.inf, rows.dtype)
        part = (values[band] for values in found)
        return find_nearest(index, band.start, labels[band], scales, scratch, *part)

    run_checked(work, bands_for(index, n), no_progress)
    return found


@kernel
def find_nearest(
    index: InvertedIndex,
    first: int,
    labels: HostArray,
    scales: HostArray,
    scratch: HostArray,
    own: HostArray,
    least: HostArray,
    indices: HostArray,
) -> bool:
    for i in range(len(least)):
        if not measure_range(index, first + i, 0, len(index.targets.starts) - 1, at(scratch, 0)):
            return False
        pick_nearest(at(scratch, 0), i, labels, scales, own, least, indices)
    return True


class IndexedSeeding(PlainSeeding):
    """The rows are indexed once, and each candidate is a query."""

    def __init__(self, backend: Backend, rows: Rows, weights: HostArray, squared: bool) -> None:
        super().__init__(backend, rows, weights, squared)
        self.index = index_of(rows, rows)

    def distances_to(self, candidates: HostArray) -> HostArray:
        tile = np.empty((len(candidates), len(self.source)), self.source.dtype)
        everyone = slice(0, len(self.source))
        parts = spans(len(candidates), max(len(candidates) // 2, (1 << 18) // len(self.source)))
        run_tasks(lambda part: fill_tile(self.index, candidates[part], everyone, tile[part]), parts)
        return tile.T


def capped_sums(rows: Rows, candidates: HostArray, groups: Groups) -> HostArray:
    index = index_of(rows.take(candidates), rows.take(groups.rows))
    sums = np.zeros((len(candidates), len(groups.edges) - 1, 2))

    def work(band: slice) -> bool:
        scratch = np.empty(TARGETS_IN_CACHE, rows.dtype)
        return sum_band(index, band.start, groups, scratch, sums[band])

    run_checked(work, bands_for(index, len(candidates)), no_progress)
    return sums.transpose(2, 0, 1)


@kernel
def sum_band(
    index: InvertedIndex, first_query: int, groups: Groups, scratch: HostArray, sums: HostArray
) -> bool:
    edges, lowest = groups.edges, 0
    for first in range(0, edges[-1], len(scratch)):
        last = min(first + len(scratch), edges[-1])
        while edges[lowest + 1] <= first:
            lowest += 1
        for q in range(len(sums)):
            if not measure_range(index, first_query + q, first, last, at(scratch, 0)):
                return False
            group = lowest
            while edges[group] < last:
                start, stop = max(edges[group], first), min(edges[group + 1], last)
                near, far = sum_run(at(scratch, -first), groups, start, stop)
                sums[q, group, 0] += near
                sums[q, group, 1] += far
                group += 1
    return True
