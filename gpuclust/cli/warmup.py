"""Compile the loops of common jobs into the cache, as for an image or for CI."""

import argparse
import time
from collections.abc import Callable
from typing import get_args

import numpy as np

import gpuclust
from gpuclust.hierarchy.agglomerative import LinkageName
from gpuclust_kernels.runtime import HostArray, cache_folders

SHAPES = (6000, 2), (6000, 16), (6000, 128), (900, 16)
"""Between them, these take the k-d tree, both screens and the stored rows."""

METRICS = "euclidean", "cosine"
DTYPES = "float64", "float32"
N_GROUPS = 70


def distances(X: HostArray) -> None:
    for metric in (*METRICS, "sqeuclidean", "cityblock", "correlation"):
        gpuclust.pdist(X[:500], metric, backend="numba")
        gpuclust.cdist(X[:500], X[500:900], metric, backend="numba")


def trees(X: HostArray) -> None:
    for method in get_args(LinkageName):
        for y in X, gpuclust.pdist(X[:900], backend="numba"):
            Z = gpuclust.linkage(y, method, backend="numba", progress=False)
    gpuclust.linkage(X, "average", "cosine", backend="numba", progress=False)
    gpuclust.cut(Z, N_GROUPS)


def means(X: HostArray) -> None:
    for metric in METRICS:
        for k in 8, N_GROUPS:
            gpuclust.kleaders(X, k, metric=metric, backend="numba", progress=False).predict(X)


def neighbours(X: HostArray) -> None:
    for metric in METRICS:
        gpuclust.knn(X, 15, metric=metric, backend="numba", progress=False)


def densities(X: HostArray) -> None:
    gpuclust.hdbscan(X, backend="numba", progress=False)
    gpuclust.dbscan(X, X.shape[1] ** 0.5, backend="numba", progress=False)


def silhouettes(X: HostArray) -> None:
    for metric in METRICS:
        gpuclust.silhouette(X, np.arange(len(X)) % 8, metric, backend="numba", progress=False)


JOBS: dict[str, Callable[[HostArray], None]] = {
    "distances": distances,
    "linkage": trees,
    "kmeans": means,
    "knn": neighbours,
    "density": densities,
    "silhouette": silhouettes,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", choices=JOBS, default=list(JOBS), help="default: all of them")
    add("--dtype", nargs="+", choices=DTYPES, default=DTYPES, help="default: both")


def run(arguments: argparse.Namespace) -> int:
    if (folder := cache_folders.store("warmup", b"")) is None:
        tried = " or ".join(map(str, cache_folders.folders()))
        raise ValueError(f"Cannot write to {tried}. Set NUMBA_CACHE_DIR to a writable folder.")
    print(f"Compiling into {folder}", flush=True)
    for name in arguments.only:
        start = time.monotonic()
        for dtype in arguments.dtype:
            for shape in SHAPES:
                JOBS[name](clustered(*shape).astype(dtype))
        print(f"{name}: {time.monotonic() - start:.1f} s", flush=True)
    return 0


def clustered(n_rows: int, n_columns: int) -> HostArray:
    rng = np.random.default_rng(0)
    centres = rng.normal(scale=4, size=(N_GROUPS, n_columns))
    return centres[rng.integers(N_GROUPS, size=n_rows)] + rng.normal(size=(n_rows, n_columns))
