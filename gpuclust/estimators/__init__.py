"""Clusterers and transformers with scikit-learn's interface."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "gpuclust.estimators needs scikit-learn. Install gpuclust with the extra sklearn, or "
        'run: pip install "scikit-learn>=1.6"',
        name="sklearn",
    )

from gpuclust.estimators.agglomerative import AgglomerativeClustering
from gpuclust.estimators.density import DBSCAN, HDBSCAN
from gpuclust.estimators.imputers import NearestImputer, RegressionImputer, TrendImputer
from gpuclust.estimators.leaders import KLeaders, KMeans
from gpuclust.estimators.scalers import QuotientScaler, Standardiser, Unitariser
from gpuclust.estimators.selectors import (
    HellwigCapacitySelector,
    HellwigParametricSelector,
    RepresentativeSelector,
    VariationSelector,
)

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "HellwigCapacitySelector",
    "HellwigParametricSelector",
    "KLeaders",
    "KMeans",
    "NearestImputer",
    "QuotientScaler",
    "RegressionImputer",
    "RepresentativeSelector",
    "Standardiser",
    "TrendImputer",
    "Unitariser",
    "VariationSelector",
]
