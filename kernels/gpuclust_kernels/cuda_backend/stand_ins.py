"""A few rows on the host that take the same kernels as a job's own, for the self-test."""

from dataclasses import replace

import numpy as np

from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.matrices import square
from gpuclust_kernels.array_backend.neighbours import tile_of
from gpuclust_kernels.formulas.distances import EUCLIDEAN
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, to_host
from gpuclust_kernels.sources import Matrix, Rows, Source, condensed_starts

REFERENCE = ArrayBackend()

N_ROWS = 270
"""Enough for two blocks of every kernel's queries, and for two splits of targets."""

FEW_ROWS, MOST_COLUMNS = 70, 1024
"""The reference would take seconds for N_ROWS of more columns."""


def stand_in(source: Source) -> tuple[Source, HostArray]:
    """Also gives the reference's square of distances, unless no two rows have one."""
    rows = rows_like(source)
    try:
        return rows, distances_of(rows)
    except NonFiniteDistanceError:  # Such as those of rows that split no cell.
        assert isinstance(rows, Rows)
    kept: list[int] = []
    for row in range(len(rows)):
        try:
            distances_of(rows.take(np.array([*kept, row])))
        except NonFiniteDistanceError:
            continue
        kept.append(row)
        if len(kept) == FEW_ROWS:
            break
    rows = rows.take(np.resize(np.array(kept or [0]), len(rows)))
    return rows, distances_of(rows)


def rows_like(source: Source) -> Source:
    random = np.random.default_rng(0)
    if isinstance(source, Matrix):
        points = Rows(Measure(EUCLIDEAN), (random.random((FEW_ROWS, 5)) * 9,), np.dtype(float))
        values = distances_of(points)[np.triu_indices(FEW_ROWS, 1)].astype(source.dtype)
        return Matrix(values, condensed_starts(FEW_ROWS))
    n = N_ROWS if source.n_columns <= MOST_COLUMNS else FEW_ROWS
    copies = np.arange(n).clip(max=n - 14)  # More ties than a list holds.
    if source.kinds != ("real",):  # Only preparing rows gives words whose bits make sense.
        sample = source.take(copies * len(source) // n)
        return replace(sample, blocks=tuple(map(to_host, sample.blocks)))
    shape = n, source.n_columns
    if source.geometry is None:  # No power of these differences underflows.
        return replace(source, blocks=(random.integers(1, 5, shape)[copies].astype(source.dtype),))
    cells = random.uniform(1, 9, shape)[copies]
    cells[: n // 6] += 3000  # Too far out for halves to tell apart.
    cells /= 4000 * source.n_columns**0.5  # No farther apart than the unit rows of cosine.
    even = {"w": 1.0} if "w" in source.measure.values else {}
    measure = Measure(source.measure.metric, source.measure.values | even)
    return replace(source, measure=measure, blocks=(cells.astype(source.dtype),))


def distances_of(source: Source) -> HostArray:
    if isinstance(source, Matrix):
        return square(REFERENCE, source, None)
    return tile_of(REFERENCE, source, source)
