"""Weights for features, from 0 to 1 and summing to 1, to pass to a metric as `w`.

Named features, from a frame or a mapping, give a dict. Others give an array.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from gpuclust._core import as_floats, off_gpu
from gpuclust.features.correlation import correlations, read_numbers
from gpuclust.features.variation import read_amounts, variations
from gpuclust_kernels.runtime import HostArray, to_host

FeatureWeights = dict[Hashable, float] | HostArray


def variability_weights(table: Any) -> FeatureWeights:
    """Weigh features by their coefficients of variation, sd / |mean|.

    Parameters
    ----------
    table : DataFrame or array_like of shape (n_rows, n_features)
        Numbers in their original units. No column may have the mean 0, unless it is constant.

    Returns
    -------
    dict or ndarray
        Weights that add up to 1, for a metric's `w`. Named features give a dict.

    Examples
    --------
    >>> from gpuclust import features
    >>> features.variability_weights([[9, 7], [11, 13]]).round(2)
    array([0.25, 0.75])
    """
    coded = read_amounts(table)
    scores = variations(coded)
    problem = "has the mean 0, so its variation is infinite"
    coded.refuse(np.isinf(scores), problem, "Pass the data as it was before standardising.")
    return shares_of(scores, coded.schema.names, "coefficient of variation")


def correlation_weights(table: Any, *, precomputed: bool | None = None) -> FeatureWeights:
    """Weigh features by their sums of |r|, so that those which represent others count more.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Complete columns, none of them constant or nominal.
    precomputed : bool, optional
        Whether `table` is the matrix of correlations itself. One that looks like it is refused
        unless this is given.

    Returns
    -------
    dict or ndarray
        Weights that add up to 1, for a metric's `w`. Named features give a dict.

    Examples
    --------
    >>> from gpuclust import features
    >>> features.correlation_weights([[1, 2, 1], [2, 4, -2], [3, 6, 1]]).round(2)
    array([0.4, 0.4, 0.2])
    """
    coded = read_numbers(table)
    return shares_of(
        np.abs(correlations(coded, precomputed)).sum(axis=0), coded.schema.names, "sum"
    )


def structure_weights(table: Any) -> FeatureWeights:
    """Weigh features by their shares of the table's total.

    Parameters
    ----------
    table : DataFrame or array_like of shape (n_rows, n_features)
        Amounts of 0 or more, all in one unit.

    Returns
    -------
    dict or ndarray
        Weights that add up to 1, for a metric's `w`. Named features give a dict.

    Examples
    --------
    >>> from gpuclust import features
    >>> features.structure_weights([[2, 4], [3, 11]]).round(2)
    array([0.25, 0.75])
    """
    coded = read_amounts(table)
    coded.refuse(coded.columns < 0, "is negative", "Shares of a total need amounts of 0 or more.")
    totals = np.nansum(coded.columns / (np.nanmax(coded.columns) or 1), axis=1)
    return shares_of(totals, coded.schema.names, "column total")


def rank_weights(ranks: Any) -> FeatureWeights:
    """Weigh K features by their order of importance, in proportion to K + 1 - rank.

    Parameters
    ----------
    ranks : mapping or array_like of shape (n_features,)
        1 to K without ties, where 1 is the most important.

    Returns
    -------
    dict or ndarray
        Weights that add up to 1, for a metric's `w`. Named features give a dict.

    Examples
    --------
    >>> from gpuclust import features
    >>> features.rank_weights([2, 1, 4, 3]).round(2)
    array([0.3, 0.4, 0.1, 0.2])
    """
    values, names = read_scores(ranks, "ranks")
    if (absent := np.setdiff1d(np.arange(1, len(values) + 1), values)).size:
        raise ValueError(
            f"ranks must be 1 to {len(values)} without ties, but no feature has rank {absent[0]}."
        )
    return shares_of(len(values) + 1 - values, names, "rank")


def point_weights(points: Any) -> FeatureWeights:
    """Weigh K features by how K points were shared among them.

    Parameters
    ----------
    points : mapping or array_like of shape (n_features,)
        Numbers of 0 or more that add up to K. Fractions are allowed.

    Returns
    -------
    dict or ndarray
        Weights that add up to 1, for a metric's `w`. Named features give a dict.

    Examples
    --------
    >>> from gpuclust import features
    >>> features.point_weights([1.5, 0.5]).round(2)
    array([0.75, 0.25])
    """
    values, names = read_scores(points, "points")
    if not math.isclose(total := sum(values.tolist()), len(values), rel_tol=1e-6):
        raise ValueError(
            f"points must add up to {len(values)}, the number of features, but add up to "
            f"{total:.8g}. For scores of any total, use expert_weights."
        )
    return shares_of(values, names, "number of points")


def expert_weights(scores: Any) -> FeatureWeights:
    """Weigh features in proportion to scores of their importance.

    Parameters
    ----------
    scores : mapping or array_like of shape (n_features,)
        Numbers of 0 or more, on any scale.

    Returns
    -------
    dict or ndarray
        Weights that add up to 1, for a metric's `w`. Named features give a dict.

    Examples
    --------
    >>> from gpuclust import features
    >>> features.expert_weights({"price": 8, "size": 4, "age": 4})
    {'price': 0.5, 'size': 0.25, 'age': 0.25}
    """
    return shares_of(*read_scores(scores, "scores"), "score")


def read_scores(given: Any, argument: str) -> tuple[HostArray, list[Hashable] | None]:
    names = list(given.keys()) if hasattr(given, "keys") else None
    numbers = off_gpu(given, argument) if names is None else [given[n] for n in names]
    values = to_host(as_floats(numbers, argument))
    if values.ndim != 1 or not len(values):
        raise ValueError(
            f"{argument} must have a number for each feature, but has shape {values.shape}."
        )
    for j in np.flatnonzero(~(values >= 0) | np.isinf(values))[:1].tolist():
        raise ValueError(
            f"{argument} must be finite and at least 0, but that of feature "
            f"{names[j] if names else j!r} is {values[j]}."
        )
    return values.astype(np.float64), names


def shares_of(scores: HostArray, names: list[Hashable] | None, noun: str) -> FeatureWeights:
    if not scores.any():
        raise ValueError(f"Every {noun} is 0, so there is nothing to weigh the features by.")
    scores = scores / scores.max()  # Their sum might overflow.
    weights = scores / scores.sum()
    return weights if names is None else dict(zip(names, weights.tolist(), strict=True))
