"""A row of zeros, such as a text with no known word, has no direction and so no cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._core import as_floats
from gpuclust._core.sparse import as_sparse_rows
from gpuclust._measuring.sources import part_of
from gpuclust_kernels.formulas.preparing import EmptyRowError
from gpuclust_kernels.runtime import Array, HostArray, Result, is_sparse, to_host


def without_empty_rows(work: Callable[[Any], Result], X: Any) -> tuple[Result, HostArray | None]:
    """Work on all rows of X, or else on those that cosine can measure, and mark these."""
    try:
        return work(X), None
    except EmptyRowError as error:
        if error.name != "X":
            raise
    cells = as_sparse_rows(X) if is_sparse(X) else to_host(as_floats(X, "X"))
    is_kept = (cells != 0).sum(axis=1) > 0
    kept = np.flatnonzero(is_kept)
    try:
        return work(part_of(X, kept, None) if len(kept) else cells[:0]), is_kept
    except EmptyRowError as error:  # Its cells all have a weight of 0.
        error.row = int(kept[error.row])
        raise


def labels_or_none(label: Callable[[Any], Array], X: Any) -> Array:
    """`label(X)`, with -1 for each empty row."""
    found, is_kept = without_empty_rows(label, X)
    if is_kept is None:
        return found
    labels = np.full(len(is_kept), -1)
    labels[is_kept] = to_host(found)
    return labels
