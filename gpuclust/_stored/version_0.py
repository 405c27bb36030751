"""Open what commit 5bee563 pickled, which names that commit's modules, classes and functions.

An import hook serves the old names. A class whose objects are still good resolves to its
successor, and any other to a placeholder that only keeps its state. The result that holds them
then calls `upgraded`.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

from gpuclust._measuring.metrics import get_metric
from gpuclust._stored import formulas, kinds
from gpuclust._stored.kinds import PLACES, Fields, build
from gpuclust_kernels.formulas import binary, mixed
from gpuclust_kernels.formulas.linkages import USUAL_BETA, Linkage
from gpuclust_kernels.formulas.metric import Metric


class Placeholder:
    """Stands for an old class or function."""


class OldTuple(tuple[Any, ...]):
    """Stands for a named tuple that was only cached."""

    def __new__(cls, *items: Any) -> OldTuple:
        return super().__new__(cls, items)


def variant(name: str, position: int) -> Metric:
    """Version 0 numbered the variants of a metric in this order."""
    metric, order = formulas.named(name, []), ["", "pairwise", "root"]
    if metric in binary.COEFFICIENTS:
        order = ["", "weighted", "weighted pairwise", "pairwise"]
    elif metric in mixed.MIXED:
        order = ["", "complete"]
    return formulas.metrics_by_variant()[name, *order[position].split()]


def nearest_leaders(choice: Any, X: Any, **given: Any) -> Any:
    """The graph of lazy labels calls this."""
    return nearest_centre(choice, **given)(X)


def show_time(origin: Any, span: float, seconds: float) -> str:
    """A trait that was pickled without its profile calls this."""
    return time_notation(origin, span)(seconds)


GONE: dict[str, dict[str, Any]] = {
    "_coded": {"Coded": PLACES["Coded"]},
    "_dask": {},
    "_dask.blocks": {name: f"gpuclust._blocks.blocks:{name}" for name in ("Place", "run_at")},
    "_dask.leaders": {"label_block": "gpuclust.partition._dask.leaders:label_block"},
    "_dask.scaling": {
        "Unread": PLACES["Unread"],
        "change_partition": "gpuclust.prepare._dask:change_partition",
    },
    "_schema": {"Feature": PLACES["Feature"], "Schema": PLACES["Schema"]},
    "_summaries": {"Summary": Placeholder, "Sums": OldTuple},
    "analysis.classifying": {
        "DistanceClassifier": PLACES["DistanceClassifier"],
        "RowClassifier": PLACES["RowClassifier"],
        "nearest_leaders": Placeholder,
        "nearest_rows": Placeholder,
    },
    "analysis.columns": {"Variable": PLACES["Variable"]},
    "analysis.leaders": {"Distributions": PLACES["GowerLeaders"], "Means": PLACES["MeanLeaders"]},
    "analysis.scaling": {"Transform": PLACES["Transform"]},
    "estimators._placing": {"CentrePlacing": Placeholder, "MedoidPlacing": PLACES["MedoidPlacing"]},
    "tables._table": {"Table": PLACES["Table"]},
}
"""Modules that no longer exist, with what each name becomes: an object, or where to find one."""

THINNED: dict[str, dict[str, Any]] = {
    "partition._methods": {
        "nearest_leaders": nearest_leaders,
        "nearest_medoids": Placeholder,
        "nearest_rows": Placeholder,
    },
    "partition._soft": {"Frame": Placeholder},
    "partition.fuzzy": {"memberships_of": Placeholder},
    "partition.overlapping": {"memberships_of": Placeholder},
    "tables._stored": {"ParquetFile": PLACES["ParquetFile"]},
    "tables._workbooks": {"Sheet": PLACES["WorkbookSource"]},
    "validate.profiles": {"show_time": show_time},
}
"""The same for modules that exist, but have lost these names."""


def upgraded(kind: str, state: Fields) -> Fields:
    """Turn the attributes of a pickled result into the fields of version 1.

    Private dataclasses need nothing for a field that has been added with a default.
    """
    changes = UPGRADES[kind](state) if kind in UPGRADES else {}
    return state | changes


def nearest_centre(choice: Any, leaders: Any, rule: Any, names: Any) -> Any:
    return kinds.class_of("NearestCentre")(leaders, rule.name, names, choice)


def leader_partition(state: Fields) -> Fields:
    old = state["_label"]
    if old.func is nearest_leaders:
        return {"_label": nearest_centre(*old.args, **old.keywords)}
    if old.args:
        return {"_label": build("NearestMedoid", old.keywords | {"backend": old.args[0]})}
    return {"_label": build("NearestColumn", old.keywords)}


def soft_partition(state: Fields) -> Fields:
    given = state.pop("_share").keywords
    frame = given["frame"]
    coordinates = kinds.class_of("Coordinates")(frame.origin, frame.names, frame.choice)
    fields = {"_coordinates": coordinates, "_centres": given["leaders"]}
    return fields | ({"_m": given["m"]} if "m" in given else {})


def leader_estimator(state: Fields) -> Fields:
    if not isinstance(old := state.get("_placing"), Placeholder):
        return {}
    metric = vars(old)["metric"]
    return {"_placing": build("CentrePlacing", {"metric": get_metric(metric).name})}


def time_notation(origin: Any, span: float) -> Any:
    layout = "datetime64[D]" if span > 7 * 86400 else "datetime64[s]"
    layout = "timedelta64[s]" if origin.dtype.kind == "m" else layout
    return build("Notation", {"layout": layout, "origin": origin})


def notation(show: Any) -> Any:
    if isinstance(show, partial):
        return time_notation(*show.args)
    return build("Notation", {"layout": "{}" if show is str else show.__self__})


def profile(state: Fields) -> Fields:
    return {"traits": [trait._replace(show=notation(trait.show)) for trait in state["traits"]]}


def analysis(state: Fields) -> Fields:
    classifier: Fields = state["_classifier"].__dict__
    if isinstance(nearest := classifier.pop("nearest", None), partial):
        kind = "NumberedLeaders" if len(nearest.args) == 2 else "LabelledRows"
        classifier["prototypes"] = kinds.class_of(kind)(*nearest.args)
    elif nearest is not None:
        classifier["prototypes"] = nearest.__self__
    return {}


def table(state: Fields) -> Fields:
    """Add what writing a table now needs to know of its text or its workbook."""
    source = state["_source"]
    if records := getattr(source, "records", None):
        records.is_filled = np.ones(len(records.lines), bool)
        header = source.first - 1 if source.has_header else None
        source.outline = build("Outline", {"records": records, "mended": {}, "header": header})
        source.typed = records.data
    elif content := getattr(source, "content", None):
        from python_calamine import CalamineWorkbook

        names = CalamineWorkbook.from_filelike(io.BytesIO(content)).sheet_names
        source.xml = build("Worksheet", {"content": content, "position": names.index(source.name)})
        source.uncalculated = {}
    return {}


UPGRADES: dict[str, Callable[[Fields], Fields]] = {
    "AgglomerativeClustering": lambda state: {"beta": USUAL_BETA, "min_size": None},
    "Analysis": analysis,
    "CrossTable": lambda state: {"n_left_out": 0},
    "FuzzyPartition": soft_partition,
    "KLeaders": leader_estimator,
    "LeaderPartition": leader_partition,
    "OverlappingClusters": soft_partition,
    "Profile": profile,
    "Table": table,
}


def old_name(module: str, name: str) -> Any:
    if (found := (GONE | THINNED)[module].get(name)) is None:
        raise AttributeError(f"module 'gpuclust.{module}' has no attribute {name!r}")
    return kinds.find(found) if isinstance(found, str) else found


def add_old_names(module: ModuleType) -> None:
    vars(module)["__getattr__"] = partial(old_name, module.__name__.removeprefix("gpuclust."))


class OldNames:
    """Finds the modules in `GONE`, and loads those in `THINNED`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("gpuclust."):
            return None
        if (short := name.removeprefix("gpuclust.")) in GONE:
            return ModuleSpec(name, self, is_package=not GONE[short])  # type: ignore[arg-type]
        if short in THINNED and (spec := PathFinder.find_spec(name, path)):
            spec.loader, spec.loader_state = self, spec.loader  # type: ignore[assignment]
            return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        add_old_names(module)
        if loader := module.__spec__.loader_state:
            module.__loader__ = module.__spec__.loader = loader
            loader.exec_module(module)


def serve_old_names() -> None:
    sys.meta_path.insert(0, OldNames())
    for name in THINNED:
        if module := sys.modules.get(f"gpuclust.{name}"):
            add_old_names(module)
    # Every linkage used to merge equal rows first. Only an old one lacks its own `collapsible`.
    Linkage.collapsible = True
