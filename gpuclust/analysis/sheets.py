"""Files, frames and arrays in one form: named columns of numbers, dates or text."""

import os
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust._columns import Column, from_pandas, from_polars, positions_by_name, read_columns
from gpuclust._inputs import is_frame, refuse_dask, require_table_shape
from gpuclust._text import listed
from gpuclust.analysis.options import as_word
from gpuclust.tables import Table, read
from gpuclust.tables._table import Source
from gpuclust_kernels.aliases import HostArray


class InMemory(Source):
    def locate(self, row: int) -> str:
        return f"row {row}"


@dataclass(frozen=True)
class Sheet:
    """A table to analyse.

    Attributes
    ----------
    has_names
        False if the columns are only numbered.
    is_array
        Whether it is a bare array of numbers.
    problems
        Why some columns could not be read as numbers.
    locate
        Says where a row is.
    notes
        Remarks on how the cells were read.
    unreadable
        Why some columns, which hold only gaps here, could not be read at all.
    index
        The labels of a pandas frame's rows.
    """

    columns: dict[str, Column]
    has_names: bool = True
    is_array: bool = False
    problems: dict[str, str] = field(default_factory=dict)
    locate: Callable[[int], str] = InMemory().locate
    notes: Sequence[str] = ()
    unreadable: dict[str, str] = field(default_factory=dict)
    index: Column | None = None

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.columns.values())).cells)

    def find(self, wanted: Hashable) -> str:
        """Go by name, in any letter case, or else by position: 0 or "1" is the first column."""
        names = list(self.columns)
        if str(wanted) in self.columns:
            return str(wanted)
        if isinstance(wanted, Integral) and -len(names) <= int(wanted) < len(names):
            return names[int(wanted)]
        if len(matches := [name for name in names if folded(name) == folded(str(wanted))]) == 1:
            return matches[0]
        if isinstance(wanted, str) and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise ValueError(f"There is no column {wanted!r}. The columns are {listed(names, 30)}.")

    def require_readable(self, name: str) -> None:
        if name in self.unreadable:
            raise TypeError(self.unreadable[name])

    def places(self, rows: HostArray) -> str:
        rest = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        return ", ".join(self.locate(row) for row in rows[:5].tolist()) + rest

    def refuse(self, column: Column, faults: HostArray, complaint: str) -> None:
        if faults.any():
            row = int(faults.argmax())
            place, cell = self.locate(row), as_word(column.cells[row])[:40]
            raise ValueError(f"The column {column.name!r} has {cell!r} in {place}, {complaint}")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def open_table(table: Any) -> Any:
    return read(table) if isinstance(table, str | os.PathLike) else table


def read_sheet(table: Any) -> Sheet:
    if isinstance(table, Table):
        columns = by_name(read_columns(table.frame, "table"))
        layout = table.has_header, table.same_unit
        return Sheet(columns, *layout, table.problems, table.locate, table.notes)
    if is_frame(table):
        found, unreadable = read_frame(table)
        has_names = not all(isinstance(column.name, Integral) for column in found)
        is_settled = [str(dtype).lower().startswith("categor") for dtype in table.dtypes]
    else:
        found = [replace(c, name=f"column {c.name}") for c in read_columns(table, "table")]
        unreadable = {}
        has_names, is_settled = False, [False] * len(found)
    columns = by_name(found)
    pairs = zip(columns.values(), is_settled, strict=True)
    texts = [column for column, settled in pairs if not settled and holds_text(column)]
    retyped, problems, notes = as_from_file(texts)
    is_array = not is_frame(table) and all(map(holds_numbers, found))
    sheet = Sheet(columns | retyped, has_names, is_array, problems)
    return replace(sheet, notes=notes, unreadable=unreadable, index=index_of(table))


def read_frame(frame: Any) -> tuple[list[Column], dict[str, str]]:
    """A column of lists is an error only once it is needed, so that it can be ignored."""
    refuse_dask(frame, "table")
    require_table_shape(frame.shape, "table")
    columns, unreadable = [], {}
    read_series = from_pandas if hasattr(frame, "iloc") else from_polars
    for name in positions_by_name(frame, "table"):
        try:
            columns.append(read_series(name, frame[name]))
        except TypeError as error:
            columns.append(Column(name, np.full(len(frame), np.nan), "numeric"))
            unreadable[str(name)] = f"{error} To leave it out, pass ignore={[name]!r}."
    return columns, unreadable


def index_of(table: Any) -> Column | None:
    is_labelled = hasattr(table, "iloc") and table.index.inferred_type == "string"
    return from_pandas("index", table.index.to_series()) if is_labelled else None


def by_name(columns: Iterable[Column]) -> dict[str, Column]:
    named: dict[str, Column] = {}
    for column in columns:
        if (name := str(column.name)) in named:
            raise ValueError(f"The table has several columns named {name!r}. Rename them.")
        named[name] = replace(column, name=name)
    return named


def holds_numbers(column: Column) -> bool:
    return column.type in ("numeric", "binary") and column.cells.dtype.kind not in "mM"


def holds_text(column: Column) -> bool:
    return column.type in ("nominal", None) and any(isinstance(cell, str) for cell in column.cells)


def as_from_file(texts: list[Column]) -> tuple[dict[str, Column], dict[str, str], Sequence[str]]:
    """Read text as a file's would be read: with its marks for gaps, and numbers as numbers."""
    if not texts:
        return {}, {}, ()
    from gpuclust.tables._columns import typed_table

    table = typed_table(Path(), InMemory(), {str(each.name): each.cells for each in texts}, None)
    return by_name(read_columns(table.frame, "table")), table.problems, table.notes


def as_labels(column: Column) -> Column:
    """Write the cells as text, so that 1, 1.0 and "1" are one category in any kind of table."""
    filled = column.cells[~column.gaps]
    found = (filled.astype(bool) if column.type == "binary" else filled).tolist()
    words = {cell: as_word(cell) for cell in set(found)}
    cells = np.full(len(column.cells), None, object)
    cells[~column.gaps] = [words[cell] for cell in found]
    return Column(column.name, cells, "nominal", tuple(map(as_word, column.levels)))


def without(column: Column, missing_values: Sequence[float]) -> Column:
    """Turn the numbers that stand for gaps into gaps."""
    if not missing_values or column.type != "numeric" or not holds_numbers(column):
        return column
    numbers = column.cells.astype(np.float64)
    return replace(column, cells=np.where(np.isin(numbers, missing_values), np.nan, numbers))
