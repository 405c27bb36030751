import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_samples

import gpuclust
from gpuclust.analysis.findings import STEPS
from gpuclust.analysis.model import clustering
from support.analyses import (
    PENGUINS,
    analyze,
    blobs,
    naive_gower,
    nearest_gower_means,
    same,
    survey,
)
from support.analyses import brief_checks as brief_checks


def test_the_example_gives_the_species():
    known, table = {"describe": ["species", "island", "sex"]}, pd.read_csv(PENGUINS)
    found = gpuclust.analyze(PENGUINS, **known)
    assert (found.n_clusters, found.has_structure, found.left_out) == (3, True, {"year": "date"})
    assert np.flatnonzero(found.labels < 0).tolist() == [3, 271]
    assert gpuclust.validate.adjusted_rand(found.labels, table.species) > 0.85
    assert found.warnings == []
    steps = list(dict.fromkeys(choice.step for choice in found.choices))
    assert steps == [step for step in STEPS if step != "gaps"]
    assert_array_equal(found.labels[found.profile.typical_rows], [0, 1, 2])
    assert_array_equal(pickle.loads(pickle.dumps(found)).predict(PENGUINS), found.labels)
    for frame in table, pl.read_csv(PENGUINS):
        assert_array_equal(analyze(frame, 3, **known).labels, found.labels)
        assert_array_equal(found.predict(frame), found.labels)


@pytest.mark.parametrize("name", ["numpy", "numba"])
def test_numbers_are_standardised_cut_by_ward_and_refined_by_k_means(name):
    table, _ = blobs(60, spread=15)
    table = (table * [1, 10, 100, 1000]).assign(owner=np.arange(60) % 4 // 3 * 7 + 1)
    X = ((table - table.mean()) / table.std(ddof=0)).assign(owner=table.owner // 8).to_numpy()
    found = analyze(table, 4, backend=name)
    Z = hierarchy.linkage(X, "ward")
    branches = hierarchy.fcluster(Z, 4, "maxclust")
    means = np.array([X[branches == branch].mean(axis=0) for branch in range(1, 5)])
    assert_allclose(found.values, X, atol=1e-12)
    assert_allclose(found.tree[:, 2], Z[:, 2])
    assert same(found.tree_labels, branches[found.tree_rows])
    assert same(found.tree_labels, hierarchy.fcluster(found.tree, found.cut_height, "distance"))
    assert same(found.labels, KMeans(4, init=means, tol=0).fit(X).labels_)
    assert 0 < found.n_moved < 20
    assert (np.diff(found.sizes) <= 0).all()
    assert_allclose(found.silhouettes, silhouette_samples(X, found.labels), atol=1e-10)
    assert_allclose([use.share for use in found.columns], X.var(axis=0) / X.var(axis=0).sum())


@pytest.mark.parametrize("name", ["numpy", "numba"])
def test_mixed_tables_get_ward_on_the_root_of_gower(name):
    table = survey(90, gaps=0).assign(x=np.random.default_rng(1).random(90)).drop(columns="e")
    found, parts = analyze(table, 7, backend=name, weights={}), naive_gower(table, table)
    Z = hierarchy.linkage(squareform(np.sqrt(parts.mean(axis=0))), "ward")
    assert_allclose(found.tree[:, 2], Z[:, 2])
    assert found.n_moved > 0
    assert_array_equal(found.labels, nearest_gower_means(table, table, found.labels))
    assert_allclose([use.share for use in found.columns], parts.sum(axis=(1, 2)) / parts.sum())
    widths = silhouette_samples(parts.mean(axis=0), found.labels, metric="precomputed")
    assert_allclose(found.silhouettes, widths, atol=1e-10)


def test_the_tree_follows_the_rows_of_the_table():
    table, _ = blobs(60)
    found = analyze(table, 3, refine=False)
    assert_allclose(found.tree, hierarchy.linkage(found.values, "ward"))
    assert_array_equal(found.tree_labels, found.labels)
    table.iloc[7] = np.nan
    part = analyze(table, 3, refine=False, tree_size=40)
    assert (np.diff(part.tree_rows) > 0).all()
    assert_allclose(part.tree, hierarchy.linkage(part.values[part.tree_rows], "ward"))
    assert_array_equal(part.tree_labels, part.labels[part.tree_rows])


@pytest.mark.parametrize("beta", [None, -0.6])
def test_the_flexible_method(beta):
    found = analyze(blobs(40, spread=9)[0], 3, method="flexible", beta=beta)
    expected = gpuclust.linkage(found.values, "flexible", beta=beta or -0.25)
    assert_allclose(found.tree, expected)
    assert_array_equal(found.tree_labels, found.labels)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "jaccard", "hamming"])
def test_constant_coordinates_count_where_they_change_the_distances(metric):
    X = np.random.default_rng(0).random((12, 30))
    X = np.column_stack([X if metric.startswith("co") else X < 0.5, np.ones(12), np.zeros(12)])
    found = analyze(X, 2, metric=metric, method="single")
    assert_allclose(found.tree[:, 2], hierarchy.linkage(X, "single", metric)[:, 2])
    assert_array_equal(found.predict(X), found.labels)
    assert "<h2" in found._repr_html_().replace("&lt;", "<")


def test_arrays_stay_unscaled_and_say_if_that_looks_wrong():
    X = blobs()[0].to_numpy() * [1, 1, 1, 1000]
    found = analyze(X, 3)
    assert_array_equal(found.values, X)
    assert any("scale='standardise'" in text for text in found.warnings)
    assert any("'column 3' makes up 100%" in text for text in found.warnings)


def test_described_columns_are_profiled_but_not_used():
    table, truth = blobs()
    found = analyze(table.assign(spend=100.0 * truth), 3, describe=["spend"])
    assert_array_equal(found.tree, analyze(table, 3).tree)
    assert sorted(found.profile.traits[-1].means) == [0, 100, 200]


def test_weights_centring_and_threshold():
    table, _ = blobs(40, spread=9)
    X = table.to_numpy() - table.to_numpy().mean(axis=1, keepdims=True)
    Z = hierarchy.linkage(pdist(X, w=[4, 1, 0, 1]), "ward")
    options = {"scale": "none", "centre_rows": True, "weights": {"a": 4, "c": 0}}
    found = analyze(table, threshold=40, **options)
    assert same(found.labels, hierarchy.fcluster(Z, 40, "distance"))
    assert (found.cut_height, found.columns[2].share) == (40, 0)


def test_selection_names_what_it_drops():
    table, _ = blobs(spread=40)
    found = analyze(table.assign(twin=table.a * 2), 2, select="hellwig")
    assert list(found.left_out) == ["twin"]
    assert "satellite of a" in found.left_out["twin"]


def test_given_distances():
    X = blobs(40, spread=9)[0].to_numpy()
    D, names = squareform(pdist(X)), [f"p{row}" for row in range(40)]
    expected = hierarchy.fcluster(hierarchy.linkage(X, "average"), 3, "maxclust")
    named = pd.DataFrame(D, names, names).reset_index()
    for table in D, pdist(X), named:
        found = analyze(table, 3, metric="precomputed")
        assert same(found.labels, expected)
        assert_array_equal(found.predict(table), found.labels)
    assert_array_equal(found.predict(cdist(X[:5] + 0.01, X)), found.labels[:5])
    assert_array_equal(analyze(D[::-1, ::-1], 3, metric="precomputed").labels, found.labels[::-1])
    with pytest.raises(ValueError, match="metric='precomputed'"):
        analyze(named)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_the_map_of_a_plane_keeps_its_distances(metric):
    X = blobs(30, width=2)[0].to_numpy() @ [[1, 2, 3], [0, 1, -1]]
    found = analyze(pdist(X) if metric == "precomputed" else X, 3, metric=metric)
    assert_allclose(pdist(found.coordinates), pdist(X), atol=1e-8)
    assert sum(found.map_shares) == pytest.approx(1)


def test_long_steps_report_their_progress():
    calls = []
    analyze(survey(), 2, progress=lambda done, total: calls.append(done / total))
    assert 0 <= min(calls) < max(calls) == 1


def test_too_many_rows_are_refused_with_a_route(monkeypatch):
    monkeypatch.setattr(clustering, "MOST_ROWS", 50)
    with pytest.raises(ValueError, match="tree_size=50000 builds the tree on a sample"):
        analyze(survey())


@pytest.mark.parametrize(
    ("rows", "k", "expected"),
    [
        ([[0.0], [1]], None, [0, 1]),
        ([[0.0], [1], [7]], None, [0, 0, 1]),
        ([[0], [0], [0], [5], [5], [5]], None, [0, 0, 0, 1, 1, 1]),
        ([[0.0], [1], [3], [7]], 1, [0, 0, 0, 0]),
        ([[0.0], [1], [3], [7]], 4, [0, 1, 2, 3]),
        ([[1.7e9], [1.7e9 + 1], [1.7e9 + 10], [1.7e9 + 11]], 2, [0, 0, 1, 1]),
        ([[1, "u"], [None, "u"], [9, None], [9, "v"], [2, "u"]], 2, [0, 0, 1, 1, 0]),
    ],
)
def test_tiny_tables(rows, k, expected):
    found = analyze(rows, k)
    assert found.labels.tolist() == expected
    assert str(found).startswith(f"{max(expected) + 1} cluster")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2, "threshold": 1}, "not both"),
        ({"k": 200}, "there are only"),
        ({"columns": ["z"]}, "no column 'z'"),
        ({"weights": {"a": -1}}, "weight of 'a'"),
        ({"weights": {"a": 2}, "ignore": "a"}, "not clustered on"),
        ({"scale": "standardise"}, "by its range"),
        ({"metric": "cityblock", "method": "ward"}, "method='average'"),
        ({"metric": "cityblock", "refine": True}, "have means"),
        ({"metric": "euclidean", "columns": ["a", "colour"]}, "cannot compare the categories"),
        ({"metric": "correlation", "columns": list("ab"), "scale": "none"}, r"table's row \d+ is"),
        ({"method": "kleaders", "threshold": 1}, "needs a tree"),
        ({"beta": -0.5}, "needs method='flexible'"),
        ({"method": "flexible", "beta": 1}, "below 1"),
        ({"gaps": "regression"}, "gaps='nearest'"),
        ({"types": {"colour": ["red", "green"]}}, "'blue' in row"),
        ({"types": {"colour": "ordinal"}}, "List its levels"),
        ({"types": {"colour": "binary"}}, "not binary"),
        ({"metric": "precomputed"}, "take as many columns"),
    ],
)
def test_errors_say_what_to_do(options, message):
    with pytest.raises(ValueError, match=message):
        analyze(survey(), **options)


def test_rows_go_by_their_names():
    table, truth = blobs(12, 2)
    names = np.array([f"town\x1b{letter}" for letter in "abcdefghijkl"], object)
    D = pd.DataFrame(squareform(pdist(table)), columns=names)
    for found in (
        analyze(table.assign(town=names), 2),
        analyze(table.set_index(names), 2),
        analyze(D, 2, metric="precomputed"),
    ):
        assert_array_equal(found.row_names, names)
        typical = names[found.profile.typical_rows[0]]
        assert found.to_dict()["clusters"][0]["typical_name"] == typical
        assert f"0  town\\x1b{typical[-1]}, town" in str(found)
    assert analyze(table.assign(town=names), 2, ignore="town").row_names is None
    assert_array_equal(found.predict(D[names[::-1]]), found.labels)
    assert same(found.labels, truth)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_of_lists_can_be_ignored(library):
    table = library.DataFrame({"x": [1.0, 2, 8, 9], "tags": [[1], [2], [1, 2], [3]]})
    for options in {"ignore": "tags"}, {"columns": "x"}:
        assert analyze(table, 2, **options).predict(table).tolist() == [0, 0, 1, 1]
    with pytest.raises(TypeError, match=r"ignore=\['tags'\]"):
        analyze(table)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[1, 2]] * 3, {}, "All rows are the same"),
        ([[1, 2], [3, 4], [5, 7]], {"metric": "jaccard"}, "finds all rows equal"),
        ([[1], [2], [4], [8]], {"k": 3, "tree_size": 2}, "Raise tree_size"),
        ([[1, 2], [3, 4]], {"columns": [0, 1], "describe": [1]}, "is in both"),
    ],
)
def test_hopeless_requests_name_their_cause(rows, options, message):
    with pytest.raises(ValueError, match=message):
        analyze(rows, **options)


def test_long_descriptions_are_wrapped():
    table = blobs(30)[0].add_suffix(" as measured in the spring survey")
    assert max(map(len, str(analyze(table, 3)).splitlines())) <= 100


def test_the_command_numbers_columns_whose_names_cannot_be_typed(tmp_path):
    blobs(20)[0].rename(columns={"c": "two\x1bparts"}).to_csv(tmp_path / "t.csv", index=False)
    assert analyze(tmp_path / "t.csv", 2, ignore=[0, 2]).command.endswith("--ignore a,3")
