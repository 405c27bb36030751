"""Run the GPU's tests, and its kernels' tests under compute-sanitizer, side by side."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from bench.gpu.card import Card
from gpuclust_kernels.threads import thread_count

ROOT = Path(__file__).parents[2]
TOOLS = "memcheck", "racecheck"
NOT_SANITIZED = "test_cuda_compiling.py", "test_cuda_devices.py", "test_cuda_scale.py"
"""These are not about kernels, or are too large for the sanitizer's pace."""


class Outcome(NamedTuple):
    name: str
    verdict: str
    summary: str


def commands(card: Card) -> dict[str, list[str] | None]:
    """None stands for a tool that is not installed."""
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *card.tests]
    workers = ["-n", str(min(thread_count(), 6))] if find_spec("xdist") else []
    found: dict[str, list[str] | None] = {"tests": [*pytest, *workers], **dict.fromkeys(TOOLS)}
    if sanitizer := shutil.which("compute-sanitizer"):
        files = sorted((ROOT / "tests").glob("test_cuda_*.py"))
        pytest += [str(file) for file in files if file.name not in NOT_SANITIZED]
        # Allocations that are meant to fail would count as errors.
        pytest += ["-p", "bench.gpu.unpooled", "-k", "not memory"]
        options = ["--error-exitcode", "1", "--report-api-errors", "no"]
        found |= {tool: [sanitizer, "--tool", tool, *options, *pytest] for tool in TOOLS}
    return found


def run_check(name: str, command: list[str] | None, folder: Path, deadline: float) -> Outcome:
    if command is None:
        return Outcome(name, "skipped", "compute-sanitizer is not on the PATH")
    log = folder / f"{name}.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=file, stderr=subprocess.STDOUT, start_new_session=True
        )
    try:
        verdict = "FAILED" if process.wait(max(deadline - time.monotonic(), 0)) else "passed"
    except subprocess.TimeoutExpired:
        verdict = "UNFINISHED"
        os.killpg(process.pid, signal.SIGKILL)  # With its workers.
        process.wait()
    last_lines = log.read_text(errors="replace").strip().splitlines()[-1:]
    return Outcome(name, verdict, " ".join([*last_lines, f"({log})"]))


def run_checks(card: Card, folder: Path, deadline: float) -> list[Outcome]:
    with ThreadPoolExecutor(1 + len(TOOLS)) as threads:
        named = commands(card).items()
        return list(threads.map(lambda pair: run_check(*pair, folder, deadline), named))
