"""The orders in which merges are found, written once over any backend's searches.

They are reciprocal nearest neighbours (Murtagh 1983), the generic algorithm (Müllner 2011) and
Boruvka's spanning tree (1926). Unlike in the papers, ties follow one rule, so all agree.

Only a few numbers for each cluster live here, on the host. The data stays with the backend.
"""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust_kernels.formulas.ties import TIE_MARGIN, tie_keys
from gpuclust_kernels.hierarchy import union_find
from gpuclust_kernels.hierarchy.merges import GONE, Clusters, Eligible, Merges, Neighbours
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, Progress

SEARCHES_PER_CLUSTER = 16
"""Rounds give way to another schedule once they have cost this many searches for each cluster."""


def merge_in_rounds(
    clusters: Clusters, progress: Progress, is_hasty: bool = False
) -> tuple[Merges, HostArray]:
    """Merge all pairs of mutually nearest clusters at once, for as long as that pays.

    This needs a reducible linkage. Returns the merges, and the positions that are left. A caller
    with a fast way to finish `is_hasty`, and stops as soon as the latest rounds have not paid.
    """
    n = len(clusters.ids)
    tags, alive, stale = np.arange(n), np.arange(n), np.arange(n)
    heights, partners = np.empty(n), np.empty(n, np.int64)
    changed = np.zeros(n, bool)
    rounds: list[Merges] = []
    budget = SEARCHES_PER_CLUSTER * (n + 1000)
    while len(alive) > 1:
        budget -= len(stale) + 256 + len(alive) // 32  # The last two: this loop's own cost.
        if rounds and budget < 0:
            break
        heights[stale], partners[stale] = clusters.nearest(stale, Eligible(tags))
        if not np.isfinite(heights[stale]).all():
            raise NonFiniteDistanceError
        wanted = partners[alive]
        lower = alive[partners[wanted] == alive]
        lower = lower[clusters.ids[lower] < clusters.ids[partners[lower]]]
        if not len(lower):  # Rounding made the stored neighbours point in a circle.
            break
        pairs = Merges(lower, partners[lower], heights[lower])
        clusters.merge(pairs)
        rounds.append(pairs)
        tags[lower] = GONE
        changed[lower] = changed[pairs.higher] = True
        remains = tags[alive] != GONE
        stale, alive = alive[remains & changed[wanted]], alive[remains]
        changed[pairs.higher] = False
        if is_hasty:
            budget = min(budget, len(alive) // 2) + SEARCHES_PER_CLUSTER * len(lower)
        progress(n - len(alive), n - 1)
    return Merges.concatenate(rounds).renamed(clusters.ids), alive


def merge_greedily(clusters: Clusters, alive: HostArray, progress: Progress) -> Merges:
    """Merge the closest pair, again and again.

    A cluster answers only for its pairs with older ones. Those never change, so a stored
    neighbour is either still the nearest or, once merged away, a lower bound.
    """
    ids, n = clusters.ids, len(clusters.ids)
    ages = np.full(n, GONE)
    ages[alive] = n - 1 - ids[alive]  # Low ids answer for high ones, which spreads ties out.
    queue: list[tuple[Any, ...]] = []

    def search(queries: HostArray) -> None:
        heights, partners = clusters.nearest(queries, Eligible(ages, lower_only=True))
        for a, b, key, height in zip(queries, partners, tie_keys(heights), heights, strict=True):
            if b != GONE:
                low, high = (a, b) if ids[a] < ids[b] else (b, a)
                order = int(key), int(ids[low]), int(ids[high])
                heapq.heappush(queue, (*order, low, high, height, a, ages[a], b, ages[b]))

    merges = Merges.empty(len(alive) - 1)
    search(alive)
    done = 0
    while done < len(alive) - 1:
        if not queue:
            raise NonFiniteDistanceError
        *_, low, high, height, a, age_a, b, age_b = heapq.heappop(queue)
        if ages[a] != age_a:
            continue
        if ages[b] != age_b:
            search(np.array([a]))
            continue
        merges.lower[done], merges.higher[done], merges.heights[done] = low, high, height
        clusters.merge(merges.take(slice(done, done + 1)))
        ages[low], ages[high] = GONE, n + done
        done += 1
        search(np.array([high]))
        progress(n - len(alive) + done, n - 1)
    return merges.renamed(ids)


def span_by_boruvka(
    nearest_outside: Callable[[HostArray], Merges],
    forest: union_find.SpanningForest,
    compiled: Callable[[Any], Any],
    progress: Progress,
) -> Merges:
    """Join each group of rows to its nearest one, until a minimum spanning tree is left.

    `nearest_outside(groups)` gives edges from rows to their nearest in another group, or to GONE.
    If a group has any, its shortest is among them.
    """
    n, join = len(forest.ids), compiled(union_find.join_groups)
    n_groups = int(np.count_nonzero(forest.groups == np.arange(n)))
    while n_groups > 1:
        offered = nearest_outside(forest.groups)
        if not (n_joined := join(forest, offered, tie_keys(offered.heights), 0, n)):
            raise NonFiniteDistanceError
        n_groups -= n_joined
        progress(n - n_groups, n - 1)
    return forest.edges


def remembering(
    nearest: Callable[[HostArray, Eligible], Neighbours], n: int
) -> Callable[[HostArray], Merges]:
    """Make a `nearest_outside` that searches again only from rows that may still matter."""
    heights, partners = np.zeros(n), np.arange(n)

    def nearest_outside(groups: HostArray) -> Merges:
        stale = groups[partners] == groups  # Its old height is now a lower bound.
        shortest = np.full(n, np.inf)
        np.minimum.at(shortest, groups[~stale], heights[~stale])
        queries = np.flatnonzero(stale & (heights / TIE_MARGIN <= shortest[groups]))
        if len(queries):
            heights[queries], partners[queries] = nearest(queries, Eligible(groups))
        rows = np.flatnonzero(groups[partners] != groups)
        return Merges(rows, partners[rows], heights[rows])

    return nearest_outside
