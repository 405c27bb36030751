"""What a backend is: the points at which NumPy, numba and CUDA differ."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from gpuclust_kernels.hierarchy.cores import Density
from gpuclust_kernels.hierarchy.merges import Job, Merges
from gpuclust_kernels.hierarchy.pooling import RowClusters
from gpuclust_kernels.partitions import (
    Assignment,
    Grids,
    Groups,
    Memberships,
    Moves,
    SecondNearest,
    Seeding,
    Unions,
)
from gpuclust_kernels.runtime import Array, HostArray, KeepPairs, Namespace, Progress, no_progress
from gpuclust_kernels.sources import Matrix, Rows, Source

AnySource = TypeVar("AnySource", Rows, Matrix, Source)
Loop = TypeVar("Loop", bound=Callable[..., Any])


class Measurer(Protocol):
    """What measures for `Backend.agglomerate_in_passes`. All arrays are on the host."""

    @property
    def finishing_room(self) -> float:
        """`merge_clusters` is slow if a square matrix of the clusters takes more bytes."""

    def k_nearest(
        self, queries: None, targets: Rows, k: int, progress: Progress
    ) -> tuple[HostArray, HostArray]:
        """As a backend's."""

    def nearest_clusters(
        self, clusters: RowClusters, k: int, progress: Progress
    ) -> tuple[HostArray, HostArray]:
        """The float64 distances and numbers of each cluster's k nearest, the farthest last.

        A list may end early. It is then padded with GONE, at a lower bound on all the others.
        """

    def merge_clusters(self, clusters: RowClusters, job: Job) -> Merges:
        """All merges of two or more clusters of `job.sizes`, in the clusters' numbers."""


class Backend(ABC):
    """`ArrayBackend` fills in every point, and the others override what they do faster.

    Positions, labels and merges are NumPy arrays on the host. Everything else is an array of
    `xp` on `device`. A distance that is not finite raises `NonFiniteDistanceError`.
    """

    name: str
    xp: Namespace
    device: Any

    cells_per_band: int
    """How much of a matrix one step takes on."""

    # Memory

    @abstractmethod
    def asarray(self, array: Array) -> Array: ...

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array: ...

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def take_rows(self, array: Array, indices: Array) -> Array: ...

    @abstractmethod
    def load(self, source: AnySource) -> AnySource:
        """Bring prepared data to where this backend computes."""

    # Distances

    @abstractmethod
    def cdist(self, a: Rows, b: Rows, out: Array, progress: Progress = no_progress) -> None:
        """Fill a C-contiguous matrix with the distance from each row of a to each row of b."""

    @abstractmethod
    def pdist(self, rows: Rows, out: Array, progress: Progress = no_progress) -> None:
        """Fill a contiguous vector with the distances in SciPy's condensed order."""

    @abstractmethod
    def fill_square(self, source: Source, matrix: Array) -> None:
        """Write all distances into a symmetric matrix, with a zero diagonal."""

    @abstractmethod
    def fill_condensed(self, matrix: Array, out: Array) -> None:
        """Copy a square matrix's upper triangle into a contiguous vector of its type."""

    @abstractmethod
    def distances_between(
        self, source: Source, rows: HostArray | None, targets: HostArray
    ) -> Array:
        """The matrix of distances between rows given by position. None stands for all rows."""

    # Neighbours

    @abstractmethod
    def nearest(self, queries: Rows, targets: Rows) -> tuple[Array, Array]:
        """Each query's distance to its nearest target by the tie rule, and that target's index."""

    @abstractmethod
    def k_nearest(
        self, queries: Rows | None, targets: Rows, k: int, progress: Progress
    ) -> tuple[HostArray, HostArray]:
        """The distances and indices of each query's k nearest targets, by the tie rule.

        Without queries, each target seeks its nearest among the others.
        """

    @abstractmethod
    def kth_distances(self, rows: Rows, k: int, progress: Progress) -> HostArray:
        """Each row's distance to the k-th nearest of the others, in memory that ignores k."""

    @abstractmethod
    def pairs_within(
        self,
        queries: Rows | None,
        targets: Rows,
        threshold: float,
        keep: KeepPairs,
        progress: Progress,
    ) -> None:
        """Hand `keep` each query and target that are at most `threshold` apart.

        Without queries, each pair of two targets comes once, in either order.
        """

    @abstractmethod
    def first_copies(self, rows: Rows) -> HostArray | None:
        """Each row's first equal row, or None if all differ."""

    # Hierarchies

    @abstractmethod
    def spanning_tree(self, source: Source, job: Job) -> Merges:
        """The edges that Kruskal's method picks when it follows the tie rule, in any order."""

    @abstractmethod
    def weighted_sums(self, X: Any, weights: HostArray, labels: HostArray, k: int) -> HostArray:
        """Plain float64 sums of the rows with each label. X is on the host, and may be sparse."""

    @abstractmethod
    def reachability_tree(self, rows: Rows, job: Job, density: Density) -> Merges:
        """The same where no edge is shorter than its ends' core distances, `with_loops`."""

    @abstractmethod
    def agglomerate(self, source: Source, job: Job) -> Merges:
        """All merges of two or more rows: in greedy order, unless the linkage is reducible."""

    @abstractmethod
    def agglomerate_in_passes(self, rows: Rows, job: Job, measurer: Measurer) -> Merges:
        """The same under a pooled linkage, for rows on the host that another backend measures."""

    @abstractmethod
    def compiled(self, loop: Loop) -> Loop:
        """Speed up one of the sequential host loops in `hierarchy`, if this backend can."""

    # Partitions

    @abstractmethod
    def load_for_centres(self, rows: Rows) -> Rows:
        """As `load`, but rows that do not fit may stay where they are.

        Such rows serve only `nearest`, `take_rows`, and what means and medians need below.
        """

    @abstractmethod
    def points(self, rows: Rows, which: HostArray) -> HostArray:
        """Copy a few rows of one block to the host."""

    @abstractmethod
    def seeding(self, source: Source, weights: HostArray, squared: bool) -> Seeding: ...

    @abstractmethod
    def assignment(self, rows: Rows) -> Assignment: ...

    @abstractmethod
    def memberships(self, X: Array, weights: HostArray, k: int) -> Memberships: ...

    @abstractmethod
    def move_rows(
        self, totals: Array, X: Array, weights: HostArray, moves: Moves, grids: Grids
    ) -> None:
        """Update the float64 `totals[grid, label, column]` of weighted rows, in any order."""

    @abstractmethod
    def second_nearest(
        self, rows: Rows, leaders: Rows, labels: HostArray, factors: HostArray
    ) -> SecondNearest:
        """Find each row's nearest leader but its own, with those distances times `factors`."""

    @abstractmethod
    def capped_sums(self, source: Source, candidates: HostArray, groups: Groups) -> HostArray:
        """Sum `capped_cost` from each candidate over each group, as [caps, candidate, group]."""

    @abstractmethod
    def own_sums(
        self, source: Source, candidates: HostArray, edges: HostArray, groups: Groups
    ) -> HostArray:
        """Sum weighted distances from `candidates[edges[g] : edges[g + 1]]` over group g alone."""

    @abstractmethod
    def own_and_nearest(
        self, source: Source, rows: HostArray, groups: Groups, clusterings: list[Unions]
    ) -> HostArray:
        """The rows' sums of distances to their clusters, and least means to others.

        They come as [clustering, 2, row]. The first is infinite if any of a row's sums overflows.
        """
