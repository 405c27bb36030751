"""Find cells so small that the squares of their differences would underflow."""

import math
from dataclasses import replace

import numpy as np

from gpuclust_kernels import Rows
from gpuclust_kernels.formulas.catalogue import GUARDED
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.underflow import least_safe_size, zoom_for
from gpuclust_kernels.runtime import Array, namespace_of, over_bands
from gpuclust_kernels.sparse_rows import cells_in, with_cells_in


def is_ordinary(X: Array, least: float) -> bool:
    """Whether every cell is finite, and 0 or at least this large. One pass checks both."""
    xp = namespace_of(X)

    def holds(band: slice) -> bool:
        sizes = xp.abs(X[band, :])
        return bool(xp.max(sizes) < math.inf) and not any_below(sizes, least)

    return all(over_bands(holds, X))


def has_tiny_cells(X: Array, least: float) -> bool:
    """Whether a cell other than 0 is smaller than this. NaN does not count."""
    xp = namespace_of(X)
    return any(over_bands(lambda band: any_below(xp.abs(X[band, :]), least), X))


def any_below(sizes: Array, least: float) -> bool:
    xp = namespace_of(sizes)
    return not xp.min(sizes) >= least and bool(xp.any((sizes < least) & (sizes > 0)))


def largest_size(X: Array) -> float:
    """Among the finite cells."""
    xp = namespace_of(X)

    def largest(band: slice) -> float:
        return float(xp.max(xp.where(xp.isfinite(X[band, :]), xp.abs(X[band, :]), 0.0)))

    return max(over_bands(largest, X), default=0.0)


def lightest_weight(rows: Rows) -> float:
    weights = rows.measure.values.get("w")
    return 1.0 if weights is None else min(float(np.min(weights)), 1.0)


def least_size_under(rows: Rows) -> float:
    """Small weights shrink the squares further."""
    return least_safe_size(rows.dtype) / math.sqrt(lightest_weight(rows))


def guarded_measure(rows: Rows) -> Measure:
    """The same measure for rows with tiny cells. It notes the plain metric as `unguarded_`."""
    metric, values = rows.measure.metric, rows.measure.values
    if metric not in GUARDED:
        return Measure(metric, values | {"unguarded_": metric})
    return Measure(GUARDED[metric], values | zoom_for(rows.dtype) | {"unguarded_": metric})


def widened_if_tiny(rows: Rows) -> Rows:
    """The squared distances of tiny float32 rows have room only in float64."""
    if rows.measure.metric.geometry != "sqeuclidean" or "unguarded_" not in rows.measure.values:
        return rows
    return widened(rows)


def widened(rows: Rows) -> Rows:
    """The same cells in float64. Any further blocks must suit both types."""
    xp = namespace_of(cells := cells_in(rows))
    wide = with_cells_in(rows, xp.astype(cells, xp.float64, copy=False))
    return replace(wide, dtype=np.dtype(np.float64))
