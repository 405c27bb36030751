"""Compile a function's loops only once going without them has cost as much as compiling would.

This is ski rental (Karlin, Manasse, Rudolph and Sleator 1988). The rent that was paid is kept
beside the compiled loops, so short processes add up too, and end with a filled cache.
"""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import thread_time

from gpuclust_kernels.runtime import Progress, cache_folders
from gpuclust_kernels.runtime.threads import compile_check


class NotWorthCompiling(Exception):
    """The call is to start again, without numba."""


class WorthCompiling(Exception):
    """The call is to start again, with numba."""


rents: dict[str, float] = {}
"""This process's own record, for where no folder is writable."""


@dataclass
class Rental:
    """One call of the function `name`, whose loops take about `price` seconds to compile."""

    name: str
    price: float
    has_given_up: bool = False
    has_bought: bool = False
    seconds: float = 0.0
    start: float = field(default_factory=thread_time)

    def paid(self) -> float:
        known = [rents.get(self.name, 0.0)]
        for content in cache_folders.versions_of(f"{self.name}.rent"):
            with suppress(ValueError):
                known.append(float(content))
        return max(known)

    def record(self, seconds: float) -> None:
        rents[self.name] = seconds
        cache_folders.store(f"{self.name}.rent", repr(seconds).encode())

    def pays_to_compile(self) -> bool:
        if not self.has_bought and self.seconds + self.paid() >= self.price:
            self.has_bought = True
            self.record(0.0)
        return self.has_bought

    def goes_without_numba(self, seconds: float, has_started: bool) -> bool:
        """Take on a job that would need so many seconds uncompiled."""
        self.seconds += seconds
        if not self.has_given_up and (has_started or cache_folders.holds_loops()):
            # Only trying a job tells whether its loops are cached, so stop at the first miss.
            compile_check.set(self.require_compiling_to_pay)
            return False
        self.has_given_up = True
        return not self.pays_to_compile()

    def require_compiling_to_pay(self) -> None:
        if not self.pays_to_compile():
            raise NotWorthCompiling


current_rental: ContextVar[Rental | None] = ContextVar("current_rental", default=None)


def within_price(progress: Progress) -> Progress:
    """Stop a job that goes without numba once it has cost more than compiling would.

    Estimates assume that searches prune and that merges come in rounds, which some data defeats.
    """
    if (rental := current_rental.get()) is None or rental.has_bought or not rental.has_given_up:
        return progress

    def report(done: int, total: int) -> None:
        if thread_time() - rental.start > rental.price:
            raise WorthCompiling
        progress(done, total)

    return report
