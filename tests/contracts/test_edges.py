"""Arrays, squares and weights in the forms that other tools hand over."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gpuclust
from gpuclust import (
    cdist,
    cut,
    features,
    hierarchy,
    kleaders,
    linkage,
    partition,
    pdist,
    squareform,
)
from gpuclust.estimators import AgglomerativeClustering, KLeaders
from support.public_calls import blobs

LINE = squareform(pdist([[0], [1], [3], [7]]))
X = blobs(30, 4)

TRIANGLES = {
    "lower": np.tril(LINE),
    "upper": np.triu(LINE),
    "integers": np.tril(LINE).astype(int),
    "gaps": np.where(np.tri(4, k=-1), LINE, np.nan),
}


@pytest.mark.parametrize("form", TRIANGLES)
def test_one_triangle_stands_for_the_square(backend, form):
    D = TRIANGLES[form]
    assert_array_equal(linkage(D, "single", "precomputed", backend=backend)[:, 2], [1, 2, 4])
    assert_array_equal(squareform(D), squareform(LINE))


def test_the_estimator_measures_from_both_triangles():
    fits = [KLeaders(2, metric="precomputed", random_state=0) for _ in range(2)]
    assert_array_equal(fits[0].fit_transform(np.tril(LINE)), fits[1].fit_transform(LINE))


@pytest.mark.parametrize("form", TRIANGLES)
def test_the_fitted_triangle_is_predicted_as_its_square(form):
    D = TRIANGLES[form]
    fit, estimator = kleaders(D, 2, metric="precomputed"), KLeaders(2, metric="precomputed").fit(D)
    assert_array_equal(fit.predict(D), fit.labels)
    assert_array_equal(estimator.predict(D), estimator.labels_)
    with pytest.raises(ValueError, match="squareform"):
        estimator.predict(np.tril(LINE)[:2])


@pytest.mark.parametrize(
    ("square", "kind"),
    [
        (np.tril(LINE), "distance"),
        (np.triu(LINE), "distance"),
        (100 - LINE, "similarity"),
        (np.tril(100 - LINE), "similarity"),
        (np.corrcoef(X), "similarity"),
        (X @ X.T, "similarity"),
    ],
)
def test_squares_are_not_taken_for_observations(square, kind):
    for call in linkage, lambda y: partition.fuzzy_cmeans(y, 2):
        with pytest.raises(ValueError, match=f"looks like a square {kind} matrix"):
            call(square)
    assert len(linkage(square, "single", "euclidean")) == len(square) - 1


def test_the_remedy_for_similarities_works():
    points = np.array([[0], [1], [3], [7]])
    for y, heights in (100 - LINE, [1, 2, 4]), (points @ points.T, [0.5, 2, 8]):
        s = np.diag(y)
        Z = linkage((s + s[:, None]) / 2 - y, "single", "precomputed")
        assert_array_equal(Z[:, 2], heights)


@pytest.mark.parametrize(
    "square",
    [np.eye(4), X[:4], X[:4] + 1.7e9, [[0, 0, 0], [2, 0, 0], [0, 1, 0]], np.tri(5, k=-1)],
)
def test_square_observations_pass(square):
    assert_array_equal(linkage(square), linkage(square, metric="euclidean"))


@pytest.mark.parametrize("spread", [1, 1e-2])
def test_float32_rounding_of_one_less_a_similarity_is_accepted(spread):
    rows = (1 + spread * np.random.default_rng(0).normal(size=(40, 64))).astype(np.float32)
    rows = np.vstack([rows, rows]) / np.linalg.norm(np.vstack([rows, rows]), axis=1, keepdims=True)
    D = 1 - rows @ rows.T
    assert D.min() < 0
    for given in D, D.astype(float):
        assert_allclose(linkage(given, "average", "precomputed")[:40, 2], 0, atol=1e-6)
        fit = kleaders(given, 20, metric="precomputed")
        assert_array_equal(fit.predict(given), fit.labels)
        assert KLeaders(20, metric="precomputed").fit_transform(given).min() == 0


@pytest.mark.parametrize("D", [[1e-9, -1e-9, 2e-9], [1e7, -1, 2e7]])
def test_no_unit_hides_a_negative_distance(D):
    with pytest.raises(ValueError, match="at least 0"):
        linkage(np.array(D))


def test_one_row_has_no_merges(backend):
    Z = linkage(pdist(X[:1]), "average", backend=backend)
    assert (Z.shape, cut(Z, 1).tolist()) == ((0, 4), [0])
    assert hierarchy.diana(pdist(X[:1]), backend=backend).shape == (0, 4)
    assert AgglomerativeClustering(1).fit_predict(X[:1]).tolist() == [0]
    assert kleaders(pdist(X[:1]), 1, metric="precomputed").labels.tolist() == [0]


@pytest.mark.parametrize("form", [np.asarray, csr_array, np.ndarray.tolist])
def test_rows_of_weight_zero_only_get_a_label(form):
    rows = np.array([[1000.0], [0], [1], [10], [11]])
    fit = kleaders(form(rows), 2, sample_weight=[0, 1, 1, 1, 1])
    assert (fit.leaders[fit.labels, 0].tolist(), fit.criterion) == ([10.5, 0.5, 0.5, 10.5, 10.5], 1)


def test_two_stages_label_rows_of_weight_zero():
    tree = hierarchy.two_stage([[1000], [0], [1], [10], [11]], 3, sample_weight=[0, 1, 1, 1, 1])
    assert tree.cut(2).tolist() == [0, 1, 1, 0, 0]


@pytest.mark.parametrize("metric", ["chebyshev", "precomputed"])
def test_medoids_are_numbered_among_all_rows(metric):
    rows = np.array([[1000.0], [0], [1], [2], [10], [11], [12]])
    given = pdist(rows) if metric == "precomputed" else rows
    fit = kleaders(given, 2, metric=metric, sample_weight=[0] + [1] * 6, init=[1, 6])
    assert (fit.medoids.tolist(), fit.labels.tolist()) == ([2, 5], [1, 0, 0, 0, 1, 1, 1])
    new = squareform(given) if metric == "precomputed" else rows
    assert_array_equal(fit.predict(new), fit.labels)


@pytest.mark.parametrize("share", [partition.fuzzy_cmeans, partition.overlapping_kmeans])
def test_rows_of_weight_zero_only_get_memberships(backend, share):
    rows = np.vstack([X, X[:2] + 1000])
    fit = share(rows, 3, sample_weight=[1] * 30 + [0] * 2, tol=1e-9, backend=backend)
    expected = share(X, 3, tol=1e-9, backend=backend)
    assert_allclose(fit.leaders, expected.leaders, rtol=1e-6)
    assert_allclose(fit.memberships[30:], expected.predict_memberships(rows[30:]), rtol=1e-6)


class Annotated:
    """As in AnnData, indexing gives another table without end."""

    shape, obsm = (30, 4), None

    def __len__(self):
        return 30

    def __getitem__(self, index):
        raise AssertionError("It was taken for a sequence.")


@pytest.mark.parametrize("call", [pdist, linkage, gpuclust.mixed.convert, KLeaders(2).fit])
@pytest.mark.parametrize(
    ("holder", "remedy"), [(Annotated(), r"\.X, or"), (pl.LazyFrame(X), r"\.collect\(\)")]
)
def test_what_only_holds_a_table_is_refused_with_the_remedy(call, holder, remedy):
    with pytest.raises(TypeError, match=remedy):
        call(holder)


def test_no_message_spells_out_a_container():
    with pytest.raises(TypeError, match=r"X is of type dict\.$"):
        pdist({"secret": [1, 2, 3]})


def test_feature_distances_can_be_clustered_as_they_are():
    found = features.feature_distances(X)
    trees = [linkage(D, "average", "precomputed") for D in (found, found.values)]
    assert_array_equal(*trees)


def test_number_types_from_other_packages_are_read():
    rows = X.astype(ml_dtypes.bfloat16)
    assert_array_equal(pdist(rows), pdist(rows.astype(np.float32)))
    with pytest.raises(ValueError, match="float32 or float64"):
        cdist(X, X[:4], out=rows)


@pytest.mark.torch
def test_a_lazily_negated_tensor_keeps_its_sign():
    import torch

    negated = torch.tensor(X * 1j).conj().imag
    assert_allclose(cdist(negated, X).numpy(), cdist(-X, X))
    assert_allclose(kleaders(negated, 1).leaders.numpy(), [-X.mean(axis=0)])


def test_tables_load_on_first_use():
    code = "import gpuclust; print(gpuclust.tables.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"gpuclust.tables"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "euclidean"])
def test_a_distance_does_not_depend_on_the_batch(backend, metric, dtype, monkeypatch):
    monkeypatch.setattr("gpuclust.distance._few_to_many.BYTES_PER_THREAD", 1000)
    rows = blobs(1100, 5).astype(dtype)
    expected = cdist(rows[:70], rows, metric, backend=backend)
    for n in 1, 2:
        assert_array_equal(cdist(rows[:n], rows, metric, backend=backend), expected[:n])
        assert_array_equal(cdist(rows, rows[:n], metric, backend=backend), expected[:n].T)


@pytest.mark.parametrize(
    ("metric", "value", "fault"),
    [("cosine", 0, "Row 1050 of XB"), ("euclidean", np.nan, "XB has nan at row 1050")],
)
def test_a_bad_row_among_many_is_named(metric, value, fault):
    rows = blobs(1100, 4)
    rows[1050] = value
    with pytest.raises(ValueError, match=fault):
        cdist(X[:1], rows, metric)


@pytest.mark.gpu
@pytest.mark.two_gpus
def test_out_on_another_gpu_is_refused(cupy):
    with cupy.cuda.Device(1):
        out = cupy.zeros((30, 30))
    with pytest.raises(ValueError, match="out is on GPU 1, but the input is on GPU 0"):
        cdist(cupy.asarray(X), X, out=out)
    assert_allclose(cdist(X, X, out=out).get(), cdist(X, X))
