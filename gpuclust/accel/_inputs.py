"""The input that means the same to the originals and to gpuclust."""

import math
import sys
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuclust import distance
from gpuclust.accel._routing import require
from gpuclust_kernels.runtime import Array, HostArray

BINARY_METRICS = {"dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"}

TYPE, METRIC, OPTION = "type of input", "metric or its parameters", "option"

MOST_ROWS_SAMPLED, TIE = 64, 3e-7
"""The tolerance is float32's, as scikit-learn's k-means centres its rows in their own type."""


def numbers(value: Any, *n_dimensions: int) -> HostArray:
    """Frames lose their names, which the originals do not read."""
    if type(value) is not np.ndarray:
        frames = (getattr(sys.modules.get(name), "DataFrame", ()) for name in ("pandas", "polars"))
        series = getattr(sys.modules.get("pandas"), "Series", ())
        require(isinstance(value, (list, tuple, np.memmap, series, *frames)), TYPE)
        value = np.asarray(value)
    is_plain = value.dtype.kind in "biuf" and value.itemsize <= 8
    require(is_plain and value.ndim in n_dimensions and value.size, TYPE)
    return value


def table(value: Any) -> Array:
    """Dense or sparse rows. Where gpuclust takes no sparse ones, its refusal passes the call on."""
    if not issparse(value):
        return numbers(value, 2)
    require(value.dtype.kind in "iuf" and value.ndim == 2 and value.nnz, TYPE)
    return value.tocsr()


def cells_per_row(X: Array) -> float:
    return X.size / X.shape[0]  # A sparse matrix counts those that it stores.


def has_heavy_ties(X: Array, metric: str = "euclidean", **params: Any) -> bool:
    """Whether a quarter of the distances in a sample repeat. X holds rows, or distances.

    The largest do not count, as rows with nothing in common share them and are joined last.
    """
    n, size = X.shape[0], MOST_ROWS_SAMPLED
    count = size * size // 2 if X.ndim == 1 else min(size, 2 + math.isqrt(n))
    sample = doubles(X[np.random.default_rng(0).choice(n, min(count, n), replace=False)])
    if X.ndim == 2:
        sample = distance.pdist(sample, metric, backend="numpy", **params)
    smaller = np.sort(sample[sample < sample.max() * (1 - TIE)])
    return bool(np.sum(np.diff(smaller) <= TIE * smaller[1:]) > len(sample) / 4)


def doubles(array: Array) -> Array:
    return array.astype(np.float64, copy=False)
