"""Nearest-neighbour hot-deck imputation (reviewed by Andridge and Little 2010).

Donors may have missing cells of their own, and each missing cell of a row finds its own donor.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice, on_callers_device, refuse_dask
from gpuclust._frames.coded import Coded
from gpuclust._measuring import numpy_seconds, read_rows
from gpuclust._stored.marking import stored
from gpuclust.prepare._donors import nearest_donors
from gpuclust.prepare._imputing import by_pattern, missing_cells
from gpuclust_kernels import BackendChoice, Rows, get_backend
from gpuclust_kernels.runtime import HostArray


def impute_nearest(
    table: Any,
    *,
    types: Any = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
) -> Any:
    """Impute each missing value from the nearest row that has one there (hot-deck imputation).

    If all columns are numeric, rows are compared by the Euclidean distance over the standardised
    features that both have, scaled up to all features. Otherwise Gower's measure compares them.
    Ties go to the lowest row.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Columns of any type may have missing values. A frame's columns keep their dtypes.
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.

    Returns
    -------
    DataFrame or array
        A copy of the table without missing values.

    References
    ----------
    Andridge and Little (2010), A review of hot deck imputation for survey non-response,
    International Statistical Review 78.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import prepare
    >>> prepare.impute_nearest(np.array([[2, 10], [9, 50], [3, np.nan]]))[2]
    array([ 3., 10.])
    """
    donors = Donors(Coded.fit(table, types), types)
    return donors.fill(donors.coded, backend, progress)


def fit_nearest(table: Any, *, types: Any = None) -> Donors:
    """Fit a nearest-neighbour imputer, which fills in new rows as `impute_nearest` would.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        The rows to take values from. A copy is kept.
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.

    Returns
    -------
    Donors
        Its `transform` fills in the missing values of new rows.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import prepare
    >>> prepare.fit_nearest([[2, 10], [9, 50]]).transform([[8, np.nan]])
    array([[ 8., 50.]])
    """
    refuse_dask(table, "table")
    donors = Donors(Coded.fit(deepcopy(table), types), types)
    donors.telling(donors.coded)  # Later, its error would seem to be about the new rows.
    return donors


@stored
class Donors:
    """The nearest-neighbour imputer that `fit_nearest` returns. Call its `transform`."""

    def __init__(self, coded: Coded, types: Any) -> None:
        self.coded, self.types, self.has = coded, coded.types(types), ~missing_cells(coded)

    def transform(
        self, table: Any, *, backend: BackendChoice = "auto", progress: ProgressChoice = None
    ) -> Any:
        """Fill in the missing values of new rows from the fitted rows, never from one another.

        Parameters
        ----------
        table : DataFrame or array_like
            New rows, with the columns of the fit.
        backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
            Where to compute.
        progress : bool or callable, optional
            Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.

        Returns
        -------
        DataFrame or array
            A copy of the table without missing values.
        """
        return self.fill(Coded.like(self.coded.schema, table), backend, progress)

    @on_callers_device
    def fill(self, coded: Coded, backend: BackendChoice, progress: ProgressChoice) -> Any:
        missing, (n_columns, n_donors) = np.isnan(coded.columns), self.has.shape
        n_missing, done = int(missing.sum()), 0
        if not n_missing:
            return coded.with_cells({})
        engine = get_backend(backend, None, numpy_seconds(n_missing * n_donors, 2 * n_columns))
        # Two rows are comparable if one has a telling cell where the other has any.
        wants = np.vstack([self.telling(coded), ~missing])
        gives = np.vstack([self.has, self.telling(self.coded)])
        # Rows with most of the features are bound to share one.
        all_compare = wants.sum(axis=0).min() + gives.sum(axis=0).min() > len(wants)
        givers, rows = map(engine.load, self.comparable_rows(coded))
        own_rows = n_donors + np.arange(missing.shape[1])
        sources = {j: own_rows.copy() for j in np.flatnonzero(missing.any(axis=1)).tolist()}
        with ProgressBar(progress, "nearest rows") as report:
            for j, source in sources.items():
                everyone = np.flatnonzero(missing[j]), np.flatnonzero(self.has[j])
                groups = [everyone] if all_compare else by_donors(*everyone, wants, gives)
                for takers, donors in groups:
                    if not len(donors):
                        raise ValueError(
                            f"No row that has column {coded.names[j]!r} shares a feature with row "
                            f"{takers[0]}. Drop that row, or fill it in another way."
                        )
                    nearest = nearest_donors(engine, rows.take(takers), givers.take(donors))
                    source[takers] = donors[nearest]
                    report(done := done + len(takers), n_missing)
        return coded.with_sources(sources, self.coded)

    def telling(self, coded: Coded) -> HostArray:
        is_absent = (self.types == "asymmetric")[:, None] & (coded.columns == 0)
        telling = ~np.isnan(coded.columns) & ~is_absent
        if (blank := np.flatnonzero(~telling.any(axis=0))).size:
            raise ValueError(f"Row {blank[0]} has no feature to find its nearest row by. Drop it.")
        return telling

    def comparable_rows(self, coded: Coded) -> tuple[Rows, Rows]:
        """The donors, and the rows of a table under the same fit."""
        columns = coded.columns
        if (self.types == "numeric").all():
            scores, means, deviations = self.coded.summary.z_scores()
            donors = read_rows(scores.T, "euclidean", {"missing": "pairwise"}, "table")
            columns = (columns - means[:, None]) / deviations[:, None]
        else:
            kinds = np.where(self.types == "ordinal", "numeric", self.types)  # Codes are ranks.
            donors = read_rows(self.coded.columns.T, "gower", {"types": kinds.tolist()}, "table")
        if coded is self.coded:
            return donors, donors
        return donors, read_rows(columns.T, donors.measure, {}, "table")


def by_donors(
    takers: HostArray, donors: HostArray, wants: HostArray, gives: HostArray
) -> Iterator[tuple[HostArray, HostArray]]:
    """Group the rows that lack a feature by the donors that they can be compared with."""
    donor_patterns, donor_groups = by_pattern(gives[:, donors])
    taker_patterns, taker_groups = by_pattern(wants[:, takers])
    by_strangers = defaultdict(list)
    for pattern, group in zip(taker_patterns.T, taker_groups, strict=True):
        strangers = np.flatnonzero(~donor_patterns[pattern].any(axis=0))
        by_strangers[tuple(strangers.tolist())].append(takers[group])
    for kinds, groups in by_strangers.items():
        unusable = [position for kind in kinds for position in donor_groups[kind]]
        yield np.concatenate(groups), np.delete(donors, unusable)
