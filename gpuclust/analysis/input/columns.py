"""Decide which columns to cluster on, and write their cells as numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from gpuclust._core import counted, listed
from gpuclust._core.options import when_fitting
from gpuclust._frames.column_types import LARGEST_NUMBER, Column, declared_type, two_values
from gpuclust._frames.schema import Feature
from gpuclust.analysis.findings import Log
from gpuclust.analysis.input import missing, recognising, scales, screening
from gpuclust.analysis.input.missing import without
from gpuclust.analysis.input.sheets import Sheet, as_dates, as_labels
from gpuclust.analysis.input.spelling import other_spellings, respelt, usual_spellings
from gpuclust.analysis.options import Options, as_word
from gpuclust_kernels.formulas.mixed import MIXED
from gpuclust_kernels.runtime import HostArray

MIXED_METRICS = tuple(metric.name for metric in MIXED)
FOR_CATEGORIES = (None, "hamming", *MIXED_METRICS)
FEW_DATES = 12
"""So many that recur are more likely waves or batches, and stay categories."""


@dataclass(frozen=True)
class Variable:
    """A column's type, and how its cells become numbers. Binary ones become 0 and 1.

    Attributes
    ----------
    missing_codes
        The numbers that were found to stand for missing cells in it.
    span
        The range of its other numbers, if such codes are looked for.
    merges_spellings
        Whether other spellings of its labels count as those.
    """

    name: str
    type: str
    feature: Feature
    is_text: bool
    missing_codes: tuple[float, ...] = ()
    span: missing.Span | None = None
    merges_spellings: bool = False

    def read(self, sheet: Sheet, options: Options) -> Column:
        """Check this variable's column in any table, and bring it to the form of the fit."""
        sheet.require_readable(self.name)
        codes = *options.missing_values, *self.missing_codes
        labels = self.feature.labels
        column = without(sheet.columns[self.name], [c for c in codes if as_word(c) not in labels])
        if isinstance(self.feature.origin, np.datetime64) and column.type == "nominal":
            dates = as_dates(column)
            sheet.refuse(
                column, dates.missing > column.missing, "which is no date like 2024-01-31."
            )
            return dates
        if not self.is_text:
            return checked_numbers(sheet, column, options)
        column = respelt(as_labels(column), labels) if self.merges_spellings else as_labels(column)
        is_scale = self.type == "ordinal" and self.merges_spellings
        return scales.on_scale(column, list(map(str, labels))) if is_scale else column

    def with_codes_of(self, column: Column) -> "Variable":
        """New rows may have missing-value codes that the fitted ones had no need of."""
        if self.span is None or not column.holds_numbers:
            return self
        codes = *self.missing_codes, *missing.codes_beyond(self.span, column)
        return replace(self, missing_codes=codes)

    def encode(self, column: Column) -> HostArray:
        codes = self.feature.encode([column])
        return codes - 1 if self.type == "binary" and self.feature.ranked is not None else codes


@dataclass(frozen=True)
class Roles:
    """What becomes of each column of a table.

    Attributes
    ----------
    left_out
        The reason for each column that is neither used nor described.
    same_unit
        Whether the used columns seem to share one unit.
    """

    used: list[Variable]
    described: list[Variable]
    left_out: dict[str, str]
    same_unit: bool

    def dropping(self, reasons: dict[str, str]) -> "Roles":
        used = [variable for variable in self.used if variable.name not in reasons]
        return replace(self, used=used, left_out=self.left_out | reasons)


def choose_columns(sheet: Sheet, options: Options, log: Log) -> Roles:
    """Follow the options, and judge the other columns by their names and cells."""
    named, ignored, described = (
        set(sheet.find_all(names)) for names in (options.columns, options.ignore, options.describe)
    )
    for option, excluded in ("ignore", ignored), ("describe", described):
        if both := sorted(named & excluded):
            flags = f"{options.flag('columns')} and {options.flag(option)}"
            raise ValueError(f"{both[0]!r} is in both {flags}. Drop it from one.")
    types = sheet.by_column(options.types)
    columns = {name: without(each, options.missing_values) for name, each in sheet.columns.items()}
    unwanted = set(columns) - named - described if named else set()
    left_out = dict.fromkeys(unwanted, "not asked for") | dict.fromkeys(ignored, "ignored")
    watched = {
        name: column
        for name, column in columns.items()
        if not options.verbatim and name not in left_out and takes_codes(column, types.get(name))
    }
    codes = missing.find_codes(watched)
    columns |= {name: without(columns[name], found) for name, found in codes.items()}
    left_out = screening.reasons_to_leave_out(
        sheet, columns, left_out, described, {*named, *types}, options
    )
    kept = [name for name in columns if name not in left_out and name not in described]
    alike = screening.same_unit_columns(sheet, [columns[name] for name in kept])
    if alike and not named and (others := sorted(set(kept) - set(alike) - set(types))):
        described.update(others)
        log.chose("features", f"Only describe {listed(others)}", "the other columns share a unit")
    same_unit = bool(alike) and set(kept) - described <= set(alike)
    as_they_are = same_unit or options.scale == "none" or options.metric not in (None, "euclidean")
    variables = [
        fit_variable(sheet, column, types.get(name), options, keep_numbers=as_they_are)
        for name, column in columns.items()
        if name not in left_out
    ]
    variables = [
        with_codes(each, columns[each.name], codes) if each.name in watched else each
        for each in variables
    ]
    log_codes(
        {n: c for n, c in codes.items() if left_out.get(n) in (None, "mostly empty")}, options, log
    )
    log_spellings(sheet, variables, options, log)
    ranked = (v.name for v in variables if v.type == "ordinal" and not columns[v.name].levels)
    if worded := [name for name in ranked if name not in types]:
        reason = 'they hold an answer scale, on which "Don\'t know" and the like are gaps'
        log.chose("features", f"Read {listed(worded)} as ordered", reason)
    if same_unit and any(each.type == "numeric" for each in variables if each.name in alike):
        faint = set(alike) - set(types)  # Pixels that happen to be only 0 and 1.
        variables = [replace(v, type="numeric") if v.name in faint else v for v in variables]
    if options.metric not in FOR_CATEGORIES:
        described |= unmeasurable(variables, described, named, options, log)
    used = [variable for variable in variables if variable.name not in described]
    profiled = [variable for variable in variables if variable.name in described]
    roles = Roles(used, profiled, screening.by_heading(sheet, left_out), same_unit)
    require_columns(roles, options)
    for variable in used:
        if sheet.has_names and variable.name not in types and not same_unit:
            log.warnings += filter(None, [doubt_about(variable, columns[variable.name], options)])
    return roles


def takes_codes(column: Column, declared: Any) -> bool:
    """Numbers that the user calls categories or lists as levels all have a meaning."""
    is_amount = isinstance(declared, str) and declared != "nominal"
    return (declared is None or is_amount) and not column.levels


def with_codes(variable: Variable, column: Column, codes: dict[str, list[float]]) -> Variable:
    span = missing.span_of(column) if column.holds_numbers else None
    return replace(variable, missing_codes=tuple(codes.get(variable.name, ())), span=span)


def log_codes(codes: dict[str, list[float]], options: Options, log: Log) -> None:
    if codes:
        words = dict.fromkeys(map(missing.spelt, sorted(chain(*codes.values()))))
        undo = options.flag("verbatim", True)
        reason = f"such codes lie apart from all real values; {undo} keeps them"
        log.chose("gaps", f"Take {listed(list(words))} for a gap in {listed(list(codes))}", reason)


def log_spellings(sheet: Sheet, variables: list[Variable], options: Options, log: Log) -> None:
    undo = options.flag("verbatim", True)
    for variable in variables:
        column, labels = sheet.columns[variable.name], variable.feature.labels
        if variable.merges_spellings and (merged := other_spellings(column, labels)):
            pairs = listed([f"{word!r} as {merged[word]!r}" for word in sorted(merged)], 4)
            reason = f"they differ only in spelling; {undo} keeps them apart"
            log.chose("features", f"In {variable.name}, read {pairs}", reason)


def require_columns(roles: Roles, options: Options) -> None:
    if not roles.used and not roles.described and set(roles.left_out.values()) == {"constant"}:
        raise ValueError("All rows are the same, so there is nothing to cluster.")
    if not roles.used:
        found = listed([f"{name} ({reason})" for name, reason in roles.left_out.items()])
        raise ValueError(
            "No column is left to tell the rows apart. "
            + (f"Left out: {found}. " if found else "")
            + f"Name the ones to use with {options.flag('columns')}."
        )


def unmeasurable(
    variables: Sequence[Variable], described: set[str], named: set[str], options: Options, log: Log
) -> set[str]:
    nominal = [v.name for v in variables if v.type == "nominal" and v.name not in described]
    if insisted := [name for name in nominal if name in named]:
        raise ValueError(
            f"{options.metric} cannot compare the categories in {listed(insisted)}. Pass "
            f"{options.flag('metric', 'gower')}, or move them to {options.flag('describe')}."
        )
    if nominal:
        reason = f"{options.metric} cannot compare categories"
        log.chose("features", f"Only describe {listed(nominal)}", reason)
    return set(nominal)


def doubt_about(variable: Variable, column: Column, options: Options) -> str | None:
    name = variable.name
    if not options.columns and recognising.OUTCOME_NAME.fullmatch(recognising.words_of(name)):
        return (
            f"{name!r} helps to form the clusters. If it holds known groups to compare them with, "
            f"pass {options.flag('describe', [*options.describe, name])}."
        )
    if len(variable.feature.labels) > FEW_DATES and recognising.has_written_dates(column):
        return (
            f"Each date in {name!r} counts as a category of its own. To measure the time between "
            "them, use the form 2024-01-31 in every cell."
        )
    if variable.type == "numeric" and column.holds_numbers:
        return recognising.doubt_about_numbers(column, options)
    return None


def fit_variable(
    sheet: Sheet, column: Column, declared: Any, options: Options, keep_numbers: bool
) -> Variable:
    """With `keep_numbers`, two numbers make a binary column only if they are 0 and 1."""
    name, levels = str(column.name), column.levels
    if declared is None and name in sheet.problems:
        raise ValueError(sheet.problems[name])
    if str(declared) in ("None", "numeric") and recognising.has_written_dates(column):
        is_time = declared or len(column.factors[0]) > min(FEW_DATES, len(column.cells) / 2)
        if is_time and (dates := as_dates(column)).missing.sum() == column.missing.sum():
            column = dates
    kind = column.type or "numeric"
    if declared is not None:
        kind, levels = declared_type(column, declared)
    if column.type == "nominal" and not levels and (declared is None or kind == "ordinal"):
        words = () if options.verbatim else usual_spellings(as_labels(column))
        if levels := scales.levels_in_order(words):
            return Variable(name, "ordinal", Feature(name, "ordinal", levels), True, (), None, True)
    if kind == "ordinal" and not levels and column.type == "nominal":
        example = options.flag("types", {name: ["low", "mid", "high"]})
        raise ValueError(f"The column {name!r} holds text. List its levels in order: {example}.")
    is_text = kind == "nominal" or bool(levels and kind == "ordinal")
    if is_text or (kind in ("binary", "asymmetric") and column.type != "numeric"):
        return fit_categories(sheet, as_labels(column), kind, tuple(map(as_word, levels)), options)
    column = checked_numbers(sheet, column, options)
    if declared is None and column.holds_numbers:
        ends = np.array(missing.span_of(column))
        if two_values(column.cells, *ends) and (not keep_numbers or ends.tolist() == [0, 1]):
            ranked = None if keep_numbers else ends
            return Variable(name, "binary", Feature(name, "numeric", ranked=ranked), False)
    return Variable(name, kind, Feature.fit([column], kind), False)


def fit_categories(
    sheet: Sheet, column: Column, kind: str, levels: tuple[str, ...], options: Options
) -> Variable:
    if not options.verbatim:
        if kind == "ordinal" and levels == column.levels:  # They may be the cells' own spellings.
            variants = other_spellings(column, usual_spellings(column))
            levels = tuple(level for level in levels if level not in variants)
        column = respelt(column, levels if kind == "ordinal" else usual_spellings(column))
    name, found = str(column.name), set(column.cells[column.filled].tolist())
    variable = partial(Variable, name, is_text=True, merges_spellings=not options.verbatim)
    if kind == "ordinal":
        is_unknown = np.array([cell not in (None, *levels) for cell in column.cells])
        sheet.refuse(column, is_unknown, f"but its levels are {listed(levels)}.")
        return variable(kind, Feature(name, kind, levels))
    if kind != "nominal" and len(found) > 2:
        raise ValueError(
            f"The column {name!r} is not binary, as it has {counted(len(found), 'label')}. Pass "
            f"{options.flag('types', {name: 'nominal'})}."
        )
    labels = tuple(sorted(found, key=lambda label: (label.casefold(), label)))
    kind = "binary" if kind == "nominal" and len(labels) == 2 else kind
    return variable(kind, Feature(name, "nominal", labels))


def checked_numbers(sheet: Sheet, column: Column, options: Options) -> Column:
    name = str(column.name)
    if name in sheet.problems:
        raise ValueError(sheet.problems[name])
    if column.holds_times:
        return column
    if column.cells.dtype == object:
        flags = f"{options.flag('ignore', [name])} or {options.flag('types', {name: 'nominal'})}"
        other = when_fitting(f", or pass {flags}")
        sheet.refuse(
            column,
            np.array([isinstance(cell, str) for cell in column.cells]),
            f"which is not a number. Correct or empty the cell{other}.",
        )
    column = Column(name, column.cells.astype(np.float64, copy=False), "numeric")
    too_large = np.abs(column.cells) >= LARGEST_NUMBER
    sheet.refuse(column, too_large, "which is too large. Empty the cell, or rescale the column.")
    return column


Watcher = Callable[[Variable, Column], None]
"""Is shown each column as it is read."""


def encode(
    sheet: Sheet, variables: Sequence[Variable], options: Options, watch: Watcher | None = None
) -> HostArray:
    """A column of codes for each variable, with NaN where missing."""
    codes = np.empty((sheet.n_rows, len(variables)), order="F")
    for position, variable in enumerate(variables):
        codes[:, position] = variable.encode(column := variable.read(sheet, options))
        if watch:
            watch(variable, column)
    return codes
