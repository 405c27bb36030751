"""Keep the rows of a fit, to find the nearest of them to new rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuclust._core import as_floats
from gpuclust._measuring import MetricChoice, is_function, read_rows
from gpuclust._measuring.empty_rows import without_empty_rows
from gpuclust._measuring.graphs import SparseDistances
from gpuclust._measuring.matrices import completed, is_negative, require_distances_to
from gpuclust.neighbors._search import Search
from gpuclust.neighbors.nearest import find_nearest
from gpuclust_kernels import BackendChoice, Rows, Source
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.neighbours import k_least
from gpuclust_kernels.runtime import HostArray, is_sparse, spans, to_host
from gpuclust_kernels.sparse_rows import in_one_form

NEIGHBOURS_PER_BAND = 1 << 22


@dataclass(frozen=True, eq=False)
class FittedRows:
    """A copy on the host. A fit on distances has none, and new rows come as distances too."""

    rows: Rows | None
    n_rows: int
    by_function: bool
    backend: BackendChoice

    @staticmethod
    def of(
        source: Source | SparseDistances | int, metric: MetricChoice | None, backend: BackendChoice
    ) -> FittedRows:
        """A number stands for that many rows of given distances."""
        if not isinstance(source, Rows):
            n_rows = source if isinstance(source, int) else len(source)
            return FittedRows(None, n_rows, is_function(metric), backend)
        dtype = source.measure.values["dtype_"]  # Tiny rows may have been widened.
        copies = (
            block.copy() if is_sparse(block) else dense_copy(to_host(block), dtype)
            for block in source.blocks
        )
        rows = Rows(source.measure, tuple(copies), dtype)
        return FittedRows(rows, len(rows), False, backend)

    def nearest(self, X: Any, k: int) -> Iterator[tuple[HostArray, HostArray]]:
        """The distances and positions of the k nearest, for one band of new rows after another.

        Under cosine, an empty row is infinitely far from all.
        """
        if self.by_function:
            raise ValueError(
                "New rows cannot be placed under a metric that is a function. Name a metric, or "
                'fit with metric="precomputed" and pass their distances to the fitted rows.'
            )
        if self.rows is None:
            yield from self.least_distances(X, k)
            return
        read = partial(read_rows, metric=self.rows.measure, params={})
        queries, is_kept = without_empty_rows(read, X)
        is_kept = np.ones(len(queries), bool) if is_kept is None else is_kept
        n, kept = len(is_kept), np.flatnonzero(is_kept)
        # New tiny cells bring a guard.
        queries, targets = in_one_form(queries, replace(self.rows, measure=queries.measure))
        for band in spans(n, 1 + NEIGHBOURS_PER_BAND // k) or [slice(0, 0)]:
            some, shape = (
                slice(*kept.searchsorted([band.start, band.stop])),
                (band.stop - band.start, k),
            )
            distances, rows = np.full(shape, np.inf, queries.dtype), np.zeros(shape, np.int64)
            places, search = kept[some] - band.start, Search(queries.take(some), targets)
            distances[places], rows[places] = find_nearest(search, k, self.backend, None)
            yield distances, rows

    def least_distances(self, X: Any, k: int) -> Iterator[tuple[HostArray, HostArray]]:
        D = X.tocsr() if hasattr(X, "tocsr") else to_host(as_floats(X, "X"))
        require_distances_to(self.n_rows, D.shape)
        if isinstance(D, np.ndarray) and len(D) == self.n_rows:
            D = completed(D, hollow=True)
        for band in spans(D.shape[0], 1 + NEIGHBOURS_PER_BAND // self.n_rows) or [slice(0, 0)]:
            yield k_least(ArrayBackend(), checked_band(D[band], band.start), k)


def dense_copy(block: HostArray, dtype: Any) -> HostArray:
    return block.astype(dtype if block.dtype.kind == "f" else block.dtype, "C")


def checked_band(given: Any, first_row: int) -> HostArray:
    """A dense copy, in which cells that are not stored are infinite."""
    if hasattr(given, "tocoo"):
        cells, given = given.tocoo(), np.full(given.shape, np.inf)
        given[cells.row, cells.col] = cells.data
    largest = float(given.max(initial=0, where=given < np.inf))
    if (is_bad := np.isnan(given) | is_negative(given, largest)).any():
        row = first_row + is_bad.any(axis=1).argmax()
        raise ValueError(f"Row {row} of X has a distance that is negative or NaN.")
    return np.maximum(given, 0)
