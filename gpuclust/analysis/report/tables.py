"""The report's tables. Names from the data appear here, where a browser wraps and shapes them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpuclust._core import counted, grouped, shortened
from gpuclust._core.markup import Markup, aside, folded, row_heading, table, tag
from gpuclust._core.text import sentence
from gpuclust.analysis.findings import ColumnUse, RowFindings
from gpuclust.analysis.report.summary import members, shown_traits
from gpuclust.plot.colors import colors_of
from gpuclust.plot.heatmaps import FULL_DEVIATION, diverging, most_telling
from gpuclust.validate.choosing import HEADINGS, STABLE_OVERLAP
from gpuclust.validate.profiles import CLUSTERS_PER_BLOCK, Trait
from gpuclust_kernels.runtime import spans

MOST_CLUSTERS = 40
TRAITS_AT_FIRST, COLUMNS_AT_FIRST = 30, 12
MOST_CELLS, MOST_COLUMNS = 10_000, 500
SHADES = 10
"""On either side of the overall mean."""

SCORE_HEADINGS = {
    "chance": "by chance",
    "chance_limit": "chance at most",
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


def clusters(analysis: RowFindings) -> list[Markup]:
    sizes, silhouettes, cards = analysis.sizes, analysis.cluster_silhouettes, []
    names = analysis.row_names
    first_row = 1 if analysis.source else 0  # As a spreadsheet counts, or as Python does.
    for cluster, size in enumerate(sizes[:MOST_CLUSTERS].tolist()):
        description, overlap = analysis.profile.descriptions[cluster], analysis.stability[cluster]
        row = analysis.profile.typical_rows[cluster]
        typical = f"row {row + first_row:,}" if names is None else shortened(names[row])
        facts = [
            tag("span", tag("b", counted(size, "row")), f" ({percent(size / sizes.sum())})"),
            tag("span", f"typical: {typical}"),
        ]
        if len(sizes) > 1:
            doubt = "doubt" if overlap < STABLE_OVERLAP else None
            facts.append(tag("span", f"silhouette {score(silhouettes[cluster])}"))
            facts.append(tag("span", f"stability {score(overlap)}", class_=doubt))
        traits = tag("p", sentence(description)) if analysis.profile.traits else None
        listing = members(analysis, cluster)
        words = traits, tag("p", facts, class_="facts"), aside(listing) if listing else None
        length = bar(size / sizes.max())
        cards.append(tag("li", badge(cluster), tag("div", words), length, class_=f"c{cluster}"))
    parts = [tag("ol", cards, class_="clusters")]
    if names is None:
        parts.append(aside(tag("small", f"The first row of data is row {first_row}.")))
    if len(rest := sizes[MOST_CLUSTERS:]):
        others = f"{counted(len(rest), 'smaller cluster')} with {counted(rest.sum(), 'row')}"
        parts.append(aside(f"The tables and bars on this page leave out {others}."))
    return parts


def profile(analysis: RowFindings) -> list[Markup]:
    traits = shown_traits(analysis)
    k = min(analysis.n_clusters, MOST_CLUSTERS)
    order = most_telling(replace(analysis.profile, traits=traits))[: MOST_CELLS // (k + 8)]
    first, rest = (
        [traits[place] for place in np.sort(part)]
        for part in np.split(order, [shown_at_first(len(order), TRAITS_AT_FIRST)])
    )
    intro = "Each cluster's means and shares, in the table's own units. "
    intro += "Colours show how far they lie from those of all rows."
    if rest:
        intro += f" These are the {len(first)} of {len(traits):,} lines that differ most."
    if analysis.described:
        intro += " Columns marked † only describe the clusters, and did not shape them."
    scale = tag("span", (tag("i", class_=f"h{n}") for n in range(2 * SHADES + 1)), class_="scale")
    key = f"{FULL_DEVIATION:g} standard deviations below", scale, "above"
    parts = [tag("p", intro), tag("p", key, class_="key"), heat_map(analysis, first, k)]
    if rest:
        which = "other" if len(order) == len(traits) else "next"
        parts.append(folded(f"The {which} {len(rest):,} lines", heat_map(analysis, rest, k)))
    return parts


def heat_map(analysis: RowFindings, traits: list[Trait], k: int) -> Markup:
    """A long, narrow table is cut in two that stand side by side, and a wide one to fit a page."""
    if k <= 3 and len(traits) > 12:
        halves = spans(len(traits), -(-len(traits) // 2))
        return tag(
            "div", (heat_block(analysis, traits[h], range(k)) for h in halves), class_="pair"
        )
    groups = np.array_split(np.arange(k), -(-k // CLUSTERS_PER_BLOCK))
    return tag("div", (heat_block(analysis, traits, g.tolist()) for g in groups), class_="stack")


def heat_block(analysis: RowFindings, traits: list[Trait], shown: Sequence[int]) -> Markup:
    sizes = analysis.sizes
    counts = (tag("td", f"{size:,}") for size in (sizes.sum(), *sizes[shown]))
    rows = [tag("tr", row_heading("rows"), counts)]
    for trait in traits:
        means = trait.overall, *trait.means[shown].tolist()
        overall, *texts = ("n/a" if math.isnan(mean) else trait.show(mean) for mean in means)
        steps = np.clip(np.nan_to_num(trait.deviations[shown]) / FULL_DEVIATION, -1, 1) * SHADES
        cells = (
            tag("td", text, class_=f"h{SHADES + round(step)}")
            for text, step in zip(texts, steps.tolist(), strict=True)
        )
        name = trait.name + " †" * (trait.column in analysis.described)
        rows.append(tag("tr", row_heading(name), tag("td", overall), cells))
    return table(["", "all", *map(badge, shown)], rows, "heat")


def columns(analysis: RowFindings) -> list[Markup]:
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


def known_groups(analysis: RowFindings) -> Iterator[Markup]:
    for name, found in analysis.known_groups.items():
        rows = []
        for cluster, counts in zip(found.clusters[:MOST_CLUSTERS], found.counts, strict=False):
            shades = SHADES - np.rint(0.6 * SHADES * counts / counts.sum()).astype(int)
            cells = (
                tag("td", f"{n:,}", class_=f"h{h}") for n, h in zip(counts, shades, strict=True)
            )
            rows.append(tag("tr", row_heading(badge(cluster)), cells))
        index = aside(f"Adjusted Rand index: {found.adjusted_rand:z.2f}")
        yield tag("div", tag("h3", name), table(["", *found.groups], rows, "cross"), index)


def candidates(analysis: RowFindings) -> Markup:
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


def choices(analysis: RowFindings) -> Markup:
    entries = []
    for step, made in grouped((each.step, each) for each in analysis.choices).items():
        entries.append(tag("dt", step.capitalize()))
        entries += [tag("dd", tag("p", what), aside(why) if why else None) for _, what, why in made]
    return tag("dl", entries, class_="choices")
