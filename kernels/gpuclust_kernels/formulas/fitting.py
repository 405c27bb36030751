"""Check a metric's parameters, and derive its constants from the data."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from gpuclust_kernels.formulas.metric import no_parameters
from gpuclust_kernels.formulas.preparing import beside
from gpuclust_kernels.formulas.underflow import least_safe_size
from gpuclust_kernels.runtime import Array, HostArray, Namespace, host_dtype, to_host

Fitted = dict[str, Any]


def checked_numbers(value: Any, name: str, shape: tuple[int, ...]) -> HostArray:
    """Read a parameter as finite float64 numbers of the given shape."""
    try:
        numbers = to_host(value)
    except ValueError:
        raise ValueError(f"{name} must have shape {shape}, but its rows differ.") from None
    if numbers.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {numbers.dtype}.")
    if numbers.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has shape {numbers.shape}.")
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked values. Fill them in.")
    if not np.isfinite(numbers).all():
        position = ", ".join(map(str, np.argwhere(~np.isfinite(numbers))[0]))
        raise ValueError(f"{name} must be finite, but {name}[{position}] is not.")
    return numbers.astype(np.float64)


def checked_power(p: Any) -> float:
    if not isinstance(p, Real):
        raise TypeError(f"p must be a number, but is {p!r}.")
    if not float(p) > 0:
        raise ValueError(f"p must be greater than 0, but is {p}.")
    return float(p)


def require_choice(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, str | Real) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but is {value!r}.")


def weights(xp: Namespace, X: Array, w: Any = None) -> Fitted:
    """Keep the positive weights, and note their columns: the others take no part at all."""
    if w is None:
        return {}
    w = checked_numbers(w, "w", (X.shape[1],))
    if (w < 0).any() or not w.any():
        raise ValueError("The weights w must be at least 0, and not all 0.")
    return {"w": w[w > 0], "columns_": None if w.all() else np.flatnonzero(w)}


def relative_weights(xp: Namespace, X: Array, w: Any = None) -> Fitted:
    """Fit weights whose scale does not matter, so that their sums and products stay in range."""
    fitted = weights(xp, X, w)
    return fitted and fitted | {"w": fitted["w"] / fitted["w"].max()}


def row_weights(xp: Namespace, X: Array, w: Any = None) -> Fitted:
    """Fit weights that `prepare` folds into the rows."""
    fitted = relative_weights(xp, X, w)
    return fitted and {"w_": fitted["w"], "columns_": fitted["columns_"]}


def power_and_weights(xp: Namespace, X: Array, p: Any = 2.0, w: Any = None) -> Fitted:
    return {"p": checked_power(p), **weights(xp, X, w)}


def weights_and_total(xp: Namespace, X: Array, w: Any = None) -> Fitted:
    fitted = weights(xp, X, w)
    return {"total_weight": float(fitted["w"].sum() if fitted else X.shape[1]), **fitted}


FITS_BY_SHAPE = no_parameters, weights, row_weights, power_and_weights, weights_and_total
"""These read no cell, so two tables need not be stacked for them."""


def centred(xp: Namespace, X: Array) -> Array:
    """Subtract the column means. Going by the first row keeps far-off data exact."""
    shifted = xp.astype(X, xp.float64) - xp.astype(X[:1, :], xp.float64)
    return shifted - xp.mean(shifted, axis=0)


def require_positive(variances: HostArray, metric: str, parameter: str) -> None:
    unusable = np.flatnonzero(~(variances > 0) | np.isinf(variances))
    if unusable.size:
        column = unusable[0]
        raise ValueError(
            f"{metric} divides by each column's variance, but that of column {column} is "
            f"{variances[column]}. Drop or rescale the column, or pass a usable {parameter}."
        )


def column_variances(xp: Namespace, X: Array) -> HostArray:
    return to_host(xp.sum(centred(xp, X) ** 2, axis=0)) / (X.shape[0] - 1)


def zooms_for(xp: Namespace, X: Array, variances: HostArray) -> HostArray | None:
    """A power of two for each column that brings it near 1, if a variance may have underflowed."""
    if not (variances < least_safe_size(host_dtype(X)) ** 2).any():
        return None
    largest = to_host(xp.max(xp.where(xp.isnan(X), 0.0, xp.abs(X)), axis=0))
    return np.ldexp(1.0, np.clip(-np.frexp(largest)[1], 0, 1000))


def standardising(xp: Namespace, X: Array, variances_of: Callable[..., HostArray]) -> Fitted:
    variances = variances_of(xp, X)
    if (zooms := zooms_for(xp, X, variances)) is not None:
        variances = variances_of(xp, X * beside(xp, zooms, X))
    return reciprocals(variances) | {"zooms_": zooms}


def inverse_variances(xp: Namespace, X: Array, V: Any = None) -> Fitted:
    if V is None:  # With one row, there is no pair to measure.
        return standardising(xp, X, column_variances) if X.shape[0] > 1 else {}
    return reciprocals(checked_numbers(V, "V", (X.shape[1],)))


def reciprocals(variances: HostArray) -> Fitted:
    require_positive(variances, "seuclidean", "V")
    return {"w": 1 / variances}


def covariance_of(xp: Namespace, X: Array) -> HostArray:
    deviations = centred(xp, X)
    return to_host(deviations.T @ deviations) / (X.shape[0] - 1)


def whitening(xp: Namespace, X: Array, VI: Any = None, V: Any = None) -> Fitted:
    """Find a matrix W with W W' = VI, which makes the distance Euclidean between rows times W.

    The covariance V is scikit-learn's parameter. As there, VI comes first.
    """
    n_rows, n_features = X.shape
    if VI is not None:
        transform = square_root_of(checked_numbers(VI, "VI", (n_features, n_features)))
    elif V is not None:
        transform = inverse_root_of(checked_numbers(V, "V", (n_features, n_features)))
    elif n_rows <= n_features:
        raise ValueError(
            f"mahalanobis needs more rows than features to estimate the covariance, but has "
            f"{n_rows} rows and {n_features} features. Pass the inverse covariance as VI."
        )
    else:
        covariance = covariance_of(xp, X)
        if (zooms := zooms_for(xp, X, np.diag(covariance))) is None:
            transform = inverse_root_of(covariance)
        else:
            larger = X * beside(xp, zooms, X)
            transform = zooms[:, None] * inverse_root_of(covariance_of(xp, larger))
    origin = to_host(xp.mean(xp.astype(X, xp.float64), axis=0)) if n_rows else np.zeros(n_features)
    return {"origin_": origin, "transform_": transform}


def scaled_spectrum(matrix: HostArray) -> tuple[HostArray, HostArray, HostArray, float]:
    """Decompose with a unit diagonal, so that the columns' units cost no accuracy."""
    scales = np.sqrt(np.abs(np.diag(matrix)))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(scales, scales))
    noise = len(values) * np.finfo(np.float64).eps * np.abs(values).max()
    return scales[:, None], values, vectors, float(noise)


def square_root_of(VI: HostArray) -> HostArray:
    scales, values, vectors, noise = scaled_spectrum(VI)
    if values[0] < -1e4 * noise:  # A pseudo-inverse has zeros that rounding made negative.
        raise ValueError("VI must be positive semi-definite, but has a negative eigenvalue.")
    return scales * vectors * np.sqrt(np.maximum(values, 0))


def inverse_root_of(covariance: HostArray) -> HostArray:
    require_positive(np.diag(covariance), "mahalanobis", "VI")
    scales, values, vectors, noise = scaled_spectrum(covariance)
    if values[0] <= 4 * noise:
        raise ValueError(
            "mahalanobis cannot invert the covariance, as some columns are combinations of "
            "others. Drop those columns, or pass a pseudo-inverse as VI."
        )
    return vectors / scales / np.sqrt(values)
