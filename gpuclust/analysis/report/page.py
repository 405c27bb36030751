"""Put the report together: the answer first, then the evidence, then how it was made."""

import re
from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from importlib.resources import files

from gpuclust._core import counted, listed
from gpuclust._core.markup import Markup, aside, bullets, folded, joined, section, tag
from gpuclust.analysis.findings import RowFindings
from gpuclust.analysis.report import figures, tables
from gpuclust.analysis.report.rowmap import RowMap
from gpuclust.analysis.report.summary import left_out_by_reason, shown_traits
from gpuclust.analysis.report.verdict import BARELY_PARTED, share_parted, verdict
from gpuclust.plot import explorer

POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{}'"
ADVICE = re.compile(r"(?<=\.) (?=(?:To|If) [^.]*, (?:pass|use) )")
"""Where a warning turns from what a reader should know to what the analyst can type."""

FRAME_STYLE = "width:100%;height:720px;border:1px solid #d5d9de;resize:vertical;background:#fff"
MOST_NAMES_LEFT_OUT = 50


def render(analysis: RowFindings) -> str:
    """Write what `analyze` found as one HTML page, which needs no network.

    Parameters
    ----------
    analysis : Analysis
        What `analyze` returned.

    Returns
    -------
    str
        The whole page.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import analyze, report
    >>> X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> "2 clusters" in report.render(analyze(X, 2))
    True
    """
    title = f"{counted(analysis.n_clusters, 'cluster')} in "
    title += analysis.source or counted(len(analysis.labels), "row")
    style, script = files(__package__).joinpath("style.css").read_text("utf-8"), explorer.script()
    policy = POLICY.format(b64encode(sha256(script.encode()).digest()).decode())
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        tag("style", Markup(style + tables.color_rules(analysis.n_clusters))),
    ]
    main = tag("main", answer(analysis, title), evidence(analysis), method(analysis))
    body = main, tag("script", Markup(script))
    return "<!doctype html>\n" + tag("html", tag("head", head), tag("body", body), lang="en") + "\n"


def render_framed(analysis: RowFindings) -> str:
    """The page in a frame, so that it and the notebook around it keep their own styles.

    Parameters
    ----------
    analysis : Analysis
        What `analyze` returned.

    Returns
    -------
    str
        An `iframe` element that holds the page of `render`.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import analyze, report
    >>> X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> report.render_framed(analyze(X, 2))[:7]
    '<iframe'
    """
    look = {"title": "Cluster report", "style": FRAME_STYLE}
    return str(tag("iframe", srcdoc=render(analysis), sandbox="allow-scripts", **look))


def answer(analysis: RowFindings, title: str) -> Markup:
    n_clustered = int(analysis.sizes.sum())
    basis = counted(len(analysis.columns), "column") if analysis.columns else "given distances"
    scope = f"{counted(n_clustered, 'row')} clustered on {basis}"
    if analysis.is_transposed:
        scope = f"{n_clustered:,} columns clustered on {counted(len(analysis.columns), 'row')}"
    if n_aside := len(analysis.labels) - n_clustered:
        scope += f", and {n_aside:,} in no cluster"
    scope += ". Below, the table is turned, so each is called a row." * analysis.is_transposed
    header = tag("header", tag("h1", title), aside(scope))
    warnings = bullets([ADVICE.split(text)[0] for text in analysis.warnings], "warnings")
    clusters = section("The clusters", tables.clusters(analysis))
    return joined([header, verdict(analysis), warnings, clusters])


def evidence(analysis: RowFindings) -> list[Markup]:
    def in_pairs(plates: Iterable[figures.Plate]) -> Markup | None:
        drawn = [plate.as_html() for plate in plates]
        return tag("div", drawn, class_="pair") if drawn else None

    rows = RowMap(analysis)
    parts = [section("Map", rows.plate.as_html(), rows.controls())]
    if analysis.known_groups:
        intro = "These columns did not shape the clusters. The index is 1 if a column's groups are "
        intro += "the clusters, and about 0 if they are unrelated."
        crossed = tag("div", tables.known_groups(analysis), class_="row")
        parts.append(section("Known groups", tag("p", intro), crossed))
    if shown_traits(analysis):
        parts.append(section("Profile", tables.profile(analysis)))
    if ridges := in_pairs(figures.distributions(analysis)):
        parts.append(section("The columns that tell the clusters apart", ridges))
    if analysis.columns and not analysis.is_embedding:
        intro = (
            "A column with a large share of the distance has a large say in the result. "
            "One that the clusters explain well varies mostly between them, not within them."
        )
        parts.append(section("Columns", tag("p", intro), tables.columns(analysis)))
    parts += [section("Tree", tree.as_html()) for tree in figures.tree(analysis)]
    if analysis.candidates:
        curves = in_pairs(figures.curves(analysis))
        scores = folded("All scores", tables.candidates(analysis))
        parts.append(section("How many clusters?", tag("p", on_count(analysis)), curves, scores))
    if checks := in_pairs(figures.checks(analysis)):
        parts.append(section("Each cluster's fit", checks))
    return parts


def on_count(analysis: RowFindings) -> str:
    k, tried = analysis.n_clusters, [row.k for row in analysis.candidates]
    if len(tried) == 1:
        return f"Only {tried[0]} clusters were scored, so there is no other number to compare."
    among = f"Of {tried[0]} to {tried[-1]} clusters"
    if not analysis.has_structure:
        why = ", the simplest division that is stable" * (k == analysis.suggested)
        return f"{among}, no number clearly beats chance. This report has {k:,}{why}."
    other = "" if analysis.suggested == k else f" This report has {k:,}."
    best = next(row for row in analysis.candidates if row.k == analysis.suggested)
    clear = (r.merit for r in analysis.candidates if r.silhouette > r.chance_limit)
    if best.merit < max(clear, default=1) and share_parted(analysis) < BARELY_PARTED:
        return f"Empty space parts the rows into groups, which outweighs the merit below.{other}"
    return f"{among}, the scores favour {analysis.suggested}.{other}"


def method(analysis: RowFindings) -> list[Markup]:
    by_reason = left_out_by_reason(analysis)
    left_out = [f"{listed(names, MOST_NAMES_LEFT_OUT)}: {why}" for why, names in by_reason.items()]
    advice = list(filter(ADVICE.search, analysis.warnings))
    lists = {"For the analyst": advice, "Columns left out": left_out, "Notes": analysis.notes}
    extras = [(tag("h3", title), bullets(items)) for title, items in lists.items() if items]
    return [
        section("Choices made", tables.choices(analysis), extras),
        section("To reproduce this", tag("pre", tag("code", analysis.command))),
    ]
