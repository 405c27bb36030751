"""What the main jobs may ask of a GPU: launches, waits, bytes, and rows that need a second look."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpuclust as g
from gpuclust._measuring import read_rows
from gpuclust_kernels.cuda_backend import seeding
from gpuclust_kernels.cuda_backend.backend import CudaBackend
from gpuclust_kernels.cuda_backend.launcher import Launcher, open_launcher
from gpuclust_kernels.cuda_backend.pairwise import STEPS_PER_PAIR
from gpuclust_kernels.cuda_backend.routes import Routes
from gpuclust_kernels.selection import open_numba
from simulated_gpu.controls import watching

pytestmark = pytest.mark.simulated

N = 1500
SCALED_DOWN = Routes(fewest_to_mirror=1024, queries_to_sample=64, most_to_screen_all=64)


def table(kind, n_rows=N, n_features=32):
    random = np.random.default_rng(3)
    centres = random.uniform(-10, 10, (5, n_features)) * (kind == "clustered")
    X = centres[random.integers(5, size=n_rows)] + random.normal(size=(n_rows, n_features))
    return X.astype(np.float32)


def watch(cupy, job, X, *arguments, routes=None, **options):
    backend, rows = CudaBackend(open_launcher(None), open_numba, on_trial=True), cupy.asarray(X)
    backend.gpu.routes = routes or backend.gpu.routes
    with watching() as activity:
        job(rows, *arguments, backend=backend, **options)
    return activity


def screened(activity, name):
    return sum(stop - first for _, _, _, first, stop, *_ in activity.arguments_of(name))


def pairs_bounded(activity):
    """A block of a mirror meets all the points in its range of offsets, its own included."""
    plain = activity.arguments_of("screen_halves") + activity.arguments_of("screen_points")
    count = sum((each[4] - each[3]) * each[7] for each in plain)
    for name, side in ("mirror_halves", 256), ("mirror_points", 128):
        for _, _, n, _, _, first, stop, *_ in activity.arguments_of(name):
            left = n - np.arange(0, n, side)
            count += (left.clip(max=side) * (left.clip(first, stop) - first)).sum()
    return count


def rechecked(activity):
    """Rows whose new candidates are measured."""
    return sum(each[8] for each in activity.arguments_of("rank_candidates") if np.ndim(each[10]))


def rounded(activity):
    return sum(each[6] for each in activity.arguments_of("round_points"))


def pairs_weighed(activity):
    return sum(each[5] * each[6] for each in activity.arguments_of("sum_savings"))


def searched_in_full(activity):
    launches = activity.arguments_of("nearest_centroids") + activity.arguments_of("nearest_rows")
    return sum(each[-10] - each[-11] for each in launches)


@pytest.mark.parametrize("kind", ["gaussian", "clustered"])
@pytest.mark.parametrize(
    ("method", "metric", "launches", "waits", "screens"),
    [
        ("ward", "euclidean", 560, 105, 3.2),
        ("average", "cosine", 680, 125, 3.2),
        ("single", "euclidean", 120, 35, 3),
    ],
)
def test_trees_on_centroids(cupy, kind, method, metric, launches, waits, screens):
    routes = Routes(most_to_screen_all=0)
    activity = watch(cupy, g.linkage, table(kind), method, metric, routes=routes)
    assert len(activity.log) < launches and activity.waits < waits
    assert screened(activity, "screen_halves") < screens * N
    assert screened(activity, "screen_points") + searched_in_full(activity) < 0.05 * N
    assert activity.bytes_to_device + activity.bytes_to_host < 90 * N


@pytest.mark.parametrize(("method", "metric"), [("ward", "euclidean"), ("average", "cosine")])
def test_a_round_of_few_clusters_waits_once(cupy, method, metric):
    activity = watch(cupy, g.linkage, table("gaussian"), method, metric)
    n_rounds = activity.launches["record_pairs"]
    assert n_rounds < 50 and activity.waits < n_rounds + 12 and len(activity.log) < 8.5 * n_rounds
    assert rounded(activity) == screened(activity, "screen_halves") < 11 * N


@pytest.mark.parametrize(
    ("method", "metric", "n_features", "pairs", "launches", "waits", "rechecks"),
    [
        ("single", "euclidean", 32, 0.56, 90, 28, 1.1),
        ("single", "euclidean", 8, 0.56, 62, 23, 1.1),
        ("average", "cosine", 32, 1.0, 450, 80, 2.3),
        ("ward", "euclidean", 32, 1.45, 690, 115, 3.2),
    ],
)
def test_large_searches_bound_each_pair_once(
    cupy, method, metric, n_features, pairs, launches, waits, rechecks
):
    n, routes = 4096, SCALED_DOWN
    X = table("gaussian", n, n_features)
    activity = watch(cupy, g.linkage, X, method, metric, routes=routes)
    assert n * n / 2 < pairs_bounded(activity) < pairs * n * n
    assert len(activity.log) < launches and activity.waits < waits
    assert n <= rechecked(activity) < rechecks * n and searched_in_full(activity) < 0.01 * n
    assert activity.bytes_to_device + activity.bytes_to_host < 60 * n


def test_halves_decide_a_tree_of_384_features(cupy):
    n, X = 1024, table("gaussian", 1024, 384)
    activity = watch(cupy, g.linkage, X, "average", "cosine", routes=SCALED_DOWN)
    assert len(activity.log) < 380 and activity.waits < 70
    assert pairs_bounded(activity) < 1.35 * n * n and rechecked(activity) < 2.8 * n
    assert screened(activity, "screen_points") + searched_in_full(activity) < 0.01 * n
    assert activity.bytes_to_device + activity.bytes_to_host < 470 * n  # Mostly the frame's sample.


@pytest.mark.parametrize(
    ("kind", "n_features", "min_samples", "launches", "screens"),
    [
        ("gaussian", 32, 30, 80, 0.02),
        ("clustered", 32, 15, 80, 1.05),
        ("clustered", 3, 5, 125, 1.1),
    ],
)
def test_hdbscan_screens_the_rows_that_lists_leave(
    cupy, kind, n_features, min_samples, launches, screens
):
    X, routes = table(kind, N, n_features), Routes(fewest_to_list=N)
    activity = watch(cupy, g.hdbscan, X, min_samples=min_samples, routes=routes)
    assert len(activity.log) < launches and activity.waits < 40
    assert sum(each[5] for each in activity.arguments_of("list_screened")) < screens * N
    assert searched_in_full(activity) < 0.01 * N
    assert activity.bytes_to_device + activity.bytes_to_host < 220 * N


@pytest.mark.parametrize(("kind", "searches"), [("gaussian", 0.01), ("clustered", 1.05)])
def test_single_linkage_without_a_filter_starts_from_a_join(cupy, kind, searches):
    routes = Routes(fewest_to_list=N)
    activity = watch(cupy, g.linkage, table(kind), "single", "cityblock", routes=routes)
    assert len(activity.log) < 80 and activity.waits < 35
    assert searched_in_full(activity) < searches * N


@pytest.mark.parametrize(
    ("method", "launches", "waits"), [("complete", 600, 170), ("average", 1100, 290)]
)
def test_trees_on_a_matrix(cupy, method, launches, waits):
    activity = watch(cupy, g.linkage, table("gaussian"), method)
    assert len(activity.log) < launches and activity.waits < waits
    assert activity.launches["fill_distances"] == 1
    assert activity.bytes_to_device + activity.bytes_to_host < 60 * N


@pytest.mark.parametrize(
    ("method", "launches", "waits"), [("complete", 570, 170), ("average", 1050, 280)]
)
def test_trees_with_room_for_half_of_the_matrix(cupy, method, launches, waits):
    activity = watch(cupy, g.linkage, table("gaussian"), method, memory_limit=2 * N * N)
    assert activity.launches["sort_heaps"] == activity.launches["pool_pairs"] == 1  # One pass.
    assert len(activity.log) < launches and activity.waits < waits
    assert sum(each[-1] for each in activity.arguments_of("measure_listed")) < 5 * N
    assert activity.bytes_to_device + activity.bytes_to_host < 750 * N


@pytest.mark.parametrize("kind", ["gaussian", "clustered"])
def test_k_means_rounds_its_rows_once(cupy, kind):
    X = table(kind, 4200)
    activity = watch(cupy, g.kleaders, X, 64, init=X[:64], max_iter=5, tol=0)
    assert rounded(activity) == len(X) + 6 * 64
    assert len(activity.log) < 6 * 13 and activity.waits < 6 * 8
    assert screened(activity, "screen_halves") <= 6 * len(X)
    assert searched_in_full(activity) < 0.01 * 6 * len(X)
    assert activity.bytes_to_device + activity.bytes_to_host < 65 * len(X)


def test_halves_decide_k_means_of_128_features(cupy):
    X, k = table("gaussian", 4200, 128), 256
    activity = watch(cupy, g.kleaders, X, k, init=X[:k], max_iter=2, tol=0)
    assert rounded(activity) == len(X) + 3 * k
    assert len(activity.log) < 3 * 13 and activity.waits < 3 * 8
    assert screened(activity, "screen_points") + searched_in_full(activity) < 0.003 * len(X)
    assert activity.bytes_to_device + activity.bytes_to_host < 320 * len(X)  # Mostly the leaders.


def test_k_means_with_seeding_and_refinement_fetches_nothing_for_each_row(cupy):
    X = table("gaussian", 4200, 16)
    activity = watch(cupy, g.kleaders, X, 12, max_iter=10)
    assert activity.launches["confirm_second"] >= 5 and activity.launches["sum_by_label"] >= 4
    assert len(activity.log) < 680 and activity.waits < 460
    assert rounded(activity) < 1.25 * len(X)
    # The variance takes one search of all rows, for a single leader.
    assert searched_in_full(activity) < 1.02 * len(X)
    assert activity.bytes_to_device < 45 * len(X) and activity.bytes_to_host < 33 * len(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_leaders_that_halves_cannot_tell_apart_are_screened_in_float32(cupy, dtype):
    X = (table("gaussian", 4200, 16) + 3000 * (np.arange(4200) % 2)[:, None]).astype(dtype)
    backend = CudaBackend(open_launcher(None), on_trial=True)
    backend.gpu.bytes_per_part = 1 << 17
    rows, factors = backend.load(read_rows(X, "euclidean", {})), np.linspace(1, 1.1, 24)
    D, assignment = cdist(X, X[:24]), backend.assignment(rows)
    with watching() as activity:
        assignment.assign(X[:24])
        second = assignment.second_nearest(X[:24], factors)
    assert searched_in_full(activity) < 0.1 * len(X)
    assert_array_equal(assignment.labels, D.argmin(axis=1))
    assert_allclose(second.own.get(), D.min(axis=1), rtol=1e-6)
    D[np.arange(len(X)), assignment.labels] = np.inf
    assert_allclose(second.other.get(), (D * factors).min(axis=1), rtol=1e-6)
    assert_array_equal(second.labels.get(), (D * factors).argmin(axis=1))

    with watching() as activity:  # The second screen's bounds have given the rows their slacks.
        assignment.assign(X[:24])
    assert screened(activity, "screen_halves") < 0.1 * len(X)


def test_rounds_of_seeding_measure_few_of_their_pairs(cupy):
    X, k = table("gaussian", 4200, 96), 160
    activity = watch(cupy, g.kleaders, X, k, max_iter=1, refine=False)
    assert pairs_weighed(activity) < 0.16 * len(X) * 7 * k  # Each leader has 7 candidates.
    assert searched_in_full(activity) < 0.01 * len(X)
    assert rounded(activity) < len(X) + 12 * k
    assert len(activity.log) < 560 and activity.waits < 350
    assert activity.bytes_to_host < 350_000  # Mostly the leaders and their sums.


def test_late_steps_of_seeding_measure_few_rows(cupy, monkeypatch):
    monkeypatch.setattr(seeding, "FEWEST_CELLS_TO_SCREEN_A_STEP", 0)
    X, k = table("gaussian", 4200, 64), 48
    activity = watch(cupy, g.kleaders, X, k, max_iter=1, refine=False)
    assert activity.launches["flag_helped"] == k - 20  # From four leaders for each of 5 candidates.
    assert pairs_weighed(activity) < 0.5 * len(X) * 5 * k
    assert len(activity.log) < 470 and activity.waits < 370


def test_medoids_sum_a_batch_of_candidates_in_one_launch(cupy):
    X = table("clustered", 600)
    activity = watch(cupy, g.kleaders, X, 5, metric="chebyshev")
    assert activity.launches["sum_capped"] <= 8  # One for each batch.
    assert len(activity.log) < 55 and activity.waits < 75
    assert activity.bytes_to_device + activity.bytes_to_host < 450 * len(X)


def test_all_clusters_find_their_medoids_in_one_launch(cupy):
    options = {"metric": "chebyshev", "init": np.arange(200), "max_iter": 3, "refine": False}
    activity = watch(cupy, g.kleaders, table("gaussian", N, 4), 200, **options)
    assert activity.launches["sum_own"] == 3 and not activity.launches["sum_capped"]
    assert len(activity.log) < 22 and activity.waits < 35
    assert activity.bytes_to_device + activity.bytes_to_host < 410 * N


def test_silhouettes_fetch_two_numbers_a_row(cupy):
    activity = watch(cupy, g.silhouette, table("gaussian"), np.arange(N) % 200)
    assert activity.launches == {"sum_capped": 1, "pick_clusters": 1} and activity.waits < 8
    assert activity.bytes_to_host < 25 * N and activity.bytes_to_device < 50 * N


def test_bands_of_silhouettes_send_the_clusters_once(cupy, monkeypatch):
    monkeypatch.setattr("gpuclust.validate.silhouettes.ROWS_PER_BAND", N // 10)
    activity = watch(cupy, g.silhouette, table("gaussian"), np.arange(N) % 20)
    assert activity.launches == {"sum_capped": 10, "pick_clusters": 10} and activity.waits < 25
    assert activity.bytes_to_device < 50 * N


def test_a_launch_of_sums_counts_a_whole_tile_for_each_small_cluster(cupy, monkeypatch):
    most_tiles, steps_per_tile = 1000, 64 * 64 * (32 + STEPS_PER_PAIR)
    monkeypatch.setattr(Launcher, "steps_per_launch", most_tiles * steps_per_tile)
    activity = watch(cupy, g.silhouette, table("gaussian", 600), np.arange(600) // 2)
    assert max(each.grid[0] for each in activity.log) <= most_tiles


def test_a_card_without_tensor_cores_uses_differences(cupy, monkeypatch):
    monkeypatch.setattr("gpuclust_kernels.cuda_backend.launcher.started_architecture", lambda _: 70)
    activity = watch(cupy, g.linkage, table("gaussian", 300), "ward")
    assert screened(activity, "screen_points") >= 300 and not activity.launches["screen_halves"]
