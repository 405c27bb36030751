"""A kernel that gives wrong answers is caught before a job's result can depend on it."""

import warnings
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuclust as g
from gpuclust._measuring.metrics import read_rows
from gpuclust_kernels import selection
from gpuclust_kernels.cuda_backend import launcher, self_test, trials
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pooled import DeviceMeasurer
from gpuclust_kernels.cuda_backend.stand_ins import stand_in
from gpuclust_kernels.cuda_backend.templates import FOLDER, Kernel
from gpuclust_kernels.formulas.distances import METRICS
from gpuclust_kernels.formulas.linkages import LINKAGES, Linkage
from gpuclust_kernels.hierarchy.pooling import RowClusters
from gpuclust_kernels.runtime import no_progress, to_host

pytestmark = pytest.mark.gpu

RANDOM = np.random.default_rng(5)
WIDE, NARROW = RANDOM.normal(size=(300, 12)), RANDOM.normal(size=(4200, 2))
LABELS = np.arange(300) % 4


def one_pass(backend):
    cuda = selection.get_backend(backend)
    singles = RowClusters.singles(read_rows(WIDE, "euclidean", {}), True)
    DeviceMeasurer(cuda, cuda.gpu, 1 << 20, cuda.try_out).nearest_clusters(singles, 3, no_progress)


JOBS = {
    "pdist": lambda **o: g.pdist(WIDE, "cityblock", **o),
    "jaccard": lambda **o: g.pdist(WIDE > 0, "jaccard", **o),
    "ward": lambda **o: g.linkage(WIDE, "ward", **o),
    "plane": lambda **o: g.linkage(NARROW[:300], "single", **o),
    "hdbscan": lambda **o: g.hdbscan(WIDE, **o).tree,
    "complete": lambda **o: g.linkage(WIDE[:40], "complete", **o),
    "centroid": lambda **o: g.linkage(NARROW[:40], "centroid", **o),
    "kleaders": lambda **o: g.kleaders(NARROW, 3, max_iter=2, **o).labels,
    "silhouette": lambda **o: g.silhouette(WIDE, LABELS, **o),
    "medoids": lambda **o: g.kleaders(WIDE, 3, medoids=True, refine=False, **o).labels,
    "pairs": lambda **o: g.pairs_within(WIDE, 3, **o).toarray(),
    "knn": lambda **o: g.knn(WIDE, 3, **o)[0],
    "passes": one_pass,
}


@pytest.fixture(autouse=True)
def first_contact(monkeypatch, tmp_path):
    monkeypatch.setattr(self_test, "passed", set())
    monkeypatch.setattr(selection, "gpu_has_failed", False)
    monkeypatch.setattr(self_test, "trusts_tensor_cores", {})
    record = self_test.record_of
    monkeypatch.setattr(self_test, "record_of", lambda key: tmp_path / record(key).name)
    monkeypatch.delenv("GPUCLUST_BACKEND", raising=False)


@pytest.fixture
def corrupt(monkeypatch):
    def corrupt(name, right, wrong):
        def source(kernel):
            text = original(kernel)
            assert kernel.name != name or right in text
            return text.replace(right, wrong) if kernel.name == name else text

        monkeypatch.setattr(Kernel, "source", source)
        launcher.compiled.cache_clear()

    original = Kernel.source
    yield corrupt
    launcher.compiled.cache_clear()


@pytest.fixture
def launched(monkeypatch):
    """The kernels of trials, and those of jobs."""
    tried, used, run = set(), set(), Launcher.run

    def noting(gpu, kernel, *arguments):
        is_trial = gpu.routes.fewest_to_filter == 1
        (tried if is_trial else used).add(kernel)
        run(gpu, kernel, *arguments)

    monkeypatch.setattr(Launcher, "run", noting)
    return tried, used


@pytest.mark.parametrize(
    ("job", "kernel", "right", "wrong"),
    [
        ("pdist", "fill_distances", "= distances[i][j];", "= distances[i][0];"),
        ("jaccard", "fill_distances", "__popcll(word)", "__popcll(word >> 1)"),
        ("ward", "merge_centroids", "sizes[b] += sizes[a]", "sizes[b] += 1"),
        ("ward", "nearest_centroids", "centroids.height(a, b,", "2 * centroids.height(a, b,"),
        ("ward", "mirror_points", "offer(lists, end, entry_of(bound, other))", "(void)0"),
        ("ward", "read_lists", "int(lists[slot])", "GONE + 1"),
        ("hdbscan", "pick_reaches", "double(cores[other])", "0.0"),
        ("plane", "mark_tiles", "if (!box.is_within(around))", "if (tile == 1)"),
        ("complete", "merge_rows", "real(height)", "real(0.9 * height)"),
        ("centroid", "greedy_centroids", "bool takes_part)", "bool takes_part"),
        ("kleaders", "move_rows", "-part", "part"),
        ("kleaders", "shrink_slacks", "!(slacks[row] > 0)", "false"),
        ("kleaders", "sum_savings", "saved[j] +=", "saved[j] ="),
        ("kleaders", "flag_helped", "? 0 : ~0u", "? 0 : 0"),
        ("kleaders", "confirm_second", " * factors[other]", ""),
        ("kleaders", "sum_by_label", "grid < n_grids", "grid < 1"),
        ("silhouette", "sum_capped", "sum_of_lanes<ACROSS>", "sum_of_lanes<2>"),
        ("silhouette", "pick_clusters", "total / sizes[cluster]", "total"),
        ("medoids", "sum_own", "task.piece, not_finite", "0, not_finite"),
        ("pdist", "select_flagged", "earlier += report - 1", "earlier += 0"),
        ("pairs", "find_pairs", "tile.query(i) >= tile.target(j)", "i == j"),
        ("pairs", "screen_fine_pairs", "first >= to)", "first + STEP >= to)"),
        ("knn", "fill_heaps", "end = links[end]", "end = GONE"),
        ("passes", "pool_pairs", "shares[row]", "shares[0]"),
        ("passes", "flag_near_tiles", "!(SHRINK * finish(totals, parameters) > limit)", "!number"),
    ],
)
def test_a_corrupt_kernel_is_an_error(corrupt, job, kernel, right, wrong):
    corrupt(kernel, right, wrong)
    message = r"(?s)GPU 0 \(.+\) failed gpuclust's self-test of .*(in place of|raised).*numba"
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            JOBS[job](backend="cupy")


@pytest.mark.parametrize("on_device", [False, True])
def test_auto_goes_to_the_cpu_and_says_so_once(cupy, corrupt, monkeypatch, on_device):
    monkeypatch.setenv("GPUCLUST_GPU_CROSSOVER", "0")
    monkeypatch.setattr(selection, "GPU_START_SECONDS", 0)
    corrupt("fill_distances", "= distances[i][j];", "= distances[i][0];")
    X = cupy.asarray(WIDE) if on_device else WIDE
    with pytest.warns(match="distances differ.*stays on the CPU") as said:
        found = [g.pdist(X, "cityblock") for _ in range(2)]
    assert len(said) == 1
    for distances in found:
        assert type(distances) is type(X)
        assert_allclose(to_host(distances), JOBS["pdist"](backend="numpy"), rtol=1e-12)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("y.words[k], y.words[k + 1]", "y.words[k + 1], y.words[k]"),
        ("fma(total, -2.0f,", "fma(total, -1.9999f,"),  # Rounding that is worse than assumed.
        ("start * TILE", "targets.first * TILE"),
    ],
)
def test_faulty_tensor_cores_give_way_to_float32(corrupt, launched, right, wrong):
    corrupt("screen_halves", right, wrong)
    with pytest.warns(match="passes without tensor cores") as said:
        trees = [JOBS["ward"](backend="cupy") for _ in range(2)]
    assert len(said) == 1
    assert_allclose(trees, [JOBS["ward"](backend="numpy")] * 2, rtol=1e-12)
    assert {"screen_points", "screen_halves"} & {k.name for k in launched[1]} == {"screen_points"}
    self_test.trusts_tensor_cores.clear()  # As in the next process.
    assert not selection.get_backend("cupy").gpu.routes.tensor_cores


def test_a_faulty_mirror_gives_way_to_float32(corrupt):
    corrupt("mirror_halves", "hits[end / 2], end % 2,", "hits[end / 2], 0,")
    with pytest.warns(match="passes without tensor cores"):
        assert_allclose(JOBS["ward"](backend="cupy"), JOBS["ward"](backend="numpy"), rtol=1e-12)


def test_a_faulty_screen_of_pairs_gives_way_to_measuring_all(corrupt):
    corrupt("screen_pairs", "first < from ||", "first <= from ||")
    with pytest.warns(match="passes without tensor cores"):
        assert_allclose(JOBS["pairs"](backend="cupy"), JOBS["pairs"](backend="numpy"), rtol=1e-12)


def kleaders_of_blocks(cupy):
    import dask.array as da

    return g.kleaders(da.from_array(cupy.asarray(WIDE), 100, asarray=False), 3).leaders


@pytest.mark.parametrize(
    "job",
    [
        kleaders_of_blocks,
        lambda xp: g.kleaders(xp.asarray(WIDE), 8, random_state=np.random.default_rng(1)).labels,
        lambda xp: g.kleaders(xp.asarray(WIDE), 8, random_state=np.random.RandomState(1)).labels,
        lambda xp: g.squareform(xp.arange(6.0)),
        lambda xp: g.prepare.impute_nearest(np.where(WIDE > 1.5, np.nan, WIDE)),
        lambda xp: g.analyze(NARROW[:60], 2).labels,
    ],
)
def test_a_job_that_fails_late_starts_again_and_answers_as_the_cpu(cupy, monkeypatch, job):
    def fault(self, trial, *_):
        return None if trial in (trials.selecting, trials.seeding) else "a made-up fault"

    monkeypatch.setattr(selection, "NUMBA_START_SECONDS", np.inf)
    expected = job(np)
    monkeypatch.setattr(self_test.SelfTest, "fault_on_gpu", fault)
    monkeypatch.setattr(selection, "moves_to_gpu", lambda *_: True)
    with pytest.warns(match="made-up fault.*stays on the CPU"):
        assert_allclose(to_host(job(cupy)), expected, rtol=1e-12)


def test_rows_that_share_no_cell_are_left_out_of_a_trial(launched):
    A = np.where(np.arange(300)[:, None] % 2 == [0, 1], np.nan, NARROW[:300] > 0)
    g.cdist(A, NARROW[:9] > 0, "hamming", missing="pairwise", backend="cupy")
    assert launched[1] <= launched[0]


def test_trials_run_every_kernel_that_jobs_use(launched):
    tried, used = launched
    for job in JOBS.values():
        job(backend="cupy")
    g.squareform(selection.get_backend("cupy").asarray(np.ones(3)))
    g.kleaders(WIDE, 3, metric="chebyshev", refine=False, backend="cupy")
    g.linkage(g.pdist(WIDE[:9], backend="numpy"), backend="cupy")
    g.linkage(WIDE[:9], "single", "cityblock", backend="cupy")
    assert not [kernel.name for kernel in used - tried]
    assert {kernel.name for kernel in tried} == {path.stem for path in FOLDER.glob("*.cu")}


def test_a_card_without_tensor_cores_tries_a_joins_screen_when_rows_get_wider(
    launched, monkeypatch
):
    monkeypatch.setattr(launcher, "started_architecture", lambda _: 70)
    tried, used = launched
    for n_features in 8, 9:
        g.pairs_within(WIDE[:, :n_features], 2, backend="cupy")
    assert "screen_fine_pairs" in {kernel.name for kernel in used} and used <= tried


def test_a_pass_holds_for_later_processes_until_the_driver_changes(launched, monkeypatch):
    tried = launched[0]

    def is_tried_in_a_new_process():
        tried.clear(), self_test.passed.clear()
        JOBS["pdist"](backend="cupy")
        return bool(tried)

    assert [is_tried_in_a_new_process(), is_tried_in_a_new_process()] == [True, False]
    monkeypatch.setattr(self_test, "describe_device", lambda _: ("The same GPU", "a new driver"))
    assert is_tried_in_a_new_process()
    monkeypatch.setattr(self_test, "source_digest", lambda: "a new gpuclust")
    assert is_tried_in_a_new_process()


@pytest.mark.parametrize(("n_features", "dtype"), [(2, "f4"), (40, "f8"), (1100, "f4")])
def test_the_reference_passes_every_trial(n_features, dtype):
    """Or the trial would prove nothing for that kind of job."""
    X = RANDOM.random((80 + n_features, n_features)).astype(dtype)
    for metric in [*METRICS, "jaccard", "gower"]:
        rows, D = stand_in(read_rows(X > 0.5 if metric == "jaccard" else X, metric, {}))
        assert np.ptp(D), metric
        for trial in trials.nearest, trials.seeding, trials.second_nearest:
            trial(trials.REFERENCE, rows, D)
        if metric == "euclidean":
            for trial in trials.seeding_in_rounds, trials.refining:
                trial(trials.REFERENCE, rows, D)
        if rows.geometry == "sqeuclidean":
            with patch.object(trials.REFERENCE, "matrix_bytes", 0):
                trials.hierarchy(trials.REFERENCE, rows, D, LINKAGES["average"])


def test_a_high_power_of_few_columns_is_no_fault():
    X = np.array([[1], [2], [4]], "f4")
    assert_allclose(g.pdist(X, "minkowski", p=25, backend="cupy"), [1, 3, 2], rtol=1e-5)


def test_equal_rows_earn_no_pass(tmp_path):
    assert not g.pdist(np.ones((9, 5), bool), "jaccard", backend="cupy").any()
    assert [key[2] for key in self_test.passed] == ["selecting"]
    assert len(list(tmp_path.iterdir())) == 1


def test_the_gpu_is_not_blamed_for_a_users_formula():
    falling = Linkage("falling", lambda xp, m: xp.sqrt(m.to_a - 2 * m.to_b))
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError) as error:
        g.linkage(WIDE[:9], falling, backend="cupy")
    assert "self-test" not in str(error.value)
