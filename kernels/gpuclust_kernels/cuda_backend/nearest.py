"""Each row's nearest among other rows, through the filter where that pays."""

import numpy as np

from gpuclust_kernels.aliases import Array
from gpuclust_kernels.cuda_backend import searching
from gpuclust_kernels.cuda_backend.copying import copy_rows
from gpuclust_kernels.cuda_backend.filtering import LENGTH, Filter, Screened, frame_around
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import code_of
from gpuclust_kernels.cuda_backend.templates import SQUARE_TILE, Kernel
from gpuclust_kernels.cuda_backend.translating import constants
from gpuclust_kernels.merging import GONE
from gpuclust_kernels.sources import Rows

FEWEST_TO_FILTER = 256
"""With fewer rows on either side, rounding and confirming cost more than the filter saves."""


def confirming_kernel(rows: Rows) -> Kernel:
    sizes = constants(LENGTH=LENGTH, SQUARED=int(rows.geometry == "euclidean"))
    return Kernel("confirm_nearest", rows.dtype.itemsize, SQUARE_TILE.code + sizes + code_of(rows))


def nearest(gpu: Launcher, queries: Rows, targets: Rows) -> tuple[Array, Array]:
    """Each query's float64 distance to its nearest target, and that target."""
    exact = searching.between_rows(gpu, queries, targets)
    scope = searching.Scope(len(queries), len(targets))
    if targets.geometry is None or min(len(queries), len(targets)) < FEWEST_TO_FILTER:
        return searching.search(gpu, exact, scope)
    query_cells, target_cells = exact.arguments[:2]
    sieve = Filter(gpu, frame_around(gpu, target_cells, targets.gap_weights()))
    screened = sieve.screen(sieve.rounded(query_cells), sieve.rounded(target_cells), scope)
    return confirmed(gpu, sieve, queries, targets, screened)


def confirmed(
    gpu: Launcher, sieve: Filter, queries: Rows, targets: Rows, screened: Screened
) -> tuple[Array, Array]:
    """Measure the candidates, and search in full for the queries that they do not settle."""
    exact = searching.between_rows(gpu, queries, targets)
    scope = searching.Scope(len(queries), len(targets))
    found = searching.neighbour_arrays(gpu, len(queries))
    unit = gpu.upload(np.array([sieve.unit]))
    arguments = *exact.arguments, len(queries), *screened, unit, *found
    gpu.launch_threads(confirming_kernel(targets), len(queries), *arguments)
    with gpu.allocating():
        unsure = gpu.selected(found[1] == GONE)
    rest = searching.search(gpu, exact, scope._replace(n_queries=unsure.shape[0], queries=unsure))
    for part, whole in zip(rest, found, strict=True):
        copy_rows(gpu, part, whole, to_rows=unsure)
    return found
