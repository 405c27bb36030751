"""Mini-batch k-means (Sculley 2010), for rows that are seen once.

Each leader is the mean of all rows that it has been given. Unlike in the paper, a batch that the
leaders serve badly gets half as many more, and Ward's method then merges the surplus away.
Groups that appear late in a stream thus get leaders too.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust._measuring import MetricChoice, get_metric, numpy_seconds
from gpuclust.partition import _methods, _request
from gpuclust.partition._seeding import random_rows
from gpuclust.partition.placing import at_safe_scale
from gpuclust_kernels import BackendChoice, Rows, get_backend, workloads
from gpuclust_kernels.array_backend.leaders.assignment import as_rows
from gpuclust_kernels.formulas.distances import EUCLIDEAN, SQEUCLIDEAN
from gpuclust_kernels.formulas.linkages import LINKAGES
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.ties import tie_order
from gpuclust_kernels.formulas.underflow import least_safe_size
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.hierarchy.union_find import unite
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import HostArray, to_host

SURPRISE = 0.25
"""The share by which a batch's rows must cost more than earlier ones for the leaders to regroup."""

FEWEST_OFFSHOOTS = 4

FIRST_ITERATIONS = 5
"""For the sample of the first batch. This allows one breath."""

FEWEST_ROWS_DRAWN, ROWS_DRAWN_PER_LEADER = 1024, 6
"""Of the first batch. With 512, streams of embeddings ended 0.15% higher."""

MOST_BYTES_UNSCREENED = 1 << 15
"""Of leaders. With so few, a screen saves nothing, and its bookkeeping adds a third or more."""

LEAST_BYTES_TO_SCREEN = 1 << 27
"""Of leaders, times the rows. Less does not repay coding the leaders for just one batch."""


class Stream(NamedTuple):
    """Leaders, the weight of each one's rows, and what all those rows cost on arrival."""

    leaders: HostArray
    weights: HostArray
    cost: float

    @property
    def usual_cost(self) -> float:
        return self.cost / (self.weights.sum() or 1)

    def faded(self) -> "Stream":
        """The same leaders and usual cost, with rows that weigh too little to count."""
        return Stream(self.leaders, self.weights * 2.0**-53, self.cost * 2.0**-53)

    def is_surprised_by(self, weight: float, cost: float) -> bool:
        """To free a leader costs about one cluster's share, so a smaller excess cannot pay."""
        expected = self.usual_cost * weight
        return cost - expected > max(SURPRISE * expected, self.cost / len(self.leaders))


class Step(NamedTuple):
    """The stream after a batch, the clusters that its rows joined, and what those rows cost."""

    stream: Stream
    labels: HostArray
    cost: float


@dataclass(frozen=True)
class MiniBatches:
    """Adds batches of rows to a stream of means or directions."""

    metric: MetricChoice
    backend: BackendChoice

    @cached_property
    def rule(self) -> _methods.CentreRule:
        return _methods.CENTRE_RULES[get_metric(self.metric)]

    def read(self, X: Any, dtype: Any = None) -> Rows:
        table = _request.read_table(X)
        if dtype is not None and table.dtype != dtype:
            table = _request.narrowed(table, dtype, "X")
        return _request.rows_for_centres(table, Measure(self.rule.metric), self.rule.unit)

    def add(self, stream: Stream, rows: Rows, weights: HostArray) -> Step:
        X, k = rows.blocks[0], len(stream.leaders)
        seconds = numpy_seconds(len(rows) * k, rows.cells_per_row)
        backend = get_backend(self.backend, X, seconds, partial(workloads.means, X, k, 1))
        batch = Batch(self.rule, backend, rows, weights)
        labels, costs = batch.assign(stream.leaders)
        if stream.is_surprised_by(weights.sum(), costs.sum()):
            stream, leaders = batch.regroup(stream, labels, costs)
            labels, costs = batch.assign(leaders)
        cost = float(costs.sum())
        leaders, totals = batch.moved(stream, X, weights, labels)
        return Step(Stream(leaders, totals, stream.cost + cost), labels, cost)


class Batch(NamedTuple):
    """The rows that have just arrived, and the backend that measures them."""

    rule: _methods.CentreRule
    backend: Backend
    rows: Rows
    weights: HostArray

    def assign(self, leaders: HostArray) -> tuple[HostArray, HostArray]:
        """Each row's nearest leader, and its cost there."""
        costs, labels = nearest_leaders(self.backend, self.rows, leaders)
        if costs.min() < least_safe_size(leaders.dtype) ** 2:  # Underflow cannot sway larger ones.
            rows, leaders, exponent = at_safe_scale(self.rows, leaders)
            if exponent:
                costs, labels = nearest_leaders(self.backend, rows, leaders)
                costs = np.ldexp(costs, -2 * exponent)
        costs *= self.weights
        costs *= self.rule.scale
        return labels, costs

    def masses(self, stream: Stream) -> HostArray:
        """The sum of unit rows is shorter than their weight, by their cosine distances."""
        return stream.weights * (max(1 - stream.usual_cost, 1e-3) if self.rule.unit else 1)

    def moved(
        self, stream: Stream, X: Any, weights: HostArray, labels: HostArray
    ) -> tuple[HostArray, HostArray]:
        """The mean and the weight of each leader's earlier rows and these new ones together."""
        assert self.rule.mass is not None
        sums = self.backend.weighted_sums(X, weights, labels, len(stream.leaders))
        sums += self.masses(stream)[:, None] * stream.leaders
        totals = stream.weights + np.bincount(labels, weights, len(sums))
        masses, leaders = self.rule.mass(np, sums, totals)[:, None], stream.leaders.copy()
        np.divide(sums, masses, out=leaders, where=masses > 0, casting="same_kind")
        return leaders, totals

    def offshoots(self, leaders: HostArray, labels: HostArray, costs: HostArray) -> HostArray:
        """Points halfway from costly rows to their leaders.

        In many dimensions a row itself would be too far from the rest of its group to attract it.
        """
        costly = np.flatnonzero(costs)
        count = min(max(len(leaders) // 2, FEWEST_OFFSHOOTS), len(costly))
        shares = np.maximum(costs[costly] / costs.max(), 1e-300)
        drawn, ones = costly[random_rows(shares, count, np.random.default_rng(0))], np.ones(count)
        own = Stream(leaders[labels[drawn]], ones, 0)
        return self.moved(own, self.rows.blocks[0][drawn], ones, np.arange(count))[0]

    def regroup(
        self, stream: Stream, labels: HostArray, costs: HostArray
    ) -> tuple[Stream, HostArray]:
        """The stream of the earlier rows in their new clusters, and those clusters' leaders."""
        old, k = stream.leaders, len(stream.leaders)
        new = self.offshoots(old, labels, costs)
        wide = Stream(
            np.vstack([old, new]), np.append(stream.weights, np.zeros(len(new))), stream.cost
        )
        means, totals = self.moved(
            wide, self.rows.blocks[0], self.weights, self.assign(wide.leaders)[0]
        )
        order = np.argsort(-wide.weights, kind="stable")  # The heaviest passes on its label.
        roots = order[ward_roots(self.backend, means[order], totals[order], k)]
        heirs = inherited(roots[order.argsort()], k)
        leaders = self.moved(Stream(old, np.zeros(k), 0), means, totals, heirs)[0]
        shifts = np.square(old - leaders[heirs[:k]], dtype=np.float64).sum(axis=1)
        handed = self.moved(Stream(leaders, np.zeros(k), 0), old, stream.weights, heirs[:k])
        cost = stream.cost + self.rule.scale * float(self.masses(stream) @ shifts)
        return Stream(*handed, cost), leaders


def ward_roots(backend: Backend, points: HostArray, weights: HostArray, k: int) -> HostArray:
    """Merge weighted points into k clusters, and give the first point of each one's cluster."""
    rows = Rows(Measure(EUCLIDEAN), (points.astype(np.float64),), np.dtype(np.float64))
    sizes = np.maximum(weights / weights.max(), 1e-100)  # Empty clusters merge first.
    merges = backend.agglomerate(backend.load(rows), Job(LINKAGES["ward"], sizes))
    made = merges.take(tie_order(merges.heights, merges.lower, merges.higher)[: len(points) - k])
    roots = np.arange(len(points))
    backend.compiled(unite)(made.lower, made.higher, roots)
    while (roots != roots[roots]).any():
        roots = roots[roots]
    return roots


def inherited(roots: HostArray, k: int) -> HostArray:
    """A cluster keeps its root's label if that is below k, and else takes one that fell free."""
    labels = np.arange(len(roots))
    is_root = roots == labels
    labels[k + np.flatnonzero(is_root[k:])] = np.flatnonzero(~is_root[:k])
    return labels[roots]


def nearest_leaders(
    backend: Backend, rows: Rows, leaders: HostArray
) -> tuple[HostArray, HostArray]:
    """Each row's squared distance to its nearest leader, in float64, and that leader."""
    if leaders.nbytes <= max(MOST_BYTES_UNSCREENED, LEAST_BYTES_TO_SCREEN // len(rows)):
        # Roots would take a quarter of the time.
        rows = backend.load_for_centres(Rows(Measure(SQEUCLIDEAN), rows.blocks, rows.dtype))
        squares, labels = backend.nearest(rows, as_rows(backend, rows, leaders))
        return to_host(squares).astype(np.float64, copy=False), to_host(labels)
    assignment = backend.assignment(backend.load_for_centres(rows))
    assignment.assign(leaders)
    return np.square(assignment.distances()), assignment.labels


def coreset(weights: HostArray, k: int) -> tuple[HostArray, HostArray]:
    """Some rows, and the weights with which they stand for all (Bachem and others 2018).

    Half of the draws ignore the weights, so that light rows are not missed.
    """
    size = max(FEWEST_ROWS_DRAWN, ROWS_DRAWN_PER_LEADER * k)
    if (n_weighted := np.count_nonzero(weights)) <= size:
        return np.arange(len(weights)), weights
    chances = weights / weights.sum() + (weights > 0) / n_weighted
    expected = np.minimum(size * chances / 2, 1)
    # Systematic sampling in a shuffled order: none is drawn twice, and their number barely varies.
    order = np.random.default_rng(0).permutation(len(weights))
    drawn = np.sort(order[np.diff(np.floor(expected[order].cumsum()), prepend=0) > 0])
    return drawn, weights[drawn] / expected[drawn]
