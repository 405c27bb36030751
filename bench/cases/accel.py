"""Unchanged calls of other packages, with `gpuclust.accel` and without."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from bench.cases.density import alike, equal
from bench.cases.leaders import at_most
from bench.datasets import clustered, gaussian
from bench.model import Agreement, Case, Contender, Dataset

HIERARCHY, DISTANCE = "scipy.cluster.hierarchy", "scipy.spatial.distance"
CLUSTER = "sklearn.cluster"


def accelerated(_: Any, data: Any) -> nullcontext:
    """Each contender has a process of its own, so nothing needs undoing."""
    from gpuclust import accel

    accel.install("large")
    return nullcontext(data)


def close(X: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    return Agreement(bool(error < 1e-9 and ours.dtype == theirs.dtype), f"differ by {error:.0e}")


def unchanged(
    name: str, data: Dataset, module: str, run: Callable, agree=close, target=2, allowance=0.0
) -> Case:
    ours = Contender("gpuclust", module, run, setting=accelerated)
    peers = (Contender("unaccelerated", module, run),)
    return Case(f"accel/{name}/{data.name}", data, ours, peers, agree, target, allowance)


def labels_of(name: str, **options: Any) -> Callable:
    return lambda cluster, X: getattr(cluster, name)(**options).fit(X).labels_


def inertia(k: int) -> Callable:
    """In float32 a seed may draw other starts, and rounding moves rows at the borders."""
    return lambda cluster, X: cluster.KMeans(k, init=X[:k], max_iter=40).fit(X).inertia_


def average(hierarchy: Any, X: np.ndarray) -> np.ndarray:
    return hierarchy.linkage(X, "average")


def silhouettes(metrics: Any, X: np.ndarray) -> np.ndarray:
    return metrics.silhouette_samples(X, np.arange(len(X)) % 7)


def clustermap(seaborn: Any, X: np.ndarray) -> np.ndarray:
    return np.array(seaborn.clustermap(X).dendrogram_row.reordered_ind)


def dendrogram(scanpy: Any, X: np.ndarray) -> np.ndarray:
    """Groups of five cells. scanpy links the groups' means."""
    cells = scanpy.AnnData(X, {"group": (np.arange(len(X)) // 5).astype(str)})
    cells.strings_to_categoricals()
    return scanpy.tl.dendrogram(cells, "group", use_rep="X", inplace=False)["linkage"]


def cases() -> Iterator[Case]:
    rows, plane = clustered(12_000, 24), clustered(200_000, 3)
    yield unchanged("pdist", gaussian(6000, 40), DISTANCE, lambda s, X: s.pdist(X))
    yield unchanged(
        "cdist", gaussian(6000, 40), DISTANCE, lambda s, X: s.cdist(X, X[::3], "cosine")
    )
    yield unchanged("linkage", rows, HIERARCHY, average)
    yield unchanged("linkage", gaussian(100, 8), HIERARCHY, average, target=1, allowance=3e-4)
    yield unchanged("silhouette", rows, "sklearn.metrics", silhouettes)
    yield unchanged(
        "ward", rows, CLUSTER, labels_of("AgglomerativeClustering", n_clusters=9), equal
    )
    yield unchanged("hdbscan", rows, CLUSTER, labels_of("HDBSCAN", copy=True), alike(0.999))
    yield unchanged("dbscan", plane, CLUSTER, labels_of("DBSCAN", eps=0.3), equal)
    means = labels_of("KMeans", n_clusters=40, random_state=0)
    yield unchanged("kmeans", clustered(300_000, 20), CLUSTER, means, equal)
    single = gaussian(150_000, 24, "float32")
    yield unchanged("kmeans-k6", single, CLUSTER, inertia(6), at_most(1e-3), 1, allowance=0.03)
    yield unchanged("kmeans-k90", single, CLUSTER, inertia(90), at_most(1e-3), 1)
    yield unchanged("clustermap", clustered(15_000, 40), "seaborn", clustermap, equal)
    yield unchanged("scanpy-dendrogram", clustered(20_000, 30), "scanpy", dendrogram, target=1)


CASES = list(cases())
