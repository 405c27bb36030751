"""k-leaders on data and weights that span many orders of magnitude."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import kleaders
from gpuclust.partition import TooFewDistinctRowsError


@pytest.mark.parametrize("outlier", [1e30, 9.99e99, 1e150])
def test_an_outlier_takes_no_digits_from_other_means(backend, outlier):
    X = np.array([[outlier], [1], [2], [10], [13]])
    fit = kleaders(X, 3, backend=backend)
    assert (sorted(fit.leaders[:, 0]), fit.criterion) == ([1.5, 11.5, outlier], 5)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_rare_small_values_keep_their_digits(backend):
    X = np.zeros((100_000, 1))
    X[1:4, 0] = 1e40, 10, 13
    assert sorted(kleaders(X, 3, backend=backend).leaders[:, 0]) == [0, 11.5, 1e40]
