"""Hellwig's method of integral information capacity (Hellwig 1968).

The result is that of scoring each subset on its own, but subsets that share their first features
are scored together, as one array.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice, listed
from gpuclust._core.reprs import short_repr
from gpuclust._frames.coded import Coded
from gpuclust._frames.schema import by_column
from gpuclust._frames.summaries import Summary
from gpuclust._stored.marking import stored
from gpuclust.features.correlation import ROUNDING, correlations, read_numbers
from gpuclust.features.selection import Selection
from gpuclust_kernels.runtime import HostArray, Progress, run_tasks

MOST_FEATURES = 30
FEATURES_PER_BLOCK = 12
"""The subsets of this many features are scored at once, and stay in the cache."""

MOST_FEATURES_SPELT_OUT = 100


@dataclass(frozen=True, eq=False)
class Information:
    """Each feature's squared correlation with the response, and its |r| with the others."""

    squares: HostArray
    strengths: HostArray

    def shares(self, members: HostArray) -> HostArray:
        """The individual capacities within a subset, given as a mask."""
        return self.squares[members] / self.strengths[members][:, members].sum(axis=1)


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class CapacitySelection(Selection):
    """The `Selection` that `hellwig_capacity` returns.

    Attributes
    ----------
    capacity
        The integral information capacity of the kept features, from 0 to 1.
    """

    capacity: float
    _information: Information = field(repr=False)

    def capacity_of(self, features: Iterable[Hashable]) -> float:
        """The integral capacity of any subset of the features."""
        features = list(features)
        if unknown := [name for name in features if name not in self.reasons]:
            raise ValueError(f"{unknown[0]!r} is not one of {listed(list(self.reasons))}.")
        members = np.array([name in features for name in self.reasons])
        return float(self._information.shares(members).sum())


def hellwig_capacity(
    table: Any, response: Any, *, precomputed: bool | None = None, progress: ProgressChoice = None
) -> CapacitySelection:
    """Select the best subset of predictors of a response, by Hellwig's information capacity.

    A member's individual capacity is its squared correlation with the response, over the sum of its
    |r| with all members. Ties go to the smaller subset, and then to the earlier features.

    Every subset is tried, so each feature doubles the time. More than 30 are refused.

    Parameters
    ----------
    table : DataFrame or array_like of shape (n_rows, n_features)
        Complete columns, none of them constant or nominal. The response must not be among them.
    response : array_like of shape (n_rows,)
        The values to explain. With `precomputed`, each feature's correlation with them.
    precomputed : bool, optional
        Whether `table` is a correlation matrix. One that looks like it is refused unless this is
        given.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.

    Returns
    -------
    CapacitySelection
        With `kept`, the individual capacities as `scores`, and their sum as `capacity`.

    References
    ----------
    Hellwig (1968), On the optimal choice of predictors, UNESCO.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import features
    >>> table = pd.DataFrame({"a": [1, 2, 3, 4], "b": [2, 4, 6, 9], "c": [1, -1, -1, 1]})
    >>> features.hellwig_capacity(table, [2, 1, 2, 5]).kept
    ['a', 'c']
    """
    coded = read_numbers(table)
    names = coded.names
    require_searchable(len(names))
    strengths = np.abs(correlations(coded, precomputed))
    information = Information(with_response(coded, response, precomputed) ** 2, strengths)
    with ProgressBar(progress, "subsets") as report:
        members = best_subset(information, report)
    shares = np.zeros(len(names))
    shares[members] = information.shares(members)
    capacity, reasons = float(shares.sum()), {}
    for j, name in enumerate(names):
        with_it = information.shares(members | (np.arange(len(names)) == j)).sum()
        reasons[name] = (
            f"carries {shares[j]:.4g} of the highest capacity, {capacity:.4g}"
            if members[j]
            else f"adding it gives a capacity of {with_it:.4g}, no more than {capacity:.4g}"
        )
    kept = [names[j] for j in np.flatnonzero(members)]
    scores = dict(zip(names, shares.tolist(), strict=True))
    return CapacitySelection(kept, reasons, scores, capacity, information)


def require_searchable(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        is_short = n_features <= MOST_FEATURES_SPELT_OUT
        count = f"{2**n_features - 1:,}" if is_short else f"2^{n_features} - 1"
        raise ValueError(
            f"{n_features:,} features have {count} subsets, but hellwig_capacity takes at most "
            f"{MOST_FEATURES} features. Drop some first, as with hellwig_parametric."
        )


def with_response(coded: Coded, response: Any, precomputed: bool | None) -> HostArray:
    """Each feature's correlation with the response."""
    if precomputed and hasattr(response, "keys"):
        response = by_column(response, coded.names, None, "response")
    values = coded.beside(response, "response")
    if precomputed:
        if np.abs(values).max() > 1 + ROUNDING:
            raise ValueError("With precomputed, response must hold correlations from -1 to 1.")
        return values
    if (values == values[0]).all():
        raise ValueError("response is constant, so it has no correlations.")
    is_response = (coded.columns == values).all(axis=1)
    coded.refuse(is_response, "is the response itself", "Drop it from the table.")
    X, y = coded.summary.centred(), Summary(values[None]).centred()[0]
    return np.clip(X @ y / np.sqrt(np.vecdot(X, X) * (y @ y)), -1, 1)


def best_subset(information: Information, progress: Progress) -> HostArray:
    """Try all subsets, a block at a time: the leading features are fixed, and the rest vary.

    Subsets are numbers with the first feature as their highest bit, so that the larger of two
    equally big subsets has the earlier features.
    """
    squares, strengths = information.squares, information.strengths
    n_varying = min(len(squares), FEATURES_PER_BLOCK)
    n_fixed, tails = len(squares) - n_varying, np.arange(1 << n_varying)
    varying = np.arange(n_fixed, len(squares))
    in_tails = members_of(tails, n_varying).T
    tail_sums = strengths[:, varying] @ in_tails
    tail_sums[varying] = np.where(in_tails, tail_sums[varying], np.inf)  # Others add nothing.

    def capacities(head: int) -> HostArray:
        fixed = np.flatnonzero(members_of(head, n_fixed))
        features = np.concatenate([fixed, varying])
        shares = tail_sums[features]
        shares += strengths[:, fixed].sum(axis=1)[features, None]
        totals = np.divide(squares[features, None], shares, out=shares).sum(axis=0)
        if head == 0:
            totals[0] = -np.inf  # The empty set.
        return totals

    def preference(head: int) -> tuple[int, int]:
        tied = head << n_varying | tails[capacities(head) >= good_enough]
        sizes = np.bitwise_count(tied)
        return -int(sizes.min()), int(tied[sizes == sizes.min()][-1])

    highest = np.array(run_tasks(lambda h: capacities(h).max(), range(1 << n_fixed), progress))
    good_enough = highest.max() * (1 - ROUNDING)
    heads = np.flatnonzero(highest >= good_enough).tolist()
    return members_of(max(run_tasks(preference, heads))[1], len(squares))


def members_of(subsets: Any, n_features: int) -> HostArray:
    return (np.asarray(subsets)[..., None] >> np.arange(n_features)[::-1] & 1).astype(bool)
