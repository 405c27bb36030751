"""Jobs that pass the backend's thresholds as they stand, with many blocks running at once.

Only a GPU shows races between blocks, so each job runs several times and must repeat its bits.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from gpuclust import hdbscan, kleaders, linkage
from gpuclust_kernels.cuda_backend import streaming
from gpuclust_kernels.cuda_backend.routes import Routes
from support.fits import assert_same_fit, blobs
from support.trees import assert_same_tree

pytestmark = pytest.mark.large

N_REPEATS = 3


@pytest.mark.parametrize(
    ("n_features", "method", "metric"),
    [
        (2, "single", "euclidean"),  # Bounding boxes.
        (3, "ward", "euclidean"),
        (32, "single", "euclidean"),  # Tensor cores.
        (32, "ward", "euclidean"),
        (170, "average", "cosine"),  # Queries that are too wide for registers.
        (32, "complete", "euclidean"),  # Rounds on a matrix.
        (32, "centroid", "euclidean"),  # Greedy steps.
        (2, "median", "euclidean"),
        (4, "median", "precomputed"),
    ],
)
def test_large_trees_equal_scipys_every_time(cuda, n_features, method, metric):
    X = np.random.default_rng(0).normal(size=(Routes().fewest_to_prune + 777, n_features))
    if metric == "precomputed":
        X = pdist(X)
    first, *others = (linkage(X, method, metric, backend=cuda) for _ in range(N_REPEATS))
    assert_same_tree(first, hierarchy.linkage(X, method, metric))
    for Z in others:
        assert_array_equal(Z, first)


@pytest.mark.parametrize(("n_features", "method"), [(8, "single"), (32, "ward"), (170, "single")])
def test_lists_that_many_blocks_fill_at_once_give_the_cpus_tree(cuda, n_features, method):
    X = np.random.default_rng(0).normal(size=(Routes().fewest_to_mirror + 777, n_features))
    first, *others = (linkage(X, method, backend=cuda) for _ in range(N_REPEATS))
    assert_same_tree(first, linkage(X, method, backend="numba"))
    for Z in others:
        assert_array_equal(Z, first)


@pytest.mark.parametrize(
    ("n_features", "metric"), [(3, "euclidean"), (32, "euclidean"), (9, "cityblock")]
)
def test_hdbscan_from_lists_gives_the_cpus_tree_every_time(cuda, n_features, metric):
    X = blobs(Routes().fewest_to_mirror + 777, n_features, 5)
    first, *others = (hdbscan(X, 15, metric=metric, backend=cuda).tree for _ in range(N_REPEATS))
    assert_same_tree(first, hdbscan(X, 15, metric=metric, backend="numba").tree)
    for Z in others:
        assert_array_equal(Z, first)


def test_leaders_of_several_parts_equal_numpys_wherever_the_table_lies(cuda, monkeypatch):
    X = blobs(3 * streaming.MOST_ROWS_PER_PART + 777, 2, 5)
    options = {"refine": False, "tol": 0, "max_iter": 4}
    fit, expected = (kleaders(X, 5, backend=each, **options) for each in (cuda, "numpy"))
    assert_array_equal(fit.labels, expected.labels)
    assert_allclose(fit.leaders, expected.leaders, rtol=1e-14)
    monkeypatch.setattr("gpuclust_kernels.cuda_backend.backend.must_stream", lambda *_: True)
    for _ in range(N_REPEATS):
        assert_same_fit(kleaders(X, 5, backend=cuda, **options), fit)
