"""Launch the kernels of the leader method."""

import numpy as np

from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.array_backend.leaders.assignment import Rivals
from gpuclust_kernels.array_backend.leaders.sums import NOWHERE, Grids, Moves
from gpuclust_kernels.arrays import to_host
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.searching import Heights, Scope, between_rows, search
from gpuclust_kernels.cuda_backend.templates import Kernel
from gpuclust_kernels.cuda_backend.translating import constants, device_function
from gpuclust_kernels.formulas.leaders import split
from gpuclust_kernels.formulas.tracing import reals, trace
from gpuclust_kernels.sources import Rows

MOVING_CODE = constants(NOWHERE=NOWHERE) + device_function(
    "DEVICE void split(double value, double shifter, double& part, double& rest)",
    trace(split, reals(2)),
    ["value", "shifter"],
    ["part =", "rest ="],
    "double",
)


def move_rows(
    gpu: Launcher, totals: Array, X: Array, weights: HostArray, moves: Moves, grids: Grids
) -> None:
    """`totals` and `X` are row-major."""
    kernel = Kernel("move_rows", gpu.layout(X).itemsize, MOVING_CODE)
    lists = map(gpu.upload, (*moves, weights[moves.rows], grids.shifters, np.array([grids.unit])))
    n_moves, width = len(moves.rows), totals.shape[2]
    gpu.launch_threads(kernel, n_moves * width, totals, *totals.shape, X, n_moves, *lists)


def find_rivals(
    gpu: Launcher, rows: Rows, leaders: Rows, labels: HostArray, factors: HostArray
) -> Rivals:
    kernel, features, n_columns = between_rows(gpu, rows, leaders)
    own = gpu.empty((len(rows),), gpu.xp.float64)
    arguments = *features, gpu.upload(factors.astype(rows.dtype)), own
    source = Heights(kernel._replace(name="nearest_rivals"), arguments, n_columns)
    found = search(gpu, source, Scope(len(rows), len(leaders), query_tags=gpu.upload(labels)))
    return Rivals(*map(to_host, (own, *found)))
