"""CuPy and PyTorch arrays in and out, and what happens where CUDA cannot run."""

import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial import distance

from gpuclust import cdist, kleaders, linkage, pdist, squareform
from gpuclust_kernels.arrays import on_gpu, to_host
from gpuclust_kernels.cuda_backend import launcher
from gpuclust_kernels.errors import BackendUnavailableError
from gpuclust_kernels.formulas.distances import METRICS
from gpuclust_kernels.formulas.linkages import LINKAGES
from gpuclust_kernels.selection import has_gpu

X = np.random.default_rng(0).random((130, 7))
gpu = pytest.mark.gpu


@pytest.fixture
def torch(cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("This PyTorch was built without CUDA.")
    return torch


@pytest.fixture(params=["cupy", "torch"])
def to_device(request):
    library = request.getfixturevalue(request.param)
    return library.asarray if request.param == "cupy" else lambda a: library.tensor(a).cuda()


def test_a_broken_cupy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(BackendUnavailableError, match="cuda12 or cuda13"):
        launcher.open_launcher(None)


def test_a_missing_driver_is_an_error_and_no_fallback(monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(pytest.importorskip("cupy").cuda.runtime, "getDeviceCount", fail)
    with pytest.raises(BackendUnavailableError, match=r"no usable GPU.*NVIDIA driver"):
        pdist(X, backend="cupy")
    assert not has_gpu()


def test_a_forked_child_is_told_to_spawn(monkeypatch):
    monkeypatch.setattr(launcher, "cuda_process", os.getppid())
    with pytest.raises(BackendUnavailableError, match="spawn"):
        launcher.open_launcher(None)
    assert not has_gpu()


@gpu
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_distances_stay_in_the_callers_library(to_device, metric, dtype, tolerance):
    given = to_device(X.astype(dtype))
    result = pdist(given, metric)
    assert (type(result), result.dtype, result.device) == (type(given), given.dtype, given.device)
    assert_allclose(to_host(result), distance.pdist(X, metric), rtol=tolerance, atol=tolerance)


@gpu
@pytest.mark.parametrize("metric", ["cosine", "correlation", "mahalanobis", "jensenshannon"])
def test_equal_rows_are_prepared_alike(to_device, metric):
    rows = np.random.default_rng(1).random((300, 67))
    assert not to_host(cdist(to_device(rows), to_device(rows), metric)).diagonal().any()


@gpu
def test_cdist_lies_where_its_first_input_does(to_device):
    on_device, on_host = cdist(to_device(X), X), cdist(X, to_device(X))
    assert on_gpu(on_device)
    assert_allclose(to_host(on_device), on_host, rtol=1e-12)


@gpu
@pytest.mark.parametrize("transposed", [False, True])
def test_out_is_written_in_place(to_device, transposed):
    out = to_device(np.zeros((130, 130)))
    out = out.T if transposed else out
    assert cdist(to_device(X), to_device(X[::-1].copy()), out=out) is out
    assert_allclose(to_host(out), distance.cdist(X, X[::-1]), rtol=1e-12)


@gpu
@pytest.mark.parametrize("method", LINKAGES)
def test_linkage_from_every_form(to_device, method):
    rows, expected = to_device(X.T.copy()).T, hierarchy.linkage(X, method)
    square = squareform(pdist(rows))
    assert on_gpu(square)
    for given, metric in [(rows, None), (squareform(square), None), (square, "precomputed")]:
        assert_allclose(linkage(given, method, metric), expected, rtol=1e-10)
    assert_array_equal(to_host(rows), X)


@gpu
def test_duplicates_collapse_on_the_device(to_device):
    rows = np.random.default_rng(0).integers(3, size=(2000, 4))
    assert_allclose(linkage(to_device(rows), "ward"), linkage(rows, "ward", backend="numpy"))


@gpu
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "chebyshev"])
def test_leaders_stay_in_the_callers_library(to_device, metric):
    found = kleaders(to_device(X), 4, metric=metric)
    expected = kleaders(X, 4, metric=metric, backend="numpy")
    assert on_gpu(found.labels) and on_gpu(found.leaders)
    assert_array_equal(to_host(found.labels), expected.labels)
    assert_array_equal(to_host(found.predict(to_device(X))), expected.labels)


@gpu
def test_bad_cells_are_named(to_device):
    with pytest.raises(ValueError, match="nan at row 1, column 0"):
        pdist(to_device(np.array([[0.0], [np.nan]])))


@gpu
def test_work_follows_the_callers_cupy_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        assert_allclose(pdist(cupy.asarray(X) * 2).get(), distance.pdist(2 * X), rtol=1e-12)


@gpu
def test_work_follows_the_callers_torch_stream(torch, cupy):
    stream, seen = torch.cuda.Stream(), set()
    with torch.cuda.stream(stream):
        rows = torch.tensor(X, requires_grad=True).cuda()
        linkage(rows, progress=lambda *_: seen.add(cupy.cuda.get_current_stream().ptr))
    assert seen == {stream.cuda_stream}


@gpu
def test_data_on_a_device_that_is_not_current(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("This needs two GPUs.")
    with cupy.cuda.Device(1):
        rows = cupy.asarray(X)
    assert pdist(rows, "cosine").device.id == 1
    assert_allclose(linkage(rows, "ward"), hierarchy.linkage(X, "ward"), rtol=1e-10)


@gpu
def test_offsets_past_two_to_the_31(cupy):
    if cupy.cuda.Device().mem_info[0] < 10e9:
        pytest.skip("This needs 10 GB of free GPU memory.")
    result = pdist(cupy.arange(65_537, dtype=cupy.float32)[:, None], "cityblock")
    assert_array_equal(result[-3:].get(), [1, 2, 1])


@gpu
def test_a_matrix_that_cannot_fit_is_refused(cupy):
    rows = cupy.arange(1e6)[:, None]
    with pytest.raises(MemoryError, match="needs 8 TB"):
        linkage(rows, "complete")
    assert len(linkage(rows[:100], "complete")) == 99
