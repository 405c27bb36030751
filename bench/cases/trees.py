"""The tree tools and pairs_within beside SciPy and scikit-learn."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from bench.datasets import clustered, embeddings, gaussian
from bench.model import Agreement, Case, Contender, Dataset

SCIPY = "scipy.cluster.hierarchy"


def with_tree(data: Dataset) -> Dataset:
    def make(inputs):
        X = data.make(inputs)
        return hierarchy.linkage(X, "ward"), X

    return Dataset(f"ward-{data.name}", make)


def no_longer(data, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    paths = (data[1][hierarchy.leaves_list(Z)] for Z in (ours, theirs))
    a, b = (np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in paths)
    return Agreement(a <= b * (1 + 1e-10), f"path of {a / b:.3f} times the length")


def same_number(data, ours: float, theirs: float) -> Agreement:
    return Agreement(abs(ours - theirs) < 1e-10, f"differ by {abs(ours - theirs):.0e}")


def same_count(X: np.ndarray, ours: int, theirs: int) -> Agreement:
    """Peers round differently, which moves a few float32 pairs across the threshold."""
    return Agreement(abs(ours - theirs) <= 1e-4 * theirs, f"{ours:,} and {theirs:,} pairs")


def close_pairs(data: Dataset, radius: float, peer: str) -> Case:
    def ours(gpuclust, X):
        return gpuclust.pairs_within(X, radius, backend="numba").nnz // 2

    def by_tree(spatial, X):
        tree = spatial.cKDTree(X)
        matrix = tree.sparse_distance_matrix(tree, radius, output_type="coo_matrix").tocsr()
        return (matrix.nnz - len(X)) // 2

    def by_graph(neighbors, X):
        return neighbors.radius_neighbors_graph(X, radius, mode="distance", n_jobs=-1).nnz // 2

    peers = {
        "cKDTree": Contender("cKDTree", "scipy.spatial", by_tree),
        "scikit-learn": Contender("scikit-learn", "sklearn.neighbors", by_graph),
    }
    contender = Contender("gpuclust", "gpuclust", ours)
    return Case(f"pairs_within/{data.name}", data, contender, (peers[peer],), same_count, 2)


CASES = [
    Case(
        "trees/leaf-ordering",
        with_tree(gaussian(700, 8)),
        Contender(
            "gpuclust",
            "gpuclust.hierarchy",
            lambda h, data: h.optimal_leaf_ordering(*data, backend="numba"),
        ),
        (Contender("SciPy", SCIPY, lambda h, data: h.optimal_leaf_ordering(*data)),),
        no_longer,
        2,
    ),
    Case(
        "trees/cophenetic-correlation",
        with_tree(gaussian(6000, 8)),
        Contender(
            "gpuclust",
            "gpuclust.hierarchy",
            lambda h, data: h.cophenetic_correlation(*data, backend="numba"),
        ),
        (Contender("SciPy", SCIPY, lambda h, data: h.cophenet(data[0], pdist(data[1]))[0]),),
        same_number,
        2,
    ),
    close_pairs(gaussian(1_000_000, 2), 0.005, "cKDTree"),
    close_pairs(gaussian(50_000, 8), 0.9, "cKDTree"),
    close_pairs(clustered(20_000, 16), 3, "scikit-learn"),
    close_pairs(gaussian(10_000, 128), 13, "scikit-learn"),
    close_pairs(embeddings(20_000), 0.45, "scikit-learn"),
]
