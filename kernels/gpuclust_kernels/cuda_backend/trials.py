"""The self-test's tiny jobs. Each takes the kernels of one kind of job, and checks their answers.

A trial's rows have the job's measure, type and width, as those decide which kernels are compiled.
No check depends on how a near tie falls, so a sound device cannot fail by rounding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust_kernels.cuda_backend import cluster_pairs
from gpuclust_kernels.cuda_backend.filtering import CentroidExtras, Filter, TopKSizes, suits_halves
from gpuclust_kernels.cuda_backend.stand_ins import FEW_ROWS, REFERENCE
from gpuclust_kernels.formulas.frames import frame_in
from gpuclust_kernels.formulas.linkages import SINGLE, Linkage, Merge
from gpuclust_kernels.hierarchy.cores import Density
from gpuclust_kernels.hierarchy.merges import Job
from gpuclust_kernels.hierarchy.pooling import RowClusters
from gpuclust_kernels.partitions import Groups, Moves, Unions, grids_for
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, no_progress, to_host
from gpuclust_kernels.sources import Matrix, Rows, Source, condensed_starts

N_LEADERS = 9
TOLERANCES = {4: 2e-3, 8: 1e-6}
"""By the bytes of a float. They allow for the root of a rounding error."""


class MismatchError(Exception):
    """A kernel's answer is not the reference's."""


def require_close(what: str, found: Array, expected: HostArray, D: HostArray | None = None) -> None:
    """Allow the rounding errors of the distances D. Without them, allow none."""
    share = 0 if D is None else TOLERANCES[D.itemsize]
    found, amount = to_host(found), 0 if D is None else share * np.median(np.abs(D))
    if found.shape != expected.shape:
        raise MismatchError(f"{what} have shape {found.shape} in place of {expected.shape}")
    wrong = ~np.isclose(found, expected, rtol=share, atol=amount)
    if wrong.any():
        raise MismatchError(
            f"{wrong.sum():,} of {wrong.size:,} {what} differ, such as {found[wrong][0]:.7g} in "
            f"place of {expected[wrong][0]:.7g}"
        )


def selecting(backend: Any) -> None:
    """More blocks than one of them has threads, so that each waits for several others."""
    flags = np.random.default_rng(0).random((2, 1_100_000)) < 0.01
    for found, row in zip(backend.gpu.selections(backend.asarray(flags)), flags, strict=True):
        require_close("listed entries", found, np.flatnonzero(row))


def bounds(backend: Any, n_columns: int, top_k: TopKSizes, weighed: bool, tagged: bool) -> None:
    """The filter's promise, over several runs of targets. It rests on how tensor cores round.

    In the second table, which halves hold exactly, all that can go wrong is the summing.
    """
    gpu, random, n = backend.gpu, np.random.default_rng(0), 4300
    mobilities = random.uniform(0.01, 0.5, n) if weighed else np.full(n, 0.5)
    extras = CentroidExtras(mobilities=gpu.upload(mobilities), tags=gpu.arange(n))
    frame = frame_in(np.float32, np.zeros(n_columns), np.ones(n_columns), 1.0)
    shape, n_queries = (n, n_columns), 24
    for X in random.normal(size=shape), 2044.0 + random.integers(4, size=shape):
        squared = np.array([((X - query) ** 2).sum(axis=1) for query in X[:n_queries]])
        values = squared / (mobilities[:n_queries, None] + mobilities)
        np.fill_diagonal(values, np.inf if tagged else 0)
        for halves in {suits_halves(gpu, n_columns), False}:
            prefilter = Filter(gpu, frame, top_k, halves, weighed, tagged)
            points = prefilter.rounded(gpu.upload(X), None, extras)
            candidates, found = map(
                to_host, prefilter.screen(points, points, gpu.arange(n_queries))
            )
            others = values * prefilter.unit
            listed = np.take_along_axis(others, candidates, axis=1)
            np.put_along_axis(others, candidates, np.inf, axis=1)
            most = np.column_stack([listed, others.min(axis=1)])
            require_close("lower bounds", np.maximum(found, most), most)
            errors = 2.0 * to_host(points.terms)[:, 3].max()
            most = (found[:, :-1] + 2 * errors) * prefilter.stretch
            if not weighed:
                require_close("upper bounds", np.minimum(most, listed), listed)


def distances(backend: Backend, rows: Rows, D: HostArray) -> None:
    loaded, upper = backend.load(rows), np.triu_indices(len(D), 1)
    square, condensed = (backend.empty(x.shape, rows.dtype) for x in (D, upper[0]))
    backend.cdist(loaded, loaded, square)
    backend.pdist(loaded, condensed)
    require_close("distances", square, D, D)
    require_close("condensed distances", condensed, D[upper], D)


def squares(backend: Backend, dtype: np.dtype[Any]) -> None:
    n = FEW_ROWS
    cells = (np.arange(n * (n - 1) // 2) % 101).astype(dtype)
    expected = np.zeros((n, n), cells.dtype)
    REFERENCE.fill_square(Matrix(cells, condensed_starts(n)), expected)
    square, condensed = backend.empty((n, n), cells.dtype), backend.empty(cells.shape, cells.dtype)
    backend.fill_square(Matrix(backend.asarray(cells), condensed_starts(n)), square)
    backend.fill_condensed(square, condensed)
    require_close("cells of a square", square, expected)
    require_close("condensed cells", condensed, cells)


def close_pairs(backend: Backend, rows: Rows, D: HostArray) -> None:
    threshold, found = float(np.median(D)), np.full(D.shape, np.inf)

    def keep(first: HostArray, second: HostArray, distances: HostArray) -> None:
        found[first, second] = distances

    backend.pairs_within(None, loaded := backend.load(rows), threshold, keep, no_progress)
    upper = np.triu_indices(len(D), 1)
    capped, expected = (np.minimum(each, each.T)[upper].clip(max=threshold) for each in (found, D))
    require_close("close pairs", capped, expected, D)
    found[:] = np.inf
    backend.pairs_within(loaded, loaded, threshold, keep, no_progress)
    require_close("close pairs", np.minimum(found, threshold).T[upper], expected, D)


def require_k_nearest(found: HostArray, ids: HostArray, among: HostArray, D: HostArray) -> None:
    require_close("least distances", found, np.sort(among)[:, : ids.shape[1]], D)
    if not np.isin(ids, np.arange(among.shape[1])).all() or not np.diff(np.sort(ids)).all():
        raise MismatchError("a search named a neighbour twice, or one that does not exist")
    require_close("distances to neighbours", found, np.take_along_axis(among, ids, axis=1), D)


def neighbours(backend: Backend, rows: Rows, D: HostArray) -> None:
    loaded, others = backend.load(rows), D + np.diag(np.full(len(D), np.inf))
    require_k_nearest(*backend.k_nearest(None, loaded, 5, no_progress), others, D)
    last = slice(-FEW_ROWS, None)
    require_k_nearest(*backend.k_nearest(loaded.take(last), loaded, 5, no_progress), D[last], D)


def float32_screen(backend: Any, rows: Rows, D: HostArray, trial: Callable[..., None]) -> None:
    """A join's second screen, which no trial reaches while tensor cores decide."""
    if backend is not REFERENCE:
        backend.gpu.routes = backend.gpu.routes._replace(tensor_cores=False)
    trial(backend, rows, D)


def pooling(backend: Any, rows: Rows, D: HostArray) -> None:
    """Small clusters that share tiles, and two that span several."""
    if backend is REFERENCE:  # It has no such step, and D is all that it could be blamed for.
        return
    n = len(D)
    starts = np.r_[np.flatnonzero(np.arange(n // 2 - 5) % 7 < 3), n // 2 - 5, 3 * n // 4, n]
    firsts, shares = starts[:-1], np.linspace(1, 3, n)
    shares /= np.add.reduceat(shares, firsts).repeat(np.diff(starts))
    for pool, cells in (np.maximum, D), (np.add, D * shares * shares[:, None]):
        clusters = RowClusters(backend.load(rows), starts, shares, pool is np.maximum)
        expected = pool.reduceat(pool.reduceat(cells, firsts), firsts, axis=1)
        np.fill_diagonal(expected, 0)
        square = cluster_pairs.square_of_clusters(backend.gpu, clusters)
        require_close("distances between clusters", square, expected, D)
        np.fill_diagonal(expected, np.inf)
        found = cluster_pairs.nearest_clusters(backend.gpu, clusters, 3, no_progress)
        require_k_nearest(*found, expected, D)


def sums(backend: Backend, rows: Rows, D: HostArray) -> None:
    n, caps = len(D), (np.full(len(D), np.inf), np.median(D, axis=0))
    groups = Groups(np.arange(n)[::-1], np.array([0, 3, n]), np.linspace(1, 2, n), caps)
    found, expected = (
        each.capped_sums(each.load(rows), np.arange(n), groups) for each in (backend, REFERENCE)
    )
    require_close("sums of distances", found, expected, D)


def own_sums(backend: Backend, rows: Rows, D: HostArray) -> None:
    n = len(D)
    groups = Groups.uncapped(np.arange(n)[::-1], np.array([0, 3, n]), np.linspace(1, 2, n))
    found, expected = (
        each.own_sums(each.load(rows), np.arange(n), np.array([0, 5, n]), groups)
        for each in (backend, REFERENCE)
    )
    require_close("sums within clusters", found, expected, D)


def silhouettes(backend: Backend, rows: Rows, D: HostArray) -> None:
    n = len(D)
    edges, of_groups = np.append(np.arange(0, n, 2), n), np.arange(-(-n // 2)) % 5
    groups, labels = Groups.uncapped(np.arange(n), edges, np.ones(n)), of_groups.repeat(2)[:n]
    clusters = Unions(labels, of_groups, np.bincount(labels), np.arange(5) > 0)
    found, expected = (
        each.own_and_nearest(each.load(rows), np.arange(n), groups, [clusters])
        for each in (backend, REFERENCE)
    )
    require_close("distances to clusters", found, expected, D)


def require_nearest(found: Array, labels: Array, among: HostArray, D: HostArray) -> None:
    labels, least = to_host(labels), among.min(axis=1)
    if not np.isin(labels, np.arange(among.shape[1])).all():
        raise MismatchError("a search named a row that does not exist")
    require_close("least distances", found, least, D)
    require_close("distances to nearest rows", among[np.arange(len(among)), labels], least, D)


def nearest(backend: Backend, rows: Rows, D: HostArray) -> None:
    loaded = backend.load(rows)
    found = backend.nearest(loaded, loaded.take(slice(None, None, 2)))
    require_nearest(found[0], found[1], D[:, ::2], D)


def second_nearest(backend: Backend, rows: Rows, D: HostArray) -> None:
    loaded, labels = backend.load(rows), np.arange(len(D)) % N_LEADERS
    factors = np.linspace(0.5, 1, N_LEADERS)
    own, *others = backend.second_nearest(loaded, loaded.take(slice(0, N_LEADERS)), labels, factors)
    require_close("distances to own leaders", own, D[np.arange(len(D)), labels], D)
    scaled = np.where(np.arange(N_LEADERS) == labels[:, None], np.inf, D[:, :N_LEADERS] * factors)
    require_nearest(others[0], others[1], scaled, D)


def assignment(backend: Backend, rows: Rows, D: HostArray) -> None:
    """Most leaders stay, so that the second search skips rows."""
    bounded, chosen = backend.assignment(backend.load(rows)), np.arange(1, len(D), 2)
    for chosen[0] in 1, 0:
        before = bounded.labels.copy()
        moves = bounded.assign(rows.blocks[0][chosen])
        require_nearest(bounded.distances(), bounded.labels, D[:, chosen], D)
        (moved,) = np.nonzero(before != bounded.labels)
        expected = np.array([moved, before[moved], bounded.labels[moved]])
        require_close("moves", np.array(list(map(to_host, moves))), expected)


def refining(backend: Backend, rows: Rows, D: HostArray) -> None:
    bounded, chosen = backend.assignment(backend.load(rows)), np.arange(1, len(D), 2)
    bounded.assign(leaders := rows.blocks[0][chosen])
    labels, factors = bounded.labels, np.linspace(0.5, 1, len(chosen))
    own, *others = bounded.second_nearest(leaders, factors)
    require_close("distances to own leaders", own, D[np.arange(len(D)), chosen[labels]], D)
    scaled = np.where(np.arange(len(chosen)) == labels[:, None], np.inf, D[:, chosen] * factors)
    require_nearest(others[0], others[1], scaled, D)
    values = np.arange(len(D)) * 2.0 ** (labels % 3 * 40) * (-1) ** labels  # Their sums are exact.
    sums = bounded.sum_by_label(bounded.placed(values), len(chosen))
    require_close("sums by cluster", sums, np.bincount(labels, values, len(chosen)))


def moving(backend: Backend, dtype: np.dtype[Any]) -> None:
    X, weights = np.linspace(1, 9, 20 * FEW_ROWS, dtype=dtype).reshape(-1, 20), np.ones(FEW_ROWS)
    rows, grids = np.arange(FEW_ROWS), grids_for(9, 2.0**-60, weights)

    def totals_on(each: Backend) -> HostArray:
        totals = each.asarray(np.zeros((len(grids.shifters), 3, 21)))
        each.move_rows(totals, each.asarray(X), weights, Moves(rows, rows % 4 - 1, rows % 3), grids)
        return to_host(totals)

    require_close("sums of rows", totals_on(backend), totals_on(REFERENCE))


def seeding(backend: Backend, rows: Rows, D: HostArray) -> None:
    seeds = backend.seeding(backend.load(rows), np.ones(len(D)), False)
    seeds.savings(np.array([len(D) // 2]))
    seeds.accept(0)
    costs = D[len(D) // 2] * (np.arange(len(D)) != len(D) // 2)
    require_close("costs of rows", seeds.costs, costs, D)
    savings = np.maximum(costs - D[-16:], 0).mean(axis=1)
    require_close("savings", seeds.savings(np.arange(len(D))[-16:]) / len(D), savings, D)


def seeding_in_rounds(backend: Backend, rows: Rows, D: HostArray) -> None:
    """Rows that the leaders serve well have few candidates that help, and the others have many."""
    seeds, leaders = backend.seeding(backend.load(rows), np.ones(len(D)), True), np.arange(len(D))
    for some in leaders[-1:], leaders[: len(D) // 2 : 2]:
        seeds.accept_many(some)
    least = np.minimum(D[-1], D[: len(D) // 2 : 2].min(axis=0))
    require_close("costs of rows", np.sqrt(to_host(seeds.costs)), least, least)
    savings = np.maximum(least**2 - D[1::2] ** 2, 0).sum(axis=1)
    require_close("savings", seeds.savings_of_many(leaders[1::2]), savings, least**2)


def spanning_tree(backend: Backend, source: Source, D: HostArray) -> None:
    job = Job(SINGLE, np.ones(len(D)))
    edges = backend.spanning_tree(backend.load(source), job)
    matrix = Matrix(D[np.triu_indices(len(D), 1)], condensed_starts(len(D)))
    expected = np.sort(REFERENCE.spanning_tree(matrix, job).heights)
    require_close("lengths of a spanning tree", np.sort(edges.heights), expected, D)
    require_close("lengths of edges", edges.heights, D[edges.lower, edges.higher], D)


def reachability_tree(backend: Backend, rows: Rows, D: HostArray) -> None:
    n, k = len(D), 4
    job, cores = Job(SINGLE, np.ones(n)), np.sort(D)[:, k]
    reaches = np.maximum(D, np.maximum.outer(cores, cores))
    edges = backend.reachability_tree(backend.load(rows), job, Density(k))
    matrix = Matrix(reaches[np.triu_indices(n, 1)], condensed_starts(n))
    expected = np.sort(REFERENCE.spanning_tree(matrix, job).heights)
    require_close("lengths of a spanning tree", np.sort(edges.heights[: n - 1]), expected, D)
    require_close("lengths of edges", edges.heights, reaches[edges.lower, edges.higher], D)


def hierarchy(backend: Backend, source: Source, D: HostArray, linkage: Linkage) -> None:
    """Replay the merges on the reference's distances, to see that each joins a closest pair."""
    merges = backend.agglomerate(backend.load(source), Job(linkage, np.ones(len(D))))
    heights, sizes = D + np.diag(np.full(len(D), np.inf)), np.ones(len(D))
    between, least = np.empty((2, len(D) - 1))
    for turn, (a, b) in enumerate(zip(merges.lower, merges.higher, strict=True)):
        between[turn] = heights[a, b]
        least[turn] = (heights[[a, b]] if linkage.reducible else heights).min()
        merge = Merge(heights[a], heights[b], heights[a, b], sizes[a], sizes[b], sizes)
        with np.errstate(all="ignore"):
            merged = linkage.merged_height(np, merge)
        heights[b] = heights[:, b] = np.where(np.isfinite(heights[b]), merged, np.inf)
        heights[a] = heights[:, a] = np.inf
        sizes[b] += sizes[a]
    require_close("heights of merges", merges.heights, between, D)
    require_close("heights of closest pairs", between, least, D)
