"""Tables whose features are of several types."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gpuclust._core import as_observations
from gpuclust._core.reprs import short_repr
from gpuclust._frames.schema import Feature, Schema
from gpuclust._frames.summaries import Summary
from gpuclust._stored.marking import stored
from gpuclust_kernels.formulas.fitting import require_choice
from gpuclust_kernels.formulas.mixed import ORDERED
from gpuclust_kernels.runtime import HostArray, over_bands, require_memory

__all__ = ["Conversion", "convert", "feature_types"]


def feature_types(table: Any, types: Any = None) -> dict[Hashable, str]:
    """Infer each column's type, as Gower's distance and the other mixed measures read it.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Numbers, dates and durations are numeric, booleans binary, ordered categories ordinal,
        and text and other categories nominal.
    types : str, list or dict, optional
        Another type for all columns, for each, or for those named: "numeric", "ordinal",
        "nominal", "binary", "asymmetric", or a list of ordinal levels from lowest to highest.

    Returns
    -------
    dict
        Each column's type, by its name or position.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import mixed
    >>> mixed.feature_types(pd.DataFrame({"age": [20, 30, 50], "town": ["a", "b", "c"]}))
    {'age': 'numeric', 'town': 'nominal'}
    """
    schema, _ = Schema.fit({"table": table}, types)
    return {feature.name: feature.type for feature in schema.features}


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class Conversion:
    """The encoded table that `convert` returns.

    Attributes
    ----------
    values
        A float array, with NaN where a cell is missing.
    names
        A name for each of its columns, such as "age>30" or "colour=red".
    """

    values: HostArray
    names: list[str]
    _schema: Schema = field(repr=False)
    _medians: list[float] | None = field(repr=False)

    def transform(self, table: Any) -> HostArray:
        """Convert new rows, with the codes, categories and medians of the fit.

        Parameters
        ----------
        table : DataFrame or array_like
            New rows, with the columns of the fit.

        Returns
        -------
        ndarray
            A column for each of `names`.
        """
        codes = as_observations(
            self._schema.encode({"table": table})[0], "table", allow_missing=True
        )
        return codes if self._medians is None else indicators(codes, self._schema, self._medians)


def convert(
    table: Any, to: Literal["binary", "numeric"] = "binary", *, types: Any = None
) -> Conversion:
    """Encode a table of mixed types as binary indicators (one-hot), or as numbers.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Numbers, dates and durations are numeric, booleans binary, ordered categories ordinal,
        and text and other categories nominal.
    to : {"binary", "numeric"}, default "binary"
        "binary" makes an indicator of each category, and splits numeric and ordinal features
        into at most the median and above it. "numeric" treats all codes as numbers.
    types : str, list or dict, optional
        Another type for all columns, for each, or for those named: "numeric", "ordinal",
        "nominal", "binary", "asymmetric", or a list of ordinal levels from lowest to highest.

    Returns
    -------
    Conversion
        With the encoded `values`, their `names`, and `transform` for new rows.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import mixed
    >>> coded = mixed.convert(pd.DataFrame({"age": [20, 30, 50], "town": ["a", "b", "c"]}))
    >>> coded.names
    ['age>30', 'town=a', 'town=b', 'town=c']
    >>> coded.values[0]
    array([0., 1., 0., 0.])
    """
    require_choice(to, "to", ("binary", "numeric"))
    schema, (codes,) = Schema.fit({"table": table}, types)
    codes = as_observations(codes, "table", allow_missing=True)
    if to == "numeric":
        return Conversion(codes, [str(feature.name) for feature in schema.features], schema, None)
    medians = Summary(np.asarray(codes.T, np.float64)).median.tolist()
    names = [name for each in map(indicator_names, schema.features, medians) for name in each]
    return Conversion(indicators(codes, schema, medians), names, schema, medians)


def indicator_names(feature: Feature, median: float) -> list[str]:
    if feature.type == "nominal":
        return [f"{feature.name}={label}" for label in feature.labels]
    if feature.type not in ORDERED or np.isnan(median):
        return [str(feature.name)]
    bound: Any = median
    if feature.labels:
        bound = feature.labels[int(median) - 1]
    elif feature.ranked is not None:
        bound = feature.ranked[int(median) - 1]
    if feature.origin is not None:
        bound = feature.origin + np.timedelta64(int(bound), "s")
    return [f"{feature.name}>{format(bound, '.12g' if isinstance(bound, float) else '')}"]


def indicators(codes: HostArray, schema: Schema, medians: list[float]) -> HostArray:
    width = sum(len(f.labels) if f.type == "nominal" else 1 for f in schema.features)
    route = 'Drop the columns of identifiers, or use metric="gower", which needs no indicators.'
    require_memory(2 * len(codes) * width * codes.itemsize, f"{width:,} indicators", route)
    parts = []
    for feature, column, median in zip(schema.features, codes.T, medians, strict=True):
        if feature.type == "nominal":
            parts.append(column == np.arange(len(feature.labels))[:, None])
        else:
            parts.append(column[None] > np.float64(median if feature.type in ORDERED else 0))
    present = np.concatenate(parts)
    values = np.empty(present.shape[::-1], codes.dtype)
    over_bands(lambda band: np.copyto(values[band], present[:, band].T), values)
    if (missing := np.isnan(codes)).any():
        values[missing.repeat(list(map(len, parts)), axis=1)] = np.nan
    return values
