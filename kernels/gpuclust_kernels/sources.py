"""Where distances come from: prepared rows, or a matrix that the user computed."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from array_api_compat import device

from gpuclust_kernels.formulas.metric import Measure, Parameters
from gpuclust_kernels.formulas.preparing import UnusableRowError, changes_nothing
from gpuclust_kernels.formulas.tracing import Kind
from gpuclust_kernels.runtime import Array, HostArray, Namespace, over_bands
from gpuclust_kernels.runtime.arrays import dtype_in, host_dtype, is_sparse, namespace_of


@dataclass(frozen=True, eq=False)
class Rows:
    """Observations prepared for a measure.

    There is a 2-D block for each step of the metric, of `dtype` or of unsigned words as wide.
    The first may be sparse, as `sparse_rows` describes.
    """

    measure: Measure
    blocks: tuple[Array, ...]
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.blocks[0].shape[0]

    @property
    def n_columns(self) -> int:
        return sum([block.shape[1] for block in self.blocks])

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.blocks[0])

    @property
    def cells_per_row(self) -> int:
        """How many are stored on average, which is what time and memory go by."""
        return self.blocks[0].nnz // max(len(self), 1) + 1 if self.is_sparse else self.n_columns

    @property
    def geometry(self) -> str | None:
        """The metric's, if the rows are dense points."""
        return None if self.is_sparse else self.measure.metric.geometry

    @property
    def kinds(self) -> tuple[Kind, ...]:
        if self.is_sparse:
            return tuple(["bits" if b.dtype.kind == "u" else "real" for b in self.blocks])
        real = dtype_in(namespace_of(self.blocks[0]), self.dtype)
        return tuple(["real" if block.dtype == real else "bits" for block in self.blocks])

    def column_weights(self) -> HostArray:
        """What each squared difference is multiplied by, for a metric that has a geometry."""
        weights = self.measure.metric.gap_scale * self.measure.values.get("w", 1.0)
        return np.full(self.n_columns, weights)

    def take(self, which: HostArray | slice) -> Rows:
        if self.is_sparse:
            return replace(self, blocks=tuple(block[which] for block in self.blocks))
        if isinstance(which, slice):
            return replace(self, blocks=tuple(block[which, :] for block in self.blocks))
        xp = namespace_of(self.blocks[0])
        indices = xp.asarray(which, device=device(self.blocks[0]))
        return replace(self, blocks=tuple(xp.take(b, indices, axis=0) for b in self.blocks))


@dataclass(frozen=True, eq=False)
class Matrix:
    """Given distances, flattened: that of rows i < j is `values[starts[i] + j]`."""

    values: Array
    starts: HostArray
    geometry = None

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def dtype(self) -> np.dtype[Any]:
        return host_dtype(self.values)


Source = Rows | Matrix


def count_pairs(n_rows: int) -> int:
    return n_rows * (n_rows - 1) // 2


def condensed_starts(n_rows: int) -> HostArray:
    rows = np.arange(n_rows, dtype=np.int64)
    return rows * (2 * n_rows - 3 - rows) // 2 - 1


def prepare_rows(measure: Measure, X: Array) -> Rows:
    """Prepare observations where they lie, a part at a time. Only float32 is not made float64."""
    if measure.values.get("packed_"):
        return packed_rows(measure, X)
    xp, dtype, prepare = namespace_of(X), host_dtype(X), measure.metric.prepare
    p = Parameters(**measure.values)
    if prepare is None or changes_nothing(prepare, p):
        return Rows(measure, (X,), dtype)
    blocks: list[Array] = []
    allocating = threading.Lock()

    def fill(band: slice) -> UnusableRowError | None:
        # Sums along a row round differently in other memory layouts.
        part = xp.ascontiguousarray(X[band]) if hasattr(xp, "ascontiguousarray") else X[band, :]
        try:
            prepared = prepare(xp, part, p)
        except UnusableRowError as error:
            error.row += band.start
            return error
        pieces = prepared if isinstance(prepared, tuple) else (prepared,)
        pieces = tuple(as_block(xp, piece, dtype_in(xp, dtype)) for piece in pieces)
        with allocating:
            blocks[:] = blocks or [
                xp.empty((X.shape[0], piece.shape[1]), dtype=piece.dtype, device=device(X))
                for piece in pieces
            ]
        for block, piece in zip(blocks, pieces, strict=True):
            block[band, :] = piece
        return None

    for error in filter(None, over_bands(fill, X) or [fill(slice(0, 0))]):
        raise error
    return Rows(measure, tuple(blocks), dtype)


def packed_rows(measure: Measure, X: HostArray) -> Rows:
    """The blocks of a binary coefficient, for bytes from `np.packbits`. Whole words are a view."""
    spare = -X.shape[1] % 8
    words = np.pad(X, ((0, 0), (0, spare))) if spare else X
    words = np.require(np.ascontiguousarray(words, np.uint8).view(np.uint64), requirements="A")
    totals = np.bitwise_count(words).sum(axis=1, keepdims=True, dtype=np.float64)
    return Rows(measure, (words, totals), totals.dtype)


def as_block(xp: Namespace, columns: Array, dtype: Any) -> Array:
    """Cast numbers to `dtype`, and pack booleans into words of its width."""
    if columns.dtype != xp.bool:
        return xp.astype(columns, dtype, copy=False)
    word, width = (xp.uint32, 32) if dtype == xp.float32 else (xp.uint64, 64)
    n_rows, n_bits = columns.shape
    words = xp.zeros((n_rows, -(-n_bits // width)), dtype=word, device=device(columns))
    if xp is np:
        words.view(np.uint8)[:, : -(-n_bits // 8)] = np.packbits(columns, axis=1, bitorder="little")
        return words
    for bit in range(min(width, n_bits)):
        bits = xp.astype(columns[:, bit::width], word)
        words[:, : bits.shape[1]] |= bits << bit
    return words
