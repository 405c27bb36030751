"""Find nearest neighbours by brute force, a band of queries at a time."""

from collections.abc import Callable, Iterable

import numpy as np
from array_api_compat import device

from gpuclust_kernels.array_backend.sparse import tiler_for
from gpuclust_kernels.formulas.ties import tie_ceilings
from gpuclust_kernels.hierarchy.merges import GONE, Eligible, Neighbours
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, namespace_of, spans, to_host
from gpuclust_kernels.sources import Rows


def nearest_rows(
    backend: Backend, rows: Rows, queries: HostArray, eligible: Eligible
) -> Neighbours:
    tiler = tiler_for(rows)
    return search(backend, lambda which: tiler.distances(rows.take(which)), queries, eligible)


def nearest_in_matrix(
    backend: Backend, matrix: Array, queries: HostArray, eligible: Eligible
) -> Neighbours:
    """Search a square matrix, whose rows may be strided."""
    return search(
        backend, lambda which: backend.take_rows(matrix, backend.asarray(which)), queries, eligible
    )


def search(
    backend: Backend,
    heights_from: Callable[[HostArray], Array],
    queries: HostArray,
    eligible: Eligible,
) -> Neighbours:
    # GONE becomes the highest tag, which one comparison then rules out with the newer ones.
    gone = eligible.tags == GONE
    tags = backend.asarray(np.where(gone, np.iinfo(np.int64).max, eligible.tags))
    present = backend.asarray(~gone)

    def search_band(which: HostArray) -> Neighbours:
        own = backend.asarray(eligible.tags[which])[:, None]
        allowed = tags < own if eligible.lower_only else (tags != own) & present
        return closest(backend.xp.where(allowed, heights_from(which), backend.xp.inf))

    bands = spans(len(queries), backend.cells_per_band // len(eligible.tags))
    return gathered(search_band(queries[band]) for band in bands)


def closest(heights: Array) -> Neighbours:
    """The first of each row's columns that tie with its least."""
    xp, place = namespace_of(heights), device(heights)
    ceilings = xp.asarray(tie_ceilings(to_host(xp.min(heights, axis=1))), device=place)
    first = xp.argmax(xp.astype(heights <= ceilings[:, None], xp.int8), axis=1)
    least = to_host(heights[xp.arange(heights.shape[0], device=place), first])
    return Neighbours(least.astype(float), np.where(least < np.inf, to_host(first), GONE))


def gathered(parts: Iterable[Neighbours]) -> Neighbours:
    nothing = Neighbours(np.empty(0), np.empty(0, np.int64))
    return Neighbours(*map(np.concatenate, zip(nothing, *parts, strict=True)))
