"""Describe clusters in the units of the table that they came from."""

from __future__ import annotations

import heapq
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import aligned, is_dask, printable
from gpuclust._core.reprs import short_repr
from gpuclust._frames.column_types import Column
from gpuclust._frames.columns import column_names, read_columns
from gpuclust._frames.labels import Grouping, as_grouping
from gpuclust._frames.schema import by_column
from gpuclust._stored.marking import stored
from gpuclust.validate._tallies import (
    OTHER_LEVELS,
    MergedAnswers,
    TraitCoder,
    TraitSums,
    find_in_memory,
)
from gpuclust_kernels.runtime import HostArray, spans

if TYPE_CHECKING:
    from gpuclust._blocks.blocks import Blocks

CLUSTERS_PER_BLOCK = 10
TRAITS_PER_DESCRIPTION = 3
NOTABLE_DEVIATION = 0.3
AVERAGE = "close to the average"
ANSWERS = dict.fromkeys(["true", "yes", "y"], True) | dict.fromkeys(["false", "no", "n"], False)


class Notation(NamedTuple):
    """Call it to write a mean. `layout` is a format, or the dtype for seconds from an `origin`."""

    layout: str
    origin: Any = None

    def __call__(self, mean: float) -> str:
        if self.origin is None:
            return self.layout.format(mean)
        moment = (self.origin + np.timedelta64(round(mean), "s")).astype(self.layout)
        return str(moment.item() if moment.dtype.kind == "m" else moment)


@stored
@short_repr
class Trait(NamedTuple):
    """A numeric column, or one level of a categorical column. Gaps are skipped.

    Attributes
    ----------
    level
        The category whose shares these are, or None for a numeric column.
    overall, means
        The mean or share over all rows, and in each cluster; NaN without a value. Dates and
        durations count in seconds from the column's least.
    deviations
        Each cluster's distance from `overall`, in standard deviations of the whole column.
    gaps
        Each cluster's number of missing cells.
    show
        Writes such a mean in the column's own form.
    """

    column: Hashable
    level: Hashable | None
    overall: float
    means: HostArray
    deviations: HostArray
    gaps: HostArray
    show: Notation

    @property
    def name(self) -> str:
        column = f"column {self.column}" if isinstance(self.column, int) else str(self.column)
        return column if self.level is None else f"{column} = {self.level}"


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class Profile:
    """What `profile` found. Print it for the table and the descriptions.

    Attributes
    ----------
    clusters
        The labels in sorted order, which everything else follows.
    typical_rows
        The position of the row nearest to each cluster's means, over standardised columns.
    descriptions
        For each cluster, the few traits that set it apart most.
    """

    clusters: HostArray
    sizes: HostArray
    traits: list[Trait]
    typical_rows: HostArray
    descriptions: list[str]

    def table(self) -> str:
        """Lay out the means and shares beside the overall ones, with a last row of sizes."""
        rows = [["cluster", "all", *map(str, self.clusters)]]
        for trait in self.traits:
            means = (trait.overall, *trait.means)
            rows.append([trait.name, *("-" if np.isnan(m) else trait.show(m) for m in means)])
        rows.append(["rows", *(f"{size:,}" for size in (self.sizes.sum(), *self.sizes))])
        return "\n\n".join(
            aligned([row[:2] + row[block] for row in rows], "<>" + ">" * len(rows[0][block]))
            for block in spans(len(rows[0]), CLUSTERS_PER_BLOCK, start=2)
        )

    def __str__(self) -> str:
        lines = (
            printable(f"{cluster}: {text}. Typical row: {row}.")
            for cluster, text, row in zip(
                self.clusters, self.descriptions, self.typical_rows, strict=True
            )
        )
        return "\n".join([self.table(), "", *lines])


def profile(
    table: Any, labels: ArrayLike, *, types: Any = None, names: Sequence[Hashable] | None = None
) -> Profile:
    """Summarise each cluster, column by column.

    Parameters
    ----------
    table : array_like, or pandas, Polars or Dask frame
        The rows in their original units, with any categories and gaps. It may have other
        columns than the clustering used.
    labels : array_like of shape (n_rows,)
        Each row's cluster, as numbers or text. Rows labelled -1 are left out.
    types : dict or sequence, optional
        The columns' types where their dtypes mislead, as for the metric "gower".
    names : sequence, optional
        Names for the columns. By default a frame's own, or else their positions.

    Returns
    -------
    Profile
        Each cluster's size, means and shares, its typical row, and a sentence on what sets it
        apart. Print it for the table.

    Examples
    --------
    >>> from gpuclust import validate
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> found = validate.profile(X, labels, names=["age"])
    >>> found.sizes, found.traits[0].means
    (array([2, 2]), array([ 0.5, 11. ]))
    """
    if is_dask(table):
        from gpuclust._blocks.blocks import Blocks

        return profile_blocks(Blocks.of_table(table, "table").measured(), labels, types, names)
    columns = read_columns(table, "table")
    grouping = as_grouping(labels, len(columns[0].cells))
    if names is not None:
        names = checked_names(names, len(columns))
        columns = [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
    declared = by_column(types, [column.name for column in columns], None, "types")
    rows, clusters = grouping.clustered()
    if rows is None:
        return profile_columns(columns, declared, grouping)
    kept = [replace(column, cells=column.cells[rows]) for column in columns]
    try:
        found = profile_columns(kept, declared, clusters)
        return replace(found, typical_rows=rows[found.typical_rows])
    except (TypeError, ValueError) as error:
        refusal = error
    profile_columns(columns, declared, grouping)  # Names a bad cell by its row in the whole table.
    raise refusal


def profile_columns(columns: list[Column], declared: Sequence[Any], grouping: Grouping) -> Profile:
    return as_profile(find_in_memory(columns, declared, grouping))


def profile_blocks(
    blocks: Blocks, labels: Any, types: Any = None, names: Sequence[Hashable] | None = None
) -> Profile:
    from gpuclust.validate._dask import find_in_blocks

    own = column_names(blocks.meta)
    names = own if names is None else checked_names(names, len(own))
    return as_profile(find_in_blocks(blocks, labels, names, by_column(types, names, None, "types")))


def checked_names(names: Sequence[Hashable], n_columns: int) -> Sequence[Hashable]:
    if isinstance(names, str) or len(names) != n_columns:
        raise ValueError(f"names must list one name for each of the {n_columns} columns.")
    return names


def as_profile(found: MergedAnswers) -> Profile:
    summaries = [list(traits_of(coder, sums, found.sizes)) for coder, sums in found.columns]
    telling = [
        traits + tails(traits) if coder.feature.type == "ordinal" else traits
        for traits, (coder, _) in zip(summaries, found.columns, strict=True)
    ]
    return Profile(
        found.clusters,
        found.sizes,
        [trait for traits in summaries for trait in traits],
        found.typical_rows,
        [describe(telling, cluster, size) for cluster, size in enumerate(found.sizes)],
    )


def traits_of(coder: TraitCoder, sums: Sequence[TraitSums], sizes: HostArray) -> Iterator[Trait]:
    low, width, show = coder.low, coder.span or 1.0, notation_of(coder)
    for level, each in zip(coder.levels, sums, strict=True):
        means = np.where(each.counts, each.means, np.nan)
        in_units = low + width * each.overall, low + width * means
        deviations = (means - each.overall) / (each.spread or 1)
        yield Trait(coder.feature.name, level, *in_units, deviations, sizes - each.counts, show)


def tails(traits: list[Trait]) -> list[Trait]:
    """Pool ordered levels from either end, as a cluster leans to a side and not to one step."""
    pooled = []
    for ranked, side in (traits, "below"), (traits[::-1], "above"):
        for count in range(2, len(traits) if traits[-1].level != OTHER_LEVELS else 0):
            part = ranked[:count]
            overall, means = sum(t.overall for t in part), np.sum([t.means for t in part], axis=0)
            if 1e-9 < overall < 1 - 1e-9:
                level = f"{part[-1].level} or {part[0].level if count == 2 else side}"
                deviations = (means - overall) / math.sqrt(overall * (1 - overall))
                shares = {"overall": overall, "means": means, "deviations": deviations}
                pooled.append(part[0]._replace(level=level, **shares))
    return pooled


def explained(traits: list[Trait], sizes: HostArray, is_ordered: bool) -> float:
    """A column's correlation ratio: of its ranks, or of its categories' indicators together."""
    counts = sizes - traits[0].gaps
    if is_ordered and len(traits) > 1:
        shares = np.array([trait.overall for trait in traits])
        ranks = np.arange(len(traits)) - np.arange(len(traits)) @ shares
        between = np.nansum(counts * (ranks @ [trait.means for trait in traits]) ** 2)
        return float(min(1, between / counts.sum() / (ranks**2 @ shares or 1)))
    ratios = [np.nansum(counts * trait.deviations**2) / counts.sum() for trait in traits]
    variances = [1 if t.level is None else t.overall * (1 - t.overall) for t in traits]
    return float(min(1, np.average(ratios, weights=variances))) if any(variances) else 0.0


def notation_of(coder: TraitCoder) -> Notation:
    """Numbers show about three digits of their range."""
    if coder.shown is not None:
        return Notation("{:.0%}")
    if math.isnan(coder.low):
        return Notation("{}")
    if (origin := coder.feature.origin) is None:
        magnitude = math.floor(math.log10(coder.span or abs(coder.low) or 1))
        return Notation(f"{{:z.{max(0, 2 - magnitude)}f}}" if -6 < magnitude < 12 else "{:.6g}")
    return notation_of_times(origin, coder.span)


def notation_of_times(origin: Any, span: float) -> Notation:
    """Dates over a week apart show no clock."""
    if origin.dtype.kind == "m":
        return Notation("timedelta64[s]", origin)
    return Notation("datetime64[D]" if span > 7 * 86400 else "datetime64[s]", origin)


def describe(summaries: list[list[Trait]], cluster: int, size: int) -> str:
    """Name the columns that deviate most; of a category, the level that is most overrepresented."""

    def strength(trait: Trait) -> float:
        if trait.level == OTHER_LEVELS or trait.gaps[cluster] > size / 2:
            return 0  # A column that most of the rows lack says little about them.
        deviation: float = trait.deviations[cluster]
        return abs(deviation) if trait.level is None else deviation

    def phrase(trait: Trait) -> str:
        mean = trait.means[cluster]
        if trait.level is None:
            is_date = isinstance(trait.show.origin, np.datetime64)
            more, less = ("late", "early") if is_date else ("high", "low")
            word = more if trait.deviations[cluster] > 0 else less
            return f"{word} {trait.name} ({trait.show(mean)})"
        name = trait._replace(level=None).name
        name = f'"{name}"' if name.count(" ") > 1 else name  # It may be a survey's question.
        is_yes = ANSWERS.get(str(trait.level).casefold()) if trait.column in two_valued else None
        share = float(1 - mean if is_yes is False else mean)
        word = how_often(share, is_more=is_yes is not False)
        text = f"{name} is {word} {trait.level}" if is_yes is None else f"{word} {name}"
        return text if word.endswith(("always", "never")) else f"{text} ({share:.0%})"

    two_valued = {traits[0].column for traits in summaries if len(traits) == 2}
    best = (max(traits, key=strength) if len(traits) > 1 else traits[0] for traits in summaries)
    ranked = heapq.nlargest(TRAITS_PER_DESCRIPTION, best, key=strength)
    notable = [trait for trait in ranked if strength(trait) >= NOTABLE_DEVIATION]
    return ", ".join(map(phrase, notable)) or AVERAGE


def how_often(share: float, is_more: bool) -> str:
    """`is_more` says whether the share is above that of all rows."""
    if not 0.005 < share < 0.995:
        return "almost " * (1e-12 < share < 1 - 1e-12) + ("always" if share > 0.5 else "never")
    if is_more:
        return "mostly" if share > 0.5 else "more often"
    return "rarely" if share < 0.2 else "less often"
