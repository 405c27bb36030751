"""Prim's spanning tree (Prim 1957), which reads each distance once.

The tie rule leaves only one minimum spanning tree, so Boruvka's method finds the same.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_kernels.hierarchy.merges import GONE, Job, Merges
from gpuclust_kernels.numba_backend.compiling import inlined, kernel, signed
from gpuclust_kernels.numba_backend.lanes import Pointer, at
from gpuclust_kernels.numba_backend.ordering import pair_rank, precedes, tie_key
from gpuclust_kernels.numba_backend.rowwise.reading import (
    Reader,
    narrowed,
    new_reader,
    new_scratch,
    read,
)
from gpuclust_kernels.numba_backend.tournament import NEVER
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError
from gpuclust_kernels.sources import Source

CELLS_PER_CALL = 1 << 28
SPAN = 128
JOINED = -1
"""The key of a target in the tree: no key is lower, and as an unsigned number none is higher."""


class Frontier(NamedTuple):
    """Each target's shortest edge into the tree."""

    keys: HostArray
    lengths: HostArray
    ends: HostArray


def spanning_tree(source: Source, job: Job) -> Merges:
    n, reader = len(source), new_reader(source)
    frontier = Frontier(np.full(n, NEVER), np.empty(n), np.zeros(n, np.int64))
    edges, newest, scratch = Merges.empty(n - 1), np.zeros(1, np.int64), new_scratch(reader, 1)
    frontier.keys[0], done = JOINED, 0
    while True:
        affordable = CELLS_PER_CALL // ((n - done) * (reader.cells.shape[1] + 16)) + 1
        stop = min(done + min(affordable, max((n - done) // 16, 256)), n - 1)
        if not grow(reader, frontier, newest, scratch, edges, done, stop):
            raise NonFiniteDistanceError
        job.progress(done := stop, n - 1)
        if done == n - 1:
            return edges
        if 16 * (n - done) < 15 * len(reader.targets):
            outside = frontier.keys != JOINED
            reader = narrowed(reader, source, reader.targets[outside])
            frontier = Frontier(*(values[outside] for values in frontier))


@kernel
def grow(
    reader: Reader,
    frontier: Frontier,
    newest: HostArray,
    scratch: HostArray,
    edges: Merges,
    done: int,
    stop: int,
) -> bool:
    n_targets, step = len(reader.targets), scratch.shape[1]
    for edge in range(done, stop):
        best_key, best_pair, best = NEVER, NEVER, GONE
        for first in range(0, n_targets, step):
            count = min(step, n_targets - first)
            if not read(reader, newest, first, first + count, scratch):
                return False
            for start in range(0, count, SPAN):
                span = first + start, min(SPAN, count - start)
                key = shorten_edges(frontier, *span, at(scratch, start), newest[0])
                if key != JOINED and key <= best_key:
                    pair, target = first_edge(frontier, reader.targets, *span, key)
                    if precedes(key, pair, best_key, best_pair):
                        best_key, best_pair, best = key, pair, target
        edges.lower[edge], edges.higher[edge] = best_pair >> 32, best_pair & 0xFFFFFFFF
        edges.heights[edge] = frontier.lengths[best]
        frontier.keys[best], newest[0] = JOINED, reader.targets[best]
    return True


@inlined
def shorten_edges(frontier: Frontier, first: int, count: int, distances: Pointer, end: int) -> int:
    """Try the edges from the newest row, and return the least key among these targets."""
    keys, lengths = at(frontier.keys, first), at(frontier.lengths, first)
    ends = at(frontier.ends, first)
    least, n_shorter = ~np.uint64(0), 0
    for j in range(count):  # Vectors are slow at stores that depend on the data, so look first.
        n_shorter += tie_key(distances[j]) - (end < ends[j]) < keys[j]
        least = min(least, np.uint64(keys[j]))
    for j in range(count if n_shorter else 0):
        key = tie_key(distances[j])
        if key - (end < ends[j]) < keys[j]:
            keys[j], lengths[j], ends[j] = key, distances[j], end
            least = min(least, np.uint64(key))
    return signed(least)


@inlined
def first_edge(
    frontier: Frontier, targets: HostArray, first: int, count: int, key: int
) -> tuple[int, int]:
    """The lowest pair of ids among these targets' edges with a key, and its target."""
    best_pair, best = NEVER, GONE
    for target in range(first, first + count):
        if at(frontier.keys, 0)[target] == key:
            pair = pair_rank(targets[target], frontier.ends[target])
            if pair < best_pair:
                best_pair, best = pair, target
    return best_pair, best
