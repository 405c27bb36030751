"""Hamerly's bounds for k-means assignment (Hamerly 2010), kept on the device with the labels.

A row's *slack* is Hamerly's lower bound less his upper bound, so it is a lower bound on how much
farther its second leader is than its own. It shrinks as leaders drift, and the row is searched
again once it is gone. Unlike in the paper, no distances between leaders are kept, and that search
goes through the filter. The labels are those of Lloyd's method.
"""

import numpy as np

from gpuclust_kernels.array_backend.leaders.assignment import PlainAssignment, as_rows
from gpuclust_kernels.cuda_backend.filtering import NEAREST
from gpuclust_kernels.cuda_backend.leaders import own_distances
from gpuclust_kernels.cuda_backend.nearest import RoundingErrors, confirmed
from gpuclust_kernels.cuda_backend.pairwise import features_of
from gpuclust_kernels.cuda_backend.refining import SecondSearch, sum_by_label
from gpuclust_kernels.cuda_backend.rounded_rows import RoundedRows
from gpuclust_kernels.cuda_backend.templates import Kernel
from gpuclust_kernels.cuda_backend.translating import constants
from gpuclust_kernels.formulas.metric import FEATURES_PER_RUN
from gpuclust_kernels.formulas.ties import TIE_MARGIN
from gpuclust_kernels.partitions import NOWHERE, Moves, SecondNearest
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, to_host

RELABELLING_CODE = constants(LENGTH=NEAREST.length, NOWHERE=NOWHERE)

MOST_WORTH_LISTING = 0.8
"""An estimate. With more of the rows unsettled, searching all costs little more and renews all."""


class DeviceAssignment(PlainAssignment):
    """Its moves and its placed arrays are on the device too."""

    def __init__(self, backend: Backend, rounded: RoundedRows) -> None:
        self.backend, self.rounded = backend, rounded
        self.gpu, self.rows, self.underflow = rounded.gpu, rounded.rows, rounded.underflow
        # A measured distance errs by under an eighth of the margin, and by `underflow`.
        roundings = FEATURES_PER_RUN + self.rows.n_columns / FEATURES_PER_RUN + 8
        self.margin = TIE_MARGIN**8 + 8 * roundings * float(np.finfo(self.rows.dtype).eps)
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
        sources, moved = self.relabel(positions)
        rows = moved if positions is None else xp.take(positions, moved)
        return Moves(rows, xp.take(sources, moved), xp.take(self.loaded_labels, rows))

    def size_changes(self, moves: Moves, k: int) -> HostArray:
        return to_host(self.changes).astype(np.int64)

    def distances(self) -> HostArray:
        return to_host(self.placed_distances())

    @property
    def placed_labels(self) -> Array:
        return self.loaded_labels

    def placed(self, array: Array) -> Array:
        return self.backend.asarray(array)

    def placed_distances(self) -> Array:
        return own_distances(self.gpu, self.rows, self.leaders, self.loaded_labels)

    def sum_by_label(self, values: Array, k: int) -> HostArray:
        return sum_by_label(self.gpu, values, self.loaded_labels, k)

    def second_nearest(self, leaders: HostArray, factors: HostArray) -> SecondNearest:
        return SecondSearch(self.rounded, self.leaders, factors).run(self.loaded_labels)

    def exact_distances(self, rows: HostArray) -> HostArray:
        positions, labels = self.gpu.upload(rows), self.gpu.upload(self.labels[rows])
        return to_host(own_distances(self.gpu, self.rows, self.leaders, labels, positions))

    def unsettled(self, leaders: HostArray) -> Array:
        """Take the drift off the slacks, and list the rows with none left. None stands for all."""
        if self.points is None:
            return None
        gpu, n = self.gpu, len(self.rows)
        losses, flags = gpu.upload(self.losses(self.points, leaders)), gpu.empty((n,), gpu.xp.bool)
        arguments = n, self.loaded_labels, losses, self.slacks, flags
        gpu.launch_threads(Kernel("shrink_slacks", 8), n, *arguments)
        positions = gpu.selected(flags)
        return None if positions.shape[0] > MOST_WORTH_LISTING * n else positions

    def losses(self, before: HostArray, after: HostArray) -> HostArray:
        """For each leader, its own drift and the greatest of any other."""
        shifts = np.subtract(after, before, dtype=np.float64)
        drifts = np.sqrt(np.einsum("ij,ij->i", shifts, shifts)) + self.underflow
        second, greatest = np.sort(np.append(drifts, 0))[-2:]
        return (drifts + np.where(drifts == greatest, second, greatest)) * self.margin

    def relabel(self, positions: Array) -> tuple[Array, Array]:
        """Search for the listed rows. Gives their former labels, and the entries that moved."""
        gpu, prefilter = self.gpu, self.rounded.prefilter
        count = len(self.rows) if positions is None else positions.shape[0]
        sources, flags = gpu.empty((count,), gpu.xp.int64), gpu.empty((count,), gpu.xp.bool)
        targets = prefilter.rounded(self.leaders.blocks[0])
        kernel = Kernel("relabel_rows", 8, RELABELLING_CODE)
        factors = prefilter.least_length, self.margin, 5 * self.underflow
        state = self.loaded_labels, self.slacks, self.changes, sources, flags
        for run, part, points, listed in self.rounded.batches(positions):
            screened, size = prefilter.screen(points, targets, listed), run.stop - run.start
            errors = RoundingErrors(points.terms, targets.terms, 2 * self.underflow)
            features = features_of(gpu, part, self.leaders)
            found = confirmed(prefilter, features, listed, self.leaders, screened, errors)
            arguments = positions, run.start, size, *found, *screened, *factors, *state
            gpu.launch_threads(kernel, size, *arguments)
        return sources, gpu.selected(flags)
