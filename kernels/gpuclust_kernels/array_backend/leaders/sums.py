"""Sums by label that do not depend on the order of their terms (Demmel and Nguyen 2013).

Each term is split into parts on a few fixed grids. A grid is so coarse that float64 adds and
subtracts its parts without rounding, so threads and rows that come and go leave no trace.
"""

from __future__ import annotations

import numpy as np

from gpuclust_kernels.formulas.leaders import split
from gpuclust_kernels.partitions import NOWHERE, Grids, Moves
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import Array, HostArray, is_sparse, spans

CELLS_PER_PART = 1 << 16


def move_rows(
    backend: Backend, sums: Array, X: Array, weights: HostArray, moves: Moves, grids: Grids
) -> None:
    xp, n_clusters = backend.xp, sums.shape[1]
    for span in spans(len(moves.rows), max(CELLS_PER_PART // X.shape[1], n_clusters)):
        for sign, labels in ((-1, moves.sources[span]), (1, moves.targets[span])):
            order = np.argsort(labels)[np.count_nonzero(labels == NOWHERE) :]
            which = moves.rows[span][order]
            edges = backend.asarray(np.searchsorted(labels[order], np.arange(n_clusters + 1)))
            cells = xp.astype(backend.take_rows(X, backend.asarray(which)), xp.float64, copy=False)
            units = backend.asarray(np.full((len(which), 1), grids.unit))
            signed = backend.asarray(sign * weights[which, None])
            rest = xp.concat([cells, units], axis=1) * signed
            for level, shifter in enumerate(grids.shifters.tolist()):
                part, rest = split(xp, rest, shifter)
                running = xp.cumulative_sum(part, axis=0, include_initial=True)
                at_edges = xp.take(running, edges, axis=0)
                sums[level, ...] += at_edges[1:, :] - at_edges[:-1, :]


def weighted_sums(X: Array, weights: HostArray, labels: HostArray, k: int) -> HostArray:
    """For rows that are added once and on the host, which need no grids."""
    from scipy.sparse import csc_array

    sums = csc_array((weights, labels, np.arange(len(labels) + 1)), shape=(k, len(labels))) @ X
    return sums.toarray() if is_sparse(sums) else sums
