"""Regression imputation (Buck 1960).

Unlike in the paper, a regression uses all rows that have its features, and not only complete ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice, counted
from gpuclust._frames.coded import Coded
from gpuclust._stored.marking import stored
from gpuclust.prepare import _imputing
from gpuclust_kernels.runtime import HostArray

COLLINEAR = 1e-11
"""A combination of predictors is constant if it varies by less than this share of their size."""


def impute_regression(table: Any, *, types: Any = None, progress: ProgressChoice = None) -> Any:
    """Impute each missing value by a linear regression on the features that its row has.

    Each regression has an intercept, and is fitted to the rows that have all those features and
    the missing one. Nominal columns take no part. Collinear features get the least slopes.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Only numeric columns may have missing values.
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.

    Returns
    -------
    DataFrame or array
        A copy of the table without missing values.

    References
    ----------
    Buck (1960), A method of estimation of missing values in multivariate data suitable for use with
    an electronic computer, JRSS B 22.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import prepare
    >>> prepare.impute_regression([[1, 10], [2, 20], [3, 30], [4, np.nan]])[3].round(6)
    array([ 4., 40.])
    """
    coded = Coded.fit(table, types)
    return Regressions(coded, types).fill(coded, progress)


def fit_regression(table: Any, *, types: Any = None) -> Regressions:
    """Fit a regression imputer, which fills in new rows as `impute_regression` would.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        The rows to fit the regressions to. They may have missing values.
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.

    Returns
    -------
    Regressions
        Its `transform` fills in the missing values of new rows.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import prepare
    >>> prepare.fit_regression([[1, 10], [2, 20], [3, 30]]).transform([[5, np.nan]]).round(6)
    array([[ 5., 50.]])
    """
    return Regressions(Coded.fit(table, types), types)


@stored
class Regressions:
    """The regression imputer that `fit_regression` returns. Call its `transform`.

    It holds all that a regression on any of the features needs, for each pattern of missing values.
    """

    def __init__(self, coded: Coded, types: Any) -> None:
        self.patterns, groups = _imputing.by_pattern(_imputing.missing_cells(coded))
        self.schema, self.n_rows = coded.schema, np.array([len(rows) for rows in groups])
        self.is_number = _imputing.number_columns(coded, types)
        self.can_predict = coded.types(types) != "nominal"
        scores, self.means, self.deviations = coded.summary.z_scores()
        # A triangular factor stands for its rows in every least-squares problem, and is shorter.
        design = np.vstack([np.nan_to_num(scores), np.ones(scores.shape[1])])
        self.factors = [np.linalg.qr(design[:, rows].T, mode="r") for rows in groups]

    def transform(self, table: Any, *, progress: ProgressChoice = None) -> Any:
        """Fill in the missing values of new rows, with regressions on the fitted rows alone.

        Parameters
        ----------
        table : DataFrame or array_like
            New rows, with the columns of the fit.
        progress : bool or callable, optional
            Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.

        Returns
        -------
        DataFrame or array
            A copy of the table without missing values.
        """
        return self.fill(Coded.like(self.schema, table), progress)

    def fill(self, coded: Coded, progress: ProgressChoice) -> Any:
        missing, filled = _imputing.missing_numbers(coded, self.is_number), coded.columns.copy()
        if not missing.any():
            return coded.with_cells({})
        means, deviations = self.means, self.deviations
        scores = (coded.columns - means[:, None]) / deviations[:, None]
        patterns, groups = _imputing.by_pattern(missing)
        with ProgressBar(progress, "regression") as report:
            for done, (lacks, rows) in enumerate(zip(patterns.T, groups, strict=True), 1):
                predictors = np.flatnonzero(self.can_predict & ~lacks)
                have_predictors = ~self.patterns[predictors].any(axis=0)
                for j in np.flatnonzero(lacks).tolist():
                    usable = np.flatnonzero(have_predictors & ~self.patterns[j])
                    if (n_usable := self.n_rows[usable].sum()) <= len(predictors):
                        raise ValueError(
                            f"Column {coded.names[j]!r} at row {rows[0]} needs a regression with "
                            f"{len(predictors) + 1} coefficients, but has "
                            f"{counted(n_usable, 'row')} complete enough to fit it. Drop columns, "
                            "or use impute_nearest."
                        )
                    sample = np.vstack([self.factors[each] for each in usable])
                    intercept, slopes = fit_line(sample, predictors, j, deviations[predictors])
                    predicted = intercept + slopes @ scores[predictors[:, None], rows]
                    filled[j, rows] = means[j] + deviations[j] * predicted
                report(done, len(groups))
        return _imputing.with_predictions(coded, missing, filled)


def fit_line(
    sample: HostArray, predictors: HostArray, target: int, units: HostArray
) -> tuple[float, HostArray]:
    """Regress on z-scores, whose intercept is the last column. Slopes are least in `units`."""
    ones, X, y = sample[:, -1], sample[:, predictors], sample[:, target]
    x_means, y_mean = ones @ X / (ones @ ones), ones @ y / (ones @ ones)
    left, sizes, right = np.linalg.svd(X - np.outer(ones, x_means), full_matrices=False)
    varies = sizes > COLLINEAR * np.linalg.norm(X)
    slopes = ((y - y_mean * ones) @ left[:, varies] / sizes[varies]) @ right[varies]
    if not varies.all():
        free = np.where(np.abs(right[~varies]) > COLLINEAR, right[~varies], 0).T
        slopes -= free @ np.linalg.lstsq(free / units[:, None], slopes / units)[0]
    return y_mean - slopes @ x_means, slopes
