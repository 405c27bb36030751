"""Show the backends, threads and devices that gpuclust can use."""

import argparse
import importlib
import os
import platform
from collections.abc import Iterator

from gpuclust import __version__
from gpuclust._core import aligned
from gpuclust.comparison.running import open_backends
from gpuclust_kernels import BACKEND_NAMES
from gpuclust_kernels.runtime import thread_count
from gpuclust_kernels.runtime.memory import format_bytes, free_host_memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(options: argparse.Namespace) -> int:
    print(aligned(list(facts()), "<<"))
    return 0


def facts() -> Iterator[tuple[str, str]]:
    yield "gpuclust", __version__
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    yield "Threads", str(thread_count())
    yield "Free memory", format_bytes(free_host_memory())
    yield "Default backend", os.environ.get("GPUCLUST_BACKEND") or "auto"
    _, unavailable = open_backends(BACKEND_NAMES)
    for name in BACKEND_NAMES:
        if name in unavailable:
            yield f"Backend {name}", f"unavailable. {unavailable[name]}"
        else:
            yield f"Backend {name}", f"ready ({name} {importlib.import_module(name).__version__})"
    if "cupy" in unavailable:
        yield "GPUs", "none usable"
    else:
        yield from gpus()


def gpus() -> Iterator[tuple[str, str]]:
    from cupy.cuda import runtime

    for index in range(runtime.getDeviceCount()):
        gpu = runtime.getDeviceProperties(index)
        memory, capability = format_bytes(gpu["totalGlobalMem"]), f"{gpu['major']}.{gpu['minor']}"
        yield f"GPU {index}", f"{gpu['name'].decode()}, {memory}, compute capability {capability}"
