"""The orders of `gpuclust_kernels.hierarchy.schedules`, with all state on the device.

- Rounds of reciprocal nearest neighbours, as in RAC (Sumengen et al. 2021). Ours give way to
  greedy order once they merge too few pairs.
- Greedy order is Müllner's generic algorithm (2011), with a parallel minimum in place of its heap.
- Borůvka's minimum spanning tree (1926), by hooking and pointer jumping. A row searches again only
  if its lower bound could beat its component's shortest edge.

The host learns only how many clusters each stage has selected, and the merges at the end.
The costs below are estimates from counts of launches, and have not been timed on a GPU.
"""

import numpy as np

from gpuclust_kernels.cuda_backend.clusters import (
    DeviceClusters,
    DeviceNeighbours,
    PartnerRequest,
    Round,
)
from gpuclust_kernels.cuda_backend.pairwise import STEPS_PER_PAIR
from gpuclust_kernels.cuda_backend.templates import THREADS, Kernel, groups_of
from gpuclust_kernels.cuda_backend.translating import constants
from gpuclust_kernels.formulas.ties import tie_keys
from gpuclust_kernels.hierarchy.merges import GONE, Job, Merges
from gpuclust_kernels.runtime import Array, NonFiniteDistanceError, Progress, to_host

STEPS_PER_ROUND = 32
"""A round's launches and waits take about as long as this many greedy steps."""

SEARCHES_PER_STEP = 64
"""Searches that share a launch cost this many times less than a greedy step's lone one."""

STEPS_PER_CLUSTER = 0.5
"""Rounds give way to greedy order once they have cost this many steps for each cluster."""

FREE_ROUNDS = 64
"""Rounds that each merge a fifth of the clusters finish a million rows in fewer."""

MOST_STEPS_PER_BATCH = 2048
"""Between batches the host reports progress, and notices Ctrl-C."""

WORDS_PER_REPORT = 5
GREEDY_CODE = constants(WORDS_PER_REPORT=WORDS_PER_REPORT)
INFINITE_KEY = int(tie_keys(np.array([np.inf]))[0])


def agglomerate(clusters: DeviceClusters, job: Job) -> Merges:
    merges = clusters.new_merges()
    if job.linkage.reducible:
        merge_in_rounds(clusters, merges, job.progress)
    if clusters.n_alive > 1:
        merge_greedily(clusters, merges, job.progress)
    return Merges(*map(to_host, merges))


def merge_in_rounds(c: DeviceClusters, merges: Merges, progress: Progress) -> None:
    """Merge all reciprocal nearest neighbours at once, for as long as that pays."""
    gpu, request = c.gpu, PartnerRequest(for_round=True)
    turns = gpu.full((c.n,), GONE, gpu.xp.int64)
    budget = STEPS_PER_CLUSTER * c.n + FREE_ROUNDS * STEPS_PER_ROUND
    for _ in range(gpu.routes.most_rounds or c.n):
        if c.n_alive == 1 or budget <= 0:
            break
        budget -= STEPS_PER_ROUND + c.find_partners(request) / SEARCHES_PER_STEP
        keepers, survivors = c.reciprocal_pairs()
        done, count = c.n - c.n_alive, keepers.shape[0]
        if not count:  # Rounding made the stored neighbours point in a circle.
            break
        arguments = keepers, count, c.heights, c.partners, c.tags, turns, done, *merges
        gpu.launch_threads(Kernel("record_pairs", 8), count, *arguments)
        c.merge(Round(merges.take(slice(done, done + count)), turns, done))
        c.alive = survivors
        forgetting = c.alive, c.n_alive, turns, done, c.partners
        gpu.launch_threads(Kernel("forget_partners", 8), c.n_alive, *forgetting)
        progress(done + count, c.n - 1)


def merge_greedily(c: DeviceClusters, merges: Merges, progress: Progress) -> None:
    """Queue batches of greedy.cuh's steps. Between them, drop the clusters that are gone."""
    gpu, xp, done = c.gpu, c.gpu.xp, c.n - c.n_alive
    with gpu.allocating():  # Low ids answer for high ones, which spreads ties out.
        c.tags = xp.where(c.tags == GONE, c.tags, c.n - 1 - c.tags)
    c.partners = gpu.full((c.n,), GONE, xp.int64)
    c.find_partners(PartnerRequest(lower_only=True))

    state = gpu.upload(np.array([done, False, int(c.alive[0]), GONE], np.int64))
    reports = gpu.empty((gpu.busy_blocks, WORDS_PER_REPORT), xp.int64)
    n_reports = gpu.zeros((1,), xp.int32)
    kernel = c.stepping.kernel._replace(code=GREEDY_CODE + c.stepping.kernel.code)
    while done < c.n - 1:
        n_blocks = min(groups_of(c.n_alive, THREADS), gpu.busy_blocks)
        # A lone search uses each cell that it loads just once, which is many times slower.
        cost = 16 * c.n_alive * (c.stepping.n_steps + STEPS_PER_PAIR)
        gpu.launch(
            kernel,
            n_blocks,
            *(*c.stepping.arguments, c.alive, c.n_alive, n_blocks, c.tags, c.heights, c.partners),
            *(state, reports, n_reports, c.n - 1, *merges),
            times=max(min(gpu.steps_per_launch // cost, MOST_STEPS_PER_BATCH, 2 * c.n_alive), 1),
        )
        done, not_finite, query, _ = to_host(state).tolist()
        if not_finite or (query == GONE and done < c.n - 1):
            raise NonFiniteDistanceError
        with gpu.allocating():
            c.alive = gpu.selected(c.tags != GONE)
        progress(done, c.n - 1)


def span_by_boruvka(rows: DeviceNeighbours, progress: Progress) -> Merges:
    """Join each component to its nearest one, until a minimum spanning tree is left."""
    gpu, xp, n = rows.gpu, rows.gpu.xp, rows.n
    lower, higher = (gpu.full((n,), GONE, xp.int64) for _ in range(2))
    edges, n_components = Merges(lower, higher, gpu.zeros((n,), xp.float64)), n

    def run(name: str, *arguments: Array) -> None:
        gpu.launch_threads(
            Kernel(name, 8), n, n, rows.tags, rows.heights, rows.partners, *arguments
        )

    def best_keys() -> Array:
        keys = gpu.full((n,), INFINITE_KEY, xp.int64)
        run("bound_components", keys)
        return keys

    request = PartnerRequest(best_keys=best_keys)
    while n_components > 1:
        rows.find_partners(request)
        shortest = best_keys(), gpu.full((n,), np.iinfo(np.int64).max, xp.int64)
        run("pick_edges", *shortest)
        with gpu.allocating():
            parents = xp.asarray(rows.tags, copy=True)
            run("hook_components", *shortest, parents, *edges)
            for _ in range(n_components.bit_length()):  # Pointer jumping.
                parents = xp.take(parents, parents)
            n_left = gpu.selected(edges.lower == GONE).shape[0]
        if n_left == n_components:
            raise NonFiniteDistanceError
        rows.tags, n_components = parents, n_left
        progress(n - n_components, n - 1)
    found = Merges(*map(to_host, edges))
    return found.take(found.lower != GONE)
