"""Read a sparse matrix of distances, in which a pair that is not stored is infinitely far apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust._measuring.metrics import MetricChoice
from gpuclust._measuring.sources import read_source
from gpuclust_kernels import Source
from gpuclust_kernels.hierarchy.merges import Merges
from gpuclust_kernels.runtime import is_sparse


@dataclass(frozen=True, eq=False)
class SparseDistances:
    """Each finite pair once."""

    pairs: Merges
    n_rows: int
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.n_rows


def read_source_or_graph(
    X: Any, metric: MetricChoice | None, params: dict[str, Any]
) -> Source | SparseDistances:
    if is_sparse(X) and metric == "precomputed":
        if params:
            raise TypeError(f"Unexpected argument {next(iter(params))!r} for given distances.")
        return read_sparse_distances(X)
    return read_source(X, metric, params, "X", allow_infinite=True)


def read_sparse_distances(D: Any) -> SparseDistances:
    """A pair counts if either of its cells is stored, as a graph of the k nearest has it."""
    if D.ndim != 2 or D.shape[0] != D.shape[1] or not D.shape[0]:
        raise ValueError(f"Sparse distances must be square, but have shape {D.shape}.")
    cells = (D.get() if type(D).__module__.startswith("cupy") else D).tocoo()
    if (is_bad := ~(cells.data >= 0)).any():
        bad = is_bad.argmax()
        raise ValueError(
            f"Distances must be at least 0, but that between rows {cells.row[bad]} and "
            f"{cells.col[bad]} is {cells.data[bad]}."
        )
    kept = (cells.row != cells.col) & (cells.data < np.inf)
    ends = cells.row[kept].astype(np.int64), cells.col[kept].astype(np.int64)
    words, which = np.unique(np.minimum(*ends) << 32 | np.maximum(*ends), return_inverse=True)
    lengths = np.full(len(words), np.inf)
    np.minimum.at(lengths, which, cells.data[kept].astype(np.float64))
    dtype = np.dtype(np.float32 if cells.dtype == np.float32 else np.float64)
    return SparseDistances(Merges(words >> 32, words & 0xFFFFFFFF, lengths), D.shape[0], dtype)
