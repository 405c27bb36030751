"""Say how much each column matters, and what to doubt about the clusters."""

from itertools import combinations

import numpy as np

from gpuclust._core import counted, grouped, listed
from gpuclust.analysis.findings import ColumnUse, Log
from gpuclust.analysis.input.columns import MIXED_METRICS
from gpuclust.analysis.model.preparing import Prepared
from gpuclust.analysis.model.scaling import mean_filled
from gpuclust.analysis.options import Options
from gpuclust.validate import Profile
from gpuclust.validate.agreement import levels_of, recovered
from gpuclust.validate.categories import mean_difference
from gpuclust.validate.choosing import STABLE_OVERLAP, default_min_size
from gpuclust.validate.humps import find_trough, unrelated_columns
from gpuclust.validate.profiles import explained
from gpuclust_kernels.formulas.catalogue import METRICS
from gpuclust_kernels.runtime import HostArray

EXACT_SHARES = ("euclidean", "sqeuclidean", "cityblock", "gower")
REPEATED = 0.95
PURE = 0.9
LITTLE_EXPLAINED = 0.15
DOMINANT_SHARE = 0.5
SUSPECTS = 5


def column_uses(prepared: Prepared, profile: Profile, log: Log) -> list[ColumnUse]:
    if not (used := prepared.roles.used):
        return []
    traits = grouped((trait.column, trait) for trait in profile.traits)
    if prepared.metric_name not in EXACT_SHARES:
        log.notes.append(
            f"{prepared.metric_name} is no sum over columns, so their shares are estimates."
        )
    shares, n_missing = distance_shares(prepared), np.isnan(prepared.codes).sum(axis=0)
    told = (explained(traits[v.name], profile.sizes, v.type == "ordinal") for v in used)
    facts = zip(used, shares.tolist(), told, n_missing.tolist(), strict=True)
    return [ColumnUse(v.name, v.type, share, ratio, gaps) for v, share, ratio, gaps in facts]


def distance_shares(prepared: Prepared) -> HostArray:
    """What each column adds to the mean distance, or to the mean squared one if that is a sum."""
    name, parts = prepared.metric_name, []
    for variable, column in zip(prepared.roles.used, prepared.values.T, strict=True):
        values = column[~np.isnan(column)]
        if variable.type == "nominal" or name == "hamming":
            part = mean_difference(values, is_category=True)
        elif name in ("seuclidean", "mahalanobis"):
            part = 1
        elif METRICS[name].geometry:
            part = values.var()
        else:
            part = mean_difference(values) * (1 if name in MIXED_METRICS else np.ptp(values))
        parts.append(part * (len(values) / len(column)) ** 2)  # Both rows must have the column.
    shares = np.array(parts) * (1 if name == "euclidean" else prepared.weights)
    return shares / (shares.sum() or 1)


def warn_of_repeats(
    prepared: Prepared, uses: list[ColumnUse], labels: HostArray, options: Options, log: Log
) -> None:
    """Say so if one column, or two of categories, would tell nearly every row's cluster."""
    if len(uses) < 2 or labels.max() == 0:
        return
    suspects = sorted(range(len(uses)), key=lambda j: -uses[j].explained)[:SUSPECTS]
    categorical = [j for j in suspects if uses[j].type != "numeric"]
    levels = {j: levels_of(prepared.codes[:, j], j not in categorical, labels) for j in suspects}
    for size in (1, 2, 3)[: len(uses) - 1]:
        groups = list(combinations(suspects if size == 1 else categorical, size))
        scores = [recovered(labels, [levels[j] for j in group]) for group in groups]
        if not scores or max(scores) < REPEATED:
            continue
        group = groups[int(np.argmax(scores))]
        names = [uses[j].name for j in sorted(group)]
        quoted = " and ".join(map(repr, names))
        rest = np.mean([use.explained for j, use in enumerate(uses) if j not in group])
        advice = f"To see what else there is, pass {describing(names, options)}."
        if len(categories := few_categories(uses)) > len(names) and set(names) <= set(categories):
            advice = f"To let the numbers decide, pass {describing(categories, options)}."
        if size == 1 and has_humps(prepared, group[0]):
            break
        if rest < LITTLE_EXPLAINED:
            log.warnings.append(
                f"The clusters merely repeat {quoted}, and explain only {rest:.0%} of the "
                f"other columns. {advice}"
            )
        elif size == 1 and uses[group[0]].type != "numeric":
            log.warnings.append(
                f"The clusters repeat {quoted}, though the other columns differ between them too "
                f"({rest:.0%} explained). {advice}"
            )
        else:
            break
        return
    warn_of_sorting(prepared, uses, options, log)


def has_humps(prepared: Prepared, column: int) -> bool:
    """Groups in a column of amounts are a finding, even if no other column follows them."""
    is_amount = prepared.roles.used[column].type == "numeric"
    return is_amount and find_trough(prepared.codes[:, column]) is not None


def describing(names: list[str], options: Options) -> str:
    """The option in full, as what is described already must stay so."""
    return options.flag("describe", [*options.describe, *names])


def few_categories(uses: list[ColumnUse]) -> list[str]:
    """Describe just one of them, and the others take over."""
    categories = [use.name for use in uses if use.type != "numeric"]
    return categories if 2 * len(categories) <= len(uses) else []


def warn_of_sorting(prepared: Prepared, uses: list[ColumnUse], options: Options, log: Log) -> None:
    """A category differs wholly or not at all, which lets it outweigh columns of numbers."""
    pure = [use for use in uses if use.type != "numeric" and use.explained >= PURE]
    numbers = mean_filled(prepared.values[:, [use.type == "numeric" for use in uses]])
    if 4 * numbers.shape[1] < max(len(uses), 1):  # Nearly all columns are categories, on purpose.
        return
    if len(pure) > 1 or sum(use.share for use in pure) > 1 / 3:
        finding = "mainly sort the rows by {}"
    else:
        finding = "are split by {}, which the numbers hardly follow"
        columns = zip(uses, prepared.codes.T, strict=True)
        pure = [use for use, c in columns if use in pure and unrelated_columns(c, numbers).all()]
    if names := [use.name for use in pure]:
        advice = f"To let the numbers decide, pass {describing(names, options)}."
        quoted = listed(list(map(repr, names)))
        log.warnings.append(f"The clusters {finding.format(quoted)}. {advice}")


def warn_of_weaknesses(
    prepared: Prepared,
    uses: list[ColumnUse],
    sizes: HostArray,
    stability: HostArray,
    options: Options,
    log: Log,
) -> None:
    top = max(uses, key=lambda use: use.share, default=None)
    is_on_purpose = options.weights is None and prepared.weights.max(initial=1) > 1
    if top and len(uses) > 2 and top.share > DOMINANT_SHARE and not is_on_purpose:
        log.warnings.append(
            f"{top.name!r} makes up {top.share:.0%} of the distance. If it should not, use "
            f"{options.flag('weights')} or {options.flag('describe')}."
        )
    if unstable := np.flatnonzero(stability < STABLE_OVERLAP).tolist():
        log.warnings.append(
            f"Do not rely on {clusters_named(unstable)}: another sample of rows would be "
            "grouped differently."
        )
    min_size = default_min_size(int(sizes.sum()), max(len(sizes), 25))
    tiny = np.flatnonzero(sizes < min_size).tolist()
    if 2 * sizes[tiny].sum() > sizes.sum():
        log.warnings.append(f"Most rows are in clusters of under {min_size:,}, which tell little.")
    elif tiny:
        rows = counted(int(sizes[tiny].sum()), "row")
        log.warnings.append(f"The {rows} of {clusters_named(tiny)} may be just outliers.")


def clusters_named(clusters: list[int]) -> str:
    return f"cluster{'s' * (len(clusters) > 1)} {listed(clusters)}"
