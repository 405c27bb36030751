"""Move rows within a device, whatever their strides."""

from gpuclust_kernels.aliases import Array
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.templates import Kernel


def copy_rows(
    gpu: Launcher, source: Array, to: Array, from_rows: Array = None, to_rows: Array = None
) -> None:
    """Do `to[to_rows] = source[from_rows]`, bit for bit, for vectors or matrices."""
    n_rows = (source if from_rows is None else from_rows).shape[0]
    n_columns = source.shape[1] if source.ndim == 2 else 1
    itemsize, from_strides = gpu.layout(source)
    reading = source, from_strides[0], from_strides[-1], from_rows
    to_strides = gpu.layout(to).strides
    writing = to, to_strides[0], to_strides[-1], to_rows
    kernel = Kernel("copy_rows", itemsize)
    gpu.launch_threads(kernel, n_rows * n_columns, *reading, *writing, n_rows, n_columns)


def row_major(gpu: Launcher, array: Array) -> Array:
    """The vector or matrix itself if it is C-contiguous, and a copy that is otherwise."""
    itemsize, strides = gpu.layout(array)
    wanted = (array.shape[-1] * itemsize, itemsize)[-array.ndim :]
    if all(n < 2 or a == b for n, a, b in zip(array.shape, strides, wanted, strict=True)):
        return array
    copy = gpu.empty(array.shape, array.dtype)
    copy_rows(gpu, array, copy)
    return copy
