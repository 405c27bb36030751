"""Keep each row's cost while leaders are added one at a time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import to_host
from gpuclust_kernels.formulas.leaders import saving
from gpuclust_kernels.sources import Source

if TYPE_CHECKING:
    from gpuclust_kernels.array_backend.backend import ArrayBackend


def marks_below(total: float, fractions: HostArray | float) -> HostArray:
    """These shares of a total, kept below it even where it is too small to have digits."""
    return np.minimum(fractions * total, math.nextafter(total, 0))


class Seeding:
    """A row's cost is its distance to the nearest leader so far. Only Euclidean is `squared`."""

    def __init__(
        self, backend: ArrayBackend, source: Source, weights: HostArray, squared: bool
    ) -> None:
        self.backend, self.source, self.squared = backend, source, squared
        self.weights = backend.asarray(weights)
        self.costs = backend.asarray(np.full(len(source), np.inf))

    def savings(self, candidates: HostArray) -> HostArray:
        """How much each of up to 16 rows would lower the weighted cost, as the next leader."""
        xp = self.backend.xp
        self.candidates = candidates
        self.distances = self.backend.distances_between(self.source, None, candidates)
        totals = (
            xp.sum(self.weights * saving(xp, self.costs, self.offers(choice)))
            for choice in range(len(candidates))
        )
        return np.array([float(total) for total in totals])

    def offers(self, choice: int) -> HostArray:
        xp = self.backend.xp
        distances = xp.astype(self.distances[:, choice], xp.float64)
        return distances * distances if self.squared else distances

    def accept(self, choice: int) -> None:
        """Make a leader of the candidate at this position."""
        self.costs = self.backend.xp.minimum(self.costs, self.offers(choice))
        self.costs[int(self.candidates[choice])] = 0.0

    def draw(self, fractions: HostArray) -> HostArray | None:
        """The rows at which the weighted costs pass these shares of their sum, unless that is 0."""
        xp, costs = self.backend.xp, self.weights * self.costs
        if not (total := float(xp.sum(costs))):
            return None
        # A GPU's running sum of floats can differ from run to run, and even fall.
        running = xp.cumulative_sum(xp.astype(costs / total * 2.0**62, xp.int64))
        marks = marks_below(float(running[-1]), fractions).astype(np.int64)
        return to_host(xp.searchsorted(running, self.backend.asarray(marks), side="right"))
