"""Files, frames and arrays in one form: named columns of numbers, dates or text."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, takewhile
from numbers import Integral
from typing import Any

import numpy as np

from gpuclust._core import excerpt, is_frame, listed, refuse_dask, require_table_shape
from gpuclust._core.options import ignoring, when_fitting
from gpuclust._frames.column_types import Column, from_series
from gpuclust._frames.columns import positions_by_name, read_columns
from gpuclust.analysis.input.vectors import VectorError, stacked
from gpuclust.analysis.options import Options, as_word
from gpuclust.tables import Table, read
from gpuclust.tables.headings import count_headings
from gpuclust.tables.source import TableSource
from gpuclust_kernels.runtime import HostArray

NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")
"""What Polars, pandas, readr and Arrow call a column that had no name."""

NUMBERED = re.compile(r".*\d]?")
"""The names of coordinates: pixel7, v[7], or column 7 of an array."""

SAMPLED_ROWS = 100


class InMemory(TableSource):
    def locate(self, row: int) -> str:
        return f"row {row}"

    def advice_on_marks(self) -> str:
        return "Convert the column to numbers."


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
        Why some columns, which hold only NaN here, could not be read at all.
    index
        The labels of a pandas frame's rows.
    index_columns
        The columns that hold such labels, as a saved frame has them.
    vectors
        For each column of vectors, the names of its components, which take its place in `columns`.
    """

    columns: dict[str, Column]
    has_names: bool = True
    is_array: bool = False
    problems: dict[str, str] = field(default_factory=dict)
    locate: Callable[[int], str] = InMemory().locate
    notes: Sequence[str] = ()
    unreadable: dict[str, str] = field(default_factory=dict)
    index: Column | None = None
    index_columns: Sequence[str] = ()
    vectors: dict[str, list[str]] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.columns.values())).cells)

    @cached_property
    def blank_rows(self) -> HostArray:
        is_blank = np.ones(self.n_rows, bool)
        for column in self.columns.values():
            if not (is_blank := is_blank & column.missing).any():
                break
        return is_blank

    @cached_property
    def headings(self) -> list[str]:
        """The columns as the user sees them, with each column of vectors as one."""
        whole = {part: name for name, parts in self.vectors.items() for part in parts}
        return list(dict.fromkeys(whole.get(name, name) for name in self.columns))

    def find(self, wanted: Hashable) -> str:
        """Go by name, in any letter case, or else by position: 0 or "1" is the first column."""
        names = self.headings
        if str(wanted) in self.columns or str(wanted) in self.vectors:
            return str(wanted)
        if isinstance(wanted, Integral) and -len(names) <= int(wanted) < len(names):
            return names[int(wanted)]
        if len(matches := [name for name in names if folded(name) == folded(str(wanted))]) == 1:
            return matches[0]
        if isinstance(wanted, str) and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise ValueError(
            f"There is no column {excerpt(repr(wanted))}. The columns are {listed(names, 30)}."
        )

    def find_all(self, wanted: Iterable[Hashable]) -> list[str]:
        """A column of vectors stands for all its components."""
        return [part for name in map(self.find, wanted) for part in self.vectors.get(name, [name])]

    def by_column(self, given: Mapping[Hashable, Any]) -> dict[str, Any]:
        return {name: value for wanted, value in given.items() for name in self.find_all([wanted])}

    def require_readable(self, name: str) -> None:
        if name in self.unreadable:
            raise TypeError(self.unreadable[name])
        if name in self.problems and self.columns[name].missing.all():
            raise ValueError(self.problems[name])

    def places(self, rows: HostArray) -> str:
        rest = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        return ", ".join(self.locate(row) for row in rows[:5].tolist()) + rest

    def refuse(self, column: Column, faults: HostArray, complaint: str) -> None:
        if faults.any():
            row = int(faults.argmax())
            place, cell = self.locate(row), as_word(column.cells[row])[:40]
            raise ValueError(f"The column {column.name!r} has {cell!r} in {place}, {complaint}")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().removeprefix("# ")).casefold()


def open_table(table: Any) -> Any:
    return read(table) if isinstance(table, str | os.PathLike) else table


def read_sheet(table: Any, labelled: Collection[str] = ()) -> Sheet:
    """The columns in `labelled` are not taken for vectors."""
    if isinstance(table, Table):
        sheet = read_frame(table.frame, table.locate, labelled)
        return replace(
            sheet,
            has_names=table.has_header,
            is_array=table.same_unit,
            problems=table.problems,
            notes=table.notes,
            index_columns=[*sheet.index_columns, *table.index_columns],
        )
    table = table.to_frame() if hasattr(table, "to_frame") and not is_frame(table) else table
    if is_frame(table):
        sheet = replace(read_frame(table, InMemory().locate, labelled), index=index_of(table))
        dtypes = zip(map(str, table.columns), map(str, table.dtypes), strict=True)
        settled = {name for name, dtype in dtypes if dtype.lower().startswith("categor")}
    else:
        found = [replace(c, name=f"column {c.name}") for c in read_columns(table, "table")]
        is_array = all(each.holds_numbers for each in found)
        sheet, settled = Sheet(by_name(found), False, is_array), set()
    texts = [
        each for name, each in sheet.columns.items() if name not in settled and each.holds_text
    ]
    retyped, problems = as_from_file(texts)
    return replace(sheet, columns=sheet.columns | retyped, problems=problems)


def read_frame(frame: Any, locate: Callable[[int], str], labelled: Collection[str]) -> Sheet:
    """A column of other things than cells or vectors is an error only once it is needed."""
    refuse_dask(frame, "table")
    require_table_shape(frame.shape, "table")
    names = list(positions_by_name(frame, "table"))
    columns, unreadable, vectors = [], {}, {}
    for name in names:
        try:
            found = read_series(str(name), frame[name], locate, str(name) in labelled)
        except TypeError as error:
            found = [Column(str(name), np.full(len(frame), np.nan), "numeric")]
            cause = f"The column {name!r} {error}" if isinstance(error, VectorError) else error
            advice = when_fitting(f" To leave it out, pass {ignoring(name)}.")
            unreadable[str(name)] = f"{cause}{advice}"
        if found[0].name != str(name):
            vectors[str(name)] = [str(column.name) for column in found]
        columns += found
    has_names = not all(isinstance(name, Integral) for name in names)
    sheet = Sheet(
        by_name(columns), has_names, locate=locate, unreadable=unreadable, vectors=vectors
    )
    return replace(sheet, index_columns=former_index(columns))


def former_index(columns: Sequence[Column]) -> list[str]:
    """The first columns, if they had no names or `reset_index` numbered them from level_0."""
    levels = (f"level_{number}" for number in count())

    def is_nameless(column: Column) -> bool:
        if NO_NAME.fullmatch(str(column.name)):
            return True
        return column.name == next(levels) and not has_fractions(column)

    names = [str(column.name) for column in takewhile(is_nameless, columns)]
    return names if len(names) < len(columns) else []


def has_fractions(column: Column) -> bool:
    return column.cells.dtype.kind == "f" and bool((column.cells % 1 > 0).any())


def read_series(
    name: str, series: Any, locate: Callable[[int], str], is_labels: bool
) -> list[Column]:
    """One column, or one for each component of its vectors."""
    matrix = None
    if not is_labels and (cells := compound_cells(series)) is not None:
        matrix = stacked(cells, locate)
    if matrix is None:
        return [from_series(name, series)]
    return [Column(f"{name}[{j}]", part, "numeric") for j, part in enumerate(matrix.T)]


def compound_cells(series: Any) -> HostArray | None:
    """The cells of a column, unless its type or its first cell rules vectors out."""
    if is_pandas := hasattr(series, "iloc"):
        may_be = series.dtype.kind in "OU" and not hasattr(series.dtype, "categories")
    else:
        may_be = type(series.dtype).__name__ in ("List", "Array", "String", "Object")
    first = next(iter(series.head(1)), None) if may_be else None
    if not may_be or (isinstance(first, str) and first[:1].isalnum()):
        return None
    cells = series.to_numpy(object, na_value=None) if is_pandas else series.to_numpy()
    return cells if cells.ndim == 1 else np.fromiter(cells, object, len(cells))


def refuse_headings(sheet: Sheet, options: Options, is_file: bool) -> None:
    """A frame that was read from a survey's export starts with its question texts and codes."""
    if any(
        each.cells.dtype != object and not each.missing[:1].all() for each in sheet.columns.values()
    ):
        return
    columns = [column.cells[:SAMPLED_ROWS].tolist() for column in sheet.columns.values()]
    rows = [["" if c is None else as_word(c) for c in row] for row in zip(*columns, strict=True)]
    if not options.verbatim and (n_texts := count_headings(rows, must_be_sure=False)):
        remedy = "Delete that text." if is_file else f"Leave it out, as table[{n_texts}:] does."
        raise ValueError(
            f"The text in {sheet.places(np.arange(n_texts))} seems to describe the columns, as "
            f"questions or units do. {remedy} If it is data, pass {options.flag('verbatim', True)}."
        )


def index_of(table: Any) -> Column | None:
    is_labelled = hasattr(table, "iloc") and table.index.inferred_type in ("string", "integer")
    return from_series("index", table.index.to_series()) if is_labelled else None


def by_name(columns: Iterable[Column]) -> dict[str, Column]:
    named: dict[str, Column] = {}
    for column in columns:
        if (name := str(column.name)) in named:
            raise ValueError(f"The table has several columns named {name!r}. Rename them.")
        named[name] = replace(column, name=name)
    return named


def as_from_file(texts: list[Column]) -> tuple[dict[str, Column], dict[str, str]]:
    """Read text as a file's would be read: NA as missing, and numbers as numbers."""
    if not texts:
        return {}, {}
    from gpuclust.tables.columns import typed_frame

    frame, problems = typed_frame(InMemory(), {str(each.name): each.cells for each in texts}, None)
    return by_name(read_columns(frame, "table")), problems


def as_dates(column: Column) -> Column:
    """Read text in the forms of ISO 8601. Others may have the day or the month first."""
    import pandas as pd

    times = pd.to_datetime(pd.Series(column.cells), format="ISO8601", errors="coerce", utc=True)
    return from_series(column.name, times.dt.tz_localize(None))


def as_labels(column: Column) -> Column:
    """Write the cells as text, so that 1, 1.0 and "1" are one category in any kind of table."""
    filled = column.cells[column.filled]
    found = (filled.astype(bool) if column.type == "binary" else filled).tolist()
    words = {cell: as_word(cell) for cell in set(found)}
    cells = np.full(len(column.cells), None, object)
    cells[column.filled] = [words[cell] for cell in found]
    return Column(column.name, cells, "nominal", tuple(map(as_word, column.levels)))
