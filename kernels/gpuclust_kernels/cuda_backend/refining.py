"""What refining a partition asks of all rows, answered on the device."""

import math

import numpy as np

from gpuclust_kernels.cuda_backend.filtering import NEAREST, CentroidExtras, Filter, Points
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.leaders import SPLITTING_CODE
from gpuclust_kernels.cuda_backend.nearest import correct
from gpuclust_kernels.cuda_backend.pairwise import Features, code_of, features_of
from gpuclust_kernels.cuda_backend.rounded_rows import RoundedRows
from gpuclust_kernels.cuda_backend.searching import (
    Scope,
    between_features,
    neighbour_arrays,
    search,
)
from gpuclust_kernels.cuda_backend.streaming import parts
from gpuclust_kernels.cuda_backend.templates import SQUARE_TILE, Kernel, groups_of
from gpuclust_kernels.cuda_backend.translating import constants
from gpuclust_kernels.partitions import SecondNearest, shifters_for
from gpuclust_kernels.runtime import Array, HostArray, to_host
from gpuclust_kernels.sources import Rows

SECOND_CODE = SQUARE_TILE.code + constants(LENGTH=NEAREST.length)

FEWEST_TOTALS = 1024
"""An estimate. Fewer clusters get several totals each, as additions to one wait for each other."""


def no_seconds(gpu: Launcher, count: int) -> SecondNearest:
    return SecondNearest(gpu.empty((count,), np.float64), *neighbour_arrays(gpu, count))


class SecondSearch:
    """A weighed filter divides a squared distance by the sum of two mobilities.

    The rows were rounded with 1/2, so a leader's own mobility can stand for its factor.
    """

    def __init__(self, rounded: RoundedRows, leaders: Rows, factors: HostArray) -> None:
        gpu, factors = rounded.gpu, factors.astype(leaders.dtype)
        self.gpu, self.rounded, self.leaders = gpu, rounded, leaders
        self.prefilter = Filter(gpu, rounded.frame, NEAREST, rounded.prefilter.halves, weighed=True)
        largest = float(factors.max())
        with np.errstate(divide="ignore", over="ignore"):
            mobilities = gpu.upload((largest / factors.astype(np.float64)) ** 2 - 0.5)
        self.extras, self.factors = CentroidExtras(mobilities=mobilities), gpu.upload(factors)
        self.errors = self.prefilter.unit / largest**2, rounded.underflow * largest
        code = SECOND_CODE + code_of(leaders)
        self.kernel = Kernel("confirm_second", leaders.dtype.itemsize, code)

    def run(self, labels: Array) -> SecondNearest:
        result = no_seconds(self.gpu, len(self.rounded.rows))
        for run, part, points, _ in self.rounded.batches():
            features = features_of(self.gpu, part, self.leaders)
            found = SecondNearest(*(array[run] for array in result))
            self.fill(found, self.prefilter, features, points, labels[run])
        return result

    def fill(
        self,
        found: SecondNearest,
        prefilter: Filter,
        features: Features,
        points: Points,
        labels: Array,
    ) -> None:
        gpu, n, flags = self.gpu, points.size, self.gpu.empty((points.size,), self.gpu.xp.bool)
        screened = prefilter.screen(points, prefilter.rounded(features.targets, None, self.extras))
        arguments = n, labels, self.factors, *screened, *self.errors
        gpu.launch_threads(self.kernel, n, *features, *arguments, *found, flags)
        unsure = gpu.selected(flags)
        if prefilter.hands_on(n_unsure := unsure.shape[0]):
            for run, cells in parts(gpu, features.queries, unsure):
                rows, better = unsure[run], no_seconds(gpu, cells.shape[0])
                sides = features._replace(queries=cells), self.rounded.prefilter.fine.rounded(cells)
                self.fill(better, prefilter.fine, *sides, labels[rows])
                correct(gpu, found, rows, better)
        elif n_unsure:
            exact = between_features(features, self.leaders, self.factors, found.own)
            scope = Scope(n_unsure, len(self.leaders), unsure, query_tags=labels)
            correct(gpu, found[1:], unsure, search(gpu, exact, scope))


def sum_by_label(gpu: Launcher, values: Array, labels: Array, k: int) -> HostArray:
    """Add float64 values on the grids of `move_rows`, so that their order leaves no trace."""
    xp, n = gpu.xp, values.shape[0]
    sizes = xp.abs(values)
    if not (largest := float(xp.max(sizes))):
        return np.zeros(k)
    smallest = float(xp.min(xp.where(sizes > 0, sizes, largest)))
    top, bottom = math.frexp(largest)[1], math.frexp(smallest)[1] - 53
    exponent = top // 2  # Scaled down by this, the values leave room for a shifter above them.
    shifters, scale = shifters_for(top - exponent, top - bottom, n), math.ldexp(1, -exponent)
    totals = gpu.zeros((groups_of(FEWEST_TOTALS, k), len(shifters), k), np.float64)
    arguments = totals, *totals.shape, values, scale, labels, n, gpu.upload(shifters)
    gpu.launch_threads(Kernel("sum_by_label", 8, SPLITTING_CODE), n, *arguments)
    return np.ldexp(to_host(xp.sum(totals, axis=0))[::-1].sum(axis=0), exponent)
