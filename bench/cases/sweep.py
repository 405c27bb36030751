"""Every function that has a peer, on small and large inputs in many forms.

On warm numba none should be slower than its peer. The NumPy backend is timed with no target.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from bench.cases import distances, leaders, linkage
from bench.cases.trees import no_longer
from bench.forms import derived, in_all_forms, table
from bench.model import Agreement, Case, Contender, Dataset

DISTANCE, HIERARCHY = "scipy.spatial.distance", "scipy.cluster.hierarchy"
SMALL = [table(43, "x3-float32"), table(211, "x13-fortran"), table(307, "x29-frame")]
K, RESAMPLES = 11, 10

ALLOWANCE = 3e-4
"""What a call may spend on its checks. It only shows on small jobs."""


def close(data: Any, ours: Any, theirs: Any) -> Agreement:
    """Loose enough for float32, and for scikit-learn's distances from matrix products."""
    same = np.allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    return Agreement(same, "same values" if same else "values differ")


def same_groups(data: Any, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    same = len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))
    return Agreement(same, "same groups" if same else "groups differ")


def on_backends(
    job: str, data: Dataset, run: Callable[..., Any], peers: tuple[Contender, ...], agree: Any
) -> Iterator[Case]:
    for backend, targets in ("numba", (1, ALLOWANCE)), ("numpy", ()):
        ours = Contender("gpuclust", "gpuclust", partial(run, backend=backend))
        yield Case(f"sweep/{backend}/{job}/{data.name}", data, ours, peers, agree, *targets)


def beside(job: str, data: Dataset, run: Any, peer: Contender, agree: Any = close) -> Case:
    """A function with no choice of backend."""
    ours = Contender("gpuclust", "gpuclust", run)
    return Case(f"sweep/host/{job}/{data.name}", data, ours, (peer,), agree, 1, ALLOWANCE)


def our_pdist(metric: str, g: Any, X: Any, backend: str) -> Any:
    return g.pdist(X, metric, backend=backend)


def our_cdist(a: slice, b: slice, g: Any, X: Any, **backend: str) -> Any:
    return g.cdist(X[a], X[b], **backend)


def with_condensed(X: Any) -> np.ndarray:
    return pdist(X)


def with_square(X: Any) -> np.ndarray:
    return squareform(pdist(X))


def distance_cases() -> Iterator[Case]:
    for data in [*SMALL, *in_all_forms(2851)]:
        for metric in "euclidean", "cityblock", "cosine":
            peer = distances.call("SciPy", DISTANCE, "pdist", metric)
            yield from on_backends(
                f"pdist-{metric}", data, partial(our_pdist, metric), (peer,), close
            )
    everything = slice(None)
    shapes = {"1-to-all": (slice(1), everything), "all-to-3": (everything, slice(3))}
    for data in [SMALL[1], *in_all_forms(120_011)]:
        for name, sides in shapes.items():
            run = partial(our_cdist, *sides)
            peers = (Contender("SciPy", DISTANCE, run),)
            yield from on_backends(f"cdist-{name}", data, run, peers, close)
    convert = lambda library, D: library.squareform(D)  # noqa: E731
    for data in SMALL[1], table(4099, "x7-integer"):
        for name, derive in ("to-square", with_condensed), ("to-condensed", with_square):
            peer = Contender("SciPy", DISTANCE, convert)
            yield beside(f"squareform-{name}", derived(data, derive), convert, peer)


def our_linkage(method: str, g: Any, y: Any, backend: str) -> Any:
    return g.linkage(y, method, backend=backend)


def as_good(method: str, y: Any, Z: np.ndarray, theirs: np.ndarray) -> Agreement:
    is_single = np.asarray(y).dtype == np.float32
    if np.ndim(y) == 1 or is_single:
        return close(y, linkage.sorted_heights(Z), linkage.sorted_heights(theirs))
    return linkage.as_good(method, np.asarray(y, float), Z, theirs)


def linkage_cases() -> Iterator[Case]:
    for method in "single", "complete", "average", "centroid", "ward":
        run, agree = partial(our_linkage, method), partial(as_good, method)
        peers = linkage.matrix_peers(method)
        for data in [*SMALL, *in_all_forms(3331)]:
            vector = (linkage.vector(method),) if method in linkage.VECTOR_METHODS else ()
            yield from on_backends(f"linkage-{method}", data, run, peers + vector, agree)
        for data in SMALL[1], table(2477, "x13-fortran"):
            condensed = derived(data, with_condensed)
            yield from on_backends(f"linkage-{method}-condensed", condensed, run, peers, agree)


def with_tree(X: Any) -> tuple[np.ndarray, np.ndarray]:
    return hierarchy.linkage(X, "ward"), np.asarray(X)


def tree_cases() -> Iterator[Case]:
    def scipy(run: Callable[..., Any]) -> Contender:
        return Contender("SciPy", HIERARCHY, run)

    for data in (derived(rows, with_tree) for rows in (SMALL[1], table(9973, "x13-fortran"))):
        by_count = scipy(lambda s, d: s.fcluster(d[0], K, "maxclust"))
        yield beside("cut", data, lambda g, d: g.cut(d[0], K), by_count, same_groups)
        by_height = scipy(lambda s, d: s.fcluster(d[0], 9, "distance"))
        yield beside("cut-height", data, lambda g, d: g.cut(d[0], height=9), by_height, same_groups)
        leaves = scipy(lambda s, d: s.leaves_list(d[0]))
        yield beside("leaf_order", data, lambda g, d: g.hierarchy.leaf_order(d[0]), leaves)
    for data in (derived(rows, with_tree) for rows in (SMALL[0], table(883, "x13-fortran"))):
        yield from on_backends(
            "optimal_leaf_ordering",
            data,
            lambda g, d, backend: g.hierarchy.optimal_leaf_ordering(*d, backend=backend),
            (scipy(lambda s, d: s.optimal_leaf_ordering(*d)),),
            no_longer,
        )
        yield from on_backends(
            "cophenetic_correlation",
            data,
            lambda g, d, backend: g.hierarchy.cophenetic_correlation(*d, backend=backend),
            (scipy(lambda s, d: s.cophenet(d[0], pdist(d[1]))[0]),),
            close,
        )


def their_edges(csgraph: Any, X: Any) -> float:
    return csgraph.minimum_spanning_tree(with_square(X)).sum()


def their_stability(cluster: Any, data: Any) -> np.ndarray:
    X, labels, rng = np.asarray(data[0]), data[1], np.random.default_rng(0)
    overlaps = []
    for _ in range(RESAMPLES):
        rows = np.unique(rng.integers(len(X), size=len(X)))
        again = cluster.AgglomerativeClustering(K).fit_predict(X[rows])
        both = np.bincount(labels[rows] * K + again, minlength=K * K).reshape(K, K)
        either = both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both
        overlaps.append((both / either).max(axis=1))
    return np.mean(overlaps, axis=0)


def as_stable(data: Any, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    """The samples differ between the tools."""
    gap = abs(ours.mean() - theirs.mean())
    return Agreement(bool(gap < 0.15), f"mean overlaps differ by {gap:.2f}")


def their_silhouettes(metrics: Any, X: Any) -> float:
    cuts = hierarchy.cut_tree(hierarchy.linkage(X, "ward"), range(2, K)).T
    return max(metrics.silhouette_score(X, labels) for labels in cuts)


def our_silhouettes(g: Any, X: Any, backend: str) -> float:
    found = g.validate.choose_k(X, range(2, K), min_size=1, backend=backend)
    return max(each.silhouette for each in found.table)


def study_cases() -> Iterator[Case]:
    """`choose_k` also draws data without clusters to compare with, which the loop does not."""
    for data in SMALL[1], table(2477, "x13-fortran"):
        yield from on_backends(
            "spanning_tree",
            data,
            lambda g, X, backend: g.hierarchy.spanning_tree(X, backend=backend).lengths.sum(),
            (
                Contender("quitefastmst", "quitefastmst", lambda q, X: q.mst_euclid(X)[0].sum()),
                Contender("SciPy", "scipy.sparse.csgraph", their_edges),
            ),
            close,
        )
        yield from on_backends(
            "stability",
            derived(data, with_labels),
            lambda g, d, backend: g.validate.stability(
                *d[:2], n_resamples=RESAMPLES, backend=backend
            ),
            (Contender("scikit-learn loop", "sklearn.cluster", their_stability),),
            as_stable,
        )
        loop = Contender("scikit-learn loop", "sklearn.metrics", their_silhouettes)
        yield from on_backends("choose_k", data, our_silhouettes, (loop,), close)


def leader_cases() -> Iterator[Case]:
    """Seeds differ between the tools, so only a far worse optimum counts against us.

    Our default refines its start, and so stands beside the best of ten.
    """
    for data in [*SMALL, *in_all_forms(30_011)]:
        for name, refine, n_init in ("plain", False, 1), ("default", None, 10):
            peers = (leaders.scikit(K, f"scikit-learn n_init={n_init}", n_init=n_init),)

            def run(g: Any, X: Any, backend: str, refine: bool | None = refine) -> float:
                return g.kleaders(X, K, refine=refine, backend=backend).criterion

            yield from on_backends(f"kleaders-{name}", data, run, peers, leaders.at_most(0.5))


def with_labels(X: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    first = np.asarray(X)[:, 0]
    return X, np.argsort(np.argsort(first)) * K // len(first), np.arange(len(first)) % 4


def score_cases() -> Iterator[Case]:
    def sklearn(function: str, columns: slice = slice(2)) -> Contender:
        run = lambda m, d: getattr(m, function)(*d[columns])  # noqa: E731
        return Contender("scikit-learn", "sklearn.metrics", run)

    for rows in [*SMALL, *in_all_forms(3907)]:
        yield from on_backends(
            "silhouette",
            derived(rows, with_labels),
            lambda g, d, backend: g.silhouette(*d[:2], backend=backend),
            (sklearn("silhouette_score"),),
            close,
        )
    for data in (derived(rows, with_labels) for rows in [SMALL[1], *in_all_forms(60_013)]):
        for name in "calinski_harabasz", "davies_bouldin":
            run = lambda g, d, name=name: getattr(g.validate, name)(*d[:2])  # noqa: E731
            yield beside(name, data, run, sklearn(f"{name}_score"))
    for data in (derived(rows, with_labels) for rows in (SMALL[1], table(700_001, "x1"))):
        peer = sklearn("adjusted_rand_score", slice(1, 3))
        yield beside("adjusted_rand", data, lambda g, d: g.validate.adjusted_rand(*d[1:]), peer)


CASES = [
    *distance_cases(),
    *linkage_cases(),
    *tree_cases(),
    *study_cases(),
    *leader_cases(),
    *score_cases(),
]
