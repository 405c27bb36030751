"""Read CSV, TSV and other delimited text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust._text import counted
from gpuclust.tables import _layout as layout
from gpuclust.tables import _numbers as numbers
from gpuclust.tables._columns import LARGEST_EXACT_INTEGER, Column, typed_table
from gpuclust.tables._layout import Record
from gpuclust.tables._records import Records, split
from gpuclust.tables._table import Source, Table
from gpuclust.tables._writing import DELIMITERS_BY_SUFFIX, as_stored
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.threads import run_tasks

DELIMITERS = ",", ";", "\t", "|"
BLOCK_BYTES = 1 << 22

FEWEST_BLOCK_ROWS = 4000
"""pandas spends as long on setting up a column as on this many of its cells."""

NO_MARK = "\x01"
"""As pandas' decimal mark, this lets only integers through."""

UNIT_SEPARATOR = "\x1f"
"""Stands in for a delimiter of several bytes, which pandas' fast parser does not take."""

ROUNDS_CORRECTLY = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
"""Earlier versions of pandas drop digits unless they are asked not to."""

CODE = re.compile(r"0\d|\+\d{7}")
"""The region 01 and a telephone number read as numbers, but an output keeps them as typed."""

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
    sampled = layout.columns_of(sample, len(file.names))
    counts = list(map(numbers.count_numbers_and_words, sampled))
    numeric = [index for index, each in enumerate(counts) if numbers.mostly_numbers(*each)]
    marks = {mark for index in numeric if (mark := numbers.proven_decimal_mark(sampled[index]))}
    # Semicolons go with decimal commas, so between them 1.234 is not taken at face value.
    doubtful_marks = ",." if file.delimiter == ";" else ","
    likely = marks or {".", ","} - set(doubtful_marks)
    mark = decimal or (next(iter(likely)) if len(likely) == 1 else NO_MARK)
    wordy = {index for index, (_, n_words) in enumerate(counts) if n_words}
    plain, others = file.columns(sampled, wordy, mark)
    table = typed_table(path, file, others, decimal, marks, doubtful_marks)
    frame = pd.concat([plain, table.frame], axis=1)[file.names] if others else plain
    layout.refuse_totals(frame, table.locate)
    return replace(table, frame=frame)


def on_line(line: int) -> str:
    return f"line {line}"


def as_utf8(path: Path, encoding: str) -> bytes:
    advice = "Save it as CSV in UTF-8, or name its encoding, as in --encoding cp1252 or utf-16."
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if path.suffix.lower() == ".gz" else data
        text = data.decode(encoding)
        data = data if codecs.lookup(encoding).name == "utf-8" else text.encode()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}.") from None
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known text encoding.") from None
    except UnicodeError:
        raise ValueError(f"{path} is not {encoding} text. {advice}") from None
    if (position := data.find(0)) >= 0:
        line = data.count(b"\n", 0, position) + 1
        raise ValueError(f"{path} has a NUL on line {line}, so it is not {encoding} text. {advice}")
    return data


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

    # The usual one wins a tie, so it need not be tried unless it has a rival.
    usual, *others = *DELIMITERS, " "
    merits = {each: merit(each) for each in others if each.encode() in data}
    rival = max(merits, key=merits.__getitem__, default=usual)
    return rival if any(merits.get(rival, ())) and merits[rival] > merit(usual) else usual


def text_dtype(sample: Sequence[str]) -> object:
    """Categories spare pandas from making a string for every cell."""
    return "category" if 4 * len(set(sample)) < len(sample) else object


def is_converted(column: pd.Series) -> bool:
    """Since version 3.1, pandas makes numbers of categories such as 007 and 1.200."""
    return column.cat.categories.inferred_type != "string"


def joined(blocks: list[pd.DataFrame], index: int) -> Any:
    """The cells of a column of text."""
    parts = [block[index].values for block in blocks]
    if all(isinstance(part, pd.Categorical) for part in parts):
        return pd.api.types.union_categoricals(parts)
    return np.concatenate(parts)


def plain_numbers(blocks: list[pd.DataFrame], indices: Collection[int]) -> pd.DataFrame:
    """Join those of some columns that are numbers in every block, none of them very large."""
    kinds = (zip(block.columns, block.dtypes.tolist(), strict=True) for block in blocks)
    failed = {index for index, dtype in chain(*kinds) if dtype.kind not in "iuf"}
    numeric = sorted(set(indices) - failed)
    values = np.concatenate([block[numeric].to_numpy(float).T for block in blocks], axis=1)
    sizes = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
    frame = pd.DataFrame(values.T, columns=numeric, copy=False)
    return frame.loc[:, ~(sizes >= LARGEST_EXACT_INTEGER)]


class DelimitedFile(Source):
    """The text of a file, kept so that it can be written back with nothing changed."""

    is_text = True

    def __init__(
        self, path: Path, header: int | None, delimiter: str | None, encoding: str
    ) -> None:
        data = as_utf8(path, encoding)
        self.suffix, self.encoding = path.suffix.lower(), encoding
        self.prefix = "\ufeff" * data.startswith(codecs.BOM_UTF8)
        self.lacks_last_break = not data.endswith((b"\n", b"\r"))
        data = data.removeprefix(codecs.BOM_UTF8) + b"\n" * self.lacks_last_break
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
        last_bytes = np.frombuffer(self.records.data, np.uint8)[self.records.stops[self.rows] - 1]
        bare_ends = last_bytes == ord(self.delimiter)
        for row in np.flatnonzero((widths < filled) | (widths - bare_ends > width)).tolist():
            line, cells = self.row(row)
            if len(cells) < filled or any(cells[width:]):
                raise ValueError(
                    f"Line {line} has {counted(len(cells), 'cell')}, but line {top.line} has "
                    f"{width}. Mend or delete it, or pass --delimiter or --header if the file is "
                    "split in the wrong places."
                )

    def parse(self, dtypes: Mapping[int, object], **options: Any) -> list[pd.DataFrame]:
        """Parse some columns, in blocks of rows side by side. A dtype of None is inferred."""

        def parse_block(first: int, dtypes: Mapping[int, object] = dtypes) -> pd.DataFrame:
            rows = slice(first, min(first + n_rows, self.rows.stop))
            text = self.records.text_of(rows, heading)
            block = pd.read_csv(  # An empty dtype and a search for spaces would both slow it.
                io.BytesIO(text),
                sep=self.delimiter,
                usecols=list(dtypes),
                dtype={str(index): dtype for index, dtype in dtypes.items() if dtype} or None,
                index_col=False,
                skipinitialspace=b" " in text,
                skip_blank_lines=False,
                keep_default_na=False,
                low_memory=False,
                **options,
            )
            block.columns = pd.Index(sorted(dtypes))
            categories = (index for index, dtype in dtypes.items() if dtype == "category")
            if converted := [index for index in categories if is_converted(block[index])]:
                return parse_block(first, {**dtypes, **dict.fromkeys(converted, object)})
            if self.delimiter != self.typed_delimiter:
                block = block.astype(dict.fromkeys(block.select_dtypes("category"), object))
                block = block.replace(self.delimiter, self.typed_delimiter, regex=True)
            return block

        # Without a header, pandas refuses a block in which every row lacks its last, empty cell.
        heading = self.delimiter.join(map(str, range(len(self.names)))).encode() + b"\n"
        n_rows = max(FEWEST_BLOCK_ROWS, self.n_rows * BLOCK_BYTES // len(self.records.data))
        return run_tasks(parse_block, range(self.first, self.rows.stop, n_rows)) if dtypes else []

    def columns(
        self, sampled: Sequence[Sequence[str]], wordy: set[int], mark: str
    ) -> tuple[pd.DataFrame, dict[str, Column]]:
        """Give a frame of the columns of plain numbers, and the cells of every other."""
        first_line = self.records.lines[self.first]
        padded = {column for column, line in self.records.padded.items() if line >= first_line}
        everything = set(range(len(self.names)))
        hopeful = everything - wordy - padded
        # Text shares the pass over a long file, at the price of naming each column's gaps.
        sharing = everything - hopeful if self.n_rows > FEWEST_BLOCK_ROWS else set()
        gaps = dict.fromkeys(map(str, hopeful), GAP_SPELLINGS) if sharing else GAP_SPELLINGS
        dtypes = dict.fromkeys(hopeful) | {index: text_dtype(sampled[index]) for index in sharing}
        exact = {} if ROUNDS_CORRECTLY or mark != "." else {"float_precision": "round_trip"}
        blocks = self.parse(dtypes, na_values=gaps, decimal=mark, **exact)
        plain = plain_numbers(blocks, hopeful) if hopeful else pd.DataFrame()
        others = sorted(everything - set(plain.columns))
        again = self.parse({i: text_dtype(sampled[i]) for i in others if i not in sharing})
        plain.columns = pd.Index([self.names[index] for index in plain.columns])
        return plain, {self.names[i]: joined(blocks if i in sharing else again, i) for i in others}

    def cells(self, frame: pd.DataFrame, only_text: bool) -> pd.DataFrame:
        numeric = [] if only_text else np.flatnonzero(frame.dtypes == "float64").tolist()
        columns = {index: as_stored(frame.iloc[:, index]) for index in numeric}
        whole = [index for index, column in columns.items() if column.dtype == "Int64"]
        for block in self.parse(dict.fromkeys(whole, object)):
            for index, column in block.items():
                if any(map(CODE.match, column.dropna().unique())):
                    columns.pop(index, None)
        if rest := set(range(len(self.names))) - set(columns):
            blocks = self.parse(dict.fromkeys(rest, object), na_values=[""])
            columns |= dict(pd.concat(blocks, ignore_index=True).items())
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
