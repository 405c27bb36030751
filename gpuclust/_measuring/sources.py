"""Read an argument that may hold observations or distances."""

from typing import Any

import numpy as np

from gpuclust._core import as_array, as_floats, is_frame, like_input, refuse_dask
from gpuclust._frames.columns import take_rows
from gpuclust._measuring.callables import call_on_pairs
from gpuclust._measuring.matrices import as_matrix, condensed_among
from gpuclust._measuring.metrics import MetricChoice, is_function, read_rows
from gpuclust._measuring.squares import refuse_square
from gpuclust._measuring.underflow import widened_if_tiny
from gpuclust_kernels import Source
from gpuclust_kernels.runtime import HostArray, is_sparse, to_host


def read_source(
    y: Any,
    metric: MetricChoice | None,
    params: dict[str, Any],
    name: str = "y",
    *,
    allow_infinite: bool = False,
) -> Source:
    """Tell observations from condensed and square distances, and check them."""
    refuse_dask(y, name)
    if is_sparse(y) and metric == "precomputed":
        raise TypeError(
            f"{name} is sparse, but the distances of all pairs are needed here. hdbscan and dbscan "
            "take a graph of distances, and linkage takes one as connectivity."
        )
    if metric == "precomputed" or (
        not (is_frame(y) or is_sparse(y)) and as_array(y, name).ndim == 1
    ):
        if params:
            raise TypeError(f"Unexpected argument {next(iter(params))!r} for given distances.")
        array = as_floats(y, name)
        is_of_one_row = array.ndim == 1 and hasattr(y, "shape")  # As from pdist.
        if array.shape[:1] == (0,) and not is_of_one_row:
            raise ValueError(f"{name} is empty, so there is nothing to cluster.")
        return as_matrix(array, allow_infinite=allow_infinite)
    if hasattr(y, "shape") and y.shape[:1] == (0,):
        raise ValueError(f"{name} has no rows, so there is nothing to cluster.")
    if is_function(metric):
        return as_matrix(call_on_pairs(metric, {name: y}, params), allow_infinite=allow_infinite)
    rows = read_rows(y, "euclidean" if metric is None else metric, params, name)
    if metric is None:
        refuse_square(rows.blocks[0], name)
    return widened_if_tiny(rows)


def part_of(X: Any, rows: HostArray, metric: MetricChoice | None) -> Any:
    """Keep some rows of observations or distances, in the form that they were given."""
    if isinstance(X, list | tuple) and np.ndim(X[0]) and metric != "precomputed":
        return [X[row] for row in rows]
    if is_sparse(X):
        return X.tocsr()[rows]
    if np.ndim(X) == 1:
        return like_input(condensed_among(as_matrix(to_host(as_floats(X, "X"))), rows), X)
    if metric == "precomputed":
        return like_input(to_host(as_floats(X, "X"))[np.ix_(rows, rows)], X)
    return take_rows(X, rows)
