"""The nearest-neighbour chain algorithm (Murtagh 1983) in linear memory, for pooled linkages.

Unlike in the paper, there is no matrix. A cache holds the distances from some clusters to all, and
keeps them up by Lance-Williams updates. Other clusters are measured from their rows when the chain
reaches them, and only against those that are not held. So each pair is measured once, unless the
cache overflows. It then evicts by GreedyDual (Young 1994), with a cluster's rows as its cost.
"""

import numpy as np

from gpuclust_kernels.array_backend.cluster_distances import in_bands
from gpuclust_kernels.array_backend.clusters import put
from gpuclust_kernels.array_backend.neighbours import BYTES_PER_CELL, FEWEST_QUERIES_PER_BAND
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.formulas.ties import SMALLEST, TIE_MARGIN, tie_keys
from gpuclust_kernels.hierarchy.merges import GONE, Job, Merges
from gpuclust_kernels.hierarchy.pooling import POOLINGS, RowClusters
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import (
    Array,
    HostArray,
    Namespace,
    NonFiniteDistanceError,
    require_memory,
    spans,
    to_host,
)
from gpuclust_kernels.sources import Rows

BATCH = FEWEST_QUERIES_PER_BAND

FEWEST_SLOTS = 8
"""The two clusters of a merge, and a few that the chain will come back to."""

BYTES_PER_ROW = 384
"""Its merge, and its entries in the vectors that say who is where."""

COPIES_OF_ROWS = 4
"""The targets of a batch are gathered, padded and transposed."""

CLUSTER_LEADERS = "gpuclust.hierarchy.two_stage clusters leaders instead of rows."
HOLD_FEWER = "With a memory_limit below what is free, it holds fewer distances."

SHRINK_AT = 0.75
"""The share of living columns below which the others are dropped, for 3% of the time."""


def agglomerate(backend: Backend, clusters: RowClusters, job: Job, cache_bytes: int) -> Merges:
    """All merges, in the clusters' numbers."""
    n = len(clusters)
    cache = HeldClusters(backend, clusters, job, cells_to_hold(backend, clusters, job, cache_bytes))
    merges = Merges.empty(n - 1)
    chain, is_on_chain = [0], np.zeros(n, bool)
    for done in range(n - 1):
        while True:
            a = chain[-1]
            is_on_chain[a] = True
            b = cache.nearest(a)
            if is_on_chain[b]:  # It is the one before, or else as near as that but for rounding.
                break
            chain.append(b)
        lower, higher = sorted([chain.pop(), chain.pop()])
        merges.lower[done], merges.higher[done] = lower, higher
        merges.heights[done] = cache.merge(lower, higher)
        is_on_chain[lower] = is_on_chain[higher] = False
        chain = chain or [higher]
        job.progress(done + 1, n - 1)
    return merges


def cells_to_hold(backend: Backend, clusters: RowClusters, job: Job, cache_bytes: int) -> int:
    """Free memory has no say but to refuse, as measuring again rounds differently."""
    n, rows = len(clusters), clusters.rows
    if job.memory_limit is not None:
        cache_bytes = min(cache_bytes, job.memory_limit - working_bytes(rows))
    n_cells = n * min(max(cache_bytes // (n * rows.dtype.itemsize), FEWEST_SLOTS), n)
    require_room(backend, rows, job, n_cells)
    return n_cells


def working_bytes(rows: Rows) -> int:
    copies = COPIES_OF_ROWS * rows.cells_per_row * rows.dtype.itemsize
    return len(rows) * (BYTES_PER_ROW + copies + BATCH * BYTES_PER_CELL)


def require_room(backend: Backend, rows: Rows, job: Job, n_cells: int) -> None:
    needed = working_bytes(rows) + n_cells * rows.dtype.itemsize
    route = HOLD_FEWER if n_cells > FEWEST_SLOTS * len(rows) else CLUSTER_LEADERS
    what = f"A hierarchy of {len(rows):,} rows"
    require_memory(needed, what, route, job.memory_limit, backend.free_memory)


def first_closest(xp: Namespace, heights: Array) -> int:
    """`closest` for one row, whose least seldom ties with an earlier cell."""
    column = int(xp.argmin(heights))
    least = float(heights[column])
    if least == np.inf:
        raise NonFiniteDistanceError
    if column and float(xp.min(heights[:column])) <= least * TIE_MARGIN + SMALLEST:
        return int(closest(heights[None, :]).partners[0])
    return column


class Membership:
    """Which cluster each row is in, and with what share. Merges reach the rows in bulk."""

    def __init__(self, clusters: RowClusters, by_size: bool) -> None:
        self.rows, self.is_largest, self.by_size = clusters.rows, clusters.is_largest, by_size
        self.counts, self.shares = np.diff(clusters.starts), clusters.shares
        self.owners = np.arange(len(clusters)).repeat(self.counts)
        self.pending: list[tuple[int, int, float]] = []

    def merge(self, a: int, b: int, size_a: float, size_b: float) -> None:
        self.pending.append((a, b, float(linkages.merged_share(np, self.by_size, size_a, size_b))))
        self.counts[b] += self.counts[a]

    def clusters(self, ids: HostArray) -> RowClusters:
        """The living clusters with these ascending ids."""
        roots, factors = np.arange(len(self.counts)), np.ones(len(self.counts))
        while self.pending:
            a, b, share = self.pending.pop()
            roots[a], factors[a] = roots[b], factors[b] * share
            factors[b] *= 1 - share
        self.owners, self.shares = roots[self.owners], self.shares * factors[self.owners]
        is_wanted = np.zeros(len(self.counts), bool)
        is_wanted[ids] = True
        members = np.flatnonzero(is_wanted[self.owners])
        members = members[self.owners[members].argsort(kind="stable")]
        starts = np.concatenate([[0], self.counts[ids].cumsum()])
        return RowClusters(self.rows.take(members), starts, self.shares[members], self.is_largest)


class HeldClusters:
    """A matrix with a slot for each held cluster, and a column for every cluster, in order of id.

    All cells of the slots in use are finite. `absent` is infinite in the columns of clusters that
    were absorbed, and 0 elsewhere.
    """

    def __init__(self, backend: Backend, clusters: RowClusters, job: Job, n_cells: int) -> None:
        n = len(clusters)
        self.backend, self.linkage, self.sizes = backend, job.linkage, job.sizes.copy()
        self.members = Membership(clusters, POOLINGS[job.linkage.update].by_size)
        self.cells = backend.empty((n_cells,), clusters.rows.dtype)
        self.is_alive, self.n_alive = np.ones(n, bool), n
        self.slots, self.holders, self.n_used = np.full(n, GONE), np.full(n, GONE), 0
        self.priorities, self.clock = np.zeros(n, np.int64), 0
        self.last_searched, self.merges_since_load = GONE, 0
        self.columns = np.arange(n)
        self.lay_out()

    def nearest(self, a: int) -> int:
        self.hold(a)
        heights = self.row(a) + self.absent
        heights[int(self.columns[a])] = np.inf
        self.last_searched = a
        return int(self.ids[first_closest(self.backend.xp, heights)])

    def merge(self, a: int, b: int) -> float:
        """Absorb a into b, and give their distance."""
        xp, sizes, column_a = self.backend.xp, self.sizes, int(self.columns[a])
        self.hold(a, keep=b)
        self.hold(b, keep=a)
        to_a, to_b = (xp.astype(self.row(each), xp.float64, copy=False) for each in (a, b))
        height, size_a, size_b = float(to_b[column_a]), float(sizes[a]), float(sizes[b])
        merge = linkages.Merge(to_a, to_b, height, size_a, size_b, size_other=np.nan)  # Not read.
        merged = xp.astype(self.linkage.update(xp, merge), self.matrix.dtype, copy=False)
        self.matrix[int(self.slots[b]), :] = merged
        self.matrix[: self.n_used, int(self.columns[b])] = xp.take(merged, self.slot_columns)
        self.members.merge(a, b, size_a, size_b)
        sizes[b] += size_a
        self.release(np.array([a]))
        self.is_alive[a], self.absent[column_a] = False, np.inf
        self.n_alive, self.merges_since_load = self.n_alive - 1, self.merges_since_load + 1
        if self.n_alive < SHRINK_AT * len(self.ids):
            self.shrink()
        return height

    def row(self, a: int) -> Array:
        return self.matrix[int(self.slots[a]), :]

    def hold(self, a: int, keep: int = GONE) -> None:
        if self.slots[a] == GONE:
            self.load(a, keep)
        self.priorities[a] = self.clock + self.members.counts[a]

    def load(self, a: int, keep: int) -> None:
        backend, xp = self.backend, self.backend.xp
        others = np.flatnonzero(self.is_alive & (self.slots == GONE))
        batch = self.batch_around(a, others)
        # A held cluster's slot already has its distances to the batch.
        columns = backend.asarray(self.columns[batch])
        known = xp.take(self.matrix[: self.n_used, :], columns, axis=1).T
        places = len(others) + self.slots[self.ids]  # Any finite cell will do for the absorbed.
        places[self.columns[others]] = np.arange(len(others))
        sources, slots = backend.asarray(places), self.free_slots(len(batch), keep)
        clusters, which = self.members.clusters(others), others.searchsorted(batch)
        for span, tile in in_bands(backend, clusters, which, BATCH):
            both = xp.concat([xp.astype(tile, known.dtype, copy=False), known[span, :]], axis=1)
            put(backend, self.matrix, slots[span], xp.take(both, sources, axis=1))
        self.slots[batch], self.holders[slots] = slots, batch
        self.priorities[batch] = self.clock + self.members.counts[batch]
        self.n_used, self.merges_since_load = max(self.n_used, int(slots.max()) + 1), 0
        self.find_slot_columns()

    def batch_around(self, a: int, others: HostArray) -> HostArray:
        """A cluster, and those that the chain may reach next: the nearest to its last link.

        Merges pay for such guesses, which bounds the waste. Wide rows take long to lay out for
        each batch, so they also fill free slots.
        """
        n_slots, counts, last = self.matrix.shape[0], self.members.counts, self.last_searched
        n_free = int(np.count_nonzero(self.holders[:n_slots] == GONE))
        n_earned = min(2 + 2 * self.merges_since_load, n_slots // 2)
        n_rows = min(max(n_earned, min(n_free, self.members.rows.cells_per_row)), BATCH)
        if last == GONE or self.slots[last] == GONE or counts[a] >= n_rows:
            return np.array([a])
        others = others[(others != a) & (counts[others] <= n_rows - counts[a])]
        keys = tie_keys(to_host(self.row(last))[self.columns[others]])
        if len(others) > n_rows:
            is_near = keys <= np.partition(keys, n_rows)[n_rows]
            others, keys = others[is_near], keys[is_near]
        batch = np.concatenate([[a], others[keys.argsort(kind="stable")[:n_rows]]])
        return np.sort(batch[counts[batch].cumsum() <= n_rows])

    def free_slots(self, count: int, keep: int) -> HostArray:
        """The lowest ones, as pages that are never touched cost no memory."""
        holders = self.holders[: self.matrix.shape[0]]
        if (lacking := count - np.count_nonzero(holders == GONE)) > 0:
            held = holders[(holders != GONE) & (holders != keep)]
            evicted = held[self.priorities[held].argsort(kind="stable")[:lacking]]
            self.clock = self.priorities[evicted[-1]]
            self.release(evicted)
        return np.flatnonzero(holders == GONE)[:count]

    def release(self, clusters: HostArray) -> None:
        self.holders[self.slots[clusters]] = GONE
        self.slots[clusters] = GONE

    def shrink(self) -> None:
        """Pack the held slots and the living columns in place, which makes room for more slots."""
        backend, wide = self.backend, self.matrix
        living = backend.asarray(self.columns[self.is_alive])
        slots = np.flatnonzero(self.holders != GONE)
        held = self.holders[slots]
        self.release(held)
        self.n_used = len(held)
        self.slots[held], self.holders[: len(held)] = np.arange(len(held)), held
        self.lay_out()
        for span in spans(len(slots), BATCH):
            rows = backend.take_rows(wide, backend.asarray(slots[span]))
            self.matrix[span, :] = backend.xp.take(rows, living, axis=1)

    def lay_out(self) -> None:
        xp, n = self.backend.xp, self.n_alive
        self.ids = np.flatnonzero(self.is_alive)
        self.columns[self.ids] = np.arange(n)
        n_slots = min(self.cells.shape[0] // n, n)
        self.matrix = xp.reshape(self.cells[: n_slots * n], (n_slots, n))
        self.absent = xp.zeros_like(self.matrix[0, :])
        self.find_slot_columns()

    def find_slot_columns(self) -> None:
        holders = self.holders[: self.n_used]
        self.slot_columns = self.backend.asarray(
            np.where(holders == GONE, 0, self.columns[holders])
        )
