"""Any metric's formulas on rows that store only their cells other than 0.

Where a total is a sum over the features, it is the sum of what each row has against zeros, and of
a `shared_term` for each feature that both store. An inverted index finds those features. Pairs for
which that cancels, and all pairs under other metrics, go through the union of their features.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas import binary, distances, preparing
from gpuclust_kernels.formulas.metric import Metric, Parameters
from gpuclust_kernels.formulas.tracing import Kind, trace_metric
from gpuclust_kernels.runtime import Namespace, Value

CANCELLATION = 1e-3
"""A float64 total above this share of its rows' own totals is good to 13 digits."""

MOST_TOTALS = 2

KEEPING_ZEROS = (
    None,
    preparing.weighted_columns,
    preparing.summable_columns,
    preparing.unit_rows,
    preparing.probability_rows,
    preparing.count_rows,
)
"""Ways to prepare a row that need only its cells other than 0, and leave the zeros."""

SKIPPING_ZEROS = frozenset(distances.METRICS.values())


def shared_term(xp: Namespace, both: Value, first_alone: Value, second_alone: Value) -> Value:
    """It is symmetric to the last bit, and exactly 0 if either cell is."""
    return both - (first_alone + second_alone)


def is_accurate(xp: Namespace, total: Value, own_totals: Value) -> Value:
    return (total >= CANCELLATION * own_totals) & (total < xp.inf)


class SparseTotals(NamedTuple):
    """The positions of the totals that the sparse block changes, and whether they are sums."""

    places: tuple[int, ...]
    are_sums: bool


@cache
def sparse_totals(metric: Metric, names: tuple[str, ...], kinds: tuple[Kind, ...]) -> SparseTotals:
    programs, n = trace_metric(metric, names, kinds), metric.n_totals
    places = tuple(i for i, output in enumerate(programs.steps[0].outputs) if output != i)
    joins = {i: programs.join.instructions[programs.join.outputs[i]] for i in places}
    are_sums = all(j.operation == "add" and {*j.operands} == {i, n + i} for i, j in joins.items())
    return SparseTotals(places, are_sums)


def takes_sparse_rows(metric: Metric) -> bool:
    """Whether features that are 0 in both rows can be skipped."""
    if metric.prepare is binary.bits_and_row_totals:
        return True
    if len(metric.steps) > 1 or metric.reads != "numbers":
        return False
    if metric.prepare not in KEEPING_ZEROS or metric.allows_gaps or metric.n_totals > MOST_TOTALS:
        return False
    return metric in SKIPPING_ZEROS or skips_zeros(metric)


def skips_zeros(metric: Metric) -> bool:
    """Try the step. One that needs parameters cannot be tried."""
    zero: Any = np.zeros(1)
    try:
        with np.errstate(all="ignore"):
            totals = metric.bundle((zero,) * metric.n_totals)
            return not np.any(metric.steps[0](np, totals, zero, zero, Parameters()))
    except TypeError:
        return False
