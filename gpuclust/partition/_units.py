"""The rows that a criterion judges, with their distances as float64 on the host."""

from functools import cached_property

import numpy as np

from gpuclust._measuring import naming_bad_pairs, numpy_seconds
from gpuclust_kernels import Backend, BackendChoice, Rows, Source, get_backend
from gpuclust_kernels.formulas.ties import SUMS_TIE
from gpuclust_kernels.runtime import HostArray, spans, to_host

CELLS_PER_BAND = 1 << 20
FLOAT32_ROUNDING = 1e-6
SAFE_DISTANCES = 1e-140, 1e140
"""Squares of these can be added up without underflow or overflow."""


class Units:
    """Rows or given distances. The backend computes distances, and nothing else."""

    def __init__(self, source: Source, choice: BackendChoice) -> None:
        self.source, self.choice = source, choice
        self.rounding = SUMS_TIE if source.dtype == np.float64 else FLOAT32_ROUNDING
        self.held: HostArray | None = None

    def __len__(self) -> int:
        return len(self.source)

    @cached_property
    def backend(self) -> Backend:
        source = self.source
        if isinstance(source, Rows):
            seconds = numpy_seconds(len(source) ** 2, source.cells_per_row)
            return get_backend(self.choice, source.blocks[0], seconds)
        return get_backend(self.choice, source.values)

    @cached_property
    def loaded(self) -> Source:
        return self.backend.load(self.source)

    def between(self, rows: HostArray, columns: HostArray) -> HostArray:
        if self.held is not None:
            return self.held[rows[:, None], columns]
        with naming_bad_pairs(self.source):
            tile = self.backend.distances_between(self.loaded, rows, columns)
        # A row is never compared with itself, which under Russell-Rao would not give 0.
        return np.where(rows[:, None] == columns, 0, to_host(tile).astype(np.float64))

    def within(self, members: HostArray, fold: np.ufunc, power: int = 1) -> HostArray:
        """Fold the distances from each member to all of them, without holding their matrix."""
        bands = spans(len(members), CELLS_PER_BAND // len(members))
        tiles = (in_range(self.between(members[band], members), power) for band in bands)
        return np.concatenate([fold.reduce(tile**power, axis=1) for tile in tiles])

    @property
    def matrix(self) -> HostArray:
        """All distances, with a last row and column of zeros that stand for no row at all."""
        if self.held is None:
            n, everyone = len(self), np.arange(len(self))
            matrix = np.zeros((n + 1, n + 1))
            for band in spans(n, CELLS_PER_BAND // n):
                matrix[band, :n] = in_range(self.between(everyone[band], everyone), 1)
            self.held = matrix
        return self.held

    @cached_property
    def points(self) -> HostArray:
        """Prepared rows of a Euclidean metric."""
        assert isinstance(self.source, Rows)
        return to_host(self.source.blocks[0]).astype(np.float64, copy=False)

    @cached_property
    def scales(self) -> HostArray:
        assert isinstance(self.source, Rows)
        return np.sqrt(self.source.column_weights())

    def offsets(self, rows: HostArray | slice, origin: int) -> HostArray:
        """Coordinates as seen from one row, which keeps them accurate far from zero."""
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = (self.points[rows] - self.points[origin]) * self.scales
        in_range(np.abs(offsets), 2)
        return offsets


def in_range(distances: HostArray, power: int) -> HostArray:
    """Refuse distances whose powers cannot be added up."""
    largest, (low, high) = distances.max(initial=0), SAFE_DISTANCES
    if not largest <= high ** (2 / power) or (power == 2 and 0 < largest < low):
        fault = "underflow" if largest < low else "overflow"
        raise ValueError(
            f"Rows of X lie {largest:.3g} apart, so the criterion would {fault}. Rescale the data."
        )
    return distances
