"""What a benchmark case is made of."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

GB = 10**9


@dataclass(frozen=True)
class Inputs:
    """What the command line says about the data."""

    seed: int = 0
    folder: Path | None = None
    fraction: float = 1.0

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def rows(self, n_rows: int, at_least: int = 50) -> int:
        """The rows to use of a case's full number."""
        return min(n_rows, max(at_least, round(n_rows * self.fraction)))

    def file(self, name: str) -> Path:
        """Find a file of extra data. Without it, the case is skipped."""
        if self.folder is None or not (self.folder / name).exists():
            raise FileNotFoundError(f"needs {name} in the folder given as --data")
        return self.folder / name


@dataclass(frozen=True, eq=False)
class Dataset:
    """`make` must not start OpenMP, numba or CUDA, as contenders are forked after it."""

    name: str
    make: Callable[[Inputs], Any]


@dataclass(frozen=True, eq=False)
class Contender:
    """One call to time. Cases that use the same object on the same dataset share one timing.

    Attributes
    ----------
    run
        `(module, data) -> answer`, where `module` is the imported module named here.
    max_runs
        A bound on the repeats, for calls that change as a process warms up.
    setting
        `(module, data) -> context`, entered before the clock starts. `run` gets its value as data.
    digest
        `answer -> answer`, once the clock has stopped, to give what is small and on the host.
    imports_late
        Import the module only after the fork, as importing it may start CUDA.
    """

    name: str
    module: str
    run: Callable[[Any, Any], Any]
    max_runs: int = 1000
    setting: Callable[[Any, Any], AbstractContextManager[Any]] = lambda _, data: nullcontext(data)
    digest: Callable[[Any], Any] = lambda answer: answer
    imports_late: bool = False


class Agreement(NamedTuple):
    holds: bool
    note: str


class Growth(NamedTuple):
    """Our time may be at most `limit` times our time on a smaller dataset."""

    smaller: Dataset
    limit: float


@dataclass(frozen=True)
class Case:
    """A job, its contenders and its targets.

    Attributes
    ----------
    peers
        The likely fastest comes first, as a slow peer is stopped once it cannot be the fastest.
    agree
        `(data, our answer, a peer's answer) -> Agreement`.
    target
        The least ratio of the fastest peer's time to ours.
    allowance
        Seconds that we may take on top of what `target` permits.
    memory_ceiling
        The most bytes for our whole process, input included.
    time_ceiling
        The most seconds that we may take.
    """

    name: str
    data: Dataset
    ours: Contender
    peers: tuple[Contender, ...] = ()
    agree: Callable[[Any, Any, Any], Agreement] | None = None
    target: float | None = None
    allowance: float = 0.0
    memory_ceiling: int | None = None
    growth: Growth | None = None
    time_ceiling: float | None = None
