"""How much memory there is, and the refusal of jobs that need more."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

ALWAYS_FITS = 1 << 24
"""Asking the system takes longer than a job of this many bytes."""

CGROUP = Path("/sys/fs/cgroup")
CGROUP_FILES = (  # The limit, the use, and the statistic for cache that can be dropped.
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_inactive_file",
    ),
)


def free_host_memory() -> int:
    """Bytes that can be allocated without swapping or passing a container's limit."""
    import psutil

    free = psutil.virtual_memory().available
    for *names, cache in CGROUP_FILES:
        with suppress(OSError, ValueError, KeyError):  # No such container, or no limit.
            limit, used, statistics = ((CGROUP / name).read_text() for name in names)
            droppable = dict(line.split() for line in statistics.splitlines())[cache]
            free = min(free, int(limit) - int(used) + int(droppable))
    return free


def format_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.0f} PB"


def require_memory(
    needed: int,
    job: str,
    route: str,
    limit: int | None = None,
    free: Callable[[], int] = free_host_memory,
) -> None:
    """Refuse a job that needs more than `limit` or than is free, naming a route that fits."""
    if limit is not None and needed > limit:
        room = f"memory_limit is {format_bytes(limit)}"
    elif needed > ALWAYS_FITS and needed > (available := free()):
        room = f"only {format_bytes(available)} is free"
    else:
        return
    raise MemoryError(f"{job} needs {format_bytes(needed)}, but {room}. {route}")
