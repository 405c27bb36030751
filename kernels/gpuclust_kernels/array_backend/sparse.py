"""Run a metric's formulas on sparse rows, as `formulas/sparse.py` lays out."""

from typing import Any

import numpy as np

from gpuclust_kernels.array_backend.tiles import PAIRS_PER_TILE, Tiler, WithPopcount
from gpuclust_kernels.formulas.distances import squared_step
from gpuclust_kernels.formulas.metric import Parameters
from gpuclust_kernels.formulas.sparse import is_accurate, shared_term, sparse_totals
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError, spans
from gpuclust_kernels.sources import Rows
from gpuclust_kernels.sparse_rows import Stored, marks_of, stored_together

CELLS_PER_PART = 1 << 18


def tiler_for(targets: Rows, queries: Rows | None = None) -> Tiler:
    is_sparse = targets.is_sparse or (queries is not None and queries.is_sparse)
    return SparseTiler(targets) if is_sparse else Tiler(targets)


class SparseTiler(Tiler):
    """The queries or the targets are sparse."""

    def __init__(self, targets: Rows) -> None:
        self.xp, self.targets, self.n_targets = np, targets, len(targets)

    def bands(self, n_queries: int) -> list[slice]:
        return spans(n_queries, 64 * PAIRS_PER_TILE // max(self.n_targets, 1))

    def distances(self, queries: Rows, first: int = 0, *, check: bool = True) -> HostArray:
        targets = self.targets.take(slice(first, self.n_targets)) if first else self.targets
        with np.errstate(all="ignore"):
            band = SparsePairs(queries, targets).all_distances()
        if check and not np.isfinite(band).all():
            raise NonFiniteDistanceError
        return band


def ranges(starts: HostArray, counts: HostArray) -> tuple[HostArray, HostArray]:
    """The places in all these runs, and the number of each one's run."""
    owners = np.arange(len(counts)).repeat(counts)
    return np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners], owners


def parts_of(counts: HostArray) -> list[slice]:
    """Split runs into parts that have about equally many places."""
    cuts = np.flatnonzero(np.diff(counts.cumsum() // CELLS_PER_PART)) + 1
    return list(map(slice, [0, *cuts], [*cuts, len(counts)]))


class SparsePairs:
    """Pairs of one row from each of two sets. Totals are arrays with a first axis for each."""

    def __init__(self, a: Rows, b: Rows) -> None:
        self.x, self.y, self.width, self.table = stored_together(a, b)
        self.metric, self.names, self.dtype = a.measure.metric, a.measure.names, a.dtype
        self.marks, self.xp = (marks_of(a), marks_of(b)), WithPopcount(np, np.float64)
        self.cell_type = np.uint64 if a.kinds[0] == "bits" else np.float64
        self.places, self.are_sums = sparse_totals(self.metric, self.names, a.kinds)

    def all_distances(self) -> HostArray:
        shape = len(self.marks[0]), len(self.marks[1])
        totals, is_sure = np.zeros((self.metric.n_totals, *shape)), np.zeros(shape, bool)
        if self.are_sums:
            own = self.against_zeros(self.x)[:, :, None] + self.against_zeros(self.y)[:, None]
            totals += own
            self.add_shared_terms(totals.reshape(len(totals), -1))
            is_sure = is_accurate(np, totals, own).all(axis=0)
        i, j = np.nonzero(~is_sure)
        totals[:, i, j] = self.over_unions(i, j)
        return self.finished(totals, *np.ix_(*map(np.arange, shape)))

    def listed_distances(self, i: HostArray, j: HostArray) -> HostArray:
        return self.finished(self.over_unions(i, j), i, j)

    def parameters(self, columns: Any = 0) -> Parameters:
        table = self.table[columns if len(self.table) > 1 else 0]
        return Parameters(**dict(zip(self.names, table.T, strict=True)))

    def step(self, x: HostArray, y: Any, columns: HostArray, totals: Any = None) -> Any:
        """Take in one cell of each pair. Gives a tuple of totals."""
        totals = (np.zeros(len(x)),) * self.metric.n_totals if totals is None else totals
        cells = x.view(self.cell_type), np.asarray(y).view(self.cell_type)
        found = self.metric.steps[0](
            self.xp, self.metric.bundle(tuple(totals)), *cells, self.parameters(columns)
        )
        return found if self.metric.n_totals > 1 else (found,)

    def against_zeros(self, rows: Stored) -> HostArray:
        n, terms = len(rows.starts) - 1, self.step(rows.values, 0.0, rows.columns)
        owners = np.arange(n).repeat(np.diff(rows.starts))
        return np.array([np.bincount(owners, each, n) for each in terms], np.float64)

    def add_shared_terms(self, totals: HostArray) -> None:
        from scipy.sparse import csr_array

        x, n = self.x, len(self.marks[1])
        postings = csr_array(self.y[::-1], (n, self.width)).tocsc()
        if self.metric.steps[0] is squared_step and "w" not in self.names:  # The term is -2xy.
            queries = csr_array(x[::-1], (len(self.marks[0]), self.width))
            totals[0] -= 2 * (queries @ postings.T).toarray().ravel()
            return
        counts = np.diff(postings.indptr)[x.columns]
        firsts = n * np.arange(len(x.starts) - 1).repeat(np.diff(x.starts))
        for part in parts_of(counts):
            found, cells = ranges(postings.indptr[x.columns[part]], counts[part])
            mine, theirs = x.values[part][cells], postings.data[found]
            columns, pairs = x.columns[part][cells], firsts[part][cells] + postings.indices[found]
            steps = [
                self.step(a, b, columns) for a, b in ((mine, theirs), (mine, 0.0), (theirs, 0.0))
            ]
            for place in self.places:
                np.add.at(totals[place], pairs, shared_term(np, *(each[place] for each in steps)))

    def over_unions(self, i: HostArray, j: HostArray) -> HostArray:
        totals = np.zeros((self.metric.n_totals, len(i)))
        for part in parts_of(np.diff(self.x.starts)[i] + np.diff(self.y.starts)[j]):
            owners, columns, cells = self.aligned(i[part], j[part])
            if self.are_sums:
                for total, terms in zip(
                    totals, self.step(cells[0], cells[1], columns), strict=True
                ):
                    total[part] = np.bincount(owners, terms, part.stop - part.start)
                continue
            ranks = np.arange(len(owners)) - owners.searchsorted(owners)
            for now in np.split(ranks.argsort(kind="stable"), np.bincount(ranks).cumsum()[:-1]):
                pairs = part.start + owners[now]
                x, y = cells[:, now]
                totals[:, pairs] = self.step(x, y, columns[now], totals[:, pairs])
        return totals

    def aligned(self, i: HostArray, j: HostArray) -> tuple[HostArray, HostArray, HostArray]:
        """For each column that either row of a pair stores: the pair, the column and both cells."""
        keys, values = [], []
        for side, rows in (self.x, i), (self.y, j):
            places, owners = ranges(side.starts[rows], np.diff(side.starts)[rows])
            keys.append(owners * self.width + side.columns[places])
            values.append(side.values[places])
        union, where = np.unique(np.concatenate(keys), return_inverse=True)
        cells = np.zeros((2, len(union)))
        cells[0, where[: len(keys[0])]], cells[1, where[len(keys[0]) :]] = values
        return *np.divmod(union, self.width), cells

    def finished(self, totals: HostArray, i: HostArray, j: HostArray) -> HostArray:
        metric, p = self.metric, self.parameters()
        joined, zeros = metric.bundle(tuple(totals)), metric.bundle((0.0,) * metric.n_totals)
        for step, x, y in zip(metric.steps[1:], *(each.T for each in self.marks), strict=True):
            joined = metric.join(self.xp, joined, step(self.xp, zeros, x[i], y[j], p), p)
        return metric.finish(self.xp, joined, p).astype(self.dtype, copy=False)
