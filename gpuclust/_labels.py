"""Read labels of any type as numbered clusters."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust._inputs import as_array
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import to_host


class Grouping(NamedTuple):
    """The distinct labels in sorted order, each row's place among them, and their counts."""

    names: HostArray
    codes: HostArray
    sizes: HostArray


def label_array(labels: Any, name: str = "labels") -> HostArray:
    array = to_host(as_array(labels, name))
    # NumPy would spell out the numbers and gaps in a list that also has text.
    is_text_list = array.dtype.kind == "U" and isinstance(labels, list | tuple)
    return np.array(labels, object) if is_text_list else array


def as_grouping(labels: Any, n_rows: int | None = None, name: str = "labels") -> Grouping:
    values = label_array(labels, name)
    if values.ndim != 1 or not len(values) or n_rows not in (None, len(values)):
        rows = "row" if n_rows is None else f"of the {n_rows} rows"
        raise ValueError(
            f"{name} must have one label for each {rows}, but has shape {values.shape}."
        )
    if values.dtype == object:
        gaps = np.array([is_gap(value) for value in values])
    else:
        gaps = values != values
    if gaps.any():
        raise ValueError(
            f"{name} has no label for row {gaps.argmax()}. Drop such rows, or give them a label."
        )
    try:
        return Grouping(*np.unique(values, return_inverse=True, return_counts=True))
    except TypeError:
        raise TypeError(f"{name} must be all numbers or all text, but mixes types.") from None


def is_gap(value: Any) -> bool:
    """None, or what does not equal itself: NaN, NaT and pandas' NA."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def require_rivals(grouping: Grouping, score: str) -> None:
    if len(grouping.names) < 2:
        raise ValueError(f"{score} compares clusters, but all rows have the same label.")
