"""The two halves of k-means, with the draws and the stopping rule of scikit-learn."""

import math
from typing import Any

from gpuclust._measuring import numpy_seconds
from gpuclust.partition._descent import Solution
from gpuclust.partition._leader_tables import squared_shifts
from gpuclust.partition._methods import CENTRE_RULES, CentreSearch
from gpuclust.partition._request import read_table
from gpuclust.partition._seeding import spread_rows
from gpuclust_kernels import BackendChoice, get_backend
from gpuclust_kernels.formulas.distances import EUCLIDEAN
from gpuclust_kernels.runtime import Array, HostArray, no_progress, to_host


def seed_rows(
    X: Array, k: int, weights: HostArray, random: Any, backend: BackendChoice = "auto"
) -> HostArray:
    """Greedy k-means++. It takes from a `RandomState` the numbers that scikit-learn would."""
    search = search_for(X, k, weights, backend)
    seeding = search.backend.seeding(search.source, weights, True)
    return spread_rows(seeding, weights, k, random, no_progress)


def descend_from(
    X: Array,
    start: HostArray,
    weights: HostArray,
    max_iter: int,
    tolerance: float,
    backend: BackendChoice = "auto",
) -> Solution:
    """Lloyd's method, until no row moves or the squared shifts add up to `tolerance` at most."""
    search = search_for(X, len(start), weights, backend)
    members, leaders = search.descent.members, search.given(start, len(start))
    tolerance = math.ldexp(tolerance, 2 * search.exponent)
    members.restart(len(start))
    n_iter, has_moved, is_small = 0, members.assign(leaders), False
    while has_moved and not is_small and n_iter < max_iter:
        if not members.sizes.all():
            raise ValueError("A cluster fell empty, and scikit-learn would refill it otherwise.")
        before, leaders = leaders, members.next_leaders(leaders)
        n_iter, has_moved = n_iter + 1, members.assign(leaders)
        is_small = squared_shifts(before, leaders).sum() <= tolerance
    n_iter += not is_small and n_iter < max_iter  # It counts the pass that finds no move.
    labels, converged = to_host(members.labels()), is_small or not has_moved
    return search.at_own_scale(Solution(leaders, labels, members.criterion(), n_iter, converged))


def search_for(X: Array, k: int, weights: HostArray, backend: BackendChoice) -> CentreSearch:
    X = read_table(X)
    engine = get_backend(backend, X, numpy_seconds(X.shape[0] * k, X.size // X.shape[0]))
    return CentreSearch(engine, X, CENTRE_RULES[EUCLIDEAN], weights, lambda: None)
