"""The imputations of `gpuclust.prepare` as transformers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin

from gpuclust._core import as_count, listed
from gpuclust._frames.columns import column_names, read_columns
from gpuclust._stored.marking import stored
from gpuclust.estimators._base import TableTransformer, read_fitting, read_new
from gpuclust.prepare import fit_nearest, fit_regression, fit_trend, impute_trend
from gpuclust_kernels import BackendChoice
from gpuclust_kernels.runtime import HostArray


@stored
class NearestImputer(OneToOneFeatureMixin, TableTransformer):
    """Impute missing values of any type from the nearest fitted row.

    This is `gpuclust.prepare.impute_nearest` as a transformer.

    Parameters
    ----------
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.

    Attributes
    ----------
    donors_ : Donors
        A copy of the fitted rows.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust.estimators import NearestImputer
    >>> NearestImputer().fit([[2, 10], [9, 50]]).transform([[8, np.nan]])
    array([[ 8., 50.]])
    """

    def __init__(self, *, types: Any = None, backend: BackendChoice = "auto") -> None:
        self.types = types
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of X as `donors_`. `y` is not used."""
        self.donors_ = fit_nearest(read_fitting(self, X), types=self.types)
        return self

    def transform(self, X: Any) -> Any:
        """Copy X with its missing values filled in."""
        X = read_new(self, X)
        return self.donors_.transform(X, backend=self.backend)


@stored
class RegressionImputer(OneToOneFeatureMixin, TableTransformer):
    """Impute missing numbers by linear regressions on the fitted rows.

    This is `gpuclust.prepare.impute_regression` as a transformer.

    Parameters
    ----------
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.

    Attributes
    ----------
    regressions_ : Regressions
        What the regressions need of the fitted rows.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust.estimators import RegressionImputer
    >>> RegressionImputer().fit([[1, 10], [2, 20], [3, 30]]).transform([[5, np.nan]]).round(6)
    array([[ 5., 50.]])
    """

    def __init__(self, *, types: Any = None) -> None:
        self.types = types

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sum up X as `regressions_`. `y` is not used."""
        self.regressions_ = fit_regression(read_fitting(self, X), types=self.types)
        return self

    def transform(self, X: Any) -> Any:
        """Copy X with its missing values filled in."""
        X = read_new(self, X)
        return self.regressions_.transform(X)


@stored
class TrendImputer(OneToOneFeatureMixin, TableTransformer):
    """Impute missing numbers from each column's trend in time.

    This is `gpuclust.prepare.impute_trend` as a transformer.

    Parameters
    ----------
    time_column : name or position, optional
        The column with each row's time. New rows are then filled from the fitted trends.
        Without it nothing is learnt: each table is taken for evenly spaced series of its own.
    degree : int, default 1
        The polynomial's degree. A column needs values at degree + 1 distinct times.
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.

    Attributes
    ----------
    trends_ : Trends or None
        The fitted series, if there is a time column.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust.estimators import TrendImputer
    >>> TrendImputer().fit_transform([[10], [20], [np.nan], [40]]).ravel().round(6)
    array([10., 20., 30., 40.])
    """

    def __init__(self, time_column: Hashable = None, *, degree: int = 1, types: Any = None) -> None:
        self.time_column = time_column
        self.degree = degree
        self.types = types

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep X's series as `trends_`, which is None without a time column. `y` is not used."""
        X, degree = read_fitting(self, X), as_count(self.degree, "degree", lowest=0)
        self.trends_ = None
        if self.time_column is not None:
            self._position = position_of(self.time_column, X)
            self.trends_ = fit_trend(X, self._times(X), degree=degree, types=self.types)
        return self

    def transform(self, X: Any) -> Any:
        """Copy X with its missing values filled in."""
        X = read_new(self, X)
        if self.trends_ is None:
            return impute_trend(X, degree=self.degree, types=self.types)
        return self.trends_.transform(X, self._times(X))

    def _times(self, X: Any) -> HostArray:
        return read_columns(X, "X")[self._position].cells


def position_of(column: Hashable, X: Any) -> int:
    names = column_names(X)
    if column in names:
        return names.index(column)
    if isinstance(column, str):
        raise ValueError(f"time_column is {column!r}, but the columns are {listed(names)}.")
    return as_count(column, "time_column", len(names) - 1, lowest=0)
