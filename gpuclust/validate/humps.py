"""Find a trough between two humps of a column, by a multiscale test (Dümbgen and Walther 2008).

With one hump, no stretch of values is thinner than both of its neighbours. Unlike in the paper,
stretches end at a few quantiles, and their counts are compared by a binomial likelihood ratio.
"""

import math
from functools import cache

import numpy as np

from gpuclust._frames.labels import as_grouping
from gpuclust_kernels.runtime import HostArray

N_KNOTS = 24
"""So a hump needs about 4% of the rows. Fewer are outliers."""

WIDE_GAP = 0.1
"""A share of the range. Quantiles would step over such a gap, so its ends are knots too."""

SHALLOW, DEEP = 0.75, 0.4
"""A trough is thinner than such a share of either side, or any ripple would do in many rows."""

LEAST_EVIDENCE = 4.5
"""A log-likelihood ratio. Uniform values, the hardest case, pass it in under 1% of samples."""

UNRELATED = 0.05
"""A share of a column's variance, beyond what random groups explain."""


def find_trough(column: HostArray, n_columns: int = 1, depth: float = SHALLOW) -> float | None:
    """The middle of the clearest trough, unless chance could give it to one of so many columns."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) < 4:
        return None
    # A heap on one value is a floor, a ceiling or a round number, and no hump.
    counts = np.minimum(counts, np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1])))
    ranks = counts.cumsum() - counts / 2
    knots = ranks.searchsorted(np.linspace(ranks[0], ranks[-1], N_KNOTS + 1))
    gaps = np.flatnonzero(np.diff(values) > WIDE_GAP * np.ptp(values))
    gaps = gaps[(knots[1] <= gaps) & (gaps < knots[-2])]
    knots = np.unique([*knots, *gaps, *gaps + 1])
    places, ranks = (values[knots] - values[0]) / np.ptp(values), ranks[knots]
    first, middle, last = rising_triples(len(knots))
    sizes = ranks[middle] - ranks[first], ranks[last] - ranks[middle]
    left, right = places[middle] - places[first], places[last] - places[middle]
    falls, rises = np.zeros((2, len(knots), len(knots)))
    np.maximum.at(falls, (middle, last), evidence_of_fall(*sizes, left, depth * right))
    np.maximum.at(rises, (first, middle), evidence_of_fall(sizes[1], sizes[0], right, depth * left))
    evidence = np.minimum(falls, rises)
    if evidence.max() < LEAST_EVIDENCE + math.log(n_columns) / 2:
        return None
    return float(values[knots[list(divmod(evidence.argmax(), len(knots)))]].mean())


def variance_in_humps(column: HostArray) -> float:
    """What is left of the variance once the column is cut at each deep trough."""
    if (trough := find_trough(column, depth=DEEP)) is None:
        return float(column.var())
    sides = column[column <= trough], column[column > trough]
    return sum(len(side) * variance_in_humps(side) for side in sides) / len(column)


@cache
def rising_triples(n: int) -> tuple[HostArray, ...]:
    is_before = np.less.outer(range(n), range(n))
    return np.nonzero(is_before[:, :, None] & is_before)


def evidence_of_fall(
    n_side: HostArray, n_trough: HostArray, side: HostArray, trough: HostArray
) -> HostArray:
    """How much better two densities explain the counts in stretches of these widths than one."""
    side, trough = side + np.finfo(float).eps, trough + np.finfo(float).eps
    rate = (n_side + n_trough) / (side + trough)
    ratio = n_side * np.log(n_side / side / rate) + n_trough * np.log(n_trough / trough / rate)
    return np.where(n_side > rate * side, ratio, 0)


def unrelated_columns(codes: HostArray, X: HostArray) -> HostArray:
    """Whether these groups of rows explain little more of each column than random ones would."""
    grouping, offsets = as_grouping(np.nan_to_num(codes, nan=-1)), X - X.mean(axis=0)
    sums = np.array([np.bincount(grouping.codes, column) for column in offsets.T])
    between, total = (sums**2 / grouping.sizes).sum(axis=1), (offsets**2).sum(axis=0)
    return between <= (UNRELATED + 2 * len(grouping.sizes) / len(X)) * total


def in_unit_range(codes: HostArray) -> HostArray:
    """With medians for missing cells. Squares of the cells themselves might underflow."""
    X = np.where(np.isnan(codes), np.nanmedian(codes, axis=0), codes)
    return (X - X.min(axis=0)) / np.where(np.ptp(X, axis=0), np.ptp(X, axis=0), 1)


def weights_of_humps(codes: HostArray, is_amount: HostArray) -> HostArray:
    """Weights that keep columns with clear groups from drowning among columns that are noise.

    Standardising shrinks a column by the distance between its groups. The weight undoes that, up
    to twice the weight of all other columns. It is the same for all, which keeps their geometry.
    """
    weights, width = np.ones(codes.shape[1]), codes.shape[1]
    troughs = {j: find_trough(codes[:, j], width, DEEP) for j in np.flatnonzero(is_amount)}
    if not (deep := {j: trough for j, trough in troughs.items() if trough is not None}):
        return weights
    humped = [j for j in troughs if j in deep or find_trough(codes[:, j]) is not None]
    if len(humped) == width:
        return weights
    X, sides = in_unit_range(codes), {j: codes[:, j] > trough for j, trough in deep.items()}
    others = np.delete(X, humped, axis=1)
    if np.all([unrelated_columns(side, others) for side in sides.values()], axis=0).mean() > 0.5:
        within = (variance_in_humps(X[~np.isnan(codes[:, j]), j]) / X[:, j].var() for j in deep)
        kept = max(*within, len(humped) / (2 * others.shape[1]))
        weights[humped] = max(round(1 / kept, 1), 1)
    return weights
