"""Read the values of options."""

import argparse
import csv
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gpuclust.analysis.options import LEVEL_SEPARATOR, WEIGHTINGS
from gpuclust_kernels.formulas.mixed import TYPES


def whole_number(lowest: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be a whole number from {lowest}, not {text!r}")
        return int(text)

    return convert


def name_list(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True)) or [""]


def pair_list(text: str) -> list[tuple[str, str]]:
    pairs = [item.rpartition("=") for item in name_list(text)]
    if not all(name and value for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE pairs with commas, not {text!r}")
    return [(name, value) for name, _, value in pairs]


def number_or_word(text: str) -> Any:
    for convert in int, float:
        with suppress(ValueError):
            return convert(text)
    return text


def parameter_list(text: str) -> list[tuple[str, Any]]:
    return [(name, number_or_word(value)) for name, value in pair_list(text)]


def type_list(text: str) -> list[tuple[str, Any]]:
    pairs = pair_list(text)
    for _, kind in pairs:
        if kind not in TYPES and LEVEL_SEPARATOR not in kind:
            raise argparse.ArgumentTypeError(
                f"a type is one of {', '.join(TYPES)}, or levels as in 'low<mid<high', not {kind!r}"
            )
    return [(name, kind if kind in TYPES else kind.split(LEVEL_SEPARATOR)) for name, kind in pairs]


def weighting(text: str) -> str | dict[str, Any]:
    return text if text in WEIGHTINGS else dict(parameter_list(text))
