"""Drop the features that hardly vary."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from gpuclust._core import as_length, listed
from gpuclust._frames.coded import Coded
from gpuclust.features.correlation import ROUNDING, read_numbers
from gpuclust.features.selection import Selection
from gpuclust_kernels.runtime import HostArray


def variation_filter(table: Any, threshold: float = 0.1) -> Selection:
    """Keep the features whose coefficient of variation, sd / |mean|, is above a threshold.

    The coefficients are the result's `scores`. That of a constant column is 0. That of any other
    column with the mean 0 is infinite, which keeps it, with a warning.

    Parameters
    ----------
    table : pandas or Polars DataFrame, or array_like of shape (n_rows, n_features)
        Numbers in their original units. Missing values are skipped.
    threshold : float, default 0.1
        A feature with exactly this coefficient is dropped.

    Returns
    -------
    Selection
        With the features that are `kept`, the `reasons`, and `transform`.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import features
    >>> table = pd.DataFrame({"height": [170, 171, 172], "income": [10, 40, 90]})
    >>> features.variation_filter(table).kept
    ['income']
    """
    threshold, coded = as_length(threshold, "threshold"), read_amounts(table)
    scores = dict(zip(coded.names, variations(coded).tolist(), strict=True))
    if centred := [repr(name) for name, score in scores.items() if score == math.inf]:
        message = (
            f"These columns have the mean 0, so their variation is infinite: {listed(centred)}."
        )
        warnings.warn(f"{message} Filter before standardising.", stacklevel=2)
    passes = {name: score > threshold * (1 + ROUNDING) for name, score in scores.items()}
    reasons = {
        name: f"variation {score:.4g} is {'above' if passes[name] else 'at most'} {threshold:.4g}"
        for name, score in scores.items()
    }
    return Selection([name for name in scores if passes[name]], reasons, scores)


def read_amounts(table: Any) -> Coded:
    """Read columns whose zero means something."""
    coded = read_numbers(table)
    coded.refuse(coded.are_times, "holds times", "Convert them to numbers, or drop it.")
    coded.refuse(np.isnan(coded.summary.min), "has no values", "Drop it.")
    return coded


def variations(coded: Coded) -> HostArray:
    means, deviations = np.abs(coded.summary.mean), coded.summary.deviation()
    ratios = np.where(deviations > 0, np.inf, 0.0)
    return np.divide(deviations, means, out=ratios, where=means > ROUNDING * deviations)
