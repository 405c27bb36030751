"""Locate the records of delimited text, which pandas' parser does not report.

That gives the line of each row, the rows with too few cells, and the place for one more cell.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from gpuclust.tables._layout import Record
from gpuclust_kernels.aliases import HostArray

LINE_FEED, RETURN, QUOTE, SPACE, ZERO = b'\n\r" 0'
BLOCK_BYTES = 1 << 18


def split(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Split a few lines into cells, up to the first that cannot be read."""
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield Record(start, [cell.strip() for cell in cells])
            start = reader.line_num + 1
    except csv.Error:
        return


class Records:
    """The filled records of UTF-8 text that ends with a line break.

    Attributes
    ----------
    starts, stops
        Each record's bytes, without its line break.
    lines
        The line on which each starts.
    widths
        The number of cells in each.
    """

    def __init__(self, data: bytes, delimiter: str) -> None:
        self.data, self.delimiter = data, delimiter
        self.bytes = np.frombuffer(data, np.uint8)
        breaks = self.line_breaks()
        self.quotes = self.enclosing_quotes()
        self.refuse_open_quote(breaks)
        ends = self.outside_quotes(breaks)
        starts = np.append(0, ends[:-1] + 1)
        stops = ends - ((self.bytes[ends] == LINE_FEED) & (self.bytes[ends - 1] == RETURN))
        filled = ~self.are_blank(starts, stops)
        self.starts, self.stops, self.ends = starts[filled], stops[filled], ends[filled] + 1
        self.lines = np.searchsorted(breaks, self.starts) + 1
        self.widths, self.padded = self.count_cells()

    def find(self, byte: int, start: int = 0, stop: int | None = None) -> HostArray:
        if self.data.find(byte, start, stop) < 0:
            return np.empty(0, np.intp)
        stop = len(self.data) if stop is None else stop
        firsts = range(start, stop, BLOCK_BYTES)
        blocks = ((first, self.bytes[first : min(first + BLOCK_BYTES, stop)]) for first in firsts)
        return np.concatenate([np.flatnonzero(block == byte) + first for first, block in blocks])

    def line_breaks(self) -> HostArray:
        feeds, returns = self.find(LINE_FEED), self.find(RETURN)
        alone = returns[self.bytes.take(returns + 1, mode="clip") != LINE_FEED]
        return np.union1d(feeds, alone) if len(alone) else feeds

    def is_any_of(self, characters: str, positions: HostArray) -> HostArray:
        table = np.zeros(256, bool)
        table[list(characters.encode())] = True
        return table[self.bytes.take(positions, mode="wrap")]

    def enclosing_quotes(self) -> HostArray:
        """Find the quotes that open and close cells, leaving out those in 5'11" or "a ""b"" c"."""
        quotes = self.find(QUOTE)
        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        quotes = quotes[firsts[np.diff(firsts, append=len(quotes)) % 2 == 1]]
        before = quotes - 1
        indented = np.flatnonzero((self.bytes[before] == SPACE) & (self.delimiter != " "))
        while len(indented):
            before[indented] -= 1
            indented = indented[self.bytes[before[indented]] == SPACE]
        # A quote at the start of a cell goes in or out. After any other, the text is outside.
        switches = self.is_any_of(self.delimiter + "\r\n", before)
        n_switches = np.cumsum(switches)
        is_inside = (n_switches - np.maximum.accumulate(n_switches * ~switches)) % 2 == 1
        return quotes[np.diff(is_inside, prepend=False)]

    def outside_quotes(self, positions: HostArray) -> HostArray:
        if not len(self.quotes) or not len(positions):
            return positions
        first, last = np.searchsorted(self.quotes, positions[[0, -1]])
        return positions[(np.searchsorted(self.quotes[first:last], positions) + first) % 2 == 0]

    def refuse_open_quote(self, breaks: HostArray) -> None:
        """It swallows the lines below, up to the end or to the quote that opens another cell."""
        n_before = np.searchsorted(self.quotes, breaks)
        for closing in np.unique(n_before[n_before % 2 == 1]).tolist():
            cell_end = re.compile(rb'"+[ \t]*[\r\n%b]' % re.escape(self.delimiter.encode()))
            if closing == len(self.quotes) or not cell_end.match(self.data, self.quotes[closing]):
                line = np.searchsorted(breaks, self.quotes[closing - 1]) + 1
                raise ValueError(f"Line {line} cannot be read: a quote is never closed. Mend it.")

    def are_blank(self, starts: HostArray, stops: HostArray) -> HostArray:
        blank = re.compile(rb'(?:[\s\x1a%b]|"\s*"|\xc2\xa0)*+' % re.escape(self.delimiter.encode()))
        suspects = self.is_any_of(self.delimiter + '\r\n\t\x1a "\xa0', starts)
        spans = starts[suspects].tolist(), stops[suspects].tolist()
        suspects[suspects] = list(map(bool, map(blank.fullmatch, repeat(self.data), *spans)))
        return suspects

    def count_cells(self) -> tuple[HostArray, HostArray]:
        """Count each record's cells, and list the (record, column) where one starts like 007."""
        widths, padded = np.empty(len(self.starts), np.intp), [np.empty((0, 2), np.intp)]
        n_records = max(1, len(self.starts) * BLOCK_BYTES // len(self.data))
        for first in range(0, len(self.starts), n_records):
            block = slice(first, first + n_records)
            starts, stops = self.starts[block], self.stops[block]
            marks = self.outside_quotes(self.find(ord(self.delimiter), starts[0], stops[-1]))
            if self.delimiter == " ":
                marks = marks[~self.is_any_of(" \r\n", marks - 1)]
            n_before = np.searchsorted(marks, starts)
            widths[block] = np.searchsorted(marks, stops) - n_before + 1
            zeros = self.leading_zeros(starts[0], stops[-1])
            rows = np.searchsorted(starts, zeros, "right") - 1
            columns = np.searchsorted(marks, zeros) - n_before[rows]
            columns, firsts = np.unique(columns[::-1], return_index=True)
            padded.append(np.column_stack([first + rows[::-1][firsts], columns]))
        return widths, np.concatenate(padded)

    def leading_zeros(self, start: int, stop: int) -> HostArray:
        text = self.bytes[start:stop]
        is_digit = text - ZERO < 10
        is_first = (text[:-2] == ZERO) & is_digit[1:-1] & is_digit[2:]
        is_first[1:] &= ~is_digit[:-3] & (text[:-3] != ord("."))
        zeros = np.flatnonzero(is_first) + start
        return zeros[self.is_any_of(self.delimiter + '\r\n\t "', zeros - 1)]

    def cells(self, record: int) -> list[str]:
        text = self.data[self.starts[record] : self.stops[record]].decode()
        return next(split([text], self.delimiter), Record(0, [text])).cells

    def text_of(self, records: slice) -> bytes:
        """Join some records, without the blank ones between them."""
        starts, ends = self.starts[records], self.ends[records]
        skips = np.flatnonzero(starts[1:] != ends[:-1])
        runs = map(slice, starts[np.append(0, skips + 1)], ends[np.append(skips, -1)])
        return b"".join(map(memoryview(self.data).__getitem__, runs))
