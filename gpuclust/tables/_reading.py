"""Choose the reader for a file."""

from pathlib import Path

from gpuclust.tables._files import FilePath
from gpuclust.tables._table import Table

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


def read(
    path: FilePath,
    *,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Table:
    """Read a table from a file."""
    from gpuclust.tables._delimited import read_delimited

    mark = decimal and DECIMAL_MARKS[decimal]
    return read_delimited(Path(path), header, delimiter, mark, encoding or "utf-8")
