"""Mini-batch k-means (Sculley 2010), for rows that are seen once.

Each leader is the mean of all rows that it has been given. Unlike in the paper, a batch that the
leaders serve badly is sampled and clustered together with them, each weighing as much as its rows
(Guha and others 2003). Groups that appear late in a stream thus get leaders too.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust._measuring import MetricChoice, get_metric, numpy_seconds
from gpuclust.partition import _methods, _request
from gpuclust.partition._seeding import TooFewDistinctRowsError
from gpuclust.partition.leaders import kleaders
from gpuclust.partition.placing import at_safe_scale
from gpuclust_kernels import BackendChoice, Rows, get_backend, workloads
from gpuclust_kernels.array_backend.leaders.assignment import as_rows
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.underflow import least_safe_size, magnified
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import HostArray, to_host

SURPRISE = 0.25
"""The share by which a batch's rows must cost more than earlier ones for the leaders to regroup."""

ITERATIONS_PER_BATCH = 5
"""For a batch that is clustered. This allows one breath."""

FEWEST_ROWS_DRAWN, ROWS_DRAWN_PER_LEADER = 1024, 6
"""So many rows of a batch are clustered. With 512, streams of embeddings ended 0.15% higher."""

MOST_BYTES_UNSCREENED = 1 << 15
"""Of leaders. With so few, a screen saves nothing, and its bookkeeping adds a third or more."""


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
        labels, costs = self.assign(rows, stream.leaders, weights)
        if stream.is_surprised_by(weights.sum(), costs.sum()):
            with suppress(TooFewDistinctRowsError):
                stream, leaders = self.regroup(stream, rows.blocks[0], weights, costs)
                labels, costs = self.assign(rows, leaders, weights)
        cost = float(costs.sum())
        leaders, totals = self.moved(stream, rows.blocks[0], weights, labels)
        return Step(Stream(leaders, totals, stream.cost + cost), labels, cost)

    def assign(
        self, rows: Rows, leaders: HostArray, weights: HostArray
    ) -> tuple[HostArray, HostArray]:
        table = rows.blocks[0]
        seconds = numpy_seconds(len(rows) * len(leaders), rows.cells_per_row)
        work = partial(workloads.means, table, len(leaders), 1)
        backend = get_backend(self.backend, table, seconds, work)
        distances, labels = nearest_leaders(backend, rows, leaders)
        if distances.min() < least_safe_size(leaders.dtype):  # Underflow cannot sway longer ones.
            rows, leaders, exponent = at_safe_scale(rows, leaders)
            if exponent:
                distances, labels = nearest_leaders(backend, rows, leaders)
                distances = magnified(distances.astype(np.float64), -exponent)
        costs = np.square(distances, dtype=np.float64)
        costs *= weights
        costs *= self.rule.scale
        return labels, costs

    def masses(self, stream: Stream) -> HostArray:
        """The sum of unit rows is shorter than their weight, by their cosine distances."""
        return stream.weights * (max(1 - stream.usual_cost, 1e-3) if self.rule.unit else 1)

    def moved(
        self, stream: Stream, X: Any, weights: HostArray, labels: HostArray
    ) -> tuple[HostArray, HostArray]:
        """The mean and the weight of each leader's earlier rows and its new ones together."""
        assert self.rule.mass is not None
        n, k = len(labels), len(stream.leaders)
        shares = (weights / (scale := weights.max())).astype(X.dtype)
        added = sparse.csc_array((shares, labels, np.arange(n + 1)), shape=(k, n)) @ X
        sums = self.masses(stream)[:, None] * stream.leaders
        sums += scale * (added.toarray() if sparse.issparse(added) else added)
        totals = stream.weights + np.bincount(labels, weights, k)
        masses, leaders = self.rule.mass(np, sums, totals)[:, None], stream.leaders.copy()
        np.divide(sums, masses, out=leaders, where=masses > 0, casting="same_kind")
        return leaders, totals

    def regroup(
        self, stream: Stream, X: Any, weights: HostArray, costs: HostArray
    ) -> tuple[Stream, HostArray]:
        """Cluster the leaders with the batch. Gives their earlier rows' stream, and new leaders."""
        old, k, masses = stream.leaders, len(stream.leaders), self.masses(stream)
        drawn, weights = coreset(weights, costs, k)
        X = X[drawn]
        is_sparse = sparse.issparse(X)
        both = (
            sparse.vstack([sparse.csr_array(old), X], "csr") if is_sparse else np.vstack([old, X])
        )
        options: dict[str, Any] = {"metric": self.metric, "backend": self.backend, "refine": True}
        options |= {"sample_weight": np.concatenate([masses, weights])}
        fit = kleaders(both, k, init=old, max_iter=ITERATIONS_PER_BATCH, **options)
        heirs = fit.labels[:k]
        shifts = np.square(old - fit.leaders[heirs]).sum(axis=1)
        handed = self.moved(Stream(fit.leaders, np.zeros(k), 0), old, stream.weights, heirs)
        return Stream(*handed, stream.cost + self.rule.scale * float(masses @ shifts)), fit.leaders


def nearest_leaders(
    backend: Backend, rows: Rows, leaders: HostArray
) -> tuple[HostArray, HostArray]:
    rows = backend.load_for_centres(rows)
    if leaders.nbytes <= MOST_BYTES_UNSCREENED:
        distances, labels = backend.nearest(rows, as_rows(backend, rows, leaders))
        return to_host(distances), to_host(labels)
    assignment = backend.assignment(rows)
    assignment.assign(leaders)
    return assignment.distances(), assignment.labels


def coreset(weights: HostArray, costs: HostArray, k: int) -> tuple[HostArray, HostArray]:
    """Some rows, and the weights with which they stand for all (Bachem and others 2018).

    Half of the draws go by cost, so that a few far rows are not missed.
    """
    size = max(FEWEST_ROWS_DRAWN, ROWS_DRAWN_PER_LEADER * k)
    if np.count_nonzero(weights) <= size:
        return np.arange(len(weights)), weights
    chances = weights / weights.sum() + costs / (costs.sum() or 1)
    expected = np.minimum(size * chances / chances.sum(), 1)
    # Systematic sampling in a shuffled order: none is drawn twice, and their number barely varies.
    order = np.random.default_rng(0).permutation(len(weights))
    drawn = np.sort(order[np.diff(np.floor(expected[order].cumsum()), prepend=0) > 0])
    return drawn, weights[drawn] / expected[drawn]
