"""The float32 filter's bounds hold, and are tight enough to be of use."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import distance

from gpuclust._measures import read_rows
from gpuclust_kernels.arrays import to_host
from gpuclust_kernels.cuda_backend import filtering, searching
from gpuclust_kernels.cuda_backend.filtering import Filter, frame_around
from gpuclust_kernels.cuda_backend.searching import Scope
from gpuclust_kernels.merging import GONE


def awkward(n_rows, n_features):
    random = np.random.default_rng(n_features)
    normal = random.normal(size=(n_rows, n_features))
    tied = random.integers(3, size=normal.shape).astype(float)
    return {
        "normal": normal,
        "far away": 1.7e9 + normal,
        "two scales": normal + 1e9 * random.integers(3, size=(n_rows, 1)),
        "tight groups": normal + 300 * random.integers(3, size=(n_rows, 1)),
        "tied": tied,
        "nearly tied": tied + 1e-8 * normal,
        "tiny": 1e-120 * normal,
        "outlier": np.where(np.arange(n_rows)[:, None] == 1, 1e60, normal),
    }


@pytest.fixture(autouse=True)
def tensor_cores(monkeypatch):
    """Multiply as cuBLAS does at worst, by cutting factors to TF32."""

    def products(self, *factors):
        rows, columns = ((to_host(x).view(np.int32) & -(1 << 13)).view(np.float32) for x in factors)
        return multiply(self, self.gpu.upload(rows), self.gpu.upload(columns))

    multiply = Filter.products
    monkeypatch.setattr(Filter, "products", products)
    monkeypatch.setattr(filtering, "PRODUCTS_PER_BAND", 1)


@pytest.mark.parametrize("lower_only", [False, True])
@pytest.mark.parametrize("n_features", [3, 21, 170])
def test_no_bound_is_above_its_value(cuda, n_features, lower_only):
    gpu, random, n = cuda.gpu, np.random.default_rng(0), 700
    weights, mobilities = random.uniform(0.1, 2, n_features), random.uniform(0.01, 0.5, n)
    queries, targets = random.permutation(n)[:140], random.permutation(n)[:650]
    tags = random.integers(50, size=n)
    allowed = (np.less if lower_only else np.not_equal)(tags, tags[queries, None])
    allowed &= np.isin(np.arange(n), targets)
    scope = Scope(140, 650, *map(gpu.upload, (queries, targets, tags, tags)), lower_only)
    for name, X in awkward(n, n_features).items():
        gaps = distance.cdist(X[queries], X, "sqeuclidean", w=weights)
        spreads = random.uniform(0, np.median(gaps.min(axis=0)) / 10, n)
        values = gaps / (mobilities[queries, None] + mobilities) + spreads[queries, None] + spreads
        cells = gpu.upload(X)
        sieve = Filter(gpu, frame_around(gpu, cells, weights), weighed=True)
        points = sieve.rounded(cells, None, gpu.upload(mobilities), gpu.upload(spreads))
        candidates, bounds = map(to_host, sieve.screen(points, points, scope))
        values = np.where(allowed, values * sieve.unit, np.inf)
        for own, listed, (*lows, floor) in zip(values, candidates, bounds, strict=True):
            listed = listed[listed != GONE]
            assert len(set(listed)) == len(listed)
            assert np.isfinite(own[listed]).all()
            assert (lows[: len(listed)] <= own[listed]).all()
            assert floor <= np.delete(own, listed).min()
        if name in ("normal", "far away"):
            assert (values.min(axis=1) < bounds[:, -1])[allowed.any(axis=1)].all()


@pytest.mark.parametrize("n_features", [3, 170])
def test_a_long_search_waits_between_bands_so_that_ctrl_c_is_noticed(cuda, monkeypatch, n_features):
    waits, cuda.gpu.steps_per_launch = [], 1
    monkeypatch.setattr(cuda.gpu, "wait", lambda: waits.append(1))
    rows = cuda.load(read_rows(awkward(400, n_features)["normal"], "euclidean", {}))
    assert_array_equal(to_host(cuda.nearest(rows, rows)[1]), np.arange(400))
    assert len(waits) == 3


@pytest.mark.parametrize(
    ("n_features", "metric", "dtype"),
    [
        (2, "euclidean", "f4"),
        (21, "sqeuclidean", "f4"),
        (33, "euclidean", "f8"),
        (170, "sqeuclidean", "f8"),
    ],
)
def test_the_filter_changes_no_bit_of_a_search(cuda, n_features, metric, dtype):
    for name, X in awkward(560, n_features).items():
        if dtype == "f4" and name == "outlier":
            continue
        parts = np.split(X.astype(dtype), 2)
        queries, targets = (cuda.load(read_rows(part, metric, {})) for part in parts)
        exact = searching.between_rows(cuda.gpu, queries, targets)
        expected = searching.search(cuda.gpu, exact, Scope(280, 280))
        for found, wanted in zip(cuda.nearest(queries, targets), expected, strict=True):
            assert_array_equal(to_host(found), to_host(wanted))
