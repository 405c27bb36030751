"""Read what users pass as arrays of numbers, and hand results back in their array library."""

import math
from typing import Any

import numpy as np
from array_api_compat import device, is_array_api_strict_namespace, is_cupy_array, is_torch_array

from gpuclust._core.text import described
from gpuclust_kernels import get_backend
from gpuclust_kernels.formulas.fitting import checked_numbers
from gpuclust_kernels.runtime import Array, HostArray, namespace_of, on_gpu, over_bands, to_host

GOWER_REMEDY = ' metric="gower" also compares text and dates.'

ADDED_TO_NUMPY = 2
"""`dtype.isbuiltin` of the number types that other packages add, such as bfloat16."""


class NonFiniteCellError(ValueError):
    """A cell is NaN or infinite. Callers that read a table in blocks correct `row`."""

    def __init__(self, name: str, value: float, row: int, column: Any, remedy: str) -> None:
        super().__init__(name, value, row, column, remedy)
        self.name, self.row = name, row

    def __str__(self) -> str:
        name, value, _, column, remedy = self.args
        return (
            f"{name} has {value} at row {self.row}, column {column}. Fill in or drop "
            f"missing and infinite values first{remedy if math.isnan(value) else ''}."
        )


def as_array(data: Any, name: str) -> Array:
    """View data as a NumPy or CuPy array, or as it is if it is a strict array API one."""
    if getattr(getattr(data, "dtype", None), "isbuiltin", 0) == ADDED_TO_NUMPY:
        return np.asarray(data).astype(np.float32 if data.dtype.itemsize < 4 else np.float64)
    if type(data) is np.ndarray:
        return data
    refuse_dask(data, name)
    refuse_holders(data, name)
    if is_frame(data):
        return frame_as_array(data)
    if is_torch_array(data):
        if "sparse" in str(data.layout):
            raise TypeError(f"{name} is a sparse tensor. Pass {name}.to_dense().")
        data = data.detach().resolve_neg()  # DLPack would drop a lazy minus sign.
        if data.is_floating_point() and data.element_size() < 4:
            data = data.float()  # NumPy has no bfloat16.
    if on_gpu(data):
        return data if is_cupy_array(data) else get_backend("cupy", data).xp.from_dlpack(data)
    if is_strict(data):
        return data
    if hasattr(data, "nnz"):
        raise TypeError(f"{name} is sparse, which is not supported here. Pass {name}.toarray().")
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        return to_host(data)
    except ValueError as error:
        raise ValueError(f"{name} must have the same number of values in every row.") from error


def off_gpu(data: Any, name: str) -> Any:
    """Fetch a GPU array for a function that works on the host, and leave other data as it is."""
    return to_host(as_array(data, name)) if on_gpu(data) else data


def is_dask(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] in ("dask", "dask_cudf")


def refuse_dask(data: Any, name: str) -> None:
    """NumPy would load all of it without a word."""
    if is_dask(data):
        raise TypeError(
            f"{name} is a Dask collection, which is not supported here. Pass {name}.compute() if "
            "that fits in memory, or else a sample."
        )


def refuse_holders(data: Any, name: str) -> None:
    """NumPy would index such an object cell by cell, perhaps without end, or take it for a cell."""
    kind = type(data)
    if hasattr(kind, "collect") and not hasattr(kind, "shape"):
        raise TypeError(f"{name} is a lazy {kind.__name__}. Pass {name}.collect().")
    protocols = "__array__", "__array_interface__", "__dlpack__", "nnz", "strides"
    if hasattr(kind, "shape") and not any(hasattr(kind, each) for each in protocols):
        remedy = f"{name}.X, or an embedding from {name}.obsm" if hasattr(kind, "obsm") else None
        raise TypeError(
            f"{name} is of type {kind.__name__}, which is no array. "
            f"Pass {remedy or 'the array or data frame that it holds'}."
        )


def is_frame(data: Any) -> bool:
    """Whether this is a pandas or Polars data frame."""
    return (hasattr(data, "iloc") or hasattr(data, "get_column")) and hasattr(data, "columns")


def frame_as_array(frame: Any) -> HostArray:
    if not hasattr(frame, "iloc"):  # Polars would turn dates beside numbers into day counts.
        has_times = any(dtype.is_temporal() for dtype in frame.dtypes)
        return np.array(frame.rows(), object) if has_times and len(frame) else np.asarray(frame)
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy()
    if all(dtype.kind in "biuf" for dtype in dtypes):  # Nullable numbers.
        return frame.to_numpy(np.float64, na_value=np.nan)
    return np.where(frame.isna(), np.array(None), frame.astype(object))


def is_strict(data: Any) -> bool:
    has_namespace = hasattr(data, "__array_namespace__")
    return has_namespace and is_array_api_strict_namespace(data.__array_namespace__())


def as_floats(data: Any, name: str, text_remedy: str = GOWER_REMEDY) -> Array:
    """Keep float32, widen narrower floats to it, and make every other real number float64."""
    array = as_array(data, name)
    xp = namespace_of(array)
    if array.dtype in (xp.float64, xp.float32):
        return array
    if xp is np and array.dtype.kind in "OUS":
        return numbers_from_objects(array, name, text_remedy)
    if not xp.isdtype(array.dtype, ("bool", "integral", "real floating")):
        raise TypeError(f"{name} must hold real numbers, but has dtype {array.dtype}.")
    return xp.astype(array, xp.float32 if fits_float32(array.dtype) else xp.float64)


def fits_float32(dtype: Any) -> bool:
    """Whether this is NumPy's float32 or float16, in either order of bytes."""
    return isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize <= 4


def numbers_from_objects(array: HostArray, name: str, remedy: str) -> HostArray:
    numbers = np.empty(array.shape)
    for position, cell in np.ndenumerate(array):
        try:
            if isinstance(cell, str | bytes | complex):
                raise TypeError
            numbers[position] = np.nan if cell is None else float(cell)
        except (TypeError, ValueError, OverflowError):
            where = f"{name}[{', '.join(map(str, position))}]" if position else name
            hint = remedy if array.ndim == 2 else ""
            raise TypeError(
                f"{name} must hold real numbers, but {where} is {described(cell)}.{hint}"
            ) from None
    return numbers


def require_table_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        hint = f" For a single feature, pass {name}.reshape(-1, 1)." if len(shape) == 1 else ""
        raise ValueError(
            f"{name} must be 2-D with one observation per row, but has shape {shape}.{hint}"
        )
    if shape[1] == 0:
        raise ValueError(f"{name} must have at least one column, but has shape {shape}.")


def as_observations(
    data: Any,
    name: str = "X",
    *,
    allow_missing: bool = False,
    remedy: str = "",
    text_remedy: str = GOWER_REMEDY,
) -> Array:
    """Read a table of finite numbers with a row for each observation.

    With `allow_missing`, NaN passes too. Without, its error ends with `remedy`. That for a cell
    of text ends with `text_remedy`.
    """
    X = as_floats(data, name, text_remedy)
    require_table_shape(X.shape, name)
    xp = namespace_of(X)

    def first_fault(band: slice) -> tuple[int, int] | None:
        usable = ~xp.isinf(X[band, :]) if allow_missing else xp.isfinite(X[band, :])
        if xp.all(usable):
            return None
        row, column = (int(indices[0]) for indices in xp.nonzero(~usable))
        return band.start + row, column

    for row, column in filter(None, over_bands(first_fault, X)):
        value = float(X[row, column])
        where = repr(list(data.columns)[column]) if is_frame(data) else column
        raise NonFiniteCellError(name, value, row, where, remedy)
    return X


def as_sample_weight(sample_weight: Any, n_rows: int, *, zeros: bool = False) -> HostArray:
    """Read a positive float64 weight for each row. With `zeros`, some may be 0."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = checked_numbers(as_array(sample_weight, "sample_weight"), "sample_weight", (n_rows,))
    if (is_bad := weights < 0 if zeros else weights <= 0).any():
        row = is_bad.argmax()
        raise ValueError(
            f"sample_weight must be {'at least 0' if zeros else 'positive'}, but is "
            f"{weights[row]} for row {row}. Drop the rows that should not count."
        )
    if n_rows and not weights.any():
        raise ValueError("sample_weight is zero for all rows. Give some a positive weight.")
    if ((weights > 0) & (weights <= 1e-100)).any() or (weights >= 1e100).any():
        raise ValueError("sample_weight must lie between 1e-100 and 1e100. Rescale it.")
    return weights


def like_input(result: Array, data: Any) -> Array:
    """Give a result the array library and the device of what the user passed."""
    if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
        return to_host(result)
    xp = namespace_of(data)
    if on_gpu(result) and on_gpu(data):
        result = result if namespace_of(result) is xp else xp.from_dlpack(result)
    else:
        result = to_host(result)
    return xp.asarray(result, device=device(data))
