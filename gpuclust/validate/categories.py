"""Keep a few categories from cutting up the groups that a table's numbers show."""

import numpy as np

from gpuclust.validate.humps import find_trough, in_unit_range, unrelated_columns
from gpuclust_kernels.runtime import HostArray


def idle_categories(codes: HostArray, is_amount: HostArray, is_category: HostArray) -> list[int]:
    """Those of a few categories that no other column follows, where amounts show groups."""
    width = codes.shape[1]
    if 2 * is_category.sum() > width or np.isnan(codes).all(axis=0).any():
        return []
    if all(find_trough(column, width) is None for column in codes.T[is_amount]):
        return []
    X = in_unit_range(codes)
    return [
        j
        for j in np.flatnonzero(is_category).tolist()
        if unrelated_columns(codes[:, j], np.delete(X, j, axis=1)).all()
    ]


def mean_difference(column: HostArray, is_category: bool = False) -> float:
    """Between two cells, as Gower's measure counts it: from 0 to 1."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    shares = counts / counts.sum()
    if is_category:
        return float(1 - shares @ shares)
    below = shares.cumsum()[:-1]
    return float(2 * np.diff(values) @ (below * (1 - below)) / (np.ptp(values) or 1))


def weights_of_categories(codes: HostArray, is_category: HostArray) -> HostArray:
    """Weights that give each of a few categories no more say than the average column of numbers.

    Under Gower's measure, two numbers differ by about a fifth, and two labels wholly. Unweighted,
    each combination of labels is then a cluster.
    """
    if 2 * is_category.sum() > len(is_category):
        return np.ones(len(is_category))
    differences = np.array(list(map(mean_difference, codes.T, is_category)))
    ratios = differences[~is_category].mean() / differences
    return np.where(is_category, [float(f"{min(ratio, 1):.2g}") for ratio in ratios], 1)
