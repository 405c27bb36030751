"""Lloyd's method (Lloyd 1982): assign rows, move the leaders, and repeat.

An empty cluster takes the row that is farthest from its leader. Besides when no row moves, a
descent may stop when both the shifts of the means and their gain are small.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuclust.partition._centres import Means
from gpuclust.partition._leader_tables import replaced, squared_shifts
from gpuclust.partition._members import Assignable, Members
from gpuclust_kernels.runtime import Array, HostArray


class Solution(NamedTuple):
    leaders: HostArray
    labels: Array
    criterion: float
    n_iter: int
    converged: bool


class Lloyd:
    """Leaders, and the rows that are nearest to each. No cluster is empty between calls."""

    leaders: HostArray

    def __init__(self, members: Assignable, tick: Callable[[], None]) -> None:
        self.members, self.tick = members, tick

    def start(self, leaders: HostArray) -> None:
        self.members.restart(leaders.shape[0])
        self.lead(leaders)

    def lead(self, leaders: HostArray) -> bool:
        """Give every row to the nearest of these leaders, and say whether any row moved."""
        self.leaders, members = leaders, self.members
        if not members.assign(leaders):
            return False
        while not members.sizes.all():
            points = members.farthest_points()
            empty = np.flatnonzero(members.sizes == 0)[: points.shape[0]]
            self.leaders = replaced(self.leaders, empty, points)
            members.assign(self.leaders)
        return True

    def iterate(
        self, max_iter: int, is_small: Callable[[HostArray], bool] | None = None
    ) -> tuple[int, bool]:
        """Go on until no row moves, or `is_small` holds for the squared shifts of the means.

        Returns the number of iterations, and whether they ended that way.
        """
        for n_iter in range(1, max_iter + 1):
            before = self.leaders
            if not self.lead(self.members.next_leaders(before)):
                return n_iter, True
            if is_small and is_small(squared_shifts(before, self.leaders)):
                return n_iter, True
            self.tick()
        return max_iter, False


class Descent(Lloyd):
    """Lloyd's method on members that know their criterion, which lets it stop early."""

    members: Members

    @property
    def means(self) -> Means:
        assert isinstance(self.members.centres, Means)
        return self.members.centres

    def iterate(
        self, max_iter: int, is_small: Callable[[HostArray], bool] | None = None
    ) -> tuple[int, bool]:
        return super().iterate(max_iter, is_small if self.members.squared else None)

    def gain(self, shifts: HostArray) -> float:
        """How much the last update of the means lowered the criterion."""
        return float((self.means.masses * shifts).sum())

    def settle(self, max_iter: int, tol: float) -> Solution:
        ceiling = np.inf  # The criterion only falls, so an old value saves measuring it each time.

        def is_small(shifts: HostArray) -> bool:
            nonlocal ceiling
            if not tol or (gain := self.gain(shifts)) > tol * ceiling:
                return False
            if ceiling == np.inf or shifts.sum() <= tol * self.variance:
                ceiling = self.members.criterion()
            # The variance alone would not do, as one outlier makes it huge.
            return gain <= tol * ceiling and shifts.sum() <= tol * self.variance

        n_iter, converged = self.iterate(max_iter, is_small)
        labels, criterion = self.members.labels(), self.members.criterion()
        return Solution(self.leaders, labels, criterion, n_iter, converged)

    @cached_property
    def variance(self) -> float:
        """The columns' mean variance."""
        means, total = self.means.leaders(self.leaders), self.members.total_weight
        overall = (means * (self.means.masses / total)[:, None]).sum(axis=0)[None]
        return self.members.cost_around(overall.astype(means.dtype)) / total / means.shape[1]
