"""Read an argument that may hold observations or distances."""

from typing import Any

from gpuclust._callables import call_on_pairs
from gpuclust._inputs import as_array, as_floats, is_frame, refuse_dask
from gpuclust._matrices import as_matrix, looks_like_distances
from gpuclust._measures import MetricChoice, is_function, read_rows
from gpuclust_kernels.sources import Source


def read_source(
    y: Any, metric: MetricChoice | None, params: dict[str, Any], name: str = "y"
) -> Source:
    """Tell observations from condensed and square distances, and check them."""
    refuse_dask(y, name)
    if metric == "precomputed" or (not is_frame(y) and as_array(y, name).ndim == 1):
        if params:
            raise TypeError(f"Unexpected argument {next(iter(params))!r} for given distances.")
        array = as_floats(y, name)
        if array.shape[:1] == (0,):
            raise ValueError(f"{name} is empty, so there is nothing to cluster.")
        return as_matrix(array)
    if hasattr(y, "shape") and y.shape[:1] == (0,):
        raise ValueError(f"{name} has no rows, so there is nothing to cluster.")
    if is_function(metric):
        return as_matrix(call_on_pairs(metric, {name: y}, params))
    rows = read_rows(y, "euclidean" if metric is None else metric, params, name)
    if metric is None and looks_like_distances(rows.blocks[0]):
        raise ValueError(
            f'{name} looks like a square distance matrix. Pass metric="precomputed" if it is '
            'one, or name a metric such as "euclidean" if its rows are observations.'
        )
    return rows
