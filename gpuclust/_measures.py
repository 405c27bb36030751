"""Turn a metric's name and parameters into prepared rows."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from gpuclust_kernels.aliases import Array
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.tiles import Tiler
from gpuclust_kernels.arrays import host_dtype, namespace_of
from gpuclust_kernels.errors import NonFiniteDistanceError
from gpuclust_kernels.formulas.distances import METRICS
from gpuclust_kernels.formulas.metric import Measure, Metric
from gpuclust_kernels.sources import Rows, Source

NUMPY_SECONDS_PER_CELL = 2e-9
"""About what NumPy takes to compare one feature of two rows."""


def get_metric(metric: str | Metric) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name such as 'euclidean', but is {metric!r}.")
    if metric.lower() not in METRICS:
        raise ValueError(f"Unknown metric {metric!r}. Choose from {', '.join(sorted(METRICS))}.")
    return METRICS[metric.lower()]


@cache
def parameter_names(metric: Metric) -> list[str]:
    return list(inspect.signature(metric.fit).parameters)[2:]


def fit_measure(choice: str | Metric, X: Array, params: dict[str, Any]) -> Measure:
    metric = get_metric(choice)
    for name in params:
        if name not in parameter_names(metric):
            known = ", ".join(parameter_names(metric)) or "none"
            raise TypeError(
                f"Unexpected argument {name!r}. The parameters of {metric.name} are: {known}."
            )
    if metric.special_case is not None:
        metric, params = metric.special_case(**params) or (metric, params)
    with np.errstate(over="ignore", invalid="ignore"):  # Each fit checks what it derives.
        measure = Measure(metric, metric.fit(namespace_of(X), X, **params))
    for name in measure.names:
        sizes, limits = np.abs(measure.values[name]), np.finfo(host_dtype(X))
        if np.any((sizes > float(limits.max)) | ((sizes > 0) & (sizes < float(limits.tiny)))):
            raise ValueError(
                f"The parameter {name} of {metric.name} is out of {limits.dtype}'s range. "
                "Rescale it or the data."
            )
    return measure


def numpy_seconds(n_pairs: int, n_features: int) -> float:
    """Estimate what NumPy takes for so many distances, calls included."""
    return 1e-4 + (n_pairs + 2000) * (n_features + 2) * NUMPY_SECONDS_PER_CELL


@contextmanager
def naming_bad_pairs(a: Source, b: Rows | None = None) -> Iterator[None]:
    """Say which rows are at fault when a distance turns out not to be finite."""
    try:
        yield
    except NonFiniteDistanceError as error:
        if isinstance(a, Rows):
            raise NonFiniteDistanceError(describe_bad_pair(a, b) or str(error)) from None
        raise


def describe_bad_pair(a: Rows, b: Rows | None) -> str | None:
    host = ArrayBackend()
    queries, tiler = host.load(a), Tiler(host.load(a if b is None else b))
    for band in tiler.bands(len(queries)):
        bad = np.argwhere(~np.isfinite(tiler.distances(queries.take(band), check=False)))
        bad[:, 0] += band.start
        for i, j in bad:
            if b is not None or i != j:
                pair = f"rows {i} and {j}" if b is None else f"row {i} of XA and row {j} of XB"
                return (
                    f"The {a.measure.metric.name} distance between {pair} is undefined or "
                    f"overflows {a.dtype}. Rescale the data, or use another metric."
                )
    return None
