"""Stand-ins for the costly steps of scikit-learn's clusterers and silhouettes.

scikit-learn still checks the parameters, numbers the clusters and sets the attributes, so a fitted
estimator holds nothing of ours.
"""

from contextlib import AbstractContextManager
from copy import deepcopy
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuclust import density, hierarchy, validate
from gpuclust._measuring import get_metric
from gpuclust.accel._inputs import (
    METRIC,
    OPTION,
    TYPE,
    cells_per_row,
    doubles,
    has_heavy_ties,
    numbers,
    table,
)
from gpuclust.accel._routing import REFUSED, Claim, StandIn, require
from gpuclust.hierarchy.connectivity import read_graph
from gpuclust.partition.replaying import descend_from, seed_rows
from gpuclust_kernels import count_pairs
from gpuclust_kernels.runtime import Array, HostArray, over_bands
from gpuclust_kernels.runtime.threads import thread_count, thread_limit

OWN_METRICS = {"cityblock", "cosine", "euclidean", "l1", "l2", "manhattan"}
"""The only ones that scikit-learn takes for sparse rows, and for linkage on a graph."""

OTHER_METRICS = {"canberra", "chebyshev", "correlation", "hamming", "haversine", "sqeuclidean"}
"""These too mean the same here as there. Others, such as sokalmichener, only share a name."""

BY_PRODUCTS = "cosine", "euclidean"

# What scikit-learn takes at the least, on the two cores of docs/benchmarks.md.
SECONDS_PER_PRODUCT = 1e-11
SECONDS_PER_PRIM_CELL = 4e-10
SECONDS_PER_GRAPH_ROW = 2e-5
SECONDS_PER_SEARCH = 3e-6
SECONDS_PER_SCORED_PAIR = 4e-9
FEWEST_ITERATIONS = 10

FEWEST_CELLS_FOR_BANDS = 1 << 19
"""The variance of fewer takes about a millisecond."""

MOST_COLUMNS_FOR_TREES = 15
"""With more, scikit-learn's searches measure all pairs."""

MOST_COLUMNS_TO_BEAT_PRODUCTS = 400
"""With more, its matrix products give all distances sooner than our exact differences do."""

FEWEST_MEANS, FEWEST_SHORT_MEANS, MOST_COLUMNS_OF_SHORT_MEANS = 32, 16, 8
"""With fewer, its products take no longer than our bounds and exact sums."""

LEAST_SECONDS_IN_FLOAT32 = 0.05
"""Its products are twice as quick there, so a descent needs more rows, and twice the means."""


def read_metric(metric: Any, params: dict[str, Any], X: Array) -> str:
    """Our name for a metric that means the same here as there."""
    require(metric in OWN_METRICS or not issparse(X), METRIC)
    if metric == "minkowski":
        require(params.keys() == {"p"} and params["p"] >= 1, METRIC)
        return metric
    is_binary = metric == "jaccard" and X.dtype == bool
    require(not params and (metric in OWN_METRICS | OTHER_METRICS or is_binary), METRIC)
    return get_metric(metric).name


def within(n_jobs: int | None) -> AbstractContextManager[None]:
    """joblib's count of threads, except that None stands for all."""
    n_cores = thread_count()
    require(n_jobs != 0, OPTION)
    wanted = n_cores + 1 + n_jobs if n_jobs and n_jobs < 0 else n_jobs or n_cores
    return thread_limit(int(min(max(wanted, 1), n_cores)))


def prim_seconds(X: HostArray) -> float:
    return count_pairs(len(X)) * (X.shape[1] + 4) * SECONDS_PER_PRIM_CELL


def prim_edges(X: Array, metric: str, min_samples: int = 1, **params: Any) -> HostArray:
    """The spanning tree's edges, each from the end that Prim's method reaches first from row 0.

    That direction decides how scikit-learn numbers the clusters.
    """
    from scipy.sparse import coo_array, csgraph

    tree = hierarchy.spanning_tree(
        doubles(X), metric, min_samples=min_samples, progress=False, **params
    )
    first, second = tree.edges.T.astype(np.int32)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(X.shape[0],) * 2)
    parents = csgraph.breadth_first_order(graph, 0, directed=False)[1]
    ends = np.where(parents[second] == first, second, first)
    return np.column_stack([parents[ends], ends, tree.lengths])


def ward_tree(
    claim: Claim,
    /,
    X: Any,
    *,
    connectivity: Any = None,
    n_clusters: int | None = None,
    return_distance: bool = False,
) -> tuple[Any, ...]:
    return linkage_tree(claim, X, connectivity, n_clusters, "ward", "euclidean", return_distance)


def other_tree(
    claim: Claim,
    /,
    X: Any,
    connectivity: Any = None,
    n_clusters: int | None = None,
    linkage: str = "complete",
    affinity: Any = "euclidean",
    return_distance: bool = False,
) -> tuple[Any, ...]:
    require(linkage in ("average", "complete", "single"), OPTION)
    return linkage_tree(claim, X, connectivity, n_clusters, linkage, affinity, return_distance)


def linkage_tree(
    claim: Claim,
    X: Any,
    graph: Any,
    n_clusters: int | None,
    method: str,
    metric: Any,
    return_distance: bool,
) -> tuple[Any, ...]:
    if graph is None:  # All others pass through SciPy's `linkage`, and are served there.
        require(method == "single" and metric in OWN_METRICS - {"cosine"} | {"chebyshev"}, None)
        require(n_clusters is None, OPTION)
        Z, parents = single_linkage(claim, X := numbers(X, 2), metric), None
    else:
        require(method != "single", OPTION)  # scikit-learn's own is compiled.
        Z, parents = linkage_on_graph(claim, X := numbers(X, 2), graph, n_clusters, method, metric)
    found = Z[:, :2].astype(np.intp), 1, len(X), parents, Z[:, 2]
    return found if return_distance else found[:-1]


def single_linkage(claim: Claim, X: HostArray, metric: Any) -> HostArray:
    from sklearn.cluster._hierarchical_fast import single_linkage_label

    require(len(X) > 1, TYPE)
    claim(prim_seconds(X), lambda: has_heavy_ties(X, metric))
    edges = prim_edges(X, metric)
    return single_linkage_label(edges[edges[:, 2].argsort(kind="stable")])


def linkage_on_graph(
    claim: Claim, X: HostArray, graph: Any, n_clusters: int | None, method: Any, metric: Any
) -> tuple[HostArray, HostArray]:
    """The merges down to so many clusters, and the parent of each node that they make."""
    n, n_left = len(X), n_clusters or 1
    require(metric in OWN_METRICS, METRIC)
    require(n_left < n, OPTION)
    claim(n * SECONDS_PER_GRAPH_ROW, lambda: has_heavy_ties(X, metric))
    graph = graph + graph.T  # As there, this drops stored zeros, which are edges to us.
    require(read_graph(graph, n).n_parts == 1, "a graph in several parts")
    Z = hierarchy.linkage(doubles(X), method, metric, connectivity=graph, progress=False)
    Z, parents = Z[: n - n_left], np.arange(2 * n - n_left, dtype=np.intp)
    parents[Z[:, :2].astype(np.intp)] = np.arange(n, len(parents))[:, None]
    return Z, parents


def means_seconds(X: Array, k: int) -> float:
    """For one pass over the rows."""
    return X.shape[0] * (k + 8) * (cells_per_row(X) + 32) * SECONDS_PER_PRODUCT


def read_weighted(X: Any, sample_weight: Any) -> tuple[Array, HostArray]:
    require((X := table(X)).dtype in (np.float32, np.float64), TYPE)
    require(sample_weight.min() > 0, "weights of 0")
    return X, doubles(sample_weight)


def within_openmp() -> AbstractContextManager[None]:
    """The threads that scikit-learn's k-means may use, which threadpoolctl can limit."""
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    return within(_openmp_effective_n_threads())


def tolerance(claim: Claim, /, X: Any, tol: float) -> np.float64:
    """A share of the columns' mean variance. The original's copy of X can take a fifth of a fit.

    In float32 its sums round enough to move the stop, so those stay its own.
    """
    is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.c_contiguous
    require(is_plain and tol and X.size >= FEWEST_CELLS_FOR_BANDS, None)
    with within_openmp():
        centre = np.sum(over_bands(lambda band: np.einsum("ij->j", X[band]), X), axis=0) / len(X)
        squares = over_bands(lambda band: np.square(X[band] - centre).sum(), X)
    return np.sum(squares) / X.size * tol


def seeds(
    claim: Claim,
    /,
    X: Any,
    n_clusters: int,
    x_squared_norms: Any,
    sample_weight: Any,
    random_state: Any,
    n_local_trials: int | None = None,
) -> tuple[HostArray, HostArray]:
    X, weights = read_weighted(X, sample_weight)
    require(n_local_trials is None, OPTION)
    claim(2 * FEWEST_ITERATIONS * means_seconds(X, n_clusters), lambda: X.dtype == np.float32)
    random = deepcopy(random_state)  # The original must find it untouched, if it takes over.
    with within_openmp():
        rows = seed_rows(X, n_clusters, weights, random)
    random_state.set_state(random.get_state(legacy=False))
    return X[rows].toarray() if issparse(X) else X[rows], rows


def beats_products(X: HostArray, k: int, seconds: float) -> bool:
    fewest = FEWEST_SHORT_MEANS if X.shape[1] <= MOST_COLUMNS_OF_SHORT_MEANS else FEWEST_MEANS
    if X.dtype == np.float32:
        return k >= 2 * fewest and seconds >= LEAST_SECONDS_IN_FLOAT32
    return k >= fewest


def descent(
    claim: Claim,
    /,
    X: Any,
    sample_weight: Any,
    centers_init: Any,
    max_iter: int = 300,
    verbose: Any = False,
    tol: float = 1e-4,
    n_threads: int = 1,
) -> tuple[HostArray, float, HostArray, int]:
    X, weights = read_weighted(X, sample_weight)
    require(not verbose, OPTION)
    k, seconds = len(centers_init), FEWEST_ITERATIONS * means_seconds(X, len(centers_init))
    gains = max_iter >= FEWEST_ITERATIONS and (issparse(X) or beats_products(X, k, seconds))
    claim(gains * seconds, lambda: has_heavy_ties(X))
    with within(n_threads):
        found = descend_from(X, centers_init, weights, max_iter, tol)
    return found.labels.astype(np.int32), float(found.criterion), found.leaders, found.n_iter


def reachability_tree(
    claim: Claim,
    /,
    X: Any,
    *,
    min_samples: int,
    alpha: float,
    metric: Any,
    n_jobs: int | None = None,
    algo: Any = None,
    leaf_size: Any = None,
    copy: Any = None,
    **params: Any,
) -> HostArray:
    from sklearn.cluster._hdbscan.hdbscan import MST_edge_dtype, _process_mst

    name = read_metric(metric, params, X := table(X))
    require(alpha == 1, OPTION)
    seconds = prim_seconds(X) if algo else X.shape[0] ** 2 * SECONDS_PER_SCORED_PAIR
    claim(seconds, lambda: has_heavy_ties(X, name, **params))
    with within(n_jobs):
        edges = prim_edges(X, name, min_samples, **params)
    return _process_mst(np.rec.fromarrays(list(edges.T), MST_edge_dtype).view(np.ndarray))


def fit_dbscan(claim: Claim, /, self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    from sklearn.neighbors import VALID_METRICS
    from sklearn.utils.validation import validate_data

    params = {"p": self.p} if self.metric == "minkowski" and self.p is not None else {}
    name = read_metric(self.metric, params, rows := table(X))
    require(not self.metric_params, METRIC)
    if self.algorithm not in ("auto", "brute"):
        require(self.metric in VALID_METRICS[self.algorithm] and not issparse(rows), OPTION)
    n, width = rows.shape
    has_tree = width <= MOST_COLUMNS_FOR_TREES and self.metric in VALID_METRICS["ball_tree"]
    n_products = 0 if has_tree else n * n * (cells_per_row(rows) + 32)
    claim(n * SECONDS_PER_SEARCH + n_products * SECONDS_PER_PRODUCT)
    rows = validate_data(self, X, accept_sparse="csr")
    params |= {"min_samples": self.min_samples, "metric": name, "progress": False}
    if sample_weight is not None:
        params["sample_weight"] = numbers(sample_weight, 1)
    with within(self.n_jobs):
        found = density.dbscan(doubles(rows), self.eps, **params)
    self.core_sample_indices_, self.labels_ = np.flatnonzero(found.core), found.labels
    self.components_ = rows[found.core] if found.core.any() else np.empty((0, width))
    return self


def silhouette_samples(
    claim: Claim, /, X: Any, labels: Any, *, metric: Any = "euclidean", **params: Any
) -> HostArray:
    from sklearn.metrics import pairwise_distances
    from sklearn.utils import check_X_y

    n_jobs = params.pop("n_jobs", None)
    name = read_metric(metric, params, X := table(X))
    n, n_cells = X.shape[0], cells_per_row(X)
    gains = name not in BY_PRODUCTS or n_cells <= MOST_COLUMNS_TO_BEAT_PRODUCTS
    claim(gains * n * n * (SECONDS_PER_SCORED_PAIR + n_cells * SECONDS_PER_PRODUCT))
    X, labels = check_X_y(X, labels, accept_sparse="csr")
    clusters, codes = np.unique(labels, return_inverse=True)  # To scikit-learn, -1 is a cluster.
    require(len(clusters) < n, REFUSED)
    # The type depends on the version, the metric and the number of jobs.
    dtype = pairwise_distances(X[:2], metric=metric, n_jobs=n_jobs, **params).dtype
    with within(n_jobs):
        rows = X.astype(dtype, copy=False)
        widths = validate.silhouette_samples(rows, codes, name, progress=False, **params)
    return widths.astype(dtype, copy=False)


TREES, MEANS = "sklearn.cluster._agglomerative", "sklearn.cluster._kmeans"
HDBSCAN, SCORES = "sklearn.cluster._hdbscan.hdbscan", "sklearn.metrics.cluster._unsupervised"

STAND_INS = (
    StandIn("AgglomerativeClustering", TREES, "ward_tree", ward_tree),
    StandIn("AgglomerativeClustering", TREES, "linkage_tree", other_tree),
    StandIn("KMeans, tolerance", MEANS, "_tolerance", tolerance),
    StandIn("KMeans, seeding", MEANS, "_kmeans_plusplus", seeds),
    StandIn("KMeans, descent", MEANS, "_kmeans_single_lloyd", descent),
    StandIn("KMeans, descent", MEANS, "_kmeans_single_elkan", descent),
    StandIn("HDBSCAN", HDBSCAN, "_hdbscan_prims", reachability_tree),
    StandIn("HDBSCAN", HDBSCAN, "_hdbscan_brute", reachability_tree),
    StandIn("DBSCAN", "sklearn.cluster._dbscan", "DBSCAN.fit", fit_dbscan),
    StandIn("silhouette", SCORES, "silhouette_samples", silhouette_samples, 0.003, 3),
)
