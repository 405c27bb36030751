"""The GPU benchmark command, on a few rows with the CPU as its card."""

import json
import sys
import time
from unittest.mock import ANY

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

pytest.importorskip("resource", reason="The runner needs a POSIX system.")

from bench.gpu import answers, checking, crossover
from bench.gpu.__main__ import contained, main, run_case
from bench.gpu.card import Card, HurriedRunner
from bench.gpu.cases import all_cases
from bench.model import Inputs
from gpuclust_kernels.cuda_backend import launcher

ONE_TEST = "tests/kernels/cuda_backend/test_cuda_devices.py::test_a_forked_child_is_told_to_spawn"
SIMULATED = Card(torch_device="cpu", cpu_backend="numpy", tests=(ONE_TEST,))


@pytest.mark.simulated
def test_the_whole_command(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(launcher, "cuda_process", None)  # The simulated driver survives a fork.
    (tmp_path / "cuhc.py").write_text("from scipy.cluster.hierarchy import linkage")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(checking, "find_spec", lambda name: None)
    monkeypatch.setattr(checking.shutil, "which", lambda name: name == "g++" or None)
    monkeypatch.setattr("bench.measuring.REPEAT_SECONDS", 1e-9)
    monkeypatch.setattr("bench.gpu.cases.ITERATIONS", 2)
    monkeypatch.setattr("bench.gpu.crossover.best_seconds", lambda call, *_: call() is not None)
    assert main(SIMULATED, ["--fraction", "1e-5", "--output", str(tmp_path)]) == 0
    found = json.loads((tmp_path / "results.json").read_text())
    assert len(found["results"]) == 17
    assert all(result["agreements"]["SciPy"][0] for result in found["results"])
    assert sum("cuhc" in result["agreements"] for result in found["results"]) == 7
    assert {rung["job"] for rung in found["crossover"]} == set(crossover.JOBS)
    assert min(found["ceilings"].values()) > 0
    assert (found["tests"], found["memcheck"]) == ("passed", "skipped")
    assert capsys.readouterr().out == (text := (tmp_path / "results.md").read_text())
    assert "With 1e-05 of the rows" in text


def test_no_gpu_ends_the_command_with_the_reason(tmp_path):
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        main(Card(lambda: 1 / 0), ["--output", str(tmp_path)])


def test_nothing_outlasts_the_budget(tmp_path):
    start = time.monotonic()
    runner = HurriedRunner(Inputs(), tmp_path, start + 0.3)
    assert runner.once("hangs", lambda: time.sleep(60))[0].stopped_after <= 0.3
    assert runner.once("late", lambda: 1)[0].skipped
    late = run_case(runner, next(all_cases(Card(), None)))
    assert (late.verdict, late.skipped) == ("skipped", "no time is left")
    assert time.monotonic() - start < 30


@pytest.mark.parametrize(("first", "verdict"), [(True, "unfinished"), (False, "FAILED")])
def test_tests_that_are_cut_off_show_their_failures(tmp_path, monkeypatch, first, verdict):
    (tmp_path / "test_slow.py").write_text(
        f"import time\ndef test_a(): assert {first}, 'the reason'\n"
        "def test_b(): open('started', 'w'); time.sleep(60)"
    )

    def wait_for_second_test(process, seconds):
        while process.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.05)
        return wait(process, seconds)

    wait = checking.subprocess.Popen.wait
    monkeypatch.setattr(checking.subprocess.Popen, "wait", wait_for_second_test)
    monkeypatch.setattr(checking, "ROOT", tmp_path)
    command = [sys.executable, "-m", "pytest", "-q"]
    assert checking.run_check("tests", command, tmp_path, 0).verdict == verdict
    assert ("the reason" in (tmp_path / "tests.log").read_text()) != first


def test_a_check_that_raises_spoils_only_its_own_case():
    assert contained(answers.check_fit)(np.eye(3), None) == (False, ANY)


def test_the_sanitizer_gets_every_kernel(monkeypatch):
    monkeypatch.setattr(checking.shutil, "which", lambda name: f"/cuda/{name}")
    command = checking.commands(Card())["racecheck"]
    assert command[:3] == ["/cuda/compute-sanitizer", "--tool", "racecheck"]
    assert command[-1] == checking.EVERY_KERNEL
    file, name = checking.EVERY_KERNEL.split("::")
    assert f"def {name}(" in (checking.ROOT / file).read_text()


@pytest.mark.parametrize("method", ["single", "weighted", "median", "ward"])
def test_a_tree_that_missed_neighbours_is_caught(monkeypatch, method):
    monkeypatch.setattr(answers, "MOST_REPLAYED_ROWS", 30)
    X = np.random.default_rng(0).normal(size=(200, 3))
    assert answers.check_tree(method, "euclidean", X, linkage(X, method)).holds
    halves = np.arange(200) % 2
    blind = pdist(X) + 100 * squareform(halves[:, None] != halves)
    assert "closer row" in answers.check_tree(method, "euclidean", X, linkage(blind, method)).note
    assert "height" in answers.check_tree(method, "euclidean", X, linkage(1.01 * X, method)).note


def test_the_crossover_lies_above_every_job_that_the_gpu_lost():
    def ladder(job, *gpu_seconds):
        return [crossover.Rung(job, 0, 10.0**i, 1, gpu) for i, gpu in enumerate(gpu_seconds)]

    rungs = ladder("ward", 2, 0.5, 0.5) + ladder("complete", 0.5, 2, 0.5)
    assert crossover.advice(rungs + ladder("kleaders", 0.5)) == "GPUCLUST_GPU_CROSSOVER=10.1"
    assert "CPU still won" in crossover.advice(rungs + ladder("kleaders", 0.5, 2))
    assert "for want of times for kleaders" in crossover.advice(rungs)
