"""An inverted index: for each column, the targets that store it, and their values."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.numba_backend.compiling import inlined, kernel
from gpuclust_kernels.numba_backend.lanes import Pointer, aligned_empty, at, call
from gpuclust_kernels.numba_backend.sparse.formulas import (
    END,
    NOT_FULL,
    WIDTH,
    row_of,
    sparse_callbacks,
)
from gpuclust_kernels.numba_backend.tiles import read_only
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, spans
from gpuclust_kernels.sources import Rows
from gpuclust_kernels.sparse_rows import Stored, marks_of, stored_together

FULL_FROM = 1 / 8
"""A column that this share of the targets store is quicker to read in vectors, zeros and all."""

TARGETS_IN_CACHE, PAIRS_PER_TASK = 4096, 1 << 20


class Postings(NamedTuple):
    """A column is row `slots[column]` of `full`, or else a list that starts at `edges[column]`."""

    edges: HostArray
    rows: HostArray
    values: HostArray
    slots: HostArray
    full: HostArray


class InvertedIndex(NamedTuple):
    """Measures any of the queries against any range of the targets, from any thread.

    `own` holds the targets' totals against zeros. `hints` has a place for each stored cell of the
    queries, and a wrong hint costs only time.
    """

    address: int
    sharers_address: int
    table: HostArray
    queries: Stored
    query_marks: HostArray
    hints: HostArray
    targets: Stored
    marks: HostArray
    own: HostArray
    postings: Postings

    @property
    def n_targets(self) -> int:
        return len(self.targets.starts) - 1


def index_of(queries: Rows, targets: Rows) -> InvertedIndex:
    """One of the two may be dense."""
    x, y, width, table = stored_together(queries, targets)
    x, y = (Stored(*map(read_only, each)) for each in (x, y))
    measure, n = queries.measure, len(targets)
    own_totals, *addresses = sparse_callbacks(
        measure.metric, measure.names, queries.kinds, queries.dtype
    )
    own, marks = padded_zeros(2, n), padded_zeros(len(targets.blocks) - 1, n)
    marks[:, :n] = marks_of(targets).T
    find_own_totals(own_totals, table, y, own)
    sides = x, marks_of(queries), np.empty(len(x.values), np.int64), y, marks, own
    return InvertedIndex(addresses[0], addresses[1], table, *sides, postings_of(y, width))


def padded_zeros(n_rows: int, n_targets: int) -> HostArray:
    """A vector may start at the last target."""
    zeros = aligned_empty((n_rows, (n_targets // WIDTH + 2) * WIDTH), np.float64)
    zeros[:] = 0
    return zeros


def postings_of(targets: Stored, width: int) -> Postings:
    n, counts = len(targets.starts) - 1, np.bincount(targets.columns, minlength=width)
    full, slots = np.flatnonzero(counts > FULL_FROM * n), np.full(width, NOT_FULL, np.int32)
    slots[full], counts[full] = np.arange(len(full)), 0
    edges = np.concatenate([[0], np.cumsum(counts + 1)])
    lists = np.full(edges[-1], END, np.int32), np.zeros(edges[-1])
    postings = Postings(edges, *lists, slots, padded_zeros(len(full), n))
    post(targets, postings, edges.copy())
    return postings


@kernel
def post(targets: Stored, postings: Postings, ends: HostArray) -> None:
    for row in range(len(targets.starts) - 1):
        for i in range(targets.starts[row], targets.starts[row + 1]):
            column, value = targets.columns[i], targets.values[i]
            if postings.slots[column] != NOT_FULL:
                postings.full[postings.slots[column], row] = value
            else:
                postings.rows[ends[column]], postings.values[ends[column]] = row, value
                ends[column] += 1


@inlined
def per_column(table: HostArray) -> int:
    return table.shape[1] if len(table) > 1 else 0


@kernel
def find_own_totals(address: int, table: HostArray, rows: Stored, own: HostArray) -> None:
    counts = own.shape[1], len(rows.starts) - 1
    call(address, (table, per_column(table), *rows[:], own, *counts))


@inlined
def measure_range(index: InvertedIndex, query: int, first: int, last: int, out: Pointer) -> bool:
    """Write `out[target - first]`. Returns whether every distance is finite."""
    starts, columns, values = index.queries
    x = row_of(starts, columns, values, query)
    beside = at(index.query_marks[query], 0), at(index.hints, starts[query])
    y = (*index.targets[:], index.marks, index.own, index.own.shape[1], *index.postings[:])
    table, span = (index.table, per_column(index.table)), (np.int64(first), np.int64(last))
    return call(index.address, (*table, *x, *beside, *y, *span, out)) != 0


@kernel
def measure_queries(
    index: InvertedIndex, queries: HostArray, first: int, last: int, out: HostArray
) -> bool:
    """All queries meet some targets before the next, so that full columns stay in the cache."""
    is_finite, step = True, TARGETS_IN_CACHE
    for start in range(first, last, step):
        for q, query in enumerate(queries):
            to = at(out[q], start - first)
            is_finite &= measure_range(index, query, start, min(start + step, last), to)
    return is_finite


def fill_tile(index: InvertedIndex, queries: Any, targets: slice, out: HostArray) -> None:
    """Write the distances from queries, given by position, into the first columns of `out`."""
    queries = np.arange(queries.start, queries.stop) if isinstance(queries, slice) else queries
    if not measure_queries(index, queries, targets.start, targets.stop, out):
        raise NonFiniteDistanceError


def bands_for(index: InvertedIndex, n_queries: int) -> list[slice]:
    """Tasks of a millisecond or so, with enough queries to share what the cache holds."""
    per_row = len(index.queries.values) // max(len(index.queries.starts) - 1, 1)
    return spans(n_queries, max(PAIRS_PER_TASK // (index.n_targets + 32 * per_row + 32), 16))
