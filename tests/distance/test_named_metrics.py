"""The metrics of maps, genes and molecules, packed bits, and narrow floats."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn import cluster, metrics

import gpuclust as g
from gpuclust import estimators

RANDOM = np.random.default_rng(0)
PLACES = RANDOM.uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (60, 2))
TOWNS = np.radians([[0, 180], [89, 0], [-33, 18]]).repeat(400, 0) + RANDOM.normal(
    0, 0.003, (1200, 2)
)
COUNTS = RANDOM.poisson(0.7, (40, 30))
BITS = RANDOM.random((50, 128)) < 0.3


def test_haversine(backend):
    expected = metrics.pairwise.haversine_distances(PLACES)
    assert_allclose(g.cdist(PLACES, PLACES, "haversine", backend=backend), expected, atol=1e-13)
    extremes = g.cdist(
        [[0, 0]], [[0, 1e-12], [0, np.pi - 1e-9], [0, np.pi]], "haversine", backend=backend
    )
    assert_allclose(extremes[0], [1e-12, np.pi - 1e-9, np.pi], rtol=1e-14)


@pytest.mark.parametrize(("rows", "message"), [([[52, 13]] * 2, "radians"), (COUNTS, "30 columns")])
def test_haversine_refuses_degrees_and_other_widths(rows, message):
    with pytest.raises(ValueError, match=message):
        g.pdist(rows, "haversine")


def test_searches_on_the_sphere():
    D = metrics.pairwise.haversine_distances(TOWNS)
    found = g.knn(TOWNS, 3, "haversine", backend="numba")[0]
    assert_allclose(found, np.sort(D)[:, 1:4], atol=1e-13)
    Z = g.linkage(TOWNS, "single", "haversine", backend="numba")
    assert_allclose(Z, hierarchy.linkage(squareform(D, checks=False)), atol=1e-13)
    fit = g.hdbscan(TOWNS, 20, metric="haversine", backend="numba")
    assert_allclose(fit.core_distances, np.sort(D)[:, 19], atol=1e-13)


@pytest.mark.parametrize(
    "options",
    [{"metric": "haversine"}, {"metric": "mahalanobis", "metric_params": {"V": [[2, 1], [1, 3]]}}],
)
def test_density_estimators_match_scikit_learn(options):
    rows, options = TOWNS[::5], options | {"algorithm": "ball_tree"}
    ours, theirs = (each.DBSCAN(0.002, **options).fit(rows) for each in (estimators, cluster))
    assert_array_equal(ours.labels_, theirs.labels_)
    ours, theirs = (
        each.HDBSCAN(20, copy=True, **options).fit(rows) for each in (estimators, cluster)
    )
    assert metrics.adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_allclose(ours.linkage_matrix_[:, 2], theirs._single_linkage_tree_["value"])


def test_a_covariance_may_be_a_frame():
    frame = pd.DataFrame(PLACES, columns=["a", "b"])
    assert_allclose(g.pdist(frame, "mahalanobis", V=frame.cov()), g.pdist(frame, "mahalanobis"))


def test_spearman_pearson_and_tanimoto(backend):
    def found(metric):
        return g.cdist(COUNTS, COUNTS, metric, backend=backend)

    assert_allclose(found("spearman"), 1 - stats.spearmanr(COUNTS, axis=1)[0], atol=1e-14)
    assert_allclose(found("pearson"), 1 - np.corrcoef(COUNTS), atol=1e-14)
    least, most = (fold(COUNTS[:, None], COUNTS).sum(axis=2) for fold in (np.minimum, np.maximum))
    assert_allclose(found("tanimoto"), 1 - least / most, atol=1e-14)


def test_tanimoto_is_jaccard_on_bits_and_refuses_negative_counts():
    bits = np.r_[BITS, np.zeros((2, 128), bool)]
    assert_allclose(g.pdist(bits, "tanimoto"), g.pdist(bits, "jaccard"))
    with pytest.raises(ValueError, match="Row 1 of X has a negative"):
        g.pdist([[1, 2], [1, -1]], "tanimoto")


@pytest.mark.parametrize("metric", ["jaccard", "tanimoto", "hamming", "russellrao", "yule"])
@pytest.mark.parametrize(("n_bits", "order"), [(128, "big"), (67, "big"), (67, "little")])
def test_packed_rows(metric, n_bits, order, backend):
    packed = np.packbits(BITS[:, :n_bits], axis=1, bitorder=order)
    found = g.pdist(packed, metric, packed=True, n_bits=n_bits, backend=backend)
    assert_allclose(found, g.pdist(BITS[:, :n_bits], metric, backend="numpy"))


def test_choosing_k_for_packed_rows():
    choose = partial(g.validate.choose_k, n_clusters=[2, 3], method="complete", n_draws=5)
    found = choose(np.packbits(BITS, axis=1), metric="jaccard", packed=True)
    assert_allclose(found.table, choose(BITS, metric="jaccard").table)


def test_packed_rows_are_read_in_place():
    from gpuclust._measuring import read_rows

    packed = np.packbits(BITS, axis=1)
    assert np.shares_memory(read_rows(packed, "jaccard", {"packed": True}).blocks[0], packed)


@pytest.mark.parametrize("make", [estimators.HDBSCAN, estimators.KLeaders])
def test_packed_fits_predict_after_saving(make, tmp_path):
    packed, options = np.packbits(BITS, axis=1), {"metric": "jaccard"}
    options |= {"random_state": 0} if make is estimators.KLeaders else {"min_cluster_size": 2}
    g.save(make(metric_params={"packed": True}, **options).fit(packed[:40]), tmp_path / "model")
    expected = make(**options).fit(BITS[:40]).predict(BITS)
    assert_array_equal(g.load(tmp_path / "model").predict(packed), expected)


@pytest.mark.parametrize(
    ("rows", "metric", "params", "message"),
    [
        (BITS, "jaccard", {}, "bytes from 0 to 255"),
        (COUNTS - 1, "jaccard", {}, "bytes from 0 to 255"),
        (sparse.csr_array(BITS), "jaccard", {}, "need no packing"),
        (COUNTS, "cosine", {}, "metric for bits"),
        (COUNTS, "dice", {"w": np.ones(30)}, "takes no w"),
        (COUNTS, "dice", {"n_bits": 30}, "from 233 to 240"),
        (np.full((2, 1), 255), "dice", {"n_bits": 5}, "more than n_bits"),
    ],
)
def test_packed_refusals(rows, metric, params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        g.pdist(rows, metric, packed=True, **params)


@pytest.mark.parametrize("share", [0.02, 0.5])
def test_bytes_that_look_packed_are_pointed_out(share):
    random = np.random.default_rng(1)
    packed = np.packbits(random.random((30, 2048)) < share, axis=1)
    with pytest.warns(UserWarning, match="packed=True"):
        g.knn(packed, 2, "jaccard")
    with pytest.warns(UserWarning, match="packed=True"):
        g.pdist(pd.DataFrame(packed), "tanimoto")
    for make in estimators.HDBSCAN, estimators.DBSCAN, estimators.KLeaders:
        with pytest.warns(UserWarning, match="packed=True"):
            make(metric="jaccard").fit(packed)
    pixels = random.integers(256, size=(30, 200)) * (random.random((30, 200)) < 0.2)
    with warnings.catch_warnings(action="error"):
        g.pdist(packed, "jaccard", packed=False)
        for rows in COUNTS, pixels, 255 * BITS:
            g.pdist(rows.astype(np.uint8), "jaccard")


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_widens_to_float32(name):
    pytest.importorskip("ml_dtypes")
    rows = PLACES.astype(name)
    assert_array_equal(g.pdist(rows), g.pdist(rows.astype(np.float32)), strict=True)
    assert g.kleaders(rows, 2).leaders.dtype == np.float32
    assert estimators.KMeans(2).fit(rows).cluster_centers_.dtype == np.float32


@pytest.mark.parametrize(("typed", "meant"), [("cosin", "cosine"), ("Manhatten", "manhattan")])
def test_an_unknown_metric_suggests_the_nearest(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        g.pdist(PLACES, typed)
