"""Read the formats that store each column's type: Parquet, SPSS and NumPy."""

import json
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.tables._columns import Column, as_text, stored_column, typed_table
from gpuclust.tables._files import library, reading
from gpuclust.tables._layout import unique_names
from gpuclust.tables._table import Source, Table
from gpuclust.tables._writing import as_stored
from gpuclust_kernels.aliases import HostArray

UNNAMED_INDEX = "__index_level_0__"
"""Where pandas keeps the row numbers of a frame that has been filtered."""


def require_cells(path: Path, shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(f"{path} is empty.")


@dataclass(frozen=True)
class StoredCells(Source):
    """The cells as the file has them, with codes in place of labels and gaps."""

    stored: pd.DataFrame

    def cells(self, frame: pd.DataFrame, only_text: bool) -> pd.DataFrame:
        return pd.DataFrame({name: as_stored(column) for name, column in self.stored.items()})


@dataclass(frozen=True)
class ParquetFile(StoredCells):
    arrow_table: Any

    def can_extend(self, suffix: str) -> bool:
        return suffix == ".parquet"

    def extend(self, path: Path, name: str, labels: HostArray) -> None:
        added = library("pyarrow", path).array(labels.astype(np.int64), mask=labels < 0)
        extended = self.arrow_table.append_column(name, added)
        if described := extended.schema.pandas_metadata:
            # Or pandas would try to make a number or a tuple of the new name, as of the others.
            metadata = {b"pandas": json.dumps(described | {"column_indexes": []})}
            extended = extended.replace_schema_metadata(extended.schema.metadata | metadata)
        library("pyarrow.parquet", path).write_table(extended, path)


def read_parquet(path: Path, decimal: str | None = None) -> Table:
    arrow, parquet = library("pyarrow", path), library("pyarrow.parquet", path)

    def series(column: Any) -> pd.Series:
        if arrow.types.is_nested(column.type):
            return pd.Series(list(map(as_text, column.to_pylist())), dtype=object)
        if arrow.types.is_integer(column.type):  # As floats, long ones would be rounded.
            return column.to_pandas(integer_object_nulls=not are_plain(column))
        return column.to_pandas()

    def are_plain(column: Any) -> bool:
        return isinstance(stored_column(column.drop_null().to_pandas()), pd.Series)

    with path.open("rb") as file, reading(path, "Parquet", (arrow.ArrowException, OSError)):
        table = parquet.ParquetFile(file).read()
    require_cells(path, table.shape)
    names = unique_names("index" if name == UNNAMED_INDEX else name for name in table.column_names)
    stored = pd.DataFrame(dict(zip(names, map(series, table.columns), strict=True)), copy=False)
    columns = {name: stored_column(column) for name, column in stored.items()}
    return typed_table(path, ParquetFile(stored, table), columns, decimal)


@dataclass(frozen=True)
class SpssFile(StoredCells):
    meta: Any

    def can_extend(self, suffix: str) -> bool:
        return suffix == ".sav"

    def extend(self, path: Path, name: str, labels: HostArray) -> None:
        meta = self.meta
        library("pyreadstat", path).write_sav(
            self.stored.assign(**{name: np.where(labels < 0, np.nan, labels)}),
            path,
            file_label=meta.file_label or "",
            note=meta.notes or None,
            column_labels=[*meta.column_labels, None],
            variable_value_labels=meta.variable_value_labels,
            missing_ranges=meta.missing_ranges,
            variable_display_width=meta.variable_display_width,
            variable_measure=meta.variable_measure | {name: "nominal"},
            variable_format=meta.original_variable_types | {name: "F8.0"},
        )


def read_spss(path: Path, decimal: str | None = None, encoding: str | None = None) -> Table:
    spss = library("pyreadstat", path)
    errors = spss.ReadstatError, spss.PyreadstatError, UnicodeError
    with path.open("rb"), reading(path, "SPSS data", errors, "Save it again, or try --encoding."):
        stored, meta = spss.read_sav(path, user_missing=True, encoding=encoding)
    require_cells(path, stored.shape)
    columns = {name: spss_column(column, meta) for name, column in stored.items()}
    return typed_table(path, SpssFile(stored, meta), columns, decimal)


def spss_column(column: pd.Series, meta: Any) -> Column:
    """Follow the measurement level. Without one, a column is nominal if all values have labels."""

    def without_missing(values: pd.Series) -> pd.Series:
        for missing in meta.missing_ranges.get(column.name, []):
            values = values.mask(values.between(missing["lo"], missing["hi"]))
        return values

    labels = meta.variable_value_labels.get(column.name, {})
    level = meta.variable_measure.get(column.name)
    column = without_missing(column)
    values = set(column.dropna().unique()) - {""}
    if column.dtype.kind == "f":
        is_labelled = bool(values) and values <= labels.keys()
        is_categorical = level in ("nominal", "ordinal") or (level != "scale" and is_labelled)
    else:
        is_categorical = bool(labels)
    if not is_categorical:
        return stored_column(column)
    codes = without_missing(pd.Series(sorted(values | labels.keys()), dtype=column.dtype)).dropna()
    names = unique_names(labels.get(code, "").strip() or as_text(code) for code in codes)
    positions = pd.Index(codes).get_indexer(column)
    return pd.Series(pd.Categorical.from_codes(positions, names, ordered=level == "ordinal"))


def read_array(path: Path) -> Table:
    with path.open("rb") as file, reading(path, "a NumPy array", (ValueError, TokenError)):
        array = np.lib.format.read_array(file, allow_pickle=False)
    require_cells(path, array.shape)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} holds {array.dtype} of shape {array.shape}. Save real numbers with one row "
            "for each thing to cluster, as in X.reshape(len(X), -1)."
        )
    array = array.reshape(len(array), -1)
    is_single = array.dtype.kind == "f" and array.itemsize <= 4
    values = array.astype(np.float32 if is_single else np.float64, copy=False)
    frame = pd.DataFrame(values, columns=unique_names([""] * array.shape[1]), copy=False)
    is_long = array.dtype in (np.int64, np.uint64)  # As floats they could be rounded.
    stored = pd.DataFrame(array, columns=frame.columns, copy=False) if is_long else frame
    return Table(path, frame, StoredCells(stored), same_unit=True)
