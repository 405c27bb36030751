"""Rewrite each row before it is compared. Equal rows must stay bit-for-bit equal."""

from typing import Any

import numpy as np
from array_api_compat import device

from gpuclust_kernels.formulas.metric import Parameters
from gpuclust_kernels.runtime import Array, HostArray, Namespace

LONGEST_UNBUFFERED_ROW = 8192
"""`einsum` adds up longer rows in parts, which depend on the rows around them."""


class UnusableRowError(ValueError):
    """A metric is undefined for one row. Callers that prepare rows in parts correct `row`."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem, self.name = row, problem, "X"

    def __str__(self) -> str:
        return f"Row {self.row} of {self.name} {self.problem}. Drop the row or use another metric."


class EmptyRowError(UnusableRowError):
    """A row of zeros has no direction."""


NO_DIRECTION = "is all zeros, so it has no cosine distance"


def refuse_rows(xp: Namespace, unusable: Array, problem: str) -> None:
    if xp.any(unusable):
        kind = EmptyRowError if problem == NO_DIRECTION else UnusableRowError
        raise kind(int(xp.nonzero(unusable)[0][0]), problem)


def beside(xp: Namespace, values: HostArray, X: Array) -> Array:
    return xp.asarray(values, device=device(X))


def weighted_columns(xp: Namespace, X: Array, p: Parameters) -> Array:
    return X if p.columns_ is None else xp.take(X, beside(xp, p.columns_, X), axis=1)


def summable_columns(xp: Namespace, X: Array, p: Parameters) -> Array:
    X = weighted_columns(xp, X, p)
    too_large = xp.any(xp.abs(X) > xp.finfo(X.dtype).max / 2, axis=1)
    refuse_rows(xp, too_large, "has a value so large that adding two overflows")
    return X


def count_rows(xp: Namespace, X: Array, p: Parameters) -> Array:
    X = weighted_columns(xp, X, p)
    refuse_rows(xp, xp.any(X < 0, axis=1), "has a negative value, which is no count for tanimoto")
    return X


def zoomed_columns(xp: Namespace, X: Array, p: Parameters) -> Array:
    return X if p.zooms_ is None else X * beside(xp, p.zooms_, X)


def changes_nothing(prepare: Any, p: Parameters) -> bool:
    is_optional = prepare in (weighted_columns, zoomed_columns)
    return is_optional and p.columns_ is None and p.zooms_ is None


def within_one(xp: Namespace, X: Array, problem_if_zero: str) -> Array:
    """Divide by each row's largest value, so that sums and squares stay in range."""
    largest = xp.max(xp.abs(X), axis=1, keepdims=True)
    refuse_rows(xp, largest[:, 0] == 0, problem_if_zero)
    return X / largest


def squared_lengths(xp: Namespace, X: Array) -> Array:
    """NumPy's `einsum` is twice as fast. CuPy's would call cuBLAS."""
    is_quick = xp is np and X.shape[1] <= LONGEST_UNBUFFERED_ROW
    return np.einsum("ij,ij->i", X, X) if is_quick else xp.sum(X * X, axis=1)


def normalised(xp: Namespace, X: Array, p: Parameters) -> Array:
    """Overwrites X, as the page faults of each copy cost more than its arithmetic."""
    if p.w_ is not None:
        X *= xp.sqrt(beside(xp, p.w_, X))
    X /= xp.sqrt(squared_lengths(xp, X))[:, None]
    return X


def unit_rows(xp: Namespace, X: Array, p: Parameters) -> Array:
    X, problem = weighted_columns(xp, X, p), NO_DIRECTION
    if X.dtype != xp.float32 or p.w_ is not None:
        return normalised(xp, within_one(xp, xp.astype(X, xp.float64, copy=False), problem), p)
    X = xp.astype(X, xp.float64)  # This has room for the square of any float32.
    lengths = xp.sqrt(squared_lengths(xp, X))
    refuse_rows(xp, lengths == 0, problem)
    X *= 1 / lengths[:, None]
    return X


def centred_unit_ranks(xp: Namespace, X: Array, p: Parameters) -> Array:
    """Tied cells share the mean of their ranks."""
    order = xp.argsort(X, axis=1, stable=False)
    ordered = xp.take_along_axis(X, order, axis=1)
    is_first = xp.ones(X.shape, dtype=xp.bool, device=device(X))
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    is_first = xp.reshape(is_first, (-1,))
    edges = xp.concat([xp.nonzero(is_first)[0], beside(xp, np.array([is_first.shape[0]]), X)])
    runs = xp.cumulative_sum(xp.astype(is_first, xp.int64)) - 1
    doubled = xp.reshape(xp.take(edges[:-1] + edges[1:], runs), X.shape)
    ranks = xp.take_along_axis(doubled, xp.argsort(order, axis=1, stable=False), axis=1)
    return centred_unit_rows(xp, ranks, p)


def centred_unit_rows(xp: Namespace, X: Array, p: Parameters) -> Array:
    X = xp.astype(weighted_columns(xp, X, p), xp.float64)
    X *= 0.5  # Differences of halves cannot overflow.
    X -= xp.asarray(X[:, :1], copy=True)
    X = within_one(xp, X, "is constant, so it has no correlation distance")
    if p.w_ is None:
        X -= xp.mean(X, axis=1, keepdims=True)
    else:
        X -= xp.sum(X * beside(xp, p.w_ / p.w_.sum(), X), axis=1, keepdims=True)
    return normalised(xp, X, p)


def probability_rows(xp: Namespace, X: Array, p: Parameters) -> Array:
    problem = "so it is no distribution for jensenshannon"
    refuse_rows(xp, xp.any(X < 0, axis=1), f"has a negative value, {problem}")
    shares = within_one(xp, xp.astype(X, xp.float64), f"is all zeros, {problem}")
    shares = shares / xp.sum(shares, axis=1, keepdims=True)
    # Subnormal shares add nothing, and their reciprocals overflow.
    return xp.where(shares < xp.finfo(X.dtype).smallest_normal, 0.0, shares)


def whitened_rows(xp: Namespace, X: Array, p: Parameters) -> Array:
    # A matrix product may round equal rows differently, depending on where they stand.
    deviations = xp.astype(X, xp.float64) - beside(xp, p.origin_, X)
    transform = beside(xp, p.transform_, X)
    rows = xp.zeros_like(deviations)
    for feature in range(X.shape[1]):
        rows += deviations[:, feature : feature + 1] * transform[feature, :]
    return rows
