"""Decide who serves a call, and keep count.

Starting numba and compiling are paid for as skis are bought: once the original has spent as much
time on jobs that gpuclust could have had, the present one included.
"""

import logging
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Literal, NamedTuple, Protocol, get_args

from gpuclust._core import aligned
from gpuclust_kernels.runtime.threads import compile_check
from gpuclust_kernels.selection import NUMBA_START_SECONDS, get_backend, numba_class

Policy = Literal["faster", "large", "always"]
POLICIES = get_args(Policy)

LOAD_SECONDS = 0.2
"""About what it takes to load one function's kernels from the cache."""

SMALL = "small job, or one that it does as fast"
UNSTARTED = "would not repay loading the kernels"
UNCOMPILED = "would not repay compiling the kernels"
DIFFERS = "ties or float32 draws would change the result"
REFUSED = "input that gpuclust refuses"

log = logging.getLogger("gpuclust.accel")


class Declined(Exception):
    """The original is to serve this call, for the reason given. None keeps it out of the report."""


def require(condition: object, reason: str | None) -> None:
    if not condition:
        raise Declined(reason)


class Claim(Protocol):
    def __call__(self, seconds: float, differs: Callable[[], bool] = ...) -> None:
        """Decline a job that would not pay, from the least time that the original should need.

        If our result `differs`, the job's size alone decides, so that every run gives the same.
        """


@dataclass(frozen=True, eq=False)
class StandIn:
    """`serve` takes a `Claim`, and then the arguments of the function at `path` in `module`.

    The original finishes a job of under `least_seconds` before our checks and threads pay off.
    """

    name: str
    module: str
    path: str
    serve: Callable[..., Any]
    least_seconds: float = 0.01
    compile_seconds: float = 20


class Calls(NamedTuple):
    """The calls of one name that went the same way, and the time that they took.

    `reason` says why the original served them, and is None if gpuclust did.
    """

    name: str
    reason: str | None
    n_calls: int
    seconds: float


class CallReport(tuple[Calls, ...]):
    """A tuple of `Calls` that prints as a table."""

    def __repr__(self) -> str:
        rows = [
            (name, f"{n:,}", f"{seconds:.3f}", f"original: {reason}" if reason else "gpuclust")
            for name, reason, n, seconds in self
        ]
        table = aligned([("Name", "Calls", "Seconds", "Served by"), *rows], "<>><")
        return table if rows else "gpuclust.accel has seen no calls."


class Router:
    def __init__(self) -> None:
        self.has_run: set[StandIn] = set()
        self.restart("faster")

    def restart(self, policy: Policy) -> None:
        self.policy = policy
        self.missed: dict[StandIn, float] = {}
        self.totals: dict[tuple[str, str | None], list[Any]] = {}

    def route(
        self,
        stand_in: StandIn,
        original: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        start = perf_counter()
        try:
            claim = partial(self.claim, stand_in)
            result = copy_context().run(stand_in.serve, claim, *args, **kwargs)
        except Declined as declined:
            (reason,) = declined.args
        except (ValueError, TypeError, ArithmeticError, MemoryError, ImportError) as error:
            log.debug("%s goes to the original: %s", stand_in.name, str(error))
            reason = REFUSED
        else:
            self.has_run.add(stand_in)
            self.missed[stand_in] = 0
            self.count(stand_in.name, None, perf_counter() - start)
            return result
        try:
            return original(*args, **kwargs)
        finally:
            seconds = perf_counter() - start
            if reason in (UNSTARTED, UNCOMPILED):
                self.missed[stand_in] = self.missed.get(stand_in, 0) + seconds
            if reason:
                self.count(stand_in.name, reason, seconds)

    def claim(self, stand_in: StandIn, seconds: float, differs: Callable[[], bool] = bool) -> None:
        require(seconds >= stand_in.least_seconds or self.policy == "always", SMALL)
        if self.policy == "faster" and seconds < stand_in.compile_seconds:
            require(not differs(), DIFFERS)
        seconds += self.missed.get(stand_in, 0)
        if self.policy == "faster" and stand_in not in self.has_run:
            has_started = numba_class.cache_info().currsize
            require(
                seconds >= LOAD_SECONDS + (0 if has_started else NUMBA_START_SECONDS), UNSTARTED
            )
        # From here on, "auto" has no reason to stay with NumPy.
        backend = get_backend("auto", numpy_seconds=2 * NUMBA_START_SECONDS)
        require(backend.name != "numpy" or self.policy == "always", "no faster backend")
        may_compile = self.policy != "faster" or seconds >= stand_in.compile_seconds
        compile_check.set(partial(require, may_compile, UNCOMPILED))

    def count(self, name: str, reason: str | None, seconds: float) -> None:
        totals = self.totals.setdefault((name, reason), [0, 0.0])
        totals[0] += 1
        totals[1] += seconds

    def report(self) -> CallReport:
        rows = (Calls(*key, *totals) for key, totals in self.totals.copy().items())
        return CallReport(sorted(rows, key=lambda row: (row.name.lower(), row.reason or "")))
