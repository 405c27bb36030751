"""Find the table in a delimited text file."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from gpuclust._tables.numbers import is_gap, is_number, is_word, mostly_numbers
from gpuclust._text import counted

DELIMITERS = ",", ";", "\t", "|", " "
BYTE_ORDER_MARK = "\ufeff"
SAMPLED_RECORDS = 200
HEADER_ADVICE = "Pass --header with the line that names the columns, or --header 0 if none does."


class Record(NamedTuple):
    """A row's cells without surrounding spaces, and the line on which it ends, counted from 1."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """The rows of a file, and its `lines` untouched so that they can be written back."""

    lines: list[str]
    encoding: str
    delimiter: str
    header: Record | None
    rows: list[Record]

    @property
    def names(self) -> list[str]:
        """Each column's name, or "column 1" and so on where it has none."""
        cells = self.header.cells if self.header else [""] * len(self.rows[0].cells)
        return [name or f"column {number}" for number, name in enumerate(cells, 1)]

    def column(self, index: int) -> list[str]:
        return column_of(self.rows, index)


def read_table(
    path: Path, encoding: str = "utf-8", delimiter: str | None = None, header: int | None = None
) -> Table:
    """Read a file. `header` is the line that names the columns, 0 for none, or None to find it."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            lines = file.readlines()
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
    delimiter = delimiter or find_delimiter(lines)
    records = list(parse(lines, delimiter, strict=True))
    if not records:
        raise ValueError(f"{path} is empty.")
    names = find_header(records) if header is None else record_on(header, records)
    rows = [record for record in records if names is None or record.line > names.line]
    if not rows:
        raise ValueError(f"{path} has no rows of data below line {records[-1].line}.")
    require_even_rows(names or rows[0], rows)
    return Table(lines, encoding, delimiter, names, rows)


def parse(lines: list[str], delimiter: str, *, strict: bool) -> Iterator[Record]:
    """Split lines into records, leaving out the empty ones."""
    unmarked = (line.removeprefix(BYTE_ORDER_MARK) for line in lines)
    reader, start = csv.reader(unmarked, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            # An open quote swallows the lines below it, and leaves the quotes unbalanced.
            spanned = lines[start - 1 : reader.line_num]
            if strict and len(spanned) > 1 and "".join(spanned).count('"') % 2:
                raise csv.Error("a quote is never closed")
            if any(cells := [cell.strip() for cell in cells]):
                yield Record(reader.line_num, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"Line {start} cannot be read: {error}. Check its quotes.") from None


def column_of(records: list[Record], index: int) -> list[str]:
    return [cells[index] if index < len(cells) else "" for _, cells in records]


def usual_width(records: list[Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_delimiter(lines: list[str]) -> str:
    """Choose the delimiter that leaves most of the text as whole numbers."""

    def digits_explained(delimiter: str) -> int:
        records = list(islice(parse(lines, delimiter, strict=False), SAMPLED_RECORDS))
        if usual_width(records) < 2:
            return 0
        return sum(len(cell) for record in records for cell in record.cells if is_number(cell))

    return max(DELIMITERS, key=digits_explained)


def record_on(line: int, records: list[Record]) -> Record | None:
    found = next((record for record in records if record.line == line), None)
    if line and found is None:
        raise ValueError(f"Line {line} holds no column names. {HEADER_ADVICE}")
    return found


def find_header(records: list[Record]) -> Record | None:
    """Of the records above the first row of numbers, take the one with most names."""
    sample = records[:SAMPLED_RECORDS]
    width, body = usual_width(sample), sample[len(sample) // 2 :]
    numeric = [index for index in range(width) if mostly_numbers(column_of(body, index))]

    def measurements(record: Record) -> list[str]:
        return [record.cells[index] for index in numeric if index < len(record.cells)]

    def is_data(record: Record) -> bool:
        cells = measurements(record)
        return not any(map(is_word, cells)) and 2 * sum(map(is_number, cells)) >= len(numeric)

    if not numeric:
        return records[0]
    first_row = next((position for position, each in enumerate(sample) if is_data(each)), 1)
    above = sample[:first_row]
    if not any(is_word(cell) for record in above for cell in record.cells):
        if looks_like_labels(measurements(records[0])):
            raise ValueError(f"Line {records[0].line} could be names or data. {HEADER_ADVICE}")
        return None
    header = max(above, key=lambda record: len({c for c in record.cells if not is_gap(c)}))
    cells = measurements(header)
    if 2 * sum(map(is_word, cells)) <= len(numeric) and not names_the_rest(header, cells):
        raise ValueError(f"Line {header.line} could be names, a title or data. {HEADER_ADVICE}")
    return header


def names_the_rest(header: Record, measurements: list[str]) -> bool:
    """Allow for the unnamed index that R and pandas write, and for years among the names."""
    numbers = [cell for cell in measurements if is_number(cell)]
    is_full = len(header.cells) > 1 and all(header.cells[1:])
    return (
        is_full and any(map(is_word, measurements)) and (not numbers or looks_like_labels(numbers))
    )


def looks_like_labels(cells: list[str]) -> bool:
    """Columns can be named by rising years, or by 0, 1, 2 and so on."""
    cells = [cell for cell in cells if cell]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    steps = {after - before for before, after in pairwise(numbers)}
    are_years = min(steps) > 0 and numbers[0] >= 1800 and numbers[-1] <= 2200
    return are_years or (steps == {1} and numbers[0] in (0, 1))


def require_even_rows(first: Record, rows: list[Record]) -> None:
    """Refuse rows whose cells may have slipped. Only empty cells at the end may vary."""
    width = len(first.cells)
    filled = max(index for index, cell in enumerate(first.cells, 1) if cell)
    for line, cells in rows:
        if len(cells) < filled or any(cells[width:]):
            raise ValueError(
                f"Line {line} has {counted(len(cells), 'cell')}, but line {first.line} has "
                f"{width}. Mend or delete it, or pass --delimiter or --header if the file is "
                "split in the wrong places."
            )
