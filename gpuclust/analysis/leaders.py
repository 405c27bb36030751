"""The leader method for rows with gaps and for Gower's measure, and for many small runs.

Gower's measure is a squared Euclidean distance: between step functions for numbers, and between
indicators for categories. A cluster's mean in that space is the distribution of each column. So
its leader is a table of counts, and the wide space itself is never written out.

Each column adds its own cost, so a row is simply compared on the columns that it has.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.memory import require_memory

MOST_ITERATIONS = 300
COSTS_PER_BAND = 1 << 20


class Leaders(Protocol):
    def nearest(self, values: HostArray) -> HostArray: ...


class Space(Protocol):
    """Rows, ready to be summarised by cluster and compared with the summaries."""

    def leaders(self, labels: HostArray, k: int) -> Leaders:
        """Rows with the label -1 count nowhere."""

    def reassign(self, labels: HostArray, k: int) -> HostArray:
        """Each row's nearest among the leaders of these clusters."""


def settle(space: Space, labels: HostArray) -> HostArray:
    """Move rows to their nearest leaders until none moves. Rows may start without a cluster."""
    k = int(labels.max()) + 1
    for _ in range(MOST_ITERATIONS):
        moved = space.reassign(labels, k)
        while not (sizes := np.bincount(moved, minlength=k)).all():
            stays = np.isin(labels, np.flatnonzero(sizes == 0))
            moved[stays] = labels[stays]
        if np.array_equal(moved, labels):
            break
        labels = moved
    return labels


@dataclass(frozen=True, eq=False)
class Means:
    origin: HostArray
    offsets: HostArray

    def nearest(self, values: HostArray) -> HostArray:
        return EuclideanSpace(values, self.origin).nearest(self.offsets)


class EuclideanSpace:
    """Rows as offsets from their middle, where matrix products lose few digits."""

    def __init__(self, values: HostArray, origin: HostArray | None = None) -> None:
        gaps = np.isnan(values)
        if origin is None:
            origin = np.median(np.where(gaps, np.fmin.reduce(values), values), axis=0)
        self.origin = np.nan_to_num(origin)
        self.offsets = np.where(gaps, 0.0, values - self.origin)
        self.seen = (~gaps).astype(np.float64) if gaps.any() else None

    def leaders(self, labels: HostArray, k: int) -> Means:
        sums, counts = np.zeros((2, k, self.offsets.shape[1]))
        for band in spans(len(labels), COSTS_PER_BAND // k):
            members = (labels[band] == np.arange(k)[:, None]).astype(np.float64)
            sums += members @ self.offsets[band]
            counts += (
                members.sum(1, keepdims=True) if self.seen is None else members @ self.seen[band]
            )
        return Means(self.origin, sums / np.maximum(counts, 1))

    def nearest(self, means: HostArray) -> HostArray:
        labels, squares = np.empty(len(self.offsets), np.int64), 0.5 * means.T**2
        for band in spans(len(labels), COSTS_PER_BAND // len(means)):
            gains = self.offsets[band] @ means.T
            gains -= squares.sum(axis=0) if self.seen is None else self.seen[band] @ squares
            labels[band] = gains.argmax(axis=1)
        return labels

    def reassign(self, labels: HostArray, k: int) -> HostArray:
        return self.nearest(self.leaders(labels, k).offsets)


@dataclass(frozen=True, eq=False)
class Axis:
    """A column under Gower's measure. `levels` are its distinct values in rising order."""

    levels: HostArray
    is_nominal: bool
    weight: float

    def costs(self, counts: HostArray) -> HostArray:
        """The squared distance from each level to each cluster's mean, as [level, cluster].

        One more level stands for a new category, and a last one for a gap.
        """
        counts = np.where(counts.any(axis=0), counts, counts.sum(axis=1, keepdims=True))
        shares = counts / np.maximum(counts.sum(axis=0), 1)
        costs = np.zeros((len(shares) + 2, shares.shape[1]))
        if self.is_nominal:
            costs[:-1] = 0.5 + 0.5 * (shares * shares).sum(axis=0)
            costs[:-2] -= shares
        elif len(self.levels) > 1:
            steps, below = np.diff(self.levels)[:, None], shares.cumsum(axis=0)[:-1]
            costs[1:-2] = (steps * (2 * below - 1)).cumsum(axis=0)
            costs[:-2] += (steps * (1 - below) ** 2).sum(axis=0)
        return self.weight * costs


@dataclass(frozen=True, eq=False)
class Distributions:
    axes: list[Axis]
    costs: list[HostArray]

    def nearest(self, values: HostArray) -> HostArray:
        """A number between two levels costs what lies between theirs."""
        totals = np.zeros((len(values), self.costs[0].shape[1]))
        for axis, costs, column in zip(self.axes, self.costs, values.T, strict=True):
            count = len(axis.levels)
            places = np.interp(column, axis.levels, np.arange(count))
            if axis.is_nominal:
                places[~np.isin(column, axis.levels)] = count
            seen = ~np.isnan(column)
            lower = places[seen].astype(np.int64)
            part = (places[seen] - lower)[:, None]
            totals[seen] += (1 - part) * costs[lower] + part * costs[lower + 1]
        return totals.argmin(axis=1)


class GowerSpace:
    """`weights` are for a difference of 1, so they hold the ranges of the columns of numbers."""

    def __init__(self, values: HostArray, is_nominal: HostArray, weights: HostArray) -> None:
        self.axes, self.places = [], []
        for column, nominal, weight in zip(values.T, is_nominal, weights, strict=True):
            gaps = np.isnan(column)
            levels = np.unique(column[~gaps])
            self.axes.append(Axis(levels, nominal, weight))
            self.places.append(np.where(gaps, len(levels) + 1, levels.searchsorted(column)))

    def leaders(self, labels: HostArray, k: int) -> Distributions:
        n_cells = k * (sum(len(axis.levels) for axis in self.axes) + 5 * len(labels))
        require_memory(8 * n_cells, f"Refining {k:,} clusters", "Turn the refinement off.")
        costs, slots = [], labels + 1
        for axis, places in zip(self.axes, self.places, strict=True):
            counts = np.bincount(places * (k + 1) + slots, None, (len(axis.levels) + 2) * (k + 1))
            costs.append(axis.costs(counts.reshape(-1, k + 1)[:-2, 1:]))
        return Distributions(self.axes, costs)

    def reassign(self, labels: HostArray, k: int) -> HostArray:
        totals = np.zeros((len(labels), k))
        for costs, places in zip(self.leaders(labels, k).costs, self.places, strict=True):
            totals += costs.take(places, axis=0)
        return totals.argmin(axis=1)
