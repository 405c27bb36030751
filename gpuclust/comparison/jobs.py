"""The jobs that backends are compared on, and how alike their results must be."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust.comparison.trees import first_wrong_merge
from gpuclust.distance import cdist, pdist
from gpuclust.hierarchy import cut, linkage
from gpuclust.hierarchy.agglomerative import LinkageName
from gpuclust.partition import kleaders
from gpuclust_kernels import Backend
from gpuclust_kernels.formulas.ties import tie_keys
from gpuclust_kernels.runtime import HostArray

MINKOWSKI_FAMILY = {"chebyshev", "cityblock", "euclidean", "minkowski", "sqeuclidean"}
"""These are accurate relative to the distance, and the others relative to max(1, distance)."""

UNSETTLED_SHARE = 0.01
"""k-leaders stops early, but not while a step would lower the criterion by this share."""


class Sample(NamedTuple):
    """Rows to compare on. If `exact`, ties are true ties, which all backends must break alike."""

    name: str
    X: HostArray
    n_clusters: int
    exact: bool

    @property
    def distance_tolerance(self) -> float:
        """Twice the promised accuracy, as both sides may be off."""
        return 2e-5 if self.X.dtype == np.float32 else 2e-12

    @property
    def cluster_tolerance(self) -> float:
        return 1e-4 if self.X.dtype == np.float32 else 1e-10


class Verdict(NamedTuple):
    agrees: bool
    difference: float
    finding: str


def largest_difference(expected: Any, actual: Any, at_least: float = 0.0) -> float:
    """The largest difference as a share of the value, or of `at_least` if that is larger."""
    expected, actual = np.asarray(expected, np.float64), np.asarray(actual, np.float64)
    scale = np.maximum(np.maximum(expected, actual), max(at_least, np.finfo(float).tiny))
    with np.errstate(invalid="ignore"):  # A result that is not finite gives NaN, and so fails.
        return float(np.max(np.abs(expected - actual) / scale))


def on_tie_boundary(heights: HostArray) -> bool:
    """Whether a few roundings could change how the tie rule orders one of these heights."""
    return bool(np.any(tie_keys(heights * (1 - 1e-14)) != tie_keys(heights * (1 + 1e-14))))


def least_scale(metric: str) -> float:
    return 0.0 if metric in MINKOWSKI_FAMILY else 1.0


@dataclass(frozen=True)
class DistanceJob:
    sample: Sample
    metric: str
    params: dict[str, Any]
    between_halves: bool = False

    @property
    def name(self) -> str:
        return f"{'cdist' if self.between_halves else 'pdist'} {self.metric}"

    def run(self, backend: Backend) -> HostArray:
        X = self.sample.X
        if self.between_halves:
            return cdist(X[::2], X[1::2], self.metric, backend=backend, **self.params)
        return pdist(X, self.metric, backend=backend, **self.params)

    def judge(self, expected: HostArray, actual: HostArray) -> Verdict:
        if self.metric == "jensenshannon":  # The root would magnify a sum that cancels.
            expected, actual = expected**2, actual**2
        difference = largest_difference(expected, actual, least_scale(self.metric))
        if difference <= self.sample.distance_tolerance:
            return Verdict(True, difference, "same distances")
        return Verdict(False, difference, "distances differ by more than rounding")


@dataclass(frozen=True)
class LinkageJob:
    sample: Sample
    method: LinkageName
    metric: str
    params: dict[str, Any]
    condensed: HostArray | None = None

    @property
    def name(self) -> str:
        return f"{self.method} {self.metric if self.condensed is None else 'condensed'}"

    def run(self, backend: Backend) -> HostArray:
        options: dict[str, Any] = {"backend": backend, "progress": False}
        if self.condensed is not None:
            return linkage(self.condensed, self.method, **options)
        return linkage(self.sample.X, self.method, self.metric, **options, **self.params)

    def judge(self, expected: HostArray, actual: HostArray) -> Verdict:
        sample, scale = self.sample, least_scale(self.metric)
        difference = largest_difference(np.sort(expected[:, 2]), np.sort(actual[:, 2]), scale)
        differing = np.flatnonzero((expected != actual)[:, [0, 1, 3]].any(axis=1))
        if not differing.size and difference <= sample.cluster_tolerance:
            return Verdict(True, difference, "same tree, same labels")
        distances = pdist(sample.X.astype(np.float64), self.metric, backend="numpy", **self.params)
        slack = scale * sample.distance_tolerance
        for owner, Z in ("", actual), ("the reference's ", expected):
            fault = first_wrong_merge(Z, distances, self.method, sample.cluster_tolerance, slack)
            if fault:
                return Verdict(False, difference, owner + fault)
        first = differing[:1]
        if sample.exact and not on_tie_boundary(np.append(expected[first, 2], actual[first, 2])):
            return Verdict(False, difference, "ties are broken in another order")
        same_labels = np.array_equal(
            cut(expected, sample.n_clusters), cut(actual, sample.n_clusters)
        )
        labels = "same" if same_labels else "other"
        return Verdict(True, difference, f"another valid tree (near-ties), {labels} labels")


@dataclass(frozen=True)
class LeadersJob:
    sample: Sample
    name: str = "kleaders"

    def run(self, backend: Backend) -> Any:
        return kleaders(
            self.sample.X,
            self.sample.n_clusters,
            metric="euclidean",
            backend=backend,
            progress=False,
        )

    def judge(self, expected: Any, actual: Any) -> Verdict:
        difference = largest_difference(expected.criterion, actual.criterion, self.rounding())
        if fault := self.fault(actual):
            return Verdict(False, difference, fault)
        if np.array_equal(expected.labels, actual.labels):
            return Verdict(True, difference, "same labels")
        if self.sample.exact:
            return Verdict(False, difference, "labels differ")
        return Verdict(True, difference, "other valid labels (near-ties)")

    def rounding(self) -> float:
        """What storing the leaders in the data's precision can add to the criterion."""
        return float(np.sum(np.spacing(self.sample.X).astype(np.float64) ** 2))

    def fault(self, result: Any) -> str | None:
        """Say why a result is not a local optimum with the criterion that it claims."""
        X, labels = self.sample.X.astype(np.float64), result.labels
        squares = cdist(X, result.leaders.astype(np.float64), "sqeuclidean", backend="numpy")
        own, tolerance = squares[np.arange(len(X)), labels], self.sample.cluster_tolerance
        if np.any(own > squares.min(axis=1) * (1 + tolerance)):
            return "a row is not with its nearest leader"
        if not abs(result.criterion - own.sum()) <= tolerance * own.sum() + self.rounding():
            return f"the criterion is {result.criterion:.12g} instead of {own.sum():.12g}"
        clusters = (X[labels == label] for label in np.unique(labels))
        settled = sum(len(rows) * (rows - rows[0]).var(axis=0).sum() for rows in clusters)
        if result.converged and own.sum() > settled * (1 + UNSETTLED_SHARE) + self.rounding():
            return "the leaders are not the means of their clusters"
        return None


AnyJob = DistanceJob | LinkageJob | LeadersJob
"""Each has a `sample` and a `name`, can `run` on a backend, and can `judge` two results."""
