"""Write a table's cells in another format than the one they came in."""

from pathlib import Path

import numpy as np
import pandas as pd

from gpuclust.tables._table import Source, Table
from gpuclust_kernels.aliases import HostArray

DELIMITERS_BY_SUFFIX = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}


def require_format(path: Path, frame: pd.DataFrame) -> None:
    if path.suffix.lower() not in DELIMITERS_BY_SUFFIX:
        raise ValueError(f"{path} is of no kind that can be written. End it with .csv or .tsv.")


def as_stored(column: pd.Series) -> pd.Series:
    """Turn whole numbers back into integers, so that 3 is not written as 3.0."""
    values = column.dropna().to_numpy()
    is_whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return column.astype("Int64") if is_whole else column


def write_cells(path: Path, suffix: str, table: Table, source: Source, labels: HostArray) -> None:
    cells = source.cells(table.frame, as_text=True)
    cells = cells.assign(**{table.label_name: pd.Series(labels, dtype="Int64").mask(labels < 0)})
    cells.to_csv(path, sep=DELIMITERS_BY_SUFFIX[suffix], index=False)
