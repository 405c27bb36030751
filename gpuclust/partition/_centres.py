"""Where a cluster's leader belongs: at its mean, its mean direction or its median."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust._core import members_of
from gpuclust_kernels import Backend, Rows
from gpuclust_kernels.formulas.leaders import median
from gpuclust_kernels.partitions import Grids, Moves, grids_for
from gpuclust_kernels.runtime import Array, HostArray, namespace_of, require_memory, spans, to_host
from gpuclust_kernels.sparse_rows import cells_in

CELLS_PER_PART = 1 << 20

MEAN_ROUNDING = 2.0**-51
"""The relative error of a float64 mean: of its products, its two totals and their quotient."""


class WeightedRows:
    """Loaded rows with their weights, and the kind of leader that suits their metric.

    `mass` is the formula that turns sums into leaders, or None for medians. A block of a larger
    table takes that table's `grids`.
    """

    def __init__(
        self,
        backend: Backend,
        rows: Rows,
        weights: HostArray,
        mass: Callable[..., Array] | None,
        grids: Grids | None = None,
    ) -> None:
        self.backend, self.rows, self.weights, self.mass = backend, rows, weights, mass
        self.squared = mass is not None
        if self.squared:
            self.grids = grids or fit_grids(*self.sizes(), rows.dtype, rows.n_columns, weights)
        else:  # Medians need no sums, and nothing is squared.
            require_costs(self.sizes()[1], rows.dtype, rows.n_columns, weights, squared=False)

    def sizes(self) -> tuple[float, float]:
        return size_range(self.backend, cells_in(self.rows))

    @cached_property
    def equal_weights(self) -> bool:
        return self.weights.min() == self.weights.max()


def fit_grids(smallest: float, largest: float, dtype: Any, n_columns: int, weights: Any) -> Grids:
    """Grids for cells of these sizes. Of the weights, only `len`, `min`, `max` and `sum` count."""
    require_costs(largest, dtype, n_columns, weights, squared=True)
    limits = np.finfo(dtype)
    smallest = max(smallest, math.sqrt(limits.tiny))  # Less than that leaves no square.
    return grids_for(largest, smallest * float(limits.eps), weights)


def require_costs(largest: float, dtype: Any, n_columns: int, weights: Any, squared: bool) -> None:
    """Refuse data whose costs do not fit its floats, or whose weighted sum does not fit float64."""
    cost, total = largest * largest if squared else largest, float(weights.sum())
    farthest = (4 if squared else 2) * cost * n_columns
    for least, most, limits, remedy in (
        (cost, farthest, np.finfo(dtype), "the data"),
        (
            cost * total / len(weights),
            farthest * total,
            np.finfo(float),
            "the data or sample_weight",
        ),
    ):
        tiny = largest > 0 and least < float(limits.tiny / limits.eps)
        if tiny or most > float(limits.max):
            raise ValueError(
                f"The largest value in X has size {largest:.3g}, so {'squared ' * squared}"
                f"distances would {'underflow' if tiny else 'overflow'} {limits.dtype}. "
                f"Rescale {remedy}."
            )


def size_range(backend: Backend, cells: Array) -> tuple[float, float]:
    """The least and the greatest absolute value, leaving out zeros unless there is nothing else."""
    xp, smallest, largest = namespace_of(cells), math.inf, 0.0
    for span in spans(cells.shape[0], backend.cells_per_band // cells.shape[1]):
        sizes = xp.abs(cells[span, :])
        if top := float(xp.max(sizes)):
            # Adding to the zeros is quicker than `where`, which branches on each cell.
            least = xp.min(sizes) or xp.min(sizes + top * xp.astype(sizes == 0, sizes.dtype))
            smallest, largest = min(smallest, float(least)), max(largest, top)
    return min(smallest, largest), largest


class Means:
    """Exact sums of the clusters' rows, kept up to date as rows move."""

    def __init__(self, weighted: WeightedRows, k: int) -> None:
        self.weighted, backend = weighted, weighted.backend
        shape = len(weighted.grids.shifters), k, weighted.rows.n_columns + 1
        require_memory(
            8 * (math.prod(shape) + 4 * k * shape[2]),
            f"Keeping {k:,} leaders of {shape[2] - 1:,} columns",
            "Use fewer clusters or columns.",
            free=backend.free_memory,
        )
        self.totals = backend.xp.zeros(shape, dtype=backend.xp.float64, device=backend.device)
        self.masses = np.zeros(k)

    def move(self, moves: Moves) -> None:
        weighted = self.weighted
        weighted.backend.move_rows(
            self.totals, weighted.rows.blocks[0], weighted.weights, moves, weighted.grids
        )

    def leaders(self, previous: HostArray) -> HostArray:
        assert self.weighted.mass is not None
        total = self.totals[-1, ...]
        for level in range(self.totals.shape[0] - 2, -1, -1):
            total = total + self.totals[level, ...]
        total = to_host(total)
        sums = total[:, :-1]
        self.masses = self.weighted.mass(np, sums, total[:, -1] / self.weighted.grids.unit)
        masses = self.masses[:, None]  # Directions that cancel out leave the leader where it was.
        found = np.divide(sums, masses, out=previous.copy(), where=masses > 0, casting="same_kind")
        if found.dtype == np.float64:
            # In a huge column where the rows agree, one rounding would outweigh all other columns.
            is_rounding = np.abs(found - previous) <= MEAN_ROUNDING * np.abs(previous)
            np.copyto(found, previous, where=is_rounding)
        return found


class Medians:
    """Each cluster's median in every column, found again only where rows came or went."""

    def __init__(self, weighted: WeightedRows, k: int, labels: HostArray) -> None:
        self.weighted, self.labels, self.stale = weighted, labels, np.ones(k + 1, bool)

    def move(self, moves: Moves) -> None:
        self.stale[moves.sources] = self.stale[moves.targets] = True

    def leaders(self, previous: HostArray) -> HostArray:
        weighted, leaders = self.weighted, previous.copy()
        backend, X = weighted.backend, weighted.rows.blocks[0]
        for cluster, members in enumerate(members_of(self.labels, len(leaders))):
            if self.stale[cluster]:
                which = backend.asarray(members)
                weights = (
                    None if weighted.equal_weights else backend.asarray(weighted.weights[members])
                )
                for span in spans(X.shape[1], CELLS_PER_PART // len(members)):
                    columns = backend.take_rows(X[:, span], which).T
                    leaders[cluster, span] = to_host(median(backend.xp, columns, weights))
        self.stale[:] = False
        return leaders
