"""Data that once took quadratic time gives the right tree, from a bounded amount of work."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust.hierarchy import spanning_tree
from gpuclust_kernels.numba_backend.backend import NumbaBackend
from gpuclust_kernels.numba_backend.neighbours import codes, index, routes
from gpuclust_kernels.numba_backend.spatial import boruvka
from support.trees import assert_same_tree

N = 1500
RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(N, 3))
TWO_ONES = (RNG.random((N, 60)).argsort(axis=1) < 2) * 1.0
STALLING = {
    "even steps": (np.arange(1.0, N + 1)[:, None], None),
    "growing gaps": (np.arange(1.0, N + 1)[:, None] ** 2, None),
    "skewed weights": (PLAIN, RNG.lognormal(0, 3, N)),
    "two ones": (TWO_ONES, None),
    "many lengths": (RNG.normal(size=(N, 24)) * RNG.lognormal(0, 1, (N, 1)), None),
    "skewed weights of longer rows": (RNG.normal(size=(N, 9)), RNG.lognormal(0, 3, N)),
}


@pytest.fixture
def measured(monkeypatch):
    """How many pairs each search of a k-d tree has measured exactly."""
    counts, search = [], index.CentroidIndex.search_tree

    def counting(*given):
        counts.append((found := search(*given))[1])
        return found

    monkeypatch.setattr(index.CentroidIndex, "search_tree", counting)
    return counts


@pytest.mark.parametrize("kind", STALLING)
@pytest.mark.parametrize(
    ("method", "metric"),
    [("ward", "euclidean"), ("average", "sqeuclidean"), ("weighted", "sqeuclidean")],
)
def test_a_chain_finishes_what_stalls_rounds(monkeypatch, kind, method, metric):
    monkeypatch.setattr(routes, "LEAST_TO_SAVE", np.inf)
    monkeypatch.setattr(NumbaBackend, "fewest_rows_for_kdtree", 0)
    X, weights = STALLING[kind]
    expected = gpuclust.linkage(gpuclust.pdist(X, metric), method, sample_weight=weights)
    actual = gpuclust.linkage(X, method, metric, sample_weight=weights, backend="numba")
    assert_same_tree(actual, expected)


@pytest.mark.parametrize("method", ["ward", "centroid"])
@pytest.mark.parametrize("power", [1, 2])
def test_even_steps_and_growing_gaps_take_linear_work(method, power):
    X, pauses = np.arange(100_000.0)[:, None] ** power, []
    gpuclust.linkage(X, method, backend="numba", progress=lambda *_: pauses.append(1))
    assert len(pauses) < 70  # Rounds report once each, and loops after a fixed amount of work.


@pytest.mark.parametrize(
    "kind", ["a code among levels", "a code among numbers", "a small tight group", "far halves"]
)
@pytest.mark.parametrize("method", ["single", "ward"])
def test_far_groups_are_not_measured_pair_by_pair(measured, kind, method):
    n, rng = 12_000, np.random.default_rng(1)
    X, is_far = rng.normal(size=(n, 3)), rng.random((n, 1)) < 0.05
    X = {
        "a code among levels": np.where(is_far & [True, False, False], 999, X * [0, 1, 1]),
        "a code among numbers": np.where(is_far & [True, False, False], 9999, X),
        "a small tight group": np.where(is_far, 1e4 + 1e-4 * X, X),
        "far halves": X + 1e8 * (np.arange(n) % 2)[:, None],
    }[kind]
    gpuclust.linkage(X, method, backend="numba")
    assert sum(measured) < 25 * n


def test_parallel_slabs_are_joined_without_a_full_search_from_each_row(measured):
    n, rng = 20_000, np.random.default_rng(1)
    X = np.column_stack([rng.normal(size=(n, 2)), 10.0 * rng.integers(4, size=n)])
    gpuclust.linkage(X, "single", backend="numba")
    assert sum(measured) < 8 * n


def very_far(kind, n):
    """The distances between the groups all tie, or differ only in their last bits."""
    rng = np.random.default_rng(1)
    X, is_far = rng.normal(size=(n, 3)), rng.random((n, 3)) < 0.08
    if kind == "scattered codes":
        return np.where(is_far, 1e20, X)
    if kind == "far halves":
        return X + 1e13 * (np.arange(n) % 2)[:, None]
    return np.where(is_far & [True, False, False], float(kind), X)


VERY_FAR = ["1e9", "1e12", "1e20", "scattered codes", "far halves"]


@pytest.mark.parametrize("kind", VERY_FAR)
def test_groups_whose_pairs_all_tie_are_not_measured_pair_by_pair(measured, kind):
    n = 12_000
    gpuclust.linkage(very_far(kind, n), "single", backend="numba")
    assert sum(measured) < 100 * n


@pytest.mark.parametrize("kind", VERY_FAR)
def test_the_tie_rule_joins_very_far_groups(kind):
    X = very_far(kind, N)
    ours, expected = (spanning_tree(X, backend=each) for each in ("numba", "numpy"))
    assert_array_equal(ours.edges, expected.edges)
    assert_same_tree(*(gpuclust.linkage(X, "ward", backend=each) for each in ("numba", "numpy")))


@pytest.mark.parametrize("kind", ["plain", "levels", "slabs"])
def test_bands_of_any_size_give_one_spanning_tree(monkeypatch, kind):
    slabs = np.column_stack([PLAIN[:, 1:], 10 * np.round(PLAIN[:, 0])])
    X = {"plain": PLAIN, "levels": np.round(3 * PLAIN), "slabs": slabs}[kind]
    monkeypatch.setattr(boruvka, "ROWS_PER_TASK", 100)
    ours, expected = (spanning_tree(X, backend=each) for each in ("numba", "numpy"))
    assert_array_equal(ours.edges, expected.edges)


def test_a_change_of_index_midway_changes_no_tree(monkeypatch):
    X, dtypes, build = RNG.normal(size=(N, 19)), [], index.build_tree
    X[:, 0] = 300 * RNG.integers(3, size=N)
    monkeypatch.setattr(index, "build_tree", lambda *a: dtypes.append(a[-1]) or build(*a))
    monkeypatch.setattr(routes, "LEAST_TO_SAVE", 0)
    monkeypatch.setattr(routes, "tree_building_cost", lambda *_: -np.inf)
    assert_same_tree(gpuclust.linkage(X, backend="numba"), gpuclust.linkage(X, backend="numpy"))
    assert dtypes == [np.float32, np.float64]


@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
def test_shorter_lists_among_ties_change_no_tree(monkeypatch, method):
    lengths, make = [], index.new_shortlists
    monkeypatch.setattr(index, "new_shortlists", lambda *a: lengths.append(a[1]) or make(*a))
    monkeypatch.setattr(routes, "LEAST_TO_SAVE", 0)
    monkeypatch.setattr(routes, "cheapest_screen", screen_whatever_it_costs)
    monkeypatch.setattr(NumbaBackend, "fewest_rows_for_kdtree", 0)
    X = (np.random.default_rng(2).random((700, 150)).argsort(axis=1) < 2) * 1.0
    expected = gpuclust.linkage(gpuclust.pdist(X), method)
    assert_same_tree(gpuclust.linkage(X, method, backend="numba"), expected)
    assert lengths[-1] == index.LENGTH_AMONG_TIES


def screen_whatever_it_costs(*given):
    job = given[-1](codes.CODE_TYPES[0])
    index.run_screening(job, index.NO_CAPS, index.no_progress)
    return job


def test_close_pairs_in_far_groups():
    X = RNG.normal(size=(N, 40)) + 1e4 * RNG.normal(size=(3, 40))[RNG.integers(3, size=N)]
    found = gpuclust.pairs_within(X, 6.5, backend="numba")
    assert found.nnz > 100
    assert_array_equal(found.toarray() > 0, (cdist(X, X) <= 6.5) & ~np.eye(N, dtype=bool))
