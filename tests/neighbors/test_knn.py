"""knn against a sort of all distances, by the tie rule, on every route."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph

from gpuclust import knn, knn_graph, thread_limit
from gpuclust.distance import Metric, fit_metric
from gpuclust_kernels.formulas.catalogue import METRICS
from support.hard_points import KINDS, hard_points
from support.neighbours import assert_sorts_cdist

X = np.random.default_rng(0).normal(size=(150, 4))


def test_a_worked_example(backend):
    distances, indices = knn([[0], [1], [2], [2], [9]], 2, backend=backend)
    assert_array_equal(indices, [[1, 2], [0, 2], [3, 1], [2, 1], [2, 3]])
    assert_array_equal(distances, [[1, 2], [1, 1], [0, 1], [0, 1], [7, 7]])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "canberra"])
def test_the_neighbours_are_scipys(backend, metric):
    D = distance.cdist(X[:40] + 0.5, X, metric)
    distances, indices = knn(X, 6, metric, queries=X[:40] + 0.5, backend=backend)
    assert_array_equal(indices, D.argsort(axis=1)[:, :6])
    assert_allclose(distances, np.sort(D, axis=1)[:, :6], rtol=1e-11)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(backend, metric):
    rows = np.random.default_rng(1).integers(3, size=(300, 6)) + np.eye(300, 6)
    rows[:, 0] += 3
    rows = rows[:, :2] / 5 if metric == "haversine" else rows
    fitted = fit_metric(rows, metric)
    assert_sorts_cdist(rows, 5, fitted, backend=backend)


def test_distances_that_differ_only_by_rounding_tie(backend):
    grid = np.argwhere(np.ones((18, 18)))
    expected = knn(grid, 9, backend="numpy")[1]
    assert_array_equal(knn(grid / 10, 9, backend=backend)[1], expected)


@pytest.mark.parametrize("k", [1, 17, 69, 70, 399])
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_any_k(backend, k):
    assert_sorts_cdist(np.random.default_rng(2).integers(9, size=(400, 3)), k, backend=backend)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_the_tree_loses_no_neighbour(kind, dtype):
    rows = hard_points(700, 3, 0)[kind].astype(dtype)
    assert_sorts_cdist(rows, 7, backend="numba")
    assert_sorts_cdist(rows, 7, queries=2 * rows[:300], backend="numba")


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("cityblock", {"w": [0.01, 1, 9]}),
        ("chebyshev", {}),
        ("minkowski", {"p": 0.5}),
        ("minkowski", {"p": 5, "w": [0.01, 1, 9]}),
        ("sqeuclidean", {"w": [0, 1, 9]}),
        ("correlation", {}),
    ],
)
def test_the_tree_bounds_other_norms(metric, params):
    assert_sorts_cdist(hard_points(1500, 3, 1)["plain"], 4, metric, backend="numba", **params)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_rows_whose_squares_are_out_of_range(scale):
    assert_sorts_cdist(scale * hard_points(400, 2, 1)["plain"], 4, "cityblock", backend="numba")


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_subnormal_distances_tie_by_the_same_rule(backend):
    assert_sorts_cdist(1e-320 * hard_points(300, 2, 1)["plain"], 3, backend=backend)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_metric_learns_from_both_tables_as_in_cdist(backend, metric):
    assert_sorts_cdist(X, 3, metric, queries=2 * X + 1, backend=backend)


def test_weights_follow_the_columns_of_x():
    table, w = pd.DataFrame(X, columns=list("abcd")), [9, 1, 1, 0]
    found = knn(table, 3, queries=table[list("dcba")] + 1, w=w)
    assert_array_equal(found, knn(X, 3, queries=X + 1, w=w))


def test_a_query_far_beyond_the_rows():
    rows = hard_points(400, 2, 1)["plain"]
    assert_sorts_cdist(rows, 3, queries=np.r_[rows, [[1e60, 0]]], backend="numba")


def test_threads_change_nothing():
    rows = np.random.default_rng(3).integers(40, size=(6000, 2))
    with thread_limit(1):
        alone = knn(rows, 5, backend="numba")
    with thread_limit(3):
        assert_array_equal(knn(rows, 5, backend="numba"), alone)


def test_a_mixed_table_with_missing_cells(backend):
    people = pd.DataFrame({"age": [20, 22, 60, None], "colour": ["red", "red", "blue", "blue"]})
    assert_array_equal(knn(people, 1, "gower", backend=backend)[1], [[1], [0], [3], [2]])


def test_the_columns_of_queries_go_by_name():
    table = pd.DataFrame(X, columns=list("abcd"))
    assert_array_equal(knn(table, 1, queries=table[list("dcba")])[1][:, 0], np.arange(len(X)))


def test_no_queries_give_no_rows(backend):
    assert [part.shape for part in knn(X, 3, queries=X[:0], backend=backend)] == [(0, 3)] * 2


def test_the_graph_is_scikit_learns():
    assert_allclose(knn_graph(X, 5).toarray(), kneighbors_graph(X, 5, mode="distance").toarray())
    ours, theirs = knn_graph(X, 5, include_self=True), KNeighborsTransformer().fit_transform(X)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data)


def test_the_graph_keeps_copies_and_takes_queries():
    assert knn_graph([[1], [1], [5]], 1).nnz == 3
    assert knn_graph(X, 2, queries=X[:9]).shape == (9, 150)


@pytest.mark.parametrize(
    ("k", "options", "error", "message"),
    [
        (0, {}, ValueError, "k must be at least 1"),
        (2.5, {}, TypeError, "k must be a whole number"),
        (150, {}, ValueError, "only 150 rows, and a row is not its own"),
        (151, {"queries": X}, ValueError, r"only 150 rows\."),
        (1, {"queries": X[:, :2]}, ValueError, "columns"),
        (1, {"queries": [[np.nan] * 4]}, ValueError, "queries has nan"),
        (1, {"queries": X, "include_self": True}, ValueError, "only without queries"),
        (1, {"metric": lambda x, y: 1.0}, TypeError, "through pdist"),
    ],
)
def test_bad_arguments_are_refused(k, options, error, message):
    with pytest.raises(error, match=message):
        knn_graph(X, k, **options)


def test_overflow_names_its_rows(backend):
    with pytest.raises(ValueError, match="row 0 of queries and row 1 of X"):
        knn([[0], [1e200]], 2, queries=[[1]], backend=backend)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_negative_distances_are_refused(backend):
    product = Metric("product", lambda xp, total, x, y, p: total + x * y)
    with pytest.raises(ValueError, match="negative distance"):
        knn(X, 2, product, backend=backend)
