"""The CUDA kernels at the edges of their tiles, launches and tie rule."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial import distance

from gpuclust import cdist, linkage, pairs_within, pdist, silhouette_samples
from gpuclust._measuring.metrics import read_rows
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.matrices import square
from gpuclust_kernels.cuda_backend import joining, reducing, searching
from gpuclust_kernels.cuda_backend.backend import FEWEST_ROWS_TO_COMPILE
from gpuclust_kernels.cuda_backend.templates import FOLDER
from gpuclust_kernels.cuda_backend.translating import tie_code
from gpuclust_kernels.formulas import ties
from gpuclust_kernels.formulas.distances import EUCLIDEAN
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.hierarchy import union_find
from gpuclust_kernels.hierarchy.merges import GONE
from gpuclust_kernels.partitions import NOWHERE, Groups, Moves, grids_for
from gpuclust_kernels.runtime.arrays import to_host
from gpuclust_kernels.runtime.errors import NonFiniteDistanceError
from gpuclust_kernels.sources import Matrix, condensed_starts, prepare_rows
from support.custom_metrics import EVERY_OPERATION, MIXED
from support.trees import METHODS

TOLERANCES = {np.float32: 1e-5, np.float64: 1e-12}
PAIRWISE = {"missing": "pairwise"}
both_dtypes = pytest.mark.parametrize("dtype", TOLERANCES)


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def grid_points(n_rows, n_features=3):
    return np.random.default_rng(n_rows).integers(5, size=(n_rows, n_features)).astype(float)


def rows_on(cuda, X):
    return cuda.load(prepare_rows(Measure(EUCLIDEAN), X))


@pytest.fixture(params=["whole", "split"])
def launching(request, cuda):
    """Work in one launch that is shared out, and in a launch and a block for each tile."""
    if request.param == "split":
        cuda.gpu.steps_per_launch = cuda.gpu.busy_blocks = 1
    return cuda


@both_dtypes
@pytest.mark.parametrize("shape", [(2, 1), (63, 8), (64, 9), (65, 17), (129, 64), (200, 131)])
def test_distances_across_tile_and_run_edges(launching, shape, dtype):
    X, Y, rtol = normal(*shape, dtype=dtype), normal(70, shape[1], dtype=dtype), TOLERANCES[dtype]
    assert_allclose(pdist(X, backend=launching), distance.pdist(X), rtol=rtol)
    assert_allclose(cdist(X, Y, backend=launching), distance.cdist(X, Y), rtol=rtol)


def test_pdist_writes_nothing_beside_its_result(launching):
    padded = launching.asarray(np.full(130 * 129 // 2 + 400, -1.0))
    launching.pdist(rows_on(launching, normal(130, 2)), padded[200:-200])
    assert_array_equal(np.flatnonzero(to_host(padded) >= 0), np.arange(200, padded.shape[0] - 200))


@pytest.mark.parametrize("n_rows", [1, 31, 32, 33, 97])
def test_square_from_rows_and_from_condensed_distances(launching, n_rows):
    X = normal(n_rows, 3)
    condensed = pdist(X, backend=launching)
    strided = np.repeat(condensed, 2)[::2]
    given = launching.load(Matrix(strided, condensed_starts(n_rows)))
    for source in (rows_on(launching, X), given):
        assert_array_equal(to_host(square(launching, source, None)), distance.squareform(condensed))


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32, np.complex128])
def test_either_form_of_a_matrix_becomes_the_other(cuda, dtype):
    n, values = 270, np.random.default_rng(0).integers(3, size=270 * 269 // 2).astype(dtype)
    square, condensed = (cuda.asarray(np.ones(s, dtype)) for s in ((n, n), values.shape))
    cuda.fill_square(Matrix(cuda.asarray(values), condensed_starts(n)), square)
    assert_array_equal(to_host(square), distance.squareform(values))
    cuda.fill_condensed(square.T, condensed)
    assert_array_equal(to_host(condensed), values)


@pytest.mark.parametrize("metric", ["block_average", "correlation", "minkowski"])
def test_metrics_with_many_totals_take_a_tile_in_passes(cuda, metric):
    X = np.abs(normal(70, 70))
    X[::3, ::4] = np.nan
    params = {"block_average": {}, "correlation": PAIRWISE, "minkowski": {"p": 3} | PAIRWISE}[
        metric
    ]
    expected = pdist(X, metric, backend="numpy", **params)
    assert_allclose(pdist(X, metric, backend=cuda, **params), expected, rtol=1e-11)


@pytest.mark.parametrize("view", [np.asfortranarray, lambda X: X[::-2, ::3], lambda X: X[:, 1:2]])
def test_strides_do_not_change_a_bit(cuda, view):
    X = view(normal(90, 12))
    assert_array_equal(pdist(X, backend=cuda), pdist(X.copy(), backend=cuda))
    assert_array_equal(linkage(X, "ward", backend=cuda), linkage(X.copy(), "ward", backend=cuda))


@pytest.mark.parametrize("n_queries", [1, 4, 5, 65])
@pytest.mark.parametrize("n_targets", [1, 64, 257, 9000])
def test_nearest_takes_the_first_of_tied_targets(launching, n_queries, n_targets):
    queries, targets = grid_points(n_queries) + 0.5, grid_points(n_targets)
    expected = distance.cdist(queries, targets)
    found = launching.nearest(rows_on(launching, queries), rows_on(launching, targets))
    assert_array_equal(to_host(found[0]), expected.min(axis=1))
    assert_array_equal(to_host(found[1]), expected.argmin(axis=1))


def test_one_float32_query_among_wide_rows(cuda):
    X = grid_points(300, 70).astype(np.float32)
    found = cuda.nearest(rows_on(cuda, X[:1]), rows_on(cuda, X[1:]))
    expected = distance.cdist(X[:1], X[1:])
    assert_array_equal(to_host(found[1]), expected.argmin(axis=1))
    assert_allclose(to_host(found[0]), expected.min(axis=1), rtol=1e-6)


@pytest.mark.parametrize("later", [1, 16, 64, 256, 299])  # In other threads, tiles and blocks.
@pytest.mark.parametrize("n_queries", [1, 5])
def test_rounding_ties_but_a_real_difference_does_not(launching, n_queries, later):
    for closer_by, expected in [(1e-15, 0), (1e-9, later)]:
        targets = np.full((300, 1), 2.0)
        targets[0], targets[later] = 1, 1 - closer_by
        queries = rows_on(launching, np.zeros((n_queries, 1)))
        heights, partners = launching.nearest(queries, rows_on(launching, targets))
        assert_array_equal(to_host(partners), expected)
        assert_array_equal(to_host(heights), targets[expected, 0])


def test_the_generated_tie_rule_is_the_python_one(cupy):
    source = (FOLDER / "common.cuh").read_text() + tie_code()
    source += """extern "C" __global__ void probe(const int64* bits, const int64* ids, int64* out) {
        const int i = threadIdx.x;
        out[i] = key_of_bits(bits[i]), out[64 + i] = pair_rank(ids[i], ids[63 - i]);
        out[128 + i] = precedes(i % 2, i / 2 % 2, i / 4 % 2, i / 8 % 2);
    }"""
    bits = np.float64(1).view(np.int64) - ties.KEY_OFFSET + np.arange(-32, 32)
    ids, out = np.random.default_rng(0).integers(1 << 31, size=64), cupy.empty((3, 64), np.int64)
    cupy.RawKernel(source, "probe")((1,), (64,), (cupy.asarray(bits), cupy.asarray(ids), out))
    ranks = list(map(ties.pair_rank, ids, ids[::-1]))
    orders = [ties.precedes(i % 2, i // 2 % 2, i // 4 % 2, i // 8 % 2) for i in range(64)]
    assert_array_equal(out.get(), [ties.key_of_bits(bits), ranks, orders])


@pytest.mark.parametrize("lower_only", [False, True])
@pytest.mark.parametrize("step", [1, 80])
def test_searches_return_only_eligible_rows(launching, lower_only, step):
    X, tags = grid_points(300), np.random.default_rng(0).integers(GONE, 6, size=300)
    queries = np.flatnonzero(tags != GONE)[::step]
    own = tags[queries, None]
    allowed = (tags < own if lower_only else tags != own) & (tags != GONE)
    expected = np.where(allowed, distance.cdist(X[queries], X), np.inf)
    gpu, rows, present = launching.gpu, rows_on(launching, X), np.flatnonzero(tags != GONE)
    lists = map(gpu.upload, (queries, present, tags, tags))
    scope = searching.Scope(len(queries), len(present), *lists, lower_only)
    for source in (
        searching.between_rows(gpu, rows, rows),
        searching.in_matrix(gpu.upload(distance.cdist(X, X))),
    ):
        heights, partners = map(to_host, searching.search(gpu, source, scope))
        assert_array_equal(heights, expected.min(axis=1))
        assert_array_equal(partners, np.where(allowed.any(axis=1), expected.argmin(axis=1), GONE))


@pytest.mark.parametrize("method", METHODS)
def test_trees_that_span_several_tiles(launching, method):
    X, tied = normal(270, 70), grid_points(140) / 10
    expected = hierarchy.linkage(X, method)
    for given in (X, distance.pdist(X)):
        assert_allclose(linkage(given, method, backend=launching), expected, rtol=1e-10)
    reference = linkage(tied, method, backend="numpy")
    assert_allclose(linkage(tied, method, backend=launching), reference, rtol=1e-10)


def test_a_new_linkage_needs_no_kernel_of_its_own(cuda):
    def update(xp, m):
        return 0.75 * xp.maximum(m.to_a, m.to_b) + 0.25 * xp.minimum(m.to_a, m.to_b)

    X, rule = normal(80, 3), Linkage("mostly_complete", update, reducible=False)
    assert_allclose(linkage(X, rule, backend=cuda), linkage(X, rule, backend="numpy"), rtol=1e-12)


@both_dtypes
@pytest.mark.parametrize("metric", [EVERY_OPERATION, MIXED], ids=lambda metric: metric.name)
def test_a_new_metric_needs_no_kernel_of_its_own(cuda, metric, dtype):
    X = normal(70, 150, dtype=dtype)
    expected = pdist(X, metric, backend="numpy")
    assert_allclose(pdist(X, metric, backend=cuda), expected, rtol=TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32, np.int64])
@pytest.mark.parametrize("shape", [(300,), (300, 5)])
def test_gather(cuda, shape, dtype):
    values = np.random.default_rng(0).integers(3, size=shape).astype(dtype)
    order = np.random.default_rng(1).permutation(300)
    taken = cuda.take_rows(cuda.asarray(values), cuda.asarray(order))
    assert_array_equal(to_host(taken), values[order])


@both_dtypes
def test_sums_by_label_are_exact_after_rows_come_and_go(cuda, dtype):
    X, weights = normal(300, 5, dtype=dtype), np.abs(normal(300)) + 0.1
    before, after = np.random.default_rng(0).integers(4, size=(2, 300))
    grids, moved = grids_for(8, 1e-30, weights), np.flatnonzero(before != after)
    totals = cuda.asarray(np.zeros((len(grids.shifters), 4, 6)))
    for moves in (
        Moves(np.arange(300), np.full(300, NOWHERE), before),
        Moves(moved, before[moved], after[moved]),
    ):
        cuda.move_rows(totals, cuda.asarray(X), weights, moves, grids)
    terms = np.column_stack([X, np.full(300, grids.unit)]) * weights[:, None]
    expected = [[math.fsum(column) for column in terms[after == label].T] for label in range(4)]
    assert_array_equal(np.apply_along_axis(math.fsum, 0, to_host(totals)), expected)


@pytest.mark.parametrize("shape", [(3, 300), (130, 1), (130, 70)])
def test_the_second_nearest_leaves_out_each_rows_own_leader(launching, shape):
    (n, k), random = shape, np.random.default_rng(0)
    X, leaders, labels = grid_points(n), grid_points(k), random.integers(k, size=n)
    factors, distances = random.choice([0.5, 1.0], k), distance.cdist(X, leaders)
    found = launching.second_nearest(
        rows_on(launching, X), rows_on(launching, leaders), labels, factors
    )
    others = np.where(labels[:, None] == np.arange(k), np.inf, distances * factors)
    assert_array_equal(found.own, distances[np.arange(n), labels])
    assert_array_equal(found.other, others.min(axis=1))
    assert_array_equal(found.labels, others.argmin(axis=1) if k > 1 else GONE)


@pytest.mark.parametrize("method", ["single", "complete", "ward"])
def test_overflow_names_its_rows_and_leaves_the_backend_usable(cuda, method):
    X = normal(70, 2)
    X[68] = 1e200
    with pytest.raises(NonFiniteDistanceError, match="rows 0 and 68"):
        linkage(X, method, backend=cuda)
    assert len(linkage(X[:68], method, backend=cuda)) == 67


def test_ctrl_c_is_noticed_between_launches(cuda):
    def interrupt(done, total):
        raise KeyboardInterrupt

    cuda.gpu.steps_per_launch = 1
    rows, out = rows_on(cuda, normal(200, 2)), cuda.asarray(np.full((200, 200), -1.0))
    with pytest.raises(KeyboardInterrupt):
        cuda.cdist(rows, rows, out, interrupt)
    assert_array_equal(np.flatnonzero(to_host(out)[:, 0] >= 0), np.arange(64))


def test_slow_metrics_get_shorter_launches(cuda):
    def count_launches(metric, **params):
        reports, out = [], cuda.empty((400, 64), np.dtype(float))
        a, b = (cuda.load(read_rows(normal(n, 8), metric, params)) for n in out.shape)
        cuda.cdist(a, b, out, lambda *report: reports.append(report))
        return len(reports)

    cuda.gpu.steps_per_launch = 1 << 20
    assert (count_launches("euclidean"), count_launches("minkowski", p=2.5)) == (1, 7)


def test_threads_share_a_backend(cuda):
    X = normal(100, 4)
    with ThreadPoolExecutor(4) as pool:
        trees = list(pool.map(lambda _: linkage(X, "average", backend=cuda), range(4)))
    for Z in trees:
        assert_allclose(Z, hierarchy.linkage(X, "average"), rtol=1e-12)


def test_running_out_of_memory_says_what_to_do(cuda):
    with pytest.raises(MemoryError, match=r'GPU is out of memory.*backend="numba"'):
        cuda.empty((1 << 55,), np.dtype(np.float64))


@pytest.mark.parametrize(
    ("words", "raised"),
    [
        ("CUDA_ERROR_OUT_OF_MEMORY: out of memory", MemoryError),
        ("CUBLAS_STATUS_ALLOC_FAILED", MemoryError),
        ("CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered", RuntimeError),
    ],
)
def test_no_room_for_cudas_own_needs_is_a_memory_error_too(cuda, words, raised):
    with pytest.raises(raised, match=words), cuda.gpu.allocating():
        raise RuntimeError(words)


@pytest.mark.parametrize("n", [10, FEWEST_ROWS_TO_COMPILE])
def test_host_loops_run_compiled_or_not(cuda, n):
    Z = np.empty((n, 4))
    cuda.compiled(union_find.number_clusters)(
        np.arange(n), np.arange(1, n + 1), np.arange(2 * n + 1), Z
    )
    assert_array_equal(Z[:, 3], np.arange(2, n + 2))


@pytest.mark.parametrize("n_entries", [0, 1, 4096, 70_001])
def test_flagged_entries_are_listed_in_order(cuda, n_entries):
    random = np.random.default_rng(0)
    flags, entries = (
        random.random((3, n_entries)) < [[0], [0.3], [1]],
        random.permutation(n_entries),
    )
    lists = cuda.gpu.selections(cuda.gpu.upload(flags), cuda.gpu.upload(entries))
    for found, row in zip(lists, flags, strict=True):
        assert_array_equal(to_host(found), entries[row])


def test_more_close_pairs_than_one_fetch_holds(cuda, monkeypatch):
    monkeypatch.setattr(joining, "MOST_PAIRS_PER_LIST", 700)
    X = np.random.default_rng(0).integers(9, size=(300, 2)).astype(np.float32)
    found, expected = (pairs_within(X, 3, backend=each) for each in (cuda, "numpy"))
    assert expected.nnz > 5 * joining.SIDE**2
    for part in "indptr", "indices", "data":
        assert_array_equal(getattr(found, part), getattr(expected, part))


def test_sums_over_empty_groups_and_groups_of_several_pieces(cuda, monkeypatch):
    monkeypatch.setattr(reducing, "ROWS_PER_PIECE", 70)
    random = np.random.default_rng(0)
    rows, caps = read_rows(random.random((300, 5)), "cityblock", {}), tuple(random.random((2, 290)))
    edges = np.array([0, 0, 140, 141, 141, 290, 290])
    groups = Groups(random.permutation(300)[:290], edges, random.random(290), caps)
    first, second = cuda.load(rows), cuda.load(rows.take(np.arange(300)[::-1]))
    heavier = groups._replace(weights=2 * groups.weights)
    # The device keeps the last groups, which serve only the second call.
    calls = [(first, groups), (first, groups), (first, heavier), (second, heavier)]
    for loaded, each in calls:
        candidates, on_host = random.permutation(300)[:99], ArrayBackend()
        table = read_rows(to_host(loaded.blocks[0]), "cityblock", {})
        expected = on_host.capped_sums(table, candidates, each)
        assert_allclose(cuda.capped_sums(loaded, candidates, each), expected, rtol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("tasks_per_launch", [3, 1000])
def test_candidates_sum_over_their_own_groups(cuda, monkeypatch, dtype, tasks_per_launch):
    monkeypatch.setattr(reducing, "ROWS_PER_PIECE", 70)
    monkeypatch.setattr(reducing, "MOST_TASKS_PER_LAUNCH", tasks_per_launch)
    random = np.random.default_rng(0)
    X, candidates = random.integers(99, size=(300, 5)).astype(dtype), random.integers(300, size=270)
    edges, runs = np.array([0, 0, 140, 141, 200, 290]), np.array([0, 2, 131, 195, 195, 270])
    groups = Groups.uncapped(random.permutation(300)[:290], edges, random.random(290))
    is_own = np.arange(5).repeat(np.diff(runs))[:, None] == np.arange(5).repeat(np.diff(edges))
    expected = is_own * distance.cdist(X[candidates], X[groups.rows], "cityblock") @ groups.weights
    for backend in cuda, ArrayBackend():
        rows = backend.load(read_rows(X, "cityblock", {}))
        assert_allclose(backend.own_sums(rows, candidates, runs, groups), expected, rtol=1e-13)
        nothing = Groups.uncapped(edges[:0], edges[:1], np.ones(0))
        assert backend.own_sums(rows, candidates[:0], runs[:1], nothing).shape == (0,)


def test_silhouettes_of_several_cuts_with_split_clusters_and_unlabelled_rows(cuda, monkeypatch):
    monkeypatch.setattr(reducing, "ROWS_PER_PIECE", 5)
    random = np.random.default_rng(0)
    X, fine = random.random((300, 5)), np.append(random.integers(-1, 70, size=299), 70)
    labels = np.column_stack([fine, fine % 3, fine // 2])
    found, expected = (silhouette_samples(X, labels, backend=each) for each in (cuda, "numpy"))
    assert_allclose(found, expected, atol=1e-13)


def test_a_sum_to_another_cluster_may_not_overflow(cuda):
    X = np.array([[0], [1], [1.5e308], [1.5e308], [2]])
    assert not silhouette_samples(X, np.arange(5), "cityblock", backend=cuda).any()
    with pytest.raises(ValueError, match="overflow"):
        silhouette_samples(X, [0, 1, 2, 2, 3], "cityblock", backend=cuda)


@pytest.mark.parametrize(
    ("scale", "weight"),
    [(1, 1), (1e-10, 1e-7), (1e18, 1e9), (1e-33, 1), (1e38, 1), (1, 1e-200), (1, 1e200)],
)
def test_float32_distances_sum_as_in_float64(cuda, scale, weight):
    random, n = np.random.default_rng(0), 2100
    X = (random.integers(1000, size=(n, 3)) / 999 * scale).astype(np.float32)
    weights = weight * random.uniform(1, 2, n) * (np.arange(n) % 9 > 0)
    caps = np.full(n, np.inf), X[::-1, 0].astype(float)
    groups = Groups(np.arange(n), np.array([0, 2, n]), weights, caps)
    rows = cuda.load(read_rows(X, "chebyshev", {}))
    D = to_host(cuda.distances_between(rows, np.arange(70), groups.rows)).astype(float)
    expected = [np.add.reduceat(np.minimum(D, cap) * weights, [0, 2], axis=1) for cap in caps]
    assert_allclose(cuda.capped_sums(rows, np.arange(70), groups), expected, rtol=1e-13)
