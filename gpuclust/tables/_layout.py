"""Find the header of a table among titles, and notice a row of totals."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuclust.tables._numbers import is_gap, is_number, is_word, mostly_numbers

SAMPLED_RECORDS = 200
SAMPLED_CELLS = 20_000
FEWEST_SAMPLED_RECORDS = 20
SUMMARY_LABEL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
FEWEST_SUMMED_ROWS = 5

Place = Callable[[int], str]
"""Says where in the file a row or line is."""


class Record(NamedTuple):
    """A row's cells without surrounding spaces, and its line, counted from 1."""

    line: int
    cells: list[str]


def sample_of(records: Iterable[Record]) -> list[Record]:
    """Take enough of the first filled records to see the layout."""
    sample, n_cells = [], 0
    for record in records:
        if any(record.cells):
            sample.append(record)
            n_cells += len(record.cells)
        if len(sample) >= (FEWEST_SAMPLED_RECORDS if n_cells > SAMPLED_CELLS else SAMPLED_RECORDS):
            break
    return sample


def column_of(records: list[Record], index: int) -> list[str]:
    return [cells[index] if index < len(cells) else "" for _, cells in records]


def usual_width(records: list[Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def header_error(place: str, trouble: str) -> ValueError:
    unit = place.split()[0]
    return ValueError(
        f"{sentence(place)} {trouble}. Pass --header with the {unit} that names the columns, or "
        "--header 0 if none does."
    )


def find_header(sample: list[Record], place: Place) -> int:
    """Of the records above the first row of numbers, give the line of the one with most names.

    The line is 0 if there is no header.
    """
    width, body = usual_width(sample), sample[len(sample) // 2 :]
    numeric = [index for index in range(width) if mostly_numbers(column_of(body, index))]
    if not numeric:
        return find_header_of_words(sample)

    def measurements(record: Record) -> list[str]:
        return [record.cells[index] for index in numeric if index < len(record.cells)]

    def is_data(record: Record) -> bool:
        cells = measurements(record)
        return not any(map(is_word, cells)) and 2 * sum(map(is_number, cells)) >= len(numeric)

    first_row = next((position for position, each in enumerate(sample) if is_data(each)), 1)
    above = sample[:first_row]
    if not any(is_word(cell) for record in above for cell in record.cells):
        if looks_like_labels(measurements(sample[0])):
            raise header_error(place(sample[0].line), "could be names or data")
        return 0
    header = max(above, key=lambda record: len({c for c in record.cells if not is_gap(c)}))
    cells = measurements(header)
    if 2 * sum(map(is_word, cells)) <= len(numeric) and not names_the_rest(header, cells):
        raise header_error(place(header.line), "could be names, a title or data")
    return header.line


def find_header_of_words(sample: list[Record]) -> int:
    """Take the first record that fills most columns, unless its words come again below it."""
    filled = [sum(map(bool, record.cells)) for record in sample]
    position = next(position for position, n in enumerate(filled) if 2 * n > max(filled))
    first, below = sample[position], sample[position + 1 :]
    repeated = sum(bool(c) and c in column_of(below, index) for index, c in enumerate(first.cells))
    return 0 if position == 0 and 2 * repeated > filled[0] else first.line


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
    numbers = [float(cell) for cell in cells]
    steps = {after - before for before, after in pairwise(numbers)}
    are_years = min(steps) > 0 and numbers[0] >= 1800 and numbers[-1] <= 2200
    return are_years or (steps == {1} and numbers[0] in (0, 1))


def header_notes(line: int, place: Place) -> list[str]:
    if line == 0:
        return ["No header: the first row is read as data."]
    return [f"The column names are those on {place(line)}."] if line > 1 else []


def unique_names(cells: Iterable[object]) -> list[str]:
    """Call a nameless third column "column 3", and a second "age" "age (2)"."""
    given = [str(cell).strip() or f"column {number}" for number, cell in enumerate(cells, 1)]
    names, taken, seen = [], set(given), set()
    for name in given:
        if name in seen:
            name = next(new for n in count(2) if (new := f"{name} ({n})") not in taken)
        names.append(name)
        seen.add(name)
        taken.add(name)
    return names


def refuse_totals(frame: pd.DataFrame, locate: Place) -> None:
    """A last row of totals would become a cluster, and squeeze all the others together."""
    is_labelled, is_sum = False, []
    for _, column in frame.items():
        last = column.iloc[-1]
        if isinstance(last, str):
            is_labelled |= bool(SUMMARY_LABEL.fullmatch(last)) and (column == last).sum() == 1
        elif column.dtype == float and not np.isnan(last):
            above = column.to_numpy()[:-1]
            is_sum.append(
                abs(last - np.nansum(above)) <= 1e-4 * abs(last)
                and np.count_nonzero(above > 0) >= FEWEST_SUMMED_ROWS
            )
    if is_sum and (is_labelled or 2 * sum(is_sum) > len(is_sum)):
        place = sentence(locate(len(frame) - 1))
        raise ValueError(f"{place} looks like a total of the rows above it. Delete it.")
