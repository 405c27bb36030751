"""Switching `accel` on and off, and which jobs it takes."""

import inspect
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from gpuclust import accel
from gpuclust.accel import _routing, _scipy, _sklearn
from gpuclust.accel._diverting import find_function
from gpuclust_kernels.runtime import thread_count
from support.processes import run

X = np.random.default_rng(0).normal(size=(80, 3))


def outcomes():
    return [(calls.name, calls.reason, calls.n_calls) for calls in accel.report()]


def test_earlier_names_follow_and_are_restored():
    def looks():
        return pdist.__name__, pdist.__doc__, inspect.signature(pdist), pickle.dumps(pdist)

    before, insides = looks(), (pdist.__code__, pdist.__kwdefaults__, dict(vars(pdist)))
    accel.install()
    accel.install("always")
    pdist(X)
    assert looks() == before
    accel.uninstall()
    accel.uninstall()
    pdist(X)
    assert outcomes() == [("pdist", None, 1)]
    assert (pdist.__code__, pdist.__kwdefaults__, vars(pdist)) == insides
    assert not any("gpuclust.accel" in type(each).__module__ for each in sys.meta_path)


def test_this_version_has_every_function_that_is_stood_in_for():
    for each in (*_scipy.STAND_INS, *_sklearn.STAND_INS):
        if each.module != "fastcluster":
            assert find_function(pytest.importorskip(each.module), each.path), each


def test_a_bad_policy_is_refused():
    with pytest.raises(ValueError, match="when must"):
        accel.install("never")


def test_subclasses_clones_and_pipelines():
    class Counting(DBSCAN):
        def fit(self, X, y=None, sample_weight=None):
            self.n_rows_ = len(X)
            return super().fit(X)

    pipeline = make_pipeline(StandardScaler(), Counting(0.7))
    expected = clone(pipeline).fit_predict(X)
    accel.install("always")
    assert_array_equal(clone(pipeline).fit_predict(X), expected)
    assert outcomes() == [("DBSCAN", None, 1)]
    assert "sample_weight" in inspect.signature(DBSCAN.fit).parameters


@pytest.mark.parametrize(
    "model", [KMeans(3), DBSCAN(), HDBSCAN(copy=True), AgglomerativeClustering(linkage="single")]
)
def test_pickles_hold_nothing_of_ours(model):
    accel.install("always")
    assert b"gpuclust" not in pickle.dumps(clone(model).fit(X))
    assert {reason for _, reason, _ in outcomes()} == {None}


def test_calls_in_threads_survive_installing_and_uninstalling():
    expected = pdist(X)
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(pdist, X) for _ in range(300)]
        while not futures[-1].done():
            accel.install("always")
            accel.uninstall()
    assert_allclose([future.result() for future in futures], [expected] * 300)


def test_limits_on_threads_hold(monkeypatch):
    seen = []

    def note(*arguments, **options):
        seen.append(thread_count())
        raise ValueError

    monkeypatch.setattr(_sklearn, "seed_rows", note)
    monkeypatch.setattr(_sklearn, "descend_from", note)
    monkeypatch.setattr(_sklearn.density, "dbscan", note)
    accel.install("always")
    with threadpool_limits(1):
        KMeans(2).fit(X)
    for n_jobs in 1, -1, None:
        DBSCAN(n_jobs=n_jobs).fit(X)
    assert seen == [1, 1, 1, thread_count(), thread_count()]


def test_small_jobs_stay_and_missed_ones_add_up(monkeypatch):
    monkeypatch.setattr(accel, "_router", _routing.Router())
    pdist_seconds = iter(range(0, 10**6, 100))
    accel.install()
    pdist(X)
    monkeypatch.setattr(_scipy, "SECONDS_PER_CELL", 1e-6)
    monkeypatch.setattr(_routing, "perf_counter", lambda: next(pdist_seconds))
    pdist(X)
    pdist(X)
    reasons = None, _routing.SMALL, _routing.UNSTARTED
    assert outcomes() == [("pdist", reason, 1) for reason in reasons]
    assert "original: small job" in str(accel.report())


def test_by_default_a_seed_keeps_its_starts_in_float32(monkeypatch):
    monkeypatch.setattr(_sklearn, "SECONDS_PER_PRODUCT", 1e-5)
    for when, is_taken in ("faster", False), ("large", True):
        accel.install(when)
        KMeans(3).fit(X.astype(np.float32))
        assert (("KMeans, seeding", None, 1) in outcomes()) == is_taken


@pytest.mark.parametrize(
    ("k", "width", "dtype", "is_taken"),
    [
        (32, 20, float, True),
        (16, 20, float, False),
        (16, 3, float, True),
        (4, 3, float, False),
        (32, 20, np.float32, False),
        (32, 3, np.float32, True),
    ],
)
def test_descents_that_scikit_learn_does_as_fast_stay_there(k, width, dtype, is_taken, monkeypatch):
    monkeypatch.setattr(_sklearn, "SECONDS_PER_PRODUCT", 1e-7)
    rows = np.random.default_rng(0).normal(size=(220, width)).astype(dtype)
    accel.install("large")
    KMeans(k, init=rows[:k]).fit(rows)
    assert outcomes() == [("KMeans, descent", None if is_taken else _routing.SMALL, 1)]


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: linkage(rows, "ward"),
        lambda rows: linkage(np.linalg.norm(rows[:, None] - rows, axis=2)[np.triu_indices(900, 1)]),
        lambda rows: KMeans(16, init=rows[:16]).fit(rows),
        lambda rows: HDBSCAN(copy=True).fit(rows),
        lambda rows: AgglomerativeClustering(linkage="single").fit(rows),
    ],
)
def test_by_default_heavy_ties_break_as_they_did(call, monkeypatch):
    monkeypatch.setattr(_scipy, "SECONDS_PER_LINKED_PAIR", 1e-7)
    monkeypatch.setattr(_sklearn, "SECONDS_PER_PRIM_CELL", 1e-8)
    monkeypatch.setattr(_sklearn, "SECONDS_PER_PRODUCT", 1e-8)
    cells = np.random.default_rng(0).uniform(1, 5, (900, 5))
    for rows, is_kept in (cells.round(), True), (cells, False):
        accel.install()
        call(rows)
        assert (_routing.DIFFERS in [calls.reason for calls in accel.report()]) == is_kept


def test_nothing_is_compiled_for_a_job_that_would_not_repay_it(tmp_path):
    script = """
        from gpuclust import accel
        from gpuclust.accel import _routing
        accel.install()
        assert not {"scipy.cluster", "sklearn"} & set(sys.modules)
        from scipy.cluster.hierarchy import linkage
        X = random.normal(size=(2000, 3))
        linkage(X[:9])
        assert "numba" not in sys.modules
        _routing.LOAD_SECONDS = -9
        assert linkage(X, "ward").shape == (1999, 4)
        assert _routing.UNCOMPILED in [calls.reason for calls in accel.report()]
        import numba
        assert numba.njit(lambda: 1)() == 1
    """
    run(script, NUMBA_CACHE_DIR=str(tmp_path), GPUCLUST_BACKEND="auto")
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize("target", [["job.py"], ["-m", "job"]])
def test_the_command_runs_a_program_as_python_does(target, tmp_path):
    (tmp_path / "beside.py").write_text("from scipy.spatial.distance import pdist")
    (tmp_path / "job.py").write_text(
        "import sys, beside\nprint(__name__, sys.argv[1:], beside.pdist([[0], [2]]))\nsys.exit(3)"
    )
    command = [sys.executable, "-m", "gpuclust.accel", "--when", "always", "--report", *target]
    options = {"cwd": tmp_path, "env": os.environ | {"GPUCLUST_BACKEND": "numpy"}, "text": True}
    done = subprocess.run([*command, "--report", "-m"], capture_output=True, **options)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--report', '-m'] [2.]\n")
    name, n_calls, _, server = done.stderr.splitlines()[1].split()
    assert (name, n_calls, server) == ("pdist", "1", "gpuclust")


def test_the_extension_for_ipython():
    accel.load_ipython_extension(None)
    pdist(X)
    accel.unload_ipython_extension(None)
    pdist(X)
    assert outcomes() == [("pdist", _routing.SMALL, 1)]
