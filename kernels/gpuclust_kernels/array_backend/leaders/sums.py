"""Sums by label that do not depend on the order of their terms.

Each term is split into parts on a few fixed grids. A grid is so coarse that float64 adds and
subtracts its parts without rounding, so threads and rows that come and go leave no trace.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.formulas.leaders import split

if TYPE_CHECKING:
    from gpuclust_kernels.array_backend.backend import ArrayBackend

NOWHERE = -1
"""The label of a row that is in no cluster yet."""

CELLS_PER_PART = 1 << 16


class Moves(NamedTuple):
    """Rows that change cluster, in int64 arrays. No row occurs twice.

    They are on the host, unless a backend's own assignment keeps them for its own `move_rows`.
    """

    rows: Array
    sources: Array
    targets: Array


def size_changes(moves: Moves, k: int) -> HostArray:
    departures = np.bincount(moves.sources + 1, minlength=k + 1)[1:]
    return np.bincount(moves.targets, minlength=k) - departures


class Grids(NamedTuple):
    """The `shifter` of each grid for `split`, coarsest first.

    Every row counts as having one more column that holds `unit`, which sums the weights.
    """

    shifters: HostArray
    unit: float


def grids_for(largest: float, finest: float, weights: HostArray) -> Grids:
    """Cover weighted values of up to `largest` in size, down to digits worth `finest`."""
    top, (_, heaviest) = math.frexp(largest)[1], math.frexp(weights.max())
    span = max(top - math.frexp(finest)[1], 0) + heaviest - math.frexp(weights.min())[1]
    bits = 52 - len(weights).bit_length()
    steps = bits * np.arange(1, (span + 4) // bits + 2)
    return Grids(np.ldexp(1.5, top + heaviest + 52 - steps), math.ldexp(1, top))


def move_rows(
    backend: ArrayBackend, sums: Array, X: Array, weights: HostArray, moves: Moves, grids: Grids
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
