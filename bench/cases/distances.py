"""pdist and cdist beside SciPy and scikit-learn."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from bench.model import Agreement, Case, Contender, Dataset

PLAIN = ["euclidean", "cityblock", "cosine"]
OTHERS = [
    "sqeuclidean",
    "chebyshev",
    "correlation",
    "canberra",
    "braycurtis",
    "seuclidean",
    "mahalanobis",
    "hamming",
]
TRANSCENDENTAL = ["minkowski", "jensenshannon"]
PARAMETERS = {"minkowski": {"p": 2.5}}


@cache
def uniform(n_rows: int, n_features: int) -> Dataset:
    return Dataset(
        f"{n_rows}x{n_features}",
        lambda inputs: inputs.rng().random((inputs.rows(n_rows, 4 * n_features), n_features)),
    )


def data_for(metric: str, n_features: int) -> Dataset:
    """Fewer rows where SciPy takes far longer for a pair."""
    is_dear = metric in TRANSCENDENTAL or (metric == "mahalanobis" and n_features > 8)
    n_rows = {8: 6000, 128: 3000}[n_features]
    return uniform(n_rows // 3 if is_dear else n_rows, n_features)


def target_for(metric: str, n_features: int) -> float:
    if metric in TRANSCENDENTAL:
        return 1.5
    return 2 if n_features == 8 else 6 if metric in PLAIN else 4


def halves(X: np.ndarray) -> list[np.ndarray]:
    return np.array_split(X, 2)


@cache
def call(name: str, module: str, function: str, metric: str, **options: str) -> Contender:
    def run(library, X):
        tables = [X] if function == "pdist" else halves(X)
        return getattr(library, function)(*tables, metric, **PARAMETERS.get(metric, {}), **options)

    return Contender(name, module, run)


def ours(function: str, metric: str) -> Contender:
    return call("gpuclust", "gpuclust", function, metric, backend="numba")


def same_distances(X: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    difference = np.max(np.abs(ours - theirs) / np.maximum(1, theirs))
    return Agreement(difference < 1e-10, f"differ by {difference:.0e}")


def cases(n_features: int) -> Iterator[Case]:
    for metric in PLAIN + OTHERS + TRANSCENDENTAL:
        data, target = data_for(metric, n_features), target_for(metric, n_features)
        for function in ("pdist", "cdist"):
            scipy = call("SciPy", "scipy.spatial.distance", function, metric)
            name = f"{function}/{data.name}/{metric}"
            yield Case(name, data, ours(function, metric), (scipy,), same_distances, target)
    data, target = data_for("euclidean", n_features), 2 if n_features == 8 else 1
    sklearn = call("scikit-learn", "sklearn.metrics", "pairwise_distances", "euclidean")
    name = f"cdist/{data.name}/euclidean-beside-sklearn"
    yield Case(name, data, ours("cdist", "euclidean"), (sklearn,), same_distances, target)


CASES = [*cases(8), *cases(128)]
