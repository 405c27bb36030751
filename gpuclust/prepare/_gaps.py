"""What the imputations share."""

import numpy as np

from gpuclust._coded import Coded
from gpuclust_kernels.aliases import HostArray


def gaps_of(coded: Coded) -> HostArray:
    gaps = np.isnan(coded.columns)
    coded.refuse(gaps.all(axis=1), "has no values to fill its gaps from", "Drop it.")
    return gaps


def by_pattern(marks: HostArray) -> tuple[HostArray, list[HostArray]]:
    """The distinct columns of a boolean matrix, and the positions that have each."""
    packed = np.packbits(marks, axis=0)
    order = np.lexsort(packed)
    differs = (packed[:, order[1:]] != packed[:, order[:-1]]).any(axis=0)
    groups = np.split(order, np.flatnonzero(differs) + 1)
    return np.ascontiguousarray(marks[:, [group[0] for group in groups]]), groups
