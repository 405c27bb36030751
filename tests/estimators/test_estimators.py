"""The clusterers beside scikit-learn's own, and every estimator under its checks."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import distance
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import gpuclust
from gpuclust import estimators
from gpuclust.estimators import AgglomerativeClustering, KLeaders

rng = np.random.default_rng(0)
TRUTH = np.arange(60) % 3
X = rng.normal(size=(60, 4)) + 6 * np.eye(4)[TRUTH]
NEW, WEIGHTS = rng.normal(2, 3, size=(9, 4)), rng.uniform(0.5, 2, 60)
PEOPLE = {"age": X[:, 0].tolist(), "town": np.array(["a", "b", "c"])[TRUTH].tolist()}

# KMeans fails these too, as repeated rows draw other seeds than weighted ones.
SEEDING = {
    f"check_sample_weight_equivalence_on_{kind}_data": "seeding" for kind in ("dense", "sparse")
}
FRAME_CHECKS = [
    estimator_checks.check_get_feature_names_out_error,
    estimator_checks.check_global_output_transform_pandas,
    estimator_checks.check_set_output_transform,
    estimator_checks.check_set_output_transform_pandas,
    estimator_checks.check_set_output_transform_polars,
    estimator_checks.check_transformer_get_feature_names_out,
    estimator_checks.check_transformer_get_feature_names_out_pandas,
]


@pytest.fixture(autouse=True)
def nothing_to_compile(monkeypatch):
    monkeypatch.setenv("GPUCLUST_BACKEND", "numpy")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks(name):
    estimator = getattr(estimators, name)()
    expected = SEEDING if name in ("KLeaders", "KMeans") else None
    estimator_checks.check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    for check in FRAME_CHECKS if hasattr(estimator, "transform") else ():
        check(name, estimator)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (AgglomerativeClustering, cluster.AgglomerativeClustering),
        (KLeaders, cluster.KMeans),
        (estimators.KMeans, cluster.KMeans),
    ],
)
def test_scikit_learns_parameters_have_their_defaults(ours, theirs):
    assert theirs().get_params().items() <= ours().get_params().items()


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 4, "compute_distances": True},
        {"n_clusters": None, "distance_threshold": 5.0},
        {"linkage": "average", "metric": "cosine", "compute_distances": True},
        {"linkage": "complete", "metric": "manhattan", "compute_distances": True},
        {"linkage": "single", "metric": "l2", "compute_distances": True, "n_clusters": 7},
        {"linkage": "average", "metric": pairwise_distances, "compute_distances": True},
        {"linkage": "average", "metric": "precomputed", "compute_distances": True},
    ],
)
def test_the_tree_is_scikit_learns(options):
    data = pairwise_distances(X) if options.get("metric") == "precomputed" else X
    ours = AgglomerativeClustering(**options).fit(data)
    theirs = cluster.AgglomerativeClustering(**options).fit(data)
    assert_array_equal(ours.children_, np.sort(theirs.children_, axis=1))
    assert_allclose(ours.distances_, theirs.distances_, rtol=1e-10)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_array_equal(ours.linkage_matrix_[:, :3], np.c_[ours.children_, ours.distances_])


@pytest.mark.parametrize(
    ("threshold", "labels"),
    [(0, [0, 1, 2, 3]), (2, [0, 0, 1, 2]), (2.001, [0, 0, 0, 1]), (np.inf, [0, 0, 0, 0])],
)
def test_a_merge_at_the_threshold_is_not_made(backend, threshold, labels):
    model = AgglomerativeClustering(
        None, linkage="single", distance_threshold=threshold, backend=backend
    )
    assert model.fit_predict([[0], [1], [3], [7]]).tolist() == labels
    assert model.n_clusters_ == labels[-1] + 1


def test_a_refit_leaves_no_distances_behind():
    model = AgglomerativeClustering(compute_distances=True).fit(X)
    assert not hasattr(model.set_params(compute_distances=False).fit(X), "distances_")


def test_memory_keeps_one_tree_for_all_cuts(tmp_path):
    for k in (2, 3):
        labels = AgglomerativeClustering(k, memory=str(tmp_path)).fit_predict(X)
    assert_array_equal(labels, TRUTH)
    assert len(list(tmp_path.rglob("output.pkl"))) == 1


def test_a_square_matrix_taken_for_rows_gets_a_warning():
    with pytest.warns(UserWarning, match="precomputed"):
        AgglomerativeClustering().fit(pairwise_distances(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_gower_on_frames(frame):
    table, options = frame(PEOPLE), {"metric": "gower", "metric_params": {"w": {"town": 3}}}
    tree = AgglomerativeClustering(3, linkage="weighted", **options).fit(table)
    assert_array_equal(tree.labels_, TRUTH)
    model = pickle.loads(pickle.dumps(KLeaders(3, random_state=0, **options).fit(table)))
    assert adjusted_rand_score(model.labels_, TRUTH) == 1
    ages = X[:, 0] / np.ptp(X[:, 0])
    medoids = model.medoid_indices_
    expected = (abs(ages[:, None] - ages[medoids]) + 3 * (TRUTH[:, None] != TRUTH[medoids])) / 4
    assert_allclose(model.transform(table[:2]), expected[:2])  # With the range of the fit.
    assert_array_equal(model.predict(table), model.labels_)
    assert model.score(table) == pytest.approx(-model.inertia_)
    assert list(model.cluster_centers_.columns) == list(model.feature_names_in_) == list(PEOPLE)


def test_gower_on_nested_lists():
    rows = list(zip(*PEOPLE.values(), strict=True))
    model = AgglomerativeClustering(3, linkage="average", metric="gower")
    assert_array_equal(model.fit_predict(rows), TRUTH)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
@pytest.mark.parametrize("weights", [None, 2.0, WEIGHTS, WEIGHTS * (np.arange(60) % 7 != 6)])
def test_means_are_scikit_learns_from_the_same_start(form, weights):
    options = {"n_clusters": 5, "init": X[:5], "tol": 0}
    ours = KLeaders(**options).fit(form(X), sample_weight=weights)
    theirs = cluster.KMeans(**options).fit(form(X), sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.n_iter_ == theirs.n_iter_ - 1
    for method in ("predict", "transform"):
        assert_allclose(getattr(ours, method)(form(NEW)), getattr(theirs, method)(form(NEW)))
    scores = [model.score(form(NEW), sample_weight=WEIGHTS[:9]) for model in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize(
    ("metric", "form"),
    [(name, np.asarray) for name in ("sqeuclidean", "cosine", "cityblock", "chebyshev")]
    + [(name, sparse.csr_array) for name in ("sqeuclidean", "cosine")],
)
def test_transform_and_score_follow_the_metric(metric, form):
    model = KLeaders(3, metric=metric, random_state=0).fit(form(X), sample_weight=WEIGHTS)
    expected = distance.cdist(NEW, model.cluster_centers_, metric)
    assert_allclose(model.transform(form(NEW)), expected)
    assert_array_equal(model.predict(form(NEW)), expected.argmin(axis=1))
    assert model.score(form(X), sample_weight=WEIGHTS) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_medoids_keep_their_row_numbers_beside_weights_of_zero(metric):
    data = pairwise_distances(X) if metric == "precomputed" else X
    model = KLeaders(3, metric=metric, medoids=True, init=[30, 31, 32])
    model.fit(data, sample_weight=np.arange(60) >= 30)
    expected = gpuclust.kleaders(X[30:], 3, medoids=True, init=[0, 1, 2])
    assert_array_equal(model.medoid_indices_, expected.medoids + 30)
    assert_array_equal(model.labels_, TRUTH)
    with pytest.raises(ValueError, match=r"row 30 as a medoid.*weight is 0"):
        model.fit(data, sample_weight=np.arange(60) > 30)


def test_cross_validation_splits_a_matrix_both_ways():
    options = {"n_clusters": 3, "medoids": True, "random_state": 0}
    given = cross_val_score(KLeaders(metric="precomputed", **options), pairwise_distances(X), cv=2)
    assert_allclose(given, cross_val_score(KLeaders(**options), X, cv=2))


@pytest.mark.parametrize("init", ["k-means++", "random", [[0], [1], [5]]])
def test_too_few_distinct_rows_give_a_warning(backend, init):
    rows = [[0], [0], [0], [5], [5], [5]]
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows"):
        model = KLeaders(3, init=init, backend=backend).fit(rows)
    assert model.cluster_centers_[model.labels_].tolist() == rows
    assert (model.cluster_centers_.shape, model.inertia_) == ((3, 1), 0)
    assert_array_equal(model.predict(rows), model.labels_)


def test_a_function_gives_ten_starts_and_the_best_is_kept():
    starts = []

    def init(rows, n_clusters, random_state):
        starts.append(rows[random_state.permutation(len(rows))[:n_clusters]])
        return starts[-1]

    inertia = KLeaders(6, init=init, random_state=0).fit(X).inertia_
    each = [cluster.KMeans(6, init=start).fit(X).inertia_ for start in starts]
    assert (len(each), inertia) == (10, pytest.approx(min(each)))
    with pytest.warns(RuntimeWarning, match="n_init=4 counts as 1"):
        KLeaders(6, init=starts[0], n_init=4).fit(X)


def test_every_form_of_seed_repeats():
    def labels(seed):
        return KLeaders(9, random_state=seed, refine=False).fit_predict(X).tolist()

    assert labels(3) == gpuclust.kleaders(X, 9, random_state=3, refine=False).labels.tolist()
    for make in (np.random.RandomState, np.random.default_rng):
        assert labels(make(1)) == labels(make(1)) != labels(make(2))
    np.random.seed(1)  # noqa: NPY002
    assert labels(None) == labels(np.random.RandomState(1))


def test_predict_follows_reordered_centres():
    model = KLeaders(3, random_state=0).fit(X)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_array_equal(model.predict(X), 2 - model.labels_)


def test_verbose_shows_progress(capsys):
    KLeaders(3, verbose=1).fit(X)
    assert "k-leaders" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AgglomerativeClustering(connectivity=np.eye(59)), "for each of the 60 rows"),
        (AgglomerativeClustering(distance_threshold=1), "Exactly one"),
        (AgglomerativeClustering(None, distance_threshold=-1), "distance_threshold must"),
        (AgglomerativeClustering(None, distance_threshold=1, compute_full_tree=False), "full_tree"),
        (AgglomerativeClustering(compute_distances="no"), "compute_distances must"),
        (AgglomerativeClustering(61), "n_clusters must be from 1 to 60"),
        (AgglomerativeClustering(linkage="wart"), "linkage must be one of"),
        (AgglomerativeClustering(metric="cosine"), 'Euclidean.*linkage="average"'),
        (AgglomerativeClustering(metric="precomputed"), "square"),
        (AgglomerativeClustering(metric=np.abs), "square"),
        (AgglomerativeClustering(metric="clark", linkage="single"), "of X"),
        (KLeaders(algorithm="full"), "algorithm must"),
        (KLeaders(61), "n_samples=60"),
        (KLeaders(n_init=0), "n_init must"),
        (KLeaders(init="best"), "init must"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def test_grid_search_over_a_pipeline_in_two_processes():
    table = pd.DataFrame(PEOPLE)
    table.loc[[4, 40], "age"] = None
    steps = estimators.NearestImputer(), estimators.Standardiser()
    pipeline = make_pipeline(*steps, KLeaders(metric="gower", random_state=0, backend="numpy"))
    grid = {"kleaders__n_clusters": [2, 3, 5], "nearestimputer__backend": ["numpy"]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", cv=2, n_jobs=2)
    search.set_params(error_score="raise").fit(table, TRUTH)
    assert (search.best_params_["kleaders__n_clusters"], search.best_score_) == (3, 1)
    distances = search.best_estimator_.set_output(transform="pandas").transform(table)
    assert list(distances) == ["kleaders0", "kleaders1", "kleaders2"]


def test_without_scikit_learn_the_error_says_what_to_install():
    script = "import sys; sys.modules['sklearn'] = None; import gpuclust; gpuclust.estimators"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "needs scikit-learn. Install gpuclust with the extra sklearn" in done.stderr


@pytest.mark.parametrize("model", [KLeaders(3), estimators.VariationSelector()])
def test_numbered_columns_in_another_order_are_refused(model):
    table = pd.DataFrame(X)
    with pytest.raises(ValueError, match="columns 3, 2, 1, 0, but the fit had 0, 1, 2, 3"):
        model.fit(table).transform(table[[3, 2, 1, 0]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_functions_get_a_frame_of_numbers_as_an_array(frame):
    def metric(rows):
        return np.abs(rows[:, None] - rows).sum(axis=2)

    def init(rows, n_clusters, random_state):
        return rows[np.arange(n_clusters)]

    table = frame(dict(zip("abcd", X.T, strict=True)))
    for model in AgglomerativeClustering(3, metric=metric), KLeaders(3, init=init):
        assert_array_equal(model.fit_predict(table), TRUTH)


def test_sparse_rows_are_refused_by_centres_of_another_width():
    rows = sparse.csr_array(np.arange(18.0).reshape(6, 3))
    fit = KLeaders(2, random_state=0, backend="numpy").fit(rows)
    fit.cluster_centers_ = fit.cluster_centers_[:, :2]
    with pytest.raises(ValueError, match="must have the 2 columns of the fit, but has 3"):
        fit.transform(rows)


def test_a_tree_labels_new_rows_by_the_nearest_fitted_one():
    model = AgglomerativeClustering(3, linkage="average", metric="cosine").fit(rows := X.copy())
    rows[:] = 1  # The estimator has its own copy.
    D = distance.cdist(NEW, X, "cosine")
    assert_array_equal(model.predict(NEW), model.labels_[D.argmin(axis=1)])
    given = AgglomerativeClustering(3, linkage="average", metric="precomputed")
    assert_array_equal(given.fit(distance.cdist(X, X, "cosine")).predict(D), model.predict(NEW))


def test_small_branches_of_a_tree_are_no_clusters():
    rows = np.vstack([X, [99, 0, 0, 0]])
    model = AgglomerativeClustering(3, linkage="average", min_size=5).fit(rows)
    assert_array_equal(model.labels_, [*TRUTH, -1])
    assert model.n_clusters_ == len(model.central_rows()) == 3


def test_central_rows_have_the_least_summed_distances():
    D = distance.cdist(X, X, "cityblock")
    expected = [
        rows[D[rows][:, rows].sum(axis=1).argsort()[:4]] for rows in np.arange(60).reshape(20, 3).T
    ]
    model = AgglomerativeClustering(3, linkage="average", metric="cityblock").fit(X)
    assert_array_equal(model.central_rows(4), expected)
    assert_array_equal(model.set_params(metric="precomputed").fit(D).central_rows(4, D), expected)
    with pytest.raises(ValueError, match="Pass the X of the fit"):
        model.central_rows()
