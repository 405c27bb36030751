"""Distances from a few rows to many, where checking or copying the many would take longest.

The formulas and the preparation of rows are those of any other `cdist`, and so is every bit.
"""

import numpy as np

from gpuclust._measuring.metrics import CHECKED_LATE, numpy_seconds, require_room_for
from gpuclust._measuring.underflow import has_tiny_cells
from gpuclust_kernels import Backend, BackendChoice, Rows, get_backend, prepare_rows
from gpuclust_kernels.formulas.distances import CORRELATION, COSINE
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.preparing import UnusableRowError
from gpuclust_kernels.formulas.underflow import least_safe_size
from gpuclust_kernels.runtime import Array, HostArray, NonFiniteDistanceError, spans, thread_count

FEW_ROWS = 64
"""Checking the many costs about as much as one of the few, so beyond this it no longer shows."""

BYTES_PER_THREAD = 1 << 22
"""Prepared rows of about this size are still in the cache when they are measured."""


def few_to_many(measure: Measure, arrays: list[Array], choice: BackendChoice) -> HostArray | None:
    """None if the tables are of another kind, or if they need the checks that name a fault."""
    if len(arrays) != 2 or not all(isinstance(array, np.ndarray) for array in arrays):
        return None
    few, many = sorted(arrays, key=len)
    is_plain = measure.metric in (*CHECKED_LATE, COSINE, CORRELATION) and not measure.names
    if not is_plain or not 0 < len(few) <= FEW_ROWS:
        return None
    backend = get_backend(choice, many, numpy_seconds(len(few) * len(many), few.shape[1]))
    if backend.xp is not np:
        return None
    require_room_for(len(few) * len(many), few.dtype)
    result, few_lead = np.empty((len(arrays[0]), len(arrays[1])), few.dtype), few is arrays[0]
    try:
        fill_in_parts(result, backend, prepare_rows(measure, few), many, few_lead)
    except (NonFiniteDistanceError, UnusableRowError):
        return None
    by_few = result if few_lead else result.T
    is_doubtful = measure.metric in CHECKED_LATE and may_have_underflowed(few, many, by_few)
    return None if is_doubtful else result


def fill_in_parts(
    result: HostArray, backend: Backend, few: Rows, many: HostArray, few_lead: bool
) -> None:
    is_copied = few.measure.metric not in CHECKED_LATE
    step = thread_count() * BYTES_PER_THREAD // many[0].nbytes if is_copied else len(many)
    for span in spans(len(many), step):
        rows = prepare_rows(few.measure, many[span])
        if not few_lead:
            backend.cdist(rows, few, result[span])
        elif result[:, span].flags.c_contiguous:
            backend.cdist(few, rows, result[:, span])
        else:
            backend.cdist(few, rows, part := np.empty((len(few), len(rows)), few.dtype))
            result[:, span] = part


def may_have_underflowed(few: HostArray, many: HostArray, result: HostArray) -> bool:
    """A tiny difference needs a tiny cell, and a tiny one or a 0 on the other side."""
    least = least_safe_size(few.dtype)
    if np.abs(few).min() >= least:
        return False
    return has_tiny_cells(few, least) or has_tiny_cells(many[(result < least).any(axis=0)], least)
