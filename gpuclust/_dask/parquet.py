"""Read a folder of Parquet files a piece at a time, and write a folder of labels."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpuclust._text import listed
from gpuclust.tables._files import reading
from gpuclust_kernels.aliases import HostArray

SUFFIXES = ".parquet", ".pq"
CELLS_PER_PIECE = 1 << 22
SAMPLED_PIECES, SAMPLE_CELLS = 16, 1 << 19
LONGEST_NAME = 230

LABEL_COLUMNS = "file", "row", "cluster"
LABELS_MARK = {b"gpuclust": b"labels"}
"""In each file of labels, so that only such files are ever replaced."""


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    errors, advice = (pa.ArrowException, OSError), "Repair it or move it away."
    with reading(path, "Parquet", errors, advice), pq.ParquetFile(path) as file:
        yield file


@dataclass(frozen=True)
class Piece:
    """Some row groups of one file. `name` is the file's path within the folder."""

    path: Path
    name: str
    groups: tuple[int, ...]
    first_row: int
    n_rows: int

    def read(self, columns: Sequence[str]) -> Any:
        with opened(self.path) as file:
            return plain(file.read_row_groups(self.groups, list(columns), use_threads=False))

    def head(self, n_rows: int) -> Any:
        with opened(self.path) as file:
            batch = next(file.iter_batches(n_rows, self.groups))
        return plain(pa.Table.from_batches([batch]))


def plain(table: Any) -> Any:
    """Without pandas' index and categories, which may differ from file to file."""
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return pa.table(columns, table.column_names)


def holds_numbers(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def as_floats(column: Any) -> HostArray:
    return column.cast(pa.float64(), safe=False).to_numpy()


def as_frame(table: Any) -> Any:
    """Decimals would become objects, and booleans too where they have gaps."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_decimal(column.type):
            frame[name] = as_floats(column)
        elif pa.types.is_boolean(column.type):
            frame[name] = frame[name].astype("boolean")
    return frame


@dataclass(frozen=True)
class Folder:
    """All files have the columns of `schema`. `stamps` tells whether any has changed since."""

    pieces: list[Piece]
    schema: Any
    stamps: dict[Path, tuple[int, int]]

    @staticmethod
    def open(root: Path) -> "Folder":
        pieces: list[Piece] = []
        schema: Any = None
        stamps = {path: stamp(path) for path in sorted(parquet_files(root, {}))}
        for path in stamps:
            with opened(path) as file:
                found, facts = file.schema_arrow, file.metadata
                sizes = [facts.row_group(index).num_rows for index in range(facts.num_row_groups)]
            if not any(sizes):
                continue
            found = plain(found.empty_table()).schema
            schema = schema or found
            if len(set(found.names)) < len(found.names):
                raise ValueError(f"{path} has several columns of one name. Rename them.")
            if odd := sorted(set(found.names) ^ set(schema.names)):
                raise ValueError(
                    f"{path} and {pieces[0].path} differ in the columns {listed(odd)}."
                )
            # A column with nothing but gaps in one file may have no type there.
            schema = pa.schema(found.field(f.name) if f.type == pa.null() else f for f in schema)
            name = path.relative_to(root).as_posix()
            pieces += in_pieces(path.absolute(), name, sizes, CELLS_PER_PIECE // len(found))
        if not pieces:
            raise ValueError(f"{root} has no rows in files that end with {' or '.join(SUFFIXES)}.")
        return Folder(pieces, schema, stamps)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Fail if a file has changed by the end, which would also explain any other error."""
        try:
            yield
        finally:
            for path, known in self.stamps.items():
                if stamp(path) != known:
                    raise ValueError(f"{path} changed while it was being clustered. Run again.")

    @property
    def n_rows(self) -> int:
        return sum(piece.n_rows for piece in self.pieces)

    @property
    def index_names(self) -> list[str]:
        """The columns in which pandas or Dask stored an index without a name."""
        return [name for name in self.schema.names if name.startswith(("__index_", "__null_dask"))]

    def samples(self) -> list[Any]:
        """The first rows of pieces from all over the folder."""
        chosen = np.unique(np.linspace(0, len(self.pieces) - 1, SAMPLED_PIECES).astype(int))
        n_rows = max(SAMPLE_CELLS // (len(chosen) * len(self.schema)), 32)
        return [self.typed(self.pieces[index].head(n_rows)) for index in chosen]

    def typed(self, table: Any) -> Any:
        columns = [
            table[f.name].cast(f.type) if table[f.name].type == pa.null() else table[f.name]
            for f in self.schema
        ]
        return pa.table(columns, self.schema.names)


def stamp(path: Path) -> tuple[int, int]:
    facts = path.stat()
    return facts.st_size, facts.st_mtime_ns


def parquet_files(folder: Path, seen: dict[Path, Path]) -> Iterator[Path]:
    """Unlike `rglob`, this does not pass over linked or unreadable folders."""
    if (first := seen.setdefault(folder.resolve(), folder)) != folder:
        raise ValueError(f"{folder} and {first} are one folder. Remove the link.")
    for path in folder.iterdir():
        if path.name.startswith((".", "_")):  # Hidden, as in Spark and Arrow.
            continue
        if path.is_dir():
            yield from parquet_files(path, seen)
        elif path.suffix.lower() in SUFFIXES:
            yield path


def in_pieces(path: Path, name: str, sizes: list[int], rows_per_piece: int) -> Iterator[Piece]:
    starts, step = np.cumsum([0, *sizes]).tolist(), max(rows_per_piece, 1)
    for _, run in groupby(np.flatnonzero(sizes).tolist(), lambda group: starts[group] // step):
        groups = tuple(run)
        yield Piece(path, name, groups, starts[groups[0]], sum(sizes[group] for group in groups))


def label_names(pieces: Sequence[Piece]) -> list[str]:
    """Names that sort as the input's do, both for pandas and for Dask, which puts 9 before 10."""
    names = [piece.name.replace("/", ".") for piece in pieces]
    if max(len(os.fsencode(name)) for name in names) > LONGEST_NAME:
        names = ["labels"] * len(pieces)
    return [f"{name}.{i:0{len(str(len(names)))}}.parquet" for i, name in enumerate(names)]


def write_labels(path: Path, piece: Piece, carried: Any, labels: HostArray) -> None:
    """Negative labels become nulls. `carried` holds columns of the piece to copy."""
    files = pa.DictionaryArray.from_arrays(np.zeros(piece.n_rows, np.int32), [piece.name])
    rows = piece.first_row + np.arange(piece.n_rows)
    cells = files, rows, *carried.columns, pa.array(labels, mask=labels < 0)
    names = *LABEL_COLUMNS[:2], *carried.column_names, LABEL_COLUMNS[2]
    with path.open("wb") as file:
        pq.write_table(pa.table(list(cells), list(names), metadata=LABELS_MARK), file)
        file.flush()
        os.fsync(file.fileno())


def require_replaceable(output: Path, source: Path) -> None:
    """Refuse any destination but a new or empty folder, or one with nothing but earlier labels."""
    target, source = output.resolve(), source.resolve()
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise ValueError(f"{output} overlaps the input folder. Give -o a folder beside it.")
    if target.exists() and not (target.is_dir() and all(map(holds_labels, target.iterdir()))):
        raise ValueError(f"{output} is not a folder of earlier labels. Give -o a new name.")
    if not target.parent.is_dir():
        raise ValueError(f"The folder {target.parent} does not exist. Create it first.")
    if not all(os.access(path, os.W_OK) for path in (target.parent, target) if path.exists()):
        raise ValueError(f"There is no permission to write {output}. Give -o another name.")


def holds_labels(path: Path) -> bool:
    try:
        return path.is_file() and pq.read_schema(path).metadata == LABELS_MARK
    except (pa.ArrowException, OSError):
        return False


@contextmanager
def replacing_folder(output: Path, source: Path) -> Iterator[Path]:
    """Yield an empty draft, which takes the place of `output` if the block ends without error."""
    target = output.resolve()
    draft, old = (target.with_name(f".gpuclust-{os.urandom(6).hex()}") for _ in range(2))
    try:
        draft.mkdir()
        yield draft
        require_replaceable(output, source)  # Much may have happened since the start.
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in draft, old:
            shutil.rmtree(leftover, ignore_errors=True)
