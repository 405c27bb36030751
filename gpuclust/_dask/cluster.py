"""Start worker processes on this machine, out of the reach of others."""

import logging
import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing import active_children
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import dask
from distributed import Client, LocalCluster

from gpuclust_kernels.memory import free_host_memory

LOOPBACK = "127.0.0.1"
SERVERS = "scheduler", "worker"
PATIENCE_SECONDS = 10
FIRST_ANSWER_SECONDS = 3


@contextmanager
def local_client(n_workers: int, memory_limit: int | None = None) -> Iterator[Any]:
    """Each worker has one thread and `memory_limit` bytes, or else its share of what is free."""
    # Dask's servers always open an HTTP port, so it gets no pages and the same interface.
    no_pages: dict[str, Any] = {f"distributed.{each}.http.routes": [] for each in SERVERS}
    with (
        patch.dict(os.environ),  # Dask limits its workers' threads in this process's environment.
        TemporaryDirectory(prefix="gpuclust-") as scratch,
        dask.config.set(no_pages | {"temporary-directory": scratch}),
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=True,
            memory_limit=memory_limit or free_host_memory() // n_workers,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,  # A task's error reaches the caller anyway.
        ) as cluster,
        Client(cluster) as client,
    ):
        spawn_workers(cluster, n_workers)
        client.wait_for_workers(n_workers, timeout=12 * PATIENCE_SECONDS)
        yield client


def spawn_workers(cluster: Any, n_workers: int) -> None:
    """Ctrl-C reaches a terminal's every process. These inherit ignoring it, and are closed."""
    others, deadline = set(active_children()), time.monotonic() + PATIENCE_SECONDS
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        cluster.scale(n_workers)
        while len(set(active_children()) - others) < n_workers and time.monotonic() < deadline:
            time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def remote_client(address: str) -> Iterator[Any]:
    """Join a running cluster, and leave it running."""
    try:
        # A client keeps its timeout for all later connections, which may meet a busy scheduler.
        Client(address, timeout=FIRST_ANSWER_SECONDS).close()
    except (OSError, ValueError):
        raise ValueError(
            f"No Dask scheduler answers at {address!r}. Give an address such as tcp://HOST:8786."
        ) from None
    with Client(address) as client:
        try:
            client.wait_for_workers(1, timeout=6 * PATIENCE_SECONDS)
        except TimeoutError:
            raise ValueError(f"The scheduler at {address} has no workers. Start some.") from None
        found = [client.run_on_scheduler(find_spec, "gpuclust")]
        if not all(found + list(client.run(find_spec, "gpuclust").values())):
            raise ValueError(f"Install gpuclust on the scheduler at {address} and on its workers.")
        try:
            yield client
        except CancelledError:
            raise ConnectionError(f"The scheduler at {address} was lost or restarted.") from None
