"""Say in a few words how far the clusters can be trusted."""

from typing import NamedTuple

import numpy as np

from gpuclust._core import listed
from gpuclust.analysis.findings import RowFindings
from gpuclust.analysis.report.markup import Markup, tag
from gpuclust.validate.choosing import STABLE_OVERLAP, WEAK_SILHOUETTE

CLEAR_SILHOUETTE = 0.5


class Judgement(NamedTuple):
    """The answer to one question. Its grade is "good", "fair", "poor" or "unknown"."""

    question: str
    grade: str
    answer: str
    evidence: str


def verdict(analysis: RowFindings) -> Markup:
    if analysis.n_clusters == 1:
        return tag(
            "p", "All rows are in one cluster, so there is nothing to compare.", class_="lead"
        )
    findings = structure(analysis), separation(analysis), stability(analysis)
    tiles = (
        tag("li", tag("small", question), tag("b", answer), tag("p", evidence), class_=grade)
        for question, grade, answer, evidence in findings
    )
    return tag(
        "div", tag("p", advice(*findings), class_="lead"), tag("ul", tiles, class_="verdict")
    )


def advice(structure: Judgement, separation: Judgement, stability: Judgement) -> str:
    if stability.grade == "poor":
        return "Do not rely on these clusters as they are: another sample would give other ones."
    if structure.grade == "unknown" or stability.grade == "unknown":
        return "These clusters could not be fully checked, so take them as a description only."
    if structure.grade == "poor":
        advice = "There is no evidence of natural groups, so these clusters only divide the rows."
    elif separation.grade == "good":
        advice = "These are distinct groups."
    elif separation.grade == "fair":
        advice = "These groups stand out from chance, but they touch at their borders."
    else:
        advice = "These groups stand out from chance, but they overlap widely."
    if stability.grade == "good":
        return f"{advice} Another sample would give much the same ones."
    return f"{advice} Some would change in another sample."


def structure(analysis: RowFindings) -> Judgement:
    question, k = "Better than chance?", analysis.n_clusters
    row = next((row for row in analysis.candidates if row.k == k), None)
    if row is None or np.isnan(row.chance_limit):
        evidence = "This number of clusters was not scored."
        if analysis.candidates and k > analysis.candidates[-1].k:
            evidence += f" The scores stop at {analysis.candidates[-1].k}."
        return Judgement(question, "unknown", "Not tested", evidence)
    if analysis.has_structure and k == analysis.suggested and row.silhouette <= row.chance_limit:
        return Judgement(question, "good", "Yes", "Similar data without groups have no such gaps.")
    if row.only_outliers and not analysis.has_structure:
        return Judgement(question, "poor", "No", "The cut only splits off a few outlying rows.")
    evidence = f"Similar data without groups reach a silhouette of {row.chance_limit:z.2f}."
    if row.silhouette <= row.chance_limit:
        if analysis.has_structure:
            evidence += f" With {analysis.suggested} clusters, these data beat chance."
        return Judgement(question, "poor", "No", evidence)
    if analysis.has_structure:
        return Judgement(question, "good", "Yes", evidence)
    return Judgement(question, "poor", "Not clearly", evidence)


def separation(analysis: RowFindings) -> Judgement:
    question, widths = "Well separated?", analysis.silhouettes[~np.isnan(analysis.silhouettes)]
    if not len(widths):
        return Judgement(question, "unknown", "Not tested", "There are no silhouettes.")
    mean = widths.mean()
    evidence = f"The mean silhouette is {mean:z.2f}, where 0 is touching and 1 is far apart."
    if mean >= CLEAR_SILHOUETTE:
        return Judgement(question, "good", "Clearly", evidence)
    if mean >= WEAK_SILHOUETTE:
        return Judgement(question, "fair", "Moderately", evidence)
    return Judgement(question, "poor", "Weakly", evidence)


def stability(analysis: RowFindings) -> Judgement:
    question, overlaps, sizes = "Found again in resamples?", analysis.stability, analysis.sizes
    if np.isnan(overlaps).all():
        return Judgement(question, "unknown", "Not tested", "The rows were not resampled.")
    shaky = np.flatnonzero(~(overlaps >= STABLE_OVERLAP))
    if not len(shaky):
        evidence = f"The least stable cluster still overlaps its match by {overlaps.min():.2f}."
        return Judgement(question, "good", "Yes", evidence)
    if len(shaky) == len(overlaps):
        evidence = f"No cluster reaches an overlap of {STABLE_OVERLAP}."
    else:
        which = "Cluster {} stays" if len(shaky) == 1 else "Clusters {} stay"
        evidence = (
            f"{which.format(listed(shaky.tolist(), 6))} below an overlap of {STABLE_OVERLAP}."
        )
    if sizes[shaky].sum() > sizes.sum() / 2:
        return Judgement(question, "poor", "Mostly not", evidence)
    return Judgement(question, "fair", "Partly", evidence)
