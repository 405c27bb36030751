"""Square matrices of all distances."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuclust_kernels.array_backend.tiles import Tiler
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, require_memory, run_tasks, spans
from gpuclust_kernels.sources import Matrix, Rows, Source

ROWS_TO_UNFOLD = 256


def square(backend: Backend, source: Source, memory_limit: int | None) -> Array:
    """Build a new symmetric matrix of all distances, with a zero diagonal."""
    n = len(source)
    require_memory(
        n * n * source.dtype.itemsize,
        f"The {backend.name} backend's matrix of {n:,} rows",
        'backend="numba" works without the matrix.',
        memory_limit,
        backend.free_memory,
    )
    matrix = backend.empty((n, n), source.dtype)
    backend.fill_square(source, matrix)
    return matrix


def fill_upper_triangle(source: Source, matrix: Array, tiler_for: Callable[[Rows], Tiler]) -> None:
    n = len(source)
    if isinstance(source, Matrix):
        for row, start in enumerate(source.starts[:-1].tolist()):
            matrix[row, row + 1 :] = source.values[start + row + 1 : start + n]
    else:
        tiler = tiler_for(source)
        for band in tiler.bands(n - 1):
            matrix[band, band.start + 1 :] = tiler.later_distances(band, source)


def unfold(source: Matrix, matrix: HostArray) -> None:
    run_tasks(partial(unfold_band, source, matrix), spans(len(source), ROWS_TO_UNFOLD))


def unfold_band(source: Matrix, matrix: HostArray, band: slice) -> None:
    """Fill some rows from the diagonal on, and their mirror image."""
    first, height = band.start + 1, band.stop - band.start
    # Each window ends with its row's distances. What comes before them is then written over.
    windows = np.lib.stride_tricks.sliding_window_view(source.values, len(source) - first)
    matrix[band, first:] = rows = windows[source.starts[band] + first]
    matrix[band.stop :, band] = rows[:, height - 1 :].T
    corner = matrix[band, band]
    np.copyto(corner[1:], rows[:, : height - 1].T, where=np.tri(height - 1, height, dtype=bool))
    np.fill_diagonal(corner, 0)
