"""k-medoids, which needs nothing but distances: alternation (Park and Jun 2009), then swaps.

The swaps are PAM's. As in FasterPAM (Schubert and Rousseeuw 2021), one pass prices a candidate
against all medoids, and swaps are eager. Unlike there, the best of a batch goes first.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gpuclust._core import order_by_label
from gpuclust.partition._descent import Solution
from gpuclust.partition._seeding import farthest_rows
from gpuclust_kernels import Backend, Rows, Source
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.formulas.ties import SUMS_TIE, first_largest
from gpuclust_kernels.partitions import Groups
from gpuclust_kernels.runtime import HostArray, spans, to_host

CANDIDATES_PER_BATCH = 512


class Medoids:
    """Medoids by position, and each row's label and distance."""

    def __init__(
        self, backend: Backend, source: Source, weights: HostArray, tick: Callable[[], None]
    ) -> None:
        self.backend, self.source, self.weights, self.tick = backend, source, weights, tick

    def start(self, medoids: HostArray) -> None:
        """Give every row to the nearest of these medoids, replacing any that gets no row."""
        self.medoids, k = medoids.copy(), len(medoids)
        for _ in range(k):
            self.measure()
            sizes = np.bincount(self.labels, minlength=k)
            if sizes.all():
                return
            self.distances[self.medoids] = 0
            rows = farthest_rows(self.distances, self.labels, sizes)
            self.medoids[np.flatnonzero(sizes == 0)[: len(rows)]] = rows
        self.measure()  # Under a measure that is no metric, a medoid may prefer another to itself.
        self.labels[self.medoids] = np.arange(k)

    def measure(self) -> None:
        """Find the labels, and the distances to the nearest medoid and to the next."""
        backend, source, k = self.backend, self.source, len(self.medoids)
        if isinstance(source, Rows):
            targets = source.take(self.medoids)
            self.labels = to_host(backend.nearest(source, targets)[1])
            found = backend.second_nearest(source, targets, self.labels, np.ones(k))
            self.distances, self.second_distances = found.own, found.other
            return
        xp, n, columns = backend.xp, len(source), backend.asarray(np.arange(k))
        self.labels, self.distances, self.second_distances = (
            np.empty(n, int),
            np.empty(n),
            np.empty(n),
        )
        for band in spans(n, backend.cells_per_band // k):
            tile = backend.distances_between(source, np.arange(band.start, band.stop), self.medoids)
            self.distances[band], self.labels[band] = closest(tile)
            own = backend.asarray(self.labels[band, None]) == columns
            self.second_distances[band] = to_host(xp.min(xp.where(own, xp.inf, tile), axis=1))

    def criterion(self) -> float:
        return float((self.weights * self.distances).sum())

    def solution(self, n_iter: int, converged: bool) -> Solution:
        return Solution(self.medoids, self.labels, self.criterion(), n_iter, converged)

    def settle(self, max_iter: int) -> Solution:
        """Move each medoid to its cluster's most central row, until none moves."""
        stale = np.ones(len(self.medoids), bool)
        for n_iter in range(1, max_iter + 1):
            medoids, labels = self.medoids.copy(), self.labels
            medoids[stale] = self.most_central(stale)
            if (medoids == self.medoids).all():
                return self.solution(n_iter, True)
            self.start(medoids)
            moved, stale = labels != self.labels, medoids != self.medoids
            stale[labels[moved]] = stale[self.labels[moved]] = True
            self.tick()
        return self.solution(max_iter, not stale.any())

    def most_central(self, chosen: HostArray) -> HostArray:
        """The best medoids of the flagged clusters. A present one stays unless another beats it."""
        rows, edges = order_by_label(self.labels, len(chosen))
        rows, edges = rows[chosen[self.labels[rows]]], np.append(0, np.diff(edges)[chosen].cumsum())
        candidates = np.insert(rows, edges[:-1], self.medoids[chosen])
        runs = edges + np.arange(len(edges))
        groups = Groups.uncapped(rows, edges, self.weights[rows])
        sums = self.backend.own_sums(self.source, candidates, runs, groups)
        return candidates[[a + first_largest(-sums[a:b]) for a, b in pairwise(runs.tolist())]]

    def swap(self, plain: Solution, max_iter: int, random: np.random.Generator) -> Solution:
        """Trade a medoid for any row while that lowers the criterion, as PAM does."""
        n = len(self.source)
        if len(self.medoids) == 1:
            return plain
        order = random.permutation(n)
        batches = [order[span] for span in spans(n, min(CANDIDATES_PER_BATCH, max(n // 8, 32)))]
        fruitless = 0
        for step in range(max_iter * len(batches)):
            fruitless = 0 if self.swap_best(batches[step % len(batches)]) else fruitless + 1
            if fruitless == len(batches):
                return self.solution(plain.n_iter + step // len(batches) + 1, True)
            self.tick()
        return self.solution(plain.n_iter + max_iter, False)

    def outcomes(self, candidates: HostArray) -> HostArray:
        """The criterion if each candidate took the place of each medoid."""
        rows, edges = order_by_label(self.labels, len(self.medoids))
        caps = self.distances[rows], self.second_distances[rows]
        groups = Groups(rows, edges, self.weights[rows], caps)
        kept, dropped = self.backend.capped_sums(self.source, candidates, groups)
        return kept.sum(axis=1, keepdims=True) - kept + dropped

    def swap_best(self, candidates: HostArray) -> bool:
        """Make the best swaps among these candidates, and say whether there were any."""
        swapped = False
        while len(candidates):
            outcomes, medoids, before = self.outcomes(candidates), self.medoids, self.criterion()
            helps = outcomes.min(axis=1) < before * (1 - SUMS_TIE)
            if not helps.any():
                break
            position, cluster = divmod(first_largest(-outcomes.ravel()), len(medoids))
            self.start(np.where(np.arange(len(medoids)) == cluster, candidates[position], medoids))
            if self.criterion() < before:
                swapped = True
            else:  # The gain was rounding.
                self.start(medoids)
            helps[position] = False
            candidates = candidates[helps]
        return swapped
