"""Estimate a job on the route that each backend would take, so that `auto` can compare them.

The CPU's figures are those of clustered data, on which it prunes best, and the GPU's are those of a
modest card of its size. A job therefore stays on the CPU unless the GPU is clearly faster.
"""

import math
from typing import NamedTuple

from gpuclust_kernels.formulas.linkages import COMPLETE, SINGLE, Linkage
from gpuclust_kernels.hierarchy.pooling import pooling_of
from gpuclust_kernels.runtime import HostArray
from gpuclust_kernels.sources import Matrix, Rows, Source, count_pairs

CPU_STEPS_PER_SECOND = 2.5e10
"""Feature comparisons of one numba thread."""

CPU_SECONDS_PER_SEARCH = 3e-6
"""What a row costs a hierarchy that searches a k-d tree, in the plane."""

CPU_SECONDS_PER_STORED_PAIR = 1e-8

BUS_BYTES_PER_SECOND = 8e9
"""Half of what PCIe 3.0 x16 is rated for, as the host's arrays are in pageable memory."""

SECONDS_PER_LAUNCH = 1e-5
LAUNCHES_PER_HIERARCHY, LAUNCHES_PER_ITERATION = 3000, 150

STEPS_PER_LISTED_STEP = 32
"""A pair costs a GPU about so many times more alone than in a tile, as in its `routes.py`."""


class Card(NamedTuple):
    """`float64_penalty` is how many times longer float64 arithmetic takes than float32."""

    n_processors: int
    float64_penalty: int
    memory: float


BEST_CARD = Card(n_processors=200, float64_penalty=2, memory=float("inf"))


class Workload(NamedTuple):
    """`cpu_seconds` are one thread's, and the rest is the GPU's. A step compares one feature."""

    cpu_seconds: float
    bus_bytes: float
    float32_steps: float = 0
    float64_steps: float = 0
    device_bytes: float = 0
    launches: float = 0
    room: float = 0

    def gpu_seconds(self, card: Card) -> float:
        if self.room > card.memory:
            return float("inf")
        # A processor has 64 lanes or more at 1.3 GHz, and its share of the memory's bandwidth.
        steps = self.float32_steps + card.float64_penalty * self.float64_steps
        working = (steps / 4e10 + self.device_bytes / 6e9) / card.n_processors
        return working + self.launches * SECONDS_PER_LAUNCH + self.bus_bytes / BUS_BYTES_PER_SECOND


def measuring(rows: Rows, n_pairs: float, result_bytes: float = 0) -> Workload:
    """Both backends measure all these pairs."""
    size, steps = rows.dtype.itemsize, n_pairs * (rows.cells_per_row + 8)
    cpu_seconds = n_pairs * (rows.cells_per_row + 2) / CPU_STEPS_PER_SECOND
    bus_bytes = len(rows) * rows.n_columns * size + result_bytes
    return Workload(cpu_seconds, bus_bytes, steps * (size == 4), steps * (size == 8))


def near_pairs(rows: Rows, per_row: float) -> float:
    """The pairs that a k-d tree does not rule out, which double with each column."""
    return min(count_pairs(len(rows)), len(rows) * per_row * 2.0 ** min(rows.n_columns, 64))


def silhouettes(source: Source, n_clusters: int) -> Workload:
    n = len(source)
    if isinstance(source, Matrix):  # The CPU has summed these before a GPU has received them.
        return Workload(0, n * n * source.dtype.itemsize)
    work, sums = measuring(source, n * n, 16 * n), n * n_clusters
    is_wide = source.dtype.itemsize == 8  # Otherwise a sum is two floats, and takes more steps.
    return work._replace(
        float32_steps=work.float32_steps + 8 * n * n * (not is_wide),
        float64_steps=work.float64_steps + 3 * n * n * is_wide + 20 * sums,
        device_bytes=16 * sums,
    )


def close_pairs(rows: Rows, n_pairs: int) -> Workload:
    """The CPU skips most pairs, on a sketch of a few columns. The GPU has boxes or a screen."""
    d, n_all = rows.n_columns, max(count_pairs(len(rows)), 1)
    on_cpu = measuring(rows, n_pairs * near_pairs(rows, 200) / n_all / 16)
    work = measuring(rows, n_pairs)
    if rows.geometry and d <= 6:
        work = measuring(rows, n_pairs * near_pairs(rows, 2000) / n_all)
    elif rows.geometry and d > 8:
        work = work._replace(float32_steps=n_pairs * (d + 8) / 4, float64_steps=0)
    return work._replace(cpu_seconds=on_cpu.cpu_seconds)


def nearest(targets: Rows, n_pairs: int, n_queries: int, k: int) -> Workload:
    """Both skip pairs as for close ones. On the GPU, each doubling of the targets met lists k."""
    work, size = close_pairs(targets, n_pairs), targets.dtype.itemsize
    n_listed = n_queries * k * math.log2(2 * len(targets) / k)
    listed = measuring(targets, STEPS_PER_LISTED_STEP * n_listed)
    return work._replace(
        bus_bytes=work.bus_bytes + n_queries * (targets.n_columns * size + k * (size + 4)),
        float32_steps=work.float32_steps + listed.float32_steps,
        float64_steps=work.float64_steps + listed.float64_steps,
    )


def hierarchy(source: Source, linkage: Linkage) -> Workload:
    n, size, n_pairs = len(source), source.dtype.itemsize, count_pairs(len(source))
    launches = LAUNCHES_PER_HIERARCHY if linkage.reducible else 1.5 * n
    stored = n_pairs * CPU_SECONDS_PER_STORED_PAIR
    if isinstance(source, Matrix):
        work = Workload(stored, n_pairs * size)
    elif linkage.has_form_under(source.geometry) or (linkage is SINGLE and source.geometry):
        return on_centroids(source, linkage)._replace(launches=launches)
    elif linkage is SINGLE:  # Prim's method measures a pair once, and Boruvka's in every round.
        once = measuring(source, n_pairs).cpu_seconds
        return measuring(source, 10 * n_pairs)._replace(cpu_seconds=once, launches=launches)
    elif pooling_of(linkage):  # The CPU stores few pairs, and measures most of them twice.
        work = measuring(source, n_pairs)
        passes = 3 * work.cpu_seconds + 2 * n * CPU_SECONDS_PER_SEARCH
        is_pruned = linkage is COMPLETE and source.geometry and source.n_columns <= 3
        seconds = 2 * n * CPU_SECONDS_PER_SEARCH if is_pruned else passes
        work = work._replace(cpu_seconds=min(seconds, work.cpu_seconds + stored))
    else:
        work = measuring(source, n_pairs)
        work = work._replace(cpu_seconds=work.cpu_seconds + stored)
    return work._replace(device_bytes=30 * n * n * size, launches=launches, room=n * n * size)


def reachability(source: Source, k: int) -> Workload:
    """Both find the k nearest, and then search as for single linkage."""
    work = hierarchy(source, SINGLE)
    if isinstance(source, Matrix) or k == 0:
        return work
    cores = nearest(source, count_pairs(len(source)), len(source), k)
    return work._replace(
        cpu_seconds=2 * work.cpu_seconds,
        float32_steps=work.float32_steps + cores.float32_steps,
        float64_steps=work.float64_steps + cores.float64_steps,
    )


def on_centroids(rows: Rows, linkage: Linkage) -> Workload:
    n, d = len(rows), rows.n_columns
    on_cpu = measuring(rows, near_pairs(rows, 200) / (8 if d <= 32 else 1))
    screened = near_pairs(rows, 2000) if d <= 6 else count_pairs(n) / (1 if d <= 8 else 4)
    # Each greedy step reads all centroids that are left.
    read = 0 if linkage.reducible else 1.5 * count_pairs(n) * (2 * d * rows.dtype.itemsize + 48)
    cpu_seconds = on_cpu.cpu_seconds + n * CPU_SECONDS_PER_SEARCH
    return Workload(cpu_seconds, on_cpu.bus_bytes, 4 * screened * (d + 8), device_bytes=read)


def means(X: HostArray, k: int, n_passes: int) -> Workload:
    """Bounds spare both backends most rows after a first pass, and the CPU far leaders too."""
    (n_rows, n_columns), table = X.shape, X.nbytes
    steps = n_rows * (k + 8) * (n_columns + 8)
    return Workload(
        cpu_seconds=(1 + n_passes / 8) * steps / CPU_STEPS_PER_SECOND,
        bus_bytes=table + 16 * n_rows * n_passes,
        float32_steps=(1 + n_passes / 4) * steps / (1 if n_columns <= 8 else 4),
        device_bytes=n_passes * table,
        launches=n_passes * LAUNCHES_PER_ITERATION,
    )
