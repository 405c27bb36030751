import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from gpuclust import kleaders, thread_limit
from gpuclust.partition import TooFewDistinctRowsError
from support import naive_leaders


def column(*values):
    return np.array(values, float)[:, None]


def blobs(n, d, k, seed=0, spread=4):
    rng = np.random.default_rng(seed)
    return rng.uniform(-spread, spread, (k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def whole_weights(n):
    return np.random.default_rng(1).integers(1, 5, n).astype(float)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize("weights", [np.ones(90), whole_weights(90)], ids=["plain", "weighted"])
def test_matches_naive(backend, metric, weights):
    X = blobs(90, 3, 4)
    labels, leaders, criterion = naive_leaders.lloyd(X, X[:4], weights, metric)
    fit = kleaders(X, 4, metric=metric, init=X[:4], tol=0, sample_weight=weights, backend=backend)
    assert_array_equal(fit.labels, labels)
    assert_allclose(fit.leaders, leaders, rtol=1e-13)
    assert fit.criterion == pytest.approx(criterion, rel=1e-11)
    assert fit.converged
    assert_array_equal(fit.predict(X), labels)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "chebyshev"])
@pytest.mark.parametrize("kind", ["integer", "decimal"])
def test_a_seed_gives_one_partition_on_every_backend(backend, metric, kind):
    X = np.random.default_rng(2).integers(1, 6, (80, 3)) * (0.1 if kind == "decimal" else 1)
    expected = kleaders(X, 5, metric=metric, random_state=3, backend="numpy")
    fit = kleaders(X, 5, metric=metric, random_state=3, backend=backend)
    assert_array_equal(fit.labels, expected.labels)
    assert_allclose(fit.leaders, expected.leaders, rtol=1e-14)


def test_early_stop(backend):
    X = column(0, 2, 3, 10)
    fit = kleaders(X, 2, init=column(0, 2), max_iter=1, backend=backend)
    assert (fit.n_iter, fit.converged) == (1, False)
    assert fit.labels.tolist() == fit.predict(X).tolist() == [0, 0, 1, 1]


def test_weights(backend):
    fit = kleaders(column(0, 2, 50), 2, sample_weight=[3, 1, 1], backend=backend)
    assert (sorted(fit.leaders[:, 0]), fit.criterion) == ([0.5, 50], 3)


def test_weights_steer_the_seeding():
    X, weights = column(*range(50)), np.where(np.arange(50) < 2, 1e12, 1)
    for init in ("k-means++", "random"):
        fit = kleaders(X, 2, init=init, sample_weight=weights, refine=False, max_iter=1)
        assert_allclose(np.sort(fit.leaders[:, 0]), [0, 1], atol=1e-6)


def test_an_empty_cluster_takes_the_farthest_row(backend):
    fit = kleaders(column(0, 1, 5, 100), 3, init=column(0, 90, 1000), backend=backend)
    assert fit.labels.tolist() == [0, 0, 2, 1]


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("medoids", [False, True])
def test_too_few_distinct_rows(backend, init, medoids):
    with pytest.raises(TooFewDistinctRowsError, match="only 2 distinct"):
        kleaders(column(0.1, 0.1, 0.1, 5, 5, 5), 3, init=init, medoids=medoids, backend=backend)


@pytest.mark.parametrize("medoids", [False, True])
@pytest.mark.parametrize(
    ("values", "k"), [([7], 1), ([0, 0], 1), ([1, 2, 4], 3), ([0.1] * 3 + [5], 2)]
)
def test_as_many_clusters_as_distinct_rows(backend, values, k, medoids):
    fit = kleaders(column(*values), k, medoids=medoids, backend=backend)
    assert len(set(fit.labels)) == k
    assert fit.criterion < 1e-30


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_means_stay_exact_beside_an_outlier(backend, offset):
    X = np.vstack([blobs(60, 2, 3) + offset, [[1e40, -1e40]]])
    fit = kleaders(X, 4, tol=0, backend=backend)
    for cluster, leader in enumerate(fit.leaders):
        members = X[fit.labels == cluster]
        assert_allclose(leader, naive_leaders.mean(members, np.ones(len(members))), rtol=5e-16)


def hard_data(kind, n, d):
    rng = np.random.default_rng(d)
    X = blobs(n, d, 20, seed=d)
    return {
        "blobs": X,
        "noise": rng.normal(size=(n, d)),
        "tied": rng.integers(0, 2 + 80 // d**2, (n, d)),
        "far": X + 1e5,
        "heavy": rng.standard_cauchy((n, d)) ** 3 % 1e12,
        "tiny": X * 1e-12,
    }[kind]


@pytest.mark.parametrize("kind", ["blobs", "noise", "tied", "far", "heavy", "tiny"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "k"), [(1, 3), (2, 40), (7, 17), (35, 50)])
def test_bounds_give_the_plain_labels(monkeypatch, kind, dtype, d, k):
    X = hard_data(kind, 1500, d).astype(dtype)
    bounded, plain = open_backends(monkeypatch)
    options = {"init": "random", "refine": False, "tol": 0, "max_iter": 25}
    fit, expected = (kleaders(X, k, backend=b, **options) for b in (bounded, plain))
    assert_array_equal(fit.labels, expected.labels)
    assert_array_equal(fit.leaders, expected.leaders)
    assert fit.n_iter == expected.n_iter


def open_backends(monkeypatch):
    """numba with its bounds at any size, and with the reference's assignment and sums."""
    from gpuclust_kernels.array_backend.backend import ArrayBackend
    from gpuclust_kernels.numba_backend.backend import NumbaBackend
    from gpuclust_kernels.numba_backend.leaders import assignment

    monkeypatch.setattr(assignment, "FEWEST_CELLS_FOR_BOUNDS", 0)

    class Plain(NumbaBackend):
        assignment, move_rows = ArrayBackend.assignment, ArrayBackend.move_rows

    return NumbaBackend(), Plain()


@pytest.mark.parametrize(("n", "d", "k"), [(3000, 2, 5), (70_000, 10, 12)])
def test_threads_do_not_change_a_bit(n, d, k):
    X, fits = blobs(n, d, k).astype(np.float32), []
    for n_threads in (1, 2):
        with thread_limit(n_threads):
            fits.append(kleaders(X, k, backend="numba"))
    assert fits[0].leaders.dtype == np.float32
    assert fits[0].leaders.tobytes() == fits[1].leaders.tobytes()
    assert fits[0].criterion == fits[1].criterion


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_refinement_finds_every_blob(metric):
    centres = 20.0 * np.indices((5, 5)).reshape(2, -1).T
    X = centres.repeat(20, axis=0) + np.random.default_rng(0).normal(size=(500, 2))
    plain, refined = (
        kleaders(X, 25, metric=metric, init="random", refine=r) for r in (False, True)
    )
    assert set(np.bincount(plain.labels)) != {20}
    assert set(np.bincount(refined.labels)) == {20}


@pytest.mark.parametrize("seed", range(4))
def test_no_single_move_helps_after_refinement(seed):
    X = np.random.default_rng(seed).normal(size=(40, 6))
    fit = kleaders(X, 5, tol=0)
    assert fit.criterion == pytest.approx(naive_leaders.sum_of_squares(X, fit.labels))
    assert naive_leaders.best_relocation(X, fit.labels) > fit.criterion * (1 - 1e-9)


def test_restarts_keep_the_best_and_count_it():
    X, rng = blobs(200, 2, 8), np.random.default_rng(5)
    options = {"init": "random", "refine": False}
    singles = np.array([kleaders(X, 4, random_state=rng, **options).criterion for _ in range(12)])
    fit = kleaders(X, 4, n_init=12, random_state=5, **options)
    assert fit.criterion == pytest.approx(singles.min())
    assert fit.n_best == np.isclose(singles, singles.min(), rtol=1e-6).sum() < 12


@pytest.mark.parametrize("form", ["rows", "square", "condensed"])
def test_no_swap_helps_the_medoids(backend, form):
    X, weights = blobs(70, 3, 5), whole_weights(70)
    D = squareform(pdist(X, "minkowski", p=3))
    data = {"rows": X, "square": D, "condensed": squareform(D)}[form]
    options = {"metric": "minkowski", "p": 3} if form == "rows" else {"metric": "precomputed"}
    fit = kleaders(data, 4, sample_weight=weights, backend=backend, **options)
    assert_array_equal(fit.labels, D[:, fit.medoids].argmin(axis=1))
    assert_array_equal(fit.leaders, X[fit.medoids] if form == "rows" else fit.medoids)
    assert_array_equal(fit.predict(X if form == "rows" else D), fit.labels)
    assert fit.criterion == pytest.approx(naive_leaders.best_swap(D, fit.medoids, weights))


def test_plain_medoids_are_central_in_their_clusters():
    X = blobs(2500, 2, 3)
    fit = kleaders(X, 2, medoids=True, init=[0, 1], backend="numba")
    for cluster, medoid in enumerate(fit.medoids):
        members = np.flatnonzero(fit.labels == cluster)
        assert medoid == members[cdist(X[members], X[members]).sum(axis=1).argmin()]


def test_predict_keeps_the_scales_of_the_fit_through_pickling():
    X = blobs(60, 2, 3) * [1, 1000]
    fit = pickle.loads(pickle.dumps(kleaders(X, 3, metric="seuclidean")))
    new = blobs(30, 2, 3, seed=1) * [1000, 1]
    expected = cdist(new, fit.leaders, "seuclidean", V=X.var(axis=0, ddof=1)).argmin(axis=1)
    assert_array_equal(fit.predict(new), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_frames_are_matched_by_column_name(metric):
    X = pd.DataFrame({"a": [1, 2, 10, 11], "b": [10, 11, 1, 2]})
    fit = kleaders(X, 2, metric=metric, init=X.loc[[0, 3], ["b", "a"]])
    assert fit.labels.tolist() == fit.predict(X[["b", "a"]]).tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match="lacks the columns"):
        fit.predict(X.rename(columns={"a": "c"}))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_matches_dense(metric):
    X = np.maximum(blobs(150, 30, 5) - 1, 0)
    options = {"metric": metric, "sample_weight": whole_weights(150)}
    fit, dense = kleaders(sparse.csr_matrix(X), 6, **options), kleaders(X, 6, **options)
    assert_array_equal(fit.labels, dense.labels)
    assert_allclose(fit.leaders, dense.leaders, rtol=1e-13)
    assert_array_equal(dense.predict(sparse.coo_array(X)), dense.labels)


def test_a_gpu_backend_refuses_sparse_input(cuda):
    with pytest.raises(TypeError, match="cupy backend takes no sparse"):
        kleaders(sparse.csr_array(column(0, 1, 5)), 2, backend=cuda)


def test_sparse_duplicates_unsorted_indices_and_empty_rows():
    X = sparse.csr_array(([4.0, 1, 5, 10, 2, 1], [1, 0, 1, 1, 0, 0], [0, 3, 3, 5, 6]), shape=(4, 2))
    fit = kleaders(X, 2, init=[[0, 0], [9, 9]])
    assert fit.leaders.tolist() == [[0.5, 0], [1.5, 9.5]]
    assert X.indices.tolist() == [1, 0, 1, 1, 0, 0]


def test_sparse_is_never_made_dense():
    rows = np.arange(100_000)  # 80 GB if it were.
    cells = np.tile([9.0, 1.0], len(rows)), np.column_stack([rows % 2, rows + 2]).ravel()
    X = sparse.csr_array((*cells, 2 * np.arange(len(rows) + 1)))
    assert len(set(kleaders(X, 2, refine=False).labels ^ rows % 2)) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_memory_mapped_input(tmp_path, metric, dtype):
    X = (100 * blobs(300, 4, 3)).astype(dtype)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    fit, expected = (kleaders(data, 3, metric=metric, backend="numba") for data in (mapped, X))
    assert_array_equal(fit.leaders, expected.leaders)
    assert_array_equal(fit.predict(mapped), expected.labels)


def test_progress_rises_to_its_total_and_can_interrupt():
    X, seen = blobs(200, 2, 5), []
    kleaders(X, 5, n_init=2, progress=lambda done, total: seen.append(done / total))
    assert seen == sorted(seen)
    assert seen[-1] == 1

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kleaders(X, 5, progress=interrupt)


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (np.empty((0, 2)), {}, ValueError, "no rows"),
        ([1, 2, 3], {}, ValueError, "2-D"),
        (column(1, np.nan, 3), {}, ValueError, "row 1, column 0"),
        (sparse.csr_array(column(0, 1, np.inf)), {}, ValueError, "row 2, column 0"),
        (sparse.csr_array(column(1, 0, 2)), {"metric": "cosine"}, ValueError, "Row 1 of X"),
        (sparse.csr_array(column(1, 2)), {"metric": "gower"}, TypeError, "sparse"),
        (column(1), {}, ValueError, "n_clusters must be from 1 to 1"),
        (column(1e200, -1e200), {}, ValueError, "overflow"),
        (column(1, 2), {"init": "best"}, ValueError, "init must be"),
        (column(1, 2), {"init": column(1)}, ValueError, r"shape \(2, 1\)"),
        (column(1, 2), {"init": column(1, 2), "n_init": 2}, ValueError, "n_init must be 1"),
        (column(1, 2), {"init": [0, 2], "medoids": True}, ValueError, "row numbers"),
        (column(1, 2), {"tol": -1}, ValueError, "tol"),
        (column(1, 2), {"refine": "yes"}, TypeError, "refine"),
        (column(1, 2), {"sample_weight": [1, 0]}, ValueError, "only 1 of the rows"),
        (column(1, 2), {"n_jobs": 2}, TypeError, "n_jobs"),
    ],
)
def test_bad_input(X, options, error, message):
    with pytest.raises(error, match=message):
        kleaders(X, 2, **options)


def test_a_square_of_distances_needs_a_named_metric():
    line = np.abs(np.subtract.outer([0.0, 1, 3, 7], [0, 1, 3, 7]))
    for square, kind in (line, "distance"), (np.tril(line), "distance"), (100 - line, "similarity"):
        with pytest.raises(ValueError, match=f"square {kind} matrix"):
            kleaders(square, 2)
        assert len(kleaders(square, 2, metric="euclidean").labels) == 4
