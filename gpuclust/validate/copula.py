"""A Gaussian copula: tables with the same values in each column, and the same correlations.

The latent correlations are those that give the table's own after the values are put back, as in
NORTA (Cario and Nelson 1997). Here they are solved for in Mehler's series, without simulation.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import Self

import numpy as np

from gpuclust.validate.humps import find_trough
from gpuclust_kernels.runtime import HostArray

N_QUANTILES, N_TERMS, N_BISECTIONS, N_SWEEPS = 4096, 16, 12, 30
MOST_COLUMNS_TO_ADJUST = 200
"""Adjusting takes cubic time. Wider tables keep their ranks' correlations, and any humps."""


@dataclass(frozen=True, eq=False)
class Copula:
    """`ranked` has each column's values in their order, and `axes` mixes noise into their ranks."""

    ranked: Iterable[HostArray]
    axes: HostArray
    missing: HostArray

    @classmethod
    def fit(cls, codes: HostArray, is_nominal: HostArray) -> Self:
        """`codes` holds numbers, with NaN where missing. Humps are groups, and are not kept."""
        missing, keys = np.isnan(codes), ordered_keys(codes, is_nominal)
        orders = [key.argsort()[:n] for key, n in zip(keys.T, (~missing).sum(axis=0), strict=True)]
        scores = standardised(np.column_stack([normal_scores(key) for key in keys.T]))
        ranked = [column[order] for column, order in zip(codes.T, orders, strict=True)]
        if len(ranked) > MOST_COLUMNS_TO_ADJUST:
            axes = scores if len(scores) < 2 * len(ranked) else root(scores.T @ scores)
            return cls(ranked, axes, missing)
        series = [hermite_series(each[order]) for each, order in zip(scores.T, orders, strict=True)]
        for j in np.flatnonzero(~is_nominal):
            if has_humps(ranked[j], len(ranked)):
                ranked[j] = one_hump(ranked[j])
        seen = (~missing).astype(float)
        found = scores.T @ scores / np.maximum(seen.T @ seen, 1)
        return cls(ranked, root(latent_correlations(found, np.transpose(series))), missing)

    def flattened(self) -> Self:
        """With uniform values of the same spread in each column."""
        steps = np.linspace(-np.sqrt(3), np.sqrt(3), len(self.missing))
        return replace(self, ranked=[steps * values.std() for values in self.ranked])

    def draw(self, n_rows: int, random: np.random.Generator) -> HostArray:
        latent = random.standard_normal((n_rows, len(self.axes))) @ self.axes
        shares = (np.arange(n_rows) + random.random()) / n_rows
        drawn = np.full(latent.shape, np.nan)
        for j, (values, order) in enumerate(zip(self.ranked, latent.T.argsort(), strict=True)):
            if len(values):
                drawn[order, j] = values[(shares * len(values)).astype(np.intp)]
        drawn[self.missing[random.permutation(len(self.missing))[:n_rows]]] = np.nan
        return drawn


def standardised(columns: HostArray) -> HostArray:
    """With 0 for missing cells, and for constant columns."""
    counts = np.maximum(np.count_nonzero(~np.isnan(columns), axis=0), 1)
    offsets = np.nan_to_num(columns - np.nansum(columns, axis=0) / counts)
    spreads = np.sqrt((offsets**2).sum(axis=0) / counts)
    return offsets / np.where(spreads > 1e-12, spreads, np.inf)


@cache
def quantile_table() -> tuple[HostArray, HostArray]:
    """Importing SciPy's special functions would take longer than a small study."""
    shares = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
    return shares, np.array(list(map(NormalDist().inv_cdf, shares.tolist())))


def normal_quantiles(n: int, low: float = 0, high: float = 1) -> HostArray:
    return np.interp(low + (high - low) * (np.arange(n) + 0.5) / n, *quantile_table())


def has_humps(ranked: HostArray, n_columns: int) -> bool:
    return find_trough(ranked, n_columns) is not None


def one_hump(ranked: HostArray) -> HostArray:
    """As many values from a Gaussian of this mean and spread, within the same range."""
    span = ranked[-1] - ranked[0]
    places = (ranked - ranked[0]) / span
    bell = NormalDist(places.mean(), places.std())
    quantiles = normal_quantiles(len(ranked), bell.cdf(0), bell.cdf(1))
    return ranked[0] + span * np.clip(bell.mean + bell.stdev * quantiles, 0, 1)


def normal_scores(column: HostArray) -> HostArray:
    """The normal quantile of each value's rank. Ties get the mean of theirs."""
    seen, scores = ~np.isnan(column), np.full(len(column), np.nan)
    _, levels, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
    if len(counts):
        sums = np.add.reduceat(normal_quantiles(len(levels)), counts.cumsum() - counts)
        scores[seen] = (sums / counts)[levels]
    return scores


def ordered_keys(codes: HostArray, is_nominal: HostArray) -> HostArray:
    """Put categories in the order in which they follow the table's main axis, as HOMALS does."""
    if not is_nominal.any():
        return codes
    keys, numbers = codes.copy(), standardised(codes[:, ~is_nominal])
    levels = {j: np.unique(codes[:, j], return_inverse=True)[1] for j in np.flatnonzero(is_nominal)}
    axis = np.random.default_rng(0).standard_normal(len(codes))
    for _ in range(N_SWEEPS):
        axis = standardised(axis)
        for j, each in levels.items():
            keys[:, j] = (np.bincount(each, axis) / np.bincount(each))[each]
        axis = keys[:, is_nominal].sum(axis=1) + numbers @ (axis @ numbers) / len(codes)
    for j, each in levels.items():  # Categories of equal means must not share a rank.
        means = np.bincount(each, keys[:, j]) / np.bincount(each)
        keys[:, j] = means.round(9).argsort(kind="stable").argsort()[each]
    return np.where(np.isnan(codes), np.nan, keys)


def hermite_series(ranked: HostArray) -> HostArray:
    """The first coefficients of a column as a step function of a standard normal variable."""
    steps, series = np.diff(ranked), np.zeros(N_TERMS)
    if len(places := np.flatnonzero(steps)):
        edges = np.interp((places + 1) / len(ranked), *quantile_table())
        before, term = 0.0, steps[places] * np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
        for k in range(N_TERMS):
            series[k] = term.sum() / np.sqrt(k + 1)
            before, term = term, (edges * term - np.sqrt(k) * before) / np.sqrt(k + 1)
    return series


def latent_correlations(found: HostArray, series: HostArray) -> HostArray:
    """Bisect for each pair of columns. What the series lacks of a variance goes to another term."""
    series = np.vstack([series, np.sqrt(np.maximum(1 - (series**2).sum(axis=0), 0))])
    products, latent = series[:, :, None] * series[:, None], np.zeros_like(found)
    for step in 0.5 ** np.arange(1, N_BISECTIONS + 1):
        given = latent * np.polynomial.polynomial.polyval(latent, products, tensor=False)
        latent += step * np.sign(found - given)
    np.fill_diagonal(latent, 1)
    return latent


def root(products: HostArray) -> HostArray:
    """The symmetric root, which LAPACK's signs cannot change. Negative variances count as 0."""
    variances, directions = np.linalg.eigh(products)
    return directions * np.sqrt(np.maximum(variances, 0)) @ directions.T
