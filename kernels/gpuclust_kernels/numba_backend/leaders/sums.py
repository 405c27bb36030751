"""Exact sums by label, with the clusters shared out among the threads."""

from functools import partial

import numpy as np

from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.array_backend.leaders.sums import Grids, Moves
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.formulas import leaders
from gpuclust_kernels.numba_backend.compiling import inlined, kernel
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    at,
    inline_formula,
    lane_count,
    load,
    load_doubles,
    prefetch,
    store,
)
from gpuclust_kernels.numba_backend.tiles import read_only
from gpuclust_kernels.threads import run_tasks, thread_count

CELLS_PER_STEP = 1 << 24
CELLS_WORTH_THREADS = 1 << 16

split = inline_formula(leaders.split)
plus = inline_formula(lambda xp, a, b: a + b)
times = inline_formula(lambda xp, a, b: a * b)


def move_rows(
    totals: HostArray, X: HostArray, weights: HostArray, moves: Moves, grids: Grids
) -> None:
    k, width = totals.shape[1:]
    for span in spans(len(moves.rows), CELLS_PER_STEP // width):
        rows, sources, targets = (values[span] for values in moves)
        n_shares = thread_count() if width > 8 and len(rows) * width > CELLS_WORTH_THREADS else 1
        work = partial(move_share, totals, read_only(X), weights, rows, sources, targets, *grids)
        run_tasks(partial(work, n_shares), range(min(n_shares, k)))


@kernel
def move_share(
    totals: HostArray,
    X: HostArray,
    weights: HostArray,
    rows: HostArray,
    sources: HostArray,
    targets: HostArray,
    shifters: HostArray,
    unit: float,
    n_shares: int,
    share: int,
) -> None:
    k, d = totals.shape[1], X.shape[1]
    low, high = k * share // min(n_shares, k), k * (share + 1) // min(n_shares, k)
    for i in range(len(rows)):
        prefetch(X, rows[min(i + 8, len(rows) - 1)] * d)
        for label, sign in ((sources[i], -1.0), (targets[i], 1.0)):
            if low <= label < high:
                to, x = at(totals, label * (d + 1)), at(X, rows[i] * d)
                add_row(to, k * (d + 1), x, d, sign * weights[rows[i]], shifters, unit)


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
            part, rest = split(rest, shifters[level])
            to[level * stride + j] += part
