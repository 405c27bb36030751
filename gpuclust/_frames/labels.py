"""Read labels of any type as numbered clusters."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust._core import as_array
from gpuclust._frames.column_types import factorised, is_missing_cell
from gpuclust_kernels.runtime import HostArray, to_host

NO_CLUSTER_LABELS = (-1, "-1")
"""A row with such a label is in no cluster. Labels are often made text, for a plot or a file."""


class Grouping(NamedTuple):
    """The distinct labels in sorted order, each row's place among them, and their counts."""

    names: HostArray
    codes: HostArray
    sizes: HostArray

    @property
    def is_cluster(self) -> HostArray:
        """For each name, whether it stands for a cluster."""
        return names_clusters(self.names)

    @property
    def in_cluster(self) -> HostArray:
        """For each row, whether it has a cluster."""
        return self.is_cluster[self.codes]

    def take(self, rows: HostArray) -> "Grouping":
        """Keep these rows, and the names that they have."""
        found, codes, sizes = as_grouping(self.codes[rows])
        return Grouping(self.names[found], codes, sizes)

    def clustered(self, name: str = "labels") -> tuple[HostArray | None, "Grouping"]:
        """The rows that have a cluster, or None if all have, and their grouping."""
        if (is_cluster := self.is_cluster).all():
            return None, self
        refuse_signs(self, name)
        if not is_cluster.any():
            raise ValueError("Every row has the label -1, so there is no cluster to judge.")
        return (rows := np.flatnonzero(self.in_cluster)), self.take(rows)


def names_clusters(names: HostArray) -> HostArray:
    if names.dtype.kind in "if":
        return names != -1
    return np.array([name not in NO_CLUSTER_LABELS for name in names.tolist()], bool)


def refuse_signs(grouping: Grouping, name: str) -> None:
    """A lone cluster would be numbered 0, so -1 and 1 are more likely two classes."""
    if grouping.names[:3].tolist() in ([-1, 1], ["-1", "1"], ["+1", "-1"]):
        raise ValueError(
            f"{name} holds only -1 and 1, and -1 means no cluster. If these are two classes, "
            f"pass numpy.asarray({name}, float) > 0."
        )


def label_array(labels: Any, name: str = "labels") -> HostArray:
    array = to_host(as_array(labels, name))
    # NumPy would spell out the numbers and NaNs in a list that also has text.
    is_text_list = array.dtype.kind == "U" and isinstance(labels, list | tuple)
    return np.array(labels, object) if is_text_list else array


def as_grouping(labels: Any, n_rows: int | None = None, name: str = "labels") -> Grouping:
    values = label_array(labels, name)
    if values.ndim != 1 or not len(values) or n_rows not in (None, len(values)):
        rows = "row" if n_rows is None else f"of the {n_rows} rows"
        raise ValueError(
            f"{name} must have one label for each {rows}, but has shape {values.shape}."
        )
    if values.dtype.kind in "iu" and int(values.max()) - int(values.min()) < len(values):
        return tallied(values)
    try:
        if values.dtype != object:
            refuse_missing(values != values, name)
            return Grouping(*np.unique(values, return_inverse=True, return_counts=True))
        distinct, places = factorised(values.tolist())  # Only the distinct objects are compared.
        refuse_missing(np.array(list(map(is_missing_cell, distinct)))[places], name)
        names, ranks = np.unique(np.fromiter(distinct, object), return_inverse=True)
    except TypeError:
        raise TypeError(f"{name} must be all numbers or all text, but mixes types.") from None
    return Grouping(names, codes := ranks[places], np.bincount(codes))


def tallied(values: HostArray) -> Grouping:
    """Integers that lie close together need no sorting."""
    least = values.min()
    places = np.subtract(values, least, dtype=np.intp, casting="unsafe")
    counts = np.bincount(places)
    found = np.flatnonzero(counts)
    codes = places if len(found) == len(counts) else (np.cumsum(counts > 0) - 1)[places]
    return Grouping(found.astype(values.dtype) + least, codes, counts[found])


def refuse_missing(missing: HostArray, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"{name} has no label for row {missing.argmax()}. Label such rows -1, for no cluster."
        )


def require_several_clusters(grouping: Grouping, score: str) -> None:
    refuse_signs(grouping, "labels")
    if np.count_nonzero(grouping.is_cluster) < 2:
        raise ValueError(
            f"{score} compares clusters, but all rows have the same label, or -1 for no cluster."
        )


def numbering_by_size(labels: HostArray, k: int) -> HostArray:
    """Each cluster's new label, or -1 if it has no rows."""
    present, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    numbering = np.full(k, -1)
    numbering[present] = np.argsort(np.lexsort([firsts, -sizes]))
    return numbering
