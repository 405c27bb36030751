"""Follow each row's nearest leader while the leaders move."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.array_backend.leaders.sums import NOWHERE, Moves, size_changes
from gpuclust_kernels.arrays import spans, to_host
from gpuclust_kernels.sources import Rows

if TYPE_CHECKING:
    from gpuclust_kernels.array_backend.backend import ArrayBackend


class Rivals(NamedTuple):
    """Each row's distance to its own leader and to the best other one, on the host."""

    own: HostArray
    other: HostArray
    labels: HostArray


def as_rows(backend: ArrayBackend, like: Rows, points: HostArray) -> Rows:
    """Load points that are already in the form of the prepared rows."""
    return Rows(like.measure, (backend.asarray(points),), like.dtype)


class Assignment:
    """The plain method, which measures every row against every leader each time.

    Leaders are host arrays of the rows' type. A faster schedule must give the same labels.
    """

    def __init__(self, backend: ArrayBackend, rows: Rows) -> None:
        self.backend, self.rows = backend, rows
        self.restart()

    def restart(self) -> None:
        """Take every row out of its cluster. The next leaders may differ in number."""
        self.labels = np.full(len(self.rows), NOWHERE)
        self.loaded_labels = self.backend.asarray(self.labels)

    def assign(self, leaders: HostArray) -> Moves:
        """Bring `labels` up to date, and say which changed."""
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
        """How much each cluster grew by the moves that `assign` last gave."""
        return size_changes(moves, k)

    def labels_to_keep(self) -> Array:
        """A copy of the labels, on the host or on the backend's device."""
        return self.labels.copy()

    def distances(self) -> HostArray:
        """From each row to its leader, in a new float64 array."""
        return to_host(self.least).astype(np.float64)


def find_rivals(
    backend: ArrayBackend, rows: Rows, leaders: Rows, labels: HostArray, factors: HostArray
) -> Rivals:
    xp, n, k = backend.xp, len(rows), len(leaders)
    found = Rivals(np.empty(n), np.empty(n), np.empty(n, np.int64))
    columns, scales = backend.asarray(np.arange(k)), backend.asarray(factors.astype(rows.dtype))
    for band in spans(n, 8 * backend.cells_per_band // k):
        distances = backend.empty((band.stop - band.start, k), rows.dtype)
        backend.cdist(rows.take(band), leaders, distances)
        own = backend.asarray(labels[band, None])
        found.own[band] = to_host(xp.take_along_axis(distances, own, axis=1))[:, 0]
        others = xp.where(columns == own, xp.inf, distances * scales)
        found.other[band], found.labels[band] = backend.closest(others)
    return found
