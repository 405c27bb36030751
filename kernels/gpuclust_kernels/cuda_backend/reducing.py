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


class DeviceGroups:
    """Groups of rows that travel to the device once, for any number of batches of candidates."""

    def __init__(self, gpu: Launcher, rows: Rows, groups: Groups) -> None:
        self.gpu, self.rows, self.groups = gpu, rows, groups
        starts, sizes = groups.edges[:-1], np.diff(groups.edges)
        counts = np.maximum(-(-sizes // ROWS_PER_PIECE), 1)
        self.firsts, self.n_pieces = counts.cumsum() - counts, int(counts.sum())
        places = np.arange(self.n_pieces) - self.firsts.repeat(counts)
        edges = np.append(starts.repeat(counts) + places * ROWS_PER_PIECE, groups.edges[-1])
        side = SQUARE_TILE.targets  # The last rows of a group cost as much as a whole tile.
        self.n_padded = side * int((-(-sizes // side)).sum())

        self.n_caps = 1 if groups.caps[1] is groups.caps[0] else 2
        first_caps = gpu.upload(groups.caps[0], rows.dtype)
        second_caps = gpu.upload(groups.caps[1], rows.dtype) if self.n_caps == 2 else None
        members = gpu.upload(groups.rows, np.int64), gpu.upload(groups.weights, np.float64)
        self.pieces = *members, first_caps, second_caps, gpu.upload(edges, np.int64), self.n_pieces
        self.features = features_of(gpu, rows, rows)

    def capped_sums(self, candidates: HostArray) -> HostArray:
        gpu, n, listed = self.gpu, len(candidates), self.gpu.upload(candidates, np.int64)
        kernel = measuring_kernel("sum_capped", self.rows)
        sums = gpu.empty((self.n_caps, n, self.n_pieces), np.float64)
        for band in bands(gpu, SQUARE_TILE, n, self.n_padded, steps_in(self.rows)):
            n_blocks = groups_of(band.stop - band.start, SQUARE_TILE.queries) * self.n_pieces
            queries = listed, band.start, band.stop, n
            gpu.launch_checked(kernel, n_blocks, *self.features, *queries, *self.pieces, sums)
        found = to_host(sums)
        if self.n_pieces > len(self.firsts):
            found = np.add.reduceat(found, self.firsts, axis=2)
        return np.broadcast_to(found, (2, *found.shape[1:]))
