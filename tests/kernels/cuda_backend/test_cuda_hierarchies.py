"""The CUDA schedules give the reference's trees, and keep their promises about work."""

from functools import cache, partial
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from gpuclust import linkage, pdist
from gpuclust._measuring import read_rows
from gpuclust.comparison.trees import first_wrong_merge
from gpuclust_kernels.cuda_backend import filtering, schedules
from gpuclust_kernels.cuda_backend.backend import CudaBackend
from gpuclust_kernels.cuda_backend.launcher import open_launcher
from gpuclust_kernels.cuda_backend.pooled import DeviceMeasurer
from gpuclust_kernels.cuda_backend.routes import Routes
from gpuclust_kernels.formulas.linkages import LINKAGES
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.hierarchy.pooling import RowClusters
from gpuclust_kernels.numba_backend.pooled import planning
from simulated_gpu.controls import watching
from support.trees import FORMS, METHODS, assert_same_tree, datasets, hub, without_own_distance

DATA = datasets(300, seed=1)
LOW_DIMENSIONAL = ["plane", "decimal", "grid", "growing gaps", "far away", "two scales"]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@cache
def reference(name, method, metric):
    return linkage(DATA[name], method, metric, backend="numpy")


def watch_linkage(*arguments, routes=None):
    backend = CudaBackend(open_launcher(None), on_trial=True)  # The self-test is not counted.
    backend.gpu.routes = routes or backend.gpu.routes
    with watching() as activity:
        Z = linkage(*arguments, backend=backend)
    return Z, activity


def pairs_screened(activity):
    def count(arguments):
        first, stop, n_targets, *marks = arguments[3:5] + arguments[7:8] + arguments[14:]
        if not marks or np.isscalar(marks[0]):
            return (stop - first) * n_targets
        return np.unpackbits(marks[0].get().view(np.uint8)).sum() * filtering.POINTS_PER_TILE**2

    launches = activity.arguments_of("screen_points") + activity.arguments_of("screen_halves")
    return sum(map(count, launches))


def pairs_measured(activity):
    launches = activity.arguments_of("nearest_centroids")
    return sum((each[-10] - each[-11]) * each[-8] for each in launches)


@pytest.mark.parametrize(("method", "metric"), FORMS)
def test_shortlists_give_the_references_trees(cuda, method, metric):
    names = {"centroid": list(DATA)[::2], "median": list(DATA)[1::2]}.get(method, DATA)
    cuda.gpu.routes = cuda.gpu.routes._replace(most_to_screen_all=0)
    for name in names:  # Greedy steps are slow on the CPU, so those two split the data sets.
        Z = linkage(DATA[name], method, metric, backend=cuda)
        assert_same_tree(Z, reference(name, method, metric))


@pytest.mark.parametrize(("method", "metric"), [("ward", "euclidean"), ("average", "cosine")])
def test_screening_all_clusters_in_each_round_changes_no_tree(cuda, method, metric):
    X = normal(300, 12).astype(np.float32)
    for table in X, np.round(X), X[:, :3], X + 2000 * (X[:, :1] > 0).astype(np.float32):
        cuda.gpu.routes = cuda.gpu.routes._replace(most_to_screen_all=0)
        expected = linkage(table, method, metric, backend=cuda)
        cuda.gpu.routes = cuda.gpu.routes._replace(most_to_screen_all=200)
        assert_array_equal(linkage(table, method, metric, backend=cuda), expected)


@pytest.mark.parametrize("method", METHODS)
def test_matrices_give_the_references_trees(cuda, method):
    for name in ("blobs", "standardised", "grid"):
        Z = linkage(pdist(DATA[name], backend="numpy"), method, backend=cuda)
        assert_same_tree(Z, reference(name, method, "euclidean"))


@pytest.mark.parametrize(("method", "metric"), [FORMS[0], FORMS[3], FORMS[5]])
def test_bounding_boxes_change_no_tree(cuda, monkeypatch, method, metric):
    cuda.gpu.routes = cuda.gpu.routes._replace(fewest_to_prune=1, most_to_screen_all=0)
    monkeypatch.setattr(filtering, "MOST_QUERIES_PER_BAND", 128)
    for name in LOW_DIMENSIONAL:
        Z = linkage(DATA[name], method, metric, backend=cuda)
        assert_same_tree(Z, reference(name, method, metric))


@pytest.mark.parametrize(
    ("method", "metric"),
    [
        ("ward", "euclidean"),
        ("single", "sqeuclidean"),
        ("average", "cosine"),
        ("median", "euclidean"),
    ],
)
def test_bounding_each_pair_once_changes_no_tree(cuda, method, metric):
    X, plain = normal(300, 12).astype(np.float32), cuda.gpu.routes._replace(most_to_screen_all=16)
    for table in X, np.round(X), X * 1e-15, X[:, :7]:
        cuda.gpu.routes = plain
        expected = linkage(table, method, metric, backend=cuda)
        cuda.gpu.routes = plain._replace(fewest_to_mirror=20, queries_to_sample=16)
        assert_array_equal(linkage(table, method, metric, backend=cuda), expected)


@pytest.mark.parametrize("n_rounds", [0, 3])
@pytest.mark.parametrize(
    ("method", "metric"), [("ward", "euclidean"), FORMS[6], ("average", "euclidean")]
)
def test_greedy_order_takes_over_from_rounds(cuda, monkeypatch, method, metric, n_rounds):
    monkeypatch.setattr(schedules, "STEPS_PER_CLUSTER", 0)
    monkeypatch.setattr(schedules, "FREE_ROUNDS", n_rounds)
    cuda.gpu.busy_blocks = 1 + n_rounds
    for name in ("blobs", "survey"):
        Z = linkage(DATA[name], method, metric, backend=cuda)
        assert_same_tree(Z, reference(name, method, metric))


@pytest.mark.parametrize(
    ("n_features", "method", "metric", "params"),
    [
        (170, "average", "cosine", {}),
        (170, "single", "correlation", {}),
        (20, "ward", "euclidean", {"w": np.arange(20.0)}),
        (20, "centroid", "seuclidean", {}),
        (20, "single", "cityblock", {}),
        (20, "ward", "precomputed", {}),
    ],
)
def test_weights_and_other_metrics(cuda, n_features, method, metric, params):
    X, weights = normal(270, n_features), np.random.default_rng(2).uniform(0.1, 9, 270)
    y = pdist(X, backend="numpy") if metric == "precomputed" else X
    actual, expected = (
        linkage(y, method, metric, sample_weight=weights, backend=backend, **params)
        for backend in (cuda, "numpy")
    )
    assert_same_tree(actual, expected)


@pytest.mark.parametrize("method", ["single", "average", "median", "ward"])
def test_float32_merges_closest_pairs(cuda, method):
    X = (1000 + DATA["blobs"]).astype(np.float32)
    Z = linkage(X, method, backend=cuda)
    assert first_wrong_merge(Z, pdist(X.astype(float), backend="numpy"), method, 1e-5) is None


@pytest.mark.parametrize(
    ("method", "metric"), [("ward", "euclidean"), ("average", "cosine"), ("median", "precomputed")]
)
def test_float32_ties_go_through_the_exact_kernels(cuda, method, metric):
    distances = partial(pdist, backend="numpy")
    X = np.vstack([np.eye(20), -np.eye(20), normal(30, 20)]).astype(np.float32)
    given, named = (X, metric) if metric != "precomputed" else (distances(X), "euclidean")
    Z = linkage(given, method, metric, backend=cuda)
    assert first_wrong_merge(Z, distances(X.astype(float), named), method, 1e-5) is None


@pytest.fixture
def passes(monkeypatch):
    """Makes passes over however few rows, and lists the calls that reach the device."""
    calls = []

    def record(name, method):
        monkeypatch.setattr(DeviceMeasurer, name, lambda *a: calls.append(name) or method(*a))

    monkeypatch.setattr(planning.Planner, "is_worth_a_pass", lambda self, m, *_: m > 30)
    monkeypatch.setattr(planning, "LONGEST", 12)
    for name in "k_nearest", "nearest_clusters", "merge_clusters":
        record(name, getattr(DeviceMeasurer, name))
    return calls


def with_room(cuda, n_bytes):
    cuda.gpu.routes = cuda.gpu.routes._replace(matrix_share=n_bytes / cuda.gpu.total_memory())
    return cuda


@pytest.mark.parametrize(
    ("method", "name"), [("complete", "survey"), ("average", "blobs"), ("weighted", "plane")]
)
def test_passes_give_the_references_trees(cuda, passes, method, name):
    Z = linkage(DATA[name], method, backend=with_room(cuda, 300_000))
    assert_same_tree(Z, reference(name, method, "euclidean"))
    assert passes[:2] == ["k_nearest", "nearest_clusters" if name == "blobs" else "k_nearest"]


@pytest.mark.parametrize("metric", ["gower", without_own_distance])
def test_passes_take_any_metric_and_weights(cuda, passes, metric):
    X, weights = normal(90, 4), np.linspace(1, 5, 90)
    X[::3, 1] = np.nan if metric == "gower" else X[::3, 1]
    actual, expected = (
        linkage(X, "average", metric, sample_weight=weights, backend=backend)
        for backend in (with_room(cuda, 40_000), "numpy")
    )
    assert_same_tree(actual, expected)
    assert passes[0] == "nearest_clusters"


@pytest.mark.parametrize("X", [np.eye(60), hub(60)])
def test_a_chain_takes_over_where_passes_stall(cuda, passes, X):
    Z = linkage(X, "average", "euclidean", backend=with_room(cuda, 0))
    assert_same_tree(Z, linkage(X, "average", "euclidean", backend="numpy"))
    assert passes[-1] == "merge_clusters"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_clusters_that_are_left_merge_in_a_matrix(cuda, dtype):
    X, sizes = normal(90, 3).astype(dtype), np.array([1, 40, 2, 9, 1, 10, 27])
    starts = np.r_[0, sizes.cumsum()]
    clusters = RowClusters(read_rows(X, "euclidean", {}), starts, 1 / sizes.repeat(sizes), False)
    job = Job(LINKAGES["average"], sizes * 1.0)
    merges = DeviceMeasurer(cuda, cuda.gpu, 10_000, cuda.try_out).merge_clusters(clusters, job)
    means = [cdist(a, b).mean() for a, b in combinations(np.split(X, starts[1:-1]), 2)]
    expected = linkage(means, "average", sample_weight=sizes, backend="numpy")
    assert_allclose(np.sort(merges.heights), expected[:, 2], rtol=1e-6)


@pytest.mark.simulated
def test_a_device_too_small_for_the_matrix_builds_the_tree(cuda, cupy, passes):
    X, pool = normal(1000, 2), cupy.cuda.MemoryPool()
    linkage(X[:9], "complete", backend=cuda)  # The self-test needs room too.
    pool.set_limit(6_000_000)
    with cupy.cuda.using_allocator(pool.malloc):
        Z = linkage(X, "complete", backend=cuda)
    assert_same_tree(Z, hierarchy.linkage(X, "complete"))


def test_the_memory_limit_applies_to_linear_memory_too(cuda):
    with pytest.raises(MemoryError, match=r"300 rows needs .* but memory_limit is 100 kB"):
        linkage(DATA["blobs"], "complete", memory_limit="100kB", backend=cuda)
    with pytest.raises(MemoryError, match=r"300 rows needs .* but memory_limit is 100 kB"):
        linkage(DATA["blobs"], "ward", memory_limit="100kB", backend=cuda)


@pytest.mark.simulated
@pytest.mark.parametrize("method", ["single", "ward"])
def test_most_searches_are_not_repeated(method):
    n = 2000
    _, activity = watch_linkage(normal(n, 32), method, routes=Routes(most_to_screen_all=0))
    assert pairs_screened(activity) < 2.2 * n * n
    assert pairs_measured(activity) < 0.01 * n * n


@pytest.mark.simulated
def test_shortlists_spare_greedy_order_most_repeated_searches(monkeypatch):
    monkeypatch.setattr(schedules, "MOST_STEPS_PER_BATCH", 8)
    _, activity = watch_linkage(normal(400, 32), "centroid")
    assert activity.launches["greedy_centroids"] < 1.3 * 400


@pytest.mark.simulated
def test_differences_take_over_where_products_are_blind():
    X = normal(500, 12) + 2000 * (np.arange(500) % 2)[:, None]
    Z, activity = watch_linkage(X, "ward", routes=Routes(fewest_to_screen_again=1))
    assert_same_tree(Z, linkage(X, "ward", backend="numpy"))
    assert pairs_measured(activity) < 0.1 * 500 * 500


@pytest.mark.simulated
@pytest.mark.parametrize("method", ["single", "ward"])
def test_bounding_boxes_skip_most_pairs_in_the_plane(method):
    n = 5000
    X = normal(n, 2) + 30 * (np.arange(n) % 2)[:, None]
    routes = Routes(fewest_to_prune=256, most_to_screen_all=64)
    Z, activity = watch_linkage(X, method, routes=routes)
    assert pairs_screened(activity) < 0.6 * n * n
    assert_same_tree(Z, hierarchy.linkage(X, method))


@pytest.mark.simulated
@pytest.mark.parametrize("method", ["centroid", "median", "ward", "complete", "single"])
def test_the_host_does_not_wait_for_each_merge(method):
    n = 590
    X = np.c_[np.cumsum(np.arange(n))]  # One pair a round at first.
    _, activity = watch_linkage(X, method)
    assert activity.waits < (20 if method in ("centroid", "median") else n * 0.75)
    assert activity.bytes_to_host < 40 * n


@pytest.mark.simulated
@pytest.mark.parametrize("method", ["centroid", "complete"])
def test_equal_distances_take_few_steps(method):
    Z, activity = watch_linkage(np.eye(150), method, "euclidean")
    assert_array_equal(Z[:, 3], np.arange(2, 151))
    assert activity.launches["greedy_centroids"] + activity.launches["greedy_matrix"] <= 300


def test_ctrl_c_is_noticed_between_batches_of_steps(cuda):
    def interrupt(done, total):
        reports.append(done)
        raise KeyboardInterrupt

    reports, cuda.gpu.steps_per_launch = [], 1 << 20
    with pytest.raises(KeyboardInterrupt):
        linkage(DATA["plane"], "centroid", backend=cuda, progress=interrupt)
    assert 0 < reports[0] < 30
