"""A metric or a linkage is one definition, which every backend runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import distance as scipy

import naive
from gpuclust import linkage, pdist
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.formulas.metric import Metric

LORENTZIAN = Metric(
    "lorentzian",
    step=lambda xp, total, x, y, p: total + xp.log(1 + p.sharpness * xp.abs(x - y)),
    fit=lambda xp, X, sharpness=1.0: {"sharpness": float(sharpness)},
)


@pytest.mark.parametrize("sharpness", [1, 2.5])
def test_a_new_metric_measures_and_clusters(backend, sharpness):
    X = np.random.default_rng(0).normal(size=(21, 3))
    expected = scipy.pdist(X, lambda x, y: np.log1p(sharpness * np.abs(x - y)).sum())
    options = {"sharpness": sharpness, "backend": backend}
    assert_allclose(pdist(X, LORENTZIAN, **options), expected, rtol=1e-12)
    for method in ("single", "average"):
        Z = linkage(X, method, LORENTZIAN, **options)
        assert_allclose(Z, naive.linkage(expected, method), rtol=1e-12)


def flexible(xp, m):
    return 0.625 * m.to_a + 0.625 * m.to_b - 0.25 * m.between


def quadratic_mean(xp, m):
    return xp.sqrt((m.size_a * m.to_a**2 + m.size_b * m.to_b**2) / (m.size_a + m.size_b))


def test_a_new_reducible_linkage(backend):
    X = np.random.default_rng(0).normal(size=(30, 3))
    expected = naive.linkage(scipy.pdist(X, "sqeuclidean"), "average")
    expected[:, 2] **= 0.5
    Z = linkage(X, Linkage("quadratic", quadratic_mean), backend=backend)
    assert_allclose(Z, expected, rtol=1e-12)


def test_a_new_linkage_that_depends_on_the_order_of_merges(backend):
    X = np.random.default_rng(0).normal(size=(30, 3))
    expected = naive.linkage(scipy.pdist(X), "flexible")
    for y in (X, scipy.pdist(X)):
        Z = linkage(y, Linkage("flexible", flexible, reducible=False), backend=backend)
        assert_allclose(Z, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (lambda xp, total, x, y, p: total + (x if x > y else y), TypeError, "xp.where"),
        (lambda xp, total, x, y, p: total + xp.sort(x), AttributeError, "xp.sort"),
    ],
)
def test_a_formula_that_cannot_be_compiled_says_why(step, error, message):
    with pytest.raises(error, match=message):
        pdist(np.eye(3), Metric("odd", step), backend="numba")
