"""The best of all partitions, for few rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressBar, ProgressChoice, as_count, like_input, on_callers_device
from gpuclust._core.reprs import short_repr
from gpuclust._measuring import MetricChoice
from gpuclust._stored.marking import stored
from gpuclust.partition._enumeration import find_minimisers
from gpuclust.partition.criteria import CriterionChoice, read_criterion, require_allowed
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.runtime import Array

MOST_ROWS = 100
MOST_PARTITIONS = 10**8
MOST_CALLS = 10**6
"""The limit for a user's function, which sees every partition."""

MOST_ROWS_TO_COUNT = 100_000
MOST_ROWS_TIMES_CLUSTERS = 25_000_000


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class OptimalPartition:
    """The optimal partitions that `exhaustive` returns.

    Attributes
    ----------
    labels
        The first of the minimisers. Clusters are numbered from 0 by first appearance.
    criterion
        The least value of the criterion.
    minimisers
        A row of int8 labels for each partition that ties with the best, in sorted order.
    n_minimisers
        How many tie. Only `max_minimisers` can make `minimisers` shorter than this.
    n_partitions
        How many partitions there are.
    """

    labels: Array
    criterion: float
    minimisers: Array
    n_minimisers: int
    n_partitions: int


def count_partitions(n: int, k: int) -> int:
    """Count the ways to split n rows into k clusters: Stirling's number of the second kind.

    Parameters
    ----------
    n : int
        The number of rows. It takes k powers of long integers, so n may be at most 100,000.
    k : int
        The number of clusters. n * k may be at most 25 million.

    Returns
    -------
    int
        The exact count.

    Examples
    --------
    >>> from gpuclust import partition
    >>> partition.count_partitions(10, 3)
    9330
    """
    n, k = as_count(n, "n", lowest=0), as_count(k, "k", lowest=0)
    if k >= n or k < 2:
        return int(k == n or 0 < k < n)
    if n > MOST_ROWS_TO_COUNT or n * k > MOST_ROWS_TIMES_CLUSTERS:
        raise ValueError(
            f"The count for n={n} and k={k} is too long to compute exactly. n may be at most "
            f"{MOST_ROWS_TO_COUNT:,}, and n * k at most {MOST_ROWS_TIMES_CLUSTERS:,}."
        )
    onto = sum((-1) ** (k - i) * math.comb(k, i) * i**n for i in range(k + 1))
    return onto // math.factorial(k)


@on_callers_device
def exhaustive(
    X: ArrayLike,
    n_clusters: int,
    criterion: CriterionChoice = "ward",
    *,
    metric: MetricChoice | None = None,
    max_partitions: int | None = None,
    max_minimisers: int = 1_000_000,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> OptimalPartition:
    """Find the globally optimal partitions of a small table, by branch and bound.

    At worst the time grows with `count_partitions`. Partitions are skipped in groups where their
    first rows alone cost more than the best one found, which usually leaves very few.

    Parameters
    ----------
    X : array_like
        Observations, condensed distances, or square ones with `metric="precomputed"`, of at most
        100 rows.
    n_clusters : int
        From 1 to the number of rows.
    criterion : str or callable, default "ward"
        The objective to minimise: the inertia, or another of `criterion_value`.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Euclidean if none is named.
    max_partitions : int, optional
        Refuse to start if there are more: by default 10^8, or 10^6 for a function.
    max_minimisers : int, default 1,000,000
        The most tied partitions to list. All are counted.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    OptimalPartition
        With the best `labels`, their `criterion`, and all partitions that tie with them.

    Examples
    --------
    >>> from gpuclust import partition
    >>> found = partition.exhaustive([[0], [2], [10], [12]], 2)
    >>> found.labels, found.criterion
    (array([0, 0, 1, 1]), 4.0)
    """
    if max_partitions is None:
        max_partitions = MOST_CALLS if callable(criterion) else MOST_PARTITIONS
    limit = as_count(max_partitions, "max_partitions")
    room = as_count(max_minimisers, "max_minimisers")
    rule = read_criterion(criterion, X, metric, params, backend)
    k = as_count(n_clusters, "n_clusters", len(rule.units))
    n_partitions = count_within(len(rule.units), k, limit)
    with ProgressBar(progress, "exhaustive search") as report:
        found = find_minimisers(rule, k, room, report)
    require_allowed(found.least)
    minimisers = found.listed(k)
    labels = minimisers[0].astype(np.int64)
    return OptimalPartition(
        like_input(labels, X),
        rule.value(labels, rule.costs(labels, k)),
        like_input(minimisers, X),
        int(found.counts.total()),
        n_partitions,
    )


def count_within(n: int, k: int, limit: int) -> int:
    if n > MOST_ROWS:
        raise ValueError(
            f"Exhaustive search takes at most {MOST_ROWS} rows, but X has {n:,}. "
            "Use relocate or kleaders."
        )
    if (count := count_partitions(n, k)) > limit:
        raise ValueError(
            f"{n} rows have {count:,} partitions into {k} clusters, but max_partitions is "
            f"{limit:,}. Use relocate or kleaders, or raise max_partitions."
        )
    return count
