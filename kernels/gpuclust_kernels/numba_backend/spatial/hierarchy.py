"""Choose the schedule for a hierarchy of points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust_kernels.hierarchy import schedules
from gpuclust_kernels.hierarchy.merges import GONE, Job, Merges
from gpuclust_kernels.numba_backend.neighbours.index import CentroidIndex
from gpuclust_kernels.numba_backend.neighbours.routes import FEW_FEATURES
from gpuclust_kernels.numba_backend.spatial.boruvka import index_rows, span
from gpuclust_kernels.numba_backend.spatial.greedy import merge_greedily
from gpuclust_kernels.numba_backend.spatial.nn_chain import merge_along_chain
from gpuclust_kernels.numba_backend.spatial.rounds import ShortlistClusters
from gpuclust_kernels.sources import Rows

MOST_SKEW = 0.5
"""The deviation of log weights up to which Ward starts with rounds. Above it, many rows share one
light neighbour, and in few dimensions the chain alone was up to four times as fast."""


def list_length(source: Rows) -> int:
    """Longer lists pay as searches get dearer."""
    return 8 if source.n_columns <= 256 else 12


def spanning_tree(source: Rows, job: Job, compiled: Callable[[Any], Any]) -> Merges:
    return span(index_rows(source, job, list_length(source)), job, compiled)


def agglomerate(source: Rows, job: Job) -> Merges:
    linkage = job.linkage
    assert linkage.form is not None
    length = 6 if source.n_columns <= FEW_FEATURES else list_length(source)  # Merges revise lists.
    space = CentroidIndex(source, job, linkage.form, linkage.squared, length)
    if not linkage.reducible:
        return merge_greedily(space, job)
    clusters = ShortlistClusters(space, job)
    if space.is_low_dimensional and np.log(space.centroids.mobilities).std() > MOST_SKEW:
        space.lists.candidates.fill(GONE)
        return merge_along_chain(clusters, job)
    early, _ = schedules.merge_in_rounds(clusters, job.progress, is_hasty=True)
    return Merges.concatenate([early, merge_along_chain(clusters, job)])
