"""Let the emulator's arrays pass for CuPy's, so that the code for GPU input runs without a GPU."""

from contextlib import contextmanager

import array_api_strict
import numpy as np

from cuda_host.emulator import DEVICE, HostBackend
from gpuclust import _inputs
from gpuclust_kernels import selection
from gpuclust_kernels.cuda_backend import callers

CUDA = 2, 0


def to_device(array):
    return array_api_strict.asarray(np.array(array), device=DEVICE)


def pretend_to_be_a_gpu(monkeypatch):
    """Give `auto` and backend="cupy" one emulated backend, and return it."""
    backend, Array = HostBackend(), type(to_device(0))
    where, isfinite, entered = Array.__dlpack_device__, array_api_strict.isfinite, []

    def is_on_device(array):
        return isinstance(array, Array) and array.device == DEVICE

    @contextmanager
    def callers_device(data):
        entered.append(data)
        yield
        entered.pop()

    def checked_isfinite(array):
        """Nearly every function starts with this, and CuPy computes only on the current device."""
        assert entered or not is_on_device(array), "The function lacks @on_callers_device."
        return isfinite(array)

    monkeypatch.setattr(array_api_strict, "isfinite", checked_isfinite)
    monkeypatch.setattr(Array, "__dlpack_device__", lambda a: CUDA if is_on_device(a) else where(a))
    monkeypatch.setattr(Array, "get", lambda array: array._array.copy(), raising=False)
    monkeypatch.setattr(_inputs, "is_cupy_array", is_on_device)
    monkeypatch.setattr(callers, "callers_device", callers_device)
    monkeypatch.setattr(selection, "open_cupy", lambda data: backend)
    monkeypatch.setattr(selection, "has_gpu", lambda: True)
    return backend
