"""Distances between rows, with SciPy's names and layouts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from array_api_compat import device, is_torch_array
from numpy.typing import ArrayLike

from gpuclust._core import ProgressBar, compiles_in, counted, listed, on_callers_device, printable
from gpuclust._core.arrays import as_array, is_dask, like_input, off_gpu
from gpuclust._core.hints import Floats, ForeignArray, MatrixLike, SupportsDask
from gpuclust._measuring import matrices
from gpuclust._measuring.callables import call_on_pairs
from gpuclust._measuring.metrics import (
    MetricChoice,
    get_metric,
    is_function,
    naming_bad_pairs,
    numpy_seconds,
    prepare_tables,
    read_rows,
    read_tables,
    require_room_for,
    uncompiled_seconds,
)
from gpuclust._stored.marking import stored
from gpuclust.distance._few_to_many import few_to_many
from gpuclust_kernels import Backend, workloads
from gpuclust_kernels.formulas.catalogue import SIMILARITIES
from gpuclust_kernels.formulas.metric import Measure, Metric
from gpuclust_kernels.runtime import Array, HostArray, namespace_of, on_gpu, require_memory, to_host
from gpuclust_kernels.selection import BackendChoice, backend_holding, get_backend
from gpuclust_kernels.sources import Matrix, Rows, condensed_starts, count_pairs
from gpuclust_kernels.sparse_rows import cells_in

__all__ = ["Metric", "cdist", "fit_metric", "pdist", "similarity", "squareform"]

Direction = Literal["no", "tomatrix", "tovector"]


@overload
def pdist(
    X: ForeignArray,
    metric: MetricChoice = ...,
    *,
    out: Array | None = ...,
    backend: BackendChoice = ...,
    **params: Any,
) -> Array: ...
@overload
def pdist(
    X: MatrixLike,
    metric: MetricChoice = ...,
    *,
    out: Array | None = ...,
    backend: BackendChoice = ...,
    **params: Any,
) -> Floats: ...
@on_callers_device
@compiles_in(seconds=2)
def pdist(
    X: MatrixLike | ForeignArray,
    metric: MetricChoice = "euclidean",
    *,
    out: Array | None = None,
    backend: BackendChoice = "auto",
    **params: Any,
) -> Array:
    """Compute the distance between every pair of rows, like SciPy's `pdist`.

    Parameters
    ----------
    X : array_like, data frame or sparse matrix of shape (n_rows, n_features)
        One observation per row. float32 stays float32, narrower floats widen to it, and other
        input becomes float64. Sparse rows stay sparse.
    metric : str, callable or the result of `fit_metric`, default "euclidean"
        For numbers: braycurtis, canberra, chebyshev, cityblock, clark, correlation or pearson,
        cosine, euclidean, hamming, jensenshannon, mahalanobis, minkowski, seuclidean, spearman or
        sqeuclidean. For counts: tanimoto. For latitude and longitude in radians: haversine.
        For presence and absence: binary, dice, jaccard, rogerstanimoto, russellrao,
        sokalmichener, sokalsneath, sokalsneath1 or yule. For features of mixed types: gower,
        block_average or matches_plus_remainder. A function is called as `metric(x, y, **params)`.
    out : array, optional
        A float32 or float64 array of the result's shape to write into.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute. Results agree up to rounding.
    **params
        The metric's parameters, as in SciPy: feature weights `w`, `p`, `V` or `VI`.
        `missing="pairwise"` compares two rows on the features that neither has as NaN. The
        mixed measures take `types`, as in `gpuclust.mixed.feature_types`. `packed=True` reads
        rows from `np.packbits`, which have `n_bits` bits if they do not fill their last byte.

    Returns
    -------
    array of shape (n_rows * (n_rows - 1) // 2,)
        Distances in condensed order: (0, 1), (0, 2), ..., (1, 2), ...

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.pdist([[0, 0], [3, 4], [6, 8]])
    array([ 5., 10.,  5.])
    >>> gpuclust.pdist([[0, 0], [3, 4], [6, 8]], "minkowski", p=1)
    array([ 7., 14.,  7.])
    """
    return _measure({"X": X}, metric, params, out, backend)


@overload
def cdist(
    XA: ForeignArray,
    XB: Any,
    metric: MetricChoice = ...,
    *,
    out: Array | None = ...,
    backend: BackendChoice = ...,
    **params: Any,
) -> Array: ...
@overload
def cdist(
    XA: Any,
    XB: SupportsDask,
    metric: MetricChoice = ...,
    *,
    out: Array | None = ...,
    backend: BackendChoice = ...,
    **params: Any,
) -> Array: ...
@overload
def cdist(
    XA: MatrixLike,
    XB: MatrixLike,
    metric: MetricChoice = ...,
    *,
    out: Array | None = ...,
    backend: BackendChoice = ...,
    **params: Any,
) -> Floats: ...
@on_callers_device
@compiles_in(seconds=2)
def cdist(
    XA: MatrixLike | ForeignArray,
    XB: MatrixLike | ForeignArray,
    metric: MetricChoice = "euclidean",
    *,
    out: Array | None = None,
    backend: BackendChoice = "auto",
    **params: Any,
) -> Array:
    """Compute the distance from every row of XA to every row of XB, like SciPy's `cdist`.

    Parameters
    ----------
    XA, XB : array_like, data frame or sparse matrix
        Observations with the same features. Two frames are matched by column name.
    metric : str, callable or the result of `fit_metric`, default "euclidean"
        Any metric of `pdist`. Ranges, `V` and `VI` come from the rows of both tables.
    out : array, optional
        A float32 or float64 array of the result's shape to write into.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    array of shape (len(XA), len(XB))
        It lies where XA does, and is float32 if both inputs are. If either comes from Dask, it is a
        lazy Dask array.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.cdist([[0, 0], [3, 0]], [[0, 4], [3, 4]])
    array([[4., 5.],
           [5., 4.]])
    """
    if is_dask(XA) or is_dask(XB):
        from gpuclust.distance._dask import cdist_lazily

        return cdist_lazily(XA, XB, metric, out, backend, params)
    return _measure({"XA": XA, "XB": XB}, metric, params, out, backend)


@on_callers_device
def similarity(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    metric: MetricChoice = "gower",
    *,
    backend: BackendChoice = "auto",
    **params: Any,
) -> Array:
    """Compute pairwise similarities, such as cosine, Jaccard or Gower's: 1 minus `cdist`.

    Parameters
    ----------
    XA : array_like, data frame or sparse matrix
        One observation per row.
    XB : array_like, data frame or sparse matrix, optional
        The rows to compare them with. By default XA itself.
    metric : str, default "gower"
        A binary or mixed measure of `pdist`, clark, hamming, tanimoto, cosine, correlation or
        spearman.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    array of shape (len(XA), len(XB))
        1 for equal rows.

    References
    ----------
    Gower (1971), A general coefficient of similarity and some of its properties, Biometrics 27.

    Examples
    --------
    >>> from gpuclust import distance
    >>> distance.similarity([[1, 1, 0], [1, 0, 0]], metric="jaccard")
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    if isinstance(XB, str):
        raise TypeError(f"XB must be a table, but is {XB!r}. Pass metric={XB!r} by keyword.")
    if (name := get_metric(metric).name) not in SIMILARITIES:
        raise ValueError(f"{name} has no similarity. Choose from {', '.join(SIMILARITIES)}.")
    result = cdist(XA, XA if XB is None else XB, metric, backend=backend, **params)
    result *= -1
    result += 1
    return result


@on_callers_device
def fit_metric(X: MatrixLike, metric: MetricChoice = "gower", **params: Any) -> Measure:
    """Learn a metric's ranges, scales and feature types from X, to measure new rows alike.

    Parameters
    ----------
    X : array_like, data frame or sparse matrix of shape (n_rows, n_features)
        The rows to learn from.
    metric : str, default "gower"
        Any metric of `pdist`.
    **params
        The metric's parameters, such as `w` or `p`.

    Returns
    -------
    Measure
        Pass it as `metric`, with no parameters. Frames are matched by column name, and new rows
        take the precision of X.

    Examples
    --------
    >>> from gpuclust import distance
    >>> gower = distance.fit_metric([[0.0], [10.0]], "gower")
    >>> distance.pdist([[2.0], [7.0]], gower)
    array([0.5])
    """
    measure = read_rows(X, metric, params).measure
    return FittedMetric(measure.metric, measure.values | {"separates_": measure.metric.separates})


@stored
class FittedMetric(Measure):
    """What `fit_metric` returns."""

    def __repr__(self) -> str:
        names, columns = self.values["names_"], counted(self.values["width_"], "column")
        named = f": {printable(listed(names))}" if names else ""
        return f"<{self.metric.name} metric fitted on {columns}{named}>"


def _measure(
    tables: dict[str, Any],
    metric: MetricChoice,
    params: dict[str, Any],
    out: Array | None,
    backend: BackendChoice,
) -> Array:
    """Measure within one table, or between two."""
    given = list(tables.values())
    _require_one_gpu(out, given[0])
    if is_function(metric):
        return _hand_over(call_on_pairs(metric, tables, params), out, given[0])
    measure, arrays = read_tables(tables, metric, params)
    if out is None and (result := few_to_many(measure, arrays, backend)) is not None:
        return like_input(result, given[0])
    row_sets = prepare_tables(measure, arrays, tables)
    with naming_bad_pairs(*row_sets):  # type: ignore[arg-type]
        return _deliver(row_sets, out, given[0], backend)


def _deliver(row_sets: list[Rows], out: Array | None, given: Any, backend: BackendChoice) -> Array:
    """Compute straight into `out` where that is safe, and into a new array otherwise."""
    first, is_condensed = row_sets[0], len(row_sets) == 1
    shape = (count_pairs(len(first)),) if is_condensed else tuple(map(len, row_sets))
    size, dtype = math.prod(shape), first.dtype
    seconds = numpy_seconds(size, first.cells_per_row)
    work = partial(workloads.measuring, first, size, size * dtype.itemsize)
    engine = get_backend(backend, first.blocks[0], seconds, work, uncompiled_seconds(first, size))
    compute: Callable[..., None] = engine.pdist if is_condensed else engine.cdist

    def fill(result: Array) -> None:
        with ProgressBar(None, compute.__name__) as progress:
            compute(*map(engine.load, row_sets), result, progress)

    target = None if out is None else _checked_out(out, shape)
    if target is not None and all(_can_fill(target, engine, rows) for rows in row_sets):
        if size:
            fill(target)
        return out
    require_room_for(size, dtype, free=engine.free_memory)
    if engine.name == "cupy" and not on_gpu(given):
        require_room_for(size, dtype)
    result = engine.empty(shape, dtype)
    if size:
        fill(result)
    return _hand_over(result, out, given)


def _hand_over(result: Array, out: Array | None, given: Any) -> Array:
    if out is None:
        return like_input(result, given)
    target = _checked_out(out, result.shape)
    target[...] = namespace_of(target).astype(like_input(result, target), target.dtype, copy=False)
    return out


def _require_one_gpu(out: Any, given: Any) -> None:
    if on_gpu(out) and on_gpu(given):
        there, here = (array.__dlpack_device__()[1] for array in (out, given))
        if there != here:
            raise ValueError(
                f"out is on GPU {there}, but the input is on GPU {here}. Make out on the "
                "input's GPU, or leave it out and copy the result."
            )


def _checked_out(out: Any, shape: tuple[int, ...]) -> Array:
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"out must be an array, but is a {type(out).__name__}.")
    target = as_array(out, "out")
    xp = namespace_of(target)
    if is_torch_array(out) and out.is_neg():
        raise ValueError("out is a negated view of another tensor. Pass out.resolve_neg().")
    is_widened_copy = getattr(out, "itemsize", 4) < 4
    if is_widened_copy or target.dtype not in (xp.float32, xp.float64):
        raise ValueError(f"out must be float32 or float64, but is {out.dtype}.")
    if target.shape != shape:
        raise ValueError(f"out must have shape {shape}, but has shape {target.shape}.")
    if xp is np and not target.flags.writeable:
        raise ValueError("out is read-only.")
    return target


def _can_fill(target: Array, engine: Backend, rows: Rows) -> bool:
    xp = engine.xp
    if namespace_of(target) is not xp or not hasattr(target, "flags"):
        return False
    blocks = cells_in(rows), *rows.blocks[1:]
    overlaps = any(namespace_of(b) is xp and xp.may_share_memory(target, b) for b in blocks)
    return target.dtype == rows.dtype and target.flags.c_contiguous and not overlaps


@overload
def squareform(D: ForeignArray, force: Direction = ..., checks: bool = ...) -> Array: ...
@overload
def squareform(D: ArrayLike, force: Direction = ..., checks: bool = ...) -> HostArray: ...
@on_callers_device
def squareform(D: Array, force: Direction = "no", checks: bool = True) -> Array:
    """Turn condensed distances into a square matrix, or a square matrix into condensed ones.

    Parameters
    ----------
    D : array_like of shape (n * (n - 1) // 2,) or (n, n)
        Distances in either form.
    force : {"no", "tomatrix", "tovector"}, default "no"
        Refuse input that would convert the other way.
    checks : bool, default True
        Refuse a square matrix that is not symmetric with a zero diagonal, up to rounding.
        One triangle may be empty.

    Returns
    -------
    array of shape (n, n) or (n * (n - 1) // 2,)
        The other form, with the dtype, library and device of D.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.squareform([1.0, 2.0, 3.0])
    array([[0., 1., 2.],
           [1., 0., 3.],
           [2., 3., 0.]])
    """
    array = as_array(D, "D")
    if force not in ("no", "tomatrix", "tovector"):
        raise ValueError(f"force must be no, tomatrix or tovector, but is {force!r}.")
    if force == ("tovector" if array.ndim == 1 else "tomatrix"):
        raise ValueError(f"force={force!r} does not fit an input of shape {array.shape}.")
    if array.ndim == 1:
        n = matrices.rows_of_condensed(array.shape[0])
    else:
        matrices.require_square(array)
        if checks:
            matrices.require_distance_shape(array := matrices.completed(array, hollow=True))
        n = array.shape[0]
    shape = (n, n) if array.ndim == 1 else (count_pairs(n),)
    needed = math.prod(shape) * to_host(array[(slice(0, 0),) * array.ndim]).itemsize
    engine = backend_holding(array)
    array = array if engine.name == "cupy" else off_gpu(array, "D")
    route = "linkage takes either form."
    require_memory(needed, f"Converting {n:,} rows", route, free=engine.free_memory)
    result = namespace_of(array).zeros(shape, dtype=array.dtype, device=device(array))
    if array.ndim == 1:
        engine.fill_square(Matrix(array, condensed_starts(n)), result)
    else:
        engine.fill_condensed(array, result)
    result = like_input(result, D)
    return result.to(D.dtype) if is_torch_array(D) else result  # Half precision was widened.
