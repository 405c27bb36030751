"""Rows so close that their squared differences underflow."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gpuclust
from gpuclust import cdist, kleaders, linkage, partition, pdist
from gpuclust.distance import fit_metric
from support.public_calls import blobs

SCALES = pytest.mark.parametrize(("dtype", "exponent"), [("float32", -90), ("float64", -700)])


@pytest.mark.parametrize(
    ("dtype", "unit"), [("float32", 1e-25), ("float32", 1e-36), ("float64", 1e-300)]
)
@pytest.mark.parametrize("others", [[], [1e6]], ids=["alone", "beside a large value"])
def test_three_points_on_a_line(backend, dtype, unit, others):
    X = np.array([0, 5 * unit, 6 * unit, *others], dtype)[:, None]
    assert_allclose(linkage(X, backend=backend)[:2, 2], [unit, 5 * unit], rtol=1e-5)
    assert_allclose(pdist(X, backend=backend)[:2], [5 * unit, 6 * unit], rtol=1e-6)
    assert_allclose(cdist(X[:1], X, backend=backend)[0], X[:, 0], rtol=1e-6)
    assert_allclose(cdist(X, X[:1], backend=backend)[:, 0], X[:, 0], rtol=1e-6)


@SCALES
@pytest.mark.parametrize("params", [{}, {"w": [1, 2, 3]}, {"missing": "pairwise"}], ids=str)
def test_distances_keep_every_bit_in_any_company(backend, dtype, exponent, params):
    X = blobs(20, 3).astype(dtype)
    both, expected = np.vstack([X, np.ldexp(X, exponent)]), cdist(X, X, backend=backend, **params)
    found = cdist(both, both, backend=backend, **params)
    assert_array_equal(found[:20, :20], expected)
    assert_array_equal(found[20:, 20:], np.ldexp(expected, exponent))


def test_small_weights_do_not_underflow():
    X = np.array([[0], [1e-10]], np.float32)
    assert_allclose(pdist(X, w=[1e-30]), [1e-25], rtol=1e-6)


@SCALES
@pytest.mark.parametrize("method", ["single", "average", "centroid", "ward"])
def test_trees_scale_with_the_data(backend, dtype, exponent, method):
    X = blobs(40, 3).astype(dtype)
    expected = linkage(X.astype(float), method, backend="numpy") * [1, 1, 2.0**exponent, 1]
    for y in np.ldexp(X, exponent), np.ldexp(pdist(X), exponent):
        assert_allclose(linkage(y, method, backend=backend), expected, rtol=1e-5)


def test_squared_heights_outlast_float32():
    X = np.array([[0], [5e-25], [6e-25]], np.float32)
    assert_allclose(linkage(X, "single", "sqeuclidean")[:, 2], [1e-50, 25e-50], rtol=1e-5)
    widths = gpuclust.silhouette_samples(X, [0, 1, 1], "sqeuclidean")
    assert_allclose(widths, [0, 24 / 25, 35 / 36], rtol=1e-5)


def nested(ratio):
    """Three groups that are far apart, each with three groups within, of this relative size."""
    X = np.column_stack([np.repeat(blobs(3, 2), 50, axis=0), ratio * blobs(150, 2)])
    X[7] = X[3]
    return X


@pytest.mark.parametrize("method", ["single", "average", "centroid", "median", "ward"])
@pytest.mark.parametrize("form", ["rows", "gaps", "distances"])
def test_trees_span_any_range(backend, method, form):
    expected = linkage(nested(2.0**-100), method, backend="numpy")
    expected[:-2, 2] *= 2.0**-900
    y = pdist(nested(2.0**-1000)) if form == "distances" else nested(2.0**-1000)
    params = {"missing": "pairwise"} if form == "gaps" else {}
    assert_allclose(linkage(y, method, backend=backend, **params), expected, rtol=1e-9)


def test_squared_heights_round_to_zero_only_beside_others():
    X = np.array([[0], [5e-300], [6e-300], [2]])
    assert_array_equal(linkage(X, "single", "sqeuclidean")[:, 2], [0, 0, 4])
    with pytest.raises(ValueError, match="Rescale"):
        linkage(X[:3], "single", "sqeuclidean")


@SCALES
@pytest.mark.parametrize(
    ("metric", "params"),
    [("seuclidean", {}), ("seuclidean", {"missing": "pairwise"}), ("mahalanobis", {})],
    ids=str,
)
def test_standardised_distances_ignore_a_tiny_unit(backend, dtype, exponent, metric, params):
    X = blobs(20, 3).astype(dtype)
    tiny, expected = np.ldexp(X, [exponent, 0, exponent]), pdist(X, metric, **params)
    assert_allclose(pdist(tiny, metric, backend=backend, **params), expected, rtol=1e-5)
    fitted = pickle.loads(pickle.dumps(fit_metric(tiny, metric, **params)))
    assert_allclose(pdist(tiny[:2], fitted, backend=backend), expected[:1], rtol=1e-5)


@SCALES
@pytest.mark.parametrize("share", [partition.fuzzy_cmeans, partition.overlapping_kmeans])
def test_memberships_ignore_a_tiny_unit(backend, dtype, exponent, share):
    X = blobs(40, 3).astype(dtype)
    tiny = np.ldexp(X, exponent)
    fit, expected = (share(rows, 3, init=rows[:3], backend=backend) for rows in (tiny, X))
    assert_allclose(fit.memberships, expected.memberships, rtol=1e-5)
    assert_allclose(fit.predict_memberships(tiny), expected.predict_memberships(X), rtol=1e-5)
    assert_allclose(fit.leaders, np.ldexp(expected.leaders, exponent), rtol=1e-5)


@SCALES
@pytest.mark.parametrize("medoids", [False, True])
def test_leaders_scale_with_the_data(backend, dtype, exponent, medoids):
    X = blobs(40, 3).astype(dtype)
    tiny = np.ldexp(X, exponent)
    fit, expected = (kleaders(rows, 3, medoids=medoids, backend=backend) for rows in (tiny, X))
    assert_array_equal(fit.labels, expected.labels)
    assert_array_equal(fit.predict(tiny), expected.labels)
    assert_allclose(fit.leaders, np.ldexp(expected.leaders, exponent), rtol=1e-6)
    assert_allclose(fit.criterion, np.ldexp(expected.criterion, (2 - medoids) * exponent), 1e-5)


@SCALES
@pytest.mark.parametrize("k", [1, 3])
def test_a_tiny_column_does_not_make_predict_copy_the_rows(dtype, exponent, k):
    X = blobs(300, 100).astype(dtype)
    X[:, -1] = np.ldexp(X[:, -1], exponent)
    fit, many = kleaders(X, k, backend="numba"), np.tile(X, (200, 1))
    assert_array_equal(fit.predict(many), np.tile(fit.labels, 200))
    tracemalloc.start()
    try:
        fit.predict(many)
        assert tracemalloc.get_traced_memory()[1] < many.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_leaders_part_tiny_rows_beside_a_large_one(form):
    X = np.array([[0], [5e-25], [6e-25], [1]], np.float32)
    fit = kleaders(form(X), 3)
    assert_allclose(np.sort(fit.leaders[:, 0]), [0, 5.5e-25, 1], rtol=1e-6)
    assert_array_equal(fit.predict(form(X)), fit.labels)


@SCALES
def test_close_pairs_silhouettes_and_maps_scale_with_the_data(backend, dtype, exponent):
    X, labels = blobs(40, 3).astype(dtype), np.arange(40) % 3
    tiny = np.ldexp(X, exponent)
    pairs = gpuclust.pairs_within(tiny, 2.0 ** (exponent + 1), backend=backend)
    assert pairs.nnz == 2 * np.count_nonzero(pdist(X) <= 2)
    widths = [gpuclust.silhouette(rows, labels, backend=backend) for rows in (tiny, X)]
    assert_allclose(*widths, rtol=1e-6)
    for metric in "euclidean", "cityblock":
        assert_allclose(*(gpuclust.plot.project(rows, metric).shares for rows in (tiny, X)), 1e-6)


def test_relocation_does_not_take_tiny_rows_for_equal():
    with pytest.raises(ValueError, match="would underflow"):
        partition.relocate(blobs(9, 2) * 1e-180, 3)


def test_a_metric_fitted_on_tiny_rows_can_be_saved():
    metric = pickle.loads(pickle.dumps(fit_metric([[0], [1e-200]], "euclidean")))
    assert_allclose(pdist([[0], [3e-200], [1]], metric), [3e-200, 1, 1])


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_one_tiny_cell_among_huge_ones(backend, method):
    X = (np.random.default_rng(0).normal(size=(50, 3)) * 1e25).astype(np.float32)
    X[0, 0] = 1e-30
    Z = gpuclust.linkage(X, method, backend=backend)
    np.testing.assert_allclose(Z, gpuclust.linkage(X.astype(float), method), rtol=1e-6)


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_columns_of_tiny_cells_change_no_tree(backend, method):
    X = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    X[:, 3] *= 1e-33
    Z = gpuclust.linkage(X, method, backend=backend)
    np.testing.assert_array_equal(Z, gpuclust.linkage(X[:, :3], method, backend=backend))
