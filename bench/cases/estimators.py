"""The estimators beside the scikit-learn classes that they stand in for."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bench.cases.leaders import at_most, fitting
from bench.datasets import clustered, embeddings, gaussian, sipu
from bench.model import Agreement, Case, Contender, Dataset


def same_partition(X: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    n_pairs = len(set(zip(ours.tolist(), theirs.tolist(), strict=True)))
    is_same = n_pairs == len(set(ours)) == len(set(theirs))
    return Agreement(is_same, "same clusters" if is_same else "other clusters")


def same_values(X: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    error = np.abs(ours - theirs).max()
    return Agreement(bool(error < 1e-6), f"differ by {error:.1e}")


def tree(data: Dataset, target: float, linkage: str, metric: str = "euclidean") -> Case:
    def labels(module: Any, X: np.ndarray, **options: Any) -> np.ndarray:
        model = module.AgglomerativeClustering(5, linkage=linkage, metric=metric, **options)
        return model.fit_predict(X)

    ours = Contender("gpuclust", "gpuclust.estimators", lambda e, X: labels(e, X, backend="numba"))
    peers = (Contender("scikit-learn", "sklearn.cluster", labels),)
    name = f"estimators/agglomerative/{data.name}/{linkage}-{metric}"
    return Case(name, data, ours, peers, same_partition, target)


def means(data: Dataset, k: int, target: float) -> Case:
    """Both with their defaults, so ours refines its one start and scikit-learn does not."""

    def our_inertia(e: Any, X: np.ndarray) -> float:
        return e.KLeaders(k, random_state=0, backend="numba").fit(X).inertia_

    def their_inertia(s: Any, X: np.ndarray) -> float:
        return s.KMeans(k, random_state=0).fit(X).inertia_

    ours = Contender("gpuclust", "gpuclust.estimators", our_inertia)
    peers = (Contender("scikit-learn", "sklearn.cluster", their_inertia),)
    return Case(f"estimators/kleaders/{data.name}", data, ours, peers, at_most(1e-3), target)


def stream(data: Dataset, k: int, batch: int) -> Case:
    """Passes of `partial_fit` from three seeds, as either side's criterion varies between them.

    The first batch is included, and the criterion is that of all rows.
    """

    def passes(cls: Any, X: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        models = [cls(fitting(k, X), random_state=seed) for seed in range(3)]
        for model, start in product(models, range(0, len(X), batch)):
            model.partial_fit(X[start : start + batch])
        return X, [model.cluster_centers_ for model in models]

    def criterion(answer: tuple[np.ndarray, list[np.ndarray]]) -> float:
        from sklearn.metrics import pairwise_distances_argmin_min

        X, fits = answer
        distances = [pairwise_distances_argmin_min(X, centres)[1] for centres in fits]
        return float(np.square(distances, dtype=float).sum())

    def our_pass(e: Any, X: np.ndarray) -> Any:
        return passes(partial(e.KMeans, backend="numba"), X)

    def their_pass(s: Any, X: np.ndarray) -> Any:
        return passes(s.MiniBatchKMeans, X)

    ours = Contender("gpuclust", "gpuclust.estimators", our_pass, digest=criterion)
    peers = (Contender("scikit-learn", "sklearn.cluster", their_pass, digest=criterion),)
    name = f"estimators/stream/{data.name}/k{k}-batch{batch}"
    return Case(name, data, ours, peers, at_most(1e-6), 2)


def imputation(data: Dataset, target: float) -> Case:
    def gapped(X: np.ndarray) -> np.ndarray:
        """Standardised, as ours compares rows that way and scikit-learn's does not scale."""
        X = np.where(np.arange(X.size).reshape(X.shape) % 53 == 0, np.nan, X)
        return (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)

    def our_cells(e: Any, X: np.ndarray) -> np.ndarray:
        return e.NearestImputer(backend="numba").fit_transform(X)

    def their_cells(s: Any, X: np.ndarray) -> np.ndarray:
        return s.KNNImputer(n_neighbors=1).fit_transform(X)

    table = Dataset(f"{data.name}-gaps", lambda inputs: gapped(data.make(inputs)))
    ours = Contender("gpuclust", "gpuclust.estimators", our_cells)
    peers = (Contender("scikit-learn", "sklearn.impute", their_cells),)
    return Case(f"estimators/nearest/{data.name}", table, ours, peers, same_values, target)


def cases() -> Iterator[Case]:
    small, large = clustered(200, 4, 3), clustered(10_000, 16)
    for data, target in (small, 1), (large, 2):
        yield tree(data, target, "ward")
        yield tree(data, target, "average", "cosine")
        yield imputation(data, target)
    yield means(small, 3, 1)
    yield means(clustered(500_000, 16, 64), 64, 2)
    yield stream(clustered(500_000, 16, 64), 64, 1024)
    yield stream(clustered(500_000, 32, 100), 100, 10_000)
    yield stream(gaussian(500_000, 16), 64, 4096)
    yield stream(gaussian(400_000, 12), 10, 40_000)
    yield stream(sipu("worms_2"), 35, 2048)  # Its rows come group by group.
    yield stream(embeddings(117_000), 256, 4096)
    yield stream(embeddings(117_000), 64, 1024)
    # These shaped no constant.
    yield stream(clustered(300_000, 9, 23, "float32"), 23, 2500)
    yield stream(clustered(120_000, 130, 150), 150, 3000)
    yield stream(gaussian(250_000, 45, "float32"), 30, 512)
    yield stream(gaussian(20_000, 60), 200, 256)


CASES = list(cases())
