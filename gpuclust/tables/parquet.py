"""Read a Parquet file, and write a copy of it with one more column."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gpuclust.tables._layout import unique_names
from gpuclust.tables._stored import require_cells
from gpuclust.tables._writing import as_stored
from gpuclust.tables.columns import FileColumn, as_text, stored_column
from gpuclust.tables.opening import reading
from gpuclust.tables.source import TableSource
from gpuclust.tables.table import Table, typed_table
from gpuclust_kernels.runtime import HostArray

SUFFIXES = ".parquet", ".parq", ".pq"

UNNAMED_INDEX = "__index_level_0__"
"""Where pandas keeps the row numbers of a frame that has been filtered."""

SPARK_VECTOR = {"type", "size", "indices", "values"}


def is_parquet(path: Path) -> bool:
    """Spark and Hive write files without a suffix. A pipe is not asked, as it can be read once."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"


@dataclass(frozen=True)
class ParquetFile(TableSource):
    arrow_table: Any
    index_columns: Sequence[str] = ()

    def cells(self, frame: pd.DataFrame, only_text: bool) -> pd.DataFrame:
        columns = (as_stored(series_of(column)) for column in self.arrow_table.columns)
        return pd.DataFrame(dict(zip(frame.columns, columns, strict=True)))

    def can_extend(self, suffix: str) -> bool:
        return suffix in SUFFIXES

    def extend(self, path: Path, name: str, labels: HostArray) -> None:
        added = pa.array(labels.astype(np.int64), mask=labels < 0)
        extended = self.arrow_table.append_column(name, added)
        if described := extended.schema.pandas_metadata:
            # Or pandas would try to make a number or a tuple of the new name, as of the others.
            metadata = {b"pandas": json.dumps(described | {"column_indexes": []})}
            extended = extended.replace_schema_metadata(extended.schema.metadata | metadata)
        pq.write_table(extended, path)


def read_parquet(path: Path, decimal: str | None = None) -> Table:
    with path.open("rb") as file, reading(path, "Parquet", (pa.ArrowException, OSError)):
        table = read_whole(file)
    require_cells(path, table.shape)
    names = unique_names("index" if name == UNNAMED_INDEX else name for name in table.column_names)
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    labelling = [new for new, old in zip(names, table.column_names, strict=True) if old in index]
    columns = dict(zip(names, map(column_of, table.columns), strict=True))
    return typed_table(path, ParquetFile(table, labelling), columns, decimal)


def read_whole(file: BinaryIO) -> Any:
    """Spark's INT96 times reach the year 9999, but Arrow's nanoseconds wrap around in 2262."""
    reader = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
    table = reader.read()
    for name in {each.path for each in reader.schema if each.physical_type == "INT96"}:
        if (position := table.schema.get_field_index(name)) >= 0:
            coarse, fine = table[name], pq.ParquetFile(file).read([name])[name]
            is_in_range = fine.cast(coarse.type, safe=False).equals(coarse)
            if is_in_range and not coarse.cast(fine.type).equals(fine):
                table = table.set_column(position, name, fine)
    return table


def column_of(column: Any) -> FileColumn:
    """Vectors stay arrays. Lists of whole numbers that differ in length are sets of codes."""
    kind = getattr(column.type, "storage_type", column.type)
    if kind != column.type:
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], kind)
    if pa.types.is_struct(kind) and {field.name for field in kind} == SPARK_VECTOR:
        return pd.Series(list(map(spark_vector, column.to_pylist())), dtype=object)
    item, depth = kind, 0
    while pa.types.is_nested(item) and hasattr(item, "value_type"):
        item, depth = item.value_type, depth + 1
    is_whole = pa.types.is_integer(item) or pa.types.is_boolean(item)
    if depth and (is_whole or pa.types.is_floating(item)):
        vectors = column.to_pandas() if depth == 1 else pd.Series(column.to_pylist(), dtype=object)
        if not is_whole or len(set(map(len, vectors.dropna())) - {0}) == 1:
            return vectors
    return stored_column(series_of(column))


def spark_vector(cell: dict[str, Any] | None) -> HostArray | None:
    if cell is None or cell["indices"] is None:
        return None if cell is None else np.array(cell["values"], float)
    vector = np.zeros(cell["size"])
    vector[cell["indices"]] = cell["values"]
    return vector


def series_of(column: Any) -> pd.Series:
    if pa.types.is_nested(getattr(column.type, "storage_type", column.type)):
        return pd.Series(list(map(as_text, column.to_pylist())), dtype=object)
    if pa.types.is_integer(column.type):  # As floats, long ones would be rounded.
        is_plain = isinstance(stored_column(column.drop_null().to_pandas()), pd.Series)
        return column.to_pandas(integer_object_nulls=not is_plain)
    return column.to_pandas()
