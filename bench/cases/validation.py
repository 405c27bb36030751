"""The silhouette beside scikit-learn's, and many cuts of one tree beside one."""

import numpy as np
from scipy.cluster import hierarchy, vq

from bench.cases.trees import same_number
from bench.datasets import clustered
from bench.model import Case, Contender, Dataset, Growth

TREE_ROWS = 500


def with_cuts(data: Dataset, counts: range) -> Dataset:
    """Nested labels: each row follows its nearest among the leaves of a small Ward tree."""

    def make(inputs):
        X = data.make(inputs)
        leaves = X[:TREE_ROWS]
        cuts = hierarchy.cut_tree(hierarchy.linkage(leaves, "ward"), counts)
        return X, np.squeeze(cuts[vq.vq(X, leaves)[0]])

    return Dataset(f"{len(counts)}-cuts-{data.name}", make)


ROWS = clustered(20_000, 16)
ONE_CUT = with_cuts(ROWS, range(20, 21))
OURS = Contender("gpuclust", "gpuclust", lambda g, data: g.silhouette(*data, backend="numba"))
PEER = Contender("scikit-learn", "sklearn.metrics", lambda m, data: m.silhouette_score(*data))

CASES = [
    Case(f"silhouette/{ROWS.name}", ONE_CUT, OURS, (PEER,), same_number, 5),
    Case("silhouette/19-cuts", with_cuts(ROWS, range(2, 21)), OURS, growth=Growth(ONE_CUT, 2)),
]
