"""Euclidean assignment whose labels and bounds stay on the device. It gives the plain labels.

A row's *slack* is a floor under how much farther its second leader is than its own (Hamerly's two
bounds in one number). It shrinks as leaders drift, and the row is searched again once it is gone.
"""

import math

import numpy as np

from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.leaders.assignment import Assignment, as_rows
from gpuclust_kernels.array_backend.leaders.sums import NOWHERE, Moves
from gpuclust_kernels.arrays import to_host
from gpuclust_kernels.cuda_backend.filtering import LENGTH, Filter, frame_around
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.leaders import own_distances
from gpuclust_kernels.cuda_backend.nearest import confirmed
from gpuclust_kernels.cuda_backend.searching import Scope
from gpuclust_kernels.cuda_backend.streaming import row_parts
from gpuclust_kernels.cuda_backend.templates import Kernel
from gpuclust_kernels.cuda_backend.translating import constants
from gpuclust_kernels.formulas.metric import FEATURES_PER_RUN
from gpuclust_kernels.formulas.ties import TIE_MARGIN
from gpuclust_kernels.sources import Rows

STAYS = -2
"""In place of the former label of a row that did not move."""

RELABELLING_CODE = constants(LENGTH=LENGTH, NOWHERE=NOWHERE, STAYS=STAYS)

MOST_WORTH_GATHERING = 0.8
"""With more of the rows unsettled, all are searched where they lie, which renews their slack."""

ROUNDED_DOWN = 1 - 2.0**-50


class DeviceAssignment(Assignment):
    """Its moves are on the device too."""

    def __init__(self, backend: ArrayBackend, gpu: Launcher, rows: Rows) -> None:
        self.backend, self.gpu, self.rows = backend, gpu, rows
        self.sieve = Filter(gpu, frame_around(gpu, rows.blocks[0], rows.gap_weights()))
        # A measured distance errs by under an eighth of the margin, and by `underflow`.
        limits, width = np.finfo(rows.dtype), rows.n_columns
        roundings = FEATURES_PER_RUN + width / FEATURES_PER_RUN + 8
        self.margin = TIE_MARGIN**8 + 8 * roundings * float(limits.eps)
        self.underflow = 2 * math.sqrt(width * float(limits.tiny))
        self.factors = gpu.upload(np.array([self.sieve.unit, self.margin, 5 * self.underflow]))
        self.restart()

    def restart(self) -> None:
        n, xp = len(self.rows), self.gpu.xp
        self.loaded_labels = self.gpu.full((n,), NOWHERE, xp.int64)
        self.slacks = self.gpu.empty((n,), xp.float64)
        self.points: HostArray | None = None
        self.known_labels: HostArray | None = None

    @property
    def labels(self) -> HostArray:  # type: ignore[override]
        if self.known_labels is None:
            self.known_labels = to_host(self.loaded_labels)
        return self.known_labels

    def labels_to_keep(self) -> Array:
        return self.gpu.xp.asarray(self.loaded_labels, copy=True)

    def assign(self, leaders: HostArray) -> Moves:
        xp, positions = self.gpu.xp, self.unsettled(leaders)
        self.points, self.known_labels = leaders.copy(), None
        self.leaders = as_rows(self.backend, self.rows, self.points)
        self.changes = self.gpu.zeros((len(leaders),), xp.float64)
        sources = self.relabel(positions)
        moved = self.gpu.selected(sources != STAYS)
        rows = moved if positions is None else xp.take(positions, moved)
        return Moves(rows, xp.take(sources, moved), xp.take(self.loaded_labels, rows))

    def size_changes(self, moves: Moves, k: int) -> HostArray:
        return to_host(self.changes).astype(np.int64)

    def distances(self) -> HostArray:
        return to_host(own_distances(self.gpu, self.rows, self.leaders, self.loaded_labels))

    def unsettled(self, leaders: HostArray) -> Array:
        """Take the drift off the slacks, and list the rows with none left. None stands for all."""
        if self.points is None:
            return None
        losses = self.gpu.upload(self.losses(self.points, leaders))
        self.slacks *= ROUNDED_DOWN
        self.slacks -= self.gpu.xp.take(losses, self.loaded_labels)
        positions = self.gpu.selected(~(self.slacks > 0))
        return None if positions.shape[0] > MOST_WORTH_GATHERING * len(self.rows) else positions

    def losses(self, before: HostArray, after: HostArray) -> HostArray:
        """For each leader, its own drift and the greatest of any other."""
        gaps = np.subtract(after, before, dtype=np.float64)
        drifts = np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) + self.underflow
        second, greatest = np.sort(np.append(drifts, 0))[-2:]
        return (drifts + np.where(drifts == greatest, second, greatest)) * self.margin

    def relabel(self, positions: Array) -> Array:
        """Search for the listed rows, and give each one's former label, or STAYS."""
        gpu, sieve = self.gpu, self.sieve
        count = len(self.rows) if positions is None else positions.shape[0]
        sources, targets = gpu.empty((count,), gpu.xp.int64), sieve.rounded(self.leaders.blocks[0])
        kernel = Kernel("relabel_rows", 8, RELABELLING_CODE)
        state = self.factors, self.loaded_labels, self.slacks, self.changes, sources
        for run, part in row_parts(gpu, self.rows, positions):
            scope = Scope(len(part), len(self.leaders))
            screened = sieve.screen(sieve.rounded(part.blocks[0]), targets, scope)
            found = confirmed(gpu, sieve, part, self.leaders, screened)
            arguments = positions, run.start, len(part), *found, *screened, *state
            gpu.launch_threads(kernel, len(part), *arguments)
        return sources
