"""Transfers and swaps of rows, for any criterion and measure (Banfield and Bassill 1977, AS 113).

They alternate between a phase of transfers and one of swaps. Here each step weighs both kinds and
takes the best of all, which `_neighbours` finds from lower bounds.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import as_count, like_input, on_callers_device, read_generator
from gpuclust._core.progress import ProgressBar, ProgressChoice
from gpuclust._core.reprs import short_repr
from gpuclust._frames.labels import as_grouping
from gpuclust._measuring import MetricChoice
from gpuclust._stored.marking import stored
from gpuclust.partition import _request
from gpuclust.partition._criteria import Criterion
from gpuclust.partition._methods import Steps
from gpuclust.partition._neighbours import LocalSearch
from gpuclust.partition._seeding import spread_rows
from gpuclust.partition._units import in_range
from gpuclust.partition.criteria import CriterionChoice, read_criterion, require_allowed
from gpuclust_kernels import BackendChoice, Matrix
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.runtime import Array, HostArray, require_memory

MOST_ROWS = 2000
MOST_ROWS_FOR_A_FUNCTION = 200
USUAL_STARTS = 10
MOST_MATRICES = 12
"""How many n x n matrices there are at worst, while one large cluster's table is made."""


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class RelocatedPartition:
    """The local optimum that `relocate` returns.

    Attributes
    ----------
    labels
        Each row's cluster, from 0. No cluster is empty.
    criterion
        The criterion's value.
    n_iter
        The best start's moves and swaps.
    converged
        False if `max_iter` stopped that start while it could still improve.
    n_best
        How many of the starts reached this criterion.
    """

    labels: Array
    criterion: float
    n_iter: int
    converged: bool
    n_best: int = 1


@on_callers_device
def relocate(
    X: ArrayLike,
    n_clusters: int,
    criterion: CriterionChoice = "ward",
    *,
    metric: MetricChoice | None = None,
    init: str | ArrayLike = "k-means++",
    n_init: int | None = None,
    max_iter: int = 10_000,
    random_state: int | np.random.Generator | None = 0,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> RelocatedPartition:
    """Minimise any clustering objective by local search, moving one row or swapping two.

    Each step makes the best such change, until none lowers the objective. A step weighs all n^2 / 2
    swaps, and a start can take about n steps. So X may have at most 2,000 rows, or 200 if the
    criterion is a function. Memory grows with n^2.

    Parameters
    ----------
    X : array_like
        Observations, condensed distances, or square ones with `metric="precomputed"`.
    n_clusters : int
        From 1 to the number of rows. "k-means++" needs as many distinct rows.
    criterion : str or callable, default "ward"
        The objective to minimise: the inertia, or another of `criterion_value`.
    metric : str, optional
        Any metric of `pdist`, or "precomputed". Means need the default, which is Euclidean.
    init : "k-means++", "random" or array_like of shape (n_rows,), default "k-means++"
        Start from the rows' nearest seeds, from random clusters of equal size, or from labels.
        A row labelled -1 starts in the cluster of its nearest row that has one.
    n_init : int, optional
        How many starts to make: by default 10, or 1 from given labels. The best is kept.
    max_iter : int, default 10,000
        The most steps from one start.
    random_state : int, numpy.random.Generator or None, default 0
        The seed. None gives a different result each time.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters.

    Returns
    -------
    RelocatedPartition
        With `labels` and their `criterion`.

    References
    ----------
    Banfield and Bassill (1977), Algorithm AS 113: a transfer for non-hierarchical classification,
    Applied Statistics 26.

    Examples
    --------
    >>> from gpuclust import partition
    >>> found = partition.relocate([[0], [2], [10], [12]], 2, "diameter", init=[0, 1, 1, 1])
    >>> found.labels, found.criterion
    (array([0, 0, 1, 1]), 2.0)
    """
    usual = USUAL_STARTS if isinstance(init, str) else 1
    n_init = usual if n_init is None else as_count(n_init, "n_init")
    given = _request.is_given(init, n_init, "labels")
    max_iter, random = as_count(max_iter, "max_iter"), read_generator(random_state)
    rule = read_criterion(criterion, X, metric, params, backend)
    n = len(rule.units)
    k = as_count(n_clusters, "n_clusters", n)
    require_few_rows(n, k, callable(criterion))

    with ProgressBar(progress, "relocation") as report:
        steps, matrix = Steps(report, n_init), rule.units.matrix

        def first_labels() -> HostArray:
            if given:
                return given_labels(init, matrix[:n, :n], k)
            if init == "random":
                return random.permutation(n) % k
            return seeded_labels(matrix, k, criterion == "ward", random, steps)

        found = [descend(rule, first_labels(), k, max_iter, steps) for _ in range(n_init)]

    require_allowed(least := min(start.criterion for start in found))
    tied = [start for start in found if start.criterion <= least + rule.margin(least)]
    return replace(tied[0], labels=like_input(tied[0].labels, X), n_best=len(tied))


def require_few_rows(n: int, k: int, is_function: bool) -> None:
    route = "Use kleaders, which takes any number of rows and any metric."
    if n > (limit := MOST_ROWS_FOR_A_FUNCTION if is_function else MOST_ROWS):
        kind = "a function" if is_function else "this criterion"
        raise ValueError(
            f"Relocation takes at most {limit:,} rows with {kind}, but X has {n:,}. {route}"
        )
    require_memory(8 * MOST_MATRICES * n * (n + k), f"Relocating {n:,} rows", route)


def given_labels(init: Any, matrix: HostArray, k: int) -> HostArray:
    rows, (names, codes, _) = as_grouping(init, len(matrix), "init").clustered("init")
    if len(names) != k:
        raise ValueError(f"init has {len(names)} clusters, but n_clusters is {k}.")
    if rows is None:
        return codes
    labels = codes[closest(matrix[:, rows]).partners]
    labels[rows] = codes
    return labels


def seeded_labels(
    matrix: HostArray, k: int, squared: bool, random: np.random.Generator, steps: Steps
) -> HostArray:
    host, n = ArrayBackend(), len(matrix) - 1
    cells = in_range(matrix, 2 if squared else 1).ravel()
    source, weights = Matrix(cells, np.arange(n) * (n + 1)), np.ones(n)
    seeds = spread_rows(host.seeding(source, weights, squared), weights, k, random, steps.seeded)
    labels = closest(matrix[:n, seeds])[1]
    labels[seeds] = np.arange(k)
    return labels


def descend(
    criterion: Criterion, labels: HostArray, k: int, max_iter: int, steps: Steps
) -> RelocatedPartition:
    here, n_iter = LocalSearch(criterion, labels, k), 0
    while (swap := here.best_swap()) and n_iter < max_iter:
        here.step(*swap)
        n_iter += 1
        steps.tick()
    steps.finish_start()
    return RelocatedPartition(here.labels.copy(), here.value, n_iter, swap is None)
