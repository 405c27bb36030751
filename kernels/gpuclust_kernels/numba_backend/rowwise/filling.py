"""Fill in the rows of the observations, or clusters, that a hierarchy starts from."""

from typing import Protocol

import numpy as np

from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.numba_backend.compiling import kernel
from gpuclust_kernels.numba_backend.lanes import at, inline_formula, prefetch
from gpuclust_kernels.numba_backend.rowwise.reading import (
    LOOKAHEAD,
    Reader,
    narrowed,
    new_reader,
    new_scratch,
    read,
)
from gpuclust_kernels.numba_backend.rowwise.row_cache import DONE, WIDTH, RowCache
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, run_tasks, spans
from gpuclust_kernels.sources import Source

weighed = inline_formula(
    lambda xp, square, a, b: linkages.centroid_distance(xp, square, a, b, 0.0, 0.0)
)


NO_MOBILITIES = np.empty(0)

CELLS_PER_TASK = 1 << 20


class Filler(Protocol):
    targets: HostArray

    def aim_at(self, targets: HostArray) -> None: ...

    def fill(self, batch: HostArray, pool: HostArray, slots: HostArray, columns: HostArray) -> None:
        """Write each value from the batch to the targets, at a slot plus a column."""


class RowFiller:
    def __init__(self, source: Source, job: Job) -> None:
        self.reader, self.rule = new_reader(source), (job.linkage.squared, mobilities_of(job))
        self.source, self.targets = source, self.reader.targets

    def aim_at(self, targets: HostArray) -> None:
        self.reader, self.targets = narrowed(self.reader, self.source, targets), targets

    def fill(self, batch: HostArray, pool: HostArray, slots: HostArray, columns: HostArray) -> None:
        reader = self.reader

        def work(part: slice) -> None:
            some, scratch = batch[part], new_scratch(reader, part.stop - part.start)
            if not scatter_values(reader, some, scratch, *self.rule, pool, slots[part], columns):
                raise NonFiniteDistanceError

        per_task = CELLS_PER_TASK // (len(reader.cells) * (reader.cells.shape[1] + 16))
        run_tasks(work, spans(len(batch), max(per_task // 4 * 4, 16)))


def mobilities_of(job: Job) -> HostArray:
    """Single rows' mobilities if their weights change their values, and none otherwise."""
    if job.linkage.inertial and np.count_nonzero(job.sizes != 1):
        return linkages.mobility(np, True, job.sizes)
    return NO_MOBILITIES


@kernel
def scatter_values(
    reader: Reader,
    batch: HostArray,
    scratch: HostArray,
    squared: bool,
    mobilities: HostArray,
    pool: HostArray,
    slots: HostArray,
    target_columns: HostArray,
) -> bool:
    """Write the values between the batch and the targets into rows. False if one is not finite."""
    n_targets, step = len(reader.targets), scratch.shape[1]
    for first in range(0, n_targets, step):
        count = min(step, n_targets - first)
        if not read(reader, batch, first, first + count, scratch):
            return False
        targets, columns = at(reader.targets, first), at(target_columns, first)
        for q, a in enumerate(batch):
            row, distances = at(pool, slots[q]), at(scratch, q * step)
            if len(mobilities):
                for j in range(count):
                    square = np.float64(distances[j]) ** 2
                    row[columns[j]] = weighed(square, mobilities[a], mobilities[targets[j]])
            elif squared:
                for j in range(count):
                    row[columns[j]] = np.float64(distances[j]) ** 2
            else:
                for j in range(count):
                    row[columns[j]] = distances[j]
    return True


@kernel
def complete_rows(
    cache: RowCache, batch: HostArray, held_slots: HostArray, held_columns: HostArray, since: int
) -> None:
    """Fill the columns that are no targets. Held rows have those values already, however stale
    they are, because a single row has never changed. Rows were last narrowed at merge `since`.
    """
    pool, slots, columns = at(cache.pool, 0), at(held_slots, 0), at(held_columns, 0)
    absorbed, n_held = at(cache.lower_columns, 0), len(held_slots)
    for a in batch:
        row, own = at(pool, cache.slots[a]), cache.columns[a]
        for t in range(since, cache.counters[DONE]):
            row[absorbed[t]] = np.inf
        for column in range(len(cache.ages) - since, cache.counters[WIDTH]):
            row[column] = np.inf
        for i in range(n_held):
            prefetch(pool, slots[min(i + LOOKAHEAD, n_held - 1)] + own)
            row[columns[i]] = pool[slots[i] + own]
        row[own] = np.inf
