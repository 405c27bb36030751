"""A table that was read from a file, and that can be written back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import counted
from gpuclust._core.files import FilePath, replacing, require_writable
from gpuclust._core.reprs import short_repr
from gpuclust._stored.marking import stored
from gpuclust.tables.source import TableSource

if TYPE_CHECKING:
    import pandas as pd


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a file, as `read` returns them.

    Attributes
    ----------
    path
        The file.
    frame
        One row for each row of data. Numbers are float64, stored dates datetime64, labelled values
        categorical, and the rest is stripped text. A column of numbers with stray words holds
        floats and strs. Durations are timedelta64, and Parquet's lists of numbers are arrays.
    problems
        Why a column that seems to hold numbers was left as text or empty, by its name.
    notes
        Sentences on what was assumed about the file, such as the line of the header.
    same_unit
        Whether the file is a bare array, whose columns presumably share one unit.
    """

    path: Path
    frame: pd.DataFrame = field(repr=False)
    _source: TableSource = field(repr=False)
    problems: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    same_unit: bool = False
    _working_folder: Path = field(default_factory=Path.cwd, repr=False)

    @property
    def has_header(self) -> bool:
        """Whether the file names its columns."""
        return self._source.has_header

    @property
    def index_columns(self) -> Sequence[str]:
        """The columns that only label the rows, as the index of a saved frame does."""
        return self._source.index_columns

    @property
    def label_name(self) -> str:
        """The column that `write` adds: cluster, or cluster_2 and so on if that is taken."""
        taken = {name.lower() for name in self.frame.columns}
        names = ("cluster" if number == 1 else f"cluster_{number}" for number in count(1))
        return next(name for name in names if name not in taken)

    def locate(self, row: int) -> str:
        """Say where a row of `frame` is in the file, as in "line 12"."""
        return self._source.locate(row)

    def check_output(self, path: FilePath) -> None:
        """Raise the ValueError that `write` would, before any work is done for it."""
        from gpuclust.tables._writing import require_format

        path = Path(path)
        require_writable(path, self._working_folder / self.path)
        require_format(path, self.frame, self._source.can_extend(path.suffix.lower()))

    def write(self, path: FilePath, labels: ArrayLike) -> list[str]:
        """Write the file's cells as they were typed, and one more column.

        Parameters
        ----------
        path
            Its suffix sets the format. The file appears whole or not at all.
        labels : integers of shape (n_rows,)
            Each row's cluster, or -1 for an empty cell.

        Returns
        -------
        list of str
            Sentences on what the input has and the output lacks, such as macros.
        """
        from gpuclust.tables._writing import write_cells

        labels, suffix = np.asarray(labels), Path(path).suffix.lower()
        if labels.dtype.kind not in "iu" or labels.shape != (len(self.frame),):
            raise ValueError(
                f"labels must be {counted(len(self.frame), 'integer')}, one for each row, but has "
                f"shape {labels.shape} and dtype {labels.dtype}."
            )
        self.check_output(path)
        with replacing(path) as draft:
            if self._source.can_extend(suffix):
                self._source.extend(draft, self.label_name, labels)
            else:
                write_cells(draft, self._source, self.frame, self.label_name, labels)
        return self._source.losses(suffix)


def typed_table(
    path: Path,
    source: TableSource,
    columns: Mapping[str, Any],
    decimal: str | None,
    seen_marks: Iterable[str] = (),
) -> Table:
    from gpuclust.tables.columns import typed_frame  # It loads pandas.

    frame, problems = typed_frame(source, columns, decimal, seen_marks)
    return Table(path, frame, source, problems, list(source.notes))
