"""The findings for a file or a folder, as text for a terminal and as plain data for scripts."""

import math
import textwrap
from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust._core import aligned, counted, grouped, listed, printable
from gpuclust.analysis.findings import Findings, RowFindings
from gpuclust.validate import CrossTable, Trait
from gpuclust_kernels.runtime import HostArray

WIDTH = 100
MOST_CLUSTERS = 30
MOST_TRAITS = 12
MOST_SHARES = 40
DIGITS = 10
MOST_LISTED_ROWS = 100

JSON_KEYS = (
    *("source", "command", "n_rows", "n_clusters", "suggested", "has_structure", "n_moved"),
    *("choices", "columns", "described", "left_out", "warnings", "notes"),
    *("clusters", "profile", "candidates", "known_groups", "links_cut"),
)
CROSS_KEYS = "clusters", "groups", "counts", "adjusted_rand"
TRAIT_KEYS = "column", "level", "overall", "means", "deviations", "gaps"


def as_text(analysis: Findings) -> str:
    by_row = analysis if isinstance(analysis, RowFindings) else None
    sections = [
        [heading(analysis)],
        step_lines(analysis),
        cluster_lines(analysis),
        member_lines(by_row) if by_row else [],
        profile_lines(analysis),
        share_lines(by_row) if by_row and not by_row.is_embedding else [],
        group_lines(by_row) if by_row else [],
        [wrapped(f"Warning: {text}") for text in analysis.warnings],
        [wrapped(f"Note: {text}") for text in by_row.notes] if by_row else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def heading(analysis: Findings) -> str:
    is_turned = isinstance(analysis, RowFindings) and analysis.is_transposed
    rows = counted(int(analysis.sizes.sum()), "column" if is_turned else "row")
    where = f" of {printable(analysis.source)}" if analysis.source else ""
    return f"{counted(analysis.n_clusters, 'cluster')} in {rows}{where}"


def wrapped(text: str, lead: str = "") -> str:
    margins = {"initial_indent": lead, "subsequent_indent": " " * (len(lead) or 2)}
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False} | margins
    return textwrap.fill(printable(text), WIDTH, **options)


def step_lines(analysis: Findings) -> list[str]:
    steps = grouped(
        (step, f"{choice}. {reason}" if reason.endswith(".") else f"{choice} ({reason}).")
        for step, choice, reason in analysis.choices
    )
    for reason, names in left_out_by_reason(analysis).items():
        steps.get("features", steps["units"]).append(f"Left out ({reason}): {listed(names, 20)}.")
    return [
        wrapped(text, f"{'' if index else step.replace('number of ', '').capitalize():13}")
        for step, texts in steps.items()
        for index, text in enumerate(texts)
    ]


def left_out_by_reason(analysis: Findings) -> dict[str, list[str]]:
    return grouped((reason, name) for name, reason in analysis.left_out.items())


def cluster_scores(analysis: Findings) -> dict[str, HostArray]:
    if isinstance(analysis, RowFindings):
        return {"stability": analysis.stability, "silhouette": analysis.cluster_silhouettes}
    return {}


def cluster_lines(analysis: Findings) -> list[str]:
    sizes, scores = analysis.sizes, cluster_scores(analysis)
    rows = [["cluster", "rows", "", *scores]]
    for cluster, size in enumerate(sizes[:MOST_CLUSTERS]):
        shown = ["-" if np.isnan(s[cluster]) else f"{s[cluster]:z.2f}" for s in scores.values()]
        rows.append([str(cluster), f"{size:,}", f"{size / sizes.sum():.0%}", *shown])
    rest = len(sizes) - MOST_CLUSTERS
    head, *lines = aligned(rows, ">" * len(rows[0])).splitlines()
    if analysis.profile.traits:  # Only beside the scores is a description short of room.
        lines = [
            wrapped(text, f"{line}  ") if scores else f"{line}  {printable(text)}"
            for line, text in zip(lines, analysis.profile.descriptions, strict=False)
        ]
    return [head, *lines, *([f"and {rest:,} smaller ones"] if rest > 0 else [])]


def members(analysis: RowFindings, cluster: int) -> str:
    """The names of a cluster's rows, the typical one first, if the table is small and has names."""
    if analysis.row_names is None or len(analysis.labels) > MOST_LISTED_ROWS:
        return ""
    rows, typical = np.flatnonzero(analysis.labels == cluster), analysis.profile.typical_rows
    names = analysis.row_names[[typical[cluster], *rows[rows != typical[cluster]]]]
    return ("; " if "," in "".join(analysis.row_names) else ", ").join(names)


def member_lines(analysis: RowFindings) -> list[str]:
    lines = [
        wrapped(names, f"{cluster:7}  ")
        for cluster in range(min(analysis.n_clusters, MOST_CLUSTERS))
        if (names := members(analysis, cluster))
    ]
    return ["Members, the most typical first:", *lines] if lines else []


def profile_lines(analysis: Findings) -> list[str]:
    """Show the traits that differ most between the clusters, and the described columns."""
    profile, traits = analysis.profile, shown_traits(analysis)
    if not traits or analysis.n_clusters > MOST_CLUSTERS:
        return []

    def strongest(is_described: bool) -> list[int]:
        among = [
            i for i, t in enumerate(traits) if (t.column in analysis.described) == is_described
        ]
        among.sort(key=lambda i: -np.nansum(profile.sizes * traits[i].deviations ** 2))
        return sorted(among[:MOST_TRAITS])

    shown = [traits[index] for index in strongest(False) + strongest(True)]
    rest = f", for the {len(shown)} of {len(traits):,} that differ most" * (
        len(shown) < len(traits)
    )
    return [f"Means and shares{rest}:", replace(profile, traits=shown).table()]


def shown_traits(analysis: Findings) -> list[Trait]:
    """Of two levels, the share of one says it all. An embedding's components say nothing."""
    traits = analysis.profile.traits
    if isinstance(analysis, RowFindings) and analysis.is_embedding:
        traits = [trait for trait in traits if trait.column in analysis.described]
    by_column = grouped((trait.column, trait) for trait in traits)
    return [
        trait
        for group in by_column.values()
        for trait in ([max(group, key=lambda t: str(t.level))] if len(group) == 2 else group)
    ]


def share_lines(analysis: RowFindings) -> list[str]:
    ranked = sorted(analysis.columns, key=lambda use: -round(use.share, 3))
    by_share = grouped((f"{use.share:.1%}", use.name) for use in ranked)
    is_wide = len(analysis.columns) > MOST_SHARES
    parts = [
        f"{listed(names, 3 if is_wide else MOST_SHARES)} {share}" + " each" * (len(names) > 1)
        for share, names in by_share.items()
    ]
    if is_wide and len(parts) > 5:
        parts[5:] = ["the others less"]
    return [wrapped(f"Share of the distance: {'; '.join(parts)}.")] if parts else []


def group_lines(analysis: RowFindings) -> list[str]:
    """A table that is too large for a terminal gives only its index."""
    parts = []
    for name, table in analysis.known_groups.items():
        counts, _, index = str(table).rpartition("\n\n")
        fits = max(table.counts.shape) <= MOST_CLUSTERS
        parts.append(f"Clusters by {printable(name)}:\n" + f"{counts}\n" * fits + index)
    return ["\n\n".join(parts)] if parts else []


def as_data(analysis: Findings, **more: Any) -> dict[str, Any]:
    """Those of `JSON_KEYS` that the findings or `more` have, and then any labels."""
    traits = [{key: getattr(trait, key) for key in TRAIT_KEYS} for trait in analysis.profile.traits]
    known = {key: getattr(analysis, key) for key in JSON_KEYS if hasattr(analysis, key)}
    known |= {"clusters": cluster_records(analysis), "profile": traits, **more}
    data = {key: plain(known[key]) for key in JSON_KEYS if key in known}
    if isinstance(analysis, RowFindings):
        data["labels"] = [None if label < 0 else label for label in analysis.labels.tolist()]
    return data


def cluster_records(analysis: Findings) -> list[dict[str, Any]]:
    profile = analysis.profile
    facts: dict[str, Any] = {"cluster": profile.clusters, "size": profile.sizes}
    facts |= cluster_scores(analysis)
    if isinstance(analysis, RowFindings):
        names, rows = analysis.row_names, profile.typical_rows
        facts["typical_row"] = rows
        facts["typical_name"] = [None] * len(rows) if names is None else names[rows]
    facts["description"] = profile.descriptions if profile.traits else [None] * len(profile.sizes)
    return [dict(zip(facts, row, strict=True)) for row in zip(*facts.values(), strict=True)]


def plain(value: Any) -> Any:
    """Only what JSON can hold. It has no NaN and no infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, CrossTable):
        value = {key: getattr(value, key) for key in CROSS_KEYS}
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return float(f"{value:.{DIGITS}g}") if math.isfinite(value) else None
    return value
