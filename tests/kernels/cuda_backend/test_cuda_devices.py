"""CuPy and PyTorch arrays in and out, and what happens where CUDA cannot run."""

import os
import re
import subprocess
import sys
import weakref
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial import distance

import gpuclust as g
from gpuclust import cdist, kleaders, linkage, pdist, squareform
from gpuclust._measuring.metrics import read_rows
from gpuclust_kernels import selection
from gpuclust_kernels.array_backend.matrices import square
from gpuclust_kernels.cuda_backend import callers, launcher
from gpuclust_kernels.cuda_backend.routes import Routes
from gpuclust_kernels.formulas.distances import METRICS
from gpuclust_kernels.runtime.arrays import on_gpu, to_host
from gpuclust_kernels.runtime.errors import BackendUnavailableError
from gpuclust_kernels.selection import get_backend, has_gpu
from simulated_gpu.controls import settings
from support.trees import METHODS

X = np.random.default_rng(0).random((130, 7))
gpu = pytest.mark.gpu


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture(
    params=[pytest.param("cupy", marks=gpu), pytest.param("torch", marks=pytest.mark.torch_gpu)]
)
def to_device(request):
    library = request.getfixturevalue(request.param)
    return library.asarray if request.param == "cupy" else lambda a: library.tensor(a).cuda()


def test_a_broken_cupy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(BackendUnavailableError, match="cuda12 or cuda13"):
        launcher.open_launcher(None)


@pytest.mark.nvrtc
def test_a_missing_driver_is_an_error_and_no_fallback(monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr("cupy.cuda.runtime.getDeviceCount", fail)
    with pytest.raises(BackendUnavailableError, match=r"no usable GPU.*NVIDIA driver"):
        pdist(X, backend="cupy")
    assert not has_gpu()


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("capability", "error", "message"),
    [
        ("52", None, "needs compute capability .* but the GPU has 5.2"),
        ("90", RuntimeError("cudaErrorMemoryAllocation: out of memory"), "no usable GPU.*memory"),
    ],
)
def test_an_old_or_a_taken_gpu_counts_as_none(monkeypatch, capability, error, message):
    from cupy import cuda

    device = MagicMock(compute_capability=capability)
    device.__enter__.return_value = device
    monkeypatch.setattr(cuda, "Device", lambda number: device)
    monkeypatch.setattr(cuda.runtime, "getDeviceCount", lambda: 1)
    monkeypatch.setattr(cuda.runtime, "memGetInfo", MagicMock(side_effect=error))
    monkeypatch.setattr(launcher, "cuda_process", None)
    with pytest.raises(BackendUnavailableError, match=message):
        pdist(X, backend="cupy")


def test_a_forked_child_is_told_to_spawn(monkeypatch):
    monkeypatch.setattr(launcher, "cuda_process", os.getppid())
    with pytest.raises(BackendUnavailableError, match="spawn"):
        launcher.open_launcher(None)
    assert not has_gpu()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_distances_stay_in_the_callers_library(to_device, metric, dtype, tolerance):
    given = to_device(X.astype(dtype))
    result = pdist(given, metric)
    assert (type(result), result.dtype, result.device) == (type(given), given.dtype, given.device)
    assert_allclose(to_host(result), distance.pdist(X, metric), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "mahalanobis", "jensenshannon"])
def test_equal_rows_are_prepared_alike(to_device, metric):
    rows = np.random.default_rng(1).random((300, 67))
    assert not to_host(cdist(to_device(rows), to_device(rows), metric)).diagonal().any()


def test_cdist_lies_where_its_first_input_does(to_device):
    on_device, on_host = cdist(to_device(X), X), cdist(X, to_device(X))
    assert on_gpu(on_device)
    assert_allclose(to_host(on_device), on_host, rtol=1e-12)


@pytest.mark.parametrize("transposed", [False, True])
def test_out_is_written_in_place(to_device, transposed):
    out = to_device(np.zeros((130, 130)))
    out = out.T if transposed else out
    assert cdist(to_device(X), to_device(X[::-1].copy()), out=out) is out
    assert_allclose(to_host(out), distance.cdist(X, X[::-1]), rtol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_linkage_from_every_form(to_device, method):
    rows, expected = to_device(X.T.copy()).T, hierarchy.linkage(X, method)
    square = squareform(pdist(rows))
    assert on_gpu(square)
    for given, metric in [(rows, None), (squareform(square), None), (square, "precomputed")]:
        assert_allclose(linkage(given, method, metric), expected, rtol=1e-10)
    assert_array_equal(to_host(rows), X)


def test_duplicates_collapse_on_the_device(to_device):
    rows = np.random.default_rng(0).integers(3, size=(2000, 4))
    assert_allclose(linkage(to_device(rows), "ward"), linkage(rows, "ward", backend="numpy"))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "chebyshev"])
def test_leaders_stay_in_the_callers_library(to_device, metric):
    found = kleaders(to_device(X), 4, metric=metric)
    expected = kleaders(X, 4, metric=metric, backend="numpy")
    assert on_gpu(found.labels) and on_gpu(found.leaders)
    assert_array_equal(to_host(found.labels), expected.labels)
    assert_array_equal(to_host(found.predict(to_device(X))), expected.labels)


def test_bad_cells_are_named(to_device):
    with pytest.raises(ValueError, match="nan at row 1, column 0"):
        pdist(to_device(np.array([[0.0], [np.nan]])))


def test_work_follows_the_callers_cupy_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        assert_allclose(pdist(cupy.asarray(X) * 2).get(), distance.pdist(2 * X), rtol=1e-12)


def test_work_follows_the_callers_torch_stream(torch, cupy):
    stream, seen = torch.cuda.Stream(), set()
    with torch.cuda.stream(stream):
        rows = torch.tensor(X, requires_grad=True).cuda()
        linkage(rows, progress=lambda *_: seen.add(cupy.cuda.get_current_stream().ptr))
    assert seen == {stream.cuda_stream}


@pytest.mark.two_gpus
def test_data_on_a_device_that_is_not_current(cupy):
    with cupy.cuda.Device(1):
        rows = cupy.asarray(X)
    assert pdist(rows, "cosine").device.id == 1
    assert_allclose(linkage(rows, "ward"), hierarchy.linkage(X, "ward"), rtol=1e-10)


@pytest.mark.large
@pytest.mark.roomy
def test_offsets_past_two_to_the_31(cupy):
    result = pdist(cupy.arange(65_537, dtype=cupy.float32)[:, None], "cityblock")
    assert_array_equal(result[-3:].get(), [1, 2, 1])


def test_a_matrix_that_cannot_fit_is_refused(cupy):
    rows = cupy.arange(1e6)[:, None]
    with pytest.raises(MemoryError, match="needs 8 TB"):
        linkage(rows, "flexible")
    assert len(linkage(rows[:100], "flexible")) == 99


LABELS = np.arange(24) % 3
TREE = hierarchy.linkage(X[:24], "average")
CALLS = {
    "adding": lambda X: g.hierarchy.adding(X),
    "analyze": lambda X: g.analysis.analyze(X, 3).labels,
    "calinski_harabasz": lambda X: g.validate.calinski_harabasz(X, LABELS),
    "choose_k": lambda X: g.validate.choose_k(X, range(2, 4)).k,
    "compare_backends": lambda X: bool(g.compare_backends(X, backends=["numpy", "cupy"])),
    "cophenetic_correlation": lambda X: g.hierarchy.cophenetic_correlation(TREE, X),
    "criterion_value": lambda X: g.partition.criterion_value(X, LABELS),
    "diana": lambda X: g.hierarchy.diana(X),
    "davies_bouldin": lambda X: g.validate.davies_bouldin(X, LABELS),
    "estimator_of_leaders": lambda X: g.estimators.KLeaders(2, random_state=0).fit(X).transform(X),
    "estimator_of_trees": lambda X: g.estimators.AgglomerativeClustering(2).fit_predict(X),
    "exhaustive": lambda X: g.partition.exhaustive(X[:7, :], 2).labels,
    "fit_metric": lambda X: cdist(X, X, g.distance.fit_metric(X, "seuclidean")),
    "fuzzy_cmeans": lambda X: g.partition.fuzzy_cmeans(X, 2, max_iter=3).predict_memberships(X),
    "gower": lambda X: g.distance.similarity(X),
    "impute_nearest": lambda X: g.prepare.impute_nearest(X),
    "jaccard": lambda X: pdist(X > 0.5, "jaccard"),
    "optimal_leaf_ordering": lambda X: g.hierarchy.optimal_leaf_ordering(TREE, X),
    "overlapping_kmeans": lambda X: g.partition.overlapping_kmeans(X, 2, max_iter=3).memberships,
    "pairs_within": lambda X: g.pairs_within(X, 0.6).toarray(),
    "precomputed": lambda X: kleaders(pdist(X), 2, metric="precomputed").predict(cdist(X, X)),
    "profile": lambda X: g.validate.profile(X, LABELS).sizes,
    "pyramid": lambda X: g.hierarchy.pyramid(X[:12, :]).heights,
    "relocate": lambda X: g.partition.relocate(X, 2).labels,
    "silhouette": lambda X: g.silhouette(X, X[:, 0] > 0.5),
    "spanning_tree": lambda X: g.hierarchy.spanning_tree(X).lengths,
    "stability": lambda X: g.validate.stability(X, LABELS, n_resamples=2),
    "standardise": lambda X: g.prepare.standardise(X).transform(X),
    "two_stage": lambda X: g.hierarchy.two_stage(X, 5).cut(2),
    "variability_weights": lambda X: g.features.variability_weights(X),
    "weights": lambda X: pdist(X, "cosine", w=X[0, :]),
    "weighted": lambda X: kleaders(X, 2, init=X[:2, :], sample_weight=X[:, 0]).leaders,
}


@pytest.mark.parametrize("name", CALLS)
def test_other_functions_answer_as_for_host_arrays(to_device, monkeypatch, name):
    found = CALLS[name](to_device(X[:24]))
    monkeypatch.setenv("GPUCLUST_BACKEND", "numpy")
    assert_allclose(to_host(found), CALLS[name](X[:24]), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("backend", ["numpy", "cupy"])
def test_many_labels_come_back_where_the_rows_lie(to_device, backend):
    rows = np.arange(5000.0)[:, None]
    fit = kleaders(to_device(rows), 2, init=[[0], [4999]], backend=backend)
    assert on_gpu(fit.labels)
    assert_array_equal(to_host(fit.labels), rows[:, 0] >= 2500)
    assert_array_equal(fit.predict(rows), rows[:, 0] >= 2500)


@pytest.mark.nvrtc
def test_cupy_has_every_array_function_that_the_source_names():
    import array_api_compat.cupy as xp

    files = [f for top in (g, selection) for f in Path(top.__file__).parent.rglob("*.py")]
    names = {name for file in files for name in re.findall(r"\bxp\.(\w+)", file.read_text())}
    assert {name for name in names if not hasattr(xp, name)} == {"apply", "popcount"}  # Tracing.


@pytest.mark.nvrtc
@pytest.mark.torch
def test_memory_from_pytorch_lives_as_long_as_cupy_holds_it():
    import torch

    pointer = callers.TorchPool(torch.device("cpu", 0))(100)
    block = weakref.ref(pointer.mem._owner)
    assert (pointer.ptr, pointer.mem.size) == (block().data_ptr(), 100)
    del pointer
    assert block() is None


def test_tensors_are_served_from_pytorchs_memory(torch, cupy):
    rows, held = torch.tensor(X).cuda(), cupy.get_default_memory_pool().used_bytes()
    before = torch.cuda.memory_allocated()
    result = pdist(rows)
    assert torch.cuda.memory_allocated() >= before + result.nbytes
    assert cupy.get_default_memory_pool().used_bytes() <= held


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_tensors_and_gradients(torch, dtype):
    rows = torch.tensor(X, requires_grad=True).to("cuda", getattr(torch, dtype))
    weights = torch.ones(7, device="cuda", requires_grad=True)
    expected = distance.pdist(to_host(rows.double()))
    assert_allclose(to_host(pdist(rows, w=weights)), expected, rtol=1e-5)


def test_a_full_pool_is_a_clear_error_and_leaves_the_gpu_usable(cupy):
    pool, rows = cupy.cuda.MemoryPool(), cupy.ones((1_000_000, 4))
    pool.set_limit(1 << 20)
    with cupy.cuda.using_allocator(pool.malloc):
        with pytest.raises(MemoryError, match=r'GPU is out of memory.*backend="numba"'):
            kleaders(rows, 1)
        assert pool.used_bytes() == 0
        assert kleaders(cupy.asarray(X), 2).converged


class FailingPool:
    """An allocator that refuses all requests from a certain one on."""

    def __init__(self, cupy, n_granted):
        self.cupy, self.pool, self.n_left = cupy, cupy.cuda.MemoryPool(), n_granted

    def __call__(self, size):
        if not self.n_left:
            raise self.cupy.cuda.memory.OutOfMemoryError(size, self.pool.total_bytes())
        self.n_left -= 1
        return self.pool.malloc(size)


@pytest.mark.parametrize("number", range(0, 120, 7))
def test_running_out_anywhere_frees_the_device(cupy, monkeypatch, number):
    monkeypatch.setattr(launcher, "Routes", lambda **_: Routes(fewest_for_bounds=0))
    failing = FailingPool(cupy, number)
    refusal = pytest.raises(MemoryError, match=r"^The GPU is out of memory. Out of mem")
    with cupy.cuda.using_allocator(failing), refusal as kept:
        kleaders(X, 3, backend="cupy")
    assert failing.pool.used_bytes() == 0, kept
    assert kleaders(X, 3, refine=False, backend="cupy").converged


@pytest.mark.simulated
def test_memory_that_the_callers_pool_holds_counts_as_free(cupy, monkeypatch):
    cupy.get_default_memory_pool().free_all_blocks()
    pool, rows = cupy.cuda.MemoryPool(), np.arange(1500.0)[:, None] ** 0.5
    free, total = cupy.cuda.Device().mem_info
    monkeypatch.setattr(settings(), "memory", total - free + (1 << 25))
    for allocator in pool.malloc, lambda size: pool.malloc(size):  # The second tells nothing.
        pool.malloc(1 << 25)
        with cupy.cuda.using_allocator(allocator):
            assert cuda_square(rows).shape == (1500, 1500)
    pool.set_limit(1 << 24)
    with cupy.cuda.using_allocator(pool.malloc), pytest.raises(MemoryError, match="needs 18 MB"):
        cuda_square(rows)


def cuda_square(X):
    backend = get_backend("cupy")
    return square(backend, backend.load(read_rows(X, "euclidean", {})), None)


@pytest.mark.simulated
def test_a_full_device_without_a_pool_is_a_clear_error(cupy, monkeypatch):
    rows = cupy.asarray(X)
    monkeypatch.setattr(settings(), "memory", 1)
    with cupy.cuda.using_allocator(None), pytest.raises(MemoryError, match="GPU is out of memory"):
        kleaders(rows, 3)


@gpu
def test_the_main_jobs_need_no_cublas():
    script = """
import sys
sys.modules["cupy_backends.cuda.libs.cublas"] = None
import numpy as np, cupy, gpuclust
X = cupy.asarray(np.random.default_rng(0).integers(3, size=(700, 3)), "f4")
print(len(gpuclust.linkage(X, "ward")), gpuclust.kleaders(X, 2, refine=False).converged)
assert sys.modules["cupy_backends.cuda.libs.cublas"] is None
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["699", "True"], done.stderr


@pytest.mark.simulated
def test_a_full_device_is_a_clear_error(cupy, monkeypatch):
    rows, pool = cupy.asarray(X), cupy.cuda.MemoryPool()
    monkeypatch.setattr(settings(), "memory", 0)
    with (
        cupy.cuda.using_allocator(pool.malloc),
        pytest.raises(MemoryError, match="GPU is out of memory"),
    ):
        kleaders(rows, 3)


def test_auto_goes_back_to_the_cpu_if_the_gpu_is_full(cupy, monkeypatch):
    monkeypatch.delenv("GPUCLUST_BACKEND", raising=False)
    monkeypatch.setenv("GPUCLUST_GPU_CROSSOVER", "0")
    monkeypatch.setattr(selection, "GPU_START_SECONDS", 0)
    with cupy.cuda.using_allocator(failing := FailingPool(cupy, 2)):
        assert_allclose(linkage(X, "complete"), hierarchy.linkage(X, "complete"), rtol=1e-12)
    assert failing.n_left == 0
    assert get_backend("auto", X, 1).name == "cupy"
