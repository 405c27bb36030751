"""Choose the backend for a job on all pairs of rows, or refuse the job."""

import math

from gpuclust._measuring.metrics import numpy_seconds, search_seconds, uncompiled_seconds
from gpuclust_kernels import Backend, Matrix, Source, count_pairs
from gpuclust_kernels.array_backend.uncompiled import has_screened_route
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.runtime import require_memory
from gpuclust_kernels.selection import NUMBA_START_SECONDS, BackendChoice, Estimate, get_backend

NUMPY_SECONDS_PER_MERGE, NUMPY_SECONDS_PER_PAIR = 1e-4, 4e-8
"""Generous: NumPy's average linkage of 100 to 3,000 rows measured a sixth to a third of this."""

SEARCHES_PER_TREE = 2.5
"""Ward's and single linkage of 22,000 rows measured 1.1 to 2.7 times a search's estimate."""


def backend_for(
    choice: BackendChoice,
    source: Source,
    limit: int | None = None,
    workload: Estimate | None = None,
    linkage: Linkage | None = None,
) -> Backend:
    """Naming the linkage of a tree sharpens the estimate of doing without numba."""
    n_pairs = count_pairs(len(source))
    seconds = len(source) * NUMPY_SECONDS_PER_MERGE + n_pairs * NUMPY_SECONDS_PER_PAIR
    uncompiled = seconds
    if limit is not None and len(source) ** 2 * source.dtype.itemsize > limit:
        seconds += NUMBA_START_SECONDS  # NumPy would need a matrix that does not fit.
        uncompiled = math.inf
    if isinstance(source, Matrix):
        return get_backend(choice, source.values, seconds, workload, uncompiled)
    seconds += numpy_seconds(n_pairs, source.cells_per_row)
    if linkage and limit is None and has_screened_route(source, linkage):
        uncompiled = SEARCHES_PER_TREE * search_seconds(source, n_pairs)
    else:
        uncompiled += uncompiled_seconds(source, n_pairs)
        uncompiled *= 2 if linkage and not linkage.reducible else 1  # It merges a pair at a time.
    return get_backend(choice, source.blocks[0], seconds, workload, uncompiled)


def require_room(
    job: str, n_rows: int, most_rows: int, needed: int, route: str, limit: int | None = None
) -> None:
    """Refuse a job with too many rows to finish, or that needs more bytes than there are."""
    if n_rows > most_rows:
        raise ValueError(
            f"{job} takes at most {most_rows:,} rows, but there are {n_rows:,}. {route}"
        )
    require_memory(needed, f"{job} of {n_rows:,} rows", route, limit)
