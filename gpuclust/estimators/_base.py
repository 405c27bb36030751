"""What the estimators share: how they read X, and what they say about it in their tags."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust._core import listed
from gpuclust._core.arrays import (
    as_array,
    as_floats,
    frame_as_array,
    is_frame,
    off_gpu,
    refuse_dask,
    refuse_holders,
)
from gpuclust._frames.columns import names_of
from gpuclust._measuring.metrics import suits_sparse_rows
from gpuclust._measuring.packing import ON_BITS
from gpuclust_kernels.formulas.catalogue import BY_ANY_NAME
from gpuclust_kernels.formulas.metric import Measure, Metric
from gpuclust_kernels.runtime import is_sparse


def read_fitting(estimator: Any, X: Any, **checks: Any) -> Any:
    """Check X, and note its columns on the estimator."""
    table = checked(estimator, X, **checks)
    estimator._column_names = names_of(table)
    return table


def read_new(estimator: Any, X: Any, **checks: Any) -> Any:
    """Check that X has the columns of the fit. After a fit on an array, it becomes one."""
    if not checks and is_like_the_fit(estimator, X):
        return X
    check_is_fitted(estimator)
    table = checked(estimator, X, reset=False, **checks)
    fitted, found = estimator._column_names, names_of(table)
    if found is None:
        return table
    if fitted is None:
        return frame_as_array(table)
    if found != fitted and set(found) == set(fitted):  # scikit-learn compares only strings.
        raise ValueError(
            f"X has the columns {listed(found)}, but the fit had {listed(fitted)}. Put them in "
            "that order."
        )
    return table


def is_like_the_fit(estimator: Any, X: Any) -> bool:
    """Such an array passes scikit-learn's checks, which take longer than a small batch does."""
    if type(X) is not np.ndarray or X.dtype not in (np.float64, np.float32) or not X.size:
        return False
    has_width = X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
    return has_width and estimator._column_names is None


def for_own_function(X: Any) -> Any:
    """A user's function gets a frame of numbers as an array, as it would from scikit-learn."""
    if is_frame(X) and (cells := frame_as_array(X)).dtype.kind in "biuf":
        return as_floats(cells, "X")
    return X


def checked(estimator: Any, X: Any, **checks: Any) -> Any:
    """Apply scikit-learn's rules.

    Frames and text stay as they are, as their dtypes decide the features' types. Missing cells are
    left to the functions behind the estimators, whose errors name the cell.
    """
    refuse_dask(X, "X")
    refuse_holders(X, "X")
    if is_frame(X):
        return validate_data(estimator, X, skip_check_array=True, **checks)
    if isinstance(X, np.ma.MaskedArray):
        X = as_array(X, "X")
    if has_text(X):
        X, checks = np.asarray(X, object), checks | {"dtype": None}
    elif getattr(getattr(X, "dtype", None), "itemsize", 4) < 4 and not is_sparse(X):
        X = as_floats(X, "X") if "float" in str(X.dtype) else X
    defaults: dict[str, Any] = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}
    if is_sparse(X) and isinstance(estimator, ClusterMixin):  # Metrics say why they refuse it.
        defaults["accept_sparse"] = "csr"
        if X.dtype.kind != "f":  # Repeats add up in their own type, so True twice is 1.
            (X := X.tocsr(copy=True)).sum_duplicates()
    elif known_metric(getattr(estimator, "metric", None)) in ON_BITS:
        defaults["dtype"] += (np.uint8,)  # Bytes may be packed bits, which are read in place.
    return validate_data(estimator, off_gpu(X, "X"), **defaults | checks)


def has_text(X: Any) -> bool:
    if not isinstance(X, list | tuple | np.ndarray) or (cells := np.asarray(X)).dtype.kind == "f":
        return False
    if cells.dtype == object:
        return any(isinstance(cell, str) for cell in cells.flat)
    return cells.dtype.kind == "U"


def read_metric_params(params: Any) -> dict[str, Any]:
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f'metric_params must be a dict such as {{"p": 3}}, but is {params!r}.')
    return dict(params or {})


def known_metric(metric: Any) -> Metric | None:
    """Tags are read before any parameter is checked, so this raises nothing."""
    if isinstance(metric, str):
        return BY_ANY_NAME.get(metric.lower())
    return metric.metric if isinstance(metric, Measure) else None


def tagged_for_metric(tags: Any, metric: Any, params: Any) -> Any:
    known = known_metric(metric)
    missing = params.get("missing") if isinstance(params, Mapping) else None
    by_default = known is not None and known.allows_gaps
    tags.input_tags.allow_nan = by_default if missing is None else missing == "pairwise"
    tags.input_tags.sparse = (
        known is not None and suits_sparse_rows(known) and missing != "pairwise"
    )
    tags.input_tags.pairwise = isinstance(metric, str) and metric == "precomputed"
    return tags


class TableTransformer(TransformerMixin, BaseEstimator):
    """Gives a frame for a frame and an array for an array, and keeps float32."""

    _allows_missing = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_missing
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
