"""Sums by label on several threads."""

from functools import reduce
from operator import iadd
from queue import SimpleQueue

import numpy as np

from gpuclust_kernels.formulas import leaders
from gpuclust_kernels.numba_backend.compiling import inlined, kernel
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    at,
    inline_formula,
    keep_rolled,
    lane_count,
    load,
    load_doubles,
    prefetch,
    store,
    times,
)
from gpuclust_kernels.numba_backend.tiles import read_only
from gpuclust_kernels.partitions import NOWHERE, Grids, Moves
from gpuclust_kernels.runtime import HostArray, run_tasks, spans, thread_count

CELLS_PER_TASK = 1 << 18

split = inline_formula(leaders.split)
plus = inline_formula(lambda xp, a, b: a + b)


def move_rows(
    totals: HostArray, X: HostArray, weights: HostArray, moves: Moves, grids: Grids
) -> None:
    X, n, (k, width) = read_only(X), len(moves.rows), totals.shape[1:]
    step = max(CELLS_PER_TASK // (width + 16), 1)
    if n <= step:
        move_into(totals, X, weights, *moves, *grids)
        return
    # The sums are exact, so any thread can add to any copy of them.
    n_copies = min(thread_count(), max(n // (16 * k), 1))
    copies: SimpleQueue[HostArray] = SimpleQueue()
    extras = np.zeros((n_copies - 1, *totals.shape))
    for copy in (totals, *extras):
        copies.put(copy)

    def work(span: slice) -> None:
        copy = copies.get()
        try:
            move_into(copy, X, weights, *Moves(*(values[span] for values in moves)), *grids)
        finally:
            copies.put(copy)

    run_tasks(work, spans(n, step))
    for extra in extras:
        totals += extra


@kernel
def move_into(
    totals: HostArray,
    X: HostArray,
    weights: HostArray,
    rows: HostArray,
    sources: HostArray,
    targets: HostArray,
    shifters: HostArray,
    unit: float,
) -> None:
    d, stride = X.shape[1], totals.shape[1] * totals.shape[2]
    for i in range(len(rows)):
        ahead = rows[min(i + 8, len(rows) - 1)]
        prefetch(X, ahead * d)
        prefetch(weights, ahead)
        x, weight = at(X, rows[i] * d), weights[rows[i]]
        add_row(at(totals, targets[i] * (d + 1)), stride, x, d, weight, shifters, unit)
        if sources[i] != NOWHERE:
            add_row(at(totals, sources[i] * (d + 1)), stride, x, d, -weight, shifters, unit)


@inlined
def add_row(
    to: Pointer, stride: int, x: Pointer, d: int, weight: float, shifters: HostArray, unit: float
) -> None:
    width = lane_count(to)
    for j in range(0, d - d % width, width):
        rests = times(load_doubles(x, j), weight)
        for level in range(len(shifters)):
            parts, rests = split(rests, shifters[level])
            store(to, level * stride + j, plus(load(to, level * stride + j), parts))
    for j in range(d - d % width, d + 1):
        rest = weight * (np.float64(x[j]) if j < d else unit)
        for level in range(len(shifters)):
            keep_rolled()
            part, rest = split(rest, shifters[level])
            to[level * stride + j] += part


def weighted_sums(X: HostArray, weights: HostArray, labels: HostArray, k: int) -> HostArray:
    X, weights, (n, d) = read_only(X), read_only(weights), X.shape

    def work(band: slice) -> HostArray:
        sums = np.zeros((k, d))
        add_by_label(sums, X[band], weights[band], labels[band])
        return sums

    return reduce(iadd, run_tasks(work, spans(n, max(CELLS_PER_TASK // d, 16 * k))))


@kernel
def add_by_label(sums: HostArray, X: HostArray, weights: HostArray, labels: HostArray) -> None:
    (n, d), width = X.shape, lane_count(sums)
    for row in range(n):
        to, x, weight = at(sums, labels[row] * d), at(X, row * d), weights[row]
        for j in range(0, d - d % width, width):
            store(to, j, plus(load(to, j), times(load_doubles(x, j), weight)))
        for j in range(d - d % width, d):
            keep_rolled()
            to[j] += weight * x[j]
