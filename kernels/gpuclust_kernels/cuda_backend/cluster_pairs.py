"""Distances between clusters, pooled from their rows' distances while those are in a block."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpuclust_kernels.cuda_backend.joining import (
    SIDE,
    PairSink,
    TileBoxes,
    TileJoin,
    Tiles,
    may_skip_pairs,
)
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.neighbours import CloseCollector, NearestCollector
from gpuclust_kernels.cuda_backend.pairwise import features_of, measuring_kernel
from gpuclust_kernels.hierarchy.merges import GONE
from gpuclust_kernels.hierarchy.pooling import RowClusters
from gpuclust_kernels.runtime import Array, HostArray, Progress, no_progress, to_host

MOST_WHOLE_PIECES = 1024
"""The square of all pieces then takes 32 MiB at most."""


def tile_edges(starts: HostArray) -> HostArray:
    """A tile has as many clusters as fit, or one that does not."""
    fitting, edges = starts.searchsorted(starts + SIDE, "right") - 1, [0]
    while edges[-1] < len(starts) - 1:
        edges.append(max(int(fitting[edges[-1]]), edges[-1] + 1))
    return np.array(edges, np.int64)


class ClusterJoin(TileJoin):
    """Pairs go to the collector under their `ids`, or into `square` if that is given.

    One block would take long over two clusters of more than `piece` rows, so those come first.
    """

    def __init__(
        self,
        gpu: Launcher,
        clusters: RowClusters,
        to: PairSink,
        ids: HostArray,
        square: Array = None,
        piece: int | None = None,
    ) -> None:
        rows, starts, edges = clusters.rows, clusters.starts, tile_edges(clusters.starts)
        lists = (gpu.upload(each, np.int64) for each in (starts[edges], ids, edges))
        tiles, features = Tiles(None, *lists), features_of(gpu, rows, rows)
        super().__init__(gpu, rows, tiles, tiles, to)

        piece = piece or max(gpu.routes.rows_per_piece, len(rows) // MOST_WHOLE_PIECES, SIDE)
        counts = np.diff(starts[edges])
        large: tuple[Array, Array, int] = None, None, 0
        if (n_large := np.count_nonzero(is_large := counts > piece)) > 1:
            known = square_by_pieces(gpu, clusters.take(edges[:-1][is_large]), piece)
            places = np.where(is_large, is_large.cumsum() - 1, GONE)
            large = gpu.upload(places, np.int64), gpu.upload(known), int(n_large)
        lengths = np.ceil(counts / SIDE)
        self.steps_per_tile *= int(np.ceil(np.mean(lengths * np.minimum(lengths, piece / SIDE))))

        self.kernel = measuring_kernel("pool_pairs", rows)
        members = gpu.upload(starts, np.int64), gpu.upload(clusters.shares), clusters.is_largest
        layout = tiles.id_edges, tiles.n_tiles, tiles.ids
        self.arguments = *features, *members, *layout, *large, square
        if to.heaps.k and may_skip_pairs(gpu, rows, features):
            self.boxes = TileBoxes(gpu, rows, features, tiles, tiles)


def square_by_pieces(gpu: Launcher, clusters: RowClusters, piece: int) -> HostArray:
    """The float64 distances of a few large clusters, above the diagonal."""
    starts = clusters.starts
    cuts = [np.arange(first, stop, piece) for first, stop in pairwise(starts)]
    pieces = replace(clusters, starts=np.concatenate([*cuts, starts[-1:]]))
    square = np.zeros((len(pieces), len(pieces)))

    def keep(first: HostArray, second: HostArray, values: HostArray) -> None:
        square[first, second] = values

    everything = CloseCollector(gpu, (len(pieces), len(pieces)), np.inf, keep)
    ClusterJoin(gpu, pieces, everything, np.arange(len(pieces)), piece=piece).run(no_progress)
    firsts = pieces.starts.searchsorted(starts[:-1])
    pool = np.maximum if clusters.is_largest else np.add
    return pool.reduceat(pool.reduceat(square, firsts), firsts, axis=1)


def nearest_clusters(
    gpu: Launcher, clusters: RowClusters, k: int, progress: Progress, list_bytes: int | None = None
) -> tuple[HostArray, HostArray]:
    """The float64 distances and numbers of each cluster's k nearest, from the nearest on.

    Ties go by a fixed random order. By number, each farther tile would displace the last.
    """
    ids = np.random.default_rng(0).permutation(len(clusters))
    nearest = NearestCollector(gpu, len(clusters), k, True, list_bytes)
    ClusterJoin(gpu, clusters, nearest, ids).run(progress)
    values, partners = map(to_host, nearest.sorted())
    return values[ids], ids.argsort().astype(np.int32)[partners[ids]]


def square_of_clusters(gpu: Launcher, clusters: RowClusters) -> Array:
    """The symmetric matrix of the clusters' distances, in the type of their rows."""
    m = len(clusters)
    square = gpu.zeros((m, m), clusters.rows.dtype)
    nothing = CloseCollector(gpu, (0, 0), 0, lambda *_: None)
    ClusterJoin(gpu, clusters, nothing, np.arange(m), square).run(no_progress)
    return square
