"""The library on machines with limits, damaged caches and programs that are ending."""

import math
import runpy
import signal
import sys
import threading
from unittest.mock import Mock

import pytest
from numba.core.event import RecordingListener, install_listener

from gpuclust_kernels.numba_backend import caching
from gpuclust_kernels.numba_backend.compiling import kernel
from gpuclust_kernels.runtime import cgroups, threads
from gpuclust_kernels.runtime.memory import free_host_memory
from support.processes import run

MB = 10**6
V2 = "0::/slurm/job/step", "30 24 0:26 / {}/unified rw shared:4 - cgroup2 cgroup2 rw"
V1 = (
    "4:memory:/docker/a1/job\n3:cpu,cpuacct:/docker/a1\n2:cpuset:/other\n0::/",
    "31 24 0:27 /docker/a1 {0}/memory rw - cgroup cgroup rw,memory\n"
    "32 24 0:28 /docker/a1 {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 24 0:29 / {0}/unified rw - cgroup2 cgroup2 rw",
)


def forget_groups():
    cgroups.groups_of.cache_clear()
    cgroups.allowed_cores.cache_clear()


@pytest.fixture
def confine(tmp_path, monkeypatch):
    """Put the process into control groups that are made of these files."""

    def write(layout, files):
        files = files | {"cgroup": layout[0], "mountinfo": layout[1].format(tmp_path)}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    forget_groups()
    yield write
    forget_groups()


def test_the_tightest_group_above_the_process_counts(confine):
    files = {
        "job/step/memory.max": "max",
        "job/step/cpu.max": "max 100000",
        "job/memory.max": 100 * MB,
        "job/memory.current": 30 * MB,
        "job/cpu.max": "50000 100000",
        "memory.max": 900 * MB,
        "memory.current": 500 * MB,
        "cpu.max": "800000 100000",
        "other/memory.max": MB,
    }
    confine(V2, {f"unified/slurm/{name}": content for name, content in files.items()})
    assert (free_host_memory(), threads.thread_count()) == (70 * MB, 1)


@pytest.mark.parametrize(("quota", "cores"), [(250_000, 3), (-1, math.inf)])
def test_version_1_is_read_from_within_a_container(confine, quota, cores):
    files = {
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/job/memory.limit_in_bytes": 100 * MB,
        "memory/job/memory.usage_in_bytes": 99 * MB,
        "memory/job/memory.stat": f"active_file 0\ntotal_active_file {60 * MB}",
        "memory/memory.limit_in_bytes": 2**63 - 4096,
    }
    confine(V1, files)
    assert (free_host_memory(), cgroups.allowed_cores()) == (61 * MB, cores)


def test_file_cache_is_free_but_shared_memory_is_not(confine):
    cache = f"shmem {10 * MB}\nfile {90 * MB}\nactive_file {75 * MB}\ninactive_file {5 * MB}"
    files = {"max": 100 * MB, "current": 100 * MB, "stat": cache}
    confine(("0::/", V2[1]), {f"unified/memory.{name}": text for name, text in files.items()})
    assert free_host_memory() == 80 * MB


def test_without_control_groups_nothing_is_limited(confine):
    assert cgroups.allowed_bytes() == cgroups.allowed_cores() == math.inf


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
@pytest.mark.parametrize(("limit", "use"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_job_shrinks_to_fit_a_ulimit(limit, use):
    script = f"""
        import psutil, resource
        X = random.normal(size=(20_000, 8)) + 9 * random.integers(2, size=(20_000, 8))
        with gpuclust.thread_limit(2):
            before = gpuclust.linkage(X, "average", backend="numba")
            limit = psutil.Process().memory_info().{use} + 900_000_000
            resource.setrlimit(resource.{limit}, (limit, limit))
            print(np.allclose(gpuclust.linkage(X, "average", backend="numba"), before))
            try:
                gpuclust.pdist(X)
            except MemoryError as error:
                print("is free" in str(error))
    """
    assert run(script).stdout == "True\nTrue\n"


@pytest.mark.parametrize(
    "later",
    ["atexit.register(work)", "Thread(target=lambda: (main_thread().join(), work())).start()"],
    ids=["atexit", "thread"],
)
def test_calls_work_after_the_main_thread_has_ended(later):
    script = f"""
        import atexit
        from threading import Thread, main_thread
        def work():
            with gpuclust.thread_limit(2):
                print(gpuclust.pdist(np.arange(3000.0)[:, None], backend="numba").max())
        {later}
    """
    assert run(script).stdout == "2999.0\n"


def test_the_caller_does_all_tasks_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(threads, "pool", lambda: threads.Pool(8))
    with threads.thread_limit(4):
        assert threads.run_tasks(abs, range(0, -9, -1)) == list(range(9))


def test_a_helpers_error_reaches_the_caller():
    both = threading.Barrier(2, timeout=60)

    def work(task):
        both.wait()
        return 1 / (threading.current_thread().name != "gpuclust")

    with threads.thread_limit(2), pytest.raises(ZeroDivisionError):
        threads.run_tasks(work, range(2))


def doubled(x):
    return 2 * x


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Compile as a new process would, and return the result and whether the cache had the loop."""

    def call(x):
        loop = kernel(doubled)
        return loop(x), bool(loop.stats.cache_hits)

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return call


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda code: code[:-9], lambda code: code[:900] + bytes(512) + code[1412:]],
    ids=["empty", "truncated", "zeroed"],
)
def test_a_damaged_cache_file_is_a_miss_and_is_replaced(cached, tmp_path, damage):
    assert [cached(2), cached(2)] == [(4, False), (4, True)]
    (path,) = tmp_path.rglob("*.nb?")
    path.write_bytes(damage(path.read_bytes()))
    assert [cached(2), cached(2)] == [(4, False), (4, True)]


def test_the_cache_gives_no_code_of_another_type_or_source(cached, tmp_path, monkeypatch):
    cached(2), cached(0.25)
    first, second = tmp_path.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    results, hits = zip(cached(2), cached(0.25), strict=True)
    assert (results, sum(hits)) == ((4, 0.5), 1)
    monkeypatch.setattr(caching, "source_digest", lambda: b"edited")
    assert cached(2) == (4, False)


def test_a_loop_from_outside_the_package_follows_its_own_source(cached, tmp_path):
    for factor in 2, 3:
        (path := tmp_path / "outside.py").write_text(f"def scaled(x): return {factor} * x")
        assert kernel(runpy.run_path(str(path))["scaled"])(1) == factor


def test_a_cache_that_cannot_be_written_is_still_read(cached, tmp_path, monkeypatch):
    cached(2)
    monkeypatch.setattr("pathlib.Path.write_bytes", Mock(side_effect=PermissionError))
    assert [cached(2), cached(0.25), cached(0.25)] == [(4, True), (0.5, False), (0.5, False)]


def test_loops_compile_uncached_if_numba_renames_its_cache(cached, monkeypatch):
    monkeypatch.delattr("numba.core.caching.NullCache")
    monkeypatch.delitem(sys.modules, caching.__name__)
    assert [cached(2), cached(2)] == [(4, False), (4, False)]


def test_numba_is_refused_by_name_where_its_compiler_is_off():
    script = """
        try:
            gpuclust.pdist([[0], [1]], backend="numba")
        except ValueError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT" in run(script, NUMBA_DISABLE_JIT="1").stdout


def test_auto_uses_numpy_where_numbas_compiler_is_off():
    script = "print(gpuclust.linkage(np.arange(20_000.0).reshape(-1, 10), 'average').shape)"
    spent = "import gpuclust_kernels.selection as s; s.numpy_seconds_spent = 9; "
    assert run(spent + script, NUMBA_DISABLE_JIT="1", GPUCLUST_BACKEND="").stdout == "(1999, 4)\n"


def test_ctrl_c_is_not_lost_where_the_compiler_drops_exceptions(cached):
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    class Dropping(RecordingListener):
        def on_start(self, event):
            Finalised()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with install_listener("numba:compile", Dropping()), pytest.raises(KeyboardInterrupt):
            cached(2)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert cached(2) == (4, False)
