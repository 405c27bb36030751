"""Decide which leader is nearest to a row from as few distances as its bounds allow.

A row keeps an upper bound on the distance to its leader, and a lower bound for all the others. When
they cross, it tries its leader's neighbours, or else the leaders that moved far enough to matter.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.array_backend.leaders.sums import NOWHERE
from gpuclust_kernels.numba_backend.compiling import helper, inlined, kernel
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    at,
    at_most,
    inline_formula,
    lane_min,
    lesser,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
)
from gpuclust_kernels.numba_backend.leaders.estimates import (
    PANEL,
    code_products,
    encode,
    least_square,
    product_error,
    square_between,
)

NEIGHBOURS = 10
BATCH = 64

CLOSE_CALL = NOWHERE
"""The verdict on a row that only the metric's own arithmetic and the tie rule can place."""

lesser_above = inline_formula(
    lambda xp, least, values, limit: xp.minimum(least, xp.where(values <= limit, xp.inf, values))
)


class Leaders(NamedTuple):
    """One iteration's leaders. The coded ones stand in `order`, of falling drift."""

    points: HostArray
    drifts: HostArray
    neighbours: HostArray  # Nearest first. The last one only bounds all the rest.
    gaps: HostArray
    local_drifts: HostArray  # The largest among the neighbours.
    order: HostArray
    panels: HostArray
    units: HostArray
    squares: HostArray
    origin: HostArray
    shrink: float
    margin: float
    floor: float  # Shorter distances may have underflowed.


class Bounds(NamedTuple):
    labels: HostArray
    upper: HostArray
    lower: HostArray


class Scratch(NamedTuple):
    """For a batch of rows: their codes, and floors for their squared distances to the leaders."""

    codes: HostArray
    pairs: HostArray  # The codes again, as int32.
    sizes: HostArray
    floors: HostArray
    active: HostArray


@kernel
def screen(
    X: HostArray,
    leaders: Leaders,
    bounds: Bounds,
    rows: HostArray,
    verdicts: HostArray,
    depths: HostArray,
) -> int:
    """List the rows whose bounds cross. Each gets a verdict, or a number of panels to search."""
    labels, upper, lower = bounds
    d, gaps, margin, drifts = X.shape[1], leaders.gaps, leaders.margin, leaders.drifts
    largest, n_panels, count = drifts[leaders.order[0]], len(leaders.panels), 0
    for row in range(len(X)):
        own = labels[row]
        rows[count] = row
        if own == NOWHERE:
            count += 1
            continue
        high = upper[row] + drifts[own]
        low = moved_lower(leaders, own, high, lower[row], largest)
        upper[row] = high
        lower[row] = low if high < low else lower[row]
        count += not high < low
    for i in range(count):
        row = rows[i]
        prefetch(X, rows[min(i + 8, count - 1)] * d)
        x, own = at(X, row * d), labels[row]
        verdicts[i], depths[i] = own, 0
        if own == NOWHERE:
            depths[i] = n_panels
            continue
        square = square_between(x, at(leaders.points, own * d), d)
        upper[row] = high = np.sqrt(square) * margin + leaders.floor
        low = moved_lower(leaders, own, high, lower[row], largest)
        if high < low:
            lower[row] = low
        elif 2 * high < gaps[own, NEIGHBOURS]:
            best, second, place = (square, own), np.inf, 0
            while place < NEIGHBOURS and max(gaps[own, place] - high, 0) ** 2 < second:
                other = leaders.neighbours[own, place]
                if other == NOWHERE:
                    break
                found = square_between(x, at(leaders.points, other * d), d)
                best, second = ranked(best, second, found, other)
                place += 1
            verdicts[i] = judge(leaders, bounds, row, best, second, gaps[own, place] - high)
        else:
            depth = 1
            while depth < n_panels and not high < lower[row] - drifts[leaders.order[depth * PANEL]]:
                depth += 1
            depths[i] = depth
    return count


@inlined
def moved_lower(leaders: Leaders, own: int, high: float, low: float, largest: float) -> float:
    by_neighbours = min(low - leaders.local_drifts[own], leaders.gaps[own, NEIGHBOURS] - high)
    return max(low - largest, by_neighbours, leaders.gaps[own, 0] - high)


@inlined
def ranked(
    best: tuple[float, int], second: float, square: float, leader: int
) -> tuple[tuple[float, int], float]:
    winner = leader if square < best[0] else best[1]
    return (min(square, best[0]), winner), min(second, max(square, best[0]))


@inlined
def judge(
    leaders: Leaders, bounds: Bounds, row: int, best: tuple[float, int], second: float, rest: float
) -> int:
    """Set a row's bounds from its two least squares and a bound on the unmeasured leaders."""
    high = np.sqrt(best[0]) * leaders.margin + leaders.floor
    low = min(np.sqrt(second) / leaders.margin, rest, 1 / leaders.floor)
    bounds.upper[row], bounds.lower[row] = (high, low) if high < low else (np.inf, 0.0)
    return best[1] if high < low else CLOSE_CALL


@kernel
def search(
    X: HostArray,
    leaders: Leaders,
    bounds: Bounds,
    rows: HostArray,
    verdicts: HostArray,
    depths: HostArray,
    batch: HostArray,
    scratch: Scratch,
) -> int:
    """Finish what `screen` listed, and keep only the rows whose verdict is not their label."""
    (d, stride), size = (X.shape[1], scratch.floors.shape[1]), 0
    for i in range(len(rows)):
        if depths[i]:
            x, code = at(X, rows[i] * d), at(scratch.codes, size * scratch.codes.shape[1])
            unit, square = encode(x, at(leaders.origin, 0), d, leaders.shrink, code)
            scratch.sizes[size, 0], scratch.sizes[size, 1] = unit, square
            batch[0, size], batch[1, size] = i, depths[i]
            size += 1
        if size == BATCH or i == len(rows) - 1:
            estimate(leaders, scratch, at(batch, BATCH), size)
            for slot in range(size):
                entry, floors = batch[0, slot], at(scratch.floors, slot * stride)
                verdicts[entry] = decide(X, leaders, bounds, rows[entry], floors, depths[entry])
            size = 0
    count = 0
    for i in range(len(rows)):
        row, verdict = rows[i], verdicts[i]
        rows[count], verdicts[count] = row, verdict
        count += (verdict != bounds.labels[row]) | (verdict == CLOSE_CALL)
    return count


@helper
def estimate(leaders: Leaders, scratch: Scratch, depths: Pointer, size: int) -> None:
    """Fill in `floors`, a panel at a time so that it stays in the cache."""
    pairs, active, n_pairs = scratch.pairs, scratch.active, scratch.pairs.shape[1]
    error, stride = product_error(2 * n_pairs), scratch.floors.shape[1]
    for panel in range(len(leaders.panels)):
        count = 0
        for slot in range(size):
            active[count] = slot
            count += depths[slot] > panel
        if not count:
            return
        active[count] = active[count + 1] = active[count + 2] = active[count - 1]
        units, squares = load(leaders.units, panel * PANEL), load(leaders.squares, panel * PANEL)
        for first in range(0, count, 4):
            slots = at(active, first)
            codes = (
                at(pairs, slots[0] * n_pairs),
                at(pairs, slots[1] * n_pairs),
                at(pairs, slots[2] * n_pairs),
                at(pairs, slots[3] * n_pairs),
            )
            products = code_products(codes, at(leaders.panels, panel * n_pairs * PANEL), n_pairs)
            for i in range(4):
                unit, square = scratch.sizes[slots[i], 0], scratch.sizes[slots[i], 1]
                floors = least_square(products[i], error, unit, square, units, squares)
                store(scratch.floors, slots[i] * stride + panel * PANEL, floors)


@inlined
def decide(
    X: HostArray, leaders: Leaders, bounds: Bounds, row: int, floors: Pointer, depth: int
) -> int:
    """Measure the leaders whose floors leave them a chance."""
    d, order, own, end = X.shape[1], leaders.order, bounds.labels[row], depth * PANEL
    x, least = at(X, row * d), splat(floors, np.inf)
    if own == NOWHERE or depth == len(leaders.panels):
        for first in range(0, end, PANEL):
            least = lesser(least, load(floors, first))
        lowest, place = lane_min(least), 0
        for first in range(0, end, PANEL):
            equal = at_most(load(floors, first), lowest)
            place = first + lowest_bit(equal | 1 << PANEL) if equal else place
        own, rest = order[place], np.inf
    else:
        rest = bounds.lower[row] - leaders.drifts[order[end]]
    best, second = (square_between(x, at(leaders.points, own * d), d), own), np.inf
    limit = min(best[0] * leaders.shrink * leaders.shrink * leaders.margin**4 * 1.000001, 1e37)
    least = splat(floors, np.inf)
    for first in range(0, end, PANEL):
        least = lesser_above(least, load(floors, first), limit)
        close = at_most(load(floors, first), limit)
        while close:
            other = order[first + lowest_bit(close)]
            if other != own:
                found = square_between(x, at(leaders.points, other * d), d)
                best, second = ranked(best, second, found, other)
            close &= close - 1
    rest = min(rest, np.sqrt(np.float64(lane_min(least))) / leaders.shrink / leaders.margin)
    return judge(leaders, bounds, row, best, second, rest)
