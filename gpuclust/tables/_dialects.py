"""Find how delimited text is written: its delimiter, and the habits of R, Spark and NumPy."""

import io
import re
from collections.abc import Iterator

import numpy as np

from gpuclust.tables import _layout as layout
from gpuclust.tables import numbers
from gpuclust.tables._layout import Record
from gpuclust.tables._records import split
from gpuclust_kernels.runtime import HostArray

DELIMITERS = ",", ";", "\t", "|"


def line_pattern(quoted: bytes) -> re.Pattern[bytes]:
    cell = rb'(?:"(?:%b)*+"|[^",;\t| ]*+)' % quoted
    return re.compile(rb"%b(?:[,;\t| ]%b)*+" % (cell, cell))


WITH_DOUBLED_QUOTES, WITH_BACKSLASHES = line_pattern(rb'[^"]|""'), line_pattern(rb'[^"\\]|\\.')


def with_doubled_quotes(data: bytes) -> bytes:
    r"""Write \" as "", if only that reading closes the quotes. Every byte keeps its position."""
    if b"\\" not in data or b'\\"' not in data:  # One byte is found far sooner than two.
        return data
    lines = [line for line in data.splitlines() if b'\\"' in line]
    n_doubled, n_escaped = (
        sum(map(bool, map(pattern.fullmatch, lines)))
        for pattern in (WITH_DOUBLED_QUOTES, WITH_BACKSLASHES)
    )
    if n_doubled >= n_escaped:
        return data
    return re.sub(rb'\\[\\"]', lambda pair: b'""' if pair[0] == b'\\"' else pair[0], data)


def lacks_corner(sample: list[Record], delimiter: str, is_quoted: bool) -> bool:
    """R's `write.table` gives no cell of the header to the names of the rows.

    Between commas, one more cell in each row could also come from a decimal comma.
    """
    header, *rows = (record.cells for record in sample)
    if not rows or any(len(cells) != len(header) + 1 for cells in rows):
        return False
    names = [cells[0] for cells in rows]
    if len(set(names)) < len(names) or not any(cells[-1] for cells in rows):
        return False
    if is_quoted:
        return True
    are_counted = names == [str(number) for number in range(1, len(names) + 1)]
    is_sure = delimiter != "," or are_counted or all(map(numbers.is_word, names))
    return is_sure and len(header) > 1 and all(map(numbers.is_word, header))


def is_staircase(widths: HostArray) -> bool:
    """Each row of a triangle has one cell more than the last, or each has one fewer."""
    steps = np.diff(widths)
    return len(steps) > 1 and abs(steps[0]) == 1 and bool((steps == steps[0]).all())


def names_in_comment(cells: list[str], width: int) -> list[str] | None:
    """`np.savetxt` puts "# " before its header, which may have another delimiter than the rows."""
    if cells[0].startswith("# of "):
        return cells
    names = cells[1:] if cells[0] == "#" else [cells[0][1:].strip(), *cells[1:]]
    words = re.split(r"[,;\s]+", " ".join(names))
    return next((each for each in (words, names) if len(each) == width), None)


def lines_of(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def find_delimiter(data: bytes) -> str:
    """Choose the delimiter that splits rows evenly and leaves most of the text as whole numbers."""

    def merit(delimiter: str) -> tuple[bool, int, int]:
        sample = layout.sample_of(split(lines_of(data), delimiter))
        width = layout.usual_width(sample)
        if width < 2:
            return False, 0, 0
        rows = [record.cells for record in sample if len(record.cells) == width]
        found = list(filter(numbers.ANY_NUMBER.fullmatch, (c for cells in rows for c in cells)))
        if delimiter == " " and 2 * len(found) < len(rows) * (width - 1):
            return False, 0, 0  # Those are the spaces between words.
        if delimiter == " " and len(rows) < len(sample) and commas_split_all():
            return False, 0, 0  # And so are those in "1,2 days", though 1,2 could be a number.
        return 2 * len(rows) > len(sample), sum(map(len, found)), len(rows)

    def commas_split_all() -> bool:
        widths = {len(cells) for _, cells in layout.sample_of(split(lines_of(data), ","))}
        return len(widths) == 1 and widths != {1}

    # The usual one wins a tie, so it need not be tried unless another has merit.
    usual, *others = *DELIMITERS, " "
    merits = {each: merit(each) for each in others if each.encode() in data}
    best = max(merits, key=merits.__getitem__, default=usual)
    return best if any(merits.get(best, ())) and merits[best] > merit(usual) else usual
