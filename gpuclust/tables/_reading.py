"""Choose the reader for a file."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from pathlib import Path

from gpuclust._core.files import FilePath
from gpuclust._core.options import option
from gpuclust.tables.table import Table

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
DELIMITER_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}


def read(
    path: FilePath,
    *,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Table:
    """Read a CSV, Excel, Parquet, SPSS or NumPy file as a table.

    Where the file could be misread, the error says which option settles it.

    Parameters
    ----------
    path
        A workbook (.xlsx, .xlsm, .xlsb, .xls, .ods), Parquet under any name, SPSS data (.sav,
        .zsav) or an array (.npy). Any other file is delimited text, packed if it ends with .gz, or
        a PHYLIP distance matrix.
    header
        The line or row that names the columns, counted from 1, or 0 if none does. By default it is
        found, below any titles.
    delimiter
        One character, "tab" or "space". By default it is found.
    decimal : {"point", "comma", ".", ","}, optional
        The decimal mark of numbers that are written as text. By default the numbers must show it.
    encoding
        Of delimited text, by default UTF-8; or of SPSS data, which by default names its own.
    sheet
        Its name, or its number from 1. Needed if several sheets hold tables.

    Returns
    -------
    Table
        With the data as the pandas `frame`, `notes` on what was assumed, and `write`.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> from gpuclust import tables
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "flats.csv")
    ...     pd.DataFrame({"area": [1.5, 2.25], "rooms": [3, 4]}).to_csv(path, index=False)
    ...     tables.read(path).frame.to_dict("list")
    {'area': [1.5, 2.25], 'rooms': [3.0, 4.0]}
    """
    if "\n" in str(path := Path(path)) and not os.path.lexists(path):
        raise ValueError("A table's text was given in place of its path. Save it to a file first.")
    if header is not None and (type(header) is bool or header < 0):
        raise ValueError(
            f"{option('header')} must be a line from 1, or 0 for none, not {header!r}."
        )
    if decimal is not None and decimal not in DECIMAL_MARKS:
        raise ValueError(f"{option('decimal')} must be point or comma, not {decimal!r}.")
    if delimiter is not None:
        delimiter = DELIMITER_NAMES.get(delimiter, delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError(
                f"{option('delimiter')} must be one character, tab or space, not {delimiter!r}."
            )
    options = {
        "header": header,
        "delimiter": delimiter,
        "decimal": decimal and DECIMAL_MARKS[decimal],
        "encoding": encoding,
        "sheet": sheet,
    }
    given = {name: value for name, value in options.items() if value is not None}
    reader = reader_for(path)
    if unused := given.keys() - inspect.signature(reader).parameters:
        raise ValueError(f"{option(min(unused))} does not apply to {path}. Leave it out.")
    return reader(path, **given)


def reader_for(path: Path) -> Callable[..., Table]:
    from gpuclust.tables import _delimited, _stored, _workbooks, parquet

    match path.suffix.lower():
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            return _workbooks.read_workbook
        case suffix if suffix in parquet.SUFFIXES or parquet.is_parquet(path):
            return parquet.read_parquet
        case ".sav" | ".zsav":
            return _stored.read_spss
        case ".npy":
            return _stored.read_array
    return _delimited.read_delimited
