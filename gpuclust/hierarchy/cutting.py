"""Cut a hierarchy into flat clusters."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._inputs import as_count, as_length
from gpuclust.hierarchy._tree import Tree
from gpuclust_kernels.aliases import HostArray

Counts = int | Sequence[int] | HostArray
Heights = float | Sequence[float] | HostArray


def cut(
    Z: ArrayLike,
    n_clusters: Counts | None = None,
    *,
    height: Heights | None = None,
    min_size: int | None = None,
) -> HostArray:
    """Give each row the label of its cluster. Every cluster is a whole branch of the tree.

    Parameters
    ----------
    Z : array_like of shape (n_rows - 1, 4)
        A linkage matrix, from `linkage` or from SciPy.
    n_clusters : int or sequence of int, optional
        Undo the last merges until there are exactly this many clusters, even if heights tie.
    height : float or sequence of float, optional
        Keep together the branches in which no merge is above this height.
    min_size : int, optional
        Leave a branch whole if splitting it would give a cluster of fewer rows. On its own,
        this splits the tree as far as that allows.

    Returns
    -------
    ndarray of shape (n_rows,), or (n_rows, n_cuts) for a sequence
        Labels from 0, in order of first appearance.
    """
    tree = Tree.of(Z)
    rows = np.arange(len(tree.order))
    return cut_leaves(tree, np.ones_like(rows), rows, n_clusters, height, min_size)


def cut_leaves(
    tree: Tree,
    sizes: HostArray,
    first_rows: HostArray,
    n_clusters: Counts | None,
    height: Heights | None,
    min_size: int | None,
) -> HostArray:
    """Label leaves that each stand for so many rows, the first of which is given."""
    if n_clusters is not None and height is not None:
        raise ValueError("Pass either n_clusters or height, not both.")
    if n_clusters is None and height is None and min_size is None:
        raise ValueError("Say where to cut: pass n_clusters, height or min_size.")
    n_leaves = len(tree.order)
    splittable = np.ones(n_leaves - 1, bool)
    if min_size is not None:
        fewest = as_count(min_size, "min_size", sizes.sum())
        rows_before = np.append(0, np.cumsum(sizes[tree.order]))
        sides = np.diff(rows_before[np.stack([tree.starts, tree.middles, tree.stops])], axis=0)
        splittable = ~tree.with_descendants(sides.min(axis=0) < fewest)
    labels_without = partial(tree.labels_without, ranks=first_rows[tree.order])

    def at_count(value: Any) -> HostArray:
        count, merges = as_count(value, "n_clusters", n_leaves), np.flatnonzero(splittable)
        if count > len(merges) + 1:
            raise ValueError(
                f"n_clusters is {count}, but with min_size={min_size} this tree has at most "
                f"{len(merges) + 1}. Lower either of them."
            )
        return labels_without(merges[::-1][: count - 1])

    def at_height(value: Any) -> HostArray:
        too_high = tree.with_ancestors(tree.heights > as_length(value, "height"))
        return labels_without(too_high & splittable)

    levels: Any = n_clusters if height is None else height
    if levels is None:
        return labels_without(splittable)
    labels_at = at_count if height is None else at_height
    if np.ndim(levels) == 0:
        return labels_at(levels)
    columns = np.empty((n_leaves, len(levels)), np.int64, order="F")
    for column, level in enumerate(levels):
        columns[:, column] = labels_at(level)
    return columns
