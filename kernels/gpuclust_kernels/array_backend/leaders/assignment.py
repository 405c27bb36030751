"""The assignment step of k-means (Lloyd 1982), which measures every row against every leader."""

from __future__ import annotations

import numpy as np

from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.partitions import NOWHERE, Moves, SecondNearest, size_changes
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, spans, to_host
from gpuclust_kernels.sources import Rows


def as_rows(backend: Backend, like: Rows, points: HostArray) -> Rows:
    """Load points that are already in the form of the prepared rows."""
    return Rows(like.measure, (points if like.is_sparse else backend.asarray(points),), like.dtype)


class PlainAssignment:
    """The plain method, which measures every row against every leader each time.

    Leaders are host arrays of the rows' type. A faster schedule must give the same labels.
    """

    def __init__(self, backend: Backend, rows: Rows) -> None:
        self.backend, self.rows = backend, rows
        self.restart()

    def expect_reuse(self) -> None:
        """The plain method has nothing to keep."""

    def restart(self) -> None:
        self.labels = np.full(len(self.rows), NOWHERE)
        self.loaded_labels = self.backend.asarray(self.labels)

    def assign(self, leaders: HostArray) -> Moves:
        backend, xp = self.backend, self.backend.xp
        self.least, labels = backend.nearest(self.rows, as_rows(backend, self.rows, leaders))
        (changed,) = xp.nonzero(labels != self.loaded_labels)
        self.loaded_labels = labels
        return self.record(to_host(changed), to_host(backend.take_rows(labels, changed)))

    def record(self, rows: HostArray, targets: HostArray) -> Moves:
        moves = Moves(rows, self.labels[rows], targets)
        self.labels[rows] = targets
        return moves

    def size_changes(self, moves: Moves, k: int) -> HostArray:
        return size_changes(moves, k)

    def labels_to_keep(self) -> Array:
        return self.labels.copy()

    def distances(self) -> HostArray:
        return to_host(self.least).astype(np.float64)

    @property
    def placed_labels(self) -> Array:
        return self.labels

    def placed(self, array: Array) -> Array:
        return to_host(array)

    def placed_distances(self) -> Array:
        return self.distances()

    def sum_by_label(self, values: Array, k: int) -> HostArray:
        return np.bincount(self.labels, values, k)

    def exact_distances(self, rows: HostArray) -> HostArray:
        return self.distances()[rows]

    def second_nearest(self, leaders: HostArray, factors: HostArray) -> SecondNearest:
        points = as_rows(self.backend, self.rows, leaders)
        return self.backend.second_nearest(self.rows, points, self.labels, factors)


def find_second_nearest(
    backend: Backend, rows: Rows, leaders: Rows, labels: HostArray, factors: HostArray
) -> SecondNearest:
    xp, n, k = backend.xp, len(rows), len(leaders)
    found = SecondNearest(np.empty(n), np.empty(n), np.empty(n, np.int64))
    columns, scales = backend.asarray(np.arange(k)), backend.asarray(factors.astype(rows.dtype))
    for band in spans(n, 8 * backend.cells_per_band // k):
        distances = backend.empty((band.stop - band.start, k), rows.dtype)
        backend.cdist(rows.take(band), leaders, distances)
        own = backend.asarray(labels[band, None])
        found.own[band] = to_host(xp.take_along_axis(distances, own, axis=1))[:, 0]
        others = xp.where(columns == own, xp.inf, distances * scales)
        found.other[band], found.labels[band] = closest(others)
    return found
