"""The leader method itself: assign rows, move the leaders, and repeat."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuclust.partition._centres import Means, Medians, Space
from gpuclust.partition._seeding import farthest_rows
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.array_backend.leaders.assignment import Rivals, as_rows
from gpuclust_kernels.array_backend.leaders.sums import Moves
from gpuclust_kernels.arrays import to_host


class Solution(NamedTuple):
    leaders: HostArray
    labels: HostArray
    criterion: float
    n_iter: int
    converged: bool


class Descent:
    """Leaders, and the rows that are nearest to each. No cluster is empty between calls."""

    centres: Means | Medians
    known_costs: HostArray | None

    def __init__(self, space: Space, tick: Callable[[], None]) -> None:
        self.space, self.tick = space, tick
        self.assignment = space.backend.assignment(space.rows)

    @property
    def labels(self) -> HostArray:
        return self.assignment.labels

    def start(self, leaders: HostArray) -> None:
        space, k = self.space, len(leaders)
        self.assignment.restart()
        self.sizes = np.zeros(k, np.int64)
        self.centres = Means(space, k) if space.squared else Medians(space, k, self.labels)
        self.lead(leaders)

    def lead(self, leaders: HostArray) -> bool:
        """Give every row to the nearest of these leaders, and say whether any row moved."""
        self.leaders, self.known_costs = leaders, None
        moves = self.assignment.assign(leaders)
        if not len(moves.rows):
            return False
        self.follow(moves)
        while not self.sizes.all():
            rows = farthest_rows(self.assignment.distances(), self.labels, self.sizes)
            empty = np.flatnonzero(self.sizes == 0)[: len(rows)]
            self.leaders = self.leaders.copy()
            self.leaders[empty] = self.space.backend.points(self.space.rows, rows)
            self.follow(self.assignment.assign(self.leaders))
        return True

    def follow(self, moves: Moves) -> None:
        self.centres.move(moves)
        self.sizes += size_changes(moves, len(self.sizes))

    def costs(self) -> HostArray:
        if self.known_costs is None:
            self.known_costs = self.space.costs(self.assignment.distances())
        return self.known_costs

    def criterion(self) -> float:
        return float(self.costs().sum())

    def rivals(self, factors: HostArray) -> Rivals:
        backend, rows = self.space.backend, self.space.rows
        return backend.rivals(rows, as_rows(backend, rows, self.leaders), self.labels, factors)

    def iterate(self, max_iter: int, is_small: Callable[[HostArray], bool]) -> tuple[int, bool]:
        """Go on until no row moves, or `is_small` holds for the squared shifts of the means.

        Returns the number of iterations, and whether they ended that way.
        """
        for n_iter in range(1, max_iter + 1):
            before = self.leaders
            if not self.lead(self.centres.leaders(before)):
                return n_iter, True
            if self.space.squared and is_small(squared_shifts(before, self.leaders)):
                return n_iter, True
            self.tick()
        return max_iter, False

    def gain(self, shifts: HostArray) -> float:
        """How much the last update of the means lowered the criterion."""
        assert isinstance(self.centres, Means)
        return float((self.centres.masses * shifts).sum())

    def settle(self, max_iter: int, tol: float) -> Solution:
        ceiling = np.inf  # The criterion only falls, so an old value saves measuring it each time.

        def is_small(shifts: HostArray) -> bool:
            nonlocal ceiling
            if not tol or (gain := self.gain(shifts)) > tol * ceiling:
                return False
            if ceiling == np.inf or shifts.sum() <= tol * self.variance:
                ceiling = self.criterion()
            # The variance alone would not do, as one outlier makes it huge.
            return gain <= tol * ceiling and shifts.sum() <= tol * self.variance

        n_iter, converged = self.iterate(max_iter, is_small)
        return Solution(self.leaders, self.labels.copy(), self.criterion(), n_iter, converged)

    @cached_property
    def variance(self) -> float:
        """The columns' mean variance."""
        assert isinstance(self.centres, Means)
        backend, rows, total = self.space.backend, self.space.rows, self.space.weights.sum()
        means = self.centres.leaders(self.leaders)
        overall = np.sum(means * (self.centres.masses / total)[:, None], axis=0, keepdims=True)
        distances, _ = backend.nearest(rows, as_rows(backend, rows, overall.astype(rows.dtype)))
        return self.space.costs(to_host(distances)).sum() / total / rows.n_columns


def size_changes(moves: Moves, k: int) -> HostArray:
    departures = np.bincount(moves.sources + 1, minlength=k + 1)[1:]
    return np.bincount(moves.targets, minlength=k) - departures


def squared_shifts(before: HostArray, after: HostArray) -> HostArray:
    gaps = after - before
    return np.einsum("ij,ij->i", gaps, gaps).astype(np.float64, copy=False)
