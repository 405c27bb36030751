"""knn, pairs_within and the passes on the device: their answers, and what they may ask of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpuclust as g
from gpuclust._measuring import read_rows
from gpuclust_kernels.cuda_backend import cluster_pairs, joining, neighbours
from gpuclust_kernels.cuda_backend.backend import CudaBackend
from gpuclust_kernels.cuda_backend.launcher import open_launcher
from gpuclust_kernels.formulas.ties import tie_keys
from gpuclust_kernels.hierarchy.pooling import RowClusters
from gpuclust_kernels.runtime import NonFiniteDistanceError, no_progress, to_host
from simulated_gpu.controls import watching

pytestmark = pytest.mark.gpu


def normal(n_rows, n_features, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_features)).astype(np.float32)


def opened(**routes):
    backend = CudaBackend(open_launcher(None), on_trial=True)
    backend.gpu.routes = backend.gpu.routes._replace(**routes)
    return backend


def eager():
    return opened(fewest_to_filter=1, fewest_to_prune=1, most_listed_share=0.3)


TABLES = {
    "wide": normal(700, 20),
    "streamed": normal(400, 130),
    "plane": normal(700, 2),
    "grid": np.round(normal(700, 3)),
    "copies": np.ones((400, 12), np.float32),
    "too close for halves": normal(500, 12) + np.float32(3000) * (np.arange(500) % 2 == 0)[:, None],
    "the same in float64": normal(500, 21) + 3000.0 * (np.arange(500) % 2 == 0)[:, None],
    "too close for float32": normal(400, 12) + 1e9 * (np.arange(400) % 2 == 0)[:, None],
    "outlier": np.r_[normal(499, 12), np.full((1, 12), 1e9, np.float32)],
}


@pytest.mark.parametrize("has_queries", [False, True])
@pytest.mark.parametrize("name", TABLES)
def test_searches_give_the_bits_of_cdist(name, has_queries, monkeypatch):
    monkeypatch.setattr(joining, "MOST_PAIRS_PER_LIST", 1)
    monkeypatch.setattr(joining, "MOST_FLAGS", 25)
    X, backend = TABLES[name], eager()
    queries = X[:290] + (name != "copies") * np.float32(0.5) if has_queries else None
    D = g.cdist(queries if has_queries else X, X, backend=backend)
    if not has_queries:
        np.fill_diagonal(D, np.inf)
    distances, indices = g.knn(X, 7, queries=queries, backend=backend)
    assert_array_equal(indices, tie_keys(D).argsort(kind="stable")[:, :7])
    assert_array_equal(distances, np.take_along_axis(D, indices, axis=1))

    threshold = np.median(distances[:, -1])
    pairs = g.pairs_within(X, threshold, queries=queries, backend=backend).tocoo()
    assert_array_equal(pairs.coords, np.nonzero(threshold >= D))
    assert_array_equal(pairs.data, D[threshold >= D])


@pytest.mark.parametrize(
    ("metric", "params"),
    [("minkowski", {"p": 3}), ("chebyshev", {}), ("cosine", {}), ("canberra", {})],
)
def test_other_metrics_in_distant_groups(metric, params):
    X = normal(300, 70).astype(float) + 4 * normal(3, 70, seed=1)[np.arange(300) % 3]
    D = cdist(X, X, metric, **params) + np.diag(np.full(300, np.inf))
    distances, indices = g.knn(X, 3, metric, backend=eager(), **params)
    assert_array_equal(indices, D.argsort()[:, :3])
    assert_allclose(distances, np.sort(D)[:, :3], rtol=1e-12)


@pytest.mark.parametrize("k", [1, 150, 299])
def test_any_number_of_neighbours(k, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_NEIGHBOURS", 299)
    X = np.round(4 * normal(300, 3))
    D = cdist(X, X, "cityblock") + np.diag(np.full(300, np.inf))
    distances, indices = g.knn(X, k, "cityblock", backend=eager())
    assert_array_equal(indices, D.argsort(kind="stable")[:, :k])
    assert_array_equal(distances, np.sort(D)[:, :k])


@pytest.mark.parametrize("n_features", [2, 12])
def test_a_far_pair_that_overflows_is_not_skipped(n_features):
    X = normal(400, n_features)
    X[:200] += np.float32(1e20)
    backend = eager()
    with pytest.raises(NonFiniteDistanceError):
        backend.k_nearest(None, backend.load(read_rows(X, "euclidean", {})), 1, no_progress)


def clusters_of(backend, X, sizes, is_largest):
    starts, shares = np.r_[0, sizes.cumsum()], np.random.default_rng(1).uniform(1, 2, len(X))
    shares /= np.add.reduceat(shares, starts[:-1]).repeat(sizes)
    return RowClusters(backend.load(read_rows(X, "euclidean", {})), starts, shares, is_largest)


@pytest.mark.parametrize("rows_per_piece", [64, 1024])
@pytest.mark.parametrize("is_largest", [True, False])
def test_distances_between_uneven_clusters(is_largest, rows_per_piece):
    sizes = np.array([1, 70, 1, 1, 9, 2, 64, 130, 3, *[1] * 70, 33, 32, 65, 2])
    X, backend = np.sort(normal(sizes.sum(), 5), axis=0), opened(rows_per_piece=rows_per_piece)
    clusters = clusters_of(backend, X, sizes, is_largest)
    D, pool, firsts = cdist(X, X), np.maximum if is_largest else np.add, clusters.starts[:-1]
    D = D if is_largest else D * clusters.shares * clusters.shares[:, None]
    D = pool.reduceat(pool.reduceat(D, firsts), firsts, axis=1)
    np.fill_diagonal(D, 0)
    assert_allclose(to_host(cluster_pairs.square_of_clusters(backend.gpu, clusters)), D, rtol=1e-6)
    np.fill_diagonal(D, np.inf)
    values, indices = cluster_pairs.nearest_clusters(backend.gpu, clusters, 4, no_progress)
    assert_array_equal(indices, D.argsort()[:, :4])
    assert_allclose(values, np.sort(D)[:, :4], rtol=1e-6)
    again = cluster_pairs.nearest_clusters(backend.gpu, clusters, 4, no_progress, list_bytes=0)
    assert_array_equal(again[0], values)


@pytest.mark.parametrize("is_largest", [True, False])
@pytest.mark.parametrize(("scale", "least_share"), [(1, 1), (1e-36, 1), (1e36, 1), (1e-9, 1e-40)])
def test_float32_distances_pool_as_in_float64(cuda, scale, least_share, is_largest):
    sizes = np.array([1, 70, 1, 9, 2, 130, 3])
    X, starts = normal(sizes.sum(), 5) * np.float32(scale), np.r_[0, sizes.cumsum()]
    X[starts[:-1]] = 0  # Where the other shares are tiny, so are the means.
    shares = np.random.default_rng(1).uniform(1, 2, len(X)) * least_share
    shares[starts[:-1]] = 1
    shares /= np.add.reduceat(shares, starts[:-1]).repeat(sizes)
    clusters = RowClusters(cuda.load(read_rows(X, "chebyshev", {})), starts, shares, is_largest)
    D, pool = g.cdist(X, X, "chebyshev", backend=cuda).astype(float), np.maximum
    if not is_largest:
        D, pool = D * shares * shares[:, None], np.add
    D = pool.reduceat(pool.reduceat(D, starts[:-1]), starts[:-1], axis=1)
    np.fill_diagonal(D, np.inf)
    values, _ = cluster_pairs.nearest_clusters(cuda.gpu, clusters, 4, no_progress)
    assert_allclose(values, np.sort(D)[:, :4], rtol=1e-13)


@pytest.mark.large
@pytest.mark.parametrize("shape", [(40_000, 24), (200_000, 2)])
def test_many_blocks_at_once_find_what_the_cpu_finds(shape):
    X = np.round(100 * normal(*shape))  # Both backends sum these squares exactly.
    distances, indices = g.knn(X, 15, "sqeuclidean", backend="numba")
    threshold = np.median(distances[:, 0])
    pairs = g.pairs_within(X, threshold, "sqeuclidean", backend="numba")
    for _ in range(2):
        assert_array_equal(g.knn(X, 15, "sqeuclidean", backend="cupy"), (distances, indices))
        found = g.pairs_within(X, threshold, "sqeuclidean", backend="cupy")
        assert_array_equal(found.indices, pairs.indices)


# Budgets


def watch(job, *arguments, **options):
    with watching() as activity:
        job(*arguments, **options)
    return activity


def tiles_measured(activity):
    return sum(each.grid[0] for each in activity.log if each.name in ("find_pairs", "pool_pairs"))


def tiles_screened(activity):
    """In a self-join, whose last tiles have fewer after them."""
    count = 0
    for arguments in activity.arguments_of("screen_pairs"):
        band, n_tiles = joining.TileBand(*arguments[-10:-5]), arguments[8] // joining.SIDE
        stops = np.minimum(band.stop_offset, n_tiles - np.arange(band.first_tile, band.stop_tile))
        count += (stops - band.first_offset).sum()
    return count


def rechecked(activity):
    return sum(each[-1] for each in activity.arguments_of("measure_listed"))


@pytest.mark.simulated
def test_knn_screens_each_pair_once_at_most(cupy):
    n, k = 4096, 5
    activity = watch(g.knn, cupy.asarray(normal(n, 32)), k, backend=opened())
    assert len(activity.log) <= 36 and activity.waits <= 16
    assert tiles_measured(activity) <= 8 * 64 and tiles_screened(activity) <= 56 * 57 // 2
    assert rechecked(activity) < 2 * k * n and activity.launches["round_points"] == 1
    assert activity.bytes_to_host < (8 * k + 9) * n
    assert activity.bytes_to_device < (12 * k + 1) * n  # The result, for a CuPy caller.


@pytest.mark.simulated
def test_halves_decide_15_neighbours_in_384_features(cupy):
    n, k = 2048, 15
    activity = watch(g.knn, cupy.asarray(normal(n, 384)), k, backend=opened())
    assert len(activity.log) <= 32 and activity.waits <= 16
    assert tiles_measured(activity) <= 16 * 32 and tiles_screened(activity) == 16 * 17 // 2
    assert rechecked(activity) < 0.5 * k * n


@pytest.mark.simulated
def test_close_pairs_recheck_little_more_than_they_find(cupy):
    X = cupy.asarray(normal(4096, 32))
    with watching() as activity:
        n_pairs = g.pairs_within(X, 5, backend=opened()).nnz // 2
    assert len(activity.log) <= 4 and activity.waits <= 8
    assert (tiles_measured(activity), tiles_screened(activity)) == (0, 64 * 65 // 2)
    assert 4096 < n_pairs <= rechecked(activity) < 1.03 * n_pairs
    assert activity.bytes_to_device + activity.bytes_to_host < 17 * n_pairs + 9 * 4096


@pytest.mark.simulated
@pytest.mark.parametrize(
    ("job", "size", "launches", "waits", "tiles"),
    [(g.knn, 5, 60, 30, 1000), (g.pairs_within, 0.03, 8, 12, 500)],
)
def test_boxes_skip_most_of_the_8256_tiles_in_the_plane(cupy, job, size, launches, waits, tiles):
    activity = watch(job, cupy.asarray(normal(8192, 2)), size, backend=opened())
    assert len(activity.log) <= launches and activity.waits <= waits
    assert tiles_measured(activity) < tiles and activity.bytes_to_host < 45 * 8192


@pytest.mark.simulated
def test_a_screen_that_is_blind_does_not_start_over_for_each_part(monkeypatch):
    monkeypatch.setattr(joining, "MOST_PAIRS_PER_LIST", 1 << 14)
    n, backend = 4096, opened()
    backend.gpu.steps_per_launch = 1 << 26
    X = normal(n, 12) + np.float32(3000) * (np.arange(n) % 2 == 0)[:, None]
    with watching() as activity:
        pairs = g.pairs_within(X, 1.5, backend=backend)
    assert tiles_screened(activity) < 2 * 2080 and len(activity.log) < 25
    assert_array_equal(pairs.indices, g.pairs_within(X, 1.5, backend="numpy").indices)


@pytest.mark.simulated
@pytest.mark.parametrize("tensor_cores", [True, False])
def test_float64_rows_that_halves_cannot_tell_apart_are_screened_in_float32(tensor_cores):
    n, backend = 4096, opened(tensor_cores=tensor_cores)
    backend.gpu.steps_per_launch = 1 << 24
    X = normal(n, 12) + 3000.0 * (np.arange(n) % 2 == 0)[:, None]
    with watching() as activity:
        pairs = g.pairs_within(X, 2, backend=backend)
    assert not tiles_measured(activity) and rechecked(activity) < 1.1 * pairs.nnz / 2
    assert_array_equal(pairs.indices, g.pairs_within(X, 2, backend="numpy").indices)
    with watching() as activity:
        _, indices = g.knn(X, 3, backend=backend)
    assert tiles_measured(activity) <= 8 * 64
    assert_array_equal(indices, g.knn(X, 3, backend="numpy")[1])


@pytest.mark.simulated
def test_queries_are_not_sorted_into_boxes_for_a_few_targets():
    activity = watch(g.knn, normal(100, 32), 3, queries=normal(8192, 32), backend=opened())
    assert set(activity.launches) == {"find_pairs", "link_pairs", "fill_heaps", "sort_heaps"}


@pytest.mark.simulated
def test_equal_rows_do_not_all_pass_through_the_lists(cupy):
    activity = watch(g.knn, cupy.asarray(np.ones((2048, 12), np.float32)), 5, backend=opened())
    assert sum(each[3] for each in activity.arguments_of("link_pairs")) < 100 * 2048


@pytest.mark.simulated
@pytest.mark.parametrize(("apart", "tiles"), [(0, 32 * 33 // 2), (30, 150)])
def test_a_pass_pools_each_pair_once_and_skips_far_groups(apart, tiles):
    n, backend = 2048, opened()
    X = normal(n, 32) + np.float32(apart * (np.arange(n) // 512))[:, None]
    clusters = clusters_of(backend, X, np.tile([1, 2, 3, 10], n // 16), False)
    activity = watch(cluster_pairs.nearest_clusters, backend.gpu, clusters, 8, no_progress)
    assert len(activity.log) <= 45 and activity.waits <= 18 and tiles_measured(activity) <= tiles
    assert activity.bytes_to_device < 13 * n and activity.bytes_to_host < 100 * len(clusters)
    activity = watch(cluster_pairs.square_of_clusters, backend.gpu, clusters)
    assert activity.launches == {"pool_pairs": 1} and activity.bytes_to_host <= 16
