"""Make a square table of distances that a file lists in another form."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gpuclust.tables._layout import unique_names
from gpuclust.tables._stored import StoredCells
from gpuclust.tables.table import Table
from gpuclust_kernels.runtime import HostArray


def square_frame(names: Sequence[str], D: HostArray) -> pd.DataFrame:
    """A column of the objects' names, and then one of distances for each object."""
    *headings, corner = unique_names([*names, "name"])
    frame = pd.DataFrame(D, columns=headings, copy=False)
    frame.insert(0, corner, pd.Categorical(names))
    return frame


def square_table(path: Path, names: Sequence[str], D: HostArray) -> Table:
    """Its output lists the objects with their clusters."""
    frame = square_frame(names, D)
    return Table(path, frame, StoredCells(frame.iloc[:, :1]))


def list_table(path: Path, heading: str, names: Sequence[str]) -> Table:
    """Its output lists these names with their clusters."""
    frame = pd.DataFrame({heading: pd.Categorical(names)})
    return Table(path, frame, StoredCells(frame))
