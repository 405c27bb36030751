"""Whole processes that make one call, with nothing in numba's cache."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bench.cases.analysis import run_python
from bench.datasets import clustered
from bench.model import Case, Contender

PRELUDE = """
import os, sys, tempfile, numpy as np
with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
    X = np.load(sys.argv[1])
    labels = np.arange(len(X)) % 7
"""
SIZES = 3000, 8000, 20_000


@contextmanager
def saved(_: object, X: np.ndarray) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/X.npy", X)
        yield path


def process(module: str, call: str) -> Contender:
    script = f"{PRELUDE}    import {module}\n    {module}.{call}"

    def run(subprocess, path):
        run_python(subprocess, "-c", script, path)

    return Contender(module.partition(".")[0], "subprocess", run, setting=saved)


JOBS = {
    "ward": ("linkage(X, 'ward')", "fastcluster", "linkage_vector(X, 'ward')", SIZES),
    "single": ("linkage(X)", "fastcluster", "linkage_vector(X)", SIZES),
    "average": ("linkage(X, 'average')", "fastcluster", "linkage(X, 'average')", SIZES),
    "centroid": ("linkage(X, 'centroid')", "fastcluster", "linkage(X, 'centroid')", SIZES),
    "pdist": ("pdist(X)", "scipy.spatial.distance", "pdist(X)", SIZES),
    "kmeans": ("kleaders(X, 30)", "sklearn.cluster", "KMeans(30).fit(X)", (20_000, 100_000)),
    "silhouette": (
        "silhouette(X, labels)",
        "sklearn.metrics",
        "silhouette_score(X, labels)",
        SIZES,
    ),
    "knn": ("knn(X, 15)", "sklearn.neighbors", "kneighbors_graph(X, 15)", SIZES),
    "hdbscan": ("hdbscan(X)", "sklearn.cluster", "HDBSCAN(copy=True).fit(X)", SIZES),
}


def cases() -> Iterator[Case]:
    for name, (our_call, module, their_call, sizes) in JOBS.items():
        ours, peer = process("gpuclust", our_call), process(module, their_call)
        for data in (clustered(n_rows, 16) for n_rows in sizes):
            yield Case(f"cold/{name}/{data.name}", data, ours, (peer,), target=1 / 1.5)


CASES = list(cases())
