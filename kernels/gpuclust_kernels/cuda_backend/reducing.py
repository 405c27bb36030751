"""Launch the kernel that sums distances by group, and stores none."""

import numpy as np

from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import bands, features_of, measuring_kernel, steps_in
from gpuclust_kernels.cuda_backend.templates import SQUARE_TILE, groups_of
from gpuclust_kernels.partitions import Groups
from gpuclust_kernels.runtime import HostArray, to_host
from gpuclust_kernels.sources import Rows

ROWS_PER_PIECE = 2048
"""A block sums this many rows of a group at most, so that a few large groups fill the device."""


def capped_sums(gpu: Launcher, rows: Rows, candidates: HostArray, groups: Groups) -> HostArray:
    n_candidates, sizes = len(candidates), np.diff(groups.edges)
    counts = np.maximum(-(-sizes // ROWS_PER_PIECE), 1)
    firsts, n_pieces = counts.cumsum() - counts, int(counts.sum())
    places = np.arange(n_pieces) - firsts.repeat(counts)
    edges = np.append(groups.edges[:-1].repeat(counts) + places * ROWS_PER_PIECE, groups.edges[-1])

    kernel = measuring_kernel("sum_capped", rows)
    features, listed = features_of(gpu, rows, rows), gpu.upload(candidates, np.int64)
    is_single = groups.caps[1] is groups.caps[0]
    caps = [gpu.upload(each, rows.dtype) for each in groups.caps[: 1 if is_single else 2]]
    numbers = gpu.upload(groups.weights, np.float64), caps[0], None if is_single else caps[1]
    pieces = gpu.upload(groups.rows, np.int64), *numbers, gpu.upload(edges, np.int64), n_pieces
    sums = gpu.empty((len(caps), n_candidates, n_pieces), np.float64)
    side = SQUARE_TILE.targets  # The last rows of a group cost as much as a whole tile.
    n_padded = side * int((-(-sizes // side)).sum())
    for band in bands(gpu, SQUARE_TILE, n_candidates, n_padded, steps_in(rows)):
        n_blocks = groups_of(band.stop - band.start, SQUARE_TILE.queries) * n_pieces
        queries = listed, band.start, band.stop, n_candidates
        gpu.launch_checked(kernel, n_blocks, *features, *queries, *pieces, sums)
    found = to_host(sums)
    found = found if n_pieces == len(sizes) else np.add.reduceat(found, firsts, axis=2)
    return np.broadcast_to(found, (2, *found.shape[1:]))
