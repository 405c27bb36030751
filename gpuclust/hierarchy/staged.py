"""A hierarchy over leaders, for more rows than an exact one can take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._inputs import as_count, as_sample_weight
from gpuclust._measures import get_metric
from gpuclust._progress import ProgressChoice
from gpuclust.hierarchy._request import get_linkage
from gpuclust.hierarchy._tree import Tree
from gpuclust.hierarchy.agglomerative import linkage, require_suited
from gpuclust.hierarchy.cutting import Counts, Heights, cut_leaves
from gpuclust.partition import LeaderPartition, TooFewDistinctRowsError, kleaders
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import to_host
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.selection import BackendChoice

METRICS_WITH_CENTRES = ("euclidean", "cosine", "cityblock")


@dataclass(frozen=True, eq=False)
class LeaderHierarchy:
    """What `two_stage` found.

    Attributes
    ----------
    partition
        The first stage, with `leaders`, each row's leader as `labels`, and `predict`.
    tree
        A linkage matrix whose leaves are the leaders. Its last column counts leaders.
    """

    partition: LeaderPartition
    tree: HostArray

    def cut(
        self,
        n_clusters: Counts | None = None,
        *,
        height: Heights | None = None,
        min_size: int | None = None,
    ) -> HostArray:
        """Label every row, as `gpuclust.cut` does. `min_size` counts rows."""
        by_leader = self.cut_leaders(n_clusters, height=height, min_size=min_size)
        return by_leader[to_host(self.partition.labels)]

    def cut_leaders(
        self,
        n_clusters: Counts | None = None,
        *,
        height: Heights | None = None,
        min_size: int | None = None,
    ) -> HostArray:
        """Give each leader the label that `cut` gives its rows."""
        members = to_host(self.partition.labels)
        first_rows = np.full(len(self.tree) + 1, len(members))
        np.minimum.at(first_rows, members, np.arange(len(members)))
        tree, sizes = Tree.of(self.tree), np.bincount(members)
        return cut_leaves(tree, sizes, first_rows, n_clusters, height, min_size)


def two_stage(
    X: ArrayLike,
    n_leaders: int,
    method: str | Linkage = "ward",
    metric: str = "euclidean",
    *,
    sample_weight: ArrayLike | None = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **options: Any,
) -> LeaderHierarchy:
    """Gather rows around leaders, then build the leaders' hierarchy, each weighted by its rows.

    This approximates the rows' own hierarchy: rows that share a leader are never parted.

    Parameters
    ----------
    X : array_like of shape (n_rows, n_features)
        One observation per row.
    n_leaders : int
        The leaves of the tree. Take many more than the clusters that you expect.
    metric : {"euclidean", "cosine", "cityblock"}, default "euclidean"
        The distance in both stages.
    method, sample_weight, backend, progress
        As for `linkage`.
    **options
        Passed to `kleaders`, such as `random_state` and `max_iter`. `refine` is off by default.
    """
    if get_metric(metric).name not in METRICS_WITH_CENTRES:
        raise ValueError(
            f"two_stage takes the metrics {', '.join(METRICS_WITH_CENTRES)}, not {metric!r}."
        )
    require_suited(get_linkage(method), get_metric(metric))
    shared: dict[str, Any] = {"metric": metric, "backend": backend, "progress": progress}
    options = {"refine": False, "sample_weight": sample_weight} | options
    n_leaders = as_count(n_leaders, "n_leaders", *np.shape(X)[:1])
    try:
        partition = kleaders(X, n_leaders, **shared, **options)
    except TooFewDistinctRowsError as error:
        error.name = "n_leaders"
        raise
    members = to_host(partition.labels)
    weights = np.bincount(members, as_sample_weight(sample_weight, len(members)))
    tree = linkage(partition.leaders, method, sample_weight=weights, **shared)
    return LeaderHierarchy(partition, tree)
