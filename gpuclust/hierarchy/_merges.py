"""Find a hierarchy's merges on a backend, and write them as SciPy's linkage matrix."""

import numpy as np

from gpuclust._measuring.matrices import MatrixWithInfinity
from gpuclust.hierarchy._forecasting import announce_if_long
from gpuclust.hierarchy._infinite import merge_with_infinities
from gpuclust.hierarchy._magnifying import Merging, merge_at_any_scale
from gpuclust_kernels import Backend, Rows, Source
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.formulas.linkages import COMPLETE, SINGLE, Linkage
from gpuclust_kernels.formulas.ties import tie_order
from gpuclust_kernels.hierarchy import union_find
from gpuclust_kernels.hierarchy.merges import Job, Merges
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, taken

FEWEST_ROWS_TO_COLLAPSE = 600
"""Looking for duplicates among fewer rows takes longer than merging them one by one."""


def find_merges(backend: Backend, source: Source, job: Job) -> Merges:
    """All merges in their final order. Under single linkage they are a spanning tree's edges."""
    if isinstance(source, MatrixWithInfinity):
        merges = merge_with_infinities(merge_as_given, backend, source, job)
    else:
        merges = merge_copies_first(merge_as_given, backend, backend.load(source), job)
    require_sound(merges, source, job.linkage)
    return in_order(backend, merges, job.linkage)


def require_sound(merges: Merges, source: Source, linkage: Linkage) -> None:
    is_finite = np.count_nonzero(np.isfinite(merges.heights)) == len(merges.heights)
    if not is_finite and not isinstance(source, MatrixWithInfinity):
        raise NonFiniteDistanceError
    if merges.heights.min(initial=0) < 0:
        raise ValueError(
            f"{linkage.name} linkage met a negative distance. A metric of your own, or a "
            "linkage's update, must give at least 0."
        )


def find_copies(backend: Backend, source: Source, job: Job) -> HostArray | None:
    """Each row's first equal row, if there are copies that may merge first."""
    if not isinstance(source, Rows) or len(source) < FEWEST_ROWS_TO_COLLAPSE:
        return None
    may_collapse = job.linkage.collapsible and source.measure.separates
    return backend.first_copies(source) if may_collapse else None


def merge_copies_first(merge: Merging, backend: Backend, source: Source, job: Job) -> Merges:
    if (firsts := find_copies(backend, source, job)) is None:
        return merge_all(merge, backend, source, job)
    assert isinstance(source, Rows)
    copies, kept, sizes = collapse(firsts, job)
    distinct = merge_all(merge, backend, source.take(kept), job._replace(sizes=sizes))
    return Merges.concatenate([copies, distinct.renamed(kept)])


def merge_all(merge: Merging, backend: Backend, source: Source, job: Job) -> Merges:
    if len(source) < 2:
        return Merges.empty(0)
    if isinstance(source, Rows):
        announce_if_long(merge, backend, source, job)
    return merge_at_any_scale(merge, backend, source, job)


def merge_as_given(backend: Backend, source: Source, job: Job) -> Merges:
    return (backend.spanning_tree if job.linkage is SINGLE else backend.agglomerate)(source, job)


def collapse(firsts: HostArray, job: Job) -> tuple[Merges, HostArray, HostArray]:
    """Merge equal rows as the tie rule would. Also gives the rows left, and their sizes."""
    rows = np.arange(len(firsts))
    later = np.flatnonzero(firsts != rows)
    if job.linkage is SINGLE:  # Kruskal's order joins every copy to the first.
        lower, higher, kept = firsts[later], later, np.flatnonzero(firsts == rows)
    else:  # A cluster goes by its highest row, so each copy joins the one before it.
        grouped = np.argsort(firsts, kind="stable")
        successors = np.full(len(rows), -1)
        follows = firsts[grouped[1:]] == firsts[grouped[:-1]]
        successors[grouped[:-1][follows]] = grouped[1:][follows]
        lower, kept = np.flatnonzero(successors >= 0), np.flatnonzero(successors < 0)
        higher = successors[lower]
    sizes = np.bincount(firsts, job.sizes)[firsts[kept]]
    return Merges(lower, higher, np.zeros(len(lower))), kept, sizes


def in_order(backend: Backend, merges: Merges, linkage: Linkage) -> Merges:
    """Emit the lowest merge by the tie rule whose children exist, again and again."""
    if not linkage.reducible:
        return merges
    order = tie_order(merges.heights, merges.lower, merges.higher)
    if linkage is not SINGLE:
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        latest = np.zeros(len(order) + 1, np.int64)
        if backend.compiled(union_find.delay_parents)(merges.lower, merges.higher, ranks, latest):
            order = np.argsort(ranks, kind="stable")
    return Merges(*(taken(column, order) for column in merges))


def linkage_matrix(backend: Backend, merges: Merges, linkage: Linkage) -> HostArray:
    Z = np.empty((len(merges.heights), 4))
    # Tied heights differ in their last bits, and must still not fall.
    never_falls = linkage.reducible or linkage.monotone
    Z[:, 2] = np.maximum.accumulate(merges.heights) if never_falls else merges.heights
    parents = np.empty(len(Z) + 1, np.int64)
    backend.compiled(union_find.number_clusters)(merges.lower, merges.higher, parents, Z)
    return Z


def matrix_of_tree(merges: Merges) -> HostArray:
    """Write a finished tree whose merges come after their children, and are no lower."""
    host = ArrayBackend()
    return linkage_matrix(host, in_order(host, merges, COMPLETE), COMPLETE)
