"""The numba backend's overrides of the reference."""

from functools import cache
from typing import Any

from numba.extending import register_jitable

from gpuclust_kernels import forest
from gpuclust_kernels.aliases import Array, Progress, no_progress
from gpuclust_kernels.array_backend.backend import ArrayBackend, Loop
from gpuclust_kernels.numba_backend import pairwise
from gpuclust_kernels.numba_backend.compiling import OPTIONS, kernel
from gpuclust_kernels.sources import Rows

register_jitable(**OPTIONS)(forest.find_root)
compiled_loop: Any = cache(kernel)


class NumbaBackend(ArrayBackend):
    name = "numba"

    def compiled(self, loop: Loop) -> Loop:
        return compiled_loop(loop)

    def cdist(self, a: Rows, b: Rows, out: Array, progress: Progress = no_progress) -> None:
        pairwise.cdist(a, b, out, progress)

    def pdist(self, rows: Rows, out: Array, progress: Progress = no_progress) -> None:
        pairwise.pdist(rows, out, progress)

    def nearest(self, queries: Rows, targets: Rows) -> tuple[Array, Array]:
        return pairwise.nearest(queries, targets, no_progress)
