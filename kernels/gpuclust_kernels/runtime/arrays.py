"""Move arrays between libraries and devices."""

from typing import Any

import numpy as np

from gpuclust_kernels.runtime.aliases import Array, HostArray, Namespace

DLPACK_CUDA_DEVICES = (2, 13)  # Device memory and managed memory.


def on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return False
    return array.__dlpack_device__()[0] in DLPACK_CUDA_DEVICES


def is_sparse(array: Any) -> bool:
    return hasattr(type(array), "tocsr")


def namespace_of(array: Array) -> Namespace:
    if isinstance(array, np.ndarray) or is_sparse(array):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_host(array: Any) -> HostArray:
    """View any array or sequence as a NumPy array, copying only from another device."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    if hasattr(array, "detach"):  # PyTorch exports no gradient, and drops a lazy minus sign.
        array = array.detach().resolve_neg().cpu()
    if on_gpu(array):
        return array.get() if hasattr(array, "get") else np.asarray(array)
    return np.from_dlpack(array)


def host_dtype(array: Array) -> np.dtype[Any]:
    """The NumPy type of a float32 or float64 array."""
    return np.dtype(np.float32 if array.dtype == namespace_of(array).float32 else np.float64)


def dtype_in(xp: Namespace, dtype: np.dtype[Any]) -> Any:
    return dtype if xp is np else getattr(xp, dtype.name)


def spans(total: int, step: int, start: int = 0) -> list[slice]:
    """Split a range into slices that never reach past its end, as the array API requires."""
    step = max(step, 1)
    return [slice(first, min(first + step, total)) for first in range(start, total, step)]


def mirror_upper_triangle(matrix: Array) -> None:
    """Copy the upper triangle over the lower in cache-sized squares, and zero the diagonal."""
    xp, n = namespace_of(matrix), matrix.shape[0]
    for band in spans(n, 256):
        corner = xp.triu(matrix[band, band], k=1)
        order = xp.arange(corner.shape[0], device=corner.device)
        matrix[band, band] = xp.where(order[:, None] < order, corner, corner.T)
        for columns in spans(n, 256, band.stop):
            matrix[columns, band] = matrix[band, columns].T
