"""Distances and their sums for leaders that are rows themselves, given by position."""

from __future__ import annotations

import numpy as np

from gpuclust_kernels.formulas.leaders import capped_cost
from gpuclust_kernels.partitions import Groups, Unions
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, spans, to_host
from gpuclust_kernels.sources import Rows, Source

CANDIDATES_PER_CALL = 4096


def distances_between(
    backend: Backend, source: Source, rows: HostArray | None, targets: HostArray
) -> Array:
    xp = backend.xp
    if isinstance(source, Rows):
        queries = source if rows is None else source.take(rows)
        distances = backend.empty((len(queries), len(targets)), source.dtype)
        backend.cdist(queries, source.take(targets), distances)
        return distances
    if len(source) == 1:
        return backend.asarray(np.zeros((1, len(targets)), source.dtype))
    i = backend.asarray(np.arange(len(source)) if rows is None else rows)[:, None]
    j, starts = backend.asarray(targets), backend.asarray(source.starts)
    cells = xp.where(i < j, xp.take(starts, i[:, 0])[:, None] + j, xp.take(starts, j) + i)
    values = xp.take(source.values, xp.reshape(xp.where(i == j, 0, cells), (-1,)))
    return xp.where(i == j, 0.0, xp.reshape(values, cells.shape))


def capped_sums(
    backend: Backend, source: Source, candidates: HostArray, groups: Groups
) -> HostArray:
    xp, edges = backend.xp, groups.edges.tolist()
    sums = np.zeros((2, len(candidates), len(edges) - 1))
    for group in range(len(edges) - 1):
        step = 8 * backend.cells_per_band // len(candidates)
        for span in spans(edges[group + 1], step, edges[group]):
            distances = backend.distances_between(source, candidates, groups.rows[span])
            distances = xp.astype(distances, xp.float64, copy=False)
            weights = backend.asarray(groups.weights[span])
            for total, caps in zip(sums, groups.caps, strict=True):
                costs = capped_cost(xp, 0.0, distances, backend.asarray(caps[span]), weights)
                total[:, group] += to_host(xp.sum(costs, axis=1))
    return sums


def own_sums(
    backend: Backend, source: Source, candidates: HostArray, edges: HostArray, groups: Groups
) -> HostArray:
    sums = np.empty(len(candidates))
    for group in range(len(edges) - 1):
        entries = slice(*groups.edges[group : group + 2])
        table, members = source, groups.rows[entries]
        own = candidates[edges[group] : edges[group + 1]]
        if isinstance(source, Rows):  # Or each call would lay out all rows.
            table = source.take(np.append(members, own))
            members, own = np.arange(len(members)), np.arange(len(members), len(table))
        alone = Groups.uncapped(members, np.array([0, len(members)]), groups.weights[entries])
        for span in spans(len(own), CANDIDATES_PER_CALL):
            sums[edges[group] :][span] = backend.capped_sums(table, own[span], alone)[0, :, 0]
    return sums


def own_and_nearest(sums: HostArray, clusters: Unions, rows: HostArray | slice) -> HostArray:
    """`Backend.own_and_nearest` for one clustering, from the rows' sums as [group, row]."""
    totals = np.zeros((len(clusters.sizes), sums.shape[1]))
    with np.errstate(over="ignore"):
        for cluster, of_group in zip(clusters.of_groups.tolist(), sums, strict=True):
            totals[cluster] += of_group
    own = clusters.of_rows[rows], np.arange(sums.shape[1])
    within = np.where(totals.max(axis=0) < np.inf, totals[own], np.inf)
    totals[own] = totals[~clusters.may_be_nearest] = np.inf
    return np.stack([within, (totals / clusters.sizes[:, None]).min(axis=0)])
