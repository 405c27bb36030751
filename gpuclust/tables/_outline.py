"""Find the header and the rows of data among the records of delimited text."""

from functools import cache
from itertools import takewhile

import numpy as np

from gpuclust._core import counted
from gpuclust._core.options import option
from gpuclust.tables import _dialects as dialects
from gpuclust.tables import _layout as layout
from gpuclust.tables._layout import Record
from gpuclust.tables._records import Records
from gpuclust.tables.numbers import is_number
from gpuclust_kernels.runtime import HostArray


def on_line(line: int) -> str:
    return f"line {line}"


class Outline:
    """Where the table is in a file.

    Attributes
    ----------
    header
        The record that names the columns, or None.
    rows
        The records of data.
    names
        The header's cell for each column, or empty ones.
    """

    def __init__(self, records: Records, header_line: int | None) -> None:
        self.records = records
        self.mended: dict[int, list[str]] = {}
        filled = self.without_comments(np.flatnonzero(records.is_filled), header_line)
        record = cache(self.record)  # The search for the header samples them again, twice.
        sample = layout.sample_of(map(record, filled))
        is_quoted = records.data.startswith(b'"', records.starts[filled[0]])
        if header_line is None and dialects.is_staircase(records.widths[filled]):
            header_line = 0
        elif header_line != 0 and dialects.lacks_corner(sample, records.delimiter, is_quoted):
            self.mended[filled[0]] = ["", *sample[0].cells]
            record.cache_clear()
        extent = layout.find_extent(
            records.lines[filled], lambda index: record(filled[index]), header_line, on_line
        )
        first = extent.first if extent.header else self.first_line_without_header(filled[0])
        header, start, stop = records.lines.searchsorted([extent.header, first, extent.last + 1])
        self.header = int(header) if extent.header else None
        self.rows, self.notes = slice(int(start), int(stop)), extent.notes
        top = self.record(filled[0] if self.header is None else self.header)
        width = int(records.widths[self.rows].max(where=records.is_filled[self.rows], initial=0))
        if dialects.is_staircase(records.widths[self.rows]):
            self.names = [""] * width if self.header is None else top.cells
            if len(self.names) >= width:
                return
        self.require_even_rows(top)
        self.names = [cell * (self.header is not None) for cell in top.cells[:width]]

    def record(self, index: int) -> Record:
        cells = self.mended.get(index) or self.records.cells(index)
        return Record(int(self.records.lines[index]), cells)

    def first_line_without_header(self, first_filled: int) -> int:
        """Rows of empty cells at the top count, unless comments follow them."""
        is_at_top = not self.records.is_filled[:first_filled].any()
        return 1 if is_at_top else int(self.records.lines[first_filled])

    def without_comments(self, filled: HostArray, header_line: int | None) -> HostArray:
        """Drop the lines at either end that start with "# ", but for one that names the columns."""
        records = self.records

        def is_marked(index: int) -> bool:
            return records.data.startswith(b"# ", records.starts[index])

        def is_remark(index: int) -> bool:
            return is_marked(index) and (records.widths[index] == 1 or records.delimiter == " ")

        above = list(takewhile(is_marked, filled))
        if len(above) == len(filled):
            return filled
        row = self.record(filled[len(above)]).cells
        if len(row) == 1 and not is_number(row[0]):
            return filled
        if above and any(map(is_number, row)):
            names = dialects.names_in_comment(self.record(above[-1]).cells, len(row))
            self.mended |= {above[-1]: names} if names else {}
        remarks = [*filter(is_remark, above), *takewhile(is_remark, filled[::-1])]
        remarks = [i for i in remarks if i not in self.mended and records.lines[i] != header_line]
        return np.setdiff1d(filled, remarks, True) if remarks else filled

    def require_even_rows(self, top: Record) -> None:
        """Refuse rows whose cells may have slipped. Only empty cells at the end may vary."""
        records, rows = self.records, self.rows
        width, widths = len(top.cells), records.widths[rows]
        filled = max((index for index, cell in enumerate(top.cells, 1) if cell), default=0)
        last_bytes = np.frombuffer(records.data, np.uint8)[records.stops[rows] - 1]
        bare_ends = last_bytes == ord(records.delimiter)
        is_uneven = ((widths < filled) | (widths - bare_ends > width)) & records.is_filled[rows]
        for row in np.flatnonzero(is_uneven).tolist():
            line, cells = self.record(rows.start + row)
            if len(cells) < filled or any(cells[width:]):
                raise ValueError(
                    f"Line {line} has {counted(len(cells), 'cell')}, but line {top.line} has "
                    f"{width}. Mend or delete it, or use {option('delimiter')} or "
                    f"{option('header')} if the file is split in the wrong places."
                )
