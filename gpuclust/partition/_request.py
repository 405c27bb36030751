"""Read the arguments of `kleaders`."""

import math
import tempfile
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gpuclust._core import as_array, as_floats, as_observations, like_input
from gpuclust._core.arrays import fits_float32
from gpuclust._core.sparse import as_sparse_rows
from gpuclust._frames.columns import take_rows
from gpuclust_kernels import Rows, prepare_rows
from gpuclust_kernels.formulas.distances import COSINE
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.preparing import UnusableRowError
from gpuclust_kernels.formulas.underflow import magnified
from gpuclust_kernels.runtime import (
    Array,
    HostArray,
    is_sparse,
    namespace_of,
    on_gpu,
    spans,
    to_host,
)
from gpuclust_kernels.sparse_rows import prepare_sparse_rows

CELLS_PER_PART = 1 << 20


def read_table(X: Any) -> Array:
    """Check observations, leaving sparse ones sparse and mapped ones on disk."""
    if is_sparse(X):
        return as_sparse_rows(X)
    if isinstance(X, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        dtype = np.float32 if fits_float32(X.dtype) else np.float64
        if X.dtype != dtype or not (X.flags.c_contiguous and X.flags.aligned):
            X = rewritten_on_disk(X, dtype, lambda part: part)
        as_observations(X)
        return X
    return as_observations(X, remedy=', or pass medoids=True and missing="pairwise"')


def rewritten_on_disk(X: HostArray, dtype: Any, rewrite: Any) -> HostArray:
    with tempfile.TemporaryFile() as file:  # The mapping outlives it, and then frees the space.
        for span in spans(len(X), CELLS_PER_PART // X.shape[1]):
            try:
                file.write(np.ascontiguousarray(rewrite(np.asarray(X[span])), dtype).data)
            except UnusableRowError as error:
                error.row += span.start
                raise
        file.flush()
        return np.memmap(file, dtype, "r", shape=X.shape)


def rows_for_centres(X: Array, measure: Measure, unit: bool) -> Rows:
    """Set rows under the measure that leaders are compared by, at length 1 if `unit`."""
    if is_sparse(X):
        cells = prepare_sparse_rows(Measure(COSINE), X).blocks[0] if unit else X
        return Rows(measure, (cells.astype(X.dtype, copy=False),), X.dtype)
    if unit and isinstance(X, np.memmap):
        X = rewritten_on_disk(X, X.dtype, unit_rows)
    elif unit:
        X = unit_rows(X)
    return prepare_rows(measure, np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X)


def enlarged(rows: Rows, exponent: int) -> Rows:
    """Multiply by a power of two, leaving sparse rows sparse and mapped ones on disk."""
    X, enlarge = rows.blocks[0], partial(magnified, exponent=exponent)
    is_mapped = exponent and isinstance(getattr(X, "base", None), np.memmap)
    larger = np.asarray(rewritten_on_disk(X, X.dtype, enlarge)) if is_mapped else enlarge(X)
    return replace(rows, blocks=(larger,))


def unit_rows(X: Array) -> Array:
    return prepare_rows(Measure(COSINE), X).blocks[0]


def is_given(init: Any, n_init: int, noun: str) -> bool:
    """Whether `init` is the start itself, and not the name of a way to draw one."""
    if isinstance(init, str) and init not in ("k-means++", "random"):
        raise ValueError(f'init must be "k-means++", "random" or {noun}, but is {init!r}.')
    if not isinstance(init, str) and n_init > 1:
        raise ValueError(f"Given {noun} are one start, so n_init must be 1, but is {n_init}.")
    return not isinstance(init, str)


def read_points(init: Any, k: int, n_columns: int, dtype: Any) -> HostArray:
    points = to_host(as_observations(init.toarray() if is_sparse(init) else init, "init"))
    if points.shape != (k, n_columns):
        raise ValueError(
            f"init must have a row for each cluster and the columns of X, so shape "
            f"{(k, n_columns)}, but has shape {points.shape}."
        )
    return narrowed(points, dtype, "init")


def narrowed(X: Array, dtype: Any, name: str) -> Array:
    with np.errstate(over="raise"):
        try:
            return X.astype(dtype)
        except FloatingPointError:
            raise ValueError(f"{name} has a value too large for {dtype}.") from None


def rows_as_given(X: Any, positions: HostArray, rows: Rows) -> Any:
    """Pick rows of X: as they are if they may hold text, and otherwise as floats."""
    if is_sparse(X):
        return as_sparse_rows(X)[positions]
    if rows.measure.metric.reads == "table" and not on_gpu(X):
        return take_rows(X, positions)
    table = as_array(X, "X")
    xp = namespace_of(table)
    picked = xp.take(table, xp.asarray(positions, device=table.device), axis=0)
    return like_input(picked if rows.measure.values.get("packed_") else as_floats(picked, "X"), X)


def read_positions(init: Any, k: int, n_rows: int) -> HostArray:
    rows = to_host(as_array(init, "init"))
    if rows.shape != (k,) or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(
            f"Medoids are rows of X, so init must list {k} row numbers from 0 to {n_rows - 1}."
        )
    return rows.astype(np.int64)


def read_tolerance(tol: Any) -> float:
    if isinstance(tol, bool) or not isinstance(tol, Real) or not 0 <= float(tol) < math.inf:
        raise ValueError(f"tol must be a finite number of at least 0, but is {tol!r}.")
    return float(tol)


def weighted_rows(weights: HostArray, k: int) -> HostArray:
    if len(rows := np.flatnonzero(weights)) < k:
        raise ValueError(
            f"n_clusters is {k}, but only {len(rows):,} of the rows have a positive weight."
        )
    return rows
