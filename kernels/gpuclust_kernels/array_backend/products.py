"""The reference backend with Euclidean distances from matrix products.

They are several times quicker on wide rows and good to about 12 digits, but depend on BLAS. So
they suit scores that are averaged, and no result that must be the same on every backend.
"""

from typing import TypeGuard

import numpy as np

from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.formulas.distances import EUCLIDEAN
from gpuclust_kernels.runtime import HostArray, Progress, no_progress
from gpuclust_kernels.runtime.arrays import mirror_upper_triangle, spans
from gpuclust_kernels.sources import Rows, Source

CANCELLED = 1e-4
"""A squared distance below this share of the squared norms has lost too many digits."""


class ProductBackend(ArrayBackend):
    def cdist(self, a: Rows, b: Rows, out: HostArray, progress: Progress = no_progress) -> None:
        if not is_plain_euclidean(a):
            super().cdist(a, b, out, progress)
            return
        (X,), (Y,) = a.blocks, b.blocks
        origin = Y.mean(axis=0)
        x, y = X - origin, Y - origin
        norms = np.einsum("ij,ij->i", x, x)[:, None]
        np.matmul(-2 * x, y.T, out=out)
        out += norms
        out += np.einsum("ij,ij->i", y, y)
        close = np.flatnonzero(out <= 2 * CANCELLED * norms)  # Close rows have like norms.
        for part in spans(len(close), self.cells_per_band // X.shape[1]):
            i, j = np.divmod(close[part], len(Y))
            differences = X[i] - Y[j]
            out[i, j] = np.einsum("ij,ij->i", differences, differences)
        np.sqrt(out, out=out)

    def fill_square(self, source: Source, matrix: HostArray) -> None:
        if is_plain_euclidean(source):
            self.cdist(source, source, matrix)
            mirror_upper_triangle(matrix)
        else:
            super().fill_square(source, matrix)


def is_plain_euclidean(source: Source) -> TypeGuard[Rows]:
    if not isinstance(source, Rows) or source.is_sparse:
        return False
    return source.measure.metric is EUCLIDEAN and "w" not in source.measure.values
