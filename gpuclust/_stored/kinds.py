"""The classes that may be stored, under names that never change, and their fields."""

import dataclasses
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from gpuclust._stored import formulas
from gpuclust_kernels import Backend
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.formulas.metric import Metric

VERSION = 3
"""Goes up whenever the fields of a kind change. tests/stored/test_format.py notices."""

Fields = dict[str, Any]

PUBLIC = {
    "Analysis": "analysis.result",
    "FolderAnalysis": "analysis.result",
    "Choice": "analysis.findings",
    "ColumnUse": "analysis.findings",
    "Check": "comparison.report",
    "Comparison": "comparison.report",
    "CoreClusters": "density.fixed_radius",
    "DensityClusters": "density.hierarchical",
    "FittedMetric": "distance",
    "AgglomerativeClustering": "estimators.agglomerative",
    "DBSCAN": "estimators.density",
    "HDBSCAN": "estimators.density",
    "NearestImputer": "estimators.imputers",
    "RegressionImputer": "estimators.imputers",
    "TrendImputer": "estimators.imputers",
    "KLeaders": "estimators.leaders",
    "KMeans": "estimators.leaders",
    "QuotientScaler": "estimators.scalers",
    "Standardiser": "estimators.scalers",
    "Unitariser": "estimators.scalers",
    "HellwigCapacitySelector": "estimators.selectors",
    "HellwigParametricSelector": "estimators.selectors",
    "RepresentativeSelector": "estimators.selectors",
    "VariationSelector": "estimators.selectors",
    "CapacitySelection": "features.capacity",
    "FeatureMatrix": "features.correlation",
    "GroupSelection": "features.groups",
    "ParametricSelection": "features.groups",
    "Selection": "features.selection",
    "SpanningTree": "hierarchy.dendrite",
    "Pyramid": "hierarchy.pyramids",
    "LeaderHierarchy": "hierarchy.staged",
    "Conversion": "mixed",
    "FuzzyPartition": "partition.fuzzy",
    "LeaderPartition": "partition.leaders",
    "OptimalPartition": "partition.optimal",
    "OverlappingClusters": "partition.overlapping",
    "RelocatedPartition": "partition.relocation",
    "ThresholdPartition": "partition.threshold",
    "Projection": "plot.maps",
    "Donors": "prepare.neighbours",
    "Regressions": "prepare.regression",
    "Scaling": "prepare.scaling",
    "Trends": "prepare.trends",
    "CrossTable": "validate.agreement",
    "Candidate": "validate.choosing",
    "ClusterCount": "validate.choosing",
    "Profile": "validate.profiles",
    "Trait": "validate.profiles",
}
"""What users hold: each kind is its class's name, with its module within gpuclust."""

KINDS = {kind: f"gpuclust.{module}:{kind}" for kind, module in PUBLIC.items()} | {
    "Coded": "gpuclust._frames.coded:Coded",
    "Feature": "gpuclust._frames.schema:Feature",
    "Schema": "gpuclust._frames.schema:Schema",
    "Unread": "gpuclust._frames.schema:Unread",
    "Notation": "gpuclust.validate.profiles:Notation",
    "Variable": "gpuclust.analysis.input.columns:Variable",
    "DistanceClassifier": "gpuclust.analysis.model.classifying:DistanceClassifier",
    "RowClassifier": "gpuclust.analysis.model.classifying:RowClassifier",
    "MeanLeaders": "gpuclust.partition.incomplete:MeanLeaders",
    "GowerLeaders": "gpuclust.partition.gower:GowerLeaders",
    "NumberedLeaders": "gpuclust.analysis.model.classifying:NumberedLeaders",
    "LabelledRows": "gpuclust.analysis.model.classifying:LabelledRows",
    "Transform": "gpuclust.analysis.model.scaling:Transform",
    "Options": "gpuclust.analysis.options:Options",
    "Information": "gpuclust.features.capacity:Information",
    "Census": "gpuclust.hierarchy.staged:Census",
    "CondensedTree": "gpuclust.hierarchy.condensed:CondensedTree",
    "FittedRows": "gpuclust.neighbors.fitted:FittedRows",
    "Coordinates": "gpuclust.partition._soft:Coordinates",
    "CentrePlacing": "gpuclust.partition.placing:CentrePlacing",
    "MedoidPlacing": "gpuclust.partition.placing:MedoidPlacing",
    "NearestCentre": "gpuclust.partition.placing:NearestCentre",
    "NearestColumn": "gpuclust.partition.placing:NearestColumn",
    "NearestMedoid": "gpuclust.partition.placing:NearestMedoid",
    "Unsaved": "gpuclust._stored.kinds:Unsaved",
    "CentroidForm": "gpuclust_kernels.formulas.linkages:CentroidForm",
    "Density": "gpuclust_kernels.hierarchy.cores:Density",
    "Linkage": "gpuclust_kernels.formulas.linkages:Linkage",
    "Measure": "gpuclust_kernels.formulas.metric:Measure",
    "Metric": "gpuclust_kernels.formulas.metric:Metric",
    "Rows": "gpuclust_kernels.sources:Rows",
}
"""The allow-list. When a class moves or is renamed, only the right side changes."""

ONLY_PICKLED = {
    "Table": "gpuclust.tables.table:Table",
    "DelimitedFile": "gpuclust.tables._delimited:DelimitedFile",
    "Outline": "gpuclust.tables._outline:Outline",
    "ParquetFile": "gpuclust.tables.parquet:ParquetFile",
    "Records": "gpuclust.tables._records:Records",
    "SpssFile": "gpuclust.tables._stored:SpssFile",
    "StoredCells": "gpuclust.tables._stored:StoredCells",
    "WorkbookSource": "gpuclust.tables._workbooks:WorkbookSource",
    "Worksheet": "gpuclust.tables._office:Worksheet",
}
"""A table is no model, and holds other libraries' objects, so no saved file may have these."""

PLACES = KINDS | ONLY_PICKLED
KIND_AT = {place: kind for kind, place in PLACES.items()}


@dataclasses.dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands in a loaded model for a lazy Dask collection, which may not fit in any one file."""

    def __repr__(self) -> str:
        return "<lazy Dask values, not saved>"

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            "These values were a lazy Dask collection, which save leaves out. Get them again with "
            "predict or transform."
        )


def find(place: str) -> Any:
    module, name = place.split(":")
    return getattr(import_module(module), name)


@cache
def class_of(kind: str) -> Any:
    return find(PLACES[kind])


def kind_of(cls: type) -> str | None:
    """None for other classes, which include users' subclasses."""
    return KIND_AT.get(f"{cls.__module__}:{cls.__qualname__}")


def declared_fields(cls: Any) -> tuple[str, ...] | None:
    """None for a class that keeps whatever its methods set."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return getattr(cls, "_fields", None)


def fields_of(value: Any) -> Fields:
    """An object's state, without what it has only cached."""
    if isinstance(value, Metric | Linkage):
        return formulas.name_of(value) or given_fields(value)
    names = declared_fields(type(value))
    fields = {name: getattr(value, name) for name in names or ()}
    if names is None or kind_of(type(value)) is None:
        fields |= getattr(value, "__dict__", {})
    if isinstance(backend := fields.get("backend"), Backend):
        fields["backend"] = backend.name
    return fields


def given_fields(formula: Metric | Linkage) -> Fields:
    """Some defaults are the kernels' functions, which a pickle should not name."""
    pairs = ((field, getattr(formula, field.name)) for field in dataclasses.fields(formula))
    return {field.name: value for field, value in pairs if value is not field.default}


def build(kind: str, fields: Fields) -> Any:
    """Make an object from its state, without calling a constructor that would fit it again."""
    cls = class_of(kind)
    if cls in (Metric, Linkage):
        is_own = "step" in fields or "update" in fields
        return cls(**fields) if is_own else formulas.named(**fields)
    return filled(cls.__new__(cls), fields) if declared_fields(cls) is None else cls(**fields)


def filled(value: Any, fields: Fields) -> Any:
    vars(value).update(fields)
    return value


def upgraded(kind: str, version: int, fields: Fields) -> Fields:
    """Bring fields up to date."""
    if version > VERSION:
        raise ValueError(
            f"This {kind} was stored in format {version}, but this gpuclust reads formats up to "
            f"{VERSION}. Upgrade gpuclust."
        )
    if version < 2 and kind == "KLeaders" and "labels_" in fields:  # What partial_fit goes on from.
        weights = np.bincount(fields["labels_"], minlength=fields["_n_features_out"]).astype(float)
        return fields | {"_weights": weights, "_cost": fields["inertia_"], "n_steps_": 0}
    if version < 3 and kind == "Options":
        return fields | {"transpose": False}
    if version < 3 and kind == "Analysis":
        tried = {"candidate_rows": np.empty(0, int), "candidate_labels": np.empty((0, 0), np.int8)}
        flags = {"is_embedding": False, "is_transposed": False}
        return fields | tried | flags | {"known_groups": {}, "links_cut": {}}
    return fields
