"""The size of job from which host data gains by moving to a warm GPU."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import gpuclust
from bench.datasets import clustered
from bench.gpu.card import Card, best_seconds
from bench.model import Inputs
from gpuclust_kernels import selection

JOBS: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    "ward": (partial(gpuclust.linkage, method="ward"), (1000, 4000, 16_000, 64_000)),
    "complete": (partial(gpuclust.linkage, method="complete"), (1000, 3000, 9000, 27_000)),
    "kleaders": (
        partial(gpuclust.kleaders, n_clusters=20, refine=False),
        (4000, 32_000, 256_000, 2_000_000),
    ),
}
N_FEATURES = 16


class Rung(NamedTuple):
    """One job's size in the unit of GPUCLUST_GPU_CROSSOVER, and its warm seconds."""

    job: str
    n_rows: int
    size: float
    cpu: float
    gpu: float


def climb(card: Card, inputs: Inputs, job: str) -> list[Rung]:
    """Clustered data, which suits the CPU's pruning best."""
    os.environ.pop("GPUCLUST_BACKEND", None)
    (call, sizes), backend = JOBS[job], card.open()

    def rung(X: np.ndarray) -> Rung:
        with patch.object(selection, "automatic_choice", return_value=card.cpu_backend) as choose:
            cpu = best_seconds(partial(call, X), lambda: None, 2)
        gpu = best_seconds(partial(call, X, backend=backend), backend.gpu.wait, 2)
        return Rung(job, len(X), choose.call_args_list[0].args[1], cpu, gpu)

    counts = sorted({inputs.rows(n_rows) for n_rows in sizes})
    tables = (clustered(n, N_FEATURES, 20, "float32").make(Inputs(inputs.seed)) for n in counts)
    return list(map(rung, tables))


def advice(rungs: list[Rung]) -> str:
    """A setting that moves no job that the GPU lost, nor any smaller than those measured."""
    largest = {rung.job: rung for rung in rungs}
    if lacking := JOBS.keys() - largest.keys():
        return f"No crossover, for want of times for {', '.join(sorted(lacking))}."
    if losing := [job for job, rung in largest.items() if rung.gpu >= rung.cpu]:
        return f"No crossover: the CPU still won the largest job of {', '.join(losing)}."
    lost = [rung.size for rung in rungs if rung.gpu >= rung.cpu]
    size = max(lost, default=min(rung.size for rung in rungs))
    return f"GPUCLUST_GPU_CROSSOVER={1.01 * size:.3g}"
