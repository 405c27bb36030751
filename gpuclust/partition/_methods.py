"""The two families of leaders behind one face: centres of clusters, and medoids."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust.partition import _request
from gpuclust.partition._centres import WeightedRows, fit_grids, size_range
from gpuclust.partition._descent import Descent, Solution
from gpuclust.partition._medoids import Medoids
from gpuclust.partition._members import LoadedMembers
from gpuclust.partition._refining import refine
from gpuclust_kernels import Backend, Source
from gpuclust_kernels.formulas.distances import CITYBLOCK, COSINE, EUCLIDEAN, SQEUCLIDEAN
from gpuclust_kernels.formulas.leaders import direction_mass, mean_mass
from gpuclust_kernels.formulas.metric import Measure, Metric
from gpuclust_kernels.formulas.preparing import UnusableRowError
from gpuclust_kernels.formulas.underflow import headroom, least_safe_size, magnified
from gpuclust_kernels.runtime import Array, HostArray, Progress
from gpuclust_kernels.sparse_rows import cells_in, made_sparse


@dataclass(frozen=True)
class CentreRule:
    """Which metric the search runs on, and how its sums become leaders and its criterion."""

    metric: Metric
    mass: Callable[..., Array] | None
    unit: bool = False
    scale: float = 1.0

    @property
    def name(self) -> str:
        return "directions" if self.unit else "means" if self.mass else "medians"

    def read_leaders(self, init: Any, k: int, n_columns: int, dtype: Any) -> HostArray:
        points = _request.read_points(init, k, n_columns, dtype)
        try:
            return _request.unit_rows(points) if self.unit else points
        except UnusableRowError as error:
            error.name = "init"
            raise


CENTRE_RULES = {
    EUCLIDEAN: CentreRule(EUCLIDEAN, mean_mass),
    SQEUCLIDEAN: CentreRule(EUCLIDEAN, mean_mass),
    COSINE: CentreRule(EUCLIDEAN, direction_mass, unit=True, scale=COSINE.gap_scale),
    CITYBLOCK: CentreRule(CITYBLOCK, None),
}
RULES_BY_NAME = {rule.name: rule for rule in CENTRE_RULES.values()}


@dataclass(frozen=True)
class SearchOptions:
    refine: bool
    max_iter: int
    tol: float
    random: np.random.Generator


class CentreSearch:
    def __init__(
        self,
        backend: Backend,
        X: Array,
        rule: CentreRule,
        weights: HostArray,
        tick: Callable[[], None],
    ) -> None:
        self.backend, self.rule, self.squared = backend, rule, rule.mass is not None
        rows = _request.rows_for_centres(X, Measure(rule.metric), rule.unit)
        self.source, self.exponent, grids = backend.load_for_centres(rows), 0, None
        if self.squared:
            sizes = size_range(backend, cells_in(self.source))
            if not rule.unit and sizes[0] < least_safe_size(rows.dtype):
                self.exponent = headroom(sizes[1], rows.dtype)
                self.source = backend.load_for_centres(_request.enlarged(rows, self.exponent))
            smallest, largest = (math.ldexp(size, self.exponent) for size in sizes)
            grids = fit_grids(smallest, largest, rows.dtype, rows.n_columns, weights)
        members = LoadedMembers(WeightedRows(backend, self.source, weights, rule.mass, grids))
        members.assignment.expect_reuse()
        self.descent = Descent(members, tick)

    def at_own_scale(self, found: Solution) -> Solution:
        """Undo the power of two by which cells too small to square were enlarged."""
        criterion = math.ldexp(found.criterion, -2 * self.exponent)
        leaders: Any = found.leaders
        leaders = leaders.toarray() if self.source.is_sparse else leaders
        leaders = np.ldexp(leaders, -self.exponent) if self.exponent else leaders
        return found._replace(leaders=leaders, criterion=criterion)

    def from_rows(self, rows: HostArray) -> HostArray:
        return self.backend.points(self.source, rows)

    def given(self, init: Any, k: int) -> HostArray:
        leaders = self.rule.read_leaders(init, k, self.source.n_columns, self.source.dtype)
        leaders = magnified(leaders, self.exponent)
        if not self.source.is_sparse:
            return leaders
        return made_sparse(replace(self.source, blocks=(leaders,))).blocks[0]

    def run(self, leaders: HostArray, effort: SearchOptions) -> Solution:
        return descend(self.descent, leaders, self.rule, effort)


def descend(
    descent: Descent, leaders: HostArray, rule: CentreRule, effort: SearchOptions
) -> Solution:
    descent.start(leaders)
    found = descent.settle(effort.max_iter, effort.tol)
    if effort.refine:
        found = refine(descent, found, effort.max_iter, effort.tol, effort.random)
    return found._replace(criterion=found.criterion * rule.scale)


class MedoidSearch:
    squared = False

    def __init__(
        self, backend: Backend, source: Source, weights: HostArray, tick: Callable[[], None]
    ) -> None:
        self.source = backend.load(source)
        self.medoids = Medoids(backend, self.source, weights, tick)

    def from_rows(self, rows: HostArray) -> HostArray:
        return rows

    def given(self, init: Any, k: int) -> HostArray:
        return _request.read_positions(init, k, len(self.source))

    def run(self, medoids: HostArray, effort: SearchOptions) -> Solution:
        self.medoids.start(medoids)
        found = self.medoids.settle(effort.max_iter)
        return self.medoids.swap(found, effort.max_iter, effort.random) if effort.refine else found


class Steps:
    """Turns steps whose number is not known beforehand into progress that never goes back."""

    def __init__(self, report: Progress, n_starts: int) -> None:
        self.report, self.total, self.done, self.ticks = report, 1000 * n_starts, 0, 0

    def seeded(self, done: int, total: int) -> None:
        self.report(self.done + 200 * done // total, self.total)

    def tick(self) -> None:
        self.ticks += 1
        self.report(self.done + 200 + 800 * self.ticks // (self.ticks + 100), self.total)

    def finish_start(self) -> None:
        self.done, self.ticks = self.done + 1000, 0
        self.report(self.done, self.total)
