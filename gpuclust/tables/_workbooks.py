"""Read a sheet of an Excel or OpenDocument workbook."""

import copy
import io
import re
import warnings
import zipfile
from functools import partial
from itertools import compress
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

from gpuclust._text import listed
from gpuclust.tables import _layout as layout
from gpuclust.tables._columns import Column, as_text, stored_column, typed_table
from gpuclust.tables._files import library, reading
from gpuclust.tables._layout import Record
from gpuclust.tables._table import Source, Table
from gpuclust.tables._writing import as_stored
from gpuclust_kernels.aliases import HostArray

PARTS_NOT_KEPT = {
    "macros": "xl/vbaProject",
    "charts": "xl/charts/",
    "pictures": "xl/media/",
    "slicers": "xl/slicers/",
}
FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >]")


def read_workbook(
    path: Path,
    header: int | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
) -> Table:
    source = Sheet(path, header, sheet)
    columns = dict(zip(source.names, map(column_of, source.grid.T), strict=True))
    table = typed_table(path, source, columns, decimal)
    layout.refuse_totals(table.frame, table.locate)
    return table


def column_of(cells: HostArray) -> Column:
    kinds = set(map(type, cells))
    if kinds <= {float, int, NoneType}:
        return stored_column(pd.Series(cells.astype(float)))
    if bool in kinds:  # Or True would be counted as 1.
        return np.fromiter((str(c) if isinstance(c, bool) else c for c in cells), object)
    return cells


def choose_sheet(path: Path, book: Any, wanted: str | int | None) -> Any:
    """Take the sheet that is asked for, or else the only visible one that holds a table."""
    calamine = library("python_calamine", path)
    sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    load = partial(book.get_sheet_by_name, load_merged_cells=records_merges(path))
    if wanted is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        if isinstance(wanted, str):
            known |= {name.strip().casefold(): name for name in names}
        if (name := known.get(str(wanted).strip().casefold())) is None:
            raise ValueError(f"There is no sheet {wanted!r}. --sheet can be {quoted(names)}.")
        return load(name)
    visible = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
    filled = [sheet for sheet in map(load, visible) if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 2 and sheet.width > 1] or filled
    if len(tables) > 1:
        names = [sheet.name for sheet in tables]
        raise ValueError(f"{path} has tables on the sheets {quoted(names)}. Choose with --sheet.")
    if not tables:
        raise ValueError(f"{path} is empty.")
    return tables[0]


def records_merges(path: Path) -> bool:
    return path.suffix.lower() != ".ods"


def quoted(names: list[str]) -> str:
    return listed(list(map(repr, names)), 20)


def grid_of(sheet: Any, merged: list[Any], error_type: type) -> HostArray:
    """Give the cells from the first filled row and column on, with None for the empty ones."""
    rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
    grid = np.array(rows, object).reshape(sheet.height, sheet.width)
    cells = grid.ravel()
    kinds = np.fromiter(map(type, cells), object, len(cells))
    errors, words = (np.flatnonzero(kinds == np.array(kind)) for kind in (error_type, str))
    cells[errors] = [error.value for error in cells[errors]]
    cells[words[~np.fromiter(map(str.strip, cells[words]), object).astype(bool)]] = None
    for first, last in merged:
        top, left = np.subtract(first, sheet.start)
        if 0 <= top < sheet.height and 0 <= left < sheet.width:
            grid[top : top + last[0] - first[0] + 1, left] = grid[top, left]
    return grid


class Sheet(Source):
    """The cells of a sheet, and the workbook so that a column can be added to a copy of it.

    Attributes
    ----------
    grid
        The rows of data.
    lines
        Their numbers on the sheet.
    """

    def __init__(self, path: Path, header: int | None, wanted: str | int | None) -> None:
        calamine = library("python_calamine", path)
        self.path, self.content = path, path.read_bytes()
        with reading(path, "a workbook", calamine.CalamineError):
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(self.content))
            sheet = choose_sheet(path, book, wanted)
        merged = sheet.merged_cell_ranges if records_merges(path) else []
        self.name = sheet.name
        self.other_sheets = [name for name in book.sheet_names if name != self.name]
        grid = grid_of(sheet, merged, calamine.CellError)
        is_filled = pd.notna(grid)
        if not is_filled.any():
            raise ValueError(f"The sheet {self.name!r} is empty. Choose another with --sheet.")
        self.free_column = max([sheet.end[1], *(last[1] for _, last in merged)]) + 2
        lines = np.flatnonzero(is_filled.any(axis=1)) + sheet.start[0] + 1
        grid = grid[is_filled.any(axis=1)]

        def record(index: int) -> Record:
            return Record(int(lines[index]), [as_text(cell).strip() for cell in grid[index]])

        extent = layout.find_extent(lines, record, header, self.on_row)
        self.header_line, self.has_header = extent.header, extent.header > 0
        self.notes = extent.notes
        if self.other_sheets:
            self.notes = [f"The table is that on the sheet {self.name!r}.", *extent.notes]
        top = extent.first - self.has_header
        is_used = pd.notna(grid[top : extent.stop]).any(axis=0)
        names = grid[top, is_used] if self.has_header else [None] * is_used.sum()
        self.names = layout.unique_names(map(as_text, names))
        self.grid = grid[extent.first : extent.stop, is_used]
        self.lines = lines[extent.first : extent.stop]
        self.pad_codes(np.flatnonzero(is_used) + sheet.start[1])

    @property
    def is_office_xml(self) -> bool:
        is_named_so = self.path.suffix.lower() in (".xlsx", ".xlsm")
        return is_named_so and zipfile.is_zipfile(io.BytesIO(self.content))

    def open(self, read_only: bool) -> Any:
        openpyxl = library("openpyxl", self.path)
        with warnings.catch_warnings(action="ignore"):
            return openpyxl.load_workbook(io.BytesIO(self.content), read_only, data_only=True)

    def pad_codes(self, positions: HostArray) -> None:
        """Excel keeps the postcode 01234 as 1234 with the format 00000, which calamine ignores."""
        if not self.is_office_xml:
            return
        styles = zipfile.Path(io.BytesIO(self.content), "xl/styles.xml")
        if not styles.exists() or not re.search(rb'formatCode="000+"', styles.read_bytes()):
            return
        line = int(self.lines[0])
        (cells,) = self.open(read_only=True)[self.name].iter_rows(line, line, 1, positions[-1] + 1)
        for column, position in zip(self.grid.T, positions, strict=True):
            if re.fullmatch("000+", zeros := cells[position].number_format or ""):
                digits = [as_text(cell) for cell in column]
                is_code = np.array(list(map(str.isdecimal, digits)))
                column[is_code] = [code.zfill(len(zeros)) for code in compress(digits, is_code)]

    def on_row(self, line: int) -> str:
        return f"row {line} of sheet {self.name!r}"

    def locate(self, row: int) -> str:
        return self.on_row(self.lines[row])

    def cells(self, frame: pd.DataFrame, only_text: bool) -> pd.DataFrame:
        def typed(name: str, cells: HostArray) -> pd.Series:
            if frame[name].dtype.kind in "fM":  # As objects, 2 beside 1.5 is not written as 2.0.
                return frame[name].astype(object) if only_text else as_stored(frame[name])
            return pd.Series(cells, dtype=object)

        return pd.DataFrame({n: typed(n, c) for n, c in zip(self.names, self.grid.T, strict=True)})

    def can_extend(self, suffix: str) -> bool:
        return suffix == ".xlsx" and self.is_office_xml

    def losses(self, suffix: str) -> list[str]:
        if suffix != ".xlsx":
            return []
        if not self.is_office_xml:
            others = f", or the sheets {quoted(self.other_sheets)}" if self.other_sheets else ""
            return [f"The output has the table's values, without formulas or formats{others}."]
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            parts, losses = archive.namelist(), []
            sheets = (archive.read(part) for part in parts if part.startswith("xl/worksheets/"))
            if any(map(FORMULA_TAG.search, sheets)):
                losses.append("Formulas are replaced by their last saved results, on every sheet.")
        if lost := [
            kind for kind, start in PARTS_NOT_KEPT.items() if any(start in part for part in parts)
        ]:
            losses.append(f"These may be missing or changed in the output: {listed(lost)}.")
        return losses

    def extend(self, path: Path, name: str, labels: HostArray) -> None:
        """Keep the formats, titles and other sheets. A formula is replaced by its result.

        Kept as a formula it would lose that result, and look empty to all but a spreadsheet.
        """
        book = self.open(read_only=False)
        sheet = book[self.name]
        if self.has_header:
            cell = sheet.cell(self.header_line, self.free_column, name)
            cell.font = copy.copy(sheet.cell(self.header_line, self.free_column - 1).font)
            self.widen_filters(sheet, name)
        for row in np.flatnonzero(labels >= 0):
            sheet.cell(int(self.lines[row]), self.free_column, int(labels[row]))
        book.save(path)

    def widen_filters(self, sheet: Any, name: str) -> None:
        """Sorting by a filter or in a table moves only its own columns, so the labels join it."""
        worksheet = library("openpyxl.worksheet.table", self.path)
        ranges = library("openpyxl.worksheet.cell_range", self.path)

        def widen(area: Any) -> bool:
            if area is None or not re.fullmatch(r"[A-Z]+\d+:[A-Z]+\d+", area.ref or ""):
                return False
            cells = ranges.CellRange(area.ref)
            if (cells.min_row, cells.max_col) != (self.header_line, self.free_column - 1):
                return False
            cells.expand(right=1)
            area.ref = cells.coord
            return True

        widen(sheet.auto_filter)
        for table in filter(widen, sheet.tables.values()):
            widen(table.autoFilter)
            number = max(column.id for column in table.tableColumns) + 1
            table.tableColumns.append(worksheet.TableColumn(number, name=name))
