"""The Gaussian copula of a sparse table, fitted and drawn from its stored cells alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gpuclust.validate.copula import (
    MOST_COLUMNS_TO_ADJUST,
    Copula,
    has_humps,
    hermite_series,
    latent_correlations,
    normal_quantiles,
    normal_scores,
    one_hump,
    root,
    standardised,
)
from gpuclust_kernels.runtime import HostArray, spans

CELLS_PER_PART = 1 << 21
MOST_COLUMNS_TO_FACTOR = 1000


def fit_sparse(X: Any) -> "Copula | SparseCopula":
    """A narrow table is adjusted as `Copula.fit` would, one column at a time."""
    stored = SparseCopula(X)
    if stored.width > MOST_COLUMNS_TO_ADJUST:
        return stored
    series, humped = [], []
    for ranked in stored.ranked_columns():
        series.append(hermite_series(standardised(normal_scores(ranked))))
        humped.append(has_humps(ranked, stored.width))
    axes = root(latent_correlations(stored.correlations(), np.transpose(series)))
    return Copula(ColumnsInTurn(stored, humped), axes, np.broadcast_to(False, X.shape))


@dataclass
class ColumnsInTurn:
    """`Copula.ranked`, with the zeros of just one column spelled out at a time."""

    stored: "SparseCopula"
    humped: list[bool]

    def __iter__(self) -> Iterator[HostArray]:
        for ranked, is_humped in zip(self.stored.ranked_columns(), self.humped, strict=True):
            yield one_hump(ranked) if is_humped else ranked


class SparseCopula:
    """It draws what `Copula` would. Tall tables too wide to factor get other draws of that law.

    `values` lists the stored cells, column by column in rising order. `columns` has their places
    among the `used` columns, and `ranks` those in their column, among its zeros too.
    """

    def __init__(self, X: Any) -> None:
        (self.n, self.width), self.kind = X.shape, type(X)
        self.used, columns, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
        order = np.lexsort((X.data, columns))
        self.columns, self.values = columns[order], X.data[order].astype(np.float64)
        self.ranks = np.arange(X.nnz) - (counts.cumsum() - counts)[self.columns]
        self.ranks += (self.n - counts)[self.columns] * (self.values > 0)
        owners = np.arange(self.n).repeat(np.diff(X.indptr))[order]
        cells = self.scores_beyond_zeros(counts), (self.columns, owners)
        self.scores = self.kind(cells, (len(self.used), self.n))
        is_tall = self.width <= min(self.n / 2, MOST_COLUMNS_TO_FACTOR)
        self.axes = root(self.correlations())[:, self.used] if is_tall else None

    def scores_beyond_zeros(self, counts: HostArray) -> HostArray:
        """Each cell's normal score, less that of a 0 in its column. Ties get the mean of theirs."""
        sums = np.append(0, normal_quantiles(self.n).cumsum())

        def mean_score(first: HostArray, count: HostArray) -> HostArray:
            return (sums[first + count] - sums[first]) / np.maximum(count, 1)

        is_new = np.diff(self.columns, prepend=-1) != 0
        is_new[1:] |= self.values[1:] != self.values[:-1]
        n_tied = np.diff(np.flatnonzero(is_new), append=len(is_new))
        n_negative = np.bincount(self.columns[self.values < 0], minlength=len(counts))
        of_zeros = mean_score(n_negative, self.n - counts)
        return mean_score(self.ranks[is_new], n_tied).repeat(n_tied) - of_zeros[self.columns]

    def ranked_columns(self) -> Iterator[HostArray]:
        for start, stop in pairwise(self.used[self.columns].searchsorted(range(self.width + 1))):
            ranked = np.zeros(self.n)
            ranked[self.ranks[start:stop]] = self.values[start:stop]
            yield ranked

    def correlations(self) -> HostArray:
        """Those of the normal scores. They are 0 for constant columns."""
        sums = self.scores.sum(axis=1)
        products = (self.scores @ self.scores.T).toarray() - np.outer(sums, sums) / self.n
        spreads = np.sqrt(np.where(products.diagonal() > 1e-12, products.diagonal(), np.inf))
        found = np.zeros((self.width, self.width))
        found[np.ix_(self.used, self.used)] = products / spreads / spreads[:, None]
        return found

    def draw(self, n_rows: int, random: np.random.Generator) -> Any:
        if self.axes is None:  # Centring the noise does what centring the scores would.
            noise = np.empty((self.n, n_rows))
            for span in spans(n_rows, CELLS_PER_PART // self.n):
                noise[:, span] = random.standard_normal((span.stop - span.start, self.n)).T
            mixing, noise = self.scores, np.subtract(noise, noise.mean(axis=0), out=noise)
        else:
            mixing, noise = self.axes.T, random.standard_normal((n_rows, self.width)).T
        shares = (np.arange(n_rows) + random.random()) / n_rows
        picked = (shares * self.n).astype(np.intp)
        random.permutation(self.n)  # `Copula` places its gaps here, and later draws must agree.
        cells = np.flatnonzero(np.isin(self.ranks, picked))
        columns, places = np.unique(self.columns[cells], return_inverse=True)
        new_ranks, rows = picked.searchsorted(self.ranks[cells]), np.empty(len(cells), np.intp)
        for span in spans(len(columns), CELLS_PER_PART // n_rows):
            order = (mixing[columns[span]] @ noise).argsort()
            some = slice(*places.searchsorted([span.start, span.stop]))
            rows[some] = order[places[some] - span.start, new_ranks[some]]
        drawn = self.values[cells], (rows, self.used[columns[places]])
        return self.kind(drawn, (n_rows, self.width))
