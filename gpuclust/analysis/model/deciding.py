"""Settle the number of clusters and the method, and say why."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclust._frames.labels import numbering_by_size
from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.model import clustering
from gpuclust.analysis.model.checking import Checks, CountScores
from gpuclust.analysis.options import Options
from gpuclust.validate import adjusted_rand
from gpuclust.validate.choosing import FEW_ROWS
from gpuclust.validate.procedure import NAMES, RowTree, candidate_cuts, on_sample
from gpuclust.validate.rivals import ALIKE
from gpuclust_kernels.runtime import HostArray


def choose_count(survey: CountScores | None, n_rows: int, options: Options, log: Log) -> int | None:
    """None stands for as many as the threshold or HDBSCAN gives."""
    k, step, found = options.n_clusters, "number of clusters", survey and survey.suggestion
    if k is not None or options.threshold is not None:
        choice = f"Cut at the height {options.threshold:g}" if k is None else str(k)
        best = found.k if found and found.has_structure else k
        log.chose(step, choice, AS_ASKED + f"; the scores favour {best}" * (best != k))
    elif options.method == "hdbscan":
        log.chose(step, "HDBSCAN's own", "it keeps the dense regions that last longest")
    else:
        k = found.k if found else 2
        log.chose(step, str(k), found.reason if found else "there are too few rows to score any")
    if found and not found.has_structure:
        units = "columns" if options.transpose else "rows"
        few = f"There are too few {units} to tell whether they form groups."
        log.warnings.append(
            f"{few if n_rows < FEW_ROWS else f'The {units} show no evidence of groups.'} Take the "
            "clusters as a way to divide them, and not as types that were discovered."
        )
    return k


class Tried(NamedTuple):
    """Some rows with their labels for 2, 3, ... clusters, and the links that methods cut there."""

    rows: HostArray
    labels: HostArray
    links_cut: dict[str, list[float]]


def tried(rows: HostArray, cuts: list[HostArray], links_cut: dict[str, list[float]]) -> Tried:
    labels = [numbering_by_size(each, each.max() + 1)[each] for each in cuts]
    return Tried(rows, np.array(labels, np.int8).reshape(len(cuts), len(rows)), links_cut)


def choose_method(
    checks: Checks, survey: CountScores | None, k: int | None, options: Options, log: Log
) -> tuple[Checks, Tried]:
    """The checks of the winning method, and what it gives for each number of clusters."""
    default, contest = str(checks.procedure.method), survey and survey.contest
    if not (survey and contest and k and survey.suggestion.has_structure and k in survey.counts):
        reason = "it favours compact clusters" if default == "ward" else "it suits any distance"
        rivals = f"; other methods compete only if {FEW_ROWS} or more rows of numbers show groups"
        if options.method is None:
            log.chose("method", NAMES[default], reason + rivals)
        return checks, tried(checks.rows, survey.cuts if survey else [], {})
    ranking, reason = contest.judged(k, survey.suggestion.by_islands and k == survey.suggestion.k)
    log.chose("method", NAMES[best := ranking[0]], reason)
    shares = {NAMES[method]: contest.shares_cut[method] for method in ranking}
    if best == default:
        return checks, tried(checks.rows, survey.cuts, shares)
    procedure = replace(checks.procedure, method=best, members_of=None)
    leaves, cuts = checks.rows[checks.linked], contest.cuts[best]
    if len(leaves) < len(procedure) <= clustering.ADVISED_TREE_SIZE:
        # More rows may bridge a gap, so the whole tree must find what won the contest.
        whole = clustering.build_hierarchy(procedure, options, Log(), checks.progress)
        found = candidate_cuts(procedure, whole, checks.rows, len(cuts) + 1)
        if len(found) > k - 2 and adjusted_rand(found[k - 2][checks.linked], cuts[k - 2]) >= ALIKE:
            return Checks(procedure, whole, checks.progress), tried(checks.rows, found, shares)
    if len(leaves) < len(procedure):
        log.chose("method", on_sample(procedure, leaves), "the methods were compared on those")
    checks = Checks(procedure, RowTree(procedure.take(leaves).grow(), leaves), checks.progress)
    return checks, tried(leaves, cuts, shares)
