"""Euclidean assignment that keeps bounds between iterations, and gives the plain labels."""

import math

import numpy as np

from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.array_backend.leaders.assignment import Assignment, as_rows
from gpuclust_kernels.array_backend.leaders.sums import NOWHERE, Moves
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.numba_backend.compiling import kernel
from gpuclust_kernels.numba_backend.lanes import aligned_empty, at
from gpuclust_kernels.numba_backend.leaders.bounds import (
    BATCH,
    CLOSE_CALL,
    NEIGHBOURS,
    Bounds,
    Leaders,
    Scratch,
    screen,
    search,
)
from gpuclust_kernels.numba_backend.leaders.estimates import (
    PANEL,
    encode,
    margin_for,
    square_between,
)
from gpuclust_kernels.numba_backend.tiles import cells_of
from gpuclust_kernels.threads import run_tasks

CELLS_PER_TASK = 1 << 29
MOST_ROWS_PER_TASK = 1 << 15
CLOSE_CELLS_AT_ONCE = 1 << 20


class BoundedAssignment(Assignment):
    def restart(self) -> None:
        n = len(self.rows)
        self.labels = np.full(n, NOWHERE)
        self.bounds = Bounds(self.labels, np.empty(n), np.empty(n))
        self.leaders: Leaders | None = None

    def assign(self, leaders: HostArray) -> Moves:
        X, known = cells_of(self.rows), self.survey(leaders)
        n_pairs, stride = known.panels.shape[1], len(known.units)

        def work(band: slice) -> tuple[HostArray, HostArray]:
            bounds = Bounds(*(values[band] for values in self.bounds))
            rows, verdicts, depths = np.empty((3, band.stop - band.start), np.int64)
            count = screen(X[band], known, bounds, rows, verdicts, depths)
            codes, sizes = np.zeros((BATCH, 2 * n_pairs), np.int16), np.empty((BATCH, 2), "f4")
            floors, active = np.empty((BATCH, stride), "f4"), np.empty(BATCH + 4, np.int64)
            scratch = Scratch(codes, codes.view(np.int32), sizes, floors, active)
            batch = np.empty((2, BATCH), np.int64)
            count = search(X[band], known, bounds, rows[:count], verdicts, depths, batch, scratch)
            return rows[:count] + band.start, verdicts[:count].copy()

        step = min(max(CELLS_PER_TASK // leaders.size, BATCH), MOST_ROWS_PER_TASK)
        found = run_tasks(work, spans(len(X), step) or [slice(0, 0)])
        rows, targets = map(np.concatenate, zip(*found, strict=True))
        close = np.flatnonzero(targets == CLOSE_CALL)
        if not len(close):
            return self.record(rows, targets)
        points = as_rows(self.backend, self.rows, leaders)
        for span in spans(len(close), CLOSE_CELLS_AT_ONCE // X.shape[1]):
            targets[close[span]] = self.backend.nearest(self.rows.take(rows[close[span]]), points)[
                1
            ]
        moved = targets != self.labels[rows]
        return self.record(rows[moved], targets[moved])

    def survey(self, points: HostArray) -> Leaders:
        """Find how far the leaders drifted, their neighbours and their codes."""
        known = self.leaders = self.leaders or blank_leaders(points)
        k, d = points.shape
        take_in(known, np.ascontiguousarray(points))
        known.order[:] = (-known.drifts).argsort()
        code = np.zeros(2 * known.panels.shape[1], np.int16)
        encode_leaders(known, code, code.view(np.int32))
        bands = spans(k, max((1 << 21) // (k * (d + 16)), 8))
        run_tasks(lambda band: find_neighbours(known, band.start, band.stop), bands)
        return known

    def distances(self) -> HostArray:
        assert self.leaders is not None
        X, points, found = cells_of(self.rows), self.leaders.points, np.empty(len(self.rows))
        run_tasks(
            lambda band: measure_own(X[band], points, self.labels[band], found[band]),
            spans(len(X), (1 << 21) // (X.shape[1] + 16)),
        )
        return found


def blank_leaders(points: HostArray) -> Leaders:
    k, d = points.shape
    n_panels, some = -(-k // PANEL), np.sort(points[:: max(k // 32, 1)], axis=0)
    origin = some[len(some) // 2]  # Codes are the more precise, the nearer rows are to it.
    return Leaders(
        points=np.array(points, order="C"),
        drifts=np.empty(k),
        neighbours=np.empty((k, NEIGHBOURS + 1), np.int64),
        gaps=np.empty((k, NEIGHBOURS + 1)),
        local_drifts=np.empty(k),
        order=np.empty(k, np.int64),
        panels=aligned_empty((n_panels, (d + 1) // 2, PANEL), np.int32),
        units=np.zeros(n_panels * PANEL, np.float32),
        squares=np.full(n_panels * PANEL, np.inf, np.float32),
        origin=origin,
        shrink=1 / min(max(float(some[-1].max()) - float(some[0].min()), 1e-10), 1e150),
        margin=margin_for(points.dtype, d),
        floor=math.sqrt(np.finfo(points.dtype).tiny),
    )


@kernel
def take_in(leaders: Leaders, points: HostArray) -> None:
    k, d = points.shape
    for j in range(k):
        drift = np.sqrt(square_between(at(points, j * d), at(leaders.points, j * d), d))
        leaders.drifts[j] = drift * leaders.margin**2 + leaders.floor
        for column in range(d):
            leaders.points[j, column] = points[j, column]


@kernel
def encode_leaders(leaders: Leaders, code: HostArray, pairs: HostArray) -> None:
    k, d = leaders.points.shape
    for place in range(k):
        point, origin = at(leaders.points, leaders.order[place] * d), at(leaders.origin, 0)
        unit, square = encode(point, origin, d, leaders.shrink, at(code, 0))
        leaders.units[place], leaders.squares[place] = unit, square
        for j in range(len(pairs)):
            leaders.panels[place // PANEL, j, place % PANEL] = pairs[j]


@kernel
def find_neighbours(leaders: Leaders, first: int, last: int) -> None:
    points, gaps, neighbours = leaders.points, leaders.gaps, leaders.neighbours
    k, d = points.shape
    for own in range(first, last):
        for place in range(NEIGHBOURS + 1):
            gaps[own, place], neighbours[own, place] = np.inf, NOWHERE
    for other in range(k):
        for own in range(first, last):
            square, place = (
                square_between(at(points, own * d), at(points, other * d), d),
                NEIGHBOURS,
            )
            if square < gaps[own, place] and other != own:
                while place and square < gaps[own, place - 1]:
                    gaps[own, place] = gaps[own, place - 1]
                    neighbours[own, place] = neighbours[own, place - 1]
                    place -= 1
                gaps[own, place], neighbours[own, place] = square, other
    for own in range(first, last):
        drift = 0.0
        for place in range(NEIGHBOURS + 1):
            gaps[own, place] = min(np.sqrt(gaps[own, place]) / leaders.margin, 1 / leaders.floor)
            if place < NEIGHBOURS and neighbours[own, place] != NOWHERE:
                drift = max(drift, leaders.drifts[neighbours[own, place]])
        leaders.local_drifts[own] = drift


@kernel
def measure_own(X: HostArray, points: HostArray, labels: HostArray, out: HostArray) -> None:
    n, d = X.shape
    for row in range(n):
        out[row] = np.sqrt(square_between(at(X, row * d), at(points, labels[row] * d), d))
