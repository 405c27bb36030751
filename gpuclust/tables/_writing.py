"""Write a table's cells in another format than the one they came in."""

import datetime
import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.tables.columns import LARGEST_EXACT_INTEGER, as_text
from gpuclust.tables.numbers import is_number
from gpuclust.tables.opening import library
from gpuclust.tables.source import TableSource
from gpuclust_kernels.runtime import HostArray

DELIMITERS_BY_SUFFIX = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}
SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL_LENGTH, SHEET_DIGITS = 1_048_576, 16_384, 32_767, 15
FORMULA = re.compile(r"\s*(?:[=@].|[-+].*(?:[^\W\d]|\(|[-+*/^&<>=]\s*\d))", re.DOTALL)
UNFIT_FOR_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def require_format(path: Path, frame: pd.DataFrame, can_extend: bool) -> None:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        library("openpyxl", path)
    elif suffix not in (".parquet", *DELIMITERS_BY_SUFFIX) and not can_extend:
        raise ValueError(f"The name {path} must end with .csv, .tsv, .xlsx or .parquet.")
    if suffix == ".xlsx" and (len(frame) >= SHEET_ROWS or frame.shape[1] >= SHEET_COLUMNS):
        raise ValueError(
            f"A sheet holds at most {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns. Write .csv "
            "or .parquet instead."
        )


def as_stored(column: pd.Series) -> pd.Series:
    """Turn whole numbers back into integers, so that 3 is not written as 3.0."""
    if column.dtype.kind != "f":
        return column
    values = column.dropna().to_numpy(float)
    is_whole = (np.abs(values) < LARGEST_EXACT_INTEGER).all() and (values == values.round()).all()
    return column.astype("Int64") if is_whole else column


def write_cells(
    path: Path, source: TableSource, frame: pd.DataFrame, name: str, labels: HostArray
) -> None:
    suffix = path.suffix.lower()
    cells = source.cells(frame, only_text=suffix in DELIMITERS_BY_SUFFIX)
    cells = pd.concat(
        [cells, pd.Series(labels, name=name).astype("Int64").mask(labels < 0)], axis=1
    )
    if suffix == ".xlsx":
        write_workbook(path, cells)
    elif suffix == ".parquet":
        write_parquet(path, cells)
    else:
        write_delimited(path, cells, DELIMITERS_BY_SUFFIX[suffix], source.is_text)


def write_delimited(path: Path, cells: pd.DataFrame, delimiter: str, was_text: bool) -> None:
    if not was_text:
        columns = {
            name: column.astype(object).map(as_plain_text)
            for name, column in cells.items()
            if column.dtype.kind == "O"
        }
        cells = pd.DataFrame(dict(cells.items()) | columns).rename(columns=as_plain_text)
    cells.to_csv(path, sep=delimiter, index=False, lineterminator="\n")
    if b"\r" in path.read_bytes():  # csv may quote a cell only for the line end's characters.
        cells.to_csv(path, sep=delimiter, index=False, lineterminator="\r\n")


def as_plain_text(cell: object) -> str:
    """Put an apostrophe before text that a spreadsheet would run on opening a CSV file."""
    if isinstance(cell, str) and FORMULA.match(cell) and not is_number(cell.strip()):
        return "'" + cell
    return as_text(cell)


def write_parquet(path: Path, cells: pd.DataFrame) -> None:
    """A Parquet column has one type, so a mixed one becomes text."""
    mixed = {
        name: column.map(as_text, na_action="ignore")
        for name, column in cells.items()
        if pd.api.types.infer_dtype(column).startswith("mixed")
    }
    pd.DataFrame(dict(cells.items()) | mixed).to_parquet(path, engine="pyarrow", index=False)


def write_workbook(path: Path, cells: pd.DataFrame) -> None:
    openpyxl = library("openpyxl", path)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("clusters")
    sheet.freeze_panes = "A2"

    def typed_cell(text: str, data_type: str) -> Any:
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = data_type
        return cell

    def sheet_cell(value: object) -> Any:
        if isinstance(value, float) and math.isfinite(value) and float(f"{value:.16g}") != value:
            return typed_cell(repr(value), "n")  # openpyxl would write only 16 digits.
        if value is None or fits_a_sheet(value):
            return value
        text = UNFIT_FOR_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", as_text(value))
        if len(text) > SHEET_CELL_LENGTH:
            sheet.close()
            raise ValueError(
                f"A cell of a sheet holds at most {SHEET_CELL_LENGTH:,} characters, too few for "
                f"the one that starts {text[:30]!r}. Write .csv or .parquet instead."
            )
        return typed_cell(text, "s")  # Or =1+1 would be a formula, and #N/A an error.

    for row in [cells.columns, *cells.astype(object).to_numpy(na_value=None)]:
        sheet.append(list(map(sheet_cell, row)))
    book.save(path)


def fits_a_sheet(value: object) -> bool:
    """Whether a sheet can hold this as a number or a date, with nothing lost."""
    if isinstance(value, datetime.date):
        return value.year >= 1900 and getattr(value, "tzinfo", None) is None
    if isinstance(value, datetime.timedelta):  # A sheet shows a negative one as ####.
        return value >= datetime.timedelta(0) and not value.microseconds % 1000
    if isinstance(value, Decimal):
        return len(value.normalize().as_tuple().digits) <= SHEET_DIGITS
    if isinstance(value, int):
        return abs(value) < 10**SHEET_DIGITS
    return isinstance(value, float) and math.isfinite(value)
