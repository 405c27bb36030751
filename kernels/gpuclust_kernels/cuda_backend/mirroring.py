"""Screen points against each other, with one bound for each pair that serves both its ends.

The queries first meet the other points, and a sample of themselves, in the plain screen. That gives
each a list of its lowest bounds and a limit. Pairs of queries are then bounded in steps of growing
offsets, as in a join, and those below a limit are offered to the lists. Unlike in a join nothing is
measured, and the host waits for no count.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpuclust_kernels.cuda_backend.filtering import Filter, Points, Screened, tiling_for
from gpuclust_kernels.cuda_backend.joining import scrambled
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import STEPS_PER_PAIR
from gpuclust_kernels.cuda_backend.templates import THREADS, Kernel, groups_of
from gpuclust_kernels.runtime import Array

GROWTH = 4
"""Of the points that a query has met, in a step. It is then offered about three lists' worth."""


def cost_of_bound(n_columns: int, halves: bool) -> float:
    tiling, width = tiling_for(n_columns, halves)
    return (width + STEPS_PER_PAIR) / tiling.speedup


def pays(prefilter: Filter, n_queries: int) -> bool:
    """The dearer a bound is, the fewer it takes to repay the steps' launches and offers."""
    dearness = cost_of_bound(prefilter.n_columns, prefilter.halves) / cost_of_bound(32, True)
    return n_queries**2 * dearness >= prefilter.gpu.routes.fewest_to_mirror**2


def queries_first(gpu: Launcher, queries: Array, targets: Array, n_ids: int) -> Array:
    """The targets, led by the queries in an order in which any run is an even sample."""
    xp = gpu.xp
    with gpu.allocating():
        order = xp.take(queries, scrambled(gpu, queries.shape[0]))
        if queries.shape[0] == targets.shape[0]:
            return order
        is_other = gpu.full((n_ids,), True, xp.bool)
        is_other[queries] = False
        return xp.concat([order, gpu.selected(xp.take(is_other, targets), targets)])


def steps(n_queries: int, n_met: int, widest: int) -> Iterator[tuple[int, int]]:
    """Ranges of offsets in whole blocks. An offset brings a query one point from either side."""
    first = 0
    while first < n_queries:
        width = min((GROWTH - 1) * (n_met + 2 * first) // 2, widest)
        stop = first + THREADS * max(groups_of(width, THREADS), 1)
        yield first, stop
        first = stop


def screen(
    prefilter: Filter,
    rounded: Callable[[Array], Points],
    queries: Array,
    targets: Array,
    n_ids: int,
    lower_only: bool,
) -> tuple[Array, Array, Screened]:
    """Screen some of the targets against all, by their tags. Also gives both lists' new order."""
    gpu, tiling, n = prefilter.gpu, prefilter.tiling, queries.shape[0]
    targets = queries_first(gpu, queries, targets, n_ids)
    points, first_met = rounded(targets), max(n - gpu.routes.queries_to_sample, 0)
    own, met = points.take(slice(n)), points.take(slice(first_met, None))
    found = prefilter.screen(own, met, None, lower_only)

    lists = gpu.empty(found.bounds.shape, np.uint64)
    opening, reading = (Kernel(name, 4, prefilter.code) for name in ("open_lists", "read_lists"))
    gpu.launch_threads(opening, n, *found, n, first_met, lists, own.terms)
    name = "mirror_halves" if prefilter.halves else "mirror_points"
    kernel, widest = Kernel(name, 4, tiling.code + prefilter.code), prefilter.queries_per_wait(n)
    for first, stop in steps(n, met.size, widest):
        if stop - first >= widest:
            gpu.wait()
        blocks_down = groups_of(n - first, tiling.queries)
        n_splits = prefilter.splits_for(blocks_down, min(stop, n) - first)
        arguments = *own, n, prefilter.width, lower_only, first, stop, n_splits, lists
        gpu.launch(kernel, blocks_down * n_splits, *arguments)
        gpu.launch_threads(reading, lists.size, *found, n, lists, own.terms)
    return targets[:n], targets, found
