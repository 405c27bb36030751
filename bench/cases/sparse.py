"""Sparse rows of text, beside scikit-learn, fastcluster and sparse-dot-topn."""

import importlib
import os
from functools import cache

import numpy as np

from bench.cases import leaders, linkage
from bench.cases.trees import same_number
from bench.model import GB, Agreement, Case, Contender, Dataset, Inputs

K, N_CLUSTERS, ITERATIONS = 15, 100, 30
ALL_ROWS = 117_659


@cache
def definitions(n_rows: int, stop_words: str | None = None) -> Dataset:
    """TF-IDF of WordNet's definitions up to the first semicolon, in a random order."""

    def make(inputs: Inputs):
        parts = (inputs.file(f"wordnet/data.{part}") for part in ("noun", "verb", "adj", "adv"))
        lines = (line for path in parts for line in path.read_text("latin-1").splitlines())
        texts = [line.split("|", 1)[1].split(";")[0] for line in lines if line[0] != " "]
        texts = [texts[i] for i in inputs.rng().permutation(len(texts))[: inputs.rows(n_rows, 400)]]
        text = importlib.import_module("sklearn.feature_extraction.text")
        X = text.TfidfVectorizer(stop_words=stop_words).fit_transform(texts)
        return X[np.diff(X.indptr) > 0].sorted_indices()

    return Dataset(f"tfidf-{n_rows}" + "-no-stop-words" * bool(stop_words), make)


def by_fastcluster(fastcluster, X):
    from scipy.spatial.distance import squareform
    from sklearn.metrics.pairwise import cosine_distances

    condensed = squareform(cosine_distances(X), checks=False)
    return fastcluster.linkage(condensed, "average", preserve_input=False)


def same_total(X, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    """Many pairs of short texts tie, so the trees differ."""
    gap = abs(ours[:, 2].sum() / theirs[:, 2].sum() - 1)
    return Agreement(gap < 1e-3, f"sums of heights within {gap:.0e}")


def average(data: Dataset, *peers: Contender, **targets) -> Case:
    ours = linkage.ours("average", "cosine")
    return Case(f"sparse/average/{data.name}", data, ours, peers, same_total, **targets)


def silhouette(data: Dataset, metric: str) -> Case:
    def labels(X):
        return np.arange(X.shape[0]) % 20

    def ours(gpuclust, X):
        return gpuclust.silhouette(X, labels(X), metric, backend="numba")

    def theirs(metrics, X):
        return metrics.silhouette_score(X, labels(X), metric=metric)

    contender, peer = (
        Contender("gpuclust", "gpuclust", ours),
        Contender("scikit-learn", "sklearn.metrics", theirs),
    )
    return Case(f"sparse/silhouette/{data.name}/{metric}", data, contender, (peer,), same_number, 5)


def by_top_n(top_n, X) -> float:
    found = top_n.sp_matmul_topn(X, X.T, K + 1, sort=True, n_threads=len(os.sched_getaffinity(0)))
    return (found.sum() - X.shape[0]) / X.shape[0]


def nearest(data: Dataset) -> Case:
    """Both answer with the mean over the rows of their neighbours' summed similarities."""

    def ours(gpuclust, X):
        return (1 - gpuclust.knn(X, K, "cosine", backend="numba")[0]).sum() / X.shape[0]

    contender, peer = (
        Contender("gpuclust", "gpuclust", ours),
        Contender("sparse-dot-topn", "sparse_dot_topn", by_top_n),
    )
    return Case(f"sparse/knn/{data.name}", data, contender, (peer,), same_number, 1.5)


def plain_means(data: Dataset) -> Case:
    def ours(gpuclust, X):
        return gpuclust.kleaders(X, N_CLUSTERS, refine=False, backend="numba").criterion

    def theirs(cluster, X):
        return cluster.KMeans(N_CLUSTERS, random_state=0).fit(X).inertia_

    contender, peer = (
        Contender("gpuclust", "gpuclust", ours),
        Contender("scikit-learn", "sklearn.cluster", theirs),
    )
    return Case(f"sparse/plain/{data.name}", data, contender, (peer,), leaders.at_most(5e-3), 3)


def iterations(data: Dataset) -> Case:
    """From one start, which takes the luck of the seeding out of the time."""
    options = {"max_iter": ITERATIONS, "tol": 0}

    def ours(gpuclust, X):
        start = X[:N_CLUSTERS].toarray()
        return gpuclust.kleaders(X, N_CLUSTERS, init=start, backend="numba", **options).criterion

    def theirs(cluster, X):
        start = X[:N_CLUSTERS].toarray()
        return cluster.KMeans(N_CLUSTERS, init=start, n_init=1, **options).fit(X).inertia_

    contender, peer = (
        Contender("gpuclust", "gpuclust", ours),
        Contender("scikit-learn", "sklearn.cluster", theirs),
    )
    return Case(
        f"sparse/iterations/{data.name}", data, contender, (peer,), leaders.at_most(2e-2), 3
    )


FASTCLUSTER = Contender("scikit-learn with fastcluster", "fastcluster", by_fastcluster)

CASES = [
    case
    for stop_words in (None, "english")
    for some, every in [(definitions(15_000, stop_words), definitions(ALL_ROWS, stop_words))]
    for case in (
        average(some, FASTCLUSTER, target=5),
        average(every, memory_ceiling=2 * GB),
        silhouette(some, "cosine"),
        silhouette(some, "euclidean"),
        nearest(every),
        plain_means(every),
        iterations(every),
    )
]
