"""Cut a hierarchy into flat clusters."""

from collections.abc import Sequence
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
    if n_clusters is not None and height is not None:
        raise ValueError("Pass either n_clusters or height, not both.")
    if n_clusters is None and height is None and min_size is None:
        raise ValueError("Say where to cut: pass n_clusters, height or min_size.")
    tree = Tree.of(Z)
    n_rows = len(tree.order)
    splittable = np.ones(n_rows - 1, bool)
    if min_size is not None:
        smaller_side = np.minimum(tree.middles - tree.starts, tree.stops - tree.middles)
        splittable = ~tree.with_descendants(smaller_side < as_count(min_size, "min_size", n_rows))

    def at_count(value: Any) -> HostArray:
        count, merges = as_count(value, "n_clusters", n_rows), np.flatnonzero(splittable)
        if count > len(merges) + 1:
            raise ValueError(
                f"n_clusters is {count}, but with min_size={min_size} this tree has at most "
                f"{len(merges) + 1}. Lower either of them."
            )
        return tree.labels_without(merges[::-1][: count - 1])

    def at_height(value: Any) -> HostArray:
        too_high = tree.with_ancestors(tree.heights > as_length(value, "height"))
        return tree.labels_without(too_high & splittable)

    levels: Any = n_clusters if height is None else height
    if levels is None:
        return tree.labels_without(splittable)
    labels_at = at_count if height is None else at_height
    if np.ndim(levels) == 0:
        return labels_at(levels)
    columns = np.empty((n_rows, len(levels)), np.int64, order="F")
    for column, level in enumerate(levels):
        columns[:, column] = labels_at(level)
    return columns
