"""Under "auto", a job compiles only once that pays."""

from contextvars import Context

import numpy as np
import pytest

from gpuclust._core import compiles_in
from gpuclust.cli import main, warmup
from gpuclust_kernels import selection
from gpuclust_kernels.numba_backend.compiling import kernel
from gpuclust_kernels.runtime import no_progress, renting
from support.processes import run


def doubled(x):
    return 2 * x


@compiles_in(seconds=10)
def job(seconds, is_too_large=False, overruns=False, random_state=None):
    drawn = random_state and random_state.random()
    backend = selection.get_backend("auto", None, 2.0, None, seconds)
    if backend.name == "numba":
        kernel(doubled)(1)
    elif is_too_large:
        raise MemoryError
    elif overruns:
        renting.current_rental.get().start -= 11
    renting.within_price(no_progress)(1, 2)
    return drawn or backend.name


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Run the job with nothing but the disk to remember by. Each call takes three seconds."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("GPUCLUST_BACKEND", raising=False)
    monkeypatch.setattr(selection, "perf_counter", iter(range(0, 900, 3)).__next__)
    selection.open_numba()

    def call(*args, **options):
        monkeypatch.setattr(renting, "rents", {})
        monkeypatch.setattr(selection, "numpy_seconds_spent", 0.0)
        return Context().run(job, *args, **options)

    return call


def test_mid_sized_jobs_add_up_across_processes_to_a_filled_cache(new_process):
    assert [new_process(3) for _ in range(5)] == ["numpy"] * 3 + ["numba"] * 2


def test_a_large_job_compiles_at_once_and_smaller_ones_then_use_the_cache(new_process):
    assert [new_process(0.1), new_process(11), new_process(0.1)] == ["numpy", "numba", "numba"]


def test_a_job_that_does_not_fit_uncompiled_is_compiled(new_process):
    assert new_process(3, is_too_large=True) == "numba"


def test_a_job_that_overruns_the_time_of_compiling_is_compiled(new_process):
    assert new_process(3, overruns=True) == "numba"


def test_a_call_that_starts_again_draws_the_same_numbers(new_process):
    drawn = new_process(3, random_state=np.random.default_rng(1))
    assert drawn == np.random.default_rng(1).random()


def test_a_damaged_record_counts_as_none(new_process, tmp_path):
    new_process(3)
    next(tmp_path.rglob("*.rent")).write_bytes(b"\xff")
    assert new_process(8) == "numpy"


def test_an_empty_cache_spares_a_mid_sized_job_even_the_import_of_numba(tmp_path):
    script = """
        gpuclust.cut(gpuclust.linkage(random.normal(size=(4500, 8)), "ward"), 3)
        print("numba" in sys.modules)
    """
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path), GPUCLUST_BACKEND="").stdout == "False\n"
    assert [path.name for path in tmp_path.rglob("*.*")] == ["linkage.rent"]


def test_warmup_runs_every_job(monkeypatch, capsys):
    monkeypatch.setattr(warmup, "SHAPES", [(600, 3)])
    assert main(["warmup", "--dtype", "float64"]) == 0
    first, *rest = capsys.readouterr().out.splitlines()
    assert first.startswith("Compiling into")
    assert [line.split(":")[0] for line in rest] == list(warmup.JOBS)


def test_warmup_fails_where_it_could_keep_nothing(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    assert main(["warmup"]) == 2
    assert "Set NUMBA_CACHE_DIR" in capsys.readouterr().err
