"""Choose the backend that runs a job."""

import ctypes
import os
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Literal, TypeVar

from array_api_compat import device

from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.arrays import namespace_of, on_gpu
from gpuclust_kernels.errors import BackendUnavailableError, DeviceMemoryError
from gpuclust_kernels.threads import thread_count

Result = TypeVar("Result")

BACKEND_NAMES = ("numpy", "numba", "cupy")
BackendChoice = Literal["auto", "numpy", "numba", "cupy"] | str | ArrayBackend

NUMBA_START_SECONDS = 1.0
"""About what it takes to import numba and load cached kernels."""

GPU_START_SECONDS = 3.0
"""About what it takes to import CuPy, start a device and load cached kernels."""

NUMBA_SPEEDUP = 50
"""How many of NumPy's estimated seconds of distance work a numba thread does in one."""

BUS_BYTES_PER_SECOND = 8e9
"""Half of what PCIe 3.0 x16 is rated for, as results land in pageable memory."""

CUDA_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"

numpy_seconds_spent = 0.0
large_seconds_spent = 0.0


class HostJobs(threading.local):
    """How often `auto` has moved this thread's host data to a GPU, and whether it may now."""

    n_moved = 0
    may_move = True


host_jobs = HostJobs()


def get_backend(
    choice: BackendChoice, data: Any = None, numpy_seconds: float = 0, result_bytes: int = 0
) -> ArrayBackend:
    """Open a backend for a job on `data` that would take NumPy about so many seconds.

    `result_bytes` is for results so large that fetching them from a GPU counts.
    """
    if isinstance(choice, ArrayBackend):
        return choice
    origin = "backend"
    if choice == "auto":
        choice, origin = os.environ.get("GPUCLUST_BACKEND") or "auto", "GPUCLUST_BACKEND"
    if choice == "auto":
        choice = automatic_choice(data, numpy_seconds, result_bytes)
    if choice == "numpy":
        if data is None or on_gpu(data):
            return ArrayBackend()
        return ArrayBackend(namespace_of(data), device(data))
    if choice == "numba":
        return open_numba()
    if choice == "cupy":
        return open_cupy(data)
    raise ValueError(f"{origin} must be auto, numpy, numba or cupy, but is {choice!r}.")


def automatic_choice(data: Any, numpy_seconds: float, result_bytes: int) -> str:
    global numpy_seconds_spent
    if on_gpu(data) or moves_to_gpu(numpy_seconds, result_bytes):
        return "cupy"
    # Small jobs add up: numba starts once NumPy has used the time that starting it takes.
    numpy_seconds_spent += numpy_seconds
    return "numba" if numpy_seconds_spent > NUMBA_START_SECONDS else "numpy"


def moves_to_gpu(numpy_seconds: float, result_bytes: int) -> bool:
    """Jobs past the crossover move once they add up to the time that starting the GPU takes."""
    global large_seconds_spent
    if numpy_seconds < 1e-3 or not host_jobs.may_move:  # Asking would slow the smallest jobs.
        return False
    speedup = NUMBA_SPEEDUP * thread_count()
    start, fetching = GPU_START_SECONDS * speedup, result_bytes / BUS_BYTES_PER_SECOND * speedup
    if numpy_seconds - fetching <= crossover(default=start):
        return False
    large_seconds_spent += numpy_seconds - fetching
    moves = large_seconds_spent > start and has_gpu()
    host_jobs.n_moved += moves
    return moves


def crossover(default: float) -> float:
    """The size of job, in NumPy's estimated seconds, past which a warm GPU beats the CPU."""
    setting = os.environ.get("GPUCLUST_GPU_CROSSOVER")
    try:
        if (seconds := float(setting or default)) >= 0:
            return seconds
    except ValueError:
        pass
    raise ValueError(
        f"GPUCLUST_GPU_CROSSOVER must be a number of at least 0, or inf, but is {setting!r}."
    )


def has_gpu() -> bool:
    try:
        ctypes.CDLL(CUDA_DRIVER)  # Far quicker than importing CuPy to hear that there is none.
        open_cupy(None)
    except (OSError, BackendUnavailableError):
        return False
    return True


def surviving_a_full_gpu(call: Callable[[], Result]) -> Result:
    """Free a call's arrays if the GPU runs out of memory. If `auto` chose it, use the CPU."""
    n_moved, may_move = host_jobs.n_moved, host_jobs.may_move
    try:
        return call()
    except MemoryError as error:
        is_ours = isinstance(error, DeviceMemoryError)
        is_cupys = type(error).__module__.startswith("cupy")
        if not (is_ours or is_cupys or host_jobs.n_moved > n_moved):
            raise
        refusal = error.args[0] if is_ours else str(error)
    # The first error is gone by now. Its traceback held the arrays, and a notebook would keep it.
    if host_jobs.n_moved == n_moved:
        raise DeviceMemoryError(refusal)
    host_jobs.may_move = False
    try:
        return call()
    finally:
        host_jobs.may_move = may_move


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
