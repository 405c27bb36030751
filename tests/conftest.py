import array_api_strict
import pytest
from hypothesis import HealthCheck, settings

from cuda_host.emulator import HostBackend
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.errors import BackendUnavailableError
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

CUDA_BACKENDS = [
    pytest.param("cuda_on_host", marks=pytest.mark.cuda_on_host),
    pytest.param("cupy", marks=pytest.mark.gpu),
]


def open_backend(name):
    if name == "strict":  # On a device that refuses to mix with host arrays.
        return ArrayBackend(array_api_strict, array_api_strict.Device("device1"))
    if name == "cuda_on_host":
        return HostBackend()
    try:
        return get_backend(name)
    except BackendUnavailableError as error:
        if name == "cupy":
            pytest.skip(str(error))
        raise


@pytest.fixture(scope="session", params=["numpy", "strict", "numba", *CUDA_BACKENDS])
def backend(request):
    """Each backend in turn, to pass as `backend=`."""
    return open_backend(request.param)


@pytest.fixture(params=CUDA_BACKENDS)
def cuda(request):
    """A CUDA backend whose settings the test may change."""
    return open_backend(request.param)


@pytest.fixture(scope="module")
def dask_cluster():
    """Two worker processes on loopback. Only tests that ask for `client` compute on them."""
    import dask

    from gpuclust._dask.cluster import local_client

    with local_client(2) as client, dask.config.set(scheduler="threads"):
        yield client


@pytest.fixture
def client(dask_cluster):
    import dask

    with dask.config.set(scheduler=dask_cluster):
        yield dask_cluster


@pytest.fixture
def cupy():
    """The CuPy module, if there is a GPU for it."""
    open_backend("cupy")
    return pytest.importorskip("cupy")
