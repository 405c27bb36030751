"""Union-find, and the loops over merges that use it.

They are plain Python, which a backend may compile.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_kernels.formulas.ties import pair_rank, precedes
from gpuclust_kernels.hierarchy.merges import GONE, Merges
from gpuclust_kernels.runtime import HostArray


class SpanningForest(NamedTuple):
    """Groups of rows, each named by its first, and the edges that have joined them.

    The edge by which group g joined an earlier one is at g - 1, so that threads need no common
    count. `shortest` is scratch space, which is all GONE between calls.
    """

    ids: HostArray
    groups: HostArray
    edges: Merges
    shortest: HostArray


def new_spanning_forest(ids: HostArray) -> SpanningForest:
    return SpanningForest(
        ids, np.arange(len(ids)), Merges.empty(len(ids) - 1), np.full(len(ids), GONE)
    )


def find_root(parents: HostArray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def join_groups(
    forest: SpanningForest, offered: Merges, keys: HostArray, first: int, last: int
) -> int:
    """Add each group's shortest offered edge, and return how many were new. It overwrites `keys`.

    The groups at both ends must lie within the rows from `first` to `last`.
    """
    ids, groups, edges, shortest = forest
    rows, partners, heights = offered
    for edge in range(len(rows)):
        if partners[edge] == GONE:
            continue
        best = shortest[groups[rows[edge]]]
        if best != GONE:
            rank = pair_rank(ids[rows[edge]], ids[partners[edge]])
            best_rank = pair_rank(ids[rows[best]], ids[partners[best]])
            if precedes(keys[best], best_rank, keys[edge], rank):
                continue
        shortest[groups[rows[edge]]] = edge
    count = 0
    for edge in range(len(rows)):
        group, keys[count] = groups[rows[edge]], edge
        is_shortest = shortest[group] == edge
        shortest[group] = GONE if is_shortest else shortest[group]
        count += is_shortest
    n_joined = 0
    for edge in keys[:count]:
        root, other_root = find_root(groups, rows[edge]), find_root(groups, partners[edge])
        groups[max(root, other_root)] = min(root, other_root)
        if root != other_root:
            a, b, place = ids[rows[edge]], ids[partners[edge]], max(root, other_root) - 1
            edges.lower[place], edges.higher[place] = min(a, b), max(a, b)
            edges.heights[place] = heights[edge]
            n_joined += 1
    for row in range(first, last):
        groups[row] = groups[groups[row]]  # Parents come first, so they already hold the root.
    return n_joined


def delay_parents(lower: HostArray, higher: HostArray, ranks: HostArray, latest: HostArray) -> bool:
    """Raise each merge's rank to its children's. Returns whether any rank changed."""
    delayed = False
    for merge in range(len(ranks)):
        children = max(latest[lower[merge]], latest[higher[merge]])
        if children > ranks[merge]:
            ranks[merge] = children
            delayed = True
        latest[higher[merge]] = ranks[merge]
    return delayed


def number_clusters(lower: HostArray, higher: HostArray, parents: HostArray, Z: HostArray) -> None:
    """Fill in SciPy's cluster numbers and row counts, for merges named by member rows.

    `parents` has a place for each row. A root's holds the complement of its number and size, which
    spares two cache misses. The smaller tree goes under the larger, so paths stay short.
    """
    n = len(lower) + 1
    for row in range(n):
        parents[row] = ~(row << 32 | 1)
    for merge in range(n - 1):
        a, b = lower[merge], higher[merge]
        while parents[a] >= 0:
            a = parents[a]
        while parents[b] >= 0:
            b = parents[b]
        size_a, size_b = ~parents[a] & 0xFFFFFFFF, ~parents[b] & 0xFFFFFFFF
        number_a, number_b = ~parents[a] >> 32, ~parents[b] >> 32
        root, child = (a, b) if size_a > size_b else (b, a)
        parents[child], parents[root] = root, ~((n + merge) << 32 | (size_a + size_b))
        Z[merge, 0], Z[merge, 1] = min(number_a, number_b), max(number_a, number_b)
        Z[merge, 3] = size_a + size_b


def unite(first: HostArray, second: HostArray, parents: HostArray) -> None:
    """Join the sets of each pair, under the lowest of their rows."""
    for pair in range(len(first)):
        a, b = find_root(parents, first[pair]), find_root(parents, second[pair])
        parents[first[pair]] = parents[second[pair]] = parents[max(a, b)] = min(a, b)
