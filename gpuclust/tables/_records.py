"""Locate the records of delimited text, which Arrow's parser does not report.

That gives the line of each row, the rows with too few cells, and the place for one more cell.
"""

import csv
import re
import string
from collections.abc import Iterable, Iterator
from itertools import pairwise, repeat

import numpy as np

from gpuclust.tables._layout import Record
from gpuclust_kernels.runtime import HostArray, run_tasks

LINE_FEED, RETURN, QUOTE, SPACE, ZERO = b'\n\r" 0'
LINE_BREAK = re.compile(rb"\r\n?|\n")
BLOCK_BYTES = 1 << 20


def split(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Split a few lines into cells, up to the first that cannot be read."""
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield Record(start, list(map(str.strip, cells)))
            start = reader.line_num + 1
    except csv.Error:
        return


class Records:
    """The records of UTF-8 text that ends with a line break. An empty line is none.

    Attributes
    ----------
    starts, stops, ends
        Each record's first byte, that of its line break, and the one after that break.
    lines
        The line on which each starts.
    widths
        The number of cells in each.
    is_filled
        Whether each has anything but delimiters and empty cells.
    padded
        For each column in which a cell starts like 007, the line of the last that does.
    """

    def __init__(self, data: bytes, delimiter: str) -> None:
        self.data, self.delimiter = data, delimiter
        self.padded: dict[int, int] = {}
        parts, n_lines = [], 0
        for block in blocks_of(data, delimiter):
            if block.open_quote_line:
                line = n_lines + block.open_quote_line
                raise ValueError(f"Line {line} cannot be read: a quote is never closed. Mend it.")
            bounds = block.bounds + block.start
            parts.append([*bounds, block.lines + n_lines, block.widths, block.is_filled])
            self.padded |= {column: n_lines + line for column, line in block.padded.items()}
            n_lines += block.n_lines
        *columns, is_filled = np.concatenate(parts, axis=1)
        self.starts, self.stops, self.ends, self.lines, self.widths = columns
        self.is_filled = is_filled.astype(bool)

    def cells(self, record: int) -> list[str]:
        text = self.data[self.starts[record] : self.stops[record]].decode()
        return next(split([text], self.delimiter), Record(0, [text])).cells

    def as_grid(self, records: slice, width: int) -> bytes:
        """Join some records as Arrow needs them: equally wide, with no empty lines or indents."""
        starts, ends = self.starts[records], self.ends[records]
        skips = np.flatnonzero(starts[1:] != ends[:-1])
        runs = map(slice, starts[np.append(0, skips + 1)], ends[np.append(skips, -1)])
        text = Text(b"".join(map(memoryview(self.data).__getitem__, runs)), self.delimiter)
        indents, lacking = text.indents(), width - self.widths[records]
        if not len(indents) and not lacking.any():
            return text.data
        stops = np.cumsum(ends - starts) - (ends - self.stops[records])
        places = (stops - indents.searchsorted(stops)).repeat(lacking)
        return np.insert(np.delete(text.bytes, indents), places, ord(self.delimiter)).tobytes()


def blocks_of(data: bytes, delimiter: str) -> Iterator["Block"]:
    """Scan runs of lines side by side, and join those that were cut apart within a quoted cell."""
    cuts = [0]
    while cuts[-1] < len(data):
        found = LINE_BREAK.search(data, cuts[-1] + BLOCK_BYTES)
        cuts.append(found.end() if found else len(data))
    blocks = run_tasks(lambda span: Block(data, *span, delimiter), list(pairwise(cuts)))
    first = 0
    while first < len(blocks):
        block, n_joined = blocks[first], 1
        while block.ends_in_quotes and block.stop < len(data):
            n_joined = min(2 * n_joined, len(blocks) - first)
            block = Block(data, cuts[first], cuts[first + n_joined], delimiter)
        yield block
        first += n_joined


class Block:
    """The records in some whole lines, with positions and lines counted from their start."""

    def __init__(self, data: bytes, start: int, stop: int, delimiter: str) -> None:
        self.start, self.stop = start, stop
        text = Text(data[start:stop], delimiter)
        breaks = text.line_breaks()
        quotes = text.enclosing_quotes()
        self.n_lines, self.ends_in_quotes = len(breaks), len(quotes) % 2 == 1
        self.open_quote_line = text.open_quote_line(quotes, breaks)

        ends = breaks[np.searchsorted(quotes, breaks) % 2 == 0]
        starts = np.append(0, ends + 1)[:-1]
        stops = ends - ((text.bytes[ends] == LINE_FEED) & (text.bytes[ends - 1] == RETURN))
        is_blank = text.are_blank(starts, stops)
        is_record = ~is_blank
        is_record[is_blank] = text.have_cells(starts[is_blank], stops[is_blank])
        self.bounds: HostArray = np.stack([starts, stops, ends + 1])[:, is_record]
        self.is_filled = ~is_blank[is_record]
        starts, stops = self.bounds[0], self.bounds[1]
        self.lines = np.searchsorted(breaks, starts) + 1

        delimiters = text.delimiters(quotes)
        n_before = np.searchsorted(delimiters, starts)
        self.widths = np.searchsorted(delimiters, stops) - n_before + 1
        zeros = text.leading_zeros()
        records = np.searchsorted(starts, zeros, "right") - 1
        columns = np.searchsorted(delimiters, zeros) - n_before[records]
        self.padded = dict(zip(columns.tolist(), self.lines[records].tolist(), strict=True))


class Text:
    """Finds the bytes that matter in whole lines, so that the one before the first is a break."""

    def __init__(self, data: bytes, delimiter: str) -> None:
        self.data, self.delimiter = data, delimiter
        self.bytes = np.frombuffer(data, np.uint8)
        self.escaped_delimiter = re.escape(delimiter.encode())

    def find(self, byte: int) -> HostArray:
        return np.flatnonzero(self.bytes == byte) if byte in self.data else np.empty(0, np.intp)

    def is_any_of(self, characters: str, positions: HostArray) -> HostArray:
        table = np.zeros(256, bool)
        table[list(characters.encode())] = True
        return table.take(self.bytes.take(positions))

    def line_breaks(self) -> HostArray:
        feeds, returns = self.find(LINE_FEED), self.find(RETURN)
        alone = returns[self.bytes.take(returns + 1, mode="clip") != LINE_FEED]
        return np.union1d(feeds, alone) if len(alone) else feeds

    def enclosing_quotes(self) -> HostArray:
        """Find the quotes that open and close cells, leaving out those in 5'11" or "a ""b"" c"."""
        quotes, cell_ends = self.find(QUOTE), self.delimiter + "\r\n"
        if self.is_any_of(cell_ends, quotes[::2] - 1).all():
            return quotes
        # Doubled quotes change nothing. Of the others, one at the start of a cell goes in or out,
        # and after one elsewhere the text is outside.
        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        quotes = quotes[firsts[np.diff(firsts, append=len(quotes)) % 2 == 1]]
        before = quotes - 1
        indented = np.flatnonzero((self.bytes[before] == SPACE) & (self.delimiter != " "))
        while len(indented):
            before[indented] -= 1
            indented = indented[self.bytes[before[indented]] == SPACE]
        switches = self.is_any_of(cell_ends, before)
        n_switches = np.cumsum(switches)
        is_inside = (n_switches - np.maximum.accumulate(n_switches * ~switches)) % 2 == 1
        return quotes[np.diff(is_inside, prepend=False)]

    def open_quote_line(self, quotes: HostArray, breaks: HostArray) -> int | None:
        """An open quote swallows lines, up to the end or to the quote that opens another cell."""
        cell_end = re.compile(rb'"+[ \t]*[\r\n%b]' % self.escaped_delimiter)
        n_before = np.searchsorted(quotes, breaks)
        for closing in np.unique(n_before[n_before % 2 == 1]).tolist():
            if closing == len(quotes) or not cell_end.match(self.data, quotes[closing]):
                return int(np.searchsorted(breaks, quotes[closing - 1])) + 1
        return None

    def are_blank(self, starts: HostArray, stops: HostArray) -> HostArray:
        blank = re.compile(rb'(?:[\s\x1a%b]|"\s*"|\xc2\xa0)*+' % self.escaped_delimiter)
        filler = self.delimiter + "\r\n\t\x1a \xa0"
        inner = starts + (self.bytes[starts] == QUOTE)
        suspects = self.is_any_of(filler + '"', inner)
        spans = starts[suspects].tolist(), stops[suspects].tolist()
        suspects[suspects] = list(map(bool, map(blank.fullmatch, repeat(self.data), *spans)))
        return suspects

    def have_cells(self, starts: HostArray, stops: HostArray) -> list[bool]:
        """Tell the blank lines that are rows of empty cells, such as `,` or `""`."""
        mark = re.compile(b'"' if self.delimiter == " " else b'["%b]' % self.escaped_delimiter)
        return list(map(bool, map(mark.search, repeat(self.data), starts.tolist(), stops.tolist())))

    def delimiters(self, quotes: HostArray) -> HostArray:
        is_delimiter = self.bytes == ord(self.delimiter)
        if len(quotes):
            lengths = np.diff(quotes, prepend=0, append=len(self.data))
            is_delimiter &= np.repeat(np.arange(len(lengths)) & 1 == 0, lengths)
        found = np.flatnonzero(is_delimiter)
        return found[~self.is_any_of(" \r\n", found - 1)] if self.delimiter == " " else found

    def indents(self) -> HostArray:
        """Find the spaces at the starts of cells."""
        spaces, cell_ends = self.find(SPACE), self.delimiter + "\r\n"
        is_indent = self.is_any_of(cell_ends, spaces - 1)
        if not is_indent.any():
            return spaces[:0]
        is_first = np.diff(spaces, prepend=-2) > 1
        is_indent |= is_indent[is_first][np.cumsum(is_first) - 1]  # The rest of a run follows.
        return spaces[is_indent & (np.searchsorted(self.enclosing_quotes(), spaces) % 2 == 0)]

    def leading_zeros(self) -> HostArray:
        """Find the cells, and perhaps other words, that start with a zero and two more digits."""
        is_zero = self.bytes == ZERO
        is_zero[1:] &= (self.bytes[:-1] <= QUOTE) | (self.bytes[:-1] == ord(self.delimiter))
        zeros = np.flatnonzero(is_zero)
        for offset in 1, 2:
            zeros = zeros[self.is_any_of(string.digits, zeros + offset)]
        return zeros
