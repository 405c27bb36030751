"""The nearest-neighbour chain algorithm (Murtagh 1983) on centroids.

It finishes what rounds leave. They stall where many clusters share a nearest neighbour, as with
ties, skewed weights or growing gaps, but a chain visits at most three clusters for each merge.
Unlike in the paper, most visits only revise a shortlist.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.hierarchy.merges import GONE, Job, Merges
from gpuclust_kernels.numba_backend.compiling import flag, kernel
from gpuclust_kernels.numba_backend.neighbours.centroids import Centroids, narrow_after
from gpuclust_kernels.numba_backend.neighbours.shortlists import Shortlists, search
from gpuclust_kernels.numba_backend.spatial.greedy import CELLS_PER_CALL
from gpuclust_kernels.numba_backend.spatial.rounds import (
    Gathered,
    History,
    ShortlistClusters,
    merge_pair,
    new_gathered,
    revise,
)
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError

# The counters: the chain's length, how many starts have been tried, and when they were sorted.
LENGTH, N_STARTED, SORTED_AT = range(3)

REACH = 1.9
"""A search stops at this many times the least value known. Heavy clusters' lists reach very far."""


class Chain(NamedTuple):
    """Each link's nearest is the next. A cluster's place counts only if that link is still it."""

    links: HostArray
    places: HostArray
    counters: HostArray
    gathered: Gathered
    caps: HostArray


def merge_along_chain(clusters: ShortlistClusters, job: Job) -> Merges:
    space, history, n, count = clusters.space, clusters.history, len(clusters.ids), clusters.n_alive
    links, places, counters = (np.zeros(size, np.int64) for size in (count, n, 3))
    chain = Chain(links, places, counters, new_gathered(space.lists), np.empty(n))
    merges, done, starts = Merges.empty(count - 1), 0, links[:0]
    while done < count - 1:
        # Rounds leave the traits of merged clusters in the index.
        is_stale = count - done <= space.stale_at or (space.stale_at and not len(starts))
        if is_stale or not space.n_indexed:
            space.index(np.where(history.successors == np.arange(n), history.successors, GONE))
        if counters[N_STARTED] == len(starts):
            starts = lightest_first(space.centroids, history)
            counters[N_STARTED], counters[SORTED_AT] = 0, count - done
        stop = count - max(space.stale_at, 1)
        state = space.centroids, space.structure, space.lists, history
        done = follow(*state, space.scratch_for_one(), chain, starts, merges, done, stop)
        if done == GONE:
            raise NonFiniteDistanceError
        job.progress(n - count + done, n - 1)
    return merges.renamed(space.ids)


def lightest_first(c: Centroids, history: History) -> HostArray:
    """A heavy cluster's nearest may be a light one far away. Similar sizes stay in k-d order."""
    alive = np.flatnonzero(history.successors == np.arange(len(c.ids)))
    return alive[np.frexp(c.sizes[alive])[1].astype(np.int16).argsort(kind="stable")]


@kernel
def follow(
    c: Centroids,
    index: Any,
    lists: Shortlists,
    history: History,
    scratch: Any,
    chain: Chain,
    starts: HostArray,
    merges: Merges,
    done: int,
    stop: int,
) -> int:
    """Go on for a while, up to `stop` merges. Returns their count, or GONE if no pair is left."""
    links, places, counters, gathered, caps = chain
    pairs_left = CELLS_PER_CALL // (c.rows.shape[1] + 32)
    while done < stop and pairs_left >= 0:
        while not counters[LENGTH]:
            if counters[N_STARTED] == len(starts):
                return done
            links[0] = start = starts[counters[N_STARTED]]
            # Starting from what has just merged would grow one cluster far beyond the others.
            is_unmoved = history.moved_at[start] >= counters[SORTED_AT]
            counters[LENGTH], places[start] = is_unmoved and history.successors[start] == start, 0
            counters[N_STARTED] += 1
        length, n_left = counters[LENGTH], len(links) - done
        a = links[length - 1]
        pairs_left -= 64
        if not revise(c, lists, history, gathered, a):
            tip, least = links[length - 1 : length], lists.values[a, 0]
            if length > 1:
                least = min(least, lists.values[links[length - 2], 0])
            caps[a] = REACH * least
            pairs_left -= search(index, c, lists, scratch, tip, flag(False), caps)
        history.listed_at[a], b = n_left, lists.partners[a]
        if b == GONE:
            return GONE
        # Rounding can bend the chain into a circle, all of whose links are then as good.
        if places[b] < length and links[places[b]] == b:
            counters[LENGTH], merges.heights[done] = places[b], lists.heights[a]
            a, b = (a, b) if c.ids[a] < c.ids[b] else (b, a)
            merges.lower[done], merges.higher[done] = a, b
            merge_pair(c, index, lists, history, a, b, n_left - 1)
            narrow_after(index, a, b)
            done += 1
        else:
            links[length], places[b], counters[LENGTH] = b, length, length + 1
    return done
