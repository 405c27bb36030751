"""Read rows of bits that `np.packbits` has put eight to a byte."""

from typing import Any

import numpy as np

from gpuclust._core import as_array, as_count, is_frame, require_table_shape
from gpuclust._core.warning import warn_caller
from gpuclust._frames.schema import Tables, require_same_width
from gpuclust_kernels.formulas.binary import COEFFICIENTS, SOKAL_MICHENER
from gpuclust_kernels.formulas.catalogue import METRICS
from gpuclust_kernels.formulas.metric import Measure, Metric
from gpuclust_kernels.runtime import HostArray, is_sparse, to_host

ON_BITS = {metric: metric for metric in COEFFICIENTS} | {
    METRICS["hamming"]: SOKAL_MICHENER,
    METRICS["tanimoto"]: METRICS["jaccard"],
}
"""The coefficient that has a metric's values on zeros and ones."""

BYTES_TO_SAMPLE = 1 << 14


def coefficient_for(metric: Metric, params: dict[str, Any]) -> Metric:
    if metric not in ON_BITS:
        names = ", ".join(sorted(each.name for each in ON_BITS))
        raise ValueError(f"packed=True needs a metric for bits, not {metric.name}: {names}.")
    for name in "w", "missing":
        if params.get(name) is not None:
            raise TypeError(f"packed=True takes no {name}. Pass numpy.unpackbits(X, axis=1).")
    return ON_BITS[metric]


def fit_packed(tables: Tables, metric: Metric, params: dict[str, Any], n_bits: Any) -> Measure:
    """Bits that only fill the last byte are no features, if `n_bits` says so."""
    (name, data), *_ = tables.items()
    width = read_bytes(data, name).shape[1]
    n_bits = 8 * width if n_bits is None else as_count(n_bits, "n_bits", 8 * width, 8 * width - 7)
    values = metric.fit(np, np.empty((0, n_bits)), **params)
    layout = {"schema_": None, "names_": None, "width_": width, "dtype_": np.dtype(np.float64)}
    return Measure(metric, values | layout | {"packed_": True})


def read_packed(tables: Tables, measure: Measure) -> list[HostArray]:
    arrays = [read_bytes(data, name) for name, data in tables.items()]
    width, n_bits = measure.values["width_"], int(measure.values["n_features"])
    require_same_width(tables, [array.shape[1] for array in arrays], width)
    for name, array in zip(tables, arrays, strict=True):
        used = int(np.bitwise_or.reduce(array[:, -1]))
        spare = 8 * width - n_bits
        if used % (1 << spare) and used >> (8 - spare):  # It fits neither order of bits.
            raise ValueError(f"{name} has more than n_bits={n_bits} bits in a row.")
    return arrays


def read_bytes(data: Any, name: str) -> HostArray:
    """Nested lists bring the bytes in wider types."""
    if is_sparse(data):
        raise TypeError(f"{name} is sparse, so its bits need no packing. Leave out packed=True.")
    array = to_host(as_array(data, name))
    require_table_shape(array.shape, name)
    if array.dtype == np.uint8:
        return array
    with np.errstate(invalid="ignore"):
        if array.dtype.kind in "iuf" and ((narrow := array.astype(np.uint8)) == array).all():
            return narrow
    raise ValueError(
        f"With packed=True, {name} must hold bytes from 0 to 255, as numpy.packbits(X, axis=1) "
        f"gives. For wider words, pass {name}.view(numpy.uint8)."
    )


def warn_if_packed(data: Any, name: str) -> None:
    """Counts leave the high bits clear, and pixels set a byte's bits together. Neither warns."""
    types = set(data.dtypes) if is_frame(data) else {getattr(data, "dtype", None)}
    are_bytes = all(str(each).lower().endswith("uint8") for each in types)
    if not are_bytes or is_sparse(data) or len(data.shape) != 2 or 0 in data.shape:
        return
    n_rows = min(1 + BYTES_TO_SAMPLE // data.shape[1], data.shape[0])
    first_rows = data.head(n_rows) if is_frame(data) else data[:n_rows, :]
    if (sample := np.ravel(to_host(as_array(first_rows, name)))[:, None]).dtype != np.uint8:
        return
    if len(sample) < 64 or sample.max() < 128:
        return
    shares = np.unpackbits(sample, axis=1).mean(axis=0)
    used_by_chance = 1 - (1 - shares).prod()
    if 4 * shares.min() > shares.mean() and np.mean(sample > 0) > 0.7 * used_by_chance:
        advice = "Pass packed=True if it is, or packed=False if each byte is one feature."
        warn_caller(UserWarning(f"{name} looks like the result of numpy.packbits. {advice}"))
