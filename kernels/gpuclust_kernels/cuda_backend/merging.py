"""Launch the kernels that merge many pairs of clusters at once."""

from typing import TYPE_CHECKING

import numpy as np

from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.array_backend.clusters import CentroidClusters
from gpuclust_kernels.cuda_backend.copying import pitch_of
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.templates import Kernel
from gpuclust_kernels.cuda_backend.translating import centroid_merge_code, linkage_code
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.merging import GONE, Merges

if TYPE_CHECKING:
    from gpuclust_kernels.cuda_backend.backend import CudaBackend


def merge_rows(
    gpu: Launcher, matrix: Array, linkage: Linkage, pairs: Merges, sizes: HostArray
) -> None:
    n, n_pairs = matrix.shape[0], len(pairs.lower)
    turns = np.full(n, n_pairs, np.int64)
    turns[pairs.lower], turns[pairs.higher] = GONE, np.arange(n_pairs)
    kernel = Kernel("merge_rows", gpu.layout(matrix).itemsize, linkage_code(linkage))
    lists = map(gpu.upload, (*pairs, turns, sizes))
    gpu.launch_threads(kernel, n_pairs * n, matrix, pitch_of(gpu, matrix), n, n_pairs, *lists)


class DeviceCentroids(CentroidClusters):
    """Centroids of rows that the backend has loaded, which makes them row-major."""

    backend: "CudaBackend"

    def merge(self, pairs: Merges) -> None:
        gpu, n_pairs = self.backend.gpu, len(pairs.lower)
        itemsize = gpu.layout(self.rows).itemsize
        gpu.launch_threads(
            Kernel("merge_centroids", itemsize, centroid_merge_code(self.form)),
            n_pairs,
            *(gpu.upload(pairs.lower), gpu.upload(pairs.higher), n_pairs, self.rows.shape[1]),
            *(self.rows, self.offsets, self.gap_weights, self.sizes, self.spreads, self.mobilities),
        )
