"""The options of every command that reads a table."""

import argparse
import csv
from collections.abc import Callable

import numpy as np

from gpuclust._tables.features import Features, select_features
from gpuclust._tables.reading import Table, read_table
from gpuclust._text import counted, listed, printable

DECIMAL_MARKS = {"point": ".", "comma": ","}


def whole_number(lowest: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be a whole number from {lowest}, not {text!r}")
        return int(text)

    return convert


def name_list(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True)) or [""]


def delimiter(text: str) -> str:
    character = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"must be one character, tab or space, not {text!r}")
    return character


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known text encoding") from None
    return name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    for option, purpose in ("--columns", "use only"), ("--ignore", "leave out"):
        text = f"{purpose} these columns, given by name or by number from 1"
        add(option, type=name_list, action="extend", default=[], metavar="A,B", help=text)
    add("--header", type=whole_number(0), metavar="LINE", help="line of column names; 0 for none")
    add("--delimiter", type=delimiter, help="a character, tab or space (default: from the file)")
    add("--decimal", choices=DECIMAL_MARKS, help="the decimal mark (default: from the file)")
    add("--encoding", type=encoding, default="utf-8", help="default: %(default)s")


def load(options: argparse.Namespace) -> tuple[Table, Features]:
    """Read the file, and print what is used of it."""
    table = read_table(options.file, options.encoding, options.delimiter, options.header)
    decimal = DECIMAL_MARKS.get(options.decimal)
    features = select_features(table, options.columns, options.ignore, decimal)
    print(*map(printable, describe(table, features)), sep="\n", flush=True)
    return table, features


def describe(table: Table, features: Features) -> list[str]:
    n_rows, n_columns = features.values.shape
    lines = [f"Using {counted(n_rows, 'row')} and {counted(n_columns, 'column')}, standardised."]
    if binary := [name for j, name in enumerate(features.names) if j in features.scaling.unchanged]:
        lines.append(f"Binary, so coded 0 and 1 instead: {listed(binary)}.")
    if table.header is None:
        lines.append("No header: the first row is read as data.")
    elif table.header.line > 1:
        lines.append(f"The column names are those on line {table.header.line}.")
    lines += [f"Left out ({why}): {listed(names)}." for why, names in features.left_out.items()]
    if gapped := [table.rows[row].line for row in np.flatnonzero(~features.complete)]:
        where = f"line{'s' * (len(gapped) > 1)} {listed(gapped)}"
        lines.append(f"Left out {counted(len(gapped), 'row')} with gaps: {where}.")
    return lines
