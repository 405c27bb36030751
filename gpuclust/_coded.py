"""Work on a table's columns as numbers, and give it back in the form that it came in."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust._columns import Column, bands_in_cache, from_cells, in_order_of, read_columns
from gpuclust._inputs import as_array, is_frame, like_input
from gpuclust._schema import Feature, Schema, by_column
from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.arrays import to_host
from gpuclust_kernels.formulas.fitting import checked_numbers

LARGEST = np.finfo(np.float64).max / 2
"""Differences of larger numbers overflow."""

MOST_FRAGMENTS = 100
"""pandas warns of a frame with more separate columns than this. A copy joins them."""


@dataclass(frozen=True, eq=False)
class Coded:
    """A table beside its codes.

    Attributes
    ----------
    columns
        float64 codes with a row for each of the table's columns, and NaN for gaps.
    dtype
        The float type for results.
    """

    table: Any
    schema: Schema
    columns: HostArray
    dtype: np.dtype[Any]

    @staticmethod
    def fit(table: Any, types: Any = None) -> Coded:
        schema, (codes,) = Schema.fit({"table": table}, types)
        if not len(codes):
            raise ValueError("table has no rows.")
        return Coded.checked(table, schema, codes)

    @staticmethod
    def like(schema: Schema, table: Any) -> Coded:
        (codes,) = schema.encode({"table": table})
        return Coded.checked(in_order_of(schema.names, table, "table"), schema, codes)

    @staticmethod
    def checked(table: Any, schema: Schema, codes: HostArray) -> Coded:
        coded = Coded(table, schema, np.ascontiguousarray(codes.T, np.float64), codes.dtype)
        too_large = (coded.columns > LARGEST) | (coded.columns < -LARGEST)
        coded.refuse(too_large, "is infinite or nearly so", "Make that cell a gap, or rescale.")
        return coded

    @property
    def names(self) -> list[Hashable]:
        return [feature.name for feature in self.schema.features]

    @property
    def are_times(self) -> HostArray:
        return np.array([feature.origin is not None for feature in self.schema.features])

    def types(self, declared: Any = None) -> HostArray:
        """Each column's feature type. Unless declared numeric, zeros and ones are binary."""
        types = np.array([feature.type for feature in self.schema.features], object)
        is_free = [each is None for each in by_column(declared, self.names, None, "types")]
        zeros, ones = self.columns == 0, self.columns == 1
        has_both = zeros.any(axis=1) & ones.any(axis=1)
        has_no_other = (zeros | ones | np.isnan(self.columns)).all(axis=1)
        types[(types == "numeric") & is_free & has_both & has_no_other & ~self.are_times] = "binary"
        return types

    def beside(self, values: Any, name: str, fitted: Feature | None = None) -> HostArray:
        """Read a number or a time for each of the table's rows."""
        column = self.column_beside(values, name)
        codes = (fitted or Feature.fit([column], "numeric")).encode([column])
        return checked_numbers(codes, name, self.columns.shape[1:])

    def column_beside(self, values: Any, name: str) -> Column:
        cells, shape = to_host(as_array(values, name)), self.columns.shape[1:]
        if cells.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, but has shape {cells.shape}.")
        if hasattr(values, "to_frame"):  # Only its dtype tells that a series holds periods.
            cells = read_columns(values.to_frame(), name)[0].cells
        column = from_cells(name, cells)
        if column.type in (None, "nominal"):
            raise TypeError(f"{name} must hold numbers or dates, but has text. Convert it first.")
        return column

    def refuse(self, faults: Array, problem: str, remedy: str) -> None:
        """Name the first of the marked columns, or of the marked cells."""
        if faults.any():
            column, *row = np.unravel_index(faults.argmax(), faults.shape)
            where = f" at row {row[0]}" if row else ""
            raise ValueError(f"Column {self.names[column]!r} {problem}{where}. {remedy}")

    def with_numbers(self, columns: Mapping[int, HostArray]) -> Any:
        """Copy the table with other numbers in the columns at some positions."""
        cells = {j: values.astype(self.dtype, copy=False) for j, values in columns.items()}
        return self.with_cells(cells)

    def with_sources(self, sources: Mapping[int, HostArray], donors: Coded) -> Any:
        """Copy the table, taking some columns' cells from other rows.

        Rows are numbered through the donors' table, and then through this one.
        """
        is_native = is_frame(self.table) and type(self.table) is type(donors.table)
        given, own = donors.cells(is_native), self.cells(is_native)
        cells = {}
        for j, rows in sources.items():
            # A column of nothing but gaps has no dtype worth keeping.
            is_blank = np.isnan(self.columns[j]).all()
            pool = given[j] if is_blank else end_to_end(given[j], own[j])
            cells[j] = getattr(pool, "array", pool)[rows]  # Without pandas' index.
        return self.with_cells(cells)

    def cells(self, as_series: bool) -> list[Any]:
        if as_series:
            return [self.table[name] for name in self.table.columns]
        return [column.cells for column in read_columns(self.table, "table")]

    def with_cells(self, cells: Mapping[int, Any]) -> Any:
        if hasattr(self.table, "iloc"):
            frame = self.table.copy()
            for position, values in cells.items():
                frame.isetitem(position, values)
            return frame.copy() if frame.shape[1] >= MOST_FRAGMENTS else frame
        if is_frame(self.table):
            import polars

            return self.table.with_columns(
                polars.Series(self.table.columns[position], values, nan_to_null=True)
                for position, values in cells.items()
            )
        width = len(self.columns)
        given = read_columns(self.table, "table") if len(cells) < width else []
        columns = [cells[j] if j in cells else given[j].cells for j in range(width)]
        if any(column.dtype.kind not in "biuf" for column in columns):
            is_uniform = len({column.dtype for column in columns}) == 1
            return np.stack(columns, axis=1, dtype=None if is_uniform else object)
        array = np.empty(self.columns.shape[::-1], self.dtype)
        for band in bands_in_cache(*array.shape):
            array[band] = np.transpose([column[band] for column in columns])
        return like_input(array, self.table)


def end_to_end(first: Any, second: Any) -> Any:
    """Join two columns of one library, in a dtype that holds both."""
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    if hasattr(first, "iloc"):
        import pandas

        return pandas.concat([first, second], ignore_index=True)
    import polars

    frames = [series.to_frame("cells") for series in (first, second)]
    return polars.concat(frames, how="vertical_relaxed").to_series()


def observed(column: HostArray) -> HostArray:
    gaps = np.isnan(column)
    return column[~gaps] if gaps.any() else column


def mean_and_deviation(values: HostArray, ddof: int = 0) -> tuple[float, float]:
    """Neither overflows nor underflows on the way. Equal values deviate by exactly 0."""
    least, most = values.min(), values.max()
    if least == most:
        return least, 0.0
    exponent = np.frexp(max(-least, most))[1]
    scaled = np.ldexp(values, -exponent)
    mean = scaled.mean()
    scaled -= mean  # What its rounding leaves, std takes out again.
    return np.ldexp(mean, exponent), np.ldexp(scaled.std(ddof=ddof), exponent)


def z_scores(columns: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Standardise codes. Also gives the means, and the deviations with 1 in place of 0."""
    means, deviations = np.transpose([mean_and_deviation(observed(each)) for each in columns])
    deviations[deviations == 0] = 1
    return (columns - means[:, None]) / deviations[:, None], means, deviations
