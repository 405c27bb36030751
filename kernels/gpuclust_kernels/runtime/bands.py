"""Run array code on a band of rows at a time."""

from collections.abc import Callable

import numpy as np

from gpuclust_kernels.runtime.aliases import Array, HostArray, Result
from gpuclust_kernels.runtime.arrays import spans
from gpuclust_kernels.runtime.threads import run_tasks

BYTES_IN_CACHE = 1 << 19
CELLS_ON_DEVICE = 1 << 24


def over_bands(work: Callable[[slice], Result], X: Array) -> list[Result]:
    """NumPy's bands stay in the cache and run on threads. Others keep to the caller's stream."""
    n_rows, n_columns = X.shape
    if isinstance(X, np.ndarray):
        if 0 < X.nbytes <= BYTES_IN_CACHE:
            return [work(slice(0, n_rows))]
        return run_tasks(work, spans(n_rows, BYTES_IN_CACHE // max(n_columns * X.itemsize, 1)))
    return [work(band) for band in spans(n_rows, CELLS_ON_DEVICE // max(n_columns, 1))]


def taken(array: HostArray, rows: HostArray) -> HostArray:
    """`array[rows]` for positions from 0 up, on threads, as most reads miss the cache."""
    source = np.ascontiguousarray(array)
    out = np.empty((len(rows), *array.shape[1:]), array.dtype)
    bands = spans(len(rows), BYTES_IN_CACHE // max(out[:1].nbytes, 1))
    run_tasks(lambda band: source.take(rows[band], 0, out[band], mode="clip"), bands)
    return out
