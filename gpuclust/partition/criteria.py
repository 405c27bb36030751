"""Judge a partition by a criterion, which is lower for better ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import described, members_of, on_callers_device
from gpuclust._core.hints import MatrixLike
from gpuclust._frames.labels import as_grouping
from gpuclust._measuring import MetricChoice
from gpuclust._measuring.sources import part_of, read_source
from gpuclust.partition import _criteria
from gpuclust.partition._criteria import Criterion, UserCriterion
from gpuclust.partition._units import Units
from gpuclust_kernels import BackendChoice, Rows, Source
from gpuclust_kernels.formulas.catalogue import EUCLIDEAN_WITH_MISSING
from gpuclust_kernels.runtime import HostArray

CriterionChoice = str | Callable[[Any, HostArray], float]

CRITERIA: dict[str, Callable[[Units], Criterion]] = {
    "ward": _criteria.Ward,
    "centroid_distance": _criteria.CentroidDistance,
    "within_sum": _criteria.WithinSum,
    "medoid_sum": _criteria.MedoidSum,
    "diameter": _criteria.Diameter,
}

MOST_PAIRS = 10**10


@on_callers_device
def criterion_value(
    X: MatrixLike,
    labels: ArrayLike,
    criterion: CriterionChoice = "ward",
    *,
    metric: MetricChoice | None = None,
    backend: BackendChoice = "auto",
    **params: Any,
) -> float:
    """Compute a clustering objective, such as the inertia, for given labels.

    Criteria about means take linear time on observations. The others measure each pair within a
    cluster, in linear memory, and refuse more than 10^10 such pairs.

    Parameters
    ----------
    X : array_like
        Observations, condensed distances, or square ones with `metric="precomputed"`.
    labels : array_like of shape (n_rows,)
        Each row's cluster, as numbers or text. Rows labelled -1 are left out.
    criterion : str or callable, default "ward"
        "ward" is the inertia, which sums the squared distances to the clusters' means, and
        "centroid_distance" sums the unsquared ones. "within_sum" sums the distances of all pairs
        within clusters, and "medoid_sum" those to the clusters' medoids. "diameter" is the largest
        distance within a cluster. A function is called as `criterion(X, labels)`, with labels from
        0.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Means need the default, which is Euclidean.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute distances.
    **params
        The metric's parameters.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from gpuclust import partition
    >>> partition.criterion_value([[0], [2], [10], [12]], [0, 0, 1, 1])
    4.0
    """
    rule = read_criterion(criterion, X, metric, params, backend)
    rows, (_, codes, sizes) = as_grouping(labels, len(rule.units)).clustered()
    if rows is not None and callable(criterion):
        rule = UserCriterion(rule.units, partial(criterion, part_of(X, rows, metric)))
    if rule.needs_pairs and (n_pairs := (sizes * (sizes - 1) // 2).sum()) > MOST_PAIRS:
        raise ValueError(
            f"These clusters hold {n_pairs:,} pairs, but {criterion} takes at most "
            f'{MOST_PAIRS:,}. Pass a sample of the rows, or use "ward".'
        )
    clusters = members_of(codes, len(sizes))
    costs = [rule.cost(members if rows is None else rows[members]) for members in clusters]
    return rule.value(codes, np.array(costs))


def read_criterion(
    choice: CriterionChoice,
    X: Any,
    metric: MetricChoice | None,
    params: dict[str, Any],
    backend: BackendChoice,
) -> Criterion:
    if not callable(choice) and (not isinstance(choice, str) or choice not in CRITERIA):
        raise ValueError(
            f"Unknown criterion {described(choice)}. Choose from {', '.join(CRITERIA)}, "
            "or pass a function."
        )
    units = Units(read_source(X, metric, params, "X"), backend)
    if callable(choice):
        return UserCriterion(units, partial(choice, X))
    if choice in ("ward", "centroid_distance"):
        require_means(choice, units.source)
    return CRITERIA[choice](units)


def require_means(name: str, source: Source) -> None:
    if isinstance(source, Rows) and source.geometry != "euclidean":
        metric = source.measure.metric
        given = "those of rows with gaps" if metric in EUCLIDEAN_WITH_MISSING else metric.name
        fault = f"is defined for Euclidean distances, not {given}"
        fault = "needs dense rows" if source.is_sparse and metric.geometry == "euclidean" else fault
    elif not isinstance(source, Rows) and name != "ward":
        fault = "needs observations, not distances"
    else:
        return
    raise ValueError(f'The criterion {name} {fault}. "medoid_sum" works with any measure.')


def require_allowed(value: float) -> None:
    if value == math.inf:
        raise ValueError("criterion returned inf for every partition that the search met.")
