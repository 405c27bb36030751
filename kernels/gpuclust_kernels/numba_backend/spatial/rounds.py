"""Rounds of reciprocal nearest neighbours (`schedules.merge_in_rounds`) on centroids.

A merged cluster inherits both shortlists, and the Lance-Williams update of both lower bounds, so
most searches need not be repeated.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas.linkages import Merge, merged_share, ward
from gpuclust_kernels.formulas.ties import TIE_MARGIN
from gpuclust_kernels.hierarchy.merges import GONE, Eligible, Job, Merges, Neighbours
from gpuclust_kernels.numba_backend.compiling import inlined, kernel, signed
from gpuclust_kernels.numba_backend.lanes import inline_formula
from gpuclust_kernels.numba_backend.neighbours.centroids import (
    Centroids,
    absorb,
    prefetch_centroid,
    record_merge,
    value_between,
)
from gpuclust_kernels.numba_backend.neighbours.index import CentroidIndex, run_parts
from gpuclust_kernels.numba_backend.neighbours.shortlists import (
    Shortlists,
    clear,
    insert,
    make_partner,
)
from gpuclust_kernels.runtime import HostArray, Namespace, Value


class History(NamedTuple):
    """What became of each cluster. Time counts down, as the number of clusters left."""

    successors: HostArray
    absorbed: HostArray  # Whose list a cluster has yet to take in.
    moved_at: HostArray
    listed_at: HostArray
    size_range: tuple[float, float]


class ShortlistClusters:
    """Clusters under a reducible linkage: those outside a list never come below its bound."""

    def __init__(self, space: CentroidIndex, job: Job) -> None:
        self.space, self.ids = space, space.ids
        self.n_alive = n = len(self.ids)
        times, size_range = np.full((2, n), n), (float(job.sizes.min()), float(job.sizes.sum()))
        self.history = History(np.arange(n), np.full(n, GONE), times[0], times[1], size_range)

    def nearest(self, queries: HostArray, eligible: Eligible) -> Neighbours:
        space = self.space
        if not space.n_indexed:
            space.index(eligible.tags)
            space.search_all()
        elif len(unsure := self.revise_all(queries)):
            if self.n_alive <= space.stale_at:
                space.index(eligible.tags)
            space.search(unsure, lower_only=False)
        self.history.listed_at[queries] = self.n_alive
        return Neighbours(space.lists.heights[queries], space.lists.partners[queries])

    def revise_all(self, queries: HostArray) -> HostArray:
        per_task = 50_000 // (self.space.n_features + 16)
        return np.concatenate(run_parts(self.revise, queries, per_task))

    def revise(self, queries: HostArray) -> HostArray:
        lists, is_unsure = self.space.lists, np.empty(len(queries), bool)
        revise_lists(
            self.space.centroids, lists, self.history, new_gathered(lists), queries, is_unsure
        )
        return queries[is_unsure]

    def merge(self, pairs: Merges) -> None:
        space = self.space
        self.n_alive -= len(pairs.lower)
        state = space.centroids, space.structure, space.lists, self.history
        merge_pairs(*state, pairs, self.n_alive)


class Gathered(NamedTuple):
    """Scratch space for two lists' candidates."""

    candidates: HostArray
    values: HostArray


def new_gathered(lists: Shortlists) -> Gathered:
    room = 2 * lists.candidates.shape[1]
    return Gathered(np.empty(room, np.int64), np.empty(room))


def merged_bound(
    xp: Namespace,
    by_size: Value,
    inertial: Value,
    spreads: Value,
    to_a: Value,
    to_b: Value,
    between: Value,
    size_a: Value,
    size_b: Value,
    least_size: Value,
    largest_size: Value,
) -> Value:
    """The update of two lower bounds under a form. Reducibility alone keeps the lesser."""
    # Ward's update is monotonic in the other cluster's size, so its extremes bound it.
    merges = (Merge(to_a, to_b, between, size_a, size_b, s) for s in (least_size, largest_size))
    by_ward = xp.minimum(*(ward(xp, merge) for merge in merges))
    share = merged_share(xp, by_size, size_a, size_b)
    by_mean, lesser = share * to_a + (1 - share) * to_b, xp.minimum(to_a, to_b)
    bound = xp.where(inertial & by_size & ~spreads, by_ward, lesser)
    return xp.maximum(lesser, xp.where(spreads & ~inertial, by_mean, bound))


bound_after = inline_formula(merged_bound, n_flags=3)


@kernel
def merge_pairs(
    c: Centroids,
    index: Any,
    lists: Shortlists,
    history: History,
    pairs: Merges,
    n_left: int,
) -> None:
    for pair in range(len(pairs.lower)):
        merge_pair(c, index, lists, history, pairs.lower[pair], pairs.higher[pair], n_left)


@inlined
def merge_pair(
    c: Centroids, index: Any, lists: Shortlists, history: History, a: int, b: int, n_left: int
) -> None:
    """Merge a into b, its partner. The list of b must be revised before it merges again."""
    bounds, sizes = lists.lower_bounds, (c.sizes[a], c.sizes[b], history.size_range)
    bounds[b] = bound_after(c.form, bounds[a], bounds[b], lists.values[a, 0], sizes)
    absorb(c, a, b)
    record_merge(index, c, a, b, b)
    history.successors[a], history.absorbed[b], history.moved_at[b] = b, a, n_left


@kernel
def revise_lists(
    c: Centroids,
    lists: Shortlists,
    history: History,
    gathered: Gathered,
    queries: HostArray,
    is_unsure: HostArray,
) -> None:
    for index, query in enumerate(queries):
        is_unsure[index] = not revise(c, lists, history, gathered, query)


@inlined
def revise(
    c: Centroids, lists: Shortlists, history: History, gathered: Gathered, query: int
) -> bool:
    """List the clusters that the candidates are now part of, and measure what has moved.

    Returns whether the first is sure to be the nearest.
    """
    (successors, absorbed, moved_at, listed_at, _), (candidates, values) = history, gathered
    count, lower_bound = 0, lists.lower_bounds[query]
    for owner in (query, absorbed[query]):
        for rank in range(0 if owner == GONE else lists.values.shape[1]):
            candidate = signed(lists.candidates[owner, rank])
            if candidate == GONE:
                break
            while successors[candidate] != candidate:
                successors[candidate] = candidate = successors[successors[candidate]]
            is_new = candidate != query
            for other in candidates[:count]:
                is_new &= other != candidate
            has_moved = min(moved_at[query], moved_at[candidate]) < listed_at[query]
            candidates[count] = candidate
            values[count] = np.nan if has_moved else lists.values[owner, rank]
            count += is_new
    clear(lists, query)
    for place, candidate in enumerate(candidates[:count]):
        if place + 1 < count and np.isnan(values[place + 1]):
            prefetch_centroid(c, candidates[place + 1])
        value = value_between(c, query, candidate) if np.isnan(values[place]) else values[place]
        if value < np.inf:
            lower_bound = min(lower_bound, insert(lists, query, candidate, value))
    make_partner(lists, query, signed(0))
    lists.lower_bounds[query], absorbed[query] = lower_bound, GONE
    return lists.values[query, 0] * TIE_MARGIN < lower_bound
