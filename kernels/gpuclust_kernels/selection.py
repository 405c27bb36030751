"""Choose the backend that runs a job."""

import os
from importlib.util import find_spec
from typing import Any, Literal

from array_api_compat import device

from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.arrays import namespace_of, on_gpu
from gpuclust_kernels.errors import BackendUnavailableError

BACKEND_NAMES = ("numpy", "numba", "cupy")
BackendChoice = Literal["auto", "numpy", "numba", "cupy"] | str | ArrayBackend

NUMBA_START_SECONDS = 1.0
"""About what it takes to import numba and load cached kernels."""

GPU_START_SECONDS = 500.0
"""Host data moves to a GPU only for jobs that would take NumPy longer than this."""

numpy_seconds_spent = 0.0


def get_backend(choice: BackendChoice, data: Any = None, numpy_seconds: float = 0) -> ArrayBackend:
    """Open a backend for a job on `data` that would take NumPy about so many seconds."""
    if isinstance(choice, ArrayBackend):
        return choice
    origin = "backend"
    if choice == "auto":
        choice, origin = os.environ.get("GPUCLUST_BACKEND") or "auto", "GPUCLUST_BACKEND"
    if choice == "auto":
        choice = automatic_choice(data, numpy_seconds)
    if choice == "numpy":
        if data is None or on_gpu(data):
            return ArrayBackend()
        return ArrayBackend(namespace_of(data), device(data))
    if choice == "numba":
        return open_numba()
    if choice == "cupy":
        return open_cupy(data)
    raise ValueError(f"{origin} must be auto, numpy, numba or cupy, but is {choice!r}.")


def automatic_choice(data: Any, numpy_seconds: float) -> str:
    global numpy_seconds_spent
    if on_gpu(data) or (numpy_seconds > GPU_START_SECONDS and has_gpu()):
        return "cupy"
    # Small jobs add up: numba starts once NumPy has used the time that starting it takes.
    numpy_seconds_spent += numpy_seconds
    return "numba" if numpy_seconds_spent > NUMBA_START_SECONDS else "numpy"


def has_gpu() -> bool:
    try:
        open_cupy(None)
    except BackendUnavailableError:
        return False
    return True


def open_numba() -> ArrayBackend:
    try:
        from gpuclust_kernels.numba_backend.backend import NumbaBackend
    except ImportError as error:
        raise BackendUnavailableError(
            f"The numba backend cannot start ({error}). Run: pip install --upgrade numba"
        ) from error
    return NumbaBackend()


def open_cupy(data: Any) -> ArrayBackend:
    if find_spec("cupy") is None:
        raise BackendUnavailableError(
            "The cupy backend needs CuPy. Install gpuclust with the extra cuda12 or cuda13, "
            "whichever matches your NVIDIA driver."
        )
    from gpuclust_kernels.cuda_backend.backend import open_backend

    return open_backend(data)
