"""A launcher whose device is the CPU.

Its arrays are array-api-strict's, on a device that refuses to mix with host arrays.
"""

import ctypes
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from contextlib import nullcontext
from functools import cache
from itertools import count, takewhile
from pathlib import Path

import array_api_compat.numpy
import array_api_strict
import numpy as np
import pytest

from gpuclust_kernels import duplicates
from gpuclust_kernels.cuda_backend.backend import CudaBackend
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.templates import THREADS
from gpuclust_kernels.memory import free_host_memory

FOLDER = Path(__file__).parent
BUILD = FOLDER.parents[1] / "build" / "cuda_on_host"
DEVICE = array_api_strict.Device("device1")

GARBAGE = 0xC1
"""The bytes of memory that nothing has written. As numbers, they win any search for a least."""

# Python has loaded the C library already, and linking to it takes as long as a small kernel.
COMPILE = (
    "g++ -std=c++17 -O1 -ffp-contract=off -fno-math-errno -shared -fPIC -nostdlib -pipe -x c++"
    f" -DGARBAGE={GARBAGE}" + " -mfma -fcf-protection=none" * (platform.machine() == "x86_64")
)


def lacking(reason):
    """Skip for want of a compiler, unless the environment insists on these tests."""
    if os.environ.get("GPUCLUST_REQUIRE_CUDA_ON_HOST") == "1":
        pytest.fail(f"{reason}, and GPUCLUST_REQUIRE_CUDA_ON_HOST is set.")
    pytest.skip(reason)


def build(source):
    """Compile a shared library, unless this or another process already has."""
    headers = [path.read_text() for path in sorted(FOLDER.glob("*.h"))]
    library = BUILD / f"{hashlib.sha256(repr((source, headers, COMPILE)).encode()).hexdigest()}.so"
    if not library.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            draft = Path(scratch, library.name)
            command = [*COMPILE.split(), "-I", FOLDER, "-o", draft, "-"]
            result = subprocess.run(command, input=source, text=True, capture_output=True)
            assert result.returncode == 0, result.stderr
            draft.replace(library)
    return str(library)


@cache
def load_fibers():
    return ctypes.CDLL(build((FOLDER / "fibers.cpp").read_text()), ctypes.RTLD_GLOBAL)


@cache
def load(kernel):
    """A kernel's launch function, and the types of its parameters."""
    load_fibers()
    source = f'#include "cuda_on_host.h"\n{kernel.source()}\nEXPORT_KERNEL({kernel.name})\n'
    library = ctypes.PyDLL(build(source))  # Holding the GIL keeps launches apart.
    library.parameter_type.restype, library.launch.restype = ctypes.c_char_p, ctypes.c_bool
    names = takewhile(bool, map(library.parameter_type, count()))
    return library.launch, [name.decode() for name in names]


def as_word(argument, parameter):
    """Check an argument as CuPy does not, and give the 64 bits that the kernel receives."""
    if not parameter.startswith("*"):
        assert type(argument) is np.dtype(parameter).type, f"{argument!r} is no {parameter}"
        return int(argument)
    if type(argument) is np.uint64 and argument == 0:
        return 0
    assert getattr(argument, "device", None) == DEVICE, f"{argument!r} is not on the device"
    array = argument._array
    if parameter != "*":
        assert array.dtype == parameter[1:], f"{array.dtype} was passed as {parameter}"
        assert array.size < 2 or array.shape[-1] < 2 or array.strides[-1] == array.itemsize
    return array.ctypes.data


class HostLauncher(Launcher):
    busy_blocks = 16

    def __init__(self):
        if shutil.which("g++") is None:
            lacking("Running the CUDA kernels on the CPU needs g++")
        super().__init__(array_api_strict, DEVICE)

    def current(self):
        return nullcontext()

    def empty(self, shape, dtype):
        array = super().empty(shape, dtype)
        array._array.reshape(-1).view(np.uint8).fill(GARBAGE)
        return array

    def run(self, kernel, n_blocks, arguments, times):
        launch, parameters = load(kernel)
        words = [as_word(*pair) for pair in zip(arguments, parameters, strict=True)]
        for _ in range(times):
            ended_together = launch((ctypes.c_int64 * len(words))(*words), int(n_blocks), THREADS)
            assert ended_together, f"Not all threads of {kernel.name} reach the same barriers"

    def layout(self, array):
        return super().layout(array._array)

    def wait(self):
        """A launch has ended when it returns."""

    def pinned(self, shape, dtype):
        return np.empty(shape, dtype)

    def send(self, array, to):
        assert (to.device, to.shape, to._array.dtype) == (DEVICE, array.shape, array.dtype)
        assert array.flags.c_contiguous and to._array.flags.c_contiguous
        to._array[...] = array

    def free_memory(self):
        return free_host_memory()


class HostBackend(CudaBackend):
    def __init__(self):
        super().__init__(HostLauncher())

    def first_copies(self, rows):
        """This needs more than the array API, so NumPy stands in, wrapped just as CuPy is."""
        blocks = tuple(block._array for block in rows.blocks)
        return duplicates.first_copies(array_api_compat.numpy, blocks)
