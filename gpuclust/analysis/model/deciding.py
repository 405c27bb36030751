"""Settle the number of clusters and the method, and say why."""

from dataclasses import replace

from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.model.checking import Checks, CountScores
from gpuclust.analysis.model.clustering import NAMES, RowTree, on_sample
from gpuclust.analysis.options import Options
from gpuclust.validate.choosing import FEW_ROWS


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
        few = "There are too few rows to tell whether they form groups."
        log.warnings.append(
            f"{few if n_rows < FEW_ROWS else 'The rows show no evidence of groups.'} Take the "
            "clusters as a way to divide them, and not as types that were discovered."
        )
    return k


def choose_method(
    checks: Checks, survey: CountScores | None, k: int | None, log: Log
) -> tuple[Checks, dict[str, list[float]]]:
    """The checks of the winning method, and the links that each method cuts, the best first."""
    default, contest = str(checks.procedure.method), survey and survey.contest
    if not (survey and contest and survey.suggestion.has_structure and k in survey.counts):
        reason = "it favours compact clusters" if default == "ward" else "it suits any distance"
        rivals = "; Genie and HDBSCAN, the runners-up, need groups of amounts with space between"
        log.chose("method", NAMES[default], reason + rivals)
        return checks, {}
    assert k is not None
    ranking = contest.ranking(k, survey.suggestion.by_islands and k == survey.suggestion.k)
    shares = {method: contest.shares_cut[method] for method in ranking}
    best, second = ranking[0], ranking[min(1, len(ranking) - 1)]
    parts = {method: f"{each[k - 2]:.1%}" for method, each in shares.items()}
    if best == default:
        reason = f"It separates {parts[best]} of the pairs of close neighbours, and no other "
        reason += "method finds clearly better groups."
    else:
        reason = f"It follows the sparse borders, and separates {parts[best]} of the pairs of "
        reason += f"close neighbours, where {NAMES[default]} separates {parts[default]}."
    log.chose(
        "method", NAMES[best], f"{reason} The runner-up is {NAMES[second]} ({parts[second]})."
    )
    if best == default:
        return checks, shares
    procedure = replace(checks.procedure, method=best, members_of=None)
    leaves = checks.rows[checks.linked]
    if len(leaves) < len(procedure):
        log.chose("method", on_sample(procedure, leaves), "the methods were compared on those")
    return Checks(
        procedure, RowTree(procedure.take(leaves).grow(), leaves), checks.progress
    ), shares
