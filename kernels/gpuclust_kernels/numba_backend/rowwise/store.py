"""Decide which rows are held, within a budget of memory."""

import numpy as np

from gpuclust_kernels.hierarchy.merges import GONE, Job, Merges
from gpuclust_kernels.hierarchy.pooling import RowClusters
from gpuclust_kernels.numba_backend.pooled.filling import ClusterFiller
from gpuclust_kernels.numba_backend.rowwise.filling import Filler, RowFiller, complete_rows
from gpuclust_kernels.numba_backend.rowwise.rebuilding import TEMPORARY_ROWS, Rebuilder
from gpuclust_kernels.numba_backend.rowwise.row_cache import (
    DONE,
    EVICTED,
    N_FREE,
    UNREACHED,
    WIDTH,
    WORK,
    claim_slots,
    halved,
    narrow_rows,
    new_cache,
    padded,
    release_slot,
)
from gpuclust_kernels.runtime import HostArray, run_tasks, spans
from gpuclust_kernels.runtime.memory import ALWAYS_FITS, free_host_memory
from gpuclust_kernels.sources import Matrix, Rows, Source

BATCH = 64
"""Rows are measured this many at a time, so that they share loads and keep threads busy."""

ALL_AT_ONCE, GIVEN_ROWS_AT_ONCE = 640, 5000
"""Up to this many rows make one batch. A given matrix is read faster in order than in batches."""

USUAL_BYTES, USUAL_SLOTS = 3 * 10**9, 3500
"""With no `memory_limit`, rows may fill the larger of these. Only the slots in use cost memory."""

CELLS_PER_TASK = 1 << 20


def new_filler(source: Source | RowClusters, job: Job) -> Filler:
    return ClusterFiller(source) if isinstance(source, RowClusters) else RowFiller(source, job)


def count_slots(source: Source | RowClusters, job: Job, batch_size: int) -> int:
    n, row_bytes = len(source), 8 * padded(len(source))
    if n == batch_size and job.memory_limit is None and n * row_bytes < ALWAYS_FITS:
        return n
    fixed = 400 * n + TEMPORARY_ROWS * row_bytes
    if isinstance(source, Rows):
        fixed += 2 * n * source.cells_per_row * source.dtype.itemsize
    elif isinstance(source, RowClusters):  # Their members, a sorted copy, and a batch's blocks.
        rows = source.rows
        fixed += (
            len(rows) * (120 + rows.cells_per_row * rows.dtype.itemsize) + batch_size * row_bytes
        )
    fewest = min(n, batch_size + 8)
    job.require_memory(fixed + fewest * row_bytes)
    usual = max(USUAL_BYTES, USUAL_SLOTS * row_bytes)
    if isinstance(source, Matrix):
        usual = max(usual, source.values.nbytes)
    budget = min(free_host_memory() * 2 // 3, job.memory_limit or usual)
    return int(np.clip((budget - fixed) // row_bytes, fewest, n))


class RowStore:
    def __init__(self, source: Source | RowClusters, job: Job) -> None:
        self.source, self.job, self.n = source, job, len(source)
        # Batches decide the order of chains, and so their rounding. Memory has no say there.
        is_free = job.memory_limit is None and not job.linkage.reducible
        at_once = GIVEN_ROWS_AT_ONCE if is_free and isinstance(source, Matrix) else ALL_AT_ONCE
        self.batch_size = self.n if self.n <= at_once else BATCH
        self.most_stale = 1 / 8
        if isinstance(source, RowClusters):  # A batch, and stale targets, repeat dear pairs.
            self.batch_size, self.most_stale = min(2 * BATCH, self.n // 32 + 2), 1 / 32
        self.cache = new_cache(job, count_slots(source, job, self.batch_size))
        self.filler = new_filler(source, job)
        self.target_columns = self.filler.targets
        self.n_unreached, self.n_evicted, self.narrowed_at = self.n, 0, 0
        self.rebuilder: Rebuilder | None = None

    @property
    def done(self) -> int:
        return int(self.cache.counters[DONE])

    def merges(self) -> Merges:
        lower, higher, values = self.cache.lower, self.cache.higher, self.cache.log[:-1, 0]
        return Merges(lower[:-1], higher[:-1], np.sqrt(values) if self.cache.squared else values)

    def hold(self, clusters: HostArray) -> None:
        """Make sure that all these clusters have rows."""
        cache = self.cache
        batch = clusters[cache.slots[clusters] < 0]
        if len(batch) > cache.counters[N_FREE]:
            self.evict(len(batch) - cache.counters[N_FREE], clusters)
        if self.n_evicted:
            self.rebuild(batch)
        else:
            self.reach(batch)

    def reach(self, batch: HostArray) -> None:
        cache = self.cache
        if self.n_unreached < (1 - self.most_stale) * len(self.filler.targets):
            self.aim_at_unreached()
        held = (cache.slots >= 0).nonzero()[0]
        held_rows = cache.slots[held], cache.columns[held]
        claim_slots(cache, batch)
        self.n_unreached -= len(batch)
        self.filler.fill(batch, cache.pool, cache.slots[batch], self.target_columns)
        n_cells = 4 * len(held) + self.done - self.narrowed_at + 1  # A held row misses the cache.
        parts = [batch[span] for span in spans(len(batch), CELLS_PER_TASK // 8 // n_cells)]
        run_tasks(lambda part: complete_rows(cache, part, *held_rows, self.narrowed_at), parts)

    def aim_at_unreached(self) -> None:
        self.filler.aim_at(np.flatnonzero(self.cache.slots == UNREACHED))
        self.target_columns = self.cache.columns[self.filler.targets]

    def evict(self, count: int, spared: HostArray) -> None:
        """Drop the rows that are quickest to rebuild and have waited longest."""
        cache = self.cache
        if self.rebuilder is None:
            everyone = new_filler(self.source, self.job)

            def measure(batch: HostArray, rows: HostArray) -> None:
                slots = np.arange(0, rows.size, rows.shape[1])
                everyone.fill(batch, rows.reshape(-1), slots, everyone.targets)

            self.rebuilder = Rebuilder(cache, self.job.sizes, measure)
        held = np.setdiff1d(np.flatnonzero(cache.slots >= 0), spared, assume_unique=True)
        waited = (self.done - cache.synced[held]) / len(held)
        worth = cache.column_sizes[cache.columns[held]] / np.sqrt(0.01 + waited)
        for a in held[np.argsort(worth)[: max(count, len(held) // 32)]]:
            release_slot(cache, a, EVICTED)
            self.n_evicted += 1

    def rebuild(self, batch: HostArray) -> None:
        cache, n_columns = self.cache, self.n - self.narrowed_at
        assert self.rebuilder is not None
        n_new = int(np.count_nonzero(cache.slots[batch] == UNREACHED))
        self.n_unreached -= n_new
        self.n_evicted -= len(batch) - n_new
        claim_slots(cache, batch)
        for slot, by_id in zip(cache.slots[batch], self.rebuilder.rows(batch), strict=True):
            row = cache.pool[slot : slot + cache.counters[WIDTH]]
            by_id.take(cache.column_ids[:n_columns], out=row[:n_columns], mode="clip")
            row[n_columns:] = np.inf

    def tidy(self) -> None:
        """Follow up a schedule's turn: report progress, and narrow the rows if that is due."""
        self.cache.counters[WORK] = 0
        self.job.progress(self.done, self.n - 1)
        if 1 < self.n - self.done <= (width := halved(self.cache.counters[WIDTH])):
            self.narrow(width)

    def narrow(self, width: int) -> None:
        """Drop the columns of absorbed clusters, and split every slot in two."""
        cache, counters = self.cache, self.cache.counters
        alive, held = np.flatnonzero(cache.slots != GONE), np.flatnonzero(cache.slots >= 0)
        kept = cache.columns[alive]
        parts = spans(len(held), CELLS_PER_TASK // width)
        run_tasks(lambda part: narrow_rows(cache, held[part], kept, width), parts)
        for by_column in (cache.column_ids, cache.column_sizes, cache.column_ages):
            by_column[: len(kept)] = by_column[kept]
        cache.columns[alive] = np.arange(len(alive))
        # The last slots are used first, and their pages are already in memory.
        halves = (cache.free_slots[: counters[N_FREE], None] + [width, 0]).ravel()
        free = np.concatenate([halves, cache.slots[held] + width])[::-1][: len(alive) - len(held)]
        cache.free_slots[: len(free)] = free[::-1]
        counters[WIDTH], counters[N_FREE], self.narrowed_at = width, len(free), self.done
        self.aim_at_unreached()
