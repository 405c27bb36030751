"""The k nearest rows and the close pairs, as joins that skip pairs by a screen or by boxes."""

import numpy as np

from gpuclust_kernels.cuda_backend import pruning
from gpuclust_kernels.cuda_backend.filtering import (
    FEW_FEATURES,
    NEAREST,
    Filter,
    Points,
    frame_around,
    suits_halves,
)
from gpuclust_kernels.cuda_backend.joining import (
    BYTES_PER_PAIR,
    SIDE,
    Heaps,
    PairList,
    PairSink,
    TileBand,
    TileBoxes,
    TileJoin,
    Tiles,
    may_skip_pairs,
    scrambled,
)
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import code_of, features_of
from gpuclust_kernels.cuda_backend.templates import SQUARE_TILE, THREADS, Kernel, groups_of
from gpuclust_kernels.hierarchy.merges import GONE
from gpuclust_kernels.runtime import Array, HostArray, KeepPairs, Progress, to_host
from gpuclust_kernels.sources import Rows

MOST_NEIGHBOURS = 2048
"""An estimate. One thread keeps each heap, so for more it is quicker to sort bands of distances."""

PAIRS_PER_ROW = SIDE
"""In a list. The first step of a self-join lists half as many."""


def underflow_of(rows: Rows) -> float:
    """The most that a weighted squared distance loses where its terms are flushed to zero."""
    weight = max(float(rows.column_weights().max()), 1)
    return 2 * (rows.n_columns + 1) * weight * float(np.finfo(rows.dtype).tiny)


def screens_finely(rows: Rows) -> bool:
    """Whether a join has a screen in float32, which costs as much as measuring float32 rows."""
    return rows.n_columns > FEW_FEATURES and rows.dtype.itemsize == 8


class NearestCollector:
    """Keeps each query's k nearest by the tie rule. Its limit is that of the farthest."""

    def __init__(
        self, gpu: Launcher, n_queries: int, k: int, is_self: bool, list_bytes: int | None = None
    ) -> None:
        self.gpu, self.is_self, self.room = gpu, is_self, PAIRS_PER_ROW * max(n_queries, THREADS)
        if list_bytes is not None:
            self.room = min(self.room, list_bytes // BYTES_PER_PAIR)
        heights = gpu.full((n_queries, k), np.inf, np.float64)
        partners = gpu.full((n_queries, k), GONE, np.int32)
        self.heaps = Heaps(gpu.full((n_queries,), np.inf, np.float64), heights, partners, k)
        self.heads = gpu.full((n_queries,), GONE, np.int32)

    def take(self, pairs: PairList) -> None:
        gpu, count, n = self.gpu, pairs.values.shape[0], self.heads.shape[0]
        lists = *self.heaps, self.heads, gpu.empty((2 * count,), np.int32)
        gpu.launch_threads(Kernel("link_pairs", 8), 2 * count, *pairs, count, self.is_self, *lists)
        gpu.launch_threads(Kernel("fill_heaps", 8), n, *pairs, n, *lists)

    def sorted(self) -> tuple[Array, Array]:
        """The float64 heights and int32 partners, from the nearest on. This ends the heaps."""
        n = self.heads.shape[0]
        self.gpu.launch_threads(Kernel("sort_heaps", 8), n, n, *self.heaps)
        return self.heaps.heights, self.heaps.partners


class CloseCollector:
    """Sends the pairs within a threshold to the host."""

    def __init__(
        self, gpu: Launcher, shape: tuple[int, int], threshold: float, keep: KeepPairs
    ) -> None:
        self.threshold, self.keep = threshold, keep
        self.heaps = Heaps(gpu.full(shape[:1], threshold, np.float64))
        self.room = shape[0] * shape[1]

    def take(self, pairs: PairList) -> None:
        first, second, values = map(to_host, pairs)
        is_close = values <= self.threshold
        self.keep(first[is_close], second[is_close], values[is_close])


def blocks_of(band: TileBand, first_tile: int, most_tiles: int) -> TileBand:
    """From a tile on, as many of a screen's blocks as fit in so many pairs of tiles, or one."""
    width, per_block = band.stop_offset - band.first_offset, THREADS // SIDE
    height = max(most_tiles // (width * per_block), 1) * per_block
    return band._replace(first_tile=first_tile, stop_tile=min(first_tile + height, band.stop_tile))


class RowJoin(TileJoin):
    """Without queries, the targets meet each other. Boxes serve where no screen does."""

    def __init__(self, gpu: Launcher, queries: Rows | None, targets: Rows, to: PairSink) -> None:
        self.gpu, self.rows, own = gpu, targets, targets if queries is None else queries
        self.features = features = features_of(gpu, own, targets)
        d, routes = targets.n_columns, gpu.routes
        is_large = min(len(own), len(targets)) >= routes.fewest_to_filter
        halves, finely = suits_halves(gpu, d), screens_finely(targets)
        screens = bool(targets.geometry) and is_large and (halves or finely)
        prunes = is_large and not screens and len(own) >= routes.fewest_to_prune
        if (prunes or screens) and not may_skip_pairs(gpu, targets, features):
            prunes = screens = False
        if prunes or screens:
            frame = frame_around(gpu, features.targets, targets.column_weights())
            self.prefilter = Filter(gpu, frame, NEAREST, screens and halves)
            self.speedup = self.prefilter.tiling.speedup
        self.screens = [self.prefilter] if screens else []
        if screens and halves and finely:
            self.screens.append(self.prefilter.fine)
        self.known_points: dict[Filter, tuple[Points, Points]] = {}

        def tiles_of(cells: Array, is_met_in_turn: bool) -> Tiles:
            n = cells.shape[0]
            order = scrambled(gpu, n) if to.heaps.k else None  # Limits then fall steadily.
            if prunes:
                order = self.spatial_order(cells, is_met_in_turn)
            edges = gpu.upload(np.append(np.arange(0, n, SIDE), n))
            return Tiles(order, edges, order, edges)

        down = tiles_of(features.queries, False)
        across = down if queries is None else tiles_of(features.targets, True)
        super().__init__(gpu, targets, down, across, to)
        self.sides = down.rows, len(own), across.rows, len(targets)
        self.code = SQUARE_TILE.code + code_of(targets)
        self.kernel = Kernel("find_pairs", targets.dtype.itemsize, self.code)
        self.arguments = *features, *self.sides
        if prunes:
            self.boxes = TileBoxes(gpu, targets, features, down, across)

    def spatial_order(self, cells: Array, scrambles_tiles: bool) -> Array:
        """Equal rows are scrambled. So may whole tiles be, lest each be nearer than the last."""
        gpu, xp, order = self.gpu, self.gpu.xp, scrambled(self.gpu, cells.shape[0])
        places = pruning.spatial_order(self.prefilter, self.prefilter.rounded(cells, order))
        with gpu.allocating():
            order = xp.take(order, places)
            if scrambles_tiles and (n_whole := order.shape[0] // SIDE):
                tiles = order[: n_whole * SIDE].reshape(n_whole, SIDE)
                tiles[...] = xp.take(tiles, scrambled(gpu, n_whole), axis=0)
        return order

    def meet(self, band: TileBand) -> None:
        if self.screens and self.share <= self.gpu.routes.most_listed_share:
            self.sift(band, self.screens)
        else:
            super().meet(band)

    def sift(self, band: TileBand, screens: list[Filter]) -> None:
        """Screen a few blocks of queries at a time. Where that lists many, try the next screen."""
        if not screens:
            self.measure(band, None)
            return
        prefilter, *finer = screens
        self.scale_limits(prefilter)
        first, share = band.first_tile, self.share
        while first < band.stop_tile:
            part = blocks_of(band, first, self.tiles_per_launch(prefilter.tiling.speedup, share))
            n_pairs = part.size * SIDE**2
            room = min(int(self.gpu.routes.most_listed_share * n_pairs), self.room)
            count = self.screen(prefilter, part, room)
            # Where a screen stops counting beyond its room depends on the order of its threads.
            share = self.share = min(count, room) / n_pairs
            if count <= room:
                self.recheck(count)
            elif room < self.room or part == blocks_of(band, first, 0):
                # This screen is blind here, and likely so for the next rows, where it stays small.
                part = blocks_of(band, first, max(part.size, self.tiles_per_launch(1, 0)))
                self.sift(part, finer)
            else:
                share *= 2
                continue
            first = part.stop_tile

    def points(self, prefilter: Filter) -> tuple[Points, Points]:
        """Both sides, which are rounded when a screen first needs them."""
        if prefilter not in self.known_points:
            own = prefilter.rounded(self.features.queries, self.queries.rows)
            others = (
                own if self.is_self else prefilter.rounded(self.features.targets, self.targets.rows)
            )
            self.known_points[prefilter] = own, others
        return self.known_points[prefilter]

    def scale_limits(self, prefilter: Filter) -> None:
        rows, n = self.rows, self.sides[1]
        limits = self.to.heaps.limits, self.queries.ids, n, rows.geometry == "euclidean"
        kernel = Kernel("scale_limits", 4, self.prefilter.code)
        scaling = underflow_of(rows), prefilter.unit, self.points(prefilter)[0].terms
        self.gpu.launch_threads(kernel, n, *limits, *scaling)

    def screen(self, prefilter: Filter, band: TileBand, room: int) -> int:
        tiling, (queries, targets) = prefilter.tiling, self.points(prefilter)
        blocks_down = groups_of((band.stop_tile - band.first_tile) * SIDE, tiling.queries)
        n_targets = (band.stop_offset - band.first_offset) * SIDE
        n_splits = prefilter.splits_for(blocks_down, n_targets)
        name = "screen_pairs" if prefilter.halves else "screen_fine_pairs"
        kernel = Kernel(name, 4, tiling.code + prefilter.code)
        arguments = *queries, *targets, prefilter.width, *self.sides, n_splits, *band
        return self.fill_list(kernel, blocks_down * n_splits, arguments, band.size, room)

    def recheck(self, count: int) -> None:
        kernel = Kernel("measure_listed", self.rows.dtype.itemsize, self.code)
        self.gpu.launch_threads(kernel, count, *self.features, *self.list, count)
        self.hand_over(count)


def k_nearest(
    gpu: Launcher,
    queries: Rows | None,
    targets: Rows,
    k: int,
    progress: Progress,
    list_bytes: int | None = None,
) -> tuple[HostArray, HostArray]:
    n_queries = len(targets if queries is None else queries)
    nearest = NearestCollector(gpu, n_queries, k, queries is None, list_bytes)
    RowJoin(gpu, queries, targets, nearest).run(progress)
    heights, partners = nearest.sorted()
    with gpu.allocating():
        distances = to_host(heights.astype(targets.dtype, copy=False))
    return distances, to_host(partners).astype(np.int64)


def pairs_within(
    gpu: Launcher,
    queries: Rows | None,
    targets: Rows,
    threshold: float,
    keep: KeepPairs,
    progress: Progress,
) -> None:
    shape = len(targets if queries is None else queries), len(targets)
    RowJoin(gpu, queries, targets, CloseCollector(gpu, shape, threshold, keep)).run(progress)
