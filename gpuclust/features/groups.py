"""Group correlated features, and keep one of each group.

`representatives` cuts a tree of the features. `hellwig_parametric` is Hellwig's parametric method
of central and satellite features, with ties going to the earlier feature.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from gpuclust._core import as_count, as_length, listed
from gpuclust._core.reprs import short_repr
from gpuclust._stored.marking import stored
from gpuclust.features.correlation import (
    ROUNDING,
    MeasureName,
    correlations,
    feature_distances,
    read_numbers,
)
from gpuclust.features.selection import Selection
from gpuclust.hierarchy import cut, linkage
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.runtime import HostArray

GroupingName = Literal["average", "single", "complete", "weighted"]


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class GroupSelection(Selection):
    """The `Selection` that `representatives` returns.

    Attributes
    ----------
    groups
        For each kept feature, the others that it stands for.
    """

    groups: dict[Hashable, list[Hashable]]


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class ParametricSelection(GroupSelection):
    """The `GroupSelection` that `hellwig_parametric` returns.

    Attributes
    ----------
    threshold
        The number that the correlations were compared with.
    """

    threshold: float


def representatives(
    table: Any,
    n_groups: int,
    *,
    measure: MeasureName = "absolute",
    method: GroupingName = "average",
    precomputed: bool | None = None,
) -> GroupSelection:
    """Select features by clustering them on their correlations, and keeping one of each group.

    The member that is closest to the rest of its group is kept. Of members that tie, as those of a
    pair always do, it is the one farthest from the other groups.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Complete columns, none of them constant or nominal.
    n_groups : int
        How many features to keep.
    measure : {"absolute", "squared", "root"}, default "absolute"
        1 - |r|, 1 - r^2, or the square root of that.
    method : {"average", "single", "complete", "weighted"}, default "average"
        The linkage.
    precomputed : bool, optional
        Whether `table` is the matrix of correlations itself. One that looks like it is refused
        unless this is given.

    Returns
    -------
    GroupSelection
        With `kept` and `groups`. Its `scores` are each feature's summed distance to its group.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import features
    >>> table = pd.DataFrame({"a": [1, 2, 3, 4], "b": [2, 4, 6, 9], "c": [1, -1, -1, 1]})
    >>> features.representatives(table, 2).groups
    {'a': ['b'], 'c': []}
    """
    require_choice(method, "method", get_args(GroupingName))
    distances = feature_distances(table, measure, precomputed=precomputed)
    names, D = distances.names, distances.values
    n_groups = as_count(n_groups, "n_groups", len(names))
    labels = cut(linkage(D, method, "precomputed"), n_groups)
    together = labels[:, None] == labels
    inside, outside = D.sum(axis=1, where=together), D.sum(axis=1, where=~together)
    reasons, groups = dict.fromkeys(names, ""), {}
    for label in range(n_groups):
        members = np.flatnonzero(labels == label)
        chosen = highest(outside, highest(-inside, members))[0]
        others = members[members != chosen]
        groups[names[chosen]] = group = [names[j] for j in others]
        reasons[names[chosen]] = f"represents {listed(group)}" if group else "a group of its own"
        for j in others:
            reasons[names[j]] = f"represented by {names[chosen]}, at distance {D[chosen, j]:.4g}"
    scores = dict(zip(names, inside.tolist(), strict=True))
    return GroupSelection([name for name in names if name in groups], reasons, scores, groups)


def hellwig_parametric(
    table: Any,
    threshold: float | str = 0.7,
    *,
    alpha: float = 0.05,
    precomputed: bool | None = None,
    n_rows: int | None = None,
) -> ParametricSelection:
    """Drop strongly correlated features by Hellwig's parametric method.

    The feature with the largest sum of |r| is central, and those whose |r| with it is above the
    threshold are its satellites. Without any, it is isolated. They are all set aside, and the step
    repeats. The central and the isolated features are kept.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Complete columns, none of them constant or nominal.
    threshold : float, "minimax" or "significance", default 0.7
        A number from 0 to 1, the least of the features' strongest correlations, or the least
        correlation that is significant in a two-sided t test.
    alpha : float, default 0.05
        The level of that test.
    precomputed : bool, optional
        Whether `table` is the matrix of correlations itself. One that looks like it is refused
        unless this is given.
    n_rows : int, optional
        For that test, the number of rows behind precomputed correlations.

    Returns
    -------
    ParametricSelection
        With `kept` and `groups`. Its `scores` are each feature's sum when it was set aside.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import features
    >>> table = pd.DataFrame({"a": [1, 2, 3, 4], "b": [2, 4, 6, 9], "c": [1, -1, -1, 1]})
    >>> features.hellwig_parametric(table).groups
    {'b': ['a'], 'c': []}
    """
    coded = read_numbers(table)
    names, strengths = coded.names, np.abs(correlations(coded, precomputed))
    if n_rows is None and not precomputed:
        n_rows = coded.columns.shape[1]
    threshold = read_threshold(threshold, strengths, alpha, n_rows)
    left, sums = np.arange(len(names)), strengths.sum(axis=0)
    reasons, scores, groups = dict.fromkeys(names, ""), dict.fromkeys(names, 0.0), {}
    while len(left):
        central = highest(sums, left)[0]
        leaves = (strengths[central, left] > threshold + ROUNDING) | (left == central)
        for j in left[leaves]:
            scores[names[j]] = float(sums[j])
            reasons[names[j]] = f"satellite of {names[central]}, |r| = {strengths[central, j]:.4g}"
        groups[names[central]] = satellites = [names[j] for j in left[leaves] if j != central]
        reasons[names[central]] = (
            f"central, with the satellites {listed(satellites)}"
            if satellites
            else f"isolated: no |r| with a remaining feature is above {threshold:.4g}"
        )
        sums -= strengths[left[leaves]].sum(axis=0)
        left = left[~leaves]
    kept = [name for name in names if name in groups]
    return ParametricSelection(kept, reasons, scores, groups, threshold)


def highest(sums: HostArray, among: HostArray) -> HostArray:
    """The features that tie for the highest sum. Sums over more features round more."""
    return among[sums[among] >= sums[among].max() - ROUNDING * len(sums)]


def read_threshold(threshold: Any, strengths: HostArray, alpha: Any, n_rows: Any) -> float:
    if not isinstance(threshold, str):
        if as_length(threshold, "threshold") > 1:
            raise ValueError(f"threshold must be from 0 to 1, but is {threshold}.")
        return float(threshold)
    require_choice(threshold, "threshold", ("minimax", "significance"))
    if threshold == "minimax":
        return float((strengths - np.eye(len(strengths))).max(axis=1).min())
    if n_rows is None:
        raise ValueError("Pass n_rows, the number of rows that the correlations came from.")
    if not 0 < as_length(alpha, "alpha") < 1:
        raise ValueError(f"alpha must be between 0 and 1, but is {alpha}.")
    from scipy.special import stdtrit

    freedom = as_count(n_rows, "For a test of significance, n_rows", lowest=3) - 2
    t = -float(stdtrit(freedom, alpha / 2))
    return t / math.hypot(t, math.sqrt(freedom))
