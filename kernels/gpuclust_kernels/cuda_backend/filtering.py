"""Find the nearest few of many points in float32, with bounds that prove what was left out.

A pair's *value* is its weighted squared gap, or `centroid_distance` of that. Its *bound* is never
above `Filter.unit` times the value, with room for ties and for the rounding of an exact measure
in either float type. So a target whose bound is above `unit` times another's value is farther.

`Frame` covers the rounding of coordinates. Taking a gap as |x|^2 + |y|^2 - 2 x.y costs one
operation a feature in place of two, and errs by at most `Filter.product_error` (|x|^2 + |y|^2).
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.arrays import spans, to_host
from gpuclust_kernels.cuda_backend.copying import row_major
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import STEPS_PER_PAIR
from gpuclust_kernels.cuda_backend.searching import Scope
from gpuclust_kernels.cuda_backend.templates import LARGE_TILE, THREADS, Kernel, groups_of
from gpuclust_kernels.cuda_backend.translating import constants, rough_value_code
from gpuclust_kernels.formulas.frames import Frame, frame_in

LENGTH = 8
"""The candidates kept for each query."""

LANES = 16
"""The threads that serve one query."""

TILE = LARGE_TILE
WORDS_PER_DRAFT = 5
MOST_QUERIES_PER_BAND = 1 << 17
PRODUCTS_PER_BAND = 1 << 26
SAMPLE_SIZE = 256

SPEEDUP = 16
"""Beside the slowest exact steps. Long launches pay, as each block starts with no floor."""

FEW_FEATURES = 8
"""Up to here neighbours are too close, beside their norms, for products to tell them apart."""

MANY_FEATURES = 160
"""Beyond this, writing and reading cuBLAS's products costs little beside computing them."""

MARGIN = 1 - 1e-4
"""Covers ties, an exact measure's float32 sums, and the steps from a gap to a value."""

TF32_ERROR = 2.0**-9
"""cuBLAS may be set to cut both factors of a product to 11 bits."""


class Points(NamedTuple):
    """Rounded coordinates, padded to a multiple of four columns, and filter.cuh's `Traits`."""

    coordinates: Array
    traits: Array


class Screened(NamedTuple):
    """A row for each query, in the scope's order.

    `candidates` are LENGTH int32 targets by ascending bound, padded with GONE. `bounds` are theirs,
    followed by a floor under the bounds of all other eligible targets.
    """

    candidates: Array
    bounds: Array


class Reach(NamedTuple):
    """The highest floor wanted for each query, and a band's bits for screen_points.cu."""

    limits: Array
    marks: Callable[[slice], Array]


@cache
def filter_code(by_products: bool, weighed: bool) -> str:
    sizes = constants(LENGTH=LENGTH, LANES=LANES, TILE_SIDE=TILE.targets)
    flags = constants(BY_PRODUCTS=int(by_products), WEIGHED=int(weighed))
    return TILE.code + sizes + flags + rough_value_code()


def bytes_needed(n_points: int, n_columns: int) -> int:
    """The most that rounding points and screening them against each other takes."""
    coordinates = 16 * n_points * groups_of(n_columns, 4)
    drafts = (
        4 * WORDS_PER_DRAFT * LANES * min(n_points * most_shares(n_points), MOST_QUERIES_PER_BAND)
    )
    if n_columns <= MANY_FEATURES:
        return coordinates + drafts
    products = min(n_points * n_points, max(PRODUCTS_PER_BAND, n_points * TILE.queries))
    return 3 * coordinates + drafts + 4 * products


def most_shares(n_targets: int) -> int:
    return groups_of(n_targets, 4 * TILE.targets)


def sample_of(gpu: Launcher, cells: Array) -> HostArray:
    with gpu.allocating():
        return to_host(cells[:: groups_of(cells.shape[0], SAMPLE_SIZE), :]).astype(float)


def frame_around(gpu: Launcher, cells: Array, gap_weights: HostArray) -> Frame:
    """Centre and scale a sample of rows. Points far outside it are slow, but still right."""
    sample = sample_of(gpu, cells)
    origin, scales = np.sort(sample, axis=0)[len(sample) // 2], np.sqrt(gap_weights)
    with np.errstate(all="ignore"):
        reach = float(np.max(np.abs(sample - origin) * scales))
    return frame_in(np.float32, origin, scales, 1 / reach if 1e-100 < reach < 1e100 else 1.0)


class Filter:
    """Rounds points in one frame, and screens them.

    Only a `weighed` filter reads mobilities and spreads. `by_products=False` doubles the work, and
    also tells apart points that are close together and far from the frame's origin.
    """

    def __init__(
        self, gpu: Launcher, frame: Frame, weighed: bool = False, by_products: bool = True
    ) -> None:
        self.gpu, self.frame, self.n_columns = gpu, frame, len(frame.origin)
        self.width = 4 * groups_of(self.n_columns, 4)
        self.by_products = by_products and self.n_columns > FEW_FEATURES
        self.uses_cublas = self.by_products and self.n_columns > MANY_FEATURES
        self.code = filter_code(self.by_products, weighed)
        self.unit = frame.unit / (frame.shrink * MARGIN)
        kept = 1 - self.product_error if self.by_products else 0.0
        tiny = frame.tiny * (self.width + 1) / frame.shrink  # Each product may be flushed to 0.
        factors = np.array([kept - frame.slack / frame.shrink, tiny, self.unit * MARGIN])
        self.constants = tuple(map(gpu.upload, (frame.origin, frame.scales, factors)))

    @property
    def product_error(self) -> float:
        summing = (self.n_columns + 16) * float(np.finfo(np.float32).eps)
        return TF32_ERROR + 2 * summing if self.uses_cublas else summing

    def empty_points(self, n: int) -> Points:
        gpu = self.gpu
        return Points(gpu.empty((n, self.width), gpu.xp.float32), gpu.empty((n, 4), gpu.xp.float32))

    def rounded(
        self, cells: Array, offsets: Array = None, mobilities: Array = None, spreads: Array = None
    ) -> Points:
        """Round row-major rows, or centroids."""
        points = self.empty_points(cells.shape[0])
        self.round_into(points, None, cells, offsets, mobilities, spreads)
        return points

    def round_into(self, points: Points, positions: Array, cells: Array, *centroids: Array) -> None:
        """Round again the points at some positions, given the arguments of `rounded`."""
        count = (cells if positions is None else positions).shape[0]
        self.gpu.launch_threads(
            Kernel("round_points", self.gpu.layout(cells).itemsize, filter_code(False, False)),
            count * LANES,
            *(cells, *centroids, positions, count, self.n_columns),
            *(*self.constants, self.width, *points),
        )

    def screen(
        self, queries: Points, targets: Points, scope: Scope, reach: Reach | None = None
    ) -> Screened:
        """List the lowest bounds. The scope's lists may be in any order."""
        gpu, n = self.gpu, scope.n_queries
        found = Screened(
            gpu.empty((n, LENGTH), gpu.xp.int32), gpu.empty((n, LENGTH + 1), gpu.xp.float32)
        )
        if self.uses_cublas and n >= TILE.queries:
            self.screen_products(queries, targets, scope, found)
        else:
            self.screen_points(queries, targets, scope, reach, found)
        return found

    def queries_per_wait(self, scope: Scope) -> int:
        """Ctrl-C cannot end a wait for the device, so no more than this may be queued."""
        steps = TILE.queries * max(scope.n_targets, TILE.targets) * (self.width + STEPS_PER_PAIR)
        return max(SPEEDUP * self.gpu.steps_per_launch // steps, 1) * TILE.queries

    def screen_points(
        self, queries: Points, targets: Points, scope: Scope, reach: Reach | None, found: Screened
    ) -> None:
        band_size = min(self.queries_per_wait(scope), MOST_QUERIES_PER_BAND)
        for band in spans(scope.n_queries, band_size):
            limits = (reach.limits, reach.marks(band)) if reach else (None, None)
            arguments = (
                *(*queries, scope.queries, band.start, band.stop, scope.query_tags),
                *(*targets, scope.targets, scope.n_targets, scope.target_tags),
                *(scope.lower_only, self.width, *limits),
            )
            self.draft("screen_points", TILE.queries, arguments, scope, band, found)

    def screen_products(
        self, queries: Points, targets: Points, scope: Scope, found: Screened
    ) -> None:
        rows = self.gathered(queries.coordinates, scope.queries)
        columns, traits = (self.gathered(array, scope.targets) for array in targets)
        n_tiles = max(PRODUCTS_PER_BAND // (scope.n_targets * TILE.queries), 1)
        for band in spans(scope.n_queries, min(n_tiles * TILE.queries, MOST_QUERIES_PER_BAND)):
            arguments = (
                self.products(rows[band, :], columns),
                *(queries.traits, scope.queries, band.start, band.stop, scope.query_tags),
                *(traits, scope.targets, scope.n_targets, scope.target_tags, scope.lower_only),
            )
            self.draft("screen_products", THREADS // LANES, arguments, scope, band, found)
            del arguments  # So that two bands of products never take up memory at once.

    def products(self, rows: Array, columns: Array) -> Array:
        with self.gpu.allocating():
            return row_major(self.gpu, self.gpu.xp.matmul(rows, columns.T))

    def gathered(self, array: Array, positions: Array) -> Array:
        with self.gpu.allocating():
            return array if positions is None else self.gpu.xp.take(array, positions, axis=0)

    def draft(
        self,
        name: str,
        queries_per_block: int,
        arguments: tuple[Array, ...],
        scope: Scope,
        band: slice,
        found: Screened,
    ) -> None:
        """Screen a band of queries, with the targets shared out so that few still fill a device."""
        gpu, count = self.gpu, band.stop - band.start
        if band.start and band.start % self.queries_per_wait(scope) < count:
            gpu.wait()
        blocks_down = groups_of(count, queries_per_block)
        n_shares = max(min(gpu.busy_blocks // blocks_down, most_shares(scope.n_targets)), 1)
        drafts = gpu.empty((count * n_shares * LANES, WORDS_PER_DRAFT), gpu.xp.int32)
        gpu.launch(Kernel(name, 4, self.code), blocks_down * n_shares, *arguments, n_shares, drafts)
        pick = Kernel("pick_candidates", 4, filter_code(False, False))
        results = (array[band, :] for array in found)
        gpu.launch_threads(pick, count * LANES, drafts, count, n_shares, *results)
