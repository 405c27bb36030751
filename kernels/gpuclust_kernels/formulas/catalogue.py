"""Every metric by name, and its variants for missing cells."""

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from gpuclust_kernels.formulas import binary, distances, fitting, missing, mixed, underflow
from gpuclust_kernels.formulas.clark import CLARK
from gpuclust_kernels.formulas.haversine import HAVERSINE
from gpuclust_kernels.formulas.metric import Metric
from gpuclust_kernels.formulas.tanimoto import TANIMOTO

METRICS = distances.METRICS | {
    metric.name: metric
    for metric in (
        distances.SPEARMAN,
        HAVERSINE,
        TANIMOTO,
        CLARK,
        *binary.COEFFICIENTS,
        *mixed.MIXED,
    )
}

ALIASES = {
    "chebyshev": "ch cheb cheby chebychev",
    "cityblock": "c cb cblock l1 manhattan",
    "correlation": "co pearson",
    "cosine": "cos",
    "dice": "czekanowski",
    "euclidean": "e eu euclid l2",
    "hamming": "h ha hamm matching",
    "jaccard": "j ja jacc",
    "jensenshannon": "js",
    "mahalanobis": "mah mahal",
    "minkowski": "m mi pnorm",
    "seuclidean": "s se",
    "sokalsneath": "sokalsneath2",
    "sqeuclidean": "sqe sqeuclid",
}

BY_ANY_NAME = METRICS | {
    alias: METRICS[name] for name, aliases in ALIASES.items() for alias in aliases.split()
}

WITHOUT_MISSING = {metric: replace(metric, allows_gaps=False) for metric in mixed.MIXED}
"""The mixed measures allow for missing cells unless told not to."""

WITH_MISSING = (
    missing.WITH_MISSING | binary.WITH_MISSING | {metric: metric for metric in mixed.MIXED}
)

EUCLIDEAN_WITH_MISSING = {
    variant
    for variants in (missing.WITH_MISSING, missing.WITH_LITERAL_ROOT)
    for metric, variant in variants.items()
    if metric.geometry == "euclidean"
}

GUARDED = {
    metric: underflow.guarded(metric)
    for metric in (
        *METRICS.values(),
        *missing.WITH_MISSING.values(),
        *missing.WITH_LITERAL_ROOT.values(),
    )
    if metric.geometry == "euclidean" or metric in EUCLIDEAN_WITH_MISSING
}
"""The variants for rows with cells too small to square."""

EUCLIDEAN_WITH_MISSING |= {GUARDED[metric] for metric in EUCLIDEAN_WITH_MISSING}

SIMILARITIES = ["clark", "correlation", "cosine", "hamming", "spearman", "tanimoto"] + [
    metric.name for metric in (*binary.COEFFICIENTS, *mixed.MIXED)
]
"""The metrics that are 1 minus a similarity."""


def with_missing(metric: Metric, correction: str) -> Metric:
    """The variant that measures each pair on the features that both rows have."""
    fitting.require_choice(correction, "correction", ("natural", "root"))
    if metric not in WITH_MISSING:
        raise ValueError(
            f"{metric.name} cannot leave out missing cells. Fill them in, or use another metric."
        )
    if correction == "natural":
        return WITH_MISSING[metric]
    if metric not in missing.WITH_LITERAL_ROOT:
        raise ValueError(f"{metric.name} does not grow with the features, so takes no correction.")
    return missing.WITH_LITERAL_ROOT[metric]


if not TYPE_CHECKING:

    def __getattr__(name):
        """An old pickle may ask for `variant` before gpuclust, which supplies it, is imported."""
        if name != "variant":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module("gpuclust._stored.version_0").variant
