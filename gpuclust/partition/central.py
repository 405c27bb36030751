"""Each cluster's most central rows, under any metric."""

from itertools import pairwise

from gpuclust._core import order_by_label
from gpuclust._measuring import backend_for, naming_bad_pairs
from gpuclust_kernels import BackendChoice, Source
from gpuclust_kernels.formulas.ties import tie_keys
from gpuclust_kernels.partitions import Groups
from gpuclust_kernels.runtime import HostArray


def central_rows(
    source: Source, labels: HostArray, weights: HostArray, count: int, choice: BackendChoice
) -> list[HostArray]:
    """The rows with the least weighted sums of distances to their cluster, the medoid first."""
    backend = backend_for(choice, source)
    order, edges = order_by_label(labels + 1, labels.max() + 2)
    rows, edges = order[edges[1] :], edges[1:] - edges[1]  # Without those labelled -1.
    with naming_bad_pairs(source):
        groups = Groups.uncapped(rows, edges, weights[rows])
        keys = tie_keys(backend.own_sums(backend.load(source), rows, edges, groups))
    return [rows[a:b][keys[a:b].argsort(kind="stable")[:count]] for a, b in pairwise(edges)]
