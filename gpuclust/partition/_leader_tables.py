"""The leaders of sparse rows are sparse too. These treat both kinds of table alike."""

from typing import Any

import numpy as np

from gpuclust_kernels.runtime import HostArray, is_sparse


def stacked(first: Any, second: Any) -> Any:
    if not is_sparse(first):
        return np.concatenate([first, second])
    from scipy.sparse import vstack

    return vstack([first, second], "csr")


def replaced(leaders: Any, which: HostArray, points: Any) -> Any:
    sources = np.arange(k := leaders.shape[0])
    sources[which] = k + np.arange(len(which))
    return stacked(leaders, points)[sources]


def are_equal(first: Any, second: Any) -> bool:
    return first.shape == second.shape and not (first != second).sum()


def squared_shifts(before: Any, after: Any) -> HostArray:
    shifts = after - before
    if is_sparse(shifts):
        shifts.data *= shifts.data
        return shifts.sum(axis=1).astype(np.float64)
    return np.einsum("ij,ij->i", shifts, shifts).astype(np.float64, copy=False)
