"""The environment in which a Python process, and each of its children, finds the simulated GPU."""

import os
import platform
import shutil
from importlib.util import find_spec

from simulated_gpu.building import FOLDER, SANITIZES_ALL, build_driver, fingerprint, text_of


def obstacle():
    """What this machine lacks, if anything."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "Linux on x86-64"
    if shutil.which("g++") is None:
        return "g++ 12 or later"
    if find_spec("cupy") is None or find_spec("cuda.bindings") is None:
        return "CuPy 14.3 and NVRTC"
    return None


def environment():
    driver = build_driver()
    return os.environ | {
        "SIMULATED_GPU_DRIVER": str(driver),
        "LD_LIBRARY_PATH": in_front(driver.parent, "LD_LIBRARY_PATH"),
        "PYTHONPATH": in_front(FOLDER / "startup", "PYTHONPATH"),
        "CUPY_ACCELERATORS": "",  # CUB comes compiled for real devices.
        # The self-test's verdicts are kept here, and hold for one state of the simulator.
        "CUPY_CACHE_DIR": str(
            driver.parent / fingerprint(text_of("include/**/*.*"), SANITIZES_ALL)
        ),
        "CUPY_CACHE_IN_MEMORY": "1",  # Keeps stand-ins for binaries out of CuPy's disk cache.
    }


def in_front(folder, variable):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
