"""Each query's few nearest in the order of the tie rule, and a lower bound on all the others."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas.ties import SMALLEST, TIE_MARGIN, TIE_WIDTH
from gpuclust_kernels.hierarchy.merges import GONE
from gpuclust_kernels.numba_backend.compiling import by_class, helper, inlined, kernel, signed
from gpuclust_kernels.numba_backend.lanes import at, lane, lowest_bit, splat
from gpuclust_kernels.numba_backend.neighbours.centroids import Centroids, value_between
from gpuclust_kernels.numba_backend.ordering import (
    height_of,
    precedes,
    tie_key,
    tie_range,
    tie_reach,
)
from gpuclust_kernels.runtime import HostArray

NO_CAPS = np.empty(0)


class Shortlists(NamedTuple):
    """Candidates are positions, which `ids` names for the tie rule. Values may be `squared`.

    No eligible candidate outside a list has a value below its lower bound, but for ties. The
    partner is the first candidate that is still eligible.
    """

    candidates: HostArray
    values: HostArray
    lower_bounds: HostArray
    heights: HostArray
    partners: HostArray
    ids: HostArray
    squared: bool


def new_shortlists(n: int, length: int, ids: HostArray, squared: bool) -> Shortlists:
    listed = np.empty((n, length), np.int32), np.empty((n, length))
    return Shortlists(*listed, np.zeros(n), np.full(n, np.inf), np.full(n, GONE), ids, squared)


@kernel
def fill_lists(
    lists: Shortlists, first: int, heights: HostArray, ids: HostArray, positions: HostArray
) -> None:
    """Take over the full lists of the queries from `first` on."""
    length, n_cells = heights.shape[1], heights.size
    candidates, values = at(lists.candidates, first * length), at(lists.values, first * length)
    for cell in range(n_cells):
        height = at(heights, 0)[cell]
        candidates[cell] = at(positions, 0)[at(ids, 0)[cell]]
        values[cell] = height * height if lists.squared else height
    for q in range(len(heights)):
        lists.heights[first + q], lists.partners[first + q] = heights[q, 0], candidates[q * length]
        lists.lower_bounds[first + q] = values[(q + 1) * length - 1]


@by_class
def search(
    index: Any,
    c: Centroids,
    lists: Shortlists,
    scratch: Any,
    queries: HostArray,
    lower_only: bool,
    caps: HostArray,
) -> Any:
    """Make the queries' lists from an index of clusters. Returns how many pairs it bounded.

    If there are `caps`, the queries with one tag need only the least value among them. Threads
    may lose each other's updates to that cap, which costs time but changes no result. Queries
    that share a tag must then be unmerged rows.
    """


@inlined
def clear(lists: Shortlists, query: int) -> None:
    for rank in range(lists.values.shape[1]):
        lists.candidates[query, rank], lists.values[query, rank] = GONE, np.inf


@inlined
def open_list(lists: Shortlists, query: int, caps: HostArray, tag: int) -> float:
    """Start a search, and return the highest value that it needs."""
    clear(lists, query)
    lists.lower_bounds[query] = limit = caps[tag] * TIE_WIDTH**2 if len(caps) else np.inf
    return limit


@inlined
def inherit_bound(c: Centroids, lists: Shortlists, query: int, other: int, cap: float) -> bool:
    """Spare a search if the triangle inequality puts it past the cap. The rows have one tag."""
    known = min(lists.lower_bounds[other], lists.values[other, 0])
    left = max(np.sqrt(known) / TIE_MARGIN - np.sqrt(value_between(c, query, other)), 0.0)
    is_past = left * left > max(cap * TIE_MARGIN, SMALLEST)
    if is_past:
        lists.lower_bounds[query] = left * left
    return is_past


@inlined
def widen_for(c: Centroids, lists: Shortlists, query: int, heir: int) -> float:
    """Raise an open search's limit by twice the distance to a row that may `inherit_bound`."""
    reach = np.sqrt(lists.lower_bounds[query]) + 2 * np.sqrt(value_between(c, query, heir))
    lists.lower_bounds[query] = max(lists.lower_bounds[query], reach * reach)
    return lists.lower_bounds[query]


@inlined
def close_list(lists: Shortlists, query: int, caps: HostArray, tag: int) -> None:
    make_partner(lists, query, signed(0))
    if len(caps) and lists.values[query, 0] < caps[tag]:
        caps[tag] = lists.values[query, 0]


@inlined
def make_partner(lists: Shortlists, query: int, rank: int) -> None:
    lists.heights[query] = height_of(lists.values[query, rank], lists.squared)
    lists.partners[query] = lists.candidates[query, rank]


@inlined
def last_on_list(lists: Shortlists, query: int) -> tuple[float, int]:
    """For a full list, the least value that ties with its last candidate's, and that one's id."""
    height = height_of(lists.values[query, -1], lists.squared)
    least = lane(tie_range(splat(lists.values, height))[0], 0)
    return least * least if lists.squared else least, lists.ids[lists.candidates[query, -1]]


@helper
def wins_close_call(value: float, rank: int, other: float, other_rank: int, squared: bool) -> bool:
    key, other_key = tie_key(height_of(value, squared)), tie_key(height_of(other, squared))
    return precedes(key, rank, other_key, other_rank)


@inlined
def insert(lists: Shortlists, query: int, candidate: int, value: float) -> float:
    """Rank a candidate with a finite value. Returns the value that falls off the list's end."""
    rank = length = lists.values.shape[1]
    candidates, values = at(lists.candidates, query * length), at(lists.values, query * length)
    dropped, ids = values[length - 1], lists.ids
    above = tie_reach(value)
    below = value * (1 / TIE_MARGIN) if value > SMALLEST else 0.0
    while rank and below <= values[rank - 1]:
        if values[rank - 1] <= above and not wins_close_call(
            value, ids[candidate], values[rank - 1], ids[candidates[rank - 1]], lists.squared
        ):
            break
        if rank < length:
            candidates[rank], values[rank] = candidates[rank - 1], values[rank - 1]
        rank -= 1
    if rank == length:
        return value
    candidates[rank], values[rank] = candidate, value
    return dropped


@inlined
def take_in(lists: Shortlists, query: int, candidate: int, value: float) -> None:
    """As `insert`, in a search that goes on to all candidates up to the last on the list."""
    if value < np.inf:
        insert(lists, query, candidate, value)
        lists.lower_bounds[query] = min(lists.lower_bounds[query], lists.values[query, -1])


@inlined
def consider(c: Centroids, lists: Shortlists, query: int, candidate: int) -> None:
    take_in(lists, query, candidate, value_between(c, query, candidate))


@inlined
def next_candidate(
    lists: Shortlists, query: int, tags: HostArray, lowest: int, highest: int
) -> bool:
    """Make the first candidate with a tag outside a range the partner. False if there is none.

    The listed clusters must not have moved, unless that put their tags into the range.
    """
    length, eligible = lists.candidates.shape[1], 0
    candidates = at(lists.candidates, query * length)
    for rank in range(length):  # No branch could be predicted here.
        tag = at(tags, 0)[max(candidates[rank], 0)]
        is_outside = (tag < lowest) | (tag > highest)
        eligible |= ((candidates[rank] != GONE) & (tag != GONE) & is_outside) << rank
    if eligible:
        make_partner(lists, query, lowest_bit(eligible))
    else:
        lists.heights[query], lists.partners[query] = np.inf, GONE
    return eligible != 0
