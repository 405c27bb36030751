"""Get out of local optima: by breathing k-means (Fritzke 2020), then by Hartigan's transfers.

Unlike in Fritzke's paper, many leaders start with deep breaths, a breath that fails divides the
depth, a new leader lies towards a drawn member, and a dropped leader protects the one that most of
its rows have as their second nearest.
Unlike in Hartigan's method (Hartigan 1975), the transfers of a round are made together.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gpuclust.partition._descent import Descent, Solution
from gpuclust.partition._leader_tables import are_equal, squared_shifts, stacked
from gpuclust.partition._members import SecondCounts
from gpuclust.partition._seeding import TooFewDistinctRowsError
from gpuclust_kernels.formulas.ties import SUMS_TIE, descending
from gpuclust_kernels.partitions import Moves, size_changes
from gpuclust_kernels.runtime import HostArray

USUAL_DEPTH = 5
"""The default of Fritzke's own implementation."""

MOST_LEADERS_FOR_USUAL_DEPTH = 128
"""Beyond this, breaths start at a tenth of the leaders, as their cost barely grows with depth."""

ITERATIONS_PER_BREATH = 30

WORTH_A_BREATH = 1e-4
"""A smaller share of the criterion counts as no gain."""

WORTH_A_ROUND = 1e-6
RELOCATION_ROUNDS = 20

FEWEST_CELLS_FOR_THRIFT = 1 << 34
"""Feature comparisons in a pass. From here the last small gains would take many seconds."""

WORTH_A_COSTLY_MOVE = 0.1
"""Of a cluster's mean cost. Moving a leader gained 0.06 on embeddings, where none is misplaced."""

WORTH_A_COSTLY_ROUND = 1e-3
"""On embeddings, the rounds that gained this much made three quarters of all rounds' gain."""


def refine(
    descent: Descent, plain: Solution, max_iter: int, tol: float, random: np.random.Generator
) -> Solution:
    """Improve on the solution that the descent is at."""
    k, d = plain.leaders.shape
    if k == 1 or plain.criterion == 0:
        return plain
    is_costly = descent.members.n_rows * k * (d + 16) >= FEWEST_CELLS_FOR_THRIFT
    is_costly &= k > MOST_LEADERS_FOR_USUAL_DEPTH
    best = breathe(descent, max_iter, is_costly, random)
    if not are_equal(best, descent.leaders):
        descent.start(best)
    if descent.members.squared:
        worth = WORTH_A_COSTLY_ROUND if is_costly else WORTH_A_ROUND
        relocate(descent, min(max_iter // 2, RELOCATION_ROUNDS), worth)
    if are_equal(descent.leaders, plain.leaders):
        return plain
    refined = descent.settle(max_iter, tol)
    if refined.criterion >= plain.criterion * (1 - SUMS_TIE):
        return plain
    return refined._replace(n_iter=plain.n_iter + refined.n_iter)


def breathe(
    descent: Descent, max_iter: int, is_costly: bool, random: np.random.Generator
) -> HostArray:
    """Add leaders where the cost is high and drop those that are least missed.

    Each breath that does not help makes the next one shallower. Returns the best leaders seen.
    """
    best, least, k = descent.leaders, descent.members.criterion(), descent.leaders.shape[0]
    depth = k // 10 if k > MOST_LEADERS_FOR_USUAL_DEPTH else min(USUAL_DEPTH, (k + 1) // 3)
    n_breaths, n_iter = max_iter // 5, min(max_iter // 2, ITERATIONS_PER_BREATH)

    def gains_under(share: float) -> Callable[[HostArray], bool]:
        return lambda shifts: descent.gain(shifts) <= share * least

    with suppress(TooFewDistinctRowsError):  # There is no room for more leaders.
        while n_breaths and depth and least:
            descent.start(stacked(descent.leaders, offshoots(descent, depth, random)))
            descent.iterate(n_iter, gains_under(10 * WORTH_A_BREATH))  # Roughly will do.
            descent.start(descent.leaders[most_useful(descent, k)])
            descent.iterate(n_iter, gains_under(WORTH_A_BREATH))
            criterion, n_breaths = descent.members.criterion(), n_breaths - 1
            worth = WORTH_A_COSTLY_MOVE * depth / k if is_costly else WORTH_A_BREATH
            if criterion > least * (1 + WORTH_A_BREATH) and depth > USUAL_DEPTH:
                descent.start(best)  # Shallower breaths could not undo so much.
            if criterion > least * (1 - worth):
                depth = shallower(depth, is_costly)
            if criterion < least * (1 - SUMS_TIE):
                best, least = descent.leaders, criterion
    return best


def shallower(depth: int, is_costly: bool) -> int:
    if is_costly:
        return max(depth // 16, 1) if depth > 12 else 0
    return max(depth // 4, USUAL_DEPTH) if depth > USUAL_DEPTH else depth // 2


def offshoots(descent: Descent, count: int, random: np.random.Generator) -> HostArray:
    """Points that split the costliest clusters, a short way from each leader towards a member."""
    totals = descent.members.cluster_costs()
    clusters = descending(totals)[: min(count, np.count_nonzero(totals))]
    leaders = descent.leaders[clusters]
    points = descent.members.draw_points(clusters, random.random(len(clusters)))
    return leaders + (points - leaders) / 16


def most_useful(descent: Descent, k: int) -> HostArray:
    """Mark k leaders to keep. One that stands in for a dropped leader is kept with them."""
    n_leaders = descent.leaders.shape[0]
    kept, needed = np.ones(n_leaders, bool), np.zeros(n_leaders, bool)
    # Each drop rules out two leaders at most, so no later ones are ever reached.
    order = descending(np.maximum(descent.members.losses(), 0))[::-1][: 2 * (n_leaders - k)]
    seconds = commonest_seconds(descent.members.second_counts(order), n_leaders)
    for _ in range(n_leaders - k):
        place = (kept & ~needed)[order].argmax()
        kept[order[place]], needed[seconds[place]] = False, True
    return kept


def commonest_seconds(counted: SecondCounts, k: int) -> HostArray:
    places, seconds = np.divmod(counted.pairs, k)
    order = np.lexsort((-counted.counts, places))
    return seconds[order[places.searchsorted(np.arange(places[-1] + 1))]]


def relocate(descent: Descent, n_rounds: int, worth: float) -> None:
    """Move single rows where that pays once both means have followed them (Hartigan's rule)."""
    members, means = descent.members, descent.means
    criterion, usual_weight = members.criterion(), members.total_weight / members.n_rows
    for _ in range(n_rounds):
        leaders = means.leaders(descent.leaders)
        if not are_equal(leaders, descent.leaders):
            descent.lead(leaders)
        factors = np.sqrt(means.masses / (means.masses + usual_weight))
        moves, gains, detours = members.transfers(means.masses, factors)
        order = descending(gains)
        gain = move_together(descent, Moves(*(values[order] for values in moves)), detours[order])
        descent.tick()
        if gain <= worth * criterion:
            return


def move_together(descent: Descent, moves: Moves, detours: HostArray) -> float:
    """Make all the moves, or the first half of them, and so on, as soon as that is a gain."""
    count, before, means = len(detours), descent.leaders, descent.means
    while count:
        rows, sources, targets = some = Moves(*(values[:count] for values in moves))
        if (descent.members.sizes + size_changes(some, before.shape[0])).all():
            means.move(some)
            leaders = means.leaders(before)
            gain = descent.gain(squared_shifts(before, leaders)) - detours[:count].sum()
            means.move(Moves(rows, targets, sources))
            if gain > SUMS_TIE * abs(detours[:count].sum()):
                descent.lead(leaders)
                return gain
        count //= 2
    return 0.0
