"""Recognise numbers and gaps as people type them."""

import math
import re

GAPS = {"", "-", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
DECIMAL_MARKS = ".", ","
GROUPERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
MINUS = "\N{MINUS SIGN}"


def number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}{GROUPERS}]\d{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+{MINUS}]?(?:{digits})(?:[eE][-+]?\d+)?")


NUMBER = {".": number_pattern(".", ","), ",": number_pattern(",", ".")}
"""What a number looks like with each decimal mark."""

TO_PYTHON = {
    ".": str.maketrans(MINUS, "-", "," + GROUPERS),
    ",": str.maketrans(MINUS + ",", "-.", "." + GROUPERS),
}

NUMBER_WITH_UNIT = re.compile(r"[-(]?[$€£¥]? ?-?\d+(?:[., ]\d{3})*(?:[.,]\d+)?\s?[^\d\s]{0,5}")


def is_gap(cell: str) -> bool:
    return cell.lower() in GAPS


def is_number(cell: str) -> bool:
    return bool(NUMBER["."].fullmatch(cell) or NUMBER[","].fullmatch(cell))


def is_word(cell: str) -> bool:
    return not is_gap(cell) and not is_number(cell)


def mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_gap(cell)]
    return bool(filled) and 2 * sum(map(is_number, filled)) >= len(filled)


def to_float(cell: str, decimal: str) -> float:
    """Read a number, or give NaN for anything else."""
    if NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(TO_PYTHON[decimal]))
    return math.nan


def proven_decimal_mark(cells: list[str]) -> str | None:
    """The mark of the first number that only one can explain: 1,5 does, but 1,500 does not."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in DECIMAL_MARKS if NUMBER[mark].fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None
