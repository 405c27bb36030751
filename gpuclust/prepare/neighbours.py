"""Fill gaps from the nearest row."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust._coded import Coded, z_scores
from gpuclust._measures import numpy_seconds, read_rows
from gpuclust._progress import ProgressBar, ProgressChoice
from gpuclust.prepare._gaps import by_pattern, gaps_of
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import to_host
from gpuclust_kernels.selection import BackendChoice, get_backend
from gpuclust_kernels.sources import Rows


def impute_nearest(
    table: Any,
    *,
    types: Any = None,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
) -> Any:
    """Fill each gap with the cell of the nearest row that has one there.

    If all columns are numeric, rows are compared by the Euclidean distance over the standardised
    features that both have, scaled up to all features. Otherwise Gower's measure compares them.
    Ties go to the lowest row.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Columns of any type may have gaps. A frame's columns keep their dtypes.
    types : str, list or dict, optional
        As for `standardise`.
    backend, progress
        As for `linkage`.

    Returns
    -------
    DataFrame or array
        A copy of the table without gaps.
    """
    coded = Coded.fit(table, types)
    gaps, types = gaps_of(coded), coded.types(types)
    (n_columns, n_rows), n_gaps, done = gaps.shape, int(gaps.sum()), 0
    if not n_gaps:
        return coded.with_sources({})
    engine = get_backend(backend, None, numpy_seconds(n_gaps * n_rows, 2 * n_columns))
    # Two rows are comparable if one has a telling cell where the other has any.
    telling = ~gaps & ~((types == "asymmetric")[:, None] & (coded.columns == 0))
    if (blank := np.flatnonzero(~telling.any(axis=0))).size:
        raise ValueError(f"Row {blank[0]} has no feature to find its nearest row by. Drop it.")
    rows = engine.load(comparable_rows(coded, types))
    offers, wants = np.vstack([~gaps, telling]), np.vstack([telling, ~gaps])
    sources = {j: np.arange(n_rows) for j in np.flatnonzero(gaps.any(axis=1)).tolist()}
    with ProgressBar(progress, "nearest rows") as report:
        for j, source in sources.items():
            for takers, donors in with_comparable_donors(gaps[j], wants, offers):
                if not len(donors):
                    raise ValueError(
                        f"No row that has column {coded.names[j]!r} shares a feature with row "
                        f"{takers[0]}. Drop that row, or fill it in another way."
                    )
                nearest = engine.nearest(rows.take(takers), rows.take(donors))[1]
                source[takers] = donors[to_host(nearest)]
                report(done := done + len(takers), n_gaps)
    return coded.with_sources(sources)


def comparable_rows(coded: Coded, types: HostArray) -> Rows:
    if (types == "numeric").all():
        return read_rows(
            z_scores(coded.columns)[0].T, "euclidean", {"missing": "pairwise"}, "table"
        )
    kinds = np.where(types == "ordinal", "numeric", types)  # The codes are ranks already.
    return read_rows(coded.columns.T, "gower", {"types": kinds.tolist()}, "table")


def with_comparable_donors(
    lacks: HostArray, wants: HostArray, offers: HostArray
) -> Iterator[tuple[HostArray, HostArray]]:
    """Group the rows that lack a feature by the donors that they can be compared with."""
    takers, donors = np.flatnonzero(lacks), np.flatnonzero(~lacks)
    offered, donor_groups = by_pattern(offers[:, donors])
    wanted, taker_groups = by_pattern(wants[:, takers])
    by_strangers = defaultdict(list)
    for pattern, group in zip(wanted.T, taker_groups, strict=True):
        strangers = np.flatnonzero(~offered[pattern].any(axis=0))
        by_strangers[tuple(strangers.tolist())].append(takers[group])
    for kinds, groups in by_strangers.items():
        unusable = [position for kind in kinds for position in donor_groups[kind]]
        yield np.concatenate(groups), np.delete(donors, unusable)
