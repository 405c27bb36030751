"""SciPy's numeric metrics."""

from dataclasses import replace
from functools import partial
from typing import Any

from gpuclust_kernels.formulas import fitting, preparing
from gpuclust_kernels.formulas.metric import Metric, Parameters, no_parameters
from gpuclust_kernels.runtime import Namespace, Value

Pair = tuple[Value, Value]

CHEBYSHEV_POWER = 1e18
"""From this power on, Minkowski's distance rounds to the largest difference."""


def weigh(term: Value, p: Parameters) -> Value:
    return term if p.w is None else p.w * term


def ratio(xp: Namespace, part: Value, whole: Value) -> Value:
    """Divide, counting 0/0 as 0."""
    return xp.where(part == 0, part, part / whole)


def squared_step(xp: Namespace, total: Value, x: Value, y: Value, p: Parameters) -> Value:
    difference = x - y
    return total + weigh(difference, p) * difference


def absolute_step(xp: Namespace, total: Value, x: Value, y: Value, p: Parameters) -> Value:
    return total + weigh(xp.abs(x - y), p)


def largest_step(xp: Namespace, total: Value, x: Value, y: Value, p: Parameters) -> Value:
    return xp.maximum(total, xp.abs(x - y))


def larger(xp: Namespace, left: Value, right: Value, p: Parameters) -> Value:
    return xp.maximum(left, right)


def square_root(xp: Namespace, total: Value, p: Parameters) -> Value:
    return xp.sqrt(total)


def half(xp: Namespace, total: Value, p: Parameters) -> Value:
    return xp.minimum(0.5 * total, 2.0)


def cosine_distance(xp: Namespace, xy: Value, xx: Value, yy: Value) -> Value:
    cosine = xy / xp.sqrt(xx * yy)
    return xp.minimum(xp.maximum(1 - cosine, 0.0), 2.0) + 0 * cosine


def minkowski_join(xp: Namespace, left: Pair, right: Pair, p: Parameters) -> Pair:
    """Add two sums of powers, each held relative to its largest difference to stay in range."""
    (left_scale, left_sum), (right_scale, right_sum) = left, right
    scale = xp.maximum(left_scale, right_scale)
    shrink = xp.pow(ratio(xp, xp.minimum(left_scale, right_scale), scale), p.p)
    left_leads = left_scale >= right_scale
    leading = xp.where(left_leads, left_sum, right_sum)
    return scale, leading + shrink * xp.where(left_leads, right_sum, left_sum)


def minkowski_step(xp: Namespace, totals: Pair, x: Value, y: Value, p: Parameters) -> Pair:
    return minkowski_join(xp, totals, (xp.abs(x - y), weigh(1.0, p)), p)


def minkowski_finish(xp: Namespace, totals: Pair, p: Parameters) -> Value:
    scale, power_sum = totals
    return scale * xp.pow(power_sum, 1 / p.p)


def minkowski_special_case(p: Any = 2.0, **params: Any) -> tuple[Metric, dict[str, Any]] | None:
    power = min(fitting.checked_power(p), CHEBYSHEV_POWER)
    simpler = {1.0: CITYBLOCK, 2.0: EUCLIDEAN, CHEBYSHEV_POWER: CHEBYSHEV}.get(power)
    return None if simpler is None else (simpler, params)


def canberra_step(xp: Namespace, total: Value, x: Value, y: Value, p: Parameters) -> Value:
    return total + weigh(ratio(xp, xp.abs(x - y), xp.abs(x) + xp.abs(y)), p)


def braycurtis_step(xp: Namespace, totals: Pair, x: Value, y: Value, p: Parameters) -> Pair:
    apart, together = totals
    return apart + weigh(xp.abs(x - y), p), together + weigh(xp.abs(x + y), p)


def braycurtis_finish(xp: Namespace, totals: Pair, p: Parameters) -> Value:
    apart, together = totals
    return ratio(xp, apart, together) + 0 * together  # An overflowed sum must not pass as 0.


def jensenshannon_step(xp: Namespace, total: Value, x: Value, y: Value, p: Parameters) -> Value:
    to_mean = 2 / (x + y)
    terms = [xp.where(share > 0, share * xp.log(share * to_mean), share) for share in (x, y)]
    return xp.where(x == y, total, total + (terms[0] + terms[1]))


def jensenshannon_finish(xp: Namespace, total: Value, p: Parameters) -> Value:
    return xp.sqrt(xp.maximum(0.5 * total, 0.0))


def mismatch_step(xp: Namespace, total: Value, x: Value, y: Value, p: Parameters) -> Value:
    return xp.where((x < y) | (x > y), total + weigh(1.0, p), total)  # NaN is no mismatch.


def share_of_weight(xp: Namespace, total: Value, p: Parameters) -> Value:
    return total / p.total_weight


separating = partial(Metric, separates=True)


def weighted(name: str, step: Any, *parts: Any, **options: Any) -> Metric:
    """Define a metric that takes feature weights `w`."""
    options = {"fit": fitting.weights, "prepare": preparing.weighted_columns} | options
    return separating(name, step, *parts, **options)


def angular(name: str, prepare: Any) -> Metric:
    """Define 1 - cos as half the squared distance between unit rows, which cannot cancel."""
    options: dict[str, Any] = {"geometry": "sqeuclidean", "gap_scale": 0.5}
    return weighted(name, squared_step, half, fit=fitting.row_weights, prepare=prepare, **options)


EUCLIDEAN = weighted("euclidean", squared_step, square_root, geometry="euclidean")
SQEUCLIDEAN = weighted("sqeuclidean", squared_step, geometry="sqeuclidean")
CITYBLOCK = weighted("cityblock", absolute_step)
CHEBYSHEV = weighted("chebyshev", largest_step, join=larger)
MINKOWSKI = weighted(
    "minkowski",
    minkowski_step,
    minkowski_finish,
    minkowski_join,
    n_totals=2,
    fit=fitting.power_and_weights,
    special_case=minkowski_special_case,
)
COSINE = angular("cosine", preparing.unit_rows)
CORRELATION = angular("correlation", preparing.centred_unit_rows)
SPEARMAN = replace(angular("spearman", preparing.centred_unit_ranks), fit=no_parameters)
CANBERRA = weighted("canberra", canberra_step, prepare=preparing.summable_columns)
BRAYCURTIS = weighted("braycurtis", braycurtis_step, braycurtis_finish, n_totals=2)
HAMMING = weighted("hamming", mismatch_step, share_of_weight, fit=fitting.weights_and_total)
SEUCLIDEAN = separating(
    "seuclidean",
    squared_step,
    square_root,
    fit=fitting.inverse_variances,
    prepare=preparing.zoomed_columns,
    geometry="euclidean",
)
MAHALANOBIS = separating(
    "mahalanobis",
    squared_step,
    square_root,
    fit=fitting.whitening,
    prepare=preparing.whitened_rows,
    geometry="euclidean",
)
JENSENSHANNON = separating(
    "jensenshannon", jensenshannon_step, jensenshannon_finish, prepare=preparing.probability_rows
)

METRICS = {
    metric.name: metric
    for metric in (
        EUCLIDEAN,
        SQEUCLIDEAN,
        CITYBLOCK,
        CHEBYSHEV,
        MINKOWSKI,
        COSINE,
        CORRELATION,
        CANBERRA,
        BRAYCURTIS,
        HAMMING,
        SEUCLIDEAN,
        MAHALANOBIS,
        JENSENSHANNON,
    )
}
