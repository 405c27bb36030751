"""`KMeans` under scikit-learn's name, and `partial_fit` beside `MiniBatchKMeans`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.pipeline import make_pipeline

from gpuclust.estimators import KLeaders, KMeans

rng = np.random.default_rng(0)
TRUTH = rng.integers(12, size=3000)
X = rng.uniform(-20, 20, (12, 5))[TRUTH] + rng.normal(size=(3000, 5))
WEIGHTS = rng.uniform(0, 2, 3000).round()


def fed(model, rows, size=200, weights=None):
    for start in range(0, rows.shape[0], size):
        batch = slice(start, start + size)
        model.partial_fit(rows[batch], sample_weight=None if weights is None else weights[batch])
    return model


@pytest.mark.parametrize("algorithm", ["lloyd", "elkan"])
def test_changing_the_import_keeps_the_clusters_and_the_names(algorithm):
    options = {"kmeans__init": X[:12], "kmeans__tol": 0, "kmeans__algorithm": algorithm}
    ours, theirs = (
        make_pipeline(cls(12)).set_params(**options).fit(X) for cls in (KMeans, cluster.KMeans)
    )
    assert_array_equal(ours[0].labels_, theirs[0].labels_)
    assert_allclose(ours[0].cluster_centers_, theirs[0].cluster_centers_)
    assert_allclose(ours[0].inertia_, theirs[0].inertia_)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array, pd.DataFrame])
def test_leaders_are_the_weighted_means_of_all_the_rows_that_joined(form):
    model, labels = KMeans(12, random_state=0), []
    for batch in np.split(np.arange(3000), 10):
        labels += model.partial_fit(form(X[batch]), sample_weight=WEIGHTS[batch]).labels_.tolist()
    means = [np.average(X, 0, WEIGHTS * np.equal(labels, label)) for label in range(12)]
    assert_allclose(model.cluster_centers_, means, atol=1e-4)
    assert model.cluster_centers_.dtype == (np.float32 if form is np.float32 else np.float64)
    assert model.n_steps_ == 10


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("far_rows", [slice(7, 8), slice(2500, 2502)])
def test_large_batches_are_sampled_and_lose_no_row_or_far_group(far_rows, form):
    rows = X.copy()
    rows[far_rows] += 1000
    model = fed(KMeans(13, random_state=0), form(rows), 1500)
    assert -model.score(rows) < 1.01 * KLeaders(13, random_state=0).fit(rows).inertia_
    assert len(model.labels_) == 1500
    sizes = np.bincount(model.predict(rows))
    assert_allclose(sizes @ model.cluster_centers_, rows.sum(axis=0), rtol=1e-3)


@pytest.mark.parametrize(("scale", "dtype"), [(1e-200, np.float64), (1e-25, np.float32)])
def test_cells_too_small_to_square_keep_their_clusters(scale, dtype):
    tiny, usual = (fed(KMeans(12, random_state=0), (X * s).astype(dtype)) for s in (scale, 1))
    assert_array_equal(tiny.labels_, usual.labels_)


def test_each_backend_follows_a_stream_alike(backend):
    rows = X[TRUTH.argsort(kind="stable")][::3]
    found, expected = (fed(KMeans(6, random_state=0, backend=b), rows) for b in (backend, "numpy"))
    assert_allclose(found.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_stream_ends_near_the_optimum_in_any_order(is_sorted, form):
    rows = form(X[TRUTH.argsort(kind="stable")] if is_sorted else X)
    ours, theirs = (fed(cls(12, random_state=0), rows) for cls in (KMeans, cluster.MiniBatchKMeans))
    assert -ours.score(X) < 1.01 * KLeaders(12, random_state=0).fit(X).inertia_
    assert -ours.score(X) <= -theirs.score(X) * (1 + 1e-9)


def test_many_groups_that_arrive_in_one_batch_each_get_a_leader():
    random, truth = np.random.default_rng(0), np.arange(60).repeat(50)
    centres = 5 * random.normal(size=(60, 30))
    model = fed(KMeans(60, random_state=0), centres[truth] + random.normal(size=(3000, 30)), 400)
    assert len(set(model.predict(centres))) == 60


def test_regrouping_keeps_the_labels_of_the_heavier_clusters():
    model = KMeans(3, init=[[0], [1], [50]]).fit([[0], [1], [1], [1], [50]])
    model.partial_fit([[-99], [-101]])
    assert_array_equal(model.cluster_centers_, [[-100], [0.75], [50]])


def test_large_float32_batches_far_from_the_origin_keep_their_mean(backend):
    rows = np.float32(np.random.default_rng(0).normal(1000.3, 1, (200_000, 2)))
    centre = KMeans(1, backend=backend).partial_fit(rows).cluster_centers_[0]
    assert_allclose(centre, rows.mean(axis=0, dtype=float), rtol=1e-7)


def test_a_stream_goes_on_from_a_fit_and_a_fit_starts_afresh():
    model = KMeans(1).fit(X[:100], sample_weight=3).partial_fit(X[100:101])
    assert_allclose(model.cluster_centers_[0], np.average(X[:101], 0, [3] * 100 + [1]))
    assert (len(model.labels_), model.n_steps_) == (1, 1)
    assert_allclose(model.inertia_, np.square(X[100] - X[:100].mean(axis=0)).sum())
    assert_allclose(model.fit(X[:9]).partial_fit(X[9:20]).cluster_centers_[0], X[:20].mean(axis=0))


def test_directions_stream_too_and_medians_do_not():
    model = fed(KLeaders(12, metric="cosine", random_state=0), X)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert -model.score(X) < 1.01 * KLeaders(12, metric="cosine", random_state=0).fit(X).inertia_
    assert not hasattr(KLeaders(metric="cityblock"), "partial_fit")
    assert not hasattr(KLeaders(medoids=True), "partial_fit")


def test_clusters_that_the_first_batch_left_empty_fill_later():
    with pytest.warns(UserWarning, match="1 distinct row"):
        model = KMeans(12, random_state=0).partial_fit(np.tile(X[0], (20, 1)))
    assert len(set(fed(model, X).predict(X))) == 12


def test_bad_batches_are_refused_and_change_nothing():
    with pytest.raises(ValueError, match="n_samples=5"):
        KMeans(12).partial_fit(X[:5])
    model = KMeans(12).partial_fit(X[:99])
    before = model.cluster_centers_.copy()
    for bad, words in (
        (X[:, :4], "features"),
        (X * np.nan, "nan"),
        (X[:0], "0 sample"),
        (X * 1e200, "Rescale"),
    ):
        with pytest.raises(ValueError, match=words):
            model.partial_fit(bad)
    assert_array_equal(model.cluster_centers_, before)
    model.cluster_centers_ = before[:3]
    with pytest.raises(ValueError, match="shape of cluster_centers_"):
        model.partial_fit(X)
