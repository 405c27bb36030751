"""What a model from a file must satisfy before it is used.

Checksums catch damage. These catch a file that something else wrote. Compiled loops trust the
shapes that they get, so they cover each array that reaches one without passing the checks on input.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._measuring import get_metric
from gpuclust._measuring.metrics import suits_sparse_rows
from gpuclust._stored import kinds
from gpuclust_kernels import Rows, prepare_rows
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.sparse_rows import in_one_form


def checked_build(kind: str, fields: kinds.Fields) -> Any:
    if not has_its_fields(kind, set(fields)):
        raise ValueError(f"its {kind} has the wrong fields")
    value = kinds.build(kind, fields)
    if kind in SOUND and not SOUND[kind](value):
        raise ValueError(f"the parts of its {kind} do not fit together")
    return value


def has_its_fields(kind: str, names: set[str]) -> bool:
    cls = kinds.class_of(kind)
    if kind in ("Metric", "Linkage"):
        return names == ({"name", "variant"} if kind == "Metric" else {"name"})
    if (declared := kinds.declared_fields(cls)) is not None:
        return names == set(declared)
    parameters = inspect.signature(cls).parameters if hasattr(cls, "get_params") else ()
    return names >= set(parameters) and not any(hasattr(cls, name) for name in names)


def is_table(array: Any, width: int | None = None) -> bool:
    """Whether this has rows and columns of finite floats."""
    if type(array) is not np.ndarray or array.dtype not in (np.float32, np.float64):
        return False
    is_shaped = array.ndim == 2 and array.size > 0 and width in (None, array.shape[1])
    return is_shaped and bool(np.isfinite(array).all())


def no_rows(measure: Measure) -> Rows:
    """The blocks that new rows will have."""
    return prepare_rows(measure, np.empty((0, measure.values["width_"]), measure.values["dtype_"]))


def is_sound_measure(measure: Measure) -> bool:
    rows = no_rows(measure)
    shapes = [np.shape(measure.values[name]) for name in measure.names]
    is_sized = rows.n_columns > 0 and len(rows.blocks) == len(measure.metric.steps)
    is_sized &= all(len(shape) < 2 and shape <= (rows.n_columns,) for shape in shapes)
    return is_sized and measure.values["dtype_"] in (np.float32, np.float64)


def are_sound_rows(rows: Rows) -> bool:
    if rows.is_sparse:
        return are_sound_sparse_rows(rows)
    expected = no_rows(rows.measure)
    layout = [((len(rows), block.shape[1]), block.dtype) for block in expected.blocks]
    found = [(block.shape, block.dtype) for block in rows.blocks if type(block) is np.ndarray]
    is_whole = len(rows) > 0 and len(rows.blocks) == len(layout)
    return is_whole and rows.dtype == expected.dtype and found == layout


def are_sound_sparse_rows(rows: Rows) -> bool:
    if not suits_sparse_rows(rows.measure.metric) or rows.measure.values.get("packed_"):
        return False
    (expected,), (cells, *marks) = in_one_form(no_rows(rows.measure), rows)[:1], rows.blocks
    like, *like_marks = expected.blocks
    layout = [((len(rows), 1), mark.dtype) for mark in like_marks]
    found = [(mark.shape, mark.dtype) for mark in marks if type(mark) is np.ndarray]
    is_whole = len(rows) > 0 and cells.shape[1] == like.shape[1] and len(marks) == len(layout)
    is_typed = rows.dtype == expected.dtype and cells.dtype.kind == like.dtype.kind
    return is_whole and is_typed and found == layout and cells.has_canonical_format


def are_rows_of_length(rows: Any, n_rows: Any) -> bool:
    return type(rows) is Rows and len(rows) == n_rows


def has_sound_centres(found: Any) -> bool:
    origin, centres = found._coordinates.origin, found._centres
    is_double = origin.dtype == centres.dtype == np.float64
    return origin.ndim == 1 and is_table(centres, len(origin)) and is_double


def has_sound_leaders(model: Any) -> bool:
    """Nothing else holds sparse rows to the width of the centres."""
    if kinds.kind_of(type(getattr(model, "_placing", None))) != "CentrePlacing":
        return True
    return np.shape(model.cluster_centers_)[1:] == (model.n_features_in_,)


def is_sound_classifier(classifier: Any) -> bool:
    """Under a metric that is only named, nothing else holds new rows to the width of the fitted."""
    rows, width = classifier.prototypes, len(classifier.variables)
    if kinds.kind_of(type(rows)) != "LabelledRows":
        return True
    return (
        np.shape(classifier.fillers) in ((), (width,))
        and is_table(np.nan_to_num(rows.values), width)
        and rows.values.dtype == np.float64
        and (isinstance(rows.metric, Measure) or get_metric(rows.metric).reads != "table")
    )


SOUND: dict[str, Callable[[Any], bool]] = {
    "FittedMetric": is_sound_measure,
    "FittedRows": lambda kept: kept.rows is None or are_rows_of_length(kept.rows, kept.n_rows),
    "FuzzyPartition": has_sound_centres,
    "KLeaders": has_sound_leaders,
    "KMeans": has_sound_leaders,
    "Measure": is_sound_measure,
    "NearestCentre": lambda label: is_table(label.leaders),
    "NearestMedoid": lambda label: type(label.medoids) is Rows,
    "OverlappingClusters": has_sound_centres,
    "RowClassifier": is_sound_classifier,
    "Rows": are_sound_rows,
}
