"""Each row's nearest among other rows, through the filter where that pays."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuclust_kernels.cuda_backend import searching
from gpuclust_kernels.cuda_backend.copying import copy_rows
from gpuclust_kernels.cuda_backend.filtering import (
    NEAREST,
    Filter,
    Screened,
    filter_code,
    frame_around,
    suits_halves,
)
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import Features, code_of, features_of
from gpuclust_kernels.cuda_backend.searching import Scope
from gpuclust_kernels.cuda_backend.streaming import parts
from gpuclust_kernels.cuda_backend.templates import SQUARE_TILE, Kernel
from gpuclust_kernels.cuda_backend.translating import constants
from gpuclust_kernels.runtime import Array
from gpuclust_kernels.sources import Rows

CONFIRMING_CODE = filter_code(NEAREST, False, False, False)
"""One kernel serves both precisions."""


class RoundingErrors(NamedTuple):
    """Both sides' terms, and by how much a measured distance may underflow."""

    query_terms: Array = None
    target_terms: Array = None
    underflow: float = 0.0


def nearest(gpu: Launcher, queries: Rows, targets: Rows) -> tuple[Array, Array]:
    """Each query's float64 distance to its nearest target, and that target."""
    if targets.geometry is None or min(len(queries), len(targets)) < gpu.routes.fewest_to_filter:
        exact = searching.between_rows(gpu, queries, targets)
        return searching.search(gpu, exact, Scope(len(queries), len(targets)))
    features = features_of(gpu, queries, targets)
    frame = frame_around(gpu, features.targets, targets.column_weights())
    prefilter = Filter(gpu, frame, NEAREST, suits_halves(gpu, targets.n_columns))
    points = prefilter.rounded(features.queries), prefilter.rounded(features.targets)
    screened = prefilter.screen(*points)
    return confirmed(prefilter, features, None, targets, screened, RoundingErrors())


def confirmed(
    prefilter: Filter,
    features: Features,
    listed: Array,
    targets: Rows,
    screened: Screened,
    errors: RoundingErrors,
) -> tuple[Array, Array]:
    """Measure the candidates, and search again for the queries that they do not settle.

    With terms in `errors`, a distance may be only an upper bound. A second screen's results take
    the place of the first's in `screened`.
    """
    gpu, count = prefilter.gpu, screened.bounds.shape[0]
    found, flags = searching.neighbour_arrays(gpu, count), gpu.empty((count,), gpu.xp.bool)
    squared = constants(SQUARED=int(targets.geometry == "euclidean"))
    code = SQUARE_TILE.code + squared + CONFIRMING_CODE + code_of(targets)
    kernel = Kernel("confirm_nearest", targets.dtype.itemsize, code)
    arguments = *features, listed, count, *screened, prefilter.unit, prefilter.most_length, *errors
    gpu.launch_threads(kernel, count, *arguments, *found, flags)
    unsure = gpu.selected(flags)
    if not (n_unsure := unsure.shape[0]):
        return found
    positions = unsure if listed is None else listed[unsure]
    if prefilter.hands_on(n_unsure):
        fine, points = prefilter.fine, prefilter.fine.rounded(features.targets)
        for run, cells in parts(gpu, features.queries, positions):
            again = fine.screen(fine.rounded(cells), points)
            pairs = features._replace(queries=cells)
            better = confirmed(fine, pairs, None, targets, again, RoundingErrors())
            correct(gpu, (*found, *screened), unsure[run], (*better, *again))
    else:
        exact = searching.between_features(features, targets)
        scope = Scope(n_unsure, len(targets), positions)
        correct(gpu, found, unsure, searching.search(gpu, exact, scope))
    return found


def correct(gpu: Launcher, found: Sequence[Array], rows: Array, better: Sequence[Array]) -> None:
    for whole, part in zip(found, better, strict=True):
        copy_rows(gpu, part, whole, to_rows=rows)
