"""The centres of sparse rows. Their work goes with the stored cells, however many columns."""

import numpy as np
from scipy import sparse

from gpuclust._core import members_of
from gpuclust.partition._centres import CELLS_PER_PART, MEAN_ROUNDING, Means, Medians, WeightedRows
from gpuclust_kernels.formulas.leaders import median, split
from gpuclust_kernels.partitions import NOWHERE, Moves
from gpuclust_kernels.runtime import Array, spans
from gpuclust_kernels.sparse_rows import with_values


class SparseMeans(Means):
    """The sums on each grid are exact, so a cell that its last row has left is no longer stored."""

    def __init__(self, weighted: WeightedRows, k: int) -> None:
        self.weighted, self.masses, n_levels = weighted, np.zeros(k), len(weighted.grids.shifters)
        self.sums = [sparse.csr_array((k, weighted.rows.n_columns)) for _ in range(n_levels)]
        self.weights = np.zeros((n_levels, k))

    def move(self, moves: Moves) -> None:
        grids, weights = self.weighted.grids, self.weighted.weights[moves.rows]
        moved, everyone = self.weighted.rows.blocks[0][moves.rows], np.arange(len(weights))
        leaving = np.flatnonzero(moves.sources != NOWHERE)
        signs = np.repeat([1.0, -1.0], [len(everyone), len(leaving)])
        places = np.array([np.r_[moves.targets, moves.sources[leaving]], np.r_[everyone, leaving]])
        shape = len(self.masses), len(weights)
        changes = sparse.csr_array((signs, places.astype(moved.indptr.dtype)), shape=shape)
        cells, units = moved.data * weights.repeat(np.diff(moved.indptr)), grids.unit * weights
        for level, shifter in enumerate(grids.shifters):
            (parts, cells), (shares, units) = split(np, cells, shifter), split(np, units, shifter)
            added = changes @ with_values(moved, parts)
            added.sort_indices()
            self.sums[level] += added
            self.weights[level] += changes @ shares

    def leaders(self, previous: Array) -> Array:
        assert self.weighted.mass is not None
        sums, unit = sum(self.sums[-2::-1], self.sums[-1]), self.weighted.grids.unit
        self.masses = self.weighted.mass(np, sums, sum(self.weights[::-1]) / unit)
        masses = np.where(self.masses > 0, self.masses, np.inf).repeat(np.diff(sums.indptr))
        found = with_values(sums, (sums.data / masses).astype(previous.dtype, copy=False))
        if (stay := self.masses <= 0).any():
            found = found + (previous * stay[:, None]).tocsr()
        if found.dtype != np.float64:
            return found
        shifts = found - previous  # As for dense means, a shift by one rounding is none.
        small = np.flatnonzero(np.abs(shifts.data) <= MEAN_ROUNDING * unit)
        if not len(small):
            return found
        cells = shifts.indptr.searchsorted(small, "right") - 1, shifts.indices[small]
        is_rounding = np.abs(shifts.data[small]) <= MEAN_ROUNDING * np.abs(previous[cells])
        return found - sparse.csr_array((shifts.data[small] * is_rounding, cells), found.shape)


class SparseMedians(Medians):
    """A median is 0 unless rows with half of the cluster's weight store its column."""

    def leaders(self, previous: Array) -> Array:
        weighted, k = self.weighted, previous.shape[0]
        leaders = [previous[[cluster]] for cluster in range(k)]
        for cluster, members in enumerate(members_of(self.labels, k)):
            if self.stale[cluster]:
                X, weights = weighted.rows.blocks[0][members], weighted.weights[members]
                used, places = np.unique(X.indices, return_inverse=True)
                shares = np.bincount(places, weights.repeat(np.diff(X.indptr))) / weights.sum()
                common = used[shares > 0.49]
                values, given = X[:, common], None if weighted.equal_weights else weights
                medians = np.empty(len(common), X.dtype)
                for span in spans(len(common), CELLS_PER_PART // len(members)):
                    medians[span] = median(np, values[:, span].toarray().T, given)
                row = medians, common, [0, len(common)]
                leaders[cluster] = sparse.csr_array(row, shape=(1, X.shape[1]))
        self.stale[:] = False
        return sparse.vstack(leaders, "csr")
