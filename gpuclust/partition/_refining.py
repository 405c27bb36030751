"""Get out of local optima: by moving whole leaders, and then single rows."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gpuclust.partition._centres import Means
from gpuclust.partition._descent import Descent, Solution, size_changes, squared_shifts
from gpuclust.partition._seeding import ROUNDING, TooFewDistinctRowsError, descending, draw_row
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.array_backend.leaders.sums import Moves
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.formulas.leaders import joining_cost

DEEPEST_BREATH = 5
ITERATIONS_PER_BREATH = 30

WORTH_A_BREATH = 1e-4
"""A smaller share of the criterion counts as no gain."""

WORTH_A_ROUND = 1e-6
RELOCATION_ROUNDS = 20
ROWS_PER_PART = 1 << 15


def refine(
    descent: Descent, plain: Solution, max_iter: int, tol: float, random: np.random.Generator
) -> Solution:
    """Improve on the solution that the descent is at."""
    if len(plain.leaders) == 1 or plain.criterion == 0:
        return plain
    best = breathe(descent, min(max_iter, ITERATIONS_PER_BREATH), random)
    if not np.array_equal(best, descent.leaders):
        descent.start(best)
    if isinstance(descent.centres, Means):
        relocate(descent, descent.centres)
    if np.array_equal(descent.leaders, plain.leaders):
        return plain
    refined = descent.settle(max_iter, tol)
    if refined.criterion >= plain.criterion * (1 - ROUNDING):
        return plain
    return refined._replace(n_iter=plain.n_iter + refined.n_iter)


def breathe(descent: Descent, max_iter: int, random: np.random.Generator) -> HostArray:
    """Add leaders where the cost is high and drop those that are least missed (Fritzke, 2020).

    Each breath that does not help halves the next one. Returns the best leaders seen.
    """
    best, least, k = descent.leaders, descent.criterion(), len(descent.leaders)
    depth = min(DEEPEST_BREATH, (k + 1) // 3)

    def gains_under(share: float) -> Callable[[HostArray], bool]:
        return lambda shifts: descent.gain(shifts) <= share * least

    with suppress(TooFewDistinctRowsError):  # There is no room for more leaders.
        while depth and least:
            descent.start(np.concatenate([descent.leaders, offshoots(descent, depth, random)]))
            descent.iterate(max_iter, gains_under(10 * WORTH_A_BREATH))  # Roughly will do.
            descent.start(descent.leaders[most_useful(descent, k)])
            descent.iterate(max_iter, gains_under(WORTH_A_BREATH))
            criterion = descent.criterion()
            if criterion > least * (1 - WORTH_A_BREATH):
                depth //= 2
            if criterion < least * (1 - ROUNDING):
                best, least = descent.leaders, criterion
    return best


def offshoots(descent: Descent, count: int, random: np.random.Generator) -> HostArray:
    """Points that split the costliest clusters, a short way from each leader towards a member."""
    costs, labels, space = descent.costs(), descent.labels, descent.space
    totals = np.bincount(labels, costs)
    clusters = descending(totals)[: min(count, np.count_nonzero(totals))]
    members = (np.flatnonzero(labels == cluster) for cluster in clusters)
    rows = np.array([which[draw_row(costs[which], random)] for which in members])
    leaders = descent.leaders[clusters]
    return leaders + (space.backend.points(space.rows, rows) - leaders) / 16


def most_useful(descent: Descent, k: int) -> HostArray:
    """Mark k leaders to keep. One that stands in for a dropped leader is kept with them."""
    n_leaders, labels = len(descent.leaders), descent.labels
    rivals = descent.rivals(np.ones(n_leaders))
    losses = np.bincount(labels, descent.space.costs(rivals.other) - descent.costs())
    kept, needed = np.ones(n_leaders, bool), np.zeros(n_leaders, bool)
    order = descending(np.maximum(losses, 0))[::-1]
    for _ in range(n_leaders - k):
        dropped = order[(kept & ~needed)[order].argmax()]
        kept[dropped] = False
        needed[np.bincount(rivals.labels[labels == dropped]).argmax()] = True
    return kept


def relocate(descent: Descent, means: Means) -> None:
    """Move single rows where that pays once both means have followed them (Hartigan's rule)."""
    criterion = descent.criterion()
    for _ in range(RELOCATION_ROUNDS):
        leaders = means.leaders(descent.leaders)
        if (leaders != descent.leaders).any():
            descent.lead(leaders)
        moves, detours = paying_moves(descent, means.masses)
        gain = move_together(descent, means, moves, detours)
        descent.tick()
        if gain <= WORTH_A_ROUND * criterion:
            return


def paying_moves(descent: Descent, masses: HostArray) -> tuple[Moves, HostArray]:
    """The moves that would pay on their own, best first, and their costs before any mean shifts."""
    weights, labels = descent.space.weights, descent.labels
    factors = np.sqrt(masses / (masses + weights.mean()))
    own, other, targets = descent.rivals(factors)
    found = []
    for span in spans(len(labels), ROWS_PER_PART):
        weight, source, target = weights[span], labels[span], targets[span]
        with np.errstate(divide="ignore", invalid="ignore"):  # A cluster's only row has to stay.
            here, there = own[span] ** 2, (other[span] / factors[target]) ** 2
            stay = -joining_cost(np, here, -weight, masses[source])
            gains = stay - joining_cost(np, there, weight, masses[target])
        (pays,) = ((gains > ROUNDING * stay) & (masses[source] > weight)).nonzero()
        found.append((pays + span.start, gains[pays], weight[pays] * (there[pays] - here[pays])))
    rows, gains, detours = map(np.concatenate, zip(*found, strict=True))
    order = descending(gains)
    rows = rows[order]
    return Moves(rows, labels[rows], targets[rows]), detours[order]


def move_together(descent: Descent, means: Means, moves: Moves, detours: HostArray) -> float:
    """Make all the moves, or the first half of them, and so on, as soon as that is a gain."""
    count, before = len(detours), descent.leaders
    while count:
        rows, sources, targets = some = Moves(*(values[:count] for values in moves))
        if (descent.sizes + size_changes(some, len(before))).all():
            means.move(some)
            leaders = means.leaders(before)
            gain = descent.gain(squared_shifts(before, leaders)) - detours[:count].sum()
            means.move(Moves(rows, targets, sources))
            if gain > ROUNDING * abs(detours[:count].sum()):
                descent.lead(leaders)
                return gain
        count //= 2
    return 0.0
