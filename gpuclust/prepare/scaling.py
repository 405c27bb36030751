"""Bring numeric columns to comparable scales."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from gpuclust._core import as_count, is_dask, listed
from gpuclust._core.reprs import short_repr
from gpuclust._frames.coded import Coded
from gpuclust._frames.schema import Schema
from gpuclust._frames.summaries import Moments
from gpuclust._frames.tiling import ColumnStep, mapped
from gpuclust._stored.marking import stored
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.runtime import HostArray

Rule = Callable[[Moments], tuple[Any, Any]]
"""Gives centres and scales."""

BaseName = Literal["mean", "max", "sum", "median", "range", "norm"]


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class Scaling:
    """A scaled table and its fit, from `standardise`, `unitarise` or `normalise`.

    A numeric column becomes (x - centre) / scale.

    Attributes
    ----------
    values
        The scaled table: a frame for a frame, and else an array. Missing values stay missing. It is
        lazy if the table came from Dask.
    names
        The columns' names, or their positions if they have none.
    centres, scales
        An entry for each column: 0 and 1 if it is unchanged. A scale of 0 gives zeros.
    unchanged
        The type of each column that is not numeric, by its name.
    """

    values: Any = field(repr=False)
    names: list[Hashable]
    centres: HostArray
    scales: HostArray
    unchanged: dict[Hashable, str]
    _schema: Schema = field(repr=False)

    def transform(self, table: Any) -> Any:
        """Scale new rows with the centres and scales of the fit.

        Parameters
        ----------
        table : DataFrame or array_like
            New rows, with the columns of the fit.

        Returns
        -------
        DataFrame or array
            The scaled rows.

        Examples
        --------
        >>> from gpuclust import prepare
        >>> prepare.standardise([[10], [30]]).transform([[40]])
        array([[2.]])
        """
        if is_dask(table):
            return self._lazily(Scaling.transform, table)
        return scaled(Coded.like(self._schema, table), self.centres, self.scales, self.unchanged)

    def inverse_transform(self, table: Any) -> Any:
        """Bring scaled rows, such as cluster centres, back to their units.

        Parameters
        ----------
        table : DataFrame or array_like
            Scaled rows, with the columns of the fit.

        Returns
        -------
        DataFrame or array
            The rows in their original units. Times come back as seconds.

        Examples
        --------
        >>> from gpuclust import prepare
        >>> prepare.standardise([[10], [30]]).inverse_transform([[2]])
        array([[40.]])
        """
        if is_dask(table):
            return self._lazily(Scaling.inverse_transform, table)
        features = (
            replace(each, origin=None) if each.name not in self.unchanged else each
            for each in self._schema.features
        )
        coded = Coded.like(replace(self._schema, features=tuple(features)), table)
        steps = (np.multiply, self.scales), (np.add, self.centres)
        return with_changes(coded, *steps, self.unchanged)

    def _lazily(self, method: Callable[..., Any], table: Any) -> Any:
        from gpuclust.prepare._dask import map_lazily

        return map_lazily(partial(method, replace(self, values=None)), table)


def standardise(table: Any, *, ddof: int = 0, types: Any = None) -> Scaling:
    """Turn each numeric column into z-scores, with the mean 0 and the standard deviation 1.

    A constant column becomes zeros, with a warning.

    Parameters
    ----------
    table : pandas, Polars or Dask DataFrame, or array_like of shape (n_rows, n_features)
        Missing values are skipped. Binary, ordinal and nominal columns stay as they are.
    ddof : {0, 1}, default 0
        The variance divides by the number of values less this. R's `scale` uses 1.
    types : str, list or dict, optional
        As for `gpuclust.mixed.feature_types`. A column of zeros and ones is binary unless it is
        declared numeric.

    Returns
    -------
    Scaling
        With the scaled table as `values`, `transform` for new rows, and `inverse_transform`.

    Examples
    --------
    >>> from gpuclust import prepare
    >>> prepare.standardise([[1, 10], [3, 30]]).values
    array([[-1., -1.],
           [ 1.,  1.]])
    """
    ddof = as_count(ddof, "ddof", highest=1, lowest=0)
    return fit_scaling(table, types, lambda x: (x.mean, x.deviation(ddof)))


def unitarise(table: Any, *, types: Any = None) -> Scaling:
    """Scale each numeric column to run from 0 to 1 (min-max scaling).

    A constant column becomes zeros, with a warning. New rows may fall outside of 0 to 1.

    Parameters
    ----------
    table : pandas, Polars or Dask DataFrame, or array_like of shape (n_rows, n_features)
        Missing values are skipped. Binary, ordinal and nominal columns stay as they are.
    types : str, list or dict, optional
        As for `gpuclust.mixed.feature_types`. A column of zeros and ones is binary unless it is
        declared numeric.

    Returns
    -------
    Scaling
        With the scaled table as `values`, `transform` for new rows, and `inverse_transform`.

    Examples
    --------
    >>> from gpuclust import prepare
    >>> prepare.unitarise([[10], [15], [30]]).values.ravel()
    array([0.  , 0.25, 1.  ])
    """
    return fit_scaling(table, types, lambda x: (x.min, x.range))


def normalise(table: Any, base: BaseName = "mean", *, types: Any = None) -> Scaling:
    """Divide each numeric column by its mean or another base, which keeps its zero.

    The columns keep their relative spreads. This scales columns, where scikit-learn's `normalize`
    scales rows.

    Parameters
    ----------
    table : pandas, Polars or Dask DataFrame, or array_like of shape (n_rows, n_features)
        Missing values are skipped. Binary, ordinal and nominal columns stay as they are.
    base : {"mean", "max", "sum", "median", "range", "norm"}, default "mean"
        What to divide by. "norm" is the root of the sum of squares. It must be above 0.
    types : str, list or dict, optional
        As for `gpuclust.mixed.feature_types`. A column of zeros and ones is binary unless it is
        declared numeric.

    Returns
    -------
    Scaling
        With the scaled table as `values`, `transform` for new rows, and `inverse_transform`.

    Examples
    --------
    >>> from gpuclust import prepare
    >>> prepare.normalise([[10], [20], [30]]).values.ravel()
    array([0.5, 1. , 1.5])
    """
    require_choice(base, "base", get_args(BaseName))
    if base == "median" and is_dask(table):
        raise ValueError(
            "The median needs whole columns, which Dask holds in blocks. Use the mean."
        )
    return fit_scaling(table, types, lambda x: (0, getattr(x, base)), base)


def fit_scaling(table: Any, declared: Any, rule: Rule, base: str | None = None) -> Scaling:
    if is_dask(table):
        from gpuclust.prepare._dask import stand_in

        coded, moments = stand_in(table, declared)
    else:
        coded = Coded.fit(table, declared)
        moments = coded.summary
    types, names = coded.types(declared), coded.names
    is_numeric = types == "numeric"
    if base is not None:
        remedy = "Convert them to numbers, or standardise instead."
        coded.refuse(coded.are_times & is_numeric, "holds times", remedy)
    coded.refuse(is_numeric & np.isnan(moments.min), "has no values", "Drop it.")
    with np.errstate(over="ignore", invalid="ignore"):
        found = rule(moments)
    centres, scales = np.where(is_numeric, found[0], 0.0), np.where(is_numeric, found[1], 1.0)
    coded.refuse(~np.isfinite(scales), "overflows", "Divide it by a large number first.")
    if base is not None:
        remedy = "Negative values in data, or all zeros, call for standardise or unitarise."
        coded.refuse(scales <= 0, f"has a {base} of 0 or less", remedy)
    if constant := [repr(names[j]) for j in np.flatnonzero(scales == 0)]:
        warnings.warn(f"Constant columns become zeros: {listed(constant)}.", stacklevel=3)
    unchanged = {names[j]: types[j] for j in np.flatnonzero(~is_numeric)}
    fit = Scaling(None, names, centres, scales, unchanged, coded.schema)
    result = fit.transform(table) if is_dask(table) else scaled(coded, centres, scales, unchanged)
    return replace(fit, values=result)


def scaled(
    coded: Coded, centres: HostArray, scales: HostArray, unchanged: Container[Hashable]
) -> Any:
    divisors = np.where(scales > 0, scales, np.inf)
    return with_changes(coded, (np.subtract, centres), (np.divide, divisors), unchanged)


def with_changes(
    coded: Coded, first: ColumnStep, then: ColumnStep, unchanged: Container[Hashable]
) -> Any:
    columns = mapped(coded.columns, first, then, coded.empty_result())
    ends = np.transpose([coded.summary.min, coded.summary.max])  # These overflow if any cell does.
    if np.isinf(mapped(ends, first, then, np.empty(ends.shape, coded.dtype))).any():
        coded.refuse(np.isinf(columns), "overflows", "Rescale it first.")
    return coded.with_numbers(columns, np.array([name not in unchanged for name in coded.names]))
