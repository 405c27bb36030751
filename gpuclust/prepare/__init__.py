"""Scale a table's columns, and fill its gaps."""

from gpuclust.prepare.neighbours import impute_nearest
from gpuclust.prepare.regression import impute_regression, impute_trend
from gpuclust.prepare.scaling import Scaling, normalise, standardise, unitarise

__all__ = [
    "Scaling",
    "impute_nearest",
    "impute_regression",
    "impute_trend",
    "normalise",
    "standardise",
    "unitarise",
]
