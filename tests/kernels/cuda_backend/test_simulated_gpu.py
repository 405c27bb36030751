"""The simulated GPU shows the faults that a real one would, and that a CPU would hide."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simulated_gpu.controls import settings, watching
from support import ROOT

pytestmark = pytest.mark.simulated

RUN = ROOT / "tests" / "simulated_gpu" / "run.py"
GARBAGE = np.frombuffer(b"\xc1" * 4, np.int32)[0]
LANES = np.arange(32)


@pytest.fixture
def kernel(cupy):
    def make(body, parameters="int* out", options=()):
        source = f'extern "C" __global__ void probe({parameters}) {{ int t = threadIdx.x; {body} }}'
        return cupy.RawKernel(source, "probe", options)

    return make


@pytest.fixture
def run(cupy, kernel):
    """Run a kernel's body, and give what it wrote to `out`."""

    def call(body, n_threads=64, n_blocks=1, size=64, **options):
        out = cupy.zeros(size, np.int32)
        kernel(body)((n_blocks,), (n_threads,), (out,), **options)
        return out.get()

    return call


def test_fresh_memory_is_garbage(cupy, run):
    cupy.zeros(9, np.int32)  # The pool hands these bytes out again.
    assert_array_equal(cupy.empty(9, np.int32).get(), GARBAGE)
    with cupy.cuda.using_allocator(None):
        assert_array_equal(cupy.ndarray(9, np.int32).get(), GARBAGE)
    for declaration in ("__shared__ int cells[64];", "extern __shared__ int cells[];"):
        found = run(f"{declaration} out[t] = cells[t]; cells[t] = 0;", n_blocks=2, shared_mem=256)
        assert_array_equal(found, GARBAGE)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (t) __syncthreads();", "same barriers"),
        ("if (t) __syncwarp(); __syncthreads();", "same warp intrinsics"),
        ("__syncwarp(1);", "its own mask"),
        ("extern __shared__ int cells[]; cells[t] = 0;", "past the end of shared memory"),
        ("undeclared();", "undeclared"),
    ],
)
def test_a_faulty_kernel_is_named(run, body, message):
    with pytest.raises(RuntimeError, match=f"(?s)probe.*{message}"):
        run(body)
    assert_array_equal(run("out[t] = t;"), np.arange(64))


def test_the_order_of_threads_and_of_blocks_changes(run):
    body = "out[0] = t; out[1] = blockIdx.x;"
    assert {tuple(run(body, n_blocks=3)[:2]) for _ in range(30)} == {(63, 2), (0, 0)}


def test_a_missing_barrier_shows(run):
    body = "__shared__ int cells[64]; cells[t] = t; %s; out[t] = cells[63 - t];"
    assert_array_equal(run(body % "__syncthreads()"), np.arange(64)[::-1])
    assert GARBAGE in run(body % "__syncwarp()")


@pytest.fixture
def sanitize(cupy, kernel):
    def call(body):
        probe = kernel(f"__shared__ int cells[64]; {body}", options=("-DSANITIZE",))
        with cupy.cuda.using_allocator(None):
            out = cupy.zeros(64, np.int32)
        probe((2,), (32,), (out,))
        return out.get()

    return call


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("cells[t] = t; __syncwarp(); out[t] = cells[t ^ 1];", "read of shared memory races"),
        ("out[t] = cells[0]; if (t == 31) cells[0] = 1;", "of shared memory races"),
        ("if (!t) cells[0] = 0; atomicAdd(cells, 1);", "of shared memory races"),
        ("out[t] = 1;", "write of global memory races with a write by another block"),
        ("cells[t] = out[t + 33]; __syncthreads(); atomicAdd(out, cells[t]);", "read is out of"),
        ("if (!t) out[-1] = 1;", "write is out of bounds"),
        ("cells[t + 33] = 1;", "index is out of bounds in line 1"),
        ("((int4*)(out + 1))[t] = {};", "misaligned"),
        ("if (t == 2) out[blockIdx.x] = t * (1 << 30);", "overflows"),
    ],
)
def test_the_sanitizer_finds_a_fault_in_any_order_of_threads(sanitize, body, message):
    for _ in range(6):
        with pytest.raises(RuntimeError, match=f"probe.*{message}"):
            sanitize(body)


def test_the_sanitizer_passes_what_barriers_atomics_and_fences_order(sanitize):
    found = sanitize(
        "cells[t] = t; __syncthreads(); atomicAdd(out, cells[31 - t]); if (t) return;"
        "out[2 + blockIdx.x] = 5; __threadfence();"
        "if (atomicAdd(out + 1, 1)) out[4] = out[2] + out[3];"
    )
    assert found[:5].tolist() == [2 * LANES.sum(), 2, 5, 5, 10]


def test_warp_intrinsics_and_votes(run):
    expected = {
        "__shfl_sync(~0u, t, 3, 8)": LANES // 8 * 8 + 3,
        "__shfl_up_sync(~0u, t, 2)": np.where(LANES < 2, LANES, LANES - 2),
        "__shfl_down_sync(~0u, t + 0.5, 2, 16)": np.where(LANES % 16 < 14, LANES + 2, LANES),
        "__shfl_xor_sync(~0u, t, 5)": LANES ^ 5,
        "__ballot_sync(~0u, t < 3)": 7,
        "t < 4 ? __ballot_sync(15, true) : __any_sync(~15u, t == 0)": 15 * (LANES < 4),
        "__all_sync(~0u, t < 32)": 1,
        "simulated::across_warp(make_int2(t, -t))[31 - t].y": LANES - 31,
        "__syncthreads_count(t % 2)": 16,
        "__syncthreads_or(t == 7) + 2 * __syncthreads_and(t != 7)": 1,
    }
    body = "".join(f"out[{32 * row} + t] = {call};" for row, call in enumerate(expected))
    found = run(body, n_threads=32, size=32 * len(expected)).reshape(-1, 32)
    for row, (call, values) in zip(found, expected.items(), strict=True):
        assert_array_equal(row, values, call)


def test_atomics_return_the_old_value(run):
    body = "out[4 + atomicAdd(out, 1)] = 1; atomicMin(out + 1, -t); atomicOr(out + 2, t);"
    assert run(body, n_threads=3)[:8].tolist() == [3, -2, 3, 0, 1, 1, 1, 0]


def test_arguments_of_the_wrong_type_are_refused(cupy, kernel):
    probe, cells = kernel("", "const float* cells, long long n"), cupy.zeros(4, np.float32)
    for arguments in [
        (cells,),
        (cells, np.int32(4)),
        (cells, cells),
        (cells.view(np.int32), 4),
        (cells[::2], 2),
        (np.zeros(1, np.float32), 1),
    ]:
        with pytest.raises(TypeError, match="probe"):
            probe((1,), (1,), arguments)


def test_memory_of_the_host_or_of_another_device_is_refused(cupy, kernel):
    with cupy.cuda.Device(1):
        elsewhere = cupy.arange(3, dtype=np.int32)
    on_host = np.zeros(3, np.int32)
    for pointer in (elsewhere.data.ptr, on_host.ctypes.data):
        with pytest.raises(RuntimeError, match="argument 0 of probe is not on the current device"):
            kernel("")((1,), (1,), (np.uint64(pointer),))
    assert (elsewhere.device.id, elsewhere.get().tolist()) == (1, [0, 1, 2])


@pytest.mark.parametrize(
    ("grid", "block", "shared_mem"),
    [((1, 65536), (1,), 0), ((1,), (1025,), 0), ((1,), (1,), 10**5)],
)
def test_launches_keep_to_a_gpus_limits(kernel, grid, block, shared_mem):
    with pytest.raises(RuntimeError, match="probe"):
        kernel("")(grid, block, (None,), shared_mem=shared_mem)


@pytest.mark.parametrize("wait", ["stream", "event", "polling", "other stream", "device"])
def test_queued_work_stays_undone_until_something_waits(cupy, wait):
    cells, default = cupy.zeros(3), cupy.cuda.Stream.null
    default.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cells += 1
        event = stream.record()
    assert not cells.get().any() and not event.done
    {
        "stream": stream.synchronize,
        "event": event.synchronize,
        "polling": lambda: any(stream.done for _ in range(1000)),
        "other stream": lambda: default.wait_event(event),
        "device": cupy.cuda.Device().synchronize,
    }[wait]()
    assert cells.get().all()


def test_a_device_runs_out_of_memory(cupy, monkeypatch):
    free, total = cupy.cuda.Device().mem_info
    monkeypatch.setattr(settings(), "memory", total - free + 3000)
    with cupy.cuda.using_allocator(None):
        kept = cupy.empty(2000, np.uint8)
        assert cupy.cuda.Device().mem_info[0] >= 1000
        with pytest.raises(RuntimeError, match="out of memory"):
            cupy.empty(1 << 30, np.uint8)
        with cupy.cuda.Device(1):
            assert cupy.empty_like(kept).device.id == 1
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(1 << 30, np.uint8)


@pytest.mark.parametrize("more", ["", "a[2] *= a[2] + a[2]", "b[2] *= b[2] + b[2]"])
def test_only_float32_is_flushed_to_zero(cupy, kernel, more):
    a, b = np.float32([1e-30, 1e-40, 1]), np.float64([1e-300, 1e-310, 1])
    on_device = cupy.asarray(a), cupy.asarray(b)
    body = f"a[0] *= 1e-10f; a[1] *= 1e10f; b[0] *= 1e-10; b[1] *= 1e10; {more};"
    kernel(body, "float* a, double* b")((1,), (1,), on_device)
    assert_array_equal(on_device[0].get()[:2], 0)
    assert_array_equal(on_device[1].get()[:2], b[:2] * [1e-10, 1e10])
    assert a[1] * np.float32(1e10) > 0  # The host is left as it was.


@pytest.mark.parametrize(("options", "expected"), [((), 2.0**-60), (("--fmad=false",), 0)])
def test_products_are_fused_unless_an_option_forbids_it(cupy, kernel, options, expected):
    cells = cupy.asarray([1 + 2.0**-30, -1 - 2.0**-29])
    kernel("x[0] = x[0] * x[0] + x[1];", "double* x", options)((1,), (1,), (cells,))
    assert cells.get()[0] == expected


def test_float16_rounds_as_in_numpy(cupy):
    values = np.array([0.1, -2049, 65504, 1e-7, np.inf])
    halves = cupy.asarray(values).astype(np.float16)
    assert_array_equal((halves / np.float16(3)).get(), values.astype(np.float16) / np.float16(3))


def test_sorts_and_products_equal_numpys(cupy):
    A = np.random.default_rng(0).integers(4, size=(5, 7)).astype(float)
    given = cupy.asarray(A)
    assert_array_equal(cupy.sort(given).get(), np.sort(A))
    assert_array_equal(cupy.argsort(given).get(), np.argsort(A, kind="stable"))
    assert_array_equal(cupy.lexsort(given).get(), np.lexsort(A))
    assert_array_equal((given[:3] @ given.T).get(), A[:3] @ A.T)
    assert_array_equal((given.T @ given[:, :2]).get(), A.T @ A[:, :2])


def test_launches_waits_and_bytes_are_counted(cupy, kernel):
    with watching() as activity:
        cells = cupy.asarray(np.zeros(10, np.int32))
        kernel("out[t] = t;")((1,), (10,), (cells,))
        cells[:3].get()
    assert (activity.launches, activity.default_stream_uses > 0) == ({"probe": 1}, True)
    assert activity.arguments_of("probe")[0][0] is cells
    assert (activity.waits, activity.bytes_to_device, activity.bytes_to_host) == (1, 40, 12)


def test_a_script_and_its_children_get_the_driver_and_exit_cleanly(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMULATED_GPU_CAPABILITY", "75")
    child = "import cupy_backends.cuda.api.runtime, cupy; kept = cupy.ones(3); "
    child += "print(kept.sum(), kept.device.compute_capability)"
    (tmp_path / "script.py").write_text(
        "import subprocess, sys\n"
        "assert 'cupy' not in sys.modules\n"
        f"subprocess.run([sys.executable, '-c', {child!r}], check=True)\n"
        "sys.exit(int(sys.argv[1]))"
    )
    command = sys.executable, RUN, tmp_path / "script.py", "7"
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, "3.0 75\n", "")
