"""Launch the kernels that find nearest neighbours without storing distances."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.array_backend.clusters import CentroidClusters
from gpuclust_kernels.arrays import to_host
from gpuclust_kernels.cuda_backend.copying import pitch_of
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import bands, code_of, features_of
from gpuclust_kernels.cuda_backend.templates import (
    ONE_QUERY_TILE,
    SQUARE_TILE,
    Kernel,
    groups_of,
)
from gpuclust_kernels.cuda_backend.translating import centroid_code, constants
from gpuclust_kernels.merging import GONE, Eligible, Neighbours
from gpuclust_kernels.sources import Rows

FEW_QUERIES = 4
"""Up to this many get a row of blocks each, as a square tile would be nearly empty."""

THREADS_PER_PICK = 32


class Heights(NamedTuple):
    """Where a search gets its heights: a kernel, and the arguments that follow search.cuh's."""

    kernel: Kernel
    arguments: tuple[Any, ...]
    n_columns: int


class Scope(NamedTuple):
    """Who searches among whom. Positions ascend; None stands for all, or for no tags."""

    n_queries: int
    n_targets: int
    queries: Array = None
    targets: Array = None
    query_tags: Array = None
    target_tags: Array = None
    lower_only: bool = False


def between_rows(gpu: Launcher, queries: Rows, targets: Rows) -> Heights:
    kernel = Kernel("nearest_rows", targets.dtype.itemsize, code_of(targets))
    return Heights(kernel, features_of(gpu, queries, targets), targets.n_columns)


def in_matrix(gpu: Launcher, matrix: Array) -> Heights:
    kernel = Kernel("nearest_in_matrix", gpu.layout(matrix).itemsize)
    return Heights(kernel, (matrix, pitch_of(gpu, matrix)), 0)


def between_centroids(gpu: Launcher, c: CentroidClusters) -> Heights:
    kernel = Kernel("nearest_centroids", gpu.layout(c.rows).itemsize, centroid_code(c.squared))
    weights = gpu.xp.astype(c.gap_weights, c.rows.dtype, copy=False)
    block_ends = gpu.upload(np.array(c.rows.shape[1:], np.int64))
    arguments = c.rows, c.offsets, weights, block_ends, c.mobilities, c.spreads
    return Heights(kernel, arguments, 2 * c.rows.shape[1])


def search(gpu: Launcher, source: Heights, scope: Scope) -> tuple[Array, Array]:
    """Each query's float64 height to its nearest target, and that target, on the device."""
    shape = ONE_QUERY_TILE if scope.n_queries <= FEW_QUERIES else SQUARE_TILE
    kernel = source.kernel._replace(code=shape.code + source.kernel.code)
    pick = Kernel("nearest_of_shares", 8, constants(ACROSS=THREADS_PER_PICK))
    heights, partners = neighbour_arrays(gpu, scope.n_queries)
    for band in bands(gpu, shape, scope.n_queries, scope.n_targets, source.n_columns):
        count, results = band.stop - band.start, (heights[band], partners[band])
        tiles_down = groups_of(count, shape.queries)
        tiles_across = groups_of(scope.n_targets, shape.targets)
        n_shares = max(min(gpu.busy_blocks // tiles_down, tiles_across), 1)
        found = results if n_shares == 1 else neighbour_arrays(gpu, count * n_shares)
        sides = scope.queries, band.start, band.stop, scope.targets, scope.n_targets
        rule = scope.query_tags, scope.target_tags, scope.lower_only, n_shares
        gpu.launch_checked(kernel, tiles_down * n_shares, *source.arguments, *sides, *rule, *found)
        if n_shares > 1:
            gpu.launch_threads(pick, count * THREADS_PER_PICK, *found, count, n_shares, *results)
    return heights, partners


def neighbour_arrays(gpu: Launcher, count: int) -> tuple[Array, Array]:
    return gpu.empty((count,), gpu.xp.float64), gpu.empty((count,), gpu.xp.int64)


def search_eligible(
    gpu: Launcher, source: Heights, queries: HostArray, eligible: Eligible
) -> Neighbours:
    present = np.flatnonzero(eligible.tags != GONE)  # Absorbed clusters cost nothing.
    lists, tags = (gpu.upload(queries), gpu.upload(present)), gpu.upload(eligible.tags)
    scope = Scope(len(queries), len(present), *lists, tags, tags, eligible.lower_only)
    return Neighbours(*map(to_host, search(gpu, source, scope)))
