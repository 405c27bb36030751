"""Filter and refine: find nearest candidates in low precision, with a lower bound on all others.

A pair's *value* is its weighted squared distance, or `centroid_distance` of that. Its *bound* is
never above `Filter.unit` times the value, with room for ties and for the rounding of an exact
measure in either float type. So a target whose bound is above `unit` times another's value is
farther.

A bound is the squared distance of two rounded points, less each point's *error*. `Frame` gives the
error for float32 coordinates, whose differences are then summed. Two more terms cover halves
(float16), whose squared distance is taken as |x|^2 + |y|^2 - 2 x.y on tensor cores:

- If rounding moved the points by e and f, their distance changed by s <= e + f. `Frame` gives up
  s^2 / ALLOWANCE for that, and s^2 <= 2 (e^2 + f^2). Each point's own e is measured.
- Products of halves are exact. An instruction adds 16 of them to a float32 total, and at worst
  cuts all 17 terms and their sum to the 24 bits of the largest. That is at most |x| |y|, so the
  result errs by 18 eps (|x|^2 + |y|^2) for each 16 columns, which `SUMMING_ERROR` rounds up.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import STEPS_PER_PAIR
from gpuclust_kernels.cuda_backend.templates import THREADS, WARP, Kernel, groups_of
from gpuclust_kernels.cuda_backend.translating import constants, rough_value_code
from gpuclust_kernels.formulas.frames import ALLOWANCE, Frame, frame_in
from gpuclust_kernels.runtime import Array, HostArray, spans, to_host

FEW_FEATURES = 8
"""An estimate: up to here neighbours are too close, beside their norms, for halves to separate."""

MARGIN = 1 - 1e-4
"""Covers ties, an exact measure's float32 sums, and turning a squared distance into a value."""

SUMMING_ERROR = 2 * float(np.finfo(np.float32).eps)
"""For each column, and for 16 more that stand for the arithmetic after the products."""

ROOT_ROOM = 1 + 2**-20
"""Covers the rounding of a bound's root in float32. In float64, a root takes tens of steps."""

SCALED_EXTENT = 64
"""Where a sample's farthest cell goes. Halves then hold a thousand times that, and a millionth."""

SAMPLE_SIZE = 256
LANES_PER_POINT = 16
MOST_QUERIES_PER_BAND = 1 << 23

POINTS_PER_TILE = 128
"""The side of screen_points' tiles, which pruning.py skips by their bounding boxes."""

MOST_HELD_COLUMNS = 128
"""More columns of a thread's queries do not fit in its registers."""

BYTES_PER_RESULT = 256
"""A query's candidates and bounds, and its part of those that merge_splits joins."""

ROUNDING_CODE = constants(LANES=LANES_PER_POINT)


class TopKSizes(NamedTuple):
    """How many candidates a query gets, and how many each of its threads keeps towards that."""

    length: int
    kept: int


NEAREST = TopKSizes(length=3, kept=2)
SHORTLIST = TopKSizes(length=8, kept=3)


class Tiling(NamedTuple):
    """A screening kernel, the queries of a block, and its estimated speedup over an exact step."""

    name: str
    queries: int
    speedup: int
    code: str


def tiling_for(n_columns: int, halves: bool) -> tuple[Tiling, int]:
    """Also gives the width that points are padded to."""
    if not halves:
        tiling = Tiling("screen_points", POINTS_PER_TILE, 16, constants(TILE=POINTS_PER_TILE))
        return tiling, 4 * groups_of(n_columns, 4)
    if streamed := n_columns > MOST_HELD_COLUMNS:
        depth = tile = step = 64
    else:
        depth = 32 * groups_of(n_columns, 32)
        tile, step = 128 if depth <= 64 else 64, 32
    resident = 2 if depth == 32 else 1
    code = constants(DEPTH=depth, TILE=tile, STEP=step, STREAMED=int(streamed), RESIDENT=resident)
    return Tiling("screen_halves", THREADS, 128, code), depth * groups_of(n_columns, depth)


class Points(NamedTuple):
    """Rounded coordinates, padded with zeros, and filter.cuh's `PointTerms`."""

    coordinates: Array
    terms: Array

    @property
    def size(self) -> int:
        return self.terms.shape[0]

    def take(self, span: slice) -> "Points":
        return Points(self.coordinates[span], self.terms[span])


class CentroidExtras(NamedTuple):
    """What centroids have beside their rows, by position. A missing tag is GONE."""

    offsets: Array = None
    mobilities: Array = None
    spreads: Array = None
    tags: Array = None


NO_EXTRAS = CentroidExtras()


class Screened(NamedTuple):
    """A row for each query.

    `candidates` are int32 entries of the targets by ascending bound, padded with GONE. `bounds` are
    theirs, followed by a lower bound on those of all other eligible targets. None is negative.
    """

    candidates: Array
    bounds: Array


class TileMask(NamedTuple):
    """The highest bound of interest to each query, and a band's bits for screen_points.cu."""

    limits: Array
    marks: Callable[[slice], Array]


@cache
def filter_code(
    top_k: TopKSizes, halves: bool, weighed: bool, tagged: bool, floored: bool = False
) -> str:
    flags = constants(HALVES=int(halves), WEIGHED=int(weighed), TAGGED=int(tagged))
    flags += constants(FLOORED=int(floored))
    return constants(LENGTH=top_k.length, KEPT=top_k.kept) + flags + rough_value_code()


def bytes_needed(n_points: int, n_columns: int) -> int:
    """The most that rounding points, as queries and as targets, and screening them takes."""
    return n_points * (2 * (4 * n_columns + 64) + BYTES_PER_RESULT)


def sample_of(gpu: Launcher, cells: Array) -> HostArray:
    with gpu.allocating():
        return to_host(cells[:: groups_of(cells.shape[0], SAMPLE_SIZE), :]).astype(float)


def frame_around(gpu: Launcher, cells: Array, column_weights: HostArray) -> Frame:
    """Centre and scale a sample of rows. Points far outside it are slow, but still right."""
    sample = sample_of(gpu, cells)
    origin, scales = np.sort(sample, axis=0)[len(sample) // 2], np.sqrt(column_weights)
    with np.errstate(all="ignore"):
        extent = float(np.max(np.abs(sample - origin) * scales))
    zoom = SCALED_EXTENT / extent if 1e-100 < extent < 1e100 else 1.0
    return frame_in(np.float32, origin, scales, zoom)


def suits_halves(gpu: Launcher, n_columns: int) -> bool:
    return gpu.routes.tensor_cores and n_columns > FEW_FEATURES


class Filter:
    """Rounds points in one frame, and screens them.

    A `weighed` filter reads mobilities, and any other reads spreads. To a `floored` one, a spread
    is the least value of any pair that its point is in. Only a `tagged` one rules out targets by
    their tags, as search.cuh does.
    """

    def __init__(
        self,
        gpu: Launcher,
        frame: Frame,
        top_k: TopKSizes,
        halves: bool,
        weighed: bool = False,
        tagged: bool = False,
        floored: bool = False,
    ) -> None:
        self.gpu, self.top_k, self.halves = gpu, top_k, halves
        self.frame, self.options = frame, (weighed, tagged, floored)
        self.n_columns = len(frame.origin)
        self.tiling, self.width = tiling_for(self.n_columns, halves)
        self.code = filter_code(top_k, halves, weighed, tagged, floored)
        self.unit = frame.unit / (frame.shrink * MARGIN)
        self.stretch = 1 / (frame.shrink * MARGIN) ** 2
        """A value times `unit` is at most this many times its bound plus twice both errors."""
        self.least_length = 1 / (math.sqrt(self.unit) * ROOT_ROOM)
        """A distance is at least this many times the root of its bound."""
        self.most_length = math.sqrt(self.stretch / self.unit) * ROOT_ROOM
        """And at most this many times the root of its bound plus twice both errors."""
        self.rounding = (
            *map(gpu.upload, (frame.origin, frame.scales)),
            frame.slack / frame.shrink + halves * SUMMING_ERROR * (self.width + 16),
            2.01 / ALLOWANCE / frame.shrink,
            frame.tiny * (self.width + 1) / frame.shrink,  # Each square may be flushed to 0.
            self.unit * MARGIN,
        )

    @cached_property
    def fine(self) -> "Filter":
        """The same filter over float32 differences. Its bounds have the same unit."""
        return Filter(self.gpu, self.frame, self.top_k, False, *self.options)

    def hands_on(self, n_unsure: int) -> bool:
        """Whether the `fine` filter takes the queries that this one left unsure."""
        return self.halves and n_unsure >= self.gpu.routes.fewest_to_screen_again

    @property
    def bytes_per_point(self) -> int:
        return self.width * (2 if self.halves else 4) + 16

    def rounded(
        self, cells: Array, listed: Array = None, extras: CentroidExtras = NO_EXTRAS
    ) -> Points:
        """Round the listed ones of some row-major rows or centroids, in the list's order."""
        gpu, xp, count = self.gpu, self.gpu.xp, (cells if listed is None else listed).shape[0]
        coordinates = gpu.empty((count, self.width), xp.uint16 if self.halves else xp.float32)
        points = Points(coordinates, gpu.empty((count, 4), xp.float32))
        gpu.launch_threads(
            Kernel("round_points", cells.itemsize, ROUNDING_CODE + self.code),
            count * LANES_PER_POINT,
            *(cells, *extras, listed, count, self.n_columns, *self.rounding, self.width, *points),
        )
        return points

    def screen(
        self,
        queries: Points,
        targets: Points,
        listed: Array = None,
        lower_only: bool = False,
        mask: TileMask | None = None,
    ) -> Screened:
        """List the lowest bounds of the listed queries, or of all."""
        gpu, tiling = self.gpu, self.tiling
        kernel = Kernel(tiling.name, 4, tiling.code + self.code)
        n_queries = queries.size if listed is None else listed.shape[0]
        found = self.no_results(n_queries)
        for band in spans(n_queries, self.queries_per_wait(targets.size)):
            if band.start:
                gpu.wait()
            count, results = band.stop - band.start, [array[band] for array in found]
            blocks_down = groups_of(count, tiling.queries)
            n_splits = self.splits_for(blocks_down, targets.size)
            splits = results if n_splits == 1 else self.no_results(count * n_splits)
            pruning = (mask.limits, mask.marks(band)) if mask else (None, None)
            gpu.launch(
                kernel,
                blocks_down * n_splits,
                *(*queries, listed, band.start, band.stop, *targets, targets.size, self.width),
                *(lower_only, n_splits, *splits, *(() if self.halves else pruning)),
            )
            if n_splits > 1:
                merging = Kernel("merge_splits", 4, filter_code(self.top_k, False, False, False))
                gpu.launch_threads(merging, count * WARP, *splits, count, n_splits, *results)
        return found

    def splits_for(self, blocks_down: int, n_targets: int) -> int:
        """Among how many blocks to share the targets of each block of queries."""
        most = n_targets // self.gpu.routes.fewest_targets_per_split
        return max(min(self.gpu.busy_blocks // blocks_down, most), 1)

    def no_results(self, count: int) -> Screened:
        gpu, length = self.gpu, self.top_k.length
        candidates = gpu.empty((count, length), gpu.xp.int32)
        return Screened(candidates, gpu.empty((count, length + 1), gpu.xp.float32))

    def queries_per_wait(self, n_targets: int) -> int:
        """Ctrl-C cannot end a wait for the device, so no more than this may be queued."""
        _, queries, speedup, _ = self.tiling
        steps = queries * n_targets * (self.width + STEPS_PER_PAIR)
        n_blocks = max(speedup * self.gpu.steps_per_launch // steps, 1)
        return min(n_blocks * queries, MOST_QUERIES_PER_BAND)
