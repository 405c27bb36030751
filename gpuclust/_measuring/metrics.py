"""Turn data, a metric's name and its parameters into prepared rows."""

import inspect
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from gpuclust._core import described
from gpuclust._core.arguments import read_switch
from gpuclust._core.arrays import (
    as_array,
    as_floats,
    as_observations,
    like_input,
    require_table_shape,
)
from gpuclust._core.sparse import as_sparse_rows
from gpuclust._frames.columns import in_one_order, in_order_of, names_of
from gpuclust._frames.schema import Schema, Tables, by_column, require_same_width
from gpuclust._measuring import packing, underflow
from gpuclust_kernels import Rows, prepare_rows
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.sparse import tiler_for
from gpuclust_kernels.array_backend.uncompiled import are_points, is_summed_by_scipy
from gpuclust_kernels.formulas import catalogue
from gpuclust_kernels.formulas.binary import SOKAL_MICHENER
from gpuclust_kernels.formulas.distances import (
    CITYBLOCK,
    EUCLIDEAN,
    HAMMING,
    MAHALANOBIS,
    SQEUCLIDEAN,
)
from gpuclust_kernels.formulas.fitting import FITS_BY_SHAPE, require_choice
from gpuclust_kernels.formulas.metric import Measure, Metric
from gpuclust_kernels.formulas.preparing import UnusableRowError
from gpuclust_kernels.formulas.sparse import takes_sparse_rows
from gpuclust_kernels.runtime import Array, NonFiniteDistanceError, require_memory
from gpuclust_kernels.runtime.arrays import host_dtype, is_sparse, namespace_of, to_host
from gpuclust_kernels.sparse_rows import cells_in, in_one_form, prepare_sparse_rows

MetricChoice: TypeAlias = str | Metric | Measure | Callable[..., float]

NUMPY_SECONDS_PER_CELL, SCIPY_SECONDS_PER_CELL = 2e-9, 3.5e-10
"""About what each takes to compare one feature of two rows."""

MOST_COLUMNS_TO_PRUNE, PRUNED_SECONDS = 3, 2.2e-7
"""Balls take time n^1.5 there: the 15 nearest among 60,000 x 3 measured 1.9 s."""

PAIRWISE_REMEDY = ', or pass missing="pairwise" to compare rows on the features that both have'

CHECKED_LATE = EUCLIDEAN, SQEUCLIDEAN, CITYBLOCK
"""These fit and prepare nothing from the cells, and pass one that is not finite on to distances."""


def is_function(metric: Any) -> TypeGuard[Callable[..., Any]]:
    """Whether a metric has to be called. SciPy's own functions stand for their names."""
    is_scipys = getattr(metric, "__module__", None) == "scipy.spatial.distance"
    return callable(metric) and not (is_scipys and metric.__name__ in catalogue.BY_ANY_NAME)


def get_metric(metric: MetricChoice) -> Metric:
    if callable(metric) and not is_function(metric):
        metric = metric.__name__
    if isinstance(metric, str):
        if metric.lower() not in catalogue.BY_ANY_NAME:
            known = ", ".join(sorted(catalogue.METRICS))
            raise ValueError(f"Unknown metric {metric!r}.{suggestion(metric)} Choose from {known}.")
        return catalogue.BY_ANY_NAME[metric.lower()]
    if isinstance(metric, Metric | Measure):
        return metric if isinstance(metric, Metric) else metric.metric
    hint = " Here a function needs to go through pdist first." if callable(metric) else ""
    raise TypeError(f"metric must be a name such as 'euclidean', but is {described(metric)}.{hint}")


def suggestion(unknown: str) -> str:
    names = [name for name in catalogue.BY_ANY_NAME if len(name) > 3]
    near = get_close_matches(unknown.lower(), names, n=6, cutoff=0.65)
    closest_names = {catalogue.BY_ANY_NAME[name]: name for name in reversed(near)}.values()
    offered = [repr(name) for name in near if name in closest_names][:3]
    return f" Did you mean {' or '.join(offered)}?" if offered else ""


def read_rows(data: Any, metric: MetricChoice, params: dict[str, Any], name: str = "X") -> Rows:
    """Check an array or a frame, fit the metric to it, and prepare its rows.

    Passing `rows.measure` as the metric prepares new rows with the constants of this fit.
    """
    return prepare_tables(*read_tables({name: data}, metric, params), {name: data})[0]


def read_tables(
    tables: Tables, metric: MetricChoice, params: dict[str, Any]
) -> tuple[Measure, list[Array]]:
    """The fitted metric and each table's cells. Under `CHECKED_LATE` these may not be finite."""
    if not isinstance(metric, Measure):
        metric, params = get_metric(metric), dict(params)
        if (packed := params.pop("packed", None)) is None and metric in packing.ON_BITS:
            for name, data in tables.items():
                packing.warn_if_packed(data, name)
        if packed is None or not read_switch(packed, "packed"):
            return read_and_fit(in_one_order(tables), metric, params)
        n_bits, coefficient = params.pop("n_bits", None), packing.coefficient_for(metric, params)
        metric = packing.fit_packed(tables, *choose_variant(coefficient, params), n_bits)
    elif params:
        raise TypeError(f"Unexpected argument {next(iter(params))!r} for a fitted metric.")
    return metric, read_as_fitted(tables, metric)


def prepare_tables(measure: Measure, arrays: list[Array], tables: Tables) -> list[Rows]:
    row_sets = []
    for name, array in zip(tables, arrays, strict=True):
        try:
            prepare = prepare_sparse_rows if is_sparse(array) else prepare_rows
            row_sets.append(prepare(measure, array))
        except UnusableRowError as error:
            error.name = name
            raise
    return in_one_form(*checked(row_sets, tables))


def checked(row_sets: list[Rows], tables: Tables) -> list[Rows]:
    """Make the checks that `read_cells` put off, and guard tiny cells against underflow."""
    measure = row_sets[0].measure
    is_squaring = measure.metric in catalogue.GUARDED or measure.metric is SQEUCLIDEAN
    least = underflow.least_size_under(row_sets[0]) if is_squaring else 0.0
    suspects = [cells_in(rows) for rows in row_sets]
    if measure.metric in CHECKED_LATE:
        is_whole = measure.values.get("columns_") is None
        if is_whole and all(underflow.is_ordinary(cells, least) for cells in suspects):
            return row_sets
        for name, data in tables.items():
            if not is_sparse(data):
                as_observations(data, name, remedy=PAIRWISE_REMEDY)
    if is_squaring and any(underflow.has_tiny_cells(cells, least) for cells in suspects):
        measure = underflow.guarded_measure(row_sets[0])
        return [replace(rows, measure=measure) for rows in row_sets]
    return row_sets


def read_and_fit(
    tables: Tables, metric: Metric, params: dict[str, Any]
) -> tuple[Measure, list[Array]]:
    if metric is HAMMING and all(map(is_boolean, tables.values())):
        metric = SOKAL_MICHENER  # The same values, from packed bits.
    metric, params = choose_variant(metric, params)
    require_sparse_support(metric, tables)
    schema, names = None, names_of(next(iter(tables.values())))
    if metric.reads == "table":
        schema, encoded = Schema.fit(tables, params.get("types"))
        params["types"] = [feature.type for feature in schema.features]
        tables = beside_originals(encoded, tables)
    arrays = alike([read_cells(data, name, metric) for name, data in tables.items()], tables)
    X = arrays[0]
    if any(map(is_sparse, arrays)):  # No metric that takes them reads cells to fit.
        X = np.empty((0, X.shape[1]), X.dtype)
    elif len(arrays) > 1 and metric.fit not in FITS_BY_SHAPE:
        X = namespace_of(X).concat(arrays)
    if hasattr(params.get("w"), "keys"):
        params["w"] = by_column(params["w"], names or range(X.shape[1]), 1.0, "w")
    V: Any = () if metric is MAHALANOBIS else params.get("V", ())
    if names and hasattr(V, "keys") and set(V.keys()) == set(names):
        params["V"] = by_column(V, names, None, "V")
    measure = fit_measure(metric, X, params)
    measure.values.update(schema_=schema, names_=names, width_=X.shape[1], dtype_=host_dtype(X))
    return measure, arrays


def read_as_fitted(tables: Tables, measure: Measure) -> list[Array]:
    """Read new rows with the columns, the codes and the precision of the fit."""
    fitted, arrays = measure.values, []
    if fitted.get("packed_"):
        return packing.read_packed(tables, measure)
    require_sparse_support(measure.metric, tables)
    if fitted["names_"] is None:
        tables = in_one_order(tables)
    if fitted["schema_"] is not None:
        tables = beside_originals(fitted["schema_"].encode(tables), tables)
    for name, data in tables.items():
        array = read_cells(in_order_of(fitted["names_"], data, name), name, measure.metric)
        if host_dtype(array) != fitted["dtype_"]:
            xp = namespace_of(given := array)
            with np.errstate(over="ignore"):
                array = retyped(array, getattr(xp, fitted["dtype_"].name))
            new, old = (each.data if is_sparse(each) else each for each in (array, given))
            if xp.any(xp.isinf(new) & xp.isfinite(old)):
                raise ValueError(f"{name} has a value too large for {fitted['dtype_']}.")
        arrays.append(array)
    return alike(arrays, tables, fitted["width_"])


def retyped(array: Array, dtype: Any) -> Array:
    if is_sparse(array):
        return array.astype(dtype, copy=False)
    return namespace_of(array).astype(array, dtype, copy=False)


def require_sparse_support(metric: Metric, tables: Tables) -> None:
    for name, data in tables.items():
        if is_sparse(data) and not suits_sparse_rows(metric):
            names = sorted(
                each for each, known in catalogue.METRICS.items() if suits_sparse_rows(known)
            )
            given = metric.name + " with these parameters" * (metric.name in names)
            raise TypeError(
                f"{name} is sparse, which {given} cannot measure. Pass {name}.toarray(), or "
                f"choose from {', '.join(names)}."
            )


def suits_sparse_rows(metric: Metric) -> bool:
    is_built_in = metric in catalogue.METRICS.values()
    return takes_sparse_rows(metric) and (is_built_in or metric.fit in FITS_BY_SHAPE)


def is_boolean(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype == np.bool_


def beside_originals(encoded: list[Array], tables: Tables) -> Tables:
    pairs = zip(encoded, tables.items(), strict=True)
    return {name: like_input(codes, original) for codes, (name, original) in pairs}


def read_cells(data: Any, name: str, metric: Metric) -> Array:
    if is_sparse(data):
        return as_sparse_rows(data, name)
    if metric.reads == "presence":  # Floats would take longer to write than bits take to compare.
        data = as_array(data, name)
        xp = namespace_of(data)
        if data.dtype.kind in "biu" if xp is np else xp.isdtype(data.dtype, ("bool", "integral")):
            require_table_shape(data.shape, name)
            return xp.astype(data, xp.bool, copy=False)
    if metric in CHECKED_LATE:
        require_table_shape((cells := as_floats(data, name)).shape, name)
        return cells
    remedy = PAIRWISE_REMEDY if metric in catalogue.WITH_MISSING else ""
    return as_observations(data, name, allow_missing=metric.allows_gaps, remedy=remedy)


def alike(arrays: list[Array], tables: Tables, width: int | None = None) -> list[Array]:
    """Give the arrays one library, device and dtype."""
    require_same_width(tables, [array.shape[1] for array in arrays], width)
    first, *others = arrays
    if not others:
        return arrays
    if any(map(is_sparse, arrays)):
        arrays = [array if is_sparse(array) else to_host(array) for array in arrays]
    else:
        arrays = [first, *(like_input(array, first) for array in others)]
    if all(array.dtype == first.dtype for array in arrays):
        return arrays
    return [retyped(array, namespace_of(array).float64) for array in arrays]


@cache
def parameter_names(metric: Metric) -> list[str]:
    return list(inspect.signature(metric.fit).parameters)[2:]


def choose_variant(metric: Metric, params: dict[str, Any]) -> tuple[Metric, dict[str, Any]]:
    """Pick the formulas that suit the parameters, and give a copy of those that they take."""
    params = dict(params)
    if params.get("w", ()) is None:  # As in SciPy, even where the metric takes no weights.
        del params["w"]
    missing, correction = params.pop("missing", None), params.pop("correction", None)
    for name in params:
        if name not in parameter_names(metric):
            for_missing = ["missing"] if metric in catalogue.WITH_MISSING else []
            known = ", ".join(parameter_names(metric) + for_missing) or "none"
            raise TypeError(
                f"Unexpected argument {name!r}. The parameters of {metric.name} are: {known}."
            )
    if metric.special_case is not None:
        metric, params = metric.special_case(**params) or (metric, params)
    if missing is not None:
        require_choice(missing, "missing", ("raise", "pairwise"))
    if missing == "pairwise":
        return catalogue.with_missing(
            metric, "natural" if correction is None else correction
        ), params
    if correction is not None:
        raise TypeError('correction applies only with missing="pairwise".')
    return catalogue.WITHOUT_MISSING.get(metric, metric) if missing else metric, params


def fit_measure(metric: Metric, X: Array, params: dict[str, Any]) -> Measure:
    with np.errstate(over="ignore", invalid="ignore"):  # Each fit checks what it derives.
        measure = Measure(metric, metric.fit(namespace_of(X), X, **params))
    for name in measure.names:
        sizes, limits = np.abs(measure.values[name]), np.finfo(host_dtype(X))
        if np.any((sizes > float(limits.max)) | ((sizes > 0) & (sizes < float(limits.tiny)))):
            raise ValueError(
                f"The parameter {name} of {metric.name} is out of {limits.dtype}'s range. "
                "Rescale it or the data."
            )
    return measure


def numpy_seconds(n_pairs: int, n_features: int) -> float:
    """Estimate what NumPy takes for so many distances, calls included."""
    return 1e-4 + (n_pairs + 2000) * (n_features + 2) * NUMPY_SECONDS_PER_CELL


def uncompiled_seconds(rows: Rows, n_pairs: int) -> float:
    """The same for the backend that `auto` takes instead of compiling."""
    if is_summed_by_scipy(rows):
        return n_pairs * (rows.n_columns + 12) * SCIPY_SECONDS_PER_CELL
    return numpy_seconds(n_pairs, rows.cells_per_row)


def search_seconds(rows: Rows, n_pairs: int) -> float:
    """What that backend takes to find the neighbours among so many pairs."""
    if rows.n_columns <= MOST_COLUMNS_TO_PRUNE and are_points(rows):
        return n_pairs**0.75 * PRUNED_SECONDS
    return uncompiled_seconds(rows, n_pairs)


def require_room_for(n_distances: int, dtype: np.dtype[Any], **where: Any) -> None:
    route = (
        "Call cdist on blocks of rows, pass a memory-mapped array as out, or give linkage the "
        "observations themselves."
    )
    job = f"A result of {n_distances:,} distances"
    require_memory(n_distances * dtype.itemsize, job, route, **where)


@contextmanager
def naming_bad_pairs(
    a: Sized, b: Rows | None = None, names: tuple[str, str] = ("XA", "XB")
) -> Iterator[None]:
    """Say which rows are at fault when a distance turns out not to be finite."""
    try:
        yield
    except NonFiniteDistanceError as error:
        if isinstance(a, Rows):
            raise NonFiniteDistanceError(describe_bad_pair(a, b, names) or str(error)) from None
        raise


def describe_bad_pair(a: Rows, b: Rows | None, names: tuple[str, str]) -> str | None:
    host, metric = ArrayBackend(), a.measure.metric
    problem = f"undefined or overflows {a.dtype}. Rescale the data, or use another metric"
    if metric.allows_gaps:
        problem = (
            f"undefined, as they have too few features in common, or it overflows {a.dtype}. "
            "Fill in the missing cells, or drop one of the two rows"
        )
    queries, tiler = host.load(a), tiler_for(host.load(a if b is None else b))
    for band in tiler.bands(len(queries)):
        bad = np.argwhere(~np.isfinite(tiler.distances(queries.take(band), check=False)))
        bad[:, 0] += band.start
        for i, j in bad:
            if b is not None:
                pair = f"row {i} of {names[0]} and row {j} of {names[1]}"
                return f"The {metric.name} distance between {pair} is {problem}."
            if i != j:
                return f"The {metric.name} distance between rows {i} and {j} is {problem}."
    return None
