"""Read CSV, TSV and other delimited text."""

import gzip
import io
import warnings
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust._text import counted
from gpuclust.tables import _layout as layout
from gpuclust.tables import _numbers as numbers
from gpuclust.tables._columns import Column, are_plain_numbers, typed_frame
from gpuclust.tables._layout import Record
from gpuclust.tables._records import Records, split
from gpuclust.tables._table import Source, Table
from gpuclust.tables._writing import DELIMITERS_BY_SUFFIX, as_stored
from gpuclust_kernels.aliases import HostArray

DELIMITERS = ",", ";", "\t", "|"
BYTE_ORDER_MARK = "\ufeff"
NO_MARK = "\x01"
"""As pandas' decimal mark, this lets only integers through."""

UNIT_SEPARATOR = "\x1f"
"""Stands in for a delimiter of several bytes, which pandas' fast parser does not take."""

GAP_SPELLINGS = sorted({case(gap) for gap in numbers.GAPS for case in (str, str.upper)} | {"NaN"})


def read_delimited(
    path: Path,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Table:
    file = DelimitedFile(path, header, delimiter, encoding)
    sample = layout.sample_of(map(file.row, range(file.n_rows)))
    sampled = [layout.column_of(sample, index) for index in range(len(file.names))]
    numeric = [index for index, cells in enumerate(sampled) if numbers.mostly_numbers(cells)]
    marks = {mark for index in numeric if (mark := numbers.proven_decimal_mark(sampled[index]))}
    # Semicolons go with decimal commas, so between them 1.234 is not taken at face value.
    doubtful_marks = ",." if file.delimiter == ";" else ","
    likely = marks or {".", ","} - set(doubtful_marks)
    mark = decimal or (next(iter(likely)) if len(likely) == 1 else NO_MARK)
    plain = [index for index in numeric if not any(map(numbers.is_word, sampled[index]))]
    columns = dict(zip(file.names, file.columns(plain, mark), strict=True))
    frame, problems = typed_frame(columns, file.locate, decimal, marks, doubtful_marks)
    layout.refuse_totals(frame, file.locate)
    return Table(path, frame, file, problems, file.notes)


def on_line(line: int) -> str:
    return f"line {line}"


def decoded(path: Path, encoding: str) -> str:
    try:
        content = path.read_bytes()
        text = (gzip.decompress(content) if path.suffix.lower() == ".gz" else content).decode(
            encoding
        )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}.") from None
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known text encoding.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        )
    return text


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
        return 2 * len(rows) > len(sample), sum(map(len, found)), len(rows)

    return max((*DELIMITERS, " "), key=merit)


class DelimitedFile(Source):
    """The text of a file, kept so that it can be written back with nothing changed."""

    is_text = True

    def __init__(
        self, path: Path, header: int | None, delimiter: str | None, encoding: str
    ) -> None:
        text = decoded(path, encoding)
        self.suffix, self.encoding = path.suffix.lower(), encoding
        self.prefix = BYTE_ORDER_MARK * text.startswith(BYTE_ORDER_MARK)
        self.lacks_last_break = not text.endswith(("\n", "\r"))
        data = text.removeprefix(BYTE_ORDER_MARK).encode() + b"\n" * self.lacks_last_break
        del text
        self.delimiter = self.typed_delimiter = delimiter or find_delimiter(data)
        if not self.delimiter.isascii():
            self.delimiter = UNIT_SEPARATOR
            data = data.replace(self.typed_delimiter.encode(), UNIT_SEPARATOR.encode())
        self.records = records = Records(data, self.delimiter)
        if not len(records.lines):
            raise ValueError(f"{path} is empty.")
        header, self.first, stop, self.notes = layout.find_extent(
            records.lines, self.record, header, on_line
        )
        self.has_header, self.rows, self.n_rows = (
            header > 0,
            slice(self.first, stop),
            stop - self.first,
        )
        top = self.record(self.first - self.has_header)
        self.require_even_rows(top)
        width = min(len(top.cells), records.widths[self.rows].max())
        names = top.cells[:width] if self.has_header else [""] * width
        self.names = layout.unique_names(map(self.as_typed, names))

    def as_typed(self, text: str) -> str:
        return text.replace(self.delimiter, self.typed_delimiter)

    def record(self, index: int) -> Record:
        return Record(int(self.records.lines[index]), self.records.cells(index))

    def row(self, row: int) -> Record:
        return self.record(self.first + row)

    def locate(self, row: int) -> str:
        return on_line(self.records.lines[self.rows][row])

    def require_even_rows(self, top: Record) -> None:
        """Refuse rows whose cells may have slipped. Only empty cells at the end may vary."""
        width, widths = len(top.cells), self.records.widths[self.rows]
        filled = max((index for index, cell in enumerate(top.cells, 1) if cell), default=0)
        bare_ends = self.records.bytes[self.records.stops[self.rows] - 1] == ord(self.delimiter)
        for row in np.flatnonzero((widths < filled) | (widths - bare_ends > width)).tolist():
            line, cells = self.row(row)
            if len(cells) < filled or any(cells[width:]):
                raise ValueError(
                    f"Line {line} has {counted(len(cells), 'cell')}, but line {top.line} has "
                    f"{width}. Mend or delete it, or pass --delimiter or --header if the file is "
                    "split in the wrong places."
                )

    def parse(self, indices: Iterable[int], **options: Any) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            parsed = pd.read_csv(
                io.BytesIO(self.records.text_of(self.rows)),
                sep=self.delimiter,
                names=range(len(self.names)),
                usecols=list(indices),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                **options,
            )
        if self.delimiter != self.typed_delimiter:
            return parsed.replace(self.delimiter, self.typed_delimiter, regex=True)
        return parsed

    def columns(self, likely_numbers: list[int], mark: str) -> list[Column]:
        """Give a Series for each column of plain numbers, and the cells of every other."""
        records, padded = self.records.padded.T
        hopeful = set(likely_numbers) - set(padded[records >= self.first].tolist())
        indices = range(len(self.names))
        parsed = self.parse(
            indices,
            dtype={index: object for index in indices if index not in hopeful},
            na_values=dict.fromkeys(hopeful, GAP_SPELLINGS),
            decimal=mark,
        )
        columns = dict(parsed.items())
        if failed := {index for index in hopeful if not are_plain_numbers(columns[index])}:
            columns |= dict(self.parse(failed, dtype=object).items())
        plain = hopeful - failed
        return [columns[i].astype(float) if i in plain else columns[i].to_numpy() for i in indices]

    def cells(self, frame: pd.DataFrame, only_text: bool) -> pd.DataFrame:
        numeric = [] if only_text else np.flatnonzero(frame.dtypes == "float64").tolist()
        columns = {index: as_stored(frame.iloc[:, index]) for index in numeric}
        if rest := set(range(len(self.names))) - set(numeric):
            columns |= dict(self.parse(rest, dtype=object, na_values=[""]).items())
        return pd.DataFrame({name: columns[index] for index, name in enumerate(self.names)})

    def can_extend(self, suffix: str) -> bool:
        """CSV may have commas or semicolons. A file with the input's suffix has its delimiter."""
        usual = ",;" if suffix == ".csv" else DELIMITERS_BY_SUFFIX.get(suffix, "")
        return self.delimiter in usual or suffix in {self.suffix, ".txt"} - {".gz"}

    def extend(self, path: Path, name: str, labels: HostArray) -> None:
        """Add a cell to the end of each row's own text, so that nothing else can change."""
        records = slice(self.first - self.has_header, self.rows.stop)
        data, widths = self.records.data, self.records.widths[records]
        added = [name] * self.has_header + ["" if each < 0 else each for each in labels.tolist()]
        stops, n_marks = self.records.stops[records].tolist(), (widths.max() - widths + 1).tolist()
        pieces = (
            f"{data[start:stop].decode()}{self.delimiter * n}{cell}"
            for start, stop, n, cell in zip([0, *stops], stops, n_marks, added, strict=False)
        )
        rest = data[stops[-1] : len(data) - self.lacks_last_break].decode()
        with path.open("w", encoding=self.encoding, newline="") as file:
            file.writelines(map(self.as_typed, chain([self.prefix], pieces, [rest])))
