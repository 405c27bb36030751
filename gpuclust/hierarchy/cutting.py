"""Cut a hierarchy into flat clusters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import as_count, as_length
from gpuclust.hierarchy.condensed import PYTHON_SECONDS_PER_ROW, stable_labels
from gpuclust.hierarchy.tree import Tree, as_linkage_matrix
from gpuclust_kernels import get_backend
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.runtime import HostArray

Counts = int | Sequence[int] | HostArray
CutHeights = float | Sequence[float] | HostArray

OUTLIER = -1


def cut(
    Z: ArrayLike,
    n_clusters: Counts | None = None,
    *,
    height: CutHeights | None = None,
    min_size: int | None = None,
    select: Literal["stable"] | None = None,
) -> HostArray:
    """Cut a tree into flat clusters, like SciPy's `fcluster` and `cut_tree`.

    Every cluster is a whole branch of the tree.

    Parameters
    ----------
    Z : array_like of shape (n_rows - 1, 4)
        A linkage matrix, from `linkage` or from SciPy.
    n_clusters : int or sequence of int, optional
        Undo the last merges until there are exactly this many clusters, even if heights tie.
    height : float or sequence of float, optional
        Keep together the branches in which no merge is above this height.
    min_size : int, optional
        Branches of fewer rows are no clusters: they do not count towards `n_clusters`, and
        those that the cut sets apart get the label -1. On its own, this gives as many
        clusters of that size as the tree has.
    select : {"stable"}, optional
        With `min_size` alone, pick the branches that last longest, at whatever heights. In a
        chained tree, as single linkage usually gives, that is measured as by `hdbscan`, and in
        others by ratios of heights. The root is never picked, so all rows may get -1.

    Returns
    -------
    ndarray of shape (n_rows,), or (n_rows, n_cuts) for a sequence
        Labels from 0, in order of first appearance. Only `min_size` brings -1.

    Examples
    --------
    >>> import gpuclust
    >>> Z = gpuclust.linkage([[0], [1], [10], [12]], "average")
    >>> gpuclust.cut(Z, 2)
    array([0, 0, 1, 1])
    >>> gpuclust.cut(Z, height=1.5)
    array([0, 0, 1, 2])
    """
    if select is not None:
        require_choice(select, "select", ("stable",))
        if min_size is None or n_clusters is not None or height is not None:
            raise ValueError('select="stable" takes min_size, and neither n_clusters nor height.')
        Z = np.ascontiguousarray(as_linkage_matrix(Z, allow_infinite=True))
        backend = get_backend("auto", None, len(Z) * PYTHON_SECONDS_PER_ROW)
        return stable_labels(backend, Z, as_count(min_size, "min_size", len(Z) + 1, lowest=2))
    tree = Tree.of(Z)
    rows = np.arange(len(tree.order))
    return cut_leaves(tree, np.ones_like(rows), rows, n_clusters, height, min_size)


def cut_below(Z: HostArray, height: float, min_size: int | None) -> HostArray:
    """As scikit-learn cuts: a merge at exactly this height is not made."""
    n = len(Z) + 1
    if (min_size or 1) > (n if height else 1):
        return np.full(n, OUTLIER)
    return cut(Z, height=math.nextafter(height, 0), min_size=min_size) if height else np.arange(n)


def cut_leaves(
    tree: Tree,
    sizes: HostArray,
    first_rows: HostArray,
    n_clusters: Counts | None,
    height: CutHeights | None,
    min_size: int | None,
) -> HostArray:
    """Label leaves that each stand for so many rows, the first of which is given."""
    if n_clusters is not None and height is not None:
        raise ValueError("Pass either n_clusters or height, not both.")
    if n_clusters is None and height is None and min_size is None:
        raise ValueError("Say where to cut: pass n_clusters, height or min_size.")
    n_leaves, ranks = len(tree.order), first_rows[tree.order]
    fewest = 1 if min_size is None else as_count(min_size, "min_size", sizes.sum())
    splits = np.arange(n_leaves - 1)  # The merges of two branches that are large enough.
    if fewest > 1:
        rows_before = np.append(0, np.cumsum(sizes[tree.order]))
        sides = np.diff(rows_before[np.stack([tree.starts, tree.middles, tree.stops])], axis=0)
        splits = splits[sides.min(axis=0) >= fewest]

    def labels_without(merges: HostArray) -> HostArray:
        labels = tree.labels_without(tree.with_ancestors(merges), ranks)
        if fewest == 1:
            return labels
        is_large = np.bincount(labels, sizes) >= fewest
        return np.where(is_large, np.cumsum(is_large) - 1, OUTLIER)[labels]

    def at_count(value: Any) -> HostArray:
        count = as_count(value, "n_clusters", n_leaves)
        if count > len(splits) + 1:
            raise ValueError(
                f"n_clusters is {count}, but with min_size={min_size} this tree has at most "
                f"{len(splits) + 1}. Lower either of them."
            )
        return labels_without(splits[::-1][: count - 1])

    def at_height(value: Any) -> HostArray:
        return labels_without(tree.heights > as_length(value, "height"))

    levels: Any = n_clusters if height is None else height
    if levels is None:
        return labels_without(splits)
    labels_at = at_count if height is None else at_height
    if np.ndim(levels) == 0:
        return labels_at(levels)
    columns = np.empty((n_leaves, len(levels)), np.int64, order="F")
    for column, level in enumerate(levels):
        columns[:, column] = labels_at(level)
    return columns
