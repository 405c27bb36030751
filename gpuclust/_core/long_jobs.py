"""Say at the start that a job will run for hours. The clock decides only that, never a result."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from gpuclust._core.warning import warn_caller
from gpuclust_kernels.runtime import Progress

LONG_SECONDS = 3600.0

STEADY_SECONDS = 10.0
"""Work that advances evenly is watched for this long."""

TRIAL_SECONDS = 2.0
"""A trial of this length is past its fixed costs, and its growth shows through the noise."""

TRIAL_SHARE = 0.03
"""Growth steepens with size, so a job in doubt gets another trial, if that costs at most this."""

FIRST_TRIAL_ROWS, TRIAL_GROWTH = 2000, 3


class LongJobWarning(UserWarning):
    """A job that has just started is expected to take an hour or more."""


def warn_if_long(job: str, seconds: float, remedy: str) -> None:
    if seconds < LONG_SECONDS:
        return
    hours = seconds / 3600
    count, unit = (round(hours), "hour") if hours < 48 else (round(hours / 24), "day")
    span = f"{count:,} {unit}{'s' * (count != 1)}"
    warn_caller(LongJobWarning(f"This {job} will take roughly {span}. {remedy}"))


def timing(progress: Progress, job: str, remedy: str) -> Progress:
    """Judge work that advances evenly by its first seconds, from its first report on."""
    start: tuple[float, int] | None = None
    is_judged = False

    def report(done: int, total: int) -> None:
        nonlocal start, is_judged
        now = time.monotonic()
        start = start or (now, done)
        if not is_judged and now - start[0] >= STEADY_SECONDS and done > start[1]:
            is_judged = True
            warn_if_long(job, (now - start[0]) * total / (done - start[1]), remedy)
        progress(done, total)

    return report


def seconds_by_trials(trial: Callable[[int], object], n_rows: int) -> float:
    """Time a job on ever more of its rows, and follow the growth on to all of them.

    Growth lies between linear and quadratic. The answer is 0 once even the latter would be short.
    """
    size, before = FIRST_TRIAL_ROWS, 0.0
    while size * TRIAL_GROWTH <= n_rows:
        try:
            seconds, scale = seconds_of(trial, size), n_rows / size
        except MemoryError:  # A larger sample may take a leaner route.
            size, before = size * TRIAL_GROWTH, 0.0
            continue
        if seconds > 1.3 * before * TRIAL_GROWTH**2 and seconds * scale**2 >= LONG_SECONDS:
            seconds = min(seconds, seconds_of(trial, size))  # Too steep: it may have compiled.
        if seconds * scale**2 < LONG_SECONDS:
            break
        if before and seconds >= TRIAL_SECONDS:
            power = math.log(seconds / before, TRIAL_GROWTH)
            forecast = seconds * scale ** min(max(power, 1), 2)
            if forecast >= LONG_SECONDS or seconds * TRIAL_GROWTH**2 > TRIAL_SHARE * forecast:
                return forecast
        size, before = size * TRIAL_GROWTH, seconds
    return 0.0


def seconds_of(trial: Callable[[int], object], size: int) -> float:
    start = time.monotonic()
    trial(size)
    return time.monotonic() - start
