"""The costs behind greedy k-means++ (Arthur and Vassilvitskii 2007), under any metric."""

from __future__ import annotations

import numpy as np

from gpuclust_kernels.array_backend.leaders.assignment import as_rows
from gpuclust_kernels.formulas.leaders import saving
from gpuclust_kernels.formulas.ties import TIE_MARGIN
from gpuclust_kernels.partitions import MOST_CANDIDATES, marks_below
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, spans, to_host
from gpuclust_kernels.sources import Rows, Source


class PlainSeeding:
    """A row's cost is its distance to the nearest leader so far. Only Euclidean is `squared`."""

    def __init__(self, backend: Backend, source: Source, weights: HostArray, squared: bool) -> None:
        self.backend, self.source, self.squared = backend, source, squared
        self.weights = backend.asarray(weights)
        self.costs = backend.asarray(np.full(len(source), np.inf))

    def savings(self, candidates: HostArray) -> HostArray:
        xp = self.backend.xp
        self.candidates = candidates
        self.distances = self.distances_to(candidates)
        totals = (
            xp.sum(self.weights * saving(xp, self.costs, self.costs_under(choice)))
            for choice in range(len(candidates))
        )
        return np.array([float(total) for total in totals])

    def distances_to(self, candidates: HostArray) -> Array:
        return self.backend.distances_between(self.source, None, candidates)

    def costs_under(self, choice: int) -> HostArray:
        xp = self.backend.xp
        distances = xp.astype(self.distances[:, choice], xp.float64)
        return distances * distances if self.squared else distances

    def accept(self, choice: int) -> None:
        self.costs = self.backend.xp.minimum(self.costs, self.costs_under(choice))
        self.costs[int(self.candidates[choice])] = 0.0

    def savings_of_many(self, candidates: HostArray) -> HostArray:
        parts = spans(len(candidates), MOST_CANDIDATES)
        return np.concatenate([self.savings(candidates[part]) for part in parts])

    def serves(self, rows: HostArray) -> HostArray:
        backend = self.backend
        distances = to_host(self.distances_among(rows)).astype(np.float64)
        costs = to_host(backend.take_rows(self.costs, backend.asarray(rows)))
        return (distances == 0) | (distances * distances * TIE_MARGIN < costs)

    def distances_among(self, rows: HostArray) -> Array:
        return self.backend.distances_between(self.source, rows, rows)

    def accept_many(self, rows: HostArray) -> None:
        backend, source, xp = self.backend, self.source, self.backend.xp
        assert isinstance(source, Rows)
        leaders = as_rows(backend, source, backend.points(source, rows))
        distances = xp.astype(backend.nearest(source, leaders)[0], xp.float64)
        self.costs = xp.minimum(self.costs, distances * distances)

    def draw(self, fractions: HostArray) -> HostArray | None:
        xp, costs = self.backend.xp, self.weights * self.costs
        if not (total := float(xp.sum(costs))):
            return None
        # A GPU's running sum of floats can differ from run to run, and even fall.
        running = xp.cumulative_sum(xp.astype(costs / total * 2.0**62, xp.int64))
        marks = marks_below(float(running[-1]), fractions).astype(np.int64)
        return to_host(xp.searchsorted(running, self.backend.asarray(marks), side="right"))
