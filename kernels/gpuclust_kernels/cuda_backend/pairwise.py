"""Launch the kernels that write distances."""

from typing import NamedTuple

import numpy as np

from gpuclust_kernels.cuda_backend.copying import copy_rows, row_major
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.templates import (
    LARGE_TILE,
    SQUARE_TILE,
    Kernel,
    TileShape,
    groups_of,
)
from gpuclust_kernels.cuda_backend.translating import constants, metric_code
from gpuclust_kernels.formulas.tracing import trace_metric
from gpuclust_kernels.runtime import Array, HostArray, Progress, spans
from gpuclust_kernels.sources import Rows

STEPS_PER_PAIR = 8
"""An estimate of what finishing and storing a distance costs, in feature comparisons."""

OPERATIONS_PER_STEP = 4
"""The most in a plain feature comparison, such as that of a weighted Euclidean distance."""

OPERATIONS_IN = {"input": 0, "divide": 16, "sqrt": 16, "exp": 32, "log": 48, "pow": 192}
"""About how many plain operations a device spends on the ones that it has no instruction for."""

SYMMETRIC_SIDE = 32


class Features(NamedTuple):
    """The kernel arguments that measure.cuh reads."""

    queries: Array
    targets: Array
    parameters: Array
    block_ends: Array


def cells_of(gpu: Launcher, rows: Rows) -> Array:
    """Lay all blocks side by side in one row-major table of floats."""
    if rows.kinds == ("real",):
        return row_major(gpu, rows.blocks[0])
    cells, first = gpu.empty((len(rows), rows.n_columns), getattr(gpu.xp, rows.dtype.name)), 0
    for block in rows.blocks:
        if width := block.shape[1]:
            copy_rows(gpu, block, cells[:, first : first + width])
        first += width
    return cells


def features_of(gpu: Launcher, queries: Rows, targets: Rows) -> Features:
    cells = cells_of(gpu, queries)
    return Features(
        cells,
        cells if targets is queries else cells_of(gpu, targets),
        gpu.upload(targets.measure.table(targets.n_columns, targets.dtype)),
        gpu.upload(np.cumsum([block.shape[1] for block in targets.blocks], dtype=np.int64)),
    )


def code_of(rows: Rows) -> str:
    return metric_code(rows.measure.metric, rows.measure.names, rows.kinds)


def steps_in(rows: Rows) -> int:
    """What it costs to accumulate the features of one pair, in plain feature comparisons."""
    programs = trace_metric(rows.measure.metric, rows.measure.names, rows.kinds).steps
    costs = (sum(OPERATIONS_IN.get(i.operation, 1) for i in p.instructions) for p in programs)
    return rows.n_columns * groups_of(max(costs), OPERATIONS_PER_STEP)


def bands(
    gpu: Launcher, shape: TileShape, n_queries: int, n_targets: int, n_steps: int
) -> list[slice]:
    """Split queries into whole tiles that make one launch each."""
    steps = shape.queries * max(n_targets, shape.targets) * (n_steps + STEPS_PER_PAIR)
    return spans(n_queries, max(gpu.steps_per_launch // steps, 1) * shape.queries)


def is_light(rows: Rows) -> bool:
    """Whether a metric has one short step, and one float32 total."""
    step, *others = trace_metric(rows.measure.metric, rows.measure.names, rows.kinds).steps
    has_one_total = not others and len(step.outputs) == 1
    return has_one_total and rows.dtype.itemsize == 4 and steps_in(rows) <= rows.n_columns


def tile_for(rows: Rows) -> TileShape:
    """Large tiles load a quarter less for each pair, which counts if a step is short."""
    return LARGE_TILE if is_light(rows) else SQUARE_TILE


def measuring_kernel(name: str, rows: Rows, tile: TileShape = SQUARE_TILE) -> Kernel:
    """Under a light metric, two blocks fit the registers of a multiprocessor."""
    resident = constants(RESIDENT=2 if is_light(rows) else 1)
    return Kernel(name, rows.dtype.itemsize, resident + tile.code + code_of(rows))


def fill_distances(
    gpu: Launcher, a: Rows, b: Rows, out: Array, starts: HostArray | None, progress: Progress
) -> None:
    """Write all pairs as a matrix, or those with i < j to `starts[i] + j` of the flat `out`."""
    tile = tile_for(a)
    kernel = measuring_kernel("fill_distances", a, tile)
    features = features_of(gpu, a, b)
    row_starts = None if starts is None else gpu.upload(starts)
    for band in bands(gpu, tile, len(a), len(b), steps_in(a)):
        first_target = 0 if starts is None else band.start
        tiles_down = groups_of(band.stop - band.start, tile.queries)
        tiles_across = groups_of(len(b) - first_target, tile.targets)
        region = band.start, band.stop, first_target, len(b)
        gpu.launch_checked(kernel, tiles_down * tiles_across, *features, *region, row_starts, out)
        progress(band.stop, len(a))


def fill_symmetric(gpu: Launcher, values: Array, starts: HostArray, matrix: Array) -> None:
    """Write `values[starts[i] + j]` to both triangles of a C-contiguous matrix."""
    n, itemsize = matrix.shape[0], matrix.itemsize
    kernel = Kernel("fill_symmetric", itemsize, constants(SIDE=SYMMETRIC_SIDE))
    n_blocks = groups_of(n, SYMMETRIC_SIDE) ** 2
    gpu.launch(kernel, n_blocks, row_major(gpu, values), gpu.upload(starts), matrix, n)


def fill_condensed(gpu: Launcher, matrix: Array, starts: HostArray, out: Array) -> None:
    n, kernel = matrix.shape[0], Kernel("fill_condensed", matrix.itemsize)
    gpu.launch(kernel, n, matrix, *matrix.strides, n, gpu.upload(starts), out)
