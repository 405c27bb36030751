"""Sparse rows give the dense results, in every function, and are never made dense."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import gpuclust as g
from gpuclust import estimators, validate
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.formulas.ties import tie_keys

BACKENDS = ["numpy", "numba"]
MAIN = ["euclidean", "cosine", "cityblock", "jaccard"]
OTHERS = "sqeuclidean chebyshev minkowski canberra braycurtis hamming jensenshannon tanimoto yule"

on_cpus = pytest.mark.parametrize("cpu", BACKENDS)


def topics(n, seed=0, width=60):
    """Three groups that favour different columns. One column is in every row."""
    random = np.random.default_rng(seed)
    chances = np.where(np.arange(width) % 3 == np.arange(n)[:, None] % 3, 0.3, 0.02)
    X = (random.random((n, width)) < chances) * random.uniform(0.5, 2, (n, width))
    X[:, 0] = random.uniform(0.1, 0.2, n)
    return X


X, NEW = topics(90), topics(20, seed=1)
X[7] = X[3]
S = sparse.csr_array(X)


def assert_same_tree(Z, expected, rtol=1e-9):
    assert_array_equal(Z[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(Z[:, 2], expected[:, 2], rtol=rtol)


@on_cpus
@pytest.mark.parametrize("metric", MAIN + OTHERS.split())
def test_distances(metric, cpu):
    params = {"p": 3} if metric == "minkowski" else {}
    expected = g.cdist(NEW, X, metric, backend="numpy", **params)
    for a, b in (sparse.csc_matrix(NEW), S), (NEW, S), (sparse.coo_array(NEW), X):
        assert_allclose(g.cdist(a, b, metric, backend=cpu, **params), expected, rtol=1e-11)
    expected = g.pdist(X, metric, backend="numpy", **params)
    assert_allclose(g.pdist(S, metric, backend=cpu, **params), expected, rtol=1e-11)


@on_cpus
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_weights_signs_and_float32(metric, cpu):
    signed, w = X * np.random.default_rng(0).choice([-1, 1], X.shape), np.arange(1, 61) % 4
    found = g.pdist(sparse.csr_array(signed), metric, w=w, backend=cpu)
    assert_allclose(found, g.pdist(signed, metric, w=w, backend="numpy"), rtol=1e-11)
    single = g.pdist(S.astype(np.float32), metric, backend=cpu)
    assert single.dtype == np.float32
    assert_allclose(single, g.pdist(X, metric, backend="numpy"), rtol=1e-6)


@on_cpus
def test_close_rows_and_tiny_cells_keep_their_digits(cpu):
    rows = np.array([[1e8, 0, 1], [1e8, 0, 1 + 1e-9], [0, 0, 0], [0, 1e-200, 0], [0, 3e-200, 0]])
    found = g.pdist(sparse.csr_array(rows), backend=cpu)
    assert_allclose(found, g.pdist(rows, backend="numpy"), rtol=1e-12)
    Z = g.linkage(sparse.csr_array(rows), "average", backend=cpu)
    assert_same_tree(Z, g.linkage(rows, "average", backend="numpy"))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float64])
def test_every_format_is_read(form, dtype):
    rows = (3 * X[:12, :20]).astype(dtype)
    for kind in sparse.csr_array, sparse.csr_matrix:
        assert_allclose(g.pdist(kind(rows).asformat(form)), g.pdist(rows))


def test_repeats_stored_zeros_and_unsorted_columns_are_left_as_they_are():
    parts = (
        np.array([4, 1, 5, 0, 2, -2, 1]),
        np.array([1, 0, 1, 1, 0, 0, 0]),
        np.array([0, 3, 3, 6, 7]),
    )
    for part in parts:
        part.flags.writeable = False
    given = sparse.csr_array(parts, shape=(4, 2))
    for metric in "cityblock", "jaccard":
        assert_allclose(g.pdist(given, metric), g.pdist(given.toarray(), metric))
    assert given.nnz == 7


def test_estimators_count_a_repeated_true_once():
    given = sparse.csr_array(([True] * 4, [0, 0, 0, 1], [0, 2, 4]))
    assert_array_equal(estimators.KMeans(1).fit(given).cluster_centers_, [[1, 0.5]])
    assert given.nnz == 4


@on_cpus
@pytest.mark.parametrize("metric", MAIN)
def test_neighbours_and_silhouettes(metric, cpu):
    for queries in None, NEW:
        found = g.knn(S, 5, metric, queries=queries, backend=cpu)
        expected = g.knn(X, 5, metric, queries=queries, backend="numpy")
        assert_allclose(found[0], expected[0])
        assert_array_equal(found[1], expected[1])
    radius = 1.0001 * np.median(expected[0])
    for search, size in (g.pairs_within, radius), (g.knn_graph, 3):
        graph, dense = (
            search(S, size, metric, backend=cpu),
            search(X, size, metric, backend="numpy"),
        )
        assert graph.nnz == dense.nnz
        assert_allclose(graph.toarray(), dense.toarray())
    labels = np.arange(90) % 3
    widths = g.silhouette_samples(X, labels, metric, backend="numpy")
    assert_allclose(g.silhouette_samples(S, labels, metric, backend=cpu), widths)


@on_cpus
@pytest.mark.parametrize(
    ("method", "metric"),
    [(method, metric) for method in ("single", "complete", "average") for metric in MAIN]
    + [(method, "euclidean") for method in ("ward", "centroid", "median", "weighted")],
)
def test_hierarchies(method, metric, cpu):
    expected = g.linkage(X, method, metric, backend="numpy")
    assert_same_tree(g.linkage(S, method, metric, backend=cpu), expected)


@pytest.mark.parametrize(
    ("method", "metric"), [("average", "cosine"), ("ward", "euclidean"), ("average", "sqeuclidean")]
)
def test_centroids_of_many_rows_with_copies_and_weights(method, metric):
    from gpuclust_kernels.numba_backend.backend import NumbaBackend

    backend, rows = NumbaBackend(), topics(700)
    backend.fewest_rows_for_passes, rows[::50] = 0, rows[1]
    options = {"sample_weight": 1 + np.arange(700) % 3}
    Z = g.linkage(sparse.csr_array(rows), method, metric, backend=backend, **options)
    assert_same_tree(Z, g.linkage(rows, method, metric, backend="numpy", **options))


@pytest.mark.parametrize("method", ["single", "average", "complete"])
def test_numpy_does_without_a_matrix(method):
    backend = ArrayBackend()
    backend.prefers_matrix = lambda source, job: False
    Z = g.linkage(S, method, "cosine", backend=backend)
    assert_same_tree(Z, g.linkage(X, method, "cosine", backend="numpy"))


@on_cpus
def test_rows_beyond_one_chunk_of_the_index(cpu):
    rows = sparse.random_array((4500, 300), density=0.02, random_state=0, format="csr")
    found, dense = g.knn(rows, 3, queries=rows[-40:], backend=cpu), rows.toarray()
    assert_allclose(found[0], g.knn(dense, 3, queries=dense[-40:], backend="numpy")[0])


@pytest.mark.parametrize("metric", MAIN)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_searching_only_rows_that_share_a_column_changes_nothing(metric, dtype):
    """Small counts tie often, and some rows have too few such neighbours or a common column."""
    random, n = np.random.default_rng(0), 2200
    owners = random.permutation(np.r_[np.arange(n), random.integers(n, size=3 * n)])
    columns = (3000 * random.random(4 * n) ** 4).astype(int)
    rows = sparse.csr_array((np.ones(4 * n, dtype), (owners, columns)))
    distances, indices = g.knn(rows, 4, metric, backend="numba")
    D = g.cdist(rows, rows, metric, backend="numba")
    np.fill_diagonal(D, np.inf)
    assert_array_equal(indices, tie_keys(D).argsort(axis=1, kind="stable")[:, :4])
    assert_array_equal(distances, np.take_along_axis(D, indices, 1))


@on_cpus
@pytest.mark.parametrize("metric", MAIN)
def test_density(metric, cpu):
    fit, dense = (
        g.hdbscan(S, 4, metric=metric, backend=cpu),
        g.hdbscan(X, 4, metric=metric, backend="numpy"),
    )
    assert_same_tree(fit.tree, dense.tree)
    assert_array_equal(fit.labels, dense.labels)
    for model, new in (fit, NEW), (fit, sparse.csr_array(NEW)), (dense, sparse.csr_array(NEW)):
        assert_array_equal(model.predict(new), dense.predict(NEW))
    eps = 1.0001 * np.median(dense.core_distances)
    expected = g.dbscan(X, eps, metric=metric, backend="numpy").labels
    assert_array_equal(g.dbscan(S, eps, metric=metric, backend=cpu).labels, expected)


@on_cpus
@pytest.mark.parametrize("metric", MAIN)
@pytest.mark.parametrize("weights", [None, np.arange(90) % 4])
def test_leaders(metric, weights, cpu):
    fit = g.kleaders(S, 5, metric=metric, sample_weight=weights, backend=cpu)
    dense = g.kleaders(X, 5, metric=metric, sample_weight=weights, backend="numpy")
    assert_array_equal(fit.labels, dense.labels)
    assert fit.criterion == pytest.approx(dense.criterion)
    assert_allclose(sparse.csr_array(fit.leaders).toarray(), dense.leaders)
    for model, new in (fit, NEW), (fit, sparse.csr_array(NEW)), (dense, sparse.csr_array(NEW)):
        assert_array_equal(model.predict(new), dense.predict(NEW))


def test_a_huge_column_that_the_rows_share_does_not_blur_the_means():
    rows = np.c_[np.full(90, 1e20 / 3), X]
    fit = g.kleaders(sparse.csr_array(rows), 3, refine=False)
    assert_array_equal(fit.labels, g.kleaders(rows, 3, refine=False).labels)


MODELS = {
    "tree": partial(estimators.AgglomerativeClustering, 3, linkage="average"),
    "density": partial(estimators.HDBSCAN, 4, store_centers="both"),
    "centres": partial(estimators.KLeaders, 3, random_state=0),
    "medoids": partial(estimators.KLeaders, 3, random_state=0, medoids=True),
}


@pytest.mark.parametrize("metric", MAIN)
@pytest.mark.parametrize("name", MODELS)
def test_estimators_predict_after_saving(name, metric, tmp_path):
    model, dense = (MODELS[name](metric=metric).fit(rows) for rows in (S.tocoo(), X))
    assert_array_equal(model.labels_, dense.labels_)
    g.save(model, tmp_path / "model.zip")
    for copy in g.load(tmp_path / "model.zip"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(sparse.csr_matrix(NEW)), dense.predict(NEW))
    if name == "density":
        assert_allclose(model.centroids_, dense.centroids_)
    elif name != "tree":
        assert_allclose(model.transform(S), dense.transform(X), atol=1e-12)
        assert model.score(S) == pytest.approx(dense.score(X))


@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray, np.ndarray.tolist])
@pytest.mark.parametrize(
    "fit",
    [lambda rows, model=model: model(metric="cosine").fit(rows) for model in MODELS.values()]
    + [partial(g.hdbscan, metric="cosine"), partial(g.kleaders, n_clusters=3, metric="cosine")],
)
def test_an_empty_row_has_no_cluster_under_cosine(fit, form):
    model, new = fit(S), NEW.copy()
    expected = model.predict(NEW)
    new[[0, 11]], expected[[0, 11]] = 0, -1
    assert_array_equal(model.predict(form(new)), expected)
    assert_array_equal(model.predict(form(new[:1])), [-1])


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: g.linkage(rows, "average", connectivity=sparse.eye(90, k=1)),
        lambda rows: g.linkage(rows, "average", optimal_ordering=True),
        lambda rows: g.silhouette(rows, np.arange(90) % 3, sample_size=40),
        lambda rows: g.cdist(NEW, rows, g.distance.fit_metric(rows, "cosine")),
        lambda rows: g.hierarchy.diana(rows),
        lambda rows: g.hierarchy.two_stage(rows, 9).tree,
        lambda rows: estimators.DBSCAN(3.5).fit_predict(rows),
        lambda rows: validate.stability(rows, np.arange(90) % 3, n_resamples=3),
    ],
)
def test_other_functions(call):
    assert_allclose(call(S), call(X), atol=1e-12)


@pytest.mark.parametrize(
    ("n", "width", "method", "metric"),
    [
        (90, 60, "ward", "euclidean"),
        (90, 60, "kleaders", "jaccard"),
        (90, 240, "kleaders", "cosine"),
        (90, 240, "complete", "cityblock"),
        (450, 210, "average", "cosine"),
    ],
)
def test_choosing_k(n, width, method, metric, monkeypatch):
    def toarray(rows, *args, plain=sparse.csr_array.toarray, **options):
        assert rows.shape != (n, width)
        return plain(rows, *args, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", toarray)
    rows = topics(n, width=width) * np.random.default_rng(0).choice([-1, 1], width)
    rows[:, 5], rows[:, 6:9] = 0, rows[:, 6:9].round()
    found, dense = (
        validate.choose_k(each, range(2, 5), method, metric, n_draws=5, sample_size=440)
        for each in (sparse.coo_matrix(rows), rows)
    )
    assert (found.k, found.reason) == (dense.k, dense.reason)
    assert_array_equal(found.labels, dense.labels)
    assert_allclose(found.table, dense.table, rtol=1e-8)


@pytest.mark.parametrize("n_topics", [1, 3])
def test_references_of_texts_have_length_one(n_topics):
    random, chances = np.random.default_rng(0), 1 / np.arange(1, 601)
    words = random.choice(600, (240, 30), p=chances / chances.sum())
    words[:, :15] = (words[:, :15] + 200 * (np.arange(240) % n_topics)[:, None]) % 600
    counts = sparse.csr_array((np.ones(words.size), (np.arange(240).repeat(30), words.ravel())))
    rows = TfidfTransformer().fit_transform(counts)
    found, dense = (validate.choose_k(each, [2, 3], n_draws=5) for each in (rows, rows.toarray()))
    assert found.has_structure == (n_topics > 1)
    assert found.table[1].chance < 0.02
    assert_allclose(found.table, dense.table, atol=1e-9)


@pytest.mark.parametrize("name", ["calinski_harabasz", "davies_bouldin", "variance_explained"])
def test_scores_from_the_means(name):
    score, labels = getattr(validate, name), np.arange(90) % 4 - 1
    for rows in X, 1e200 * X, np.c_[X, np.full(90, 1e20 / 3)], 0.1 * X[labels + 1], 0 * X:
        assert_allclose(score(sparse.csc_array(rows), labels), score(rows, labels), atol=1e-15)


@on_cpus
def test_a_billion_columns_take_no_room(cpu):
    wide = sparse.csr_array((S.data, S.indices.astype(np.int64) << 24, S.indptr), (90, 1 << 30))
    calls = [
        lambda rows: g.linkage(rows, "average", "cosine", backend=cpu),
        lambda rows: g.knn(rows, 3, "jaccard", backend=cpu)[0],
        lambda rows: g.hdbscan(rows, metric="cityblock", backend=cpu).tree,
        lambda rows: g.silhouette(rows, np.arange(90) % 3, backend=cpu),
        lambda rows: validate.choose_k(rows, [2, 3], n_draws=5, backend=cpu).tree,
    ]
    expected = [call(S) for call in calls]
    tracemalloc.start()
    try:
        for call, result in zip(calls, expected, strict=True):
            assert_allclose(call(wide), result)
        assert tracemalloc.get_traced_memory()[1] < 1 << 25
    finally:
        tracemalloc.stop()


def out_of_range():
    rows = S.copy()
    rows.indices[-1] = 60
    return rows


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: g.pdist(S, "correlation"), TypeError, "toarray.*cosine"),
        (lambda: g.pdist(S, "gower"), TypeError, "gower cannot"),
        (lambda: g.pdist(S, "jaccard", w=np.ones(60)), TypeError, "with these parameters"),
        (lambda: g.pdist(S, missing="pairwise"), TypeError, "with these parameters"),
        (lambda: g.pdist(S * 1j), TypeError, "real numbers"),
        (lambda: g.pdist(out_of_range()), ValueError, "no valid sparse"),
        (lambda: g.pdist(sparse.csr_array([[1, 0], [0, np.nan]])), ValueError, "row 1, column 1"),
        (lambda: g.pdist(sparse.csr_array([[1, 0], [0, 0]]), "cosine"), ValueError, "Row 1 of X"),
        (lambda: g.pdist(sparse.csr_array([[1e200], [-1e200]])), ValueError, "rows 0 and 1"),
        (lambda: g.cdist(S, S[:, :5]), ValueError, "columns"),
        (lambda: g.linkage(g.knn_graph(X, 9), metric="precomputed"), TypeError, "all pairs"),
        (lambda: g.linkage(S[:0]), ValueError, "no rows"),
        (lambda: g.hdbscan(g.knn_graph(X, 9)), ValueError, "precomputed"),
        (lambda: g.linkage(S, "ward", connectivity=sparse.eye(90, k=1)), ValueError, "dense"),
        (lambda: g.pdist(S, backend="cupy"), TypeError, "cupy backend takes no sparse"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
