"""Measure a query against only the targets that share a column with it.

The distance to any other target, a stranger, follows from that target's own totals and marks. Rows
of length 1, of bits or of small counts have few such profiles, so all can be tried for a bound.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.numba_backend.compiling import inlined, signed
from gpuclust_kernels.numba_backend.lanes import aligned_empty, at, call
from gpuclust_kernels.numba_backend.sparse.formulas import NOT_FULL, row_of
from gpuclust_kernels.numba_backend.sparse.index import (
    InvertedIndex,
    measure_range,
    padded_zeros,
    per_column,
    postings_of,
)
from gpuclust_kernels.numba_backend.tiles import read_only
from gpuclust_kernels.runtime import HostArray

MOST_PROFILES = 512

TARGETS_PER_POSTING = 4
"""A posting takes about as long as so many targets in a sweep over all."""

FEWEST_PAIRS = 1 << 22
"""Fewer are swept before the profiles are found."""


class Strangers(NamedTuple):
    """`profiles` has a target for each profile, which shares no column with any query.

    `traits` has a row each for the postings' values, their targets' own totals, and each mark.
    """

    profiles: InvertedIndex
    traits: HostArray


class Sharers(NamedTuple):
    """One task's room for the targets that a query meets.

    Each query numbers its list from where the last one's room ended, so `visits`, which has each
    target's latest number, needs no clearing. Its last place has the next query's first number.
    """

    visits: HostArray
    ids: HostArray
    totals: HostArray
    distances: HostArray

    @staticmethod
    def room_for(index: InvertedIndex, dtype: Any) -> "Sharers":
        totals = padded_zeros(
            3 + len(index.marks), index.n_targets // TARGETS_PER_POSTING + MOST_PROFILES
        )
        visits, size = np.zeros(index.n_targets + 1, np.int32), totals.shape[1]
        visits[-1], ids = 1, np.empty(2 * size, np.int32)  # The second half is scratch.
        return Sharers(visits, ids, totals, aligned_empty((size,), dtype))


def strangers_of(index: InvertedIndex, n_queries: int) -> Strangers | None:
    n = index.n_targets
    if not index.sharers_address or n * n_queries < FEWEST_PAIRS or n_queries < 256:
        return None
    traits, kinds = np.vstack([index.own[:1], index.marks])[:, :n], np.zeros(n, np.int64)
    for trait in traits:
        distinct = np.unique(trait)
        if len(distinct) > MOST_PROFILES or not np.isfinite(distinct).all():
            return None
        kinds = kinds * len(distinct) + distinct.searchsorted(trait)
    examples = np.unique(kinds.astype(np.min_scalar_type(kinds.max())), return_index=True)[1]
    if (count := len(examples)) > MOST_PROFILES:
        return None
    own, marks = padded_zeros(2, count), padded_zeros(len(index.marks), count)
    own[0, :count], marks[:, :count] = traits[0, examples], traits[1:, examples]
    _, columns, values = index.targets
    empty = type(index.targets)(read_only(np.zeros(count + 1, np.int64)), columns[:0], values[:0])
    postings, hints = postings_of(empty, len(index.postings.slots)), np.empty_like(index.hints)
    profiles = index._replace(targets=empty, marks=marks, own=own, postings=postings, hints=hints)
    rows = index.postings.rows
    listed = padded_zeros(1 + len(traits), len(rows))
    listed[0, : len(rows)] = index.postings.values
    for trait, to in zip(traits, listed[1:], strict=True):
        trait.take(rows, out=to[: len(rows)], mode="clip")
    return Strangers(profiles, listed)


@inlined
def has_few_sharers(index: InvertedIndex, query: int) -> bool:
    (starts, columns, _), edges, n_postings = index.queries, index.postings.edges, 0
    for i in range(starts[query], starts[query + 1]):
        if index.postings.slots[columns[i]] != NOT_FULL:
            return False
        n_postings += edges[columns[i] + 1] - edges[columns[i]] - 1
    return n_postings * TARGETS_PER_POSTING < len(index.targets.starts)


@inlined
def nearest_stranger(profiles: InvertedIndex, query: int, room: Sharers) -> float:
    """No stranger is nearer than this. It is -1 if one's distance may not be finite."""
    count = len(profiles.targets.starts) - 1
    if not measure_range(profiles, query, 0, count, at(room.distances, 0)):
        room.distances[0] = -1
    least = room.distances[0]
    for i in range(count):
        least = min(least, room.distances[i])
    return least


@inlined
def measure_sharers(index: InvertedIndex, traits: HostArray, query: int, room: Sharers) -> int:
    """Fill `ids` and `distances`, for a query with few sharers. Gives their number, or -1.

    A target that is met again leaves a `REPEAT` among the ids.
    """
    starts, columns, values = index.queries
    x = (*row_of(starts, columns, values, query), at(index.query_marks[query], 0))
    y = (*index.targets[:], *index.postings[:2], traits, traits.shape[1])
    lists = room.visits, signed(room.visits[-1]), room.ids, room.totals, room.totals.shape[1]
    table = index.table, per_column(index.table)
    count = call(index.sharers_address, (*table, *x, *y, *lists, room.distances))
    room.visits[-1] += len(room.distances)
    return count


@inlined
def is_stranger(room: Sharers, target: int) -> bool:
    """To the query that was last measured."""
    return room.visits[target] < room.visits[-1] - len(room.distances)
