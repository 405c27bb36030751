"""Read distances between original rows, by measuring them or by looking them up."""

from typing import NamedTuple

import numpy as np

from gpuclust_kernels.numba_backend.compiling import by_class, helper
from gpuclust_kernels.numba_backend.lanes import at, prefetch
from gpuclust_kernels.numba_backend.pairwise import PANEL_BYTES
from gpuclust_kernels.numba_backend.sparse.index import InvertedIndex, index_of, measure_queries
from gpuclust_kernels.numba_backend.tiles import (
    CompiledMetric,
    cells_of,
    compiled_metric,
    empty_panels,
    measure_tile,
    pack,
    read_only,
)
from gpuclust_kernels.runtime import HostArray
from gpuclust_kernels.sources import Rows, Source

LOOKAHEAD = 48

MATRIX_STEP = 4096 + 16
"""Rows that lie a power of two apart would evict each other from the cache."""


class TileReader(NamedTuple):
    """Distances to the ascending `targets`: by `metric` if there is one, else from a matrix."""

    targets: HostArray
    metric: CompiledMetric
    cells: HostArray
    panels: HostArray
    values: HostArray
    starts: HostArray


class IndexReader(NamedTuple):
    """The same for sparse rows. `cells` has no columns, as for a matrix."""

    targets: HostArray
    cells: HostArray
    inverted: InvertedIndex


Reader = TileReader | IndexReader


def new_reader(source: Source) -> Reader:
    targets, dtype = np.arange(len(source)), source.dtype
    no_cells = np.empty((len(source), 0), dtype)
    if isinstance(source, Rows) and source.is_sparse:
        return IndexReader(targets, no_cells, index_of(source, source))
    if isinstance(source, Rows):
        cells, panels = cells_of(source), empty_panels(len(source), source.n_columns, dtype)
        pack(cells, targets, panels)
        return TileReader(targets, compiled_metric(source), cells, panels, cells[0], targets)
    unused = CompiledMetric(0, no_cells, targets), read_only(no_cells), np.empty((0, 0, 0), dtype)
    return TileReader(targets, *unused, read_only(source.values), source.starts)


def narrowed(reader: Reader, source: Source, targets: HostArray) -> Reader:
    """Aim at other targets. The old reader's panels are reused."""
    if isinstance(reader, IndexReader):
        assert isinstance(source, Rows)
        return IndexReader(targets, reader.cells, index_of(source, source.take(targets)))
    if reader.metric.address:
        pack(reader.cells, targets, reader.panels)
    return reader._replace(targets=targets)


def new_scratch(reader: Reader, n_queries: int) -> HostArray:
    """Space for `read`: a row of distances for each query, then room for the queries' cells."""
    d, itemsize = reader.cells.shape[1], reader.cells.itemsize
    step = min(max(PANEL_BYTES // max(d * itemsize * 64, 1), 1) * 64, 1024 if d else MATRIX_STEP)
    return np.empty((n_queries - n_queries * d // -step, step), reader.cells.dtype)


@by_class
def read(reader: Reader, queries: HostArray, first: int, last: int, out: HostArray) -> bool:
    """Write `out[q, j]` for targets `first + j`, from a vector's start. False if not finite.

    A query's distance to itself comes out as any finite number.
    """
    raise NotImplementedError


@read.register(IndexReader)
@helper
def read_index(
    reader: IndexReader, queries: HostArray, first: int, last: int, out: HostArray
) -> bool:
    return measure_queries(reader.inverted, queries, first, last, out)


@read.register(TileReader)
@helper
def read_tiles(
    reader: TileReader, queries: HostArray, first: int, last: int, out: HostArray
) -> bool:
    targets, count, stride = at(reader.targets, first), last - first, out.shape[1]
    if reader.metric.address:
        d = reader.cells.shape[1]
        cells, y = at(out, len(queries) * stride), at(reader.panels, first * d)
        for q, query in enumerate(queries):
            for j in range(d):
                at(cells, q * d)[j] = at(reader.cells, query * d)[j]
        if measure_tile(reader.metric, cells, len(queries), y, count, at(out, 0), stride):
            return True
        for q, query in enumerate(queries):
            for j in range(count):
                if targets[j] == query:
                    out[q, j] = 0
                elif not out[q, j] < np.inf:
                    return False
        return True
    values, starts = at(reader.values, 0), at(reader.starts, 0)
    lowest, n_above = queries[0], 0
    for query in queries:
        lowest = min(lowest, query)
    if len(queries) > 1:  # Neighbouring queries share the cache lines of the rows above them.
        while n_above < count and targets[n_above] < lowest:
            ahead, row = starts[targets[min(n_above + 8, count - 1)]], starts[targets[n_above]]
            for q, query in enumerate(queries):
                prefetch(values, ahead + query)
                at(out, q * stride)[n_above] = values[row + query]
            n_above += 1
    for q, query in enumerate(queries):
        to, j = at(out, q * stride), n_above
        while j < count and targets[j] < query:  # Down a column, where every cell misses the cache.
            prefetch(values, starts[targets[min(j + LOOKAHEAD, count - 1)]] + query)
            to[j] = values[starts[targets[j]] + query]
            j += 1
        if j < count and targets[j] == query:
            to[j] = 0
            j += 1
        row = at(values, starts[query])
        for k in range(j, count):
            to[k] = row[targets[k]]
    return True
