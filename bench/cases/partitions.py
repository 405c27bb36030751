"""Fuzzy c-means beside scikit-fuzzy, for the same iterations from the same start."""

import numpy as np
from scipy.spatial.distance import cdist

from bench.datasets import clustered
from bench.model import Agreement, Case, Contender, Dataset

ITERATIONS = 20


def same_memberships(data, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    gap = np.abs(ours - theirs).max()
    return Agreement(gap < 1e-8, f"memberships differ by {gap:.0e}")


def cmeans(data: Dataset, k: int, m: float) -> Case:
    def with_start(inputs):
        """scikit-fuzzy starts from memberships, so it gets those of our first centres."""
        X = data.make(inputs)
        centres = 0.9 * X[:k]
        affinities = cdist(centres, X) ** (-2 / (m - 1))
        return X, centres, affinities / affinities.sum(axis=0)

    def ours(partition, start):
        options = {"m": m, "init": start[1], "max_iter": ITERATIONS, "tol": 0, "backend": "numba"}
        return partition.fuzzy_cmeans(start[0], k, **options).memberships

    def theirs(cluster, start):
        return cluster.cmeans(start[0].T, k, m, 0, ITERATIONS, init=start[2])[1].T

    name = f"{data.name}/k{k}-m{m}"
    return Case(
        f"cmeans/{name}",
        Dataset(name, with_start),
        Contender("gpuclust", "gpuclust.partition", ours),
        (Contender("scikit-fuzzy", "skfuzzy.cluster", theirs),),
        same_memberships,
        5,
    )


CASES = [cmeans(clustered(200_000, 16), 10, m) for m in (2, 1.5)]
