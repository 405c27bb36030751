"""Skip the checks and the preparation of rows where they would take longer than the distances.

Under these metrics, any cell that would have been refused or rescaled leads to a distance that is
not finite. The caller then starts again the careful way.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from gpuclust_kernels.formulas import distances
from gpuclust_kernels.formulas.catalogue import BY_ANY_NAME
from gpuclust_kernels.formulas.metric import Measure, Metric
from gpuclust_kernels.sources import Rows

AS_THEY_ARE = distances.EUCLIDEAN, distances.SQEUCLIDEAN, distances.CITYBLOCK
FLOATS = np.dtype(np.float64), np.dtype(np.float32)

FEW_ROWS, MANY_ROWS = 64, 1024

plain_measure = lru_cache(Measure)


def raw_row_sets(tables: list[Any], name: Any) -> list[Rows] | None:
    """Wrap one table for `pdist` or two for `cdist`, if they are plain arrays that gain by it."""
    for X in tables:
        if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in FLOATS or not X.size:
            return None
    a, b = tables[0], tables[-1]
    if a.dtype != b.dtype or a.shape[1] != b.shape[1] or len(tables) == len(a) == 1:
        return None
    if (metric := raw_metric(name, *sorted((len(a), len(b))))) is None:
        return None
    return [Rows(plain_measure(metric), (X,), X.dtype) for X in tables]


def raw_metric(name: Any, fewer_rows: int, more_rows: int) -> Metric | None:
    metric = BY_ANY_NAME.get(name) if isinstance(name, str) else None
    if metric is distances.COSINE and fewer_rows <= FEW_ROWS and more_rows >= MANY_ROWS:
        return distances.RAW_COSINE
    return metric if metric in AS_THEY_ARE and fewer_rows < MANY_ROWS else None
