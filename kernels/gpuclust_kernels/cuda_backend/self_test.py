"""Try each kind of job on a device before trusting it there, and remember the passes on disk."""

import hashlib
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust_kernels.cuda_backend import trials
from gpuclust_kernels.cuda_backend.filtering import (
    MOST_HELD_COLUMNS,
    NEAREST,
    SHORTLIST,
    suits_halves,
    tiling_for,
)
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.neighbours import screens_finely
from gpuclust_kernels.cuda_backend.pairwise import code_of
from gpuclust_kernels.cuda_backend.pruning import MOST_FEATURES
from gpuclust_kernels.cuda_backend.routes import EVERY_FALLBACK, EVERY_SHORTCUT
from gpuclust_kernels.cuda_backend.stand_ins import MOST_COLUMNS, REFERENCE, stand_in
from gpuclust_kernels.cuda_backend.translating import linkage_code
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime.errors import NO_ROOM, NonFiniteDistanceError, SelfTestError
from gpuclust_kernels.sources import Rows, Source

Trial = Callable[..., None]
Key = tuple[Any, ...]

PACKAGE = Path(__file__).parents[1]
FAULTY = "faulty tensor cores"

passed: set[Key] = set()
trusts_tensor_cores: dict[int, bool] = {}


class SelfTest:
    """`open_backend` gives a backend that has no self-test of its own."""

    on_failure: Callable[[SelfTestError], None] | None = None

    def __init__(self, gpu: Launcher, open_backend: Callable[[Launcher], Backend]) -> None:
        self.gpu, self.open_backend = gpu, open_backend
        self.inconclusive: set[Key] = set()
        if (device := gpu.device.id) not in trusts_tensor_cores:
            trusts_tensor_cores[device] = not record_of((device, FAULTY)).exists()
        if not trusts_tensor_cores[device]:
            gpu.routes = gpu.routes._replace(tensor_cores=False)

    def try_job(self, trial: Trial, source: Source, *linkages: Linkage) -> None:
        """Raise unless the kernels for this job on this kind of source have passed."""
        if not len(source):
            return
        self.require(trials.selecting, ())
        kind: list[Any] = [source.dtype.itemsize]
        kind += [(linkage_code(each), each.form, each.reducible) for each in linkages]
        if isinstance(source, Rows):
            d = source.n_columns
            if source.geometry:
                self.try_filter(trial, source, *linkages)
            kind += [code_of(source), source.geometry, min(d, MOST_FEATURES + 1), d > MOST_COLUMNS]
            kind += [source.geometry and tiling_for(d, suits_halves(self.gpu, d))[0]]
        self.require(trial, tuple(kind), *linkages, source=source)

    def try_filter(self, trial: Trial, rows: Rows, linkage: Linkage | None = None) -> None:
        if trial in (trials.nearest, trials.assignment, trials.seeding_in_rounds):
            use = NEAREST, False, False
        elif trial is trials.refining:
            use = NEAREST, True, False
        elif trial in (trials.spanning_tree, trials.reachability_tree):
            use = SHORTLIST, False, True
        elif linkage and linkage.has_form_under(rows.geometry):
            use = SHORTLIST, linkage.inertial, True
        elif trial in (trials.neighbours, trials.close_pairs):
            if screens_finely(rows):
                self.require(trials.float32_screen, (), trial, source=rows)
            elif not suits_halves(self.gpu, rows.n_columns):
                return
            use = NEAREST, False, False
        else:
            return
        d = min(rows.n_columns, MOST_HELD_COLUMNS + 1)  # Any wider take the same kernel.
        self.require(trials.bounds, (tiling_for(d, suits_halves(self.gpu, d)), use), d, *use)

    def try_cells(self, trial: Trial, dtype: np.dtype[Any]) -> None:
        self.require(trial, dtype.itemsize, dtype)

    def require(
        self, trial: Trial, kind: Any, *arguments: Any, source: Source | None = None
    ) -> None:
        """Jobs of equal `kind` compile the same kernels."""
        key = self.gpu.device.id, self.gpu.routes.tensor_cores, trial.__name__, kind
        if key in passed or key in self.inconclusive:
            return
        if not record_of(key).exists():
            if not self.run(trial, arguments, source):
                self.inconclusive.add(key)
                return
            key = key[0], self.gpu.routes.tensor_cores, *key[2:]
            keep(record_of(key))
        passed.add(key)

    def run(self, trial: Trial, arguments: tuple[Any, ...], source: Source | None) -> bool:
        """Say whether the trial showed anything. It may not, under a formula of the user's own."""
        gpu = self.gpu
        try:
            arguments = arguments if source is None else (*stand_in(source), *arguments)
        except NonFiniteDistanceError:
            return False
        if fault := self.fault_on_gpu(trial, arguments, gpu.routes.tensor_cores):
            if source is not None and fault_in(trial, REFERENCE, arguments):
                return False
            job, name = trial.__name__.replace("_", " "), describe_device(gpu.device.id)[0]
            said = f"GPU {gpu.device.id} ({name}) failed gpuclust's self-test of {job}: {fault}."
            if not gpu.routes.tensor_cores or self.fault_on_gpu(trial, arguments, False):
                error = SelfTestError(said, self.on_failure is not None)
                if self.on_failure:
                    self.on_failure(error)
                raise error
            warnings.warn(f"{said} It passes without tensor cores, so they stay off.", stacklevel=2)
            trusts_tensor_cores[gpu.device.id] = False
            keep(record_of((gpu.device.id, FAULTY)))
            gpu.routes = gpu.routes._replace(tensor_cores=False)
        return source is None or bool(np.ptp(arguments[1]))

    def fault_on_gpu(
        self, trial: Trial, arguments: tuple[Any, ...], tensor_cores: bool
    ) -> str | None:
        gpu = copy(self.gpu)
        for routes in EVERY_SHORTCUT, EVERY_FALLBACK:
            gpu.routes = routes._replace(tensor_cores=tensor_cores)
            with gpu.allocating():
                if fault := fault_in(trial, self.open_backend(gpu), arguments):
                    return fault
        return None


def fault_in(trial: Trial, backend: Backend, arguments: tuple[Any, ...]) -> str | None:
    try:
        trial(backend, *arguments)
    except trials.MismatchError as error:
        return str(error)
    except Exception as error:  # A wrong answer may be an index, and a kernel may not compile.
        if isinstance(error, MemoryError) or NO_ROOM.search(str(error)):
            raise
        return f"it raised {type(error).__name__} ({str(error).strip()[:300]})"
    return None


def record_of(key: Key) -> Path:
    """An empty file beside CuPy's compiled kernels. A key starts with a device's number."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    facts = repr((describe_device(key[0]), source_digest(), key[1:]))
    return folder / "gpuclust_self_tests" / hashlib.sha256(facts.encode()).hexdigest()


def keep(record: Path) -> None:
    with suppress(OSError):  # The next process then tries again.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()


@cache
def describe_device(device_id: int) -> tuple[Any, ...]:
    """The device's name, and all else that a pass depends on."""
    import cupy

    facts = cupy.cuda.runtime.getDeviceProperties(device_id)
    release = Path("/sys/module/nvidia/version")  # CUDA tells only which CUDA a driver serves.
    driver = cupy.cuda.runtime.driverGetVersion(), release.exists() and release.read_text()
    compiler = cupy.__version__, cupy.cuda.nvrtc.getVersion()
    return facts["name"].decode(), facts["uuid"], driver, compiler


@cache
def source_digest() -> str:
    files = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".cu", ".cuh"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
