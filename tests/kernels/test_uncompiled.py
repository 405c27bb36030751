"""The backend that `auto` takes instead of compiling gives the reference's results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust_kernels.array_backend import balls, clusters
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.screens import ProductScreen
from gpuclust_kernels.array_backend.uncompiled import UncompiledBackend

rng = np.random.default_rng(0)
SMOOTH = rng.normal(size=(150, 5))
TABLES = {
    "smooth": SMOOTH,
    "plane": SMOOTH[:, :2] ** 3,
    "tied": rng.integers(1, 4, size=(150, 4)).astype(float),
    "far groups": SMOOTH + 1e7 * rng.integers(3, size=(150, 1)),
    "tiny": SMOOTH * 1e-40,
    "huge": SMOOTH * 1e40,
    "float32": SMOOTH.astype(np.float32),
}


@pytest.fixture(params=TABLES)
def X(request):
    return TABLES[request.param]


@pytest.fixture(params=["all targets", "balls"])
def either_search(request, monkeypatch):
    if request.param == "balls":
        monkeypatch.setattr(balls, "FEWEST_TARGETS", 1)
        monkeypatch.setattr(balls, "FEWEST_PER_PATCH", 2)


def both(function, *args, **options):
    return [function(*args, **options, backend=b) for b in (UncompiledBackend(), "numpy")]


def assert_close(found, expected, X):
    assert_allclose(found, expected, rtol=1e-5 if X.dtype == np.float32 else 1e-9)


def test_bounds_enclose_the_squared_distances(X):
    X = X / np.abs(X).max() if np.abs(X).max() > 1e9 else X
    lower, slack, margin = ProductScreen(X).bounds(X[:40])
    squares = ((X[:40, None].astype(float) - X) ** 2).sum(axis=2)
    assert (lower <= squares).all()
    assert (squares <= (lower + slack[:, None]) * margin).all()


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "seuclidean"])
def test_distances(X, metric):
    for found, expected in both(gpuclust.pdist, X, metric), both(gpuclust.cdist, X[:9], X, metric):
        assert found.dtype == X.dtype
        assert_close(found, expected, X)


@pytest.mark.parametrize(
    ("method", "metric"),
    [("ward", None), ("single", None), ("complete", None), ("average", "sqeuclidean")],
)
def test_trees(X, method, metric, either_search):
    for weights in None, np.arange(len(X)) % 3 + 1:
        found, expected = both(gpuclust.linkage, X, method, metric, sample_weight=weights)
        assert_array_equal(found[:, [0, 1, 3]], expected[:, [0, 1, 3]])
        assert_close(found, expected, X)


def test_neighbours(X, either_search):
    for queries in None, X[::4] * 2:
        found, expected = both(gpuclust.knn, X, 7, queries=queries)
        assert_close(found[0], expected[0], X)
        assert_close(found[1], expected[1], X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_hdbscan(X, metric, either_search):
    found, expected = both(gpuclust.hdbscan, X, metric=metric)
    assert_array_equal(found.labels, expected.labels)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_close_pairs(X, metric, either_search):
    distances = np.unique(gpuclust.pdist(X, metric, backend="numpy"))
    widest = np.diff(distances[: len(distances) // 8 + 2]).argmax()  # Clear of rounding.
    threshold = float(distances[widest : widest + 2].mean())
    for queries in None, X[::4]:
        found, expected = both(gpuclust.pairs_within, X, threshold, metric, queries=queries)
        assert found.nnz == expected.nnz > 0
        assert_array_equal(found.nonzero(), expected.nonzero())


def test_a_missing_value_is_named():
    with pytest.raises(ValueError, match="row 3"):
        gpuclust.pdist(np.where(SMOOTH[3] == SMOOTH, np.nan, SMOOTH), backend=UncompiledBackend())


@pytest.mark.parametrize("method", ["average", "ward"])
def test_a_round_of_merges_may_be_split_anywhere(method, monkeypatch):
    whole = gpuclust.linkage(SMOOTH, method, backend="numpy")
    monkeypatch.setattr(clusters, "ROWS_TO_MIRROR", 7)
    monkeypatch.setattr(ArrayBackend, "cells_per_band", 500)
    assert_array_equal(gpuclust.linkage(SMOOTH, method, backend="numpy"), whole)
