"""Read the distances between a tree's leaves, a tile at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from gpuclust_kernels.aliases import HostArray, Progress, no_progress
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.arrays import spans, to_host
from gpuclust_kernels.sources import Matrix, Source, count_pairs
from gpuclust_kernels.threads import run_tasks

Result = TypeVar("Result")

TILE_SIDE = 512


class LeafDistances:
    """Distances by position in an order of the rows, such as a tree's leaves."""

    def __init__(self, backend: ArrayBackend, source: Source, order: HostArray) -> None:
        if len(source) != len(order):
            raise ValueError(
                f"Z is a tree of {len(order)} rows, but y describes {len(source)}. "
                "Pass the data that the tree was built from."
            )
        self.backend, self.order = backend, order
        self.source: Source
        if isinstance(source, Matrix):
            self.source = Matrix(to_host(source.values), source.starts)
        else:
            self.source = backend.load(source).take(order)

    def tile(self, rows: slice, columns: slice) -> HostArray:
        """A new float64 matrix. Where a leaf meets itself, the value means nothing."""
        if isinstance(self.source, Matrix):
            a, b = self.order[rows, None], self.order[columns]
            tile = self.source.values[self.source.starts[np.minimum(a, b)] + np.maximum(a, b)]
        else:
            queries, targets = self.source.take(rows), self.source.take(columns)
            tile = self.backend.empty((len(queries), len(targets)), queries.dtype)
            self.backend.cdist(queries, targets, tile)
        return to_host(tile).astype(np.float64, copy=False)

    def upper_triangle(self) -> HostArray:
        """A new square matrix, whose cells on and below the diagonal mean nothing."""
        distances = np.empty((len(self.order),) * 2)

        def copy_tile(rows: slice, columns: slice) -> None:
            distances[rows, columns] = self.tile(rows, columns)

        list(self.map_tiles(copy_tile, no_progress))
        return distances

    def map_tiles(
        self, work: Callable[[slice, slice], Result], progress: Progress
    ) -> Iterator[Result]:
        """Run `work(rows, columns)` on threads, for the tiles on and above the diagonal."""
        sides, done = spans(len(self.order), TILE_SIDE), 0
        for band, rows in enumerate(sides):
            yield from run_tasks(partial(work, rows), sides[band:])
            done += len(sides) - band
            progress(done, count_pairs(len(sides) + 1))
