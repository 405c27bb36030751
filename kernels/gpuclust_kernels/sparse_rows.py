"""Rows whose first block is a SciPy CSR array with sorted columns, no repeats and no zeros.

Any later blocks are dense single columns, called marks.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas import binary
from gpuclust_kernels.formulas.metric import Measure, Parameters
from gpuclust_kernels.formulas.preparing import UnusableRowError, changes_nothing
from gpuclust_kernels.runtime import Array, HostArray, to_host
from gpuclust_kernels.sources import Rows

MOST_UNUSED_COLUMNS = 1 << 12


class Stored(NamedTuple):
    """The arrays of CSR."""

    starts: HostArray
    columns: HostArray
    values: HostArray


def with_values(X: Any, values: HostArray) -> Any:
    return type(X)((values, X.indices, X.indptr), shape=X.shape)


def prepare_sparse_rows(measure: Measure, X: Any) -> Rows:
    """Cells that are rescaled stay in float64, as the sums over them are in float64 anyway."""
    prepare, p = measure.metric.prepare, Parameters(**measure.values)
    dtype = np.dtype(np.float32 if X.dtype == np.float32 else np.float64)
    if prepare is binary.bits_and_row_totals:  # Each feature has a word of its own.
        bits, totals = np.ones(X.nnz, np.uint64), np.diff(X.indptr).astype(dtype)
        return Rows(measure, (with_values(X, bits), totals[:, None]), dtype)
    if p.columns_ is not None:
        X = X[:, p.columns_].sorted_indices()
    if prepare is None or changes_nothing(prepare, Parameters()):
        return Rows(measure, (X,), dtype)
    values = X.data.astype(np.float64)
    if p.w_ is not None:
        values *= np.sqrt(p.w_)[X.indices]
    prepare_by_length(prepare, X.indptr, values)
    return Rows(measure, (with_values(X, values),), dtype)


def prepare_by_length(prepare: Callable[..., Any], starts: HostArray, values: HostArray) -> None:
    """Overwrite the values. Rows that store equally many cells make a dense table."""
    lengths, errors = np.diff(starts), []
    order = lengths.argsort(kind="stable")
    distinct, firsts = np.unique(lengths[order], return_index=True)
    for length, rows in zip(distinct, np.split(order, firsts[1:]), strict=False):
        places = starts[rows, None] + np.arange(length)
        cells = values[places] if length else np.zeros((1, 1))
        try:
            values[places] = prepare(np, cells, Parameters())
        except UnusableRowError as error:
            error.row = int(rows[error.row])
            errors.append(error)
    if errors:
        raise min(errors, key=lambda error: error.row)


def in_one_form(*row_sets: Rows) -> list[Rows]:
    """Make all sets sparse if one is."""
    if not any(rows.is_sparse for rows in row_sets):
        return list(row_sets)
    return [rows if rows.is_sparse else made_sparse(rows) for rows in row_sets]


def made_sparse(rows: Rows) -> Rows:
    from scipy.sparse import csr_array

    cells, *marks = map(to_host, rows.blocks)
    if rows.kinds[0] != "bits":
        return replace(rows, blocks=(csr_array(cells), *marks))
    width = rows.measure.values["width_"]
    bits = np.unpackbits(cells.view(np.uint8), axis=1, count=width, bitorder="little")
    return replace(rows, blocks=(csr_array(bits).astype(np.uint64), *marks))


def cells_in(rows: Rows) -> Array:
    """A dense table with every cell of the first block that is not 0."""
    return rows.blocks[0].data[:, None] if rows.is_sparse else rows.blocks[0]


def with_cells_in(rows: Rows, cells: Array) -> Rows:
    """The same rows with other values in the places of `cells_in`."""
    first, *marks = rows.blocks
    return replace(
        rows, blocks=(with_values(first, cells[:, 0]) if rows.is_sparse else cells, *marks)
    )


def marks_of(rows: Rows) -> HostArray:
    return np.hstack([np.empty((len(rows), 0)), *rows.blocks[1:]])


def stored_in(block: Any) -> Stored:
    """Bits travel in floats, as they do in tiles. A dense block holds leaders."""
    if isinstance(block, np.ndarray):
        places = np.flatnonzero(block != 0)
        firsts = np.arange(len(block) + 1) * block.shape[1]
        starts = places.searchsorted(firsts)
        columns, values = places - firsts[:-1].repeat(np.diff(starts)), block.take(places)
    else:
        starts, columns, values = block.indptr, block.indices, block.data
    values = values.view(np.float64) if values.dtype == np.uint64 else values
    return Stored(starts.astype(np.int64), columns, values.astype(np.float64, copy=False))


def stored_together(a: Rows, b: Rows) -> tuple[Stored, Stored, int, HostArray]:
    """Both sides, their number of columns, and the parameters: in one row, or in one a column.

    Hashed features may have billions of columns, so most that neither side uses are dropped.
    """
    x = stored_in(a.blocks[0])
    y, width = x if b is a else stored_in(b.blocks[0]), a.blocks[0].shape[1]
    is_by_column = any(np.ndim(a.measure.values[name]) for name in a.measure.names)
    table = a.measure.table(width if is_by_column else 1, np.float64)
    columns = x.columns, y.columns
    if width > MOST_UNUSED_COLUMNS + 4 * (len(x.values) + len(y.values)):
        used, numbers = np.unique(np.concatenate([*columns, [0]]), return_inverse=True)
        columns = numbers[: len(x.values)], numbers[len(x.values) : -1]
        width, table = len(used), table[used] if is_by_column else table
    x, y = (
        side._replace(columns=own.astype(np.int32, copy=False))
        for side, own in zip((x, y), columns, strict=True)
    )
    return x, y, width, table
