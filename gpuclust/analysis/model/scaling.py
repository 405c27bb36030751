"""Centre, scale and weigh the columns."""

from dataclasses import dataclass

import numpy as np

from gpuclust import features, prepare
from gpuclust._core import listed
from gpuclust._measuring import get_metric
from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.input.columns import MIXED_METRICS, Roles, Variable
from gpuclust.analysis.input.sheets import Sheet
from gpuclust.analysis.options import Options, as_word
from gpuclust.validate.categories import weights_of_categories
from gpuclust.validate.humps import weights_of_humps
from gpuclust_kernels.runtime import HostArray

SCALED_METRICS = ("cityblock", "chebyshev", "minkowski")
UNLIKE_RANGES = 20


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


def mean_filled(codes: HostArray) -> HostArray:
    missing = np.isnan(codes)
    means = np.nansum(codes, axis=0) / np.maximum(np.count_nonzero(~missing, axis=0), 1)
    return np.where(missing, means, codes)


def find_weights(
    sheet: Sheet, codes: HostArray, variables: list[Variable], options: Options, log: Log
) -> HostArray:
    import pandas as pd

    names, given = [variable.name for variable in variables], options.weights
    if not given:
        return np.ones(len(names))
    if isinstance(given, str):
        if nominal := [variable.name for variable in variables if variable.type == "nominal"]:
            raise ValueError(f"Weights by {given} need numbers, unlike {listed(nominal)}.")
        frame = pd.DataFrame(mean_filled(codes) if given == "correlation" else codes, columns=names)
        shares = getattr(features, f"{given}_weights")(frame)
        log.chose("scaling", f"Weigh the columns by {given}", AS_ASKED)
        return len(names) * np.array([shares[name] for name in names])
    weights = sheet.by_column(given)
    if unused := [name for name in given if set(sheet.find_all([name])).isdisjoint(names)]:
        raise ValueError(
            f"There is a weight for {sheet.find(unused[0])!r}, which is not clustered on."
        )
    if not any(found := [weights.get(name, 1.0) for name in names]):
        raise ValueError("All weights are 0. Raise one of them.")
    shown = listed([f"{name} by {as_word(weight)}" for name, weight in weights.items()])
    log.chose("scaling", f"Weigh {shown}", AS_ASKED)
    return np.array(found)


def default_weights(
    codes: HostArray, variables: list[Variable], metric_name: str, log: Log
) -> HostArray:
    types = np.array([variable.type for variable in variables])
    weights = weights_of_humps(codes, types == "numeric")
    if names := [each.name for each, weight in zip(variables, weights, strict=True) if weight > 1]:
        reason = "clear groups there would otherwise drown among the columns that show none"
        log.chose("scaling", f"Weigh {listed(names)} by {weights.max():g}", reason)
    if metric_name == "gower":
        weights *= weights_of_categories(codes, np.isin(types, ("nominal", "binary")))
    if lighter := [f"{v.name} by {w:g}" for v, w in zip(variables, weights, strict=True) if w < 1]:
        reason = "a category then has as much say as a column of numbers, and not several times it"
        log.chose("scaling", f"Weigh {listed(lighter)}", reason)
    return weights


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
        reason = "binary columns count 0 or 1, and ranks count their steps"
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
    if options.transpose:  # The table's own columns were scaled before it was turned.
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
