"""The report's tables. Names from the data appear here, where a browser wraps and shapes them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gpuclust._text import counted
from gpuclust.plot.colors import colors_of
from gpuclust.plot.heatmaps import FULL_DEVIATION, diverging, most_telling
from gpuclust.report.markup import Markup, aside, folded, row_heading, table, tag
from gpuclust.validate.choosing import HEADINGS, STABLE_OVERLAP
from gpuclust.validate.profiles import Trait

if TYPE_CHECKING:
    from gpuclust.analysis import Analysis, ColumnUse

MOST_CLUSTERS = 40
TRAITS_AT_FIRST, COLUMNS_AT_FIRST = 30, 12
MOST_CELLS, MOST_COLUMNS = 10_000, 500
SHADES = 10
"""On either side of the overall mean."""

SCORE_HEADINGS = {
    "chance": "one cloud",
    "chance_limit": "cloud at most",
    "least_stability": "weakest cluster",
    "calinski_harabasz": "Calinski-Harabasz",
    "davies_bouldin": "Davies-Bouldin",
    "variance_explained": "variance explained",
    "smallest": "smallest cluster",
}


def color_rules(n_clusters: int) -> str:
    """Style rules that give the tables the figures' colours."""
    colors = colors_of(np.arange(min(n_clusters, MOST_CLUSTERS)))
    rules = [f".c{cluster}{{--c:{color}}}" for cluster, color in enumerate(colors)]
    for shade, rgba in enumerate(diverging()(np.linspace(0, 1, 2 * SHADES + 1), bytes=True)):
        ink = ";color:#fff" if abs(shade - SHADES) > 0.6 * SHADES else ""
        rules.append(f".h{shade}{{background:#{bytes(rgba[:3]).hex()}{ink}}}")
    return "".join(rules)


def badge(cluster: int) -> Markup:
    return tag("span", cluster, class_=f"badge c{cluster}")


def score(value: float, layout: str = "z.2f") -> str:
    return "n/a" if math.isnan(value) else format(value, layout)


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else score(share, ".0%")


def bar(length: float) -> Markup:
    width = f"width:{np.nan_to_num(length):.1%}"
    return tag("span", tag("i", style=width), class_="bar")


def shown_at_first(n_lines: int, usual: int) -> int:
    """It is not worth folding away just a few lines."""
    return usual if n_lines > 4 * usual // 3 else n_lines


def clusters(analysis: Analysis) -> list[Markup]:
    sizes, silhouettes, cards = analysis.sizes, analysis.cluster_silhouettes, []
    for cluster, size in enumerate(sizes[:MOST_CLUSTERS].tolist()):
        description, overlap = analysis.profile.descriptions[cluster], analysis.stability[cluster]
        facts = [
            tag("span", tag("b", counted(size, "row")), f" ({percent(size / sizes.sum())})"),
            tag("span", f"typical: row {analysis.profile.typical_rows[cluster] + 1:,}"),
        ]
        if len(sizes) > 1:
            doubt = "doubt" if overlap < STABLE_OVERLAP else None
            facts.append(tag("span", f"silhouette {score(silhouettes[cluster])}"))
            facts.append(tag("span", f"stability {score(overlap)}", class_=doubt))
        words = tag("p", description[:1].upper() + description[1:]), tag("p", facts, class_="facts")
        length = bar(size / sizes.max())
        cards.append(tag("li", badge(cluster), tag("div", words), length, class_=f"c{cluster}"))
    parts = [tag("ol", cards, class_="clusters")]
    if len(rest := sizes[MOST_CLUSTERS:]):
        others = f"{counted(len(rest), 'smaller cluster')} with {counted(rest.sum(), 'row')}"
        parts.append(aside(f"The tables and bars on this page leave out {others}."))
    return parts


def profile(analysis: Analysis) -> list[Markup]:
    traits, k = analysis.profile.traits, min(analysis.n_clusters, MOST_CLUSTERS)
    order = most_telling(analysis.profile)[: MOST_CELLS // (k + 8)]
    first, rest = np.split(order, [shown_at_first(len(order), TRAITS_AT_FIRST)])
    described = set(analysis.described)

    def line(trait: Trait) -> Markup:
        note = " †" if trait.column in described else None
        texts = ["" if math.isnan(m) else trait.show(m) for m in (trait.overall, *trait.means[:k])]
        steps = np.clip(np.nan_to_num(trait.deviations[:k]) / FULL_DEVIATION, -1, 1) * SHADES
        cells = (
            tag("td", text or "n/a", class_=f"h{SHADES + round(step)}")
            for text, step in zip(texts[1:], steps.tolist(), strict=True)
        )
        return tag("tr", row_heading((trait.name, note)), tag("td", texts[0] or "n/a"), cells)

    def heat_map(places: Iterable[int]) -> Markup:
        sizes = (tag("td", f"{size:,}") for size in (analysis.sizes.sum(), *analysis.sizes[:k]))
        rows = [tag("tr", row_heading("rows"), sizes), *(line(traits[p]) for p in sorted(places))]
        return table(["", "all", *map(badge, range(k))], rows, "heat")

    scale = tag("span", (tag("i", class_=f"h{n}") for n in range(2 * SHADES + 1)), class_="scale")
    key = f"{FULL_DEVIATION:g} standard deviations below", scale, "above"
    intro = "Each cluster's means and shares, in the table's own units. "
    intro += "Colours show how far they lie from those of all rows."
    if len(rest):
        intro += f" These are the {len(first)} of {len(traits):,} lines that differ most."
    if described:
        intro += " Columns marked † only describe the clusters, and did not shape them."
    parts = [tag("p", intro), tag("p", key, class_="key"), heat_map(first)]
    if len(rest):
        which = "other" if len(order) == len(traits) else "next"
        parts.append(folded(f"The {which} {len(rest):,} lines", heat_map(rest)))
    return parts


def columns(analysis: Analysis) -> list[Markup]:
    uses = sorted(analysis.columns, key=lambda use: -use.share)
    headings: list[object] = ["Column", "Share of the distance", "Explained by the clusters"]

    def line(use: ColumnUse) -> Markup:
        note = use.type + (f", {counted(use.gaps, 'gap')}" if use.gaps else "")
        share = tag(
            "td", tag("span", score(use.share, ".1%")), bar(use.share / (uses[0].share or 1))
        )
        explained = tag("td", tag("span", score(use.explained, "z.0%")), bar(use.explained))
        return tag("tr", row_heading((use.name, tag("small", note))), share, explained)

    # Standardised columns have equal shares, and then those that the clusters follow come first.
    ranked = sorted(uses, key=lambda use: (-round(use.share, 3), -np.nan_to_num(use.explained)))
    lines = [line(use) for use in ranked[:MOST_COLUMNS]]
    n_first = shown_at_first(len(lines), COLUMNS_AT_FIRST)
    parts = [table(headings, lines[:n_first], "columns")]
    if rest := lines[n_first:]:
        which = "other" if len(lines) == len(uses) else "next"
        parts.append(folded(f"The {which} {len(rest):,} columns", table(headings, rest, "columns")))
    return parts


def candidates(analysis: Analysis) -> Markup:
    tried = analysis.candidates
    fields = [f for f in HEADINGS if not np.isnan([getattr(row, f) for row in tried]).all()]
    rows = [
        tag(
            "tr",
            (tag("td", score(getattr(row, field), HEADINGS[field][1])) for field in fields),
            class_="chosen" if row.k == analysis.n_clusters else None,
        )
        for row in tried
    ]
    return table([SCORE_HEADINGS.get(field, field) for field in fields], rows, "scores")


def choices(analysis: Analysis) -> Markup:
    entries, last_step = [], None
    for step, choice, reason in analysis.choices:
        if step != last_step:
            entries.append(tag("dt", step.capitalize()))
        entries.append(tag("dd", tag("p", choice), aside(reason) if reason else None))
        last_step = step
    return tag("dl", entries, class_="choices")
