"""Spanning trees from lists of neighbours, under mutual reachability or the plain distance.

One join, which meets each pair once, gives every row its nearest. They give its core distance, and
hold the rows whose reach ties at that, which are too many for a shortlist. Only a row that its list
leaves unsure searches again. The filter then takes the core distances as floors under its bounds.
"""

from dataclasses import replace

import numpy as np

from gpuclust_kernels.cuda_backend import filtering, neighbours, schedules, searching
from gpuclust_kernels.cuda_backend.cascade import LENGTH, ScreenedNeighbours
from gpuclust_kernels.cuda_backend.clusters import DeviceNeighbours, PartnerRequest
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pairwise import code_of, features_of
from gpuclust_kernels.cuda_backend.templates import SQUARE_TILE, Kernel
from gpuclust_kernels.cuda_backend.translating import constants
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.reachability import reaching
from gpuclust_kernels.hierarchy.cores import Density
from gpuclust_kernels.hierarchy.merges import Job, Merges
from gpuclust_kernels.runtime import Array
from gpuclust_kernels.sources import Rows

NO_CORES = Density(0)

BYTES_PER_PLACE, BYTES_PER_ROW = 12, 128
"""A neighbour and its distance; and a row's core distance, component, edge and bounds."""


def list_width(density: Density) -> int:
    """The filter's candidates never fill a list, which tells them from those of the join."""
    return max(density.k, LENGTH) + 1


def pays(gpu: Launcher, rows: Rows, job: Job, density: Density) -> bool:
    """Whether there are enough rows, and their lists fit. The tree is the same either way."""
    n, d, width = len(rows), rows.n_columns, list_width(density)
    if n < gpu.routes.fewest_to_list or width > min(n - 1, neighbours.MOST_NEIGHBOURS):
        return False
    own = n * (d * rows.dtype.itemsize + BYTES_PER_PLACE * width + BYTES_PER_ROW)
    return own + filtering.bytes_needed(n, d) <= min(gpu.free_memory(), job.memory_limit or np.inf)


class ListedReaches(DeviceNeighbours):
    """No row outside a list has a reach below the list's `rests`, but for ties."""

    def __init__(self, gpu: Launcher, rows: Rows, job: Job, density: Density) -> None:
        n, width = len(rows), list_width(density)
        nearest = neighbours.NearestCollector(gpu, n, width, True)
        neighbours.RowJoin(gpu, None, rows, nearest).run(job.progress)
        self.lists = *nearest.sorted(), width
        with gpu.allocating():
            self.rests, self.cores = self.lists[0][:, -1].copy(), gpu.zeros((n,), rows.dtype)
        if density.k:
            counting = gpu.upload(job.sizes, np.float64), density.k, self.cores
            finding = Kernel("find_cores", rows.dtype.itemsize)
            gpu.launch_threads(finding, n, n, *self.lists, *counting)
            with gpu.allocating():
                self.cores *= rows.dtype.type(density.alpha)
            measure = Measure(reaching(rows.measure.metric), rows.measure.values)
            rows = replace(rows, measure=measure, blocks=(*rows.blocks, self.cores[:, None]))
        super().__init__(gpu, searching.between_rows(gpu, rows, rows), n)

    def pick(self, queries: Array) -> None:
        count, kernel = queries.shape[0], Kernel("pick_reaches", self.cores.itemsize)
        known = self.tags, self.cores, *self.lists, self.rests
        self.gpu.launch_threads(kernel, count, queries, count, *known, self.heights, self.partners)

    def find_partners(self, request: PartnerRequest) -> int:
        self.pick(self.unknown(request))
        return super().find_partners(request)


class ScreenedReaches(ScreenedNeighbours, ListedReaches):
    def __init__(self, gpu: Launcher, rows: Rows, job: Job, density: Density) -> None:
        super().__init__(gpu, rows, job, density)
        squared = rows.geometry == "euclidean"
        with gpu.allocating():
            floors = self.cores.astype(np.float64)
            self.extras = filtering.CentroidExtras(spreads=floors * floors if squared else floors)
        self.open_filters(rows, squared, floored=True)
        self.features, self.underflow = features_of(gpu, rows, rows), neighbours.underflow_of(rows)
        code = SQUARE_TILE.code + constants(LENGTH=LENGTH, SQUARED=int(squared)) + code_of(rows)
        self.listing = Kernel("list_screened", rows.dtype.itemsize, code)

    def rank(
        self, queries: Array, targets: Array = None, found: filtering.Screened | None = None
    ) -> None:
        if found:
            count, width = queries.shape[0], self.lists[2]
            screened = queries, count, targets, *found, self.fine.unit, self.underflow
            arguments = *self.features, *screened, *self.lists, self.rests
            self.gpu.launch_threads(self.listing, count * width, *arguments)
        self.pick(queries)


def span(gpu: Launcher, rows: Rows, job: Job, density: Density) -> tuple[Merges, Array]:
    """The edges, and the core distances on the device."""
    reaches = (ScreenedReaches if rows.geometry else ListedReaches)(gpu, rows, job.half(0), density)
    return schedules.span_by_boruvka(reaches, job.half(1).progress), reaches.cores
