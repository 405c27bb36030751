"""Mini-batch k-means (Sculley 2010), for rows that are seen once.

Each leader is the mean of all rows that it has been given. Unlike in the paper, a batch that the
leaders serve badly is clustered together with them, each weighing as much as its rows (Guha and
others 2003). Groups that appear late in a stream thus get leaders too.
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
from gpuclust_kernels import BackendChoice, Rows, workloads
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.runtime import HostArray

SURPRISE = 0.25
"""The share by which a batch's rows must cost more than earlier ones for the leaders to regroup."""

ITERATIONS_PER_BATCH = 10
"""For a batch that is clustered in full. This allows two breaths."""


class Stream(NamedTuple):
    """Leaders, the weight of each one's rows, and what all those rows cost on arrival."""

    leaders: HostArray
    weights: HostArray
    cost: float

    @property
    def usual_cost(self) -> float:
        return self.cost / self.weights.sum()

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

    def add(self, stream: Stream, X: Any, weights: HostArray) -> Step:
        rule, table, dtype = self.rule, _request.read_table(X), stream.leaders.dtype
        table = table if table.dtype == dtype else _request.narrowed(table, dtype, "X")
        rows = _request.rows_for_centres(table, Measure(rule.metric), rule.unit)
        labels, cost = self.assign(rows, stream.leaders, weights)
        if stream.is_surprised_by(weights.sum(), cost):
            with suppress(TooFewDistinctRowsError):
                return self.regroup(stream, rows.blocks[0], weights)
        leaders, totals = self.moved(stream, rows.blocks[0], weights, labels)
        return Step(Stream(leaders, totals, stream.cost + cost), labels, cost)

    def assign(self, rows: Rows, leaders: HostArray, weights: HostArray) -> tuple[HostArray, float]:
        table = rows.blocks[0]
        seconds = numpy_seconds(len(rows) * len(leaders), rows.n_columns)
        work = partial(workloads.means, table, len(leaders), 1)
        backend = _methods.backend_for(self.backend, table, seconds, work)
        assignment = backend.assignment(backend.load_for_centres(rows))
        assignment.assign(leaders)
        costs = weights * np.square(assignment.distances())
        return assignment.labels, self.rule.scale * float(costs.sum())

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

    def regroup(self, stream: Stream, X: Any, weights: HostArray) -> Step:
        """Cluster the leaders with the batch, and hand their earlier rows to the new leaders."""
        old, k = stream.leaders, len(stream.leaders)
        is_sparse = sparse.issparse(X)
        both = (
            sparse.vstack([sparse.csr_array(old), X], "csr") if is_sparse else np.vstack([old, X])
        )
        masses = np.concatenate([self.masses(stream), weights])
        options: dict[str, Any] = {"metric": self.metric, "backend": self.backend}
        options |= {"sample_weight": masses, "max_iter": ITERATIONS_PER_BATCH, "refine": True}
        fit = kleaders(both, k, init=old, **options)
        shifts = np.square(old - fit.leaders[fit.labels[:k]]).sum(axis=1)
        own_cost = max(fit.criterion - self.rule.scale * float(masses[:k] @ shifts), 0)
        totals = np.bincount(fit.labels, np.concatenate([stream.weights, weights]), k)
        after = Stream(fit.leaders, totals, stream.cost + fit.criterion)
        return Step(after, fit.labels[k:], own_cost)
