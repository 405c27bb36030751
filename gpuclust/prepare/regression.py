"""Fill gaps with least-squares predictions: from time, or from the other features."""

from typing import Any

import numpy as np

from gpuclust._coded import Coded, z_scores
from gpuclust._inputs import as_array, as_count, is_frame, like_input
from gpuclust._progress import ProgressBar, ProgressChoice
from gpuclust._text import counted
from gpuclust.prepare._gaps import by_pattern, gaps_of
from gpuclust_kernels.aliases import HostArray

COLLINEAR = 1e-11
"""A combination of predictors is constant if it varies by less than this share of their size."""


def impute_trend(table: Any, times: Any = None, *, degree: int = 1, types: Any = None) -> Any:
    """Fill each column's gaps from a polynomial in time that is fitted to its observed values.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_times, n_series)
        A series in each column, or a single 1-D series. Only numeric columns may have gaps.
    times : array_like of shape (n_times,), optional
        Each row's time, as a number or a date. By default the rows are evenly spaced.
    degree : int, default 1
        The polynomial's degree. A column needs values at degree + 1 distinct times.
    types : str, list or dict, optional
        As for `standardise`.

    Returns
    -------
    DataFrame or array
        A copy of the table without gaps. A single series comes back as an array.
    """
    if not is_frame(table) and (series := as_array(table, "table")).ndim == 1:
        filled = impute_trend(series[:, None], times, degree=degree, types=types)
        return like_input(filled[:, 0], table)
    degree, coded = as_count(degree, "degree", lowest=0), Coded.fit(table, types)
    gaps = numeric_gaps(coded, types)
    n_rows = gaps.shape[1]
    times = np.arange(n_rows) if times is None else coded.beside(times, "times")
    filled = coded.columns.copy()
    for j in np.flatnonzero(gaps.any(axis=1)):
        known = times[~gaps[j]]
        if (n_times := len(np.unique(known))) <= degree:
            raise ValueError(
                f"Column {coded.names[j]!r} has values at {counted(n_times, 'distinct time')}, "
                f"but a trend of degree {degree} needs {degree + 1}. Lower the degree."
            )
        start, span = known.min(), np.ptp(known) or 1.0
        trend = np.polynomial.Chebyshev.fit(
            (known - start) / span, filled[j, ~gaps[j]], degree, (0, 1)
        )
        filled[j, gaps[j]] = trend((times[gaps[j]] - start) / span)
    return with_predictions(coded, gaps, filled)


def impute_regression(table: Any, *, types: Any = None, progress: ProgressChoice = None) -> Any:
    """Fill each gap from a linear regression on the features that its row has.

    Each regression has an intercept, and is fitted to the rows that have all those features and
    the missing one. Nominal columns take no part. Collinear features get the least slopes.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Only numeric columns may have gaps.
    types : str, list or dict, optional
        As for `standardise`.
    progress : bool or callable, optional
        As for `linkage`.

    Returns
    -------
    DataFrame or array
        A copy of the table without gaps.
    """
    coded = Coded.fit(table, types)
    gaps, filled = numeric_gaps(coded, types), coded.columns.copy()
    scores, means, deviations = z_scores(coded.columns)
    patterns, groups = by_pattern(gaps)
    n_rows = np.array([len(rows) for rows in groups])
    # A triangular factor stands for its rows in every least-squares problem, and is shorter.
    design = np.vstack([np.nan_to_num(scores), np.ones(gaps.shape[1])])
    factors = [np.linalg.qr(design[:, rows].T, mode="r") for rows in groups]
    can_predict = coded.types(types) != "nominal"
    with ProgressBar(progress, "regression") as report:
        for done, (lacks, rows) in enumerate(zip(patterns.T, groups, strict=True), 1):
            predictors = np.flatnonzero(can_predict & ~lacks)
            have_predictors = ~patterns[predictors].any(axis=0)
            for j in np.flatnonzero(lacks).tolist():
                usable = np.flatnonzero(have_predictors & ~patterns[j])
                if (n_usable := n_rows[usable].sum()) <= len(predictors):
                    raise ValueError(
                        f"Column {coded.names[j]!r} at row {rows[0]} needs a regression with "
                        f"{len(predictors) + 1} coefficients, but has {counted(n_usable, 'row')} "
                        "complete enough to fit it. Drop columns, or use impute_nearest."
                    )
                sample = np.vstack([factors[each] for each in usable])
                intercept, slopes = fit_line(sample, predictors, j, deviations[predictors])
                predicted = intercept + slopes @ scores[predictors[:, None], rows]
                filled[j, rows] = means[j] + deviations[j] * predicted
            report(done, len(groups))
    return with_predictions(coded, gaps, filled)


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


def numeric_gaps(coded: Coded, types: Any) -> HostArray:
    gaps = gaps_of(coded)
    is_number = (coded.types(types) == "numeric") & ~coded.are_times
    problem = "holds categories, zeros and ones or times, and has a gap"
    remedy = "Use impute_nearest, or declare it numeric with types if fractions make sense there."
    coded.refuse(gaps & ~is_number[:, None], problem, remedy)
    return gaps


def with_predictions(coded: Coded, gaps: HostArray, filled: HostArray) -> Any:
    fits = np.abs(filled) <= np.finfo(coded.dtype).max
    coded.refuse(~fits, "has a prediction that overflows", "Rescale it first.")
    return coded.with_numbers({j: filled[j] for j in np.flatnonzero(gaps.any(axis=1)).tolist()})
