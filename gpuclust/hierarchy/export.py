"""A hierarchy in other programs' terms."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust.hierarchy.tree import Tree, as_linkage_matrix
from gpuclust_kernels.runtime import HostArray

PLAIN_NAME = re.compile(r"[A-Za-z0-9.+-]+")
"""Readers take other names only in quotes. Without them, an underscore means a space."""


def to_newick(Z: ArrayLike, names: Iterable[Any] | None = None) -> str:
    """Write a hierarchy in the Newick format, which phylogenetic tools read.

    Parameters
    ----------
    Z : array_like of shape (n_rows - 1, 4)
        A linkage matrix. A branch's length is its parent's height minus its own, and so is
        negative below an inversion.
    names : iterable of length n_rows, optional
        A name for each row, quoted where the format needs that. The default is the row number.

    Returns
    -------
    str
        The tree, with its branch lengths and the closing semicolon.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> hierarchy.to_newick(hierarchy.linkage([[0], [1], [5]]), ["a", "b", "c"])
    '(c:4.0,(a:1.0,b:1.0):3.0);'
    """
    Z = as_linkage_matrix(Z)
    tree, n = Tree.of(Z), len(Z) + 1
    labels = np.array(list(map(str, range(n))) if names is None else quoted(names, n), object)
    heights = np.concatenate([np.zeros(n), tree.heights])
    lengths = np.empty(2 * n - 2)
    lengths[Z[:, :2].astype(np.int64)] = tree.heights[:, None]
    lengths -= heights[:-1]
    tails = np.array([f":{length!r}" for length in lengths.tolist()] + [";"], object)
    # At each leaf: a comma, the branches that open, the leaf, and the branches that close.
    opening = np.bincount(tree.starts, minlength=n).tolist()
    leaves = zip(opening, labels[tree.order], tails[tree.order], strict=True)
    pieces = [f",{'(' * count}{label}{tail}" for count, label, tail in leaves]
    pieces += [f"){tail}" for tail in tails[n:]]
    order = np.argsort(np.concatenate([np.arange(n), tree.stops - 1]), kind="stable")
    return "".join(np.array(pieces, object)[order]).removeprefix(",")


def quoted(names: Iterable[Any], n_rows: int) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"names must hold a name for each row, but is the one string {names!r}.")
    texts = list(map(str, names))
    if len(texts) != n_rows:
        raise ValueError(f"Z is a tree of {n_rows} rows, but there are {len(texts)} names.")
    return [t if PLAIN_NAME.fullmatch(t) else "'" + t.replace("'", "''") + "'" for t in texts]


def to_criterion_scale(Z: ArrayLike) -> HostArray:
    """Restate the heights of a Ward tree as each merge's rise in inertia.

    Inertia is the within-cluster sum of squares. SciPy's height h, which `linkage` gives, becomes
    h**2 / 2. The new heights add up to the total sum of squares.

    Parameters
    ----------
    Z : array_like of shape (n_rows - 1, 4)
        A linkage matrix of Ward's method.

    Returns
    -------
    ndarray of shape (n_rows - 1, 4)
        A new linkage matrix with the same merges.

    Examples
    --------
    >>> from gpuclust import hierarchy
    >>> Z = hierarchy.linkage([[0], [2], [10]], "ward")
    >>> hierarchy.to_criterion_scale(Z)[:, 2].round(6)
    array([ 2., 54.])
    """
    rescaled = as_linkage_matrix(Z, allow_infinite=True).copy()
    rescaled[:, 2] *= rescaled[:, 2] / 2
    return rescaled
