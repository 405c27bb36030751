"""Scale a table's columns, and impute its missing values."""

from gpuclust.prepare.neighbours import Donors, fit_nearest, impute_nearest
from gpuclust.prepare.regression import Regressions, fit_regression, impute_regression
from gpuclust.prepare.scaling import Scaling, normalise, standardise, unitarise
from gpuclust.prepare.trends import Trends, fit_trend, impute_trend

__all__ = [
    "Donors",
    "Regressions",
    "Scaling",
    "Trends",
    "fit_nearest",
    "fit_regression",
    "fit_trend",
    "impute_nearest",
    "impute_regression",
    "impute_trend",
    "normalise",
    "standardise",
    "unitarise",
]
