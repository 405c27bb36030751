"""Stand-ins for SciPy's `pdist`, `cdist` and `linkage`, and for fastcluster's linkages."""

from typing import Any

import numpy as np

from gpuclust import distance, hierarchy
from gpuclust.accel._inputs import BINARY_METRICS, METRIC, OPTION, doubles, has_heavy_ties, numbers
from gpuclust.accel._routing import SMALL, Claim, StandIn, require
from gpuclust_kernels import count_pairs
from gpuclust_kernels.runtime import HostArray

WEIGHTED = (
    "canberra chebyshev cityblock correlation cosine euclidean hamming jaccard rogerstanimoto "
    "russellrao sqeuclidean yule"
)
PARAMETERS: dict[str, set[str]] = {
    **{name: {"w"} for name in WEIGHTED.split()},
    **{name: set() for name in ("braycurtis", "dice", "jensenshannon", "sokalsneath")},
    "mahalanobis": {"VI"},
    "minkowski": {"p", "w"},
    "seuclidean": {"V"},
}

UNDEFINED_ON_ZEROS = {"braycurtis", "dice", "sokalsneath"}
"""SciPy gives NaN for two rows of zeros, and gpuclust 0."""

EUCLIDEAN_METHODS = {"centroid", "median", "ward"}
METHODS = {"single", "complete", "average", "weighted", *EUCLIDEAN_METHODS}

SECONDS_PER_CELL, SECONDS_PER_LINKED_PAIR = 2e-10, 6e-9
"""SciPy's quickest metrics take this for each feature of a pair, and a tree for each pair."""

MOST_PAIRS_IN_CACHE, SECONDS_PER_UNCACHED_PAIR = 1 << 23, 2e-8
"""A tree that updates a larger matrix waits for memory. With 13,000 rows a pair took twice this."""

COSTS = {"jaccard": 4, "jensenshannon": 40, "mahalanobis": 20, "seuclidean": 3}
"""How many times as long some others take."""

FEWEST_ROWS, FEWEST_ROWS_TO_PREPARE = 3, 32
"""From fewer rows to many, checking or scaling the many takes about as long as SciPy does."""


def pdist(
    claim: Claim, /, X: Any, metric: Any = "euclidean", *, out: Any = None, **params: Any
) -> HostArray:
    X = numbers(X, 2)
    require_known(metric, params, out)
    claim(count_pairs(len(X)) * pair_seconds(X, metric, params))
    return distance.pdist(rows_for(metric, X), metric, out=out, **unnamed(params))


def cdist(
    claim: Claim, /, XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **params: Any
) -> HostArray:
    XA, XB = numbers(XA, 2), numbers(XB, 2)
    require_known(metric, params, out)
    is_plain = metric in ("chebyshev", "cityblock", "euclidean", "sqeuclidean") and not params
    gains = min(len(XA), len(XB)) >= (FEWEST_ROWS if is_plain else FEWEST_ROWS_TO_PREPARE)
    claim(gains * len(XA) * len(XB) * pair_seconds(XA, metric, params))
    tables = rows_for(metric, XA), rows_for(metric, XB)
    return distance.cdist(*tables, metric, out=out, **unnamed(params))


def pair_seconds(X: HostArray, metric: str, params: dict[str, Any]) -> float:
    has_powers = params.get("p", 2) not in (1, 2, np.inf)
    return X.shape[1] * SECONDS_PER_CELL * (40 if has_powers else COSTS.get(metric, 1))


def require_known(metric: Any, params: dict[str, Any], out: Any = None) -> None:
    require(metric in PARAMETERS and params.keys() <= PARAMETERS[metric], METRIC)
    if out is not None:
        require(isinstance(out, np.ndarray) and out.dtype == float and out.flags.carray, OPTION)


def unnamed(params: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in params.items() if name == "p" or value is not None}
    return {
        name: value if name == "p" else doubles(numbers(value, 2 if name == "VI" else 1))
        for name, value in given.items()
    }


def rows_for(metric: str, X: HostArray) -> HostArray:
    if metric in BINARY_METRICS and X.dtype != bool:
        require(((X == 0) | (X == 1)).all(), "counts under a binary metric")
    if metric in UNDEFINED_ON_ZEROS:
        require(X.any(axis=1).all(), "a row of zeros")
    return doubles(X)


def linkage(
    claim: Claim,
    /,
    y: Any,
    method: Any = "single",
    metric: Any = "euclidean",
    optimal_ordering: Any = False,
) -> HostArray:
    y = numbers(y, 1, 2)
    require(method in METHODS and not optimal_ordering, OPTION)
    if y.ndim == 1:
        claim(len(y) * SECONDS_PER_LINKED_PAIR / 2, lambda: has_heavy_ties(y))
        require(y.min() >= 0 and y.max() < np.inf, "negative or infinite distances")
        return hierarchy.linkage(doubles(y), method, progress=False)
    is_uncached = method != "single" and count_pairs(len(y)) > MOST_PAIRS_IN_CACHE
    per_pair = SECONDS_PER_UNCACHED_PAIR if is_uncached else SECONDS_PER_LINKED_PAIR
    return link_rows(claim, y, method, metric, per_pair)


def link_rows(claim: Claim, X: HostArray, method: Any, metric: Any, per_pair: float) -> HostArray:
    require_known(metric, {})
    require(metric == "euclidean" or method not in EUCLIDEAN_METHODS, METRIC)
    seconds = count_pairs(len(X)) * (per_pair + pair_seconds(X, metric, {}))
    claim(seconds, lambda: has_heavy_ties(X, metric))
    is_hollow = len(X) == X.shape[1] and np.allclose(X.diagonal(), 0)
    require(len(X) > 1 and not is_hollow, "rows that look like distances")  # SciPy warns of those.
    return hierarchy.linkage(rows_for(metric, X), method, metric, progress=False)


def fast_linkage(
    claim: Claim,
    /,
    X: Any,
    method: Any = "single",
    metric: Any = "euclidean",
    preserve_input: Any = True,
) -> HostArray:
    require((X := numbers(X, 1, 2)).ndim == 2, SMALL)  # On given distances it is as fast.
    return linkage(claim, X, method, metric)


def vector_linkage(
    claim: Claim,
    /,
    X: Any,
    method: Any = "single",
    metric: Any = "euclidean",
    extraarg: Any = None,
) -> HostArray:
    require(method == "single" or method in EUCLIDEAN_METHODS, OPTION)
    as_in_scipy = "chebyshev", "cityblock", "correlation", "cosine", "euclidean", "sqeuclidean"
    require(metric in as_in_scipy and extraarg is None, METRIC)
    return link_rows(claim, numbers(X, 2), method, metric, SECONDS_PER_LINKED_PAIR)


STAND_INS = (
    StandIn("pdist", "scipy.spatial.distance", "pdist", pdist, 0.003, 3),
    StandIn("cdist", "scipy.spatial.distance", "cdist", cdist, 0.003, 3),
    StandIn("linkage", "scipy.cluster.hierarchy", "linkage", linkage),
    StandIn("fastcluster.linkage", "fastcluster", "linkage", fast_linkage),
    StandIn("fastcluster.linkage_vector", "fastcluster", "linkage_vector", vector_linkage),
)
