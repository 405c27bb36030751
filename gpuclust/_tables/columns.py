"""Choose the columns of a table that hold measurements, and read their numbers."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from gpuclust._tables import numbers
from gpuclust._tables.reading import Table
from gpuclust._tables.writing import LABEL_NAME
from gpuclust._text import listed
from gpuclust_kernels.aliases import HostArray

IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|row[\W_]?names?|unnamed: 0|no\.?|nr\.?|#)|.*[a-z](Id|ID)"
)
SHORTEST_RUNNING_NUMBER = 10
SAMPLED_CELLS = 2000
LARGEST_NUMBER = 1e150


def find_columns(table: Table, wanted: Sequence[str]) -> list[int]:
    """Find columns by name, in any letter case, or else by their number from 1."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name.strip()).casefold()

    names, found = table.names, set()
    for name in wanted:
        matches = [i for i, known in enumerate(names) if known == name]
        matches = matches or [i for i, known in enumerate(names) if folded(known) == folded(name)]
        if not matches and name.isdecimal() and 1 <= int(name) <= len(names):
            matches = [int(name) - 1]
        if not matches:
            raise ValueError(f"There is no column {name!r}. The columns are {listed(names, 30)}.")
        if len(matches) > 1:
            places = listed([index + 1 for index in matches])
            raise ValueError(f"Columns {places} are all named {name!r}. Give a number instead.")
        found.add(matches[0])
    return sorted(found)


def reason_to_leave_out(name: str, cells: list[str]) -> str | None:
    """Say what a column holds, unless it looks like measurements."""
    filled = [cell for cell in cells if not numbers.is_gap(cell)]
    if not filled:
        return "empty"
    if LABEL_NAME.fullmatch(name):
        return "earlier clusters"
    if IDENTIFIER_NAME.fullmatch(name) or is_running_number(filled) or are_padded_codes(filled):
        return "identifiers"
    sample = filled[:: len(filled) // SAMPLED_CELLS + 1]
    # Numbers with units are kept, so that reading them fails with advice.
    numeric = [c for c in sample if numbers.is_number(c) or numbers.NUMBER_WITH_UNIT.fullmatch(c)]
    return None if 2 * len(numeric) >= len(sample) else "text"


def is_running_number(cells: list[str]) -> bool:
    if len(cells) < SHORTEST_RUNNING_NUMBER or cells[0] not in ("0", "1"):
        return False
    return all(cell == str(number) for number, cell in enumerate(cells, int(cells[0])))


def are_padded_codes(cells: list[str]) -> bool:
    """Recognise postcodes and the like: digits only, some with a leading zero."""
    return all(map(str.isdecimal, cells)) and any(c[0] == "0" and len(c) > 2 for c in cells)


def read_numbers(table: Table, indices: list[int], decimal: str | None) -> HostArray:
    """Read columns as floats, with NaN for gaps."""
    columns = [table.column(index) for index in indices]
    proven = [decimal or numbers.proven_decimal_mark(cells) for cells in columns]
    in_use = set(filter(None, proven))
    usual = in_use.pop() if len(in_use) == 1 else None
    values = np.empty((len(table.rows), len(indices)))
    for position, (index, cells) in enumerate(zip(indices, columns, strict=True)):
        mark = proven[position] or usual or assumed_decimal_mark(table, index, cells)
        values[:, position] = [numbers.to_float(cell, mark) for cell in cells]
        for row in np.flatnonzero(~(np.abs(values[:, position]) < LARGEST_NUMBER)).tolist():
            if not numbers.is_gap(cells[row]):
                raise ValueError(f"{place(table, index, row)}, {complaint(cells[row], mark)}")
    return values


def assumed_decimal_mark(table: Table, index: int, cells: list[str]) -> str:
    """Take 1.234 at face value, except with the semicolons that go with decimal commas."""
    for row, cell in enumerate(cells):
        if ("," in cell or ("." in cell and table.delimiter == ";")) and numbers.is_number(cell):
            raise ValueError(
                f"{place(table, index, row)}, which could have a decimal mark or a thousands "
                "mark. Pass --decimal point or --decimal comma."
            )
    return "."


def place(table: Table, index: int, row: int) -> str:
    line, cells = table.rows[row]
    return f"Line {line} has {cells[index][:40]!r} in the column {table.names[index]!r}"


def complaint(cell: str, decimal: str) -> str:
    if numbers.NUMBER[decimal].fullmatch(cell):
        return "which is too large. Rescale the column."
    if numbers.is_number(cell):
        return f"but the decimal mark there is {decimal!r}. Use one mark throughout."
    return (
        "which is not a plain number. Correct or empty the cell, delete the line, or leave the "
        "column out with --ignore."
    )
