"""Distances between rows, with SciPy's names and layouts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from array_api_compat import device
from numpy.typing import ArrayLike

from gpuclust._inputs import as_array, as_observations, like_input, on_callers_device
from gpuclust._matrices import require_distance_shape, require_square, rows_of_condensed
from gpuclust._measures import fit_measure, naming_bad_pairs, numpy_seconds
from gpuclust._progress import ProgressBar
from gpuclust_kernels.aliases import Array
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.arrays import mirror_upper_triangle, namespace_of, on_gpu, to_host
from gpuclust_kernels.formulas.metric import Metric
from gpuclust_kernels.formulas.preparing import UnusableRowError
from gpuclust_kernels.memory import require_memory
from gpuclust_kernels.selection import BackendChoice, get_backend
from gpuclust_kernels.sources import condensed_starts, count_pairs, prepare_rows

__all__ = ["cdist", "pdist", "squareform"]

SMALLER_ROUTE = (
    "Call cdist on blocks of rows, pass a memory-mapped array as out, or give linkage the "
    "observations themselves."
)


@on_callers_device
def pdist(
    X: ArrayLike,
    metric: str | Metric = "euclidean",
    *,
    out: Array | None = None,
    backend: BackendChoice = "auto",
    **params: Any,
) -> Array:
    """Compute the distance between every pair of rows.

    Parameters
    ----------
    X : array_like of shape (n_rows, n_features)
        One observation per row. float32 stays float32; other input becomes float64.
    metric : str, default "euclidean"
        One of braycurtis, canberra, chebyshev, cityblock, correlation, cosine, euclidean,
        hamming, jensenshannon, mahalanobis, minkowski, seuclidean and sqeuclidean.
    out : array, optional
        A float32 or float64 array of the result's shape to write into.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute. Results agree up to rounding.
    **params
        The metric's parameters, as in SciPy: feature weights `w`, `p`, `V` or `VI`.

    Returns
    -------
    array of shape (n_rows * (n_rows - 1) // 2,)
        Distances in condensed order: (0, 1), (0, 2), ..., (1, 2), ...
    """
    observations = as_observations(X)
    n_pairs = count_pairs(observations.shape[0])
    engine = get_backend(backend, observations, numpy_seconds(n_pairs, observations.shape[1]))
    rows = prepare_rows(fit_measure(metric, observations, params), observations)

    def fill(result: Array) -> None:
        with naming_bad_pairs(rows), ProgressBar(None, "pdist") as progress:
            engine.pdist(engine.load(rows), result, progress)

    return _deliver(fill, engine, (n_pairs,), rows.dtype, out, X, observations)


@on_callers_device
def cdist(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: str | Metric = "euclidean",
    *,
    out: Array | None = None,
    backend: BackendChoice = "auto",
    **params: Any,
) -> Array:
    """Compute the distance from every row of XA to every row of XB.

    The parameters are those of `pdist`. The result has shape (len(XA), len(XB)), lies where XA
    does, and is float32 if both inputs are. `V` and `VI` default to estimates from all the rows.
    """
    a, b = as_observations(XA, "XA"), as_observations(XB, "XB")
    if a.shape[1] != b.shape[1]:
        raise ValueError(
            f"XA and XB must have the same columns, but have {a.shape[1]} and {b.shape[1]}."
        )
    shape = a.shape[0], b.shape[0]
    engine = get_backend(backend, a, numpy_seconds(math.prod(shape), a.shape[1]))
    xp = namespace_of(a)
    both = xp.concat([a, like_input(b, a)])
    try:
        rows = prepare_rows(fit_measure(metric, both, params), both)
    except UnusableRowError as error:
        in_a = error.row < shape[0]
        error.name, error.row = ("XA", error.row) if in_a else ("XB", error.row - shape[0])
        raise
    rows_a, rows_b = rows.take(slice(0, shape[0])), rows.take(slice(shape[0], len(rows)))

    def fill(result: Array) -> None:
        with naming_bad_pairs(rows_a, rows_b), ProgressBar(None, "cdist") as progress:
            engine.cdist(engine.load(rows_a), engine.load(rows_b), result, progress)

    return _deliver(fill, engine, shape, rows.dtype, out, XA, both)


def _deliver(
    fill: Callable[[Array], None],
    engine: ArrayBackend,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    out: Array | None,
    given: Any,
    observations: Array,
) -> Array:
    """Compute straight into `out` where that is safe, and into a new array otherwise."""
    size = math.prod(shape)
    target = None if out is None else _checked_out(out, shape)
    if target is not None and _can_fill(target, engine, dtype, observations):
        if size:
            fill(target)
        return out
    job = f"A result of {size:,} distances"
    require_memory(size * dtype.itemsize, job, SMALLER_ROUTE, free=engine.free_memory)
    if engine.name == "cupy" and not on_gpu(given):
        require_memory(size * dtype.itemsize, job, SMALLER_ROUTE)
    result = engine.empty(shape, dtype)
    if size:
        fill(result)
    if target is None:
        return like_input(result, given)
    target[...] = namespace_of(target).astype(like_input(result, target), target.dtype, copy=False)
    return out


def _checked_out(out: Any, shape: tuple[int, ...]) -> Array:
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"out must be an array, but is a {type(out).__name__}.")
    target = as_array(out, "out")
    xp = namespace_of(target)
    if target.dtype not in (xp.float32, xp.float64):
        raise ValueError(f"out must be float32 or float64, but is {target.dtype}.")
    if target.shape != shape:
        raise ValueError(f"out must have shape {shape}, but has shape {target.shape}.")
    if xp is np and not target.flags.writeable:
        raise ValueError("out is read-only.")
    return target


def _can_fill(target: Array, engine: ArrayBackend, dtype: np.dtype[Any], source: Array) -> bool:
    if namespace_of(target) is not engine.xp or not hasattr(target, "flags"):
        return False
    overlaps = namespace_of(source) is engine.xp and engine.xp.may_share_memory(target, source)
    return target.dtype == dtype and target.flags.c_contiguous and not overlaps


@on_callers_device
def squareform(D: ArrayLike, force: str = "no", checks: bool = True) -> Array:
    """Turn condensed distances into a square matrix, or a square matrix into condensed ones.

    Parameters
    ----------
    D : array_like of shape (n * (n - 1) // 2,) or (n, n)
        The result keeps its dtype, library and device.
    force : {"no", "tomatrix", "tovector"}, default "no"
        Refuse input that would convert the other way.
    checks : bool, default True
        Refuse a square matrix that is not symmetric with a zero diagonal, up to rounding.
    """
    array = as_array(D, "D")
    if force not in ("no", "tomatrix", "tovector"):
        raise ValueError(f"force must be no, tomatrix or tovector, but is {force!r}.")
    if force == ("tovector" if array.ndim == 1 else "tomatrix"):
        raise ValueError(f"force={force!r} does not fit an input of shape {array.shape}.")
    if array.ndim == 1:
        n = rows_of_condensed(array.shape[0])
    else:
        require_square(array)
        if checks:
            require_distance_shape(array)
        n = array.shape[0]
    shape = (n, n) if array.ndim == 1 else (count_pairs(n),)
    needed = math.prod(shape) * to_host(array[(slice(0, 0),) * array.ndim]).itemsize
    free = get_backend("cupy" if on_gpu(array) else "numpy", array).free_memory
    require_memory(needed, f"Converting {n:,} rows", "linkage takes either form.", free=free)
    result = namespace_of(array).zeros(shape, dtype=array.dtype, device=device(array))
    for row, start in enumerate(condensed_starts(n)[:-1].tolist()):
        cells = slice(start + row + 1, start + n)
        if array.ndim == 1:
            result[row, row + 1 :] = array[cells]
        else:
            result[cells] = array[row, row + 1 :]
    if array.ndim == 1:
        mirror_upper_triangle(result)
    return like_input(result, D)
