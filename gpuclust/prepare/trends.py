"""Fill missing cells from each column's trend in time."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._core import as_array, as_count, counted, is_frame, like_input
from gpuclust._frames.coded import Coded
from gpuclust._frames.schema import Feature
from gpuclust._stored.marking import stored
from gpuclust.prepare import _imputing
from gpuclust_kernels.runtime import HostArray


def impute_trend(table: Any, times: Any = None, *, degree: int = 1, types: Any = None) -> Any:
    """Impute the missing values of time series from a polynomial trend fitted to each.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_times, n_series)
        A series in each column, or a single 1-D series. Only numeric columns may have missing
        values.
    times : array_like of shape (n_times,), optional
        Each row's time, as a number or a date. By default the rows are evenly spaced.
    degree : int, default 1
        The polynomial's degree. A column needs values at degree + 1 distinct times.
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.

    Returns
    -------
    DataFrame or array
        A copy of the table without missing values. A single series comes back as an array.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import prepare
    >>> prepare.impute_trend([10, 20, np.nan, 40]).round(6)
    array([10., 20., 30., 40.])
    """
    if not is_frame(table) and (series := as_array(table, "table")).ndim == 1:
        filled = impute_trend(series[:, None], times, degree=degree, types=types)
        return like_input(filled[:, 0], table)
    coded = Coded.fit(table, types)
    trends = Trends(coded, times, degree, types)
    return trends.fill(coded, trends.times)


def fit_trend(table: Any, times: Any, *, degree: int = 1, types: Any = None) -> Trends:
    """Fit a trend imputer, which fills in new rows as `impute_trend` would.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_times, n_series)
        A series in each column.
    times : array_like of shape (n_times,)
        Each row's time, as a number or a date.
    degree : int, default 1
        The polynomial's degree. A column needs values at degree + 1 distinct times.
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.

    Returns
    -------
    Trends
        Its `transform` fills in the missing values of new rows, given their times.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import prepare
    >>> trends = prepare.fit_trend([[10], [20], [30]], times=[2001, 2002, 2003])
    >>> trends.transform([[np.nan]], times=[2005]).round(6)
    array([[50.]])
    """
    return Trends(Coded.fit(table, types), times, degree, types)


@stored
class Trends:
    """The trend imputer that `fit_trend` returns. Call its `transform`.

    It holds the series and their times. A trend is fitted when its column has a value to fill in.
    """

    def __init__(self, coded: Coded, times: Any, degree: int, types: Any) -> None:
        self.degree, self.schema = as_count(degree, "degree", lowest=0), coded.schema
        self.columns, self.has = coded.columns.copy(), ~_imputing.missing_cells(coded)
        self.is_number = _imputing.number_columns(coded, types)
        times = np.arange(self.has.shape[1]) if times is None else times
        self.clock = Feature.fit([coded.column_beside(times, "times")], "numeric")
        self.times = coded.beside(times, "times", self.clock)

    def transform(self, table: Any, times: Any) -> Any:
        """Fill in the missing values of new rows with the fitted trends' values at their times.

        Parameters
        ----------
        table : DataFrame or array_like
            New rows, with the columns of the fit.
        times : array_like of shape (n_new,)
            Each row's time, as a number or a date.

        Returns
        -------
        DataFrame or array
            A copy of the table without missing values.
        """
        coded = Coded.like(self.schema, table)
        return self.fill(coded, coded.beside(times, "times", self.clock))

    def fill(self, coded: Coded, times: HostArray) -> Any:
        missing = _imputing.missing_numbers(coded, self.is_number)
        filled, degree = coded.columns.copy(), self.degree
        for j in np.flatnonzero(missing.any(axis=1)):
            known = self.times[self.has[j]]
            if (n_times := len(np.unique(known))) <= degree:
                raise ValueError(
                    f"Column {coded.names[j]!r} has values at {counted(n_times, 'distinct time')}, "
                    f"but a trend of degree {degree} needs {degree + 1}. Lower the degree."
                )
            start, span = known.min(), np.ptp(known) or 1.0
            trend = np.polynomial.Chebyshev.fit(
                (known - start) / span, self.columns[j, self.has[j]], degree, (0, 1)
            )
            filled[j, missing[j]] = trend((times[missing[j]] - start) / span)
        return _imputing.with_predictions(coded, missing, filled)
