"""A metric or a linkage is one definition, which every backend runs."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance as scipy

import naive
from gpuclust import cdist, linkage, pdist
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.formulas.metric import Metric

LORENTZIAN = Metric(
    "lorentzian",
    step=lambda xp, total, x, y, p: total + xp.log(1 + p.sharpness * xp.abs(x - y)),
    fit=lambda xp, X, sharpness=1.0: {"sharpness": float(sharpness)},
)


def jaccard_step(xp, totals, x, y, p):
    differing, present = totals
    return differing + xp.popcount(x ^ y), present + xp.popcount(x | y)


JACCARD = Metric(
    "jaccard",
    jaccard_step,
    finish=lambda xp, totals, p: totals[0] / xp.maximum(totals[1], 1.0),
    n_totals=2,
    prepare=lambda xp, X, p: X != 0,
)

NUMERIC, NOMINAL, BINARY = slice(0, 3), slice(3, 5), slice(5, 9)


def unless_missing(xp, totals, x, y, term):
    missing = xp.isnan(x) | xp.isnan(y)
    apart, seen = totals
    return xp.where(missing, apart, apart + term), xp.where(missing, seen, seen + 1)


def numeric_step(xp, totals, x, y, p):
    return unless_missing(xp, totals, x, y, xp.abs(x - y) / p.ranges)


def nominal_step(xp, totals, x, y, p):
    return unless_missing(xp, totals, x, y, xp.minimum(xp.abs(x - y), 1.0))


def gower_blocks(xp, X, p):
    with_gaps = xp.where(X < 0, xp.nan, X)  # The table marks a gap with -1.
    return with_gaps[:, NUMERIC], with_gaps[:, NOMINAL], X[:, BINARY] != 0


GOWER = Metric(
    "gower",
    (numeric_step, nominal_step, jaccard_step),
    finish=lambda xp, totals, p: totals[0] / totals[1],
    n_totals=2,
    fit=lambda xp, X, ranges: {"ranges": np.r_[ranges, 1.0, 1.0, 1.0]},
    prepare=gower_blocks,
    separates=False,
)


def naive_gower(x, y, ranges):
    numeric = zip(x[NUMERIC], y[NUMERIC], ranges, strict=True)
    terms = [abs(a - b) / width for a, b, width in numeric if min(a, b) >= 0]
    terms += [a != b for a, b in zip(x[NOMINAL], y[NOMINAL], strict=True) if min(a, b) >= 0]
    terms += [a != b for a, b in zip(x[BINARY], y[BINARY], strict=True) if a or b]
    return sum(map(float, terms)) / len(terms)


@pytest.mark.parametrize("sharpness", [1, 2.5])
def test_a_new_metric_measures_and_clusters(backend, sharpness):
    X = np.random.default_rng(0).normal(size=(21, 3))
    expected = scipy.pdist(X, lambda x, y: np.log1p(sharpness * np.abs(x - y)).sum())
    options = {"sharpness": sharpness, "backend": backend}
    assert_allclose(pdist(X, LORENTZIAN, **options), expected, rtol=1e-12)
    for method in ("single", "average"):
        Z = linkage(X, method, LORENTZIAN, **options)
        assert_allclose(Z, naive.linkage(expected, method), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_bits", [3, 64, 131])
def test_jaccard_on_packed_bits(backend, n_bits, dtype):
    X = np.random.default_rng(0).poisson(0.7, (20, n_bits)).astype(dtype)
    X[:2], X[2] = 0, 1  # Two rows give 0/0, and the words of the third look like NaN.
    expected = scipy.pdist(X != 0, "jaccard")
    assert_array_equal(pdist(X, JACCARD, backend=backend), expected.astype(dtype))
    if dtype == np.float64:
        Z = linkage(X, "complete", JACCARD, backend=backend)
        assert_allclose(Z, naive.linkage(expected, "complete"), atol=1e-12)


def test_gower_with_gaps_over_several_blocks(backend):
    random = np.random.default_rng(0)
    ranges = [1.0, 10.0, 100.0]
    X = np.c_[random.random((23, 3)) * ranges, random.integers(3, size=(23, 2))]
    X[:, 1:][random.random((23, 4)) < 0.3] = -1
    X = np.c_[X, random.random((23, 4)) < 0.4]
    expected = [naive_gower(x, y, ranges) for x, y in itertools.combinations(X, 2)]
    options = {"ranges": ranges, "backend": backend}
    assert_allclose(pdist(X, GOWER, **options), expected, rtol=1e-12)
    assert_allclose(cdist(X, X, GOWER, **options), scipy.squareform(expected), rtol=1e-12)
    Z = linkage(X, "average", GOWER, **options)
    assert_allclose(Z, naive.linkage(expected, "average"), rtol=1e-12)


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
