"""Decide what each column of cells holds: numbers, dates or text."""

import datetime
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from gpuclust.tables import _numbers as numbers
from gpuclust.tables._layout import Place, sentence
from gpuclust_kernels.aliases import HostArray

LARGEST_NUMBER = 1e150
"""Beyond this, squares overflow."""

LARGEST_EXACT_INTEGER = 2**53
UNIT_ADVICE = "Keep only the numbers in its cells, or leave the column out with --ignore."


class ColumnError(ValueError):
    """A trouble that matters only to those who use the column."""


def where(test: Callable[[str], object], cells: HostArray) -> HostArray:
    return np.fromiter(map(bool, map(test, cells)), bool, len(cells))


def as_text(cell: object) -> str:
    """Write a cell as a spreadsheet shows it."""
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)


class Cells:
    """A column of text, or of text among a spreadsheet's numbers and dates.

    Each distinct value is examined once. `codes` says which of them each row has.
    """

    def __init__(self, name: str, cells: HostArray, locate: Place) -> None:
        self.name, self.locate = name, locate
        self.codes, self.stored = pd.factorize(cells, use_na_sentinel=False)
        self.counts = np.bincount(self.codes)
        self.is_text = np.fromiter(map(type, self.stored), object) == np.array(str)
        self.text = self.stored.copy()
        self.text[~self.is_text] = list(map(as_text, self.stored[~self.is_text]))
        self.text = np.fromiter(map(str.strip, self.text), object)
        self.is_gap = np.fromiter(
            map(numbers.GAPS.__contains__, map(str.lower, self.text)), bool, len(self.text)
        )
        self.is_number = where(numbers.ANY_NUMBER.fullmatch, self.text)

    def are_most(self, chosen: HostArray) -> bool:
        return bool(chosen.any()) and 2 * self.counts[chosen].sum() >= self.n_filled

    @cached_property
    def n_filled(self) -> int:
        return self.counts[~self.is_gap].sum()

    @cached_property
    def written_numbers(self) -> HostArray:
        return self.text[self.is_number & self.is_text]

    @cached_property
    def holds_numbers(self) -> bool:
        """Postcodes with leading zeros and integers that float64 would round are not numbers."""
        if not self.are_most(self.is_number):
            return False
        digits = self.text[self.is_number]
        return not where(str.isdecimal, digits).all() or not any(
            (len(cell) > 2 and cell[0] == "0")
            or (len(cell) > 15 and float(cell) >= LARGEST_EXACT_INTEGER and "e" not in cell)
            for cell in digits
        )

    @cached_property
    def proven_mark(self) -> str | None:
        return numbers.proven_decimal_mark(self.written_numbers) if self.holds_numbers else None

    def refuse(self, suspects: HostArray, complaint: str) -> None:
        if suspects.any():
            value = suspects.argmax()
            place, cell = self.locate(int(np.argmax(self.codes == value))), self.text[value][:40]
            raise ColumnError(
                f"{sentence(place)} has {cell!r} in the column {self.name!r}, {complaint}"
            )

    def read(self, mark: str | None, doubtful_marks: str) -> pd.Series:
        if self.holds_numbers:
            return self.as_numbers(mark or self.assumed_mark(doubtful_marks))
        filled = self.stored[~self.is_gap]
        if len(filled) and all(isinstance(cell, datetime.date) for cell in filled):
            dates = np.where(self.is_gap, None, self.stored).astype("datetime64[us]")
            return pd.Series(dates[self.codes])
        self.refuse_units()
        return self.as_words()

    def assumed_mark(self, doubtful_marks: str) -> str:
        for mark in doubtful_marks:
            self.refuse(
                self.is_number & self.is_text & where(lambda cell: mark in cell, self.text),  # noqa: B023
                "which could have a decimal mark or a thousands mark. Pass --decimal point or "
                "--decimal comma.",
            )
        return "."

    def as_numbers(self, mark: str) -> pd.Series:
        written, stored = self.is_number & self.is_text, self.is_number & ~self.is_text
        self.refuse(
            written & ~where(numbers.NUMBER[mark].fullmatch, self.text),
            f"but the decimal mark there is {mark!r}. Use one mark throughout.",
        )
        values = np.full(len(self.text), np.nan)
        values[stored] = self.stored[stored]
        plain = "\n".join(self.text[written]).translate(numbers.TO_PYTHON[mark]).split()
        values[written] = list(map(float, plain))
        self.refuse(np.abs(values) >= LARGEST_NUMBER, "which is too large. Rescale the column.")
        is_stray = ~self.is_number & ~self.is_gap
        if is_stray.any():
            values = np.where(is_stray, self.text, values)
        return pd.Series(values[self.codes], dtype=values.dtype)

    def refuse_units(self) -> None:
        """Amounts such as 5 kg are no categories. Unlike 1st or 4B, they share their unit."""
        matches = np.fromiter(map(numbers.NUMBER_WITH_UNIT.fullmatch, self.text), object)
        is_amount = matches.astype(bool)
        if self.are_most(is_amount) and not self.are_most(self.is_number):
            amounts = {match["number"] for match in matches[is_amount]}
            units = {match["unit"] for match in matches[is_amount]}
            if len(amounts) > 2 * len(units):
                self.refuse(
                    is_amount & ~self.is_number, f"which is not a plain number. {UNIT_ADVICE}"
                )

    def as_words(self) -> pd.Series:
        words = self.text.copy()
        gaps = numbers.gaps_among_words(set(words[self.is_gap]), words[~self.is_gap])
        is_gap = where(gaps.__contains__, words)
        if is_gap.all():
            return pd.Series(np.full(len(self.codes), np.nan))
        words[is_gap] = np.nan
        return pd.Series(pd.Series(words).array.take(self.codes))


def typed_frame(
    columns: Mapping[str, HostArray | pd.Series],
    locate: Place,
    decimal: str | None,
    seen_marks: Iterable[str] = (),
    doubtful_marks: str = ",",
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Give a type to each array of cells, and collect the problems. A Series has its type already.

    A column whose own numbers do not show the decimal mark takes that of the others, including
    `seen_marks`. Failing that, a number with one of the `doubtful_marks` is a problem.
    """
    untyped = {
        name: Cells(name, cells, locate)
        for name, cells in columns.items()
        if not isinstance(cells, pd.Series)
    }
    marks = {*seen_marks, *(cells.proven_mark for cells in untyped.values())} - {None}
    usual_mark = marks.pop() if len(marks) == 1 else None
    typed, problems = dict(columns), {}
    for name, cells in untyped.items():
        try:
            typed[name] = cells.read(decimal or cells.proven_mark or usual_mark, doubtful_marks)
        except ColumnError as error:
            typed[name], problems[name] = cells.as_words(), str(error)
    return pd.DataFrame(typed, copy=False), problems
