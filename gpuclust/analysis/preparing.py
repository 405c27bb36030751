"""From the chosen columns to rows that can be measured, in an order that the file cannot change."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust import features, prepare
from gpuclust._measures import MetricChoice, get_metric, read_rows
from gpuclust._progress import ProgressChoice
from gpuclust._text import counted, listed
from gpuclust.analysis.columns import MIXED_METRICS, Roles, Variable, encode, require_columns
from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.options import Options, as_word
from gpuclust.analysis.procedure import choose_backend
from gpuclust.analysis.sheets import Sheet
from gpuclust.hierarchy.staged import METRICS_WITH_CENTRES
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.formulas.preparing import UnusableRowError

SCALED_METRICS = ("cityblock", "chebyshev", "minkowski")
COMPLETE_ROWS_PER_COLUMN = 10
UNLIKE_RANGES = 20
SIGN_BIT = np.uint64(1 << 63)


@dataclass(frozen=True, eq=False)
class Transform:
    """Turns codes into the values that are measured, for new rows too."""

    centred: HostArray
    centres: HostArray
    factors: HostArray

    def __call__(self, codes: HostArray) -> HostArray:
        values = np.array(codes, order="C")
        if self.centred.any():
            part = np.ascontiguousarray(values[:, self.centred])
            counts = np.maximum(np.count_nonzero(~np.isnan(part), axis=1), 1)
            values[:, self.centred] = part - (np.nansum(part, axis=1) / counts)[:, None]
        values -= self.centres
        values *= self.factors
        return values


@dataclass(frozen=True, eq=False)
class Prepared:
    """The rows to cluster, in canonical order.

    Attributes
    ----------
    rows
        Their positions in the table.
    codes, values
        Their cells as numbers, and as they are measured. For given distances, those.
    metric
        The measure, fitted to `values` if it has anything to fit.
    """

    roles: Roles
    rows: HostArray
    codes: HostArray
    values: HostArray
    transform: Transform | None
    weights: HostArray
    metric_name: str
    metric: MetricChoice


def prepare_rows(
    sheet: Sheet, roles: Roles, options: Options, log: Log, progress: ProgressChoice
) -> Prepared:
    if options.select is not None:
        roles = select_features(encode(sheet, roles.used, options), roles, options, log)
    roles, rows, codes = usable_rows(sheet, roles, options, log)
    order = np.argsort(row_keys(codes), kind="stable")
    rows, codes = rows[order], codes[order]
    metric_name = choose_metric(roles.used, options, log)
    filled = fill_gaps(codes, roles.used, metric_name, options, log, progress)
    weights = find_weights(sheet, codes, roles.used, options, log)
    transform = fit_transform(filled, roles, metric_name, options, log)
    params: dict[str, Any] = dict(options.metric_params)
    if metric_name == "euclidean":
        transform = replace(transform, factors=transform.factors * np.sqrt(weights))
    elif options.weights is not None:
        params["w"] = weights
    if metric_name in MIXED_METRICS:
        params["types"] = [mixed_type(variable, metric_name) for variable in roles.used]
    elif np.isnan(filled).any():
        params["missing"] = "pairwise"
    values = transform(filled)
    try:
        measure = read_rows(values, metric_name, params).measure
    except UnusableRowError as error:
        raise unusable(sheet, rows, error) from None
    metric = metric_name if metric_name in METRICS_WITH_CENTRES and not params else measure
    return Prepared(roles, rows, codes, values, transform, weights, metric_name, metric)


def unusable(sheet: Sheet, rows: HostArray, error: UnusableRowError) -> ValueError:
    place = sheet.locate(int(rows[error.row]))
    return ValueError(f"The table's {place} {error.problem}. Drop it, or use another metric.")


def mixed_type(variable: Variable, metric_name: str) -> str:
    """The codes are ranks already, and a third label in a new row must differ from both others."""
    if metric_name != "gower":
        return variable.type
    return {"ordinal": "numeric", "binary": "nominal"}.get(variable.type, variable.type)


def row_keys(codes: HostArray) -> HostArray:
    """A string of bytes for each row, which sorts as its numbers do, with gaps last."""
    bits = np.ascontiguousarray(np.where(np.isnan(codes), np.inf, codes + 0.0)).view(np.uint64)
    ordered = np.where(bits & SIGN_BIT, ~bits, bits | SIGN_BIT).astype(">u8")
    return ordered.view(f"V{8 * codes.shape[1]}")[:, 0]


def lacks_too_much(codes: HostArray, options: Options) -> HostArray:
    n_gaps = np.isnan(codes).sum(axis=1)
    return n_gaps > (0 if options.gaps == "drop" else codes.shape[1] / 2)


def usable_rows(
    sheet: Sheet, roles: Roles, options: Options, log: Log
) -> tuple[Roles, HostArray, HostArray]:
    """Set aside the rows that lack too much, and leave out the columns that only they vary."""
    while True:
        require_columns(roles, options)
        codes = encode(sheet, roles.used, options)
        is_aside = lacks_too_much(codes, options)
        if np.count_nonzero(~is_aside) < 2:
            worst = roles.used[np.isnan(codes).sum(axis=0).argmax()].name
            raise ValueError(
                f"Fewer than two rows have enough values to be clustered. {worst!r} has the most "
                f"gaps: fill them in, or pass {options.flag('ignore', [worst])}."
            )
        codes = codes[~is_aside]
        varies = np.fmax.reduce(codes) > np.fmin.reduce(codes)
        if varies.all():
            break
        roles = roles.dropping({roles.used[j].name: "constant" for j in np.flatnonzero(~varies)})
    if aside := np.count_nonzero(is_aside):
        lack = "have gaps" if options.gaps == "drop" else "lack over half of their values"
        reason = f"those that {lack} get no cluster: {sheet.places(np.flatnonzero(is_aside))}"
        log.chose("units", f"{len(codes):,} of {len(is_aside):,} rows", reason)
        if aside > len(is_aside) / 10:
            log.warnings.append(f"{aside / len(is_aside):.0%} of the rows {lack}, and no cluster.")
    else:
        log.chose("units", f"All {len(codes):,} rows", "none lacks too many values")
    return roles, np.flatnonzero(~is_aside), codes


def mean_filled(codes: HostArray) -> HostArray:
    gaps = np.isnan(codes)
    means = np.nansum(codes, axis=0) / np.maximum(np.count_nonzero(~gaps, axis=0), 1)
    return np.where(gaps, means, codes)


def select_features(codes: HostArray, roles: Roles, options: Options, log: Log) -> Roles:
    """Nominal columns have neither correlations nor a coefficient of variation, and stay."""
    import pandas as pd

    judged = [j for j, variable in enumerate(roles.used) if variable.type != "nominal"]
    names = [roles.used[j].name for j in judged]
    if len(judged) < (options.select if isinstance(options.select, int) else 1):
        raise ValueError(
            f"{options.flag('select', options.select)} needs more than the "
            f"{counted(len(judged), 'column')} of numbers that there are."
        )
    filled = pd.DataFrame(mean_filled(codes[:, judged]), columns=names)
    if isinstance(options.select, int):
        found: features.Selection = features.representatives(filled, options.select)
        rule = f"one from each of {options.select} groups of correlated columns"
    elif options.select == "hellwig":
        found, rule = features.hellwig_parametric(filled), "by Hellwig's parametric method"
    else:
        found = features.variation_filter(pd.DataFrame(codes[:, judged], columns=names))
        rule = "by their coefficients of variation"
    log.chose("features", f"Select {len(found.kept)} of {len(names)} columns, {rule}", AS_ASKED)
    return roles.dropping({str(name): found.reasons[name] for name in found.dropped})


def choose_metric(variables: list[Variable], options: Options, log: Log) -> str:
    if options.metric is not None:
        name, reason = options.metric, AS_ASKED
    elif all(variable.type == "binary" for variable in variables):
        name, reason = "gower", "all columns are binary, so it is the share of them that differ"
    elif any(v.type == "asymmetric" or (v.is_text and v.type != "ordinal") for v in variables):
        name, reason = "gower", "it can compare categories as well as numbers"
    else:
        name, reason = "euclidean", "all columns hold numbers or ranks"
    log.chose("measure", f"{name.replace('_', ' ').capitalize()} distance", reason)
    return name


def fill_gaps(
    codes: HostArray,
    variables: list[Variable],
    metric_name: str,
    options: Options,
    log: Log,
    progress: ProgressChoice,
) -> HostArray:
    gaps = np.isnan(codes)
    if not gaps.any():
        return codes
    types = [mixed_type(variable, "gower") for variable in variables]
    gapped = [variables[j] for j in np.flatnonzero(gaps.any(axis=0))]
    inexact = [variable.name for variable in gapped if variable.type != "numeric"]
    n_complete, width = int(np.sum(~gaps.any(axis=1))), codes.shape[1]
    route = options.gaps
    if route is None and metric_name in MIXED_METRICS:
        # Two rows that each lack half of the columns may have none in common.
        route = "pairwise" if 2 * gaps.sum(axis=1).max() < width else "nearest"
    elif route is None:
        can_regress = not inexact and n_complete >= COMPLETE_ROWS_PER_COLUMN * width
        route = "regression" if can_regress and metric_name == "euclidean" else "nearest"
    action = {
        "pairwise": "Compare two rows on the columns that both have",
        "regression": "Fill each gap by regression on the row's other columns",
        "nearest": "Fill each gap from the most similar row",
    }
    found = f"{counted(int(gaps.sum()), 'gap')} in {counted(len(codes) - n_complete, 'row')}"
    log.chose("gaps", action[route], f"{found}, {gaps.mean():.1%} of the cells")
    if route == "pairwise":
        return codes
    if metric_name not in MIXED_METRICS:
        types = ["nominal" if variable.type == "nominal" else "numeric" for variable in variables]
    if route == "nearest":
        backend = choose_backend(options.backend, int(gaps.sum()) * len(codes), 2 * width)
        return prepare.impute_nearest(codes, types=types, backend=backend, progress=progress)
    if inexact:
        raise ValueError(
            f"Regression cannot fill the gaps in {listed(inexact)}, which hold no amounts. Pass "
            f"{options.flag('gaps', 'nearest')}."
        )
    return prepare.impute_regression(codes, types=types)


def find_weights(
    sheet: Sheet, codes: HostArray, variables: list[Variable], options: Options, log: Log
) -> HostArray:
    import pandas as pd

    names, given = [variable.name for variable in variables], options.weights
    if given is None:
        return np.ones(len(names))
    if isinstance(given, str):
        if nominal := [variable.name for variable in variables if variable.type == "nominal"]:
            raise ValueError(f"Weights by {given} need numbers, unlike {listed(nominal)}.")
        frame = pd.DataFrame(mean_filled(codes) if given == "correlation" else codes, columns=names)
        shares = getattr(features, f"{given}_weights")(frame)
        log.chose("scaling", f"Weigh the columns by {given}", AS_ASKED)
        return len(names) * np.array([shares[name] for name in names])
    weights = {sheet.find(name): weight for name, weight in given.items()}
    if unused := [name for name in weights if name not in names]:
        raise ValueError(f"There is a weight for {unused[0]!r}, which is not clustered on.")
    if not any(found := [weights.get(name, 1.0) for name in names]):
        raise ValueError("All weights are 0. Raise one of them.")
    shown = listed([f"{name} by {as_word(weight)}" for name, weight in weights.items()])
    log.chose("scaling", f"Weigh {shown}", AS_ASKED)
    return np.array(found)


def fit_transform(
    codes: HostArray, roles: Roles, metric_name: str, options: Options, log: Log
) -> Transform:
    names = [variable.name for variable in roles.used]
    types = np.array([variable.type for variable in roles.used])
    centred = np.isin(types, ("numeric", "ordinal")) & options.centre_rows
    transform = Transform(centred, np.zeros(len(names)), np.ones(len(names)))
    if options.centre_rows:
        if centred.sum() < 2:
            raise ValueError(f"{options.flag('centre_rows', True)} needs two columns of numbers.")
        log.chose("scaling", "Subtract each row's mean from its numbers", AS_ASKED)
        warn_of_units(
            codes, centred, names, 5, "are centred together", options.flag("describe"), log
        )
    is_numeric, scale = types == "numeric", choose_scale(roles, metric_name, options, log)
    if scale == "none" or not is_numeric.any():
        if options.scale is None and roles.same_unit and metric_name not in MIXED_METRICS:
            remedy = options.flag("scale", "standardise")
            warn_of_units(codes, is_numeric, names, UNLIKE_RANGES, "are not scaled", remedy, log)
        return transform
    import pandas as pd

    numbers = pd.DataFrame(transform(codes), columns=names).loc[:, is_numeric]
    fit = getattr(prepare, scale)(numbers, types="numeric")
    transform.centres[is_numeric] = fit.centres
    transform.factors[is_numeric] = 1 / np.where(fit.scales > 0, fit.scales, np.inf)
    if others := [name for name, kind in zip(names, types, strict=True) if kind != "numeric"]:
        reason = "binary columns count 0 or 1, and ranks 1, 2, 3, ..."
        log.chose("scaling", f"Leave {listed(others)} unscaled", reason)
    return transform


def choose_scale(roles: Roles, metric_name: str, options: Options, log: Log) -> str:
    metric, has_numbers = get_metric(metric_name), any(v.type == "numeric" for v in roles.used)
    if metric_name in MIXED_METRICS:
        if options.scale not in (None, "none"):
            raise ValueError(
                f"{metric_name} scales each column by its range. Drop {options.flag('scale')}, or "
                f"pass {options.flag('metric', 'euclidean')}."
            )
        log.chose("scaling", "Each column differs by 0 to 1", "numbers count by their range")
        return "none"
    if not has_numbers:
        scale, reason = "none", "binary columns and ranks stay as they are"
    elif options.scale is not None:
        scale, reason = options.scale, AS_ASKED
    elif roles.same_unit:
        scale, reason = "none", "the columns seem to share one unit, as pixels and embeddings do"
    elif metric.geometry or metric_name in SCALED_METRICS:
        scale, reason = "standardise", "their units differ, and none should dominate"
    else:
        scale, reason = "none", f"{metric_name} needs the numbers as they are"
    log.chose("scaling", "None" if scale == "none" else f"{scale.capitalize()} the columns", reason)
    return scale


def warn_of_units(
    codes: HostArray,
    among: HostArray,
    names: list[str],
    ratio: float,
    treatment: str,
    remedy: str,
    log: Log,
) -> None:
    ranges = np.where(among, np.fmax.reduce(codes) - np.fmin.reduce(codes), np.nan)
    if among.any() and np.nanmax(ranges) > ratio * np.nanquantile(ranges, 0.5, method="lower"):
        log.warnings.append(
            f"The columns {treatment}, but {names[np.nanargmax(ranges)]!r} spans far more than "
            f"most. If their units differ, use {remedy}."
        )
