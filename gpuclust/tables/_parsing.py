"""Parse records into cells with Arrow's CSV reader, and cells into plain numbers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpuclust.tables import numbers
from gpuclust.tables._records import Records
from gpuclust.tables.columns import LARGEST_EXACT_INTEGER
from gpuclust_kernels.runtime import HostArray, run_tasks, spans

BLOCK_BYTES, CELLS_PER_TASK = 1 << 21, 1 << 18

FEWEST_BLOCK_ROWS = 500
"""Arrow spends as long on setting up a column as on about half as many of its cells."""

NO_MARK = "\x01"
"""As the decimal mark, this lets only integers through."""

NA_VALUES = sorted({case(na) for na in numbers.MISSING for case in (str, str.upper)})


def parse_cells(records: Records, rows: slice, n_columns: int) -> list[Any]:
    """The first columns of some records, as Arrow's text. An empty cell is null."""

    def parse_block(block: slice) -> Any:
        width = max(n_columns, int(records.widths[block].max()))
        text, names = records.as_grid(block, width), list(map(str, range(width)))
        return csv.read_csv(
            pa.py_buffer(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=records.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                include_columns=names[:n_columns],
            ),
        )

    height = max(FEWEST_BLOCK_ROWS, len(records.widths) * BLOCK_BYTES // len(records.data))
    return pa.concat_tables(run_tasks(parse_block, spans(rows.stop, height, rows.start))).columns


def plain_numbers(columns: Sequence[Any], n_rows: int, mark: str) -> tuple[HostArray, HostArray]:
    """Each column's values, and whether it holds only gaps and numbers, none of them very large."""
    values, is_plain = np.empty((len(columns), n_rows)), np.zeros(len(columns), bool)

    def convert(span: slice) -> None:
        cells = pa.chunked_array([chunk for column in columns[span] for chunk in column.chunks])
        if (found := as_floats(cells, mark)) is not None:
            values[span] = found.reshape(-1, n_rows)
            is_plain[span] = ~(np.fmax.reduce(abs(values[span]), axis=1) >= LARGEST_EXACT_INTEGER)
        elif span.stop - span.start > 1:
            for one in spans(span.stop, 1, span.start):
                convert(one)

    run_tasks(convert, spans(len(columns), CELLS_PER_TASK // n_rows + 1))
    return values, is_plain


def as_floats(cells: Any, mark: str) -> HostArray | None:
    def cast(cells: Any) -> HostArray:
        if mark != ".":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), mark, ".")
        return cells.cast(pa.float64()).to_numpy()

    with suppress(pa.ArrowInvalid):  # Tidying first would take as long as the cast.
        return cast(cells)
    cells = pc.ascii_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid):
        return cast(pc.if_else(pc.is_in(cells, pa.array(NA_VALUES)), None, cells))
    return None
