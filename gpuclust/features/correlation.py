"""Correlations between features, and the distances made of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpuclust._core.reprs import short_repr
from gpuclust._frames.coded import Coded
from gpuclust._stored.marking import stored
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.runtime import HostArray, require_memory
from gpuclust_kernels.runtime.arrays import mirror_upper_triangle, spans
from gpuclust_kernels.runtime.threads import limited_blas

ROUNDING = 1e-12
"""Correlations and scores that are closer than this are equal."""

PRODUCTS_PER_BAND = 1 << 32

MeasureName = Literal["absolute", "squared", "root"]

MEASURES: dict[MeasureName, Callable[[HostArray], HostArray]] = {
    "absolute": lambda r: 1 - np.abs(r),
    "squared": lambda r: (1 - r) * (1 + r),
    "root": lambda r: np.sqrt((1 - r) * (1 + r)),
}


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """The distances that `feature_distances` returns. NumPy takes it as an array.

    Attributes
    ----------
    names
        The features' names, or their positions if they have none.
    values
        A square array, with a row and a column for each feature.
    """

    names: list[Hashable]
    values: HostArray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.array(self.values, dtype, copy=copy)


def feature_distances(
    table: Any, measure: MeasureName = "absolute", *, precomputed: bool | None = None
) -> FeatureMatrix:
    """Compute the correlation distance between every two features, from Pearson's r.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Complete columns, none of them constant or nominal.
    measure : {"absolute", "squared", "root"}, default "absolute"
        1 - |r|, 1 - r^2, or the square root of that.
    precomputed : bool, optional
        Whether `table` is the matrix of correlations itself. One that looks like it is refused
        unless this is given.

    Returns
    -------
    FeatureMatrix
        The square matrix as `values`, and the features' `names`.

    Examples
    --------
    >>> from gpuclust import features
    >>> features.feature_distances([[1, 1], [2, 3], [3, 2]]).values.round(2)
    array([[0. , 0.5],
           [0.5, 0. ]])
    """
    require_choice(measure, "measure", tuple(MEASURES))
    coded = read_numbers(table)
    return FeatureMatrix(coded.names, MEASURES[measure](correlations(coded, precomputed)))


def read_numbers(table: Any) -> Coded:
    coded = Coded.fit(table)
    is_nominal = np.array([feature.type == "nominal" for feature in coded.schema.features])
    remedy = "Drop it, or make indicators of it with gpuclust.mixed.convert."
    coded.refuse(is_nominal, "holds labels without an order", remedy)
    return coded


@limited_blas()
def correlations(coded: Coded, precomputed: bool | None) -> HostArray:
    """An exactly symmetric matrix from -1 to 1, with ones on its diagonal."""
    missing, n_features = np.isnan(coded.columns), len(coded.columns)
    coded.refuse(missing, "has a gap", "Drop such rows, or fill them in with gpuclust.prepare.")
    if precomputed:
        if flaw := flaw_as_correlations(coded):
            raise ValueError(f"A matrix of correlations {flaw}.")
        r = coded.columns.copy()
    elif precomputed is None and n_features > 1 and not flaw_as_correlations(coded):
        raise ValueError(
            "table looks like a matrix of correlations. Pass precomputed=True if it is one, or "
            "precomputed=False if its rows are observations."
        )
    else:
        is_constant = coded.summary.range == 0
        coded.refuse(is_constant, "is constant, so it has no correlations", "Drop it.")
        job = f"Correlating {n_features:,} features"
        require_memory(32 * n_features**2, job, "Drop some first, as with variation_filter.")
        centred, r = coded.summary.centred(), np.zeros((n_features, n_features))
        for band in spans(n_features, PRODUCTS_PER_BAND // centred.size):
            r[band, band.start :] = centred[band] @ centred[band.start :].T
        lengths = np.sqrt(r.diagonal())
        r /= lengths
        r /= lengths[:, None]
    mirror_upper_triangle(r)
    np.fill_diagonal(r, 1)
    return np.clip(r, -1, 1, out=r)


def flaw_as_correlations(coded: Coded) -> str | None:
    r, names, rounding = coded.columns.T, coded.names, 256 * np.finfo(coded.dtype).eps
    if r.shape[0] != r.shape[1]:
        return f"is square, but table has shape {r.shape}"

    def cell(i: int, j: int) -> str:
        return f"that of {names[i]!r} with {names[j]!r} is {r[i, j]}"

    for i, j in np.argwhere(np.abs(r) > 1 + rounding)[:1]:
        return f"runs from -1 to 1, but {cell(i, j)}"
    for i in np.flatnonzero(np.diag(r) < 1 - rounding)[:1]:
        return f"has ones on its diagonal, but {cell(i, i)}"
    for i, j in np.argwhere(np.abs(r - r.T) > rounding)[:1]:
        return f"is symmetric, but {cell(i, j)} and {cell(j, i)}"
    return None
