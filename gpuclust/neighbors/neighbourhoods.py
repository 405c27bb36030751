"""Go over the pairs of rows within a radius several times, in linear memory."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from gpuclust._measuring import backend_for
from gpuclust._measuring.graphs import SparseDistances
from gpuclust.neighbors._search import Search
from gpuclust.neighbors.pairs import ROWS_TO_SAMPLE, estimate_pairs, in_type
from gpuclust_kernels import Backend, BackendChoice, Matrix, Rows, Source, count_pairs, workloads
from gpuclust_kernels.array_backend.neighbours import cells_where
from gpuclust_kernels.formulas.linkages import SINGLE
from gpuclust_kernels.formulas.ties import TIE_WIDTH
from gpuclust_kernels.runtime import HostArray, Progress, no_progress, spans
from gpuclust_kernels.selection import get_backend

Visit = Callable[[HostArray, HostArray], None]
"""Told rows and their neighbours, by one thread at a time. It may not keep the arrays."""

PAIRS_PER_ROW, SPARE_PAIRS = 32, 1 << 22
"""More pairs than these allow are not held, but found again."""

PYTHON_SECONDS_PER_PAIR = 1e-6


def backend_for_radius(choice: BackendChoice, source: Source | SparseDistances) -> Backend:
    if isinstance(source, SparseDistances):
        return get_backend(choice, None, len(source.pairs.lower) * PYTHON_SECONDS_PER_PAIR)
    if isinstance(source, Matrix):
        return backend_for(choice, source)
    workload = partial(workloads.close_pairs, source, count_pairs(len(source)))
    return backend_for(choice, source, None, workload, SINGLE)  # Two searches, much as for a tree.


class Neighbourhoods:
    """A distance that ties with the radius is within it, however a backend rounds."""

    def __init__(self, backend: Backend, source: Source | SparseDistances, radius: float) -> None:
        self.backend, self.radius = backend, in_type(radius * TIE_WIDTH, source.dtype)
        self.source = source if isinstance(source, SparseDistances) else backend.load(source)
        self.room = PAIRS_PER_ROW * len(source) + SPARE_PAIRS
        self.held: list[tuple[HostArray, HostArray]] | None = None

    def are_larger_than(self, size: float) -> bool:
        """Whether a sample of many rows shows that they have more neighbours on average."""
        if not isinstance(rows := self.source, Rows) or len(rows) < 8 * ROWS_TO_SAMPLE:
            return False
        return 2 * estimate_pairs(self.backend, Search(None, rows), self.radius) > size * len(rows)

    def weigh(self, weights: HostArray, progress: Progress) -> HostArray:
        """The weight of each row and its neighbours. The pairs are held from now on, if few."""
        totals, held, n_pairs = weights.copy(), [], 0

        def add(first: HostArray, second: HostArray) -> None:
            nonlocal n_pairs
            np.add.at(totals, first, weights[second])
            np.add.at(totals, second, weights[first])
            if (n_pairs := n_pairs + len(first)) <= self.room:
                held.append((first.astype(np.int32), second.astype(np.int32)))
            else:
                held.clear()

        self.visit(None, np.ones(len(weights), bool), add, progress)
        self.held = held if n_pairs <= self.room else None
        return totals

    def visit(
        self,
        queries: HostArray | None,
        targets: HostArray,
        visit: Visit,
        progress: Progress = no_progress,
    ) -> None:
        """Each query with its neighbours among the targets, or each pair of targets once.

        Both are masks of the rows. A row that is in both may come as its own neighbour.
        """
        if not targets.any() or not (queries is None or queries.any()):
            return
        source = self.source
        if self.held is not None:
            replay(self.held, queries, targets, visit)
        elif isinstance(source, SparseDistances):
            within = source.pairs.take(source.pairs.heights <= self.radius)
            replay([(within.lower, within.higher)], queries, targets, visit)
        else:
            search = search_matrix if isinstance(source, Matrix) else search_rows
            asking = None if queries is None else np.flatnonzero(queries)
            search(self, asking, np.flatnonzero(targets), visit, progress)


def replay(
    parts: list[tuple[HostArray, HostArray]],
    queries: HostArray | None,
    targets: HostArray,
    visit: Visit,
) -> None:
    asks = targets if queries is None else queries
    for pair in parts:
        for first, second in (pair,) if queries is None else (pair, pair[::-1]):
            kept = np.flatnonzero(asks.take(first) & targets.take(second))
            visit(first[kept].astype(np.int64), second[kept].astype(np.int64))


def search_rows(
    near: Neighbourhoods,
    queries: HostArray | None,
    targets: HostArray,
    visit: Visit,
    progress: Progress,
) -> None:
    rows, asking, lock = near.source, targets if queries is None else queries, threading.Lock()
    assert isinstance(rows, Rows)

    def keep(first: HostArray, second: HostArray, distances: HostArray) -> None:
        first, second = asking[first], targets[second]
        with lock:
            visit(first, second)

    among = rows if len(targets) == len(rows) else rows.take(targets)
    if queries is not None or len(among) > 1:
        some = None if queries is None else rows.take(queries)
        near.backend.pairs_within(some, among, near.radius, keep, progress)


def search_matrix(
    near: Neighbourhoods,
    queries: HostArray | None,
    targets: HostArray,
    visit: Visit,
    progress: Progress,
) -> None:
    backend, asking = near.backend, targets if queries is None else queries
    assert isinstance(near.source, Matrix)
    for band in spans(len(asking), 1 + backend.cells_per_band // len(targets)):
        later = targets[band.start :] if queries is None else targets
        tile = backend.distances_between(near.source, asking[band], later)
        i, j, _ = cells_where(backend, tile, tile <= near.radius)
        kept = i < j if queries is None else slice(None)
        visit(asking[band][i[kept]], later[j[kept]])
        progress(band.stop, len(asking))
