"""Give new rows the clusters of a finished analysis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust._core import listed
from gpuclust._core.options import predicting
from gpuclust._measuring import MetricChoice, get_metric, read_rows
from gpuclust.analysis.input import matrices
from gpuclust.analysis.input.columns import FOR_CATEGORIES, Variable, Watcher, encode
from gpuclust.analysis.input.sheets import Sheet, open_table, read_sheet
from gpuclust.analysis.model.clustering import FoundClusters
from gpuclust.analysis.model.preparing import Prepared, lacks_too_much, row_keys, unusable
from gpuclust.analysis.model.scaling import Transform
from gpuclust.analysis.options import Options
from gpuclust.partition import LeaderPartition
from gpuclust.partition.light import Prototypes
from gpuclust.partition.placing import nearest_targets
from gpuclust.validate.procedure import Procedure
from gpuclust_kernels.array_backend.searches import closest
from gpuclust_kernels.formulas.preparing import UnusableRowError
from gpuclust_kernels.runtime import HostArray, to_host


@dataclass(frozen=True, eq=False)
class RowClassifier:
    """A row of the fit keeps its label, even if imputation decided that. Others go by `prototypes`.

    Attributes
    ----------
    layout
        The names of all columns of the fitted table, for tables that go by position.
    keys, labels
        The fitted rows in canonical order. There may be none.
    is_flag
        Which columns have two labels that count as 0 and 1, so that a third can only be missing.
    fillers
        What a missing cell becomes where `prototypes` allow for none.
    """

    variables: list[Variable]
    layout: list[str]
    has_names: bool
    options: Options
    transform: Transform
    keys: HostArray
    labels: HostArray
    is_flag: HostArray
    fillers: HostArray | None
    prototypes: Prototypes

    @predicting()
    def predict(self, table: Any, watch: Watcher | None = None) -> HostArray:
        if self.options.transpose:
            raise ValueError("These are clusters of columns, so new rows cannot join them.")
        labelled = [variable.name for variable in self.variables if variable.is_text]
        sheet = self.aligned(read_sheet(open_table(table), labelled))
        variables = [each.with_codes_of(sheet.columns[each.name]) for each in self.variables]
        codes = encode(sheet, variables, self.options, watch)
        labels = self.known_labels(row_keys(codes))
        new = np.flatnonzero((labels < 0) & ~lacks_too_much(codes, self.options))
        if len(new):
            codes = codes[new]
            codes[self.is_flag & (codes != 0) & (codes != 1)] = np.nan
            values = self.transform(codes)
            if self.fillers is not None:
                values = np.where(np.isnan(values), self.fillers, values)
            try:
                labels[new] = self.prototypes.nearest(values)
            except UnusableRowError as error:
                raise unusable(sheet, new, error) from None
        return labels

    def known_labels(self, keys: HostArray) -> HostArray:
        if not len(self.keys):
            return np.full(len(keys), -1)
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.labels[places], -1)

    def aligned(self, sheet: Sheet) -> Sheet:
        """Frames and files go by name. Without names, all columns or the used ones are in order."""
        used = [variable.name for variable in self.variables]
        lacking = [name for name in used if name not in sheet.columns]
        if sheet.has_names and (self.has_names or not lacking):
            for name in sheet.unreadable:  # A column of vectors has no components then.
                if f"{name}[0]" in lacking:
                    sheet.require_readable(name)
            if lacking:
                raise ValueError(f"The table lacks the columns {listed(lacking)}.")
            return sheet
        for names in self.layout, used:
            if len(names) == len(sheet.columns):
                pairs = zip(names, sheet.columns.values(), strict=True)
                return replace(sheet, columns=dict(pairs))
        raise ValueError(
            f"The table must have the {len(self.layout)} columns of the fit, or the {len(used)} "
            f"that were used, but has {len(sheet.columns)}."
        )


@dataclass(frozen=True, eq=False)
class DistanceClassifier:
    """A new row comes as its distances to the fitted ones, and joins the nearest of them."""

    labels: HostArray
    names: list[str]
    options: Options

    @predicting()
    def predict(self, table: Any) -> HostArray:
        sheet = read_sheet(matrices.as_square(open_table(table), Options(), len(self.labels)))
        options = self.options if len(sheet.columns) > len(self.labels) + 1 else Options()
        names = matrices.distance_columns(sheet, len(self.labels), options)
        names = self.names if set(names) == set(self.names) else names
        rows = matrices.square_rows(sheet)
        labels = np.full(sheet.n_rows, -1)
        nearest = closest(matrices.read_distances(sheet, names, rows, self.options))
        labels[rows] = self.labels[nearest.partners]
        return labels


def fit_classifier(
    sheet: Sheet,
    prepared: Prepared,
    procedure: Procedure,
    clusters: FoundClusters,
    options: Options,
) -> RowClassifier | DistanceClassifier:
    labels = clusters.labels
    if prepared.transform is None:
        names = matrices.columns_of_square(sheet, options)
        return DistanceClassifier(labels[np.argsort(prepared.rows)], names, options)
    fillers = None
    prototypes: Prototypes
    if procedure.members_of is not None:
        prototypes = procedure.members.prototypes(labels)
    elif clusters.partition is not None:
        prototypes = NumberedLeaders(clusters.partition, clusters.numbering)
    else:
        prototypes = LabelledRows(prepared.values, labels, prepared.metric, options.backend)
    if procedure.members_of is None and not get_metric(prepared.metric).allows_gaps:
        fillers = np.median(prepared.values, axis=0)
    is_worded = [each.is_text and each.type == "binary" for each in prepared.roles.used]
    return RowClassifier(
        prepared.roles.used,
        list(sheet.columns),
        sheet.has_names,
        options,
        prepared.transform,
        prepared.keys,
        labels,
        np.array(is_worded) & (prepared.metric_name not in FOR_CATEGORIES),
        fillers,
        prototypes,
    )


@dataclass(frozen=True, eq=False)
class NumberedLeaders:
    """`numbering` gives the analysis's label for each of the partition's."""

    partition: LeaderPartition
    numbering: HostArray

    def nearest(self, values: HostArray) -> HostArray:
        return self.numbering[self.partition._label(values)]


@dataclass(frozen=True, eq=False)
class LabelledRows:
    values: HostArray
    labels: HostArray
    metric: MetricChoice
    backend: str

    def nearest(self, values: HostArray) -> HostArray:
        queries, targets = (read_rows(rows, self.metric, {}) for rows in (values, self.values))
        return self.labels[to_host(nearest_targets(queries, targets, self.backend))]
