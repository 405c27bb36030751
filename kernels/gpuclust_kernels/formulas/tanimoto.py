"""Tanimoto's distance for counts, 1 - sum(min) / sum(max). On 0 and 1 it is Jaccard's."""

from gpuclust_kernels.formulas import preparing
from gpuclust_kernels.formulas.distances import Pair, braycurtis_finish, weigh, weighted
from gpuclust_kernels.formulas.metric import Parameters
from gpuclust_kernels.runtime import Namespace, Value


def tanimoto_step(xp: Namespace, totals: Pair, x: Value, y: Value, p: Parameters) -> Pair:
    apart, larger = totals
    return apart + weigh(xp.abs(x - y), p), larger + weigh(xp.maximum(x, y), p)


TANIMOTO = weighted(
    "tanimoto", tanimoto_step, braycurtis_finish, n_totals=2, prepare=preparing.count_rows
)
