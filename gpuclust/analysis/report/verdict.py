"""Say in a few words how far the clusters can be trusted."""

from typing import NamedTuple

import numpy as np

from gpuclust._core import listed
from gpuclust._core.markup import Markup, tag
from gpuclust.analysis.findings import RowFindings
from gpuclust.validate.choosing import FEW_ROWS, STABLE_OVERLAP, WEAK_SILHOUETTE

NO_EVIDENCE, TOO_FEW = "No evidence", "Too few rows to tell"
CLEAR_SILHOUETTE = 0.5
BARELY_PARTED = 0.001
"""A share of the pairs of close neighbours. Slices of a cloud part ten times as many."""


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
    if structure.answer == TOO_FEW:
        advice = "There are too few rows to tell whether these clusters are natural groups."
    elif structure.grade == "poor":
        advice = "There is no evidence that these clusters are natural groups."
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
    has_gaps = k == analysis.suggested and row.silhouette <= row.chance_limit
    if analysis.has_structure and (has_gaps or share_parted(analysis) < BARELY_PARTED):
        return Judgement(question, "good", "Yes", "Similar data without groups have no such gaps.")
    if row.only_outliers and not analysis.has_structure:
        return Judgement(question, "poor", NO_EVIDENCE, "The cut only splits off a few outliers.")
    evidence = f"The silhouette is {row.silhouette:z.2f}, and similar data without groups reach "
    evidence += f"up to {row.chance_limit:z.2f}."
    if row.silhouette <= row.chance_limit or not analysis.has_structure:
        if analysis.has_structure:
            evidence += f" With {analysis.suggested} clusters, these data beat chance."
        is_few = analysis.sizes.sum() < FEW_ROWS and not analysis.has_structure
        return Judgement(question, "poor", TOO_FEW if is_few else NO_EVIDENCE, evidence)
    return Judgement(question, "good", "Yes", evidence)


def share_parted(analysis: RowFindings) -> float:
    shares = next(iter(analysis.links_cut.values()), [])
    return dict(enumerate(shares, 2)).get(analysis.n_clusters, np.nan)


def separation(analysis: RowFindings) -> Judgement:
    question, widths = "Well separated?", analysis.silhouettes[~np.isnan(analysis.silhouettes)]
    if not len(widths):
        return Judgement(question, "unknown", "Not tested", "There are no silhouettes.")
    mean = widths.mean()
    evidence = f"The mean silhouette is {mean:z.2f}, where 0 is touching and 1 is far apart."
    if mean >= CLEAR_SILHOUETTE:
        return Judgement(question, "good", "Clearly", evidence)
    if share_parted(analysis) < BARELY_PARTED:
        return Judgement(question, "good", "Clearly", "Empty space lies between the clusters.")
    if mean >= WEAK_SILHOUETTE:
        return Judgement(question, "fair", "Moderately", evidence)
    if share_parted(analysis) < 10 * BARELY_PARTED:  # Many columns keep any silhouette low.
        return Judgement(question, "fair", "Moderately", "Close neighbours are seldom parted.")
    return Judgement(question, "poor", "Weakly", evidence)


def stability(analysis: RowFindings) -> Judgement:
    question, overlaps, sizes = "Found again in resamples?", analysis.stability, analysis.sizes
    if np.isnan(overlaps).all():
        return Judgement(question, "unknown", "Not tested", "The rows were not resampled.")
    shaky = np.flatnonzero(~(overlaps >= STABLE_OVERLAP))
    if not len(shaky):
        evidence = f"Even the least stable cluster comes back {overlaps.min():.0%} the same."
        is_whole = overlaps.min() >= 0.995
        return Judgement(question, "good", "Yes", "They come back whole." if is_whole else evidence)
    which = "Cluster {} comes" if len(shaky) == 1 else "Clusters {} come"
    which = "They all come" if len(shaky) == len(sizes) else which.format(listed(shaky.tolist(), 6))
    evidence = f"{which} back less than {STABLE_OVERLAP:.0%} the same."
    if sizes[shaky].sum() > sizes.sum() / 2:
        return Judgement(question, "poor", "Mostly not", evidence)
    return Judgement(question, "fair", "Partly", evidence)
