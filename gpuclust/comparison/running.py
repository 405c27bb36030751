"""Run the same jobs on each backend."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import ProgressBar, ProgressChoice, as_count, as_observations, off_gpu
from gpuclust._measuring import get_metric
from gpuclust.comparison.jobs import AnyJob, DistanceJob, LeadersJob, LinkageJob, Sample, Verdict
from gpuclust.comparison.report import Check, Comparison
from gpuclust.distance import pdist
from gpuclust.hierarchy.agglomerative import LinkageName
from gpuclust_kernels import BACKEND_NAMES, Backend, BackendChoice, get_backend
from gpuclust_kernels.formulas.distances import METRICS
from gpuclust_kernels.formulas.linkages import LINKAGES
from gpuclust_kernels.runtime import HostArray, to_host
from gpuclust_kernels.runtime.errors import BackendUnavailableError

MAX_ROWS = 2000
MAX_COMPARED_CELLS = 4e8
"""Rows squared times columns: about a second for each job on the numpy backend."""


def compare_backends(
    X: ArrayLike | None = None,
    metric: str | None = None,
    *,
    backends: Sequence[BackendChoice] = BACKEND_NAMES,
    n_clusters: int = 8,
    max_rows: int | None = None,
    random_state: int = 0,
    progress: ProgressChoice = None,
    **params: Any,
) -> Comparison:
    """Run distances, linkages and k-means on each backend, and compare the results.

    Where float32 or near-ties lead to different trees, both are replayed to see that every merge
    joins a closest pair. Different partitions must be local optima. Neither is a disagreement.

    Parameters
    ----------
    X : array_like of shape (n_rows, n_features), optional
        Your own observations. By default, built-in data with and without ties.
    metric : str, optional
        The only metric to try. By default Euclidean on X, and on the built-in data also the
        other numeric ones of SciPy, Jaccard and Gower.
    backends : sequence of str, default ("numpy", "numba", "cupy")
        The first that can run is the reference. Those that cannot run are listed in the result.
    n_clusters : int, default 8
        For cutting the trees, and for k-leaders.
    max_rows : int, optional
        Compare on a random sample if X has more rows. By default 2,000, and fewer above 100
        columns, as the reference takes quadratic time and memory.
    random_state : int, default 0
        Seeds that sample and the built-in data.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters.

    Returns
    -------
    Comparison
        `.agrees` is the outcome, `.checks` has the differences and times, and it prints as a table.

    Examples
    --------
    >>> import numpy as np
    >>> import gpuclust
    >>> X = np.random.default_rng(0).normal(size=(40, 3))
    >>> gpuclust.compare_backends(X, backends=["numpy", "numba"]).agrees
    True
    """
    n_clusters = as_count(n_clusters, "n_clusters")
    rng = np.random.default_rng(as_count(random_state, "random_state", lowest=0))
    name, notes = get_metric(metric or "euclidean").name, []
    if X is None:
        samples = built_in_samples(rng, n_clusters)
    else:
        observations = to_host(as_observations(off_gpu(X, "X")))
        rows = sampled_rows(observations, max_rows, rng)
        samples = [sample_of("yours", rows, n_clusters, exact=False)]
        if len(rows) < len(observations):
            notes.append(f"Compared on a random {len(rows):,} of the {len(observations):,} rows.")
    jobs = [job for sample in samples for job in jobs_under(name, params, sample)]
    if X is None and metric is None:
        jobs = [*further_jobs(samples[0]), *jobs]

    engines, unavailable = open_backends(backends)
    checks: list[Check] = []
    with ProgressBar(progress, "comparing") as report:
        for done, job in enumerate(jobs if len(engines) > 1 else []):
            report(done, len(jobs))
            checks += run_everywhere(job, *engines)
    return Comparison(engines[0].name if engines else "", checks, unavailable, notes)


def open_backends(choices: Sequence[BackendChoice]) -> tuple[list[Backend], dict[str, str]]:
    """The backends that can run, and why the others cannot."""
    if isinstance(choices, str) or "auto" in choices:
        raise ValueError(f"backends must list some of {BACKEND_NAMES}, but is {choices!r}.")
    engines, unavailable = [], {}
    for choice in choices:
        try:
            engines.append(get_backend(choice))
        except BackendUnavailableError as error:
            unavailable[str(choice)] = str(error)
    return engines, unavailable


def sampled_rows(X: HostArray, max_rows: int | None, rng: np.random.Generator) -> HostArray:
    if len(X) < 2:
        raise ValueError(f"X must have at least 2 rows to compare backends on, but has {len(X)}.")
    if max_rows is None:
        max_rows = min(MAX_ROWS, max(2, int(math.sqrt(MAX_COMPARED_CELLS / X.shape[1]))))
    if len(X) <= as_count(max_rows, "max_rows", lowest=2):
        return X
    return X[np.sort(rng.choice(len(X), max_rows, replace=False))]


def sample_of(name: str, X: HostArray, n_clusters: int, *, exact: bool) -> Sample:
    n_distinct = len({row.tobytes() for row in X + 0})  # Adding 0 turns -0.0 into 0.0.
    return Sample(name, X, min(n_clusters, n_distinct), exact)


def built_in_samples(rng: np.random.Generator, n_clusters: int) -> list[Sample]:
    """Rows are positive and not constant, so that every metric is defined on them."""
    smooth = rng.gamma(2, size=(600, 20))
    answers = rng.integers(1, 5, size=(600, 6)) + 4.0 * (np.arange(6) == 0)
    plane = np.round(rng.random((1500, 2)) * 10, 1) + np.array([1, 20])
    return [
        sample_of("smooth", smooth, n_clusters, exact=False),
        sample_of("integers", answers, n_clusters, exact=True),
        sample_of("decimals", plane, n_clusters, exact=True),
        sample_of("float32", smooth.astype(np.float32), n_clusters, exact=False),
    ]


def jobs_under(metric: str, params: dict[str, Any], sample: Sample) -> Iterator[AnyJob]:
    is_euclidean = get_metric(metric).geometry == "euclidean"
    if metric not in ("euclidean", "cityblock"):  # Other metrics may round ties apart.
        sample = sample._replace(exact=False)
    yield DistanceJob(sample, metric, params)
    yield DistanceJob(sample, metric, params, between_halves=True)
    for method in get_args(LinkageName):
        if is_euclidean or not LINKAGES[method].squared:
            yield LinkageJob(sample, method, metric, params)
    if metric == "euclidean" and not params:
        yield LeadersJob(sample)


def further_jobs(sample: Sample) -> Iterator[AnyJob]:
    """More metrics, and the routes that Euclidean observations do not take."""
    for metric in sorted({metric.name for metric in METRICS.values()} - {"euclidean"}):
        yield DistanceJob(sample, metric, {"p": 2.5} if metric == "minkowski" else {})
    codes = np.floor(sample.X)
    yield DistanceJob(sample._replace(name="codes", X=codes), "jaccard", {})
    with_missing = sample._replace(name="gaps", X=np.where(codes == 3, np.nan, codes))
    types = {0: "nominal", 1: "ordinal", 2: "asymmetric"}
    yield DistanceJob(with_missing, "gower", {"types": types})
    yield LinkageJob(sample, "average", "cosine", {})
    condensed = pdist(sample.X, backend="numpy")
    for method in "single", "average", "centroid":
        yield LinkageJob(sample, method, "euclidean", {}, condensed)


def run_everywhere(job: AnyJob, reference: Backend, *others: Backend) -> Iterator[Check]:
    expected, reference_seconds = timed(job, reference)
    for engine in others:
        try:
            actual, seconds = timed(job, engine)
            verdict = job.judge(expected, actual)
        except Exception as error:  # The reference managed, so the backend is at fault.
            seconds, verdict = math.nan, Verdict(False, math.nan, f"failed with {error!r}")
        yield Check(job.sample.name, job.name, engine.name, *verdict, seconds, reference_seconds)


def timed(job: AnyJob, engine: Backend) -> tuple[Any, float]:
    if engine.name != "numpy":
        job.run(engine)  # The first run compiles.
    start = time.perf_counter()
    return job.run(engine), time.perf_counter() - start
