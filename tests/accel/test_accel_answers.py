"""Under `accel`, callers get what the originals give: values, types, numbering and errors."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import ClusterWarning, linkage, ward
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, KMeans, kmeans_plusplus
from sklearn.metrics import silhouette_samples, silhouette_score
from sklearn.neighbors import kneighbors_graph

from gpuclust import accel

rng = np.random.default_rng(0)
TRUTH = rng.integers(5, size=150)
X = rng.uniform(-9, 9, (5, 4))[TRUTH] + rng.normal(size=(150, 4))
FRAME = pd.DataFrame(X, columns=list("abcd"))
SINGLE = X.astype(np.float32)
BITS = np.c_[rng.random((40, 9)) < 0.4, np.ones(40, bool)]
WEIGHTS = rng.uniform(0.5, 2, 150)
WORDS = sparse.random(150, 60, 0.3, "csr", random_state=0)
GRAPH = kneighbors_graph(X, 4) + sparse.eye(150, k=1)


def both_ways(call, is_taken=True):
    accel.uninstall()
    expected = call()
    accel.install("always")
    found, reasons = call(), [calls.reason for calls in accel.report()]
    assert reasons
    assert not any(reasons) if is_taken else any(reasons), accel.report()
    return found, expected


def assert_same(found, expected, tolerance=1e-9):
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if isinstance(expected, float | np.ndarray) and np.asarray(expected).dtype.kind == "f":
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    else:
        assert_array_equal(found, expected)


def assert_same_fit(found, expected, tolerance=1e-9, but=()):
    assert vars(found).keys() == vars(expected).keys()
    for name in vars(expected).keys() - {*expected.get_params(), *but}:
        assert_same(getattr(found, name), getattr(expected, name), tolerance)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pdist(SINGLE),
        lambda: pdist(X.tolist(), metric="minkowski", p=3, w=[1, 2, 0, 4]),
        lambda: pdist(FRAME, "cosine", w=pd.Series([1, 2, 3, 4], list("dcba"))),
        lambda: pdist(X.astype(int), "seuclidean", V=None),
        lambda: pdist(BITS, "dice"),
        lambda: cdist(FRAME, FRAME[list("dcba")]),
        lambda: cdist(XB=SINGLE[::7], XA=SINGLE, metric="mahalanobis"),
        lambda: linkage(SINGLE, "centroid"),
        lambda: linkage(FRAME, "average", "correlation"),
        lambda: linkage(pdist(X).astype(np.float32), "weighted", "anything"),
        lambda: linkage(np.corrcoef(X[:9]), "complete"),
        lambda: ward(X),
        lambda: silhouette_samples(FRAME, TRUTH - 1),
        lambda: silhouette_samples(SINGLE, TRUTH.astype(str), metric="l1", n_jobs=-1),
        lambda: silhouette_score(X, TRUTH % 2 * 2 - 1, sample_size=50, random_state=3),
    ],
)
def test_functions(call):
    assert_same(*both_ways(call), 1e-6 if "silhouette_samples" in call.__code__.co_names else 1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "sqeuclidean"])
def test_silhouettes_of_float32_have_the_original_type(metric):
    assert_same(*both_ways(lambda: silhouette_samples(SINGLE, TRUTH, metric=metric)), 1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pdist(np.where(X > 9, np.nan, X)),
        lambda: pdist(np.r_[X, 0 * X[:1]], "cosine"),
        lambda: pdist(BITS * (np.arange(40) > 1)[:, None], "braycurtis"),
        lambda: pdist(BITS * 3, "dice"),
        lambda: pdist(X[:9], lambda a, b: a[0] - b[0]),
        lambda: pdist(np.ma.masked_greater(X, 5)),
        lambda: cdist(X * 1e200, X),
        lambda: linkage(X, "average", optimal_ordering=True),
        lambda: linkage(np.array([-1e-9, 1, 2])),
        lambda: KMeans(3, init=X[:3] + np.c_[[0, 0, 99]]).fit(X).labels_,
        lambda: KMeans(3, random_state=0).fit(X, sample_weight=TRUTH).labels_,
        lambda: DBSCAN(1, metric="precomputed").fit_predict(squareform(pdist(X))),
    ],
)
def test_what_would_differ_goes_to_the_original(call):
    assert_same(*both_ways(call, is_taken=False))


@pytest.mark.parametrize(
    "call",
    [
        lambda: pdist(X, "gower"),
        lambda: pdist(X, "spearman"),
        lambda: pdist(WORDS),
        lambda: linkage(WORDS),
        lambda: silhouette_score(WORDS, TRUTH, metric="chebyshev"),
        lambda: pdist(X, backend="numba"),
        lambda: pdist(X, out=np.empty(11175, np.float32)),
        lambda: pdist(X, out=np.empty(3)),
        lambda: pdist(X[:3], "mahalanobis"),
        lambda: cdist(X, X[:, :2]),
        lambda: linkage(X[:1]),
        lambda: linkage(X, "flexible"),
        lambda: linkage(X, "ward", "seuclidean"),
        lambda: linkage([1, 2, np.inf]),
        lambda: linkage(X, beta=1),
        lambda: silhouette_score(X, np.arange(150)),
        lambda: silhouette_score(X, np.zeros(150)),
        lambda: silhouette_score(X, np.where(TRUTH, TRUTH, np.nan)),
        lambda: DBSCAN(-1).fit(X),
        lambda: DBSCAN(metric="cosine", algorithm="kd_tree").fit(X),
        lambda: AgglomerativeClustering(connectivity=GRAPH).fit(X[:99]),
    ],
)
def test_errors_are_the_originals(call):
    with pytest.raises((ValueError, TypeError)) as expected:
        call()
    accel.install("always")
    first_words = re.escape(str(expected.value).split("{")[0][:60])
    with pytest.raises(expected.type, match=first_words) as found:
        call()
    assert type(found.value.__context__) is type(expected.value.__context__)


def test_warnings_are_the_originals():
    accel.install("always")
    with pytest.warns(ClusterWarning):
        linkage(squareform(pdist(X[:9])))
    with pytest.warns(UserWarning, match="number of connected components") as caught:
        AgglomerativeClustering(connectivity=kneighbors_graph(X, 2)).fit(X)
    assert len(caught) == 1


def test_out_is_filled_and_returned():
    out = np.empty((150, 9))
    found, expected = both_ways(lambda: cdist(SINGLE, SINGLE[:9], out=np.empty_like(out)))
    assert cdist(SINGLE, SINGLE[:9], out=out) is out
    assert_same(found, expected)
    assert_same(out, expected)


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (AgglomerativeClustering, {"n_clusters": 7}),
        (AgglomerativeClustering, {"n_clusters": 7, "linkage": "average", "metric": "cosine"}),
        (AgglomerativeClustering, {"n_clusters": 7, "linkage": "single", "metric": "l1"}),
        (AgglomerativeClustering, {"n_clusters": 120, "connectivity": GRAPH}),
        (AgglomerativeClustering, {"linkage": "average", "connectivity": GRAPH.toarray()}),
        (
            AgglomerativeClustering,
            {"n_clusters": None, "distance_threshold": 9, "connectivity": GRAPH},
        ),
        (KMeans, {"n_clusters": 9, "random_state": 1, "n_init": 3}),
        (KMeans, {"n_clusters": 9, "random_state": 2, "algorithm": "elkan", "tol": 0.01}),
        (KMeans, {"n_clusters": 9, "random_state": 3, "max_iter": 2, "init": "random"}),
        (KMeans, {"n_clusters": 1, "tol": 0}),
        (DBSCAN, {"eps": 1.2}),
        (DBSCAN, {"eps": 1.2, "metric": "sqeuclidean", "min_samples": 3}),
        (DBSCAN, {"eps": 1e-3, "metric": "minkowski", "p": 3}),
        (HDBSCAN, {"min_samples": 1, "copy": True, "store_centers": "both"}),
        (HDBSCAN, {"min_samples": 1, "copy": True, "metric": "cosine"}),
        (HDBSCAN, {"min_cluster_size": 10, "copy": True}),
    ],
)
def test_estimators_get_the_same_attributes(cls, options):
    found, expected = both_ways(lambda: cls(**options).fit(FRAME))
    assert_same_fit(found, expected, but=["_single_linkage_tree_", "_metric_params"])
    if cls is HDBSCAN:
        assert_same(found.dbscan_clustering(2), expected.dbscan_clustering(2))


@pytest.mark.parametrize("make", [lambda: KMeans(5, random_state=0), lambda: DBSCAN(1.2)])
def test_weights_and_float32(make):
    fits = both_ways(lambda: make().fit(SINGLE, sample_weight=WEIGHTS))
    assert_same_fit(*fits, tolerance=1e-5)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_means(form):
    assert_same_fit(*both_ways(lambda: KMeans(5, random_state=0).fit(form(WORDS))))


def test_a_stored_zero_is_no_edge():
    graph = sparse.csr_array(GRAPH + GRAPH.T)
    graph.data = 1.0 * (abs(graph.tocoo().row - graph.indices) == 1)
    assert_same_fit(*both_ways(lambda: AgglomerativeClustering(connectivity=graph).fit(X)))


def test_the_tolerance_of_many_rows_far_from_the_origin():
    rows = np.tile(X, (900, 1)) + 1e6
    found, expected = both_ways(lambda: KMeans(2, init=rows[:2], max_iter=1).fit(rows)._tol)
    assert "KMeans, tolerance" in [calls.name for calls in accel.report()]
    assert_same(found / expected, np.float64(1))


@pytest.mark.parametrize(
    ("rows", "metric", "eps"),
    [
        (WORDS, "cosine", 0.5),
        (WORDS, "euclidean", 2.3),
        (WORDS, "l1", 9),
        (X[:, :2] / 12, "haversine", 0.05),
    ],
)
def test_sparse_rows_and_maps(rows, metric, eps):
    for call in (
        lambda: silhouette_samples(rows, TRUTH, metric=metric),
        lambda: DBSCAN(eps, metric=metric).fit(rows).labels_,
        lambda: HDBSCAN(min_samples=1, metric=metric, copy=True).fit(rows).probabilities_,
    ):
        assert_same(*both_ways(call))


@pytest.mark.parametrize("rows", [X, X[np.arange(150) % 3]], ids=["taken", "given up"])
def test_a_random_state_ends_where_it_would_have(rows):
    def seed():
        random = np.random.RandomState(5)
        with warnings.catch_warnings(action="ignore"):
            return np.append(kmeans_plusplus(rows, 6, random_state=random)[1], random.rand())

    assert_same(*both_ways(seed, is_taken=rows is X))


def test_fastcluster():
    fastcluster = pytest.importorskip("fastcluster")
    assert_same(*both_ways(lambda: fastcluster.linkage(SINGLE, "average", "cityblock")))
    assert_same(*both_ways(lambda: fastcluster.linkage_vector(X, method="ward")))
