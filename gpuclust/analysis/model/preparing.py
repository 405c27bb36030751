"""From the chosen columns to rows that can be measured, in an order that the file cannot change."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust import features, prepare
from gpuclust._core import ProgressChoice, counted, listed
from gpuclust._measuring import MetricChoice, read_rows
from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.input.columns import MIXED_METRICS, Roles, Variable, encode, require_columns
from gpuclust.analysis.input.screening import counts_constants
from gpuclust.analysis.input.sheets import Sheet
from gpuclust.analysis.model import scaling
from gpuclust.analysis.model.scaling import Transform, mean_filled
from gpuclust.analysis.options import Options
from gpuclust.hierarchy.staged import METRICS_WITH_CENTRES
from gpuclust.validate.categories import idle_categories
from gpuclust_kernels.formulas.preparing import UnusableRowError
from gpuclust_kernels.runtime import HostArray

COMPLETE_ROWS_PER_COLUMN = 10
SIGN_BIT = np.uint64(1 << 63)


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

    @cached_property
    def keys(self) -> HostArray:
        return row_keys(self.codes)

    @property
    def first_copies(self) -> HostArray:
        """For each row, the first with the same cells."""
        return self.keys.searchsorted(self.keys) if self.roles.used else np.arange(len(self.rows))

    def among(self, kept: HostArray) -> "Prepared":
        values = self.values[kept] if self.roles.used else self.values[np.ix_(kept, kept)]
        return replace(self, rows=self.rows[kept], codes=self.codes[kept], values=values)


def prepare_rows(
    sheet: Sheet, roles: Roles, options: Options, log: Log, progress: ProgressChoice
) -> Prepared:
    if options.select is not None:
        roles = select_features(encode(sheet, roles.used, options), roles, options, log)
    if not {"columns", "types", "weights", "metric"} & options.given().keys():
        roles = without_idle_categories(sheet, roles, options, log)
    roles, rows, codes = usable_rows(sheet, roles, options, log)
    order = np.argsort(row_keys(codes), kind="stable")
    rows, codes = rows[order], codes[order]
    metric_name = choose_metric(roles.used, options, log)
    filled = fill_missing(codes, roles.used, metric_name, options, log, progress)
    weights = scaling.find_weights(sheet, codes, roles.used, options, log)
    transform = scaling.fit_transform(filled, roles, metric_name, options, log)
    is_prescribed = {"weights", "scale", "metric", "centre_rows"} & options.given().keys()
    if not (is_prescribed or roles.same_unit):
        weights = scaling.default_weights(codes, roles.used, metric_name, log)
    params: dict[str, Any] = dict(options.metric_params)
    if metric_name == "euclidean":
        transform = replace(transform, factors=transform.factors * np.sqrt(weights))
    elif options.weights is not None or (weights != 1).any():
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


def without_idle_categories(sheet: Sheet, roles: Roles, options: Options, log: Log) -> Roles:
    types = np.array([variable.type for variable in roles.used])
    if not (is_category := np.isin(types, ("nominal", "binary"))).any():
        return roles
    found = idle_categories(encode(sheet, roles.used, options), types == "numeric", is_category)
    if idle := [roles.used[j] for j in found]:
        reason = "the numbers show groups, which such unrelated categories would only cut up"
        log.chose("features", f"Only describe {listed([each.name for each in idle])}", reason)
    used = [variable for j, variable in enumerate(roles.used) if j not in found]
    return replace(roles, used=used, described=[*roles.described, *idle])


def unusable(sheet: Sheet, rows: HostArray, error: UnusableRowError) -> ValueError:
    place = sheet.locate(int(rows[error.row]))
    return ValueError(f"The table's {place} {error.problem}. Drop it, or use another metric.")


def mixed_type(variable: Variable, metric_name: str) -> str:
    """The codes are ranks already, and a third label in a new row must differ from both others."""
    if metric_name != "gower":
        return variable.type
    return {"ordinal": "numeric", "binary": "nominal"}.get(variable.type, variable.type)


def row_keys(codes: HostArray) -> HostArray:
    """A string of bytes for each row, which sorts as its numbers do, with missing cells last."""
    bits = np.ascontiguousarray(np.where(np.isnan(codes), np.inf, codes + 0.0)).view(np.uint64)
    ordered = np.where(bits & SIGN_BIT, ~bits, bits | SIGN_BIT).astype(">u8")
    return ordered.view(f"V{8 * codes.shape[1]}")[:, 0]


def lacks_too_much(codes: HostArray, options: Options) -> HostArray:
    n_missing = np.isnan(codes).sum(axis=1)
    return n_missing > (0 if options.gaps == "drop" else codes.shape[1] / 2)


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
        ranges = np.fmax.reduce(codes) - np.fmin.reduce(codes)
        varies = ranges >= 0 if counts_constants(options) and (ranges > 0).any() else ranges > 0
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
    """A stray yes/no column counts as 0 and 1. Under Gower's measure it would split every group."""
    n_binary = sum(variable.type == "binary" for variable in variables)
    worded = {v.type for v in variables if v.is_text or v.type == "asymmetric"} - {"ordinal"}
    if options.metric is not None:
        name, reason = options.metric, AS_ASKED
    elif n_binary == len(variables):
        name, reason = "gower", "all columns are binary, so it is the share of them that differ"
    elif worded == {"binary"} and 3 * n_binary <= len(variables):
        name, reason = "euclidean", "the columns hold numbers, but for a few binary ones"
    elif worded:
        name, reason = "gower", "it can compare categories as well as numbers"
    else:
        name, reason = "euclidean", "all columns hold numbers or ranks"
    log.chose("measure", f"{name.replace('_', ' ').capitalize()} distance", reason)
    return name


def fill_missing(
    codes: HostArray,
    variables: list[Variable],
    metric_name: str,
    options: Options,
    log: Log,
    progress: ProgressChoice,
) -> HostArray:
    missing = np.isnan(codes)
    if not missing.any():
        return codes
    types = [mixed_type(variable, "gower") for variable in variables]
    incomplete = [variables[j] for j in np.flatnonzero(missing.any(axis=0))]
    inexact = [variable.name for variable in incomplete if variable.type != "numeric"]
    n_complete, width = int(np.sum(~missing.any(axis=1))), codes.shape[1]
    route = options.gaps
    if route is None and metric_name in MIXED_METRICS:
        # Two rows that each lack half of the columns may have none in common.
        route = "pairwise" if 2 * missing.sum(axis=1).max() < width else "nearest"
    elif route is None:
        can_regress = not inexact and n_complete >= COMPLETE_ROWS_PER_COLUMN * width
        route = "regression" if can_regress and metric_name == "euclidean" else "nearest"
    action = {
        "pairwise": "Compare two rows on the columns that both have",
        "regression": "Fill each gap by regression on the row's other columns",
        "nearest": "Fill each gap from the most similar row",
    }
    found = f"{counted(int(missing.sum()), 'gap')} in {counted(len(codes) - n_complete, 'row')}"
    log.chose("gaps", action[route], f"{found}, {missing.mean():.1%} of the cells")
    if route == "pairwise":
        return codes
    if metric_name not in MIXED_METRICS:
        types = ["nominal" if variable.type == "nominal" else "numeric" for variable in variables]
    if route == "nearest":
        backend = options.backend
        return prepare.impute_nearest(codes, types=types, backend=backend, progress=progress)
    if inexact:
        raise ValueError(
            f"Regression cannot fill the gaps in {listed(inexact)}, which hold no amounts. Pass "
            f"{options.flag('gaps', 'nearest')}."
        )
    return prepare.impute_regression(codes, types=types)
