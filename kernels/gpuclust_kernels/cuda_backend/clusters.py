"""Clusters whose neighbours stay on the device, and the way to hold them as a matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuclust_kernels.cuda_backend import searching
from gpuclust_kernels.cuda_backend.copying import copy_rows
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.searching import Heights, Scope
from gpuclust_kernels.cuda_backend.templates import ONE_QUERY_TILE, THREADS, Kernel, groups_of
from gpuclust_kernels.cuda_backend.translating import linkage_code
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.hierarchy.merges import GONE, Merges
from gpuclust_kernels.runtime import Array, HostArray


class PartnerRequest(NamedTuple):
    """Which clusters need a partner.

    `best_keys()`, if given, has for each tag the key of its shortest edge so far, which is an
    upper bound. Clusters that cannot beat theirs need none. In a round, all need one.
    """

    lower_only: bool = False
    best_keys: Callable[[], Array] | None = None
    for_round: bool = False


class Round(NamedTuple):
    """Pairs on the device. Both clusters of pair k have `first_turn + k` in `turns`."""

    pairs: Merges
    turns: Array
    first_turn: int


class DeviceNeighbours:
    """The nearest-neighbour graph, by brute force: each cluster's nearest with another tag.

    A cluster's position is its id. A partner that is not known is GONE, and in a spanning tree
    its height is then a lower bound. `alive` ascends.
    """

    def __init__(self, gpu: Launcher, source: Heights, n: int) -> None:
        self.gpu, self.source, self.n = gpu, source, n
        self.alive, self.tags = gpu.arange(n), gpu.arange(n)
        self.heights = gpu.zeros((n,), gpu.xp.float64)
        self.partners = gpu.full((n,), GONE, gpu.xp.int64)

    @property
    def n_alive(self) -> int:
        return self.alive.shape[0]

    def flagged(self, name: str, n_lists: int, *arguments: Any) -> list[Array]:
        """The living clusters that a kernel flags, for each of its rows of flags."""
        gpu, count = self.gpu, self.n_alive
        flags = gpu.empty((n_lists, count), gpu.xp.bool)
        gpu.launch_threads(Kernel(name, 8), count, self.alive, count, *arguments, flags)
        return gpu.selections(flags, self.alive)

    def unknown(self, request: PartnerRequest) -> Array:
        best_keys = request.best_keys() if request.best_keys else None
        return self.flagged("flag_unknown", 1, self.tags, self.heights, self.partners, best_keys)[0]

    def scope(self, queries: Array, request: PartnerRequest) -> Scope:
        counts, tags = (queries.shape[0], self.n_alive), self.tags
        return Scope(*counts, queries, self.alive, tags, tags, request.lower_only)

    def find_partners(self, request: PartnerRequest) -> int:
        """Meet a request, and say how many clusters had to search."""
        queries = self.unknown(request)
        self.search(queries, request)
        return queries.shape[0]

    def search(self, queries: Array, request: PartnerRequest) -> None:
        heights, partners = searching.search(self.gpu, self.source, self.scope(queries, request))
        copy_rows(self.gpu, heights, self.heights, to_rows=queries)
        copy_rows(self.gpu, partners, self.partners, to_rows=queries)


class DeviceClusters(DeviceNeighbours):
    """A graph whose clusters can merge. `stepping` is a kernel built on greedy.cuh."""

    stepping: Heights
    known_pairs: list[Array] | None = None

    def unknown(self, request: PartnerRequest) -> Array:
        """The wait that finds no cluster without a partner also brings a round its pairs."""
        if not request.for_round:
            return super().unknown(request)
        unknown, *pairs = self.flagged("flag_pairs", 3, self.partners)
        self.known_pairs = None if unknown.shape[0] else pairs
        return unknown

    def reciprocal_pairs(self) -> list[Array]:
        """After `find_partners`: the higher of each pair, and all clusters but the lower ones."""
        return self.known_pairs or self.flagged("flag_pairs", 3, self.partners)[1:]

    def merge(self, merging: Round) -> None:
        """Absorb each lower cluster into its higher one. Both are still among the `alive`."""
        raise NotImplementedError

    def new_merges(self) -> Merges:
        gpu, shape = self.gpu, (self.n - 1,)
        lower, higher = (gpu.empty(shape, gpu.xp.int64) for _ in range(2))
        return Merges(lower, higher, gpu.empty(shape, gpu.xp.float64))


class DeviceMatrixClusters(DeviceClusters):
    """Clusters as a C-contiguous square matrix of heights, kept up by Lance-Williams updates."""

    def __init__(self, gpu: Launcher, matrix: Array, linkage: Linkage, sizes: HostArray) -> None:
        super().__init__(gpu, searching.in_matrix(matrix), matrix.shape[0])
        self.sizes = gpu.upload(sizes.copy())
        self.arguments = matrix, self.n, self.sizes
        itemsize, code = matrix.itemsize, linkage_code(linkage)
        self.merging = Kernel("merge_rows", itemsize, code)
        step = Kernel("greedy_matrix", itemsize, ONE_QUERY_TILE.code + code)
        self.stepping = Heights(step, self.arguments, 0)

    def merge(self, merging: Round) -> None:
        pairs, *turns = merging
        count = pairs.lower.shape[0]
        arguments = *self.arguments, self.alive, self.n_alive, *pairs, count, *turns
        self.gpu.launch(self.merging, count * groups_of(self.n_alive, THREADS), *arguments)
        self.gpu.launch_threads(Kernel("add_sizes", 8), count, self.sizes, *pairs[:2], count)
