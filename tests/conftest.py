import array_api_strict
import pytest
from hypothesis import HealthCheck, settings

from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.runtime.threads import compile_check
from gpuclust_kernels.selection import get_backend

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

compile_check.set(lambda: None)  # Or what "auto" runs would depend on the state of the cache.


@pytest.fixture(
    scope="session",
    params=[
        "numpy",
        pytest.param("strict", marks=pytest.mark.dlpack),
        "numba",
        pytest.param("cupy", marks=pytest.mark.gpu),
    ],
)
def backend(request):
    """Each backend in turn, to pass as `backend=`."""
    if request.param == "strict":  # On a device that refuses to mix with host arrays.
        return ArrayBackend(array_api_strict, array_api_strict.Device("device1"))
    return get_backend(request.param)


@pytest.fixture
def cuda():
    """A CUDA backend whose settings the test may change."""
    return get_backend("cupy")


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture(scope="module")
def workers():
    """Two processes on loopback. Only tests that ask for `client` compute on them."""
    import dask

    from bench.dask_workers import local_client

    on_threads = {"scheduler": "threads", "dataframe.shuffle.method": "disk"}
    with local_client(2) as client, dask.config.set(on_threads):
        yield client


@pytest.fixture
def client(workers):
    import dask

    on_workers = {"scheduler": "dask.distributed", "dataframe.shuffle.method": "p2p"}
    with dask.config.set(on_workers):  # Restarted workers get these settings.
        yield workers
