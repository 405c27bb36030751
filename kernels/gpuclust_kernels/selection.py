"""Choose the backend that runs a job."""

import ctypes
import os
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from importlib.util import find_spec
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from array_api_compat import device

from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.uncompiled import UncompiledBackend
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Result, errors, is_sparse, namespace_of, on_gpu, thread_count
from gpuclust_kernels.runtime.renting import (
    NotWorthCompiling,
    Rental,
    WorthCompiling,
    current_rental,
)
from gpuclust_kernels.runtime.signals import signals_held
from gpuclust_kernels.runtime.threads import compile_check
from gpuclust_kernels.workloads import BEST_CARD, Card, Workload

if TYPE_CHECKING:
    from gpuclust_kernels.cuda_backend.backend import CudaBackend


BACKEND_NAMES = ("numpy", "numba", "cupy")
BackendChoice = Literal["auto", "numpy", "numba", "cupy"] | str | Backend

NUMBA_START_SECONDS = 1.0
"""About what it takes to import numba and load cached kernels."""

SCIPY_START_SECONDS = 0.5
"""A job that would take NumPy longer repays importing SciPy's distances."""

GPU_START_SECONDS = 3.0
"""About what it takes to import CuPy, start a device and load cached kernels."""

NUMBA_SPEEDUP = 50
"""How many of NumPy's estimated seconds of distance work a numba thread does in one."""

NOTICEABLE_SECONDS = 0.1
"""A set crossover overrides the estimates, unless they say that a job would lose this much."""

CUDA_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"

numpy_seconds_spent = 0.0
seconds_missed = 0.0
"""What the GPU would have saved this process so far."""

gpu_has_failed = False
"""Whether a self-test has failed in a job that `auto` gave to the GPU."""


class HostJobs(threading.local):
    """How often `auto` has moved this thread's host data to a GPU, and whether it may now."""

    n_moved = 0
    may_move = True


host_jobs = HostJobs()

Estimate = Callable[[], Workload]


def get_backend(
    choice: BackendChoice,
    data: Any = None,
    numpy_seconds: float = 0,
    workload: Estimate | None = None,
    uncompiled_seconds: float | None = None,
) -> Backend:
    """Open a backend for a job on `data` that would take NumPy about so many seconds.

    Without a `workload`, nothing shows that a GPU would be faster, so host data stays on the CPU.
    `uncompiled_seconds` are those of `UncompiledBackend`, if they differ from NumPy's.
    """
    if is_sparse(data):
        return backend_for_sparse(choice, numpy_seconds)
    if isinstance(choice, Backend):
        return choice
    origin = "backend"
    if choice == "auto":
        choice, origin = os.environ.get("GPUCLUST_BACKEND") or "auto", "GPUCLUST_BACKEND"
    if choice == "auto":
        choice = automatic_choice(data, numpy_seconds, workload)
        if choice == "cupy":
            return open_cupy_on_trust(data)
        if choice == "numba":
            return open_on_cpu(numpy_seconds if uncompiled_seconds is None else uncompiled_seconds)
        if numpy_seconds > SCIPY_START_SECONDS and current_rental.get() and not on_gpu(data):
            return UncompiledBackend()
    if choice == "numpy":
        if data is None or on_gpu(data):
            return ArrayBackend()
        return ArrayBackend(namespace_of(data), device(data))
    if choice == "numba":
        return open_numba()
    if choice == "cupy":
        return open_cupy(data)
    raise ValueError(f"{origin} must be auto, numpy, numba or cupy, but is {choice!r}.")


def backend_for_sparse(choice: BackendChoice, numpy_seconds: float) -> Backend:
    if getattr(choice, "name", choice) == "cupy":
        raise TypeError('The cupy backend takes no sparse X. Pass backend="numba", or X.toarray().')
    if choice == "auto" and (os.environ.get("GPUCLUST_BACKEND") or "auto") in ("auto", "cupy"):
        is_small = choice_on_cpu(numpy_seconds) == "numpy"
        return ArrayBackend() if is_small else open_on_cpu(numpy_seconds)
    backend = get_backend(choice)
    return backend if backend.xp is np else ArrayBackend()


def automatic_choice(data: Any, numpy_seconds: float, workload: Estimate | None) -> str:
    if not gpu_has_failed and (on_gpu(data) or moves_to_gpu(numpy_seconds, workload)):
        return "cupy"
    return choice_on_cpu(numpy_seconds)


def choice_on_cpu(numpy_seconds: float) -> str:
    global numpy_seconds_spent
    # Small jobs add up: numba starts once NumPy has used the time that starting it takes.
    numpy_seconds_spent += numpy_seconds
    return "numba" if numpy_seconds_spent > NUMBA_START_SECONDS else "numpy"


def open_on_cpu(uncompiled_seconds: float) -> Backend:
    """For a job that would repay starting numba, though perhaps not compiling."""
    rental, has_started = current_rental.get(), bool(numba_class.cache_info().currsize)
    spares = rental is not None and rental.goes_without_numba(uncompiled_seconds, has_started)
    return open_numba() if not spares and has_numba() else UncompiledBackend()


def compiling_if_it_pays(call: Callable[[], Result], name: str, price: float) -> Result:
    """Start again without numba if `auto` meets an uncached loop, and `Rental` says to."""
    global numpy_seconds_spent
    if current_rental.get() or compile_check.get(None):  # The caller has the say.
        return call()
    rental, start, spent = Rental(name, price), perf_counter(), numpy_seconds_spent

    def attempt() -> Result:
        rental.seconds = 0.0
        current_rental.set(rental)
        return call()

    try:
        with suppress(NotWorthCompiling):
            return copy_context().run(attempt)
        rental.has_given_up = True
        return copy_context().run(attempt)
    except (MemoryError, WorthCompiling):  # Compiled loops need less memory, too.
        if rental.has_bought or not rental.has_given_up:
            raise
        rental.has_bought = True
    finally:
        if rental.has_given_up and not rental.has_bought:
            rental.record(rental.paid() + perf_counter() - start)
            numpy_seconds_spent = spent  # Or the next small job would compile its own loops.
    return copy_context().run(attempt)


def moves_to_gpu(numpy_seconds: float, workload: Estimate | None) -> bool:
    """Move a job that saves the time of starting the GPU, alone or with others past a crossover."""
    global seconds_missed
    if numpy_seconds < 1e-3 or not host_jobs.may_move:  # Asking would slow the smallest jobs.
        return False
    size = crossover()
    if size is None and (workload is None or numpy_seconds < GPU_START_SECONDS):
        return False
    if size is not None and numpy_seconds <= size:
        return False
    work = workload() if workload else Workload(numpy_seconds / NUMBA_SPEEDUP, 0)

    def pays_on(card: Card) -> bool:
        saved = work.cpu_seconds / thread_count() - work.gpu_seconds(card)
        return saved > (GPU_START_SECONDS if size is None else -NOTICEABLE_SECONDS)

    if not pays_on(BEST_CARD):  # Finding out about the real one takes a second.
        return False
    if size is not None:
        seconds_missed += numpy_seconds / (NUMBA_SPEEDUP * thread_count())
    has_waited = size is None or seconds_missed > GPU_START_SECONDS
    moves = has_waited and has_gpu() and pays_on(open_cupy(None).gpu.card())
    host_jobs.n_moved += moves
    return moves


def crossover() -> float | None:
    """The size of job, in NumPy's estimated seconds, past which a warm GPU beats the CPU."""
    if not (setting := os.environ.get("GPUCLUST_GPU_CROSSOVER")):
        return None
    try:
        if (seconds := float(setting)) >= 0:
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
    except (OSError, errors.BackendUnavailableError):
        return False
    return True


def open_cupy_on_trust(data: Any) -> Backend:
    backend = open_cupy(data)
    if backend.self_test:
        backend.self_test.on_failure = distrust_gpu
    return backend


def backend_holding(array: Any) -> Backend:
    """For work that is not worth moving an array for."""
    uses_gpu = on_gpu(array) and not gpu_has_failed
    return open_cupy_on_trust(array) if uses_gpu else get_backend("numpy", array)


def distrust_gpu(error: errors.SelfTestError) -> None:
    global gpu_has_failed
    if not gpu_has_failed:
        gpu_has_failed = True
        warnings.warn(f'{error.finding} backend="auto" now stays on the CPU.', stacklevel=2)


def surviving_the_gpu(call: Callable[[], Result]) -> Result:
    """Start again on the CPU if `auto` chose a GPU that proves full or faulty.

    Where the caller chose it, a full GPU's error keeps none of the call's arrays alive.
    """
    jobs = host_jobs
    n_moved, may_move = jobs.n_moved, jobs.may_move
    refusal = None
    try:
        return call()
    except errors.SelfTestError as error:
        if not error.is_automatic:
            raise
        distrust_gpu(error)  # The error may come from another process.
    except (MemoryError, RuntimeError) as error:
        if not is_lack_of_room(error, jobs.n_moved > n_moved):
            raise
        refusal = error.args[0] if isinstance(error, errors.DeviceMemoryError) else str(error)
    # The first error is gone by now. Its traceback held the arrays, and a notebook would keep it.
    if refusal is not None and jobs.n_moved == n_moved:
        raise errors.DeviceMemoryError(refusal)
    jobs.may_move = False
    try:
        return call()
    finally:
        jobs.may_move = may_move


def is_lack_of_room(error: Exception, has_moved: bool) -> bool:
    is_cupys = type(error).__module__.startswith("cupy")
    if isinstance(error, MemoryError):
        return is_cupys or has_moved or isinstance(error, errors.DeviceMemoryError)
    return is_cupys and bool(errors.NO_ROOM.search(str(error)))


@cache
def has_numba() -> bool:
    try:
        open_numba()
    except errors.BackendUnavailableError:
        return False
    return True


def open_numba() -> Backend:
    return numba_class()()


@cache
def numba_class() -> type[Backend]:
    try:
        with signals_held():  # A half-imported numba stays broken.
            from gpuclust_kernels.numba_backend.backend import NumbaBackend
    except ImportError as error:
        raise errors.BackendUnavailableError(
            f"The numba backend cannot start ({error}). Run: pip install --upgrade numba"
        ) from error
    return NumbaBackend


def open_cupy(data: Any) -> "CudaBackend":
    if find_spec("cupy") is None:
        raise errors.BackendUnavailableError(
            "The cupy backend needs CuPy. Install gpuclust with the extra cuda12 or cuda13, "
            "whichever matches your NVIDIA driver."
        )
    from gpuclust_kernels.cuda_backend.backend import open_backend

    return open_backend(data, lambda: open_numba() if has_numba() else ArrayBackend())
