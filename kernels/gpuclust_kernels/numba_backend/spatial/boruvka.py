"""Searches for Boruvka's spanning tree (Boruvka 1926), on a k-d tree or a screen.

As in March, Ram and Gray (2010), a node that lies within the query's component is skipped, and
a component's shortest edge so far caps its rows' searches. Ours walks one tree and not two, and
answers from shortlists where it can. Each band of rows runs its first rounds alone, in the cache.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuclust_kernels.formulas.linkages import CentroidForm
from gpuclust_kernels.formulas.ties import SMALLEST, TIE_WIDTH
from gpuclust_kernels.hierarchy import union_find
from gpuclust_kernels.hierarchy.merges import GONE, Job, Merges
from gpuclust_kernels.hierarchy.schedules import span_by_boruvka
from gpuclust_kernels.hierarchy.union_find import SpanningForest, new_spanning_forest
from gpuclust_kernels.numba_backend.compiling import kernel
from gpuclust_kernels.numba_backend.host_loops import compiled_loop
from gpuclust_kernels.numba_backend.neighbours.index import CentroidIndex
from gpuclust_kernels.numba_backend.neighbours.shortlists import Shortlists, next_candidate
from gpuclust_kernels.numba_backend.ordering import tie_key
from gpuclust_kernels.runtime import HostArray, run_tasks, spans
from gpuclust_kernels.sources import Rows

ROWS_PER_TASK = 1 << 14

ROWS_PER_JOIN = 16
"""A band's rounds end once they take more rows than this for each edge that they add."""

WAITS = -1.0
"""The cap of a group that sits out a band's round."""

join_groups = compiled_loop(union_find.join_groups)

FEWEST_TO_WAIT = 100
"""So few searches cost less than a further round might."""


def index_rows(rows: Rows, job: Job, list_length: int) -> CentroidIndex:
    """Rows are centroids that never move."""
    squared = rows.geometry == "euclidean"
    return CentroidIndex(rows, job, CentroidForm(by_size=False), squared, list_length)


def span(space: CentroidIndex, job: Job, compiled: Callable[[Any], Any]) -> Merges:
    forest, caps = new_spanning_forest(space.ids), np.empty(len(space.ids))
    if not space.n_indexed:
        space.index(forest.groups)
        space.search_all()

    def join(band: slice) -> None:
        size = band.stop - band.start
        offered, keys = Merges.empty(size), np.empty(size, np.int64)
        join_within(space.lists, forest, caps, offered, keys, band.start, band.stop)

    run_tasks(join, spans(len(caps), ROWS_PER_TASK))
    return span_by_boruvka(partial(nearest_outside, space, caps), forest, compiled, job.progress)


@kernel
def join_within(
    lists: Shortlists,
    forest: SpanningForest,
    caps: HostArray,
    offered: Merges,
    keys: HostArray,
    first: int,
    last: int,
) -> None:
    """Run rounds in one band. A group waits if it needs a search, or if its edge may lead out."""
    groups, (rows, partners, heights) = forest.groups, offered
    n_joined = last - first
    while n_joined * ROWS_PER_JOIN > last - first:
        caps[first:last] = np.inf
        cap_groups(lists, groups, caps, first, last)
        contenders, count = rows[: list_contenders(lists, groups, caps, rows, first, last)], 0
        for row in contenders:
            if not first <= lists.partners[row] < last:
                caps[groups[row]] = WAITS
        for row in contenders:
            rows[count], partners[count] = row, lists.partners[row]
            heights[count], keys[count] = lists.heights[row], tie_key(lists.heights[row])
            count += caps[groups[row]] != WAITS
        n_joined = join_groups(forest, Merges(rows[:count], partners, heights), keys, first, last)


def nearest_outside(space: CentroidIndex, caps: HostArray, groups: HostArray) -> Merges:
    lists, bands = space.lists, spans(len(groups), ROWS_PER_TASK)
    caps.fill(np.inf)
    run_tasks(lambda band: cap_groups(lists, groups, caps, band.start, band.stop), bands)
    rows = np.empty_like(groups)
    rows = rows[: list_contenders(lists, groups, caps, rows, 0, len(rows))]
    queries = rows[lists.partners.take(rows) == GONE]
    if len(queries) and (waiting := costliest(groups[queries])) != GONE:
        rows, queries = rows[groups[rows] != waiting], queries[groups[queries] != waiting]
    if len(queries):
        space.retag(groups)
        space.sharpen_for(queries[caps[groups[queries]] == np.inf], groups, caps)
        space.search(queries, lower_only=False, caps=caps)
    return Merges(rows, lists.partners.take(rows), lists.heights.take(rows))


def costliest(owners: HostArray) -> int:
    """A group with a third of all searches waits for the others' edges, which often will do."""
    groups, counts = np.unique(owners, return_counts=True)
    is_costly = counts.max() > max(len(owners) / 3, FEWEST_TO_WAIT)
    return int(groups[counts.argmax()]) if is_costly else GONE


@kernel
def cap_groups(
    lists: Shortlists, groups: HostArray, caps: HostArray, first: int, last: int
) -> None:
    """Cap each group at its shortest listed edge. A race between threads costs only time."""
    for row in range(first, last):
        group = groups[row]
        partner = lists.partners[row]
        if partner == GONE:
            continue
        if groups[partner] != group or next_candidate(lists, row, groups, group, group):
            height = lists.heights[row]
            value = height * height if lists.squared else height
            if value <= lists.lower_bounds[row] * TIE_WIDTH:
                caps[group] = min(caps[group], value)
            else:  # It came in just past a cap, so a nearer row may have been passed over.
                lists.partners[row] = GONE


@kernel
def list_contenders(
    lists: Shortlists, groups: HostArray, caps: HostArray, rows: HostArray, first: int, last: int
) -> int:
    """List the rows whose edges, listed or not, may be their group's shortest, and count them."""
    count = 0
    for row in range(first, last):
        height, lower_bound = lists.heights[row], lists.lower_bounds[row]
        value = height * height if lists.squared else height
        rows[count] = row
        count += min(value, lower_bound) <= max(caps[groups[row]] * TIE_WIDTH, SMALLEST)
    return count
