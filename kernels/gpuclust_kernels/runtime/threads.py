"""Spread work over threads, safely beside the caller's own threads, `fork` and Ctrl-C.

numba's threading layers are not used: one aborts under concurrent calls, another in a forked child.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar
from functools import cache, partial
from itertools import count
from queue import SimpleQueue
from threading import Lock, Thread
from typing import TypeVar

from gpuclust_kernels.runtime.aliases import Progress, Result, no_progress
from gpuclust_kernels.runtime.cgroups import allowed_cores

Task = TypeVar("Task")

chosen_limit: ContextVar[int | None] = ContextVar("chosen_limit", default=None)

callers_errors: ContextVar[Sequence[type]] = ContextVar("callers_errors", default=())
"""In a helper, what its caller has raised."""

compile_check: ContextVar[Callable[[], None]] = ContextVar("compile_check", default=lambda: None)
"""Called between the compiler's passes, in helpers too. It may raise, to give up the job."""


@contextmanager
def thread_limit(n_threads: int) -> Iterator[None]:
    """Use at most this many threads for the calls made inside a `with` block."""
    if not isinstance(n_threads, int) or n_threads < 1:
        raise ValueError(f"n_threads must be a whole number of at least 1, but is {n_threads!r}.")
    token = chosen_limit.set(n_threads)
    try:
        yield
    finally:
        chosen_limit.reset(token)


def thread_count() -> int:
    """The cores that this process may use, unless the caller or the environment allows fewer."""
    if (chosen := chosen_limit.get()) is not None:
        return chosen
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings = (os.environ.get(name, "") for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"))
    limits = [int(setting) for setting in settings if setting.isdecimal() and int(setting)]
    return int(min(cores or 1, allowed_cores(), *limits))


class Pool:
    """Threads that help callers. `ThreadPoolExecutor` refuses work once the main thread ends."""

    def __init__(self, most_threads: int) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.idle: list[None] = []
        self.n_threads, self.most_threads = 0, most_threads

    def submit(self, job: Callable[[], None]) -> None:
        """The job never starts if the system grants no thread, so the caller must not need it."""
        try:
            self.idle.pop()
        except IndexError:
            if self.n_threads < self.most_threads:
                with suppress(RuntimeError):
                    Thread(target=self.serve, name="gpuclust", daemon=True).start()
                    self.n_threads += 1
        if self.n_threads:
            self.jobs.put(job)

    def serve(self) -> None:
        while True:
            self.jobs.get()()
            self.idle.append(None)


class Errand:
    """A job that is offered to the pool, and runs at most once.

    Futures and semaphores take their locks in Python code, where Ctrl-C can leave them held.
    """

    def __init__(self, job: Callable[[], None]) -> None:
        self.job: Callable[[], None] | None = job
        self.errors: list[BaseException] = []
        self.running = Lock()
        pool().submit(self.run)

    def run(self) -> None:
        with self.running:
            job, self.job = self.job, None
            try:
                if job:
                    job()
            except BaseException as error:
                self.errors.append(error)

    def cancel(self) -> None:
        """Wait for the job if it has started."""
        with self.running:
            self.job = None

    def finish(self) -> None:
        """Wait for the job, or do it here if no thread was free. Raises what it raised."""
        self.run()
        if self.errors:
            raise self.errors.pop()


@cache
def pool() -> Pool:
    return Pool(max(os.cpu_count() or 1, 8))


@cache
def blas_lock() -> Lock:
    return Lock()


@contextmanager
def limited_blas() -> Iterator[None]:
    """Hold matrix products to the caller's limit. BLAS has one for the process, so take turns."""
    if (chosen := chosen_limit.get()) is None:
        yield
        return
    from threadpoolctl import threadpool_limits

    with blas_lock(), threadpool_limits(chosen, "blas"):
        yield


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=blas_lock.cache_clear)
    os.register_at_fork(after_in_child=pool.cache_clear)  # Threads do not survive a fork.


def stop_if_abandoned() -> None:
    """End a compile that the caller does not want, or in a helper whose caller waits to raise."""
    if callers_errors.get():
        raise KeyboardInterrupt
    compile_check.get()()


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], progress: Progress = no_progress
) -> list[Result]:
    """Run `work` on every task, with the calling thread taking its share.

    `work` should release the GIL and return within a fraction of a second, as that is when
    Ctrl-C is noticed. Tasks must not depend on the thread count, so that results do not.
    """
    if len(tasks) < 2:
        return [work(task) for task in tasks]
    results: list[Result] = [None] * len(tasks)  # type: ignore[list-item]
    tickets, stopped = count(), False

    def drain(report: Progress) -> None:
        nonlocal stopped
        try:
            while not stopped and (index := next(tickets)) < len(tasks):
                results[index] = work(tasks[index])
                report(index + 1, len(tasks))
        finally:
            stopped = True

    def assist() -> None:
        callers_errors.set(errors)
        compile_check.set(check)
        drain(no_progress)

    helpers, errors, check = [], list[type](), compile_check.get()
    try:
        for _ in range(min(thread_count(), len(tasks)) - 1):
            helpers.append(Errand(partial(Context().run, assist)))
        drain(progress)
    except BaseException as error:
        errors.append(type(error))
        raise
    finally:
        stopped = True
        for helper in helpers:
            helper.cancel()
    for helper in helpers:
        helper.finish()
    return results
