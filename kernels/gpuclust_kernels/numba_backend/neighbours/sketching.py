"""Stand in for rows with Euclidean points that can only understate how far apart they are."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust_kernels.formulas.catalogue import GUARDED
from gpuclust_kernels.formulas.distances import CHEBYSHEV, CITYBLOCK, MINKOWSKI
from gpuclust_kernels.formulas.haversine import HAVERSINE
from gpuclust_kernels.numba_backend.neighbours.kdtree import leaf_size_for
from gpuclust_kernels.numba_backend.neighbours.rounding import diameter_of
from gpuclust_kernels.runtime import HostArray
from gpuclust_kernels.sources import Rows

RELATIVE_MARGIN = 1 + 2e-3
"""Far more than the rounding in a squared distance, or in the lengths of principal axes."""

MOST_MINKOWSKI_FEATURES = 16
"""The Euclidean bound on another norm loosens with the root of their number."""


class Reach(NamedTuple):
    """How far apart the points of two rows can be, as `squared_reach` reads it."""

    factor: float
    is_root: bool
    pad: float


class Sketch(NamedTuple):
    """Points for each set of rows, and what their squared differences are multiplied by."""

    points: list[HostArray]
    column_weights: HostArray
    reach: Reach
    is_blank: bool = False


def squared_reach(reach: Reach, distance: float) -> float:
    grown = reach.factor * distance * (distance if reach.is_root else 1.0)
    return reach.pad + (grown if reach.factor else 0.0)


def geometric_reach(rows: Rows) -> Reach:
    tiny, is_guarded = float(np.finfo(rows.dtype).tiny), rows.measure.metric in GUARDED.values()
    underflow = tiny * (tiny if is_guarded else rows.n_columns)
    return Reach(RELATIVE_MARGIN, rows.geometry != "sqeuclidean", underflow)


def blank_sketch(sets: Sequence[Rows]) -> Sketch:
    """Rules nothing out, but shuffles the leaves. Sorted rows would each enter a query's list."""
    random, size = np.random.default_rng(0), leaf_size_for(1)
    places = (random.random((-(-len(rows) // size), 1), rows.dtype) for rows in sets)
    points = [each.repeat(size, 0)[: len(rows)] for each, rows in zip(places, sets, strict=True)]
    return Sketch(points, np.ones(1), Reach(0.0, False, 2.0), is_blank=True)


def sketch_of(sets: Sequence[Rows]) -> Sketch | None:
    """The rows themselves, unless the metric or the range of the values allows no bound."""
    rows, reach = sets[0], geometric_reach(sets[0])
    metric, values = rows.measure.metric, rows.measure.values
    powers = {CITYBLOCK: 1.0, CHEBYSHEV: math.inf, MINKOWSKI: values.get("p"), HAVERSINE: 2.0}
    power = powers.get(metric)  # No chord is longer than its arc.
    with np.errstate(over="ignore", under="ignore"):
        if rows.geometry is not None:
            weights = rows.column_weights()
        elif power is not None:  # By Hölder's inequality.
            weights = np.full(rows.n_columns, values.get("w", 1.0)) ** (2 / power)
            reach = reach._replace(factor=reach.factor * rows.n_columns ** max(1 - 2 / power, 0))
        else:
            return None
    points = [each.blocks[0] for each in sets]
    is_in_range = diameter_of(points, weights) < math.sqrt(float(np.finfo(rows.dtype).max)) / 4
    return Sketch(points, weights, reach) if is_in_range else None


def ranking_sketch(sets: Sequence[Rows]) -> Sketch | None:
    """A sketch that is tight enough to speed up a search for the nearest."""
    is_tight = sets[0].geometry or sets[0].n_columns <= MOST_MINKOWSKI_FEATURES
    return sketch_of(sets) if is_tight else None
