"""The filter's bounds hold, and are tight enough to be of use."""

from functools import partial
from itertools import cycle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import distance

from gpuclust._measuring.metrics import read_rows
from gpuclust_kernels.cuda_backend import mirroring, searching
from gpuclust_kernels.cuda_backend.filtering import (
    NEAREST,
    SHORTLIST,
    CentroidExtras,
    Filter,
    frame_around,
)
from gpuclust_kernels.cuda_backend.searching import Scope
from gpuclust_kernels.formulas.frames import frame_in
from gpuclust_kernels.hierarchy.merges import GONE
from gpuclust_kernels.runtime.arrays import to_host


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


def require_bounds(values, candidates, bounds):
    for own, listed, (*lows, rest) in zip(values, candidates, bounds, strict=True):
        listed = listed[listed != GONE]
        assert len(set(listed)) == len(listed)
        assert np.isfinite(own[listed]).all()
        assert (lows[: len(listed)] <= own[listed]).all()
        assert rest <= np.delete(own, listed).min()


@pytest.mark.parametrize(
    ("n_features", "halves", "weighed", "lower_only"),
    [
        (3, False, True, False),
        (21, False, False, True),
        (21, True, True, True),
        (70, True, False, False),
        (170, True, True, False),
    ],
)
def test_no_bound_is_above_its_value(cuda, n_features, halves, weighed, lower_only):
    gpu, random, n = cuda.gpu, np.random.default_rng(0), 1200
    weights = random.uniform(0.1, 2, n_features)
    mobilities = random.uniform(0.01, 0.5, n) if weighed else np.full(n, 0.5)
    queries, targets = random.permutation(n)[:40], random.permutation(n)[:1100]
    tags = random.integers(50, size=n)
    allowed = (np.less if lower_only else np.not_equal)(tags[targets], tags[queries, None])
    for (name, X), gpu.busy_blocks in zip(awkward(n, n_features).items(), cycle([1, 2])):
        squared = distance.cdist(X[queries], X, "sqeuclidean", w=weights)
        spreads = random.uniform(0, np.median(squared.min(axis=0)) / 10, n) * (not weighed)
        values = (
            squared / (mobilities[queries, None] + mobilities) + spreads[queries, None] + spreads
        )
        cells, extras = (
            gpu.upload(X),
            CentroidExtras(None, *map(gpu.upload, (mobilities, spreads, tags))),
        )
        prefilter = Filter(gpu, frame_around(gpu, cells, weights), SHORTLIST, halves, weighed, True)
        points = (
            prefilter.rounded(cells, gpu.upload(listed), extras) for listed in (queries, targets)
        )
        candidates, bounds = map(to_host, prefilter.screen(*points, lower_only=lower_only))
        values = np.where(allowed, values[:, targets] * prefilter.unit, np.inf)
        require_bounds(values, candidates, bounds)
        if name in ("normal", "far away"):
            assert (values.min(axis=1) < bounds[:, -1])[allowed.any(axis=1)].all()


@pytest.mark.parametrize(
    ("n_features", "halves", "weighed", "lower_only", "n_queries"),
    [
        (3, False, True, False, 700),
        (21, False, False, True, 530),
        (21, True, True, False, 530),
        (21, True, False, True, 700),
        (170, True, False, False, 300),
    ],
)
def test_one_bound_serves_both_ends(cuda, n_features, halves, weighed, lower_only, n_queries):
    gpu, random, n = (
        cuda.gpu,
        np.random.default_rng(0),
        max(n_queries, 320 if n_features > 99 else 700),
    )
    gpu.routes = gpu.routes._replace(queries_to_sample=20, fewest_targets_per_split=128)
    mobilities = random.uniform(0.01, 0.5, n) if weighed else np.full(n, 0.5)
    tags, chosen = random.integers(50, size=n), np.sort(random.permutation(n)[:n_queries])
    extras = CentroidExtras(None, gpu.upload(mobilities), None, gpu.upload(tags))
    for (name, X), gpu.busy_blocks in zip(awkward(n, n_features).items(), cycle([1, 16])):
        cells = gpu.upload(X)
        frame = frame_around(gpu, cells, np.ones(n_features))
        prefilter = Filter(gpu, frame, SHORTLIST, halves, weighed, True)
        rounded = partial(prefilter.rounded, cells, extras=extras)
        sides = gpu.upload(chosen), gpu.arange(n), n
        *lists, found = mirroring.screen(prefilter, rounded, *sides, lower_only)
        queries, targets, candidates, bounds = map(to_host, (*lists, *found))
        assert_array_equal(np.sort(queries), chosen)
        assert_array_equal(np.sort(targets), np.arange(n))
        values = distance.cdist(X[queries], X[targets], "sqeuclidean") * prefilter.unit
        values /= mobilities[queries, None] + mobilities[targets]
        allowed = (np.less if lower_only else np.not_equal)(tags[targets], tags[queries, None])
        values[~allowed] = np.inf
        require_bounds(values, candidates, bounds)
        if name == "normal":  # A limit is hardly below the fourth nearest, and mostly the ninth.
            ranks = (values < 1.02 * bounds[:, -1:]).sum(axis=1)[allowed.sum(axis=1) > 9]
            assert ranks.min() >= 4 and np.median(ranks) >= 9
            again = mirroring.screen(prefilter, rounded, *sides, lower_only)[2]
            assert_array_equal(to_host(again.candidates), candidates)


@pytest.mark.parametrize("n_features", [5, 32, 100, 1000])
@pytest.mark.parametrize("halves", [False, True])
def test_a_bound_and_its_errors_enclose_the_value(cuda, n_features, halves):
    """Equal signs and cells that halves hold exactly leave only the error of summing."""
    gpu, random = cuda.gpu, np.random.default_rng(0)
    frame = frame_in(np.float32, np.zeros(n_features), np.ones(n_features), 1.0)
    prefilter = Filter(gpu, frame, NEAREST, halves)
    exact = 1024.0 + random.integers(1020, 1023, size=(32, n_features))
    for X in exact, exact + random.random(exact.shape), *awkward(32, n_features).values():
        queries, targets = (prefilter.rounded(gpu.upload(part)) for part in (X[:29], X[29:]))
        candidates, bounds = map(to_host, prefilter.screen(queries, targets))
        values = np.take_along_axis(distance.cdist(X[:29], X[29:], "sqeuclidean"), candidates, 1)
        errors = to_host(queries.terms)[:, 3:] + to_host(targets.terms)[candidates, 3]
        assert (bounds[:, :3] <= values * prefilter.unit).all()
        assert (values * prefilter.unit <= (bounds[:, :3] + 2.0 * errors) * prefilter.stretch).all()
        least, most = (np.sqrt(bounds[:, :3] + each).astype(float) for each in (0, 2 * errors))
        assert (least * prefilter.least_length <= np.sqrt(values)).all()
        assert (np.sqrt(values) <= most * prefilter.most_length).all()


@pytest.mark.parametrize(
    ("n_features", "halves", "fewest"),
    [(32, True, 32_768), (384, True, 10_468), (8, False, 18_318), (32, False, 11_586)],
)
def test_dearer_bounds_serve_both_ends_from_fewer_queries(cuda, n_features, halves, fewest):
    frame = frame_in(np.float32, np.zeros(n_features), np.ones(n_features), 1.0)
    prefilter = Filter(cuda.gpu, frame, SHORTLIST, halves)
    assert mirroring.pays(prefilter, fewest) and not mirroring.pays(prefilter, fewest - 1)


@pytest.mark.parametrize("n_features", [3, 170])
def test_a_long_search_waits_between_bands_so_that_ctrl_c_is_noticed(cuda, monkeypatch, n_features):
    waits, cuda.gpu.steps_per_launch = [], 1
    cuda.self_test = None
    monkeypatch.setattr(cuda.gpu, "wait", lambda: waits.append(1))
    rows = cuda.load(read_rows(awkward(400, n_features)["normal"], "euclidean", {}))
    assert_array_equal(to_host(cuda.nearest(rows, rows)[1]), np.arange(400))
    assert len(waits) == (3 if n_features == 3 else 1)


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
