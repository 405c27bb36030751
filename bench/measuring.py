"""Time one contender in a process of its own, so that none inherits another's memory or threads."""

import importlib
import multiprocessing
import pickle
import resource
import signal
import statistics
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench.model import Contender

REPEAT_SECONDS = 0.4
"""A call is repeated until its warm runs add up to this."""

SLOW_SECONDS = 1.0
"""A peer that takes longer gains nothing from warming up, so its first run counts."""

BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Timing:
    """The median of the warm runs and the process's peak memory, or why there are none."""

    name: str
    seconds: float | None = None
    runs: int = 0
    peak_bytes: int | None = None
    stopped_after: float | None = None
    skipped: str | None = None
    error: str | None = None


def measure(
    contender: Contender, data: Any, answer_file: Path, *, compiles: bool, patience: float = 0
) -> Timing:
    """Time a contender and pickle its answer. A first run is stopped after `patience` seconds."""
    try:
        if not (contender.imports_late and find_spec(contender.module)):
            importlib.import_module(contender.module)
    except ImportError as error:
        return Timing(contender.name, skipped=str(error))

    def work(results: Connection) -> None:
        try:
            module = importlib.import_module(contender.module)
            with contender.setting(module, data) as ready:
                timing, answer = repeat(contender, module, ready, compiles, patience)
            with answer_file.open("wb") as file:
                pickle.dump(contender.digest(answer), file, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            timing = Timing(contender.name, error=f"{type(error).__name__}: {error}")
        results.send(timing)

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(sender,))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        if process.exitcode == -signal.SIGALRM:
            return Timing(contender.name, stopped_after=patience)
        return Timing(contender.name, error=f"exit code {process.exitcode}")
    finally:
        process.kill()
        process.join()


def repeat(
    contender: Contender, module: Any, data: Any, compiles: bool, patience: float
) -> tuple[Timing, Any]:
    answer = None

    def run_once() -> float:
        nonlocal answer
        answer = None  # Two answers at once would double the peak.
        start = time.perf_counter()
        answer = contender.run(module, data)
        return time.perf_counter() - start

    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # The default action also ends compiled code.
    signal.setitimer(signal.ITIMER_REAL, patience)
    first = run_once()
    signal.setitimer(signal.ITIMER_REAL, 0)
    times = [first] if first > SLOW_SECONDS and not compiles else []
    while sum(times) < REPEAT_SECONDS and len(times) < contender.max_runs:
        times.append(run_once())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * BYTES_PER_RSS_UNIT
    return Timing(contender.name, statistics.median(times), len(times), peak), answer
