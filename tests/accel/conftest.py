import pytest

from gpuclust import accel


@pytest.fixture(autouse=True)
def uninstalled_afterwards():
    yield
    accel.uninstall()
