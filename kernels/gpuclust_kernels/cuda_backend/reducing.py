"""Launch the kernels that sum distances by group, and store none."""

import numpy as np

from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import (
    STEPS_PER_PAIR,
    bands,
    features_of,
    measuring_kernel,
    steps_in,
)
from gpuclust_kernels.cuda_backend.templates import SQUARE_TILE, WARP, Kernel, groups_of
from gpuclust_kernels.partitions import Groups, Unions
from gpuclust_kernels.runtime import Array, HostArray, spans, to_host
from gpuclust_kernels.sources import Rows

ROWS_PER_PIECE = 2048
"""A block sums this many rows of a group at most, so that a few large groups fill the device."""

SIDE = SQUARE_TILE.queries

MOST_TASKS_PER_LAUNCH = 1 << 16
"""Their sums take 32 MiB."""


class DeviceGroups:
    """Groups of rows that travel to the device once, for any number of batches of candidates."""

    def __init__(self, gpu: Launcher, rows: Rows, groups: Groups) -> None:
        self.gpu, self.rows, self.groups = gpu, rows, groups
        starts, sizes = groups.edges[:-1], np.diff(groups.edges)
        self.counts = counts = np.maximum(-(-sizes // ROWS_PER_PIECE), 1)
        self.firsts, self.n_pieces = counts.cumsum() - counts, int(counts.sum())
        places = np.arange(self.n_pieces) - self.firsts.repeat(counts)
        edges = np.append(starts.repeat(counts) + places * ROWS_PER_PIECE, groups.edges[-1])
        # The last rows of a group cost as much as a whole tile.
        padded = SIDE * -(-sizes // SIDE)
        self.n_padded, self.longest = int(padded.sum()), int(padded.max(initial=SIDE))

        self.n_caps = 1 if groups.caps[1] is groups.caps[0] else 2
        first_caps = gpu.upload(groups.caps[0], rows.dtype)
        second_caps = gpu.upload(groups.caps[1], rows.dtype) if self.n_caps == 2 else None
        members = gpu.upload(groups.rows, np.int64), gpu.upload(groups.weights, np.float64)
        self.pieces = *members, first_caps, second_caps, gpu.upload(edges, np.int64)
        self.features = features_of(gpu, rows, rows)

    def piece_sums(self, candidates: HostArray) -> Array:
        """On the device, as [caps, candidate, piece]."""
        gpu, n, listed = self.gpu, len(candidates), self.gpu.upload(candidates, np.int64)
        kernel = measuring_kernel("sum_capped", self.rows)
        sums = gpu.empty((self.n_caps, n, self.n_pieces), np.float64)
        for band in bands(gpu, SQUARE_TILE, n, self.n_padded, steps_in(self.rows)):
            n_blocks = groups_of(band.stop - band.start, SIDE) * self.n_pieces
            arguments = listed, band.start, band.stop, n, *self.pieces, self.n_pieces, sums
            gpu.launch_checked(kernel, n_blocks, *self.features, *arguments)
        return sums

    def capped_sums(self, candidates: HostArray) -> HostArray:
        found = to_host(self.piece_sums(candidates))
        if self.n_pieces > len(self.firsts):
            found = np.add.reduceat(found, self.firsts, axis=2)
        return np.broadcast_to(found, (2, *found.shape[1:]))

    def own_and_nearest(self, rows: HostArray, clusterings: list[Unions]) -> HostArray:
        gpu, n, sums = self.gpu, len(rows), self.piece_sums(rows)
        found = gpu.empty((len(clusterings), 2, n), np.float64)
        for index, (of_rows, of_groups, sizes, may_be_nearest) in enumerate(clusterings):
            of_pieces = of_groups.repeat(self.counts)
            edges = np.append(0, np.bincount(of_pieces, minlength=len(sizes)).cumsum())
            lists = of_rows[rows], of_pieces.argsort(kind="stable"), edges, sizes * may_be_nearest
            gpu.launch_threads(
                Kernel("pick_clusters", 8),
                n * WARP,
                *(sums, n, self.n_pieces, *(gpu.upload(each, np.int64) for each in lists)),
                *(len(sizes), found[index]),
            )
        return to_host(found)

    def own_sums(self, candidates: HostArray, edges: HostArray) -> HostArray:
        """A task is a tile of candidates and a piece of their group. All groups share launches."""
        gpu, listed = self.gpu, self.gpu.upload(candidates, np.int64)
        kernel = measuring_kernel("sum_own", self.rows)
        starts = np.append(0, (-(-np.diff(edges) // SIDE) * self.counts).cumsum())
        steps = SIDE * min(self.longest, ROWS_PER_PIECE) * (steps_in(self.rows) + STEPS_PER_PAIR)
        totals = np.zeros(len(candidates) + SIDE)  # Tiles that overhang their run add zeros.
        for span in spans(starts[-1], min(gpu.steps_per_launch // steps, MOST_TASKS_PER_LAUNCH)):
            numbers = np.arange(span.start, span.stop)
            group = starts.searchsorted(numbers, "right") - 1
            tile, piece = np.divmod(numbers - starts[group], self.counts[group])
            first = edges[group] + tile * SIDE
            tasks = np.column_stack([first, edges[group + 1], self.firsts[group] + piece])
            sums = gpu.zeros((len(tasks), SIDE), np.float64)
            arguments = listed, gpu.upload(tasks, np.int64), *self.pieces, sums
            gpu.launch_checked(kernel, len(tasks), *self.features, *arguments)
            np.add.at(totals, (first[:, None] + np.arange(SIDE)).ravel(), to_host(sums).ravel())
        return totals[: len(candidates)]
