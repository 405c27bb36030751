"""Measure new rows against fitted leaders: their labels, distances and costs."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuclust._core import as_array, as_observations, members_of
from gpuclust._frames.columns import in_order_of
from gpuclust._frames.schema import require_same_width
from gpuclust._measuring import MetricChoice, get_metric, naming_bad_pairs, numpy_seconds, read_rows
from gpuclust._measuring.matrices import columns_of_distances, require_distances_to
from gpuclust._measuring.underflow import has_tiny_cells, largest_size
from gpuclust.distance import cdist
from gpuclust.partition import _methods, _request
from gpuclust_kernels import BackendChoice, Rows, get_backend, workloads
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.formulas.distances import EUCLIDEAN
from gpuclust_kernels.formulas.metric import Measure, Metric
from gpuclust_kernels.formulas.underflow import headroom, least_safe_size, magnified
from gpuclust_kernels.runtime import Array, HostArray, namespace_of, to_host
from gpuclust_kernels.sparse_rows import cells_in, in_one_form


@dataclass(frozen=True, eq=False)
class NearestCentre:
    """Labels new observations, in the precision and the column order of the fit."""

    leaders: HostArray
    centres: str
    names: list[Hashable] | None
    backend: BackendChoice

    def __call__(self, X: Any) -> Array:
        leaders, rule = self.leaders, _methods.RULES_BY_NAME[self.centres]
        table = _request.read_table(in_order_of(self.names, X, "X"))
        require_same_width({"X": table}, [table.shape[1]], leaders.shape[1])
        if table.shape[0] == 0:
            return np.empty(0, np.int64)
        xp = namespace_of(table)
        if table.dtype != (dtype := getattr(xp, leaders.dtype.name)):
            table = _request.narrowed(table, dtype, "X") if xp is np else xp.astype(table, dtype)
        rows = _request.rows_for_centres(table, Measure(rule.metric), rule.unit)
        seconds = numpy_seconds(len(rows) * len(leaders), rows.cells_per_row)
        work = partial(workloads.means, table, len(leaders), 1) if rule.mass else None
        backend = get_backend(self.backend, table, seconds, work)
        if self.centres == "means" and need_tiny_cells(leaders):
            rows, leaders, _ = at_safe_scale(rows, leaders)
        assignment = backend.assignment(backend.load_for_centres(rows))
        assignment.assign(leaders)
        return assignment.labels_to_keep()


def need_tiny_cells(means: HostArray) -> bool:
    """Whether two means differ only in cells too small to square, if at all.

    Otherwise no row is so close to two of them that underflow could change its label.
    """
    if not has_tiny_cells(means, least := least_safe_size(means.dtype)):
        return False
    return len({np.where(abs(mean) < least, 0, mean).tobytes() for mean in means}) < len(means)


def at_safe_scale(rows: Rows, means: HostArray) -> tuple[Rows, HostArray, int]:
    """Enlarge both by a power of two if the means have cells too small to square."""
    if not has_tiny_cells(means, least_safe_size(means.dtype)):
        return rows, means, 0
    largest = max(largest_size(means), largest_size(cells_in(rows)))
    exponent = headroom(largest, means.dtype)
    return _request.enlarged(rows, exponent), magnified(means, exponent), exponent


@dataclass(frozen=True, eq=False)
class NearestMedoid:
    """Labels new observations under the fitted measure."""

    medoids: Rows
    backend: BackendChoice

    def __call__(self, X: Any) -> Array:
        rows = read_rows(X, self.medoids.measure, {})
        rows, medoids = in_one_form(rows, self.medoids)
        with naming_bad_pairs(rows, medoids, ("X", "the leaders")):
            return nearest_targets(rows, medoids, self.backend)


def nearest_targets(rows: Rows, targets: Rows, choice: BackendChoice) -> Array:
    seconds = numpy_seconds(len(rows) * len(targets), rows.cells_per_row)
    backend = get_backend(choice, rows.blocks[0], seconds)
    return backend.nearest(backend.load(rows), backend.load(targets))[1]


@dataclass(frozen=True, eq=False)
class NearestColumn:
    """Labels new rows by their distances to the fitted ones."""

    medoids: HostArray
    n_rows: int
    dtype: np.dtype[Any]

    def __call__(self, X: Any) -> HostArray:
        require_distances_to(self.n_rows, (D := as_array(X, "X")).shape)
        return closest(columns_of_distances(D, self.medoids).astype(self.dtype))[1]


def has_means(metric: Metric | None) -> bool:
    rule = None if metric is None else _methods.CENTRE_RULES.get(metric)
    return rule is not None and rule.mass is not None


@dataclass(frozen=True)
class CentrePlacing:
    """For an estimator's means, directions and medians, which its user may replace."""

    metric: MetricChoice

    @property
    def rule(self) -> _methods.CentreRule:
        return _methods.CENTRE_RULES[get_metric(self.metric)]

    def labels(self, X: Any, leaders: Any, backend: BackendChoice) -> HostArray:
        return NearestCentre(as_observations(leaders), self.rule.name, None, backend)(X)

    def distances(self, X: Any, leaders: Any, backend: BackendChoice) -> HostArray:
        table = _request.read_table(X)
        require_same_width({"X": table}, [table.shape[1]], np.shape(leaders)[-1])
        return cdist(table, leaders, self.metric, backend=backend)

    def costs(self, X: Any, leaders: Any, backend: BackendChoice) -> HostArray:
        """Measure each row against its own leader only."""
        labels, table = self.labels(X, leaders, backend), _request.read_table(X)
        own, leaders = np.empty(len(labels)), as_array(leaders, "leaders")
        for cluster, members in enumerate(members_of(labels, len(leaders))):
            if len(members):
                own[members] = self.distances(table[members], leaders[[cluster]], backend)[:, 0]
        return own**2 if get_metric(self.metric) is EUCLIDEAN else own


@dataclass(frozen=True)
class MedoidPlacing:
    """For medoids. Without a measure they are row numbers, and X holds distances to all rows."""

    measure: Measure | None
    fitted_on_triangle: bool = False

    def labels(self, X: Any, leaders: Any, backend: BackendChoice) -> HostArray:
        if self.measure is None:
            return closest(self.distances(X, leaders, backend))[1]
        return to_host(NearestMedoid(read_rows(leaders, self.measure, {}, "leaders"), backend)(X))

    def distances(self, X: Any, leaders: Any, backend: BackendChoice) -> HostArray:
        if self.measure is not None:
            return cdist(X, leaders, self.measure, backend=backend)
        if self.fitted_on_triangle and X.shape[0] != X.shape[1]:  # As in cross-validation.
            raise ValueError(
                "The fit had one triangle of distances, whose rows cannot be placed on their own. "
                "Fit squareform(squareform(X)), which has both."
            )
        return columns_of_distances(X, leaders)

    def costs(self, X: Any, leaders: Any, backend: BackendChoice) -> HostArray:
        return self.distances(X, leaders, backend).min(axis=1)
