"""Read CSV, TSV and other delimited text."""

import codecs
import gzip
import zlib
from dataclasses import replace
from itertools import chain, compress, count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gpuclust._core.options import option
from gpuclust.tables import _dialects as dialects
from gpuclust.tables import _layout as layout
from gpuclust.tables import numbers
from gpuclust.tables._layout import Record
from gpuclust.tables._outline import Outline, on_line
from gpuclust.tables._parsing import NO_MARK, parse_cells, plain_numbers
from gpuclust.tables._phylip import read_phylip
from gpuclust.tables._records import Records
from gpuclust.tables._writing import DELIMITERS_BY_SUFFIX, as_stored
from gpuclust.tables.columns import FileColumn
from gpuclust.tables.source import TableSource
from gpuclust.tables.table import Table, typed_table
from gpuclust_kernels.runtime import HostArray

UNIT_SEPARATOR = "\x1f"
"""Stands in for a delimiter of several bytes, which Arrow does not take."""

CODE = r"^(0\d|\+\d{7})"
"""The region 01 and a telephone number read as numbers, but an output keeps them as typed."""


def read_delimited(
    path: Path,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Table:
    data = as_utf8(path, encoding)
    if header is None and (matrix := read_phylip(path, data)):
        return matrix
    file = DelimitedFile(path, data, header, delimiter, encoding)
    sample = layout.sample_of(map(file.row, range(file.n_rows)))
    sampled = layout.columns_of(sample, len(file.names))
    counts = list(map(numbers.count_numbers_and_words, sampled))
    numeric = [index for index, each in enumerate(counts) if numbers.mostly_numbers(*each)]
    marks = {mark for index in numeric if (mark := numbers.proven_decimal_mark(sampled[index]))}
    likely = marks or ({"."} if file.expected_mark == "." else set())
    mark = decimal or (next(iter(likely)) if len(likely) == 1 else NO_MARK)
    wordy = {index for index, (_, n_words) in enumerate(counts) if n_words}
    plain, others = file.columns(wordy, mark)
    table = typed_table(path, file, others, decimal, marks)
    frame = pd.concat([plain, table.frame], axis=1)[file.names] if others else plain
    layout.refuse_totals(frame, table.locate)
    return replace(table, frame=frame)


def as_utf8(path: Path, encoding: str) -> bytes:
    advice = f"Save it as CSV in UTF-8, or name its encoding, as in {option('encoding', 'cp1252')}."
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if path.suffix.lower() == ".gz" else data
        text = data.decode(encoding)
        data = data if codecs.lookup(encoding).name == "utf-8" else text.encode()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}.") from None
    except LookupError:
        raise ValueError(f"{option('encoding', encoding)} names no known text encoding.") from None
    except UnicodeError:
        raise ValueError(f"{path} is not {encoding} text. {advice}") from None
    if (position := data.find(0)) >= 0:
        line = data.count(b"\n", 0, position) + 1
        raise ValueError(f"{path} has a NUL on line {line}, so it is not {encoding} text. {advice}")
    return data


def has_codes(cells: Any) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, CODE)).as_py())


class DelimitedFile(TableSource):
    """The text of a file, kept so that it can be written back with nothing changed."""

    is_text = True

    def __init__(
        self, path: Path, data: bytes, header: int | None, delimiter: str | None, encoding: str
    ) -> None:
        self.suffix, self.encoding = path.suffix.lower(), encoding
        self.prefix = "\ufeff" * data.startswith(codecs.BOM_UTF8)
        self.lacks_last_break = not data.endswith((b"\n", b"\r"))
        data = data.removeprefix(codecs.BOM_UTF8) + b"\n" * self.lacks_last_break
        if delimiter and not delimiter.isascii():
            data = data.replace(delimiter.encode(), UNIT_SEPARATOR.encode())
        self.typed, data = data, dialects.with_doubled_quotes(data)
        self.typed_delimiter = delimiter or dialects.find_delimiter(data)
        self.delimiter = self.typed_delimiter if self.typed_delimiter.isascii() else UNIT_SEPARATOR
        self.records = Records(data, self.delimiter)
        if not self.records.is_filled.any():
            raise ValueError(f"{path} is empty.")
        self.outline = outline = Outline(self.records, header)
        self.has_header, self.notes = outline.header is not None, outline.notes
        self.rows, self.first = outline.rows, outline.rows.start
        self.n_rows = self.rows.stop - self.first
        names = list(map(self.as_typed, outline.names))
        self.names, self.index_columns = layout.unique_names(names), layout.nameless_index(names)

    def as_typed(self, text: str) -> str:
        return text.replace(self.delimiter, self.typed_delimiter)

    def row(self, row: int) -> Record:
        return self.outline.record(self.first + row)

    def locate(self, row: int) -> str:
        return on_line(self.records.lines[self.rows][row])

    @property
    def expected_mark(self) -> str | None:
        """Commas between cells go with decimal points, and semicolons with decimal commas."""
        return {",": ".", ";": ","}.get(self.delimiter) if len(self.names) > 1 else None

    def parse(self) -> list[Any]:
        columns = parse_cells(self.records, self.rows, len(self.names))
        if self.delimiter == self.typed_delimiter:
            return columns
        return [pc.replace_substring(c, self.delimiter, self.typed_delimiter) for c in columns]

    def columns(self, wordy: set[int], mark: str) -> tuple[pd.DataFrame, dict[str, FileColumn]]:
        """Give a frame of the columns of plain numbers, and the cells of every other."""
        first_line = self.records.lines[self.first]
        padded = {column for column, line in self.records.padded.items() if line >= first_line}
        cells = dict(zip(self.names, self.parse(), strict=True))
        hopeful = [self.names[i] for i in sorted(set(range(len(cells))) - wordy - padded)]
        values, is_plain = plain_numbers([cells[name] for name in hopeful], self.n_rows, mark)
        values, names = values if is_plain.all() else values[is_plain], compress(hopeful, is_plain)
        plain = pd.DataFrame(values.T, columns=list(names), copy=False)
        others = (name for name in self.names if name not in plain.columns)
        # Categories spare making a string for every cell.
        return plain, {name: cells[name].dictionary_encode().to_pandas().array for name in others}

    def cells(self, frame: pd.DataFrame, only_text: bool) -> pd.DataFrame:
        def column(index: int, typed: Any) -> pd.Series:
            if not only_text and (parsed := frame.iloc[:, index]).dtype == "float64":
                stored = as_stored(parsed)
                if stored.dtype != "Int64" or not has_codes(typed):
                    return stored
            return pd.Series(typed.to_numpy(), dtype=object)

        return pd.DataFrame(dict(zip(self.names, map(column, count(), self.parse()), strict=True)))

    def can_extend(self, suffix: str) -> bool:
        """CSV may have commas or semicolons. A file with the input's suffix has its delimiter."""
        usual = ",;" if suffix == ".csv" else DELIMITERS_BY_SUFFIX.get(suffix, "")
        return self.delimiter in usual or suffix in {self.suffix, ".txt"} - {".gz"}

    def extend(self, path: Path, name: str, labels: HostArray) -> None:
        """Add a cell to the end of each row's own text, so that nothing else can change."""
        top = self.first if self.outline.header is None else self.outline.header
        records, data = slice(top, self.rows.stop), self.typed
        widths, is_filled = self.records.widths[records].copy(), self.records.is_filled[records]
        added = ["" if each < 0 else each for each in labels.tolist()]
        if self.has_header:
            added = [name, *[""] * (self.first - top - 1), *added]
            widths[0] = len(self.outline.record(top).cells)
        n_marks = np.maximum(widths[is_filled].max() - widths + 1, 0).tolist()
        stops = self.records.stops[records].tolist()
        pieces = (
            f"{data[start:stop].decode()}{self.delimiter * n}{cell}"
            for start, stop, n, cell in zip([0, *stops], stops, n_marks, added, strict=False)
        )
        rest = data[stops[-1] : len(data) - self.lacks_last_break].decode()
        with path.open("w", encoding=self.encoding, newline="") as file:
            file.writelines(map(self.as_typed, chain([self.prefix], pieces, [rest])))
