"""The k nearest and the close pairs of sparse rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust_kernels.formulas.ties import TIE_MARGIN
from gpuclust_kernels.numba_backend.compiling import helper, inlined, kernel, signed
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    aligned_empty,
    at,
    below,
    inline_formula,
    lane_count,
    load,
    lowest_bit,
)
from gpuclust_kernels.numba_backend.ordering import precedes, tie_key
from gpuclust_kernels.numba_backend.sparse.formulas import CHUNK, REPEAT
from gpuclust_kernels.numba_backend.sparse.index import (
    TARGETS_IN_CACHE,
    InvertedIndex,
    bands_for,
    fill_tile,
    index_of,
    measure_range,
)
from gpuclust_kernels.numba_backend.sparse.sharing import (
    MOST_PROFILES,
    Sharers,
    Strangers,
    has_few_sharers,
    is_stranger,
    measure_sharers,
    nearest_stranger,
    strangers_of,
)
from gpuclust_kernels.runtime import NonFiniteDistanceError, run_tasks, spans, thread_count
from gpuclust_kernels.runtime.aliases import HostArray, KeepPairs, Progress, no_progress
from gpuclust_kernels.sources import Rows

KeepLists = Callable[[slice, HostArray, HostArray], None]

PAIRS_PER_BAND = 1 << 26

may_tie_or_precede = inline_formula(lambda xp, distance, other: distance <= other * TIE_MARGIN)


def search(
    index: InvertedIndex,
    queries: HostArray,
    k: int,
    is_self: bool,
    dtype: Any,
    keep: KeepLists,
    progress: Progress = no_progress,
) -> None:
    """Hand `keep` each band of the queries, with the distances and ids of their k nearest."""

    strangers = strangers_of(index, len(queries))

    def work(band: slice) -> None:
        which, shape = queries[band], (band.stop - band.start, k)
        heaps, is_open = (
            (np.empty(shape, dtype), np.empty(shape, np.int64)),
            np.ones(shape[0], bool),
        )
        if strangers is not None:
            room = Sharers.room_for(index, dtype)
            search_sharers(index, strangers, which, is_self, room, is_open, *heaps)
        rest = np.flatnonzero(is_open)
        heaps[0][rest], heaps[1][rest] = np.inf, 0
        if not sweep(index, which, rest, is_self, aligned_empty((CHUNK,), dtype), *heaps):
            raise NonFiniteDistanceError
        sort_heaps(*heaps)
        keep(band, *heaps)

    size = min(len(queries) // (4 * thread_count()), PAIRS_PER_BAND // (index.n_targets + 64 * k))
    run_tasks(work, spans(len(queries), max(size, 16)), progress)


def nearest_of(
    index: InvertedIndex, queries: HostArray, k: int, is_self: bool, dtype: Any, progress: Progress
) -> tuple[HostArray, HostArray]:
    distances, indices = np.empty((len(queries), k), dtype), np.empty((len(queries), k), np.int64)

    def keep(band: slice, found: HostArray, ids: HostArray) -> None:
        distances[band], indices[band] = found, ids

    search(index, queries, k, is_self, dtype, keep, progress)
    return distances, indices


def k_nearest(
    queries: Rows | None, targets: Rows, k: int, progress: Progress
) -> tuple[HostArray, HostArray]:
    rows = targets if queries is None else queries
    index, everyone = index_of(rows, targets), np.arange(len(rows))
    return nearest_of(index, everyone, k, queries is None, rows.dtype, progress)


def kth_distances(rows: Rows, k: int, progress: Progress) -> HostArray:
    distances = np.empty(len(rows), rows.dtype)

    def keep(band: slice, found: HostArray, ids: HostArray) -> None:
        distances[band] = found.max(axis=1)

    search(index_of(rows, rows), np.arange(len(rows)), k, True, rows.dtype, keep, progress)
    return distances


@kernel
def search_sharers(
    index: InvertedIndex,
    strangers: Strangers,
    queries: HostArray,
    is_self: bool,
    room: Sharers,
    is_open: HostArray,
    found: HostArray,
    ids: HostArray,
) -> None:
    """Close the queries whose k nearest share a column with them, or are early strangers."""
    k, distances = found.shape[1], at(room.distances, 0)
    for q, query in enumerate(queries):
        if not has_few_sharers(index, query):
            continue
        bound, heap, heap_ids = (
            nearest_stranger(strangers.profiles, query, room),
            at(found, q * k),
            at(ids, q * k),
        )
        for j in range(k):
            heap[j], heap_ids[j] = np.inf, 0
        count = measure_sharers(index, strangers.traits, query, room) if bound > 0 else 0
        for j in range(0, count, lane_count(distances)):
            near = may_tie_or_precede(load(distances, j), heap[0])
            while near:
                t, near = j + lowest_bit(near), near & (near - 1)
                target = signed(room.ids[t])
                is_other = t < count and target != REPEAT and not (is_self and target == query)
                if is_other and is_nearer(distances[t], target, heap[0], heap_ids[0]):
                    replace_farthest(heap, heap_ids, k, distances[t], target)
        if count < 0 or bound <= 0:
            continue
        unseen = signed(0)  # Strangers often tie, and then the lowest ids win.
        if tie_key(heap[0]) >= tie_key(bound):
            unseen = min(MOST_PROFILES, len(index.targets.starts) - 1)
            measure_range(index, query, 0, unseen, distances)
        for t in range(unseen):
            is_other = is_stranger(room, t) and not (is_self and t == query)
            if is_other and is_nearer(distances[t], t, heap[0], heap_ids[0]):
                replace_farthest(heap, heap_ids, k, distances[t], t)
        is_open[q] = not is_nearer(heap[0], heap_ids[0], bound, unseen)


@kernel
def sweep(
    index: InvertedIndex,
    queries: HostArray,
    which: HostArray,
    is_self: bool,
    scratch: HostArray,
    found: HostArray,
    ids: HostArray,
) -> bool:
    """Measure some of the queries against all targets. Each has a heap with its farthest first."""
    n, k, width = len(index.targets.starts) - 1, found.shape[1], lane_count(scratch)
    distances = at(scratch, 0)
    for first in range(0, n, CHUNK):
        count = min(CHUNK, n - first)
        for q in which:
            query = queries[q]
            if not measure_range(index, query, first, first + count, distances):
                return False
            if is_self and first <= query < first + count:
                distances[query - first] = np.inf
            heap, heap_ids = at(found, q * k), at(ids, q * k)
            for j in range(0, count, width):
                near = below(load(distances, j), heap[0])
                while near:
                    t, near = j + lowest_bit(near), near & (near - 1)
                    if t < count and tie_key(distances[t]) < tie_key(heap[0]):  # Ids ascend.
                        replace_farthest(heap, heap_ids, k, distances[t], first + t)
    return True


@kernel
def sort_heaps(found: HostArray, ids: HostArray) -> None:
    k = found.shape[1]
    for q in range(len(found)):
        heap, heap_ids = at(found, q * k), at(ids, q * k)
        for size in range(k - 1, 0, -1):
            farthest = heap[0], heap_ids[0]
            replace_farthest(heap, heap_ids, size, heap[size], heap_ids[size])
            heap[size], heap_ids[size] = farthest


@inlined
def is_nearer(distance: float, id: int, other: float, other_id: int) -> bool:
    return precedes(tie_key(distance), id, tie_key(other), other_id)


@helper
def replace_farthest(heap: Pointer, ids: Pointer, size: int, distance: float, id: int) -> None:
    place = signed(0)
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and is_nearer(heap[child], ids[child], heap[child + 1], ids[child + 1]):
            child += 1
        if not is_nearer(distance, id, heap[child], ids[child]):
            break
        heap[place], ids[place], place = heap[child], ids[child], child
    heap[place], ids[place] = distance, id


def pairs_within(
    queries: Rows | None, targets: Rows, threshold: float, keep: KeepPairs, progress: Progress
) -> None:
    rows = targets if queries is None else queries
    index = index_of(rows, targets)

    def work(band: slice) -> None:
        for span in spans(len(targets), 4 * TARGETS_IN_CACHE, band.start * (queries is None)):
            tile = np.empty((band.stop - band.start, span.stop - span.start), rows.dtype)
            fill_tile(index, band, span, tile)
            places = np.flatnonzero(tile <= threshold)
            i, j = np.divmod(places, tile.shape[1])
            i, j = i + band.start, j + span.start
            kept = i < j if queries is None else slice(None)
            keep(i[kept], j[kept], tile.take(places[kept]))

    run_tasks(work, bands_for(index, len(rows)), progress)
