"""The partitions that are one move or one swap away, and the best of them."""

from functools import cache

import numpy as np

from gpuclust.partition._criteria import Criterion
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import spans

ROWS_PER_BAND = 64


class Neighbourhood:
    """A partition that steps to its best neighbour.

    Each cluster has a vacant seat, numbered after the rows, so a move is a swap with a vacancy.
    `table[a, b]` bounds the cost of seat a's cluster once b's row has replaced a's. A step
    changes that only for the seats of two clusters.
    """

    def __init__(self, criterion: Criterion, labels: HostArray, k: int) -> None:
        self.criterion, self.n = criterion, len(labels)
        self.seats = np.append(labels, np.arange(k))
        self.costs = criterion.costs(labels, k)
        self.value = criterion.value(labels, self.costs)
        self.table = np.empty((self.n + k, self.n + k))
        self.bounds = np.full(self.table.shape, np.inf)
        for cluster in range(k):
            self.tabulate(cluster)

    @property
    def labels(self) -> HostArray:
        return self.seats[: self.n]

    def tabulate(self, cluster: int) -> None:
        n, seats = self.n, np.flatnonzero(self.seats == cluster)
        costs = self.criterion.exchanged(np.minimum(seats, n))
        self.table[seats, :n], self.table[seats, n:] = costs[:, :n], costs[:, n:]
        self.table[seats[-1], n:] = np.inf
        if len(seats) == 2:  # The only row may not leave.
            self.table[seats[0], n:] = np.inf

    def untouched(self) -> HostArray:
        """What the other clusters cost together, for each pair of different clusters."""
        costs = self.costs
        if self.criterion.combine is np.add:
            rest = costs.sum() - costs[:, None] - costs
        else:
            rest = np.full((len(costs), len(costs)), -np.inf)
            for cluster in costs.argsort()[-3:]:
                others = np.arange(len(costs)) != cluster
                rest[others[:, None] & others] = costs[cluster]
        np.fill_diagonal(rest, np.inf)
        return rest

    def bound_values(self) -> HostArray:
        """A lower bound on the value of each neighbour, by its pair of seats, flattened."""
        combine, rest = self.criterion.combine, self.untouched().take(self.seats, axis=1)
        for band in spans(self.n, ROWS_PER_BAND):
            later = slice(band.start, None)
            pairs = combine(self.table[band, later], self.table[later, band].T)
            combine(pairs, rest[self.seats[band], later], out=self.bounds[band, later])
        return self.bounds.ravel()

    def swapped(self, a: int, b: int) -> tuple[HostArray, HostArray]:
        """The labels and costs after the swap of two seats, the lower first."""
        labels, costs = self.labels.copy(), self.costs.copy()
        labels[a] = self.seats[b]
        if b < self.n:
            labels[b] = self.seats[a]
        for cluster in self.seats[[a, b]]:
            costs[cluster] = self.criterion.cost(np.flatnonzero(labels == cluster))
        return labels, costs

    def best_swap(self) -> tuple[int, int] | None:
        """The first pair of seats among the best, unless no neighbour is better than this."""
        bounds, margin = self.bound_values(), self.criterion.margin

        def seats_of(cell: int) -> tuple[int, int]:
            a, b = divmod(cell, len(self.seats))
            return min(a, b), max(a, b)

        @cache
        def value_after(seats: tuple[int, int]) -> float:
            return self.criterion.value(*self.swapped(*seats))

        goal, first = self.value - margin(self.value), int(bounds.argmin())
        if not bounds[first] < goal:
            return None
        best = seats_of(first)
        least = min(goal, value_after(best))
        slack = margin(max(abs(self.value), abs(least)) if self.value < np.inf else least)
        cells = np.flatnonzero(bounds <= least + slack if least < np.inf else bounds < least)
        for cell in cells[bounds[cells].argsort()]:
            if bounds[cell] >= least - slack / 2:
                break
            if (value := value_after(seats_of(cell))) < least:
                best, least = seats_of(cell), value
        if not least < goal:
            return None
        tied = map(seats_of, cells[bounds[cells] <= least + slack])
        return next(
            (seats for seats in tied if value_after(seats) < min(least + slack, goal)), best
        )

    def step(self, a: int, b: int) -> None:
        changed = self.seats[[a, b]]
        self.labels[:], self.costs = self.swapped(a, b)
        self.value = self.criterion.value(self.labels, self.costs)
        for cluster in changed:
            self.tabulate(cluster)
