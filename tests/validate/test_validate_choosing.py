import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn import metrics

from gpuclust import validate

SEEDS = range(3)


def choose_k(X, n_clusters=range(2, 7), **options):
    return validate.choose_k(X, n_clusters, **{"backend": "numpy", "n_draws": 10} | options)


def blobs(k, size, seed=0):
    """Unit Gaussians near the points of a grid, and their labels."""
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(k), size)
    centres = 10 * np.stack(np.divmod(np.arange(k), int(k**0.5) + 1), axis=1)
    centres = centres + rng.uniform(-1, 1, (k, 2))
    return centres[truth] + rng.normal(size=(k * size, 2)), truth


def cloud(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "uniform":
        return rng.random((120, 2))
    return rng.normal(size=(120, 4)) @ rng.normal(size=(4, 4))


@pytest.mark.parametrize("seed", SEEDS)
def test_finds_fifteen_blobs(seed):
    X, truth = blobs(15, 12, seed)
    found = choose_k(X, range(2, 21), n_draws=5, random_state=seed)
    assert (found.k, found.has_structure) == (15, True)
    assert metrics.adjusted_rand_score(truth, found.labels) > 0.98
    assert "k = 15" in found.reason


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["uniform", "gaussian"])
def test_one_cloud_has_no_structure_but_gets_labels(kind, seed):
    found = choose_k(cloud(kind, seed), random_state=seed)
    assert not found.has_structure
    assert "no evidence of groups" in str(found)
    assert len(set(found.labels)) == found.k > 1


@pytest.mark.parametrize(
    ("method", "metric"),
    [("kleaders", None), ("kleaders", "chebyshev"), ("average", "cityblock"), ("ward", "given")],
)
def test_other_methods_and_measures(method, metric):
    X, truth = blobs(4, 15)
    data, metric = (pdist(X), None) if metric == "given" else (X, metric)
    found = choose_k(data, method=method, metric=metric, n_draws=5)
    assert (found.k, found.has_structure) == (4, True)
    assert metrics.adjusted_rand_score(truth, found.labels) == 1


def test_kleaders_has_means_here_too():
    X = np.random.default_rng(0).normal(size=(200, 30))
    labels = choose_k(X, [3], method="kleaders", n_draws=5).labels
    means = np.array([X[labels == each].mean(axis=0) for each in range(3)])
    assert (metrics.pairwise_distances_argmin(X, means) == labels).all()


@pytest.mark.parametrize(("library", "method"), [(pd, "average"), (pl, "kleaders")])
def test_mixed_frames(library, method):
    X, truth = blobs(3, 20)
    X[5, 0] = np.nan
    frame = library.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": np.array(list("uuv"))[truth]})
    found = choose_k(frame, method=method, metric="gower", n_draws=5)
    assert (found.k, found.has_structure) == (3, True)
    assert "Cal.-Har." not in str(found)


def test_resamples_keep_the_scales_of_the_whole():
    X, truth = blobs(2, 20)
    X = np.column_stack([X[:, [1] * 20], np.arange(40) == 0])  # Often constant in a resample.
    assert validate.stability(X, truth, "ward", "seuclidean", backend="numpy").min() > 0.9


@pytest.mark.parametrize(("power", "method"), [(1, "complete"), (0.5, "ward")])
def test_distances_within_one_cloud_have_no_structure(power, method):
    D = pdist(cloud("uniform", 0), "cityblock") ** power
    assert not choose_k(D, method=method).has_structure


def test_the_table_holds_the_scores_of_the_cuts():
    X, _ = blobs(3, 20)
    found = choose_k(X, [5, 3], n_draws=5)
    assert [row.k for row in found.table] == [3, 5]
    assert found.sampling == ""
    for row in found.table:
        labels = hierarchy.fcluster(found.tree, row.k, "maxclust")
        assert row.silhouette == pytest.approx(metrics.silhouette_score(X, labels))
        assert row.calinski_harabasz == pytest.approx(metrics.calinski_harabasz_score(X, labels))
        assert row.davies_bouldin == pytest.approx(metrics.davies_bouldin_score(X, labels))
        assert row.smallest == np.bincount(labels)[1:].min()


def test_outliers_neither_decide_k_nor_hide_clusters():
    X, truth = blobs(3, 30)
    found = choose_k(np.vstack([X, [[900, 900], [901, 900]]]))
    assert found.table[0].only_outliers and found.table[0].silhouette > 0.95
    assert (found.k, found.has_structure) == (4, True)
    assert metrics.adjusted_rand_score(truth, found.labels[:-2]) == 1
    assert "2 outlying rows" in found.reason


def test_outliers_are_no_structure():
    X = np.vstack([cloud("uniform", 0), [[50, 50]]])
    assert not choose_k(X).has_structure
    found = choose_k(X, [2], n_draws=5)
    assert (found.k, found.has_structure, found.labels.max()) == (1, False, 0)


def test_a_sample_is_seeded_and_declared():
    X, _ = blobs(3, 40)
    first, again, other = (
        choose_k(X, n_draws=5, sample_size=50, random_state=s) for s in (1, 1, 2)
    )
    assert first.table == again.table != other.table
    assert (first.k, len(first.labels)) == (3, 120)
    assert "120 rows: 50 for silhouettes" in str(first)


@pytest.mark.parametrize("method", ["ward", "kleaders"])
def test_candidates_stop_at_the_distinct_rows(method):
    found = choose_k(np.repeat([[0], [5], [9]], 8, axis=0), method=method, n_draws=5)
    assert [row.k for row in found.table] == [2, 3]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(9), {"n_clusters": 5}, "must list the candidates"),
        (np.eye(9), {"n_clusters": [1, 2]}, "at least 2"),
        (np.eye(9), {"method": "best"}, "Unknown method"),
        (np.eye(2), {}, "2 rows, too few"),
        (np.ones((9, 2)), {}, "only 1 distinct row"),
    ],
)
def test_bad_requests_are_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        choose_k(X, **options)


def test_stability_is_the_mean_best_jaccard_overlap():
    X, seen = cloud("uniform", 0)[:30], []

    def recluster(part, k):
        labels = hierarchy.fcluster(hierarchy.linkage(part, "average"), k, "maxclust")
        seen.append([set(part[labels == label, 0]) for label in set(labels)])
        return labels

    labels = recluster(X, 3)
    actual = validate.stability(X, labels, recluster, n_resamples=8)
    clusters, *resamples = seen

    def best(cluster, found):
        drawn = cluster & set.union(*found)
        return max(len(drawn & new) / len(drawn | new) for new in found)

    assert len(resamples) == 8
    assert_allclose(actual, [np.mean([best(c, found) for found in resamples]) for c in clusters])
    for data in (X, pdist(X)):
        by_name = validate.stability(data, labels, "average", n_resamples=8, backend="numpy")
        assert_array_equal(by_name, actual)


@pytest.mark.parametrize("method", ["ward", "kleaders"])
def test_real_clusters_are_stable_and_arbitrary_halves_are_not(method):
    X, truth = blobs(3, 30)
    labels = np.where(np.arange(90) < 15, 3, truth)
    X[30:] = X[30:] / 20 + 50 * truth[30:, None]
    overlaps = validate.stability(X, labels, method, n_resamples=10, backend="numpy")
    assert_array_equal(overlaps[[1, 2]], 1)
    assert overlaps[[0, 3]].max() < 0.6


def test_stability_leaves_out_the_rows_that_a_cut_set_apart():
    X, truth = blobs(2, 30)
    X, labels = np.vstack([X, [[90, 90], [-90, 70], [70, -90]]]), [*truth, -1, -1, -1]
    overlaps = validate.stability(X, labels, "average", n_resamples=8, backend="numpy")
    assert_array_equal(overlaps, [np.nan, 1, 1])
    with pytest.raises(ValueError, match="no cluster to judge"):
        validate.stability(X, np.full(len(X), -1))


def test_stability_names_a_bad_pair_by_its_rows_in_the_whole_table():
    X, truth = blobs(2, 20)
    X[30, 0] = X[35, 1] = np.nan
    with pytest.raises(ValueError, match="rows 30 and 35"):
        validate.stability(X, truth, missing="pairwise", backend="numpy")
