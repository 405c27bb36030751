"""hdbscan against its definition, and beside scikit-learn where no heights tie."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import HDBSCAN

import gpuclust
from gpuclust import cdist, hdbscan, pdist
from gpuclust.hierarchy import spanning_tree
from gpuclust_kernels.formulas.catalogue import METRICS
from support import naive_density as naive
from support.naive_density import by_first_appearance


def groups(n, d, seed=0):
    random = np.random.default_rng(seed)
    centres, spreads = random.uniform(0, 12, (5, d)), random.uniform(0.2, 1, (5, 1))
    X = (centres + spreads * random.normal(size=(n // 5, 5, d))).reshape(-1, d)
    X[::9] = random.uniform(-2, 14, X[::9].shape)
    return X


X = groups(120, 2)


def assert_is_naive(found, D, *arguments, **options):
    labels, probabilities = naive.hdbscan(D, *arguments, **options)
    assert_array_equal(found.labels, labels)
    assert_allclose(found.probabilities, probabilities, rtol=1e-9)


def assert_same(found, other):
    assert_array_equal(found.labels, other.labels)
    assert_allclose(found.probabilities, other.probabilities, rtol=1e-9)


def test_a_worked_example(backend):
    found = hdbscan([[0], [1], [2], [4], [20], [21], [22], [90]], 3, backend=backend)
    assert_array_equal(found.labels, [0, 0, 0, 0, 1, 1, 1, -1])
    assert_array_equal(found.core_distances, [2, 1, 2, 3, 2, 1, 2, 69])
    assert_allclose(found.probabilities, [1, 1, 1, 2 / 3, 1, 1, 1, 0])
    assert [each.tolist() for each in found.exemplars] == [[0, 1, 2], [4, 5, 6]]
    assert is_valid_linkage(found.tree)
    labels, probabilities = found.predict([[1.5], [25], [55]], return_probabilities=True)
    assert_array_equal(labels, [0, 1, -1])
    assert_allclose(probabilities, [1, 2 / 5, 0])


@pytest.mark.parametrize(
    ("size", "samples", "alpha"), [(5, 5, 1), (8, 1, 1), (4, 9, 1.5), (6, 70, 0.5)]
)
@pytest.mark.parametrize("rows", [X, X.round()], ids=["plain", "ties and copies"])
def test_the_clusters_are_those_of_the_definition(backend, rows, size, samples, alpha):
    D = squareform(pdist(rows))
    for method in "eom", "leaf":
        options = {"min_samples": samples, "alpha": alpha, "cluster_selection_method": method}
        found = hdbscan(rows, size, backend=backend, **options)
        assert_is_naive(found, D, size, samples, alpha, leaves=method == "leaf")
        assert_same(hdbscan(D, size, metric="precomputed", backend=backend, **options), found)


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(metric):
    rows = np.random.default_rng(1).integers(3, size=(60, 6)) + np.eye(60, 6)
    rows[:, 0] += 3
    rows = rows[:, :2] / 5 if metric == "haversine" else rows
    W = naive.reachabilities(squareform(pdist(rows, metric, backend="numpy")), 4)
    found = hdbscan(rows, 4, metric=metric, backend="numpy")
    assert_allclose(found.tree[:, 2], linkage(squareform(W, checks=False))[:, 2], atol=1e-14)


@pytest.mark.parametrize("metric", ["cityblock", "jaccard", "gower"])
def test_metrics_of_several_kinds_on_each_backend(backend, metric):
    rows = pd.DataFrame(groups(100, 70)).assign(kind=list("ab") * 50)
    rows = rows if metric == "gower" else rows.to_numpy()[:, :70].astype(float)
    rows = rows > 6 if metric == "jaccard" else rows
    found = hdbscan(rows, metric=metric, backend=backend)
    assert_same(found, hdbscan(pdist(rows, metric, backend=backend), backend="numpy"))
    assert_array_equal(found.predict(rows), found.labels)


@pytest.mark.parametrize("samples", [2, 7, 45])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_many_rows_with_copies_give_one_answer(backend, metric, samples):
    rows = groups(1500, 3).round(1)
    rows[:300] = rows[300:320].repeat(15, axis=0)
    found = hdbscan(rows, 20, min_samples=samples, metric=metric, backend=backend)
    assert_same(found, hdbscan(pdist(rows, metric), 20, min_samples=samples, backend="numpy"))
    assert_allclose(found.core_distances, np.sort(cdist(rows, rows, metric))[:, samples - 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_order_of_the_rows_does_not_matter(dtype):
    rows = groups(3000, 2).round(1).astype(dtype)
    order = np.random.default_rng(0).permutation(len(rows))
    found, shuffled = (hdbscan(each, 8, backend="numba") for each in (rows, rows[order]))
    assert found.labels.max() > 3
    assert_array_equal(by_first_appearance(found.labels[order]), shuffled.labels)
    assert_allclose(found.probabilities[order], shuffled.probabilities)


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e100])
@pytest.mark.parametrize("n", [100, 1200])
def test_the_unit_does_not_matter(scale, n):
    rows = groups(n, 2)
    assert_same(hdbscan(rows * scale, backend="numba"), hdbscan(rows, backend="numba"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 30},
        {"allow_single_cluster": True, "min_cluster_size": 110},
    ],
)
@pytest.mark.parametrize("samples", [1, 2])
def test_without_ties_the_clusters_are_scikit_learns(options, samples):
    rows, options = groups(200, 3, 1), options | {"min_samples": samples}
    found, theirs = hdbscan(rows, **options), HDBSCAN(copy=True, **options).fit(rows)
    assert_array_equal(found.labels, by_first_appearance(theirs.labels_))
    assert_allclose(found.probabilities, theirs.probabilities_)


def test_epsilon_keeps_close_clusters_together():
    rows = np.array([0, 1, 2, 6, 7, 8, 30, 31, 32, 40, 41, 42.0])[:, None]
    for epsilon, count in (0, 4), (4, 4), (5, 3), (9, 2), (99, 2):
        found = hdbscan(rows, 3, min_samples=1, cluster_selection_epsilon=epsilon)
        assert found.labels.max() + 1 == count
    one = hdbscan(rows, 3, cluster_selection_epsilon=99, allow_single_cluster=True)
    assert_array_equal(one.labels, 0)
    assert_array_equal(one.predict([[20], [500]]), [0, -1])


def test_new_rows_get_the_labels_of_their_surroundings():
    rows = groups(2000, 2)
    found = hdbscan(rows, 40)
    assert_array_equal(found.predict(rows, True), [found.labels, found.probabilities])
    assert (found.predict(rows + 1e-7) == found.labels).mean() > 0.99
    assert found.predict(rows[:0]).shape == (0,)
    expected = found.predict(new := rows[:50] + 0.1)
    assert_array_equal(hdbscan(pdist(rows), 40).predict(cdist(new, rows)), expected)
    rows[:] = 0  # The result has its own copy.
    assert_array_equal(found.predict(new), expected)


def test_sparse_distances_stand_for_infinite_others():
    graph, D = gpuclust.pairs_within(X, 1.5), squareform(pdist(X))
    found = hdbscan(sparse.triu(graph), metric="precomputed")
    dense = hdbscan(np.where(D > 1.5, np.inf, D), metric="precomputed")
    assert_same(found, dense)
    assert_array_equal(found.tree, dense.tree)
    assert found.labels.max() > 1
    assert np.isinf(found.core_distances).any()
    new = X[:30] + 0.05
    near, apart = gpuclust.pairs_within(X, 1.5, queries=new), cdist(new, X)
    assert_array_equal(found.predict(near), dense.predict(np.where(apart > 1.5, np.inf, apart)))
    assert (found.predict(near) == found.labels[:30]).mean() > 0.9
    with pytest.raises(ValueError, match="Row 0 of X has a distance that is negative"):
        found.predict(-apart)
    with pytest.raises(ValueError, match="No row of X has finite distances to 99 others"):
        hdbscan(graph, 100, metric="precomputed")
    with pytest.raises(ValueError, match='Those need metric="precomputed"'):
        hdbscan(graph)


def test_the_spanning_tree_is_the_same_tree(backend):
    tree = spanning_tree(X, min_samples=5, backend=backend)
    assert_array_equal(tree.tree, hdbscan(X, backend=backend).tree)
    assert_array_equal(tree.edges, spanning_tree(pdist(X), min_samples=5).edges)


@pytest.mark.parametrize("n", [1, 4, 700])
def test_equal_rows_are_noise_unless_they_may_be_one_cluster(n):
    rows = np.ones((n, 2))
    assert_array_equal(hdbscan(rows, min_samples=min(n, 3)).labels, -1)
    found = hdbscan(rows, min_samples=min(n, 3), allow_single_cluster=True)
    assert_array_equal(found.labels, 0 if n >= 5 else -1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_cluster_size": 1}, "min_cluster_size must be at least 2"),
        ({"min_cluster_size": 121}, "min_samples is 121, as min_cluster_size is, but X has only"),
        ({"min_samples": 0}, "min_samples must be at least 1"),
        ({"alpha": 0}, "alpha must be from"),
        ({"cluster_selection_method": "best"}, "cluster_selection_method"),
        ({"cluster_selection_epsilon": -1}, "cluster_selection_epsilon must be at least 0"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        hdbscan(X, **options)


def test_a_function_as_the_metric_fits_and_cannot_predict():
    found = hdbscan(X[:40], metric=lambda a, b: np.abs(a - b).sum())
    assert_same(found, hdbscan(X[:40], metric="cityblock"))
    with pytest.raises(ValueError, match="metric that is a function"):
        found.predict(X)
