"""A pytest plugin that deselects the tests which this machine cannot run.

Each need is a marker. `--require NEED` makes its absence an error.
"""

import shutil
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest

from gpuclust_kernels.selection import has_gpu
from simulated_gpu import is_simulating


def has_nvrtc():
    try:
        from cupy_backends.cuda.libs import nvrtc

        nvrtc.getVersion()
    except (ImportError, RuntimeError, OSError):
        return False
    return True


def has_writable_dlpack():
    """The strict backend's results reach NumPy that way."""
    return np.from_dlpack(np.zeros(1)).flags.writeable


def runtime():
    from cupy.cuda import runtime

    return runtime


def torch_has_gpu():
    import torch

    return torch.cuda.is_available()


NEEDS = {
    # A broken simulator must fail its tests, and not drop them.
    "gpu": ("a CUDA device, real or simulated", lambda: is_simulating() or has_gpu()),
    "nvrtc": ("CuPy and NVRTC, but no device", has_nvrtc),
    "torch": ("PyTorch", lambda: find_spec("torch") is not None),
    "dlpack": ("a NumPy that can write through DLPack", has_writable_dlpack),
    "notebook": ("nbclient and ipykernel", lambda: all(map(find_spec, ["nbclient", "ipykernel"]))),
    "mypy": ("mypy", lambda: find_spec("mypy") is not None),
    "browser": ("Chromium", lambda: shutil.which("chromium") is not None),
}
GPU_NEEDS = {
    "simulated": ("the simulated GPU's controls", is_simulating),
    "large": ("a real GPU, being too large for the simulated one", lambda: not is_simulating()),
    "roomy": ("a GPU with 12 GB", lambda: runtime().memGetInfo()[1] > 12e9),
    "two_gpus": ("two devices", lambda: runtime().getDeviceCount() > 1),
    "torch_gpu": ("PyTorch on a GPU", lambda: has("large") and has("torch") and torch_has_gpu()),
}
ALL_NEEDS = NEEDS | GPU_NEEDS
NEEDS_OF_FIXTURES = {"cupy": "gpu", "cuda": "gpu", "torch": "torch_gpu"}


@cache
def has(need):
    return (need not in GPU_NEEDS or has("gpu")) and ALL_NEEDS[need][1]()


def pytest_addoption(parser):
    parser.addoption(
        "--require",
        action="append",
        default=[],
        choices=ALL_NEEDS,
        help="fail if the tests with this marker cannot run",
    )


def pytest_configure(config):
    for need, (what, _) in ALL_NEEDS.items():
        config.addinivalue_line("markers", f"{need}: needs {what}")
    for need in config.option.require:
        if not has(need):
            raise pytest.UsageError(f"The tests marked {need} need {ALL_NEEDS[need][0]}.")


def pytest_report_header():
    return f"cannot run here: {', '.join(need for need in ALL_NEEDS if not has(need))}"


def pytest_itemcollected(item):
    for fixture in NEEDS_OF_FIXTURES.keys() & set(getattr(item, "fixturenames", ())):
        item.add_marker(NEEDS_OF_FIXTURES[fixture])
    if any(marker.name in GPU_NEEDS for marker in item.iter_markers()):
        item.add_marker("gpu")


def rules_out(marker):
    if marker.name == "skipif":
        return marker.args[0] is True
    return marker.name in ALL_NEEDS and not has(marker.name)


@pytest.hookimpl(trylast=True)  # After -m and -k, so that only what is left starts a GPU.
def pytest_collection_modifyitems(config, items):
    unable = {item for item in items if any(map(rules_out, item.iter_markers()))}
    config.hook.pytest_deselected(items=list(unable))
    items[:] = [item for item in items if item not in unable]
