"""Lists and the filter give the tree under mutual reachability that measuring all pairs gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import hdbscan, linkage
from gpuclust._measuring import read_rows
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.cuda_backend import reachability
from gpuclust_kernels.cuda_backend.backend import CudaBackend
from gpuclust_kernels.cuda_backend.launcher import open_launcher
from gpuclust_kernels.cuda_backend.routes import EVERY_SHORTCUT, Routes
from gpuclust_kernels.formulas.linkages import SINGLE
from gpuclust_kernels.formulas.metric import Metric
from gpuclust_kernels.hierarchy.cores import Density
from gpuclust_kernels.hierarchy.merges import Job
from support.hard_points import KINDS, hard_points
from support.trees import assert_same_tree

pytestmark = pytest.mark.gpu

N, LISTING = 300, Routes(fewest_to_list=1)


def require_same_edges(X, metric, density, routes, sizes=None):
    cuda = CudaBackend(open_launcher(None), on_trial=True)
    cuda.gpu.routes = routes
    rows, job = (
        cuda.load(read_rows(X, metric, {})),
        Job(SINGLE, np.ones(N) if sizes is None else sizes),
    )
    assert reachability.pays(cuda.gpu, rows, job, density)
    found, expected = (
        np.unique(np.transpose(each.reachability_tree(cuda, rows, job, density)), axis=0)
        for each in (CudaBackend, ArrayBackend)
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(3, 4), (12, 20)])
def test_hard_points(kind, d, k):
    """Three columns take the boxes, and twelve the mirror on tensor cores."""
    X = hard_points(N, d, 0)[kind].astype(np.float32)
    require_same_edges(X, "euclidean", Density(k), EVERY_SHORTCUT)


@pytest.mark.parametrize(
    ("metric", "dtype"), [("euclidean", "f8"), ("cosine", "f4"), ("cityblock", "f4")]
)
@pytest.mark.parametrize(("k", "alpha"), [(1, 1.0), (7, 1.3), (9, 0.7), (N - 2, 1.0)])
def test_rows_that_stand_for_several(metric, dtype, k, alpha):
    X = hard_points(N, 12, 1)["near groups"].astype(dtype)
    sizes = np.random.default_rng(0).choice([1.0, 2.0, 5.0, 9.0], N, p=[0.85, 0.05, 0.05, 0.05])
    require_same_edges(X, metric, Density(k, alpha), LISTING, sizes)


@pytest.mark.parametrize("options", [{}, {"min_samples": N}, {"memory_limit": 100_000}])
def test_hdbscan_equals_numpys_whether_lists_fit_or_not(cuda, options):
    X, cuda.gpu.routes = hard_points(N, 12, 2)["near groups"], LISTING
    found, expected = (hdbscan(X, backend=each, **options) for each in (cuda, "numpy"))
    assert_same_tree(found.tree, expected.tree)
    assert_array_equal(found.labels, expected.labels)


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "jaccard", "gower"])
def test_lists_change_no_single_linkage(cuda, metric):
    tables = hard_points(N, 12, 3)
    for kind in ["bits"] if metric == "jaccard" else ["near groups", "bits", "near duplicates"]:
        trees = [
            linkage(tables[kind].astype(np.float32), "single", metric, backend=cuda)
            for cuda.gpu.routes in (LISTING, Routes())
        ]
        assert_array_equal(*trees)


def test_lists_hide_no_negative_distance(cuda):
    sunk = Metric("sunk", lambda xp, t, x, y, p: t + xp.abs(x - y), lambda xp, t, p: t - 0.2)
    X, cuda.gpu.routes = np.r_[np.arange(N) / 4, 9.01][:, None], LISTING
    with pytest.raises(ValueError, match="negative distance"):
        linkage(X, "single", sunk, backend=cuda)
